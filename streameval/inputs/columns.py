"""A batch's columns, from any library, as lists, NumPy arrays or categories."""

from collections.abc import Mapping, Set, Sized
from typing import Any

import numpy as np
import numpy.typing as npt

from streameval.errors import InvalidEvent
from streameval.inputs.categories import Categories, check_codes, from_library
from streameval.inputs.scalars import EPOCH, SECOND
from streameval.values import as_array, is_single, shown

Column = list[Any] | npt.NDArray[Any] | Categories

MIN_CODED_ROWS = 1024  # a shorter column is quicker to read as it is
EXACT_WITHOUT_NULLS = ("int", "uint", "bool", "timestamp", "datetime")


def as_column(values: Any, name: str) -> Column:
    """One value for each row. Lists stay lists, as NumPy would make `[1, "1"]` all text."""
    if type(values) is list or (type(values) is np.ndarray and values.ndim == 1):
        return values
    if is_single(values) or isinstance(values, Mapping | Set):
        raise InvalidEvent(f"{name} must be a list, array or Series, not {shown(values)}")
    if _is_exact_in_numpy(values):
        array = as_array(values)
        if array.ndim == 2 and array.shape[1] == 1:
            array = array[:, 0]
        if array.ndim != 1:
            hint = "; pass the positive class's column" if name == "score" else ""
            raise InvalidEvent(
                f"{name} must have one value a row, but its shape is {array.shape}{hint}"
            )
        return array
    check_codes(values, name)
    if isinstance(values, Sized) and len(values) >= MIN_CODED_ROWS:
        categories = from_library(values)
        if categories is not None:
            return categories
    for method in ("to_pylist", "tolist", "to_list"):  # Arrow; pandas; Polars
        if hasattr(values, method):
            return as_column(getattr(values, method)(), name)
    return list(values)


def _is_exact_in_numpy(values: Any) -> bool:
    """Not so for nullable integers, which NumPy would round to floats."""
    kind = values.dtype if hasattr(values, "dtype") else getattr(values, "type", None)
    if isinstance(kind, np.dtype) or hasattr(values, "columns"):
        return True
    if hasattr(values, "__dlpack__") and not hasattr(values, "null_count"):  # a tensor
        return True
    if not hasattr(values, "__array__"):
        return False
    name = str(kind).lower()
    if name.startswith(("float", "halffloat", "double")):
        return True
    return (
        name.startswith(EXACT_WITHOUT_NULLS) and "interval" not in name and not _has_nulls(values)
    )


def _has_nulls(values: Any) -> bool:
    if hasattr(values, "isna"):  # pandas
        return bool(values.isna().any())
    nulls = getattr(values, "null_count", True)  # Arrow; in Polars, a method
    return bool(nulls() if callable(nulls) else nulls)


def as_times(values: Any) -> Column:
    if getattr(getattr(values, "dtype", None), "tz", None):  # pandas would make an object of each
        values = values.to_numpy(f"datetime64[{values.dtype.unit}]")
    column = as_column(values, "timestamp")
    if not isinstance(column, np.ndarray) or column.dtype.kind not in "iuM":
        return column
    # `tolist` would turn datetime64[ns] into bare nanoseconds.
    seconds = (column - EPOCH) / SECOND if column.dtype.kind == "M" else column
    return np.asanyarray(seconds, dtype=np.float64)


def stretch(column: Column, start: int, stop: int) -> list[Any]:
    """Some rows, as the values that single calls would be given."""
    if isinstance(column, list):
        if stop > len(column):
            raise InvalidEvent("a column changed its length while it was being read")
        return column[start:stop]
    if isinstance(column, Categories):
        return list(Categories(column.indexes[start:stop], column.values))
    part = column if stop - start == len(column) else column[start:stop]
    # As Python's own, times would be bare integers, and narrow floats would look exact.
    values: list[Any] = list(part) if part.dtype.char in "mMef" else part.tolist()
    return values
