"""How long reported labels have taken, by the predicted class and the time of the prediction."""

from __future__ import annotations

from math import ceil, inf, log2
from typing import Any

from streameval import codes
from streameval.event import Event
from streameval.feedback.cohorts import CohortTable
from streameval.runtime.clock import Clock

BINS_PER_DOUBLING = 8
BINS = 228  # bin b ends at 2 ** (b / 8) seconds, so the last ends after the longest timeout


def history_table(step: int, clock: Clock) -> CohortTable:
    """Cohorts from four seconds up, each a 12th to a 24th of its age, for three years."""
    return CohortTable(4.0, 21, 12, step, clock)


class DelayTable:
    """Labels by cohort, predicted class and bin of delay. It takes predictions from `start` on."""

    def __init__(self, classes: int, clock: Clock) -> None:
        self.table = history_table(classes * BINS, clock)
        self.start = -inf
        self.first_prediction = inf
        # For each class: its newest label's time, and when a label last came late, and on time.
        self.newest = [-1e11] * classes
        self.came_late = [-1e11] * classes
        self.came_on_time = [-1e11] * classes

    def note_prediction(self, time: float) -> None:
        if self.start <= time < self.first_prediction:
            self.first_prediction = time

    def add(self, event: Event, label_time: float, sign: int) -> None:
        if event.predicted != codes.NONE and event.predicted_at >= self.start:
            delay = max(label_time - event.predicted_at, 1.0)
            column = event.predicted * BINS + min(ceil(BINS_PER_DOUBLING * log2(delay)), BINS - 1)
            self.table.add(event.predicted_at, column, sign * event.copies * 2.0**event.level)
            if sign > 0:
                self._note_arrival(event.predicted, label_time, event.recorded_at)

    def _note_arrival(self, predicted: int, time: float, now: float) -> None:
        self.newest[predicted] = max(self.newest[predicted], time)
        arrivals = self.came_late if time < now - codes.MAX_SECONDS_AHEAD else self.came_on_time
        arrivals[predicted] = now

    def copy(self) -> DelayTable:
        other = DelayTable(len(self.newest), self.table.clock)
        other.restore(self.dump())
        return other

    def dump(self) -> dict[str, Any]:
        return {
            "table": self.table.dump(),
            "times": [None if abs(t) == inf else t for t in (self.start, self.first_prediction)],
            "arrivals": [self.newest[:], self.came_late[:], self.came_on_time[:]],
        }

    def restore(self, state: dict[str, Any]) -> None:
        self.table.restore(state["table"])
        start, first = state["times"]
        self.start = -inf if start is None else start
        self.first_prediction = inf if first is None else first
        if {len(each) for each in state["arrivals"]} != {len(self.newest)}:
            raise ValueError("the delays are of other classes")
        self.newest, self.came_late, self.came_on_time = state["arrivals"]
