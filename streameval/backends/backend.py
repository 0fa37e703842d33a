"""What a monitor asks of the place where its state lives."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple, Protocol

from streameval.counts.commands import Command
from streameval.counts.state import MonitorState
from streameval.errors import Reason
from streameval.event import Event
from streameval.runtime.lock import Lock
from streameval.sink import Sink

# The `store_id` of a process that has not yet read its store, and so has only zeros.
UNREACHED_STORE = "unreached"


class Status(NamedTuple):
    up: bool
    buffered: int
    errors: Mapping[str, int]


class Backend(Protocol):
    sink: Sink
    """Where single events go, from any thread."""
    lock: Lock
    """Held while reading the state."""

    @property
    def state(self) -> MonitorState: ...

    @property
    def local_state(self) -> MonitorState | None:
        """The state, if an event without an id may go straight into it."""

    @property
    def store_id(self) -> str | None: ...

    def record_batch(self, chunks: Iterable[list[Event]], *, may_wait: bool) -> None: ...

    def record_pairs(self, words: Any, time: float) -> bool:
        """Take words from `pack_pairs`, or decline them."""

    def command(self, command: Command) -> None: ...

    def count_error(self, reason: Reason) -> None: ...

    def refresh(self) -> Callable[[float], None]:
        """Start bringing the state up to date. The result waits for that, up to some seconds."""

    def status(self) -> Status: ...

    def flush(self, timeout: float) -> None: ...

    def close(self) -> None: ...

    def abandon(self) -> None:
        """Nobody can reach the monitor any more. Takes no lock: the garbage collector calls it."""
