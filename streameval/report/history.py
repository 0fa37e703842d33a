"""Recall over time, as the series of a chart."""

import math
from collections.abc import Sequence

from streameval.metrics.confusion import Confusion
from streameval.report.parts import Series, shown

MAX_CLASSES_DRAWN = 3
POSITIVES_PER_POINT = 40
MIN_POINTS = 8


def recall_label(class_name: str | None) -> str:
    return "recall" if class_name is None else f"recall of class {shown(class_name)}"


def recall_series(counts: Sequence[Confusion], class_name: str | None, is_first: bool) -> Series:
    """Only the first series has a band, as several would hide each other."""
    label, unknown = recall_label(class_name), (math.nan, math.nan)
    intervals = [unknown if math.isnan(c.recall) else c.interval("recall") for c in counts]
    return Series(label, [each.recall for each in counts], intervals if is_first else ())


def merged(counts: Sequence[Confusion]) -> list[range]:
    """Runs of periods with enough positives in `counts` to make one point each."""
    enough = min(POSITIVES_PER_POINT, sum(each.tp + each.fn for each in counts) / MIN_POINTS)
    runs, start, positives = [], 0, 0
    for end, each in enumerate(counts, start=1):
        positives += each.tp + each.fn
        if positives >= enough or end == len(counts):
            runs.append(range(start, end))
            start, positives = end, 0
    return runs
