"""The join's rules. stores/lua/append.lua follows the same ones, step for step."""

from __future__ import annotations

from math import inf
from typing import Any, NamedTuple

from streameval import codes
from streameval.event import Event, SliceKey, new_event
from streameval.join.entries import Entry, Index, Queue
from streameval.sink import Sink


class JoinSettings(NamedTuple):
    """Those of the process that records. `default_label` is a class's position, or NONE."""

    timeout: float
    max_pending: int
    default_label: int
    relabel: bool = False
    feedback: bool = False
    keeps_ids: bool = False


class Join(Sink):
    """Takes predictions and labels with ids, and hands them and their outcomes to `sink`.

    `counts` says what has become of each id. An entry carries its own timeout and default label, so
    that processes with other settings can share a store. With a default label, an entry's `truth`
    is set from the start, and its outcome is held back until it leaves.
    """

    def __init__(self, sink: Sink, counts: Any, settings: JoinSettings) -> None:
        self.sink = sink
        self.counts = counts
        self.timeout = settings.timeout
        self.max_pending = settings.max_pending
        self.default_label = settings.default_label
        self.index = Index()
        self.predictions = Queue(codes.UNLABELLED, codes.HELD)
        self.labels = Queue(codes.EARLY, codes.EARLY)
        self.matched = Queue(codes.DONE, codes.DONE)
        self.due = -inf  # nothing expires before this
        self.horizon = inf  # no event sweeps out entries whose deadlines are later than this

    def record(self, event: Event) -> None:
        if event.id is None:
            self.sink.record(event)
        else:
            if event.recorded_at >= self.due and self.horizon >= self.due:
                # Only a few, so that no single call pays for a long silence.
                self.expire(min(event.recorded_at, self.horizon), 8)
            found = self._find(event.id, event.time, event.recorded_at)
            if event.kind == codes.LABEL:
                self._take_label(found, event.id, event)
            elif found is None or found.state == codes.EARLY:
                self._take_prediction(found, event.id, event)
            else:
                self.counts[codes.PREDICTIONS + codes.DUPLICATE] += 1

    def _find(self, key: str, time: float, now: float) -> Entry | None:
        entry = self.index.shard(key).get(key)
        if entry is None or entry.state == codes.DONE:
            return entry
        if now >= entry.deadline or time >= entry.time + entry.timeout:
            self._retire(entry, codes.EXPIRED, now)
        return None if entry.state == codes.GONE else entry

    def _take_prediction(self, found: Entry | None, key: str, event: Event) -> None:
        self.sink.record(event)
        now = event.recorded_at
        entry = self._new_entry(key, self.default_label, event)
        entry.predicted = event.predicted
        entry.score = codes.NONE if event.score == codes.NONE else event.score & codes.CELL_MASK
        entry.slice_id = codes.WHOLE if event.slice is None else event.slice.id
        if found is None:
            self.counts[codes.PREDICTIONS + codes.PENDING] += 1
            self._enqueue(self.predictions, entry, codes.UNLABELLED, now)
        elif found.time >= event.time + self.timeout:
            self.counts[codes.PREDICTIONS + codes.EXPIRED] += 1
            self._release(entry, now)
        else:
            found.state = codes.GONE
            self.labels.size -= 1
            self.counts[codes.LABELS + codes.PENDING] -= 1
            if self._match(entry, found.truth, 0, found.time, now):
                self._enqueue(self.predictions, entry, codes.HELD, now)
            else:
                self._enqueue(self.matched, entry, codes.DONE, now)

    def _take_label(self, found: Entry | None, key: str, event: Event) -> None:
        now = event.recorded_at
        if found is not None and found.state != codes.UNLABELLED:
            self.counts[codes.LABELS + codes.DUPLICATE] += 1
        elif found is not None and found.time < event.time + found.timeout:
            self.counts[codes.PREDICTIONS + codes.PENDING] -= 1
            if self._match(found, event.truth, event.group, event.time, now):
                found.state = codes.HELD
            else:
                self.predictions.size -= 1
                self._enqueue(self.matched, found, codes.DONE, now)
        else:
            self.sink.record(event)
            if found is None:
                self.counts[codes.LABELS + codes.PENDING] += 1
                entry = self._new_entry(key, event.truth, event)
                self._enqueue(self.labels, entry, codes.EARLY, now)
            else:
                self.counts[codes.LABELS + codes.EXPIRED] += 1

    def _new_entry(self, key: str, truth: int, event: Event) -> Entry:
        entry = Entry(key)
        entry.truth, entry.time = truth, event.time
        entry.deadline, entry.timeout = event.recorded_at + self.timeout, self.timeout
        return entry

    def _match(self, prediction: Entry, truth: int, group: int, time: float, now: float) -> bool:
        """Pair a prediction with a label, and say whether the outcome is held back."""
        self.counts[codes.PREDICTIONS + codes.MATCHED] += 1
        self.counts[codes.LABELS + codes.MATCHED] += 1
        held = prediction.truth != codes.NONE
        prediction.truth = truth
        match = _event_of(prediction, codes.MATCH, time, now)
        match.group, match.delay = group, max(time - prediction.time, 0.0)
        if held:
            match.truth = codes.NONE
        self.sink.record(match)
        return held

    def _release(self, prediction: Entry, now: float) -> None:
        if prediction.truth != codes.NONE:
            time = min(prediction.time + prediction.timeout, now)
            self.sink.record(_event_of(prediction, codes.OUTCOME, time, now))

    def _enqueue(self, queue: Queue, entry: Entry, state: int, now: float) -> None:
        if entry.state == codes.GONE:  # a new one
            self.index.shard(entry.key)[entry.key] = entry
        entry.state, entry.place = state, codes.NONE
        queue.push(entry)
        if state != codes.DONE:
            self.due = min(self.due, entry.deadline)
        for _ in range(2):  # two, so that a store shrinks when `max_pending` is lowered
            oldest = queue.oldest() if queue.size > self.max_pending else None
            if oldest is not None:
                self._retire(oldest, codes.EVICTED, now)

    def _retire(self, entry: Entry, result: int, now: float) -> None:
        if entry.state == codes.DONE:
            self.matched.size -= 1
        elif entry.state == codes.EARLY:
            self.labels.size -= 1
            self._count_departure(codes.LABELS, result)
        else:
            self.predictions.size -= 1
            self._release(entry, now)
            if entry.state == codes.UNLABELLED:
                self._count_departure(codes.PREDICTIONS, result)
        if entry.state == codes.HELD:
            self._enqueue(self.matched, entry, codes.DONE, now)
        else:
            entry.state = codes.GONE
            del self.index.shard(entry.key)[entry.key]

    def _count_departure(self, side: int, result: int) -> None:
        self.counts[side + codes.PENDING] -= 1
        self.counts[side + result] += 1

    def expire(self, now: float, limit: int) -> None:
        """Retire up to `limit` overdue predictions, and as many labels."""
        due = self._expire(self.predictions, now, limit)
        self.due = min(due, self._expire(self.labels, now, limit))

    def _expire(self, queue: Queue, now: float, limit: int) -> float:
        while True:
            oldest = queue.oldest()
            if oldest is None:
                return inf
            if not limit or now < oldest.deadline:
                return oldest.deadline
            self._retire(oldest, codes.EXPIRED, now)
            limit -= 1


def _event_of(prediction: Entry, kind: int, time: float, now: float) -> Event:
    event = new_event(kind, time, now)
    event.truth, event.predicted = prediction.truth, prediction.predicted
    event.score, event.predicted_at = prediction.score, prediction.time
    if prediction.slice_id != codes.WHOLE:
        event.slice = SliceKey(prediction.slice_id, None)
    return event
