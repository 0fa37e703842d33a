"""A batch call's arguments, checked whole before any of it counts."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from streameval import codes
from streameval.counts.run import Columns, Run
from streameval.errors import InvalidEvent
from streameval.event import Event, SliceKey, new_event
from streameval.inputs.column_encoder import ColumnEncoder
from streameval.inputs.columns import as_column, as_times, stretch
from streameval.inputs.encoder import Encoder
from streameval.inputs.scalars import event_time, id_text, slice_text
from streameval.values import is_single

EVENTS_AT_A_TIME = 4096  # other threads get their turn in between
MAX_ROWS_KEPT = 1_000_000  # a larger batch's ids are read twice rather than held in memory


class Batch:
    """Columns of equal length. An amount, a timestamp or a slice value may be one for every row."""

    def __init__(self, encoder: Encoder, kind: int, group: int, slice_key: SliceKey | None) -> None:
        self.encoder = encoder
        now = self.encoder.clock.read()
        self.common = new_event(kind, now, now)  # what holds for every row that does not differ
        self.common.group, self.common.flags = group, self.encoder.flags
        self.common.slice = slice_key
        self.size = codes.NONE
        self.named: list[tuple[str, Any]] = []
        self.amounts: Any = None
        self.times: Any = None
        self.shadows: Any = None
        self.shadow_classes: Any = None  # once encoded
        self.by: list[Any] | None = None  # columns, and the text of single values
        self.encoded: list[Event] | None = None  # if the rows were checked one by one
        self.refused: dict[int, str] | None = None  # why rows were left out, if they may be

    def read(
        self, ids: Any, y_true: Any, y_pred: Any, score: Any, amount: Any, timestamp: Any, by: Any
    ) -> None:
        kind = self.common.kind
        needs_truth = kind != codes.PREDICTION and y_pred is None and score is None
        self.ids = self._column(ids, "prediction_ids", kind != codes.UPDATE)
        self.truth = self._column(y_true, "y_true", needs_truth)
        self.predicted = self._column(y_pred, "y_pred", False)
        self.scores = self._column(score, "score", False)
        if amount is not None and _is_single(amount):
            self.common.amount = self.encoder.amount(amount, self.encoder.max_amount)
        else:
            self.amounts = self._column(amount, "amount", False)
        if timestamp is not None and _is_single(timestamp):
            time = event_time(timestamp, self.common.recorded_at)
            self.common.time = self.common.predicted_at = time
            self.common.flags |= codes.TIMESTAMPED
        elif timestamp is not None:
            self.times = self._column(as_times(timestamp), "timestamp", False)
        if by is not None:
            self._read_slices(by)
        for _, column in self.named:
            if len(column) != self.size:
                listed = ", ".join([f"{name} has {len(each):,}" for name, each in self.named])
                raise InvalidEvent(f"expected columns of equal length, but {listed}")

    def read_shadows(self, shadow: Any) -> None:
        """Call this before `read`, which checks the columns' lengths."""
        self.shadows = self._column(shadow, "shadow", False)

    def _column(self, values: object, name: str, is_required: bool) -> Any:
        if values is None and not is_required:
            return None
        column = as_column(values, name)
        self.named.append((name, column))
        self.size = len(column)
        return column

    def _read_slices(self, by: object) -> None:
        slicer, columns_before = self.encoder.slicer, len(self.named)
        given = slicer.ordered(by, self.common.slice)
        for index in range(len(given)):
            if _is_single(given[index]):
                given[index] = slice_text(given[index])
            else:
                given[index] = self._column(given[index], f"by[{slicer.names[index]!r}]", True)
        if len(self.named) == columns_before:
            self.common.slice = slicer.key(given)
        else:
            self.by = given

    def one_by_one(self, start: int, stop: int) -> list[Event]:
        """Encode rows as single calls would. For a few, that is quicker than making arrays."""
        ids, truth = _rows(self.ids, start, stop), _rows(self.truth, start, stop)
        predicted, scores = _rows(self.predicted, start, stop), self._score_rows(start, stop)
        amounts, times = _rows(self.amounts, start, stop), _rows(self.times, start, stop)
        shadows = _rows(self.shadows, start, stop)
        by = self.by and [
            [each] * (stop - start) if type(each) is str else stretch(each, start, stop)
            for each in self.by
        ]
        common, events = self.common, []
        for row in range(stop - start):
            try:
                event = new_event(common.kind, common.time, common.recorded_at)
                event.group, event.amount = common.group, common.amount
                event.slice = common.slice
                if by is not None:
                    event.slice = self.encoder.slicer.key([column[row] for column in by])
                if self.encoder.encode(
                    event,
                    _at(ids, row),
                    _at(truth, row),
                    _at(predicted, row),
                    _at(scores, row),
                    _at(amounts, row),
                    _at(times, row),
                ):
                    event.flags |= common.flags
                    if shadows is not None:
                        event.slice = self.encoder.shadows.carrier(event.slice, shadows[row])
                    events.append(event)
            except InvalidEvent as error:
                if self.refused is None:
                    raise InvalidEvent(f"at position {start + row}: {error}") from None
                self.refused[start + row] = str(error)
        return events

    def _score_rows(self, start: int, stop: int) -> list[Any] | None:
        """Most models give float32s, of which NumPy's scalars are slow to read."""
        if type(self.scores) is not np.ndarray or self.scores.dtype.char != "f":
            return _rows(self.scores, start, stop)
        narrow: list[float] = self.scores[start:stop].tolist()
        return [self.encoder.scorer.from_float32(score) for score in narrow]

    def encode_columns(self) -> None:
        """Check whole columns, for `run` and `events`. There must be at least one row."""
        try:
            self._encode()
        except InvalidEvent:
            if self.refused is not None:
                self.encoded = self.one_by_one(0, self.size)
                return
            for start in range(0, self.size, EVENTS_AT_A_TIME):  # to name the first bad row
                self.one_by_one(start, min(start + EVENTS_AT_A_TIME, self.size))
            raise

    def _encode(self) -> None:
        self.one_by_one(0, 1)  # finds what is wrong with every row, such as having no slice
        if self.refused:
            raise InvalidEvent(self.refused[0])
        if self.common.kind != codes.UPDATE:
            self._check_ids()
        encoder, common = ColumnEncoder(self.encoder, self.size), self.common
        truth = encoder.classes(self.truth, "y_true")
        predicted = encoder.classes(self.predicted, "y_pred")
        scores = amounts = times = is_timestamped = slices = None
        self.keys: list[SliceKey] = []
        if self.scores is not None:
            scores = encoder.scores(self.scores, predicted)
        if self.amounts is not None:
            amounts = encoder.amounts(self.amounts)
        elif common.amount != codes.NONE:
            amounts = np.full(self.size, common.amount, "q")
        if self.times is not None:
            times, is_timestamped = encoder.times(self.times, common.recorded_at)
            common.flags |= codes.TIMESTAMPED
        if self.by is not None:
            slices, self.keys = encoder.slices(self.by)
        self.columns = Columns(truth, predicted, scores, amounts, times, is_timestamped, slices)
        if self.shadows is not None:
            self.shadow_classes = self.encoder.shadows.checked(
                encoder.classes(self.shadows, "shadow")
            )

    def carry_shadows(self) -> None:
        """Put any shadow's classes on the rows' slices, as they are on an event's."""
        if self.shadow_classes is not None:
            keys = [self.common.slice] if self.by is None else self.keys
            slices, self.keys = self.encoder.shadows.carried(
                self.shadow_classes, self.columns.slices, keys
            )
            self.columns, self.shadow_classes = self.columns._replace(slices=slices), None

    def _check_ids(self) -> None:
        kept: list[str] = []
        for start in range(0, self.size, EVENTS_AT_A_TIME):
            ids = stretch(self.ids, start, min(start + EVENTS_AT_A_TIME, self.size))
            texts = [id_text(each) for each in ids]
            if self.size <= MAX_ROWS_KEPT:
                kept += texts
        self.ids = kept or self.ids

    def run(self, start: int, stop: int) -> Run:
        columns = ColumnEncoder(self.encoder, self.size).with_packed_scores(
            self.columns.part(start, stop)
        )
        return Run(self.common, columns, self.keys)

    def events(self) -> Iterator[list[Event]]:
        """The rows as events, which the join and the stores take."""
        if self.encoded is not None:
            yield self.encoded
            return
        self.carry_shadows()
        for start in range(0, self.size, EVENTS_AT_A_TIME):
            stop = min(start + EVENTS_AT_A_TIME, self.size)
            yield self._events_of(self.run(start, stop), _rows(self.ids, start, stop))

    def _events_of(self, run: Run, ids: list[Any] | None) -> list[Event]:
        run.open()
        kind, events = self.common.kind, []
        for row in range(run.size):
            if kind == codes.LABEL and run.truth[row] == codes.NONE:
                continue
            event = new_event(kind, self.common.time, self.common.recorded_at)
            run.fill(event, row)
            if kind != codes.UPDATE:
                event.id = id_text(_at(ids, row))
            if kind != codes.LABEL:
                event.slice = run.slice_key(row)
            events.append(event)
        return events


def _is_single(value: object) -> bool:
    return type(value) is not list and (type(value) in (str, float, int) or is_single(value))


def _rows(column: Any, start: int, stop: int) -> list[Any] | None:
    return None if column is None else stretch(column, start, stop)


def _at(values: list[Any] | None, row: int) -> Any:
    return None if values is None else values[row]
