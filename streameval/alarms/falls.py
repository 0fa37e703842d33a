"""What both tests say of an alarm: its state, its episodes, and the fall in each."""

from collections.abc import Mapping
from heapq import nlargest
from math import nan
from typing import Any, NamedTuple, Self

from streameval.alarms.kinds import AlarmSettings

MAX_SLICES_KEPT = 1000


class Split(NamedTuple):
    """Trials before the start of a fall, and during it. The counts need not be whole."""

    hits_before: float
    misses_before: float
    hits_after: float
    misses_after: float


class Fall(NamedTuple):
    """The trials of an episode, over all its traffic and by slice id."""

    counts: Split = Split(0, 0, 0, 0)
    slices: Mapping[int, Split] = {}
    scale: float = 1.0
    """How many positives a trial stands for."""

    def dump(self) -> list[Any]:
        """Its stored form, in which slices past the largest few join the traffic without one."""
        largest = nlargest(MAX_SLICES_KEPT, self.slices.items(), key=lambda each: sum(each[1][2:]))
        return [self.counts, largest, self.scale]

    @classmethod
    def restored(cls, state: list[Any]) -> Self:
        counts, slices, scale = state
        return cls(Split(*counts), {key: Split(*each) for key, each in slices}, scale)


class Episode(NamedTuple):
    """One opening of an alarm, for one class and scope. Times are epoch seconds, or NaN."""

    slice_id: int
    class_index: int
    since: float
    opened: float
    reference: float
    is_projected: bool = False
    closed: float | None = None
    slice_values: tuple[str, ...] = ()
    fall: Fall | None = None
    """Kept once it has closed, as the test then goes on to other trials."""

    @property
    def key(self) -> tuple[int, int]:
        return self.slice_id, self.class_index


class Transition(NamedTuple):
    """An opening or a closing: the episode as it then stands."""

    alarm: AlarmSettings
    episode: Episode
    reference: float
    """What the alarm now expects."""
    outcomes: int = -1
    """Known beforehand only in a run of rows, which the state has counted to its end."""


class AlarmState(NamedTuple):
    """One alarm, for one class and scope, at one moment."""

    is_open: bool
    openings: int
    reference: float
    since: float = nan
    """The estimated start of the latest fall."""
    is_waiting: bool = False
    """Whether it cannot judge yet."""
