"""Where a wrapper sends what it has read: a monitor or a slice."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from streameval import codes
from streameval.errors import InvalidEvent, RateLimitedLog, Reason
from streameval.recording.batches import BatchRecorder
from streameval.recording.single import Recorder
from streameval.settings import Settings


@dataclass(frozen=True, slots=True)
class Target:
    name: str
    settings: Settings
    recorder: Recorder
    batches: BatchRecorder
    count_error: Callable[[Reason], None]
    log: RateLimitedLog

    def predict_one(self, prediction_id: Any, y_pred: Any, score: Any, by: Any) -> None:
        recorder = self.recorder if by is None else self.batches.recorder_for(by)
        if prediction_id is None:
            recorder.update(None, y_pred, score=score)
        else:
            recorder.record_prediction(prediction_id, y_pred, score=score)

    def predict_many(self, prediction_ids: Any, y_pred: Any, score: Any, by: Any) -> None:
        kind = codes.UPDATE if prediction_ids is None else codes.PREDICTION
        self.batches.record(
            kind, may_wait=False, prediction_ids=prediction_ids, y_pred=y_pred, score=score, by=by
        )

    def report_fault(self, error: Exception) -> None:
        refused = isinstance(error, InvalidEvent)  # and so counted already
        if not refused:
            self.count_error(Reason.WRAPPER_FAULT)
        message = f"a wrapped prediction was not recorded: {error}"
        self.log.warn(type(error), message, None if refused else error)
