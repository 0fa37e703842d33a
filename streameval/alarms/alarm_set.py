"""All the alarms of one monitor's state."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from math import nan
from typing import Any, NamedTuple

from streameval.alarms.alarm import Alarm
from streameval.alarms.callbacks import Transition
from streameval.alarms.kinds import AlarmSettings
from streameval.event import Event


class AlarmState(NamedTuple):
    """One alarm, for one class and scope, at one moment."""

    is_open: bool
    openings: int
    reference: float
    since: float = nan
    """The estimated start of the latest fall."""
    is_waiting: bool = False
    """Whether it cannot judge yet."""


class AlarmSet:
    """The alarms form a chain from `first`, and each passes an event on to the next."""

    def __init__(self, classes: int, positive: int, report: Callable[[Transition], None]) -> None:
        self.classes = classes
        self.positive = positive
        self.report = report
        self.by_settings: dict[AlarmSettings, Alarm] = {}
        self.first: Alarm | None = None

    def configure(self, wanted: Iterable[AlarmSettings]) -> None:
        """Keep just these alarms. New ones start afresh."""
        old, self.by_settings, self.first = self.by_settings, {}, None
        for settings in dict.fromkeys(wanted):
            alarm = old.get(settings) or Alarm(settings, self.classes, self.positive, self.report)
            alarm.next = self.first
            self.by_settings[settings] = self.first = alarm

    def observe(self, event: Event, slice_id: int) -> None:
        if self.first is not None:
            self.first.observe(event, slice_id)

    def release(self, group: int, time: float) -> None:
        for alarm in self.by_settings.values():
            alarm.release(group, time)

    def reset(self, time: float, reference: float | None) -> None:
        for alarm in self.by_settings.values():
            alarm.reset(time)

    def remove_slice(self, slice_id: int, time: float) -> None:
        for alarm in self.by_settings.values():
            alarm.remove_slice(slice_id, time)

    def read(self, settings: AlarmSettings, slice_id: int) -> dict[int, AlarmState]:
        """By class."""
        alarm = self.by_settings.get(settings)
        return {
            index: AlarmState(detector.is_open, detector.openings, detector.reference)
            for index, detector in (alarm.detectors(slice_id) if alarm else {}).items()
        }

    def report_differences(self, earlier: AlarmSet, slice_ids: list[int], time: float) -> None:
        """Report each detector that is open here and closed in `earlier`, or the reverse."""
        for settings in self.by_settings.keys() & earlier.by_settings.keys():
            new, old = self.by_settings[settings], earlier.by_settings[settings]
            for slice_id in slice_ids:
                for index, detector in new.detectors(slice_id).items():
                    if detector.is_open != old.detectors(slice_id)[index].is_open:
                        new.report_transition(slice_id, index, detector, time)

    def dump(self) -> list[dict[str, Any]]:
        return [alarm.dump() for alarm in self.by_settings.values()]

    def restore(self, state: list[dict[str, Any]]) -> None:
        for alarm, stored in zip(self.by_settings.values(), state, strict=True):
            alarm.restore(stored)
