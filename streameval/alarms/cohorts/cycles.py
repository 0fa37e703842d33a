"""Daily and weekly cycles in the odds of a miss, read from cohorts.

A cohort is compared with the same hours of other days, and of other weeks.
"""

import numpy as np

from streameval.feedback.arrays import Floats, Mask

DAY = 86_400
# A period, how many of them to look each way, and how far to either side of a moment. Cohorts grow
# with age, so those further back are too coarse. A wider reach finds a cycle in less traffic.
COMPARISONS = [(DAY, 3, DAY / 16), (DAY, 3, DAY / 8), (7 * DAY, 2, DAY / 6), (7 * DAY, 2, DAY / 2)]
DEEPEST_DIP = 2.0  # against the period around it; what goes deeper is an outage
STANDARD_ERRORS = 3.0
MIN_MISSES = 30  # with fewer, no cycle could show


def cycle_factors(
    excess: Floats, exposure: Floats, misses: Floats, starts: Floats, ends: Floats
) -> Floats:
    """By row and cohort, the factor by which cycles multiply the odds, `excess / exposure`."""
    logs = np.zeros_like(misses)
    rows = np.flatnonzero(misses.sum(axis=-1) >= MIN_MISSES)
    if len(rows) and ends[-1] - starts[0] > DAY / 2:
        totals = _RunningTotals(
            np.stack([excess[rows], exposure[rows], misses[rows]]), starts, ends
        )
        for period in (DAY, 7 * DAY):
            found = np.zeros_like(logs[rows])
            for _, count, reach in (each for each in COMPARISONS if each[0] == period):
                found = np.where(found, found, _recurring(totals, period, count, reach))
            logs[rows] += found
    return np.exp(logs)


class _RunningTotals:
    def __init__(self, values: Floats, starts: Floats, ends: Floats) -> None:
        self.starts, self.ends = starts, ends
        self._values, self._before = values, values.cumsum(axis=-1) - values

    def log_odds(self, middles: Floats, reach: Floats | float) -> tuple[Floats, Floats]:
        """The log odds around each of these times, and their variance."""
        excess, exposure, misses = (self._at(middles + reach) - self._at(middles - reach)).clip(0)
        odds = (excess + 0.5) / (exposure + 0.5)
        return np.log(odds), (1 + odds) * (misses + 0.5) / (excess + 0.5) ** 2

    def _at(self, times: Floats) -> Floats:
        """The totals at these times, as if each cohort's trials were spread evenly over it."""
        cohorts = (np.searchsorted(self.starts, times) - 1).clip(min=0)
        lengths = (self.ends - self.starts)[cohorts].clip(min=1e-3)
        passed = ((times - self.starts[cohorts]) / lengths).clip(0, 1)
        return np.asarray(self._before[..., cohorts] + passed * self._values[..., cohorts])


def _recurring(totals: _RunningTotals, period: float, count: int, reach: float) -> Floats:
    """The log of the factor that most of the other periods had, or 0 if chance explains it."""
    steps = period * np.r_[-count:0, 1 : count + 1][:, None]
    middles = (totals.starts + totals.ends) / 2 + steps
    reaches = np.maximum((totals.ends - totals.starts) / 2, reach)
    is_seen = (middles >= totals.starts[0]) & (middles + reaches <= totals.ends[-1])
    is_seen &= reaches < period / 2
    level, variance = totals.log_odds(middles, reaches)
    usual, usual_variance = totals.log_odds(middles, period / 2)
    logs = np.where(level - usual > np.log(DEEPEST_DIP), 0, level - usual)
    depths = logs / np.sqrt((variance - usual_variance).clip(min=variance / 2))
    is_clear = np.abs(_most(depths, is_seen)) * np.sqrt(is_seen.sum(axis=0)) >= STANDARD_ERRORS
    return np.asarray(_most(logs, is_seen) * is_clear)


def _most(values: Floats, is_seen: Mask) -> Floats:
    """The median over the periods that were seen; of two middle ones, the nearer to 0."""
    ordered = np.sort(np.where(is_seen, values, np.inf), axis=1)
    seen, cohorts = is_seen.sum(axis=0), np.arange(is_seen.shape[1])
    low, high = ordered[:, (seen - 1) // 2, cohorts], ordered[:, seen // 2, cohorts]
    return np.where(seen > 0, np.clip(0, low, high), 0)
