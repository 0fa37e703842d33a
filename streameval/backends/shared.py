"""State that lives in a store. Recording stays local, and a background thread does the rest."""

import time
from collections.abc import Callable, Iterable
from typing import Self
from weakref import ReferenceType

from streameval.alarms.callbacks import AlarmCallback
from streameval.backends import rounds
from streameval.backends.announced import Announced
from streameval.backends.backend import Status, Watcher
from streameval.backends.duties import Demand
from streameval.backends.member import Member
from streameval.backends.offsets import Offset
from streameval.backends.sync import Sync
from streameval.backends.terms import Terms
from streameval.backends.writer import CLAIM, Writer
from streameval.counts.commands import Command
from streameval.counts.state import MonitorState
from streameval.errors import RateLimitedLog, Reason, StoreError
from streameval.event import Event
from streameval.runtime import exits, forks
from streameval.runtime.clock import Clock
from streameval.runtime.lock import Lock
from streameval.sink import Sink
from streameval.stores.schema import Schema
from streameval.stores.urls import connector, pinned

JUDGE_INTERVAL = 60.0  # for the holder of the lease, which judges the alarms that nobody reads
EXPORTER_BUFFER = 10_000  # for commands


class SharedBackend(forks.ForkAware):
    """Raises `StoreError` if the store refuses the monitor. A store that is down is no error."""

    local_state = None
    watcher: "ReferenceType[Watcher] | None" = None

    def __init__(
        self,
        url: str,
        member: Member,
        max_buffered: int,
        clock: Clock,
        on_alarm: AlarmCallback | None = None,
    ) -> None:
        name, writer = member.name, Writer(max_buffered, clock, self._wake)
        self._name, self._connect, self._member = name, connector(url), member
        self._url = pinned(url)
        self._writer, self._clock = writer, clock
        self._on_alarm = on_alarm or AlarmCallback(None, name)
        self._on_alarm.count_error = self.count_error
        self._log = RateLimitedLog(name)
        self._closed = False
        self.sink: Sink = writer.sink
        self.tripwire, self.lock = writer.tripwire, Lock()
        self.lock.deliver = self._deliver
        self._start_afresh()
        try:
            self._rounds.run_first()
        except StoreError:
            self.close()
            raise
        self.watch_forks()
        exits.flush_at_exit(self)

    @classmethod
    def for_export(cls, url: str, name: str, schema: Schema) -> Self:
        """It records nothing, but runs expiry and compaction as any process does."""
        return cls(
            url, Member(name, schema, None, is_guest=True), EXPORTER_BUFFER, Clock(None), None
        )

    def address(self) -> tuple[str, bool]:
        """The store's URL, and whether this process is a guest there."""
        return self._url, self._member.is_guest

    def _start_afresh(self) -> None:
        self._store = self._connect()
        self._demand = Demand(is_constant=self._on_alarm.is_set or self._member.settings is None)
        self._sync = Sync(
            self._member,
            self._store,
            self._writer,
            self._demand,
            self._clock,
            self.lock,
            self._report,
        )
        self._rounds = rounds.Rounds(
            self._name, self._sync, self._writer, self._log, self._after_round
        )
        self._judged_at, self._had_counts = time.monotonic(), False

    def after_fork_in_child(self) -> None:
        self.lock.reset()
        self._writer.reset()
        self._start_in_child()

    def after_unnoticed_fork(self) -> None:
        self._writer.reset_after_unnoticed_fork()
        self._start_in_child()

    def _start_in_child(self) -> None:
        self._start_afresh()
        self.tripwire.is_armed = True  # the thread starts only if the child needs it

    # Recording

    def record_batch(self, chunks: Iterable[list[Event]], *, may_wait: bool) -> None:
        forks.notice()
        may_wait = may_wait and not self._blocks_the_thread()
        for events in chunks:
            may_wait = may_wait and self._rounds.wait_for_room(len(events))
            self._writer.add_events(events, whole=may_wait)

    def command(self, command: Command) -> None:
        if not self._writer.add_command(command):
            raise StoreError(f"the buffer for {self._store.description} is full")

    def claim(self, timeout: float) -> None:
        self.command(CLAIM)
        self.flush(timeout)

    def offsets(self, timeout: float) -> dict[str, Offset]:
        """How far each source has been counted, once all of this process's writes are in."""
        forks.notice()
        self._demand.note()
        self.flush(timeout)
        with self.lock:
            return dict(self._sync.reader.replica.offsets)

    @property
    def max_ids(self) -> int:
        """The most events with ids that one write should hold."""
        return self._store.max_ids(self._sync.reader.version)

    def count_error(self, reason: Reason) -> None:
        self._writer.count_error(reason)

    # Reading

    def current(self) -> tuple[MonitorState, Terms]:
        replica = self._sync.reader.replica
        return replica.state, replica.terms

    @property
    def store_id(self) -> str:
        return self._sync.reader.store_id

    @property
    def announced(self) -> Announced:
        return self._sync.reader.replica.announced

    def refresh(self) -> Callable[[float], None]:
        forks.notice()
        self._demand.note()
        return self._ask_for_a_round()

    def _ask_for_a_round(self) -> Callable[[float], None]:
        if self._closed or self._blocks_the_thread():
            return lambda seconds: None
        wait_for_round = self._rounds.ask()

        def wait(seconds: float) -> None:
            wait_for_round(seconds)
            self._on_alarm.wait()

        return wait

    def wait_until_read(self) -> None:
        forks.notice()
        self._demand.note()
        loop, reader = self._rounds.loop, self._sync.reader
        if reader.has_read or self._blocks_the_thread() or loop.is_current_thread:
            return
        if not self._closed:
            self._rounds.wait_for_counts()
        elif reader.has_reached:  # it was closed before anything made it keep the counts
            self._rounds.wait_for_counts()
            loop.stop(rounds.PATIENCE)

    def unread_reason(self) -> str | None:
        if self._sync.reader.has_read:
            return None
        cause = self._rounds.trouble if self._rounds.is_failing else "it is still being loaded"
        return f"{self._store.description} has not been read yet: {cause}"

    def status(self) -> Status:
        forks.notice()
        with self.lock:
            errors = self._writer.errors_after(self._sync.reader.replica.position)
            errors.update(self.current()[0].errors)
        reader, trouble = self._sync.reader, None
        if self._rounds.is_failing:
            trouble = f"{self._store.description}: {self._rounds.trouble}"
        is_up = reader.is_open and self._rounds.loop.is_running and not trouble
        return Status(is_up, self._writer.outbox.size, errors, trouble, reader.read_at)

    def _blocks_the_thread(self) -> bool:
        """Whether the caller is a signal handler that has interrupted a holder of our locks."""
        return self.lock.is_held_here() or self._writer.lock.is_held_here()

    # Flushing and closing

    def flush(self, timeout: float) -> None:
        forks.notice()
        if (self._closed or self._blocks_the_thread()) and not self._writer.outbox.size:
            return
        if self._blocks_the_thread():
            raise StoreError(
                "flush() cannot wait in a signal handler that has interrupted this monitor; "
                "the events stay buffered, and a normal exit sends them"
            )
        self._rounds.flush(timeout)
        self._on_alarm.wait()

    def flush_at_exit(self, seconds: float) -> None:
        forks.notice()
        if self._closed:
            return
        self._leave()
        if not self._writer.outbox.size:
            self._send_last_notes(seconds)
        else:
            try:
                self.flush(seconds)
            except StoreError as error:
                self._log.warn("exit", f"at exit, {error}")
        self._on_alarm.wait(seconds)

    def close(self) -> None:
        forks.notice()
        self._leave()
        self._send_last_notes(rounds.PATIENCE)
        self._closed = True
        self._rounds.loop.stop(0 if self._blocks_the_thread() else rounds.PATIENCE)
        self.tripwire.is_armed = True  # a straggler that records starts it up again

    def _leave(self) -> None:
        self._writer.leave()
        self._sync.tenure.is_leaving = True
        self._sync.duties.leave()

    def _has_last_notes(self) -> bool:
        holds = self._sync.tenure.held is not None or self._sync.reader.lease.is_held
        return self._writer.has_news or holds

    def _send_last_notes(self, seconds: float) -> None:
        """Error counts and the note of leaving are not worth waiting for a store that is down."""
        if self._has_last_notes() and not self._closed:
            self._ask_for_a_round()(min(seconds, rounds.PATIENCE))

    def abandon(self) -> None:
        loop, writer = self._rounds.loop, self._writer
        self._leave()
        loop.may_stop = lambda: not (writer.outbox.size if loop.error else self._has_last_notes())

    # Called by the parts

    def _wake(self) -> None:
        forks.notice()
        if self._rounds.is_wanted():
            self._closed = False
            self._rounds.wake()

    def _after_round(self, got_through: bool) -> None:
        self._on_alarm.report_if_stuck()
        if not got_through:
            return
        self._on_alarm.on_use()
        if self.current()[1].profile.feedback is not None:
            self._on_alarm.start_judging()
        reader, watcher = self._sync.reader, self.watcher() if self.watcher else None
        had_counts, self._had_counts = self._had_counts, reader.has_read
        if watcher is None:
            return
        if had_counts and not reader.has_read:
            watcher.let_go()
        is_judge = reader.lease.is_held and self._clock.is_system
        if is_judge and time.monotonic() - self._judged_at >= JUDGE_INTERVAL:
            self._judged_at = time.monotonic()
            watcher.keep_judging()

    def _report(self, reason: Reason, message: str) -> None:
        self.count_error(reason)
        self._log.warn(reason, message)

    def _deliver(self) -> None:
        state, terms = self.current()
        self._on_alarm.take(state.transitions, terms.change_of)
        self._on_alarm.deliver_soon()
