"""The fair sample that a full join keeps under `feedback`.

Each id has a rank, from a hash: one id in 2 ** k has a rank of k or more. The join keeps the ids
whose rank reaches its level. So an id that is still there stands for 2 ** (the highest level since
it came) ids, whatever its label and however late that is.
"""

from __future__ import annotations

from streameval import codes
from streameval.runtime.arrays import small_zeros

_MASK, _STEP, _FIRST_MIX, _SECOND_MIX = 0xFFFFFFFF, 0x9E3779B1, 0x85EBCA6B, 0xC2B2AE35


def rank_of(id_text: str) -> int:
    """All that share a store must rank alike, so this is part of the stored format."""
    bits = 1
    for character in id_text:
        bits = (bits * _STEP + ord(character)) & _MASK
    # Without mixing, the ranks of consecutive ids would follow a pattern.
    bits = (bits ^ bits >> 16) * _FIRST_MIX & _MASK
    bits = (bits ^ bits >> 13) * _SECOND_MIX & _MASK
    bits ^= bits >> 16
    rank = 0
    while bits & 1 and rank < codes.MAX_LEVEL - 1:
        bits >>= 1
        rank += 1
    return rank


class Sample:
    """The level, its history, and how many entries of each state and rank are in the sample.

    An era ends whenever the level falls. An entry remembers its era, which gives its weight.
    """

    def __init__(self) -> None:
        self.level = 0
        self.era = 0
        self.highest = small_zeros(codes.ERAS)  # the highest level since each era began
        self.waiting = small_zeros(3 * codes.MAX_LEVEL)  # by state, and then by rank
        self.predictions = self.labels = 0  # the totals of `waiting`
        self.peak = 0  # the most that either has been since `lower` last ran
        self.lower_at = 0.0
        self.settled_at = -1e11  # until then, labels may come for ids that the last era left out

    def includes(self, rank: int, era: int) -> bool:
        """Whether an id that came in that era is in the sample."""
        level: int = self.highest[era]
        return rank >= level

    def count(self, state: int, rank: int, change: int) -> None:
        self.waiting[state * codes.MAX_LEVEL + rank] += change
        if state == codes.EARLY:
            self.labels += change
        else:
            self.predictions += change
        self.peak = max(self.peak, self.predictions, self.labels)

    def era_of_label(self, now: float) -> int:
        """The era by whose level a label without a prediction is kept or left out."""
        return (self.era + codes.ERAS - 1) % codes.ERAS if now < self.settled_at else self.era

    def rise(self, lower_at: float) -> list[int]:
        """Leave out the lowest rank. Returns how many entries of each state had it."""
        dropped = [self.waiting[state * codes.MAX_LEVEL + self.level] for state in range(3)]
        for state in range(3):
            self.count(state, self.level, -dropped[state])
        self.level += 1
        for era in range(codes.ERAS):
            self.highest[era] = max(self.highest[era], self.level)
        self.lower_at = lower_at
        return dropped

    def lower(self, now: float, timeout: float, max_pending: int) -> None:
        """Lower the level as far as there has been room for since the last call."""
        was_silent = now >= self.lower_at + timeout
        level, needed = self.level, 0 if was_silent else self.peak
        while level and 2 * needed <= max_pending:
            level, needed = level - 1, 2 * needed
        self.peak = max(self.predictions, self.labels)
        if level == self.level:
            self.lower_at = now + timeout / 4
        else:
            self.era = (self.era + 1) % codes.ERAS
            self.level = self.highest[self.era] = level
            # The queues take a timeout to fill to their new size.
            self.lower_at = self.settled_at = now + timeout
