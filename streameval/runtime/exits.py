"""Runs a last flush however the process ends, short of being killed."""

import atexit
import multiprocessing
import time
import weakref
from multiprocessing import util
from typing import Protocol

EXIT_SECONDS = 10


class Flushable(Protocol):
    def flush_at_exit(self, seconds: float) -> None: ...


_flushables: weakref.WeakSet[Flushable] = weakref.WeakSet()


def flush_at_exit(flushable: Flushable) -> None:
    _flushables.add(flushable)


def _flush_all() -> None:
    deadline = time.monotonic() + EXIT_SECONDS
    for each in list(_flushables):
        each.flush_at_exit(max(deadline - time.monotonic(), 1))


def _arm_in_child(_: object = None) -> None:
    """A forked `multiprocessing` child skips `atexit`, and drops the finalizers it inherits."""
    util.Finalize(None, _flush_all, exitpriority=0)


atexit.register(_flush_all)
util.register_after_fork(_flush_all, _arm_in_child)
if multiprocessing.parent_process() is not None:
    _arm_in_child()
