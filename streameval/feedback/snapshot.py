"""A snapshot of the predictions made in a window, as if all their labels were in."""

import math
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from streameval.metrics.confusion import Confusion, Projection
from streameval.metrics.formulas import weighted_wilson
from streameval.metrics.matrix import Matrix
from streameval.metrics.printout import Figure
from streameval.metrics.snapshot import Snapshot

Z_95 = 1.959964


@dataclass(frozen=True, repr=False, kw_only=True)
class ProjectedSnapshot(Snapshot):
    """A snapshot of projected counts. If there are none, `unknown` and `notes` say why."""

    unknown: str | None
    predictions: tuple[int, ...]
    """The window's, by predicted class."""
    _weights: Sequence[float] = field(hash=False)
    _maturity: float = field(compare=False)
    _observed_fields: dict[str, object] = field(compare=False)
    _miss_factors: tuple[tuple[Hashable, float], ...] = field(default=(), compare=False)
    """The classes whose misses a change in the speed of reports may have put off, and how far."""

    @property
    def maturity(self) -> float:
        return self._maturity

    @cached_property
    def observed(self) -> Snapshot:
        return Snapshot(
            window=self.window,
            abstentions=self.abstentions,
            alarm_open=self.alarm_open,
            _task=self._task,
            _estimate=self._estimate,
            _open_alarms=self._open_alarms,
            _label_rates=self._label_rates,
            **self._observed_fields,  # type: ignore[arg-type]
        )

    def interval(self, name: str, confidence: float = 0.95) -> tuple[float, float]:
        """The interval that the labels really seen allow."""
        if name != "accuracy":
            return super().interval(name, confidence)
        if len(self.classes) == 2:
            return self._against_rest(self._task.positive or 0).interval(name, confidence)
        counts, variances = self._padded
        exact, wrong = self._exact, (variances.total - variances.correct)
        return weighted_wilson(
            (exact.correct, variances.correct / counts.correct),
            (max(exact.total - exact.correct, 0), wrong / (counts.total - counts.correct)),
            confidence,
        )

    def _against_rest(self, index: int) -> Confusion:
        if index not in self._confusions:
            tp, fp, fn, tn = self._exact.against_rest(index)
            weights = self._weights_against_rest(index)
            factor = dict(self._miss_factors).get(self.classes[index], 1.0)
            exact = Projection(
                tp=tp, fp=max(fp, 0), fn=max(fn, 0), tn=tn, weights=weights, miss_factor=factor
            )
            self._confusions[index] = self._confusion(index, exact)
        return self._confusions[index]

    def _weights_against_rest(self, index: int) -> tuple[float, ...]:
        if len(self.classes) == 2:  # each outcome is one cell
            tn, fp, fn, tp = self._weights if index else self._weights[::-1]
            return tp, fp, fn, tn
        counts, variances = (each.against_rest(index) for each in self._padded)
        return tuple(v / n for v, n in zip(variances, counts, strict=True))

    @cached_property
    def _confusions(self) -> dict[int, Confusion]:
        return {}

    @cached_property
    def _padded(self) -> tuple[Matrix, Matrix]:
        """Cells and their variances, padded so that a cell without a label has its say."""
        padding = 0.5 / (len(self.classes) - 1)
        pairs = list(zip(self._exact.cells, self._weights, strict=True))
        cells = [count + padding * weight for count, weight in pairs]
        return Matrix(cells), Matrix([n * w for n, w in zip(cells, self._weights, strict=True)])

    def __repr__(self) -> str:
        if self.unknown is None:
            return super().__repr__()
        return "\n\n".join([self._heading(), "\n".join(self.notes)])

    def _heading(self) -> str:
        labels = f"{self.observed.n:,} labels"
        if self.unknown:
            basis = f"unknown, with {labels} on {sum(self.predictions):,} predictions"
        else:
            basis = f"{self.n:,} predictions, projected from {labels}"
        return super()._heading().replace(f"{self.n:,} outcomes", basis, 1)

    def _figures(self) -> Iterator[Figure]:
        yield from super()._figures()
        if self._task.positive is not None and not math.isnan(self.recall):
            low, high = self.interval("recall")
            yield Figure("recall at least", low)
            yield Figure("recall at most", high)
        if not math.isnan(self.maturity):
            yield Figure("maturity", self.maturity)


def effective_size(confusion: Confusion, name: str) -> float:
    """The size of a fair sample whose 95% Wilson interval would just cover this figure's."""
    figure = getattr(confusion, name)
    if math.isnan(figure):
        return 0.0
    bounds = confusion.interval(name)
    sizes = [Z_95**2 * b * (1 - b) / (figure - b) ** 2 for b in bounds if abs(b - figure) > 1e-12]
    return min(sizes, default=0.0)
