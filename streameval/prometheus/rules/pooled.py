"""Recording rules for a model's figures: counts are pooled over replicas, and then divided."""

from streameval.prometheus import figures, names
from streameval.prometheus.figures import Share, ShareQuery
from streameval.prometheus.names import Metric
from streameval.prometheus.promql import Query, one_of, without
from streameval.prometheus.rules.group import RuleGroup, recorded

POSITIVES = "model:streameval_window_positives:sum"


def record_figures(group: RuleGroup) -> ShareQuery:
    """Records the figures that no alarm quotes, and returns recall for the floor."""
    fleet = group.fleet
    window = fleet.by("window")

    count = _record_outcomes(group, names.WINDOW_OUTCOMES)
    amount = _record_outcomes(group, names.WINDOW_AMOUNT)
    matrix = _record_sum(group, names.WINDOW_MATRIX)
    cost = Share(_record_sum(group, names.WINDOW_COST), figures.size(count, window))
    group.record(recorded(names.F1, "ratio"), figures.f1(count))
    group.record(recorded(names.ACCURACY, "ratio"), figures.accuracy(count, matrix, window))
    group.record(recorded(names.COST, "mean"), cost.value)
    group.record(recorded(names.RECALL_BY_AMOUNT, "ratio"), figures.recall(amount).value)

    positives = group.record(POSITIVES, count("tp", "fn"))
    size = figures.effective_size(
        fleet.outcomes("tp", "fn"), fleet.gauge(names.EFFECTIVE_POSITIVES), window.keeping("class")
    )
    return ShareQuery(
        Share(count("tp"), positives).value,
        group.record(recorded(names.EFFECTIVE_POSITIVES, "pooled"), size),
    )


def record_recall(group: RuleGroup) -> None:
    group.record(recorded(names.RECALL, "ratio"), figures.recall(_exported(group)).value)
    name = recorded(names.WINDOW_OUTCOMES, "sum", "slice")
    sources = group.fleet.slice_gauge(names.WINDOW_OUTCOMES, group.slices)
    group.record(name, group.slices.sum(sources))
    recall = figures.recall(_recorded(group, name))
    group.record(recorded(names.RECALL, "ratio", "slice"), recall.value)


def record_precision(group: RuleGroup) -> None:
    group.record(recorded(names.PRECISION, "ratio"), figures.precision(_exported(group)).value)


def record_positive_rate(group: RuleGroup) -> str:
    """Records the rate over the last period, and returns the name of the series."""
    name = f"model:streameval_positive_rate:ratio{group.settings.period}"
    predictions = group.increase(names.PREDICTIONS, by=("predicted",))
    group.record(name, figures.positive_rate(predictions, group.fleet.by()))
    return name


def _record_sum(group: RuleGroup, metric: Metric) -> Query:
    pooled = group.fleet.by(*metric.labels).sum(group.fleet.gauge(metric))
    return group.record(recorded(metric, "sum"), pooled)


def _record_outcomes(group: RuleGroup, metric: Metric) -> figures.Count:
    _record_sum(group, metric)
    return _recorded(group, recorded(metric, "sum"))


def _recorded(group: RuleGroup, name: str) -> figures.Count:
    select = group.fleet.select
    return lambda *outcomes: without("outcome").sum(select(name, one_of("outcome", *outcomes)))


def _exported(group: RuleGroup) -> figures.Count:
    return lambda *outcomes: group.fleet.by("window", "class").sum(group.fleet.outcomes(*outcomes))
