"""Copies of cohort tables as arrays. The last two axes are always the scope and the cohort."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import cached_property
from math import floor, prod

import numpy as np
import numpy.typing as npt

from streameval.feedback import codes as layout
from streameval.feedback.cohorts import CohortTable

Floats = npt.NDArray[np.float64]
Mask = npt.NDArray[np.bool_]
Groups = Sequence[Sequence[int]]
"""Positions along the axis of scopes."""


def aligned(
    whole: CohortTable,
    now: float,
    span: float | None = None,
    parts: Sequence[CohortTable] = (),
    lock: AbstractContextManager[None] | None = None,
) -> tuple[Floats, Floats, Floats]:
    """The sums by column, table and cohort, and when each cohort starts and ends, oldest first.

    `whole` is a copy. The `parts` that it sums are in use, and each is read under the `lock`.
    Cohorts that are empty, or older than `span`, are left out, but never all.
    """
    seconds = whole.seconds
    whole.advance(max(floor(now / seconds), whole.newest))
    order, starts, ends = np.array(whole.cohorts()).T
    is_kept = np.frombuffer(whole.is_used, np.int64)[order] != 0
    if span is not None:
        is_kept &= ends * seconds > now - span
        is_kept[0] = False
    is_kept[-1] = True
    places, count = np.full(whole.last_row + 1, -1, "q"), np.count_nonzero(is_kept)
    places[order[is_kept]] = np.arange(count)
    sums: Floats = np.zeros((max(1, whole.columns), 1 + len(parts), count))
    for position, table in enumerate([whole, *parts]):
        with lock or nullcontext():
            table.add_into(sums, position, whole, places)
    return sums, starts[is_kept] * seconds, ends[is_kept] * seconds


def share(part: Floats, whole: Floats, otherwise: float | Floats = 0.0) -> Floats:
    """`part / whole`, and `otherwise` where `whole` is not above 0."""
    shape = np.broadcast_shapes(np.shape(part), np.shape(whole))
    return np.divide(part, whole, out=np.full(shape, otherwise, np.float64), where=whole > 0)


def rounded(cells: Floats) -> Floats:
    """Whole numbers that keep each column's total, as it is the running sum that is rounded."""
    return np.diff(cells.cumsum(axis=0).round(), axis=0, prepend=0)


def sum_groups(values: Floats | Mask, groups: Groups, axis: int = -1) -> Floats:
    return np.stack([values.take(np.array(each, int), axis).sum(axis) for each in groups], axis)


class Cohorts:
    """One window of some scopes, of which the first is the whole.

    Arrays of predictions start with an axis for the predicted class, and arrays of labels with one
    for the truth before that.
    """

    def __init__(
        self, sums: Floats, times: Floats, offsets: Sequence[int], classes: int, is_drawn: bool
    ) -> None:
        self._sums, self._times, self._offsets, self.classes = sums, times, offsets, classes
        self.starts, self.ends, self.lengths = times
        self.is_drawn = is_drawn
        """Whether `review` has drawn any of these predictions."""
        self.review_scales: tuple[Floats, Mask] | None = None
        """Kept by the function of that name, as both the alarms and the projection need them."""

    def during(self, chosen: Mask) -> "Cohorts":
        return self._with(self._sums[..., chosen], self._times[:, chosen])

    def of_scopes(self, positions: Sequence[int]) -> "Cohorts":
        """The scopes at these positions, which must rise."""
        is_all = len(positions) == self._sums.shape[1]
        return self if is_all else self._with(self._sums[:, positions], self._times)

    def reweighted(self, factors: Floats) -> "Cohorts":
        """A copy whose labels weigh so many times as much, by class, scope and cohort."""
        other = self._with(self._sums, self._times)
        other.weighted, other.squared = self.weighted * factors, self.squared * factors**2
        return other

    def summed(self, groups: Groups) -> "Cohorts":
        return self._with(sum_groups(self._sums, groups, 1), self._times)

    def _with(self, sums: Floats, times: Floats) -> "Cohorts":
        return Cohorts(sums, times, self._offsets, self.classes, self.is_drawn)

    def has(self, block: int) -> bool:
        return block == layout.PREDICTIONS or self._offsets[block] > 0

    def block(self, block: int, *shape: int) -> Floats:
        size, rest = prod(shape), self._sums.shape[1:]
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
        counts = self.block(layout.PREDICTIONS, 2, self.classes)[1]
        if counts.min(initial=0) < 0:  # repeats are taken back by estimate, which may overshoot
            kept, totals = counts.clip(min=0), counts.sum(axis=-1, keepdims=True).clip(min=0)
            counts = kept * share(totals, kept.sum(axis=-1, keepdims=True))
        return np.asarray(counts)

    @cached_property
    def predictions(self) -> Floats:
        return np.asarray(self.block(layout.PREDICTIONS, 2, self.classes)[0] + self.joined)

    @property
    def abstentions(self) -> Floats:
        return np.asarray(self.block(layout.PREDICTIONS, 2 * self.classes + 1)[-1])

    @cached_property
    def seen(self) -> Floats:
        """The labels, one by one."""
        return self.matrix(layout.LABELS, layout.KNOWN)

    @cached_property
    def weighted(self) -> Floats:
        """The labels, as if every id had been drawn, and had found room in the join."""
        return self._seen_plus(layout.EXTRA_WEIGHT)

    @cached_property
    def squared(self) -> Floats:
        """The sums of the squares of the labels' weights."""
        return self._seen_plus(layout.EXTRA_SQUARES)

    def _seen_plus(self, block: int) -> Floats:
        return self.seen + self.matrix(block) if self.has(block) else self.seen
