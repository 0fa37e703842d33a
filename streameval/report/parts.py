"""What a report is made of. Every string here is plain text, which the renderer escapes."""

import math
from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple, get_args

from streameval.durations import format_instant
from streameval.metrics.snapshot import Snapshot
from streameval.values import printable

MAX_TEXT_LENGTH = 80
MAX_SENTENCE = 1_000

Level = Literal["alarm", "warning", "unknown", "ok"]
LEVELS: tuple[Level, ...] = get_args(Level)
"""The gravest first."""


class Verdict(NamedTuple):
    level: Level
    headline: str
    details: Sequence[str] = ()


class Shade(NamedTuple):
    """A cell's background: a tint of some strength, or a bar of some length."""

    kind: Literal["right", "wrong", "bar"]
    share: float


class Table(NamedTuple):
    """Rows of text. The first `text_columns` hold words, and the rest figures."""

    title: str
    header: list[str]
    rows: list[list[str]]
    text_columns: int = 1
    caption: str = ""
    shades: Mapping[tuple[int, int], Shade] = {}
    fold: int | None = None
    """The rows past this many are folded away in a page, and left out of text."""
    levels: Mapping[int, Level] = {}
    links: Mapping[int, str] = {}
    """By row, the address to which its first cell leads."""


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
    caption: str = ""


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


def shown(text: str, limit: int = MAX_TEXT_LENGTH) -> str:
    """Text from the data, made printable. Past the limit it loses its middle."""
    if len(text) > limit:
        text = f"{text[: limit // 2]}...{text[-(limit // 2) :]}"
    return printable(text)


def slice_name(values: Mapping[str, str]) -> str:
    return printable(", ".join(f"{name}={value}" for name, value in values.items()))


def instant(time: float) -> str:
    return "unknown" if math.isnan(time) else format_instant(time)
