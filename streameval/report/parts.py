"""What a report is made of. Every string here is plain text, which the renderer escapes."""

import math
import unicodedata
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import Literal, NamedTuple

from streameval.metrics.snapshot import Snapshot

MAX_TEXT_LENGTH = 80

Level = Literal["alarm", "warning", "unknown", "ok"]


class Verdict(NamedTuple):
    level: Level
    headline: str
    details: Sequence[str] = ()


class Shade(NamedTuple):
    """A cell's background: a tint of some strength, or a bar of some length."""

    kind: Literal["right", "wrong", "bar"]
    share: float


class Table(NamedTuple):
    """Its first `text_columns` hold words, and the rest figures."""

    title: str
    header: list[str]
    rows: list[list[str]]
    text_columns: int = 1
    caption: str = ""
    shades: Mapping[tuple[int, int], Shade] = {}


class Lines(NamedTuple):
    title: str
    lines: Sequence[str]


class Series(NamedTuple):
    label: str
    values: Sequence[float]
    intervals: Sequence[tuple[float, float]] = ()


class Timeline(NamedTuple):
    """Figures over time, or over a log's rows. The first series is the one that matters."""

    title: str
    is_timed: bool
    places: Sequence[float]
    series: Sequence[Series]
    reference: float = math.nan
    alarms: Sequence[tuple[float, float]] = ()
    costs: Sequence[float] = ()


class ScoreCurves(NamedTuple):
    snapshot: Snapshot
    threshold: float
    best_threshold: float
    goal: Literal["f1", "cost"]


class Link(NamedTuple):
    text: str
    address: str
    is_current: bool = False


Part = Table | Lines | Timeline | ScoreCurves


class Report(NamedTuple):
    title: str
    subtitle: str
    verdict: Verdict | None
    figures: Mapping[str, str]
    parts: Sequence[Part | None]
    menus: Mapping[str, Sequence[Link]] = {}
    refresh_seconds: int | None = None


def shown(text: str, limit: int = MAX_TEXT_LENGTH) -> str:
    """Text from the data, with nothing left that could command a terminal or break a table."""
    short = text if len(text) <= limit else text[:limit] + "..."
    return "".join(
        repr(letter)[1:-1] if unicodedata.category(letter) in ("Cc", "Cs") else letter
        for letter in short
    )


def instant(time: float) -> str:
    if math.isnan(time):
        return "unknown"
    return f"{datetime.fromtimestamp(time, UTC):%Y-%m-%d %H:%M:%S} UTC"
