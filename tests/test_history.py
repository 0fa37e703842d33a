"""`history()` gives the figures of the predictions made in each day, week or month."""

import json
import math
import pickle
from collections import Counter, defaultdict
from datetime import UTC, date, datetime, timedelta

import numpy as np
import pytest

import streameval as se
from streameval.backends import replica
from streameval.cli import main

DAY = 86_400
STARTS = {
    "day": lambda day: day,
    "week": lambda day: day - timedelta(day.weekday()),
    "month": lambda day: day.replace(day=1),
}


def day_of(time):
    return datetime.fromtimestamp(time, UTC).date()


def record_at_random(monitor, clock, classes, seed, steps=120):
    """Returns each outcome as (time of its prediction, truth, predicted, amount)."""
    rng, outcomes, waiting = np.random.default_rng(seed), [], []
    for step in range(steps):
        clock.advance(float(rng.exponential(DAY / 2)))
        size = int(rng.choice([1, 70]))
        truth, said = rng.integers(classes, size=(2, size)).tolist()
        amounts = rng.integers(1, 50, size).tolist()
        times = (clock.now - rng.uniform(0, 5 * DAY, size)).tolist()
        way = rng.choice(["one", "many", "dated", "ids", "table"])
        if way != "dated":
            times = [clock.now] * size
        rows = list(zip(times, truth, said, amounts, strict=True))
        if way == "one":
            for _, y_true, y_pred, amount in rows:
                monitor.update(y_true, y_pred, amount=amount)
        elif way == "table":
            table = [{"y_true": t, "y_pred": p, "amount": a, "count": 1} for _, t, p, a in rows]
            monitor.add_counts(table, batch_id=step)
        elif way == "ids":
            ids = [f"{step}-{row}" for row in range(size)]
            monitor.record_predictions(ids, said, amount=amounts)
            waiting.append((ids, truth))
        else:
            monitor.update_many(
                truth, said, amount=amounts, timestamp=times if way == "dated" else None
            )
        outcomes += rows
        if len(waiting) > 1:
            monitor.record_labels(*waiting.pop(0))
    for ids, truth in waiting:
        monitor.record_labels(ids, truth)
    return outcomes


@pytest.mark.parametrize("classes", [2, 5, 25])
def test_it_equals_brute_force(new_monitor, any_store, clock, classes, monkeypatch):
    monkeypatch.setattr(replica, "MIN_LOG_BYTES", 0)
    settings = {"classes": range(classes), "positive": 1, "label_timeout": "90d"}
    monitor = new_monitor(**settings, costs=se.Costs(fn=5, fp=1))
    outcomes = record_at_random(monitor, clock, classes, seed=classes)
    monitor.flush()
    readers = [
        monitor,
        *([new_monitor(**settings, costs=se.Costs(fn=5, fp=1))] if any_store else []),
    ]
    for every, start_of in STARTS.items():
        periods = defaultdict(list)
        for time, *outcome in outcomes:
            periods[start_of(day_of(time))].append(outcome)
        for reader in readers:
            history = reader.history(every)
            assert list(history) == sorted(periods)
            for start, rows in periods.items():
                found, sides = history[start], Counter((t == 1, p == 1) for t, p, _ in rows)
                assert (found.n, found.tp, found.fn) == (len(rows), sides[1, 1], sides[1, 0])
                assert found.accuracy == pytest.approx(np.mean([t == p for t, p, _ in rows]))
                assert found.total_cost == 5 * sides[1, 0] + sides[0, 1]
                assert found.by_amount.total == sum(amount for *_, amount in rows)


def test_late_labels_defaults_and_corrections_count_on_the_day_of_the_prediction(
    new_monitor, any_store, clock
):
    monitor = new_monitor(default_label=0, label_timeout="5d", relabel=True)
    first = day_of(clock.now)
    monitor.record_predictions(["a", "b", "c"], [1, 1, 0])
    clock.advance(2 * DAY)
    monitor.record_labels(["a", "c"], [0, 1])
    monitor.record_label("a", 1)
    monitor.flush()
    clock.advance(4 * DAY)
    assert {day: each.matrix.tolist() for day, each in monitor.history().items()} == {
        first: [[0, 1], [1, 1]]
    }


def test_many_classes_have_totals_and_say_why_they_have_no_matrix(new_monitor):
    monitor = new_monitor(classes=range(30))
    monitor.update_many([3, 3, 4], [3, 4, 4])
    (day,) = monitor.history().values()
    day = pickle.loads(pickle.dumps(day))
    assert (day.recall, day.to_dict()["matrix"]) == (monitor.snapshot().recall, None)
    assert "3 outcomes" in repr(day)
    with pytest.raises(ValueError, match="over 20 classes"):
        _ = day.matrix


@pytest.mark.parametrize("after", [3, 22])
def test_it_survives_new_classes_in_any_order(new_monitor, shared_store, clock, after, monkeypatch):
    monkeypatch.setattr(replica, "MIN_LOG_BYTES", 0)
    with new_monitor() as old:
        old.update_many([1, 1, 0], [1, 0, 0])
    clock.advance(DAY)
    new = new_monitor(classes=range(after)[::-1], positive=1)
    new.update_many([1, 2], [2, 2])
    assert [(each.n, each.tp, each.fn) for each in new.history().values()] == [(3, 1, 1), (2, 0, 1)]


@pytest.mark.parametrize("feedback", ["sampled", "reported"])
def test_under_feedback_it_is_projected(new_monitor, clock, feedback):
    extra = {"default_label": 0} if feedback == "reported" else {}
    monitor = new_monitor(feedback=feedback, label_timeout="6d", **extra)
    rng, due, recalls = np.random.default_rng(0), defaultdict(list), {}
    for day in range(30):
        truth = rng.random(6000) < 0.3
        said = np.where(
            truth, rng.random(6000) < (0.9 if day < 20 else 0.5), rng.random(6000) < 0.02
        )
        ids, recalls[day_of(clock.now)] = np.arange(6000) + 6000 * day, said[truth].mean()
        monitor.record_predictions(ids, said.astype(int))
        is_labelled = truth if extra else said | (rng.random(6000) < 0.2)
        delays = rng.integers(0, np.where(said, 2, 5))
        for delay in range(5):
            chosen = is_labelled & (delays == delay * bool(extra))
            due[day + delay].append((ids[chosen], truth[chosen].astype(int)))
            is_labelled = is_labelled & ~chosen if extra else is_labelled & False
        for labels in due.pop(day):
            monitor.record_labels(*labels)
        clock.advance(DAY)
    history = monitor.history()
    assert list(history) == list(recalls)
    errors = [abs(history[day].recall - recall) for day, recall in list(recalls.items())[:-2]]
    assert max(errors) < 0.1
    assert np.mean(errors) < 0.03
    assert all(each.n == 6000 for each in history.values())


def test_it_covers_three_years(new_monitor, clock):
    monitor = new_monitor()
    for _ in range(1200):
        clock.advance(DAY)
        monitor.update(1, 1)
    days = list(monitor.history())
    assert days[-1] == day_of(clock.now)
    assert 3 * 365 < len(days) < 1200


def test_a_period_must_be_one_that_it_knows(new_monitor):
    with pytest.raises(ValueError, match="'day', 'week' or 'month', not 'year'"):
        new_monitor().history("year")


def test_the_command_prints_periods_and_incidents(tmp_path, capsys):
    store = f"sqlite:///{tmp_path}/store.sqlite"
    with se.Monitor("fraud", store=store, alarm=se.RecallDrop(0.9), registry=None) as monitor:
        monitor.update_many([1] * 100, [0] * 100, timestamp=1_700_000_000)
    assert main(["history", "--store", store, "--every", "month"]) == 0
    printed = capsys.readouterr().out
    assert "2023-11-01" in printed
    assert "still open" in printed
    assert main(["history", "--store", store, "--json"]) == 0
    document = json.loads(capsys.readouterr().out)
    assert document["history"][date(2023, 11, 14).isoformat()]["fn"] == 100
    assert [each["closed"] for each in document["incidents"]] == [None]
    assert main(["status", "--store", store]) == 0
    assert main(["status", "--store", store, "--fail-on-alarm"]) == 1
    assert main(["reset-alarm", "--store", store, "--model", "fraud"]) == 0
    assert main(["status", "--store", store, "--fail-on-alarm"]) == 0


@pytest.mark.parametrize(("windows", "days"), [([], 2), ([100, "9d"], 9)])
def test_ids_go_once_older_than_the_timeout_and_the_longest_window(
    new_monitor, any_store, clock, windows, days
):
    monitor = new_monitor(examples=5, label_timeout="2d", windows=windows)
    monitor.record_prediction("private", 0)
    monitor.record_label("private", 1)
    clock.advance(days * DAY - 1)
    assert monitor.examples() == ["private"]
    clock.advance(2)
    assert monitor.examples() == []
    assert "private" not in repr(monitor._view.read().state.dump())


def test_a_day_without_labels_has_no_recall(new_monitor):
    monitor = new_monitor()
    monitor.record_prediction("a", 1)
    assert [math.isnan(each.recall) for each in monitor.history().values()] == [True]


@pytest.mark.parametrize("settings", [{"review": 0.2}, {"feedback": "sampled", "max_pending": 900}])
def test_repeats_that_the_join_cannot_know_are_allowed_for(new_monitor, clock, settings):
    monitor, rng = new_monitor(**settings), np.random.default_rng(0)
    for day in range(3):
        ids, said = np.arange(6000) + 6000 * day, (rng.random(6000) < 0.1).astype(int)
        for _ in range(1 + day % 2):
            monitor.record_predictions(ids, said)
        monitor.record_labels(ids[::2], said[::2])
        clock.advance(DAY)
    sizes = [each.n for each in monitor.history().values()]
    assert sizes == pytest.approx([6000] * 3, rel=0.2)
    assert sum(sizes) == pytest.approx(monitor.snapshot().n, abs=3)


def test_a_day_whose_labels_favour_a_class_says_so(new_monitor, clock):
    monitor, said = new_monitor(), np.arange(4000) % 2
    for day, is_labelled in enumerate([said >= 0, (said == 1) | (np.arange(4000) % 40 == 0)]):
        ids = np.arange(4000) + 4000 * day
        monitor.record_predictions(ids, said)
        monitor.record_labels(ids[is_labelled], np.ones(is_labelled.sum(), int))
        clock.advance(DAY)
    kinds = [[note.kind for note in each.notes] for each in monitor.history().values()]
    assert kinds == [[], ["uneven_by_class"]]


def test_history_and_a_comparison_say_when_the_join_evicts(new_monitor):
    monitor = new_monitor(max_pending=100, shadow="v2")
    monitor.record_predictions(range(1000), [0, 1] * 500, shadow=[0, 1] * 500)
    monitor.record_labels(range(1000), [1] * 1000)
    for figures in (*monitor.history().values(), monitor.compare()):
        assert "evictions" in [note.kind for note in figures.notes]


@pytest.mark.parametrize("every", ["day", "month"])
def test_a_period_in_which_review_began_leaves_out_the_earlier_labels(
    new_monitor, shared_store, clock, every
):
    """Until then, only the misses that users complained of had labels."""
    rng, ids = np.random.default_rng(0), np.arange(10_000)
    truth = rng.random(10_000) < 0.3
    said = truth & (rng.random(10_000) < 0.8)
    with new_monitor() as before:
        before.record_predictions(ids, said)
        before.record_labels(ids[truth & ~said], truth[truth & ~said])
    clock.advance(3600)
    monitor, ids = new_monitor(review=0.3), ids + 10_000
    monitor.record_predictions(ids, said)
    monitor.record_labels(ids, truth)
    (period,) = monitor.history(every).values()
    assert period.recall == pytest.approx(said[truth].mean(), abs=0.03)
    assert period.n == 10_000
    assert [note.kind for note in period.notes] == ["before_feedback"]
