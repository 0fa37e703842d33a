"""Threads of the system's own, also where gevent has replaced Python's with greenlets.

A greenlet would survive a fork, and would stall every request while SQLite waits for a lock.
"""

import _thread
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import Any, TypeVar

POLL_SECONDS = 0.002

T = TypeVar("T")


def _has_greenlets() -> bool:
    monkey = sys.modules.get("gevent.monkey")
    return monkey is not None and bool(monkey.is_anything_patched())


def _unpatched(name: str) -> Any:
    if _has_greenlets():
        return sys.modules["gevent.monkey"].get_original("_thread", name)
    return getattr(_thread, name)


def new_lock() -> _thread.LockType:
    lock: _thread.LockType = _unpatched("allocate_lock")()
    return lock


def start(function: Callable[[], None], name: str) -> None:
    """Run a function in a thread that does not keep the process alive."""
    if _has_greenlets():
        _unpatched("start_new_thread")(function, ())
    else:
        threading.Thread(target=function, name=name, daemon=True).start()


def interruptible(items: Iterable[T]) -> Iterator[T]:
    """For a long compiled loop, which would keep the GIL from serving threads until its end.

    Only the interpreter hands the GIL over, and `yield from` would not make it look.
    """
    for item in items:  # noqa: UP028
        yield item


class Wakeup:
    """Ends one thread's sleep, or else its next. `send` never waits, so any code may call it."""

    def __init__(self) -> None:
        self._unsent = new_lock()
        self._unsent.acquire()

    def send(self) -> None:
        with suppress(RuntimeError):  # it has been sent already
            self._unsent.release()

    def sleep(self, seconds: float) -> None:
        self._unsent.acquire(timeout=min(max(seconds, 0), threading.TIMEOUT_MAX))


class Completion:
    """Happens once. Unlike with `threading.Event`, a signal handler may interrupt its users."""

    def __init__(self) -> None:
        self.is_done = False
        self._wakeup = Wakeup()

    def complete(self) -> None:
        self.is_done = True
        self._wakeup.send()

    def wait(self, seconds: float) -> bool:
        deadline = time.monotonic() + seconds
        while not self.is_done and (left := deadline - time.monotonic()) > 0:
            if _has_greenlets():
                time.sleep(POLL_SECONDS)  # gevent's, which serves other requests meanwhile
            else:
                self._wakeup.sleep(left)
        if self.is_done:
            self._wakeup.send()  # to the next waiter
        return self.is_done
