"""When a fall began, and the hits and misses on each side of that moment, in fixed memory.

Three marks trail the stream, for a slight, a clear and a steep fall. Each stays at the earliest
miss since which the share of misses has been above its own threshold. When the alarm opens, the
mark that explains the trials best is taken as the start. Until it closes, the first mark looks
for the end in the same way.
"""

from __future__ import annotations

import math
from array import array
from typing import Any

from streameval.alarms.falls import Split
from streameval.alarms.tolerance import with_worse_odds
from streameval.runtime.arrays import floats_of


class Onset:
    """The marks of one detector. Its counts leave out the falls that have ended."""

    def __init__(self) -> None:
        self.trials = self.misses = 0
        self.thresholds = [1.0] * 3
        self.mark_trials = [0] * 3  # the counts as they stood at each mark
        self.mark_misses = [0] * 3
        self.mark_times = [math.nan] * 3
        # Of the latest fall. Each pair is misses, then hits.
        self.since = self.opened_at = self.reference = math.nan
        self.before = [0] * 2
        self.after = [0] * 2

    def tune(self, acceptable: float) -> None:
        self.thresholds[0] = 1 - with_worse_odds(acceptable, 1.1)
        self.thresholds[1] = 1 - with_worse_odds(acceptable, 1.6)
        self.thresholds[2] = 1 - with_worse_odds(acceptable, 3.5)

    def consider_start(self, time: float) -> None:
        """Move the marks that no fall follows. Call it before counting a miss after a hit."""
        for k in range(3):
            trials = self.trials - self.mark_trials[k]
            if self.misses - self.mark_misses[k] <= trials * self.thresholds[k]:
                self._move(k, time)

    def consider_end(self, time: float) -> None:
        """Move the mark of an open fall's end. Call it before counting a hit after a miss."""
        trials, misses = self.trials - self.mark_trials[0], self.misses - self.mark_misses[0]
        # Halfway from the reference to the fall as it has been so far
        fall_trials = self.mark_trials[0] - self.before[0] - self.before[1]
        fallen = (self.mark_misses[0] - self.before[0]) / max(fall_trials, 1)
        if misses >= trials * (1 - self.reference + fallen) / 2:
            self._move(0, time)

    def _move(self, k: int, time: float) -> None:
        self.mark_trials[k], self.mark_misses[k] = self.trials, self.misses
        self.mark_times[k] = time

    def likeliest_mark(self, acceptable: float) -> int:
        scores = [
            _log_likelihood_ratio(
                self.trials - self.mark_trials[k], self.misses - self.mark_misses[k], acceptable
            )
            for k in range(3)
        ]
        return scores.index(max(scores))

    def open(self, mark: int, reference: float, time: float) -> None:
        self.since, self.opened_at, self.reference = self.mark_times[mark], time, reference
        self.before = [self.mark_misses[mark], self.mark_trials[mark] - self.mark_misses[mark]]
        self._move_all(time)

    def close(self, time: float) -> None:
        misses, hits = self.mark_misses[0], self.mark_trials[0] - self.mark_misses[0]
        self.after = [misses - self.before[0], hits - self.before[1]]
        self.trials -= self.after[0] + self.after[1]
        self.misses -= self.after[0]
        self._move_all(time)

    def forget(self, is_open: bool) -> None:
        """Count afresh, and keep the latest fall."""
        if is_open:
            self.after = [self.misses - self.before[0], self.trials - self.misses - self.before[1]]
        self.trials = self.misses = 0
        self.thresholds = [1.0] * 3
        self._move_all(math.nan)

    def _move_all(self, time: float) -> None:
        for k in range(3):
            self._move(k, time)

    def split(self, is_open: bool) -> Split:
        misses, hits = self.after[0], self.after[1]
        if is_open:
            misses, hits = self.misses - self.before[0], self.trials - self.misses - self.before[1]
        return Split(self.before[1], self.before[0], hits, misses)

    def dump(self) -> list[Any]:
        times = array("d", [self.since, self.opened_at, self.reference, *list(self.mark_times)])
        marks = list(self.mark_trials), list(self.mark_misses)
        fall = list(self.before), list(self.after)
        return [self.trials, self.misses, *marks, *fall, times.tobytes()]

    def restore(self, state: list[Any]) -> None:
        self.trials, self.misses, mark_trials, mark_misses, before, after, stored = state
        self.mark_trials = mark_trials
        self.mark_misses = mark_misses
        self.before = before
        self.after = after
        times = floats_of(stored, 6)
        self.since, self.opened_at, self.reference = times[:3]
        self.mark_times = times[3:]


class Tally:
    """One slice's part of the trials that an `Onset` has counted. Each pair is misses, then hits.

    It learns that a mark has moved only at its own next trial, so a move costs nothing per slice.
    """

    def __init__(self) -> None:
        self.counts = [0.0] * 2
        self.at_marks = [0.0] * 6
        self.seen = 0  # the onset's trials, as of this slice's latest
        self.before = [0.0] * 2
        self.after = [0.0] * 2

    def add(self, onset: Onset, hit: bool) -> None:
        """Count the trial that the onset has just counted."""
        self._catch_up(onset)
        self.counts[hit] += 1
        self.seen = onset.trials

    def add_share(
        self, onset: Onset, trials: int, misses: int, of_misses: float, of_hits: float
    ) -> None:
        """Count a share of what the onset has counted since it stood at `trials` and `misses`."""
        self._catch_up(onset)
        hits = trials - misses
        for k in range(3):
            if onset.mark_trials[k] > trials:
                mark_hits = onset.mark_trials[k] - onset.mark_misses[k]
                self.at_marks[2 * k] += of_misses * (onset.mark_misses[k] - misses)
                self.at_marks[2 * k + 1] += of_hits * (mark_hits - hits)
        self.counts[0] += of_misses * (onset.misses - misses)
        self.counts[1] += of_hits * (onset.trials - onset.misses - hits)
        self.seen = onset.trials

    def _catch_up(self, onset: Onset) -> None:
        for k in range(3):
            if self.seen <= onset.mark_trials[k]:
                self.at_marks[2 * k], self.at_marks[2 * k + 1] = self.counts[0], self.counts[1]

    def open(self, onset: Onset, mark: int) -> None:
        """Note the counts at the fall's start. This and `close` go before the onset's own."""
        self._catch_up(onset)
        self.before = [self.at_marks[2 * mark], self.at_marks[2 * mark + 1]]

    def close(self, onset: Onset) -> None:
        self._catch_up(onset)
        for hit in range(2):
            self.after[hit] = self.at_marks[hit] - self.before[hit]
            self.counts[hit] -= self.after[hit]
        self.seen = 0

    def forget(self, is_open: bool) -> None:
        if is_open:
            self.after = [self.counts[0] - self.before[0], self.counts[1] - self.before[1]]
        self.counts = [0.0] * 2
        self.seen = 0

    def split(self, is_open: bool) -> Split:
        misses, hits = self.after[0], self.after[1]
        if is_open:
            misses, hits = self.counts[0] - self.before[0], self.counts[1] - self.before[1]
        return Split(self.before[1], self.before[0], hits, misses)

    def dump(self) -> list[float]:
        fall = list(self.before) + list(self.after)
        return [self.seen, *list(self.counts), *list(self.at_marks), *fall]

    def restore(self, state: list[float]) -> None:
        self.seen = int(state[0])
        self.counts = state[1:3]
        self.at_marks = state[3:9]
        self.before = state[9:11]
        self.after = state[11:13]


def _log_likelihood_ratio(trials: int, misses: int, rate: float) -> float:
    """How much better their own share of hits explains some trials than a higher `rate` does."""
    hits = trials - misses
    if hits >= rate * trials:
        return 0.0
    of_misses = misses * math.log(misses / (trials * (1 - rate)))
    return of_misses + (hits * math.log(hits / (trials * rate)) if hits else 0.0)
