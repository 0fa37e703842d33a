"""Where a wrapper sends what it has read: a monitor or a slice, here or in a worker."""

import re
from dataclasses import dataclass
from pkgutil import resolve_name
from typing import Any, cast

from streameval.errors import RateLimitedLog, Reason, logger
from streameval.reading.view import View
from streameval.recording.batches import BatchRecorder
from streameval.recording.single import Recorder
from streameval.settings import Settings

_SECRET = re.compile(r"://[^/@]*:.*@|pass(word|file)=", re.IGNORECASE)
_opened: dict[str, Any] = {}  # a worker gets a model with each task, and opens its monitor once
_stopped: set[str] = set()


@dataclass(frozen=True, slots=True)
class Target:
    settings: Settings
    recorder: Recorder
    batches: BatchRecorder
    view: View
    slice_values: dict[str, str]

    @property
    def name(self) -> str:
        return self.view.name

    @property
    def log(self) -> RateLimitedLog:
        return self.view.log

    def count_error(self, reason: Reason) -> None:
        self.view.backend.count_error(reason)

    def __reduce__(self) -> tuple[Any, ...]:
        """Reopens the monitor in a worker, or loads as None if that would take a secret."""
        backend: Any = self.view.backend
        if backend.local_state is not None:
            return _stop, (self.name, "the monitor has no store= to share")
        store, is_guest = backend.address()
        if _SECRET.search(store):
            return _stop, (self.name, "the store's password is not sent with a model")
        arguments = None if is_guest else self.settings.as_arguments()
        return _reopen, (self.name, store, arguments, self.slice_values)


def _reopen(
    name: str, store: str, arguments: dict[str, Any] | None, slice_values: dict[str, str]
) -> Target | None:
    """The target in this process. Without `arguments`, it comes from `Monitor.open`."""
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
        monitor = _opened[key].slice(**slice_values) if slice_values else _opened[key]
        return cast(Target, resolve_name("streameval.monitor:target_of")(monitor))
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
