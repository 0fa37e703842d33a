"""Ids, times and slice values, one at a time."""

from datetime import UTC, date, datetime
from decimal import Decimal
from numbers import Real
from typing import Any
from uuid import UUID

import numpy as np

from streameval import codes
from streameval.errors import InvalidEvent
from streameval.event import MISSING_VALUE
from streameval.runtime.clock import is_time
from streameval.values import batch_hint, is_missing, shown, unboxed

MAX_ID_LENGTH = 256
MAX_SLICE_VALUE_LENGTH = 1000
EPOCH = np.datetime64(0, "s")
SECOND = np.timedelta64(1, "s")


def id_text(value: object) -> str:
    """The text by which an id matches."""
    text = value if type(value) is str else _plain_text(value)
    if text is None:
        text = _other_id_text(value)
    if text is None or not text:
        raise InvalidEvent(
            f"an id must be text, bytes, an integer or a UUID, and not empty; got {shown(value)}"
            f"{batch_hint(value)}"
        )
    if len(text) > MAX_ID_LENGTH:
        raise InvalidEvent(f"the id {shown(value)} is longer than {MAX_ID_LENGTH} characters")
    return text


def _other_id_text(value: object) -> str | None:
    """The text of an id as a database, a message queue or a data loader hands it over."""
    if isinstance(value, UUID):
        return str(value)
    if isinstance(value, Decimal):
        is_short = value.is_finite() and value.adjusted() < MAX_ID_LENGTH
        return str(int(value)) if is_short and value == int(value) else None
    return _plain_text(unboxed(value))


def slice_text(value: object) -> str:
    """The text of a slice's value, fit to be a Prometheus label."""
    text = value if type(value) is str else _plain_text(value)
    if text is None:
        value = unboxed(value)
        text = MISSING_VALUE if is_missing(value) else _plain_text(value)
    if text is None:
        text = str(_as_python(value))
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
    """The text of a string, bytes or a whole number, such as the 7.0 that pandas makes of 7."""
    if type(value) is int or (isinstance(value, (int, np.integer)) and type(value) is not bool):
        try:
            return str(value if type(value) is int else int(value))
        except (ValueError, TypeError):
            raise InvalidEvent(f"{shown(value)} cannot be written as an integer") from None
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, (bytes, bytearray, memoryview)):
        return str(value, "utf-8", "backslashreplace")
    if isinstance(value, (float, np.floating)) and value.is_integer():
        # Past its precision, a float no longer says which integer it was.
        bits = 53 if isinstance(value, float) else np.finfo(type(value)).nmant + 1
        return str(int(value)) if abs(int(value)).bit_length() <= bits else None
    return None


def event_time(timestamp: Any, now: float) -> float:
    """A timestamp in epoch seconds."""
    seconds = timestamp if type(timestamp) is float else _seconds(unboxed(timestamp))
    if seconds > now + codes.MAX_SECONDS_AHEAD:
        hint = "; is it in milliseconds?" if seconds > 100 * now > 0 else ""
        raise InvalidEvent(
            f"the timestamp {shown(timestamp)} is {seconds - now:,.0f} s ahead of the clock, and "
            f"at most {codes.MAX_SECONDS_AHEAD} s is allowed{hint}"
        )
    if not is_time(seconds):
        raise InvalidEvent(
            "a timestamp must be epoch seconds, a datetime, a date, a numpy.datetime64 or "
            f"ISO 8601 text; got {shown(timestamp)}"
        )
    return seconds


def _seconds(timestamp: Any) -> float:
    """NaN for what is not a time."""
    if is_missing(timestamp) or isinstance(timestamp, (bool, np.timedelta64)):
        return np.nan
    if isinstance(timestamp, datetime):
        return (timestamp if timestamp.tzinfo else timestamp.replace(tzinfo=UTC)).timestamp()
    if isinstance(timestamp, date):
        return datetime(timestamp.year, timestamp.month, timestamp.day, tzinfo=UTC).timestamp()
    if isinstance(timestamp, str):
        return _iso_seconds(timestamp)
    if isinstance(timestamp, np.datetime64):
        return float((timestamp - EPOCH) / SECOND)
    try:
        return float(timestamp) if isinstance(timestamp, (int, Real)) else np.nan
    except OverflowError:
        return np.nan


def _iso_seconds(text: str) -> float:
    # Python takes any character for the T, so it would read some epoch times as dates in the 1700s.
    if len(text) > 8 and text[:9].isdigit():
        return np.nan
    try:
        return _seconds(datetime.fromisoformat(text))
    except ValueError:
        return np.nan
