"""What a monitor asks of the place where its state lives."""

from collections.abc import Callable, Iterable, Mapping
from math import inf
from typing import NamedTuple, Protocol
from weakref import ReferenceType

from streameval.backends.announced import Announced
from streameval.backends.announced import StoredSettings as StoredSettings  # 0.2.0's pickles
from streameval.backends.terms import Terms
from streameval.counts.commands import Command
from streameval.counts.state import MonitorState
from streameval.errors import Reason
from streameval.event import Event
from streameval.runtime.lock import Lock, Tripwire
from streameval.sink import Sink

# The `store_id` of a process that has not yet read its store, and so has only zeros.
UNREACHED_STORE = "unreached"


class Status(NamedTuple):
    up: bool
    buffered: int
    errors: Mapping[str, int]
    trouble: str | None = None
    """While a store is failing, which one it is, and why."""
    read_at: float = -inf
    """When the store was last read."""


class Watcher(Protocol):
    """Reads a backend's state, and so can do what the backend cannot."""

    def keep_judging(self) -> bool: ...

    def let_go(self) -> None:
        """Keep no reference to a state that the backend has replaced."""


class Backend(Protocol):
    watcher: "ReferenceType[Watcher] | None"
    sink: Sink
    """Where single events go, from any thread."""
    lock: Lock
    """Held while reading the state."""
    tripwire: Tripwire
    """To trip when recording without the `sink`. Armed, it has the backend notice that use."""

    def current(self) -> tuple[MonitorState, Terms]:
        """The state, and the terms to read it by. With a store, either may be replaced."""

    @property
    def local_state(self) -> MonitorState | None:
        """The state, if an event without an id may go straight into it."""

    @property
    def store_id(self) -> str | None: ...

    def record_batch(self, chunks: Iterable[list[Event]], *, may_wait: bool) -> None: ...

    def command(self, command: Command) -> None: ...

    def claim(self, timeout: float) -> None:
        """Settle who the service is, as a prediction would."""

    def count_error(self, reason: Reason) -> None: ...

    def refresh(self) -> Callable[[float], None]:
        """Start bringing the state up to date. The result waits for that, up to some seconds.

        With a store, only a process that has lately done so keeps the counts.
        """

    def wait_until_read(self) -> None:
        """Wait for the store's first reading, for as long as that makes progress."""

    def unread_reason(self) -> str | None:
        """Why the state says nothing yet, if the store has never been read."""

    @property
    def announced(self) -> Announced:
        """The settings that processes have announced to the store."""

    def status(self) -> Status: ...

    def flush(self, timeout: float) -> None: ...

    def flush_at_exit(self, seconds: float) -> None:
        """Flush without raising, and tell the store that this process is leaving."""

    def close(self) -> None: ...

    def abandon(self) -> None:
        """Nobody can reach the monitor any more. Takes no lock: the garbage collector calls it."""
