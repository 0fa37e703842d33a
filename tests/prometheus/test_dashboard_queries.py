"""Every panel's queries, put to a real Prometheus that holds ten minutes of real monitors' series.

The series are backfilled from a fake clock, so that rates have exact answers.
"""

import re
from contextlib import ExitStack, suppress

import pytest
from prometheus_client import CollectorRegistry

import streameval as se
from streameval.prometheus.promql import equal
from tests.prometheus.grafana import DASHBOARD, PANELS, backfilled, interpolate, values_shown
from tests.support import FakeClock

MINUTES = 10
END = FakeClock().now + MINUTES * 60
ALONE, SHARED = "alone", """it's shared "{x}" \\"""

# Each minute's (truth, score, region) on each replica: tp 5, fn 5, fp 1 and tn 9 in all.
TRAFFIC = {
    "a": [(1, 0.9, "eu")] * 4 + [(0, 0.1, "eu")] * 3 + [(0, 0.6, "us")],
    "b": [(1, 0.9, "us")] + [(1, 0.2, "us")] * 5 + [(0, 0.1, "eu")] * 6,
}
SPECIES = [("cat", "cat")] * 5 + [("cat", "dog"), ("dog", "dog"), ("dog", "ox"), ("ox", "ox")]
LABEL_DELAY = 20


def monitors(registry, clock, directory):
    common = {"windows": ["1h"], "registry": registry, "clock": clock}
    alarm = se.RecallDrop(reference=0.9, per_slice=True)
    binary = {"costs": se.Costs(fp=10, fn=2), "by": ("region",), "alarm": alarm, **common}
    return [
        se.Monitor(ALONE, **binary),
        se.Monitor(SHARED, store=f"sqlite:///{directory}/store.sqlite", **binary),
        se.Monitor("species", classes=("cat", "dog", "ox"), **common),
        se.Monitor("cats", classes=("cat", "dog", "ox"), positive="cat", **common),
        se.Monitor("idle", **common),
    ]


def serve_a_minute(minute, replicas, clock):
    binary = [(name, monitor) for name in replicas for monitor in replicas[name][:2]]
    for name, monitor in binary:
        for row, (_, score, region) in enumerate(TRAFFIC[name]):
            monitor.slice(region=region).record_prediction(f"{name}{minute}.{row}", score=score)
        monitor.slice(region="eu").update(None, None)
        with suppress(se.InvalidEvent):
            monitor.slice(region="eu").update("no such class", 1)
        monitor.flush()
    clock.advance(LABEL_DELAY)
    for name, monitor in binary:
        for row, (truth, _, _) in enumerate(TRAFFIC[name]):
            monitor.record_label(f"{name}{minute}.{row}", truth)
        monitor.record_label(f"mistyped {name}{minute}", 1)
        monitor.flush()
    clock.advance(60 - LABEL_DELAY)
    for replica in replicas.values():
        for monitor in replica[2:4]:
            monitor.update_many(*zip(*SPECIES, strict=True))


@pytest.fixture(scope="module")
def prometheus(tmp_path_factory):
    directory, clock = tmp_path_factory.mktemp("dashboard"), FakeClock()
    registries = {name: CollectorRegistry() for name in TRAFFIC}
    history = []
    with ExitStack() as open_monitors:
        replicas = {
            name: list(map(open_monitors.enter_context, monitors(registry, clock, directory)))
            for name, registry in registries.items()
        }
        for minute in range(MINUTES):
            serve_a_minute(minute, replicas, clock)
            for name, registry in registries.items():
                for series, value in scrape(registry, job="api", instance=name, pod=name):
                    history.append((series, value, clock.now))
    with backfilled(directory, history) as server:
        yield server


def scrape(registry, **target):
    for family in registry.collect():
        for sample in family.samples:
            labels = ",".join(equal(*pair) for pair in (sample.labels | target).items())
            yield f"{sample.name}{{{labels}}}", sample.value


def shown(prometheus, title, model):
    return values_shown(prometheus, title, model, END)


POOLED = se.Confusion(tp=50, fn=50, fp=10, tn=90)
LOW, HIGH = POOLED.interval("recall")
FLAGGED, PASSED = 5 * 0.9 + 0.6, 5 * 0.2 + 9 * 0.1  # the positives that the scores expect
EXPECTED = {
    "Recall alarm": {"1": 1},
    "Recall": {"1": 0.5},
    "Precision": {"1": 5 / 6},
    "F1": {"1": 10 / 16},
    "Outcomes": {"outcomes": 200},
    "Newest label": {"age": 60 - LABEL_DELAY},
    "Recall and its interval": {
        "recall of 1": 0.5,
        "low of 1": LOW,
        "high of 1": HIGH,
        "reference of 1": 0.9,
    },
    "Alarm history": {"class 1": 1},
    "Confusion matrix": {
        "predicted=positive truth=positive": 50,
        "predicted=negative truth=positive": 50,
        "predicted=positive truth=negative": 10,
        "predicted=negative truth=negative": 90,
    },
    "Precision and F1": {"precision of 1": 5 / 6, "F1 of 1": 10 / 16},
    "Accuracy against its baseline": {"accuracy": 0.7, "majority baseline": 0.5},
    "Cost": {"cost": 1},
    "Estimated against real recall": {"real of 1": 0.5, "estimated": FLAGGED / (FLAGGED + PASSED)},
    "Estimated against real precision": {"real of 1": 5 / 6, "estimated": FLAGGED / 6},
    "Worst slices": {
        "recall class=1 region=us": 1 / 6,
        "actual positives class=1 region=us": 60,
        "recall class=1 region=eu": 1,
        "actual positives class=1 region=eu": 40,
    },
    "Slices with an open alarm": {"open class=1 region=us": 1},
    "Volume": {
        "predicted 1": 6 / 60,
        "predicted 0": 14 / 60,
        "abstentions": 2 / 60,
        "outcomes": 20 / 60,
    },
    "Match rate": {"matched": 20 / 22},
    "Waiting": {"predictions": 0, "labels": 20, "unwritten events": 0},
    "Errors": {"invalid_event": 10},
    "Replicas": {"scraped": 2, "cut off from the store": 0},
}


@pytest.mark.parametrize("model", [ALONE, SHARED], ids=["alone", "shared"])
@pytest.mark.parametrize("title", EXPECTED)
def test_a_panel_shows_the_figures_of_the_whole_fleet(prometheus, title, model):
    tolerance = 0.01 if title.startswith("Estimated") else 1e-9  # scores are kept in bins
    assert shown(prometheus, title, model) == pytest.approx(EXPECTED[title], abs=tolerance)


def test_auc_has_a_line_for_each_store_and_each_replica_without_one(prometheus):
    assert shown(prometheus, "ROC AUC", ALONE) == {"a": 1, "b": 1}
    assert list(shown(prometheus, "ROC AUC", SHARED).values()) == [pytest.approx(0.95)]


@pytest.mark.parametrize("model", [ALONE, SHARED], ids=["alone", "shared"])
def test_label_delay_is_in_the_bucket_of_the_real_delay(prometheus, model):
    edges = list(map(float, prometheus.api("label/le/values")))
    low = max(edge for edge in edges if edge < LABEL_DELAY)
    width = min(edge for edge in edges if edge >= LABEL_DELAY) - low
    assert shown(prometheus, "Label delay", model) == pytest.approx(
        {"median": low + width * 0.5, "95th percentile": low + width * 0.95}
    )


@pytest.mark.parametrize("model", ["species", "cats"])
def test_several_classes_do_not_multiply_the_counts(prometheus, model):
    assert shown(prometheus, "Outcomes", model) == {"outcomes": 180}
    assert shown(prometheus, "Volume", model)["outcomes"] == pytest.approx(18 / 60)
    assert shown(prometheus, "Accuracy against its baseline", model) == pytest.approx(
        {"accuracy": 7 / 9, "majority baseline": 6 / 9}
    )
    matrix = shown(prometheus, "Confusion matrix", model)
    assert (len(matrix), sum(matrix.values()), matrix["predicted=ox truth=dog"]) == (9, 180, 20)


def test_without_a_positive_class_each_class_has_its_recall(prometheus):
    recall = shown(prometheus, "Recall", "species")
    assert recall == pytest.approx({"cat": 5 / 6, "dog": 0.5, "ox": 1})


def test_an_idle_monitor_shows_counts_and_no_figures(prometheus):
    with_data = {title for title in PANELS if shown(prometheus, title, "idle")}
    assert with_data == {
        "Outcomes",
        "Confusion matrix",
        "Volume",
        "Waiting",
        "Replicas",
        "Label results",
    }


def test_every_graph_can_be_drawn_over_time(prometheus):
    for panel in PANELS.values():
        for target in (target for target in panel["targets"] if target["range"]):
            query = interpolate(target["expr"], SHARED)
            lines = prometheus.api("query_range", query=query, start=END - 120, end=END, step=60)
            points = [len(line["values"]) for line in lines["result"]]
            assert points == [3] * len(prometheus.query(query, time=END)), panel["title"]


def test_the_variables_offer_the_jobs_the_models_and_their_windows(prometheus):
    offered = {}
    for variable in DASHBOARD["templating"]["list"][1:]:
        series, label = re.fullmatch(r"label_values\((.+), (\w+)\)", variable["query"]).groups()
        found = prometheus.query(interpolate(series, SHARED), time=END)
        offered[variable["name"]] = {labels[label] for labels, _ in found}
    assert offered == {
        "job": {"api"},
        "model": {ALONE, SHARED, "species", "cats", "idle"},
        "window": {"all", "1h"},
    }
