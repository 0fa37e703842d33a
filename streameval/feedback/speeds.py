"""How much faster than the learnt curve some reports come. docs/internals/reports.md has more."""

from typing import NamedTuple

import numpy as np

from streameval.feedback import codes as layout
from streameval.feedback.arrays import Cohorts, Floats, share
from streameval.feedback.maturity import Maturity

GRID = np.linspace(-2.5, 2.5, 41)  # the logarithms of the speeds that are tried
USUAL = len(GRID) // 2
MIN_REPORTS = 10
SHORTEST_MEDIAN = 60  # seconds of delay; the cohorts of the sums are too long to time quicker ones
STANDARD_ERRORS = 3.0
MISFIT = 0.03  # the least error of a log speed, as a curve also changes its shape
PRIOR_VARIANCE = 0.25


class DelaySums(NamedTuple):
    """Reports and the sums of their delays, each by predicted class, scope and cohort."""

    counts: Floats
    sums: Floats
    starts: Floats
    ends: Floats


class Speeds(NamedTuple):
    """By predicted class and scope: the logarithm of the speed, and its variance.

    Both are 0 for the whole, which comes first, and for a slice that is like it.
    """

    logs: Floats
    variances: Floats

    def of_scopes(self, positions: list[int]) -> "Speeds":
        return Speeds(self.logs[:, positions], self.variances[:, positions])

    def shares(self, curve: Maturity, cohorts: Cohorts, factor: float = 1.0) -> Floats:
        """By class, scope and cohort: the share of the reports that is in, at `factor` the speed.

        The whole's is the mean of its slices', weighted by the reports that each is due.
        """
        usual = curve.of(cohorts.starts, cohorts.ends, factor)
        if not self.logs.any():
            return usual[:, None]
        shares = np.repeat(usual[:, None], self.logs.shape[1], axis=1)
        for index in np.flatnonzero(self.logs.any(axis=1)).tolist():
            own = np.flatnonzero(self.logs[index])
            speeds = factor * np.exp(self.logs[index, own])[:, None]
            shares[index, own] = curve.of_class(index, cohorts.starts, cohorts.ends, speeds)
            # The whole's row stands for all the other slices meanwhile.
            rows = [0, *own.tolist()]
            reports = cohorts.of_scopes(rows).matrix(layout.LABELS, layout.EXTRA_WEIGHT)[:, index]
            counts = np.delete(reports, curve.default_label, axis=0).sum(axis=(0, -1))
            joined = cohorts.joined[index, rows]
            for each in (joined, counts):
                each[0] = (each[0] - each[1:].sum(axis=0)).clip(min=0)
            due = joined * report_rates(counts, joined * shares[index, rows])[:, None]
            mixed = (due * shares[index, rows]).sum(axis=0)
            shares[index, 0] = share(mixed, due.sum(axis=0), usual[index])
        return shares


def report_rates(reports: Floats, exposure: Floats) -> Floats:
    """By slice, the reports that a prediction gets in the end. Each borrows one from them all."""
    pooled = (reports.sum() + 1) / (exposure.sum() + 1)
    return np.asarray((reports.clip(min=0) + 1) / (exposure.sum(axis=-1) + 1 / pooled))


def slice_speeds(curve: Maturity, delays: DelaySums) -> Speeds:
    """A slice gets a speed of its own only as far as chance cannot explain its delays."""
    logs, variances = np.zeros((2, *delays.counts.shape[:2]))
    for index, counts in enumerate(delays.counts):
        rows = 1 + np.flatnonzero(counts[1:].sum(axis=-1) >= MIN_REPORTS)
        if len(rows) and curve.median_delays[index] >= SHORTEST_MEDIAN:
            found, variance, scores = _fit(
                curve, index, delays, counts[rows], delays.sums[index, rows]
            )
            trust = 1 - (STANDARD_ERRORS / np.abs(scores).clip(min=STANDARD_ERRORS)) ** 4
            trust *= PRIOR_VARIANCE / (PRIOR_VARIANCE + variance)
            logs[index, rows], variances[index, rows] = trust * found, trust * variance
    return Speeds(logs, variances)


def change_of_speed(curve: Maturity, delays: DelaySums) -> float | None:
    """How many times as fast misses are reported as they were, if that has clearly changed."""
    index = curve.default_label
    is_recent = curve.known_until[index] - delays.ends < curve.timeout * 2 / 3
    periods = np.array([is_recent, ~is_recent])
    counts, sums = delays.counts[index, 0] * periods, delays.sums[index, 0] * periods
    is_quick = curve.median_delays[index] < max(curve.timeout / 20, SHORTEST_MEDIAN)
    if is_quick or counts.sum(axis=-1).min() < MIN_REPORTS:
        return None
    (recent, earlier), variances, _ = _fit(curve, index, delays, counts, sums)
    error = np.sqrt(variances.sum() - MISFIT**2)  # the two share much of the curve's misfit
    is_clear = abs(recent - earlier) > STANDARD_ERRORS * error
    return float(np.exp(recent - earlier)) if is_clear else None


def _fit(
    curve: Maturity, index: int, delays: DelaySums, counts: Floats, sums: Floats
) -> tuple[Floats, Floats, Floats]:
    """By row: the log speed that expects these sums, its variance, and their z-score at speed 1."""
    means, variances = curve.delays_so_far(index, delays.starts, delays.ends, np.exp(GRID))
    excess = counts @ means.T - sums.sum(axis=-1, keepdims=True)  # falls as the speed rises
    noise = counts @ variances.T * curve.noise[index]
    slopes = np.abs(np.gradient(excess, GRID, axis=1)) + 1e-9
    errors = noise / slopes**2 + MISFIT**2
    rows, after = np.arange(len(counts)), (excess > 0).sum(axis=1).clip(1, len(GRID) - 1)
    above, below = excess[rows, after - 1], excess[rows, after]
    logs = GRID[after - 1] + (GRID[1] - GRID[0]) * share(above, above - below).clip(0, 1)
    scores = excess[:, USUAL] / slopes[:, USUAL] / np.sqrt(errors[:, USUAL])
    return logs, errors[rows, after], scores
