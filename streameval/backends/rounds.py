"""The background thread of a shared store: when it runs, how it fares, and waiting for it."""

import time
from collections.abc import Callable

from streameval.backends.sync import Sync
from streameval.backends.writer import Writer
from streameval.errors import RateLimitedLog, Reason, StoreError
from streameval.runtime import forks
from streameval.runtime.background import INTERVAL, BackgroundLoop, NoThread
from streameval.stores.store import Busy, Misconfigured, Refused

PATIENCE = 2.0  # seconds of a locked or silent store before it counts as down
WAIT_WHEN_DOWN = 0.2
BUSY_PAUSE = 0.005  # lets a fork in between attempts
IDLE_INTERVAL = 2.0


class Rounds:
    """Repeats a `Sync`'s exchange, and then calls `after` with whether it got through.

    Any thread may wait for it, unless that holds a lock which the rounds need.
    """

    def __init__(
        self,
        name: str,
        sync: Sync,
        writer: Writer,
        log: RateLimitedLog,
        after: Callable[[bool], None],
    ) -> None:
        self._sync, self._writer, self._log, self._after = sync, writer, log, after
        self.loop = BackgroundLoop(f"streameval {name}", self._round, sync.disconnect)
        self.loop.on_no_thread = self._retry_at_next_event
        self._busy_since: float | None = None
        self._active_at = time.monotonic()
        self._logs_refusals = True

    def run_first(self) -> None:
        """Raises `StoreError` if the store refuses the monitor. One that is down is no error."""
        self._logs_refusals = False
        self.loop.wait(self.loop.ask(), PATIENCE)
        if isinstance(error := self.loop.error, Refused):
            raise StoreError(self._explain(error)) from None
        self._logs_refusals = True

    # How it fares

    @property
    def is_failing(self) -> bool:
        """Only the store's own silence counts, and not the time that it takes to fold its log."""
        return bool(self.loop.error) or self._sync.reader.silence.seconds > PATIENCE

    @property
    def trouble(self) -> str:
        return str(
            self.loop.error or ("it is locked" if self._busy_since else "it is slow or silent")
        )

    # Waiting

    def ask(self) -> Callable[[float], None]:
        """The result waits, up to some seconds, until the counts have what was recorded so far."""
        loop, target = self.loop, self._writer.accepted()
        first_ticket = loop.ask()

        def wait(seconds: float) -> None:
            if self.is_failing:
                seconds = min(seconds, WAIT_WHEN_DOWN)
            deadline, ticket = time.monotonic() + seconds, first_ticket
            while loop.wait(ticket, deadline - time.monotonic()):
                if loop.error or self._busy_since or self._sync.folded >= target:
                    break
                ticket = loop.ask()  # this process's own events take more than one round

        return wait

    def flush(self, timeout: float) -> None:
        """Wait until the store has what was recorded so far, or raise `StoreError`."""
        loop, deadline = self.loop, time.monotonic() + timeout
        target = self._writer.accepted()
        while loop.wait(loop.ask(), deadline - time.monotonic()):
            if not (loop.error or self._busy_since) and self._sync.folded >= target:
                return
            if isinstance(loop.error, Refused | Misconfigured | NoThread):
                raise StoreError(self._explain(loop.error))
            if time.monotonic() >= deadline:
                break
            if loop.error:
                time.sleep(0.05)
        raise StoreError(
            f"{self._sync.store.description} did not take the events in {timeout:.3g} s "
            f"({self._writer.outbox.size:,} are still buffered): {self.trouble}"
        )

    def wait_for_room(self, size: int) -> bool:
        """Wait until the buffer can take so many events. False if the store is down."""
        outbox, loop = self._writer.outbox, self.loop
        while not loop.error and outbox.size and outbox.size + size > outbox.limit:
            if not loop.wait(loop.ask(), 5 * PATIENCE):
                return False
        return not loop.error

    def wait_for_counts(self) -> None:
        loop = self.loop
        ticket, start_by = loop.ask(), time.monotonic() + PATIENCE
        while not (self._sync.reader.has_read or self.is_failing):
            if loop.wait(ticket, WAIT_WHEN_DOWN):
                ticket = loop.ask()
            elif not loop.is_running and time.monotonic() > start_by:
                return  # it was stopped, or a signal handler has interrupted its start

    # When it runs

    def is_wanted(self) -> bool:
        """Whether what another thread has just put in needs a round."""
        return not (self.loop.is_current_thread or self._rest())

    def wake(self) -> None:
        if self.loop.error and forks.is_uwsgi_master():  # there, each call would wait for a timeout
            message = "what uWSGI's master records while the store is down is lost unless flushed"
            self._log.warn("master", message)
            self._expect_fork()
        else:
            self.loop.ask()

    def _retry_at_next_event(self, error: NoThread) -> None:
        self._log.warn(NoThread, self._explain(error))
        self._writer.tripwire.is_armed = True

    def _rest(self) -> bool:
        """Have the next event wake the thread. False if there is something to send already."""
        self._writer.tripwire.is_armed = True  # first, so that no event slips in unseen
        if self._writer.has_news:
            self._writer.tripwire.is_armed = False
            return False
        return True

    def _expect_fork(self) -> None:
        """A worker's first event must find the fork, and leave the master's events alone."""
        self._writer.claim()
        self._writer.tripwire.is_armed = True

    def _round(self) -> bool | Exception:
        position = self._sync.reader.replica.position
        try:
            self._sync.exchange()
        except Exception as error:
            self._after(False)
            if isinstance(error, Busy) and self._is_only_contended(position):
                return True
            self._report_failure(error)
            return error
        else:
            self._busy_since = None
            self._after(True)
            self._pace(self._sync.reader.replica.position != position)
            return self._writer.is_behind(self._sync.store)
        finally:
            if forks.is_uwsgi_master():
                self._expect_fork()

    def _pace(self, was_active: bool) -> None:
        """The longer nobody has written, the less often it looks, but it is on time for expiry."""
        if was_active:
            self._active_at = time.monotonic()
        idle_seconds = time.monotonic() - self._active_at
        interval = min(idle_seconds / 4, IDLE_INTERVAL, self._sync.seconds_to_expiry())
        shortest = INTERVAL * self._sync.slowdown
        self.loop.interval = interval if interval > shortest and self._rest() else shortest

    def _is_only_contended(self, earlier_position: int) -> bool:
        """A store that other writers get through to is busy, not locked."""
        time.sleep(BUSY_PAUSE)
        if self._busy_since is None or self._sync.reader.replica.position > earlier_position:
            self._busy_since = time.monotonic()
        return time.monotonic() - self._busy_since < PATIENCE

    def _report_failure(self, error: Exception) -> None:
        if not isinstance(error, Busy):
            self._busy_since = None
        if not self.loop.error:
            self._writer.count_error(Reason.STORE_FAILURE)
        if self._logs_refusals or not isinstance(error, Refused):
            unexpected = None if isinstance(error, StoreError) else error
            self._log.warn(type(error), self._explain(error), unexpected)

    def _explain(self, error: Exception) -> str:
        return f"cannot use {self._sync.store.description}: {error}"
