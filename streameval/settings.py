"""A monitor's settings, checked once at construction."""

import re
from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass, fields
from datetime import timedelta
from itertools import islice
from numbers import Integral, Real
from typing import Any

import numpy as np

from streameval import codes
from streameval.alarms.kinds import AlarmSettings
from streameval.counts.plan import Asked, Plan
from streameval.counts.windows import ALL_TIME, Window
from streameval.durations import parse_duration
from streameval.feedback.tables import FeedbackSettings, Kind
from streameval.inputs.review import Review, checked_review
from streameval.inputs.scalars import encodable
from streameval.inputs.table import OUTCOME_COLUMNS
from streameval.join.join import JoinSettings
from streameval.metrics.bins import EDGES
from streameval.metrics.costs import Costs, checked_cost
from streameval.metrics.task import Task
from streameval.pickles import may_gain_fields
from streameval.values import is_missing, is_single, shown

DEFAULT_LABEL_TIMEOUT = "7d"
DEFAULT_MAX_PENDING = 1_000_000
DEFAULT_MAX_SLICES = 1_000
MAX_NAME_LENGTH = 256
MAX_CLASSES = 1000
MAX_WINDOWS = 16
MAX_WINDOW_SIZE = 10**9
MAX_SLICE_NAMES = 8
MAX_SLICES = 100_000
MAX_PENDING = 10**9
MAX_EXAMPLES = 1000
SLICE_NAME = "(?!__)[A-Za-z_][A-Za-z0-9_]{0,99}"
# The labels of our series, and those that Prometheus and the alert rules attach. A slice may have
# any other name, so a new series for slices can have no new label.
RESERVED_LABELS = frozenset(
    {"window", "class", "outcome", "truth", "predicted", "result", "reason", "model", "store"}
    | {"le", "quantile", "job", "instance", "alertname", "alertstate", "severity"}
)

WindowLike = int | str | timedelta
CostTable = Mapping[tuple[Any, Any], float]


@may_gain_fields
@dataclass(frozen=True, slots=True)
class Settings:
    """What a monitor was built with. `label_timeout` is in seconds; `windows` leaves out "all"."""

    classes: tuple[Hashable, ...]
    positive: Hashable
    windows: tuple[Window, ...]
    costs: Costs | CostTable | None
    threshold: float
    by: tuple[str, ...]
    alarm: AlarmSettings | tuple[AlarmSettings, ...] | None
    label_timeout: float
    max_pending: int
    max_slices: int
    default_label: Hashable
    calibration: Callable[[Any], Any] | None
    feedback: Kind | None = None
    relabel: bool = False
    examples: int = 0
    review: Review | None = None
    shadow: str | None = None

    def as_arguments(self) -> dict[str, Any]:
        """The arguments of `Monitor` that give these settings."""
        return {field.name: getattr(self, field.name) for field in fields(self)} | {
            "windows": [window.label for window in self.windows],
            "label_timeout": timedelta(seconds=self.label_timeout),
        }

    def index_of(self, value: Hashable) -> int:
        return codes.NONE if value is None else self.classes.index(value)

    @property
    def alarms(self) -> tuple[AlarmSettings, ...]:
        if self.alarm is None:
            return ()
        return self.alarm if isinstance(self.alarm, tuple) else (self.alarm,)

    @property
    def scopes(self) -> int:
        """The most that there can be: the whole, each slice and the slice for all the others."""
        return self.max_slices + 2 if self.by else 1

    def memory_refusal(self, *, amounts: bool) -> str | None:
        """Why the windows have no room for scores, or for amounts as well, if they have none."""
        scores = self.positive is not None
        shape = len(self.classes), self.scopes
        return self.plan().memory_refusal(*shape, scores=scores, amounts=amounts)

    def join(self) -> JoinSettings:
        return JoinSettings(
            timeout=self.label_timeout,
            max_pending=self.max_pending,
            default_label=self.index_of(self.default_label),
            relabel=self.relabel,
            feedback=self.feedback is not None,
            keeps_ids=self.examples > 0,
        )

    def feedback_settings(self) -> FeedbackSettings | None:
        default_label = self.index_of(self.default_label)
        return self.feedback and FeedbackSettings(self.feedback, self.label_timeout, default_label)

    def plan(self) -> Plan:
        feedback = self.feedback_settings()
        return Plan.of(
            [Asked(self.windows, self.alarms, self.examples, feedback, self.label_timeout)]
        )

    def task(self) -> Task:
        costs: Costs | Mapping[tuple[int, int], float] | None
        if isinstance(self.costs, Mapping):
            index = {value: i for i, value in enumerate(self.classes)}
            costs = {(index[t], index[p]): cost for (t, p), cost in self.costs.items()}
        else:
            costs = self.costs
        positive = None if self.positive is None else self.index_of(self.positive)
        return Task(self.classes, class_names(self.classes), positive, costs, self.threshold)

    def calibrated_edges(self) -> list[float] | None:
        """The calibration's probability at each bin edge."""
        if self.calibration is None:
            return None
        expected = "calibration must map an array of scores to as many probabilities, from 0 to 1"
        if not callable(self.calibration):
            raise ValueError(f"{expected}, as se.Calibration.fit(scores, y_true) does")
        probabilities = np.asarray(self.calibration(np.array(EDGES)), dtype=np.float64)
        in_range = (probabilities >= 0) & (probabilities <= 1)
        if probabilities.shape != (len(EDGES),) or not in_range.all():
            raise ValueError(f"{expected}, for every score from 0 to 1")
        return list(probabilities.tolist())


def parse_settings(
    *,
    classes: Iterable[Hashable],
    positive: Hashable,
    windows: WindowLike | Iterable[WindowLike],
    costs: Costs | CostTable | None,
    threshold: float,
    by: str | Iterable[str],
    alarm: AlarmSettings | Iterable[AlarmSettings] | None,
    label_timeout: str | timedelta,
    max_pending: int,
    max_slices: int,
    default_label: Hashable,
    calibration: Callable[[Any], Any] | None,
    feedback: Kind | None,
    review: Review | float | None,
    relabel: bool,
    examples: int,
    shadow: str | None,
) -> Settings:
    classes = _classes(classes)
    positive = _positive(positive, classes)
    if not isinstance(threshold, Real) or not 0 <= threshold <= 1:
        raise ValueError(f"threshold must be a number from 0 to 1, not {shown(threshold)}")
    if feedback not in (None, "sampled", "reported"):
        raise ValueError(f"feedback must be None, 'sampled' or 'reported', not {shown(feedback)}")
    if not isinstance(relabel, bool):
        raise ValueError(f"relabel must be True or False, not {shown(relabel)}")
    if calibration is not None and positive is None:
        raise ValueError("calibration needs a positive class; name one with positive=")
    names = _slice_names(by)
    review = checked_review(review, feedback, positive is not None, names)
    feedback = "sampled" if review else feedback
    settings = Settings(
        classes=classes,
        positive=positive,
        windows=_windows(windows),
        costs=_costs(costs, classes, positive),
        threshold=float(threshold),
        by=names,
        alarm=_alarms(alarm),
        label_timeout=parse_duration(label_timeout, "label_timeout"),
        max_pending=checked_size(max_pending, "max_pending", MAX_PENDING),
        max_slices=checked_size(max_slices, "max_slices", MAX_SLICES),
        default_label=_default_label(default_label, feedback, classes, positive),
        calibration=calibration,
        feedback=feedback,
        review=review,
        relabel=relabel,
        examples=0 if examples == 0 else checked_size(examples, "examples", MAX_EXAMPLES),
        shadow=_shadow(shadow, classes),
    )
    if review and review.disagreements and settings.shadow is None:
        raise ValueError("review has a share of disagreements, which needs a shadow; name one")
    for each in settings.alarms:
        if each.per_slice and not settings.by:
            kind = type(each).__name__
            raise ValueError(f"{kind}(per_slice=True) needs slices; declare them with by=")
    if counted := [window.size for window in settings.windows if window.size]:
        advice = f"use a duration such as '1d' in place of the count window {counted[0]:,}"
        if feedback is not None:
            raise ValueError(f"feedback groups predictions by when they were made, so {advice}")
        if relabel:
            raise ValueError(f"relabel must find an outcome again by its time, so {advice}")
    shape = len(classes), settings.scopes
    if refusal := settings.plan().memory_refusal(*shape, scores=False, amounts=False):
        raise ValueError(refusal)
    return settings


def checked_name(name: object, whose: str = "a monitor") -> str:
    if not isinstance(name, str) or not 0 < len(name) <= MAX_NAME_LENGTH or encodable(name) != name:
        raise ValueError(
            f"{whose}'s name must be text of 1 to {MAX_NAME_LENGTH} characters, not {shown(name)}"
        )
    return str.__str__(name)


def checked_size(value: object, name: str, limit: int) -> int:
    if not isinstance(value, Integral) or isinstance(value, bool) or not 0 < int(value) <= limit:
        raise ValueError(f"{name} must be a whole number from 1 to {limit:,}, not {shown(value)}")
    return int(value)


def parse_window(window: object) -> Window:
    """A window as it may be given, or its label."""
    if isinstance(window, str) and window == ALL_TIME.label:
        return ALL_TIME
    if isinstance(window, str) and re.fullmatch("last_[0-9]{1,12}", window):
        window = int(window.removeprefix("last_"))
    if isinstance(window, str):
        return Window(
            window, span=parse_duration(window, "a window that is not an int, like 1000,")
        )
    if isinstance(window, timedelta):
        span = parse_duration(window, "a window")
        return Window(f"{span:f}".rstrip("0").rstrip(".") + "s", span=span)
    size = checked_size(window, "a window that is not a duration", MAX_WINDOW_SIZE)
    return Window(f"last_{size}", size=size)


def class_names(classes: tuple[Hashable, ...]) -> tuple[str, ...]:
    """Each class as a label's value. Reprs tell apart classes such as 1 and "1"."""
    for spell in (str, repr):
        names = tuple(encodable(spell(value)) for value in classes)
        if len(set(names)) == len(names):
            return names
    raise ValueError(f"the classes {shown(classes)} must print differently from one another")


def _classes(classes: Iterable[Hashable]) -> tuple[Hashable, ...]:
    if is_single(classes) or isinstance(classes, set | frozenset):
        raise ValueError(f"classes must be a list or tuple, in order, not {shown(classes)}")
    values = tuple(
        value.item() if isinstance(value, np.number | np.bool_ | np.str_) else value
        for value, _ in zip(classes, range(MAX_CLASSES + 1), strict=False)
    )
    if not 2 <= len(values) <= MAX_CLASSES:
        raise ValueError(f"expected from 2 to {MAX_CLASSES:,} classes, but got {shown(values)}")
    if not all(isinstance(value, Hashable) and not is_missing(value) for value in values):
        raise ValueError(f"classes must be hashable, and not None or NaN; got {shown(values)}")
    if len(set(values)) < len(values):
        raise ValueError(f"the classes {shown(values)} repeat (True, 1 and 1.0 are one class)")
    return values


def _declared(value: Hashable, name: str, classes: tuple[Hashable, ...]) -> Hashable:
    if value is None:
        return None
    if not isinstance(value, Hashable) or value not in set(classes):
        raise ValueError(f"{name} is {shown(value)}, not one of the classes {shown(classes)}")
    return {each: each for each in classes}[value]


def _positive(positive: Hashable, classes: tuple[Hashable, ...]) -> Hashable:
    if positive is None and len(classes) == 2:
        if set(classes) != {0, 1}:
            raise ValueError(f"name the positive one of the classes {classes!r} with positive=")
        positive = 1
    return _declared(positive, "positive", classes)


def _default_label(
    label: Hashable, feedback: Kind | None, classes: tuple[Hashable, ...], positive: Hashable
) -> Hashable:
    label = _declared(label, "default_label", classes)
    if feedback == "sampled" and label is not None:
        raise ValueError(
            "with feedback='sampled', a prediction without a label was not reviewed, so it has no "
            "default_label; if silence does mean a label, use feedback='reported'"
        )
    if feedback == "reported" and label is None:
        if len(classes) > 2:
            raise ValueError(
                "with feedback='reported' and more than two classes, name the class that silence "
                "means with default_label="
            )
        return classes[1 - classes.index(positive)]
    return label


def _shadow(name: object, classes: tuple[Hashable, ...]) -> str | None:
    if name is None:
        return None
    if len(classes) > 2:
        raise ValueError(f"shadow needs two classes, but this monitor has {len(classes)}")
    return checked_name(name, "a shadow")


def _alarms(alarm: Any) -> AlarmSettings | tuple[AlarmSettings, ...] | None:
    if alarm is None or isinstance(alarm, AlarmSettings):
        return alarm
    is_list = isinstance(alarm, list | tuple)
    if not (is_list and all(isinstance(each, AlarmSettings) for each in alarm)):
        raise ValueError(
            f"alarm must be a RecallDrop(...), or a list of alarms, not {shown(alarm)}"
        )
    if len({each.figure for each in alarm}) < len(alarm):
        raise ValueError(f"alarm may hold one alarm of each kind, but it is {shown(alarm)}")
    return tuple(alarm) or None


def _windows(windows: Any) -> tuple[Window, ...]:
    parsed: dict[Window, None] = {}
    for window in [windows] if is_single(windows) else windows:
        parsed[parse_window(window)] = None
        parsed.pop(ALL_TIME, None)
        if len(parsed) > MAX_WINDOWS:
            raise ValueError(f"a monitor may have at most {MAX_WINDOWS} windows")
    return tuple(parsed)


def _costs(
    costs: Costs | CostTable | None, classes: tuple[Hashable, ...], positive: Hashable
) -> Costs | CostTable | None:
    if costs is None or (isinstance(costs, Costs) and positive is not None):
        return costs
    if not isinstance(costs, Mapping):
        raise ValueError(
            "costs must map (truth, prediction) to a cost or, with a positive class, be a "
            f"Costs(...); got {shown(costs)}"
        )
    table = {}
    for pair, cost in costs.items():
        if not (isinstance(pair, tuple) and len(pair) == 2 and set(pair) <= set(classes)):
            raise ValueError(
                f"the keys of costs must be (truth, prediction) pairs from {shown(classes)}, "
                f"not {shown(pair)}; for two classes, Costs(fp=..., fn=...) is simpler"
            )
        table[pair] = checked_cost(cost, repr(pair))
    if len(classes) > 2:
        return table
    negative = classes[1 - classes.index(positive)]
    return Costs(
        tp=table.get((positive, positive), 0),
        fp=table.get((negative, positive), 0),
        fn=table.get((positive, negative), 0),
        tn=table.get((negative, negative), 0),
    )


def _slice_names(by: Any) -> tuple[str, ...]:
    names = (by,) if is_single(by) else tuple(islice(by, MAX_SLICE_NAMES + 1))
    for name in names:
        if not isinstance(name, str) or not re.fullmatch(SLICE_NAME, name):
            raise ValueError(
                f"the slice name {shown(name)} is not a Prometheus label name: use up to 100 "
                "letters, digits and underscores, starting with a letter"
            )
        if name in RESERVED_LABELS | OUTCOME_COLUMNS:
            taken = ", ".join(sorted(RESERVED_LABELS | OUTCOME_COLUMNS))
            raise ValueError(f"the slice name {name!r} clashes with one of our labels: {taken}")
    if len(set(names)) < len(names) or len(names) > MAX_SLICE_NAMES:
        raise ValueError(f"by must be at most {MAX_SLICE_NAMES} distinct names, not {shown(names)}")
    return names
