"""The recall alarm. Its delays and false alarm rates are measured in benchmarks/alarm.py."""

import math

import numpy as np
import pytest

import streameval as se
from tests.support import errors, sample


def hits(seed, *stretches):
    rng = np.random.default_rng(seed)
    return np.concatenate([rng.random(size) < recall for recall, size in stretches]).astype(int)


def feed(monitor, predictions):
    monitor.update_many(np.ones(len(predictions), int), predictions)


def history(changes):
    return [(change.open, change.outcomes) for change in changes]


def first_opening(stream, reference, run_length):
    """The test for a known reference and no tolerance, straight from its definition."""
    fallen = [
        reference / (reference + (1 - reference) * math.exp(0.25 * 1.71**k)) for k in range(6)
    ]
    overshoots = []
    for p in fallen:
        a, b = math.log((1 - p) / (1 - reference)), math.log(reference / p)
        drifts = (reference * b - (1 - reference) * a) / ((1 - p) * a - p * b)
        overshoots.append(drifts * 2 * (b - 1 + math.exp(-b)) / b**2)
    statistics, fallen = np.zeros(6), np.array(fallen)
    for position, hit in enumerate(stream, 1):
        statistics = (statistics + 1) * (
            fallen / reference if hit else (1 - fallen) / (1 - reference)
        )
        if statistics.mean() >= run_length * np.mean(overshoots):
            return position
    return None


@pytest.mark.parametrize("seed", range(5))
def test_it_opens_where_the_definition_says(new_monitor, seed):
    changes, stream = [], hits(seed, (0.9, 200), (0.6, 290))
    alarm = se.RecallDrop(0.9, tolerance=0, positives_per_false_alarm=100_000)
    feed(new_monitor(alarm=alarm, on_alarm=changes.append), stream)
    assert history(changes) == [(True, first_opening(stream, 0.9, 100_000))]


@pytest.mark.parametrize("reference", [0.9, None])
def test_an_outage_is_one_page_from_start_to_end(new_monitor, any_store, registry, reference):
    changes = []
    monitor = new_monitor(alarm=se.RecallDrop(reference), on_alarm=changes.append)
    feed(monitor, hits(0, (0.9, 3000), (0.6, 10_000)))
    assert (monitor.snapshot().alarm_open, sample(registry, "recall_alarm")) == (True, 1)
    assert sample(registry, "recall_reference") == pytest.approx(0.9, abs=0.02)
    feed(monitor, hits(1, (0.9, 3000)))
    assert (monitor.snapshot().alarm_open, sample(registry, "recall_alarms_total")) == (False, 1)
    opened, closed = changes
    assert 3000 < opened.outcomes < 3150 < 13_000 < closed.outcomes < 14_500
    assert (opened.model, opened.open, opened.class_, opened.slice) == ("model", True, 1, {})


def test_update_and_update_many_give_the_same_changes(new_monitor):
    stream, single, batched = hits(2, *[(0.9, 1500), (0.5, 300)] * 3), [], []
    monitor = new_monitor("single", alarm=se.RecallDrop(), on_alarm=single.append)
    for hit in stream:
        monitor.update(1, hit)
    feed(new_monitor("batched", alarm=se.RecallDrop(), on_alarm=batched.append), stream)
    assert history(single) == history(batched)
    assert len(single) == 5


def test_negatives_and_a_tolerated_fall_do_not_page(new_monitor):
    changes = []
    monitor = new_monitor(alarm=se.RecallDrop(0.9, tolerance=0.06), on_alarm=changes.append)
    monitor.update_many([0] * 1000, [1] * 1000)
    feed(monitor, hits(3, (0.85, 30_000)))
    assert changes == []


def test_a_young_reference_does_not_follow_a_fall_down(new_monitor):
    for seed in range(30):
        monitor = new_monitor(alarm=se.RecallDrop(), registry=None)
        feed(monitor, hits(seed, (0.6, 2000), (0.45, 3000)))
        assert monitor.snapshot().alarm_open, seed


def test_clumped_misses_seldom_page(new_monitor):
    rng, changes = np.random.default_rng(4), []
    fresh = hits(5, (0.9, 100_000))
    source = np.maximum.accumulate(np.where(rng.random(len(fresh)) < 0.5, np.arange(len(fresh)), 0))
    alarm = se.RecallDrop(0.9, tolerance=0, positives_per_false_alarm=100_000)
    feed(new_monitor(alarm=alarm, on_alarm=changes.append), fresh[source])
    assert sum(change.open for change in changes) <= 8  # unguarded, it is about 270


@pytest.mark.parametrize("reference", [0.9, None])
def test_label_files_sorted_by_prediction_do_not_page(new_monitor, any_store, reference):
    changes = []
    monitor = new_monitor(alarm=se.RecallDrop(reference), on_alarm=changes.append, windows=[100])
    for day, recall in enumerate([0.9, 0.9, 0.9, 0.7]):
        assert changes == []
        predictions, ids = hits(day, (recall, 12_000)), np.arange(12_000) + 12_000 * day
        monitor.record_predictions(ids, predictions)
        monitor.record_labels(ids[np.argsort(predictions)], np.ones(12_000, int))
        monitor.flush()
        assert monitor.snapshot(100).recall == 1  # windows keep the file's order
    assert monitor.snapshot().alarm_open


@pytest.mark.parametrize(("warmup", "pages"), [(None, True), ("2d", False)])
def test_warmup_skips_the_early_labels_that_flatter(new_monitor, clock, warmup, pages):
    monitor = new_monitor(alarm=se.RecallDrop(warmup=warmup))
    feed(monitor, np.ones(3000, int))
    clock.advance(2 * 86_400)
    feed(monitor, hits(6, (0.9, 3000)))
    assert monitor.snapshot().alarm_open is pages
    feed(monitor, hits(7, (0.4, 300)))
    assert monitor.snapshot().alarm_open


def test_reset_accepts_a_lasting_change(new_monitor, any_store, registry):
    changes = []
    monitor = new_monitor(alarm=se.RecallDrop(0.9), on_alarm=changes.append)
    feed(monitor, hits(8, (0.6, 500)))
    monitor.reset_alarm()
    feed(monitor, hits(9, (0.6, 5000)))
    assert not monitor.snapshot().alarm_open
    assert sample(registry, "recall_reference") == pytest.approx(0.6, abs=0.02)
    feed(monitor, hits(10, (0.2, 300)))
    monitor.flush()
    assert [change.open for change in changes] == [True, False, True]


def test_without_a_positive_class_it_watches_each(new_monitor, registry):
    monitor = new_monitor(classes=("a", "b", "c"), alarm=se.RecallDrop(0.9))
    monitor.update_many(["a", "b", "c"] * 50, ["a", "a", "c"] * 50)
    assert [sample(registry, "recall_alarm", class_=each) for each in "abc"] == [0, 1, 0]
    assert monitor.snapshot().alarm_open


def test_a_small_slice_can_page_alone(new_monitor, any_store, registry):
    changes, alarm = [], se.RecallDrop(0.9, per_slice=True)
    monitor = new_monitor(by=["region"], alarm=alarm, on_alarm=changes.append)
    monitor.update_many(
        [1] * 400, ([1] * 19 + [0]) * 20, by={"region": (["eu"] * 19 + ["us"]) * 20}
    )
    assert [each.alarm_open for each in monitor.slices().values()] == [False, True]
    assert (
        sample(registry, "slice_recall_alarm", region="us"),
        sample(registry, "recall_alarm"),
    ) == (1, 0)
    monitor.remove_slice(region="us")
    monitor.flush()
    assert [(c.open, c.slice) for c in changes] == [(o, {"region": "us"}) for o in (True, False)]


@pytest.mark.parametrize("fault", [RuntimeError, SystemExit])
def test_a_callback_may_read_the_monitor_or_raise(new_monitor, any_store, registry, caplog, fault):
    seen = []

    def callback(change):
        seen.append(monitor.snapshot().alarm_open)
        raise fault("the pager is down")

    monitor = new_monitor(alarm=se.RecallDrop(0.9), on_alarm=callback)
    for _ in range(20):
        monitor.update(1, 0)
    assert (monitor.snapshot().n, seen) == (20, [True])
    assert errors(registry) == {"callback_fault": 1}
    assert "the pager is down" in caplog.text
