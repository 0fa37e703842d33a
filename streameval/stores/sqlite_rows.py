"""Runs the join on entries fetched from a table, and says which rows changed."""

from __future__ import annotations

from operator import attrgetter
from typing import NamedTuple

from streameval import codes
from streameval.join.entries import Entry, Queue
from streameval.join.join import Join
from streameval.runtime.threads import interruptible
from streameval.stores.format import TICKET_BITS, pack_details, pack_sqlite_row


class Changes(NamedTuple):
    vacated: list[int]
    """The places to delete."""
    forgotten: bytes
    """The keys of the entries that are gone."""
    taken: list[int]
    """The places to insert."""
    rows: list[bytes]
    """A `SQLITE_ROW` for each of those, followed by any details."""


class JoinRows:
    """`oldest` holds as many of each queue's entries as may have to leave, and `found` others."""

    def __init__(self, join: Join, oldest: list[Entry], found: list[Entry]) -> None:
        self.join = join
        self.queues: list[Queue] = [join.matched, join.labels, join.predictions]
        self.loaded: list[Entry] = []
        self.places: list[int] = []
        self.states: list[int] = []
        self._load(sorted(oldest, key=attrgetter("place")), True)
        self._load(found, False)

    def _load(self, entries: list[Entry], queued: bool) -> None:
        for entry in interruptible(entries):
            shard, number = self.join.index.shard(entry.key), entry.place >> TICKET_BITS
            queue = self.queues[number] if 0 <= number < 3 else None
            if queue is None or not queue.holds(entry):
                raise ValueError(f"the waiting entry at {entry.place} is in the wrong queue")
            earlier = shard.setdefault(entry.key, entry)
            if earlier.place != entry.place:
                raise ValueError(f"one id waits both at {earlier.place} and at {entry.place}")
            if earlier is entry:
                self.loaded.append(entry)
                self.places.append(entry.place)
                self.states.append(entry.state)
                if queued:
                    queue.unswept.append(entry)

    def changes(self, ticket: int) -> Changes:
        """New places have tickets from `ticket` on. What the sample has dropped is forgotten."""
        vacated, forgotten, taken, rows = [], [], [], []
        loaded = zip(self.loaded, self.places, self.states, strict=True)
        for entry, place, state in interruptible(loaded):
            queue = self.queues[place >> TICKET_BITS]
            stays = queue.keeps(entry)
            if entry.state != state or entry.flags & codes.REVISED:
                vacated.append(place)
                if entry.state == codes.GONE:
                    forgotten.append(entry.key)
                elif stays:  # it keeps its place in the queue
                    taken.append(place)
                    rows.append(pack_sqlite_row(entry) + pack_details(entry))
        for number in range(3):
            queue = self.queues[number]
            for entry in interruptible((*queue.swept, *queue.unswept)):
                if entry.place == codes.NONE and queue.keeps(entry):
                    taken.append(number << TICKET_BITS | ticket + len(taken))
                    rows.append(pack_sqlite_row(entry) + pack_details(entry))
        return Changes(vacated, "".join(forgotten).encode("latin-1"), taken, rows)
