"""The writing half of a shared store: cuts the outbox into writes, and sends each once."""

import secrets
from collections import Counter, deque
from collections.abc import Callable
from functools import cache
from math import inf
from typing import TYPE_CHECKING, Any, NamedTuple

from streameval import codes
from streameval.backends.announced import DROP_SETTINGS
from streameval.backends.expiry import LONG_AGO
from streameval.backends.offsets import is_advance
from streameval.backends.outbox import Outbox, command_size, count_ids, has_prediction, translated
from streameval.backends.presence import Presence
from streameval.backends.terms import Terms
from streameval.counts import commands
from streameval.counts.commands import Command
from streameval.counts.shadows import rekeyed
from streameval.errors import Reason
from streameval.event import Event, SliceKey
from streameval.inputs.draw import remarked
from streameval.join.join import JoinSettings
from streameval.runtime.clock import Clock
from streameval.runtime.lock import Lock, Tripwire
from streameval.settings import MAX_PENDING, MAX_SLICES
from streameval.sink import LockedSink
from streameval.stores.store import Receipt, Store, Write

if TYPE_CHECKING:
    from streameval.feedback.history import EarlierHistory

CLAIM = {"do": "claim"}  # has the effect of a prediction on who the service is, and no other


class Unconfirmed:
    """What one write carries. It stays as it is until the store has confirmed it."""

    def __init__(self) -> None:
        self.errors: Counter[str] = Counter()
        self.events: list[Event] = []
        self.command: Command | None = None
        self.size = 0
        self.expiry_limit = inf
        self.leaves_some = self.is_last = self.is_separated = False

    @property
    def predicts(self) -> bool:
        is_table = self.command is not None and self.command["do"] in ("add_counts", CLAIM["do"])
        return is_table or has_prediction(self.events)

    def add(self, item: list[Event] | Command) -> None:
        if isinstance(item, list):
            self.events += item
        else:
            self.command = item
            self.events += item.get("events", ())
        self.size += _size(item)

    def backlog(self) -> float | None:
        """The time from which events are still unsent after this write, if any are."""
        if not self.leaves_some:
            return None
        return self.events[-1].recorded_at if self.events else LONG_AGO


class Prepared(NamedTuple):
    terms: Terms
    events: list[Event]
    command: Command | None


class Writer:
    """Sends a process's events to the store. Any thread may put things in, and one sends."""

    def __init__(self, max_buffered: int, clock: Clock, wake: Callable[[], None]) -> None:
        self._clock = clock
        self.lock = Lock()
        self.tripwire = Tripwire(self.lock, wake)
        """Armed while the thread that sends is idle, stopped or not begun."""
        self.outbox = Outbox(max_buffered)
        self.sink = LockedSink(self.lock, self.outbox, self.tripwire)
        self.reset()

    def reset(self) -> None:
        """Start as a new writer. After a fork, what was buffered is the parent's to send."""
        self.lock.reset()
        self.outbox.clear()
        self._errors: Counter[str] = Counter()
        self._start_afresh()

    def reset_after_unnoticed_fork(self) -> None:
        """Like `reset`, but what came after the parent's last `claim` is the child's, and stays."""
        with self.lock:
            unconfirmed = self._unconfirmed.size if self._unconfirmed else 0
            self.outbox.size -= unconfirmed + sum(map(_size, self._claimed))
            self._start_afresh()

    def _start_afresh(self) -> None:
        self.sent = 0
        self._id, self._sequence, self._side_sequence = secrets.token_hex(8), 1, 0
        self._claimed: deque[list[Event] | Command] = deque()
        self._unconfirmed: Unconfirmed | None = None
        self._is_present = self._is_leaving = False
        self._logged_errors: list[tuple[int, Counter[str]]] = []
        self._history: EarlierHistory | None = None
        self._has_predicted = False

    # For any thread

    def count_error(self, reason: Reason) -> None:
        with self.lock:
            self._errors[reason] += 1
        self.tripwire.trip()

    def add_events(self, events: list[Event], *, whole: bool) -> None:
        """With `whole`, the caller has waited for room, and none is dropped."""
        with self.lock:
            extra = len(events) if whole else 0
            self.outbox.limit += extra
            try:
                self.outbox.record_all(events)
            finally:
                self.outbox.limit -= extra
        self.tripwire.trip()

    def add_command(self, command: Command) -> bool:
        with self.lock:
            has_room = self.outbox.add_command(command)
        self.tripwire.trip()
        return has_room

    def leave(self) -> None:
        """Have the last write tell the others not to wait for this process. Takes no lock."""
        self._is_leaving = self._is_present

    def errors_after(self, position: int) -> Counter[str]:
        """This process's errors that a replica at `position` does not have yet."""
        with self.lock:
            errors = self._errors + Counter({Reason.BUFFER_OVERFLOW: self.outbox.dropped})
            if self._unconfirmed is not None:
                errors += self._unconfirmed.errors
            return sum((each for at, each in self._logged_errors if at > position), errors)

    def accepted(self) -> int:
        """What `sent` will be once everything taken in so far is in the store."""
        with self.lock:
            return self.sent + self.outbox.size

    @property
    def has_news(self) -> bool:
        has_events = self.outbox.size or self.outbox.dropped
        return bool(has_events or self._errors or self._unconfirmed or self._is_leaving)

    def claim(self) -> None:
        """Mark all that is buffered as this process's to send."""
        with self.lock:
            self.outbox.seal()
            self._claimed += self.outbox.sealed
            self.outbox.sealed.clear()

    # For the thread that sends

    @property
    def has_backlog(self) -> bool:
        """Whether the last write left some events behind."""
        return bool(self._claimed)

    def is_behind(self, store: Store) -> bool:
        return self.has_backlog or self.outbox.size >= store.max_write // 4

    def forget_errors(self, position: int) -> None:
        with self.lock:
            self._logged_errors = [each for each in self._logged_errors if each[0] > position]

    def edit_unsent(self, edit: Callable[[Event], None]) -> None:
        self.claim()
        for item in [self._unconfirmed.events if self._unconfirmed else [], *self._claimed]:
            if isinstance(item, list):
                for event in item:
                    edit(event)

    def next_write(self, limit: int, max_ids: int) -> Unconfirmed:
        """The one that is unconfirmed, or else a new one."""
        return self._unconfirmed or self._cut(limit, max_ids)

    def oldest_time(self) -> float:
        """When the first event of the next write was recorded, or else now."""
        events, now = self._unconfirmed.events if self._unconfirmed else [], self._clock.read()
        return min(events[0].recorded_at, now) if events else now

    def prepare(self, terms: Terms, switched_at: float | None) -> Prepared:
        """The next write's contents in the store's terms, which may change between attempts.

        `switched_at` is when `feedback` was switched on for a monitor that had counts.
        """
        write = self._unconfirmed
        assert write is not None
        self._has_predicted = self._has_predicted or write.predicts
        if terms.profile.feedback and switched_at is not None and not write.is_separated:
            from streameval.feedback.history import EarlierHistory

            self._history = self._history or EarlierHistory(terms.profile.join)
            write.events, write.is_separated = (
                self._history.separate(write.events, switched_at),
                True,
            )
        command = write.command
        if command is not None and "rows" in command:
            command = commands.with_rows(command, _in_terms(terms, commands.events_of(command)))
        return Prepared(
            terms, _in_terms(terms, write.events), None if command is CLAIM else command
        )

    def send(self, store: Store, version: int, prepared: Prepared, expiry_limit: float) -> Receipt:
        write = self._unconfirmed
        assert write is not None
        # A write that is sent again lacks the labels that have come since its first attempt.
        expiry_limit = write.expiry_limit = min(expiry_limit, write.expiry_limit)
        if (backlog := write.backlog()) is not None:
            # Labels still to be sent must not find their predictions expired.
            expiry_limit = min(expiry_limit, backlog)
        receipt = store.append(self._as_write(write, prepared, version, expiry_limit))
        with self.lock:
            self._unconfirmed = None
            self._sequence += 1
            self.outbox.size -= write.size
            self.sent += write.size
            if write.errors:
                self._logged_errors.append((receipt.position, write.errors))
        return receipt

    def send_notes(
        self, store: Store, version: int, terms: Terms, notes: dict[str, Any]
    ) -> Receipt:
        write = self._side_write(terms, version, LONG_AGO)
        return store.append(write._replace(notes=write.notes | notes))

    def send_expiry(self, store: Store, version: int, terms: Terms) -> None:
        store.append(self._side_write(terms, version, self._clock.read()))

    def _side_write(self, terms: Terms, version: int, expiry_limit: float) -> Write:
        """A write without events, as from another writer, so that it can pass one that is stuck."""
        self._side_sequence += 1
        write = self._as_write(Unconfirmed(), Prepared(terms, [], None), version, expiry_limit)
        return write._replace(writer=f"{self._id}+", sequence=self._side_sequence)

    def _as_write(
        self, write: Unconfirmed, prepared: Prepared, version: int, expiry_limit: float
    ) -> Write:
        terms, events, command = prepared
        join, max_slices = terms.profile.join, terms.profile.max_slices
        if terms.service is not None and not self._has_predicted:
            join = join._replace(timeout=terms.service.profile.join.timeout)
        elif terms.settings is None:  # with no definition to go by, it evicts nothing
            join, max_slices = JoinSettings(0.0, MAX_PENDING, codes.NONE), MAX_SLICES
        notes: dict[str, Any] = {
            "nonce": secrets.token_urlsafe(9),  # first, where a store takes an entry's mark from
            "max_slices": max_slices,
            "errors": list(write.errors.items()),
        }
        if has_prediction(events):
            notes["deadline"] = [
                int(events[-1].recorded_at),
                join.timeout,
                join.default_label != codes.NONE,
            ]
        writer, sequence = self._id, self._sequence
        if command is not None and is_advance(command):
            writer, sequence, _ = notes["offset"] = command["offset"]
            notes["errors"] = [(Reason.INVALID_EVENT, command["invalid"])] * bool(
                command["invalid"]
            )
        elif command is not None and command["do"] == DROP_SETTINGS:
            # 0.1.0 refuses a command that it does not know, but ignores a note.
            notes[DROP_SETTINGS] = command["profiles"]
        elif command is not None and command["do"] == commands.DELIVERY:
            notes[commands.DELIVERY] = command
        else:
            notes["command"] = command
        if self._clock.is_system:
            now, self._is_present = self._clock.read(), not write.is_last
            notes["writer"] = Presence.note(self._id, now, write.backlog(), write.is_last)
        return Write(
            writer=writer,
            sequence=sequence,
            version=version,
            notes=notes,
            events=events,
            join=join,
            classes=len(terms.schema.classes),
            now=expiry_limit,
        )

    def _cut(self, limit: int, max_ids: int) -> Unconfirmed:
        with self.lock:
            write = self._unconfirmed = Unconfirmed()
            self.claim()
            if self._claimed and is_advance(self._claimed[0]):  # alone, as it may be turned down
                write.add(self._claimed.popleft())
                write.leaves_some = bool(self._claimed)
                return write
            write.errors = self._errors + Counter({Reason.BUFFER_OVERFLOW: self.outbox.dropped})
            self._errors, self.outbox.dropped = Counter(), 0
            while self._claimed and write.size < limit and write.command is None:
                item = self._claimed[0]
                max_ids -= count_ids(item) if isinstance(item, list) else 0
                if (max_ids < 0 and write.size) or is_advance(item):
                    break
                write.add(self._claimed.popleft())
            write.leaves_some = bool(self._claimed)
            if self._is_leaving and not write.leaves_some:
                write.is_last, self._is_leaving = True, False
        return write


def _in_terms(terms: Terms, events: list[Event]) -> list[Event]:
    """Events as the monitor's schema and definition need them, which most are already."""
    has_feedback = terms.profile.feedback is not None
    if bool(terms.review) != bool(terms.settings and terms.settings.review):
        events = remarked(events, bool(terms.review))
    is_alike = terms.has_stored_classes and terms.has_stored_names and not terms.schema.first_shape
    if is_alike and has_feedback == (terms.own.feedback is not None):
        return events

    def stored_key(own: SliceKey | None) -> SliceKey | None:
        return terms.stored_key((own and own.values) or ()) if terms.schema.by else None

    key_of = cache(lambda own: rekeyed(own, stored_key))
    return translated(events, list(terms.places), key_of, codes.FEEDBACK * has_feedback)


def _size(item: list[Event] | Command) -> int:
    return len(item) if isinstance(item, list) else command_size(item)
