"""Holds expiry back while labels may be waiting in another process's buffer."""

import time
from typing import NamedTuple

from streameval.backends.presence import GRACE, Presence
from streameval.runtime.clock import Clock

LONG_AGO = -1e11


class Hold(NamedTuple):
    """Expiry stops at `since`, until real time or the monitor's clock reaches its end."""

    since: float
    monotonic_end: float
    clock_end: float


class ExpiryLimit:
    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._last_contact = LONG_AGO
        self._is_interrupted = False
        self._holds: list[Hold] = []

    def start(self, presence: Presence) -> None:
        """A new process cannot tell whether an outage has just ended, so it assumes so."""
        if self._clock.is_system:
            now = self._clock.read()
            self._last_contact = max(presence.settled_time(now), LONG_AGO)
            self._is_interrupted |= presence.has_anyone(now)

    def interrupt(self) -> None:
        """The store has failed this process, and so perhaps the others."""
        self._is_interrupted = True

    def confirm_contact(self, at: float) -> None:
        """The store works. After an interruption, the others' time to catch up starts now."""
        if self._is_interrupted:
            ends = time.monotonic() + GRACE, self._clock.read() + GRACE
            self._holds.append(Hold(self._last_contact, *ends))
        self._last_contact, self._is_interrupted = at, False

    def read(self, presence: Presence) -> float:
        """The time up to which waiting entries may be expired."""
        now, monotonic = self._clock.read(), time.monotonic()
        self._holds = [
            hold for hold in self._holds if monotonic < hold.monotonic_end and now < hold.clock_end
        ]
        limits = [now, *(hold.since for hold in self._holds)]
        if self._is_interrupted:
            limits.append(self._last_contact)
        if self._clock.is_system:
            limits.append(presence.oldest_backlog(now))
        return min(limits)
