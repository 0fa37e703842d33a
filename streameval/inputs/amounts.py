"""From an amount to a whole number of `AMOUNT_UNITS`, so that sums are exact."""

from math import nan
from typing import Any

import numpy as np

from streameval import codes
from streameval.errors import InvalidEvent
from streameval.values import batch_hint, is_missing, shown, unboxed

MAX_AMOUNT = 10**12


def amount_units(amount: Any, limit: float) -> int:
    """NONE if the amount is missing."""
    units = ordinary_units(amount)
    if units != codes.NONE:
        return units
    value = _as_float(amount)
    if value != value:
        return codes.NONE
    if not 0 <= value <= limit:
        raise InvalidEvent(f"amount is {shown(amount)}, but must be from 0 to {limit:,.0f}")
    return rounded(value) if is_exact_in_a_float(value) else _rounded_exactly(amount, value)


def ordinary_units(amount: Any) -> int:
    """The quick way, for a float or an int of ordinary size. NONE for anything else."""
    if not (isinstance(amount, float) or (type(amount) is int and 0 <= amount < 1_000_000_000)):
        return codes.NONE
    value: float = amount
    return rounded(value) if is_exact_in_a_float(value) else codes.NONE


def is_exact_in_a_float(value: float) -> bool:
    """Whether it is an amount of which a float64 holds four decimals."""
    return 0 <= value <= 1e11


def rounded(value: float) -> int:
    return int(value * codes.AMOUNT_UNITS + 0.5)


def _rounded_exactly(amount: Any, value: float) -> int:
    exact = amount if hasattr(amount, "as_integer_ratio") else value  # a Decimal has more digits
    above, below = exact.as_integer_ratio()
    units: int = (2 * above * codes.AMOUNT_UNITS + below) // (2 * below)
    return units


def _as_float(amount: Any) -> float:
    if isinstance(amount, float):
        return float(amount)
    number = unboxed(amount)
    if is_missing(number):
        return nan
    if not isinstance(number, (str, bytes, bool, np.bool_)) and not getattr(number, "ndim", 0):
        try:
            return float(number)
        except OverflowError:
            return np.inf
        except (TypeError, ValueError):
            pass
    raise InvalidEvent(f"amount is {shown(amount)}, but must be one number{batch_hint(amount)}")
