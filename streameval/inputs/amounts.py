"""From an amount to a whole number of `AMOUNT_UNITS`, so that sums are exact."""

from math import nan
from typing import Any

import numpy as np

from streameval import codes
from streameval.errors import InvalidEvent
from streameval.values import batch_hint, is_missing, shown, unboxed

MAX_AMOUNT = 10**12
EXACT_IN_A_FLOAT = 1e11  # up to here, a float64 holds four decimals


def amount_units(amount: Any, limit: float) -> int:
    """NONE if the amount is missing."""
    is_plain = type(amount) is float or (type(amount) is int and 0 <= amount < 1 << 30)
    value: float = amount if is_plain else _as_float(amount)
    if value != value:
        return codes.NONE
    if not 0 <= value <= limit:
        raise InvalidEvent(f"amount is {shown(amount)}, but must be from 0 to {limit:,.0f}")
    return rounded(value) if value <= EXACT_IN_A_FLOAT else _rounded_exactly(amount, value)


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
