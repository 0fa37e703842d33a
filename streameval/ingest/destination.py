"""The stored monitor that events go to, and the wait for a store that is down."""

import math
import time
from collections.abc import Callable, Sequence
from typing import TypeVar, cast

from prometheus_client import CollectorRegistry

from streameval.backends.lookup import UnknownMonitor
from streameval.backends.offsets import Offset
from streameval.backends.shared import SharedBackend
from streameval.errors import RateLimitedLog, StoreError
from streameval.event import Event
from streameval.monitor import Monitor, target_of, view_of
from streameval.replay.cells.classes import find_classes
from streameval.replay.errors import ReplayError
from streameval.replay.monitors import DEFAULT_WINDOW, as_stored, default_span, make_stored
from streameval.replay.options import ReplayOptions
from streameval.stores.store import Misconfigured, NoFile, Unavailable

MAX_BUFFERED = 50_000  # events; past this, no more input is taken
STOP_SECONDS = 10  # for which a store that is down is waited for, once asked to stop
PAUSE = 0.02
ASSUMED_LOG_SECONDS = 10 * 86_400  # which gives a window of a day

Result = TypeVar("Result")


class StoredMonitor:
    """A monitor that is open as by `Monitor.open`. The flags make it if the store lacks it."""

    def __init__(self, flags: ReplayOptions, notify: Sequence[str]) -> None:
        self._flags, self._notify = flags, notify
        self.registry = CollectorRegistry()
        self.log = RateLimitedLog(flags.model)
        self.stopped_at = math.inf
        self.was_made = False

    def stop(self, *signal: object) -> None:
        self.stopped_at = min(self.stopped_at, time.monotonic())

    @property
    def is_stopping(self) -> bool:
        return self.stopped_at < math.inf

    @property
    def backend(self) -> SharedBackend:
        return cast(SharedBackend, view_of(self.monitor).backend)

    def open(self) -> None:
        name, store = self._flags.model, self._flags.store
        while True:
            try:
                self.monitor = Monitor.open(name, store, notify=self._notify)
                break
            except (UnknownMonitor, NoFile):
                self._make()
            except Unavailable as error:
                if isinstance(error, Misconfigured) or self.is_stopping:
                    raise
                self.log.warn(Unavailable, f"{error}; waiting for it")
                time.sleep(10 * PAUSE)
        self.flush()
        self.options = as_stored(self._flags, self.monitor)
        self.monitor.register(self.registry)
        self._opened_as = self._definition()

    def _make(self) -> None:
        flags = self._flags
        if not flags.classes and flags.positive not in (None, "0", "1"):
            raise ReplayError("a new monitor needs its classes, as in --classes ham,spam.")
        needs_span = flags.feedback or flags.relabel
        window = default_span(flags, ASSUMED_LOG_SECONDS) if needs_span else DEFAULT_WINDOW
        make_stored(find_classes([], flags, scored=False), flags, flags.window or window).close()
        self.was_made = True

    def follow_changes(self) -> None:
        """Open the monitor again if a deploy has given it other classes, names or arguments."""
        if self._definition() != self._opened_as:
            self.flush()
            earlier = self.monitor
            self.open()
            self._patiently(earlier.flush)
            earlier.close()

    def _definition(self) -> object:
        terms = self.backend.current()[1]
        return terms.schema.classes, terms.by, terms.service and terms.service.profile

    def record(self, events: list[Event]) -> None:
        """Buffer the events, and wait while too many are buffered."""
        self.backend.record_batch([self.marked(events)], may_wait=False)
        while self.backend.status().buffered > MAX_BUFFERED and not self.is_stopping:
            time.sleep(PAUSE)

    def marked(self, events: list[Event]) -> list[Event]:
        return target_of(self.monitor).batches.marked(events)

    def flush(self) -> None:
        self._patiently(self.backend.flush)

    def offsets(self) -> dict[str, Offset]:
        return self._patiently(self.backend.offsets)

    def _patiently(self, call: Callable[[float], Result]) -> Result:
        """Call until the store answers. The backend logs why it does not."""
        while True:
            try:
                return call(1.0)
            except StoreError:
                if time.monotonic() > self.stopped_at + STOP_SECONDS:
                    raise
                time.sleep(PAUSE)
