"""The counts of all traffic by the day, in UTC, on which each prediction was made."""

from __future__ import annotations

from array import array
from math import floor, inf
from typing import Any

import numpy as np

from streameval import codes
from streameval.counts.run import Run
from streameval.counts.scope import Scope
from streameval.counts.windows import amount_sums
from streameval.event import Event, new_event

DAY = 86_400.0
MAX_DAYS = 1_100
MAX_MATRIX_CLASSES = 20


def cell_count(classes: int) -> int:
    """A matrix's or, with many classes, their hits, then their misses, then their false alarms."""
    return classes * classes if classes <= MAX_MATRIX_CLASSES else 3 * classes


def row_width(classes: int) -> int:
    return classes + 2 + 2 * cell_count(classes)


def parts_of(row: Any, classes: int) -> list[Any]:
    """Views of a row: predictions, abstentions and outcomes with an amount, cells, amounts."""
    return list(np.split(row, [classes, classes + 2, classes + 2 + cell_count(classes)]))


def as_cells(matrix: Any) -> Any:
    if len(matrix) <= MAX_MATRIX_CLASSES:
        return matrix.ravel()
    hits = matrix.diagonal()
    return np.concatenate([hits, matrix.sum(axis=1) - hits, matrix.sum(axis=0) - hits])


class Calendar:
    """A row of sums for each day.

    An event from `start` to `end` costs nothing here, as the present day's row is the growth of
    the whole's totals. Any other event must be given to `take` before it is counted.
    """

    def __init__(self, whole: Scope, classes: int) -> None:
        self.whole = whole
        self.classes = classes
        self.cells = cell_count(classes)
        self.days: dict[int, Any] = {}
        self.since = -inf  # if the monitor is older than this table, the first prediction here
        self.timeout = 0.0  # the latest, as format version 1 does not date a held outcome
        self.start = self.end = 0.0
        self.today: int | None = None
        self.base = self._totals()
        self.elsewhere = self._new_row()  # what has been counted since `base`, but not for today
        self.last_start, self.last_end, self.last_row = 0.0, 0.0, self._new_row()

    def _new_row(self) -> Any:
        return array("d", bytes(8 * row_width(self.classes)))

    def take(self, event: Event) -> None:
        time = event.predicted_at
        if time == event.time and event.kind >= codes.MATCH:
            time -= self.timeout if event.kind == codes.OUTCOME else max(event.delay, 0.0)
        if event.kind != codes.LABEL and not self.start <= time < self.end:
            self._place(event, time)

    def _place(self, event: Event, time: float) -> None:
        if event.kind <= codes.PREDICTION and self.since == inf:
            self.since = min(time, event.recorded_at)
        if time >= self.since and (self.today is None or time >= self.end):
            self._turn(floor(time / DAY))
        else:
            self._add(self.elsewhere, event)
            if time >= self.since:
                if not self.last_start <= time < self.last_end:
                    day = floor(time / DAY)
                    self.last_start, self.last_end = day * DAY, (day + 1) * DAY
                    self.last_row = self._row(day)
                self._add(self.last_row, event)

    def take_run(self, run: Run, first: float, last: float) -> None:
        """`take` for each row of a run with times in this range, but one turn serves them all."""
        if self.since == inf:
            self.since = min(first, run.common.recorded_at)
        if last >= self.since and (self.today is None or last >= self.end):
            self._turn(floor(last / DAY))
        if not self.start <= first <= last < self.end:
            run.open()
            event = new_event(codes.UPDATE, run.common.time, run.common.recorded_at)
            for row in range(run.size):
                run.fill(event, row)
                self.take(event)

    def take_back(self, repeat: Event, count: float) -> None:
        """Uncount the predictions like `repeat` that the join could not know were repeats."""
        if repeat.time >= self.since:
            column = self.classes if repeat.predicted == codes.NONE else repeat.predicted
            self._row(floor(repeat.time / DAY))[column] -= count

    def _add(self, row: Any, event: Event) -> None:
        if event.kind <= codes.PREDICTION:
            row[self.classes if event.predicted == codes.NONE else event.predicted] += event.copies
        if event.truth != codes.NONE and event.predicted != codes.NONE:
            self._add_outcome(row, event.truth, event, 1)
            if event.kind == codes.CORRECTION and event.previous != codes.NONE:
                self._add_outcome(row, event.previous, event, -1)

    def _add_outcome(self, row: Any, truth: int, event: Event, sign: int) -> None:
        if event.amount != codes.NONE:
            row[self.classes + 1] += sign * event.copies
        if self.cells == self.classes * self.classes:
            self._add_cell(row, truth * self.classes + event.predicted, event, sign)
        elif truth == event.predicted:
            self._add_cell(row, truth, event, sign)
        else:
            self._add_cell(row, self.classes + truth, event, sign)
            self._add_cell(row, 2 * self.classes + event.predicted, event, sign)

    def _add_cell(self, row: Any, cell: int, event: Event, sign: int) -> None:
        row[self.classes + 2 + cell] += sign * event.copies
        if event.amount != codes.NONE:
            row[self.classes + 2 + self.cells + cell] += sign * event.amount

    def _turn(self, day: int) -> None:
        self.settle()
        self.today, self.start, self.end = day, max(day * DAY, self.since), (day + 1) * DAY
        self._row(day)

    def _row(self, day: int) -> Any:
        row = self.days.get(day)
        if row is None:
            row = self.days[day] = self._new_row()
            if len(self.days) > MAX_DAYS:
                del self.days[min(self.days)]
        return row

    def _totals(self) -> Any:
        """The whole's, laid out as a row. Python's integers keep the sums of amounts exact."""
        series, width = self.whole.read(None, None), self.classes
        outcomes = as_cells(np.asarray(series["outcomes"]).reshape(width, width)).tolist()
        with_amount, amounts = 0, [0] * self.cells
        if "amounts" in series:
            with_amount = int(np.sum(series["amounts"][1 : 1 + width * width]))
            sums = np.array(amount_sums(series["amounts"])[1:], object)
            amounts = as_cells(sums.reshape(width, width)).tolist()
        abstentions = series["abstained"][1] if "abstained" in series else 0
        row = [*self.whole.predictions(), abstentions, with_amount, *outcomes, *amounts]
        return np.array(row, object)

    def settle(self) -> None:
        """Bring the present day's row up to date."""
        totals = self._totals()
        if self.today is not None:
            growth = (totals - self.base).astype(np.float64) - np.asarray(self.elsewhere)
            np.asarray(self._row(self.today))[:] += growth
        self.base, self.elsewhere = totals, self._new_row()

    def read(self) -> dict[int, Any]:
        """A copy of each day's row, by its number since 1970."""
        self.settle()
        return {day: np.array(row) for day, row in self.days.items()}

    def dump(self) -> dict[str, Any]:
        days = self.read()
        return {
            "classes": self.classes,
            "since": None if self.since == -inf else self.since,
            "days": list(days),
            "rows": b"".join([row.tobytes() for row in days.values()]),
        }

    def restore(self, state: dict[str, Any] | None) -> None:
        """Call it once the whole is restored. A checkpoint of 0.1.0 or 0.2.0 has no state."""
        self.base = self._totals()
        if state is None:
            self.since = inf if self.base.any() else -inf
            return
        self.since = -inf if state["since"] is None else state["since"]
        rows = np.frombuffer(state["rows"]).reshape(-1, row_width(state["classes"]))
        for day, stored in zip(state["days"], rows, strict=True):
            _widen(stored, state["classes"], np.asarray(self._row(day)), self.classes)
        if self.days:
            self._turn(max(self.days))


def _widen(stored: Any, old: int, row: Any, classes: int) -> None:
    """Copy a row from before the monitor may have gained classes."""
    for number, (part, target) in enumerate(
        zip(parts_of(stored, old), parts_of(row, classes), strict=True)
    ):
        if number < 2 or old == classes:
            target[: len(part)] = part
        elif old <= MAX_MATRIX_CLASSES:
            target[:] = as_cells(np.pad(part.reshape(old, old), (0, classes - old)))
        else:
            target.reshape(3, classes)[:, :old] = part.reshape(3, old)
