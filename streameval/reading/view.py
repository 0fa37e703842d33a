"""A monitor as one process reads it, through every change of its definition."""

import weakref
from collections.abc import Callable, Sequence
from functools import cache

from streameval.backends.announced import StoredSettings
from streameval.backends.backend import Backend
from streameval.errors import RateLimitedLog, Reason, logger
from streameval.reading.reader import Reader
from streameval.runtime.lock import is_compiled

FLUSH_SECONDS = 10.0
SNAPSHOT_WAIT = 5.0  # seconds that a read waits for the store, before it gives what it last read


class View:
    """Brings a backend up to date, and gives the reader that suits its present terms."""

    def __init__(self, name: str, backend: Backend) -> None:
        self.name, self.backend, self.log = name, backend, RateLimitedLog(name)
        self._reader = self._new_reader()
        backend.watcher = weakref.ref(self)
        _warn_if_not_compiled()

    @property
    def reader(self) -> Reader:
        """The present reader. Keep to one for all that must fit together, such as a report."""
        if self._reader.terms is not self.backend.current()[1]:
            self._reader = self._new_reader()
        return self._reader

    def let_go(self) -> None:
        self._reader = self._new_reader()

    def _new_reader(self) -> Reader:
        state, terms = self.backend.current()
        if terms.profile.feedback is None:
            return Reader(self.name, self.backend, state, terms)
        from streameval.reading.projected import ProjectedReader  # few monitors need all this

        return ProjectedReader(self.name, self.backend, state, terms)

    def refresh(self) -> Callable[[float], None]:
        """Start bringing the state up to date. The result waits for that, up to some seconds."""
        return self.backend.refresh()

    def catch_up(self, seconds: float) -> Reader:
        """Bring the state and the alarms up to date, as far as that can be done in time."""
        self.refresh()(seconds)
        if self.reader.alarm_reader.judge():
            self.refresh()(seconds)
        return self.reader

    def read(self) -> Reader:
        """`catch_up`, for a caller who can wait until the store has been read once."""
        self.backend.wait_until_read()
        reader = self.catch_up(SNAPSHOT_WAIT)
        reader.now()
        return reader

    def stored_settings(self) -> list[StoredSettings]:
        self.backend.wait_until_read()
        self.backend.flush(FLUSH_SECONDS)
        return self.backend.announced.described()

    def drop_settings(self, ids: Sequence[str]) -> None:
        if self.backend.local_state is not None:
            raise ValueError(f"monitor {self.name!r} has no store, and so no stored settings")
        self.stored_settings()
        self.backend.command(self.backend.announced.dropping(ids, self.name))
        self.backend.flush(FLUSH_SECONDS)

    def keep_judging(self) -> bool:
        """Judge the alarms between reads. False if they need no judging."""
        try:
            self.reader.alarm_reader.judge()
        except Exception as error:
            self.report_fault(Reason.ALARM_FAULT, "its alarms could not be judged", error)
        return self.reader.profile.feedback is not None

    def report_fault(self, reason: Reason, message: str, error: Exception) -> None:
        self.backend.count_error(reason)
        self.log.warn(reason, message, error)


@cache
def _warn_if_not_compiled() -> None:
    """Warn once in a process, at its first monitor."""
    if not is_compiled():
        logger.warning(
            "streameval is not compiled, so recording is 20 to 100 times slower. Install it where "
            "there is a C compiler, and start Python outside its source folder"
        )
