"""A rule group under construction. Prometheus evaluates its rules in the order they are added."""

from streameval.prometheus.checks import format_duration
from streameval.prometheus.fleet import REPLICA_LABELS, Fleet
from streameval.prometheus.names import Metric
from streameval.prometheus.promql import Query, equal, without
from streameval.prometheus.rules.settings import RuleSettings
from streameval.prometheus.rules.templates import literal

Rule = dict[str, str | dict[str, str]]


class Group:
    def __init__(self, settings: RuleSettings) -> None:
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
    def name(self) -> str:
        return " ".join(filter(None, ["streameval", self.settings.job, self.settings.model]))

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
        annotations = {"summary": summary, "description": description}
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
