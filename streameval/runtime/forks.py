"""Lets objects that own locks, threads or connections take part in a fork."""

import os
import sys
import weakref
from _thread import RLock  # gevent replaces the one in `threading`
from collections.abc import Callable
from typing import Any


class ForkAware:
    """Subclasses call `watch_forks` once they are ready for the hooks."""

    def watch_forks(self) -> None:
        notice()
        with _lock:
            _watching.add(self)

    def before_fork(self) -> None:
        pass

    def after_fork_in_parent(self) -> None:
        pass

    def after_fork_in_child(self) -> None:
        pass

    def after_unnoticed_fork(self) -> None:
        """The fork ran no hooks, and the child's threads may be using the object already."""


_lock = RLock()
_watching: weakref.WeakSet[ForkAware] = weakref.WeakSet()
_forking: list[ForkAware] = []
_process_id = os.getpid()
_is_catching_up = False


def is_uwsgi_master() -> bool:
    """Whether this process forks from C, without Python's hooks and whoever holds the GIL."""
    uwsgi: Any = sys.modules.get("uwsgi")
    return hasattr(uwsgi, "worker_id") and not (uwsgi.worker_id() or uwsgi.mule_id())


def notice() -> None:
    """Catch up on a fork that ran no hooks, if there has been one."""
    if _process_id != os.getpid():
        _catch_up(lambda each: each.after_unnoticed_fork())


def _catch_up(hook: Callable[[ForkAware], None]) -> None:
    global _process_id, _is_catching_up
    with _lock:  # other threads wait here until all is ready, and the hooks themselves pass
        if _process_id != os.getpid() and not _is_catching_up:
            _is_catching_up = True
            try:
                for each in list(_watching):
                    hook(each)
            finally:
                _process_id, _is_catching_up = os.getpid(), False


def _before() -> None:
    notice()
    _lock.acquire()
    for each in list(_watching):
        each.before_fork()
        _forking.append(each)


def _after_in_parent() -> None:
    while _forking:
        _forking.pop().after_fork_in_parent()
    _lock.release()


def _after_in_child() -> None:
    """uWSGI can be told to run just this hook of the three."""
    global _lock, _process_id
    _lock, _process_id = RLock(), 0  # in a new PID namespace, a child may have its parent's id
    _forking.clear()
    _catch_up(lambda each: each.after_fork_in_child())


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before, after_in_parent=_after_in_parent, after_in_child=_after_in_child
    )
