"""Dates and times written out in any of the usual ways.

A log has many instants but few days. So the time of day is cut out of every cell at once, and
dateutil reads only the distinct remainders: the date and the zone.
"""

import math
import re
from datetime import UTC, datetime, timedelta, timezone
from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from dateutil import parser
from numpy.typing import NDArray

from streameval.replay.cells.text import as_mask, try_cast

_PARTS = (
    r"(?s)^(?P<date>.*?)(?:[T\s\pZ,:_]+(?P<hour>\d\d?):(?P<minute>\d\d)"
    r"(?::(?P<second>\d\d(?:[.,]\d+)?))?[\s\pZ]*(?P<half>(?i:[ap]\.?m\.?))?(?P<zone>.*))?$"
)
_NUMERIC_DATE = re.compile(r"(?<!\d)(\d{4}|\d\d?)[-/.] ?(\d\d?)[-/.] ?(\d{4}|\d\d?)(?!\d)")
_MAX_DATE_LENGTH = 80


def parse_iso(text: pa.Array) -> pa.Array | None:
    """Timestamps, if every cell is ISO 8601 and all or none have a zone. This is quick."""
    for kind in (pa.timestamp("ns"), pa.timestamp("ns", "UTC")):
        if (timestamps := try_cast(text, kind)) is not None:
            return timestamps
    return None


def parse_written(text: pa.Array) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Epoch seconds if the day comes first, and if the month does. NaN where that is no date."""
    cells = pc.dictionary_encode(text)
    parts = pc.extract_regex(cells.dictionary, _PARTS)
    midnight = pc.if_else(pc.equal(parts.field("hour"), ""), "", " 00:00 ")
    days = pc.dictionary_encode(
        pc.binary_join_element_wise(parts.field("date"), parts.field("zone"), midnight)
    )
    midnights = np.array([_midnights(day) for day in days.dictionary.to_pylist()])
    seconds = midnights[days.indices.to_numpy()] + _seconds_of_day(parts)[:, np.newaxis]
    day_first, month_first = seconds[cells.indices.to_numpy()].T
    return day_first, month_first


def parse_with_pattern(text: pa.Array, pattern: str) -> NDArray[np.float64]:
    """Epoch seconds by `strptime`, NaN where it fails. Arrow's would accept 31 February."""

    def parse(value: str) -> float:
        try:
            return _epoch_seconds(datetime.strptime(value, pattern))
        except (ValueError, re.error):
            return math.nan

    cells = pc.dictionary_encode(text)
    distinct = np.array([parse(value) for value in cells.dictionary.to_pylist()], np.float64)
    return distinct[np.asarray(cells.indices, np.intp)]


def _seconds_of_day(parts: pa.StructArray) -> NDArray[np.float64]:
    def number(name: str) -> NDArray[np.float64]:
        digits = pc.utf8_lpad(pc.replace_substring(parts.field(name), ",", "."), 1, "0")
        return np.asarray(digits.cast(pa.float64()))

    hour, minute, second = number("hour"), number("minute"), number("second")
    half = pc.ascii_lower(parts.field("half"))
    morning, afternoon = (as_mask(pc.starts_with(half, letter)) for letter in "ap")
    valid = (hour < np.where(morning, 13, 24)) & (minute < 60) & (second < 61)
    hour = np.where(morning | afternoon, hour % 12 + 12 * afternoon, hour)
    return np.where(valid, 3600 * hour + 60 * minute + second, np.nan)


@lru_cache(maxsize=4096)
def _midnights(day: str) -> tuple[float, float]:
    if len(day) > _MAX_DATE_LENGTH:
        return math.nan, math.nan
    # dateutil takes GMT+1 for an hour west, as POSIX does and no log means.
    day = re.sub(r"(?:GMT|UTC)(?=[+-]\d)|\(.*\)$|\[.*\]$", "", day)
    numeric = _NUMERIC_DATE.search(day)
    if not numeric:
        return _midnight(day), _midnight(day)

    def reading(year: str, month: str, day_of_month: str) -> float:
        # dateutil would swap an impossible month with the day, so it gets no say in the order.
        if not 1 <= int(month) <= 12:
            return math.nan
        year = year if len(year) == 4 else str(1969 + (int(year) - 69) % 100)
        return _midnight(day.replace(numeric[0], f"{year}-{month:0>2}-{day_of_month:0>2}"))

    first, second, third = numeric.groups()
    if len(first) == 4:
        return reading(first, second, third), reading(first, second, third)
    return reading(third, second, first), reading(third, first, second)


def _midnight(day: str) -> float:
    try:
        # Two defaults give two answers if dateutil had to make up a part of the date.
        one, other = (
            parser.parse(day, default=default, tzinfos=_zone)
            for default in (datetime(2000, 1, 1), datetime(2004, 3, 3))
        )
        return _epoch_seconds(one) if one == other else math.nan
    except (ValueError, ArithmeticError):
        return math.nan


def _zone(name: str | None, offset: int | None) -> timezone:
    if name and offset is None:
        raise ValueError(f"{name} may stand for several zones")
    return timezone(timedelta(seconds=offset or 0))


def _epoch_seconds(moment: datetime) -> float:
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
