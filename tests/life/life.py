"""Plays one random life of a stored monitor, and holds every reader to the model.

A new setting joins `CHOICES`, and a new thing that can happen to a monitor joins `STEPS`.
"""

import itertools
import math
import random
from collections import Counter
from contextlib import ExitStack, closing
from dataclasses import dataclass
from unittest import mock

import pytest

import streameval as se
from streameval.backends import replica
from streameval.backends.lookup import stored_schema
from streameval.backends.member import Member
from streameval.backends.shared import SharedBackend
from streameval.durations import parse_duration
from streameval.reading.view import View
from streameval.runtime.clock import Clock
from tests.life.model import MISSING, Model
from tests.support import FakeClock, cells, holding_by, kill

DAY = 86_400
RECALL = 0.75
CLASSES = ["ok", "fraud", "abuse", "spam", "scam"]
NAMES = {"region": ["eu", "us"], "device": ["ios", "web", MISSING]}
# Things happen at whole days, so no event lies near the edge of these windows.
CHOICES = {
    "windows": [["84h"], ["84h", "252h"], [50, "252h"], []],
    "alarm": [None, se.RecallDrop(0.95), se.RecallDrop(per_slice=True), se.RecallDrop(0.5)],
    "feedback": [None, None, "sampled", "reported"],
    "label_timeout": ["4d", "6d"],
    "default_label": [None, None, "ok"],
    "relabel": [False, False, True],
    "threshold": [0.5, 0.2],
    "costs": [None, se.Costs(fn=5)],
    "examples": [0, 3],
    "shadow": [None, "v2"],
    "review": [None, se.Review(0.5, flagged=0.8)],
}
STEPS = {
    "serve": 10,
    "label": 8,
    "wait": 8,
    "check": 3,
    "deploy": 2,
    "job": 2,
    "roll_back": 1,
    "restart": 1,
    "crash": 1,
    "start_or_stop_canary": 1,
    "grow": 1,
    "wait_for_weeks": 0.3,
}


@dataclass
class Process:
    monitor: se.Monitor
    arguments: dict
    has_predicted: bool = False


class Life:
    """One life in four has no service, but only a job that scores each night."""

    def __init__(self, store, name, seed):
        self.store, self.name, self.random = store, name, random.Random(seed)
        self.clock, self.ids, self.story = FakeClock(), itertools.count(), []
        self.classes, self.by = CLASSES[:2], list(NAMES)[: self.random.randrange(2)]
        self.is_nightly = seed % 4 == 0
        self.deployed = [self._random_arguments()]
        self.model = Model(self.deployed[0])
        self.model.grow(self.classes, self.by)
        self.due_labels, self.dead_holder_until = [], 0
        self.changed_at, self.running, self.workers, self.canary = {}, [], [], None

    def play(self, steps):
        with ExitStack() as stack:
            stack.enter_context(holding_by(self.clock))
            if self.random.random() < 0.5:  # or else most lives would never read a checkpoint
                stack.enter_context(mock.patch.object(replica, "MIN_LOG_BYTES", 0))
            stack.callback(lambda: [kill(each.monitor) for each in self.running])
            self._stop(self._start(self.deployed[0]))
            self.restart()
            for step in [*self.random.choices(list(STEPS), STEPS.values(), k=steps), "check"]:
                self.story.append(step)
                getattr(self, step)()

    # Processes

    def _random_arguments(self):
        chosen = {name: self.random.choice(values) for name, values in CHOICES.items()}
        if chosen["feedback"] != "sampled":
            chosen["review"] = None
        if chosen["feedback"]:
            chosen["default_label"] = "ok" if chosen["feedback"] == "reported" else None
        if chosen["feedback"] or chosen["relabel"]:
            chosen["windows"] = [each for each in chosen["windows"] if isinstance(each, str)]
        return chosen

    def _start(self, arguments):
        alarm = arguments.get("alarm")
        shape = {"classes": list(self.classes), "positive": "fraud", "by": list(self.by)}
        if alarm and alarm.per_slice and not self.by:
            arguments["alarm"] = None
        if arguments.get("shadow") and len(self.classes) > 2:
            arguments = arguments | {"shadow": None}
        monitor = se.Monitor(
            self.name, store=self.store, clock=self.clock, registry=None, **shape, **arguments
        )
        self.story.append(f"  start {shape} {[str(each)[:30] for each in arguments.values()]}")
        self.running.append(Process(monitor, dict(arguments)))
        return self.running[-1]

    def _stop(self, process):
        process.monitor.close()
        self.running.remove(process)

    def _replace_workers(self):
        """One at a time, with traffic in between."""
        old, self.workers = self.workers, []
        for _ in range(0 if self.is_nightly else 2):
            self.workers.append(self._start(self.deployed[-1]))
            if old:
                self._predict(self.workers[-1])
                self._stop(old.pop())

    def _send_heartbeats(self):
        for process in self.running:
            process.monitor.flush()

    def _is_held(self):
        holders = [p for p in self.running if p.has_predicted and p.arguments == self.model.service]
        return holders or self.clock.now < self.dead_holder_until

    # Steps

    def deploy(self):
        self.deployed.append(self._random_arguments())
        self._replace_workers()

    def roll_back(self):
        self.deployed.append(self.deployed[-2:][0])
        self._replace_workers()

    restart = _replace_workers

    def crash(self):
        for process in self.workers:
            if process.has_predicted and process.arguments == self.model.service:
                self.dead_holder_until = self.clock.now + 600
            kill(process.monitor)
            self.running.remove(process)
        self.workers = []
        self.random.choice([self.deploy, self.restart])()

    def start_or_stop_canary(self):
        if self.canary:
            self._stop(self.canary)
        self.canary = None if self.canary else self._start(self._random_arguments())

    def grow(self):
        if self.random.random() < 0.5 and len(self.by) < len(NAMES):
            self.by.insert(self.random.randrange(len(self.by) + 1), list(NAMES)[len(self.by)])
        elif len(self.classes) < len(CLASSES):
            self.classes.insert(self.random.randrange(3), CLASSES[len(self.classes)])
        self._replace_workers()

    def serve(self):
        process = self.random.choice([*self.workers, *filter(None, [self.canary])] or [None])
        if process is None:
            self.job(self.deployed[-1])
        else:
            self._predict(process)

    def job(self, arguments=None):
        process = self._start(arguments or self.random.choice([{}, self._random_arguments()]))
        self._send_labels(process)
        if arguments or self.random.random() < 0.5:
            self._predict(process)
        self._stop(process)

    def label(self):
        if self.workers:
            self._send_labels(self.workers[-1])
        else:
            self.job({})

    def wait(self, days=1):
        if self.due_labels:
            self.label()
        self.clock.advance(days * DAY)
        self._send_heartbeats()

    def wait_for_weeks(self):
        for _ in range(3):
            self.wait(7)
            self.serve()

    # Events

    def _predict(self, process, size=60):
        monitor, model, now, draw = process.monitor, self.model, self.clock.now, self.random
        classes, names = monitor.settings.classes, monitor.settings.by
        takes_over = process.arguments not in ({}, model.service) and not self._is_held()
        if takes_over:
            model.take_over(process.arguments)
            self.changed_at[now] = process.arguments
        process.has_predicted = True
        model.grow(classes, names)
        keys = [next(self.ids) for _ in range(size)]
        truths = draw.choices([*classes, "fraud"], k=size)
        said = [t if draw.random() < RECALL else "ok" if t != "ok" else "fraud" for t in truths]
        slices = [{name: draw.choice(NAMES[name]) for name in names} for _ in keys]
        by = {name: [each[name] for each in slices] for name in names} or None
        way = draw.choice(["ids", "ids", "ids", "update", "table"])
        contrary = monitor.settings.shadow and ["ok" if p == "fraud" else "fraud" for p in said]
        if way == "ids":
            given = {"amount": draw.choice([None, 2.5]), "score": [0.5] * size, "shadow": contrary}
            monitor.record_predictions(keys, said, by=by, **given)
        elif way == "update":
            monitor.update_many(truths, said, by=by, shadow=contrary)
        else:
            rows = zip(truths, said, slices, strict=True)
            table = [{"y_true": t, "y_pred": p, "count": 1, **values} for t, p, values in rows]
            monitor.add_counts(table, batch_id=keys[0])
        monitor.flush()
        if takes_over:  # the others learn of it in their next round, which is seconds away
            self._send_heartbeats()
        draws = monitor.settings.review and model.definition["feedback"] == "sampled"
        for key, truth, predicted, values in zip(keys, truths, said, slices, strict=True):
            if way == "ids":
                made = model.predict(key, now, truth, predicted, values, process.arguments)
                if draws and not monitor.should_review(key, predicted, score=0.5):
                    made.deadline = now
                self._plan_labels(key, truth)
            else:
                model.update(key, now, truth, predicted, values)

    def _plan_labels(self, key, truth):
        """Most come within three days. A few come too late, twice, or wrong at first."""
        time, chance = self.clock.now + DAY * self.random.randrange(3), self.random.random()
        if chance < 0.02:
            self.due_labels.append((time, key, "ok"))
        if 0.02 < chance < 0.1:
            self.due_labels.append((time + DAY, key, truth))
        self.due_labels.append(
            (time + DAY * (chance < 0.02) + 8 * DAY * (chance > 0.98), key, truth)
        )

    def _send_labels(self, process):
        now, classes = self.clock.now, process.monitor.settings.classes
        due = sorted(each for each in self.due_labels if each[0] <= now and each[2] in classes)
        self.due_labels = sorted(set(self.due_labels) - set(due))
        if due:
            _, keys, labels = zip(*due, strict=True)
            process.monitor.record_labels(keys, labels)
            process.monitor.flush()
            self.model.grow(classes, process.monitor.settings.by)
        for _, key, label in due:
            self.model.label(key, now, label)

    # Checks

    def check(self):
        member = Member(self.name, stored_schema(self.store, self.name), None, is_guest=True)
        with (
            se.Monitor.open(self.name, self.store, clock=self.clock) as opened,
            closing(SharedBackend(self.store, member, 100, Clock(self.clock), None)) as exporter,
        ):
            self._check_arguments(opened.settings)
            self._check_history(opened)
            view, seen = View(self.name, exporter), {}
            for monitor in [opened, *(each.monitor for each in self.running)]:
                for window in ["all", *(each.label for each in monitor.settings.windows)]:
                    self._check_figures(monitor.snapshot(window), {}, seen)
                alarm = monitor.settings.alarm or opened.settings.alarm
                is_open = monitor.snapshot().alarm_open
                assert seen.setdefault(alarm, is_open) == is_open
                incidents = [(each.slice, each.opened, each.closed) for each in monitor.incidents()]
                assert seen.setdefault((alarm, "incidents"), incidents) == incidents
                assert is_open == any(not where and end is None for where, _, end in incidents)
                if monitor.settings.shadow:
                    self._check_comparison(monitor.compare(), seen)
                for values, snapshot in monitor.slices().items():
                    named = dict(zip(monitor.settings.by, values, strict=True))
                    self._check_figures(snapshot, named, seen)
            reader = view.catch_up(10)
            for snapshot in next(reader.scopes([0], reader.windows)).snapshots:
                self._check_figures(snapshot, {}, seen)
                assert snapshot.alarm_open == seen[opened.settings.alarm]

    def _check_comparison(self, found, seen):
        """The shadow always contradicts the live model."""
        assert found.disagreement == 1 or math.isnan(found.disagreement)
        assert cells(found.candidate) == cells(found.baseline)[2:] + cells(found.baseline)[:2]
        assert seen.setdefault("comparison", cells(found.baseline)) == cells(found.baseline)

    def _check_history(self, monitor):
        found, expected = monitor.history(), self.model.history(self.clock.now)
        assert found.keys() == expected.keys()
        if not self.model.has_had_feedback and not self.has_mixed_timeouts:
            assert {day: _by_class(each) for day, each in found.items()} == expected

    @property
    def has_mixed_timeouts(self):
        """Format version 1 dates a default label's outcome by the service's timeout."""
        held = [each for each in self.model.predictions.values() if each.is_held_back]
        timeouts = {each.deadline - each.time for each in self.model.predictions.values()} - {0}
        return held and len(timeouts | {parse_duration(self.model.definition["label_timeout"])}) > 1

    def _check_arguments(self, settings):
        shape = {"classes": self.model.classes, "positive": "fraud", "by": self.model.by}
        service = self.model.service | ({"shadow": None} if len(self.model.classes) > 2 else {})
        expected = se.Monitor("expected", registry=None, **shape, **service).settings
        assert settings == expected

    def _check_figures(self, snapshot, values, seen):
        figures = _by_class(snapshot), snapshot.by_amount.total
        key = snapshot.window, *sorted(values.items())
        earlier = seen.setdefault(key, figures)
        assert (figures[0], figures[1]) == (earlier[0], pytest.approx(earlier[1]))
        is_counted = snapshot.window.startswith("last_")
        span = (
            math.inf if is_counted or snapshot.window == "all" else parse_duration(snapshot.window)
        )
        is_partial = "partial_window" in _kinds(snapshot)
        if "late_outcomes" in _kinds(snapshot):
            assert snapshot.n <= self.model.outcomes(self.clock.now, span, values).total()
        elif is_counted:
            total = self.model.outcomes(self.clock.now, span, values).total()
            assert is_partial or snapshot.n == min(total, 50)
        elif is_partial:
            self._check_is_no_undoing(snapshot.window)
        elif self.model.definition["feedback"]:
            self._check_projection(snapshot, self.model.made(self.clock.now, span, values))
        else:
            assert _by_class(snapshot) == self.model.outcomes(self.clock.now, span, values)

    def _check_is_no_undoing(self, window):
        """A window of the first arguments has no hole for 35 days, whatever came between."""
        first = self.deployed[0]
        is_same_kind = bool(first["feedback"]) == bool(self.model.definition["feedback"])
        is_recent = self.clock.now < min(self.changed_at, default=math.inf) + 35 * DAY
        assert not (window in first["windows"] and is_same_kind and is_recent)

    def _check_projection(self, snapshot, made):
        counted = dict(zip(snapshot.classes, getattr(snapshot, "predictions", ()), strict=False))
        if "before_feedback" in _kinds(snapshot):
            assert sum(counted.values()) <= len(made)
            return
        assert +Counter(counted) == Counter(each.predicted for each in made)
        positives = [each.predicted == "fraud" for each in made if each.truth == "fraud"]
        if (
            positives
            and _kinds(snapshot) <= {"definition", "missing_amounts"}
            and sum(cells(snapshot)[::2])
        ):
            low, high = snapshot.interval("recall", 0.99999)
            assert low - 0.02 <= sum(positives) / len(positives) <= high + 0.02


def _kinds(snapshot):
    return {note.kind for note in snapshot.notes}


def _by_class(snapshot):
    pairs = itertools.product(snapshot.classes, repeat=2)
    return +Counter(dict(zip(pairs, snapshot.matrix.ravel().tolist(), strict=True)))


def play(store, seed, steps):
    life = Life(store, f"life-{seed}", seed)
    try:
        life.play(steps)
    except Exception as error:
        error.add_note("\n".join([f"seed {seed}:", *life.story]))
        raise
