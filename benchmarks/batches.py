"""Batches: large ones beside NumPy's barest count, and small ones beside the single calls."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd

import streameval as se
from benchmarks.harness import Result, side_by_side
from benchmarks.peers import EVENTS, new_monitor, per_event, scored_stream

ROWS = 2_000_000
WINDOWS = (10_000, "1h")
NOW = 1_700_000_000.0
PREDICTIONS = 51_200


def large() -> Iterator[Result]:
    rng = np.random.default_rng(1)
    y, p, scores = scored_stream(ROWS)
    digits = rng.integers(10, size=(2, ROWS))
    amounts = rng.lognormal(3, 1.5, ROWS).round(2)
    regions = rng.integers(20, size=ROWS)
    named = pd.Categorical.from_codes(regions, [f"region {each}" for each in range(20)])
    times = np.linspace(NOW - 3600, NOW, ROWS)
    alarm = {"alarm": se.RecallDrop()}

    def ingest(settings, *columns, **more):
        new_monitor(windows=WINDOWS, clock=lambda: NOW, **settings).update_many(*columns, **more)

    def everything(regions, times):
        settings = alarm | {"by": ["region"]}
        return partial(
            ingest, settings, y, p, score=scores, timestamp=times, by={"region": regions}
        )

    cases = [
        ("with an alarm", partial(ingest, alarm, y, p), 4),
        ("with scores", partial(ingest, {}, y, p, score=scores), 6),
        ("with 10 classes", partial(ingest, {"classes": range(10)}, *digits), 4),
        ("with amounts", partial(ingest, {}, y, p, amount=amounts), None),
        ("with scores, an alarm, timestamps and 20 slices", everything(regions, times), 14),
        ("the same, the slices a categorical", everything(named, times), 14),
        ("the same, the timestamps shuffled", everything(named, rng.permutation(times)), None),
        ("from lists", partial(ingest, {}, y.tolist(), p.tolist()), None),
    ]
    for name, work, limit in cases:
        ours, floor = side_by_side(work, lambda: np.bincount(2 * y + p))
        detail = f"{ours / ROWS * 1e9:.1f} ns a row; `np.bincount` {floor / ROWS * 1e9:.1f} ns"
        work = f"`update_many` of 2M rows, {name}"
        yield Result(work, ours / floor, "x the time", detail, at_most=limit)


def small() -> Iterator[Result]:
    """The figure is what a call takes beyond the same rows through `record_prediction`."""
    _, p, scores = scored_stream(PREDICTIONS)
    ids = [f"request-{each}" for each in range(PREDICTIONS)]

    def singly(rows=ids, classes=p.tolist(), chances=scores.tolist()):  # noqa: B008
        record = new_monitor(windows=WINDOWS).record_prediction
        for each, y_pred, score in zip(rows, classes, chances, strict=True):
            record(each, y_pred, score=score)

    def in_batches(batches):
        record = new_monitor(windows=WINDOWS).record_predictions
        for rows, y_pred, score in batches:
            record(rows, y_pred, score=score)

    for size in (1, 8, 64, 512):
        cuts = [slice(start, start + size) for start in range(0, PREDICTIONS, size)]
        batches = [(ids[cut], p[cut], scores[cut]) for cut in cuts]
        ours, single = side_by_side(partial(in_batches, batches), singly)
        ours, single = ours / len(cuts) * 1e6, single / len(cuts) * 1e6
        work = f"`record_predictions` of {size} with scores, as arrays"
        detail = f"{ours:.2f} µs; one by one {single:.2f} µs"
        yield Result(work, ours - single, "µs more", detail, at_most=3.5)


def with_amounts() -> Iterator[Result]:
    y, p, scores = (column.tolist() for column in scored_stream())
    rows = list(zip(y, p, [round(1000 * score, 2) for score in scores], strict=True))
    monitors = [new_monitor(windows=WINDOWS) for _ in range(2)]

    def priced(monitor=monitors[0]):
        for y_true, y_pred, amount in rows:
            monitor.update(y_true, y_pred, amount=amount)

    def plain(monitor=monitors[1]):
        for y_true, y_pred, _ in rows:
            monitor.update(y_true, y_pred)

    ours, without = side_by_side(priced, plain, rounds=15)
    detail = f"{per_event(ours, EVENTS)}; without {per_event(without, EVENTS)}"
    yield Result("`update` with an amount", ours / without, "x the time", detail, at_most=2.3)


def run() -> Iterator[Result]:
    yield from large()
    yield from small()
    yield from with_amounts()
