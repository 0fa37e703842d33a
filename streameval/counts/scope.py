"""Everything that is counted for one scope: all traffic, or one slice."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from streameval import codes
from streameval.counts.windowed import WindowedCounts
from streameval.event import Event
from streameval.runtime.arrays import fill, to_bytes, zeros
from streameval.runtime.clock import Clock

# The codes of `expected`. In each optional series, code 0 is an event that it has no use for.
CALLED_NEGATIVE = 1
CALLED_POSITIVE = 2


class ScopeSettings:
    """What the scopes of one monitor have in common."""

    def __init__(self, classes: int, positive: int, clock: Clock) -> None:
        self.classes = classes
        self.positive = positive
        self.clock = clock
        self.sizes: Sequence[int] = ()
        self.spans: Sequence[float] = ()

    def new_series(self, name: str) -> WindowedCounts:
        code_counts = {
            "outcomes": self.classes * self.classes,
            "scored": 1 + 2 * codes.SCORE_CELLS,
            "abstained": 2,
            "expected": 3,
        }
        series = WindowedCounts(code_counts[name], name == "expected", self.clock)
        series.set_windows(self.sizes, self.spans)
        return series


class Scope:
    """`outcomes` and `scored` follow the outcomes; `abstained` and `expected` the predictions.

    All but `outcomes` are made by the first event that needs them. Only the whole keeps scores.
    """

    def __init__(self, settings: ScopeSettings, slice_id: int, values: tuple[str, ...]) -> None:
        self.settings = settings
        self.slice_id = slice_id
        self.values = values
        self.predicted = zeros(settings.classes)
        self.outcomes = settings.new_series("outcomes")
        self.scored: WindowedCounts | None = None
        self.abstained: WindowedCounts | None = None
        self.expected: WindowedCounts | None = None

    def add_prediction(self, event: Event) -> None:
        self._prepare_for_prediction(event)
        if event.predicted != codes.NONE:
            self.predicted[event.predicted] += event.copies
        if self.abstained is not None:
            self.abstained.add(event.predicted == codes.NONE, 0, event)
        if self.expected is not None:
            self.expected.add(self._expected_code(event), _probability(event.score), event)

    def add_outcome(self, event: Event) -> None:
        self._prepare_for_outcome(event)
        self.outcomes.add(event.truth * self.settings.classes + event.predicted, 0, event)
        if self.scored is not None:
            self.scored.add(self._scored_code(event), 0, event)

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

    def _start(self, name: str) -> None:
        setattr(self, name, self.settings.new_series(name))

    def _expected_code(self, event: Event) -> int:
        return 0 if event.score == codes.NONE else 1 + (event.predicted == self.settings.positive)

    def _scored_code(self, event: Event) -> int:
        if event.score == codes.NONE:
            return 0
        row = codes.SCORE_CELLS if event.truth == self.settings.positive else 0
        return 1 + row + (event.score & codes.CELL_MASK)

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

    def predictions(self) -> list[int]:
        return [self.predicted[each] for each in range(self.settings.classes)]

    def follow_settings(self) -> None:
        for series in self._series().values():
            series.set_windows(self.settings.sizes, self.settings.spans)

    def _series(self) -> dict[str, WindowedCounts]:
        named = {
            "outcomes": self.outcomes,
            "scored": self.scored,
            "abstained": self.abstained,
            "expected": self.expected,
        }
        return {name: series for name, series in named.items() if series is not None}

    def dump(self) -> dict[str, Any]:
        named = {name: series.dump() for name, series in self._series().items()}
        return {"predicted": to_bytes(self.predicted), "tallies": named}

    def restore(self, state: dict[str, Any]) -> None:
        fill(self.predicted, state["predicted"])
        for name, stored in state["tallies"].items():
            self._start(name)
            getattr(self, name).restore(stored)


def _probability(score: int) -> int:
    return 0 if score == codes.NONE else score >> codes.CELL_BITS
