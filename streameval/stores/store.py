"""What a shared store must do: join and log in one step, and keep a checkpoint."""

import time
from typing import Any, NamedTuple, Protocol

from streameval.errors import StoreError
from streameval.event import Event
from streameval.join.join import JoinSettings

EXPIRED_AT_A_TIME = 10_000
ENTRIES_AT_A_TIME = 256
READ_BYTES_AT_A_TIME = 4 << 20
WRITER_MEMORY_SECONDS = 7 * 86_400  # for how long a writer's resend is known to be one
GONE = "the monitor is no longer in it"


class Unavailable(StoreError):
    """The store is down. It may come back."""


class Busy(Unavailable):
    """Another process is writing. That is a fault only if it lasts."""


class Full(Unavailable):
    """The store takes only writes that delete something."""


class Misconfigured(Unavailable):
    """The store cannot work until somebody changes its URL or its own settings."""


class NoFile(Unavailable):
    """The store's file has not been made."""


class Vanished(Unavailable):
    """The store no longer holds the monitor as it was opened."""


class RolledBack(Vanished):
    """The store no longer holds a write that it confirmed."""

    def __init__(self, message: str = "it has gone back to an earlier state") -> None:
        super().__init__(message)


class Refused(StoreError):
    """The store must not be written to: it is corrupt, foreign, newer or another monitor's."""


class TooNew(Refused):
    """A later release wrote this."""

    def __init__(self, version: object, newest: int, what: str = "it") -> None:
        super().__init__(
            f"{what} has format version {version}, and this streameval reads up to {newest}; "
            "upgrade streameval"
        )


class Opened(NamedTuple):
    store_id: str
    epoch: str
    """Changes whenever the monitor's state is made afresh, or upgraded."""
    schema: str
    service: str = ""
    """The service's arguments. Once they change, every call raises `Vanished` until `open`."""


class Holders(NamedTuple):
    """The processes that hold the service's arguments, as text that the store does not read."""

    text: str
    now: float
    """Real time, by the store's clock."""


class Glance(NamedTuple):
    """What a process that does not read the log sees of it."""

    lease: str
    """As text that the store does not read."""
    head: int
    due: float
    time: float | None = None
    """By the store's clock, if it has one of its own."""


class Write(NamedTuple):
    """One write. The store applies each (writer, sequence) once, however often it is sent."""

    writer: str
    sequence: int
    version: int
    notes: dict[str, Any]
    events: list[Event]
    join: JoinSettings
    classes: int
    now: float
    """Nothing is swept out whose deadline is later than this."""


class Receipt(NamedTuple):
    position: int
    join_was_lost: bool = False


class LastWrite(NamedTuple):
    """The last write that a store confirmed to this process. Every later call checks for it."""

    writer: str = ""
    sequence: int = 0
    confirmed_at: float = 0.0

    @classmethod
    def of(cls, write: Write) -> "LastWrite":
        return cls(write.writer, write.sequence, time.time())

    def expected(self) -> tuple[str, int]:
        """No writer, once the store may have forgotten it."""
        is_recent = time.time() - self.confirmed_at < WRITER_MEMORY_SECONDS / 2
        return (self.writer, self.sequence) if is_recent else ("", 0)


class Tail(NamedTuple):
    """Log entries that follow the position asked for, or else follow `checkpoint`."""

    head: int
    checkpoint_position: int
    checkpoint: bytes | None
    entries: list[bytes]
    due: float
    """When the oldest waiting entry expires."""
    mark_before: str
    """A mark tells an entry from any other that might take its position. Empty if unknown."""
    mark_after: str
    """Of the last of `entries`, or else the same as `mark_before`."""
    time: float | None = None
    """By the store's clock, if it has one of its own."""


class Store(Protocol):
    """One monitor's part of a store, used by one thread. Methods raise the errors above."""

    description: str
    """Names the store in messages, without any password."""
    max_write: int

    def max_ids(self, version: int) -> int:
        """The most events with ids in one write; at least the 1,024 of an outbox's chunk."""

    def monitors(self) -> dict[str, str]:
        """The schema of every monitor in the store, by name. Creates nothing."""

    def open(self, name: str, schema: str | None, service: str = "") -> Opened:
        """Find the monitor, or create it if there is a schema to give it."""

    def holders(self) -> Holders: ...

    def hold(self, expected: str, holders: str, service: str = "") -> bool:
        """Replace the holders, and the service if one is given, unless they are not as expected."""

    def glance(self) -> Glance: ...

    def set_lease(self, expected: str, lease: str) -> bool:
        """Replace the lease, unless it is not as expected."""

    def upgrade(self, schema: str, epoch: str, entry: bytes) -> None:
        """Replace the schema and the epoch, and log an entry, all or nothing. Open it again."""

    def append(self, write: Write) -> Receipt:
        """Join the events, expire what is due and log the result, all or nothing."""

    def read(self, after: int) -> Tail:
        """Starts from the checkpoint if `after` is negative or has been trimmed away."""

    def save(self, checkpoint: bytes, position: int, mark: str, trim_to: int) -> None:
        """Replace an older checkpoint, drop the log up to `trim_to`, and forget old writers.

        It does nothing unless the entry at `position` has this mark.
        """

    def close(self) -> None: ...
