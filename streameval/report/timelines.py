"""Recall over time, as a chart, for a live monitor and for a replay."""

import math
from collections.abc import Mapping, Sequence
from statistics import fmean

from streameval import codes
from streameval.metrics.confusion import Confusion
from streameval.reading.reader import Period
from streameval.report.overview import Overview
from streameval.report.parts import Lines, Series, Timeline, instant, shown

MAX_CHARTED_CLASSES = 200  # a history copies a whole matrix for each of its periods
MAX_CLASSES_DRAWN = 3
MAX_SERIES = 4
POSITIVES_PER_POINT = 40
MIN_POINTS = 8

_TITLE = "Recall over time"


def recall_label(class_name: str | None) -> str:
    return "recall" if class_name is None else f"recall of class {shown(class_name)}"


def series(
    classes: Mapping[str | None, Sequence[Confusion]], others: Mapping[str, Sequence[float]]
) -> list[Series]:
    """The recall of some classes, and then as many other figures as fit.

    Only the first has a band, as several would hide each other.
    """
    found, unknown = list[Series](), (math.nan, math.nan)
    for name, counts in classes.items():
        band = [unknown if math.isnan(c.recall) else c.interval("recall") for c in counts]
        found.append(Series(recall_label(name), [c.recall for c in counts], () if found else band))
    return [*found, *(Series(*each) for each in others.items())][:MAX_SERIES]


def of_monitor(
    overview: Overview, slice_id: int, drawn: Sequence[int], reference: float, *, with_macro: bool
) -> Timeline | Lines:
    """The recall of the `drawn` classes, beside the macro recall or the first one's precision."""
    reader, task = overview.reader, overview.reader.task
    if len(task.classes) > MAX_CHARTED_CLASSES:
        return Lines(_TITLE, [f"It is drawn for up to {MAX_CHARTED_CLASSES} classes."])
    if not any(each.span for each in (overview.window, *reader.windows)):
        return Lines(_TITLE, ['This chart needs a time window, such as windows=["1h"].'])
    periods, covered, caption = _periods(overview, slice_id)
    if not periods:
        return Lines(_TITLE, [f"There is no outcome in {covered}."])

    wanted = task.reported if with_macro else drawn
    counts = {i: [each.snapshot.for_class(task.classes[i]) for each in periods] for i in wanted}
    runs = [range(i, i + 1) for i in range(len(periods))]
    if reader.profile.feedback is None:  # projections do not add up
        runs = _merged(counts[drawn[0]])
        counts = {
            index: [sum((each[i] for i in run), Confusion()) for run in runs]
            for index, each in counts.items()
        }
    if with_macro:
        others = {"macro recall": list(map(_macro_recall, *counts.values()))}
    else:
        others = {"precision": [each.precision for each in counts[drawn[0]]]}
    classes = {None if i == task.positive else task.names[i]: counts[i] for i in drawn}
    start, end = periods[0].start, overview.time
    places = [(periods[run[0]].start + min(periods[run[-1]].end, end)) / 2 for run in runs]
    spans = [
        (max(each.opened, start), each.closed or end)
        for figure, each in overview.episodes[::-1]
        if figure == "recall" and each.slice_id in (codes.WHOLE, slice_id)
        if each.class_index in drawn and (each.closed or end) >= start
    ]
    lines = series(classes, others)
    return Timeline(f"Recall over {covered}", True, places, lines, reference, spans, (), caption)


def _periods(overview: Overview, slice_id: int) -> tuple[list[Period], str, str]:
    """The periods to draw, what they cover, and a caption if the figures cover something else.

    Only time windows have periods, so any other window borrows those of the shortest that holds it.
    """
    reader, window = overview.reader, overview.window
    if window.span:
        return reader.history(window, slice_id), overview.described(window), ""
    held = scope.snapshots[0].observed.n if (scope := overview.scope(slice_id)) else 0
    caption = f"The chart covers another span than the figures, which are of {overview.described()}"
    timed = sorted((w for w in reader.windows if w.span), key=lambda w: w.span or 0)
    for each in timed if window.size else timed[-1:]:
        periods = reader.history(each, slice_id)
        if window.size and (latest := _latest(periods, held)):
            if len(latest) >= MIN_POINTS:
                return latest, f"about the last {held:,} outcomes", ""
            caption += f", from about {instant(latest[0].start)}"
            break
    return periods, overview.described(each), f"{caption}."


def _latest(periods: list[Period], outcomes: int) -> list[Period]:
    """The fewest of the last periods that hold so many outcomes, or none if all of them do not."""
    for start in reversed(range(len(periods))):
        outcomes -= periods[start].snapshot.observed.n
        if outcomes <= 0:
            return periods[start:]
    return []


def _merged(counts: Sequence[Confusion]) -> list[range]:
    """Runs of periods with enough positives in `counts` to make one point each."""
    enough = min(POSITIVES_PER_POINT, sum(each.tp + each.fn for each in counts) / MIN_POINTS)
    runs, start, positives = [], 0, 0
    for end, each in enumerate(counts, start=1):
        positives += each.tp + each.fn
        if positives >= enough:
            runs.append(range(start, end))
            start, positives = end, 0
    if start < len(counts):  # a last point with only a few would be mostly noise
        runs.append(range(runs.pop().start if positives < enough / 2 else start, len(counts)))
    return runs


def _macro_recall(*classes: Confusion) -> float:
    return fmean([each.recall for each in classes if each.tp + each.fn] or [math.nan])
