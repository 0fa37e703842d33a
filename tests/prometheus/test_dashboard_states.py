"""What the panels show for outages, feedback and the rest, from series that are written out."""

import pytest

import streameval as se
from streameval.prometheus import names
from streameval.prometheus.dashboard.queries import CLOSED, OPEN, UNKNOWN, WAITING
from tests.prometheus.grafana import backfilled, values_shown
from tests.prometheus.promtool import Replica, rising, since, steps

WINDOW = {"window": "15m"}
POSITIVE = {"class_": "1", **WINDOW}


def projected(name, *, predictions, label_rate, amounts):
    replica = Replica(name, model="projected").window(tp=700, fn=300, fp=700).feedback(50)
    replica.export(names.EFFECTIVE_PREDICTED_POSITIVES, 100, **POSITIVE)
    replica.export(names.WINDOW_PREDICTIONS, predictions, predicted="0", **WINDOW)
    replica.export(names.LABEL_RATE, label_rate, predicted="0", **WINDOW)
    replica.export(names.MATURITY, label_rate * 2, **WINDOW)
    replica.export(names.LABEL_RESULTS, rising(30), result="corrected")
    replica.export(names.AVERAGE_PRECISION, 0.6, **WINDOW)
    replica.export(names.CALIBRATION_ERROR, 0.02, **WINDOW)
    for outcome, amount in amounts.items():
        replica.export(names.WINDOW_AMOUNT, amount, outcome=outcome, **POSITIVE)
    for region, counts, size in (("eu", {"tp": 1, "fn": 99}, 1), ("us", {"tp": 9, "fn": 9}, 18)):
        for copy in range(1 if region == "eu" else 10):
            where = {"in_slice": {"region": f"{region}{copy}"}}
            replica.window(**counts, **where)
            replica.export(names.EFFECTIVE_POSITIVES, size, **where, **POSITIVE)
    return replica


def fleet():
    yield Replica(model="dead", gaps=since(20)).alarm(0, 0)
    yield Replica(model="unset")
    yield Replica(model="cut off", store="s").alarm(0, 0).export(names.STORE_UP, 0)
    yield Replica(model="short").alarm(steps(0, (20, 1), (22, 0)), steps(0, (20, 1), (70, 2)))
    in_turn = Replica(model="in turn", store="s").export(names.STORE_UP, 0)
    yield in_turn.export(
        names.PREDICTIONS, lambda minute: 10**8 + 600 * minute - 700 * (minute % 2), predicted="0"
    )
    broken = Replica(model="broken").alarm(1, 1).alarm(1, 1, figure="precision")
    broken.alarm(0, 0, figure="positive_rate").export(names.PREDICTIONS, rising(25), predicted="1")
    broken.alarm(1, 1, figure="precision", in_slice={"region": "eu"})
    broken.export(names.ALARMS["recall"].since, 300, class_="1")
    yield broken.export(names.RECALL_ALARM_CAUSE, 120, class_="1", cause="device=ios", kind="mix")
    young = Replica(model="young").window().feedback(0).alarm(0, 0)
    young.export(names.ALARMS["recall"].is_waiting, 1, class_="1")
    young.export(names.LABEL_WARNING, 1, reason="no_hits")
    young.export(names.WINDOW_UNKNOWN, 0, reason="immature", **WINDOW)
    yield young.export(names.WINDOW_UNKNOWN, 1, reason="no_history", **WINDOW)
    yield projected("a", predictions=3000, label_rate=0.1, amounts={"tp": 10, "fn": 0})
    yield projected("b", predictions=1000, label_rate=0.3, amounts={"tp": 15, "fn": 75})
    for name, predictions, rate in (("a", 900, 0.1), ("b", 100, 0.6)):
        plain = Replica(name, model="plain").export(names.PREDICTIONS, predictions, predicted="0")
        yield plain.export(names.LABEL_RATE, rate, predicted="0", window="all")


@pytest.fixture(scope="module")
def shown(tmp_path_factory):
    samples = [sample for replica in fleet() for sample in replica.samples()]
    with backfilled(tmp_path_factory.mktemp("states"), samples) as prometheus:
        yield lambda title, model, minute=40, **variables: values_shown(
            prometheus, title, model, minute * 60, **WINDOW, **variables
        )


@pytest.mark.parametrize(
    ("model", "states"),
    {
        "short": [CLOSED],
        "broken": [OPEN],
        "young": [WAITING],
        "dead": [UNKNOWN],
        "cut off": [UNKNOWN],
        "unset": [],
    }.items(),
)
def test_the_alarm_reads_closed_only_if_it_is_known_to_be(shown, model, states):
    assert list(shown("Recall alarm", model).values()) == states


def test_short_alarms_show_between_the_points_of_a_long_range(shown):
    points = [shown("Alarm history", "short", minute, span="16m") for minute in range(15, 91, 15)]
    assert [point["class 1"] for point in points] == [0, 1, 0, 0, 1, 0]


def test_workers_that_answer_in_turn_do_not_inflate_the_volume(shown):
    for minute in (40, 41):
        assert 5 < shown("Volume", "in turn", minute)["predicted 0"] < 15


def test_an_outage_shows_its_start_its_cause_and_each_alarm(shown):
    assert shown("Fall began", "broken") == {"start": 300_000}
    assert shown("Leading cause", "broken") == {"device=ios (mix)": 120}
    assert shown("Precision alarm", "broken") == {"1": OPEN}
    assert shown("Positive rate alarm", "broken") == {"1": CLOSED}
    assert shown("Positive rate", "broken") == pytest.approx(
        {"rate of 1": 0.2, "reference of 1": 0.9}
    )
    slices = shown("Slices with an open alarm", "broken")
    assert slices == {"open alarm=precision class=1 region=eu": 1}


def test_an_unknown_window_shows_why_and_no_figure(shown):
    assert shown("Unknown window", "young") == {"no_history": 1}
    assert shown("Label warning", "young") == {"no_hits": 1}
    assert shown("Recall and its interval", "young") == {"reference of 1": 0.9}


@pytest.mark.parametrize(
    ("figure", "sample"),
    [
        ("recall", se.Confusion(tp=70, fn=30, fp=0, tn=0)),
        ("precision", se.Confusion(tp=100, fp=100, fn=0, tn=0)),
    ],
)
def test_a_band_is_that_of_the_pooled_effective_size(shown, figure, sample):
    band = shown(f"{figure.capitalize()} and its interval", "projected")
    assert (band["low of 1"], band["high of 1"]) == pytest.approx(sample.interval(figure))


def test_a_slice_projected_from_one_label_does_not_crowd_out_the_worst(shown):
    listed = shown("Worst slices", "projected")
    assert len(listed) == 20
    assert not any("region=eu" in row for row in listed)


def test_label_rates_are_weighted_by_predictions(shown):
    for model in ("projected", "plain"):
        assert shown("Label rates", model) == pytest.approx({"predicted 0": 0.15})
    assert shown("Maturity", "projected") == {"maturity": 0.2}


def test_amounts_corrections_and_the_figures_of_scores(shown):
    assert shown("Recall by amount", "projected") == {"1": 0.25}
    both = shown("Recall by amount and by count", "projected")
    assert both == {"by amount of 1": 0.25, "by count of 1": 0.7}
    assert shown("Label results", "projected")["corrected"] == pytest.approx(1)
    assert shown("Average precision", "projected") == {"a": 0.6, "b": 0.6}
    assert shown("Calibration error", "projected") == {"a": 0.02, "b": 0.02}
