"""Tells the user's callback when an alarm opens or closes."""

import math
import threading
from collections import deque
from collections.abc import Callable, Hashable, Sequence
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
    """Delivers the transitions of `alarms` in order, one thread at a time, and never raises."""

    def __init__(
        self,
        function: Callable[[AlarmChange], object] | None,
        name: str,
        alarms: Sequence[AlarmSettings],
        classes: Sequence[Hashable],
        by: Sequence[str],
        has_feedback: bool,
    ) -> None:
        if function is not None and not (alarms and callable(function)):
            raise ValueError("on_alarm must be a function, and needs alarm=RecallDrop(...)")
        self._function, self._has_feedback = function, has_feedback
        self._name, self._alarms, self._classes, self._by = name, alarms, classes, by
        self._log = RateLimitedLog(name)
        self.reset()

    def reset(self) -> None:
        self._delivering = threading.Lock()

    def deliver(
        self, transitions: deque[Transition], count_error: Callable[[Reason], None]
    ) -> None:
        while transitions and self._delivering.acquire(blocking=False):
            try:
                if transitions:
                    self._call(transitions.popleft())
            except (Exception, SystemExit) as error:
                count_error(Reason.CALLBACK_FAULT)
                self._log.warn(Reason.CALLBACK_FAULT, "on_alarm raised", error)
            finally:
                self._delivering.release()

    def _is_ours(self, transition: Transition) -> bool:
        """A store holds the alarms of other processes too."""
        is_other_kind = transition.is_replaced if self._has_feedback else transition.is_projected
        return transition.alarm in self._alarms and not is_other_kind

    def _call(self, transition: Transition) -> None:
        if self._function is not None and self._is_ours(transition):
            change = AlarmChange(
                model=self._name,
                open=transition.is_open,
                class_=self._classes[transition.class_index],
                slice=dict(zip(self._by, transition.slice_values, strict=False)),
                reference=transition.reference,
                timestamp=transition.time,
                outcomes=transition.outcomes,
                figure=transition.alarm.figure,
                since=transition.since,
            )
            self._function(change)
