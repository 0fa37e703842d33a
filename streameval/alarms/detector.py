"""A sequential test for a fall in the share of hits: a mixture of Shiryaev-Roberts statistics.

Time is counted in trials, each a hit or a miss. docs/alarm.md gives the method.
"""

from __future__ import annotations

from math import exp, log, nan, sqrt
from typing import Any

from streameval.runtime.arrays import fill, to_bytes, zeros

# How far each alternative raises the log odds of a miss.
SHIFTS = tuple(0.35 * 1.6**k for k in range(6))
DEFAULT_ODDS_TOLERANCE = 1.2
LOWEST_RATE = 1e-9
SUSPICION = 1000  # evidence that a steady hit rate seldom reaches


class Detector:
    """Opens when the hit rate has fallen below the reference, and closes when it is back."""

    def __init__(self, reference: float | None, tolerance: float | None, run_length: float) -> None:
        self.tolerance = tolerance
        self.run_length = run_length
        self.openings = 0
        self.just_missed = False
        self.statistics = zeros(6, "d")
        self.factors = zeros(12, "d")  # by which a miss, and then a hit, multiplies each statistic
        self.forget()
        if reference is not None:
            self.learning = False
            self.reference = reference
            self._tune()

    def forget(self) -> None:
        """Close, and learn the reference afresh."""
        self.is_open = False
        self.learning = True
        self.reference = nan
        self.recovery = 0.0
        self.blocks = self.misses = self.repeats = self.squared_steps = self.previous_misses = 0
        self._start_block()
        self._restart()

    def observe(self, hit: bool) -> bool:
        """Take one trial, and say whether that opened or closed the alarm."""
        if self.is_open:  # nothing is learnt meanwhile, or the outage would become the norm
            self.recovery = (self.recovery + 1) * (self.recovery_hit if hit else self.recovery_miss)
            self.is_open = self.recovery < 100_000
            return not self.is_open
        if self.blocks or not self.learning:
            evidence = 0.0
            for k in range(6):
                self.statistics[k] = (self.statistics[k] + 1) * self.factors[6 * hit + k]
                evidence += self.statistics[k]
            if evidence >= self.limit:
                self._open()
                return True
        self.block_misses += not hit
        self.block_repeats += self.just_missed and not hit
        self.just_missed = not hit
        self.block_size += 1
        if self.block_size == 100:
            self._end_block()
        return False

    def _open(self) -> None:
        self.is_open = True
        self.openings += 1
        self.recovery = 0.0
        self._start_block()  # the one under way belongs to the outage
        self._restart()

    def _start_block(self) -> None:
        self.block_size = self.block_misses = self.block_repeats = 0
        self.just_missed = False

    def _restart(self) -> None:
        for k in range(6):
            self.statistics[k] = 0.0

    def _end_block(self) -> None:
        if self.blocks:
            step = self.block_misses - self.previous_misses
            self.squared_steps += step * step
        self.blocks += 1
        self.misses += self.block_misses
        self.repeats += self.block_repeats
        self.previous_misses = self.block_misses
        self._start_block()
        if self.learning and not self._should_hold_reference():
            self.reference = (100 * self.blocks - self.misses + 0.5) / (100 * self.blocks + 1)
        self._tune()

    def _should_hold_reference(self) -> bool:
        """A reference that followed a fall would hide it. Holding one that may be too high by luck
        would raise false alarms, unless the tolerance covers its error."""
        evidence = 0.0
        for k in range(6):
            evidence += self.statistics[k]
        if evidence < SUSPICION:
            return False
        lowest = _lower_bound(self.reference, 100 * self.blocks / self._dispersion(), 2)
        return lowest >= self._acceptable(self.reference)

    def _dispersion(self) -> float:
        """How many outcomes it takes to carry the evidence of one, when misses come in clumps."""
        seen, steps = 100.0 * self.blocks, self.blocks - 1
        if not 0 < self.misses < seen:
            return 1.0
        miss_rate = self.misses / seen
        # Misses that follow misses show short clumps at once. Long ones take several blocks.
        correlation = (self.repeats / (miss_rate * seen) - miss_rate) / (1 - miss_rate)
        correlation = min(max(correlation - 2 / sqrt(seen), 0.0), 0.9)
        dispersion = (1 + correlation) / (1 - correlation)
        if steps < 4:
            return dispersion
        excess = self.squared_steps / (200.0 * steps * miss_rate * (1 - miss_rate))
        return max(dispersion, 1 + 2 * (excess - 1 - sqrt(3.0 / steps)))

    def _tune(self) -> None:
        reference = self.reference
        null = self._acceptable(reference)
        dispersion = self._dispersion()
        self.limit = 0.0
        for k in range(6):
            fallen = _with_worse_odds(null, exp(SHIFTS[k]))
            gain, loss = log((1 - fallen) / (1 - null)), log(null / fallen)
            self.factors[k] = exp(gain / dispersion)
            self.factors[6 + k] = exp(-loss / dispersion)
            # The statistic overshoots its limit, so the limit can sit below the run length.
            drifts = (null * loss - (1 - null) * gain) / ((1 - fallen) * gain - fallen * loss)
            self.limit += self.run_length * drifts * 2 * (loss - 1 + exp(-loss)) / (loss * loss)
        if self.learning:
            # A young reference may be a lucky one, and the rate would never get back to that.
            reference = _lower_bound(reference, 100 * self.blocks / dispersion, 6.0 / self.blocks)
        degraded = _with_worse_odds(self._acceptable(reference), exp(SHIFTS[0]))
        self.recovery_hit = exp(log(reference / degraded) / dispersion)
        self.recovery_miss = exp(log((1 - reference) / (1 - degraded)) / dispersion)

    def _acceptable(self, rate: float) -> float:
        if self.tolerance is None:
            return _with_worse_odds(rate, DEFAULT_ODDS_TOLERANCE)
        return max(rate - self.tolerance, LOWEST_RATE)

    def dump(self) -> dict[str, Any]:
        return {
            "statistics": to_bytes(self.statistics),
            "alarm": [self.is_open, self.openings, self.recovery],
            "reference": None if self.learning and not self.blocks else self.reference,
            "learning": self.learning,
            "history": [self.blocks, self.misses, self.squared_steps, self.previous_misses],
            "block": [self.block_size, self.block_misses],
            "repeats": [self.repeats, self.block_repeats, self.just_missed],
        }

    def restore(self, state: dict[str, Any]) -> None:
        fill(self.statistics, state["statistics"])
        self.is_open, self.openings, self.recovery = state["alarm"]
        self.learning = state["learning"]
        self.blocks, self.misses, self.squared_steps, self.previous_misses = state["history"]
        self.block_size, self.block_misses = state["block"]
        self.repeats, self.block_repeats, self.just_missed = state["repeats"]
        self.reference = nan
        if state["reference"] is not None:
            self.reference = state["reference"]
            self._tune()


def _with_worse_odds(rate: float, factor: float) -> float:
    return rate / (rate + (1 - rate) * factor)


def _lower_bound(rate: float, n: float, z: float) -> float:
    """The low end of the Wilson interval that is `z` standard errors wide on each side."""
    spread = z * sqrt(rate * (1 - rate) / n + z * z / (4 * n * n))
    return (rate + z * z / (2 * n) - spread) / (1 + z * z / n)
