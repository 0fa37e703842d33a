"""The Grafana dashboard."""

import json
from collections.abc import Iterable
from hashlib import sha256

from streameval.prometheus import checks, names
from streameval.prometheus.dashboard import grafana
from streameval.prometheus.dashboard.panels import panels_of
from streameval.prometheus.dashboard.queries import Queries
from streameval.prometheus.fleet import Fleet
from streameval.prometheus.promql import equal, select


def grafana_dashboard(
    *,
    title: str = "streameval",
    model: str | None = None,
    window: str | None = None,
    group_by: Iterable[str] = (),
    replica_labels: Iterable[str] = (),
) -> str:
    """A Grafana dashboard, as JSON that is ready to import. A bad setting raises `ValueError`.

    Args:
        title: The dashboard's name. Importing it replaces an earlier one of the same title.
        model: The model that is selected at first. The others are still offered.
        window: The `window` label that is selected at first, such as `15m` or `last_10000`.
        group_by: Target labels whose values are separate deployments, such as `namespace`.
            Each gets a variable.
        replica_labels: Target labels that differ between replicas, besides `instance` and
            Kubernetes's pod labels. Slices are pooled across them.

    >>> json.loads(grafana_dashboard(title="Fraud"))["title"]
    'Fraud'
    """
    title = checks.text("title", title)
    model, window = checks.optional_text("model", model), checks.optional_text("window", window)
    group_by = checks.label_names("group_by", group_by)
    replica_labels = checks.label_names("replica_labels", replica_labels)
    if "datasource" in group_by:
        raise ValueError("group_by: 'datasource' is already the name of a variable")

    # Jobs are often staging and production, so they are pooled only if the viewer picks several.
    # Grafana's own escaping spoils an apostrophe, and between backticks a name needs none.
    choices = {
        "job": 'job=~"$job"',
        **{label: equal(label, f"${label}") for label in group_by},
        "model": "model=`${model:raw}`",
    }
    if model is not None:  # or else the first job might not have it
        choices = {"model": choices["model"], **choices}

    # Each variable offers what is left after those before it.
    variables = [grafana.data_source_variable()]
    matchers: list[str] = []
    for label, matcher in choices.items():
        offered = select(names.STORE_UP.name, *matchers)
        selected = model if label == "model" else None
        variables.append(
            grafana.label_variable(label, offered, several=label == "job", selected=selected)
        )
        matchers.append(matcher)
    windows = select(names.WINDOW_OUTCOMES.name, *matchers)
    # `all` is the only window without a number, so it comes last.
    variables.append(
        grafana.label_variable("window", windows, selected=window, sort=grafana.LARGEST_FIRST)
    )

    queries = Queries(
        Fleet(tuple(choices[label] for label in sorted(choices))), (*replica_labels, *group_by)
    )
    dashboard = {
        "uid": f"streameval-{sha256(title.encode()).hexdigest()[:12]}",
        "title": title,
        "description": "Classifier quality in production, pooled over replicas.",
        "tags": ["streameval"],
        "schemaVersion": 39,
        "time": {"from": "now-6h", "to": "now"},
        "refresh": "1m",
        "graphTooltip": 1,  # one crosshair across all graphs
        "annotations": {"list": []},
        "templating": {"list": variables},
        "panels": panels_of(queries),
    }
    return json.dumps(dashboard, indent=2) + "\n"
