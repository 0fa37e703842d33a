"""History from before a stored monitor got `feedback`. It only teaches the delays."""

from streameval import codes
from streameval.event import Event
from streameval.join.join import Join, JoinSettings
from streameval.runtime.arrays import small_zeros
from streameval.sink import EventList

MARGIN = 3600  # seconds before the switch in which a dated event may be a new one that is just late


class EarlierHistory:
    """Joins such events in this process, as the store's join would take them for repeats."""

    def __init__(self, settings: JoinSettings) -> None:
        self._timeout = settings.timeout
        self._joined = EventList()
        own = JoinSettings(settings.timeout, settings.max_pending, codes.NONE, feedback=True)
        self._join = Join(self._joined, small_zeros(codes.ALL_JOIN_COUNTS), own)

    def separate(self, events: list[Event], switched_at: float) -> list[Event]:
        """What to send to the store in place of these events."""
        kept, earlier = [], []
        for event in events:
            is_earlier = bool(event.flags & codes.TIMESTAMPED) and event.time < switched_at
            if is_earlier and event.id is not None:
                earlier.append(event)
            # A label from the last timeout may be new to the store, whose prediction still waits.
            margin = self._timeout if event.kind == codes.LABEL else MARGIN
            if not is_earlier or event.time >= switched_at - margin:
                kept.append(event)
        self._join.record_all(earlier)
        for event in self._joined.events:
            if event.kind == codes.MATCH:
                event.flags |= codes.DELAY_ONLY
                kept.append(event)
        self._joined.events.clear()
        return kept
