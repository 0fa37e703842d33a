"""What a state keeps for `feedback`: predictions and their labels, by the prediction's time."""

from __future__ import annotations

from collections.abc import Sequence
from math import ceil, inf
from typing import Any, Literal, NamedTuple

from streameval import codes
from streameval.event import Event
from streameval.feedback import codes as layout
from streameval.feedback.cohorts import CohortTable
from streameval.feedback.delays import BINS, DelayTable, delay_sums_table, history_table
from streameval.join import codes as marks
from streameval.runtime.arrays import small_zeros
from streameval.runtime.clock import Clock
from streameval.runtime.threads import interruptible

REMOVED = -1  # in place of a slice's id, for the slices that have been removed
COHORTS_PER_WINDOW = 64

Kind = Literal["sampled", "reported"]


class FeedbackSettings(NamedTuple):
    """How labels come. `default_label` is a class's position under "reported", or else NONE."""

    kind: Kind
    timeout: float
    default_label: int


def window_table(span: float, step: int, clock: Clock) -> CohortTable:
    """The table of one window, with room for predictions dated ahead of the clock."""
    seconds = max(span / COHORTS_PER_WINDOW, 1.0)
    size = ceil((span + codes.MAX_SECONDS_AHEAD) / seconds) + 1
    return CohortTable(seconds, 1, size, step, clock)


def tables_bytes(
    wanted: Sequence[FeedbackSettings],
    spans: Sequence[float],
    classes: int,
    scopes: int,
    amounts: bool,
) -> int:
    """The most that a monitor's tables take, scores aside, which are a few MB."""
    clock = Clock(None)
    history_rows = history_table(1, clock).last_row + 1
    rows = history_rows + sum([window_table(span, 1, clock).last_row + 1 for span in spans])
    columns = (2 + amounts) * (2 * classes * classes + 2 * classes + 1)
    delays = history_rows * classes * BINS * len(_default_labels(wanted))
    delay_sums = (delay_sums_table(clock).last_row + 1) * 2 * classes * bool(delays)
    return 8 * (scopes * (rows * columns + delay_sums) + delays)


def _default_labels(wanted: Sequence[FeedbackSettings]) -> list[int]:
    return list({each.default_label: None for each in wanted if each.kind == "reported"})


def block_size(block: int, classes: int) -> int:
    if block in (layout.PREDICTIONS, layout.PREDICTION_AMOUNTS):
        return 2 * classes + 1
    return {layout.EXPECTED: 4, layout.WITH_AMOUNT: 1}.get(block, classes * classes)


class ScopeTables:
    """A table for all time, which heads a chain with one for each window."""

    def __init__(self, history: CohortTable, spans: Sequence[float], clock: Clock) -> None:
        self.history = history
        self.clock = clock
        self.windows: dict[float, CohortTable] = {}
        # For a month or so, predictions and then labels, by side and group of scores.
        self.reviews = CohortTable(4 * 86_400, 1, 8, 4 * layout.SCORE_GROUPS, clock)
        self.delay_sums = delay_sums_table(clock)
        self.set_windows(spans)

    def set_windows(self, spans: Sequence[float]) -> None:
        self.windows = {span: self.windows.get(span) or self._new_window(span) for span in spans}
        following = None
        for table in (*self.windows.values(), self.history):
            table.next, following = following, table

    def table(self, span: float | None) -> CohortTable:
        """The table of a window, or of all time. One that is not kept here is empty."""
        if span is None:
            return self.history
        return self.windows.get(span) or self._new_window(span)

    def _new_window(self, span: float) -> CohortTable:
        return window_table(span, self.history.step, self.clock)

    def merge(self, other: ScopeTables) -> None:
        for span in (None, *self.windows):
            self.table(span).merge(other.table(span))
        self.delay_sums.merge(other.delay_sums)

    def dump(self) -> dict[str, Any]:
        windows = [[span, table.dump()] for span, table in self.windows.items()]
        state = {"history": self.history.dump(), "windows": windows, "reviews": self.reviews.dump()}
        if self.delay_sums.columns:  # optional, as 0.2.0 drops it
            state["delay_sums"] = self.delay_sums.dump()
        return state

    def restore(self, state: dict[str, Any]) -> None:
        self.history.restore(state["history"])
        self.reviews.restore(state["reviews"])
        if "delay_sums" in state:
            self.delay_sums.restore(state["delay_sums"])
        for span, stored in state["windows"]:
            self.windows[span].restore(stored)


class FeedbackTables:
    """The cohorts of every scope, and the delays of labels.

    They take every event, also while the monitor's definition has no `feedback`, so that a rollback
    leaves no hole. `switched_at` is when a monitor that had counted already got them, or else None.
    """

    def __init__(
        self, classes: int, positive: int, clock: Clock, switched_at: float | None
    ) -> None:
        self.classes = classes
        self.positive = positive
        self.clock = clock
        self.latest_label = codes.NONE  # the default label of the settings that came last
        self.is_sampled = False
        self.spans: tuple[float, ...] = ()
        self.switched_at = switched_at
        self.start = -inf if switched_at is None else switched_at
        self.first_prediction = inf
        self.first_unflagged = inf  # the earliest prediction here that was made without `feedback`
        self.is_sliced = False
        self.offsets = small_zeros(layout.BLOCKS)  # of each block that is in use
        self.offsets[layout.LABELS] = block_size(layout.PREDICTIONS, classes)
        self.columns = self.offsets[layout.LABELS] + block_size(layout.LABELS, classes)
        self.whole = self._new_scope()
        self.scopes = {codes.WHOLE: self.whole}
        self.scores = ScopeTables(
            CohortTable(86_400, 0, 0, layout.SCORE_RUNS * codes.SCORE_CELLS, clock), (), clock
        )
        # Drawn labels' extra weights and then squares, by truth, side and group of scores.
        self.drawn_scores = ScopeTables(
            CohortTable(86_400, 0, 0, 8 * layout.SCORE_GROUPS, clock), (), clock
        )
        self.draws = history_table(6, clock)  # by side: those drawn, labelled, and the delays' sum
        self.last_draw = -inf
        self.unrounded = 0.0  # the fraction of a repeat that is yet to be taken back
        self.delays: list[DelayTable] = []  # one for each default label
        self.earlier_delays = DelayTable(classes, codes.NONE, clock)  # from before the switch

    def configure(self, wanted: Sequence[FeedbackSettings], spans: Sequence[float]) -> None:
        self.delays = [self.delays_for(label) for label in _default_labels(wanted)]
        for each in wanted:
            self.latest_label = each.default_label
            if each.kind == "reported":
                self.earlier_delays.default_label = each.default_label
        self.is_sampled = "sampled" in [each.kind for each in wanted]
        self.spans = tuple(spans)
        for scope in (*self.scopes.values(), self.scores, self.drawn_scores):
            scope.set_windows(self.spans)

    def delays_for(self, default_label: int) -> DelayTable:
        """The delays under a default label, or else a table that learns from now on."""
        for delays in self.delays:
            if delays.default_label == default_label:
                return delays
        delays = DelayTable(self.classes, default_label, self.clock)
        if self.first_prediction < inf:
            delays.start = self.whole.history.newest * self.whole.history.seconds
        return delays

    def observe(self, event: Event, slice_id: int) -> None:
        if event.flags & codes.DELAY_ONLY:
            self._teach(self.earlier_delays, event)
        elif event.predicted_at < self.start:
            pass
        elif event.kind == codes.RELEASE:
            self._take_back(event, slice_id)
        elif event.flags & codes.FEEDBACK:
            self._observe(event, slice_id)
        else:
            self._observe_unflagged(event, slice_id)

    def _take_back(self, repeat: Event, slice_id: int) -> None:
        """Uncount the repeated predictions that the join could not know. See `Join._repeat`."""
        event, weight = repeat.copy(), _weight_of(repeat)
        repeats = int(self.unrounded + weight)
        self.unrounded += weight - repeats
        event.kind, event.copies = codes.PREDICTION, 1 - repeats if weight > 1 else 1
        if event.amount != codes.NONE:
            event.amount *= event.copies
        self._count_in_scopes(event, slice_id)
        if event.score != codes.NONE and event.predicted != codes.NONE:
            self._add_score(event, layout.ANY_TRUTH, 1)

    def _observe_unflagged(self, event: Event, slice_id: int) -> None:
        """Count an event whose prediction was made without `feedback`, if that is counted here."""
        if event.kind <= codes.PREDICTION:
            self.first_unflagged = min(self.first_unflagged, event.predicted_at)
        elif event.kind == codes.MATCH and event.truth == codes.NONE:
            event = event.copy()  # its outcome is held back, and that OUTCOME is passed over
            event.truth, event.previous = event.previous, codes.NONE
        if event.kind != codes.OUTCOME and event.predicted_at >= self.first_unflagged:
            self._observe(event, slice_id)

    def _observe(self, event: Event, slice_id: int) -> None:
        if event.flags & marks.WEIGHT_BITS and event.predicted != codes.NONE:
            self._count_draw(event)
        self._count_in_scopes(event, slice_id)
        if event.score != codes.NONE and event.predicted != codes.NONE:
            self._count_score(event)
        if _is_joined(event):
            for delays in self.delays:
                self._teach(delays, event)
        self.first_prediction = min(self.first_prediction, event.predicted_at)

    def _count_in_scopes(self, event: Event, slice_id: int) -> None:
        self._count(self.whole, event)
        if slice_id != codes.WHOLE:
            self._count(self._slice(slice_id), event)
        elif self.is_sliced:
            self._count(self._slice(REMOVED), event)

    def scope(self, slice_id: int) -> ScopeTables:
        """The tables of a slice, which are empty if it has no predictions here."""
        return self.scopes.get(slice_id) or self._new_scope()

    def _slice(self, slice_id: int) -> ScopeTables:
        scope = self.scopes.get(slice_id)
        if scope is None:
            scope = self.scopes[slice_id] = self._new_scope()
            self.is_sliced = True
        return scope

    def _new_scope(self) -> ScopeTables:
        return ScopeTables(
            history_table(self.classes * self.classes // 2 + 1, self.clock), self.spans, self.clock
        )

    def _count(self, scope: ScopeTables, event: Event) -> None:
        if event.kind <= codes.PREDICTION:
            column = event.predicted + self.classes * _is_joined(event)
            if event.predicted == codes.NONE:
                column = 2 * self.classes
            scope.history.add(event.predicted_at, column, event.copies)
            if event.amount != codes.NONE:
                self._add(scope, event, layout.PREDICTION_AMOUNTS, column, event.amount)
                self._add(scope, event, layout.WITH_AMOUNT, 0, event.copies)
        if event.predicted != codes.NONE:
            if event.truth != codes.NONE:
                self._count_label(scope, event, event.truth, 1)
            if event.previous != codes.NONE:
                self._count_label(scope, event, event.previous, -1)
            if (
                event.score != codes.NONE
                and self.is_sampled
                and not event.flags & marks.WEIGHT_BITS
            ):
                self._count_review(scope, event)

    def _count_label(self, scope: ScopeTables, event: Event, truth: int, sign: int) -> None:
        cell, is_joined = truth * self.classes + event.predicted, _is_joined(event)
        self._add(
            scope, event, layout.LABELS if is_joined else layout.KNOWN, cell, sign * event.copies
        )
        if event.amount != codes.NONE:
            block = layout.LABEL_AMOUNTS if is_joined else layout.KNOWN_AMOUNTS
            self._add(scope, event, block, cell, sign * event.amount)
        if event.level or event.flags & marks.WEIGHT_BITS > 1 << marks.WEIGHT_SHIFT:
            weight = _weight_of(event)
            self._add(scope, event, layout.EXTRA_WEIGHT, cell, sign * (weight - 1))
            square = weight * weight
            if sign < 0 and event.group > 0:
                # The label was counted at a lower level, so it leaves a negative weight behind.
                square = 2 * square / 2.0**event.group - square
            self._add(scope, event, layout.EXTRA_SQUARES, cell, sign * (square - 1))
            if event.flags & marks.WEIGHT_BITS and event.amount != codes.NONE:
                self._add(
                    scope, event, layout.EXTRA_AMOUNTS, cell, sign * (weight - 1) * event.amount
                )
            if (
                event.flags & marks.WEIGHT_BITS
                and event.score != codes.NONE
                and scope is self.whole
            ):
                self._add_drawn_score(event, truth, sign * (weight - 1), sign * (square - 1))
        if self.latest_label != codes.NONE and truth != self.latest_label and _has_delay(event):
            delay = (event.time if sign > 0 else event.previous_time) - event.predicted_at
            weight = sign * event.copies * (1 << event.level)
            scope.delay_sums.add(event.predicted_at, 2 * event.predicted, weight)
            scope.delay_sums.add(
                event.predicted_at, 2 * event.predicted + 1, weight * max(delay, 0)
            )

    def _add_drawn_score(self, event: Event, truth: int, weight: float, square: float) -> None:
        column = 2 * (truth == self.positive) + (event.predicted == self.positive)
        column *= layout.SCORE_GROUPS
        column += (event.score & codes.CELL_MASK) // layout.CELLS_PER_GROUP
        self.drawn_scores.history.add(event.predicted_at, column, weight)
        self.drawn_scores.history.add(event.predicted_at, 4 * layout.SCORE_GROUPS + column, square)

    def _count_draw(self, event: Event) -> None:
        if self.last_draw == -inf:
            # These go before the blocks that only the whole has, or each slice would pay for those.
            self._add(self.whole, event, layout.EXTRA_WEIGHT, 0, 0)
            self._add(self.whole, event, layout.EXTRA_SQUARES, 0, 0)
        self.last_draw = max(self.last_draw, event.predicted_at)
        side = event.predicted == self.positive
        if event.kind == codes.MATCH:
            self.draws.add(event.predicted_at, 2 + side, 1 << event.level)
            self.draws.add(event.predicted_at, 4 + side, event.delay * (1 << event.level))
        elif event.kind == codes.PREDICTION and not event.flags & marks.UNDRAWN:
            self.draws.add(event.predicted_at, side, 1)

    def _add(self, scope: ScopeTables, event: Event, block: int, column: int, value: float) -> None:
        if not self.offsets[block]:
            self.offsets[block] = self.columns
            self.columns += block_size(block, self.classes)
        scope.history.add(event.predicted_at, self.offsets[block] + column, value)

    def _count_review(self, scope: ScopeTables, event: Event) -> None:
        column = (event.score & codes.CELL_MASK) // layout.CELLS_PER_GROUP
        column += layout.SCORE_GROUPS * (event.predicted == self.positive)
        if event.kind <= codes.PREDICTION:
            scope.reviews.add(event.predicted_at, column, event.copies)
        if event.truth != codes.NONE and event.kind != codes.CORRECTION:
            scope.reviews.add(event.predicted_at, 2 * layout.SCORE_GROUPS + column, event.copies)

    def _count_score(self, event: Event) -> None:
        if event.kind <= codes.PREDICTION:
            side = event.predicted == self.positive
            self._add_score(event, layout.ANY_TRUTH, 1)
            self._add(self.whole, event, layout.EXPECTED, side, event.copies)
            chances = event.copies * (event.score >> codes.CELL_BITS)
            self._add(self.whole, event, layout.EXPECTED, 2 + side, chances)
        if event.truth != codes.NONE:
            self._add_score(event, layout.NEGATIVE_TRUTH + (event.truth == self.positive), 1)
        if event.previous != codes.NONE:
            self._add_score(event, layout.NEGATIVE_TRUTH + (event.previous == self.positive), -1)

    def _add_score(self, event: Event, truth: int, sign: int) -> None:
        run = 2 * truth + (event.predicted == self.positive)
        column = run * codes.SCORE_CELLS + (event.score & codes.CELL_MASK)
        self.scores.history.add(event.predicted_at, column, sign * event.copies)
        if event.amount != codes.NONE:
            column += layout.SCORE_RUNS * codes.SCORE_CELLS
            self.scores.history.add(event.predicted_at, column, sign * event.amount)

    def _teach(self, delays: DelayTable, event: Event) -> None:
        """Count the delay of a label, unless silence would have given that label too."""
        delays.note_prediction(event.predicted_at)
        if _has_delay(event) and event.truth not in (codes.NONE, delays.default_label):
            delays.add(event, event.time, 1)
        if event.previous not in (codes.NONE, delays.default_label):
            delays.add(event, event.previous_time, -1)

    def remove_slice(self, slice_id: int) -> None:
        if slice_id in self.scopes:
            self._slice(REMOVED).merge(self.scopes.pop(slice_id))

    def dump(self) -> dict[str, Any]:
        is_drawn = self.last_draw > -inf
        draw = self.draws.dump(), self.drawn_scores.dump(), self.last_draw, self.unrounded
        return ({"draw": draw} if is_drawn else {}) | {
            "switched_at": self.switched_at,
            "first_prediction": None if self.first_prediction == inf else self.first_prediction,
            "blocks": [
                self.columns,
                *list(self.offsets)[: None if is_drawn else layout.EXTRA_AMOUNTS],
            ],
            # Each is called in its turn, as a checkpoint is built.
            "scopes": [[slice_id, scope.dump] for slice_id, scope in self.scopes.items()],
            "scores": self.scores.dump(),
            "delays": [self.delays_for(self.latest_label).dump(), self.earlier_delays.dump()],
            # The rest is optional: 0.2.0 neither writes it nor keeps it.
            "first_unflagged": None if self.first_unflagged == inf else self.first_unflagged,
            "other_delays": [
                [each.default_label, each.dump()]
                for each in self.delays
                if each.default_label != self.latest_label
            ],
        }

    def restore(self, state: dict[str, Any]) -> None:
        self.switched_at = state["switched_at"]
        self.start = -inf if self.switched_at is None else self.switched_at
        first, unflagged = state["first_prediction"], state.get("first_unflagged")
        self.first_prediction = inf if first is None else first
        self.first_unflagged = inf if unflagged is None else unflagged
        self.columns, *offsets = state["blocks"]
        if "draw" in state:
            draws, drawn_scores, self.last_draw, self.unrounded = state["draw"]
            self.draws.restore(draws)
            self.drawn_scores.restore(drawn_scores)
        else:
            offsets.append(0)
        for block, offset in zip(range(layout.BLOCKS), offsets, strict=True):
            if not 0 <= offset < self.columns:
                raise ValueError("a block of cohort columns is out of range")
            self.offsets[block] = offset
        for slice_id, stored in interruptible(state["scopes"]):
            self._slice(slice_id).restore(stored)
        self.scores.restore(state["scores"])
        latest, earlier = state["delays"]
        by_label = {self.latest_label: latest, **dict(state.get("other_delays", ()))}
        labels, self.delays = [each.default_label for each in self.delays], []
        self.delays = [self.delays_for(label) for label in labels]
        for delays in self.delays:
            if delays.default_label in by_label:
                delays.restore(by_label[delays.default_label])
        self.earlier_delays.restore(earlier)


def _weight_of(event: Event) -> float:
    """How many predictions an id that the join kept stands for."""
    step = max((event.flags & marks.WEIGHT_BITS) >> marks.WEIGHT_SHIFT, 1)
    weight: float = 2.0 ** (event.level + (step - 1.0) / marks.STEPS_PER_DOUBLING)
    return weight


def miscount_of(repeat: Event) -> float:
    """How many predictions were counted too often, going by a repeat that the join reported."""
    weight = _weight_of(repeat)
    return weight - 1 if weight > 1 else -1


def _has_delay(event: Event) -> bool:
    return event.delay >= 0 or event.kind == codes.CORRECTION


def _is_joined(event: Event) -> bool:
    """Whether the label comes, or came, apart from the prediction."""
    if event.kind != codes.UPDATE:
        return True
    return event.group == codes.TABLE_GROUP and (event.truth == codes.NONE or event.delay >= 0)
