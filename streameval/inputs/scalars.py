"""Ids, times and slice values, one at a time."""

from datetime import UTC, datetime
from numbers import Real
from typing import Any
from uuid import UUID

import numpy as np

from streameval import codes
from streameval.errors import InvalidEvent
from streameval.runtime.clock import is_time
from streameval.values import batch_hint, is_missing, shown

MAX_ID_LENGTH = 256
MAX_SLICE_VALUE_LENGTH = 1000
MISSING_VALUE = "__missing__"
EPOCH = np.datetime64(0, "s")
SECOND = np.timedelta64(1, "s")


def id_text(value: object) -> str:
    """The text by which an id matches."""
    text = value if type(value) is str else _plain_text(value)
    if text is None and isinstance(value, UUID):
        text = str(value)
    if text is None or not text:
        raise InvalidEvent(
            f"an id must be text, an integer or a UUID, and not empty; got {shown(value)}"
            f"{batch_hint(value)}"
        )
    if len(text) > MAX_ID_LENGTH:
        raise InvalidEvent(f"the id {shown(value)} is longer than {MAX_ID_LENGTH} characters")
    return text


def slice_text(value: object) -> str:
    """The text of a slice's value, fit to be a Prometheus label."""
    text = value if type(value) is str else _plain_text(value)
    if text is None:
        text = MISSING_VALUE if is_missing(value) else str(_as_python(value))
    if len(text) > MAX_SLICE_VALUE_LENGTH:
        raise InvalidEvent(
            f"the slice value {shown(value)} is longer than {MAX_SLICE_VALUE_LENGTH:,} characters"
        )
    return text if text.isascii() else encodable(text)


def _as_python(value: object) -> object:
    """NumPy's scalars print unlike the Python values that the same column gives in a batch."""
    if isinstance(value, np.datetime64):
        return value.astype("datetime64[us]").item()
    return float(value) if isinstance(value, np.floating) else value


def encodable(text: str) -> str:
    """One lone surrogate would fail a whole scrape, so spell it out."""
    return text.encode(errors="backslashreplace").decode()


def _plain_text(value: object) -> str | None:
    """The text of a string or a whole number, such as the 7.0 that pandas makes of 7."""
    if type(value) is int or (isinstance(value, (int, np.integer)) and type(value) is not bool):
        try:
            return str(value if type(value) is int else int(value))
        except (ValueError, TypeError):
            raise InvalidEvent(f"{shown(value)} cannot be written as an integer") from None
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, (float, np.floating)) and value.is_integer():
        # Past its precision, a float no longer says which integer it was.
        bits = 53 if isinstance(value, float) else np.finfo(type(value)).nmant + 1
        return str(int(value)) if abs(int(value)).bit_length() <= bits else None
    return None


def event_time(timestamp: Any, now: float) -> float:
    """A timestamp in epoch seconds."""
    seconds = timestamp if type(timestamp) is float else _seconds(timestamp)
    if seconds > now + codes.MAX_SECONDS_AHEAD:
        hint = "; is it in milliseconds?" if seconds > 100 * now > 0 else ""
        raise InvalidEvent(
            f"the timestamp {shown(timestamp)} is {seconds - now:,.0f} s ahead of the clock, and "
            f"at most {codes.MAX_SECONDS_AHEAD} s is allowed{hint}"
        )
    if not is_time(seconds):
        raise InvalidEvent(
            "a timestamp must be epoch seconds, a datetime or a numpy.datetime64; "
            f"got {shown(timestamp)}"
        )
    return seconds


def _seconds(timestamp: Any) -> float:
    """NaN for what is not a time."""
    if is_missing(timestamp) or isinstance(timestamp, (bool, np.timedelta64)):
        return np.nan
    if isinstance(timestamp, datetime):
        return (timestamp if timestamp.tzinfo else timestamp.replace(tzinfo=UTC)).timestamp()
    if isinstance(timestamp, np.datetime64):
        return float((timestamp - EPOCH) / SECOND)
    try:
        return float(timestamp) if isinstance(timestamp, (int, Real)) else np.nan
    except OverflowError:
        return np.nan
