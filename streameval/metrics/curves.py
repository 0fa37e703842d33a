"""ROC and precision-recall curves, and the choice of a threshold, from a score histogram."""

import math
from bisect import bisect_right
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt

from streameval.metrics.bins import EDGES
from streameval.metrics.confusion import Confusion, Projection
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
    Cells may be fractions, as projected counts are.
    """

    def __init__(
        self,
        cells: Sequence[float] | None,
        threshold: float,
        costs: Costs | None,
        amounts: Sequence[float] | None = None,
        weights: tuple[float, ...] | None = None,
    ) -> None:
        """`amounts` is laid out like `cells`. `weights` are those of a `Projection`, if any."""
        self._counts, self._thresholds = _from_the_top(cells, threshold, None)
        self._fp, self._tp = self._counts.cumsum(axis=1)
        self._negatives, self._positives = self._fp[-1].item(), self._tp[-1].item()
        self._amounts = None
        if amounts is not None:  # as Python numbers, which cannot overflow
            self._amounts = _from_the_top(amounts, threshold, object)[0].cumsum(axis=1)
        self._current = threshold
        self._costs = costs
        self._weights = weights

    @property
    def n(self) -> float:
        return float(self._negatives + self._positives)

    @property
    def roc_auc(self) -> float:
        negatives, positives = self._counts.astype(np.float64)
        # Pairs that share a bin are ties, and count half.
        ranked_right = float(negatives @ (self._tp - positives / 2))
        return ratio(ranked_right, self._negatives * self._positives)

    @property
    def tied_share(self) -> float:
        """The share of positive-negative pairs whose scores may differ, but share a bin."""
        negatives, positives = self._counts[:, 1:].astype(np.float64)  # the top bin is exactly 1
        return ratio(float(negatives @ positives), self._negatives * self._positives)

    def most_positives_among(self, highest: float) -> float:
        """The most positives that so many of the highest scores can hold."""
        step = min(int(np.searchsorted(self._tp + self._fp, highest)), len(self._tp) - 1)
        negatives_above = self._fp[step] - self._counts[0, step]
        return float(min(self._tp[step], highest - negatives_above))

    @property
    def average_precision(self) -> float:
        """The average precision, as a mean over every order of the outcomes within each bin."""
        used = self._counts[1] > 0
        negatives, positives = self._counts[:, used].astype(np.float64)
        size = negatives + positives
        hits_above = self._tp[used] - positives
        above = hits_above + self._fp[used] - negatives
        # Given a positive at one place in a bin, the chance of one at any other place there.
        others = np.divide(positives - 1, size - 1, out=positives / size, where=size > 1).clip(0, 1)
        reciprocals = _harmonic(above + size) - _harmonic(above)
        precision = others + (hits_above + 1 - others * (above + 1)) * reciprocals / size
        return ratio(float(positives @ precision.clip(0, 1)), self._positives)

    @property
    def calibration_error(self) -> float:
        """The calibration error, with each score at its bin's middle, and so off by up to 0.005."""
        middles = (self._thresholds + np.r_[1, self._thresholds[:-1]]) / 2
        tenths = np.searchsorted(np.arange(1, 10) / 10, self._thresholds, side="right")
        gaps = np.bincount(tenths, self._counts.sum(axis=0) * middles - self._counts[1])
        return ratio(float(np.abs(gaps).sum()), self.n)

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
        exact = _split_at(step, self._fp, self._tp)
        amounts = (0, 0, 0, 0) if self._amounts is None else _split_at(step, *self._amounts)
        projection = None
        if self._counts.dtype.kind == "f":
            # A bin mixes labels of both predicted classes, so each is given the larger weight.
            tp, fp, fn, tn = self._weights or (1.0,) * 4
            weights = (max(tp, fn), max(fp, tn)) * 2
            tp, fp, fn, tn = map(float, exact)
            projection = Projection(tp=tp, fp=fp, fn=fn, tn=tn, weights=weights)
        tp, fp, fn, tn = map(round, exact)
        return Confusion(
            tp=tp, fp=fp, fn=fn, tn=tn, costs=self._costs, _projection=projection, _amounts=amounts
        )


def _from_the_top(
    cells: Sequence[float] | None, threshold: float, dtype: type | None
) -> tuple[npt.NDArray[Any], Floats]:
    """The negatives and the positives in each bin, and its lower edge, from the highest down."""
    shape = (2, len(EDGES), 2)
    split = np.zeros(shape, np.int64) if cells is None else np.array(cells, dtype).reshape(shape)
    counts, edges = split.sum(axis=2), np.array(EDGES)
    home = bisect_right(EDGES, threshold) - 1
    if EDGES[home] != threshold:
        counts[:, home] = split[:, home, 0]
        counts = np.insert(counts, home + 1, split[:, home, 1], axis=1)
        edges = np.insert(edges, home + 1, threshold)
    return counts[:, ::-1], edges[::-1]


def _split_at(step: int, fp: npt.NDArray[Any], tp: npt.NDArray[Any]) -> tuple[float, ...]:
    """The tp, fp, fn and tn at one step of two running sums."""
    return tp[step], fp[step], tp[-1] - tp[step], fp[-1] - fp[step]


def _harmonic(n: Floats) -> Floats:
    """1 + 1/2 + ... + 1/n, less a constant, for any real n of 0 or more."""
    far = n + 21  # where the series of the digamma function is exact to 1e-10
    series = np.log(far) - 1 / (2 * far) - 1 / (12 * far**2) + 1 / (120 * far**4)
    return np.asarray(series - (1 / (n[:, None] + np.arange(1, 21))).sum(axis=1))


def _shares(counts: npt.NDArray[Any], whole: float) -> Floats:
    return np.asarray(counts / (whole or math.nan))
