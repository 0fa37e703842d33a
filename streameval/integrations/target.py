"""Where a wrapper sends what it has read: a monitor or a slice, here or in a worker."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from pkgutil import resolve_name
from typing import Any

from streameval.errors import RateLimitedLog, Reason, logger
from streameval.recording.batches import BatchRecorder
from streameval.recording.single import Recorder
from streameval.settings import Settings

_SECRET = re.compile(r"://[^/@]*:.*@|pass(word|file)=", re.IGNORECASE)
_opened: dict[str, Any] = {}  # a worker gets a model with each task, and opens its monitor once
_stopped: set[str] = set()


@dataclass(frozen=True, slots=True)
class Target:
    name: str
    settings: Settings
    recorder: Recorder
    batches: BatchRecorder
    count_error: Callable[[Reason], None]
    log: RateLimitedLog

    @classmethod
    def of(cls, monitor: Any) -> "Target":
        reports = monitor._view.backend.count_error, monitor._view.log
        return cls(monitor.name, monitor.settings, monitor, monitor._batches, *reports)

    @property
    def slice_values(self) -> dict[str, str]:
        monitor: Any = self.recorder
        return dict(zip(self.settings.by, monitor._values, strict=False))

    def __reduce__(self) -> tuple[Any, ...]:
        """It loads as None if a worker cannot reach the monitor without being told a secret."""
        monitor: Any = self.recorder
        if monitor._view.backend.local_state is not None:
            return _stop, (self.name, "the monitor has no store= to share")
        store, is_guest = monitor._view.backend.address()
        if _SECRET.search(store):
            return _stop, (self.name, "the store's password is not sent with a model")
        arguments = None if is_guest else self.settings.as_arguments()
        return _reopen, (self.name, store, arguments, self.slice_values)


def _reopen(
    name: str, store: str, arguments: dict[str, Any] | None, slice_values: dict[str, str]
) -> Target | None:
    """Without `arguments`, it is as by `Monitor.open`."""
    from streameval.backends.lookup import stored_schema
    from streameval.stores.urls import SQLITE_SCHEME

    kind = resolve_name("streameval:Monitor")  # by name, as pickle would find it
    key = repr([name, store, *(each for each in (arguments or {}).values() if not callable(each))])
    try:
        if key not in _opened and arguments is None:
            _opened[key] = kind.open(name, store)
        elif key not in _opened:
            if store.startswith(SQLITE_SCHEME):
                stored_schema(store, name)  # on another host, a new file would be counted in unseen
            _opened[key] = kind(name, store=store, registry=None, **(arguments or {}))
        return Target.of(_opened[key].slice(**slice_values) if slice_values else _opened[key])
    except Exception as error:  # the model must load all the same
        _stop(name, str(error))
        return None


def _stop(name: str, reason: str) -> None:
    if name not in _stopped:
        _stopped.add(name)
        logger.warning(
            "monitor %r: a wrapped model was sent to this process, and has stopped recording, as "
            "%s; wrap it here, with a monitor that has a store",
            name,
            reason,
        )
