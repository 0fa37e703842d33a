"""The time, from the system or from the user's function."""

from collections.abc import Callable

from streameval.runtime import native


def is_time(seconds: float) -> bool:
    """Within about 3,000 years of 1970, which keeps a time window's bucket numbers exact."""
    return -1e11 < seconds < 1e11


class Clock:
    """`latest` is the last reading, for code that holds a lock and must not call the user's."""

    def __init__(self, function: Callable[[], float] | None) -> None:
        self.function = function
        self.latest = 0.0
        self.correction = 0.0  # added to the system's time, where a store's clock differs from it
        self.is_behind = False  # set once a window has met events from well after this clock's time
        self.read()

    @property
    def is_system(self) -> bool:
        return self.function is None

    def read(self) -> float:
        if self.function is None:
            now = native.system_time() + self.correction
        else:
            now = self._ask(self.function)
        self.latest = now
        return now

    def _ask(self, function: Callable[[], float]) -> float:
        now = float(function())
        if not is_time(now):
            raise ValueError(f"the clock returned {now!r}, which is not a time in epoch seconds")
        return now
