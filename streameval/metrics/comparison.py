"""The difference between two models, and how sure it is. docs/internals/comparing.md derives it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from numbers import Real
from typing import Any, Literal, NamedTuple

from streameval.codes import AMOUNT_UNITS
from streameval.metrics.confusion import OUTCOMES, Confusion, Projection
from streameval.metrics.costs import Costs
from streameval.metrics.formulas import ratio
from streameval.metrics.notes import Note
from streameval.metrics.printout import number, table_lines
from streameval.values import plain, printable, shown

FIGURES = ("recall", "precision", "cost")
ALPHA = 0.05
PSEUDO_LABELS = 2  # added to each cell, so that one without a label has its say
TUNING = 12.5  # the boundary is tightest at about eight times as many labels

Verdict = Literal["better", "worse", "equivalent", "undecided"]


class Cell(NamedTuple):
    """The outcomes that share a truth and both sides' predictions. Amounts are in units."""

    outcomes: float
    weight: float = 1.0
    """How many outcomes one label stands for."""
    amount: float = 0.0
    mean_square: float = 0.0
    """Of one outcome's amount; NaN if unknown."""


class Stratum(NamedTuple):
    """Predictions that are alike. Each side has whether it flagged them, or None if another's."""

    baseline: bool | None
    candidate: bool | None
    cells: tuple[Cell, Cell]
    """With a negative truth, and with a positive one."""


def outcome_of(truth: bool, flagged: bool) -> str:
    return ("tn", "fp", "fn", "tp")[2 * truth + flagged]


def confusion_of(strata: Sequence[Stratum], side: str, costs: Costs | None) -> Confusion:
    """The figures of the "baseline" or the "candidate", of strata that both have predicted."""
    cells: dict[str, list[Cell]] = {name: [] for name in OUTCOMES}
    for stratum in strata:
        for truth in (False, True):
            cells[outcome_of(truth, getattr(stratum, side))].append(stratum.cells[truth])
    counts = {name: sum(each.outcomes for each in cells[name]) for name in OUTCOMES}
    weights = tuple(
        sum((each.outcomes + each.weight / 4) * each.weight for each in found)
        / sum(each.outcomes + each.weight / 4 for each in found)
        for found in cells.values()
    )
    is_exact = set(weights) == {1.0}
    return Confusion(
        tp=round(counts["tp"]),
        fp=round(counts["fp"]),
        fn=round(counts["fn"]),
        tn=round(counts["tn"]),
        costs=costs,
        _projection=None if is_exact else Projection(**counts, costs=None, weights=weights),
        _amounts=tuple(sum(each.amount for each in found) for found in cells.values()),
    )


@dataclass(frozen=True, kw_only=True, repr=False)
class Comparison:
    """A candidate's figures beside a baseline's, with a verdict on each difference.

    >>> import streameval as se
    >>> monitor = se.Monitor("fraud", shadow="v3", registry=None)
    >>> monitor.update_many([1] * 100, [0] * 40 + [1] * 60, shadow=[1] * 100)
    >>> comparison = monitor.compare()
    >>> comparison.disagreement, comparison.verdict("recall")
    (0.4, 'better')
    """

    candidate_name: str
    baseline_name: str
    candidate: Confusion
    baseline: Confusion
    disagreement: float = math.nan
    """For a shadow, the share of predictions on which the two differ."""
    notes: tuple[Note, ...] = ()
    _strata: tuple[Stratum, ...] = ()
    """Empty where the labels cannot decide."""
    _silence: bool | None = field(default=None, compare=False)
    """Under "reported", whether a prediction without a label counts as positive."""

    @property
    def figures(self) -> tuple[str, ...]:
        """The names of the figures that are compared. Cost needs `costs`."""
        return FIGURES if self.baseline.costs is not None else FIGURES[:2]

    def difference(self, name: str) -> float:
        """The candidate's "recall", "precision" or "cost" less the baseline's."""
        if name not in FIGURES:
            raise ValueError(f"cannot compare {shown(name)}; choose from {', '.join(FIGURES)}")
        return float(getattr(self.candidate, name) - getattr(self.baseline, name))

    def interval(self, name: str) -> tuple[float, float]:
        """The difference's 95% interval, which holds however often one looks. NaN if unknown."""
        difference = self.difference(name)
        if math.isnan(difference) or not self._strata:
            return math.nan, math.nan
        reach = _half_width([v for each in self._strata for v in self._variances(each, name)])
        if name == "cost" or math.isnan(reach):
            return difference - reach, difference + reach
        return max(difference - reach, -1.0), min(difference + reach, 1.0)

    def verdict(self, name: str, margin: float = 0.01) -> Verdict:
        """What the interval shows of the candidate. A lower cost is better."""
        if not isinstance(margin, Real) or not margin >= 0:
            raise ValueError(f"margin must be a number, 0 or more, not {shown(margin)}")
        low, high = self.interval(name)
        if low > 0 or high < 0:
            return "better" if (low > 0) != (name == "cost") else "worse"
        return "equivalent" if -margin <= low and high <= margin else "undecided"

    def _variances(self, stratum: Stratum, name: str) -> list[tuple[float, float]]:
        """Each cell's part in the variance of the difference, and the labels behind it."""
        padded = [each.outcomes + PSEUDO_LABELS * each.weight for each in stratum.cells]
        effects = [self._effect(stratum, truth, name) for truth in (False, True)]
        # The number of predictions is known, so a label only moves outcomes between the two cells.
        if self._silence is None:
            total = sum(n * mean for n, (mean, _) in zip(padded, effects, strict=True))
            centre = total / sum(padded)
        else:
            centre = effects[self._silence][0]
        parts = []
        for cell, count, (mean, spread) in zip(stratum.cells, padded, effects, strict=True):
            of_labels = (cell.weight - 1) * ((mean - centre) ** 2 + spread)
            parts.append((count * (mean**2 + spread + of_labels), count / cell.weight))
        return parts

    def _effect(self, stratum: Stratum, truth: bool, name: str) -> tuple[float, float]:
        """The mean and the variance of what one more outcome in a cell adds to the difference."""
        fixed = rate = 0.0
        for sign, side, flagged in (
            (1, self.candidate, stratum.candidate),
            (-1, self.baseline, stratum.baseline),
        ):
            if flagged is not None:
                slopes = _slopes(side, outcome_of(truth, flagged), name)
                fixed, rate = fixed + sign * slopes[0], rate + sign * slopes[1]
        cell = stratum.cells[truth]
        if not rate:
            return fixed, 0.0
        amount = cell.amount / cell.outcomes if cell.outcomes else 0.0
        spread = cell.mean_square - amount**2
        return fixed + rate * amount, 0.0 if spread < 0 else rate**2 * spread

    def rows(self) -> list[tuple[str, ...]]:
        """The table that it prints, with its heading first."""
        head = "", self.baseline_name, self.candidate_name, "difference", "95% interval", "verdict"
        return [head, *map(self._row, self.figures)]

    def _row(self, name: str) -> tuple[str, ...]:
        low, high = self.interval(name)
        sides = (number(getattr(side, name)) for side in (self.baseline, self.candidate))
        interval = "unknown" if math.isnan(low) else f"{_signed(low)} to {_signed(high)}"
        return name, *sides, _signed(self.difference(name)), interval, self.verdict(name)

    @property
    def summary(self) -> str:
        """The verdicts, as a sentence."""
        named: dict[str, list[str]] = {}
        for name in self.figures:
            named.setdefault(self.verdict(name), []).append(name)
        said = [f"{verdict} on {_listed(names)}" for verdict, names in named.items()]
        text = f"Against {self.baseline_name}, {self.candidate_name} is {_listed(said)}."
        if math.isnan(self.disagreement):
            return text
        return f"{text} They differ on {self.disagreement:.2%} of the predictions."

    def to_dict(self) -> dict[str, Any]:
        """Plain values, ready for JSON. An undefined figure is None."""

        def figure(name: str) -> dict[str, Any]:
            return {
                "candidate": plain(getattr(self.candidate, name)),
                "baseline": plain(getattr(self.baseline, name)),
                "difference": plain(self.difference(name)),
                "interval": plain(self.interval(name)),
                "verdict": self.verdict(name),
            }

        return {
            "candidate": self.candidate_name,
            "baseline": self.baseline_name,
            "disagreement": plain(self.disagreement),
            **{name: figure(name) for name in self.figures},
            "notes": list(map(str, self.notes)),
        }

    def __repr__(self) -> str:
        lines = table_lines([list(map(printable, row)) for row in self.rows()])
        return "\n".join([*lines, "", *map(printable, [self.summary, *self.notes])])


def _slopes(side: Confusion, outcome: str, name: str) -> tuple[float, float]:
    """How a figure changes with one more outcome of this kind, and with each unit of its amount."""
    exact = side._exact
    if name == "cost":
        assert side.costs is not None
        rate = side.costs.per_unit_amount.get(outcome, 0.0) / AMOUNT_UNITS
        return (getattr(side.costs, outcome) - side.cost) / exact.n, rate / exact.n
    error = "fn" if name == "recall" else "fp"
    if outcome not in ("tp", error):
        return 0.0, 0.0
    return ((outcome == "tp") - getattr(side, name)) / (exact.tp + getattr(exact, error)), 0.0


def _half_width(parts: Sequence[tuple[float, float]]) -> float:
    """Robbins's normal-mixture boundary, at the number of labels that carry the variance."""
    variance = sum(part for part, _ in parts)
    if not variance > 0:
        return variance
    labels = ratio(1, sum((part / variance) ** 2 / count for part, count in parts))
    return math.sqrt(variance * (1 + TUNING / labels) * math.log((1 + labels / TUNING) / ALPHA**2))


def _signed(value: float) -> str:
    return f"{'+' if value > 0 else ''}{number(value)}"


def _listed(items: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(items[:-1]), items[-1]]))
