"""The one table of metric names, shared by the collector, the rules and the dashboard.

Every series has `model`, and those of a shared store have `store` too. `labels` are the further
ones. A metric with `per_slice` is exported again for each slice, under `slice_name`, with the
monitor's `by` names as labels.
"""

from typing import Literal, NamedTuple


class Metric(NamedTuple):
    """One metric family."""

    stem: str
    type: Literal["gauge", "counter", "histogram"]
    help: str
    labels: tuple[str, ...] = ()
    per_slice: bool = False

    @property
    def name(self) -> str:
        return f"streameval_{self.stem}"

    @property
    def slice_name(self) -> str:
        return f"streameval_slice_{self.stem}"


METRICS: list[Metric] = []


def _metric(
    stem: str,
    type: Literal["gauge", "counter", "histogram"],
    help: str,
    labels: str = "",
    *,
    per_slice: bool = False,
) -> Metric:
    METRICS.append(Metric(stem, type, help, tuple(labels.split()), per_slice))
    return METRICS[-1]


ACCURACY = _metric(
    "accuracy", "gauge", "Share of outcomes predicted correctly.", "window", per_slice=True
)
PRECISION = _metric(
    "precision", "gauge", "Share of positive calls that were right.", "window class", per_slice=True
)
RECALL = _metric(
    "recall", "gauge", "Share of actual positives that were found.", "window class", per_slice=True
)
F1 = _metric(
    "f1", "gauge", "Harmonic mean of precision and recall.", "window class", per_slice=True
)
COST = _metric("cost", "gauge", "Mean cost of an outcome.", "window", per_slice=True)
WINDOW_COST = _metric(
    "window_cost", "gauge", "Summed cost of the outcomes in the window.", "window", per_slice=True
)
WINDOW_OUTCOMES = _metric(
    "window_outcomes",
    "gauge",
    "Outcomes in the window, as tp, fp, fn and tn.",
    "window class outcome",
    per_slice=True,
)
WINDOW_MATRIX = _metric(
    "window_matrix",
    "gauge",
    "The full confusion matrix of the window, with more than two classes.",
    "window truth predicted",
)
OUTCOMES = _metric(
    "outcomes_total", "counter", "Outcomes, as tp, fp, fn and tn.", "class outcome", per_slice=True
)
PREDICTIONS = _metric(
    "predictions_total", "counter", "Predictions, by predicted class.", "predicted", per_slice=True
)
ABSTENTIONS = _metric(
    "abstentions_total", "counter", "Calls on which the model gave no prediction.", per_slice=True
)
LABEL_RESULTS = _metric(
    "label_results_total", "counter", "Labels with an id, by what became of them.", "result"
)
PREDICTION_RESULTS = _metric(
    "prediction_results_total",
    "counter",
    "Predictions with an id, by what became of them.",
    "result",
)
PENDING_PREDICTIONS = _metric("pending_predictions", "gauge", "Predictions waiting for a label.")
PENDING_LABELS = _metric("pending_labels", "gauge", "Labels waiting for a prediction.")
LABEL_DELAY = _metric("label_delay_seconds", "histogram", "Time from a prediction to its label.")
LAST_LABEL = _metric("last_label_timestamp_seconds", "gauge", "Time of the newest label.")


class AlarmMetrics(NamedTuple):
    is_open: Metric
    openings: Metric
    reference: Metric
    since: Metric
    is_waiting: Metric


def _alarm_metrics(figure: str) -> AlarmMetrics:
    def metric(suffix: str, type: Literal["gauge", "counter"], help: str) -> Metric:
        per_slice = suffix != "alarm_waiting"
        text = help.format(figure.replace("_", " "))
        return _metric(f"{figure}_{suffix}", type, text, "class", per_slice=per_slice)

    return AlarmMetrics(
        metric("alarm", "gauge", "1 while the {} alarm is open."),
        metric("alarms_total", "counter", "Openings of the {} alarm."),
        metric("reference", "gauge", "The {} that the alarm expects, given or learnt."),
        metric("alarm_since_timestamp_seconds", "gauge", "When the latest fall in {} began."),
        metric("alarm_waiting", "gauge", "1 while the {} alarm has too little to judge by."),
    )


ALARMS = {figure: _alarm_metrics(figure) for figure in ("recall", "precision", "positive_rate")}
RECALL_ALARM_CAUSE = _metric(
    "recall_alarm_cause",
    "gauge",
    "While the recall alarm is open, the excess misses of the slice that explains most of them.",
    "class cause kind",
)
EFFECTIVE_POSITIVES = _metric(
    "window_effective_positives",
    "gauge",
    "With feedback, the size of a fair sample of positives that would give recall as surely.",
    "window class",
    per_slice=True,
)
EFFECTIVE_PREDICTED_POSITIVES = _metric(
    "window_effective_predicted_positives",
    "gauge",
    "With feedback, the size of a fair sample that would give precision as surely.",
    "window class",
)
WINDOW_PREDICTIONS = _metric(
    "window_predictions",
    "gauge",
    "With feedback, the predictions made in the window.",
    "window predicted",
)
LABEL_RATE = _metric(
    "label_rate",
    "gauge",
    "Share of the predictions of a class that has a label.",
    "window predicted",
)
MATURITY = _metric(
    "maturity",
    "gauge",
    "With reported feedback, the share of the window's eventual misses that should be in by now.",
    "window",
)
WINDOW_UNKNOWN = _metric(
    "window_unknown",
    "gauge",
    "With feedback, 1 while the window has no honest figures, and is exported as empty.",
    "window reason",
)
LABEL_WARNING = _metric(
    "label_warning",
    "gauge",
    "1 while the way in which labels come makes the figures doubtful.",
    "reason",
)
REVIEW_SHARE = _metric(
    "review_share",
    "gauge",
    "With review, the share that is drawn of the predictions that are not positive.",
)
WINDOW_AMOUNT = _metric(
    "window_amount",
    "gauge",
    "Summed amounts of the outcomes in the window, as tp, fp, fn and tn.",
    "window class outcome",
    per_slice=True,
)
RECALL_BY_AMOUNT = _metric(
    "recall_by_amount",
    "gauge",
    "Share of the actual positives' amount that was found.",
    "window class",
    per_slice=True,
)
AVERAGE_PRECISION = _metric(
    "average_precision", "gauge", "Area under the precision-recall curve.", "window"
)
CALIBRATION_ERROR = _metric(
    "calibration_error", "gauge", "Mean gap between score and share of positives.", "window"
)
ROC_AUC = _metric("roc_auc", "gauge", "Area under the ROC curve of the scored outcomes.", "window")
ESTIMATED_RECALL = _metric(
    "estimated_recall", "gauge", "Recall expected from the scores, before any label.", "window"
)
ESTIMATED_PRECISION = _metric(
    "estimated_precision",
    "gauge",
    "Precision expected from the scores, before any label.",
    "window",
)
ESTIMATED_OUTCOMES = _metric(
    "window_estimated_outcomes",
    "gauge",
    "Outcomes expected from the scores of the window's predictions, as tp, fp, fn and tn.",
    "window outcome",
)
SHADOW_DISAGREEMENT = _metric(
    "shadow_disagreement",
    "gauge",
    "Share of predictions on which the shadow and the live model differ.",
    "shadow",
)
SHADOW_DIFFERENCE = _metric(
    "shadow_difference",
    "gauge",
    "The shadow's recall, precision or cost less the live model's, since the shadow began.",
    "shadow figure",
)
SHADOW_DIFFERENCE_BOUND = _metric(
    "shadow_difference_bound",
    "gauge",
    "The low and the high end of the difference's 95% interval, which holds at every look.",
    "shadow figure bound",
)
ERRORS = _metric("errors_total", "counter", "Calls refused, events dropped and faults.", "reason")
STORE_UP = _metric("store_up", "gauge", "1 while this process can use its store, or needs none.")
BUFFERED_EVENTS = _metric(
    "buffered_events", "gauge", "Events that this process has not yet written to its store."
)
