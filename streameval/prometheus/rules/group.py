"""A rule group under construction.

Prometheus evaluates a group's rules in the order they are added, but groups in any order. So a rule
reads only what is exported and what its own group records. `RuleGroup.remembered` is the exception.
"""

from collections.abc import Mapping
from dataclasses import dataclass

from streameval.durations import format_duration
from streameval.prometheus import names
from streameval.prometheus.fleet import REACHED, REPLICA_LABELS, Fleet
from streameval.prometheus.names import Metric
from streameval.prometheus.promql import Query, call, equal, over, without
from streameval.prometheus.rules.templates import literal, with_added_labels

Rule = dict[str, str | dict[str, str]]

LAST_SEEN = "model:streameval_last_seen_timestamp_seconds:max"
# A held condition reads its own last result, which a server forgets after five minutes.
MAX_INTERVAL = 120


@dataclass(frozen=True, slots=True, kw_only=True)
class RuleSettings:
    """The checked settings of one rule file. `alert_rules` says what each means."""

    model: str | None
    job: str | None
    min_recall: float | None
    window: str | None
    confidence: float
    max_abstention_rate: float
    min_match_rate: float
    label_silence: int  # seconds
    feedback_silence: int  # the same, for a monitor with feedback
    wait: int  # seconds
    period: str  # as Prometheus writes it
    max_gap: int  # seconds
    forget_after: int  # seconds
    interval: int  # seconds
    group_by: tuple[str, ...]
    replica_labels: tuple[str, ...]
    labels: Mapping[str, str]
    runbook_url: str | None

    def __post_init__(self) -> None:
        if self.window is not None and self.min_recall is None:
            raise ValueError("window says where the recall floor applies, so it needs min_recall")
        if self.forget_after <= self.max_gap:
            raise ValueError("forget_after must be longer than max_gap")
        if self.interval > MAX_INTERVAL:
            raise ValueError("interval must be at most 2m, or an alert could resolve in a gap")
        for label in self.group_by:
            if label in self.replica_labels or label in self.labels:
                raise ValueError(f"{label!r} is in group_by, so not in replica_labels or labels")


def recorded(metric: Metric, operation: str, level: str = "model") -> str:
    """The name of a recorded series, in Prometheus's `level:metric:operation` form."""
    return f"{level}:{metric.name.removesuffix('_total')}:{operation}"


class RuleGroup:
    def __init__(self, topic: str, settings: RuleSettings) -> None:
        self.name = " ".join(filter(None, ["streameval", settings.job, settings.model, topic]))
        self.settings = settings
        self.rules: list[Rule] = []
        chosen = {"job": settings.job, "model": settings.model}
        self.fleet = Fleet(
            matchers=tuple(equal(label, value) for label, value in chosen.items() if value),
            model_labels=("job", *settings.group_by, "model"),
            max_gap=format_duration(settings.max_gap),
        )
        replicas = without(*REPLICA_LABELS, *settings.replica_labels, "store")
        self.slices = replicas.keeping(*settings.group_by)

    @property
    def remembered(self) -> Query:
        """Series for each model that is not yet forgotten, even if `LAST_SEEN` is a round late."""
        lately = self.fleet.select(LAST_SEEN) > call("time") - self.settings.forget_after
        return lately.or_(self.fleet.select(names.STORE_UP.name))

    @property
    def readable(self) -> Query:
        """Series for each model whose counts can be read."""
        cell = (equal("window", "all"), equal("outcome", "tp"), REACHED)
        counts = self.fleet.select(names.WINDOW_OUTCOMES.name, *cell)
        return over("last_over_time", counts, format_duration(self.settings.max_gap))

    def increase(self, counter: Metric, *matchers: str, by: tuple[str, ...] = ()) -> Query:
        """How far a counter has risen for each model in the last period."""
        series = self.fleet.by(*counter.labels)
        sources = self.fleet.increase(counter.name, series, self.settings.period, *matchers)
        return self.fleet.by(*by).sum(sources)

    def record(self, name: str, query: Query) -> Query:
        """Add a recording rule, and return the query that reads its result."""
        self.rules.append({"record": name, "expr": query.text})
        return self.fleet.select(name)

    def alert(
        self,
        name: str,
        query: Query,
        *,
        severity: str,
        summary: str,
        description: str,
        at_once: bool = False,
    ) -> None:
        """Add an alerting rule. The runbook has a section with the alert's name."""
        settings = self.settings
        added = ["severity", *settings.labels]
        annotations = {
            "summary": with_added_labels(summary, added),
            "description": with_added_labels(description, added),
        }
        annotations["runbook"] = f"docs/runbook.md#{name.lower()}"
        if settings.runbook_url:
            annotations["runbook_url"] = literal(f"{settings.runbook_url}#{name.lower()}")
        labels = {label: literal(value) for label, value in settings.labels.items()}
        waits = settings.wait > 0 and not at_once
        self.rules.append(
            {
                "alert": name,
                "expr": query.text,
                **({"for": format_duration(settings.wait)} if waits else {}),
                "labels": {"severity": severity, **labels},
                "annotations": annotations,
            }
        )
