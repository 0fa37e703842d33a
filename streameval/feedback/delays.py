"""How long reported labels have taken, by the predicted class and the time of the prediction."""

from __future__ import annotations

import math
from array import array
from math import inf
from typing import Any

from streameval import codes
from streameval.event import Event
from streameval.feedback.cohorts import CohortTable
from streameval.runtime.clock import Clock

BINS_PER_DOUBLING = 8
NEVER = -1e11
BINS = 228  # bin b ends at 2 ** (b / 8) seconds, so the last ends after the longest timeout
HOUR = 3600
ARRIVAL_HOURS = 13 * 7 * 24


def history_table(step: int, clock: Clock) -> CohortTable:
    """Cohorts from four seconds up, each a 12th to a 24th of its age, for three years."""
    return CohortTable(4.0, 21, 12, step, clock)


def delay_sums_table(clock: Clock) -> CohortTable:
    """For each predicted class, the reports and then the sum of their delays, in coarse cohorts."""
    return CohortTable(64.0, 18, 6, 2, clock)


class DelayTable:
    """Labels by cohort, predicted class and bin of delay. It takes predictions from `start` on."""

    def __init__(self, classes: int, default_label: int, clock: Clock) -> None:
        self.default_label = default_label
        self.table = history_table(classes * BINS, clock)
        # For each class, the labels by the hour of their time, and by the hour of their recording.
        self.hours = CohortTable(HOUR, 1, ARRIVAL_HOURS, 2, clock)
        self.bins, self.bins_per_doubling = BINS, BINS_PER_DOUBLING
        self.start = -inf
        self.first_prediction = inf
        # For each class: its newest label's time, and when a label last came late, and on time.
        self.newest = array("d", [NEVER] * classes)
        self.came_late = array("d", [NEVER] * classes)
        self.came_on_time = array("d", [NEVER] * classes)

    def note_prediction(self, time: float) -> None:
        if self.start <= time < self.first_prediction:
            self.first_prediction = time

    def add(self, event: Event, label_time: float, sign: int) -> None:
        if event.predicted != codes.NONE and event.predicted_at >= self.start:
            delay = max(label_time - event.predicted_at, 1.0)
            index = int(math.ceil(self.bins_per_doubling * math.log2(delay)))  # noqa: RUF046
            column = event.predicted * self.bins + min(index, self.bins - 1)
            self.table.add(event.predicted_at, column, sign * event.copies * (1 << event.level))
            if sign > 0:
                self._note_arrival(event.predicted, label_time, event.recorded_at)

    def _note_arrival(self, predicted: int, time: float, now: float) -> None:
        self.newest[predicted] = max(self.newest[predicted], time)
        self.hours.add(time, 2 * predicted, 1)
        self.hours.add(now, 2 * predicted + 1, 1)
        if time < now - codes.MAX_SECONDS_AHEAD:
            self.came_late[predicted] = now
        else:
            self.came_on_time[predicted] = now

    def copy(self) -> DelayTable:
        other = DelayTable(len(self.newest), self.default_label, self.table.clock)
        other.table, other.start = self.table.copy(), self.start
        other.hours, other.first_prediction = self.hours.copy(), self.first_prediction
        other.newest = array("d", self.newest)
        other.came_late = array("d", self.came_late)
        other.came_on_time = array("d", self.came_on_time)
        return other

    def dump(self) -> dict[str, Any]:
        return {
            "table": self.table.dump(),
            "times": [None if abs(t) == inf else t for t in (self.start, self.first_prediction)],
            "arrivals": [list(self.newest), list(self.came_late), list(self.came_on_time)],
            "hours": self.hours.dump() if self.hours.columns else None,  # 0.2.0 drops it
        }

    def restore(self, state: dict[str, Any]) -> None:
        self.table.restore(state["table"])
        if state.get("hours"):
            self.hours.restore(state["hours"])
        start, first = state["times"]
        self.start = -inf if start is None else start
        self.first_prediction = inf if first is None else first
        is_whole = self.table.columns in (0, self.table.step)
        if not is_whole or {len(each) for each in state["arrivals"]} != {len(self.newest)}:
            raise ValueError("the delays are of other classes")
        newest, came_late, came_on_time = [array("d", each) for each in state["arrivals"]]
        self.newest, self.came_late, self.came_on_time = newest, came_late, came_on_time
