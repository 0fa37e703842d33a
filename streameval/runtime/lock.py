"""A re-entrant lock and a tripwire, which cost next to nothing in compiled code."""

from _thread import RLock  # gevent replaces the one in `threading`
from collections.abc import Callable
from time import sleep

from streameval.runtime import native

PAUSE = 0.0001
MAX_PAUSES = 50  # a waiting call that a signal handler has interrupted will not go first


def is_compiled() -> bool:
    return native.COMPILED


class Lock:
    """Mutual exclusion. Set `has_changes` to have `deliver` run once the lock is free again.

    Compiled code keeps the GIL until it calls into Python, so there a plain counter serves as the
    lock, and a thread waits only if the holder was switched out. Recording calls use `acquire` and
    `release`. Longer work uses `with`, which lets waiting recording calls go first.
    """

    def __init__(self) -> None:
        self.deliver: Callable[[], None] | None = None  # tells of the alarms' changes
        self.has_changes = False
        self.reset()

    def reset(self) -> None:
        """Free the lock, in a forked child whose other threads are gone."""
        self.mutex = RLock()
        self.holder = 0
        self.depth = 0
        self.waiting = 0

    def is_held_here(self) -> bool:
        """Whether this thread holds it, as one may that a signal handler has interrupted."""
        if native.HOLDS_GIL:
            return self.depth > 0 and self.holder == native.thread_id()
        return bool(self.mutex._is_owned())  # type: ignore[attr-defined]

    def acquire(self) -> None:
        thread = native.thread_id()
        if not native.HOLDS_GIL:
            self.mutex.acquire()
        elif self.depth and self.holder != thread:
            self._wait()
        self.holder = thread
        self.depth += 1

    def release(self) -> None:
        self.depth -= 1
        is_due = self.has_changes and not self.depth
        if is_due:
            self.has_changes = False
        if not native.HOLDS_GIL:
            self.mutex.release()
        if is_due:
            self._deliver()

    def _deliver(self) -> None:
        if self.deliver is not None:
            self.deliver()

    def _wait(self) -> None:
        self.waiting += 1
        try:
            while self.depth:
                sleep(PAUSE)
                native.check_signals()  # `sleep` misses one that comes between two calls
        finally:
            self.waiting -= 1

    def __enter__(self) -> None:
        pauses = 0
        while self.waiting and not self.depth and pauses < MAX_PAUSES:
            sleep(PAUSE)
            pauses += 1
        self.acquire()

    def __exit__(self, *exception: object) -> None:
        self.release()


class Tripwire:
    """Runs `action` at the first `trip` after `is_armed` was set."""

    def __init__(self, lock: Lock, action: Callable[[], None]) -> None:
        self.lock = lock
        self.action = action
        self.is_armed = False

    def trip(self) -> None:
        if self.is_armed:
            self._fire()

    def _fire(self) -> None:
        # A signal handler that has interrupted the lock's holder leaves it to that one.
        if not self.lock.is_held_here():
            self.is_armed = False
            self.action()
