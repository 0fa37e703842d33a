"""Cells as text and as numbers."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

# What pandas, R, SQL and spreadsheets write for no value, in lower case.
MISSING = frozenset({"", "nan", "nat", "na", "n/a", "#n/a", "<na>", "null", "none", "\\n"})

_NUMBER = r"^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$"


def as_text(cells: pa.Array) -> pa.Array:
    """Any column as strings, with the empty string for a null."""
    return cells.cast(pa.string()).fill_null("") if cells.null_count else cells.cast(pa.string())


def as_mask(flags: pa.Array) -> NDArray[np.bool_]:
    return np.asarray(flags.to_numpy(zero_copy_only=False), np.bool_)


def raw_text(text: pa.Array) -> tuple[NDArray[np.uint8], NDArray[np.int32]]:
    """A string array's UTF-8 bytes, and the bounds of its cells among them. Nothing is copied."""
    _, offsets, data = text.buffers()
    bounds = np.frombuffer(offsets, np.int32)[text.offset : text.offset + len(text) + 1]
    return np.frombuffer(data or b"", np.uint8), bounds


def is_missing(cells: pa.Array) -> NDArray[np.bool_]:
    return as_mask(pc.is_in(pc.ascii_lower(as_text(cells)), pa.array(MISSING, pa.string())))


def as_floats(cells: pa.Array) -> NDArray[np.float64]:
    """Numbers with a decimal point or a decimal comma. Anything else is NaN."""
    if pa.types.is_temporal(cells.type):
        return np.full(len(cells), np.nan)
    numbers = try_cast(cells, pa.float64())
    if numbers is None:
        text = pc.replace_substring(as_text(cells), ",", ".")
        numbers = pc.if_else(pc.match_substring_regex(text, _NUMBER), text, None).cast(pa.float64())
    return np.asarray(numbers.to_numpy(zero_copy_only=False), np.float64)


def try_cast(cells: pa.Array, kind: pa.DataType) -> pa.Array | None:
    try:
        cells[:1].cast(kind, safe=False)  # a cast that fails in every cell is very slow
        return cells.cast(kind, safe=False)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        return None
