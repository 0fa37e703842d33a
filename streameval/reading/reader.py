"""Reads a monitor whose figures are counts of what has happened."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from math import inf
from typing import TYPE_CHECKING, Any, NamedTuple

from streameval.alarms.alarm_set import AlarmState
from streameval.alarms.falls import Episode, Fall
from streameval.alarms.kinds import AlarmSettings, RecallDrop
from streameval.backends.backend import Backend, Status
from streameval.counts.reading import snapshot_of
from streameval.counts.windows import ALL_TIME, BUCKETS_PER_SPAN, Window
from streameval.errors import RateLimitedLog, Reason, logger
from streameval.feedback.warnings import uneven_by_class
from streameval.metrics.formulas import ratio
from streameval.metrics.matrix import Matrix
from streameval.metrics.snapshot import Snapshot
from streameval.metrics.task import Task
from streameval.reading.evictions import EvictionWatch
from streameval.settings import parse_window
from streameval.stores.profiles import Profile

if TYPE_CHECKING:
    from streameval.alarms.diagnosis import Diagnosis

AlarmStates = dict[str, dict[int, AlarmState]]
"""By figure, and then by class."""


class ScopeReading(NamedTuple):
    """All traffic, or one slice, at one moment."""

    values: tuple[str, ...]
    snapshots: list[Snapshot]
    outcomes: Matrix
    """For all time and by their first labels, so they never fall."""
    predictions: list[int]
    abstentions: int
    alarms: AlarmStates
    warnings: Collection[str] = ()
    """The reasons, of those in `WARNINGS`, that apply to the monitor."""


class JoinReading(NamedTuple):
    """What has become of predictions and labels."""

    counts: list[int]
    delays: list[int]
    delay_sum: float
    last_label: float | None


class Period(NamedTuple):
    """A stretch of a window's time."""

    start: float
    end: float
    snapshot: Snapshot


class Reader:
    def __init__(
        self, name: str, task: Task, by: tuple[str, ...], profile: Profile, backend: Backend
    ) -> None:
        self.name, self.task, self.by, self.profile = name, task, by, profile
        self.windows, self.backend = profile.windows, backend
        self.log = RateLimitedLog(name)
        self._own_alarms = profile.alarms
        self._evictions = profile.join and EvictionWatch(profile.join)
        self._logged: set[str] = set()
        self._eviction_note()

    def find_window(self, window: object) -> Window:
        """The window that is meant by a size, a label, or any spelling of its span."""
        wanted, known = parse_window(window), (ALL_TIME, *self.windows)
        if wanted in known:
            return wanted
        for each in known:
            if (each.size, each.span) == (wanted.size, wanted.span):
                return each
        labels = ", ".join(each.label for each in known)
        raise ValueError(f"monitor {self.name!r} has no window {window!r}; it has {labels}")

    @property
    def alarms(self) -> tuple[AlarmSettings, ...]:
        """A process that names none reads those that the store's other processes have."""
        stored = (alarm for profile in self.backend.profiles() for alarm in profile.alarms)
        return self._own_alarms or tuple({alarm.figure: alarm for alarm in stored}.values())

    def refresh(self) -> Callable[[float], None]:
        """Start bringing the state up to date. The result waits for that, up to some seconds."""
        return self.backend.refresh()

    def catch_up(self, seconds: float) -> None:
        """Bring the state and the alarms up to date, as far as that can be done in time."""
        self.backend.wait_until_read()
        self.refresh()(seconds)
        if self.review_alarms():
            self.refresh()(seconds)

    def review_alarms(self) -> bool:
        """Let alarms that do not follow each event catch up, and say whether one has changed."""
        return False

    def now(self) -> float:
        return self.backend.state.clock.read()

    def status(self) -> Status:
        return self.backend.status()

    @property
    def store_id(self) -> str | None:
        return self.backend.store_id

    def report_fault(self, reason: Reason, message: str, error: Exception) -> None:
        self.backend.count_error(reason)
        self.log.warn(reason, message, error)

    def slice_ids(self) -> list[int]:
        with self.backend.lock:
            return list(self.backend.state.slices)

    def slice_values(self) -> dict[int, tuple[str, ...]]:
        with self.backend.lock:
            return {key: scope.values for key, scope in self.backend.state.slices.items()}

    def scopes(self, slice_ids: Iterable[int], windows: Sequence[Window]) -> Iterator[ScopeReading]:
        """A slice that has no predictions is left out."""
        warnings, alarms = self.warnings(), self.alarms
        notes = self._notes(warnings)
        for slice_id in slice_ids:
            if (found := self._copy(slice_id, windows, alarms)) is not None:
                reading, copies, totals = found
                fields = alarm_fields(alarms, reading.alarms)
                fields["_label_rates"] = tuple(map(ratio, totals.predicted, reading.predictions))
                reading.snapshots.extend(
                    snapshot_of(copy, self.task, window=window.label, _notes=notes, **fields)
                    for window, copy in zip(windows, copies, strict=True)
                )
                yield reading._replace(warnings=warnings)

    def _copy(
        self, slice_id: int, windows: Sequence[Window], alarms: Sequence[AlarmSettings]
    ) -> tuple[ScopeReading, list[Any], Matrix] | None:
        """A reading that has no snapshots yet, the windows' counts, and the all-time outcomes."""
        with self.backend.lock:
            scope = self.backend.state.scope(slice_id)
            if scope is None:
                return None
            totals = scope.read(None, None)
            copies = [
                totals if each == ALL_TIME else scope.read(each.size, each.span) for each in windows
            ]
            first_seen, predictions = scope.first_seen(), scope.predictions()
            states = {alarm.figure: self._alarm_states(alarm, slice_id) for alarm in alarms}
        outcomes = Matrix(totals["outcomes"])
        counters = outcomes if first_seen is None else Matrix(first_seen)
        abstentions = totals["abstained"][1] if "abstained" in totals else 0
        reading = ScopeReading(scope.values, [], counters, predictions, abstentions, states)
        return reading, copies, outcomes

    def _alarm_states(self, alarm: AlarmSettings, slice_id: int) -> dict[int, AlarmState]:
        """The caller holds the lock."""
        state = self.backend.state
        if not self._own_alarms and state.feedback is not None and state.feedback.replaces(alarm):
            return state.feedback.verdicts.read(alarm, slice_id, self.task.reported)
        return state.alarms.read(alarm, slice_id)

    def snapshot(self, slice_id: int, window: Window) -> Snapshot:
        for scope in self.scopes([slice_id], [window]):
            return scope.snapshots[0]
        return snapshot_of(
            {},
            self.task,
            window=window.label,
            alarm_open=False,
            _notes=self._notes(self.warnings()),
        )

    def history(self, window: Window) -> list[Period]:
        """The whole's figures over a time window, oldest first. Other windows have no history."""
        if window.span is None:
            return []
        with self.backend.lock:
            buckets = self.backend.state.whole.history(window.span)
        return [
            Period(
                start,
                start + window.span / BUCKETS_PER_SPAN,
                snapshot_of({"outcomes": cells}, self.task, window=window.label, alarm_open=False),
            )
            for start, cells in buckets
        ]

    def join(self) -> JoinReading:
        with self.backend.lock:
            state = self.backend.state
            last_label = None if state.last_label == -inf else state.last_label
            return JoinReading(
                list(state.join_counts), list(state.delays), state.delay_sum, last_label
            )

    def examples(self, slice_id: int, outcome: str) -> list[str]:
        with self.backend.lock:
            return self.backend.state.examples.newest(slice_id, outcome)

    def episodes(self, alarm: AlarmSettings) -> list[Episode]:
        """The latest openings of an alarm over all traffic."""
        with self.backend.lock:
            return self.backend.state.alarms.episodes(alarm)

    def diagnose(self) -> "Diagnosis | None":
        alarm = next((each for each in self.alarms if isinstance(each, RecallDrop)), None)
        return None if alarm is None else self._diagnose(alarm)

    def _diagnose(self, alarm: AlarmSettings) -> "Diagnosis | None":
        with self.backend.lock:
            fall = self.backend.state.alarms.fall(alarm)
        return fall and self._explain(fall)

    def _explain(self, fall: Fall) -> "Diagnosis":
        from streameval.alarms.causes import diagnose

        return diagnose(fall, self.by, self.slice_values(), self.task.classes)

    def warnings(self) -> dict[str, str]:
        """Why the labels make the figures doubtful: a sentence for each reason that applies."""
        with self.backend.lock:
            whole = self.backend.state.whole
            predictions, cells = whole.predictions(), whole.outcomes.read(None, None)
        text = uneven_by_class(predictions, Matrix(cells).predicted, self.task.names)
        return {"uneven_by_class": text} if text else {}

    def _notes(self, warnings: dict[str, str]) -> tuple[str, ...]:
        """What every snapshot says, given the warnings. Each is logged once."""
        if unread := self.backend.unread_reason():
            return (f"Nothing is known, as {unread}.",)
        found = dict(warnings)
        if note := self._eviction_note():
            found["evictions"] = note
        for topic in found.keys() - self._logged:
            self._logged.add(topic)
            logger.warning("monitor %r: %s", self.name, found[topic])
        return tuple(found.values())

    def _eviction_note(self) -> str | None:
        if self._evictions is None or self.backend.unread_reason():
            return None
        return self._evictions.note(self.join().counts, self.backend.state.clock.latest)


def alarm_fields(alarms: Sequence[AlarmSettings], states: AlarmStates) -> dict[str, Any]:
    """What a snapshot says of its scope's alarms."""
    opened = [each for each in alarms if any(s.is_open for s in states[each.figure].values())]
    return {
        "alarm_open": any(alarm.needs_labels for alarm in opened),
        "_open_alarms": frozenset(alarm.figure for alarm in opened),
    }
