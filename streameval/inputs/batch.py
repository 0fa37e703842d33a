"""A batch call's arguments, checked whole before any of it counts."""

import sys
from collections.abc import Hashable, Iterable, Iterator
from typing import Any

import numpy as np
import numpy.typing as npt

from streameval import codes
from streameval.counts.pairs import PAIRS_PER_WORD, pack_pairs
from streameval.event import Event, SliceKey
from streameval.inputs.columns import Column, as_column, as_times, common_length, stretch
from streameval.inputs.encoder import Encoder
from streameval.inputs.scalars import event_time
from streameval.values import is_single

ROWS_AT_A_TIME = 4096  # other threads get their turn in between
MAX_ROWS_KEPT = 1_000_000  # a larger batch is encoded twice rather than held in memory
MIN_PACKED_ROWS = 4096
PACKED_ROWS_AT_A_TIME = 1 << 20


class Batch:
    """Columns of equal length. A timestamp or a slice value may be one value for every row."""

    def __init__(
        self,
        encoder: Encoder,
        kind: int,
        slice_key: SliceKey | None,
        *,
        prediction_ids: object = None,
        y_true: object = None,
        y_pred: object = None,
        score: object = None,
        amount: object = None,
        timestamp: object = None,
        by: object = None,
    ) -> None:
        self._encoder, self._kind, self._slice_key = encoder, kind, slice_key
        self._now = encoder.clock.read()
        self.time = self._now
        given = {
            "prediction_ids": prediction_ids,
            "y_true": y_true,
            "y_pred": y_pred,
            "score": score,
        }
        required = [] if kind == codes.UPDATE else ["prediction_ids"]
        if kind != codes.PREDICTION and y_pred is None and score is None:
            required.append("y_true")
        self._columns: dict[str, Column] = {
            name: as_column(values, name)
            for name, values in given.items()
            if values is not None or name in required
        }
        ids = self._columns.get("prediction_ids")
        if isinstance(ids, np.ndarray) and ids.dtype in (np.float16, np.float32):
            self._columns["prediction_ids"] = list(ids)  # as Python floats they would look exact
        self._singles: dict[str, object] = dict.fromkeys([*given, "amount", "timestamp"])
        if is_single(amount):
            self._singles["amount"] = amount
        else:
            self._columns["amount"] = as_column(amount, "amount")
        if timestamp is not None and is_single(timestamp):
            self.time = self._singles["timestamp"] = event_time(timestamp, self._now)
        elif timestamp is not None:
            self._columns["timestamp"] = as_times(timestamp)
        if by is not None:
            self._add_slices(by)
        self.size = common_length(self._columns)

    def _add_slices(self, by: object) -> None:
        slicer = self._encoder.slicer
        for name, values in zip(slicer.names, slicer.ordered(by, self._slice_key), strict=False):
            self._singles[f"by[{name!r}]"] = values
            if not is_single(values):
                self._columns[f"by[{name!r}]"] = as_column(values, f"by[{name!r}]")

    def events(self, group: int = 0, first: int = 0) -> Iterable[list[Event]]:
        """The rows from `first` on, as events."""
        if self.size - first <= MAX_ROWS_KEPT:
            return list(self._encode(group, first))
        for _ in self._encode(group, first):
            pass
        return self._encode(group, first)

    def _encode(self, group: int, first: int) -> Iterator[list[Event]]:
        for start in range(first, self.size, ROWS_AT_A_TIME):
            stop = min(start + ROWS_AT_A_TIME, self.size)
            columns = [
                stretch(self._columns[name], start, stop)
                if name in self._columns
                else [single] * (stop - start)
                for name, single in self._singles.items()
            ]
            yield self._encoder.encode_rows(
                self._kind, columns, self._slice_key, group, self._now, start
            )

    def packed(self) -> Iterator[npt.NDArray[np.uint64]] | None:
        """The rows in whole words of `pack_pairs`, if they are plain two-class outcomes."""
        classes = self._encoder.classes.classes
        plain = self._columns.keys() == {"y_true", "y_pred"} and not self._encoder.slicer.names
        plain = plain and self._singles["amount"] is None
        if not plain or len(classes) != 2 or self.size < MIN_PACKED_ROWS or sys.byteorder == "big":
            return None
        truth, predicted = (_is_second(column, classes) for column in self._columns.values())
        return None if truth is None or predicted is None else _pack(truth, predicted)


def _is_second(column: Column, classes: tuple[Hashable, ...]) -> npt.NDArray[np.bool_] | None:
    """Which rows hold the second class, if all others hold the first."""
    if type(column) is not np.ndarray or column.dtype.kind not in "biuf":
        return None
    if set(classes) != {0, 1}:
        return None
    ones: npt.NDArray[Any] = column
    if column.dtype.kind != "b":
        ones = column == 1
        if np.count_nonzero(ones) != np.count_nonzero(column):
            return None
    return ones if classes[1] == 1 else ~ones


def _pack(
    truth: npt.NDArray[np.bool_], predicted: npt.NDArray[np.bool_]
) -> Iterator[npt.NDArray[np.uint64]]:
    whole = len(truth) - len(truth) % PAIRS_PER_WORD
    for start in range(0, whole, PACKED_ROWS_AT_A_TIME):
        stop = min(start + PACKED_ROWS_AT_A_TIME, whole)
        packed = np.empty((stop - start) // 4, np.uint8)
        pack_pairs(_by_fours(truth[start:stop]), _by_fours(predicted[start:stop]), packed.data)
        yield packed.view(np.uint64)


def _by_fours(flags: npt.NDArray[np.bool_]) -> memoryview:
    return np.require(np.ascontiguousarray(flags).view(np.uint32), requirements="A").data
