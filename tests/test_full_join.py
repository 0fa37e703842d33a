"""Projections when the join keeps only a sample of the ids."""

import numpy as np
import pytest

import streameval as se

KINDS = pytest.mark.parametrize("feedback", ["sampled", "reported"])


def settle(monitor, clock):
    """Let a timeout pass, so that the delays are known."""
    monitor.flush()
    clock.advance(3700)
    return monitor.snapshot()


@KINDS
def test_corrections_outlive_a_halving_of_the_sample(new_monitor, clock, any_store, feedback):
    monitor = new_monitor(feedback=feedback, relabel=True, max_pending=2000, label_timeout="1h")
    ids, first = np.arange(2000), np.arange(2000) % 2
    monitor.record_predictions(ids, first)
    monitor.record_labels(ids, first)
    monitor.record_predictions(range(2000, 14_000), [None] * 12_000)
    clock.advance(1)
    monitor.record_labels(ids[first == 0], [1] * 1000)
    snapshot = settle(monitor, clock)
    assert snapshot.recall == pytest.approx(0.5, abs=0.06)
    low, high = snapshot.interval("recall", 0.999)
    assert low < 0.5 < high
    assert snapshot.tn >= 0


@KINDS
@pytest.mark.parametrize("retry_after", [0, 900])
def test_a_retried_batch_counts_once(new_monitor, clock, any_store, feedback, retry_after):
    monitor = new_monitor(feedback=feedback, max_pending=2000, label_timeout="1h", by=["shop"])
    ids = np.arange(10_000)
    for wait in (retry_after, 0):
        monitor.slice(shop="a").record_predictions(ids, [1] * 10_000, amount=[2.0] * 10_000)
        clock.advance(wait)
    monitor.record_labels(ids, [1] * 10_000)
    for snapshot in (settle(monitor, clock), monitor.slice(shop="a").snapshot()):
        assert snapshot.n == pytest.approx(10_000, rel=0.08)
        assert snapshot.precision > 0.9
        assert snapshot.by_amount.matrix.sum() == pytest.approx(20_000, rel=0.1)


def test_a_repeat_of_an_id_that_was_matched_before_the_join_filled_is_not_taken_back_twice(
    new_monitor, any_store
):
    monitor, ids = new_monitor(feedback="sampled", max_pending=2000), np.arange(2000)
    monitor.record_predictions(ids, [1] * 2000)
    monitor.record_labels(ids, [1] * 2000)
    monitor.record_predictions(range(2000, 5000), [0] * 3000)
    monitor.record_predictions(ids, [1] * 2000)
    assert monitor.snapshot().predictions == (3000, pytest.approx(2000, abs=150))


def test_a_window_that_holds_only_a_retry_has_no_negative_counts(new_monitor, clock):
    for size in (5000, 5500, 6000, 6500):
        settings = {"feedback": "sampled", "max_pending": 500, "windows": ["1m"], "registry": None}
        monitor = new_monitor(**settings, alarm=se.RecallDrop())
        for _ in range(2):
            clock.advance(600)
            monitor.record_predictions(range(size, 2 * size), [0, 1] * (size // 2))
        assert 0 <= min(monitor.snapshot("1m").predictions) < size / 10
