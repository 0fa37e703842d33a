"""What the join remembers: entries, found by id and queued by age."""

from __future__ import annotations

from collections import deque
from typing import Any

from streameval import codes


class Entry:
    """One id. It refers to no container, so the garbage collector never has to visit it."""

    def __init__(self, key: str) -> None:
        self.key = key
        self.state = codes.GONE
        self.truth = self.predicted = self.score = codes.NONE
        self.slice_id = codes.WHOLE
        self.time = self.deadline = self.timeout = 0.0
        self.place = codes.NONE  # where a store keeps the entry, until it changes queue


class Index:
    """Entries by id, in many small dicts: resizing one large one would stall a request."""

    def __init__(self) -> None:
        # With one key that is not text, a dict keeps each hash beside its key. That spares a cache
        # miss on every probe, and at this size cache misses are most of the join's cost.
        self.shards: list[dict[Any, Any]] = [{None: None} for _ in range(64)]

    def shard(self, key: str) -> dict[str, Entry]:
        return self.shards[hash(key) >> 24 & 63]


class Queue:
    """The entries whose state is from `first_state` to `last_state`, oldest first.

    An entry leaves by changing its state. What it leaves behind is swept out a little at a time,
    as entries move from `unswept` to `swept`.
    """

    def __init__(self, first_state: int, last_state: int) -> None:
        self.first_state = first_state
        self.last_state = last_state
        self.size = 0
        self.swept: Any = deque()
        self.unswept: Any = deque()

    def holds(self, entry: Entry) -> bool:
        return self.first_state <= entry.state <= self.last_state

    def push(self, entry: Entry) -> None:
        self.unswept.append(entry)
        self.size += 1
        if len(self.swept) or len(self.unswept) > 3 * self.size + 64:
            self._sweep()

    def _sweep(self) -> None:
        for _ in range(4):
            entry = self.unswept.popleft()
            if self.holds(entry):
                self.swept.append(entry)
            if not len(self.unswept):
                self.swept, self.unswept = self.unswept, self.swept
                return

    def oldest(self) -> Entry | None:
        while len(self.swept) or len(self.unswept):
            entries = self.swept if len(self.swept) else self.unswept
            entry: Entry = entries[0]
            if self.holds(entry):
                return entry
            entries.popleft()
        return None
