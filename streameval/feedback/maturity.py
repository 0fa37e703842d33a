"""What share of the reports on a prediction is in by a given age, learnt by chain ladder."""

from collections.abc import Sequence

import numpy as np

from streameval import codes
from streameval.feedback.arrays import Floats, aligned, share
from streameval.feedback.delays import BINS, BINS_PER_DOUBLING, DelayTable

MIN_RECENT_LABELS = 500  # old cohorts do not fade while the newer ones have fewer
PARTIAL_WEIGHT = 0.01  # of a cohort that has not seen all of a bin; it counts where none has
LONGEST_WAIT_FOR_A_FILE = 8 * 86_400


class Maturity:
    """A curve for each predicted class, which rises from 0 to 1 over the timeout.

    `earlier` holds history from before the switch to `feedback`, which was at `switched_at`.
    """

    def __init__(
        self,
        delays: DelayTable,
        earlier: DelayTable,
        timeout: float,
        now: float,
        switched_at: float | None,
    ) -> None:
        self.timeout = timeout
        self.known_until = _known_until(delays, now)
        ends = 2.0 ** (np.arange(BINS) / BINS_PER_DOUBLING)
        self._ages = np.r_[0, ends[ends < timeout], timeout]
        sources = [(delays, self.known_until)]
        history = now - delays.first_prediction
        if switched_at is not None and earlier.table.columns:
            sources.append((earlier, np.full_like(self.known_until, max(earlier.newest))))
            history = max(history, switched_at - earlier.first_prediction)
        self.is_learnt = history >= timeout
        """Whether some prediction is a whole timeout old."""
        self.wait = timeout - max(history, 0)
        parts = [self._triangle(table, until, now) for table, until in sources]
        self._shares, self._variances = self._chain_ladder(
            *(np.concatenate(each, axis=1) for each in zip(*parts, strict=True))
        )
        steps = np.diff(self._ages) * (self._shares[:, 1:] + self._shares[:, :-1]) / 2
        self._areas = np.c_[np.zeros(len(steps)), steps.cumsum(axis=1)]

    def _triangle(self, delays: DelayTable, until: Floats, now: float) -> tuple[Floats, ...]:
        """Labels by class, cohort and bin, and each cohort's least and greatest age."""
        sums, starts, ends = aligned(delays.table, now)
        labels = np.zeros((len(until), len(starts), BINS))
        if delays.table.columns:
            labels = sums.reshape(len(until), BINS, -1).transpose(0, 2, 1).clip(min=0)
        bins = len(self._ages) - 1
        labels[..., bins - 1] += labels[..., bins:].sum(axis=-1)  # from a longer timeout
        starts = np.maximum(starts, min(delays.first_prediction, now)).clip(max=ends)
        return labels[..., :bins], until[:, None] - ends, until[:, None] - starts

    def _chain_ladder(self, labels: Floats, youngest: Floats, oldest: Floats) -> tuple[Floats, ...]:
        """The share that is in by each age, and each bin's part in the variance of its log."""
        low, high = self._ages[:-1], self._ages[1:]
        middle = (youngest + oldest)[..., None] / 2
        seen = ((middle - low) / (high - low)).clip(0, 1)  # how much of the bin a cohort has seen
        is_whole = youngest[..., None] >= high
        fading = 0.5 ** ((middle - high).clip(min=0) / self._half_lives(labels, oldest))
        weights = np.where(is_whole, 1, PARTIAL_WEIGHT * seen) * fading
        weights = share(weights, weights.max(axis=1, keepdims=True))
        # One more label, spread evenly over the timeout, stands in where there are none.
        added = (weights * labels).sum(axis=1) + (high - low) / self.timeout
        before = (weights * seen * (labels.cumsum(axis=-1) - labels)).sum(axis=1)
        before += low / self.timeout
        ratios = before / (before + added)
        shares = np.c_[ratios[:, ::-1].cumprod(axis=1)[:, ::-1], np.ones(len(ratios))]
        return shares, added / ((before + 1) * (before + added + 1))

    def _half_lives(self, labels: Floats, ages: Floats) -> Floats:
        """Half a timeout, or as long as it has taken to see enough labels."""
        order = np.argsort(ages[0])
        totals = labels.sum(axis=-1)[:, order]
        is_needed = (totals.cumsum(axis=1) - totals < MIN_RECENT_LABELS) & (totals > 0)
        longest = (ages[:, order] * is_needed).max(axis=1)
        return np.asarray(np.maximum(longest, self.timeout / 2)[:, None, None])

    def of(self, starts: Floats, ends: Floats) -> Floats:
        """By class and cohort: the mean share that is in, for predictions made evenly over it."""
        shares = []
        for index, until in enumerate(self.known_until):
            youngest, oldest = until - ends, until - starts + 1e-3
            area = self._area(index, oldest) - self._area(index, youngest)
            shares.append(np.where(youngest >= self.timeout, 1, area / (oldest - youngest)))
        return np.array(shares).clip(0, 1)

    def _area(self, index: int, ages: Floats) -> Floats:
        within = ages.clip(0, self.timeout)
        bins = np.searchsorted(self._ages, within, side="right") - 1
        heights = self._shares[index, bins] + np.interp(within, self._ages, self._shares[index])
        last_step = (within - self._ages[bins]) * heights / 2
        return np.asarray(self._areas[index, bins] + last_step + (ages - self.timeout).clip(min=0))

    def variance(self, index: int, starts: Floats, ends: Floats, expected: Floats) -> Floats:
        """That of the logarithm of each scope's labels `expected` so far, owing to this curve."""
        ages = self.known_until[index] - (starts + ends) / 2
        younger = (
            expected.sum(axis=-1, keepdims=True)
            - np.c_[np.zeros(len(expected)), expected.cumsum(axis=-1)]
        )
        first_younger = np.searchsorted(-ages, -self._ages[1:], side="right")
        affected = share(younger[:, first_younger], younger[:, :1])
        return np.asarray(affected**2 @ self._variances[index])

    def of_window(self, span: float, classes: Sequence[int]) -> float:
        """The maturity of a full window of steady traffic, for the slowest of these classes."""
        return min(float(self._area(index, np.array([span]))[0]) / span for index in classes)


def _known_until(delays: DelayTable, now: float) -> Floats:
    """For each class, the time up to which its labels are in: now, unless they come in files."""
    came_late = np.array(delays.came_late)
    in_files = came_late >= np.array(delays.came_on_time) - codes.MAX_SECONDS_AHEAD
    in_files &= came_late > now - LONGEST_WAIT_FOR_A_FILE
    newest = np.array(delays.newest)[in_files].max(initial=-np.inf)
    return np.where(in_files, min(newest, now), now)
