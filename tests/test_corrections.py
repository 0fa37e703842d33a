"""After corrections, the counts are those of the last labels alone."""

import random

import numpy as np
import pytest
from prometheus_client import CollectorRegistry

import streameval as se
from streameval.backends import replica
from tests.support import cells

SETTINGS = {
    "windows": ["10m", "1h"],
    "by": ["region"],
    "costs": se.Costs(fp=5, per_unit_amount={"fn": 1}),
}


def figures(monitor):
    found = {}
    for window in ("10m", "1h", "all"):
        whole = monitor.snapshot(window)
        for key, each in {(): whole, **monitor.slices(window)}.items():
            found[window, key] = cells(each), each.by_amount.matrix.tolist(), each.total_cost
        curve = [whole.at_threshold(threshold) for threshold in (0.2, 0.5, 0.8)]
        found[window] = [(cells(each), each.by_amount) for each in curve]
    return found


@pytest.mark.parametrize("seed", range(3))
def test_repeated_and_shuffled_corrections_agree_with_a_recount(
    new_monitor, any_store, clock, monkeypatch, seed
):
    monkeypatch.setattr(replica, "MIN_LOG_BYTES", 0)  # so that a newcomer starts from a checkpoint
    rng, start = random.Random(seed), clock.now
    workers = [new_monitor(**SETTINGS, relabel=True, registry=None) for _ in range(2)]
    workers = workers if any_store else workers[:1]
    predictions = [
        (
            rng.choice(["eu", "us"]),
            rng.choice([{"score": rng.random()}, {"y_pred": rng.randrange(2)}, {}]),
            rng.choice([None, rng.randrange(10**6) / 100, 10**12]),
        )
        for _ in range(60)
    ]
    for key, (region, said, amount) in enumerate(predictions):
        workers[0].slice(region=region).record_prediction(key, **said, amount=amount)
    workers[0].flush()
    sent, last = [], {}
    for _ in range(8):
        clock.advance(rng.uniform(0, 900))
        worker = rng.choice(workers)
        fresh = [
            (rng.randrange(60), rng.randrange(2), rng.uniform(start, clock.now)) for _ in range(40)
        ]
        sent += fresh
        for key, truth, time in fresh + rng.sample(sent, 20):
            worker.record_label(key, truth, timestamp=time)
            last[key] = max(last.get(key, (0, 0)), (time, truth))
        worker.flush()
        recount = new_monitor(**SETTINGS, store=None, registry=None)
        for key, (region, said, amount) in enumerate(predictions):
            time, truth = last.get(key, (None, None))
            recount.slice(region=region).update(truth, **said, amount=amount, timestamp=time)
        assert [figures(each) for each in workers] == [figures(recount)] * len(workers)
    if any_store:
        assert figures(new_monitor(**SETTINGS, relabel=True)) == figures(recount)


def test_amounts_in_count_windows_come_back_from_a_checkpoint(
    new_monitor, shared_store, monkeypatch
):
    monkeypatch.setattr(replica, "MIN_LOG_BYTES", 0)
    monkeypatch.setattr(replica, "KEPT_LOG_BYTES", 0)
    first = new_monitor(windows=[7])
    first.update_many([1] * 10, [0] * 10, amount=range(10))
    first.close()
    second = new_monitor(windows=[7])
    second.update_many([1] * 3, [1] * 3, amount=100)
    assert second.snapshot(7).by_amount.matrix.tolist() == [[0, 0], [6 + 7 + 8 + 9, 300]]


def test_another_workers_count_window_keeps_the_first_label(new_monitor, shared_store):
    counting = new_monitor(windows=[10], registry=CollectorRegistry())
    counting.flush()
    correcting = new_monitor(relabel=True)
    correcting.record_prediction("a", 0, amount=40)
    correcting.record_label("a", 0)
    correcting.record_label("a", 1)
    correcting.flush()
    assert (counting.snapshot().fn, counting.snapshot().by_amount.fn) == (1, 40)
    assert (counting.snapshot(10).tn, counting.snapshot(10).by_amount.tn) == (1, 40)


def test_a_slice_that_never_counted_the_first_label_takes_just_the_second(new_monitor):
    monitor = new_monitor(**SETTINGS, relabel=True)
    europe = monitor.slice(region="eu")
    europe.record_prediction("a", 0, amount=40)
    monitor.record_label("a", 0)
    monitor.remove_slice(region="eu")
    europe.update(1, 1, amount=1)
    monitor.record_label("a", 1)
    for window in ("1h", "all"):
        assert europe.snapshot(window).matrix.tolist() == [[0, 0], [1, 1]]
        assert europe.snapshot(window).by_amount.matrix.tolist() == [[0, 0], [40, 1]]


def test_the_alarm_keeps_the_first_label(new_monitor):
    monitor, ids = new_monitor(relabel=True, alarm=se.RecallDrop(0.9)), range(500)
    monitor.record_predictions(ids, np.zeros(500))
    monitor.record_labels(ids, np.zeros(500))
    monitor.record_labels(ids, np.ones(500))
    assert (monitor.snapshot().fn, monitor.snapshot().alarm_open) == (500, False)


@pytest.mark.parametrize("is_stored", [False, True])
@pytest.mark.parametrize("is_judged_meanwhile", [False, True])
def test_under_feedback_wrong_labels_open_the_alarm_only_if_it_is_judged_before_their_correction(
    new_monitor, tmp_path, clock, is_stored, is_judged_meanwhile
):
    store = f"sqlite:///{tmp_path}/store" if is_stored else None
    monitor = new_monitor(feedback="sampled", relabel=True, alarm=se.RecallDrop(0.9), store=store)
    truths = np.arange(1000) < 300
    monitor.record_predictions(range(1000), truths)
    monitor.record_labels(range(1000), truths | (np.arange(1000) >= 700))
    clock.advance(3600)
    if is_judged_meanwhile:
        monitor.flush()
    monitor.record_labels(range(700, 1000), [0] * 300)
    monitor.flush()
    assert (monitor.snapshot().recall, len(monitor.incidents())) == (1, is_judged_meanwhile)
