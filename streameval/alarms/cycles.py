"""What a figure was at this hour on earlier days and in earlier weeks."""

from __future__ import annotations

import math
from array import array
from bisect import bisect_left
from typing import Any

from streameval.alarms.tolerance import with_worse_odds

HOUR = 3_600.0
DAY = 24 * HOUR
WEEK = 7 * DAY
MAX_READINGS = 540  # three weeks and a day and a half, at one an hour
TRIALS_PER_READING = 200  # at least, so that a quiet slice keeps few
TRIALS_PER_LEVEL = 1_200  # the hours around a moment are widened until they hold this many
# A dip is an outage, and no cycle, if it multiplies the odds of a miss by more than these:
DEEPEST_DIP = 2.0  # against the day or week around it
DEEPEST_FALL = 4.0  # against the reference
STANDARD_ERRORS = 3.0


class Cycles:
    """Hourly readings of running counts. `level` is the figure of a recurring dip, or else 1."""

    def __init__(self) -> None:
        self.trials = self.misses = 0
        self.level = 1.0
        self.judged_at = -math.inf
        self.times = array("d")
        self.trials_at = array("d")
        self.misses_at = array("d")

    def is_due(self, time: float) -> bool:
        return abs(time - self.judged_at) >= HOUR

    def advance(self, time: float, reference: float, dispersion: float) -> None:
        """Take a reading, and judge the coming hour."""
        self.judged_at = time
        self._take_reading(time)
        lowest = with_worse_odds(reference, DEEPEST_FALL)
        self.level = min(
            self._recurring_dip(time, DAY, 7, lowest, dispersion),
            self._recurring_dip(time, WEEK, 3, lowest, dispersion),
        )

    def _take_reading(self, time: float) -> None:
        last = len(self.times) - 1
        if last >= 0 and time < self.times[last] - 3 * WEEK:  # a clock was far ahead
            self._drop_readings(last + 1)
        elif last >= 0 and (
            time < self.times[last] + HOUR
            or self.trials < self.trials_at[last] + TRIALS_PER_READING
        ):
            return
        self.times.append(time)
        self.trials_at.append(self.trials)
        self.misses_at.append(self.misses)
        self._drop_readings(
            max(len(self.times) - MAX_READINGS, bisect_left(self.times, time - 4 * WEEK))
        )

    def _drop_readings(self, count: int) -> None:
        del self.times[:count], self.trials_at[:count], self.misses_at[:count]

    def _recurring_dip(
        self, time: float, period: float, periods: int, lowest: float, dispersion: float
    ) -> float:
        """The level of a dip that most of the earlier periods had at this moment, or else 1."""
        levels, depths = [], []
        for back in range(1, periods + 1):
            then, reach = time - back * period, 1.5 * HOUR
            if then + reach < self.times[0]:
                break
            first, last = self._reading(then - reach), self._reading(then + reach)
            while self._trials(first, last) < TRIALS_PER_LEVEL and reach < period / 8:
                reach *= 1.5
                first, last = self._reading(then - reach), self._reading(then + reach)
            start, end = self._reading(then - period / 2), self._reading(then + period / 2)
            trials, all_trials = self._trials(first, last), self._trials(start, end)
            if 0 < trials < all_trials:
                level = 1 - self._misses(first, last) / trials
                usual = self._rate(start, end)
                is_outage = level < max(lowest, with_worse_odds(usual, DEEPEST_DIP))
                levels.append(1.0 if is_outage else level)
                # On the slopes of a cycle, the hour is average for its day but low for one half.
                depth = max(
                    self._depth(first, last, start, end),
                    self._depth(first, last, start, last),
                    self._depth(first, last, first, end),
                )
                depths.append(depth / math.sqrt(dispersion))
        count = len(levels)
        if not count or sorted(depths)[(count - 1) // 2] * math.sqrt(count) < STANDARD_ERRORS:
            return 1.0
        return sorted(levels)[count // 2]

    def _depth(self, first: int, last: int, start: int, end: int) -> float:
        """By how many standard errors some readings lie below a stretch that holds them."""
        trials, all_trials = self._trials(first, last), self._trials(start, end)
        if all_trials <= trials:
            return 0.0
        usual = self._rate(start, end)
        variance = usual * (1 - usual) * (1 / trials - 1 / all_trials)
        return (usual - 1 + self._misses(first, last) / trials) / math.sqrt(variance)

    def _rate(self, first: int, last: int) -> float:
        return 1 - (self._misses(first, last) + 0.5) / (self._trials(first, last) + 1)

    def _reading(self, time: float) -> int:
        """The first reading from this time on, or else the last."""
        return min(bisect_left(self.times, time), len(self.times) - 1)

    def _trials(self, first: int, last: int) -> float:
        return self.trials_at[last] - self.trials_at[first]

    def _misses(self, first: int, last: int) -> float:
        return self.misses_at[last] - self.misses_at[first]

    def dump(self) -> list[Any]:
        judged_at = None if self.judged_at == -math.inf else self.judged_at
        readings = self.times.tobytes(), self.trials_at.tobytes(), self.misses_at.tobytes()
        return [self.trials, self.misses, self.level, judged_at, *readings]

    def restore(self, state: list[Any]) -> None:
        self.trials, self.misses, self.level, judged_at = state[:4]
        self.judged_at = -math.inf if judged_at is None else judged_at
        self.times, self.trials_at, self.misses_at = [array("d", each) for each in state[4:]]
        if not len(self.times) == len(self.trials_at) == len(self.misses_at):
            raise ValueError("the alarm's hourly readings differ in length")
