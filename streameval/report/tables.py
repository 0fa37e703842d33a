"""The tables that a replay and a live monitor have in common."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from streameval.metrics.confusion import Confusion
from streameval.metrics.printout import MAX_PRINTED_CLASSES, number
from streameval.metrics.snapshot import Snapshot
from streameval.report.parts import Shade, Table, shown

MAX_ROWS = 20
MAX_CONFUSIONS = 10


class Group(NamedTuple):
    """A slice or a class, in the window and over all time."""

    values: Mapping[str, str]
    current: Snapshot | Confusion
    overall: Snapshot | Confusion
    has_alarm: bool = False


def span(interval: tuple[float, float], digits: int = 4) -> str:
    return " to ".join(number(bound, digits) for bound in interval)


def first_of(limit: int, total: int) -> str:
    return f" ({limit:,} of {total:,}; --json has all)" if total > limit else ""


def matrix(snapshot: Snapshot, names: Sequence[str]) -> Table | None:
    if len(names) > MAX_PRINTED_CLASSES:
        return None
    names, counts = [shown(name, 30) for name in names], snapshot.matrix.tolist()
    rows = [
        [f"truth {name}", *(f"{count:,}" for count in row)]
        for name, row in zip(names, counts, strict=True)
    ]
    shades = {
        (truth, 1 + predicted): Shade("right" if truth == predicted else "wrong", count / sum(row))
        for truth, row in enumerate(counts)
        for predicted, count in enumerate(row)
        if count
    }
    header = ["", *(f"predicted {name}" for name in names)]
    return Table("Confusion matrix", header, rows, shades=shades)


def confusions(snapshot: Snapshot, names: Sequence[str]) -> Table | None:
    """With two classes, the matrix says it all."""
    counts = snapshot.matrix
    errors = np.where(np.eye(len(names), dtype=bool), 0, counts)
    commonest = np.argsort(-errors, axis=None, kind="stable")[:MAX_CONFUSIONS]
    rows = [
        [shown(names[t]), shown(names[p]), f"{n:,}", f"{n / counts[t].sum():.1%}"]
        for t, p in zip(*np.unravel_index(commonest, errors.shape), strict=True)
        if (n := errors[t, p])
    ]
    header = ["truth", "predicted", "count", "share of that truth"]
    return Table("Commonest confusions", header, rows, 2) if rows and len(names) > 2 else None


def classes_of(current: Snapshot, overall: Snapshot, names: Sequence[str]) -> list[Group]:
    return [
        Group({"class": name}, current.for_class(each), overall.for_class(each))
        for name, each in zip(names, current.classes, strict=True)
    ]


def rank(counts: Snapshot | Confusion, figure: str) -> tuple[float, int]:
    """By the top of the interval, so that one miss in a tiny group does not head the list."""
    is_undefined = math.isnan(getattr(counts, figure))
    return math.inf if is_undefined else counts.interval(figure)[1], -counts.n


def ranked(title: str, groups: Sequence[Group], figure: str, window: str) -> Table | None:
    """`figure` is "recall", or "accuracy" where no class is the positive one."""
    if not groups:
        return None
    worst = sorted(groups, key=lambda each: rank(each.current, figure))[:MAX_ROWS]
    names = list(map(shown, groups[0].values))
    has_alarms, is_recall = any(each.has_alarm for each in groups), figure == "recall"
    rows, shades = [], {}
    for row, (values, current, overall, has_alarm) in enumerate(worst):
        value = getattr(current, figure)
        if not math.isnan(value):
            shades[row, len(names)] = Shade("bar", value)
        rows.append(
            [
                *map(shown, values.values()),
                number(value, 3),
                f"{current.tp + current.fn if is_recall else current.n:,}",
                "" if math.isnan(value) else span(current.interval(figure), 3),
                number(current.precision, 3),
                number(getattr(overall, figure), 3),
                *["open" if has_alarm else ""] * has_alarms,
            ]
        )
    header = [
        *(*names, figure, "positives" if is_recall else "outcomes", "95% interval"),
        *("precision" if is_recall else "macro precision", f"all-time {figure}"),
        *["alarm"] * has_alarms,
    ]
    caption = (
        f"Figures are of {window}. The worst come first, ranked by the top of the interval, so "
        "that a few misses in a small group do not head the list."
    )
    return Table(title + first_of(MAX_ROWS, len(groups)), header, rows, len(names), caption, shades)
