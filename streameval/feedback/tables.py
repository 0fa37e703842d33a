"""What a state keeps for `feedback`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from streameval.alarms.callbacks import Transition
from streameval.alarms.kinds import AlarmSettings
from streameval.event import Event
from streameval.feedback.settings import FeedbackSettings
from streameval.runtime.clock import Clock


class FeedbackTables:
    """`switched_at` is when a monitor that had counted already got `feedback`, or else None."""

    def __init__(
        self,
        classes: int,
        positive: int,
        clock: Clock,
        report: Callable[[Transition], None],
        switched_at: float | None,
    ) -> None:
        self.switched_at = switched_at

    def configure(
        self, settings: FeedbackSettings, spans: Sequence[float], alarms: Sequence[AlarmSettings]
    ) -> None:
        pass

    def observe(self, event: Event, slice_id: int) -> None:
        pass

    def replaces(self, alarm: AlarmSettings) -> bool:
        return False

    def apply(self, command: dict[str, Any]) -> None:
        pass

    def reset_alarms(self, time: float, reference: float | None) -> None:
        pass

    def remove_slice(self, slice_id: int, time: float) -> None:
        pass

    def report_differences(self, earlier: FeedbackTables, time: float) -> None:
        pass

    def dump(self) -> dict[str, Any]:
        return {}

    def restore(self, state: dict[str, Any]) -> None:
        pass
