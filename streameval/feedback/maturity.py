"""What share of the reports on a prediction is in by a given age, learnt by chain ladder."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from streameval.feedback import arrivals
from streameval.feedback import codes as layout
from streameval.feedback.arrays import Cohorts, Floats, aligned, share
from streameval.feedback.delays import BINS, BINS_PER_DOUBLING, NEVER, DelayTable

MIN_RECENT_LABELS = 500  # old cohorts do not fade while the newer ones have fewer
PARTIAL_WEIGHT = 0.01  # of a cohort that has not seen all of a bin; it counts where none has
PLAUSIBLE_SILENCE = 3  # reports that were due; after so many, the next are taken to be held up
STALL = 15  # and after so many, that is worth a warning
SHORTEST_DELAY = 1.0  # seconds; the table has any shorter one as this
SLOW_DELAY = 3 * 86_400  # with quicker reports, daily counts follow the traffic, and show no clumps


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
        self.timeout, self.default_label = timeout, delays.default_label
        ends = 2.0 ** (np.arange(BINS) / BINS_PER_DOUBLING)
        self._ages = np.r_[0, ends[ends < timeout], timeout]
        self._sources, self._now, age = [delays], now, now - delays.first_prediction
        if switched_at is not None and earlier.table.columns:
            self._sources.append(earlier)
            age = max(age, switched_at - earlier.first_prediction)
        self.is_learnt = age >= timeout
        """Whether some prediction is a whole timeout old."""
        self.wait = timeout - max(age, 0)
        self.known_until = np.full(len(delays.newest), now)
        """For each class, the time up to which its reports are in."""
        self._file_waits = np.zeros(len(delays.newest))
        self.stalls: dict[int, tuple[float, float]] = {}
        """For each class whose feed seems to have stopped: for how long, and what is overdue."""
        self.clumping = np.ones(len(delays.newest))
        """For each class, the factor by which clumps raise the variance of a count of reports."""
        self.noise = self.clumping
        """Likewise, with the weights that a full join gives."""
        self._learn()

    def follow_arrivals(self, history: Cohorts) -> None:
        """Allow for files, stalls and clumps. `history` has the whole's cohorts for all time."""
        hourly = arrivals.hourly_reports(self._sources[0], self._now)
        self._allow_for_silence(hourly, history)
        if self.mean_delays[self.default_label] > SLOW_DELAY:
            self.clumping[self.default_label] = arrivals.clumping(hourly[self.default_label, 0])
        squared, weighted = (
            each[:, :, 0].sum(axis=(0, -1)) for each in (history.squared, history.weighted)
        )
        self.noise = self.clumping * share(squared, weighted, 1).clip(min=1)

    def _learn(self) -> None:
        delays, *earlier = self._sources
        parts = [self._triangle(delays, self.known_until + self._file_waits)]
        for each in earlier:
            until = np.full_like(self.known_until, max(each.newest))
            parts.append(self._triangle(each, until))
        self._shares, self._variances = self._chain_ladder(
            *(np.concatenate(each, axis=1) for each in zip(*parts, strict=True))
        )
        steps = np.diff(self._ages) * (self._shares[:, 1:] + self._shares[:, :-1]) / 2
        self._areas = np.c_[np.zeros(len(steps)), steps.cumsum(axis=1)]
        self.mean_delays = self.timeout - self._areas[:, -1]
        self.median_delays = [float(np.interp(0.5, each, self._ages)) for each in self._shares]

    def _allow_for_silence(self, hourly: Floats, history: Cohorts) -> None:
        """Stop a class's clock while its reports are held up, by a file or by an outage."""
        now, delays = self._now, self._sources[0]
        until, waits = self.known_until, self._file_waits
        for index in np.flatnonzero(np.array(delays.newest) > NEVER).tolist():
            newest = min(delays.newest[index], now)
            due = self._due_since(index, newest, history)
            patience = max(self.timeout, arrivals.LONGEST_WAIT_FOR_A_FILE)
            if due > PLAUSIBLE_SILENCE and now - newest < patience:
                until[index] = newest + (now - newest) * PLAUSIBLE_SILENCE / due
            wait = arrivals.wait_for_file(hourly[index, 0])
            if wait < 1.5 * self.mean_delays[index]:  # or else the gaps are the traffic's own
                waits[index] = wait
            silence = now - max(delays.came_late[index], delays.came_on_time[index])
            if due >= STALL and silence > arrivals.longest_usual_silence(hourly[index, 1]):
                self.stalls[index] = silence, due
        if (np.abs(until + waits - now) > self.mean_delays / 100).any():
            self._learn()

    def _due_since(self, index: int, newest: float, history: Cohorts) -> float:
        """How many reports the predictions that were made should have brought since the newest."""
        is_recent = history.ends > newest - 2 * self.timeout
        reports = history.matrix(layout.LABELS)[:, index, 0] @ is_recent
        joined = history.joined[index, 0] * is_recent
        # A long cohort may hide when in it the traffic stopped, so take it to be at its start.
        starts, median = history.starts, self.median_delays[index]
        ends = np.where(history.ends - starts > median / 2, starts, history.ends)
        then, now = (
            joined @ self._mean_shares(index, starts, ends, time + SHORTEST_DELAY, 0, 1)
            for time in (newest, self._now)
        )
        return float((reports.sum() - reports[self.default_label]) * (now - then) / (then + 1))

    def _triangle(self, delays: DelayTable, until: Floats) -> tuple[Floats, ...]:
        """Labels by class, cohort and bin, and each cohort's least and greatest age."""
        sums, starts, ends = aligned(delays.table, self._now)
        labels = np.zeros((len(until), len(starts), BINS))
        if delays.table.columns:
            labels = sums.reshape(len(until), BINS, -1).transpose(0, 2, 1).clip(min=0)
        bins = len(self._ages) - 1
        labels[..., bins - 1] += labels[..., bins:].sum(axis=-1)  # from a longer timeout
        starts = np.maximum(starts, min(delays.first_prediction, self._now)).clip(max=ends)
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

    def of(self, starts: Floats, ends: Floats, speed: float = 1.0) -> Floats:
        """By class and cohort: the mean share that is in, for predictions made evenly over it."""
        classes = range(len(self.known_until))
        return np.array([self.of_class(index, starts, ends, speed) for index in classes])

    def of_class(self, index: int, starts: Floats, ends: Floats, speed: Floats | float) -> Floats:
        """What `of` gives for one class. A column of speeds gives a row for each."""
        until, wait = self.known_until[index], self._file_waits[index]
        return self._mean_shares(index, starts, ends, until, wait, speed)

    def _mean_shares(
        self, index: int, starts: Floats, ends: Floats, until: float, wait: float, speed: Any
    ) -> Floats:
        """By cohort, the share that is in at the time `until`."""
        # The curve includes the `wait` for a file, and the reports in the last one are past it.
        bounds = np.array([until - ends, until - starts + 1e-3])
        ages = bounds.clip(min=0)[:, None] + wait
        within = ages.clip(max=self.timeout)
        in_time = np.interp(speed * self.timeout, self._ages, self._shares[index])
        areas = self._area(index, speed * within) / (speed * in_time) + ages - within
        shares = (areas[1] - areas[0]) / (bounds[1] - bounds[0])
        shares = np.where(bounds[0] >= self.timeout, 1, shares).clip(0, 1)
        return shares if np.ndim(speed) else shares[0]

    def delays_so_far(
        self, index: int, starts: Floats, ends: Floats, speeds: Floats
    ) -> tuple[Floats, Floats]:
        """By speed and cohort: the mean and the variance of the delays of the reports now in."""
        until, speeds = self.known_until[index] + self._file_waits[index], speeds[:, None]
        times = starts + (ends - starts) * np.array([1, 3, 5])[:, None, None] / 6
        ages = (until - times).clip(0, self.timeout) * speeds
        masses, middles = np.diff(self._shares[index]), (self._ages[1:] + self._ages[:-1]) / 2
        count, first, second = (
            np.interp(ages, self._ages, np.r_[0, (masses * middles**power).cumsum()]).sum(axis=0)
            for power in range(3)
        )
        means = share(first, count)
        return means / speeds, (share(second, count) - means**2).clip(min=0) / speeds**2

    def _area(self, index: int, ages: Floats) -> Floats:
        within = ages.clip(0, self.timeout)
        bins = np.searchsorted(self._ages, within, side="right") - 1
        heights = self._shares[index, bins] + np.interp(within, self._ages, self._shares[index])
        last_step = (within - self._ages[bins]) * heights / 2
        return np.asarray(self._areas[index, bins] + last_step + (ages - self.timeout).clip(min=0))

    def variance(self, index: int, starts: Floats, ends: Floats, expected: Floats) -> Floats:
        """By scope, the variance that this curve adds to the log of the labels `expected`."""
        ages = self.known_until[index] + self._file_waits[index] - (starts + ends) / 2
        first_younger = np.searchsorted(-ages, -self._ages[1:], side="right")
        older = np.c_[np.zeros(len(expected)), expected.cumsum(axis=-1)][:, first_younger]
        total = expected.sum(axis=-1, keepdims=True)
        affected = share(total - older, total)
        return np.asarray(affected**2 @ self._variances[index] * self.clumping[index])

    def of_window(self, span: float, classes: Sequence[int]) -> float:
        """The maturity of a full window of steady traffic, for the slowest of these classes."""
        return min(float(self._area(index, np.array([span]))[0]) / span for index in classes)
