"""Keeps a monitor on its store's clock when this host's own is wrong."""

import time
from collections.abc import Callable
from typing import NamedTuple

from streameval.event import Event
from streameval.runtime.clock import Clock

TOLERANCE = 1.0  # seconds
FRESH_SECONDS = 0.25


class Correction(NamedTuple):
    """The clock was moved by `seconds`, to `now`. It was last known to be right at `right_at`."""

    seconds: float
    right_at: float | None
    now: float

    def apply(self, event: Event) -> None:
        """Move an unsent event's times too, if they were read from the wrong clock."""
        if self._was_wrong(event.recorded_at):
            if event.time == event.recorded_at:  # or else the caller gave it
                event.time = event.predicted_at = event.previous_time = event.time + self.seconds
            event.recorded_at += self.seconds

    def _was_wrong(self, reading: float) -> bool:
        if self.right_at is None or reading > self.now + TOLERANCE:
            return True
        return reading < self.right_at - TOLERANCE <= reading + self.seconds <= self.now + TOLERANCE


class ClockSync:
    """Corrects this host's clock to the store's. Does nothing with `clock=` or SQLite."""

    def __init__(self, clock: Clock, on_correction: Callable[[Correction], None]) -> None:
        self._clock, self._on_correction = clock, on_correction
        self._compared_at: float | None = None
        self._compared_at_monotonic = 0.0

    @property
    def has_jumped(self) -> bool:
        """Whether this host's clock has been set since the last comparison."""
        if self._compared_at is None:
            return False
        return abs(self._clock.read() - self._compared_at - self._age) > TOLERANCE

    @property
    def is_stale(self) -> bool:
        return self._compared_at is not None and (self._age > FRESH_SECONDS or self.has_jumped)

    @property
    def _age(self) -> float:
        return time.monotonic() - self._compared_at_monotonic

    def compare(self, store_time: float | None, round_trip: float) -> bool:
        """Take the time from a reply that has just come. Returns whether the clock was moved."""
        clock = self._clock
        if store_time is None or not clock.is_system:
            return False
        # The store read its clock at some point in the round trip.
        least = store_time - clock.read()
        error = least if least > 0 else min(least + round_trip, 0)
        is_wrong = abs(error) > TOLERANCE
        if is_wrong:
            if abs(clock.correction + error) <= TOLERANCE:
                error = -clock.correction  # the host's clock has been put right
            clock.correction += error
            clock.is_behind = False
            self._on_correction(Correction(error, self._compared_at, clock.read()))
        self._compared_at, self._compared_at_monotonic = clock.latest, time.monotonic()
        return is_wrong
