"""The two-class confusion matrix and its figures."""

import math
import operator
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

import numpy as np
import numpy.typing as npt

from streameval.codes import AMOUNT_UNITS
from streameval.metrics.baselines import Baselines
from streameval.metrics.costs import Costs
from streameval.metrics.formulas import matthews, pooled_weight, ratio, weighted_wilson, wilson

Count = TypeVar("Count", int, float)
OUTCOMES = ("tp", "fp", "fn", "tn")
# The outcomes that count for each proportion, and those that count against it.
PROPORTIONS = {
    "accuracy": (("tp", "tn"), ("fp", "fn")),
    "precision": (("tp",), ("fp",)),
    "recall": (("tp",), ("fn",)),
    "specificity": (("tn",), ("fp",)),
    "prevalence": (("tp", "fn"), ("fp", "tn")),
}


@dataclass(frozen=True, kw_only=True)
class _Cells(Generic[Count]):
    """The figures that hold for expected counts as well as real ones."""

    tp: Count
    fp: Count
    fn: Count
    tn: Count
    costs: Costs | None = field(default=None, repr=False, compare=False)

    @property
    def n(self) -> Count:
        return self.tp + self.fp + self.fn + self.tn

    @property
    def _exact(self) -> "_Cells[Any]":
        """The counts before any rounding."""
        return self

    @property
    def accuracy(self) -> float:
        exact = self._exact
        return ratio(exact.tp + exact.tn, exact.n)

    @property
    def precision(self) -> float:
        exact = self._exact
        return ratio(exact.tp, exact.tp + exact.fp)

    @property
    def recall(self) -> float:
        exact = self._exact
        return ratio(exact.tp, exact.tp + exact.fn)

    @property
    def specificity(self) -> float:
        exact = self._exact
        return ratio(exact.tn, exact.tn + exact.fp)

    @property
    def prevalence(self) -> float:
        exact = self._exact
        return ratio(exact.tp + exact.fn, exact.n)

    @property
    def balanced_accuracy(self) -> float:
        return (self.recall + self.specificity) / 2

    @property
    def f1(self) -> float:
        exact = self._exact
        return ratio(2 * exact.tp, 2 * exact.tp + exact.fp + exact.fn)

    def fbeta(self, beta: float) -> float:
        """The F-score in which recall matters `beta` times as much as precision."""
        if not 0 <= beta < math.inf:
            raise ValueError(f"beta must be a finite number, 0 or more, not {beta!r}")
        exact = self._exact
        found = (1 + beta * beta) * exact.tp
        return ratio(found, found + beta * beta * exact.fn + exact.fp)

    @property
    def total_cost(self) -> float:
        if self.costs is None:
            return math.nan
        exact = self._exact
        fixed = self.costs.total(tp=exact.tp, fp=exact.fp, fn=exact.fn, tn=exact.tn)
        return fixed + self._cost_of_amounts(self.costs) if self.costs.per_unit_amount else fixed

    def _cost_of_amounts(self, costs: Costs) -> float:
        return math.nan  # unknown, as it is for an estimate

    @property
    def cost(self) -> float:
        return ratio(self.total_cost, self._exact.n)


class Estimate(_Cells[float]):
    """The outcomes that the scores lead one to expect, before any label, and their figures."""


class Amounts(_Cells[float]):
    """The summed amount of each kind of outcome, and the figures with outcomes weighted so."""

    @property
    def matrix(self) -> npt.NDArray[np.float64]:
        """Rows are truth and columns are predictions, the negative class first."""
        return np.array([[self.tn, self.fp], [self.fn, self.tp]], dtype=np.float64)


@dataclass(frozen=True, kw_only=True)
class Projection(_Cells[float]):
    """Counts as they would be if every label were in.

    `weights` says, for each of `OUTCOMES`, how many outcomes one label stands for.
    """

    weights: tuple[float, ...] = (1.0, 1.0, 1.0, 1.0)
    miss_factor: float = 1.0
    """The misses may well be so many times `fn`, so intervals reach that far too."""

    def interval(self, name: str, confidence: float, factor: float) -> tuple[float, float]:
        """A proportion's interval, if each miss stood for `factor` times as many."""
        tp, fp, fn, tn = self.weights
        cells = {"tp": (self.tp, tp), "fp": (self.fp, fp), "tn": (self.tn, tn)}
        cells["fn"] = self.fn * factor, fn * factor

        def pooled(side: tuple[str, ...]) -> tuple[float, float]:
            if len(side) == 1:
                return cells[side[0]]
            counts, weights = zip(*map(cells.__getitem__, side), strict=True)
            return sum(counts), pooled_weight(counts, weights)

        successes, failures = PROPORTIONS[name]
        return weighted_wilson(pooled(successes), pooled(failures), confidence)


@dataclass(frozen=True, kw_only=True)
class Confusion(_Cells[int]):
    """Four counts and the figures that follow from them. An undefined figure is NaN.

    >>> pets = Confusion(tp=47, fp=15, fn=3, tn=35)
    >>> pets.recall, (pets + pets).n
    (0.94, 200)
    """

    tp: int = 0
    fp: int = 0
    fn: int = 0
    tn: int = 0
    _projection: Projection | None = field(default=None, repr=False, compare=False)
    _amounts: tuple[float, ...] = field(default=(0, 0, 0, 0), repr=False, compare=False)
    """For each of `OUTCOMES`, in `AMOUNT_UNITS`."""

    @property
    def _exact(self) -> _Cells[Any]:
        return self._projection or self

    @property
    def by_amount(self) -> Amounts:
        """The same outcomes, each weighted by its amount."""
        tp, fp, fn, tn = (units / AMOUNT_UNITS for units in self._amounts)
        return Amounts(tp=tp, fp=fp, fn=fn, tn=tn)

    def _cost_of_amounts(self, costs: Costs) -> float:
        sums = self.by_amount
        return costs.of_amounts(tp=sums.tp, fp=sums.fp, fn=sums.fn, tn=sums.tn)

    def __post_init__(self) -> None:
        for name in OUTCOMES:
            count = getattr(self, name)
            if type(count) is int and count >= 0:
                continue
            if not isinstance(count, np.integer) or count < 0:
                raise ValueError(f"{name} must be a whole number, 0 or more, not {count!r}")
            object.__setattr__(self, name, operator.index(count))

    def __add__(self, other: "Confusion") -> "Confusion":
        if not isinstance(other, Confusion):
            return NotImplemented
        if self.costs and other.costs and self.costs != other.costs:
            raise ValueError(f"cannot add counts priced at {self.costs} and at {other.costs}")
        counts = {name: getattr(self, name) + getattr(other, name) for name in OUTCOMES}
        amounts = tuple(map(operator.add, self._amounts, other._amounts))
        return Confusion(**counts, costs=self.costs or other.costs, _amounts=amounts)

    @property
    def matrix(self) -> npt.NDArray[np.int64]:
        """Rows are truth and columns are predictions, the negative class first."""
        return np.array([[self.tn, self.fp], [self.fn, self.tp]], dtype=np.int64)

    @property
    def mcc(self) -> float:
        tp, fp, fn, tn = (getattr(self._exact, name) for name in OUTCOMES)
        return matthews(tp + tn, (tn + fp, tp + fn), (tn + fn, tp + fp))

    @property
    def baselines(self) -> Baselines:
        negatives, positives = self.tn + self.fp, self.tp + self.fn
        tp, fp, fn, tn = self._amounts
        always = (
            Confusion(
                fn=positives, tn=negatives, costs=self.costs, _amounts=(0, 0, tp + fn, fp + tn)
            ),
            Confusion(
                tp=positives, fp=negatives, costs=self.costs, _amounts=(tp + fn, fp + tn, 0, 0)
            ),
        )
        return Baselines((negatives, positives), 1, lambda said: always[said].total_cost)

    def interval(self, name: str, confidence: float = 0.95) -> tuple[float, float]:
        """The Wilson interval of accuracy, precision, recall, specificity or prevalence."""
        if name not in PROPORTIONS:
            raise ValueError(f"no interval for {name!r}; choose from {', '.join(PROPORTIONS)}")
        if self._projection is None:
            sides = [[getattr(self, each) for each in side] for side in PROPORTIONS[name]]
            return wilson(sum(sides[0]), sum(sides[0] + sides[1]), confidence)
        low, high = self._projection.interval(name, confidence, 1)
        if self._projection.miss_factor == 1:
            return low, high
        other = self._projection.interval(name, confidence, self._projection.miss_factor)
        return min(low, other[0]), max(high, other[1])
