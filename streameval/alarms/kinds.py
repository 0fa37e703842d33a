"""The alarms that a user can ask for: settings that all share, and a rule for each kind."""

from dataclasses import KW_ONLY, dataclass, fields
from datetime import timedelta
from numbers import Real
from typing import ClassVar

from streameval.alarms import rules
from streameval.alarms.tolerance import Tolerance
from streameval.durations import format_duration, parse_duration
from streameval.pickles import keep_old_path, may_gain_fields


@may_gain_fields
@dataclass(frozen=True, slots=True)
class AlarmSettings:
    """A sequential test of whether a figure, the share of hits that a rule finds, has fallen."""

    figure: ClassVar[str]
    rule: ClassVar[rules.Rule]
    needs_labels: ClassVar[bool] = True
    # The default tolerance: factors on the odds of a miss and on the figure, and whether it widens.
    tolerated_odds: ClassVar[float] = 1.2
    tolerated_share: ClassVar[float] = 1.0
    follows_cycles: ClassVar[bool] = True

    reference: float | None = None
    _: KW_ONLY
    tolerance: float | None = None
    positives_per_false_alarm: float = 1_000_000
    warmup: str | timedelta | None = None
    per_slice: bool = False

    def __post_init__(self) -> None:
        if self.reference is not None:
            figure = self.figure.replace("_", " ")
            self._settle("reference", 1e-9, 1 - 1e-9, f"a {figure} above 0 and below 1")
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

    def spelt(self) -> str:
        """As it might be typed, without the defaults."""
        given = {
            f.name: value for f in fields(self) if (value := getattr(self, f.name)) != f.default
        }
        if self.warmup is not None:
            given["warmup"] = format_duration(self.warmup_seconds)
        return f"{type(self).__name__}({', '.join(f'{k}={v!r}' for k, v in given.items())})"

    def effective_tolerance(self) -> Tolerance:
        return Tolerance(self.tolerance, self.tolerated_odds, self.tolerated_share)


class RecallDrop(AlarmSettings):
    """A sequential test, on each actual positive, of whether recall has fallen.

    Args:
        reference: The recall to expect. Without one, it is learnt from the stream.
        tolerance: The fall in recall that is not worth a page. By default, the fall that raises
            the odds of a miss by a fifth (0.9 to 0.882), widened at the hours when recall has
            dipped on earlier days or in earlier weeks.
        positives_per_false_alarm: The mean number of actual positives between false alarms, when
            recall sits at the reference less the tolerance.
        warmup: Ignore the outcomes within this long of the first, as while a cache fills. For
            labels that come late or selectively, give the monitor `feedback` instead.
        per_slice: Watch each slice too.

    >>> import streameval as se
    >>> monitor = se.Monitor("fraud", alarm=RecallDrop(reference=0.9), registry=None)
    >>> monitor.update_many([1] * 10, [0] * 10)
    >>> monitor.snapshot().alarm_open
    True
    """

    __slots__ = ()
    figure = "recall"
    rule = rules.RECALL


class PrecisionDrop(AlarmSettings):
    """A sequential test, on each labelled predicted positive, of whether precision has fallen.

    It has the settings of `RecallDrop`, and counts predicted positives in place of actual ones.

    >>> import streameval as se
    >>> monitor = se.Monitor("fraud", alarm=PrecisionDrop(reference=0.9), registry=None)
    >>> monitor.update_many([0] * 10, [1] * 10)
    >>> monitor.snapshot().alarm_open
    True
    """

    __slots__ = ()
    figure = "precision"
    rule = rules.PRECISION


class PositiveRateDrop(AlarmSettings):
    """A sequential test of whether the share of predictions that are positive has fallen.

    It needs no label, so it shows a collapse at once. It has the settings of `RecallDrop`, and
    counts predictions in place of actual positives. Its default tolerance is half the reference.

    >>> import streameval as se
    >>> monitor = se.Monitor("fraud", alarm=PositiveRateDrop(reference=0.05), registry=None)
    >>> monitor.record_predictions(range(1_000), [0] * 1_000)
    >>> set(monitor.snapshot().open_alarms)
    {'positive_rate'}
    """

    __slots__ = ()
    figure = "positive_rate"
    rule = rules.POSITIVE_RATE
    needs_labels = False
    tolerated_odds = 1.0
    tolerated_share = 0.5
    follows_cycles = False


KINDS: dict[str, type[AlarmSettings]] = {
    kind.figure: kind for kind in (RecallDrop, PrecisionDrop, PositiveRateDrop)
}

keep_old_path("streameval.accumulators.recall_drop", RecallDrop)
