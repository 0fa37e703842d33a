"""Everything that is counted for one scope: all traffic, or one slice."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from streameval import codes
from streameval.counts.pairs import pack_pairs
from streameval.counts.run import Run
from streameval.counts.windowed import WindowedCounts
from streameval.counts.windows import AMOUNTS, PROBABILITIES, UNWEIGHTED
from streameval.event import Event
from streameval.runtime.arrays import fill, to_bytes, zeros
from streameval.runtime.clock import Clock

# The codes of `expected`. In each optional series, code 0 is an event that it has no use for.
CALLED_NEGATIVE = 1
CALLED_POSITIVE = 2

MIN_STRETCH = 1024  # rows; fewer are quicker one by one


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

    All but `outcomes` are made once they are needed. Only the whole keeps scores.
    """

    def __init__(self, settings: ScopeSettings, slice_id: int, values: tuple[str, ...]) -> None:
        self.settings = settings
        self.slice_id = slice_id
        self.values = values
        self.predicted = zeros(settings.classes)
        self.outcomes = settings.new_series("outcomes")
        self.is_plain = True  # whether it has no other series
        self.scored: WindowedCounts | None = None
        self.amounts: WindowedCounts | None = None
        self.scored_amounts: WindowedCounts | None = None
        self.abstained: WindowedCounts | None = None
        self.expected: WindowedCounts | None = None
        self.corrected: dict[int, int] | None = None  # what corrections have added to each outcome

    def add(self, event: Event) -> None:
        """Count an event's prediction, its outcome, or both."""
        is_new_score = event.score != codes.NONE and (self.scored is None or self.expected is None)
        if is_new_score or event.amount != codes.NONE or event.predicted == codes.NONE:
            self.prepare_for(event)
        if event.kind <= codes.PREDICTION:
            self._add_prediction(event)
        if _is_outcome(event.truth, event.predicted):
            self._add_outcome(event)

    def _add_prediction(self, event: Event) -> None:
        if event.predicted != codes.NONE:
            self.predicted[event.predicted] += event.copies
        if self.abstained is not None:
            self.abstained.add(event.predicted == codes.NONE, 0, event)
        if self.expected is not None:
            chances = _probability(event.score) * event.copies
            self.expected.add(self._expected_code(event.predicted, event.score), chances, event)

    def _add_outcome(self, event: Event) -> None:
        cell = event.truth * self.settings.classes + event.predicted
        self.outcomes.add(cell, 0, event)
        if self.scored is not None:
            self.scored.add(self._scored_code(event.truth, event.score), 0, event)
        if self.amounts is not None:
            amount = max(event.amount, 0)
            self.amounts.add(_amount_code(cell, event.amount), amount, event)
            if self.scored_amounts is not None:
                self.scored_amounts.add(self._scored_code(event.truth, event.score), amount, event)

    def correct(self, event: Event) -> None:
        """Count an outcome as if its new label had been the only one."""
        self.prepare_for(event)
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

    def end_table(self, seed: int) -> None:
        for series in self._series().values():
            series.end_table(seed)

    def _prepare(self, has_score: bool, has_amount: bool, abstains: bool) -> None:
        """Make the series that events will need. This comes first, as memory may run out."""
        if abstains and self.abstained is None:
            self._start("abstained")
        if has_score and self.slice_id == codes.WHOLE:
            if self.expected is None:
                self._start("expected")
            if self.scored is None:
                self._start("scored")
        if has_amount:
            if self.amounts is None:
                self._start("amounts")
            if self.scored is not None and self.scored_amounts is None:
                self._start("scored_amounts")

    def prepare_for(self, event: Event) -> None:
        abstains = event.predicted == codes.NONE and event.kind <= codes.PREDICTION
        self._prepare(event.score != codes.NONE, event.amount != codes.NONE, abstains)

    def prepare_for_rows(self, run: Run, start: int, stop: int) -> None:
        """A series started early gives code 0 to the rows before the first that needs it."""
        has_score, has_amount = run.any_score(start, stop), run.any_amount(start, stop)
        self._prepare(has_score, has_amount, run.any_abstention(start, stop))

    def _start(self, name: str) -> None:
        setattr(self, name, self.settings.new_series(name))
        self.is_plain &= name == "outcomes"

    def _expected_code(self, predicted: int, score: int) -> int:
        return 0 if score == codes.NONE else 1 + (predicted == self.settings.positive)

    def _scored_code(self, truth: int, score: int) -> int:
        if score == codes.NONE:
            return 0
        row = codes.SCORE_CELLS * (truth == self.settings.positive)
        return 1 + row + (score & codes.CELL_MASK)

    def add_rows(self, run: Run, start: int, stop: int) -> int:
        """`add` for rows that have been prepared for. Returns how many were outcomes."""
        outcomes = 0
        while start < stop:
            end = self.outcomes.end_of_stretch(run, start, stop)
            is_stretch = end == stop or end - start >= MIN_STRETCH
            if not is_stretch and self.outcomes.end_of_stretch(run, end, stop) < end + MIN_STRETCH:
                end = stop  # the times are shuffled, or far apart
            outcomes += self._add_part(run, start, end, is_stretch)
            start = end
        return outcomes

    def _add_part(self, run: Run, start: int, stop: int, is_stretch: bool) -> int:
        """The rows of a stretch fall into the same buckets of time, and so are counted together."""
        outcomes = paired = self._add_pairs(run, start, stop) if run.is_binary and is_stretch else 0
        if start + paired < stop:
            outcomes += self._add_cells(run, start + paired, stop, is_stretch)
        if self.abstained is not None:
            run.open()
            for row in range(start, stop):
                run.row_codes[row] = run.predicted[row] == codes.NONE
            self.abstained.add_rows(run, start, stop, is_stretch)
        if self.expected is not None:
            run.open()
            for row in range(start, stop):
                score = run.scores[row] if run.has_scores else codes.NONE
                run.row_codes[row] = self._expected_code(run.predicted[row], score)
                run.weights[row] = _probability(score)
            self.expected.add_rows(run, start, stop, is_stretch)
        if self.amounts is not None:
            self._write_amounts(run, start, stop)
            self.amounts.add_rows(run, start, stop, is_stretch)
        if self.scored is not None:
            self._write_scored_codes(run, start, stop)
            self.scored.add_rows(run, start, stop, is_stretch)
        if self.scored_amounts is not None:  # with the last codes and the last weights written
            self.scored_amounts.add_rows(run, start, stop, is_stretch)
        return outcomes

    def _add_pairs(self, run: Run, start: int, stop: int) -> int:
        """Count the rows that fill whole words, and say how many they were."""
        words = pack_pairs(run.columns.truth[start:stop], run.columns.predicted[start:stop])
        added = self.outcomes.add_pairs(words, run.time_of(start))
        self.predicted[0] += added[0] + added[2]
        self.predicted[1] += added[1] + added[3]
        return sum(added)

    def _add_cells(self, run: Run, start: int, stop: int, is_stretch: bool) -> int:
        run.open()
        classes, outcomes, counts = self.settings.classes, 0, self.predicted
        truths, predictions, row_codes = run.truth, run.predicted, run.row_codes
        for row in range(start, stop):
            truth, predicted = truths[row], predictions[row]
            if predicted != codes.NONE:
                counts[predicted] += 1
            is_outcome = _is_outcome(truth, predicted)
            row_codes[row] = truth * classes + predicted if is_outcome else codes.NONE
            outcomes += is_outcome
        self.outcomes.add_rows(run, start, stop, is_stretch)
        return outcomes

    def _write_amounts(self, run: Run, start: int, stop: int) -> None:
        run.open()
        for row in range(start, stop):
            truth, predicted = run.truth[row], run.predicted[row]
            amount = run.amounts[row] if run.has_amounts else codes.NONE
            code = _amount_code(truth * self.settings.classes + predicted, amount)
            run.row_codes[row] = code if _is_outcome(truth, predicted) else codes.NONE
            run.weights[row] = max(amount, 0)

    def _write_scored_codes(self, run: Run, start: int, stop: int) -> None:
        run.open()
        for row in range(start, stop):
            truth, predicted = run.truth[row], run.predicted[row]
            code = self._scored_code(truth, run.scores[row] if run.has_scores else codes.NONE)
            run.row_codes[row] = code if _is_outcome(truth, predicted) else codes.NONE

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


def _is_outcome(truth: int, predicted: int) -> bool:
    return codes.NONE not in (truth, predicted)


def _amount_code(cell: int, amount: int) -> int:
    return 0 if amount == codes.NONE else 1 + cell


def _probability(score: int) -> int:
    return 0 if score == codes.NONE else score >> codes.CELL_BITS
