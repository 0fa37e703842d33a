"""What any layer may ask of a caller's value: is it missing, is it a column, how is it shown."""

import re
import reprlib
from collections.abc import Iterable, Mapping
from dataclasses import fields, is_dataclass
from math import isfinite
from typing import Any

import numpy as np
import numpy.typing as npt

_REPR = reprlib.Repr()
_REPR.maxstring = _REPR.maxother = 80
_REPR.maxtuple = 10
# Control characters, line separators, the marks that change the direction of text, and surrogates.
_UNPRINTABLE = re.compile(
    r"[\x00-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff]"
)


def is_missing(value: object) -> bool:
    """True for None, NaN, NaT and `pd.NA`, without importing pandas."""
    if value is None or type(value).__name__ in ("NAType", "NaTType", "MaskedConstant"):
        return True
    return isinstance(value, float | np.floating | np.datetime64) and bool(value != value)


def is_single(value: object) -> bool:
    """Whether this is one value, to be repeated down a batch."""
    if isinstance(value, str | bytes | bytearray) or not isinstance(value, Iterable):
        return True
    return getattr(value, "ndim", None) == 0


def as_array(value: Any) -> npt.NDArray[Any]:
    """Any library's array or tensor as NumPy's. The original, and its gradient, are untouched."""
    kind = type(value)
    if hasattr(kind, "detach"):  # PyTorch shares only what has no gradient and is on the CPU
        value = value.detach().cpu()
        try:
            value = value.numpy()
        except TypeError:  # a type that NumPy lacks, such as bfloat16
            value = value.float().numpy()
    elif hasattr(kind, "__dlpack__") and not hasattr(kind, "__array__"):
        value = np.from_dlpack(value)
    array: npt.NDArray[Any] = np.asanyarray(value)
    if array.dtype.kind == "V" and "float" in array.dtype.name:  # JAX's and TensorFlow's bfloat16
        return array.astype(np.float32)
    return array


def unboxed(value: Any) -> Any:
    """The scalar in an array or a tensor of no dimensions. Any other value is left as it is."""
    if getattr(value, "ndim", None) == 0 and not isinstance(value, np.generic):
        return as_array(value)[()]
    return value


def shown(value: object) -> str:
    """A repr of bounded length that never raises."""
    try:
        return " ".join(_REPR.repr(value).splitlines())
    except ValueError:  # an integer with too many digits
        return f"<{type(value).__name__}>"


def printable(text: str) -> str:
    """Escapes whatever could command a terminal, break a line or reverse what follows."""
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], text)


def batch_hint(value: object) -> str:
    """What to add to a message when a column was given in place of one value."""
    if isinstance(value, list) or getattr(value, "ndim", 0) > 0:
        return "; for a batch, use update_many, record_predictions or record_labels"
    return ""


def plain(value: Any) -> Any:
    """A value that JSON can hold. NaN becomes None, and a class such as an enum its text."""
    if isinstance(value, np.generic):
        value = value.item()
    if is_dataclass(value):
        return {field.name: plain(getattr(value, field.name)) for field in fields(value)}
    if isinstance(value, Mapping):
        return {str(key): plain(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [plain(each) for each in value]
    if isinstance(value, float):
        return float(value) if isfinite(value) else None
    return value if value is None or type(value) in (bool, int) else str(value)
