"""A sequential test for a fall in the share of hits: a mixture of Shiryaev-Roberts statistics.

Time is counted in trials, each a hit or a miss. docs/internals/alarm.md gives the method.
"""

from __future__ import annotations

import math
from array import array
from math import nan
from typing import Any

from streameval.alarms.cycles import Cycles
from streameval.alarms.onset import Onset
from streameval.alarms.tolerance import Tolerance, lower_bound, with_worse_odds
from streameval.runtime.arrays import floats_of

# How far each alternative raises the log odds of a miss, and the odds themselves.
SHIFTS = [0.25 * 1.71**k for k in range(6)]
ODDS = [math.exp(0.25 * 1.71**k) for k in range(6)]
CLOSING_ODDS = math.exp(0.35)  # against the mildest alternative, closing would take twice as long
SUSPICION = 1000.0  # evidence that a steady hit rate seldom reaches
# The default tolerance covers the error of a learnt reference, so it can stop learning sooner.
DOUBT = 300.0  # the evidence at which it does; any later, and a young one has learnt the fall
LUCK = 2.0  # the standard errors covered; with fewer, lucky starts page


class Detector:
    """Opens when the hit rate has fallen below the reference, and closes when it is back.

    When `observe` returns True, the caller must call `onset.open` or `onset.close`.
    """

    def __init__(
        self, reference: float | None, tolerance: Tolerance, run_length: float, cyclic: bool
    ) -> None:
        self.tolerance = tolerance
        self.run_length = run_length
        self.cycles = Cycles() if cyclic else None
        self.onset = Onset()
        self.openings = 0
        self.is_open = self.just_missed = False
        self.factors = [0.0] * 12  # by which a miss, and then a hit, multiplies each statistic
        self.forget(reference)

    def forget(self, reference: float | None) -> None:
        """Close, and start from a reference, or else learn one afresh."""
        self.onset.forget(self.is_open)
        if self.cycles is not None:
            self.cycles = Cycles()
        self.is_open = False
        self.learning = reference is None
        self.reference = nan if reference is None else reference
        self.learnt_from = 0
        self.recovery = self.acceptable = self.dispersion = 0.0
        self.blocks = self.misses = self.repeats = self.squared_steps = self.previous_misses = 0
        self._start_block()
        self.statistics = [0.0] * 6
        if reference is not None:
            self._tune()

    def adapt(self, should_learn: bool) -> None:
        """Make the state of a detector with other settings fit this one's."""
        if self.is_open:  # even a given reference stays, since only the outage could be learnt
            split = self.onset.split(True)
            if split.hits_after > self.acceptable * (split.hits_after + split.misses_after):
                self.recovery = 1e100  # the fall is tolerated now, so the next trial closes it
        elif should_learn and not self.learning and self.blocks:
            self.learning = True
            self._learn_from(100 * self.blocks, self.misses)
            self._tune()
        elif should_learn and not self.learning:
            self.forget(None)

    def observe(self, hit: bool, time: float) -> bool:
        """Take one trial, and say whether that opened or closed the alarm."""
        if self.is_open:
            return self._observe_open(hit, time)
        miss = not hit
        if miss > self.just_missed:
            self.onset.consider_start(time)
        self.onset.trials += 1
        self.onset.misses += miss
        self.block_misses += miss
        self.block_repeats += self.just_missed & miss
        self.just_missed = miss
        self.block_size += 1
        if self.blocks or not self.learning:
            evidence = 0.0
            for k in range(6):
                self.statistics[k] = (self.statistics[k] + 1) * self.factors[6 * hit + k]
                evidence += self.statistics[k]
            if evidence >= self.limit:
                self._open()
                return True
        if self.block_size == 100:
            self._end_block(time)
        return False

    def observe_until_change(
        self, rows: Any, hits: Any, start: int, stop: int, times: Any, time: float
    ) -> int:
        """Take trials from `Rule.select`. Gives the one that made a change, or else `stop`."""
        for trial in range(start, stop):
            if self.observe(hits[trial], time if times is None else times[rows[trial]]):
                return trial
        return stop

    def _observe_open(self, hit: bool, time: float) -> bool:
        """Test for a recovery. The reference learns nothing, or the outage would be the norm."""
        if hit and self.just_missed:
            self.onset.consider_end(time)
        self.just_missed = not hit
        self.onset.trials += 1
        self.onset.misses += not hit
        self._count_for_cycles(1, not hit, time)
        self.recovery = (self.recovery + 1) * (self.recovery_hit if hit else self.recovery_miss)
        self.is_open = self.recovery < 100_000
        if not self.is_open:
            self.just_missed = False
            self._tune()
        return not self.is_open

    def _open(self) -> None:
        if self.learning and self.tolerance.is_default:
            self._learn_up_to_mark()
            self.misses = round(100 * self.blocks * (1 - self.reference))  # without the fall's
        if self.cycles is not None:
            self.cycles.trials += self.block_size
            self.cycles.misses += self.block_misses
        self.is_open = True
        self.openings += 1
        self.recovery = 0.0
        self._start_block()  # the one under way belongs to the outage
        self.statistics = [0.0] * 6
        self._tune()

    def _start_block(self) -> None:
        self.block_size = self.block_misses = self.block_repeats = 0
        self.just_missed = False

    def _end_block(self, time: float) -> None:
        if self.blocks:
            step = self.block_misses - self.previous_misses
            self.squared_steps += step * step
        self.blocks += 1
        self.misses += self.block_misses
        self.repeats += self.block_repeats
        self.previous_misses = self.block_misses
        self._start_block()
        if self.learning:
            self._learn()
        self._count_for_cycles(100, self.previous_misses, time)
        self._tune()

    def _count_for_cycles(self, trials: int, misses: int, time: float) -> None:
        if self.cycles is not None:
            self.cycles.trials += trials
            self.cycles.misses += misses
            if self.cycles.is_due(time):
                self.cycles.advance(time, self.reference, self._dispersion())

    def _learn(self) -> None:
        """Update the reference, unless a fall may be under way, which it would then hide.

        Holding one that is too high by luck would raise false alarms, unless the tolerance covers
        its error, as the default does.
        """
        evidence = 0.0
        for k in range(6):
            evidence += self.statistics[k]
        if self.tolerance.is_default and evidence >= DOUBT:
            self._learn_up_to_mark()
        elif evidence < SUSPICION or not self._is_known_within_tolerance():
            self._learn_from(100 * self.blocks, self.misses)

    def _is_known_within_tolerance(self) -> bool:
        lowest = lower_bound(self.reference, 100 * self.blocks / self._dispersion(), 2)
        return lowest >= self.tolerance.acceptable(self.reference)

    def _learn_up_to_mark(self) -> None:
        """Leave out all that has come since the earliest likely start of a fall."""
        trials = 100 * self.blocks + self.block_size - self.onset.trials + self.onset.mark_trials[0]
        misses = self.misses + self.block_misses - self.onset.misses + self.onset.mark_misses[0]
        if trials >= 100 and 0 <= misses <= trials:
            self._learn_from(trials, misses)

    def _learn_from(self, trials: int, misses: int) -> None:
        self.reference = (trials - misses + 0.5) / (trials + 1)
        self.learnt_from = trials

    def _dispersion(self) -> float:
        """How many outcomes it takes to carry the evidence of one, when misses come in clumps."""
        seen, steps = 100.0 * self.blocks, self.blocks - 1
        if not 0 < self.misses < seen:
            return 1.0
        miss_rate = self.misses / seen
        # Misses that follow misses show short clumps at once. Long ones take several blocks.
        correlation = (self.repeats / (miss_rate * seen) - miss_rate) / (1 - miss_rate)
        correlation = min(max(correlation - 2 / math.sqrt(seen), 0.0), 0.9)
        dispersion = (1 + correlation) / (1 - correlation)
        if steps < 4:
            return dispersion
        excess = self.squared_steps / (200.0 * steps * miss_rate * (1 - miss_rate))
        # The default tolerance absorbs slight clumps, so it awaits clear ones.
        errors = 3.0 if self.tolerance.is_default else 1.0
        return max(dispersion, 1 + 2 * (excess - 1 - errors * math.sqrt(3.0 / steps)))

    def _tune(self) -> None:
        dispersion = self._dispersion()
        expected = self.reference
        if self.cycles is not None:
            expected = min(expected, self.cycles.level)
        acceptable = self.tolerance.acceptable(expected)
        if self.learning and self.tolerance.is_default:
            unlucky = lower_bound(self.reference, self.learnt_from / dispersion, LUCK)
            acceptable = min(acceptable, unlucky)
        if acceptable != self.acceptable or dispersion != self.dispersion:
            self.acceptable, self.dispersion = acceptable, dispersion
            self._tune_opening(acceptable, dispersion)
        if self.is_open:
            self._tune_closing(self.reference, dispersion)

    def _tune_opening(self, null: float, dispersion: float) -> None:
        self.onset.tune(null)
        self.limit = 0.0
        for k in range(6):
            ratio = 1 / (null + (1 - null) * ODDS[k])
            fallen, loss = null * ratio, -math.log(ratio)
            gain = SHIFTS[k] - loss
            if dispersion == 1:
                self.factors[k], self.factors[6 + k] = ratio * ODDS[k], ratio
            else:
                self.factors[k] = math.exp(gain / dispersion)
                self.factors[6 + k] = math.exp(-loss / dispersion)
            # The statistic overshoots its limit, so the limit can sit below the run length.
            drifts = (null * loss - (1 - null) * gain) / ((1 - fallen) * gain - fallen * loss)
            overshoot = 2 * (loss - 1 + ratio) / (loss * loss) if loss > 1e-5 else 1.0
            self.limit += self.run_length * drifts * overshoot

    def _tune_closing(self, reference: float, dispersion: float) -> None:
        if self.learning:
            # A young reference may be a lucky one, and the rate would never get back to that.
            reference = lower_bound(reference, 100 * self.blocks / dispersion, 6.0 / self.blocks)
        degraded = with_worse_odds(self.tolerance.acceptable(reference), CLOSING_ODDS)
        self.recovery_hit = math.exp(math.log(reference / degraded) / dispersion)
        self.recovery_miss = math.exp(math.log((1 - reference) / (1 - degraded)) / dispersion)

    def dump(self) -> dict[str, Any]:
        state = {
            "statistics": array("d", list(self.statistics)).tobytes(),
            "alarm": [self.is_open, self.openings, self.recovery],
            "reference": None if self.learning and not self.blocks else self.reference,
            "learning": self.learning,
            "history": [self.blocks, self.misses, self.squared_steps, self.previous_misses],
            "block": [self.block_size, self.block_misses],
            "repeats": [self.repeats, self.block_repeats, self.just_missed],
            # The rest is optional: 0.1.0 neither writes it nor keeps it.
            "learnt_from": self.learnt_from,
            "onset": self.onset.dump(),
        }
        if self.cycles is not None:
            state["cycles"] = self.cycles.dump()
        return state

    def restore(self, state: dict[str, Any]) -> None:
        self.statistics = floats_of(state["statistics"], 6)
        self.is_open, self.openings, self.recovery = state["alarm"]
        self.learning = state["learning"]
        self.blocks, self.misses, self.squared_steps, self.previous_misses = state["history"]
        self.block_size, self.block_misses = state["block"]
        self.repeats, self.block_repeats, self.just_missed = state["repeats"]
        self.reference = nan if state["reference"] is None else state["reference"]
        self.learnt_from = state.get("learnt_from", 100 * self.blocks)
        if "onset" in state:
            self.onset.restore(state["onset"])
        elif self.is_open:
            self.onset.reference = self.reference
        if self.cycles is not None and "cycles" in state:
            self.cycles.restore(state["cycles"])
        self.acceptable = 0.0
        self.onset.tune(0.0)
        if state["reference"] is not None:
            self._tune()
