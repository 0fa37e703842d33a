"""What each kind of outcome costs."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from numbers import Real

from streameval.pickles import may_gain_fields
from streameval.values import shown

OPPOSITES = {"tp": "tn", "fp": "fn", "fn": "fp", "tn": "tp"}


def checked_cost(value: object, name: str) -> float:
    if not isinstance(value, Real) or not math.isfinite(value):
        raise ValueError(f"the cost of {name} must be a finite number, not {value!r}")
    return float(value)


@may_gain_fields
@dataclass(frozen=True, slots=True, repr=False)
class Costs:
    """The cost of one outcome of each kind. A gain is negative.

    With `per_unit_amount={"fn": 1}`, each miss also costs its whole amount.

    >>> Costs(fp=5, fn=500).total(tp=90, fp=20, fn=10, tn=880)
    5100.0
    """

    tp: float = 0
    fp: float = 0
    fn: float = 0
    tn: float = 0
    per_unit_amount: Mapping[str, float] = field(default_factory=dict, hash=False)

    def __post_init__(self) -> None:
        for name in OPPOSITES:
            object.__setattr__(self, name, checked_cost(getattr(self, name), name))
        given = {} if self.per_unit_amount is None else self.per_unit_amount
        if not isinstance(given, Mapping) or given.keys() - OPPOSITES.keys():
            raise ValueError(
                "per_unit_amount must map 'tp', 'fp', 'fn' or 'tn' to a number, "
                f"as {{'fn': 1.0}} does; got {shown(given)}"
            )
        rates = {name: checked_cost(given[name], f"{name} per unit of amount") for name in given}
        object.__setattr__(self, "per_unit_amount", rates)

    def __repr__(self) -> str:
        rates = f", per_unit_amount={self.per_unit_amount}" if self.per_unit_amount else ""
        return f"Costs(tp={self.tp}, fp={self.fp}, fn={self.fn}, tn={self.tn}{rates})"

    def total(self, *, tp: float, fp: float, fn: float, tn: float) -> float:
        """The summed cost of so many outcomes of each kind, leaving their amounts aside."""
        return self.tp * tp + self.fp * fp + self.fn * fn + self.tn * tn

    def of_amounts(self, **amounts: float) -> float:
        """What these summed amounts of each kind of outcome add to the cost."""
        return sum(rate * amounts[name] for name, rate in self.per_unit_amount.items())

    def flipped(self) -> "Costs":
        """The same costs, seen with the other class as the positive one."""
        rates = {OPPOSITES[name]: rate for name, rate in self.per_unit_amount.items()}
        return Costs(tp=self.tn, fp=self.fn, fn=self.fp, tn=self.tp, per_unit_amount=rates)
