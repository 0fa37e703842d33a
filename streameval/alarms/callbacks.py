"""Tells the user's callback when an alarm opens or closes."""

import math
import threading
import time
from collections import deque
from collections.abc import Callable, Hashable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from streameval.alarms.falls import Transition
from streameval.durations import format_instant, format_roughly
from streameval.errors import QUIET_SECONDS, RateLimitedLog, Reason
from streameval.pickles import keep_old_path, may_gain_fields
from streameval.runtime import forks
from streameval.runtime.background import BackgroundLoop, Silence
from streameval.values import plain

JUDGE_INTERVAL = 2.0
STUCK_SECONDS = 10.0
PATIENCE = 1.0  # seconds for which a flush or a read waits for a callback to return
MAX_QUEUED = 100_000


@may_gain_fields
@dataclass(frozen=True, slots=True)
class AlarmChange:
    """What `on_alarm` is called with."""

    model: str
    open: bool
    class_: Hashable
    slice: dict[str, str]
    """Empty for the alarm over all traffic."""
    reference: float
    """The figure that the alarm expected; NaN after a reset."""
    timestamp: float
    outcomes: int
    """The monitor's all-time `n` at the change."""
    figure: str = "recall"
    """Or `"precision"`, or `"positive_rate"`."""
    since: float = math.nan
    """The estimated start of the fall, in epoch seconds; NaN if it is not known."""

    def to_dict(self) -> dict[str, Any]:
        """Plain values, ready for JSON. What is unknown is None."""
        return dict(plain(self))

    def __str__(self) -> str:
        where = ", ".join(f"{name}={value}" for name, value in self.slice.items())
        expected = f", as it had fallen below the expected {self.reference:.3f}" * self.open
        since = "" if math.isnan(self.since) else f" from about {format_instant(self.since)}"
        return (
            f"The {self.figure.replace('_', ' ')} alarm of {self.model} for class {self.class_!r}"
            f"{where and f' in {where}'} {'opened' if self.open else 'closed'} at "
            f"{format_instant(self.timestamp)}{expected}{since * self.open}."
        )


keep_old_path("streameval.notices", AlarmChange)


class AlarmCallback(forks.ForkAware):
    """Calls the user's function with each change, in order and one at a time. It never raises.

    Its own thread makes the calls that a store's writer must not, and runs `judge` if there is one.
    """

    def __init__(self, function: Callable[[AlarmChange], object] | None, name: str) -> None:
        self._function, self._name, self._log = function, name, RateLimitedLog(name)
        self.count_error: Callable[[Reason], None] = lambda reason: None
        self.on_change: Callable[[], None] = lambda: None
        self.on_use: Callable[[], None] = lambda: None
        """Called, perhaps often, in a process that uses the monitor. A forked child may not."""
        self.judge: Callable[[], bool] | None = None
        """Brings the alarms under `feedback` up to date. False once there are none."""
        self.after_fork_in_child()
        self.watch_forks()

    @property
    def is_set(self) -> bool:
        return self._function is not None

    def after_fork_in_child(self) -> None:
        """Start with an empty queue, as the parent delivers what was in it."""
        self._queue, self._delivering = deque[AlarmChange](), threading.Lock()
        self._call, self._stuck_report_due, self._is_judging = Silence(), 0.0, False
        self._loop = BackgroundLoop(f"streameval {self._name} alarms", self._round, lambda: None)
        self._loop.may_stop = lambda: not self._is_judging

    after_unnoticed_fork = after_fork_in_child

    def take(
        self,
        transitions: deque[Transition],
        change_of: Callable[[str, Transition], AlarmChange | None],
    ) -> None:
        if transitions:
            self.on_change()
        while transitions:
            with suppress(IndexError):  # another thread took the last
                change = change_of(self._name, transitions.popleft())
                if change and self._function and len(self._queue) < MAX_QUEUED:
                    self._queue.append(change)

    def deliver_here(self) -> None:
        while self._queue and self._delivering.acquire(blocking=False):
            try:
                if self._queue and self._function:
                    with self._call:
                        self._function(self._queue.popleft())
            except (Exception, SystemExit) as error:
                self.count_error(Reason.CALLBACK_FAULT)
                self._log.warn(Reason.CALLBACK_FAULT, "on_alarm raised", error)
            finally:
                self._delivering.release()

    def deliver_soon(self) -> None:
        if self._queue:
            self._loop.ask()

    def wait(self, seconds: float | None = None) -> None:
        """Wait for what is queued to be delivered, unless the callback is slow or is the caller."""
        seconds = PATIENCE if seconds is None else seconds
        if (self._queue or self._delivering.locked()) and self._call.seconds < seconds:
            self._loop.wait(self._loop.ask(), seconds - self._call.seconds)

    def start_judging(self) -> None:
        """Run `judge` in the background, except in uWSGI's master, which can have no thread."""
        if self.judge is not None and not (self._is_judging or forks.is_uwsgi_master()):
            self._is_judging = True
            self._loop.ask()

    def stop(self) -> None:
        self.judge = None
        self.wait(STUCK_SECONDS)
        self._loop.stop(PATIENCE * (not self._delivering.locked()))

    def report_if_stuck(self) -> None:
        """Count `callback_fault` once a minute while a call lasts, so the alert keeps firing."""
        seconds = self._call.seconds
        if seconds > STUCK_SECONDS and time.monotonic() >= self._stuck_report_due:
            self._stuck_report_due = time.monotonic() + QUIET_SECONDS
            self.count_error(Reason.CALLBACK_FAULT)
            self._log.warn(
                "stuck",
                f"on_alarm is stuck: it has not returned for {format_roughly(seconds)}, and "
                f"{len(self._queue):,} changes wait for it. Recording goes on",
            )

    def _round(self) -> bool:
        forks.notice()
        self.deliver_here()
        if self._is_judging:
            judge = self.judge
            self._is_judging = judge is not None and judge()
        self._loop.interval = JUDGE_INTERVAL * self._is_judging
        return False
