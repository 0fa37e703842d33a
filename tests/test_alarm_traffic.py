"""The alarms on young references, cycles and missing labels, and across changes of settings."""

import math

import numpy as np
import pytest

import streameval as se
from tests.support import sample
from tests.test_alarm import feed, hits

DAY = 86_400


def pages(new_monitor, clock, recall_at, days, **alarm):
    """When the alarm opened, in days, at 10,000 positives a day."""
    ages, changes = np.arange(days * 10_000) / 10_000, []
    times = clock.now + ages * DAY
    start, clock.now = clock.now, times[-1]
    monitor = new_monitor(alarm=se.RecallDrop(**alarm), on_alarm=changes.append, registry=None)
    caught = np.random.default_rng(0).random(len(ages)) < recall_at(ages)
    monitor.update_many(np.ones(len(ages), int), caught, timestamp=times)
    return [(change.timestamp - start) / DAY for change in changes if change.open]


def test_a_fall_soon_after_the_start_is_not_learnt(new_monitor):
    opened = 0
    for seed in range(40):
        monitor = new_monitor(alarm=se.RecallDrop(), registry=None)
        feed(monitor, hits(seed, (0.9, 1_000), (0.8, 3_600)))
        opened += monitor.snapshot().alarm_open
    assert opened >= 39


def test_a_daily_swing_is_learnt_and_a_true_fall_still_pages(new_monitor, clock):
    def recall_at(age):
        return 0.9 + 0.05 * np.sin(2 * np.pi * age) - 0.1 * (age > 21)

    found = pages(new_monitor, clock, recall_at, 23)
    assert len([day for day in found if day < 21]) <= 2
    assert any(21 < day < 22 for day in found)


def test_low_weekends_are_learnt(new_monitor, clock):
    assert len(pages(new_monitor, clock, lambda age: 0.9 - 0.06 * (age % 7 >= 5), 42)) <= 3


def test_a_given_tolerance_is_not_widened_by_cycles(new_monitor, clock):
    def recall_at(age):
        return 0.9 + 0.05 * np.sin(2 * np.pi * age)

    assert len(pages(new_monitor, clock, recall_at, 10, reference=0.9, tolerance=0.01)) >= 7


def test_a_change_says_which_figure_fell_and_since_when(new_monitor, any_store, clock):
    changes, start = [], clock.now - 10_000
    monitor = new_monitor(alarm=se.RecallDrop(), on_alarm=changes.append)
    caught = hits(1, (0.9, 5_000), (0.6, 1_000))
    monitor.update_many(np.ones(6_000, int), caught, timestamp=start + np.arange(6_000))
    monitor.flush()
    assert [change.figure for change in changes] == ["recall"]
    assert changes[0].since == pytest.approx(start + 5_000, abs=30)


def test_precision_has_an_alarm_of_its_own(new_monitor, any_store, registry):
    changes = []
    monitor = new_monitor(alarm=[se.RecallDrop(), se.PrecisionDrop()], on_alarm=changes.append)
    truths = hits(2, (0.9, 3_000), (0.5, 500))
    monitor.update_many(truths, np.ones(len(truths), int))
    now = monitor.snapshot()
    assert (now.alarm_open, now.open_alarms) == (True, {"precision"})
    assert (sample(registry, "precision_alarm"), sample(registry, "recall_alarm")) == (1, 0)
    assert [change.figure for change in changes] == ["precision"]
    assert monitor.diagnose() is None


def test_a_model_that_stops_flagging_is_noticed_before_any_label(new_monitor, any_store):
    monitor = new_monitor(alarm=[se.RecallDrop(), se.PositiveRateDrop()])
    monitor.record_predictions(range(10_000), hits(3, (0.05, 10_000)))
    assert monitor.snapshot().open_alarms == set()
    monitor.record_predictions(range(10_000, 11_000), [0] * 1_000)
    now = monitor.snapshot()
    assert (now.n, now.alarm_open, now.open_alarms) == (0, False, {"positive_rate"})


def test_two_alarms_of_one_kind_are_refused(new_monitor):
    with pytest.raises(ValueError, match="RecallDrop"):
        new_monitor(alarm=[se.RecallDrop(), se.RecallDrop(0.9)])


def test_a_reset_can_name_the_recall_to_expect(new_monitor, any_store, registry):
    monitor = new_monitor(alarm=se.RecallDrop())
    feed(monitor, hits(4, (0.6, 2_000)))
    monitor.reset_alarm(reference=0.9)
    feed(monitor, hits(5, (0.6, 200)))
    assert (monitor.snapshot().alarm_open, sample(registry, "recall_reference")) == (True, 0.9)


@pytest.mark.parametrize(
    "changed", [{"warmup": "1h"}, {"positives_per_false_alarm": 1e7}, {"tolerance": 0.05}]
)
def test_new_settings_during_an_outage_keep_the_reference(
    new_monitor, shared_store, registry, changed
):
    earlier = new_monitor(alarm=se.RecallDrop())
    feed(earlier, hits(6, (0.9, 3_000), (0.5, 500)))
    earlier.close()
    monitor = new_monitor(alarm=se.RecallDrop(**changed))
    feed(monitor, hits(7, (0.5, 3_000)))
    assert monitor.snapshot().alarm_open
    assert sample(registry, "recall_reference") == pytest.approx(0.9, abs=0.02)
    assert math.isfinite(monitor.diagnose().since)


def test_a_new_reference_is_taken_at_its_word(new_monitor, shared_store):
    earlier = new_monitor(alarm=se.RecallDrop(0.9))
    feed(earlier, hits(8, (0.5, 500)))
    earlier.close()
    monitor = new_monitor(alarm=se.RecallDrop(0.5))
    feed(monitor, hits(9, (0.5, 3_000)))
    assert not monitor.snapshot().alarm_open
