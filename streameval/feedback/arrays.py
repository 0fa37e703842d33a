"""Copies of cohort tables as arrays. The last two axes are always the scope and the cohort."""

from collections.abc import Sequence
from functools import cached_property
from math import floor
from typing import Any

import numpy as np

from streameval.feedback import codes as layout
from streameval.feedback.cohorts import CohortTable

Floats = Any  # arrays of float64, which NumPy's own types lose track of at each index


def aligned(
    tables: Sequence[CohortTable], now: float, span: float | None = None
) -> tuple[Floats, Floats, Floats]:
    """The sums by column, table and cohort, and when each cohort starts and ends, oldest first.

    Cohorts that are empty in every table, or older than `span`, are left out, but never all.
    """
    seconds = tables[0].seconds
    newest = max(floor(now / seconds), *(table.newest for table in tables))
    columns = max(1, *(table.columns for table in tables))
    tables[0].advance(newest)
    order, starts, ends = np.array(tables[0].cohorts()).T
    is_kept = np.zeros(tables[0].last_row + 1, np.bool_)
    filled = {position: table for position, table in enumerate(tables) if table.columns}
    for table in filled.values():
        table.advance(newest)
        is_kept |= np.frombuffer(table.is_used, np.int64) != 0
    is_kept = is_kept[order]
    if span is not None:
        is_kept &= ends * seconds > now - span
        is_kept[0] = False
    is_kept[-1] = True
    rows, starts, ends = order[is_kept], starts[is_kept] * seconds, ends[is_kept] * seconds
    sums: Floats = np.zeros((columns, len(tables), len(rows)))
    for position, table in filled.items():
        cells = np.frombuffer(table.cells).reshape(-1, table.columns)
        sums[: table.columns, position] = cells[rows].T
    return sums, starts, ends


def share(part: Floats, whole: Floats, otherwise: float | Floats = 0.0) -> Floats:
    """`part / whole`, and `otherwise` where `whole` is not above 0."""
    shape = np.broadcast_shapes(np.shape(part), np.shape(whole))
    return np.divide(part, whole, out=np.full(shape, otherwise, np.float64), where=whole > 0)


class Cohorts:
    """One window of some scopes, of which the first is the whole.

    Arrays of predictions start with an axis for the predicted class, and arrays of labels with one
    for the truth before that.
    """

    def __init__(self, sums: Floats, times: Floats, offsets: Sequence[int], classes: int) -> None:
        self._sums, self._times, self._offsets, self.classes = sums, times, offsets, classes
        self.starts, self.ends, self.lengths = times

    @classmethod
    def of(
        cls,
        tables: Sequence[CohortTable],
        offsets: Sequence[int],
        classes: int,
        now: float,
        span: float | None,
        first_prediction: float,
    ) -> "Cohorts":
        sums, starts, ends = aligned(tables, now, span)
        lengths = ends - starts
        # The first and the last cohort have had predictions for only a part of their time.
        starts = np.maximum(starts, min(first_prediction, now)).clip(max=ends)
        times = np.array([starts, ends.clip(max=now).clip(min=starts), lengths])
        return cls(sums, times, offsets, classes)

    def during(self, chosen: Floats) -> "Cohorts":
        return Cohorts(self._sums[..., chosen], self._times[:, chosen], self._offsets, self.classes)

    def has(self, block: int) -> bool:
        return block == layout.PREDICTIONS or self._offsets[block] > 0

    def block(self, block: int, *shape: int) -> Floats:
        size, rest = int(np.prod(shape)), self._sums.shape[1:]
        found = self._sums[self._offsets[block] :][: size if self.has(block) else 0]
        if len(found) < size:
            padded = np.zeros((size, *rest))
            padded[: len(found)] = found
            found = padded
        return found.reshape(*shape, *rest)

    def matrix(self, *blocks: int) -> Floats:
        """The sum of these blocks of labels."""
        first, *others = [block for block in blocks if self.has(block)] or blocks[:1]
        total = self.block(first, self.classes, self.classes)
        for block in others:
            total = total + self.block(block, self.classes, self.classes)
        return total

    @cached_property
    def joined(self) -> Floats:
        """The predictions that have an id."""
        return self.block(layout.PREDICTIONS, 2, self.classes)[1]

    @cached_property
    def predictions(self) -> Floats:
        return self.block(layout.PREDICTIONS, 2, self.classes)[0] + self.joined

    @property
    def abstentions(self) -> Floats:
        return self.block(layout.PREDICTIONS, 2 * self.classes + 1)[-1]

    @cached_property
    def seen(self) -> Floats:
        """The labels, one by one."""
        return self.matrix(layout.LABELS, layout.KNOWN)

    @cached_property
    def weighted(self) -> Floats:
        """The labels, as if the join had had room for every id."""
        return self._seen_plus(layout.EXTRA_WEIGHT)

    @cached_property
    def squared(self) -> Floats:
        """The sums of the squares of the labels' weights."""
        return self._seen_plus(layout.EXTRA_SQUARES)

    def _seen_plus(self, block: int) -> Floats:
        return self.seen + self.matrix(block) if self.has(block) else self.seen
