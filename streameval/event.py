"""The one shape in which a checked call travels."""

from __future__ import annotations

from streameval import codes
from streameval.runtime.clock import is_time

OTHER_VALUE = "__other__"  # each value of the slice that takes those past the cap
MISSING_VALUE = "__missing__"


class SliceKey:
    """A slice's id. A prediction carries its values too; an outcome needs only the id."""

    def __init__(self, id: int, values: tuple[str, ...] | None) -> None:
        self.id = id
        self.values = values


class Event:
    """A prediction, a label or both, as small numbers. Make one with `new_event`.

    Its numbers are trusted: compiled code uses them as indexes.
    """

    def clear(self, kind: int, time: float, recorded_at: float) -> None:
        self.kind = kind  # one of those in `codes`
        self.time = time  # the caller's timestamp, or else `recorded_at`
        self.recorded_at = recorded_at  # by the monitor's clock
        self.id: str | None = None  # what the join matches by
        self.truth = codes.NONE  # a class's position
        self.predicted = codes.NONE
        self.score = codes.NONE  # from `Scorer.pack`
        self.slice: SliceKey | None = None
        self.group = 0  # or the number of a batch whose order means nothing
        self.delay: float = codes.NONE  # seconds from the prediction to its label
        self.flags = 0
        self.amount = codes.NONE  # of the prediction, in `AMOUNT_UNITS`
        self.predicted_at = time  # past the join, a label has its prediction's time here
        self.level = 0  # a full join keeps one id in 2 ** level, so this stands for that many
        self.previous = codes.NONE  # the truth that a MATCH holds back, or a CORRECTION replaces,
        self.previous_time = time  # and the time of that label
        self.copies = 1  # more only for a row of a table of counts

    def copy(self) -> Event:
        other = new_event(self.kind, self.time, self.recorded_at)
        other.id, other.truth, other.predicted = self.id, self.truth, self.predicted
        other.score, other.slice, other.group = self.score, self.slice, self.group
        other.delay, other.flags, other.amount = self.delay, self.flags, self.amount
        other.predicted_at, other.level, other.copies = self.predicted_at, self.level, self.copies
        other.previous, other.previous_time = self.previous, self.previous_time
        return other

    def is_in_range(self, classes: int) -> bool:
        """Whether a sink can trust an event that came out of a store."""
        scored = 0 <= self.score >> codes.CELL_BITS <= codes.CERTAIN
        scored = scored and self.score & codes.CELL_MASK < codes.SCORE_CELLS
        return (
            codes.UPDATE <= self.kind <= codes.CORRECTION
            and codes.NONE <= self.truth < classes
            and codes.NONE <= self.predicted < classes
            and (scored or self.score == codes.NONE)
            and is_time(self.time)
            and is_time(self.recorded_at)
            and is_time(self.delay)
            and is_time(self.predicted_at)
            and is_time(self.previous_time)
            and codes.NONE <= self.previous < classes
            and self.amount >= codes.NONE
            and 0 <= self.level <= codes.MAX_LEVEL
        )


def new_event(kind: int, time: float, recorded_at: float) -> Event:
    event = Event.__new__(Event)  # compiled, this spares the Python call that `Event()` is
    event.clear(kind, time, recorded_at)
    return event
