"""Alerts that say the monitoring itself is at fault."""

from functools import reduce

from streameval.durations import format_duration
from streameval.errors import Reason
from streameval.prometheus import names
from streameval.prometheus.fleet import PROCESS
from streameval.prometheus.promql import (
    Query,
    by,
    call,
    equal,
    one_of,
    over,
    select,
    set_label,
    unequal,
)
from streameval.prometheus.rules.group import LAST_SEEN, RuleGroup, recorded
from streameval.prometheus.rules.holding import Condition
from streameval.prometheus.rules.templates import (
    FOUND_AS_COUNT,
    MODEL,
    REASON,
    TARGET_LABEL,
    VALUE_AS_COUNT,
    VALUE_AS_DURATION,
    literal,
    lookup,
)

_LOSSES = (Reason.INVALID_EVENT, Reason.WRAPPER_FAULT, Reason.BUFFER_OVERFLOW, Reason.STATE_LOST)
_FAULTS = (Reason.CALLBACK_FAULT, Reason.ALARM_FAULT, Reason.NOTIFY_FAULT, Reason.SCRAPE_FAULT)


def add_monitor_alerts(group: RuleGroup) -> None:
    last_seen = _record_last_seen(group)
    _errors(group)
    _store_down(group)
    _vanished(group, last_seen)
    _not_found(group, last_seen)
    _label_clash(group)


def _record_last_seen(group: RuleGroup) -> Query:
    fleet, forget_after = group.fleet, group.settings.forget_after
    now = fleet.by().max(call("timestamp", fleet.select(names.STORE_UP.name)))
    before = over("last_over_time", fleet.select(LAST_SEEN), format_duration(forget_after))
    return group.record(LAST_SEEN, now.or_(before > call("time") - forget_after))


def _errors(group: RuleGroup) -> None:
    fleet = group.fleet
    reasons = one_of("reason", *_LOSSES, *_FAULTS, Reason.CLOCK_SKEW)
    errors = fleet.by("reason").sum(fleet.new_errors(group.settings.period, reasons))
    condition = Condition(group, recorded(names.ERRORS, "rising"))
    condition.while_true(errors > 0, evidence=fleet.select(names.ERRORS.name))
    description = f"Errors with reason {REASON} in {group.settings.period}: {VALUE_AS_COUNT}."
    group.alert(
        "StreamevalEventsDropped",
        fleet.select(condition.name, one_of("reason", *_LOSSES)),
        severity="warning",
        summary=f"The monitor of {MODEL} is losing events",
        description=f"{description} The figures leave those events out.",
    )
    group.alert(
        "StreamevalMonitorFault",
        fleet.select(condition.name, one_of("reason", *_FAULTS)),
        severity="warning",
        summary=f"The monitor of {MODEL} has a fault",
        description=f"{description} The application's log has the cause.",
    )
    group.alert(
        "StreamevalClockSkew",
        fleet.select(condition.name, equal("reason", Reason.CLOCK_SKEW)),
        severity="warning",
        summary=f"A host of {MODEL} has a wrong clock",
        description="Its time differs from the store's. That host's log says by how much.",
    )


def _store_down(group: RuleGroup) -> None:
    fleet = group.fleet
    up = fleet.select(names.STORE_UP.name)
    # Matched by process, as `store` changes when a process first reaches its store.
    latest = up.or_(over("last_over_time", up, format_duration(group.settings.max_gap)), on=PROCESS)
    buffered = recorded(names.BUFFERED_EVENTS, "sum")
    group.record(buffered, fleet.by().sum(fleet.select(names.BUFFERED_EVENTS.name)))
    condition = Condition(group, recorded(names.STORE_UP, "replicas_down"))
    group.alert(
        "StreamevalStoreDown",
        condition.while_true(fleet.by().aggregate("count", latest.equals(0)), evidence=up),
        severity="warning",
        summary=f"The monitor of {MODEL} cannot use its store",
        description=f"Replicas cut off: {VALUE_AS_COUNT}."
        + lookup(buffered, f" Events waiting to be written: {FOUND_AS_COUNT}."),
    )


def _vanished(group: RuleGroup, last_seen: Query) -> None:
    fleet = group.fleet
    absence = call("floor", call("time") - last_seen)
    group.alert(
        "StreamevalMonitorVanished",
        absence.unless(fleet.select(names.STORE_UP.name), on=fleet.model_labels),
        severity="warning",
        summary=f"The monitor of {MODEL} has vanished",
        description=f"No replica has exported it for {VALUE_AS_DURATION}.",
    )


def _not_found(group: RuleGroup, last_seen: Query) -> None:
    """Alerts when the rules match no monitor, as with a mistyped name."""
    sought = literal(str(group.fleet.select(names.STORE_UP.name)))
    group.alert(
        "StreamevalMonitorNotFound",
        call("absent", last_seen),
        severity="warning",
        summary="The streameval rules have no monitor to watch",
        description=f"Prometheus has no series {sought}.",
    )


def _label_clash(group: RuleGroup) -> None:
    """Alerts when a target has a label of the same name as ours, so that ours is renamed."""
    settings = group.settings
    job = [equal("job", settings.job)] if settings.job else []
    model = (
        equal("exported_model", settings.model) if settings.model else unequal("exported_model", "")
    )
    clashes = {"model": select(names.STORE_UP.name, *job, model)}
    # A target's `store` makes replicas look shared even if there is none of ours to rename.
    clashes["store"] = select("up", unequal("store", "")).and_(
        group.fleet.select(names.STORE_UP.name), on=("job", "instance", "store")
    )
    for metric in (names.WINDOW_OUTCOMES, *names.METRICS):
        for label in metric.labels:
            renamed = group.fleet.select(metric.name, unequal(f"exported_{label}", ""))
            clashes.setdefault(label, renamed)
    jobs = by("job", *settings.group_by)
    found = (
        set_label(jobs.aggregate("group", series), "target_label", label)
        for label, series in clashes.items()
    )
    group.alert(
        "StreamevalTargetLabelClash",
        reduce(Query.or_, found),
        severity="warning",
        summary=f"A target label hides the {TARGET_LABEL} label of streameval",
        description="Series that should be apart are merged, so figures may be wrong and alerts "
        f"silent. Drop or rename the target label {TARGET_LABEL}, or set honor_labels: true.",
    )
