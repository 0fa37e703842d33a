"""The reading half of a shared store: keeps a replica level with the log."""

from collections.abc import Callable
from math import inf

from streameval.backends.backend import UNREACHED_STORE
from streameval.backends.replica import Replica
from streameval.runtime.clock import Clock
from streameval.runtime.lock import Lock
from streameval.stores import format
from streameval.stores.profiles import Schema
from streameval.stores.store import Opened, Refused, Store, Tail, Vanished


class LogReader:
    """One thread drives it. Others read `replica` while they hold the lock."""

    def __init__(
        self, name: str, schema: Schema, clock: Clock, lock: Lock, on_loss: Callable[[], None]
    ) -> None:
        self._name, self._schema, self._clock, self._lock = name, schema, clock, lock
        self._on_loss = on_loss
        self.replica = Replica(schema, clock, lock)
        self.opened = Opened(UNREACHED_STORE, "", "")
        self.is_open = False
        self.version = 1  # of the monitor's data in the store
        self.due = inf
        self._checkpoint_position = 0

    def open(self, store: Store, *, create: bool) -> None:
        """Check the store and read it afresh, as it may have been replaced or rolled back."""
        opened = store.open(self._name, self._schema.to_json(1) if create else None)
        self._schema.require(Schema.from_json(opened.schema), self._name)
        earlier, position = self.opened, self.replica.position
        self._reload(store, store.read(-1))
        self.opened, self.is_open = opened, True
        self.version = format.decode_schema(opened.schema).version
        is_replaced = format.history_of(earlier.epoch) != format.history_of(opened.epoch)
        if earlier.epoch and (is_replaced or self.replica.position < position):
            self._on_loss()

    def upgrade(self, store: Store, version: int) -> None:
        """Raise the monitor's format version. All that it holds stays readable as it is."""
        epoch = format.upgraded_epoch(self.opened.epoch, version)
        store.upgrade(self._schema.to_json(version), epoch, format.upgrade_entry(version))
        self.open(store, create=False)

    def follow_upgrade(self, store: Store) -> bool:
        """Open the monitor again if another process has upgraded it, and say whether one had."""
        schema = store.monitors().get(self._name)
        if schema is None or schema == self.opened.schema:
            return False
        self.open(store, create=False)
        return True

    def catch_up(self, store: Store) -> None:
        tail = store.read(self.replica.position)
        if tail.head < self.replica.position:
            raise Vanished("its log has gone back to an earlier state")
        if tail.checkpoint is not None or not self._fold(store, self.replica, tail):
            self._reload(store, tail if tail.checkpoint is not None else store.read(-1))

    def compact(self, store: Store) -> None:
        self.replica.compact(store, self._checkpoint_position, self.version)

    def _reload(self, store: Store, tail: Tail) -> None:
        while True:
            replica = Replica(self._schema, self._clock, self._lock)
            if tail.checkpoint is not None:
                replica.restore(tail.checkpoint, tail.checkpoint_position)
            if self._fold(store, replica, tail):
                break
            tail = store.read(-1)
        with self._lock:
            replica.state.report_differences(self.replica.state, self._clock.latest)
            self.replica = replica

    def _fold(self, store: Store, replica: Replica, tail: Tail) -> bool:
        """Fold up to the tail's head, unless the log is trimmed past the replica meanwhile."""
        self._clock.read()
        head = tail.head
        while True:
            self.due, self._checkpoint_position = tail.due, tail.checkpoint_position
            if replica.position < head and not tail.entries:
                raise Refused(f"it is corrupt: log entry {replica.position + 1} is missing")
            for entry in tail.entries:
                replica.fold(entry)
            if replica.position >= head:
                return True
            tail = store.read(replica.position)
            if tail.checkpoint is not None:
                return False
