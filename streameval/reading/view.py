"""A monitor as one process reads it, through every change of its definition."""

import weakref
from collections.abc import Callable
from functools import cache

from streameval.backends.backend import Backend
from streameval.errors import RateLimitedLog, Reason, logger
from streameval.reading.reader import Reader
from streameval.runtime.lock import is_compiled


class View:
    """Brings a backend up to date, and gives the reader that suits its present terms."""

    def __init__(self, name: str, backend: Backend) -> None:
        self.name, self.backend, self.log = name, backend, RateLimitedLog(name)
        self._reader = self._new_reader()
        backend.watcher = weakref.ref(self)
        _warn_if_not_compiled()

    @property
    def reader(self) -> Reader:
        """Keep to one for all that must fit together, such as a report."""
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
    """Once, for a process's first monitor."""
    if not is_compiled():
        logger.warning(
            "streameval is not compiled, so recording is 20 to 100 times slower. Install it where "
            "there is a C compiler, and start Python outside its source folder"
        )
