"""Lets objects that own locks, threads or connections take slice_key in a fork."""

import os
import threading
import weakref


class ForkAware:
    """Subclasses call `watch_forks` once they are ready for the hooks."""

    def watch_forks(self) -> None:
        with _lock:
            _watching.add(self)

    def before_fork(self) -> None:
        pass

    def after_fork_in_parent(self) -> None:
        pass

    def after_fork_in_child(self) -> None:
        pass


_lock = threading.RLock()
_watching: weakref.WeakSet[ForkAware] = weakref.WeakSet()
_forking: list[ForkAware] = []


def _before() -> None:
    _lock.acquire()
    for each in list(_watching):
        each.before_fork()
        _forking.append(each)


def _after_in_parent() -> None:
    while _forking:
        _forking.pop().after_fork_in_parent()
    _lock.release()


def _after_in_child() -> None:
    global _lock
    _lock = threading.RLock()
    while _forking:
        _forking.pop().after_fork_in_child()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before, after_in_parent=_after_in_parent, after_in_child=_after_in_child
    )
