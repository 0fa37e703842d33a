"""The join over a SQL table: it fetches the rows that a write may touch, and runs on those."""

from collections.abc import Sequence
from math import inf
from typing import Any, NamedTuple, Protocol

from streameval import codes
from streameval.join.entries import Entry, Queue
from streameval.join.join import Join
from streameval.runtime.arrays import small_zeros
from streameval.sink import EventList
from streameval.stores import format
from streameval.stores.format import (
    KEY_BYTES,
    LABEL_QUEUE,
    MATCHED_QUEUE,
    PREDICTION_QUEUE,
    SQLITE_ENTRY,
    TICKET_BITS,
)
from streameval.stores.sqlite_rows import Changes, JoinRows
from streameval.stores.store import EXPIRED_AT_A_TIME, Write

JOINED_AT_A_TIME = 1024  # in between, serving threads can have the GIL
EXPIRING_QUEUES = LABEL_QUEUE, PREDICTION_QUEUE


class JoinState(NamedTuple):
    ticket: int
    sizes: list[Any]
    """Of each queue. With a sample: then its state, in hex, and how far each queue is thinned."""
    due: float


class Stretch(NamedTuple):
    """The oldest rows of a queue, from a ticket on."""

    queue: int
    size: int
    ticket: int = 0
    only_due: bool = False

    @property
    def places(self) -> tuple[int, int]:
        """The first and the last that it may have."""
        return self.queue << TICKET_BITS | self.ticket, ((self.queue + 1) << TICKET_BITS) - 1


class WaitingTable(Protocol):
    """The ids that wait, as one write's transaction sees them."""

    def fetch(self, stretches: Sequence[Stretch]) -> tuple[list[Entry], list[Entry]]:
        """The entries of these stretches, and those of the write's ids."""

    def stretch(self, stretch: Stretch) -> list[Entry]: ...


class Joined(NamedTuple):
    entry: bytes
    """For the log."""
    ticket: int
    sizes: list[Any]
    changes: Changes | None = None
    """None if the join had nothing to do."""
    occupied: Sequence[bool] = ()
    """Whether each of `EXPIRING_QUEUES` has a row, once the changes are made."""


def run_join(
    table: WaitingTable, state: JoinState, write: Write, encoded: format.EncodedWrite
) -> Joined:
    version, join_counts = write.version, small_zeros(codes.ALL_JOIN_COUNTS)
    if not encoded.keys and write.now < state.due:
        entry = format.encode_entry(version, encoded.notes, join_counts, encoded.rows, [])
        return Joined(entry, state.ticket, state.sizes)
    incoming = format.unpack_events(encoded.rows, version, write.classes, {}, [])
    format.attach_keys(incoming, encoded.keys)
    outgoing = EventList()
    join = Join(outgoing, join_counts, format.join_settings(write))
    join.horizon = write.now
    if version > 1:
        join.id_texts = format.ids_by_key(write.events, encoded.keys)
    thinned_to = _restore(join, state.sizes)
    oldest, found = table.fetch(_leaving(join, write, encoded, write.now >= state.due))
    found += _next_to_thin(table, join, thinned_to, len(incoming))
    rows = JoinRows(join, oldest, found)
    for start in range(0, len(incoming), JOINED_AT_A_TIME):
        join.record_all(incoming[start : start + JOINED_AT_A_TIME])
    join.expire(write.now, EXPIRED_AT_A_TIME)
    format.check_events(outgoing.events, write.classes)
    changes = rows.changes(state.ticket)
    sizes: list[Any] = [queue.size for queue in _queues(join)]
    if version > 1 and (sample := format.pack_sample(join)):
        sizes += [sample.hex(), thinned_to]
    packed = format.pack_events(outgoing.events, version)
    entry = format.encode_entry(version, encoded.notes, join_counts, packed, outgoing.events)
    occupied = [queue.size + queue.dropped > 0 for queue in (join.labels, join.predictions)]
    return Joined(entry, state.ticket + len(changes.taken), sizes, changes, occupied)


def next_deadline(heads: Sequence[bytes | None], occupied: Sequence[bool]) -> float:
    """From the oldest entry of each of `EXPIRING_QUEUES`, which must agree with the counts."""
    if list(map(bool, heads)) != list(occupied):
        raise ValueError("the waiting entries are not as many as were counted")
    return min((float(SQLITE_ENTRY.unpack_from(each)[0]) for each in heads if each), default=inf)


def entries_of(text: str | None, version: int) -> list[Entry]:
    """From hex: all the rows of fixed size and, past version 1, a comma and each one's details."""
    if version == 1:
        return format.unpack_sqlite_rows(bytes.fromhex(text or ""), None)
    rows, *details = map(bytes.fromhex, (text or "").split(","))
    if len(rows) != len(details) * format.SQLITE_PLACED_ROW.size:
        raise ValueError("a waiting entry is cut short")
    return format.unpack_sqlite_rows(rows, details)


def _queues(join: Join) -> tuple[Queue, Queue, Queue]:
    """In the order of their numbers."""
    return join.matched, join.labels, join.predictions


def _restore(join: Join, sizes: list[Any]) -> list[int]:
    """Returns the ticket up to which each queue has been thinned."""
    join.matched.size, join.labels.size, join.predictions.size, *more = sizes
    sample, thinned_to = more or ("", [0, 0, 0])
    if sample:
        format.unpack_sample(bytes.fromhex(sample), join)
    return list(thinned_to)


def _leaving(join: Join, write: Write, encoded: format.EncodedWrite, is_due: bool) -> list[Stretch]:
    """Where the entries lie that may have to leave."""
    stretches = []
    expiring = EXPIRED_AT_A_TIME if is_due else 0
    layout = format.event_layout(write.version)
    kinds = encoded.rows[layout.offset("kind") :: layout.size]
    # Past version 1, any worker may find entries that were held for `relabel`.
    may_hold = write.join.default_label != codes.NONE or write.version > 1
    arrivals = {
        PREDICTION_QUEUE: kinds.count(codes.PREDICTION),
        LABEL_QUEUE: kinds.count(codes.LABEL),
        MATCHED_QUEUE: len(encoded.keys) // KEY_BYTES + (expiring if may_hold else 0),
    }
    sampled = {PREDICTION_QUEUE: join.sample.predictions, LABEL_QUEUE: join.sample.labels}
    for number, queue in enumerate(_queues(join)):
        added = arrivals[number]
        excess = min(queue.size + added - write.join.max_pending, 2 * added)
        if excess > 0 and queue.size != sampled.get(number):  # the sample is never evicted
            stretches.append(Stretch(number, excess + min(queue.dropped, excess + 64)))
        elif excess > 0 and not write.join.feedback:  # but its oldest may have to show that
            stretches.append(Stretch(number, 64))
        if expiring and number != MATCHED_QUEUE:
            stretches.append(Stretch(number, expiring, only_due=True))
    return stretches


def _next_to_thin(
    table: WaitingTable, join: Join, thinned_to: list[int], arrivals: int
) -> list[Entry]:
    """The next stretch of each queue that has dropped entries. Moves `thinned_to` past it."""
    entries, count = [], 2 * arrivals + 64
    for number, queue in enumerate(_queues(join)):
        stretch = []
        if queue.dropped:
            stretch = table.stretch(Stretch(number, count, int(thinned_to[number])))
        is_last = len(stretch) < count
        last_place = max((entry.place for entry in stretch), default=0)
        thinned_to[number] = 0 if is_last else last_place % (1 << TICKET_BITS) + 1
        entries += stretch
    return entries
