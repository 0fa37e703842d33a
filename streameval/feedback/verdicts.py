"""What the alarms under `feedback` have decided.

Their evidence is worked out afresh by whoever reads the monitor. Only an opening or a closing is
kept, and it travels as a command, so that all the processes of a store agree on it.
"""

from collections.abc import Callable, Sequence
from math import nan
from typing import Any, NamedTuple

from streameval import codes
from streameval.alarms.alarm_set import AlarmState
from streameval.alarms.callbacks import Transition
from streameval.alarms.kinds import AlarmSettings, RecallDrop

MAX_OPENINGS = 16


class Opening(NamedTuple):
    """One fall. The predictions from `since` to `until` say nothing of the healthy figure."""

    since: float
    opened_at: float
    reference: float
    error: float
    """The standard error of a learnt reference's log odds."""
    until: float | None = None
    closed_at: float | None = None


class Record(NamedTuple):
    """Of one alarm, for one class and scope."""

    changes: int = 0
    history: tuple[Opening, ...] = ()

    @property
    def is_open(self) -> bool:
        return self.changes % 2 == 1

    @property
    def openings(self) -> int:
        return (self.changes + 1) // 2


class AlarmRecords(NamedTuple):
    records: dict[tuple[int, int], Record]
    """By slice id and class."""
    reference: float | None
    """As given, or as the last reset left it."""
    reset_at: float | None = None
    is_running: bool = True
    """False while the alarm from before `feedback` was switched on runs in its place."""


def change_command(
    alarm: AlarmSettings, slice_id: int, class_index: int, record: Record, opening: Opening
) -> dict[str, Any]:
    """Opens or closes, unless another process has changed `record` first."""
    where = {"slice": slice_id, "class": class_index, "changes": record.changes}
    return _command(alarm) | where | {"opening": opening}


def start_command(alarm: AlarmSettings) -> dict[str, Any]:
    return _command(alarm)


def _command(alarm: AlarmSettings) -> dict[str, Any]:
    return {"do": "feedback", "version": 2, "alarm": _name(alarm)}


def _name(alarm: AlarmSettings) -> list[Any]:
    numbers = alarm.reference, alarm.tolerance, alarm.positives_per_false_alarm
    return [alarm.figure, *numbers, alarm.warmup_seconds, alarm.per_slice]


class Verdicts:
    def __init__(self, report: Callable[[Transition], None], *, has_predecessors: bool) -> None:
        self._report = report
        self._has_predecessors = has_predecessors
        self.alarms: dict[AlarmSettings, AlarmRecords] = {}

    def configure(self, wanted: Sequence[AlarmSettings]) -> None:
        """New settings carry on from the old, or a change during an outage would accept it."""
        by_figure = {alarm.figure: records for alarm, records in self.alarms.items()}
        fresh = AlarmRecords({}, None, is_running=not self._has_predecessors)

        def inherited(alarm: AlarmSettings) -> AlarmRecords:
            old = by_figure.get(alarm.figure, fresh)
            return old._replace(records=dict(old.records), reference=alarm.reference)

        self.alarms = {alarm: self.alarms.get(alarm) or inherited(alarm) for alarm in wanted}

    def replaces(self, alarm: AlarmSettings) -> bool:
        return alarm in self.alarms and self.alarms[alarm].is_running

    def read(
        self, alarm: AlarmSettings, slice_id: int, classes: Sequence[int]
    ) -> dict[int, AlarmState]:
        kept, states = self.alarms[alarm], {}
        for index in classes if alarm.per_slice or slice_id == codes.WHOLE else ():
            record = kept.records.get((slice_id, index), Record())
            reference = record.history[-1].reference if record.is_open else kept.reference or nan
            since = record.history[-1].since if record.history else nan
            states[index] = AlarmState(record.is_open, record.openings, reference, since)
        return states

    def apply(self, command: dict[str, Any]) -> None:
        for alarm, kept in self.alarms.items():
            if _name(alarm) != command["alarm"]:
                continue
            self.alarms[alarm] = kept._replace(is_running=True)
            if "opening" in command:
                key, opening = (command["slice"], command["class"]), Opening(*command["opening"])
                is_stale = kept.reset_at is not None and opening.opened_at < kept.reset_at
                if kept.records.get(key, Record()).changes == command["changes"] and not is_stale:
                    self._change(alarm, key, opening, opening.reference)

    def _change(
        self, alarm: AlarmSettings, key: tuple[int, int], opening: Opening, reference: float
    ) -> None:
        records = self.alarms[alarm].records
        old = records.get(key, Record())
        earlier = old.history[:-1] if old.is_open else old.history
        records[key] = Record(old.changes + 1, (*earlier, opening)[-MAX_OPENINGS:])
        time = opening.opened_at if opening.closed_at is None else opening.closed_at
        self._announce(alarm, key, reference, time)

    def _announce(
        self, alarm: AlarmSettings, key: tuple[int, int], reference: float, time: float
    ) -> None:
        record = self.alarms[alarm].records.get(key, Record())
        since = record.history[-1].since if record.history else nan
        self._report(Transition(alarm, *key, record.is_open, reference, time, since, True))

    def _close(self, alarm: AlarmSettings, key: tuple[int, int], time: float) -> None:
        if (record := self.alarms[alarm].records[key]).is_open:
            self._change(alarm, key, record.history[-1]._replace(until=time, closed_at=time), nan)

    def reset(self, time: float, reference: float | None) -> None:
        for alarm, kept in self.alarms.items():
            for key in kept.records:
                self._close(alarm, key, time)
            given = reference if isinstance(alarm, RecallDrop) else None
            self.alarms[alarm] = kept._replace(reference=given, reset_at=time)

    def remove_slice(self, slice_id: int, time: float) -> None:
        for alarm, kept in self.alarms.items():
            for key in [key for key in kept.records if key[0] == slice_id]:
                self._close(alarm, key, time)
                del kept.records[key]

    def report_differences(self, earlier: "Verdicts", time: float) -> None:
        for alarm in self.alarms.keys() & earlier.alarms.keys():
            new, old = self.alarms[alarm].records, earlier.alarms[alarm].records
            for key in new.keys() | old.keys():
                record = new.get(key, Record())
                if record.is_open != old.get(key, Record()).is_open:
                    reference = record.history[-1].reference if record.history else nan
                    self._announce(alarm, key, reference, time)

    def dump(self) -> dict[str, Any]:
        alarms = [[list(kept.records.items()), *kept[1:]] for kept in self.alarms.values()]
        return {"has_predecessors": self._has_predecessors, "alarms": alarms}

    def restore(self, state: dict[str, Any]) -> None:
        self._has_predecessors = state["has_predecessors"]
        for alarm, (stored, *rest) in zip(list(self.alarms), state["alarms"], strict=True):
            records = {
                (slice_id, index): Record(changes, tuple(Opening(*each) for each in history))
                for (slice_id, index), (changes, history) in stored
            }
            self.alarms[alarm] = AlarmRecords(records, *rest)
