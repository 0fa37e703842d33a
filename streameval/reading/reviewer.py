"""Reviews the alarms of a monitor under `feedback`, so that `on_alarm` need not wait for a read."""

import weakref

from streameval.errors import Reason
from streameval.reading.view import View
from streameval.runtime import forks
from streameval.runtime.background import BackgroundLoop

INTERVAL = 2.0


class Reviewer(forks.ForkAware):
    """It ends when it is stopped, or when nobody holds the view any more.

    After a fork it goes on in the parent. uWSGI's master has no threads, so there it waits for the
    fork, and runs in each worker.
    """

    def __init__(self, view: View) -> None:
        self._view = weakref.ref(view)
        self._loop = BackgroundLoop(f"streameval {view.name} alarms", self._review, lambda: None)
        self._loop.interval, self._loop.may_stop = INTERVAL, lambda: self._view() is None
        self._is_due = True
        self._start_if_due()
        self.watch_forks()

    def _start_if_due(self) -> None:
        if self._is_due and not forks.is_uwsgi_master():
            self._is_due = False
            self._loop.ask()

    after_fork_in_child = after_unnoticed_fork = _start_if_due

    def stop(self, seconds: float) -> None:
        self._is_due = False
        self._loop.stop(seconds)

    def _review(self) -> bool:
        forks.notice()  # waits until the backend, too, has caught up on a fork
        if (view := self._view()) is not None:
            try:
                view.reader.review_alarms()
            except Exception as error:
                message = "its alarms could not be reviewed"
                view.report_fault(Reason.CALLBACK_FAULT, message, error)
        return False
