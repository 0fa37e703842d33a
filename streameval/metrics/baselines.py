"""What a model that ignores its input would score."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from streameval.metrics.formulas import ratio

NO_POSITIVE = (
    "{} needs a positive class, and this monitor has none: "
    "name one with Monitor(positive=...), or for counts use snapshot.for_class(c)"
)


@dataclass(frozen=True, slots=True)
class Baselines:
    """The scores of trivial models on the same outcomes. Random is a uniform choice of class."""

    actual: Sequence[float]
    """How many outcomes each class has as truth."""
    _positive: int | None = field(repr=False)
    _cost_of_always: Callable[[int], float] = field(repr=False, compare=False)

    @property
    def majority_accuracy(self) -> float:
        return ratio(max(self.actual), sum(self.actual))

    @property
    def random_accuracy(self) -> float:
        return 1 / len(self.actual) if any(self.actual) else math.nan

    @property
    def random_precision(self) -> float:
        if self._positive is None:
            return self.random_accuracy
        return ratio(self.actual[self._positive], sum(self.actual))

    @property
    def random_recall(self) -> float:
        if self._positive is None or self.actual[self._positive]:
            return self.random_accuracy
        return math.nan

    @property
    def always_positive_f1(self) -> float:
        positives = self.actual[self._positive_for("always_positive_f1")]
        return ratio(2 * positives, positives + sum(self.actual))

    @property
    def always_positive_cost(self) -> float:
        positive = self._positive_for("always_positive_cost")
        return ratio(self._cost_of_always(positive), sum(self.actual))

    @property
    def always_negative_cost(self) -> float:
        """The cost of always saying the negative class, or the cheapest of several."""
        positive = self._positive_for("always_negative_cost")
        totals = (self._cost_of_always(c) for c in range(len(self.actual)) if c != positive)
        return ratio(min(totals), sum(self.actual))

    def _positive_for(self, figure: str) -> int:
        if self._positive is None:
            raise ValueError(NO_POSITIVE.format(figure))
        return self._positive
