"""A background thread that repeats a round of work, and lets other threads wait for one."""

import time
from collections.abc import Callable
from threading import get_native_id

from streameval.runtime import forks, threads
from streameval.runtime.threads import Completion, Wakeup

INTERVAL = 0.1
RETRY_INTERVAL = 0.5


class NoThread(Exception):
    """The process has run out of threads, or Python is shutting down."""


class BackgroundLoop:
    """Runs `work` every `interval` seconds, and at once when asked.

    `work` returns whether there is more to do right away, or the error that it met. `finish` runs
    when the thread ends. Callers take no lock, so they may be signal handlers. A round whose thread
    cannot start ends with the error `NoThread`.
    """

    def __init__(
        self, name: str, work: Callable[[], bool | Exception], finish: Callable[[], None]
    ) -> None:
        self._name, self._work, self._finish = name, work, finish
        self._running = threads.new_lock()
        self._runner: int | None = None
        self._wakeup = Wakeup()
        self._next_round, self._end = Completion(), Completion()
        self._is_asked = self._stopping = False
        self.interval = INTERVAL
        self.error: Exception | None = None
        self.may_stop: Callable[[], bool] = lambda: False
        self.on_no_thread: Callable[[NoThread], None] = lambda error: None

    @property
    def is_current_thread(self) -> bool:
        return self._runner == get_native_id()

    @property
    def is_running(self) -> bool:
        return self._runner is not None

    def ask(self) -> Completion:
        """Ask for a round that starts after this call. The result is a ticket for `wait`.

        A process that is about to fork without notice must have no thread, so there the caller
        runs the round.
        """
        ticket = self._next_round
        self._is_asked, self._stopping = True, False
        if not self._running.acquire(blocking=False):
            self._wakeup.send()
        elif forks.is_uwsgi_master():
            self._run_in_caller()
        else:
            try:
                threads.start(self._run, self._name)
            except RuntimeError as error:
                self._fail_to_start(NoThread(f"this process cannot start a thread: {error}"))
        return ticket

    def _fail_to_start(self, error: NoThread) -> None:
        ticket, self._next_round, self.error = self._next_round, Completion(), error
        self._running.release()
        ticket.complete()
        self.on_no_thread(error)

    def wait(self, ticket: Completion, seconds: float) -> bool:
        return not self.is_current_thread and ticket.wait(seconds)

    def stop(self, seconds: float) -> None:
        end = self._end
        self._is_asked, self._stopping = False, True
        self._wakeup.send()
        if self._running.locked():
            self.wait(end, seconds)

    def _run(self) -> None:
        while True:
            self._runner = get_native_id()
            try:
                while not self._stopping and (self._is_asked or not self.may_stop()):
                    self._wakeup.sleep(self._round())
            finally:
                self._leave()
            # Whoever asked while this thread was leaving could not start another.
            if not (self._is_asked and self._running.acquire(blocking=False)):
                return

    def _run_in_caller(self) -> None:
        self._runner = get_native_id()
        try:
            while not self._round():
                pass
        finally:
            self._leave()

    def _round(self) -> float:
        """Returns the seconds until the next."""
        self._is_asked = False
        ticket, self._next_round = self._next_round, Completion()
        result = self._work()
        self.error = result if isinstance(result, Exception) else None
        ticket.complete()
        return RETRY_INTERVAL if self.error else 0 if result else self.interval

    def _leave(self) -> None:
        try:
            self._finish()
        finally:
            end, self._end, self._runner = self._end, Completion(), None
            self._running.release()
            end.complete()


class Silence:
    """For how long one thread has been waiting for an answer, as other threads can see."""

    def __init__(self) -> None:
        self._since: float | None = None
        self.longest = 0.0  # of the waits that have ended

    @property
    def seconds(self) -> float:
        since = self._since
        return 0.0 if since is None else time.monotonic() - since

    def __enter__(self) -> None:
        self._since = time.monotonic()

    def __exit__(self, *exception: object) -> None:
        self.longest, self._since = max(self.longest, self.seconds), None
