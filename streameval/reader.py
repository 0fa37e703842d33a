"""Turns a backend's counts into snapshots. It copies under the lock, and works outside it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import inf
from typing import NamedTuple

from streameval.alarms.alarm_set import AlarmState
from streameval.alarms.kinds import AlarmSettings
from streameval.backends.backend import Backend, Status
from streameval.counts.reading import snapshot_of
from streameval.counts.windows import ALL_TIME, Window
from streameval.errors import RateLimitedLog, Reason
from streameval.metrics.snapshot import Snapshot
from streameval.metrics.task import Task
from streameval.settings import parse_window


class ScopeReading(NamedTuple):
    """All traffic, or one slice, at one moment."""

    values: tuple[str, ...]
    snapshots: list[Snapshot]
    predictions: list[int]
    alarms: dict[str, dict[int, AlarmState]]
    """By figure, and then by class."""


class JoinReading(NamedTuple):
    """What has become of predictions and labels."""

    counts: list[int]
    delays: list[int]
    delay_sum: float
    last_label: float | None


@dataclass(frozen=True, eq=False)
class Reader:
    name: str
    task: Task
    windows: tuple[Window, ...]
    by: tuple[str, ...]
    alarms: tuple[AlarmSettings, ...]
    backend: Backend
    log: RateLimitedLog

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

    def refresh(self) -> Callable[[float], None]:
        """Start bringing the state up to date. The result waits for that, up to some seconds."""
        return self.backend.refresh()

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

    def scope(self, slice_id: int, windows: Sequence[Window]) -> ScopeReading | None:
        """None for a slice that has no predictions."""
        with self.backend.lock:
            state = self.backend.state
            counts = state.scope(slice_id)
            if counts is None:
                return None
            copies = [counts.read(window.size, window.span) for window in windows]
            predictions = counts.predictions()
            alarms = {each.figure: state.alarms.read(each, slice_id) for each in self.alarms}
        opened = frozenset(
            figure for figure, states in alarms.items() if any(s.is_open for s in states.values())
        )
        is_open = any(each.needs_labels and each.figure in opened for each in self.alarms)
        snapshots = [
            snapshot_of(copy, self.task, window=each.label, alarm_open=is_open, _open_alarms=opened)
            for each, copy in zip(windows, copies, strict=True)
        ]
        return ScopeReading(counts.values, snapshots, predictions, alarms)

    def snapshot(self, slice_id: int, window: Window) -> Snapshot:
        scope = self.scope(slice_id, [window])
        if scope is None:
            return snapshot_of({}, self.task, window=window.label, alarm_open=False)
        return scope.snapshots[0]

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
