"""The Prometheus rule file: recording rules that pool replicas, and the alerts on them."""

import re
from collections.abc import Iterable, Mapping
from datetime import timedelta
from hashlib import sha256
from typing import Any, Literal

import yaml

from streameval.durations import format_duration
from streameval.feedback.warnings import FEEDBACK_SILENCE, LABEL_SILENCE
from streameval.prometheus import checks
from streameval.prometheus.rules.alarm_alerts import ALARMS, add_alarm_alerts
from streameval.prometheus.rules.group import RuleGroup, RuleSettings
from streameval.prometheus.rules.label_alerts import add_label_alerts
from streameval.prometheus.rules.model_alerts import add_abstention_alert, add_recall_floor
from streameval.prometheus.rules.monitor_alerts import add_monitor_alerts
from streameval.prometheus.rules.pooled import record_figures

_NO_WAIT = ("0", "0s", "0m", timedelta(0))
_HEADER = "# Written by `streameval rules`. Later rules read earlier ones: keep their order.\n"


def alert_rules(
    *,
    model: str | None = None,
    job: str | None = None,
    min_recall: float | None = None,
    window: int | str | None = None,
    confidence: float = 0.99,
    max_abstention_rate: float = 0.05,
    min_match_rate: float = 0.5,
    label_silence: str | timedelta | None = None,
    wait: str | timedelta = "5m",
    period: str | timedelta = "15m",
    max_gap: str | timedelta = "5m",
    forget_after: str | timedelta = "1d",
    interval: str | timedelta = "15s",
    group_by: Iterable[str] = (),
    replica_labels: Iterable[str] = (),
    labels: Mapping[str, str] | None = None,
    runbook_url: str | None = None,
    format: Literal["prometheus", "prometheusrule"] = "prometheus",
) -> str:
    """A Prometheus rule file, as YAML. A bad setting raises `ValueError`.

    Args:
        model: Watch only the monitor with this name. By default, every monitor.
        job: Watch only this scrape job.
        min_recall: Alert when recall is under this floor. By default there is no floor.
        window: The `window` label that the floor applies to. By default each rolling window,
            or `all` for a monitor that has no other.
        confidence: How sure it must be that recall, abstentions or matches are past their limit.
        max_abstention_rate: The share of calls on which the model may abstain.
        min_match_rate: The share of labels that must find their prediction.
        label_silence: How long labels may stay away. By default an hour, or three days for a
            monitor with `feedback`, whose labels are sparse and may pause for a weekend.
        wait: How long a condition must last before it alerts. An open alarm does not wait.
        period: The span over which abstentions, matches, errors and openings are counted.
        max_gap: How long a replica that misses scrapes keeps its last values.
        forget_after: How long a vanished monitor keeps its alerts.
        interval: How often the rules are evaluated; at most 2 minutes.
        group_by: Target labels whose values are separate deployments, such as `namespace`.
        replica_labels: Target labels that differ between replicas, besides `instance` and
            Kubernetes's pod labels. Slices are pooled across them.
        labels: Labels to put on every alert, for routing.
        runbook_url: Where you publish docs/runbook.md. Alerts then link to their section.
        format: `prometheusrule` wraps the rules in a resource for the Prometheus Operator.

    >>> "StreamevalRecallLow" in alert_rules(model="fraud", min_recall=0.8)
    True
    """
    if format not in ("prometheus", "prometheusrule"):
        raise ValueError(f"format must be 'prometheus' or 'prometheusrule', not {format!r}")
    labels = dict(labels or {})
    silence = LABEL_SILENCE if label_silence is None else label_silence
    feedback_silence = FEEDBACK_SILENCE if label_silence is None else label_silence
    settings = RuleSettings(
        model=checks.optional_text("model", model),
        job=checks.optional_text("job", job),
        min_recall=None if min_recall is None else checks.fraction("min_recall", min_recall),
        window=checks.optional_text("window", _window_label(window)),
        confidence=checks.fraction("confidence", confidence),
        max_abstention_rate=checks.fraction("max_abstention_rate", max_abstention_rate),
        min_match_rate=checks.fraction("min_match_rate", min_match_rate),
        label_silence=checks.seconds("label_silence", silence),
        feedback_silence=checks.seconds("label_silence", feedback_silence),
        wait=0 if wait in _NO_WAIT else checks.seconds("wait", wait),
        period=format_duration(checks.seconds("period", period)),
        max_gap=checks.seconds("max_gap", max_gap),
        forget_after=checks.seconds("forget_after", forget_after),
        interval=checks.seconds("interval", interval),
        group_by=checks.label_names("group_by", group_by),
        replica_labels=checks.label_names("replica_labels", replica_labels),
        labels={
            label: checks.text(f"the label {label}", labels[label])
            for label in checks.label_names("labels", labels)
        },
        runbook_url=checks.optional_text("runbook_url", runbook_url),
    )
    every = format_duration(settings.interval)
    groups = [{"name": g.name, "interval": every, "rules": g.rules} for g in _groups(settings)]
    document: dict[str, Any] = {"groups": groups}
    if format == "prometheusrule":
        document = {
            "apiVersion": "monitoring.coreos.com/v1",
            "kind": "PrometheusRule",
            "metadata": {"name": _resource_name(settings)},
            "spec": document,
        }
    return _HEADER + yaml.dump(document, Dumper=_Dumper, sort_keys=False, width=100)


def _groups(settings: RuleSettings) -> list[RuleGroup]:
    """The groups. None may have over 20 rules, the default limit of Mimir and Azure Monitor."""
    alarms = []
    for alarm in ALARMS:
        alarms.append(RuleGroup(f"{alarm.words} alarm", settings))
        add_alarm_alerts(alarms[-1], alarm)
    figures, traffic, monitor = (RuleGroup(t, settings) for t in ("figures", "traffic", "monitor"))
    recall = record_figures(figures)
    if settings.min_recall is not None:
        add_recall_floor(figures, recall, settings.min_recall)
    add_abstention_alert(traffic)
    add_label_alerts(traffic)
    add_monitor_alerts(monitor)
    return [*alarms, figures, traffic, monitor]


def _resource_name(settings: RuleSettings) -> str:
    """A name that Kubernetes takes, and that differs for each job and model."""
    chosen = (settings.job, settings.model)
    if not any(chosen):
        return "streameval"
    words = re.findall("[a-z0-9]+", " ".join(filter(None, chosen)).lower()[:40])
    return "-".join(["streameval", *words, sha256(repr(chosen).encode()).hexdigest()[:8]])


class _Dumper(yaml.SafeDumper):
    """Writes a query of several lines as a block, so that it can be read."""

    def represent_scalar(self, tag: str, value: str, style: str | None = None) -> yaml.ScalarNode:
        return super().represent_scalar(tag, value, "|" if "\n" in value else style)


def _window_label(window: int | str | None) -> str | None:
    """The `window` label. A count may be given as it is to a monitor."""
    return f"last_{window}" if isinstance(window, int) or str(window).isdecimal() else window
