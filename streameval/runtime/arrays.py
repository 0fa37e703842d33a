"""Arrays that compiled code indexes directly, and plain Python indexes as ints and floats."""

from __future__ import annotations

from array import array
from typing import Any

import numpy as np


def zeros(length: int, code: str = "q") -> memoryview[Any]:
    """Zeros of a `struct` type code. The system supplies the pages as they are first written."""
    return np.zeros(length, code).data


def small_zeros(length: int) -> Any:
    """Zeros of type `q`, made without releasing the GIL as NumPy would."""
    return array("q", bytes(8 * length))


def copied(buffer: Any) -> memoryview[Any]:
    return np.array(buffer).data


def to_bytes(buffer: Any) -> bytes:
    return memoryview(buffer).tobytes()


def fill(buffer: Any, stored: bytes) -> None:
    """Overwrite a buffer. Bytes of any other length are a ValueError."""
    memoryview(buffer).cast("B")[:] = stored


def floats_of(stored: bytes, count: int) -> list[float]:
    """So many stored doubles. Bytes of any other length are a ValueError."""
    values = array("d", bytes(8 * count))
    fill(values, stored)
    return values.tolist()
