"""A run of a batch's rows: what a list of events would hold, as columns."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt

from streameval import codes
from streameval.event import Event, SliceKey

Array = npt.NDArray[Any]


class Columns(NamedTuple):
    """Checked and contiguous. A column is None if the run's `common` event says it all."""

    truth: Array
    predicted: Array
    """Positions of classes, as int16. With two classes and none missing, they are booleans."""
    scores: Array | None = None
    amounts: Array | None = None
    times: Array | None = None
    is_timestamped: Array | None = None
    slices: Array | None = None
    """Positions in the run's `keys`."""

    def part(self, start: int, stop: int) -> Columns:
        return Columns._make([None if column is None else column[start:stop] for column in self])


class Run:
    """Compiled code trusts its numbers, as it does an event's."""

    def __init__(self, common: Event, columns: Columns, keys: list[SliceKey]) -> None:
        self.common = common
        self.columns = columns
        self.keys = keys
        self.size = len(columns.truth)
        self.has_scores = columns.scores is not None
        self.has_amounts = columns.amounts is not None
        self.has_times = columns.times is not None
        self.has_slices = columns.slices is not None
        self.is_partly_timestamped = columns.is_timestamped is not None
        self.is_binary = columns.truth.dtype == columns.predicted.dtype == np.bool_
        self.is_open = False
        has_details = self.has_scores or self.has_amounts or self.has_times or self.has_slices
        self.is_plain = self.is_binary and not has_details
        if not self.is_plain:
            self.open()

    def open(self) -> None:
        """Make the rows readable. A plain run waits for this, as it may be counted without."""
        if self.is_open:
            return
        self.truth: Any = self.columns.truth.astype(np.int16, copy=False).data
        self.predicted: Any = self.columns.predicted.astype(np.int16, copy=False).data
        self.scores: Any = _view(self.columns.scores)
        self.amounts: Any = _view(self.columns.amounts)
        self.times: Any = _view(self.columns.times)
        self.is_timestamped: Any = _view(self.columns.is_timestamped)
        self.slices: Any = _view(self.columns.slices)
        # Where a scope writes each row's code and weight for one series, or NONE to pass it over.
        self.row_codes: Any = np.empty(self.size, np.int32).data
        self.weights: Any = np.empty(self.size, "q").data
        self.is_open = True

    def any_score(self, start: int, stop: int) -> bool:
        return self.has_scores and _any_given(self.scores, start, stop)

    def any_amount(self, start: int, stop: int) -> bool:
        return self.has_amounts and _any_given(self.amounts, start, stop)

    def any_abstention(self, start: int, stop: int) -> bool:
        found = 0
        for row in range(start, start if self.is_binary else stop):
            found |= self.predicted[row] == codes.NONE
        return found != 0

    def grouped(self, groups: Any, starts: Any) -> Run:
        """What slices count of these rows, with those of each group together and in order.

        `groups` has a number for each key. `starts` says where each group's rows go, and is left
        saying where they end.
        """
        truth, predicted = np.empty((2, self.size), np.int16)
        new_amounts = np.empty(self.size, "q") if self.has_amounts else None
        new_times = np.empty(self.size) if self.has_times else None
        truths, predictions, slices = truth.data, predicted.data, self.slices
        amounts: Any = _view(new_amounts)
        times: Any = _view(new_times)
        for row in range(self.size):
            group = groups[slices[row]]
            place = starts[group]
            starts[group] = place + 1
            truths[place], predictions[place] = self.truth[row], self.predicted[row]
            if self.has_amounts:
                amounts[place] = self.amounts[row]
            if self.has_times:
                times[place] = self.times[row]
        return Run(self.common, Columns(truth, predicted, None, new_amounts, new_times), [])

    def time_of(self, row: int) -> float:
        time: float = self.times[row] if self.has_times else self.common.time
        return time

    def time_range(self) -> tuple[float, float]:
        """The earliest time and the latest."""
        times = self.columns.times
        return (self.common.time,) * 2 if times is None else (times.min(), times.max())

    def fill(self, event: Event, row: int) -> None:
        """Make an event that of one row, but for its id and its slice."""
        event.truth, event.predicted = self.truth[row], self.predicted[row]
        event.score = self.scores[row] if self.has_scores else codes.NONE
        event.amount = self.amounts[row] if self.has_amounts else codes.NONE
        event.time = event.predicted_at = self.time_of(row)
        event.group, event.flags = self.common.group, self.common.flags
        if self.is_partly_timestamped and not self.is_timestamped[row]:
            event.flags &= ~codes.TIMESTAMPED

    def slice_key(self, row: int) -> SliceKey | None:
        return self.keys[self.slices[row]] if self.has_slices else self.common.slice


def _any_given(values: Any, start: int, stop: int) -> bool:
    while start < stop and values[start] == codes.NONE:
        start += 1
    return start < stop


def _view(column: Array | None) -> memoryview | None:
    return None if column is None else column.data
