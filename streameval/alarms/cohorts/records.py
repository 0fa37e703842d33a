"""What the cohorts' test has decided.

Its evidence is worked out afresh by whoever reads the monitor. Only an opening or a closing is
kept, and it travels as a command, so that all the processes of a store agree on it.
"""

from collections.abc import Callable, Sequence
from copy import copy
from math import nan
from typing import Any, NamedTuple, Self

from streameval import codes
from streameval.alarms.falls import AlarmState, Episode, Fall, Transition
from streameval.alarms.kinds import AlarmSettings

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
    """The openings of one alarm, for one class and scope."""

    changes: int = 0
    history: tuple[Opening, ...] = ()

    @property
    def is_open(self) -> bool:
        return self.changes % 2 == 1

    @property
    def openings(self) -> int:
        return (self.changes + 1) // 2


class CohortTest:
    """The openings of one alarm, by slice id and class. Calls `report` at each change."""

    def __init__(
        self,
        settings: AlarmSettings,
        reference: float | None,
        is_running: bool,
        report: Callable[[Transition], None],
    ) -> None:
        self.settings, self._report = settings, report
        self.records: dict[tuple[int, int], Record] = {}
        self.reference = reference
        """As given, or as the last reset left it."""
        self.reset_at: float | None = None
        self.is_running = is_running
        """False from a switch to `feedback` until it can judge."""

    def carry_on(self, earlier: Self, reference: float | None) -> None:
        self.reference, self.reset_at = reference, earlier.reset_at
        self.records = {key: each for key, each in earlier.records.items() if self._watches(key[0])}

    def _watches(self, slice_id: int) -> bool:
        return self.settings.per_slice or slice_id == codes.WHOLE

    def copy(self) -> Self:
        other = copy(self)
        other.records = dict(self.records)
        return other

    def states(self, slice_id: int, classes: Sequence[int]) -> dict[int, AlarmState]:
        states = {}
        for index in classes if self._watches(slice_id) else ():
            record = self.records.get((slice_id, index), Record())
            reference = record.history[-1].reference if record.is_open else self.reference or nan
            since = record.history[-1].since if record.history else nan
            states[index] = AlarmState(record.is_open, record.openings, reference, since)
        return states

    def episodes(self, stored: object = None) -> list[Episode]:
        return [
            _episode(key, each) for key, record in self.records.items() for each in record.history
        ]

    def fall(self, slice_id: int, index: int) -> None:
        """None, as only a reader can work out a fall from the cohorts."""

    def command(
        self, time: float, key: tuple[int, int] | None = None, **more: Any
    ) -> dict[str, Any]:
        """A command that starts this test and, with an `opening`, opens or closes a key."""
        command = {"do": "feedback", "version": 2, "alarm": self._name(), "time": time, **more}
        if key is not None:
            changes = self.records.get(key, Record()).changes
            command |= {"slice": key[0], "class": key[1], "changes": changes}
        return command

    def is_named_by(self, command: dict[str, Any]) -> bool:
        return bool(command["alarm"] == self._name())

    def _name(self) -> list[Any]:
        alarm = self.settings
        numbers = alarm.reference, alarm.tolerance, alarm.positives_per_false_alarm
        return [alarm.figure, *numbers, alarm.warmup_seconds, alarm.per_slice]

    def apply(self, command: dict[str, Any]) -> None:
        """Take a command, unless another process made its change first or a reset came after."""
        self.is_running = True
        if "opening" in command:
            key, opening = (command["slice"], command["class"]), Opening(*command["opening"])
            is_stale = self.reset_at is not None and opening.opened_at < self.reset_at
            if self.records.get(key, Record()).changes == command["changes"] and not is_stale:
                fall = Fall.restored(command["fall"]) if "fall" in command else None
                self._change(key, opening, opening.reference, fall)

    def _change(
        self, key: tuple[int, int], opening: Opening, reference: float, fall: Fall | None
    ) -> None:
        old = self.records.get(key, Record())
        earlier = old.history[:-1] if old.is_open else old.history
        self.records[key] = Record(old.changes + 1, (*earlier, opening)[-MAX_OPENINGS:])
        self._report(
            Transition(self.settings, _episode(key, opening)._replace(fall=fall), reference)
        )

    def _close(self, key: tuple[int, int], time: float) -> None:
        if (record := self.records[key]).is_open:
            self._change(key, record.history[-1]._replace(until=time, closed_at=time), nan, None)

    def reset(self, time: float, reference: float | None) -> None:
        for key in self.records:
            self._close(key, time)
        self.reference, self.reset_at = reference, time

    def remove_slice(self, slice_id: int, time: float) -> None:
        for key in [key for key in self.records if key[0] == slice_id]:
            self._close(key, time)
            del self.records[key]

    def dump(self) -> list[Any]:
        return [list(self.records.items()), self.reference, self.reset_at, self.is_running]

    def restore(self, state: list[Any]) -> None:
        records, self.reference, self.reset_at, self.is_running = state
        self.records = {
            (slice_id, index): Record(changes, tuple(Opening(*each) for each in history))
            for (slice_id, index), (changes, history) in records
        }


def _episode(key: tuple[int, int], opening: Opening) -> Episode:
    return Episode(
        *key, opening.since, opening.opened_at, opening.reference, True, opening.closed_at
    )
