"""What the dashboard shows, from top to bottom."""

from streameval.prometheus import figures, names
from streameval.prometheus.dashboard.grafana import (
    DATE,
    SHARE,
    Grid,
    Json,
    graph,
    matrix,
    stat,
    table,
)
from streameval.prometheus.dashboard.queries import (
    CLOSED,
    OPEN,
    OTHER_CLASSES,
    UNKNOWN,
    WAITING,
    Queries,
)
from streameval.prometheus.promql import Query, by, call, equal

_CONFIDENCE = 0.95
_WORST_SLICES = 10
_ALARM_STATES = {
    CLOSED: ("closed", "green"),
    OPEN: ("OPEN", "red"),
    WAITING: ("waiting", "blue"),
    UNKNOWN: ("UNKNOWN", "orange"),
}
_UNPOOLED = "It cannot be pooled, so each store, and each replica without one, has a line."


def panels_of(queries: Queries) -> list[Json]:
    grid = Grid()
    for add_section in (_overview, _quality, _scores, _slices, _shadow, _traffic, _health):
        add_section(grid, queries)
    return grid.panels


def _overview(grid: Grid, queries: Queries) -> None:
    grid.row(
        _alarm(queries, "recall"),
        stat(
            "Recall",
            "The share of actual positives in the window that were found.",
            SHARE,
            {"{{class}}": figures.recall(queries.count).value},
        ),
        stat(
            "Recall by amount",
            "The share of the actual positives' summed amount in the window that was found.",
            SHARE,
            {"{{class}}": figures.recall(queries.amount).value},
            empty="no amounts",
        ),
        stat(
            "Precision",
            "The share of positive calls in the window that were right.",
            SHARE,
            {"{{class}}": figures.precision(queries.count).value},
        ),
        stat(
            "F1",
            "The harmonic mean of precision and recall in the window.",
            SHARE,
            {"{{class}}": figures.f1(queries.count)},
        ),
        stat(
            "Outcomes",
            "Predictions with a label in the window, or with feedback all of its predictions. "
            "Each replica without a store has its own window, and they add up.",
            "locale",
            {"outcomes": queries.size()},
            empty="no monitor",
        ),
        height=4,
    )
    grid.row(
        stat(
            "Fall began",
            "While the recall alarm is open, the estimated start of the fall.",
            DATE,
            {"start": queries.start_of_fall()},
            empty="none",
        ),
        stat(
            "Leading cause",
            "While the recall alarm is open, the slice that explains most of the excess misses, "
            "and their number. It got worse, or it was always hard and the mix has changed. A fall "
            "across the board has no cause.",
            "locale",
            {"{{cause}} ({{kind}})": queries.leading_cause()},
            empty="none",
            named=True,
        ),
        _alarm(queries, "precision"),
        _alarm(queries, "positive_rate"),
        stat(
            "Unknown window",
            "With feedback, why the window has no honest figures. no_history: no prediction is a "
            "whole timeout old. immature: too few misses are in. window_too_short: choose a longer "
            "one. no_hits: no flagged positive is reported. no_labels: a predicted class has none. "
            "unaudited: a slice of flagged predictions has neither ids nor labels.",
            "none",
            {"{{reason}}": queries.reasons(names.WINDOW_UNKNOWN)},
            empty="no",
            states={1: ("unknown", "orange")},
            named=True,
        ),
        stat(
            "Label warning",
            "Why the way in which labels come makes the figures doubtful. The runbook explains "
            "each reason under StreamevalLabelWarning.",
            "none",
            {"{{reason}}": queries.reasons(names.LABEL_WARNING)},
            empty="none",
            states={1: ("doubtful", "orange")},
            named=True,
        ),
        height=4,
    )


def _quality(grid: Grid, queries: Queries) -> None:
    grid.section("Quality")
    grid.row(
        _with_interval(queries, "recall", queries.recall()),
        graph(
            "Recall by amount and by count",
            "Where recall by amount is the lower, the model misses the large cases.",
            SHARE,
            {"by amount of {{class}}": figures.recall(queries.amount).value},
            dashed={"by count of {{class}}": queries.recall().value},
        ),
        matrix(
            "Confusion matrix",
            "Outcomes in the window. Rows are truth and columns are predictions. With many "
            f"classes, each row's rarer confusions are summed under {OTHER_CLASSES}.",
            queries.matrix(),
            rows="truth",
            columns="predicted",
            last=OTHER_CLASSES,
        ),
        height=9,
    )
    grid.row(
        graph(
            "Alarm history",
            "1 where an alarm was open, on any replica and however briefly.",
            "none",
            {
                "class {{class}}": queries.alarm_history("recall"),
                "precision of class {{class}}": queries.alarm_history("precision"),
                "positive rate of class {{class}}": queries.alarm_history("positive_rate"),
            },
            empty="no alarm set, or no monitor",
        ),
        _with_interval(queries, "precision", queries.precision()),
        graph(
            "Positive rate",
            "The share of predictions that are positive, and the share that the alarm expects. It "
            "needs no label, so it shows a collapse at once.",
            SHARE,
            {"rate of {{class}}": queries.positive_rate()},
            dashed={"reference of {{class}}": queries.reference("positive_rate")},
        ),
    )
    grid.row(
        graph(
            "Precision and F1",
            "A rise in precision while recall falls means that the model flags less.",
            SHARE,
            {
                "precision of {{class}}": figures.precision(queries.count).value,
                "F1 of {{class}}": figures.f1(queries.count),
            },
        ),
        graph(
            "Accuracy against its baseline",
            "The baseline always predicts the most common class. Only the gap above it is skill.",
            SHARE,
            {"accuracy": queries.accuracy()},
            dashed={"majority baseline": queries.majority_accuracy()},
        ),
        graph(
            "Cost",
            "The mean cost of an outcome in the window, in the unit of the monitor's costs.",
            "short",
            {"cost": queries.cost()},
            empty="no costs",
        ),
    )


def _scores(grid: Grid, queries: Queries) -> None:
    def estimated_against_real(name: str, real: figures.Share, estimated: figures.Share) -> Json:
        return graph(
            f"Estimated against real {name}",
            "The estimate comes from the scores, before any label. It is blind to a change in how "
            "inputs relate to truth.",
            SHARE,
            {"real of {{class}}": real.value},
            dashed={"estimated": estimated.value},
        )

    def unpooled(title: str, meaning: str, gauge: names.Metric) -> Json:
        series = {"{{source}}": queries.of_each_source(gauge)}
        return graph(title, f"{meaning} {_UNPOOLED}", "none", series, empty="no scores")

    real, estimated = queries.count, queries.estimated_count
    grid.section("Scores")
    grid.row(
        estimated_against_real("recall", figures.recall(real), figures.recall(estimated)),
        estimated_against_real("precision", figures.precision(real), figures.precision(estimated)),
    )
    grid.row(
        unpooled(
            "ROC AUC",
            "If it holds while recall falls, another threshold may restore recall.",
            names.ROC_AUC,
        ),
        unpooled(
            "Average precision",
            "The area under the precision-recall curve, which says more than ROC AUC where "
            "positives are rare.",
            names.AVERAGE_PRECISION,
        ),
        unpooled(
            "Calibration error",
            "The mean gap between score and share of positives. The estimates above are only as "
            "good as this is small.",
            names.CALIBRATION_ERROR,
        ),
    )


def _slices(grid: Grid, queries: Queries) -> None:
    recall = figures.recall(queries.slice_count)
    _, high = queries.slice_recall().interval(_CONFIDENCE)
    worst = call("bottomk", _WORST_SLICES, high).on_one_line()
    grid.section("Slices")
    grid.row(
        table(
            "Worst slices",
            f"The {_WORST_SLICES} slices whose recall interval has the lowest upper end, so that "
            "a slice with one miss does not crowd out one with hundreds.",
            {"recall": recall.value.and_(worst), "actual positives": recall.total.and_(worst)},
            shares=["recall"],
            empty="no slices",
        ),
        table(
            "Slices with an open alarm",
            "Needs an alarm with per_slice=True. It is the recall alarm unless another is named.",
            {"open": queries.open_slice_alarms()},
            empty="none",
        ),
        height=10,
    )


def _shadow(grid: Grid, queries: Queries) -> None:
    legend = "{{shadow}} on {{source}}"

    def difference(figure: str, unit: str) -> Json:
        chosen = equal("figure", figure)
        return graph(
            f"Shadow's {figure} less live",
            "Since the shadow began. Once both bounds are on one side of 0, the difference is "
            f"real, however often you have looked. {_UNPOOLED}",
            unit,
            {legend: queries.of_each_source(names.SHADOW_DIFFERENCE, chosen)},
            dashed={
                f"{bound} of {legend}": queries.of_each_source(
                    names.SHADOW_DIFFERENCE_BOUND, chosen, equal("bound", bound)
                )
                for bound in ("low", "high")
            },
            empty="no shadow, or undefined",
        )

    grid.section("Shadow")
    grid.row(
        difference("recall", SHARE),
        difference("precision", SHARE),
        difference("cost", "short"),
        graph(
            "Disagreement",
            "The share of predictions on which the shadow and the live model differ, since the "
            "shadow began. It needs no label.",
            SHARE,
            {legend: queries.of_each_source(names.SHADOW_DISAGREEMENT)},
            empty="no shadow",
        ),
    )


def _traffic(grid: Grid, queries: Queries) -> None:
    grid.section("Traffic and labels")
    grid.row(
        graph(
            "Volume",
            "Events a second. A change in the mix of predictions shows before any label comes.",
            "cps",
            {
                "predicted {{predicted}}": queries.rate(names.PREDICTIONS, kept=by("predicted")),
                "abstentions": queries.rate(names.ABSTENTIONS),
            },
            dashed={"outcomes": queries.outcome_rate()},
            empty="no monitor",
        ),
        graph(
            "Label delay",
            "Time from a prediction to its label, estimated from a histogram.",
            "s",
            {"median": queries.label_delay(0.5), "95th percentile": queries.label_delay(0.95)},
            empty="no late labels",
        ),
        graph(
            "Match rate",
            "The share of new labels with an id that found their prediction.",
            SHARE,
            {"matched": queries.match_rate()},
            empty="no late labels",
        ),
    )
    grid.row(
        graph(
            "Label results",
            "What becomes of labels with an id, each second.",
            "cps",
            {"{{result}}": queries.rate(names.LABEL_RESULTS, kept=by("result"))},
            empty="no monitor",
        ),
        graph(
            "Label rates",
            "The share of each predicted class that has a label: in the window with feedback, and "
            "of all time without. Rates that differ bias recall unless feedback is set.",
            SHARE,
            {"predicted {{predicted}}": queries.label_rates()},
        ),
        graph(
            "Maturity",
            "With reported feedback, the share of the window's eventual misses that should be in "
            "by now, on the replica where it is lowest.",
            SHARE,
            {"maturity": queries.maturity()},
            empty="no reported feedback",
        ),
        stat(
            "Newest label",
            "The age of the newest label, by its own timestamp.",
            "s",
            {"age": queries.label_age()},
            empty="none yet",
        ),
    )


def _health(grid: Grid, queries: Queries) -> None:
    fleet = queries.fleet
    store_up = fleet.select(names.STORE_UP.name)
    grid.section("The monitor itself")
    grid.row(
        graph(
            "Waiting",
            "Predictions and labels that wait for each other, and events that wait for the store.",
            "short",
            {
                "predictions": queries.total(names.PENDING_PREDICTIONS),
                "labels": queries.total(names.PENDING_LABELS),
                "unwritten events": by().sum(fleet.select(names.BUFFERED_EVENTS.name)),
            },
            empty="no monitor",
        ),
        graph(
            "Errors",
            "Calls refused, events dropped and faults in 4 minutes, or in each longer step.",
            "short",
            {"{{reason}}": queries.errors()},
            empty="none",
        ),
        graph(
            "Replicas",
            "Processes that export this model, and those of them that cannot use their store.",
            "none",
            {
                "scraped": by().aggregate("count", store_up),
                "cut off from the store": by().sum(Query("1") - store_up),
            },
            empty="no monitor",
        ),
    )


def _alarm(queries: Queries, figure: str) -> Json:
    words = figure.replace("_", " ")
    return stat(
        f"{words.capitalize()} alarm",
        f"Open while {words} is under what the alarm expects, on any replica. Waiting "
        "while it has too little to judge by. Unknown without a replica that can use its store.",
        "none",
        {"{{class}}": queries.alarm(figure)},
        empty="not set",
        states=_ALARM_STATES,
    )


def _with_interval(queries: Queries, figure: str, estimate: figures.ShareQuery) -> Json:
    low, high = estimate.interval(_CONFIDENCE)
    return graph(
        f"{figure.capitalize()} and its interval",
        f"With its {_CONFIDENCE:.0%} Wilson interval, which reflects the labels really seen, and "
        f"the {figure} that the alarm expects. A gap means that it was undefined or unknown.",
        SHARE,
        {figure + " of {{class}}": estimate.value},
        dashed={
            "low of {{class}}": low,
            "high of {{class}}": high,
            "reference of {{class}}": queries.reference(figure),
        },
    )
