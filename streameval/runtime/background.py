"""A background thread that repeats a round of work, and lets other threads wait for one."""

import threading
import time
from collections.abc import Callable

INTERVAL = 0.1
RETRY_INTERVAL = 0.5


class BackgroundLoop:
    """Runs `work` several times a second, and at once when asked.

    `work` returns whether there is more to do right away, or the error that it met.
    """

    def __init__(
        self, name: str, work: Callable[[], bool | Exception], finish: Callable[[], None]
    ) -> None:
        self._name, self._work, self._finish = name, work, finish
        self._changed = threading.Condition()
        self._thread: threading.Thread | None = None
        self._asked = self._served = 0
        self._started_at: float | None = None
        self._stopping = False
        self.error: Exception | None = None
        self.may_stop: Callable[[], bool] = lambda: False

    @property
    def is_current_thread(self) -> bool:
        return threading.current_thread() is self._thread

    @property
    def round_age(self) -> float:
        """For how many seconds the round in progress has run."""
        started_at = self._started_at
        return 0.0 if started_at is None else time.monotonic() - started_at

    def ask(self) -> int:
        """Ask for a round that starts after this call. The result is a ticket for `wait`."""
        with self._changed:
            self._stopping = False
            if self._thread is None:
                thread = threading.Thread(target=self._run, name=self._name, daemon=True)
                thread.start()
                self._thread = thread
            self._asked += 1
            self._changed.notify_all()
            return self._asked

    def wait(self, ticket: int, seconds: float) -> bool:
        if self.is_current_thread:
            return False
        with self._changed:
            seconds = min(seconds, threading.TIMEOUT_MAX)
            return self._changed.wait_for(lambda: self._served >= ticket, seconds)

    def stop(self, seconds: float) -> None:
        with self._changed:
            self._stopping = True
            self._changed.notify_all()
            thread = self._thread
        if thread is not None and not self.is_current_thread:
            thread.join(seconds)

    def _run(self) -> None:
        pause = 0.0
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._asked > self._served or self._stopping, pause)
                if self._stopping or self.may_stop():
                    self._finish()
                    self._thread = None
                    return
                ticket, self._started_at = self._asked, time.monotonic()
            result = self._work()
            with self._changed:
                self.error = result if isinstance(result, Exception) else None
                self._served, self._started_at = ticket, None
                self._changed.notify_all()
            pause = RETRY_INTERVAL if self.error else 0 if result else INTERVAL
