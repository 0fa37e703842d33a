"""What a shared store must do: join and log in one step, and keep a checkpoint."""

from typing import Any, NamedTuple, Protocol

from streameval.errors import StoreError
from streameval.event import Event
from streameval.join.join import JoinSettings

EXPIRED_AT_A_TIME = 10_000
ENTRIES_AT_A_TIME = 256
WRITER_MEMORY_SECONDS = 7 * 86_400  # for how long a writer's resend is known to be one
GONE = "the monitor is no longer in it"


class Unavailable(StoreError):
    """The store is down. It may come back."""


class Busy(Unavailable):
    """Another process is writing. That is a fault only if it lasts."""


class Full(Unavailable):
    """The store takes only writes that delete something."""


class Vanished(Unavailable):
    """The store no longer holds the monitor that was opened."""


class Refused(StoreError):
    """The store must not be written to: it is corrupt, foreign, newer or another monitor's."""


class TooNew(Refused):
    """A later release wrote this."""

    def __init__(self, version: object, newest: int, what: str = "it") -> None:
        super().__init__(
            f"{what} has format version {version}, and this release reads up to {newest}; "
            "upgrade streameval"
        )


class Opened(NamedTuple):
    store_id: str
    epoch: str
    """Changes whenever the monitor's state is made afresh, or upgraded."""
    schema: str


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


class Tail(NamedTuple):
    """Log entries that follow the position asked for, or else follow `checkpoint`."""

    head: int
    checkpoint_position: int
    checkpoint: bytes | None
    entries: list[bytes]
    due: float
    """When the oldest waiting entry expires."""


class Store(Protocol):
    """One monitor's slice_key of a store, used by one thread. Methods raise the errors above."""

    description: str
    """Names the store in messages, without any password."""
    max_write: int

    def monitors(self) -> dict[str, str]:
        """The schema of every monitor in the store, by name. Creates nothing."""

    def open(self, name: str, schema: str | None) -> Opened:
        """Find the monitor, or create it if there is a schema to give it."""

    def upgrade(self, schema: str, epoch: str, entry: bytes) -> None:
        """Replace the schema and the epoch, and log an entry, all or nothing. Open it again."""

    def append(self, write: Write) -> Receipt:
        """Join the events, expire what is due and log the result, all or nothing."""

    def read(self, after: int) -> Tail:
        """Starts from the checkpoint if `after` is negative or has been trimmed away."""

    def save(self, checkpoint: bytes, position: int, trim_to: int) -> None:
        """Replace an older checkpoint, drop the log up to `trim_to`, and forget old writers."""

    def close(self) -> None: ...
