"""Durations and times, as people write them."""

import re
from datetime import UTC, datetime, timedelta

UNITS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}
SHORTEST, LONGEST = 0.01, 3650 * UNITS["d"]
_PART = r"([0-9]{1,12}(?:\.[0-9]{1,12})?)(ms|s|m|h|d|w)"


def parse_duration(duration: str | timedelta, setting: str = "a duration") -> float:
    """The length in seconds.

    >>> parse_duration("1h30m")
    5400.0
    """
    if isinstance(duration, timedelta):
        seconds = duration.total_seconds()
    elif isinstance(duration, str) and re.fullmatch(f"(?:{_PART})+", duration):
        seconds = sum(float(number) * UNITS[unit] for number, unit in re.findall(_PART, duration))
    else:
        raise ValueError(
            f"{setting} must be a timedelta or text such as '90s', '15m', '1h30m' or '7d', "
            f"not {duration!r}"
        )
    if not SHORTEST <= seconds <= LONGEST:
        raise ValueError(f"{setting} must be from 10ms to 3650d, not {duration!r}")
    return round(seconds, 6)


def format_roughly(seconds: float) -> str:
    """For a sentence.

    >>> format_roughly(200_000)
    '2.3 days'
    """
    for name, unit in (("days", "d"), ("hours", "h"), ("minutes", "m")):
        if seconds >= 2 * UNITS[unit]:
            return f"{seconds / UNITS[unit]:,.1f} {name}".replace(".0 ", " ")
    return f"{seconds:.0f} seconds"


def format_duration(seconds: float) -> str:
    """As a duration is typed, in the largest unit that divides it.

    >>> format_duration(5400), format_duration(0.25)
    ('90m', '0.25s')
    """
    unit = next((unit for unit in "dhm" if seconds % UNITS[unit] == 0), "s")
    return f"{seconds / UNITS[unit]:f}".rstrip("0").rstrip(".") + unit


def format_instant(seconds: float) -> str:
    """Epoch seconds, for a sentence."""
    try:
        return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%d %H:%M:%S} UTC"
    except (OverflowError, OSError, ValueError):  # a clock may give any number
        return f"{seconds:.0f} in epoch seconds"
