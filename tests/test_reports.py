"""Figures, pages and warnings under "reported", when reports do not come as it assumes."""

import math
import random
from dataclasses import replace
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest

import streameval as se
from benchmarks.reports import (
    CHANGE,
    PRECISION,
    RECALL,
    SETTINGS,
    Blocking,
    last_snapshot,
    payments,
    scored,
)
from benchmarks.scenarios import DAY, START, Playback
from streameval.feedback import arrivals
from streameval.feedback.warnings import WARNINGS
from streameval.prometheus.rules import label_alerts
from tests.support import ROOT, sample
from tests.test_docs import snippets
from tests.test_feedback import REPORTED, covers, played, quick_reports


def watched(stream, days, **settings):
    """The monitor on each of these days after the change."""
    playback = Playback(stream)
    monitor = playback.monitor(**SETTINGS | {"alarm": se.RecallDrop()} | settings)
    for day in playback.play(monitor, CHANGE + max(days)):
        if day - CHANGE in days:
            yield monitor


def shown(case, days, **settings):
    return [each.snapshot("30d") for each in watched(payments(0, case), days, **settings)]


def kinds(snapshot):
    return {note.kind for note in snapshot.notes}


def width(snapshot):
    low, high = snapshot.interval("recall")
    return high - low


def test_steady_reports_have_no_note_and_a_narrow_interval():
    for snapshot in shown("steady", (10, 40)):
        assert (kinds(snapshot), covers(snapshot, RECALL)) == (set(), True)
        assert width(snapshot) < 0.045


@pytest.mark.parametrize(("case", "word"), [("faster", "too low"), ("slower", "too high")])
def test_a_change_of_speed_is_no_page_and_stretches_the_interval(registry, case, word):
    snapshots = shown(case, (20, 30, 45), registry=registry)
    assert not any(each.alarm_open for each in snapshots)
    assert max(abs(each.recall - RECALL) for each in snapshots) > 0.025
    assert all(low < RECALL < high for low, high in (s.interval("recall") for s in snapshots))
    assert word in str(snapshots[-1])
    assert sample(registry, "label_warning", reason="report_speed") == 1


def test_an_attack_gets_a_warning_with_both_readings_and_then_a_page(registry):
    states = []
    for monitor in watched(payments(0, "attack"), range(6, 28, 2), registry=registry):
        snapshot = monitor.snapshot("30d")
        states.append(
            (sample(registry, "label_warning", reason="possible_fall"), snapshot.alarm_open)
        )
        assert ("or reports are coming faster" in str(snapshot)) == states[-1][0]
    assert list(dict.fromkeys(states[states.index((1, False)) :])) == [(1, False), (0, True)]
    assert states.index((1, False)) <= 3


def test_a_fall_that_loses_hits_pages():
    assert shown("fall as volume grows", (17,))[0].alarm_open


def test_rings_widen_the_interval():
    (snapshot,) = shown("rings", (30,))
    assert (snapshot.alarm_open, width(snapshot) > 0.06) == (False, True)


def test_a_weekly_file_gives_the_same_recall_all_week():
    snapshots = shown("weekly file", (21, 24, 27))
    assert np.ptp([each.recall for each in snapshots]) < 0.015
    assert all(covers(each, RECALL) and not each.notes for each in snapshots)


def test_a_dated_weekly_file_beside_prompt_reviews_is_no_stall():
    stream = payments(0)
    playback, reviews, reports = (
        Playback(replace(stream, label_time=np.where(chosen, stream.label_time, np.inf)))
        for chosen in (stream.truth | True, stream.predicted, ~stream.predicted)
    )
    monitor = playback.monitor(**SETTINGS)
    for day in range(1, 112):
        playback.now += DAY
        playback.predict(monitor, playback.now - DAY, playback.now)
        reviews.label(monitor, playback.now - DAY, playback.now)
        if day % 7 == 0:
            reports.label(monitor, playback.now - 7 * DAY, playback.now)
    snapshot = monitor.snapshot("30d")
    assert (snapshot.recall, snapshot.notes) == (pytest.approx(RECALL, abs=0.03), ())


def test_a_stall_is_named_and_does_not_flatter_recall(registry):
    warned = []
    for monitor in watched(payments(0, "stall"), (2, 10, 12), registry=registry):
        assert covers(monitor.snapshot("30d"), RECALL)
        warned.append(sample(registry, "label_warning", reason="reports_stalled"))
    assert warned == [1, 1, 0]


def test_a_model_that_flags_nothing_is_not_taken_for_a_stall():
    stream = quick_reports(0, recall=lambda day: np.where(day < 10, 0.8, 0))
    stream = replace(stream, predicted=stream.predicted * (stream.time < START + 10 * DAY))
    snapshot = played(stream, 13, alarm=se.RecallDrop())[0].snapshot("7d")
    assert (snapshot.alarm_open, snapshot.notes) == (True, ())


def test_a_backlog_of_review_is_no_page():
    assert not any(each.alarm_open for each in shown("review backlog", (6, 10, 14)))


def test_each_slice_has_its_own_speed(any_store):
    stream = payments(0, "growing slice")
    playback = Playback(stream)
    with playback.monitor(**SETTINGS, store=any_store, alarm=se.RecallDrop(0.8)) as monitor:
        list(playback.play(monitor, 145, 29 * DAY))
        snapshots = [monitor.snapshot("30d"), *monitor.slices("30d").values()]
        assert [covers(each, RECALL) for each in snapshots] == [True] * 3
        assert snapshots[0].fn == pytest.approx(snapshots[1].fn + snapshots[2].fn, rel=0.05)
        fast = monitor.slice(issuer="fast").snapshot("30d")
        assert fast.maturity > 1.4 * monitor.slice(issuer="slow").snapshot("30d").maturity
        assert not snapshots[0].alarm_open


@pytest.mark.parametrize("audited", [0, 0.1])
def test_blocked_payments_with_ids_get_a_warning(audited):
    assert kinds(last_snapshot(Blocking(0, 70, audited, recipe=False), 70)) == {"unconfirmed_top"}
    assert not last_snapshot(Playback(scored(0, 70)), 70).notes


@pytest.mark.parametrize("audited", [0, 0.1])
def test_blocked_payments_in_a_slice_of_their_own_need_an_audit(registry, audited):
    playback = Blocking(0, 100, audited, recipe=True)
    alarms = [se.RecallDrop(RECALL), se.PrecisionDrop(PRECISION)]
    monitor = playback.monitor(**SETTINGS, alarm=alarms, registry=registry)
    list(playback.play(monitor, 100, 10 * DAY))
    whole, slices = monitor.snapshot("30d"), monitor.slices("30d")
    assert not whole.alarm_open
    assert math.isnan(whole.roc_auc)
    assert slices["review",].unknown is None
    assert sample(registry, "label_warning", reason="unaudited") == (not audited)
    assert sample(registry, "recall_alarm_waiting") == (not audited)
    if audited:
        assert (whole.recall, whole.precision) == pytest.approx((RECALL, PRECISION), abs=0.03)
        assert whole.tp == pytest.approx(sum(each.tp for each in slices.values()), abs=2)
        assert kinds(whole) == {"no_curves"}
    else:
        assert whole.unknown == slices["block",].unknown == "unaudited"
        assert str(whole).count("audit a random sample") == 1


def test_a_slice_of_ordinary_traffic_without_ids_still_borrows():
    stream = quick_reports(0)
    monitor, _ = played(replace(stream, by={"client": np.full(len(stream.time), "new")}), 8)
    before = monitor.snapshot()
    monitor.slice(client="old").update_many(None, np.repeat([0, 1], before.predictions))
    assert (monitor.snapshot().tp, monitor.snapshot().fn) == pytest.approx(
        (2 * before.tp, 2 * before.fn), abs=2
    )


def test_what_is_known_of_arrivals_outlives_a_restart(shared_store, monkeypatch):
    from streameval.backends import replica

    monkeypatch.setattr(replica, "MIN_LOG_BYTES", 0)
    monkeypatch.setattr(replica, "KEPT_LOG_BYTES", 0)
    stream = quick_reports(0, days=14)
    is_lost = (stream.predicted == 0) & (stream.label_time > START + 11 * DAY)
    stream = replace(stream, label_time=np.where(is_lost, np.inf, stream.label_time))
    monitor, playback = played(stream, 14, store=shared_store)
    with monitor:
        before = monitor.snapshot("7d")
    with playback.monitor(**REPORTED, store=shared_store) as restarted:
        after = restarted.snapshot("7d")
    assert (kinds(after), after.recall) == ({"reports_stalled"}, pytest.approx(before.recall))


@pytest.mark.parametrize("size", [1, 10])
def test_clumping_is_about_the_size_of_a_clump_whatever_the_weekdays(size):
    rng, hours = np.random.default_rng(size), np.arange(13 * arrivals.WEEK)
    rates = np.where(hours // 24 % 7 < 5, 4, 2) / size
    found = [arrivals.clumping(size * rng.poisson(rates)) for _ in range(40)]
    assert 0.5 * size < np.median(found) < 2 * size


def test_the_manuals_recipe_gives_the_true_figures():
    (recipe,) = [each for each in snippets(ROOT / "docs/feedback.md") if "def decide" in each]
    stream, now = scored(0, 64), [float(START)]
    names = {
        "se": SimpleNamespace(Monitor=partial(se.Monitor, clock=lambda: now[0], registry=None))
    }
    exec(recipe, names)
    names["random"], monitor, gets_label = random.Random(0), names["payments"], []
    for row, (now[0], score) in enumerate(zip(stream.time, stream.score.tolist(), strict=True)):
        action, needs_label = names["decide"](row, score)
        gets_label.append(needs_label or action == "pass")
    rows = np.flatnonzero(gets_label & (stream.label_time < now[0]))
    monitor.record_labels(rows, stream.truth[rows], timestamp=stream.label_time[rows])
    whole = monitor.snapshot("30d")
    assert (covers(whole, RECALL), covers(whole, PRECISION, "precision")) == (True, True)


@pytest.mark.parametrize("minutes", [7, 130, 200, 333])
def test_traffic_that_stops_is_no_stall(new_monitor, clock, minutes):
    monitor, rng = new_monitor(feedback="reported", label_timeout="1d"), np.random.default_rng(0)
    ids, times = np.arange(4000), clock.now + rng.random(4000) * 60 * minutes
    clock.advance(3 * DAY)
    monitor.record_predictions(ids, ids % 5 > 0, timestamp=times)
    monitor.record_labels(ids, [1] * 4000, timestamp=times + rng.gamma(3, 20, 4000))
    for wait in (0, 10 * DAY):
        clock.advance(wait)
        snapshot = monitor.snapshot()
        assert (snapshot.recall, snapshot.notes) == (pytest.approx(0.8, abs=0.002), ())


def test_a_new_class_with_early_reports_takes_nothing_from_the_others(new_monitor, clock):
    monitor = new_monitor(**REPORTED, classes=[0, 1, 2], positive=1, default_label=0)
    truths, said = np.repeat([1, 1, 0], [30, 10, 20]), np.repeat([1, 0, 0], [30, 10, 20])
    for day in range(20):
        ids = np.arange(60) + 60 * day
        monitor.record_predictions(ids, said)
        clock.advance(DAY)
        monitor.record_labels(ids[:40], truths[:40])
    monitor.record_predictions(range(-60, 0), [0, 2] * 30)
    monitor.record_labels([-2, -4, -6, *range(-19, 0, 2)], [2] * 13)
    snapshot = monitor.snapshot()
    assert snapshot.recall == pytest.approx(0.75, abs=0.01)
    assert snapshot.matrix[2, 0] <= 30  # as no more are still waiting


def test_every_warning_has_a_text_in_the_alert_and_a_row_in_the_runbook():
    runbook = (ROOT / "docs/runbook.md").read_text("utf-8")
    assert set(label_alerts._WARNINGS) == set(WARNINGS)
    assert [reason for reason in WARNINGS if f"| `{reason}` |" not in runbook] == []
