"""Durations, as people write them."""

import re
from datetime import timedelta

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
