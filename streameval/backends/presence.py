"""Which other processes may be holding events back, as far as the log tells."""

from math import inf
from typing import Any

GRACE = 7.0  # seconds for a process to time out on a dead connection, connect again and send
MAX_PRESENT = 256
FORGOTTEN_AFTER = 2 * 86_400  # a process that was killed never says that it has left


class Presence:
    """Only processes on the system's clock take part, since their times can be compared."""

    def __init__(self) -> None:
        self._last_writes: dict[str, float] = {}  # by writer; the latest comes last
        self._backlogs: dict[str, tuple[float, float]] = {}
        self._write_times: list[float] = []  # of two recent writes, at least GRACE apart

    @staticmethod
    def note(writer: str, time: float, backlog: float | None, is_leaving: bool) -> list[Any]:
        """What a write says of its writer. `backlog` is the time of its oldest unsent event."""
        return [writer, round(time, 3), backlog, is_leaving]

    def observe(self, note: list[Any]) -> None:
        writer, time, backlog, is_leaving = note[:4]
        self._last_writes.pop(writer, None)
        self._backlogs.pop(writer, None)
        if not is_leaving:
            self._last_writes[writer] = float(time)
        if backlog is not None:
            self._backlogs[writer] = float(time), float(backlog)
        if len(self._last_writes) > MAX_PRESENT:
            oldest = next(iter(self._last_writes))
            del self._last_writes[oldest]
            self._backlogs.pop(oldest, None)
        if not self._write_times or abs(time - self._write_times[-1]) >= GRACE:
            self._write_times = [*self._write_times[-1:], float(time)]

    def has_anyone(self, now: float) -> bool:
        return any(time > now - FORGOTTEN_AFTER for time in self._last_writes.values())

    def recent_writers(self, now: float) -> int:
        return sum(time > now - GRACE for time in self._last_writes.values())

    def settled_time(self, now: float) -> float:
        """The latest time up to which everyone has surely had the chance to send."""
        return max((time - 1 for time in self._write_times if time <= now - GRACE), default=-inf)

    def oldest_backlog(self, now: float) -> float:
        live = (backlog for time, backlog in self._backlogs.values() if time > now - GRACE)
        return min(live, default=inf)

    def dump(self) -> dict[str, Any]:
        return {"writers": self._last_writes, "backlogs": self._backlogs, "at": self._write_times}

    def restore(self, stored: dict[str, Any]) -> None:
        self._last_writes, self._backlogs = stored["writers"], stored["backlogs"]
        self._write_times = stored["at"]
