"""Alerts that say the ground truth is not getting through, so the figures are going stale."""

import math

from streameval.durations import format_duration
from streameval.prometheus import names
from streameval.prometheus.figures import Share
from streameval.prometheus.names import Metric
from streameval.prometheus.promql import Query, call, equal, one_of, over
from streameval.prometheus.rules.group import RuleGroup, recorded
from streameval.prometheus.rules.holding import Condition
from streameval.prometheus.rules.templates import (
    FOUND_AS_COUNT,
    MODEL,
    REASON,
    VALUE_AS_COUNT,
    VALUE_AS_DURATION,
    VALUE_AS_PERCENTAGE,
    choose,
    lookup,
    percentage,
)

_UNMATCHED = one_of("result", "expired", "evicted")
_WARNINGS = {
    "uneven_by_class": "Some predicted classes get labels over twice as often as others, which "
    'biases recall. Set feedback="sampled" or feedback="reported".',
    "uneven_by_score": 'Review follows the score, in a way that feedback="sampled" cannot '
    "correct. Let the monitor choose what to review, with review=.",
    "all_labelled": 'Every prediction has a label. With feedback="sampled", the unreviewed '
    "predictions must be recorded too.",
    "no_hits": 'No flagged positive has been reported. With feedback="reported", those must get '
    "labels too.",
    "unreviewed": "Most of the predictions that were drawn for review are getting no label.",
    "unaudited": "A slice of flagged predictions has neither ids nor labels, so the figures are "
    "unknown. Audit a random sample of it.",
    "unconfirmed_top": "The highest scores are seldom confirmed. If they are blocked, recall and "
    "precision are far too low. Give them a slice of their own, and audit a random sample.",
    "reports_stalled": "Reports that were due have not come. Check their feed.",
    "report_speed": "Misses are reported faster or more slowly than they were, which moves recall "
    "until the new delays are learnt.",
    "possible_fall": "More misses are reported than the hits allow for. Either recall has fallen, "
    "as in an attack that the model does not see, or reports are coming faster.",
}


def add_label_alerts(group: RuleGroup) -> None:
    _labels_stopped(group)
    _few_labels_match(group)
    _join_full(group)
    _label_warning(group)


def _labels_stopped(group: RuleGroup) -> None:
    fleet, settings, models = group.fleet, group.settings, group.fleet.model_labels
    name = recorded(names.LAST_LABEL, "arrival")
    arrival = group.record(name, _last_arrival(group, name).and_(group.remembered, on=models))
    feedback = Condition(group, "model:streameval_feedback:on")
    feedback.while_true(fleet.by().aggregate("group", fleet.gauge(names.WINDOW_PREDICTIONS)))
    silence = call("floor", call("time") - arrival)
    limit = lookup(
        feedback.name,
        format_duration(settings.feedback_silence),
        otherwise=format_duration(settings.label_silence),
    )
    group.alert(
        "StreamevalLabelsStopped",
        (silence > settings.label_silence)
        .unless(feedback.held)
        .or_(silence > settings.feedback_silence),
        at_once=True,  # the silence is the wait
        severity="warning",
        summary=f"{MODEL} is getting no labels",
        description=f"No label has come for {VALUE_AS_DURATION}, and the limit is {limit}. "
        "A drop in recall would go unseen.",
    )


def _last_arrival(group: RuleGroup, name: str) -> Query:
    """When a label last came. Its own timestamp may be backdated, so rising counters count too."""
    fleet, settings = group.fleet, group.settings
    model, now = fleet.by(), call("time")
    lately = min(settings.max_gap, math.ceil(settings.label_silence / 2))

    def rising(counter: Metric, *matchers: str) -> Query:
        selector = fleet.select(counter.name, *matchers)
        return model.max(over("increase", selector, format_duration(lately))) > 0

    # With a default label, predictions that time out become outcomes although no label came.
    from_updates = rising(names.OUTCOMES).unless(rising(names.PREDICTION_RESULTS, _UNMATCHED))
    arriving = rising(names.LABEL_RESULTS, one_of("result", "matched", "duplicate", "corrected"))
    before = over("last_over_time", fleet.select(name), format_duration(settings.forget_after))
    stamped = fleet.select(names.LAST_LABEL.name)
    in_use = model.max((fleet.select(names.PREDICTIONS.name) > 0).or_(stamped))
    so_far = before.or_(in_use * 0 + now)  # the clock starts when the monitor is first seen in use
    counted = arriving.or_(from_updates) * 0 + now - lately
    return model.max((counted > so_far).or_(so_far).or_(stamped <= now))


def _few_labels_match(group: RuleGroup) -> None:
    fleet, period, floor = group.fleet, group.settings.period, group.settings.min_match_rate
    waiting = group.record(
        recorded(names.PENDING_LABELS, "sum"), fleet.by().sum(fleet.gauge(names.PENDING_LABELS))
    )
    matched = group.record(
        f"model:streameval_labels_matched:increase{period}",
        group.increase(names.LABEL_RESULTS, equal("result", "matched")),
    )
    # A label with a wrong id takes days to expire, but it joins the waiting ones at once.
    unmatched = group.increase(names.LABEL_RESULTS, _UNMATCHED) + over("delta", waiting, period)
    # Under `review`, those are mostly complaints about predictions that were not drawn.
    unmatched = unmatched.unless(fleet.by().max(fleet.gauge(names.REVIEW_SHARE))).or_(matched * 0)
    name = f"model:streameval_labels:increase{period}"
    labels = group.record(name, matched + call("clamp_min", unmatched, 0))
    condition = Condition(group, "model:streameval_labels_matched:under_floor")
    group.alert(
        "StreamevalFewLabelsMatch",
        condition.while_under(Share(matched, labels).estimate, floor),
        severity="warning",
        summary=f"Few labels of {MODEL} find their prediction",
        description=f"{VALUE_AS_PERCENTAGE} of labels matched a prediction, and the floor is "
        f"{percentage(floor)}." + lookup(name, f" Labels in the last {period}: {FOUND_AS_COUNT}."),
    )


def _join_full(group: RuleGroup) -> None:
    evicted = equal("result", "evicted")
    evictions = group.increase(names.PREDICTION_RESULTS, evicted) + group.increase(
        names.LABEL_RESULTS, evicted
    )
    condition = Condition(group, "model:streameval_evictions:rising")
    group.alert(
        "StreamevalJoinFull",
        condition.while_true(evictions > 0),
        severity="warning",
        summary=f"{MODEL} is dropping predictions or labels that wait for a match",
        description=f"More than max_pending are waiting. Evicted in {group.settings.period}: "
        f"{VALUE_AS_COUNT}.",
    )


def _label_warning(group: RuleGroup) -> None:
    warnings = group.fleet.by("reason").max(group.fleet.gauge(names.LABEL_WARNING))
    condition = Condition(group, recorded(names.LABEL_WARNING, "max"))
    group.alert(
        "StreamevalLabelWarning",
        condition.while_true(warnings.equals(1)),
        severity="warning",
        summary=f"The labels of {MODEL} make its figures doubtful: {REASON}",
        description=choose("$labels.reason", _WARNINGS),
    )
