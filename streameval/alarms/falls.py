"""Plain records of the falls that opened an alarm."""

from collections.abc import Mapping
from typing import NamedTuple


class Split(NamedTuple):
    """Trials before the start of a fall, and during it. The counts need not be whole."""

    hits_before: float
    misses_before: float
    hits_after: float
    misses_after: float


class Fall(NamedTuple):
    """A fall that opened the alarm of one class, over all traffic or in one slice."""

    class_index: int
    slice_id: int
    is_open: bool
    since: float
    """Its estimated start in epoch seconds, or NaN if that is not known."""
    reference: float
    counts: Split
    slices: Mapping[int, Split]
    """By slice id. If the alarm is a slice's, just the slices whose alarms are open with it."""


class Episode(NamedTuple):
    """One opening of the alarm over all traffic. Times are epoch seconds."""

    class_index: int
    since: float
    opened_at: float
    closed_at: float | None
    reference: float
