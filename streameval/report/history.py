"""A monitor's history, as tables and as a chart."""

from collections.abc import Callable, Iterator, Mapping
from datetime import UTC, date, datetime, time
from typing import Literal

from streameval.metrics.snapshot import Snapshot
from streameval.report import timelines
from streameval.report.parts import Part, Table, Timeline
from streameval.report.tables import FEW_ROWS, key_figures

MAX_MONTHS_BY_DAY = 3

Periods = Mapping[date, Snapshot]


def read(calendar: Callable[[Literal["day", "week", "month"]], Periods]) -> dict[str, Periods]:
    """The history by month and by day or, if it is long, by week. One period alone is none."""
    months = calendar("month")
    every: Literal["day", "week"] = "day" if len(months) <= MAX_MONTHS_BY_DAY else "week"
    found = {every: calendar(every), "month": months}
    return {every: periods for every, periods in found.items() if len(periods) > 1}


def parts(
    found: Mapping[str, Periods], positive: int | None, class_index: int | None = None
) -> Iterator[Part | None]:
    """A chart of the shortest periods, and a table for each length."""
    for place, (every, periods) in enumerate(found.items()):
        if not place and len(periods) >= timelines.MIN_POINTS:
            yield _chart(periods, every, positive if class_index is None else class_index)
        yield table(periods, every, positive is not None, class_index)


def _chart(periods: Periods, every: str, index: int | None) -> Timeline:
    snapshots = periods.values()
    if index is None:
        series = timelines.series({}, {"macro recall": [each.recall for each in snapshots]})
    else:
        counts = [each.for_class(each.classes[index]) for each in snapshots]
        series = timelines.series({None: counts}, {"precision": [c.precision for c in counts]})
    places = [datetime.combine(start, time(), UTC).timestamp() for start in periods]
    return Timeline(f"Recall by {every}", True, places, series)


def table(
    periods: Periods, every: str, has_positive: bool, class_index: int | None = None
) -> Table | None:
    """The figures of each day, week or month, or those of one class, the newest first."""
    found = {
        start.isoformat(): key_figures(each, has_positive)
        if class_index is None
        else key_figures(each.for_class(each.classes[class_index]), True)
        for start, each in reversed(list(periods.items()))
    }
    fullest_first = sorted(found.values(), key=len, reverse=True)
    names = [name for figures in fullest_first for name in figures] or ["recall"]
    blanks = {name: "unknown" * name.endswith("recall") for name in names}
    rows = [[start, *(blanks | figures).values()] for start, figures in found.items()]
    notes = {note.kind: note for each in periods.values() for note in each.notes}
    caption = " ".join(
        [f"Figures are of the predictions made in each {every}, in UTC.", *notes.values()]
    )
    title = f"History by {every}"
    return Table(title, [every, *blanks], rows, 1, caption, fold=FEW_ROWS) if rows else None
