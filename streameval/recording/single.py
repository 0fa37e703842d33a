"""The calls that record one event: the start of the hot path."""

from __future__ import annotations

from collections.abc import Hashable
from datetime import date, datetime
from decimal import Decimal
from typing import Any, SupportsFloat, TypeAlias
from uuid import UUID

import numpy as np

from streameval import codes
from streameval.backends.backend import Backend
from streameval.errors import InvalidEvent, Reason
from streameval.event import SliceKey, new_event
from streameval.inputs.encoder import Encoder
from streameval.sink import Sink

PredictionId: TypeAlias = str | bytes | int | float | Decimal | UUID | np.integer
Timestamp: TypeAlias = float | datetime | date | str | np.datetime64


class Recorder:
    def __init__(
        self, encoder: Encoder, backend: Backend, slice_key: SliceKey | None, draw: Sink | None
    ) -> None:
        self._encoder = encoder
        self._sink = draw or backend.sink
        self._count_error = backend.count_error
        self._tripwire = backend.tripwire
        self._slice_key = slice_key
        self._first, self._second = encoder.classes.classes[:2]
        is_complete = slice_key is not None or not encoder.slicer.names
        self._state = backend.local_state if is_complete else None

    def update(
        self,
        y_true: Hashable,
        y_pred: Hashable = None,
        *,
        score: SupportsFloat | None = None,
        amount: SupportsFloat | None = None,
        shadow: Hashable = None,
        timestamp: Timestamp | None = None,
    ) -> None:
        """Count a prediction together with its label.

        Without `y_pred`, the prediction is positive when `score` reaches the threshold. With
        neither it is an abstention, and with no `y_true` a prediction without an outcome.
        `amount` is its size, such as the value of a payment. `shadow` is the class that the
        monitor's shadow predicted.
        """
        if not (timestamp is None and self._took_shortcut(y_true, y_pred, score, amount, shadow)):
            self._record(codes.UPDATE, None, y_true, y_pred, score, amount, shadow, timestamp)

    def record_prediction(
        self,
        prediction_id: PredictionId,
        y_pred: Hashable = None,
        *,
        score: SupportsFloat | None = None,
        amount: SupportsFloat | None = None,
        shadow: Hashable = None,
        timestamp: Timestamp | None = None,
    ) -> None:
        """Count a prediction whose label comes separately, under the same id."""
        self._record(
            codes.PREDICTION, prediction_id, None, y_pred, score, amount, shadow, timestamp
        )

    def record_label(
        self, prediction_id: PredictionId, y_true: Hashable, *, timestamp: Timestamp | None = None
    ) -> None:
        """Give a prediction its label. The label may come first; a missing one is ignored."""
        self._record(codes.LABEL, prediction_id, y_true, None, None, None, None, timestamp)

    def _took_shortcut(
        self, y_true: object, y_pred: object, score: Any, amount: Any, shadow: object
    ) -> bool:
        """Count an ordinary outcome straight into the state, if that is in this process."""
        if self._state is None or self._tripwire.is_armed:
            return False
        truth, packed = self._known(y_true), codes.NONE
        if score is None:
            predicted = self._known(y_pred)
        elif type(score) is float and self._encoder.takes_scores:
            value: float = score
            if not 0 <= value <= 1:
                return False
            predicted = self._encoder.decide(value) if y_pred is None else self._known(y_pred)
            packed = self._encoder.scorer.pack(value)
        else:
            return False
        if truth == codes.NONE or predicted == codes.NONE:
            return False
        if score is None and amount is None and shadow is None and self._slice_key is None:
            self._state.update_bare(truth, predicted)
            return True
        units = codes.NONE
        if amount is not None:
            units = self._encoder.ordinary_amount(amount)
            if units == codes.NONE:
                return False
        said = codes.NONE
        if shadow is not None:
            said = self._known(shadow)
            if said == codes.NONE or self._state.shadows.current is None:
                return False
        self._state.update_now(truth, predicted, packed, units, said, self._slice_key)
        return True

    def _known(self, value: object) -> int:
        # No branch depends on which class it is, as the processor could not predict that.
        if (value is self._first) + (value is self._second):
            return 1 if value is self._second else 0
        return self._encoder.classes.known(value)

    def _record(
        self,
        kind: int,
        prediction_id: object,
        y_true: object,
        y_pred: object,
        score: object,
        amount: object,
        shadow: object,
        timestamp: object,
    ) -> None:
        now = self._encoder.clock.read()
        event = new_event(kind, now, now)
        event.slice = self._slice_key
        try:
            if self._encoder.encode(event, prediction_id, y_true, y_pred, score, amount, timestamp):
                if shadow is not None:
                    event.slice = self._encoder.shadows.carrier(event.slice, shadow)
                self._sink.record(event)
        except InvalidEvent:
            self._count_error(Reason.INVALID_EVENT)
            raise
