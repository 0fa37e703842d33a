"""What any layer may ask of a caller's value: is it missing, is it a column, how is it shown."""

import reprlib
from collections.abc import Iterable

import numpy as np

_REPR = reprlib.Repr()
_REPR.maxstring = _REPR.maxother = 80
_REPR.maxtuple = 10


def is_missing(value: object) -> bool:
    """True for None, NaN, NaT and `pd.NA`, without importing pandas."""
    if value is None or type(value).__name__ in ("NAType", "NaTType", "MaskedConstant"):
        return True
    return isinstance(value, float | np.floating | np.datetime64) and bool(value != value)


def is_single(value: object) -> bool:
    """Whether this is one value, to be repeated down a batch."""
    return isinstance(value, str | bytes) or not isinstance(value, Iterable)


def shown(value: object) -> str:
    """A repr of bounded length that never raises."""
    try:
        return " ".join(_REPR.repr(value).splitlines())
    except ValueError:  # an integer with too many digits
        return f"<{type(value).__name__}>"


def batch_hint(value: object) -> str:
    """What to add to a message when a column was given in place of one value."""
    if isinstance(value, list) or getattr(value, "ndim", 0) > 0:
        return "; for a batch, use update_many, record_predictions or record_labels"
    return ""
