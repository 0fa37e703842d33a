"""A confusion matrix of any number of classes, whether of counts or of amounts."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import numpy.typing as npt

from streameval.codes import AMOUNT_UNITS
from streameval.metrics.baselines import NO_POSITIVE
from streameval.metrics.confusion import Estimate
from streameval.metrics.formulas import mean, ratio


class Matrix:
    """A matrix and its totals, from `cells` with a row for each truth. Integers stay exact."""

    def __init__(self, cells: Sequence[float]) -> None:
        self.cells = cells
        self.width = width = math.isqrt(len(cells))
        self.actual: Sequence[float]
        self.predicted: Sequence[float]
        if width == 2:  # a scrape makes thousands of these
            a, b, c, d = cells
            self.actual, self.predicted = (a + b, c + d), (a + c, b + d)
        else:
            self.actual = tuple(sum(cells[i * width : (i + 1) * width]) for i in range(width))
            self.predicted = tuple(sum(cells[i::width]) for i in range(width))
        self.correct = sum(cells[:: width + 1])
        self.total = sum(self.actual)

    def hits(self, index: int) -> float:
        return self.cells[index * (self.width + 1)]

    def against_rest(self, index: int) -> tuple[float, float, float, float]:
        """One class's tp, fp, fn and tn."""
        tp = self.hits(index)
        fp, fn = self.predicted[index] - tp, self.actual[index] - tp
        return tp, fp, fn, max(self.total - tp - fp - fn, 0)

    def macro_precision(self) -> float:
        # A class that is never predicted counts as 0, so that a collapsing model does not gain.
        return mean([each.precision if each.tp else 0 for each in self._occurring()])

    def macro_recall(self) -> float:
        return mean([each.recall for each in self._occurring() if each.tp or each.fn])

    def macro_fbeta(self, beta: float) -> float:
        scores = [each.fbeta(beta) for each in self._occurring()]
        return mean([0 if math.isnan(score) else score for score in scores])

    def of_class(self, index: int) -> Estimate:
        tp, fp, fn, tn = self.against_rest(index)
        return Estimate(tp=tp, fp=fp, fn=fn, tn=tn)

    def _occurring(self) -> list[Estimate]:
        return [self.of_class(i) for i in range(self.width) if self.actual[i] or self.predicted[i]]


@dataclass(frozen=True, repr=False, eq=False)
class ByAmount:
    """A window's figures with each outcome weighted by its amount.

    Without a positive class, precision, recall and F1 are macro averages.
    """

    _units: Matrix
    _positive: int | None
    missing_share: float
    """The share of the outcomes that have no amount, and so count as 0."""

    @property
    def matrix(self) -> npt.NDArray[np.float64]:
        """Rows are truth and columns are predictions, in the order of `classes`."""
        sums = [units / AMOUNT_UNITS for units in self._units.cells]
        return np.array(sums).reshape(self._units.width, -1)

    @property
    def total(self) -> float:
        return self._units.total / AMOUNT_UNITS

    @property
    def tp(self) -> float:
        return self._sum("tp")

    @property
    def fp(self) -> float:
        return self._sum("fp")

    @property
    def fn(self) -> float:
        return self._sum("fn")

    @property
    def tn(self) -> float:
        return self._sum("tn")

    @property
    def accuracy(self) -> float:
        return ratio(self._units.correct, self._units.total)

    @property
    def precision(self) -> float:
        if self._positive is None:
            return self._units.macro_precision()
        return self._units.of_class(self._positive).precision

    @property
    def recall(self) -> float:
        if self._positive is None:
            return self._units.macro_recall()
        return self._units.of_class(self._positive).recall

    @property
    def f1(self) -> float:
        if self._positive is None:
            return self._units.macro_fbeta(1)
        return self._units.of_class(self._positive).f1

    def _sum(self, outcome: str) -> float:
        if self._positive is None:
            raise ValueError(NO_POSITIVE.format(f"by_amount.{outcome}"))
        units: float = getattr(self._units.of_class(self._positive), outcome)
        return units / AMOUNT_UNITS

    def __repr__(self) -> str:
        names = "total", "accuracy", "precision", "recall", "f1"
        return f"ByAmount({', '.join(f'{name}={getattr(self, name)}' for name in names)})"
