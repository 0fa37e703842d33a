"""The join of each store behind one interface: events go in, and events come out."""

from collections import Counter

from streameval import codes
from streameval.event import SliceKey, new_event
from streameval.join.join import Join, JoinSettings
from streameval.runtime.arrays import small_zeros
from streameval.sink import EventList
from streameval.stores import format
from streameval.stores.store import Write
from streameval.stores.urls import connector

CLASSES = 3
TIMEOUT = 64.0
FIELDS = (
    *("kind", "truth", "predicted", "score", "flags", "level", "amount", "previous"),
    *("time", "recorded_at", "delay", "predicted_at", "previous_time"),
)


def settings(max_pending=10**6, default_label=codes.NONE, **features):
    return JoinSettings(TIMEOUT, max_pending, default_label, **features)


def event(kind, id, now, *, time=None, feedback=False, slice_id=codes.WHOLE, **fields):
    made = new_event(kind, now if time is None else time, now)
    made.id = None if id is None else str(id)
    made.flags = feedback * codes.FEEDBACK | (time is not None) * codes.TIMESTAMPED
    made.slice = SliceKey(slice_id, None) if slice_id else None
    for name, value in fields.items():
        setattr(made, name, value)
    return made


def prediction(id, predicted, now, **fields):
    return event(codes.PREDICTION, id, now, predicted=predicted, **fields)


def label(id, truth, now, **fields):
    return event(codes.LABEL, id, now, truth=truth, **fields)


def described(event):
    fields = {name: getattr(event, name) for name in FIELDS}
    example = event.id if event.kind >= codes.MATCH else None
    return fields | {"slice_id": event.slice.id if event.slice else codes.WHOLE, "id": example}


def outcomes(events):
    return [each for each in events if each.kind >= codes.MATCH]


class MemoryJoin:
    def __init__(self, settings):
        self.sink, self.tally = EventList(), small_zeros(codes.ALL_JOIN_COUNTS)
        self.join = Join(self.sink, self.tally, settings)

    @property
    def counts(self):
        return +Counter(dict(enumerate(self.tally)))

    def send(self, events, now):
        self.sink.events.clear()
        self.join.record_all(events)
        while now >= self.join.due:
            self.join.expire(now, 1000)
        return list(self.sink.events)

    def close(self):
        pass


class StoredJoin:
    """Change `settings` or `version` to write as another worker."""

    def __init__(self, url, settings):
        self.settings, self.version = settings, 2
        self.store, self.position, self.tally = connector(url)(), 0, Counter()
        self.store.open("model", "{}")

    @property
    def counts(self):
        return +self.tally

    def send(self, events, now):
        logged = self.write(events, now)
        while now >= self.due:
            logged += self.write([], now)
        return logged

    def write(self, events, now):
        sequence = self.position + 1
        self.store.append(
            Write("w", sequence, self.version, {}, events, self.settings, CLASSES, now)
        )
        tail = self.store.read(self.position)
        (self.entry,), self.due, self.position = tail.entries, tail.due, tail.head
        decoded = format.decode_entry(self.entry, CLASSES)
        self.tally.update(dict(enumerate(decoded.join_counts)))
        return decoded.events

    def close(self):
        self.store.close()
