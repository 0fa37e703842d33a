"""The alarms that a user can ask for: settings that all share, and a rule for each kind."""

from dataclasses import KW_ONLY, dataclass
from datetime import timedelta
from numbers import Real
from typing import ClassVar

from streameval.alarms.rules import RecallRule, Rule
from streameval.durations import parse_duration
from streameval.pickles import keep_old_path, may_gain_fields


@may_gain_fields
@dataclass(frozen=True, slots=True)
class AlarmSettings:
    """A sequential test of whether a figure, the share of hits that a rule finds, has fallen."""

    figure: ClassVar[str]
    rule: ClassVar[type[Rule]]
    needs_labels: ClassVar[bool] = True

    reference: float | None = None
    _: KW_ONLY
    tolerance: float | None = None
    positives_per_false_alarm: float = 1_000_000
    warmup: str | timedelta | None = None
    per_slice: bool = False

    def __post_init__(self) -> None:
        if self.reference is not None:
            self._settle("reference", 1e-9, 1 - 1e-9, f"a {self.figure} above 0 and below 1")
        if self.tolerance is not None:
            limit = self.reference or 1
            self._settle("tolerance", 0, limit - 1e-9, f"at least 0 and below {limit}")
        self._settle("positives_per_false_alarm", 10, 1e15, "from 10 to 1e15")
        object.__setattr__(self, "per_slice", bool(self.per_slice))
        if self.warmup is not None:  # so that "1h" and "60m" are the same alarm
            seconds = parse_duration(self.warmup, "warmup")
            object.__setattr__(self, "warmup", timedelta(seconds=seconds))

    def _settle(self, name: str, lowest: float, highest: float, expected: str) -> None:
        value = getattr(self, name)
        if not isinstance(value, Real) or not lowest <= float(value) <= highest:
            raise ValueError(f"{type(self).__name__}'s {name} must be {expected}, not {value!r}")
        object.__setattr__(self, name, float(value))

    @property
    def warmup_seconds(self) -> float:
        return 0.0 if self.warmup is None else parse_duration(self.warmup)


class RecallDrop(AlarmSettings):
    """A sequential test, on each actual positive, of whether recall has fallen.

    Args:
        reference: The recall to expect. Without one, it is learnt from the stream.
        tolerance: The fall in recall that is not worth a page. By default, the fall that raises
            the odds of a miss by a fifth (0.9 to 0.882).
        positives_per_false_alarm: The mean number of actual positives between false alarms, when
            recall sits at the reference less the tolerance.
        warmup: Ignore the outcomes within this long of the first. Set it to the longest label
            delay if hits are labelled sooner than misses.
        per_slice: Watch each slice too.

    >>> import streameval as se
    >>> monitor = se.Monitor("fraud", alarm=RecallDrop(reference=0.9), registry=None)
    >>> monitor.update_many([1] * 10, [0] * 10)
    >>> monitor.snapshot().alarm_open
    True
    """

    __slots__ = ()
    figure = "recall"
    rule = RecallRule


KINDS: dict[str, type[AlarmSettings]] = {kind.figure: kind for kind in (RecallDrop,)}

keep_old_path("streameval.accumulators.recall_drop", RecallDrop)
