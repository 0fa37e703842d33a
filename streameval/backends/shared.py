"""State that lives in a store. Recording stays local, and a background thread does the rest."""

import time
from collections.abc import Callable, Iterable, Sequence
from typing import Self
from weakref import ReferenceType

from streameval.alarms.callbacks import AlarmCallback
from streameval.backends.announced import id_of
from streameval.backends.backend import Status, StoredSettings, Watcher
from streameval.backends.duties import Demand
from streameval.backends.member import Member
from streameval.backends.offsets import Offset
from streameval.backends.sync import Sync
from streameval.backends.terms import Terms
from streameval.backends.writer import CLAIM, Writer, drop_settings
from streameval.counts.commands import Command
from streameval.counts.state import MonitorState
from streameval.errors import RateLimitedLog, Reason, StoreError
from streameval.event import Event
from streameval.runtime import exits, forks
from streameval.runtime.background import INTERVAL, BackgroundLoop, NoThread
from streameval.runtime.clock import Clock
from streameval.runtime.lock import Lock
from streameval.sink import Sink
from streameval.stores.profiles import Profile
from streameval.stores.schema import Schema
from streameval.stores.store import Busy, Misconfigured, Refused
from streameval.stores.urls import connector, pinned

PATIENCE = 2.0  # seconds of a locked or silent store before it counts as down
WAIT_WHEN_DOWN = 0.2
BUSY_PAUSE = 0.005  # lets a fork in between attempts
IDLE_INTERVAL = 2.0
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
        name, writer = member.name, Writer(max_buffered, clock)
        self._name, self._connect, self._member = name, connector(url), member
        self._url = pinned(url)
        self._writer, self._clock = writer, clock
        self._on_alarm = on_alarm or AlarmCallback(None, name)
        self._on_alarm.count_error = self.count_error
        self._log = RateLimitedLog(name)
        self._constructed = self._closed = False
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
        self._loop = BackgroundLoop(f"streameval {self._name}", self._round, self._sync.disconnect)
        self._loop.on_no_thread = self._retry_at_next_event
        self._busy_since: float | None = None
        self._active_at = self._judged_at = time.monotonic()

    def after_fork_in_child(self) -> None:
        self.lock.reset()
        self._writer.reset()
        self._start_in_child()

    def after_unnoticed_fork(self) -> None:
        self._writer.lock.callback_due = False
        self._writer.reset_after_unnoticed_fork()
        self._start_in_child()

    def _start_in_child(self) -> None:
        self._start_afresh()
        self._writer.lock.callback_due = True  # the thread starts only if the child needs it

    # Recording

    def record_batch(self, chunks: Iterable[list[Event]], *, may_wait: bool) -> None:
        forks.notice()
        for events in chunks:
            may_wait = may_wait and self._wait_for_room(len(events))
            self._writer.add_events(events, whole=may_wait)

    def _wait_for_room(self, size: int) -> bool:
        """False if the store is down."""
        outbox, loop = self._writer.outbox, self._loop
        while not loop.error and outbox.size and outbox.size + size > outbox.limit:
            if self._blocks_the_thread() or not loop.wait(loop.ask(), 5 * PATIENCE):
                return False
        return not loop.error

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

    def refresh(self) -> Callable[[float], None]:
        forks.notice()
        self._demand.note()
        return self._ask_for_a_round()

    def _ask_for_a_round(self) -> Callable[[float], None]:
        if self._closed or self._blocks_the_thread():
            return lambda seconds: None
        loop, sync, target = self._loop, self._sync, self._writer.accepted()
        first_ticket = loop.ask()

        def wait(seconds: float) -> None:
            if self._is_failing():
                seconds = min(seconds, WAIT_WHEN_DOWN)
            deadline, ticket = time.monotonic() + seconds, first_ticket
            while loop.wait(ticket, deadline - time.monotonic()):
                if loop.error or self._busy_since or sync.folded >= target:
                    break
                ticket = loop.ask()  # this process's own events take more than one round
            self._on_alarm.wait()

        return wait

    def wait_until_read(self) -> None:
        forks.notice()
        self._demand.note()
        loop, reader = self._loop, self._sync.reader
        if reader.has_read or self._blocks_the_thread() or loop.is_current_thread:
            return
        if not self._closed:
            self._wait_for_counts()
        elif reader.has_reached:  # it was closed before anything made it keep the counts
            self._wait_for_counts()
            loop.stop(PATIENCE)

    def _wait_for_counts(self) -> None:
        loop, reader = self._loop, self._sync.reader
        ticket, start_by = loop.ask(), time.monotonic() + PATIENCE
        while not (reader.has_read or self._is_failing()):
            if loop.wait(ticket, WAIT_WHEN_DOWN):
                ticket = loop.ask()
            elif not loop.is_running and time.monotonic() > start_by:
                return  # it was stopped, or a signal handler has interrupted its start

    def unread_reason(self) -> str | None:
        if self._sync.reader.has_read:
            return None
        cause = self._trouble() if self._is_failing() else "it is still being loaded"
        return f"{self._store.description} has not been read yet: {cause}"

    def status(self) -> Status:
        forks.notice()
        with self.lock:
            errors = self._writer.errors_after(self._sync.reader.replica.position)
            errors.update(self.current()[0].errors)
        reader = self._sync.reader
        trouble = f"{self._store.description}: {self._trouble()}" if self._is_failing() else None
        is_up = reader.is_open and self._loop.is_running and not trouble
        return Status(is_up, self._writer.outbox.size, errors, trouble, reader.read_at)

    def _is_failing(self) -> bool:
        """Only the store's own silence counts, and not the time that it takes to fold its log."""
        return bool(self._loop.error) or self._sync.reader.silence.seconds > PATIENCE

    def _trouble(self) -> str:
        return str(
            self._loop.error or ("it is locked" if self._busy_since else "it is slow or silent")
        )

    def _blocks_the_thread(self) -> bool:
        """Whether the caller is a signal handler that has interrupted a holder of our locks."""
        return self.lock.is_held_here() or self._writer.lock.is_held_here()

    # Stored settings

    def profiles(self) -> list[Profile]:
        return list(self._sync.reader.replica.announced.profiles)

    def stored_settings(self) -> list[StoredSettings]:
        self.wait_until_read()
        self.flush(5 * PATIENCE)
        return self._sync.reader.replica.announced.described()

    def drop_settings(self, ids: Sequence[str]) -> None:
        known = [each.id for each in self.stored_settings()]
        if unknown := [each for each in ids if each not in known]:
            raise ValueError(
                f"monitor {self._name!r} has no stored settings {unknown[0]!r}; "
                f"it has {', '.join(known) or 'none'}"
            )
        self.command(drop_settings([each for each in self.profiles() if id_of(each) in ids]))
        self.flush(5 * PATIENCE)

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
        loop, deadline = self._loop, time.monotonic() + timeout
        target = self._writer.accepted()
        while loop.wait(loop.ask(), deadline - time.monotonic()):
            if not (loop.error or self._busy_since) and self._sync.folded >= target:
                self._on_alarm.wait()
                return
            if isinstance(loop.error, Refused | Misconfigured | NoThread):
                raise StoreError(self._explain(loop.error))
            if time.monotonic() >= deadline:
                break
            if loop.error:
                time.sleep(0.05)
        raise StoreError(
            f"{self._store.description} did not take the events in {timeout:.3g} s "
            f"({self._writer.outbox.size:,} are still buffered): {self._trouble()}"
        )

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
        self._send_last_notes(PATIENCE)
        self._closed = True
        self._loop.stop(0 if self._blocks_the_thread() else PATIENCE)
        self._writer.lock.callback_due = True  # a straggler that records starts it up again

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
            self._ask_for_a_round()(min(seconds, PATIENCE))

    def abandon(self) -> None:
        loop, writer = self._loop, self._writer
        self._leave()
        loop.may_stop = lambda: not (writer.outbox.size if loop.error else self._has_last_notes())

    # The background thread

    def _wake(self) -> None:
        """Runs after the first use of the writer while the thread is idle, stopped or not begun."""
        forks.notice()
        loop = self._loop
        if loop.is_current_thread or self._rest():
            return
        self._closed = False
        if loop.error and forks.is_uwsgi_master():  # there, each call would wait for a timeout
            message = "what uWSGI's master records while the store is down is lost unless flushed"
            self._log.warn("master", message)
            self._expect_fork()
        else:
            loop.ask()

    def _retry_at_next_event(self, error: NoThread) -> None:
        self._log.warn(NoThread, self._explain(error))
        self._writer.lock.callback_due = True

    def _rest(self) -> bool:
        """Have the next event wake the thread. False if there is something to send already."""
        self._writer.lock.callback_due = True  # first, so that no event slips in unseen
        if self._writer.has_news:
            self._writer.lock.callback_due = False
            return False
        return True

    def _expect_fork(self) -> None:
        """A worker's first event must find the fork, and leave the master's events alone."""
        self._writer.claim()
        self._writer.lock.callback_due = True

    def _round(self) -> bool | Exception:
        position, had_counts = self._sync.reader.replica.position, self._sync.reader.has_read
        self._on_alarm.report_if_stuck()
        try:
            self._sync.exchange()
        except Exception as error:
            if isinstance(error, Busy) and self._is_only_contended(position):
                return True
            self._report_failure(error)
            return error
        else:
            self._busy_since = None
            self._on_alarm.on_use()
            if self.current()[1].profile.feedback is not None:
                self._on_alarm.start_judging()
            self._call_watcher(had_counts)
            self._pace(self._sync.reader.replica.position != position)
            return self._writer.is_behind(self._store)
        finally:
            if forks.is_uwsgi_master():
                self._expect_fork()

    def _call_watcher(self, had_counts: bool) -> None:
        reader, watcher = self._sync.reader, self.watcher() if self.watcher else None
        if watcher is None:
            return
        if had_counts and not reader.has_read:
            watcher.let_go()
        is_judge = reader.lease.is_held and self._clock.is_system
        if is_judge and time.monotonic() - self._judged_at >= JUDGE_INTERVAL:
            self._judged_at = time.monotonic()
            watcher.keep_judging()

    def _pace(self, was_active: bool) -> None:
        """The longer nobody has written, the less often it looks, but it is on time for expiry."""
        if was_active:
            self._active_at = time.monotonic()
        idle_seconds = time.monotonic() - self._active_at
        interval = min(idle_seconds / 4, IDLE_INTERVAL, self._sync.seconds_to_expiry())
        shortest = INTERVAL * self._sync.slowdown
        self._loop.interval = interval if interval > shortest and self._rest() else shortest

    def _is_only_contended(self, earlier_position: int) -> bool:
        """A store that other writers get through to is busy, not locked."""
        time.sleep(BUSY_PAUSE)
        if self._busy_since is None or self._sync.reader.replica.position > earlier_position:
            self._busy_since = time.monotonic()
        return time.monotonic() - self._busy_since < PATIENCE

    def _report_failure(self, error: Exception) -> None:
        if not isinstance(error, Busy):
            self._busy_since = None
        if not self._loop.error:
            self.count_error(Reason.STORE_FAILURE)
        if self._constructed or not isinstance(error, Refused):  # or else construction raises it
            unexpected = None if isinstance(error, StoreError) else error
            self._log.warn(type(error), self._explain(error), unexpected)

    def _report(self, reason: Reason, message: str) -> None:
        self.count_error(reason)
        self._log.warn(reason, message)

    def _deliver_transitions(self) -> None:
        state, terms = self.current()
        self._on_alarm.take(state.transitions, terms.change_of)
        self._on_alarm.deliver_soon()

    def _explain(self, error: Exception) -> str:
        return f"cannot use {self._store.description}: {error}"
