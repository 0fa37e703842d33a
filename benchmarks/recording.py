"""The cost of one call, and of importing the package."""

import compileall
import subprocess
import sys
import uuid
from collections.abc import Iterator
from functools import partial

import numpy as np
from prometheus_client import Counter

import streameval as se
from benchmarks.harness import Result, side_by_side
from benchmarks.peers import (
    EVENTS,
    DequeMatrix,
    new_monitor,
    per_event,
    rolling_matrix,
    scored_stream,
    updating,
)

THREE_WINDOWS = [10_000, "1m", "1h"]


class Idle:
    def update(self, y_true, y_pred):
        pass


class InstantModel:
    """Answers like a scikit-learn classifier, but at once: a real one's noise hides our cost."""

    def __init__(self, classes: int, dtype: type) -> None:
        self.classes_ = np.arange(classes)
        self._probabilities = np.random.default_rng(0).dirichlet(np.ones(classes), 1).astype(dtype)
        self._labels = self._probabilities.argmax(axis=1)

    def predict(self, rows):
        return self._labels

    def predict_proba(self, rows):
        return self._probabilities


def looping(truths, predictions):
    def work() -> None:
        for _y_true, _y_pred in zip(truths, predictions, strict=True):
            pass

    return work


def against_river(work: str, monitor, truths, predictions, target: float | None) -> Result:
    peer = rolling_matrix()
    works = [updating(each, truths, predictions) for each in (monitor, peer)]
    ours, theirs, loop = side_by_side(*works, looping(truths, predictions), rounds=31)
    detail = f"{per_event(ours)}; river {per_event(theirs)}; "
    detail += f"{(theirs - loop) / (ours - loop):.0f}x less the loop's {per_event(loop)}"
    return Result(work, theirs / ours, "x river", detail, at_least=target)


def against_deque(truths, predictions) -> Result:
    monitor, peer = new_monitor(windows=[10_000]), DequeMatrix()
    works = (updating(each, truths, predictions) for each in (monitor, peer))
    ours, theirs = side_by_side(*works, rounds=15)
    assert monitor.snapshot(10_000).matrix.ravel().tolist() == peer.counts
    detail = f"{per_event(ours)}; the deque {per_event(theirs)}"
    work = "`update`, window of 10,000, against a hand-written deque"
    return Result(work, theirs / ours, "x", detail, at_least=1)


def updates() -> Iterator[Result]:
    truths, predictions, _ = scored_stream()
    ints = truths.tolist(), predictions.tolist()
    monitor = new_monitor(windows=[10_000])
    yield against_river("`update`, window of 10,000", monitor, *ints, 21)
    yield against_deque(*ints)
    yield against_river("an empty Python method in its place", Idle(), *ints, None)
    words = np.array(["ok", "fraud"])
    named = {"classes": ("ok", "fraud"), "positive": "fraud"}
    for kind, settings, convert in (
        ("Python ints", {}, np.ndarray.tolist),
        ("NumPy ints", {}, list),
        ("NumPy bools", {}, lambda column: list(column.astype(bool))),
        ("strings", named, lambda column: words[column].tolist()),
        ("NumPy strings", named, lambda column: list(words[column])),
    ):
        monitor = new_monitor(windows=THREE_WINDOWS, **settings)
        work = f"`update`, a count window and two time windows, {kind}"
        yield against_river(work, monitor, convert(truths), convert(predictions), 10)
    monitor = new_monitor(windows=THREE_WINDOWS, alarm=se.RecallDrop())
    yield against_river("`update`, three windows and the alarm", monitor, *ints, 14)


def wrapping_a_function() -> Result:
    def predict(x):
        return x

    def bare(ids):
        for _ in ids:
            predict(1)

    def wrapped(monitor, ids):
        watched = monitor.wrap(predict)
        for each in ids:
            watched(1, prediction_id=each)

    def counted(counter, ids):
        for _ in ids:
            predict(1)
            counter.inc()

    return added_cost("a function", bare, wrapped, counted, 3.2)


def wrapping_a_model(method: str, classes: int, dtype: type = np.float64) -> Result:
    model, row = InstantModel(classes, dtype), np.zeros((1, 4))
    is_proba = method == "predict_proba"

    # Each call looks its method up, as `model.predict(row)` in a request handler does.
    def bare(ids):
        for _ in ids:
            model.predict_proba(row) if is_proba else model.predict(row)

    def wrapped(monitor, ids):
        watched = monitor.wrap(model)
        for each in ids:
            if is_proba:
                watched.predict_proba(row, prediction_id=each)
            else:
                watched.predict(row, prediction_id=each)

    def counted(counter, ids):
        for _ in ids:
            model.predict_proba(row) if is_proba else model.predict(row)
            counter.inc()

    work = f"a model's `{method}` of one row, {classes} classes"
    work += f", {dtype.__name__}" if is_proba else ""
    return added_cost(work, bare, wrapped, counted, 6, classes)


def added_cost(work: str, bare, wrapped, counted, target: float, classes: int = 2) -> Result:
    counter = Counter("calls", "Calls.", registry=None)
    ids = [str(uuid.uuid4()) for _ in range(EVENTS)]
    base, ours, theirs = side_by_side(
        lambda: bare(ids),
        lambda: wrapped(new_monitor(classes=range(classes), windows=[10_000]), ids),
        lambda: counted(counter, ids),
    )
    detail = f"{per_event(ours - base)}; `Counter.inc()` {per_event(theirs - base)}"
    work, figure = f"what a wrapper adds, with an id, to {work}", (ours - base) / (theirs - base)
    return Result(work, figure, "x `inc()`", detail, at_most=target)


def wrappers() -> Iterator[Result]:
    yield wrapping_a_model("predict", 2)
    yield wrapping_a_model("predict_proba", 2)
    yield wrapping_a_model("predict_proba", 2, np.float32)
    yield wrapping_a_model("predict_proba", 10)
    yield wrapping_a_function()


def importing() -> Result:
    compileall.compile_dir(se.__path__[0], quiet=1)  # as an install does, and did for the peers
    commands = ("import streameval", "import numpy, prometheus_client", "pass")
    runs = (partial(subprocess.run, [sys.executable, "-c", each], check=True) for each in commands)
    ours, theirs, start_up = side_by_side(*runs, rounds=40)
    ours, theirs = ours - start_up, theirs - start_up
    detail = f"{ours * 1e3:.0f} ms; numpy and prometheus_client {theirs * 1e3:.0f} ms"
    return Result("`import streameval`", ours / theirs, "x", detail, at_most=1.7)


def run() -> Iterator[Result]:
    yield from updates()
    yield from wrappers()
    yield importing()
