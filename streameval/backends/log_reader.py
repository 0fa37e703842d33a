"""The reading half of a shared store: keeps a replica level with the log."""

import time
from collections.abc import Callable
from math import inf

from streameval.backends.backend import UNREACHED_STORE
from streameval.backends.clock_sync import ClockSync
from streameval.backends.lease import Lease, Outline
from streameval.backends.member import Member
from streameval.backends.replica import Replica
from streameval.counts.commands import Command
from streameval.runtime.background import Silence
from streameval.runtime.clock import Clock
from streameval.runtime.lock import Lock
from streameval.stores import format
from streameval.stores.schema import Schema
from streameval.stores.service import Service
from streameval.stores.store import Opened, Refused, Store, Tail


class LogReader:
    """One thread drives it. Others read `replica` while they hold the lock.

    A store that fails over may come back with another history, of any length. So each read checks
    that the entry before the new ones is still the one that the replica ended on.

    Until `load_counts`, it does not read the log, and the replica has settings but no counts.
    """

    def __init__(
        self,
        member: Member,
        store: Store,
        clock: Clock,
        clock_sync: ClockSync,
        lock: Lock,
        on_loss: Callable[[], None],
    ) -> None:
        self._member, self._store = member, store
        self._schema, self._service = member.terms.schema, member.terms.service
        self._clock, self._clock_sync, self._lock, self._on_loss = clock, clock_sync, lock, on_loss
        self.silence = Silence()
        self.lease = Lease(store, self.silence)
        self.replica = Replica(member, self._schema, clock, lock)
        self.store_id = UNREACHED_STORE
        self.is_open = self.keeps_counts = False
        self.has_reached = False  # whether it has ever seen the log, or glanced at it
        self.has_read = False  # whether the replica has the counts
        self._outline: Outline | None = None
        self.version = 1  # of the monitor's data in the store
        self.due = inf
        self.read_at = -inf
        self._opened = Opened(UNREACHED_STORE, "", "")
        self._checkpoint_position = 0
        self._must_reload = True
        self._has_lost = False

    def open(self) -> None:
        """Check the store, which may have been replaced or changed. `catch_up` comes next."""
        member = self._member
        with self.silence:
            opened = self._store.open(member.name, *member.founding(self._clock.read()))
        schema, history = Schema.from_json(opened.schema), format.history_of(opened.epoch)
        member.join(history, schema)
        self._schema, self._service = schema, Service.from_json(opened.service)
        self.version = format.decode_schema(opened.schema).version
        if opened._replace(service="") != self._opened._replace(service=""):
            self._must_reload = True
            if self.has_reached and history != format.history_of(self._opened.epoch):
                self.note_loss()
        self._opened, self.is_open = opened, True
        self.lease.expire()

    @property
    def switched_at(self) -> float | None:
        """When `feedback` was switched on for a monitor that had counts."""
        if not self.has_read:
            return self._outline.switched_at if self._outline else None
        tables = self.replica.state.feedback
        return None if tables is None else tables.switched_at

    def load_counts(self) -> None:
        """Catch up with the counts, and keep them from now on."""
        self._must_reload |= not self.keeps_counts
        self.keeps_counts = True
        self.catch_up()

    def drop_counts(self) -> None:
        replica = Replica(self._member, self._schema, self._clock, self._lock)
        replica.position, replica.announced = self.replica.position, self.replica.announced
        replica.follow(self._service)
        self._outline = self.lease.record.outline
        with self._lock:
            self.keeps_counts = self.has_read = False
            self.replica, self.store_id = replica, UNREACHED_STORE

    def upgrade(self, schema: Schema, version: int, command: Command | None = None) -> None:
        """Give the monitor a grown schema or a later format version. All that it holds stays."""
        version = max(version, self.version, schema.version_needed)
        epoch, entry = (
            format.upgraded_epoch(self._opened.epoch),
            format.upgrade_entry(version, command),
        )
        with self.silence:
            self._store.upgrade(schema.to_json(version), epoch, entry)
        self.open()
        self.catch_up()

    def note_loss(self) -> None:
        """The store lacks what it once had. The next `catch_up` starts over, and reports it."""
        self._has_lost = self._must_reload = True

    def catch_up(self) -> None:
        if not self.keeps_counts:
            self._glance()
        elif self._must_reload or not self._follow(self.replica):
            self._reload()
        self.replica.follow(self._service)
        self.has_reached = True

    def is_checkpoint_due(self) -> bool:
        return self.has_read and self.replica.is_checkpoint_due(self._checkpoint_position)

    def compact(self) -> None:
        checkpoint = self.replica.checkpoint(self.version)
        # A clock that has jumped has aged this replica's time windows.
        if not self._clock_sync.has_jumped:
            with self.silence:
                self._store.save(*checkpoint)

    def _glance(self) -> None:
        asked_at = time.monotonic()
        glance, replica = self.lease.look(), self.replica
        self._compare_clock(glance.time, asked_at)
        has_lost = self._has_lost or glance.head < replica.position
        if self._must_reload:  # the schema may have grown
            replica = Replica(self._member, self._schema, self._clock, self._lock)
        if self._must_reload or self.lease.record.outline != self._outline:
            self._outline = self.lease.record.outline
            replica.announced = (self._outline or Outline([], None, None)).announced()
        replica.position, self.due = glance.head, glance.due
        replica.follow(self._service)
        self.replica, self._has_lost, self._must_reload = replica, False, False
        if has_lost:
            self._on_loss()

    def _reload(self) -> None:
        self._must_reload = True
        earlier, replica = self.replica, self._load()
        replica.follow(self._service)
        with self._lock:
            replica.state.report_differences(earlier.state, self._clock.latest)
            self.replica, self.store_id, self.has_read = replica, self._opened.store_id, True
        has_shrunk = (
            replica.position < earlier.position or replica.state.outcomes < earlier.state.outcomes
        )
        has_lost, self._has_lost, self._must_reload = self._has_lost, False, False
        if has_lost or has_shrunk:
            self._on_loss()

    def _load(self) -> Replica:
        while True:
            tail, _ = self._read(-1)
            replica = Replica(self._member, self._schema, self._clock, self._lock)
            if tail.checkpoint is not None:
                replica.restore(tail.checkpoint, tail.checkpoint_position)
            self._fold(replica, tail)
            if replica.position >= tail.head or self._follow(replica):
                return replica

    def _follow(self, replica: Replica) -> bool:
        """Fold up to the log's present head. False if the replica has to be loaded again."""
        head = inf
        while replica.position < head:
            tail, has_clock_moved = self._read(replica.position)
            if tail.checkpoint is not None:  # the log was trimmed past the replica
                return False
            is_other_log = tail.mark_before != replica.mark
            if tail.head < replica.position or (is_other_log and tail.mark_before and replica.mark):
                self.note_loss()
                return False
            if is_other_log or has_clock_moved:
                return False
            self._fold(replica, tail)
            head = min(head, tail.head)
        return True

    def _read(self, after: int) -> tuple[Tail, bool]:
        """Also says whether the clock was corrected, which leaves time windows in doubt."""
        asked_at = time.monotonic()
        with self.silence:
            tail = self._store.read(after)
        return tail, self._compare_clock(tail.time, asked_at)

    def _compare_clock(self, store_time: float | None, asked_at: float) -> bool:
        has_moved = self._clock_sync.compare(store_time, time.monotonic() - asked_at)
        self.read_at = self._clock.read()
        return has_moved

    def _fold(self, replica: Replica, tail: Tail) -> None:
        self.due, self._checkpoint_position = tail.due, tail.checkpoint_position
        try:
            if replica.position < tail.head and not tail.entries:
                raise Refused(f"it is corrupt: log entry {replica.position + 1} is missing")
            for entry in tail.entries:
                replica.fold(entry)
        except Exception:
            self._must_reload = True  # the replica may have half of an entry
            raise
        replica.mark = tail.mark_after
