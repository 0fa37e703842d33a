"""The writing half of a shared store: cuts the outbox into writes, and sends each once."""

import secrets
import time
from collections import Counter
from typing import Any

from streameval.backends.outbox import Outbox, command_size
from streameval.counts.commands import Command
from streameval.errors import Reason
from streameval.event import Event
from streameval.join.join import JoinSettings
from streameval.runtime.clock import Clock
from streameval.runtime.lock import Lock
from streameval.sink import LockedSink
from streameval.stores import format
from streameval.stores.profiles import Profile
from streameval.stores.store import Receipt, Store, Write

GRACE = 5.0  # seconds after a failure for other processes to send what they had buffered


class Unconfirmed:
    """What one write carries. It stays as it is until the store has confirmed it."""

    def __init__(self, now: float, errors: Counter[str]) -> None:
        self.now = now
        self.errors = errors
        self.events: list[Event] = []
        self.command: Command | None = None
        self.size = 0


class Writer:
    """Any thread may put things in. One thread sends."""

    def __init__(
        self, join: JoinSettings, classes: int, max_slices: int, max_buffered: int, clock: Clock
    ) -> None:
        self._join, self._classes, self._max_slices = join, classes, max_slices
        self._clock = clock
        self.lock = Lock()
        self.outbox = Outbox(max_buffered)
        self.sink = LockedSink(self.lock, self.outbox)
        self.reset()

    def reset(self) -> None:
        """Start as a new writer. After a fork, what was buffered is the parent's to send."""
        self.lock.reset()
        self.outbox.clear()
        self.sent = 0
        self._id, self._sequence = secrets.token_hex(8), 1
        self._unconfirmed: Unconfirmed | None = None
        self._left_some = False
        self._hold: tuple[float, float, float] | None = None
        self._errors: Counter[str] = Counter()
        self._logged_errors: list[tuple[int, Counter[str]]] = []

    def count_error(self, reason: Reason) -> None:
        with self.lock:
            self._errors[reason] += 1

    def add_events(self, events: list[Event], *, whole: bool) -> None:
        """With `whole`, the caller has waited for room, and none is dropped."""
        with self.lock:
            extra = len(events) if whole else 0
            self.outbox.limit += extra
            try:
                self.outbox.record_all(events)
            finally:
                self.outbox.limit -= extra

    def add_command(self, command: Command) -> bool:
        with self.lock:
            return self.outbox.add_command(command)

    def errors_after(self, position: int) -> Counter[str]:
        """This process's errors that a replica at `position` does not have yet."""
        with self.lock:
            errors = self._errors + Counter({Reason.BUFFER_OVERFLOW: self.outbox.dropped})
            if self._unconfirmed is not None:
                errors += self._unconfirmed.errors
            return sum((each for at, each in self._logged_errors if at > position), errors)

    def forget_errors(self, position: int) -> None:
        with self.lock:
            self._logged_errors = [each for each in self._logged_errors if each[0] > position]

    def accepted(self) -> int:
        """What `sent` will be once everything taken in so far is in the store."""
        with self.lock:
            return self.sent + self.outbox.size

    @property
    def has_news(self) -> bool:
        return bool(self.outbox.size or self.outbox.dropped or self._errors or self._unconfirmed)

    def is_behind(self, store: Store) -> bool:
        return self._left_some or self.outbox.size >= store.max_write // 4

    def hold_expiry(self, failed_at: float) -> None:
        """Stop expiry at the time of a failure: a label may be waiting in another's buffer."""
        since = failed_at if self._hold is None else self._hold[0]
        self._hold = since, time.monotonic() + GRACE, self._clock.latest + GRACE

    def expiry_time(self) -> float:
        """The time up to which waiting entries may be expired."""
        now = self._clock.read()
        if self._hold is not None:
            since, until, until_on_the_clock = self._hold
            if self._unconfirmed or (time.monotonic() < until and now < until_on_the_clock):
                return min(since, now)
            self._hold = None
        return now

    def send_expiry(self, store: Store, version: int) -> None:
        """Send nothing but the time, as a writer apart from the one whose write is stuck."""
        sequence, empty = int(time.monotonic() * 1000), Unconfirmed(self._clock.read(), Counter())
        store.append(self._as_write(empty, f"{self._id}+", sequence, None, version))

    def version_needed(self, store: Store) -> int:
        """The oldest format version that can hold the next write."""
        write = self._unconfirmed or self._cut(store.max_write)
        return format.version_needed(write.events, write.command)

    def send(self, store: Store, profile: Profile | None, version: int) -> Receipt:
        """Send the next write, or the unconfirmed one again."""
        write = self._unconfirmed or self._cut(store.max_write)
        receipt = store.append(self._as_write(write, self._id, self._sequence, profile, version))
        with self.lock:
            self._unconfirmed = None
            self._sequence += 1
            self.outbox.size -= write.size
            self.sent += write.size
            if write.errors:
                self._logged_errors.append((receipt.position, write.errors))
        return receipt

    def _as_write(
        self, write: Unconfirmed, writer: str, sequence: int, profile: Profile | None, version: int
    ) -> Write:
        notes: dict[str, Any] = {
            "profile": profile and [profile.to_json(), self._clock.latest],
            "max_slices": self._max_slices,
            "command": write.command,
            "errors": list(write.errors.items()),
        }
        return Write(
            writer=writer,
            sequence=sequence,
            version=version,
            notes=notes,
            events=write.events,
            join=self._join,
            classes=self._classes,
            now=write.now,
        )

    def _cut(self, limit: int) -> Unconfirmed:
        now = self.expiry_time()
        with self.lock:
            self._errors[Reason.BUFFER_OVERFLOW] += self.outbox.dropped
            write = self._unconfirmed = Unconfirmed(now, +self._errors)
            self._errors, self.outbox.dropped = Counter(), 0
            self.outbox.seal()
            waiting = self.outbox.sealed
            while waiting and write.size < limit and write.command is None:
                item = waiting.popleft()
                if isinstance(item, list):
                    write.events += item
                    write.size += len(item)
                else:
                    write.command = item
                    write.size += command_size(item)
            self._left_some = bool(waiting)
        if self._left_some:  # labels still to be sent must not find their predictions expired
            write.now = min(now, write.events[-1].recorded_at if write.events else -1e11)
        return write
