"""Alerts on limits that the user has set: the recall floor, and the share of abstentions."""

from streameval.prometheus import names
from streameval.prometheus.figures import Share, ShareQuery
from streameval.prometheus.promql import Query, equal, unequal
from streameval.prometheus.rules.group import RuleGroup, recorded
from streameval.prometheus.rules.holding import Condition, class_merger
from streameval.prometheus.rules.pooled import POSITIVES
from streameval.prometheus.rules.templates import (
    CLASS,
    FOUND_AS_COUNT,
    MODEL,
    VALUE_AS_PERCENTAGE,
    WINDOW,
    each_class,
    literal,
    lookup,
    percentage,
)


def add_recall_floor(group: RuleGroup, recall: ShareQuery, floor: float) -> None:
    fleet, settings = group.fleet, group.settings
    judged = _judged_windows(group)
    merged = class_merger(group, recorded(names.RECALL, "classes"), fleet.select(POSITIVES))
    condition = Condition(group, recorded(names.RECALL, "under_floor"))
    gone = condition.held.and_(group.readable, on=fleet.model_labels).unless(judged)
    under = condition.while_under(
        ShareQuery(recall.value.and_(judged), recall.size), floor, gone=gone
    )
    group.alert(
        "StreamevalRecallLow",
        merged(under),
        severity="critical",
        summary=f"Recall of {MODEL} is under {percentage(floor)}",
        description=each_class(
            condition.name,
            f"Recall of class {CLASS} in window {WINDOW} fell under {percentage(floor)} with "
            f"{percentage(settings.confidence)} confidence, and was last {VALUE_AS_PERCENTAGE}."
            + lookup(POSITIVES, f" Actual positives in the window: {FOUND_AS_COUNT}."),
        ),
    )
    if settings.window is not None:
        group.alert(
            "StreamevalWindowNotFound",
            fleet.by().max(fleet.select(POSITIVES)).unless(judged, on=fleet.model_labels),
            severity="warning",
            summary=f"The recall floor of {MODEL} is not being checked",
            description=f"The monitor has no window {literal(settings.window)}.",
        )


def _judged_windows(group: RuleGroup) -> Query:
    """The windows that the floor applies to. All time is slow to move, and so the last resort."""
    fleet = group.fleet
    if group.settings.window is not None:
        return fleet.select(POSITIVES, equal("window", group.settings.window))
    rolling = fleet.select(POSITIVES, unequal("window", "all"))
    return rolling.or_(fleet.select(POSITIVES), on=fleet.model_labels)


def add_abstention_alert(group: RuleGroup) -> None:
    period, limit = group.settings.period, group.settings.max_abstention_rate
    abstentions = group.record(
        recorded(names.ABSTENTIONS, f"increase{period}"), group.increase(names.ABSTENTIONS)
    )
    name = f"model:streameval_calls:increase{period}"
    calls = group.record(name, group.increase(names.PREDICTIONS) + abstentions)
    condition = Condition(group, recorded(names.ABSTENTIONS, "over_limit"))
    group.alert(
        "StreamevalAbstainingOften",
        condition.while_over(Share(abstentions, calls).estimate, limit),
        severity="warning",
        summary=f"{MODEL} often gives no prediction",
        description=f"It abstained on {VALUE_AS_PERCENTAGE} of calls, and the limit is "
        f"{percentage(limit)}. Recall does not count abstentions."
        + lookup(name, f" Calls in the last {period}: {FOUND_AS_COUNT}."),
    )
