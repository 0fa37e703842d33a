"""The exceptions that streameval raises, and the faults that it counts and logs."""

import logging
import time
from enum import StrEnum

logger = logging.getLogger("streameval")

QUIET_SECONDS = 60


class InvalidEvent(ValueError):
    """A recording call was refused. Nothing from that call was counted."""


class StoreError(RuntimeError):
    """The store cannot be used, or did not take the events in time."""


class Reason(StrEnum):
    """The `reason` label of `streameval_errors_total`."""

    INVALID_EVENT = "invalid_event"  # a call was refused
    WRAPPER_FAULT = "wrapper_fault"  # a wrapper could not read its predictor's result
    CALLBACK_FAULT = "callback_fault"  # on_alarm raised, or is stuck
    ALARM_FAULT = "alarm_fault"  # the alarms under `feedback` could not be judged
    NOTIFY_FAULT = "notify_fault"  # a destination did not take a message
    SCRAPE_FAULT = "scrape_fault"  # the monitor could not be read for a scrape
    SLICE_OVERFLOW = "slice_overflow"  # a prediction went to the __other__ slice
    BUFFER_OVERFLOW = "buffer_overflow"  # an event was dropped while waiting for the store
    STORE_FAILURE = "store_failure"  # the store went from usable to unusable
    CLOCK_SKEW = "clock_skew"  # this host's clock was found to differ from the store's
    STATE_LOST = "state_lost"  # the store no longer holds what was written to it


class RateLimitedLog:
    """Logs each topic at most once a minute. The error counters keep the full count."""

    def __init__(self, monitor_name: str) -> None:
        self._name = monitor_name
        self._quiet_until: dict[object, float] = {}

    def warn(self, topic: object, message: str, error: BaseException | None = None) -> None:
        now = time.monotonic()
        if now >= self._quiet_until.get(topic, now):
            self._quiet_until[topic] = now + QUIET_SECONDS
            logger.warning("monitor %r: %s", self._name, message, exc_info=error)
