"""One window at one moment."""

import math
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import numpy.typing as npt

from streameval.codes import AMOUNT_UNITS
from streameval.metrics import notes
from streameval.metrics.baselines import NO_POSITIVE, Baselines
from streameval.metrics.confusion import OUTCOMES, Confusion, Estimate, Projection
from streameval.metrics.costs import Costs
from streameval.metrics.curves import PrecisionRecallCurve, RocCurve, ScoreHistogram
from streameval.metrics.formulas import matthews, ratio, wilson
from streameval.metrics.matrix import ByAmount, Matrix
from streameval.metrics.notes import Note
from streameval.metrics.printout import Figure, as_html, figure_line, matrix_lines
from streameval.metrics.task import Task
from streameval.values import plain, printable


@dataclass(frozen=True, repr=False)
class Snapshot:
    """A window's counts and every figure that follows from them. An undefined figure is NaN.

    Without a positive class, precision, recall and the F-scores are macro averages, and figures
    that need one raise `ValueError`.

    >>> import streameval as se
    >>> monitor = se.Monitor("spam", registry=None)
    >>> monitor.update_many([1, 1, 0, 0], [1, 0, 0, 0])
    >>> snapshot = monitor.snapshot()
    >>> snapshot.recall, snapshot.matrix.tolist()
    (0.5, [[2, 0], [1, 1]])
    """

    window: str
    abstentions: int
    alarm_open: bool
    _task: Task = field(hash=False)
    _cells: tuple[int, ...]
    _scores: Sequence[float] | None = field(hash=False)
    _estimate: Estimate | None
    _open_alarms: frozenset[str] = frozenset()
    _label_rates: tuple[float, ...] = field(default=(), compare=False)
    _notes: tuple[Note, ...] = field(default=(), compare=False)
    """Sentences on what a reader should know before trusting the figures."""
    _unrounded: Sequence[float] | None = field(default=None, hash=False)
    """The cells before rounding, if they are projected."""
    _amounts: Sequence[float] | None = field(default=None, hash=False)
    _score_amounts: Sequence[float] | None = field(default=None, hash=False)
    """Sums in `AMOUNT_UNITS`, laid out like `_cells` and like `_scores`."""
    _without_amount: float = 0.0

    @property
    def open_alarms(self) -> frozenset[str]:
        """The figures whose alarms are open: "recall", "precision" or "positive_rate"."""
        return self._open_alarms or frozenset(["recall"] if self.alarm_open else [])

    @property
    def notes(self) -> tuple[Note, ...]:
        """Why the figures are unknown or doubtful, in sentences. Printing shows them too."""
        found = list(self._notes)
        if self._scores is not None:
            found += notes.on_resolution(self._curves)
            if self._task.positive is not None and len(self.classes) == 2:
                counts = self._exact.of_class(self._task.positive)
                found += notes.on_contradiction(self._curves, counts)
        costs = self._task.costs
        if self.has_amounts or (isinstance(costs, Costs) and costs.per_unit_amount):
            found += notes.on_amounts(self.by_amount.missing_share)
        return tuple(found)

    @property
    def observed(self) -> "Snapshot":
        """The labels so far, uncorrected. Without `feedback`, this snapshot itself."""
        return self

    @property
    def label_rates(self) -> dict[Hashable, float]:
        """For each predicted class, the share of its predictions that has a label.

        Without `feedback`, these are all-time shares, whatever the window.
        """
        rates = self._label_rates or [math.nan] * len(self.classes)
        return dict(zip(self.classes, rates, strict=True))

    @property
    def maturity(self) -> float:
        """Under `feedback="reported"`, the share of the eventual misses that should be in."""
        return math.nan

    @property
    def classes(self) -> tuple[Hashable, ...]:
        return self._task.classes

    @property
    def n(self) -> int:
        return int(self._counted.total)

    @property
    def matrix(self) -> npt.NDArray[np.int64]:
        """Rows are truth and columns are predictions, in the order of `classes`."""
        matrix = np.array(self._cells, dtype=np.int64).reshape(len(self.classes), -1)
        matrix.flags.writeable = False
        return matrix

    @property
    def tp(self) -> int:
        return self._positive("tp").tp

    @property
    def fp(self) -> int:
        return self._positive("fp").fp

    @property
    def fn(self) -> int:
        return self._positive("fn").fn

    @property
    def tn(self) -> int:
        return self._positive("tn").tn

    @property
    def accuracy(self) -> float:
        return ratio(self._exact.correct, self._exact.total)

    @property
    def precision(self) -> float:
        if self._task.positive is not None:
            return self._positive("precision").precision
        return self._exact.macro_precision()

    @property
    def recall(self) -> float:
        if self._task.positive is not None:
            return self._positive("recall").recall
        return self.balanced_accuracy

    @property
    def f1(self) -> float:
        return self.fbeta(1)

    def fbeta(self, beta: float) -> float:
        """The F-score in which recall matters `beta` times as much as precision."""
        if self._task.positive is not None:
            return self._positive("fbeta").fbeta(beta)
        return self._exact.macro_fbeta(beta)

    @property
    def specificity(self) -> float:
        return self._positive("specificity").specificity

    @property
    def prevalence(self) -> float:
        return self._positive("prevalence").prevalence

    @property
    def balanced_accuracy(self) -> float:
        if len(self.classes) == 2:
            return self._against_rest(0).balanced_accuracy
        return self._exact.macro_recall()

    @property
    def mcc(self) -> float:
        return matthews(self._exact.correct, self._exact.actual, self._exact.predicted)

    @property
    def total_cost(self) -> float:
        costs, width = self._task.costs, len(self.classes)
        if costs is None:
            return math.nan
        if isinstance(costs, Costs):
            return self._positive("total_cost").total_cost
        cells = self._exact.cells
        return math.fsum(cost * cells[t * width + p] for (t, p), cost in costs.items())

    @property
    def cost(self) -> float:
        return ratio(self.total_cost, self._exact.total)

    @property
    def has_amounts(self) -> bool:
        """Whether any prediction so far, in this window or before it, has had an amount."""
        return self._amounts is not None

    @property
    def by_amount(self) -> ByAmount:
        """The figures with each outcome weighted by its amount, which is 0 where it has none."""
        missing = self._without_amount if self.has_amounts else 1.0
        return ByAmount(self._units, self._task.positive, missing if self.n else math.nan)

    @property
    def baselines(self) -> Baselines:
        def cost_of_always(said: int) -> float:
            truths = enumerate(zip(self._exact.actual, self._units.actual, strict=True))
            return sum(
                self._task.cost_of(truth, said, count, units / AMOUNT_UNITS)
                for truth, (count, units) in truths
            )

        return Baselines(self._exact.actual, self._task.positive, cost_of_always)

    def interval(self, name: str, confidence: float = 0.95) -> tuple[float, float]:
        """The Wilson interval of accuracy, precision, recall, specificity or prevalence."""
        if name == "accuracy":
            return wilson(self._counted.correct, self.n, confidence)
        return self._positive(f"interval({name!r})").interval(name, confidence)

    def for_class(self, c: Hashable) -> Confusion:
        """The counts of class `c` against the rest."""
        if c not in self.classes:
            raise ValueError(f"{c!r} is not one of the classes {self.classes!r}")
        return self._against_rest(self.classes.index(c))

    @property
    def roc_auc(self) -> float:
        """The area under the ROC curve of the outcomes that had a score."""
        return self._curves.roc_auc

    @property
    def average_precision(self) -> float:
        """The area under the precision-recall curve, interpolated within each bin of score."""
        return self._curves.average_precision

    @property
    def calibration_error(self) -> float:
        """The mean gap between score and share of positives, over ten even bins of score."""
        return self._curves.calibration_error

    def roc_curve(self) -> RocCurve:
        return self._curves.roc_curve()

    def pr_curve(self) -> PrecisionRecallCurve:
        return self._curves.pr_curve()

    def at_threshold(self, threshold: float) -> Confusion:
        """The scored outcomes, had `threshold` decided.

        Exact at each multiple of 0.01 and at the monitor's threshold; elsewhere, the counts are
        those of the nearest bin edge.
        """
        return self._curves.at_threshold(threshold)

    def best_threshold(self) -> float:
        """The threshold with the lowest cost, or the highest F1 without costs.

        Of equally good ones, the nearest to the monitor's own.
        """
        return self._curves.best_threshold()

    @property
    def estimated(self) -> Estimate:
        """What the scores of the window's predictions lead one to expect, before any label."""
        costs = self._positive("estimated").costs
        return self._estimate or Estimate(tp=0.0, fp=0.0, fn=0.0, tn=0.0, costs=costs)

    def to_dict(self) -> dict[str, Any]:
        """The counts and the main figures as plain values, ready for JSON. Undefined is None."""
        names = (
            "window n abstentions classes alarm_open notes maturity accuracy precision recall f1"
        )
        found = {name: getattr(self, name) for name in f"{names} mcc cost total_cost".split()}
        for name in (*OUTCOMES, "specificity", "roc_auc", "average_precision"):
            found[name] = None if self._task.positive is None else getattr(self, name)
        found["recall_interval"] = None if self._task.positive is None else self.interval("recall")
        found["recall_by_amount"] = self.by_amount.recall
        found |= {"matrix": self._rows() or None, "open_alarms": sorted(self.open_alarms)}
        return dict(plain(found))

    def __repr__(self) -> str:
        matrix = matrix_lines(self._rows(), self._task.names)
        parts = [self._heading()], matrix, list(map(figure_line, self._figures())), self.notes
        return "\n\n".join("\n".join(lines) for lines in parts if lines)

    def _repr_html_(self) -> str:
        """The printout as HTML, for a notebook."""
        matrix, figures = self._rows(), list(self._figures())
        return as_html(self._heading(), matrix, self._task.names, figures, self.notes)

    def _rows(self) -> list[list[int]]:
        return list(self.matrix.tolist())

    def _heading(self) -> str:
        heading = f"window {self.window}: {self.n:,} outcomes"
        if self.abstentions:
            heading += f", {self.abstentions:,} abstentions"
        if self._task.positive is not None:
            heading += f"; the positive class is {printable(self._task.names[self._task.positive])}"
        for figure in sorted(self.open_alarms):
            heading += f"; the {figure.replace('_', ' ')} alarm is OPEN"
        return heading

    def _figures(self) -> Iterator[Figure]:
        trivial, has_positive = self.baselines, self._task.positive is not None
        macro = "" if has_positive else "macro "
        yield Figure("accuracy", self.accuracy, [("the majority class", trivial.majority_accuracy)])
        yield Figure(f"{macro}precision", self.precision, [("random", trivial.random_precision)])
        yield Figure(f"{macro}recall", self.recall, [("random", trivial.random_recall)])
        if has_positive:
            yield Figure("F1", self.f1, [("always positive", trivial.always_positive_f1)])
            yield Figure("specificity", self.specificity)
        else:
            yield Figure("macro F1", self.f1)
        yield Figure("MCC", self.mcc)
        if self.has_amounts:
            yield Figure("recall by amount", self.by_amount.recall)
        if self._task.costs is not None and has_positive:
            negative = "always negative", trivial.always_negative_cost
            positive = "always positive", trivial.always_positive_cost
            yield Figure("cost", self.cost, [negative, positive])
        elif self._task.costs is not None:
            yield Figure("cost", self.cost)
        if has_positive and not math.isnan(self.roc_auc):
            yield Figure("ROC AUC", self.roc_auc, [("random", 0.5)])

    def _rearranged(self, order: Sequence[int], task: Task) -> Self:
        """A copy with its classes in this order. A position past the end has no counts."""
        return replace(self, _task=task, **self._moved(vars(self), order))

    def _moved(self, fields: Mapping[str, Any], order: Sequence[int]) -> dict[str, Any]:
        """Those of the fields that are laid out by class, in a new order."""
        width, moved = len(self.classes), dict[str, Any]()
        cells = [t * width + p if max(t, p) < width else None for t in order for p in order]
        places = [at if at < width else None for at in order]
        for names, positions, blank in (
            (("_cells", "_unrounded", "_amounts"), cells, 0),
            (("_weights",), cells, 1.0),
            (("predictions",), places, 0),
            (("_label_rates",), places, math.nan),
        ):
            for name in filter(fields.get, names):
                moved[name] = tuple(blank if at is None else fields[name][at] for at in positions)
        if observed := fields.get("_observed_fields"):
            moved["_observed_fields"] = observed | self._moved(observed, order)
        return moved

    @cached_property
    def _counted(self) -> Matrix:
        return Matrix(self._cells)

    @cached_property
    def _exact(self) -> Matrix:
        return self._counted if self._unrounded is None else Matrix(self._unrounded)

    @cached_property
    def _units(self) -> Matrix:
        return Matrix([0] * len(self._cells) if self._amounts is None else self._amounts)

    @cached_property
    def _curves(self) -> ScoreHistogram:
        positive = self._positive("a figure from scores")
        weights = positive._projection.weights if positive._projection else None
        return ScoreHistogram(
            self._scores, self._task.threshold, positive.costs, self._score_amounts, weights
        )

    def _against_rest(self, index: int) -> Confusion:
        return self._confusion(index, None)

    def _confusion(self, index: int, projection: Projection | None) -> Confusion:
        tp, fp, fn, tn = map(int, self._counted.against_rest(index))
        amounts = self._units.against_rest(index) if self.has_amounts else (0, 0, 0, 0)
        costs = self._task.costs_for(index)
        return Confusion(
            tp=tp, fp=fp, fn=fn, tn=tn, costs=costs, _amounts=amounts, _projection=projection
        )

    def _positive(self, figure: str) -> Confusion:
        if self._task.positive is None:
            raise ValueError(NO_POSITIVE.format(figure))
        return self._against_rest(self._task.positive)
