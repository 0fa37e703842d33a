"""The lease by which one process at a time looks after a monitor, and what it tells the others."""

import json
import secrets
import time
from math import inf
from typing import NamedTuple, Self

from streameval.backends.announced import Announced
from streameval.runtime.background import Silence
from streameval.stores.profiles import Profile
from streameval.stores.store import Glance, Refused, Store, Unavailable, Vanished

LEASE_SECONDS = 30  # without a renewal
RENEWAL_SECONDS = 10


class Outline(NamedTuple):
    """All that a process must know of the log to write to it, so that it need not read it."""

    profiles: list[list[str | float]]
    service: str | None
    switched_at: float | None
    """When `feedback` was switched on for a monitor that had counts."""

    @classmethod
    def of(cls, announced: Announced, switched_at: float | None) -> Self:
        profiles: list[list[str | float]] = [[p.to_json(), at] for p, at in announced.entries]
        return cls(
            profiles, announced.service.to_json() if announced.service else None, switched_at
        )

    def announced(self) -> Announced:
        entries = [(Profile.from_json(str(text)), float(at)) for text, at in self.profiles]
        return Announced(entries, Profile.from_json(self.service) if self.service else None)


class Rank(NamedTuple):
    """A process takes the lease from one of a lower rank."""

    has_system_clock: bool = False
    is_read: bool = False
    has_counts: bool = False
    """So that one that is slow to load gets back a lease that lapsed meanwhile."""


class LeaseRecord(NamedTuple):
    holder: str = ""
    rank: Rank = Rank()
    renewed_at: float = 0.0
    slowdown: int = 1
    """How many times less often than a lone process each one should write."""
    position: int = 0
    outline: Outline | None = None
    """Of the log up to `position`."""

    @classmethod
    def from_json(cls, text: str) -> Self:
        try:
            record = cls(**json.loads(text or "{}"))
            outline = record.outline and Outline(*record.outline)
            if outline is not None:
                outline.announced()
            numbers = float(record.renewed_at), int(record.slowdown), int(record.position)
            return cls(record.holder, Rank(*map(bool, record.rank)), *numbers, outline)
        except (ValueError, LookupError, TypeError) as error:
            raise Refused(f"it is corrupt: its lease is unreadable ({error})") from None


class Lease:
    """The record as this process last saw it. Only the writer's thread calls its methods.

    It only spares the others work: if two processes both think that they hold it, nothing breaks.
    """

    def __init__(self, store: Store, silence: Silence) -> None:
        self._store, self._silence, self._id = store, silence, secrets.token_hex(8)
        self.record, self._text = LeaseRecord(), ""
        self._now, self._looked_at = 0.0, -inf

    @property
    def is_held(self) -> bool:
        return self.record.holder == self._id

    @property
    def is_live(self) -> bool:
        """Whether anybody holds it."""
        return bool(self.record.holder) and abs(self._now - self.record.renewed_at) < LEASE_SECONDS

    @property
    def is_stale(self) -> bool:
        return time.monotonic() - self._looked_at >= RENEWAL_SECONDS

    def expire(self) -> None:
        """Make it stale, as the store may have changed."""
        self._looked_at = -inf

    def look(self) -> Glance:
        with self._silence:
            glance = self._store.glance()
        if glance.lease != self._text:
            self.record, self._text = LeaseRecord.from_json(glance.lease), glance.lease
        self._now = time.time() if glance.time is None else glance.time
        self._looked_at = time.monotonic()
        return glance

    def is_open_to(self, rank: Rank) -> bool:
        return self.is_held or not self.is_live or rank > self.record.rank

    def held_as(self, rank: Rank) -> LeaseRecord:
        """The record with this process as its holder, renewed if that is nearly due."""
        is_fresh = self.is_held and abs(self._now - self.record.renewed_at) < RENEWAL_SECONDS / 2
        renewed_at = self.record.renewed_at if is_fresh else self._now
        return self.record._replace(holder=self._id, rank=rank, renewed_at=renewed_at)

    def replace(self, record: LeaseRecord) -> None:
        """Store a record, unless another process has changed it since the last `look`."""
        if record == self.record:
            return
        text = json.dumps(record._asdict())
        try:
            with self._silence:
                is_stored = self._store.set_lease(self._text, text)
        except Vanished:
            raise
        except Unavailable:  # a store that is full or read-only can still be read
            return
        if is_stored:
            self.record, self._text = record, text
        else:
            self.look()

    def release(self) -> None:
        if self.is_held:
            self.look()
        if self.is_held:
            self.replace(self.record._replace(holder=""))
        if self.is_held:  # it lapses instead
            self.record, self._text = LeaseRecord(), ""
