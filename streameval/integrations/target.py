"""Where a wrapper sends what it has read: a monitor or a slice."""

from collections.abc import Callable
from dataclasses import dataclass

from streameval.errors import RateLimitedLog, Reason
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
