"""What several topics share: the main peers, a stream of events, and a way to weigh memory."""

import gc
import tracemalloc
from collections import deque
from collections.abc import Callable

import numpy as np
from river import metrics, utils

import streameval as se

EVENTS = 200_000


def new_monitor(**settings) -> se.Monitor:
    return se.Monitor("benchmark", **{"registry": None, **settings})


def rolling_matrix(size: int = 10_000):
    return utils.Rolling(metrics.ConfusionMatrix, window_size=size)


class DequeMatrix:
    """What one would write by hand: four counts and a queue, with no checks and no lock."""

    def __init__(self, size: int = 10_000) -> None:
        self.size = size
        self.cells = deque()
        self.counts = [0, 0, 0, 0]

    def update(self, y_true: int, y_pred: int) -> None:
        cell = 2 * y_true + y_pred
        self.cells.append(cell)
        self.counts[cell] += 1
        if len(self.cells) > self.size:
            self.counts[self.cells.popleft()] -= 1


def scored_stream(size: int = EVENTS) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Truths, predictions and scores, in random order, with a steady recall."""
    rng = np.random.default_rng(0)
    scores = rng.beta(0.3, 0.7, size)
    return (rng.random(size) < scores).astype(int), (scores >= 0.5).astype(int), scores


def updating(target, truths, predictions) -> Callable[[], None]:
    """The loop is timed too, on both sides, which makes every ratio a little cautious."""

    def work() -> None:
        for y_true, y_pred in zip(truths, predictions, strict=True):
            target.update(y_true, y_pred)

    return work


def per_event(seconds: float, events: int = EVENTS) -> str:
    return f"{seconds / events * 1e9:,.0f} ns"


def bytes_held(build: Callable[[], object]) -> int:
    """What the result of `build` keeps allocated, whether or not its pages were ever touched."""
    gc.collect()
    tracemalloc.start()
    try:
        result = build()
        gc.collect()
        held = tracemalloc.get_traced_memory()[0]
        del result
        return held
    finally:
        tracemalloc.stop()
