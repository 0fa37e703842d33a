"""All the alarms of one monitor's state."""

from __future__ import annotations

from collections.abc import Callable, Container, Iterable, Mapping
from math import inf, isnan, nan
from operator import itemgetter
from typing import Any, NamedTuple

from streameval import codes
from streameval.alarms.alarm import Alarm, episode
from streameval.alarms.callbacks import Transition
from streameval.alarms.falls import Episode, Fall
from streameval.alarms.kinds import AlarmSettings, RecallDrop
from streameval.alarms.onset import Onset, Tally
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
        """Keep just these alarms. A new one takes over from the latest of its kind."""
        old, self.by_settings = self.by_settings, {}
        latest = {settings.figure: alarm for settings, alarm in old.items()}
        for settings in dict.fromkeys(wanted):
            alarm = old.get(settings)
            if alarm is None:
                alarm = Alarm(settings, self.classes, self.positive, self.report)
                if settings.figure in latest:
                    alarm.take_over(latest[settings.figure])
            self.by_settings[settings] = alarm

    def run_all_but(self, idle: Container[AlarmSettings]) -> None:
        self.first = None
        for settings, alarm in self.by_settings.items():
            if settings not in idle:
                alarm.next, self.first = self.first, alarm

    def observe(self, event: Event, slice_id: int) -> None:
        if self.first is not None:
            self.first.observe(event, slice_id)

    def observe_run(
        self, truth: Any, predicted: Any, slice_ids: Any, times: Any, time: float, outcomes: int
    ) -> None:
        """Take a run of UPDATEs, just as `observe` would take them one by one.

        The classes are int16, `slice_ids` int64 or None, and `times` float64, or None if every row
        has `time`. `outcomes` is the state's count before the run.
        """
        changes, alarm = [], self.first
        while alarm is not None:
            changes += alarm.observe_run(truth, predicted, slice_ids, times, time)
            alarm = alarm.next
        changes.sort(key=itemgetter(0))
        counted = 0
        for row, transition in changes:
            while counted <= row:
                outcomes += truth[counted] != codes.NONE and predicted[counted] != codes.NONE
                counted += 1
            self.report(transition._replace(outcomes=outcomes))

    def release(self, group: int, time: float) -> None:
        for alarm in self.by_settings.values():
            alarm.release(group, time)

    def reset(self, time: float, reference: float | None) -> None:
        """Close every alarm. That of recall starts from `reference`, and the rest learn theirs."""
        for settings, alarm in self.by_settings.items():
            alarm.reset(time, reference if isinstance(settings, RecallDrop) else None)

    def remove_slice(self, slice_id: int, time: float) -> None:
        for alarm in self.by_settings.values():
            alarm.remove_slice(slice_id, time)

    def read(self, settings: AlarmSettings, slice_id: int) -> dict[int, AlarmState]:
        """By class."""
        alarm = self.by_settings.get(settings)
        if alarm is None:
            return {}
        return {
            index: AlarmState(
                each.is_open,
                each.openings,
                each.reference,
                each.onset.since,
                not alarm.warm or isnan(each.reference),
            )
            for index, each in alarm.detectors(slice_id).items()
        }

    def episodes(self, settings: AlarmSettings) -> list[Episode]:
        """The latest openings over all traffic: those that have closed, and then the open ones."""
        alarm = self.by_settings.get(settings)
        if alarm is None:
            return []
        detectors = alarm.detectors(codes.WHOLE).items()
        return [*alarm.episodes, *[episode(i, each, None) for i, each in detectors if each.is_open]]

    def fall(self, settings: AlarmSettings) -> Fall | None:
        """The latest fall that opened an alarm. An open one comes first, and then the whole's."""
        alarm = self.by_settings.get(settings)
        if alarm is None:
            return None
        falls = [
            (each.is_open, slice_id == codes.WHOLE, _opened_at(each.onset), slice_id, index)
            for slice_id in (alarm.watches if settings.per_slice else [codes.WHOLE])
            for index, each in alarm.detectors(slice_id).items()
            if not isnan(each.onset.reference)
        ]
        if not falls:
            return None
        is_open, is_whole, _, slice_id, index = max(falls)
        onset = alarm.detectors(slice_id)[index].onset
        if is_whole:
            parts: Mapping[int, Onset | Tally] = alarm.tallies(index)
        else:
            with_it = [each[3] for each in falls if each[0] and each[4] == index] or [slice_id]
            parts = {each: alarm.detectors(each)[index].onset for each in with_it}
        slices = {key: part.split(is_open) for key, part in parts.items()}
        counts = onset.split(is_open)
        return Fall(index, slice_id, is_open, onset.since, onset.reference, counts, slices)

    def report_differences(self, earlier: AlarmSet, slice_ids: list[int], time: float) -> None:
        """Report each detector that is open here and closed in `earlier`, or the reverse."""
        for settings in self.by_settings.keys() & earlier.by_settings.keys():
            new, old = self.by_settings[settings], earlier.by_settings[settings]
            for slice_id in slice_ids:
                for index, detector in new.detectors(slice_id).items():
                    was = old.detectors(slice_id).get(index)
                    if detector.is_open != (was is not None and was.is_open):
                        self.report(new.transition(slice_id, index, detector, time))

    def dump(self) -> list[dict[str, Any]]:
        return [alarm.dump() for alarm in self.by_settings.values()]

    def restore(self, state: list[dict[str, Any]]) -> None:
        for alarm, stored in zip(self.by_settings.values(), state, strict=True):
            alarm.restore(stored)


def _opened_at(onset: Onset) -> float:
    """When the alarm opened, which 0.1.0 did not store."""
    return -inf if isnan(onset.opened_at) else onset.opened_at
