"""Does for whole columns what `Encoder.encode` does for one row.

Arrays of numbers are read as they are. The values of any other column go one by one through the
checks of a single call. A refusal from here need not say where the fault is: `Batch` finds that.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from streameval import codes
from streameval.counts.run import Array, Columns
from streameval.event import SliceKey
from streameval.inputs.amounts import is_exact_in_a_float, rounded
from streameval.inputs.categories import Categories, from_numbers
from streameval.inputs.columns import Column, stretch
from streameval.inputs.encoder import Encoder
from streameval.inputs.scalars import event_time, slice_text
from streameval.inputs.scores import tidied

VALUES_AT_A_TIME = 16_384
MAX_COMBINATIONS = 1 << 20  # of slice values, for a table to list them all


class ColumnEncoder:
    """Every column has `size` rows, and at least one."""

    def __init__(self, encoder: Encoder, size: int) -> None:
        self.encoder = encoder
        self.size = size

    def classes(self, column: Any, role: str) -> Array:
        if column is None:
            return np.full(self.size, codes.NONE, np.int16)
        if _is_numeric(column, "biuf") and (flags := self._zeros_and_ones(column)) is not None:
            return flags
        if (categories := _as_categories(column)) is not None:
            return self.narrowed(
                categories.map(partial(self.encoder.class_index, role=role), np.int16)
            )
        result = np.empty(self.size, np.int16)
        indexes: Any = result.data
        for start in range(0, self.size, VALUES_AT_A_TIME):
            values = self._values(column, start)
            for row in range(len(values)):
                indexes[start + row] = self.encoder.classes.find(values[row], role)
        return self.narrowed(result)

    def _zeros_and_ones(self, column: Array) -> Array | None:
        """Which rows hold the second class, if the classes are 0 and 1 and so is every row."""
        classes = self.encoder.classes.classes
        if set(classes) != {0, 1}:
            return None
        ones = column
        if column.dtype.kind != "b":
            ones = column == 1
            if np.count_nonzero(ones) != np.count_nonzero(column):
                return None
        return np.ascontiguousarray(ones) if classes[1] == 1 else ~ones

    def narrowed(self, indexes: Array) -> Array:
        is_binary = len(self.encoder.classes.classes) == 2 and indexes.min() != codes.NONE
        return indexes.astype(bool) if is_binary else indexes

    def scores(self, column: Any, predicted: Array) -> Array | None:
        """The scores, checked but not yet packed. None if every one is missing."""
        scores: Array = column if _is_numeric(column, "iuf") else self._read_scores(column)
        lowest, highest = np.fmin.reduce(scores), np.fmax.reduce(scores)
        if np.isnan(lowest):
            return None
        decides = predicted.dtype != np.bool_ and (~np.isnan(scores) & (predicted < 0)).any()
        for extreme in (lowest, highest):
            self.encoder.with_score(codes.NONE if decides else 0, self.encoder.scorer.read(extreme))
        return scores

    def _read_scores(self, column: Any) -> Array:
        result = np.empty(self.size)
        scores: Any = result.data
        for start in range(0, self.size, VALUES_AT_A_TIME):
            values = self._values(column, start)
            for row in range(len(values)):
                scores[start + row] = self.encoder.scorer.read(values[row])
        return result

    def with_packed_scores(self, columns: Columns) -> Columns:
        """Pack some rows of `scores`, and fill in the predictions that they decide.

        This waits until a run is counted, as fresh memory for a whole batch takes longer.
        """
        if columns.scores is None:
            return columns
        scorer, size = self.encoder.scorer, len(columns.scores)
        values, result = scorer.widened(columns.scores).data, np.empty(size, "q")
        packed: Any = result.data
        for row in range(size):
            value: float = values[row]
            if not 0 < value <= 1:
                value = tidied(value)
            packed[row] = scorer.pack(value) if 0 <= value <= 1 else codes.NONE
        predicted = columns.predicted
        if predicted.dtype != np.bool_ and self.encoder.negative != codes.NONE:
            decided = (result.astype(np.int16) & 1) ^ self.encoder.negative  # the threshold's bit
            is_decided = (predicted == codes.NONE) & (result != codes.NONE)
            predicted = self.narrowed(np.where(is_decided, decided, predicted))
        return columns._replace(scores=result, predicted=predicted)

    def amounts(self, column: Any) -> Array:
        result, encoder = np.empty(self.size, "q"), self.encoder
        units: Any = result.data
        if _is_numeric(column, "iuf") and encoder.amount_refusal is None:
            numbers = np.require(column, np.float64, ["C", "A"]).data
            for row in range(self.size):
                value: float = numbers[row]
                if is_exact_in_a_float(value):
                    units[row] = rounded(value)
                else:
                    units[row] = encoder.amount(value, encoder.max_amount)
            return result
        for start in range(0, self.size, VALUES_AT_A_TIME):
            values = self._values(column, start)
            for row in range(len(values)):
                units[start + row] = encoder.amount(values[row], encoder.max_amount)
        return result

    def times(self, column: Any, now: float) -> tuple[Array, Array | None]:
        """The times and, unless it is all of them, which rows have their own."""
        if _is_numeric(column, "iuf"):
            result = column.astype(np.float64)  # a copy, which no other thread can refill
            for extreme in (result.min(), result.max()):
                event_time(float(extreme), now)
            return result, None
        result, is_given = np.full(self.size, now), np.ones(self.size, np.uint8)
        seconds: Any = result.data
        for start in range(0, self.size, VALUES_AT_A_TIME):
            values = self._values(column, start)
            for row in range(len(values)):
                if values[row] is None:
                    is_given[start + row] = 0
                else:
                    seconds[start + row] = event_time(values[row], now)
        return result, None if is_given.all() else is_given

    def slices(self, by: Sequence[Any]) -> tuple[Array, list[SliceKey]]:
        """Each row's position in a list of keys. Each of `by` is a column, or else text."""
        positions: Any = None
        combinations: list[tuple[str, ...]] = [()]
        for column in by:
            if isinstance(column, str):
                combinations = [(*each, column) for each in combinations]
                continue
            indexes, texts = self._slice_texts(column)
            pairs: Any = range(len(texts))
            if positions is not None:
                indexes, pairs = _renumbered(positions.astype(np.int64) * len(texts) + indexes)
            positions = indexes
            combinations = [
                (*combinations[pair // len(texts)], texts[pair % len(texts)]) for pair in pairs
            ]
        return positions, [self.encoder.slicer.key(each) for each in combinations]

    def _slice_texts(self, column: Any) -> tuple[Array, list[str]]:
        known: dict[str, int] = {}
        if (categories := _as_categories(column)) is not None:
            return categories.map(partial(_position_of, known), np.int32), list(known)
        result = np.empty(self.size, np.int32)
        positions: Any = result.data
        for start in range(0, self.size, VALUES_AT_A_TIME):
            values = self._values(column, start)
            for row in range(len(values)):
                positions[start + row] = _position_of(known, values[row])
        return result, list(known)

    def _values(self, column: Column, start: int) -> list[Any]:
        return stretch(column, start, min(start + VALUES_AT_A_TIME, self.size))


def _is_numeric(column: Column, kinds: str) -> bool:
    return type(column) is np.ndarray and column.dtype.kind in kinds  # and so not masked


def _as_categories(column: Column) -> Categories | None:
    if isinstance(column, Categories):
        return column
    return from_numbers(column) if type(column) is np.ndarray else None


def _position_of(known: dict[str, int], value: object) -> int:
    return known.setdefault(slice_text(value), len(known))


def _renumbered(numbers: Array) -> tuple[Array, list[int]]:
    """Each number's position among those that occur, and a list of those."""
    if numbers.max() < MAX_COMBINATIONS:
        occurs = np.bincount(numbers) > 0
        distinct, positions = np.flatnonzero(occurs), (occurs.cumsum() - 1).take(numbers)
    else:
        distinct, positions = np.unique(numbers, return_inverse=True)
    return positions.astype(np.int32), distinct.tolist()
