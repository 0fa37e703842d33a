"""An alarm lives the same life, whichever test judges it."""

import enum
import json
import math
import os
import pickle
import threading

import numpy as np
import pytest

import streameval as se
from streameval.alarms import callbacks
from streameval.backends import replica
from streameval.reading.cohort_alarms import CohortAlarmReader
from tests.support import errors, sample, wait_for

HOUR = 3600
ALARM = se.RecallDrop(0.9)


@pytest.fixture(params=[None, "sampled"], ids=["sequential", "cohorts"])
def start(request, new_monitor, monkeypatch):
    monkeypatch.setattr(replica, "MIN_LOG_BYTES", 0)

    def build(alarm=ALARM, **settings):
        changes = []
        common = {"feedback": request.param, "on_alarm": changes.append, "by": ["shop"]}
        monitor = new_monitor(alarm=alarm, **common | settings)
        monitor.changes = changes
        return monitor

    return build


def serve(monitor, clock, hours, recall=0.9, broken=None, flagged=0.02, shops="ab"):
    """Each hour has 200 positives and 400 negatives. `broken` is the recall in the first shop."""
    for _ in range(hours):
        random = np.random.default_rng(int(clock.now))
        truth, shop = np.arange(600) % 3 == 0, random.choice(list(shops), 600)
        rates = np.where(shop == shops[0], recall if broken is None else broken, recall)
        said = random.random(600) < np.where(truth, rates, flagged)
        monitor.update_many(truth, said, by={"shop": shop})
        monitor.flush()
        clock.advance(HOUR)


def told(monitor):
    return [change.open for change in monitor.changes]


def test_each_fall_is_kept_with_its_own_cause(start, any_store, clock):
    monitor, starts = start(), []
    for shops, recall in (("ab", 0.3), ("ba", 0.1)):
        serve(monitor, clock, 8)
        starts.append(clock.now)
        serve(monitor, clock, 3, broken=recall, shops=shops)
    second, first = incidents = monitor.incidents()
    assert told(monitor) == [True, False, True]
    assert (second.closed, first.opened < first.closed < second.opened) == (None, True)
    assert [first.since, second.since] == pytest.approx(starts, abs=HOUR)
    assert [first.before, first.after, second.after] == pytest.approx([0.9, 0.6, 0.5], abs=0.06)
    assert [each.diagnosis.causes[0].slice for each in incidents] == [{"shop": "b"}, {"shop": "a"}]
    assert (second.diagnosis, second.slice, second.class_) == (monitor.diagnose(), {}, 1)
    if any_store:
        assert (
            start().incidents()
            == start(se.RecallDrop(0.9, tolerance=0.01)).incidents()
            == incidents
        )


def test_precision_and_the_positive_rate_have_their_start_and_size(start, clock):
    monitor = start([se.PrecisionDrop(0.95), se.PositiveRateDrop(0.31)])
    serve(monitor, clock, 5)
    began = clock.now
    serve(monitor, clock, 3, recall=0.1, flagged=0.05)
    found = {each.figure: each for each in monitor.incidents()}
    sizes = [
        (found[figure].before, found[figure].after) for figure in ("precision", "positive_rate")
    ]
    assert sizes == [pytest.approx(each, abs=0.1) for each in [(0.96, 0.5), (0.31, 0.07)]]
    assert [each.since for each in found.values()] == pytest.approx([began] * 2, abs=HOUR)
    assert [each.diagnosis for each in found.values()] == [None, None]


def test_a_flood_of_slices_leaves_the_wholes_incident(start, clock):
    monitor = start(se.RecallDrop(0.9, per_slice=True))
    for shop in range(150):
        monitor.update_many([1] * 40 + [0], [0] * 40 + [1], by={"shop": shop})
        monitor.flush()
        clock.advance(60)
    monitor.reset_alarm()
    incidents = monitor.incidents()
    assert (len(incidents), incidents[-1].slice, incidents[0].slice) == (100, {}, {"shop": "149"})
    assert {each.closed for each in incidents} == {clock.now}


@pytest.mark.parametrize("reference", [None, 0.5])
def test_a_reset_outlasts_a_change_of_settings(start, shared_store, clock, reference):
    with start() as old:
        serve(old, clock, 4, recall=0.5)
        old.reset_alarm(reference)
    new = start(se.RecallDrop(0.9, positives_per_false_alarm=10**7))
    serve(new, clock, 4, recall=0.5)
    assert (told(old), told(new), new.snapshot().alarm_open) == ([True, False], [], False)


def test_other_settings_keep_an_open_alarm_but_a_new_reference_does_not(start, shared_store, clock):
    with start() as old:
        serve(old, clock, 2, recall=0.5)
    assert start(se.RecallDrop(0.9, per_slice=True)).snapshot().alarm_open
    lowered = start(se.RecallDrop(0.4))
    assert (lowered.snapshot().alarm_open, lowered.incidents()[0].closed) == (False, clock.now)


def test_a_new_alarm_goes_on_from_the_services_and_not_a_notebooks(start, shared_store, clock):
    with start() as service:
        serve(service, clock, 2, recall=0.5)
    start(se.RecallDrop(0.4)).close()
    assert start(se.RecallDrop(0.9, tolerance=0.01)).snapshot().alarm_open


def test_removing_a_slice_closes_its_alarm(start, any_store, clock):
    monitor = start(se.RecallDrop(0.9, per_slice=True))
    serve(monitor, clock, 2, broken=0.1)
    monitor.remove_slice(shop="a")
    (incident,) = [each for each in monitor.incidents() if each.slice]
    assert (incident.slice, incident.closed) == ({"shop": "a"}, clock.now)
    assert (monitor.changes[-1].slice, monitor.changes[-1].open) == ({"shop": "a"}, False)


def test_only_the_test_in_charge_runs(new_monitor, any_store):
    monitor = new_monitor(alarm=ALARM, feedback="sampled")
    assert monitor._view.read().state.alarms.first is None


def test_a_rollback_tells_of_the_alarm_that_it_puts_in_charge(new_monitor, shared_store, clock):
    """Only misses are reviewed at first, which fools the test of single events."""
    changes, plain = [], {"alarm": se.RecallDrop(0.8)}
    new_monitor(**plain).close()
    with new_monitor(**plain, feedback="sampled") as projected:
        projected.record_predictions(range(1000), [0] * 100 + [1] * 900)
        projected.record_labels(range(110), [1] * 110)
        assert not projected.snapshot().alarm_open
    rolled_back = new_monitor(**plain, on_alarm=changes.append)
    clock.advance(60)
    rolled_back.update(0, 0)
    assert (rolled_back.snapshot().alarm_open, [each.open for each in changes]) == (True, [True])
    assert [each.opened for each in rolled_back.incidents()] == [clock.now]


def test_a_callback_that_hangs_holds_up_nothing(
    start, shared_store, clock, registry, monkeypatch, caplog
):
    monkeypatch.setattr(callbacks, "STUCK_SECONDS", 0)
    monkeypatch.setattr(callbacks, "PATIENCE", 0.01)
    release, threads = threading.Event(), []

    def hang(change):
        threads.append(threading.current_thread().name)
        release.wait(60)

    monitor = start(on_alarm=hang, max_buffered=1000)
    try:
        serve(monitor, clock, 20, recall=0.1)
        assert (monitor.snapshot().n, sample(registry, "store_up")) == (12_000, 1)
        assert wait_for(lambda: errors(registry)) == {"callback_fault": 1}
        assert ("on_alarm is stuck" in caplog.text, threads) == (True, ["streameval model alarms"])
    finally:
        release.set()


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_goes_on_judging(new_monitor, any_store, monkeypatch):
    monkeypatch.setattr(callbacks, "JUDGE_INTERVAL", 0.05)
    heard = threading.Event()
    monitor = new_monitor(
        alarm=ALARM, feedback="sampled", clock=None, on_alarm=lambda _: heard.set()
    )
    if not (child := os.fork()):
        monitor.update_many([1] * 200 + [0], [0] * 200 + [1])
        os._exit(not heard.wait(30))
    assert os.waitpid(child, 0)[1] == 0


def test_a_fault_in_judging_is_not_the_callbacks(new_monitor, monkeypatch):
    monkeypatch.setattr(CohortAlarmReader, "judge", lambda _: 1 / 0)
    monitor = new_monitor(alarm=ALARM, feedback="sampled", clock=None, on_alarm=print)
    assert set(wait_for(lambda: monitor._view.backend.status().errors)) == {"alarm_fault"}


@pytest.mark.parametrize("room", [100, 60])
def test_labels_that_fill_the_buffer_reach_the_alarm(new_monitor, shared_store, registry, room):
    monitor = new_monitor(alarm=ALARM, max_buffered=room)
    for ids in (range(50), range(50, 100)):
        monitor.record_predictions(ids, [0] * 50)
        monitor.flush()
    monitor.record_labels(range(100), [1] * 100)
    assert (monitor.snapshot().fn, monitor.snapshot().alarm_open) == (room, True)
    assert errors(registry).get("buffer_overflow", 0) == 100 - room


@pytest.mark.parametrize("size", [1000, 9000])
def test_dated_labels_reach_the_alarm_in_the_order_of_their_dates(
    new_monitor, any_store, clock, size
):
    random, times = np.random.default_rng(0), clock.now - 29 * HOUR + np.arange(size) // 3
    said = random.random(size) < np.where(np.arange(size) < 0.7 * size, 0.93, 0.49)
    monitor, by_class = new_monitor(alarm=se.RecallDrop()), np.argsort(said, kind="stable")
    monitor.record_predictions(range(size), said, timestamp=times)
    monitor.record_labels(by_class, [1] * size, timestamp=times[by_class])
    (incident,) = monitor.incidents()
    assert incident.since == pytest.approx(times[int(0.7 * size)], abs=10)
    assert (incident.before, incident.after) == pytest.approx((0.93, 0.49), abs=0.06)


def test_labels_with_one_date_date_the_fall(new_monitor, any_store, clock):
    monitor, night = new_monitor(alarm=ALARM), clock.now - 29 * HOUR
    monitor.record_predictions(range(100), [0] * 100, timestamp=night)
    monitor.record_labels(range(100), [1] * 100, timestamp=night)
    assert monitor.diagnose().since == night


class Verdict(enum.Enum):
    OK, FRAUD = range(2)


def test_records_become_plain_values_and_a_change_a_sentence(new_monitor):
    changes, classes = [], {"classes": list(Verdict), "positive": Verdict.FRAUD}
    monitor = new_monitor(**classes, alarm=ALARM, on_alarm=changes.append, by=["shop"])
    monitor.slice(shop=1).update_many([Verdict.FRAUD] * 10, [Verdict.OK] * 10)
    monitor.reset_alarm()
    records = monitor.snapshot(), monitor.diagnose(), monitor.incidents()[0], changes[1]
    snapshot, diagnosis, incident, change = dicts = [each.to_dict() for each in records]
    assert json.loads(json.dumps(dicts, allow_nan=False)) == dicts
    assert (snapshot["fn"], snapshot["precision"], snapshot["matrix"]) == (
        10,
        None,
        [[0, 0], [10, 0]],
    )
    assert (incident["diagnosis"], incident["class_"]) == (diagnosis, "Verdict.FRAUD")
    assert (change["open"], change["reference"], math.isnan(changes[1].reference)) == (
        False,
        None,
        True,
    )
    assert str(changes[0]) == (
        "The recall alarm of model for class <Verdict.FRAUD: 1> opened at 2023-11-14 22:13:20 "
        "UTC, as it had fallen below the expected 0.900 from about 2023-11-14 22:13:20 UTC."
    )


def test_a_note_keeps_its_kind_through_a_pickle(new_monitor):
    monitor = new_monitor(costs=se.Costs(per_unit_amount={"fn": 1}))
    monitor.update(1, 1)
    (note,) = pickle.loads(pickle.dumps(monitor.snapshot())).notes
    assert (note.kind, note) == (
        "missing_amounts",
        "No outcome has an amount, so each counts as 0.",
    )
