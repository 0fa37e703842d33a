"""What `diagnose`, `examples` and `Monitor.open` say. Rates of success are in the benchmarks."""

import uuid

import numpy as np
import pytest

import streameval as se
from tests.support import sample

REGIONS, DEVICES = [f"r{i}" for i in range(6)], ["ios", "android", "web"]
SETTINGS = {"by": ["region", "device"], "alarm": se.RecallDrop()}


def send(monitor, clock, count, recall_of, seed=0, devices=None):
    """Actual positives, one a second."""
    random = np.random.default_rng([seed, count])
    by = {
        "region": random.choice(REGIONS, count),
        "device": random.choice(DEVICES, count, p=devices),
    }
    times = clock.now + np.arange(count)
    clock.advance(count)
    caught = random.random(count) < recall_of(by["region"], by["device"])
    monitor.update_many(np.ones(count, int), caught, by=by, timestamp=times)


def healthy(region, device):
    return 0.9


def causes(monitor):
    return [(cause.slice, cause.kind) for cause in monitor.diagnose().causes]


def test_there_is_no_diagnosis_until_the_alarm_opens(new_monitor, clock):
    monitor = new_monitor(**SETTINGS)
    send(monitor, clock, 3_000, healthy)
    assert monitor.diagnose() is None
    assert new_monitor("unwatched").diagnose() is None


@pytest.mark.parametrize(
    "broken", [{"device": "ios"}, {"region": "r2"}, {"region": "r2", "device": "ios"}], ids=str
)
def test_it_names_the_simplest_description(new_monitor, any_store, clock, broken):
    def recall_of(region, device):
        is_hit = (region == broken.get("region", region)) & (device == broken.get("device", device))
        return np.where(is_hit, 0.1, 0.9)

    monitor = new_monitor(**SETTINGS)
    send(monitor, clock, 5_000, healthy)
    start = clock.now
    send(monitor, clock, 4_000, recall_of)
    found = monitor.diagnose()
    assert causes(monitor) == [(broken, "worse")]
    assert (found.open, found.before) == (True, pytest.approx(0.9, abs=0.02))
    assert found.since == pytest.approx(start, abs=100 if len(broken) == 1 else 600)
    lost = (found.before - found.after) * found.positives
    assert found.causes[0].excess_misses == pytest.approx(lost, rel=0.25)
    assert f"{found.causes[0].name} got worse, from 0." in str(found)


def test_a_hard_slice_that_grew_is_a_mix(new_monitor, clock):
    def recall_of(region, device):
        return np.where(device == "ios", 0.4, 0.9)

    monitor = new_monitor(**SETTINGS)
    send(monitor, clock, 10_000, recall_of, devices=[0.04, 0.48, 0.48])
    send(monitor, clock, 1_000, recall_of, devices=[0.5, 0.25, 0.25])
    assert causes(monitor) == [({"device": "ios"}, "mix")]


def test_a_hard_part_is_known_again_under_a_new_version(new_monitor):
    monitor = new_monitor(by=["version", "device"], alarm=se.RecallDrop())
    random = np.random.default_rng(2)
    for version, share in (("v1", 0.03), ("v2", 0.0), ("v2", 1.0)):
        is_hard = random.random(5_000) < share
        caught = random.random(5_000) < np.where(is_hard, 0.4, 0.9)
        by = {"version": version, "device": np.where(is_hard, "tv", "web")}
        monitor.update_many([1] * 5_000, caught, by=by)
    assert causes(monitor) == [({"device": "tv"}, "mix")]


def test_a_fall_across_the_board_has_no_cause(new_monitor, clock):
    monitor = new_monitor(**SETTINGS)
    send(monitor, clock, 5_000, healthy)
    send(monitor, clock, 1_000, lambda region, device: 0.6)
    assert causes(monitor) == []
    assert "No slice stands out" in str(monitor.diagnose())


def test_it_outlasts_the_outage_and_a_restart(new_monitor, shared_store, clock, registry):
    monitor = new_monitor(**SETTINGS)
    send(monitor, clock, 5_000, healthy)
    send(monitor, clock, 1_000, lambda region, device: np.where(device == "web", 0.3, 0.9))
    monitor.flush()
    assert sample(registry, "recall_alarm_cause", cause="device=web", kind="worse") > 100
    send(monitor, clock, 30_000, healthy)
    expected = monitor.diagnose()
    monitor.close()
    with se.Monitor.open("model", shared_store, clock=clock) as opened:
        assert opened.diagnose() == expected
    assert (expected.open, expected.causes[0].slice) == (False, {"device": "web"})


def test_a_small_slice_is_diagnosed_by_its_own_alarm(new_monitor, clock):
    monitor = new_monitor(by=SETTINGS["by"], alarm=se.RecallDrop(0.9, per_slice=True))
    send(monitor, clock, 5_000, healthy)
    rare = monitor.slice(region="r9", device="tv")
    for turn in range(10):
        send(monitor, clock, 200, healthy, seed=turn)
        rare.update(1, 0)
    assert not monitor.snapshot().alarm_open
    assert causes(monitor) == [({"region": "r9", "device": "tv"}, "worse")]


def test_it_works_from_sampled_reviews(new_monitor, any_store, clock):
    monitor = new_monitor(
        by=["device"], alarm=se.RecallDrop(0.9), feedback="sampled", windows=["1d"]
    )
    random, start = np.random.default_rng(1), clock.now + 40 * 3_600
    for hour in range(60):
        devices, truths = random.choice(DEVICES, 1_500), random.random(1_500) < 0.3
        recalls = np.where((devices == "ios") & (hour >= 40), 0.2, 0.9)
        flags = truths & (random.random(1_500) < recalls)
        ids, is_reviewed = np.arange(1_500) + 1_500 * hour, flags | (random.random(1_500) < 0.2)
        monitor.record_predictions(ids, flags, by={"device": devices})
        monitor.record_labels(ids[is_reviewed], truths[is_reviewed])
        monitor.flush()
        clock.advance(3_600)
    found = monitor.diagnose()
    assert causes(monitor) == [({"device": "ios"}, "worse")]
    assert found.after == pytest.approx(2 / 3, abs=0.05)
    assert found.since == pytest.approx(start, abs=4 * 3_600)


def test_examples_are_the_latest_ids_whole(new_monitor, any_store, registry):
    monitor = new_monitor(by=["device"], examples=3)
    ids = [uuid.UUID(int=2**100 + number) for number in range(10)]
    for number, key in enumerate(ids):
        monitor.slice(device=DEVICES[number % 2]).record_prediction(key, number >= 8)
        monitor.record_label(key, number < 8)
    texts = list(map(str, ids))
    assert monitor.examples("fn") == texts[7:4:-1]
    assert monitor.examples("fp") == texts[:7:-1]
    assert monitor.slice(device="ios").examples("fn") == texts[6:1:-2]
    assert texts[7] not in str(list(registry.collect()))


def test_examples_are_off_unless_asked_for(new_monitor):
    with pytest.raises(ValueError, match="examples=20"):
        new_monitor().examples("fn")


def test_an_opened_monitor_has_the_settings_of_its_service(new_monitor, shared_store, clock):
    costs = se.Costs(fp=1, fn=5, per_unit_amount={"fn": 1})
    service = new_monitor(
        classes=["ok", "fraud"], positive="fraud", windows=["1h"], costs=costs, examples=2,
        relabel=True, label_timeout="60d", **SETTINGS,
    )  # fmt: skip
    service.slice(region="eu", device="ios").update("fraud", "ok", amount=10)
    service.flush()
    before = service.stored_settings()
    with se.Monitor.open("model", shared_store, clock=clock) as opened:
        assert opened.settings == service.settings
        assert opened.snapshot("1h").total_cost == 15
    assert service.stored_settings() == before


def test_opening_an_unknown_monitor_lists_those_there_are(new_monitor, shared_store):
    new_monitor("fraud").flush()
    with pytest.raises(se.StoreError, match="no monitor 'frod'; it has 'fraud'"):
        se.Monitor.open("frod", shared_store)
