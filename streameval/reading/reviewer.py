"""Reviews the alarms of a monitor under `feedback`, so that `on_alarm` need not wait for a read."""

import weakref

from streameval.errors import Reason
from streameval.reading.reader import Reader
from streameval.runtime.background import BackgroundLoop

INTERVAL = 2.0


def review_in_background(reader: Reader) -> BackgroundLoop:
    """The loop ends when it is stopped, or when nobody holds the reader any more."""
    reference = weakref.ref(reader)

    def review() -> bool:
        if (alive := reference()) is not None:
            try:
                alive.review_alarms()
            except Exception as error:
                alive.report_fault(Reason.CALLBACK_FAULT, "its alarms could not be reviewed", error)
        return False

    loop = BackgroundLoop(f"streameval {reader.name} alarms", review, lambda: None)
    loop.interval, loop.may_stop = INTERVAL, lambda: reference() is None
    loop.ask()
    return loop
