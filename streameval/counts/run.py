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
    """Call `open` before reading any row. Compiled code trusts the numbers, as an event's."""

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

    def part(self, start: int, stop: int) -> Run:
        return Run(self.common, self.columns.part(start, stop), self.keys)

    def open(self) -> None:
        """Not done up front, as booleans are often counted without being widened."""
        if self.is_open:
            return
        self.truth: Any = self.columns.truth.astype(np.int16, copy=False).data
        self.predicted: Any = self.columns.predicted.astype(np.int16, copy=False).data
        self.scores: Any = _view(self.columns.scores)
        self.amounts: Any = _view(self.columns.amounts)
        self.times: Any = _view(self.columns.times)
        self.is_timestamped: Any = _view(self.columns.is_timestamped)
        self.slices: Any = _view(self.columns.slices)
        self.is_open = True

    def fill(self, event: Event, row: int) -> None:
        """Make an event that of one row, but for its id and its slice."""
        event.truth, event.predicted = self.truth[row], self.predicted[row]
        event.score = self.scores[row] if self.has_scores else codes.NONE
        event.amount = self.amounts[row] if self.has_amounts else codes.NONE
        event.time = event.predicted_at = self.times[row] if self.has_times else self.common.time
        event.group, event.flags = self.common.group, self.common.flags
        if self.is_partly_timestamped and not self.is_timestamped[row]:
            event.flags &= ~codes.TIMESTAMPED

    def slice_key(self, row: int) -> SliceKey | None:
        return self.keys[self.slices[row]] if self.has_slices else self.common.slice


def _view(column: Array | None) -> memoryview | None:
    return None if column is None else column.data
