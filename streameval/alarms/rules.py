"""What an alarm watches: a rule turns each event into a hit, a miss or nothing."""

from __future__ import annotations

from typing import Any

from streameval import codes


class Rule:
    """A figure is the share of hits among the trials of a class.

    One class with flags serves every figure, as a virtual call would cost more than the test.
    """

    def __init__(self, *, needs_labels: bool, among_predicted: bool) -> None:
        self.needs_labels = needs_labels
        self.among_predicted = among_predicted

    def tested_class(self, truth: int, predicted: int) -> int:
        """The class for which an outcome is a trial, or NONE. It is a hit if the two agree."""
        if truth == codes.NONE or predicted == codes.NONE:
            return codes.NONE
        return predicted if self.among_predicted else truth

    def select(
        self, index: int, truth: Any, predicted: Any, start: int, stop: int, rows: Any, hits: Any
    ) -> int:
        """Write down the trials of one class among some rows, and say how many there are."""
        count = 0
        if not self.needs_labels:
            for row in range(start, stop):
                rows[row - start], hits[row - start] = row, predicted[row] == index
            return stop - start
        tested, other = truth, predicted
        if self.among_predicted:
            tested, other = predicted, truth
        for row in range(start, stop):  # with no branch, since classes come in no order
            rows[count], hits[count] = row, other[row] == index
            count += (tested[row] == index) & (other[row] != codes.NONE)
        return count


RECALL = Rule(needs_labels=True, among_predicted=False)
PRECISION = Rule(needs_labels=True, among_predicted=True)
POSITIVE_RATE = Rule(needs_labels=False, among_predicted=False)
