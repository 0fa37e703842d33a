"""Turns a backend's counts into snapshots. It copies under the lock, and works outside it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from math import inf
from typing import NamedTuple

from streameval import codes
from streameval.alarms.kinds import AlarmSettings
from streameval.backends.backend import Backend, Status
from streameval.counts.scope import CALLED_NEGATIVE, CALLED_POSITIVE
from streameval.counts.windows import ALL_TIME, Window
from streameval.errors import RateLimitedLog, Reason
from streameval.metrics.confusion import Estimate
from streameval.metrics.snapshot import Snapshot
from streameval.metrics.task import Task
from streameval.settings import parse_window


class AlarmState(NamedTuple):
    is_open: bool
    openings: int
    reference: float


class ScopeReading(NamedTuple):
    """All traffic, or one slice, at one moment."""

    values: tuple[str, ...]
    snapshots: list[Snapshot]
    predictions: list[int]
    alarms: dict[int, AlarmState]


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
    alarm: AlarmSettings | None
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
            alarm = None if self.alarm is None else state.alarms.by_settings.get(self.alarm)
            alarms = {
                index: AlarmState(detector.is_open, detector.openings, detector.reference)
                for index, detector in (alarm.detectors(slice_id) if alarm else {}).items()
            }
        is_open = any(each.is_open for each in alarms.values())
        snapshots = [self._snapshot(*each, is_open) for each in zip(windows, copies, strict=True)]
        return ScopeReading(counts.values, snapshots, predictions, alarms)

    def snapshot(self, slice_id: int, window: Window) -> Snapshot:
        scope = self.scope(slice_id, [window])
        if scope is None:
            return self._snapshot(window, {"outcomes": [0] * len(self.task.classes) ** 2}, False)
        return scope.snapshots[0]

    def join(self) -> JoinReading:
        with self.backend.lock:
            state = self.backend.state
            last_label = None if state.last_label == -inf else state.last_label
            return JoinReading(
                list(state.join_counts), list(state.delays), state.delay_sum, last_label
            )

    def _snapshot(
        self, window: Window, series: Mapping[str, Sequence[int]], alarm_open: bool
    ) -> Snapshot:
        return Snapshot(
            window=window.label,
            abstentions=series["abstained"][1] if "abstained" in series else 0,
            alarm_open=alarm_open,
            _task=self.task,
            _cells=tuple(series["outcomes"]),
            _scores=series["scored"][1:] if "scored" in series else None,
            _estimate=self._estimate(series["expected"]) if "expected" in series else None,
        )

    def _estimate(self, cells: Sequence[int]) -> Estimate:
        calls, chances = cells[: len(cells) // 2], cells[len(cells) // 2 :]
        tp, fn = chances[CALLED_POSITIVE], chances[CALLED_NEGATIVE]
        fp = calls[CALLED_POSITIVE] * codes.CERTAIN - tp
        tn = calls[CALLED_NEGATIVE] * codes.CERTAIN - fn
        return Estimate(
            tp=tp / codes.CERTAIN,
            fp=fp / codes.CERTAIN,
            fn=fn / codes.CERTAIN,
            tn=tn / codes.CERTAIN,
            costs=None if self.task.positive is None else self.task.costs_for(self.task.positive),
        )
