"""State that lives in a store. Recording stays local, and a background thread does the rest."""

import time
from collections.abc import Callable, Iterable
from typing import Any, Self

from streameval import codes
from streameval.alarms.callbacks import AlarmCallback
from streameval.backends.backend import Status
from streameval.backends.log_reader import LogReader
from streameval.backends.writer import Writer
from streameval.counts.commands import Command
from streameval.counts.state import MonitorState
from streameval.errors import RateLimitedLog, Reason, StoreError
from streameval.event import Event
from streameval.join.join import JoinSettings
from streameval.runtime import exits
from streameval.runtime.background import BackgroundLoop
from streameval.runtime.clock import Clock
from streameval.runtime.forks import ForkAware
from streameval.runtime.lock import Lock
from streameval.settings import MAX_PENDING, MAX_SLICES, Settings
from streameval.sink import Sink
from streameval.stores.profiles import Profile, Schema
from streameval.stores.store import Busy, Full, Refused, Store, Vanished
from streameval.stores.urls import connector

PATIENCE = 2.0  # seconds of a locked or silent store before it counts as down
WAIT_WHEN_DOWN = 0.2
EXPIRY_SECONDS = 0.5  # spent on expiry in one round
BUSY_PAUSE = 0.005  # lets a fork in between attempts


class SharedBackend(ForkAware):
    """Raises `StoreError` if the store refuses the monitor. A store that is down is no error."""

    local_state = None

    def __init__(
        self,
        name: str,
        connect: Callable[[], Store],
        schema: Schema,
        profile: Profile | None,
        writer: Writer,
        clock: Clock,
        on_alarm: AlarmCallback | None,
    ) -> None:
        self._name, self._connect, self._schema = name, connect, schema
        self._profile = profile
        self._writer, self._clock, self._on_alarm = writer, clock, on_alarm
        self._log = RateLimitedLog(name)
        self._constructed = self._announced = self._closed = False
        self.sink: Sink = writer.sink
        self.lock = Lock()
        self.lock.callback = self._deliver_transitions
        writer.lock.callback = self._wake
        self._start_afresh()
        self._loop.wait(self._loop.ask(), PATIENCE)
        if isinstance(error := self._loop.error, Refused):
            self.close()
            raise StoreError(self._explain(error)) from None
        self._constructed = True
        self.watch_forks()
        exits.flush_at_exit(self)

    @classmethod
    def for_monitor(
        cls,
        url: str,
        name: str,
        settings: Settings,
        max_buffered: int,
        clock: Clock,
        on_alarm: AlarmCallback,
        *,
        announce: bool = True,
    ) -> Self:
        """Without `announce`, it creates nothing, and other processes keep up nothing for it."""
        classes = len(settings.classes)
        writer = Writer(settings.join(), classes, settings.max_slices, max_buffered, clock)
        schema, profile = Schema.of(settings), Profile.of(settings) if announce else None
        return cls(name, connector(url), schema, profile, writer, clock, on_alarm)

    @classmethod
    def for_export(cls, url: str, name: str, schema: Schema) -> Self:
        """It records and evicts nothing, but runs expiry and compaction as any process does."""
        clock, join = Clock(None), JoinSettings(0.0, MAX_PENDING, codes.NONE)
        writer = Writer(join, len(schema.classes), MAX_SLICES, 1, clock)
        return cls(name, connector(url), schema, None, writer, clock, None)

    def _start_afresh(self) -> None:
        self._store = self._connect()
        self._log_reader = LogReader(self._name, self._schema, self._clock, self.lock, self._lost)
        self._loop = BackgroundLoop(f"streameval {self._name}", self._round, self._disconnect)
        self._busy_since: float | None = None
        self._folded = 0  # of this process's events, how many its state has

    def after_fork_in_child(self) -> None:
        self.lock.reset()
        self._writer.reset()
        if self._on_alarm is not None:
            self._on_alarm.reset()
        self._start_afresh()
        self._writer.lock.callback_due = True  # the thread starts only if the child records

    @property
    def state(self) -> MonitorState:
        return self._log_reader.replica.state

    @property
    def store_id(self) -> str:
        return self._log_reader.opened.store_id

    def profiles(self) -> list[Profile]:
        return [profile for profile, _ in self._log_reader.replica.profiles.values()]

    def record_batch(self, chunks: Iterable[list[Event]], *, may_wait: bool) -> None:
        for events in chunks:
            may_wait = may_wait and self._wait_for_room(len(events))
            self._writer.add_events(events, whole=may_wait)

    def _wait_for_room(self, size: int) -> bool:
        """False if the store is down."""
        outbox, loop = self._writer.outbox, self._loop
        while not loop.error and outbox.size and outbox.size + size > outbox.limit:
            if not loop.wait(loop.ask(), 5 * PATIENCE):
                return False
        return not loop.error

    def record_pairs(self, words: Any, time: float) -> bool:
        return False

    def command(self, command: Command) -> None:
        if not self._writer.add_command(command):
            raise StoreError(f"the buffer for {self._store.description} is full")

    def count_error(self, reason: Reason) -> None:
        self._writer.count_error(reason)

    def refresh(self) -> Callable[[float], None]:
        if self._closed:
            return lambda seconds: None
        loop, target = self._loop, self._writer.accepted()
        first_ticket = loop.ask()

        def wait(seconds: float) -> None:
            if loop.error or loop.round_age > PATIENCE:
                seconds = min(seconds, WAIT_WHEN_DOWN)
            deadline, ticket = time.monotonic() + seconds, first_ticket
            while loop.wait(ticket, deadline - time.monotonic()):
                if loop.error or self._busy_since or self._folded >= target:
                    return
                ticket = loop.ask()  # this process's own events take more than one round

        return wait

    def status(self) -> Status:
        with self.lock:
            errors = self._writer.errors_after(self._log_reader.replica.position)
            errors.update(self.state.errors)
        return Status(self._is_up(), self._writer.outbox.size, errors)

    def _is_up(self) -> bool:
        loop = self._loop
        return self._log_reader.is_open and not loop.error and loop.round_age <= PATIENCE

    def flush(self, timeout: float) -> None:
        if self._closed and not self._writer.outbox.size:
            return
        loop, deadline = self._loop, time.monotonic() + timeout
        target = self._writer.accepted()
        while loop.wait(loop.ask(), deadline - time.monotonic()):
            if not (loop.error or self._busy_since) and self._folded >= target:
                return
            if isinstance(loop.error, Refused):
                raise StoreError(self._explain(loop.error))
            if loop.error:
                time.sleep(0.05)
        cause = loop.error or ("it is locked" if self._busy_since else "it is slow or silent")
        raise StoreError(
            f"{self._store.description} did not take the events in {timeout:.3g} s "
            f"({self._writer.outbox.size:,} are still buffered): {cause}"
        )

    def flush_at_exit(self, seconds: float) -> None:
        if self._writer.has_news and not self._closed:
            try:
                self.flush(seconds if self._writer.outbox.size else WAIT_WHEN_DOWN)
            except (StoreError, RuntimeError) as error:
                self._log.warn("exit", f"at exit, {error}")

    def close(self) -> None:
        self._closed = True
        self._loop.stop(PATIENCE)
        self._writer.lock.callback_due = True  # a straggler that records starts it up again

    def abandon(self) -> None:
        self._loop.may_stop = lambda: not self._writer.outbox.size

    def _wake(self) -> None:
        self._closed = False
        try:
            self._loop.ask()
        except RuntimeError as error:
            self._log.warn("thread", "cannot start the thread that writes to the store", error)

    def _round(self) -> bool | Exception:
        started_at, position = self._clock.latest, self._log_reader.replica.position
        try:
            try:
                self._exchange()
            except Vanished:
                if not (self._log_reader.is_open and self._log_reader.follow_upgrade(self._store)):
                    raise
                self._exchange()
        except Exception as error:
            self._writer.hold_expiry(started_at)
            if not isinstance(error, Busy):
                self._disconnect()
            elif self._is_only_contended(position):
                return True
            self._report(error)
            return error
        self._busy_since = None
        return self._writer.is_behind(self._store)

    def _is_only_contended(self, earlier_position: int) -> bool:
        """A store that other writers get through to is busy, not locked."""
        time.sleep(BUSY_PAUSE)
        if self._busy_since is None or self._log_reader.replica.position > earlier_position:
            self._busy_since = time.monotonic()
        return time.monotonic() - self._busy_since < PATIENCE

    def _report(self, error: Exception) -> None:
        if not self._loop.error:
            self.count_error(Reason.STORE_FAILURE)
        if self._constructed or not isinstance(error, Refused):  # or else construction raises it
            unexpected = None if isinstance(error, StoreError) else error
            self._log.warn(type(error), self._explain(error), unexpected)

    def _exchange(self) -> None:
        log_reader, store, writer = self._log_reader, self._store, self._writer
        if not log_reader.is_open:
            log_reader.open(store, create=self._profile is not None)
        give_up_expiry = time.monotonic() + EXPIRY_SECONDS
        while True:
            try:
                self._send()
            except Busy:
                log_reader.catch_up(store)  # reading needs no lock
                raise
            except Full:
                self._make_room()
                raise
            log_reader.catch_up(store)
            if writer.expiry_time() < log_reader.due or time.monotonic() > give_up_expiry:
                break
        self._folded = writer.sent
        writer.forget_errors(log_reader.replica.position)
        log_reader.compact(store)

    def _send(self) -> None:
        writer, profile = self._writer, self._profile
        if (
            profile
            and self._announced
            and self._log_reader.replica.knows(profile, self._clock.read())
        ):
            profile = None
        if profile or writer.has_news or writer.expiry_time() >= self._log_reader.due:
            needed = max(
                writer.version_needed(self._store), profile.version_needed if profile else 1
            )
            if needed > self._log_reader.version:
                self._log_reader.upgrade(self._store, needed)
            if writer.send(self._store, profile, self._log_reader.version).join_was_lost:
                self._lost()
            self._announced = True

    def _make_room(self) -> None:
        """A full store still takes deletions, and without them it would stay full."""
        if self._clock.read() >= self._log_reader.due:
            self._writer.send_expiry(self._store, self._log_reader.version)
        self._log_reader.catch_up(self._store)
        self._log_reader.compact(self._store)

    def _disconnect(self) -> None:
        self._log_reader.is_open = False
        self._busy_since = None
        self._store.close()

    def _lost(self) -> None:
        self.count_error(Reason.STATE_LOST)
        self._log.warn(
            Reason.STATE_LOST,
            f"{self._store.description} has lost state that was written to it; "
            "counting goes on from what is left",
        )

    def _deliver_transitions(self) -> None:
        if self._on_alarm is None:
            self.state.transitions.clear()
        else:
            self._on_alarm.deliver(self.state.transitions, self.count_error)

    def _explain(self, error: Exception) -> str:
        return f"cannot use {self._store.description}: {error}"
