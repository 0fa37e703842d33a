"""A snapshot of many classes that has each one's totals, but not what it was mistaken for."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NoReturn

from streameval.metrics.costs import Costs
from streameval.metrics.matrix import Matrix
from streameval.metrics.snapshot import Snapshot

NO_MATRIX = "with over 20 classes, history keeps each one's totals, and no matrix"


class ClassTotals(Matrix):
    """A matrix's totals, from each class's hits, then its misses, and then its false alarms."""

    def __init__(self, totals: Sequence[float]) -> None:
        self.width = width = len(totals) // 3
        self._hits, misses, wrong = (totals[at : at + width] for at in range(0, 3 * width, width))
        self.actual = tuple(map(sum, zip(self._hits, misses, strict=True)))
        self.predicted = tuple(map(sum, zip(self._hits, wrong, strict=True)))
        self.correct, self.total = sum(self._hits), sum(self.actual)

    def hits(self, index: int) -> float:
        return self._hits[index]

    @property
    def cells(self) -> NoReturn:  # type: ignore[override]
        raise ValueError(NO_MATRIX)


@dataclass(frozen=True, repr=False)
class TotalsSnapshot(Snapshot):
    """A snapshot whose `_cells` and `_amounts` are laid out for `ClassTotals`."""

    @property
    def matrix(self) -> NoReturn:
        raise ValueError(NO_MATRIX)

    @property
    def total_cost(self) -> float:
        return super().total_cost if isinstance(self._task.costs, Costs) else math.nan

    def _rows(self) -> list[list[int]]:
        return []

    @cached_property
    def _counted(self) -> ClassTotals:
        return ClassTotals(self._cells)

    @cached_property
    def _units(self) -> Matrix:
        return ClassTotals(self._amounts or [0] * len(self._cells))
