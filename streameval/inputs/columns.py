"""Batches: lists, arrays and Series, read a stretch at a time."""

from collections.abc import Mapping, Set
from typing import Any

import numpy as np
import numpy.typing as npt

from streameval.errors import InvalidEvent
from streameval.inputs.scalars import EPOCH, SECOND
from streameval.values import as_array, is_single, shown

Column = list[Any] | npt.NDArray[Any]


def as_column(values: Any, name: str) -> Column:
    """One value for each row. Lists stay lists, as NumPy would make `[1, "1"]` all text."""
    if type(values) is list:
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
    return hasattr(values, "__array__") and "float" in str(kind).lower()


def as_times(values: Any) -> Column:
    column = as_column(values, "timestamp")
    if isinstance(column, list) or column.dtype.kind not in "iuM":
        return column
    # `tolist` would turn datetime64[ns] into bare nanoseconds.
    seconds = (column - EPOCH) / SECOND if column.dtype.kind == "M" else column
    return np.asanyarray(seconds, dtype=np.float64)


def common_length(columns: Mapping[str, Column]) -> int:
    lengths = {name: len(column) for name, column in columns.items()}
    if len(set(lengths.values())) > 1:
        listed = ", ".join(f"{name} has {length:,}" for name, length in lengths.items())
        raise InvalidEvent(f"expected columns of equal length, but {listed}")
    return next(iter(lengths.values()))


def stretch(column: Column, start: int, stop: int) -> list[Any]:
    if isinstance(column, list):
        return column[start:stop]
    if column.dtype.kind in "mM":  # as above, these must not become integers
        return list(column[start:stop])
    if column.dtype in (np.float16, np.float32):  # as Python floats they would look exact
        return list(column[start:stop])
    values: list[Any] = column[start:stop].tolist()
    return values
