"""Columns with few distinct values, such as classes and slices, so that each is checked once."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import numpy.typing as npt

from streameval.errors import InvalidEvent

MAX_INTEGER_SPAN = 1 << 16
FEW_VALUES = 64  # it is quicker to look these up than to find out which of them occur
LARGEST_WHOLE_FLOAT = 2047  # even a float16 still says which integer this is
REFUSED = -2
OUT_OF_RANGE = "a column changed while it was being read, or has a code that is no category's"


@dataclass(frozen=True, slots=True)
class Categories:
    """Row `i` holds `values[indexes[i]]`. An index of -1 is the last value, as in a list."""

    indexes: npt.NDArray[Any]
    values: Sequence[Any]

    def __len__(self) -> int:
        return len(self.indexes)

    def __iter__(self) -> Iterator[Any]:
        return map(self.values.__getitem__, self.indexes.tolist())

    def map(self, function: Callable[[Any], int], dtype: type) -> npt.NDArray[Any]:
        """The function of each row's value. It may refuse a value that no row holds."""
        table: npt.NDArray[Any] = np.full(len(self.values), REFUSED, dtype)
        for index in self._candidates():
            with suppress(InvalidEvent):
                table[index] = function(self.values[index])
        # Another thread may be refilling the column, so the check is of the copy.
        if (table == np.arange(len(table))).all() and self.indexes.min() >= 0:
            return _within(self.indexes.astype(dtype), 0, len(table))
        try:
            mapped: npt.NDArray[Any] = table.take(self.indexes)
        except IndexError:
            raise InvalidEvent(OUT_OF_RANGE) from None
        if REFUSED in table and mapped.min() == REFUSED:
            raise InvalidEvent("a column holds a value that is not allowed")
        return mapped

    def _candidates(self) -> Sequence[int]:
        if len(self.values) <= FEW_VALUES:
            return range(len(self.values))
        occurs = np.zeros(len(self.values), bool)
        occurs[self.indexes] = True
        return list(np.flatnonzero(occurs).tolist())


def _within(indexes: npt.NDArray[Any], lowest: int, count: int) -> npt.NDArray[Any]:
    """Compiled code indexes by these, unchecked."""
    if not lowest <= indexes.min() <= indexes.max() < count:
        raise InvalidEvent(OUT_OF_RANGE)
    return indexes


def check_codes(column: Any, name: str) -> None:
    """Arrow and pandas trust a column's codes as well, and would read past its categories."""
    try:
        if str(getattr(column, "type", "")).startswith("dictionary"):
            column.validate(full=True)
        elif str(getattr(column, "dtype", "")) == "category" and len(column):
            array = getattr(column, "array", column)
            _within(array.codes, -1, len(array.categories))
    except ValueError:
        raise InvalidEvent(f"{name} has a code that is no category's") from None


def from_library(column: Any) -> Categories | None:
    """A pandas, Arrow or Polars column of categories or text, coded by its own library."""
    kind = str(column.dtype if hasattr(column, "dtype") else getattr(column, "type", "")).lower()
    if not kind.startswith(("categor", "dictionary", "enum", "str", "large_string")):
        return None
    if hasattr(column, "factorize"):  # pandas
        array = getattr(column, "array", column)
        is_coded = hasattr(array, "codes")
        indexes, values = (array.codes, array.categories) if is_coded else array.factorize()
        return Categories(_within(np.array(indexes), -1, len(values)), [*values.tolist(), None])
    if hasattr(column, "dictionary_encode") and kind != "string_view":  # Arrow
        array = column.combine_chunks() if hasattr(column, "chunks") else column
        array = array.dictionary_encode()
        indexes = np.asarray(array.indices.cast("int32").fill_null(-1))
        return Categories(indexes, [*array.dictionary.to_pylist(), None])
    if hasattr(column, "replace_strict"):  # Polars
        values = column.unique().drop_nulls()
        if len(values):
            positions = np.arange(len(values), dtype=np.int32)
            indexes = column.to_physical().replace_strict(
                values.to_physical(), positions, default=-1
            )
            return Categories(indexes.to_numpy(), [*values.to_list(), None])
    return None


def from_numbers(column: npt.NDArray[Any]) -> Categories | None:
    """A column of booleans, or of whole numbers that lie close together. NaN is missing."""
    if column.dtype.kind == "b":
        return Categories(column.astype(np.int8), [False, True])
    if column.dtype.kind == "f":
        return _from_floats(column)
    if column.dtype.kind not in "iu":
        return None
    low, high = int(column.min()), int(column.max())
    if high - low >= MAX_INTEGER_SPAN or high > np.iinfo(np.intp).max:
        return None
    if low >= 0 and high < FEW_VALUES and column.dtype != np.uint64:
        return Categories(column, range(high + 1))
    indexes = _within(column.astype(np.intp, copy=False) - low, 0, high - low + 1)
    return Categories(indexes, range(low, high + 1))


def _from_floats(column: npt.NDArray[Any]) -> Categories | None:
    is_missing = np.isnan(column)
    filled = np.where(is_missing, 0, column)
    if not -LARGEST_WHOLE_FLOAT <= filled.min() <= filled.max() <= LARGEST_WHOLE_FLOAT:
        return None
    whole = filled.astype(np.int16)
    if (whole != filled).any():
        return None
    low, high = int(whole.min()), int(whole.max())
    return Categories(np.where(is_missing, -1, whole - low), [*range(low, high + 1), None])
