"""Whatever takes events: the join, a monitor's state, the outbox."""

from streameval.event import Event
from streameval.runtime.lock import Lock, Tripwire


class Sink:
    """Takes events. It may keep them, so nobody changes an event after handing it on."""

    def record(self, event: Event) -> None:
        raise NotImplementedError

    def record_all(self, events: list[Event]) -> None:
        for event in events:
            self.record(event)


class EventList(Sink):
    def __init__(self) -> None:
        self.events: list[Event] = []

    def record(self, event: Event) -> None:
        self.events.append(event)


class LockedSink(Sink):
    """The way into a sink for many threads. Each use trips the wire."""

    def __init__(self, lock: Lock, sink: Sink, tripwire: Tripwire) -> None:
        self.lock = lock
        self.sink = sink
        self.tripwire = tripwire

    def record(self, event: Event) -> None:
        self.lock.acquire()
        try:
            self.sink.record(event)
        finally:
            self.lock.release()
        if self.tripwire.is_armed:  # asking here spares a call
            self.tripwire.trip()

    def record_all(self, events: list[Event]) -> None:
        with self.lock:
            self.sink.record_all(events)
        self.tripwire.trip()
