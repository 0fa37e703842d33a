"""The sequential test under `feedback`, worked out afresh from cohorts.

It is the ordinary alarm's mixture of Shiryaev-Roberts statistics, with a fall able to start at any
cohort, so the order in which labels came cannot matter. Arrays have a row for each test and a
column for each cohort, oldest first.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from streameval.alarms.cohorts.cycles import cycle_factors
from streameval.feedback.arrays import Floats, Mask, share

SHIFTS = [0.35 * 1.6**k for k in range(6)]  # how far each fall raises the log odds of a miss
MIN_TRIALS = 100  # behind a learnt reference
# A cohort of which nothing is known yet has a likelihood ratio of 1, however large. So that such
# cohorts cannot add up to an alarm, none counts for more than this share of the limit.
LARGEST_START = 1 / 5000
SMALL_COHORT = 300  # trials; clumps of misses in such cohorts are bursts, and slow every test down
CLEAR_DISPERSION = 3.0  # that a dozen larger cohorts seldom show by chance


@dataclass(frozen=True)
class Trials:
    """Hits and misses so far. The odds of a miss are `ratio` times the true odds, plus `extra`."""

    hits: Floats
    misses: Floats
    ratio: Floats
    extra: Floats
    lengths: Floats
    """Of each cohort, in seconds, at its level of the table."""
    ages: Floats
    """Of each cohort's start."""
    cycles: Floats | float = 1.0
    """The factor by which daily and weekly cycles multiply each cohort's odds."""
    sizes: Floats | float = 1.0
    """How many of the `misses` each label behind them makes up, where labels differ in weight."""
    clumping: float = 1.0
    """How many trials it takes to carry the evidence of one, as misses are reported together."""

    def with_cycles(self, starts: Floats, ends: Floats) -> "Trials":
        excess, exposure = self.misses - self.hits * self.extra, self.hits * self.ratio
        return replace(self, cycles=cycle_factors(excess, exposure, self.misses, starts, ends))

    def evidence(
        self, null: Floats, alternatives: list[Floats], is_start: Mask, limit: float
    ) -> tuple[Floats, Floats]:
        """The statistic over its limit, and the best start, for a change from the `null` odds.

        Odds are by row and cohort.
        """
        tempering = self._dispersion
        old = self.ratio * null + self.extra
        likelihoods = np.zeros_like(self.hits)
        for odds in alternatives:
            new = self.ratio * odds + self.extra
            by_hit = (1 + old) / (1 + new)
            # A miss multiplies by 1 + size * (its ratio - 1), so a heavy one proves little.
            by_miss = (1 + self.sizes * (new / old * by_hit - 1)).clip(min=1e-9)
            logs = self.misses * np.log(by_miss) / self.sizes + self.hits * np.log(by_hit)
            likelihoods += np.exp((_from_each_start(logs) / tempering).clip(-50, 700))
        sizes = self.hits + self.misses / self.ratio.clip(0.01, 1)
        weighted = likelihoods * is_start * (sizes / limit).clip(max=LARGEST_START)
        if limit * LARGEST_START < 1:  # a limit so low that single trials must count in full
            weighted = likelihoods * is_start * sizes.clip(max=1) / limit
        return weighted.sum(axis=-1) / len(alternatives), weighted.argmax(axis=-1)

    def reference(self, is_healthy: Mask) -> tuple[Floats, Floats]:
        """The odds of a miss before the likeliest fall, and the standard error of their logarithm.

        NaN where there are too few trials. A reference that included a fall would hide it.
        """
        weight = is_healthy / np.maximum(self.ratio, 1)
        sums = [
            ((self.misses - self.hits * self.extra) * weight).cumsum(axis=-1),
            (self.hits * self.ratio * self.cycles * weight).cumsum(axis=-1),
            (self.misses * weight).cumsum(axis=-1),
            (self.hits * is_healthy).cumsum(axis=-1),
        ]
        odds, variance = _odds(*sums)
        later_odds, later_variance = _odds(*(each[:, -1:] - each for each in sums))
        has_enough = (sums[2] + sums[3] >= MIN_TRIALS) & (sums[1] + sums[2] >= MIN_TRIALS / 10)
        falls = np.log(later_odds / odds) / np.sqrt(variance + later_variance) * has_enough
        falls *= sums[2][:, -1:] - sums[2] >= 3
        last = np.where(falls.max(axis=-1) > 2, falls.argmax(axis=-1), -1)
        rows = np.arange(len(last))
        error = np.sqrt(variance[rows, last] * self._dispersion[:, -1])
        return np.where(has_enough[:, -1], odds[rows, last], np.nan), error

    @cached_property
    def _dispersion(self) -> Floats:
        """How many trials it takes to carry the evidence of one, for a fall from each start.

        Bursts and daily cycles make neighbouring cohorts differ by more than chance. A test over a
        stretch of time is slowed by what cohorts up to that long have shown.
        """
        hits, misses, ratio, extra = (
            np.stack([each[:, :-1], each[:, 1:]])
            for each in (self.hits, self.misses, self.ratio * self.cycles, self.extra)
        )
        trials = hits + misses
        shared = share((misses - hits * extra).sum(axis=0), (hits * ratio).sum(axis=0))
        odds = ratio * shared.clip(min=0) + extra
        chance = odds / (1 + odds)
        residuals, variances = misses - trials * chance, trials * chance * (1 - chance)
        is_pair = (variances > 0).all(axis=0) & (variances.sum(axis=0) > 0.5)
        gaps = share((residuals[1] - residuals[0]) ** 2 / 4, _harmonic(variances)) * is_pair
        is_small = trials.max(axis=0) <= SMALL_COHORT
        bursts, pairs = _trimmed_mean(gaps, is_pair & is_small)
        dispersion = np.ones_like(self.hits) * (bursts / (1 + 2 * np.sqrt(2 / pairs)))[:, None]
        for length in np.unique(self.lengths[1:]):
            level = self.lengths[1:] == length
            found = _trimmed_mean(gaps[:, level], (is_pair & ~is_small)[:, level])[0]
            found = np.where(found > CLEAR_DISPERSION, found, 1)[:, None]
            is_slowed = (self.ages >= length) | (length == self.lengths[-1])
            dispersion[:, is_slowed] = np.maximum(dispersion[:, is_slowed], found)
        return np.asarray(dispersion.clip(min=self.clumping))


def worse_odds(odds: Floats) -> list[Floats]:
    return [odds * np.exp(shift) for shift in SHIFTS]


def _from_each_start(values: Floats) -> Floats:
    return values[:, ::-1].cumsum(axis=-1)[:, ::-1]


def _odds(excess: Floats, exposure: Floats, misses: Floats, hits: Floats) -> tuple[Floats, Floats]:
    """The odds and their log's variance. Half a hit and half a miss more keep both finite."""
    odds = (excess.clip(min=0) + 0.5) / (exposure.clip(min=0) + 0.5)
    return odds, 1 / (misses.clip(min=0) + 0.5) + 1 / (hits.clip(min=0) + 0.5)


def _harmonic(variances: Floats) -> Floats:
    return share(variances.prod(axis=0), variances.sum(axis=0))


def _trimmed_mean(gaps: Floats, is_counted: Mask) -> tuple[Floats, Floats]:
    """The mean gap, which is 1 by chance, and how many there are.

    The two largest are left out, as a real fall makes those.
    """
    pairs = is_counted.sum(axis=-1)
    kept = np.sort(gaps * is_counted, axis=-1)[:, :-2].sum(axis=-1)
    # The two largest of n chi-squared values come to about 4 ln n - 3.
    by_chance = pairs - (4 * np.log(pairs.clip(min=6)) - 3)
    return np.where(pairs >= 6, kept / by_chance.clip(min=1), 1), pairs.clip(min=1)
