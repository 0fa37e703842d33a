"""ROC and precision-recall curves, and the choice of a threshold, from a score histogram."""

import math
from bisect import bisect_right
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import numpy.typing as npt

from streameval.metrics.bins import EDGES
from streameval.metrics.confusion import Confusion
from streameval.metrics.costs import Costs
from streameval.metrics.formulas import ratio

Floats = npt.NDArray[np.float64]


class RocCurve(NamedTuple):
    """False and true positive rates at falling thresholds, from (0, 0) to (1, 1)."""

    fpr: Floats
    tpr: Floats
    thresholds: Floats


class PrecisionRecallCurve(NamedTuple):
    """Precision and recall at falling thresholds."""

    precision: Floats
    recall: Floats
    thresholds: Floats


class ScoreHistogram:
    """How many negatives and positives scored at least each threshold at which counts are exact.

    `cells` is indexed by truth (negative, positive), then bin, then whether the score reached
    the monitor's threshold. That last split makes the threshold an edge wherever it lies.
    """

    def __init__(
        self, cells: Sequence[float] | None, threshold: float, costs: Costs | None
    ) -> None:
        shape = (2, len(EDGES), 2)
        split = np.zeros(shape, np.int64) if cells is None else np.reshape(cells, shape)
        counts, edges = split.sum(axis=2), np.array(EDGES)
        home = bisect_right(EDGES, threshold) - 1
        if EDGES[home] != threshold:
            counts[:, home] = split[:, home, 0]
            counts = np.insert(counts, home + 1, split[:, home, 1], axis=1)
            edges = np.insert(edges, home + 1, threshold)
        self._counts = counts[:, ::-1]
        self._thresholds = edges[::-1]
        self._fp, self._tp = self._counts.cumsum(axis=1)
        self._negatives, self._positives = int(self._fp[-1]), int(self._tp[-1])
        self._current = threshold
        self._costs = costs

    @property
    def roc_auc(self) -> float:
        negatives, positives = self._counts.astype(np.float64)
        # Pairs that share a bin are ties, and count half.
        ranked_right = float(negatives @ (self._tp - positives / 2))
        return ratio(ranked_right, self._negatives * self._positives)

    def roc_curve(self) -> RocCurve:
        used = self._counts.any(axis=0)
        return RocCurve(
            fpr=_shares(np.r_[0, self._fp[used]], self._negatives),
            tpr=_shares(np.r_[0, self._tp[used]], self._positives),
            thresholds=np.r_[math.inf, self._thresholds[used]],
        )

    def pr_curve(self) -> PrecisionRecallCurve:
        used = self._counts.any(axis=0)
        tp, fp = self._tp[used], self._fp[used]
        return PrecisionRecallCurve(
            tp / (tp + fp), _shares(tp, self._positives), self._thresholds[used]
        )

    def at_threshold(self, threshold: float) -> Confusion:
        if not 0 <= threshold <= 1:
            raise ValueError(f"a threshold must lie between 0 and 1, not {threshold!r}")
        return self._confusion(int(np.abs(self._thresholds - threshold).argmin()))

    def best_threshold(self) -> float:
        if not (self._positives or (self._costs and self._negatives)):
            return math.nan

        def loss(step: int) -> tuple[float, float]:
            confusion = self._confusion(step)
            figure = confusion.total_cost if self._costs else -confusion.f1
            return figure, abs(self._thresholds[step] - self._current)

        return float(self._thresholds[min(range(len(self._thresholds)), key=loss)])

    def _confusion(self, step: int) -> Confusion:
        tp, fp = int(self._tp[step]), int(self._fp[step])
        fn, tn = self._positives - tp, self._negatives - fp
        return Confusion(tp=tp, fp=fp, fn=fn, tn=tn, costs=self._costs)


def _shares(counts: npt.NDArray[np.int64], whole: int) -> Floats:
    return counts / (whole or math.nan)
