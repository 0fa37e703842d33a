"""Tells the user's callback when an alarm opens or closes."""

import math
import threading
from collections import deque
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import NamedTuple

from streameval.alarms.kinds import AlarmSettings
from streameval.errors import RateLimitedLog, Reason
from streameval.pickles import keep_old_path, may_gain_fields


class Transition(NamedTuple):
    """An opening or a closing, in the state's terms. The state fills in the last three."""

    alarm: AlarmSettings
    slice_id: int
    class_index: int
    is_open: bool
    reference: float
    time: float
    since: float = math.nan
    is_projected: bool = False
    """Whether it comes from the alarm that `feedback` runs."""
    is_replaced: bool = False
    """Whether, under `feedback`, such an alarm has taken this one's place."""
    slice_values: tuple[str, ...] = ()
    outcomes: int = -1
    """Known beforehand only in a run of rows, which the state has counted to its end."""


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


keep_old_path("streameval.notices", AlarmChange)


class AlarmCallback:
    """Delivers transitions in order, one thread at a time, and never raises."""

    def __init__(self, function: Callable[[AlarmChange], object] | None, name: str) -> None:
        self._function, self._name = function, name
        self._log = RateLimitedLog(name)
        self.reset()

    def reset(self) -> None:
        self._delivering = threading.Lock()

    def deliver(
        self,
        transitions: deque[Transition],
        change_of: Callable[[str, Transition], AlarmChange | None],
        count_error: Callable[[Reason], None],
    ) -> None:
        while transitions and self._delivering.acquire(blocking=False):
            try:
                change = change_of(self._name, transitions.popleft()) if transitions else None
                if change is not None and self._function is not None:
                    self._function(change)
            except (Exception, SystemExit) as error:
                count_error(Reason.CALLBACK_FAULT)
                self._log.warn(Reason.CALLBACK_FAULT, "on_alarm raised", error)
            finally:
                self._delivering.release()
