"""The calls that record a batch."""

from __future__ import annotations

import os
from collections.abc import Container
from itertools import chain
from typing import Any

import numpy as np

from streameval import codes
from streameval.backends.backend import Backend
from streameval.counts.state import MonitorState
from streameval.errors import InvalidEvent, Reason
from streameval.event import Event, SliceKey, new_event
from streameval.inputs.batch import EVENTS_AT_A_TIME, Batch
from streameval.inputs.draw import Draw
from streameval.inputs.encoder import Encoder
from streameval.recording.single import Recorder
from streameval.values import is_single

FEW_ROWS = 1024  # up to here, making arrays would take longer than it saves
# The longest run that is counted at once, while other threads wait: a few milliseconds' worth.
RUN_LENGTH = 1 << 16
PLAIN_RUN_LENGTH = 1 << 20
ANY_SLICE = SliceKey(codes.WHOLE, ())  # stands in where the slice has no say in the draw


class BatchRecorder:
    """Records for the whole monitor or, given its key, for one slice."""

    def __init__(
        self, encoder: Encoder, backend: Backend, slice_key: SliceKey | None, draw: Draw | None
    ) -> None:
        self._encoder = encoder
        self._backend = backend
        self._sink = draw or backend.sink
        self._draw = draw
        self._slice_key = slice_key

    def record(self, kind: int, **columns: object) -> None:
        """If any row is refused, none counts."""
        self.commit(self.check(kind, False, **columns), True)

    def check(
        self,
        kind: int,
        as_singles: bool,
        *,
        prediction_ids: object = None,
        y_true: object = None,
        y_pred: object = None,
        score: object = None,
        amount: object = None,
        shadow: object = None,
        timestamp: object = None,
        by: object = None,
    ) -> Batch:
        """A batch that is ready to `commit`. Nothing is recorded yet.

        With `as_singles` its rows stand for single calls: a bad one is only listed in `refused`,
        and the alarm takes labels in their order.
        """
        # Drawn from the system: processes that share a store must not draw alike.
        is_grouped = kind == codes.LABEL and not as_singles
        group = int.from_bytes(os.urandom(2)) % 32767 + 1 if is_grouped else 0
        batch = Batch(self._encoder, kind, group, self._slice_key)
        if as_singles:
            batch.refused = {}
        try:
            batch.read_shadows(shadow)
            batch.read(prediction_ids, y_true, y_pred, score, amount, timestamp, by)
            if batch.size <= FEW_ROWS:
                batch.encoded = batch.one_by_one(0, batch.size)
            else:
                batch.encode_columns()
        except InvalidEvent:
            self._backend.count_error(Reason.INVALID_EVENT)
            raise
        return batch

    def commit(self, batch: Batch, may_wait: bool) -> None:
        """With `may_wait`, a large batch waits for room in a store's buffer."""
        group = batch.common.group
        if batch.encoded is not None:
            if group and batch.size:
                batch.encoded.append(self._release(group))
            self._sink.record_all(batch.encoded)
            return
        state = self._backend.local_state
        if batch.common.kind != codes.UPDATE or state is None or state.feedback is not None:
            batch.carry_shadows()
        if batch.common.kind == codes.UPDATE and state is not None:
            self._backend.tripwire.trip()
            _count(batch, state, self._encoder.shadows.name)
        else:
            if self._draw is None or batch.common.kind == codes.UPDATE:
                events = batch.events()
            else:
                events = self._draw.marked(batch.events, batch.scores is not None)
            chunks = chain(events, [[self._release(group)]] if group else [])
            self._backend.record_batch(chunks, may_wait=may_wait and batch.size > EVENTS_AT_A_TIME)

    def commit_rows(self, batch: Batch, left_out: Container[int]) -> None:
        """Like `commit`, for a batch that was checked `as_singles`, less some of its rows."""
        rows = (row for row in range(batch.size) if row not in (batch.refused or {}))
        pairs = zip(rows, chain(*batch.events()), strict=True)
        self._sink.record_all([event for row, event in pairs if row not in left_out])

    def marked(self, events: list[Event]) -> list[Event]:
        """The events, once a monitor that chooses what to review has drawn from them."""
        if self._draw is None:
            return events
        return list(chain(*self._draw.marked([events].__iter__, True)))

    def should_review(
        self, ids: Any, y_pred: Any, score: Any, amount: Any, shadow: Any, timestamp: Any, by: Any
    ) -> Any:
        """Whether a prediction is drawn or, given columns, an array that says so for each."""
        if self._draw is None:
            raise ValueError("this monitor draws nothing; give it review=se.Review(share)")
        key = self._slice_key
        if key is None and by is None and not self._draw.slice_steps:
            key = ANY_SLICE
        if type(ids) is str or type(ids) is int or is_single(ids):
            if by is not None:
                key = self._encoder.slicer.key(self._encoder.slicer.ordered(by, key))
            now = self._encoder.clock.read()
            event = new_event(codes.PREDICTION, now, now)
            event.slice = key
            self._encoder.encode(event, ids, None, y_pred, score, amount, timestamp)
            if shadow is not None:
                event.slice = self._encoder.shadows.carrier(key, shadow)
            return self._draw.is_drawn(event)
        batch = Batch(self._encoder, codes.PREDICTION, 0, key)
        batch.read_shadows(shadow)
        batch.read(ids, None, y_pred, score, amount, timestamp, by)
        if batch.size <= FEW_ROWS:
            chunks = [batch.one_by_one(0, batch.size)]
            return np.array(self._draw.are_drawn(chunks.__iter__, score is not None), bool)
        batch.encode_columns()
        batch.carry_shadows()
        return np.array(self._draw.are_drawn(batch.events, score is not None), bool)

    def _release(self, group: int) -> Event:
        now = self._encoder.clock.latest
        release = new_event(codes.RELEASE, now, now)
        release.group = group
        return release

    def slice_key(self, values: object) -> SliceKey:
        """The key of the slice that has these values, given by name."""
        slicer = self._encoder.slicer
        try:
            return slicer.key(slicer.ordered(values, self._slice_key))
        except InvalidEvent:
            self._backend.count_error(Reason.INVALID_EVENT)
            raise

    def recorder_for(self, values: object) -> Recorder:
        return Recorder(self._encoder, self._backend, self.slice_key(values), self._draw)


def _count(batch: Batch, state: MonitorState, shadow: str | None) -> None:
    length = PLAIN_RUN_LENGTH if state.takes_words(batch.run(0, 1)) else RUN_LENGTH
    for start in range(0, batch.size, length):
        run = batch.run(start, start + length)
        with state.lock:
            state.record_run(run)
            if batch.shadow_classes is not None and shadow is not None:
                counts = state.shadows.current or state.shadows.begin(shadow)
                shadows = batch.shadow_classes[start : start + length]
                counts.add_columns(run.columns, shadows, run.common)
