"""Checks what a caller recorded, and turns it into an event."""

from __future__ import annotations

from streameval import codes
from streameval.errors import InvalidEvent
from streameval.event import Event
from streameval.inputs.amounts import MAX_AMOUNT, amount_units, ordinary_units
from streameval.inputs.classes import ClassIndex
from streameval.inputs.scalars import event_time, id_text
from streameval.inputs.scores import Scorer
from streameval.inputs.shadows import ShadowEncoder
from streameval.inputs.slicing import Slicer
from streameval.runtime.clock import Clock


class Encoder:
    """A refusal says why this monitor can take no amounts, or no scores, if it cannot."""

    def __init__(
        self,
        classes: ClassIndex,
        positive: int,
        scorer: Scorer,
        slicer: Slicer,
        shadows: ShadowEncoder,
        clock: Clock,
        flags: int,
        amount_refusal: str | None = None,
        score_refusal: str | None = None,
    ) -> None:
        self.max_amount: float = MAX_AMOUNT
        self.amount_refusal = amount_refusal
        self.score_refusal = score_refusal
        self.flags = flags  # that every event gets
        self.classes = classes
        self.takes_scores = positive != codes.NONE and score_refusal is None
        self.positive = positive
        self.negative = 1 - positive if len(classes.classes) == 2 else codes.NONE
        self.scorer = scorer
        self.slicer = slicer
        self.shadows = shadows
        self.sliced = bool(slicer.names)
        self.clock = clock

    def encode(
        self,
        event: Event,
        prediction_id: object,
        y_true: object,
        y_pred: object,
        score: object,
        amount: object,
        timestamp: object,
    ) -> bool:
        """Fill in a new event, which has its slice already, or raise `InvalidEvent`.

        False if there is nothing to record, as for a missing label.
        """
        event.flags = self.flags
        if event.kind != codes.UPDATE:
            event.id = id_text(prediction_id)
        event.truth = self.classes.find(y_true, "y_true")
        event.predicted = self.classes.find(y_pred, "y_pred")
        if timestamp is not None:
            event.time = event.predicted_at = event_time(timestamp, event.recorded_at)
            event.flags |= codes.TIMESTAMPED
        if score is not None:
            value = self.scorer.read(score)
            if value == value:
                event.predicted = self.with_score(event.predicted, value)
                event.score = self.scorer.pack(value)
        if amount is not None:
            event.amount = self.amount(amount, self.max_amount)
        if event.kind == codes.LABEL:
            event.slice = None
            return event.truth != codes.NONE
        if self.sliced and event.slice is None:
            raise InvalidEvent(
                f"every prediction needs a value for each of {self.slicer.names}: use "
                "monitor.slice(...), by= on a batch, or prediction_by= on a wrapped call"
            )
        return True

    def class_index(self, value: object, role: str) -> int:
        return self.classes.find(value, role)

    def ordinary_amount(self, amount: object) -> int:
        """NONE for whatever only `amount` can judge."""
        return ordinary_units(amount) if self.amount_refusal is None else codes.NONE

    def amount(self, amount: object, limit: float) -> int:
        units = amount_units(amount, limit)
        if self.amount_refusal is not None and units != codes.NONE:
            raise InvalidEvent(self.amount_refusal)
        return units

    def with_score(self, predicted: int, score: float) -> int:
        if self.positive == codes.NONE:
            raise InvalidEvent(
                f"got score {score}, but a score is the probability of the positive class, and "
                "this monitor has none; name one with Monitor(positive=...)"
            )
        if self.score_refusal is not None:
            raise InvalidEvent(self.score_refusal)
        if predicted != codes.NONE:
            return predicted
        if self.negative == codes.NONE:
            raise InvalidEvent(
                f"got score {score} alone, but with more than two classes a score does not say "
                "which was predicted; pass y_pred too"
            )
        return self.decide(score)

    def decide(self, score: float) -> int:
        """The class that a score alone predicts, or NONE if there are more than two."""
        if self.negative == codes.NONE:
            return codes.NONE
        return self.negative ^ (score >= self.scorer.threshold)
