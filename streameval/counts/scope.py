"""Everything that is counted for one scope: all traffic, or one slice."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from streameval import codes
from streameval.counts.windowed import WindowedCounts
from streameval.counts.windows import AMOUNTS, PROBABILITIES, UNWEIGHTED
from streameval.event import Event
from streameval.runtime.arrays import fill, to_bytes, zeros
from streameval.runtime.clock import Clock

# The codes of `expected`. In each optional series, code 0 is an event that it has no use for.
CALLED_NEGATIVE = 1
CALLED_POSITIVE = 2


def series_shapes(classes: int) -> dict[str, tuple[int, int]]:
    """For each series that a scope may have, how many codes it has and what its weights are."""
    return {
        "outcomes": (classes * classes, UNWEIGHTED),
        "scored": (1 + 2 * codes.SCORE_CELLS, UNWEIGHTED),
        "amounts": (1 + classes * classes, AMOUNTS),
        "scored_amounts": (1 + 2 * codes.SCORE_CELLS, AMOUNTS),
        "abstained": (2, UNWEIGHTED),
        "expected": (3, PROBABILITIES),
    }


class ScopeSettings:
    """What the scopes of one monitor have in common."""

    def __init__(self, classes: int, positive: int, clock: Clock) -> None:
        self.classes = classes
        self.positive = positive
        self.clock = clock
        self.sizes: Sequence[int] = ()
        self.spans: Sequence[float] = ()

    def new_series(self, name: str) -> WindowedCounts:
        series = WindowedCounts(*series_shapes(self.classes)[name], self.clock)
        series.set_windows(self.sizes, self.spans)
        return series


class Scope:
    """`abstained` and `expected` follow the predictions, and the other series the outcomes.

    All but `outcomes` are made by the first event that needs them. Only the whole keeps scores.
    """

    def __init__(self, settings: ScopeSettings, slice_id: int, values: tuple[str, ...]) -> None:
        self.settings = settings
        self.slice_id = slice_id
        self.values = values
        self.predicted = zeros(settings.classes)
        self.outcomes = settings.new_series("outcomes")
        self.scored: WindowedCounts | None = None
        self.amounts: WindowedCounts | None = None
        self.scored_amounts: WindowedCounts | None = None
        self.abstained: WindowedCounts | None = None
        self.expected: WindowedCounts | None = None
        self.corrected: dict[int, int] | None = None  # what corrections have added to each outcome

    def add_prediction(self, event: Event) -> None:
        self._prepare_for_prediction(event)
        if event.predicted != codes.NONE:
            self.predicted[event.predicted] += event.copies
        if self.abstained is not None:
            self.abstained.add(event.predicted == codes.NONE, 0, event)
        if self.expected is not None:
            chances = _probability(event.score) * event.copies
            self.expected.add(self._expected_code(event), chances, event)

    def add_outcome(self, event: Event) -> None:
        self._prepare_for_outcome(event)
        cell = event.truth * self.settings.classes + event.predicted
        self.outcomes.add(cell, 0, event)
        if self.scored is not None:
            self.scored.add(self._scored_code(event.truth, event.score), 0, event)
        if self.amounts is not None:
            amount = max(event.amount, 0)
            self.amounts.add(0 if event.amount == codes.NONE else 1 + cell, amount, event)
            if self.scored_amounts is not None:
                self.scored_amounts.add(self._scored_code(event.truth, event.score), amount, event)

    def correct(self, event: Event) -> None:
        """Count an outcome as if its new label had been the only one."""
        self._prepare_for_outcome(event)
        old = event.previous * self.settings.classes + event.predicted
        new = event.truth * self.settings.classes + event.predicted
        corrected = self.corrected = self.corrected or {}
        corrected[old] = corrected.get(old, 0) - self.outcomes.correct(old, new, 0, event)
        corrected[new] = corrected.get(new, 0) + event.copies
        if self.amounts is not None and event.amount != codes.NONE:
            self.amounts.correct(1 + old, 1 + new, event.amount, event)
        if self.scored is not None and event.score != codes.NONE:
            old = self._scored_code(event.previous, event.score)
            new = self._scored_code(event.truth, event.score)
            self.scored.correct(old, new, 0, event)
            if self.scored_amounts is not None and event.amount != codes.NONE:
                self.scored_amounts.correct(old, new, event.amount, event)

    def prepare_for(self, event: Event) -> None:
        """Make the series that a table's row will need, so that they see the whole table."""
        if event.kind == codes.UPDATE:
            self._prepare_for_prediction(event)
        if event.truth != codes.NONE and event.predicted != codes.NONE:
            self._prepare_for_outcome(event)

    def end_table(self, seed: int) -> None:
        for series in self._series().values():
            series.end_table(seed)

    def _prepare_for_prediction(self, event: Event) -> None:
        if event.predicted == codes.NONE and self.abstained is None:
            self._start("abstained")
        if event.score != codes.NONE and self.expected is None and self.slice_id == codes.WHOLE:
            self._start("expected")

    def _prepare_for_outcome(self, event: Event) -> None:
        if event.score != codes.NONE and self.scored is None and self.slice_id == codes.WHOLE:
            self._start("scored")
        if event.amount != codes.NONE:
            if self.amounts is None:
                self._start("amounts")
            if self.scored is not None and self.scored_amounts is None:
                self._start("scored_amounts")

    def _start(self, name: str) -> None:
        setattr(self, name, self.settings.new_series(name))

    def _expected_code(self, event: Event) -> int:
        return 0 if event.score == codes.NONE else 1 + (event.predicted == self.settings.positive)

    def _scored_code(self, truth: int, score: int) -> int:
        if score == codes.NONE:
            return 0
        row = codes.SCORE_CELLS if truth == self.settings.positive else 0
        return 1 + row + (score & codes.CELL_MASK)

    def takes_pairs(self) -> bool:
        """Whether `add_pairs` would leave no series behind."""
        return self.settings.classes == 2 and len(self._series()) == 1

    def add_pairs(self, words: Any, time: float) -> None:
        added = self.outcomes.add_pairs(words, time)
        self.predicted[0] += added[0] + added[2]
        self.predicted[1] += added[1] + added[3]

    def read(self, size: int | None, span: float | None) -> dict[str, Sequence[int]]:
        """A copy of one window of each series."""
        return {name: series.read(size, span) for name, series in self._series().items()}

    def first_seen(self) -> list[int] | None:
        """All-time outcomes by their first labels, which never fall. None with no correction."""
        if self.corrected is None:
            return None
        cells = list(self.outcomes.read(None, None))
        for cell, added in self.corrected.items():
            cells[cell] -= added
        return cells

    def history(self, span: float) -> list[tuple[float, list[int]]]:
        """The start and the outcomes of each bucket of a time window that has any, oldest first."""
        return self.outcomes.history(span)

    def predictions(self) -> list[int]:
        return [self.predicted[each] for each in range(self.settings.classes)]

    def follow_settings(self) -> None:
        for series in self._series().values():
            series.set_windows(self.settings.sizes, self.settings.spans)

    def _series(self) -> dict[str, WindowedCounts]:
        named = {
            "outcomes": self.outcomes,
            "scored": self.scored,
            "amounts": self.amounts,
            "scored_amounts": self.scored_amounts,
            "abstained": self.abstained,
            "expected": self.expected,
        }
        return {name: series for name, series in named.items() if series is not None}

    def dump(self) -> dict[str, Any]:
        named = {name: series.dump() for name, series in self._series().items()}
        state = {"predicted": to_bytes(self.predicted), "tallies": named}
        return state | {"corrected": list(self.corrected.items())} if self.corrected else state

    def restore(self, state: dict[str, Any]) -> None:
        fill(self.predicted, state["predicted"])
        self.corrected = dict(state.get("corrected", ())) or None
        for name, stored in state["tallies"].items():
            self._start(name)
            getattr(self, name).restore(stored)


def _probability(score: int) -> int:
    return 0 if score == codes.NONE else score >> codes.CELL_BITS
