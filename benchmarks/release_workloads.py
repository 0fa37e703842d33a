"""The workloads of the `release` topic. As a script, it times a round of each that its input names.

It runs on earlier releases too, so it imports nothing of this project but the public API.
"""

import gc
import json
import random
import sys
import time
import uuid
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

import streameval as se

EVENTS = 100_000
PAIRS = 50_000
WAITING = 100_000
ONE_WINDOW = [10_000]
THREE_WINDOWS = [10_000, "1m", "1h"]

Rounds = Iterator[dict[str, float]]
"""For each round, the seconds an event of each part that is timed."""

_rng = np.random.default_rng(0)
SCORES = _rng.beta(0.3, 0.7, EVENTS)
TRUTHS, PREDICTIONS = (_rng.random(EVENTS) < SCORES).astype(int), (SCORES >= 0.5).astype(int)


def new_monitor(windows=ONE_WINDOW, **settings) -> se.Monitor:
    return se.Monitor("benchmark", windows=windows, registry=None, **settings)


def repeated(work: Callable[[], object], events: int = EVENTS) -> Rounds:
    while True:
        start = time.perf_counter()
        work()
        yield {"": (time.perf_counter() - start) / events}


def updates(convert=np.ndarray.tolist, part=None, **settings) -> Rounds:
    monitor = new_monitor(**settings)
    target = monitor.slice(**part) if part else monitor
    truths, predictions = convert(TRUTHS), convert(PREDICTIONS)

    def work() -> None:
        for y_true, y_pred in zip(truths, predictions, strict=True):
            target.update(y_true, y_pred)

    return repeated(work)


def scored_updates() -> Rounds:
    monitor, truths, scores = new_monitor(), TRUTHS.tolist(), SCORES.tolist()

    def work() -> None:
        for y_true, score in zip(truths, scores, strict=True):
            monitor.update(y_true, score=score)

    return repeated(work)


def batches(**columns) -> Rounds:
    return repeated(partial(new_monitor(THREE_WINDOWS).update_many, TRUTHS, **columns))


def diagnosed(in_batches: bool) -> Rounds:
    """The alarm over 20 regions and 3 devices, with rows in random order."""
    monitor = new_monitor(by=["region", "device"], alarm=se.RecallDrop())
    regions, devices = np.divmod(np.random.default_rng(1).integers(60, size=EVENTS), 3)
    if in_batches:
        by = {"region": regions, "device": devices}
        return repeated(partial(monitor.update_many, TRUTHS, PREDICTIONS, by=by))
    held = [monitor.slice(region=each // 3, device=each % 3) for each in range(60)]
    targets = [held[each] for each in 3 * regions + devices]
    truths, predictions = TRUTHS.tolist(), PREDICTIONS.tolist()

    def work() -> None:
        for target, y_true, y_pred in zip(targets, truths, predictions, strict=True):
            target.update(y_true, y_pred)

    return repeated(work)


def wrapped_calls() -> Rounds:
    ids = [str(uuid.uuid4()) for _ in range(PAIRS)]

    def work() -> None:
        watched = new_monitor().wrap(lambda x: x)
        for each in ids:
            watched(1, prediction_id=each)

    return repeated(work, PAIRS)


def joined_pairs(store: str | None = None) -> Rounds:
    """Each new prediction comes with the label of a random one of those that wait."""
    rng = random.Random(0)

    def new_ids(count: int) -> list[str]:
        return [str(uuid.UUID(int=rng.getrandbits(128))) for _ in range(count)]

    with new_monitor(store=store) as monitor:
        waiting = new_ids(WAITING)
        monitor.record_predictions(waiting, [1] * WAITING)
        monitor.flush(600)
        while True:
            pairs, counted = [], monitor.snapshot().n
            for new in new_ids(PAIRS):
                slot = rng.randrange(WAITING)
                pairs.append((new, waiting[slot].encode().decode()))  # a copy, as off the wire
                waiting[slot] = new
            start = time.perf_counter()
            for new, old in pairs:
                monitor.record_prediction(new, 1)
                monitor.record_label(old, 1)
            called = (time.perf_counter() - start) / PAIRS
            monitor.flush(600)
            flushed = (time.perf_counter() - start) / PAIRS
            assert monitor.snapshot().n == counted + PAIRS
            in_store = {": a pair, for the caller": called, ": a pair, flushed": flushed}
            yield in_store if store else {"": called}


def as_words(column: np.ndarray) -> list[str]:
    return np.array(["ok", "fraud"])[column].tolist()


DIAGNOSED: dict[str, Callable[[], Rounds]] = {
    "`update`, the alarm and 60 slices": partial(diagnosed, in_batches=False),
    "`update_many`, the alarm and 60 slices, a row": partial(diagnosed, in_batches=True),
}
IN_MEMORY: dict[str, Callable[[], Rounds]] = {
    "`update`, window of 10,000": updates,
    "`update`, three windows": partial(updates, windows=THREE_WINDOWS),
    "`update`, three windows, NumPy ints": partial(updates, list, windows=THREE_WINDOWS),
    "`update`, three windows, strings": partial(
        updates, as_words, windows=THREE_WINDOWS, classes=("ok", "fraud"), positive="fraud"
    ),
    "`update`, three windows and the alarm": partial(
        updates, windows=THREE_WINDOWS, alarm=se.RecallDrop()
    ),
    "`update` on a slice": partial(updates, part={"shop": 1}, by=["shop"], windows=[10_000, "15m"]),
    "`update` with a score": scored_updates,
    "`update_many`, a row": partial(batches, y_pred=PREDICTIONS),
    "`update_many` with scores, a row": partial(batches, score=SCORES),
    "a wrapped call, with an id": wrapped_calls,
    "a prediction and its label in memory": joined_pairs,
    **DIAGNOSED,
}


def main() -> None:
    current, rounds = None, iter(())
    for line in sys.stdin:
        workload, store = json.loads(line)
        if workload != current:
            current, rounds = workload, joined_pairs(store) if store else IN_MEMORY[workload]()
            next(rounds)  # to warm up
        gc.collect()
        print(json.dumps(next(rounds)), flush=True)


if __name__ == "__main__":
    main()
