"""From a score to its histogram cell and its probability."""

from array import array
from collections.abc import Sequence
from functools import cache
from math import nan
from typing import Any

import numpy as np

from streameval import codes
from streameval.errors import InvalidEvent
from streameval.metrics.bins import EDGES
from streameval.runtime import native
from streameval.values import is_missing, shown


def score_value(score: Any) -> float:
    """A score as a float64, or NaN if it is missing."""
    value = float(score) if isinstance(score, float) else _as_float(score)
    if value < 0 or value > 1:
        raise InvalidEvent(f"score is {shown(score)}, but must be a probability, from 0 to 1")
    return value


def _as_float(score: Any) -> float:
    if is_missing(score):
        return nan
    if not isinstance(score, (str, bytes)) and not getattr(score, "ndim", 0):
        try:
            return float(score)
        except (TypeError, ValueError, OverflowError):
            pass
    raise InvalidEvent(f"score is {shown(score)}, but must be one number, from 0 to 1")


@cache
def _first_bins() -> memoryview:
    """The bin in which each slot begins, for scores under a half and the rest in turn.

    A score's slot is the leading bits of its distance from 0 or 1, which cut each power of two into
    64. That is so fine that no slot holds two edges.
    """
    slots = np.arange(959 << 6, 1023 << 6)  # from 2 ** -64
    nearest, farthest = (slots << 46).view(np.float64), (slots + 1 << 46).view(np.float64)
    starts = np.column_stack([nearest, 1 - farthest]).ravel()
    return (np.searchsorted(EDGES, starts, side="right") - 1).astype(np.int16).data


class Scorer:
    """`probabilities`, if given, is the calibrated probability at each of the edges."""

    def __init__(self, threshold: float, probabilities: Sequence[float] | None) -> None:
        self.threshold = threshold
        self.calibrated = probabilities is not None
        self.edges = array("d", [*EDGES, 2.0])
        self.probabilities = array("d", [*(probabilities or ()), 0.0])
        self.first_bins = _first_bins()

    def pack(self, score: float) -> int:
        """The integer that stands for a score from 0 to 1. No branch depends on the score."""
        slot = max((native.float_bits(min(score, 1 - score)) >> 46) - (959 << 6), 0)
        index = self.first_bins[2 * slot + (score >= 0.5)]
        index += self.edges[index + 1] <= score
        probability = score
        if self.calibrated:
            low, high = self.probabilities[index], self.probabilities[index + 1]
            share = (score - self.edges[index]) / (self.edges[index + 1] - self.edges[index])
            probability = low + (high - low) * share
        fixed_point = int(probability * codes.CERTAIN + 0.5)
        return fixed_point << codes.CELL_BITS | 2 * index + (score >= self.threshold)
