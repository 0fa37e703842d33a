"""Reads a monitor whose figures are counts of what has happened."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from datetime import date
from itertools import zip_longest
from math import inf
from typing import Any, NamedTuple, Self

from streameval import codes
from streameval.alarms.kinds import AlarmSettings
from streameval.backends.backend import Backend, Status
from streameval.backends.terms import Terms
from streameval.counts.examples import of_class
from streameval.counts.reading import snapshot_of, sum_of
from streameval.counts.state import MonitorState
from streameval.counts.windows import ALL_TIME, BUCKETS_PER_SPAN, Window
from streameval.errors import StoreError
from streameval.feedback.warnings import uneven_by_class
from streameval.metrics.formulas import ratio
from streameval.metrics.matrix import Matrix
from streameval.metrics.notes import Note
from streameval.metrics.snapshot import Snapshot
from streameval.reading import notes
from streameval.reading.alarms import AlarmReader, AlarmStates
from streameval.reading.calendar import CalendarReader, Project
from streameval.settings import parse_window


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
    """Makes snapshots under one set of terms. Classes are in the stored order."""

    def __init__(self, name: str, backend: Backend, state: MonitorState, terms: Terms) -> None:
        self.name, self.backend, self.terms = name, backend, terms
        self._state = _latest_of(backend, state, terms)
        self.alarm_reader = AlarmReader(self._state, terms)
        self.task, self.by, self.profile = terms.task, terms.by, terms.profile
        self.windows, self.alarms = terms.profile.windows, terms.alarms
        self._monitor_notes = notes.MonitorNotes(name, backend, state, terms)

    @property
    def state(self) -> MonitorState:
        return self._state()

    def pinned(self) -> Self:
        """A reader for one brief use, whose `judge` and snapshots may share what they copy."""
        return self

    def judge(self) -> bool:
        """Bring the alarms up to date, and say whether one has changed."""
        return self.alarm_reader.judge()

    def find_window(self, window: object) -> Window:
        """The window that is meant by a size, a label, or any spelling of its span."""
        wanted, known = parse_window(window), [ALL_TIME, *self.windows]
        if self.terms.is_guest:  # it can also read those of other processes
            known += [
                each for profile in self.backend.announced.profiles for each in profile.windows
            ]
        if wanted in known:
            return wanted
        for each in known:
            if (each.size, each.span) == (wanted.size, wanted.span):
                return each
        labels = ", ".join(dict.fromkeys(each.label for each in known))
        raise ValueError(f"monitor {self.name!r} has no window {window!r}; it has {labels}")

    def now(self) -> float:
        return self.state.clock.read()

    def status(self) -> Status:
        return self.backend.status()

    @property
    def store_id(self) -> str | None:
        return self.backend.store_id

    def slice_values(self) -> dict[int, tuple[str, ...]]:
        """Each slice's value for every name, by its id."""
        return self.terms.slice_values(self.state)

    def own_slices(self) -> dict[tuple[str, ...], list[int]]:
        """The ids of the slices, by their values for just this process's names."""
        groups: dict[tuple[str, ...], list[int]] = {}
        for slice_id, values in self.slice_values().items():
            if own := self.terms.own_values(slice_id, values):
                groups.setdefault(own, []).append(slice_id)
        return groups

    def ids_of(self, values: tuple[str, ...]) -> list[int]:
        """The slices that have these values for this process's names; with none, the whole."""
        if values and not self.terms.has_stored_names:
            return self.own_slices().get(values, [])
        return [self.terms.stored_key(values).id if values else codes.WHOLE]

    def scopes(self, slice_ids: Iterable[int], windows: Sequence[Window]) -> Iterator[ScopeReading]:
        """A reading of each of these scopes that has predictions."""
        return filter(None, self.sums([[each] for each in slice_ids], windows))

    def sums(
        self, groups: Sequence[Sequence[int]], windows: Sequence[Window]
    ) -> Iterator[ScopeReading | None]:
        """The sum of each group of slices, or None if it has no predictions."""
        warnings = self.warnings()
        by_window = self._notes(windows, warnings)
        for group in groups:
            if (found := self._copy(group, windows)) is None:
                yield None
                continue
            reading, copies, totals = found
            fields = alarm_fields(self.alarms, reading.alarms)
            fields["_label_rates"] = tuple(map(ratio, totals.predicted, reading.predictions))
            for window, copy, said in zip(windows, copies, by_window, strict=True):
                said = (*notes.unfilled(window, copy["outcomes"], totals.total), *said)
                snapshot = snapshot_of(copy, self.task, window=window.label, _notes=said, **fields)
                reading.snapshots.append(snapshot)
            yield reading._replace(warnings=warnings)

    def _copy(
        self, group: Sequence[int], windows: Sequence[Window]
    ) -> tuple[ScopeReading, list[Any], Matrix] | None:
        """A reading that has no snapshots yet, the windows' counts, and the all-time outcomes."""
        with self.backend.lock:
            scopes = list(filter(None, map(self.state.scope, group)))
            if not scopes:
                return None
            totals = sum_of([each.read(None, None) for each in scopes])
            copies = [
                totals if window == ALL_TIME else sum_of([s.read(*window[1:]) for s in scopes])
                for window in windows
            ]
            first_seen = scopes[0].first_seen() if len(scopes) == 1 else None
            predictions = list(map(sum, zip(*(each.predictions() for each in scopes), strict=True)))
            states = self.alarm_reader.states([each.slice_id for each in scopes])
        outcomes = Matrix(totals["outcomes"])
        counters = outcomes if first_seen is None else Matrix(first_seen)
        abstentions = totals["abstained"][1] if "abstained" in totals else 0
        values = self.terms.schema.slice_values(scopes[0].slice_id, scopes[0].values)
        return (
            ScopeReading(values, [], counters, predictions, abstentions, states),
            copies,
            outcomes,
        )

    def snapshots(self, groups: Sequence[Sequence[int]], window: Window) -> Iterator[Snapshot]:
        """A snapshot of each group of slices, with this process's classes first."""
        order = None if self.terms.has_stored_classes else self.terms.own_order()
        for scope in self.sums(groups, [window]):
            snapshot = scope.snapshots[0] if scope else self._empty(window)
            yield snapshot if order is None else snapshot._rearranged(*order)

    def _empty(self, window: Window) -> Snapshot:
        said = self._monitor_notes.given(self.state, self.warnings())
        return snapshot_of({}, self.task, window=window.label, alarm_open=False, _notes=said)

    def covered_seconds(self, window: Window) -> float | None:
        """How much of its span a window covers, if it was added later and is not yet full."""
        return notes.covered_seconds(self.state, window, self.profile.feedback is not None)

    def _notes(self, windows: Sequence[Window], warnings: dict[str, str]) -> list[tuple[Note, ...]]:
        """The notes of each window."""
        common = self._monitor_notes.given(self.state, warnings)
        if self.backend.unread_reason():
            return [common] * len(windows)
        return [(*notes.of_window(self.state, each, self.profile), *common) for each in windows]

    def history(self, window: Window, slice_id: int = codes.WHOLE) -> list[Period]:
        """One scope's figures over a time window, oldest first. Other windows have no history."""
        if window.span is None:
            return []
        with self.backend.lock:
            scope = self.state.scope(slice_id)
            buckets = scope.history(window.span) if scope else []
        return [
            Period(
                start,
                start + window.span / BUCKETS_PER_SPAN,
                snapshot_of({"outcomes": cells}, self.task, window=window.label, alarm_open=False),
            )
            for start, cells in buckets
        ]

    def calendar(self, every: str, *, in_own_order: bool = False) -> dict[date, Snapshot]:
        """The figures of the predictions made in each day, week or month, oldest first."""
        if unread := self.backend.unread_reason():
            raise StoreError(unread)
        order, task = list(range(len(self.task.classes))), self.task
        if in_own_order and not self.terms.has_stored_classes:
            order, task = self.terms.own_order()
        reader = CalendarReader(task, order, self._projector(), self.profile.join.default_label)
        return reader.periods(self.state, every, self.join_notes())

    def join_notes(self) -> list[Note]:
        return self._monitor_notes.of_join(self.state)

    def _projector(self) -> Project | None:
        return None

    def join(self) -> JoinReading:
        with self.backend.lock:
            state = self.state
            last_label = None if state.last_label == -inf else state.last_label
            return JoinReading(
                list(state.join_counts), list(state.delays), state.delay_sum, last_label
            )

    def examples(
        self, slice_ids: Iterable[int], outcome: str, class_index: int | None = None
    ) -> list[str]:
        """The latest ids, taken from each slice in turn. Only the whole has them by class."""
        outcome = outcome if class_index is None else of_class(outcome, class_index)
        with self.backend.lock:
            now = self.state.clock.latest
            lists = [self.state.examples.newest(each, outcome, now) for each in slice_ids]
        return [each for row in zip_longest(*lists) for each in row if each][
            : self.profile.examples
        ]

    def warnings(self) -> dict[str, str]:
        """Why the labels make the figures doubtful: a sentence for each reason that applies."""
        with self.backend.lock:
            whole = self.state.whole
            predictions, cells = whole.predictions(), whole.outcomes.read(None, None)
        text = uneven_by_class(predictions, Matrix(cells).predicted, self.task.names)
        return {"uneven_by_class": text} if text else {}


def _latest_of(backend: Backend, state: MonitorState, terms: Terms) -> Callable[[], MonitorState]:
    """Gives the latest state that these terms fit, as a store's is replaced when it is reloaded."""

    def latest() -> MonitorState:
        nonlocal state
        current = backend.current()
        state = current[0] if current[1] is terms else state
        return state

    return latest


def alarm_fields(alarms: Sequence[AlarmSettings], states: AlarmStates) -> dict[str, Any]:
    """What a snapshot says of its scope's alarms."""
    opened = [each for each in alarms if any(s.is_open for s in states[each.figure].values())]
    return {
        "alarm_open": any(alarm.needs_labels for alarm in opened),
        "_open_alarms": frozenset(alarm.figure for alarm in opened),
    }
