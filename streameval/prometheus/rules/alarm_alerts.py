"""Alerts that pass on a monitor's own alarms, for the whole of its traffic and for its slices."""

from collections.abc import Callable
from dataclasses import dataclass

from streameval.durations import format_duration
from streameval.prometheus import names
from streameval.prometheus.fleet import PROCESS, STORELESS
from streameval.prometheus.names import Metric
from streameval.prometheus.promql import Query, call, over, select
from streameval.prometheus.rules import pooled
from streameval.prometheus.rules.group import RuleGroup, recorded
from streameval.prometheus.rules.holding import Condition, class_merger
from streameval.prometheus.rules.templates import (
    CLASS,
    FOUND_AS_COUNT,
    FOUND_AS_PERCENTAGE,
    FOUND_AS_TIME,
    FOUND_CAUSE,
    FOUND_WINDOW,
    MODEL,
    VALUE_AS_COUNT,
    choose,
    each_class,
    labels_other_than,
    lookup,
)

_FEW_SLICES = 5
_KINDS = {"worse": "which got worse", "mix": "which was always hard and has grown"}


@dataclass(frozen=True, slots=True)
class AlarmKind:
    """A kind of alarm. `record_details` gives what its alerts add, for the whole and a slice."""

    figure: str
    severity: str
    record_details: Callable[[RuleGroup], tuple[str, str]]

    @property
    def words(self) -> str:
        return self.figure.replace("_", " ")

    @property
    def metrics(self) -> names.AlarmMetrics:
        return names.ALARMS[self.figure]


def _recall_details(group: RuleGroup) -> tuple[str, str]:
    pooled.record_recall(group)
    fleet, cause = group.fleet, recorded(names.RECALL_ALARM_CAUSE, "top")
    causes = fleet.by(*names.RECALL_ALARM_CAUSE.labels).sum(fleet.gauge(names.RECALL_ALARM_CAUSE))
    group.record(cause, fleet.by("class").aggregate("topk", 1, causes))
    leading = lookup(
        cause,
        f" The leading cause is {FOUND_CAUSE}, {choose('.Labels.kind', _KINDS)}."
        f" Its excess misses: {FOUND_AS_COUNT}.",
    )
    return leading + _in_each_window(names.RECALL), _in_each_window(names.RECALL, "slice")


def _precision_details(group: RuleGroup) -> tuple[str, str]:
    pooled.record_precision(group)
    return _in_each_window(names.PRECISION), ""


def _positive_rate_details(group: RuleGroup) -> tuple[str, str]:
    text = f" The rate in the last {group.settings.period} is {FOUND_AS_PERCENTAGE}."
    return lookup(pooled.record_positive_rate(group), text), ""


def _in_each_window(figure: Metric, level: str = "model") -> str:
    text = f" {figure.stem.capitalize()} in window {FOUND_WINDOW} is {FOUND_AS_PERCENTAGE}."
    return lookup(recorded(figure, "ratio", level), text)


ALARMS = (
    AlarmKind("recall", "critical", _recall_details),
    AlarmKind("precision", "critical", _precision_details),
    # A real fall in prevalence looks the same.
    AlarmKind("positive_rate", "warning", _positive_rate_details),
)


def add_alarm_alerts(group: RuleGroup, alarm: AlarmKind) -> None:
    fleet, models, period = group.fleet, group.fleet.model_labels, group.settings.period
    details, slice_details = alarm.record_details(group)
    whole, slices = _Level(group, alarm, "model"), _Level(group, alarm, "slice")
    whole.record()
    slices.record()
    gauge = alarm.metrics.is_open
    merged = class_merger(group, recorded(gauge, "classes"), fleet.gauge(gauge))

    def was_brief(level: _Level) -> Query:
        return merged(level.opened).unless(merged(level.was_open))

    whole.alert(merged(whole.is_open), was_brief(whole), details)

    held_back = _hold_slices_back(whole, slices)
    explained = whole.was_open.or_(whole.opened).or_(over("max_over_time", held_back, period))
    slices.alert(
        # vmalert and Thanos show a rule only the last round's records, so `held_back` comes late.
        merged(slices.is_open).unless(held_back.or_(whole.is_open), on=models),
        was_brief(slices).unless(explained, on=models),
        slice_details,
    )


def _hold_slices_back(whole: "_Level", slices: "_Level") -> Query:
    """The models whose open slices belong to an outage of the whole, and how many those are.

    Slices see fewer events, so they recover later than the whole. Their alerts wait for as long as
    many are open and their number keeps falling.
    """
    group, models = whole.group, whole.group.fleet.model_labels
    name = recorded(whole.alarm.metrics.is_open, "slices_held_back")
    held_back = group.fleet.select(name)
    count = group.fleet.by().aggregate("count", slices.is_open)
    falling = (count < over("max_over_time", held_back, group.settings.period)).and_(held_back)
    whole_lately = whole.was_open.or_(whole.opened)
    recovering = (count > _FEW_SLICES).and_(whole_lately.or_(falling), on=models)
    return group.record(name, count.and_(whole.is_open, on=models).or_(recovering))


class _Level:
    """The rules for one kind of alarm, at the level of the `model` or of each `slice`."""

    def __init__(self, group: RuleGroup, alarm: AlarmKind, level: str) -> None:
        self.group, self.alarm, self._level = group, alarm, level
        self._is_slice = level == "slice"
        self._alarms = group.slices if self._is_slice else group.fleet.by("class")
        metrics = alarm.metrics
        self._open = recorded(metrics.is_open, "open", level)
        self._openings = recorded(metrics.openings, f"increase{group.settings.period}", level)
        self._reference = recorded(metrics.reference, "avg", level)
        self._since = recorded(metrics.since, "start", level)
        self.is_open = group.fleet.select(self._open)
        self.was_open = over("max_over_time", self.is_open, group.settings.period)
        self.opened = group.fleet.select(self._openings) > 0

    def record(self) -> None:
        group, alarms, metrics = self.group, self._alarms, self.alarm.metrics
        # Openings first: a scrape that lands between the rules must not look like a brief drop.
        rises = group.fleet.increase(self._name(metrics.openings), alarms, group.settings.period)
        group.record(self._openings, alarms.sum(rises))
        state = self._gauge(metrics.is_open)
        anywhere = alarms.max(self._open_until_heard_from().or_(state))
        Condition(group, self._open).while_true(anywhere.equals(1))
        group.record(self._reference, alarms.aggregate("avg", self._gauge(metrics.reference)))
        # A replica whose alarm is closed still exports the start of its last fall.
        since = self._gauge(metrics.since)
        start = alarms.aggregate("min", since.and_(state.equals(1))).or_(alarms.max(since))
        group.record(self._since, call("floor", start))

    def alert(self, is_open: Query, was_brief: Query, details: str) -> None:
        group, words = self.group, self.alarm.words
        name = f"{words.title().replace(' ', '')}Drop"
        subject, severity = f"{words.capitalize()} of {MODEL}", self.alarm.severity
        if self._is_slice:
            name, severity = f"Slice{name}", "warning"
            subject += " on slice" + labels_other_than([*group.fleet.model_labels, "class"])
        figures = (
            lookup(self._reference, f" It expects {FOUND_AS_PERCENTAGE}.")
            + lookup(self._since, f" The fall began at about {FOUND_AS_TIME}.")
            + details
        )
        group.alert(
            f"Streameval{name}",
            is_open,
            at_once=True,  # the alarm has already weighed the evidence
            severity=severity,
            summary=f"{subject} has dropped",
            description=each_class(
                self._open, f"The {words} alarm for class {CLASS} is open.{figures}"
            ),
        )
        group.alert(
            f"Streameval{name}Brief",
            was_brief,
            at_once=True,
            severity=severity,
            summary=f"{subject} dropped and recovered",
            description=each_class(
                self._openings,
                f"The {words} alarm for class {CLASS} opened and closed between scrapes. "
                f"Openings in the last {group.settings.period}: {VALUE_AS_COUNT}.{figures}",
                only=" > 0",
            ),
        )

    def _open_until_heard_from(self) -> Query:
        """Holds a store-less replica's alarm while its scrapes fail: none can speak for it."""
        group, fleet, gauge = self.group, self.group.fleet, self.alarm.metrics.is_open
        name = recorded(gauge, "open", f"instance_{self._level}")
        memory = format_duration(group.settings.forget_after)
        remembered = over("last_over_time", fleet.select(names.STORE_UP.name), memory)
        failing = remembered.and_(select("up").equals(0), on=("job", "instance"))
        is_open = fleet.select(self._name(gauge), STORELESS).equals(1)
        return group.record(name, is_open.or_(fleet.select(name).and_(failing, on=PROCESS)))

    def _name(self, metric: Metric) -> str:
        return metric.slice_name if self._is_slice else metric.name

    def _gauge(self, metric: Metric) -> Query:
        fleet = self.group.fleet
        return fleet.slice_gauge(metric, self._alarms) if self._is_slice else fleet.gauge(metric)
