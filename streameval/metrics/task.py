"""What a classifier is asked to do: all that it takes to read figures off counts."""

import math
from collections.abc import Hashable, Mapping
from dataclasses import dataclass

from streameval.metrics.costs import Costs


@dataclass(frozen=True, slots=True)
class Task:
    """The classes, costs and threshold. A class is referred to by its position in `classes`."""

    classes: tuple[Hashable, ...]
    names: tuple[str, ...]
    positive: int | None
    costs: Costs | Mapping[tuple[int, int], float] | None
    threshold: float

    @property
    def reported(self) -> range:
        """The classes whose precision, recall and alarm are reported."""
        if self.positive is None:
            return range(len(self.classes))
        return range(self.positive, self.positive + 1)

    def costs_for(self, positive: int) -> Costs | None:
        """The costs of one class against the rest, where those are defined."""
        if not isinstance(self.costs, Costs):
            return None
        if positive == self.positive:
            return self.costs
        return self.costs.flipped() if len(self.classes) == 2 else None

    def cost_of(self, truth: int, predicted: int, count: float = 1, amount: float = 0) -> float:
        """The cost of so many such outcomes, whose amounts add up to `amount`."""
        if self.costs is None:
            return math.nan
        if not isinstance(self.costs, Costs):
            return count * self.costs.get((truth, predicted), 0.0)
        if truth == self.positive:
            outcome = "tp" if predicted == self.positive else "fn"
        else:
            outcome = "fp" if predicted == self.positive else "tn"
        each: float = getattr(self.costs, outcome)
        return count * each + amount * self.costs.per_unit_amount.get(outcome, 0)
