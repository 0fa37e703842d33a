"""From a score to its histogram cell and its probability."""

from __future__ import annotations

from array import array
from collections.abc import Sequence
from functools import cache
from math import nan
from typing import Any

import numpy as np
import numpy.typing as npt

from streameval import codes
from streameval.errors import InvalidEvent
from streameval.metrics.bins import EDGES
from streameval.runtime import native
from streameval.values import is_missing, shown, unboxed

ROUNDING = 1e-4  # fastText adds 1e-5 to each probability


def _checked(score: Any) -> float:
    value = tidied(float(score) if isinstance(score, float) else _as_float(score))
    if value < 0 or value > 1:
        raise InvalidEvent(
            f"score is {shown(score)}, but must be a probability, from 0 to 1; if the model gives "
            "logits, apply a sigmoid or a softmax, or wrap with returns='logits'"
        )
    return value


def tidied(score: float) -> float:
    """Undo the rounding by which a model's arithmetic pushes a probability just past 0 or 1."""
    if 1 < score <= 1 + ROUNDING:
        return 1.0
    return 0.0 if score == 0 or 0 > score >= -ROUNDING else score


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
        self.float32, self.float16 = np.float32, np.float16
        self.threshold32 = float(np.float32(threshold))
        self.threshold16 = float(np.float16(threshold))
        self.hundredths32 = array("f", [i / 100 for i in range(101)])

    def read(self, score: Any) -> float:
        """A caller's score as a float64 from 0 to 1, or NaN if it is missing."""
        if not isinstance(score, float) and type(score) is not self.float32:
            score = unboxed(score)
        if type(score) is self.float32:
            score = self.from_float32(float(score))
        elif type(score) is self.float16:
            score = self.from_float16(float(score))
        return _checked(score)

    def from_float32(self, score: float) -> float:
        """Widen a score so that it reaches every threshold that it reaches in NumPy.

        The float32 0.7 is a little under 0.7, but NumPy compares in the narrower type, where the
        two are equal. The hundredths are the thresholds that `at_threshold` is asked about.
        """
        widened = score
        if 0 < score < 1:
            nearest = int(score * 100 + 0.5)
            if score == self.hundredths32[nearest]:
                widened = max(score, nearest / 100.0)
        return max(widened, self.threshold) if score == self.threshold32 else widened

    def from_float16(self, score: float) -> float:
        """The same for the monitor's threshold alone, as this type is too coarse to nudge more."""
        return max(score, self.threshold) if score == self.threshold16 else score

    def widened(self, scores: npt.NDArray[Any]) -> npt.NDArray[np.float64]:
        """A column of numbers as float64s, with `from_float32` or `from_float16` applied."""
        result = scores.astype(np.float64)
        if scores.dtype == np.float32 or scores.dtype == np.float16:
            is_half = scores.dtype == np.float16
            values: memoryview[Any] = result.data
            for row in range(len(result)):
                score = values[row]
                values[row] = self.from_float16(score) if is_half else self.from_float32(score)
        return result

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
