"""What the join remembers: entries, found by id and queued by age."""

from __future__ import annotations

from collections import deque
from typing import Any

from streameval import codes
from streameval.join.sample import Sample


class Entry:
    """One id. It refers to no container, so the garbage collector never has to visit it."""

    def __init__(self, key: str) -> None:
        self.key = key
        self.state = codes.GONE
        self.truth = self.predicted = self.score = codes.NONE
        self.slice_id = codes.WHOLE
        self.time = self.deadline = self.timeout = 0.0
        self.place = codes.NONE  # where a store keeps the entry, until it changes queue
        self.flags = 0
        self.rank = self.era = 0  # in the sample, if it has the FEEDBACK flag


class DetailedEntry(Entry):
    """An entry with room for what only amounts, examples and corrections need."""

    def __init__(self, key: str) -> None:
        Entry.__init__(self, key)
        self.amount = codes.NONE
        self.id_text: str | None = None
        self.label_time = 0.0
        self.earlier_labels = ""  # a character for each class, as text is no container
        self.match_level = 0


class Index:
    """Entries by id, in many small dicts: resizing one large one would stall a request."""

    def __init__(self) -> None:
        # With one key that is not text, a dict keeps each hash beside its key. That spares a cache
        # miss on every probe, and at this size cache misses are most of the join's cost.
        self.shards: list[dict[Any, Any]] = [{None: None} for _ in range(64)]

    def shard(self, key: str) -> dict[str, Entry]:
        return self.shards[hash(key) >> 24 & 63]

    def forget(self, entry: Entry) -> None:
        entry.state = codes.GONE
        del self.shard(entry.key)[entry.key]


class Queue:
    """The entries whose state is from `first_state` to `last_state`, oldest first.

    An entry leaves by changing its state, or when the sample's level rises past it. What it leaves
    behind is swept out a little at a time, as entries move from `unswept` to `swept`.
    """

    def __init__(self, first_state: int, last_state: int, index: Index, sample: Sample) -> None:
        self.first_state = first_state
        self.last_state = last_state
        self.index = index
        self.sample = sample
        self.size = 0
        self.dropped = 0  # entries that have left the sample and `size`, but are still indexed
        self.allowance = 0  # how many more leftovers `oldest` may pass over
        self.swept: Any = deque()
        self.unswept: Any = deque()

    def holds(self, entry: Entry) -> bool:
        return self.first_state <= entry.state <= self.last_state

    def keeps(self, entry: Entry) -> bool:
        """Like `holds`, but first forgets an entry that has been dropped from the sample."""
        if not self.holds(entry):
            return False
        if entry.flags & codes.FEEDBACK and not self.sample.includes(entry.rank, entry.era):
            self.index.forget(entry)
            self.dropped -= 1
            return False
        return True

    def count(self, entry: Entry, change: int) -> None:
        self.size += change
        if entry.flags & codes.FEEDBACK:
            self.sample.count(entry.state, entry.rank, change)

    def push(self, entry: Entry) -> None:
        self.unswept.append(entry)
        self.count(entry, 1)
        if self.dropped or len(self.swept) or len(self.unswept) > 3 * self.size + 64:
            self._sweep()

    def _sweep(self) -> None:
        for _ in range(4):
            entry = self.unswept.popleft()
            if self.keeps(entry):
                self.swept.append(entry)
            if not len(self.unswept):
                self.swept, self.unswept = self.unswept, self.swept
                return

    def oldest(self) -> Entry | None:
        """None if there is none, or if the `allowance` ran out before it was found."""
        while self.allowance and (len(self.swept) or len(self.unswept)):
            entries = self.swept if len(self.swept) else self.unswept
            entry: Entry = entries[0]
            if self.keeps(entry):
                return entry
            entries.popleft()
            self.allowance -= 1
        return None
