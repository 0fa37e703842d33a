"""Turns the user's predictions and labels into one table of checked events.

Each row has an `id`, whether it is `valid`, and an `event`: a struct of

- `arrival`: when its batch began, and `time`: when it happened, both in microseconds
- `is_label`
- `position`: where its class stands in the monitor's classes; null for an abstention
- `score`, and a field for each slice name; null in a label

Structs sort field by field, so events sort in the order in which the join takes them.

If the predictions have amounts, each row has also an `amount`, in `AMOUNT_UNITS` or null.
"""

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as sf

from streameval.codes import MAX_SECONDS_AHEAD
from streameval.inputs.table import MAX_ORDERED
from streameval.settings import DEFAULT_MAX_PENDING, Settings
from streameval.spark.amounts import has_amounts
from streameval.spark.columns import MICROS, FrameColumns


def read_events(
    settings: Settings, predictions: DataFrame, labels: DataFrame, arrival: Column
) -> DataFrame:
    _refuse_unsupported(settings)
    if settings.shadow and "shadow" in set(map(str.lower, predictions.columns)) - set(settings.by):
        raise ValueError(
            "Spark cannot honour a shadow column, as its counts keep no pairs of predictions. "
            "Drop the column, or run the candidate as a canary, in a slice of its own"
        )
    rows = _read_predictions(settings, predictions).unionByName(
        _read_labels(settings, labels), allowMissingColumns=True
    )
    fields = ["time", "is_label", "position", "score", *slice_fields(settings)]
    timely = sf.col("time") <= arrival + int(MAX_SECONDS_AHEAD * MICROS)
    valid = sf.col("well_formed") & sf.col("id").isNotNull() & timely
    return rows.select(
        "id",
        sf.coalesce(valid, sf.lit(False)).alias("valid"),
        sf.struct(arrival.alias("arrival"), *fields).alias("event"),
        *(["amount"] if has_amounts(rows) else []),
    )


def slice_fields(settings: Settings) -> dict[str, str]:
    """The slice name behind each field. Numbered fields cannot clash with the others."""
    return {f"slice_{number}": name for number, name in enumerate(settings.by)}


def refuse_definition(feedback: str | None, relabel: bool) -> None:
    """Refuse what Spark cannot honour, whether this process or the stored monitor sets it."""
    if feedback == "reported":
        raise ValueError(
            "Spark cannot honour feedback='reported', as it does not hand back a prediction that "
            "times out. Record these predictions and labels on the monitor itself, with a store"
        )
    if relabel:
        raise ValueError(
            "Spark cannot honour relabel, as its join keeps an id's first label and takes the rest "
            "for duplicates. Leave it unset, and send only each id's final label"
        )


def _refuse_unsupported(settings: Settings) -> None:
    refuse_definition(settings.feedback, settings.relabel)
    if settings.review:
        raise ValueError(
            "Spark cannot honour review, as only counts reach the monitor, which so cannot draw. "
            "Use feedback='sampled', and draw the sample in the query"
        )
    if settings.examples:
        raise ValueError(
            "Spark cannot honour examples, as only counts reach the monitor, and no ids. "
            "Leave it unset"
        )
    if settings.default_label is not None:
        raise ValueError(
            "Spark cannot honour default_label, as it does not hand back a prediction that times "
            "out. Leave it unset, and write a label for every prediction upstream"
        )
    if settings.max_pending != DEFAULT_MAX_PENDING:
        raise ValueError(
            "Spark cannot honour max_pending, as its state is bounded by label_timeout alone. "
            "Leave it unset"
        )
    if any((window.size or 0) > MAX_ORDERED for window in settings.windows):
        raise ValueError(
            f"Spark cannot fill a count window of more than {MAX_ORDERED:,}. Use a time window"
        )


def _read_predictions(settings: Settings, predictions: DataFrame) -> DataFrame:
    columns = FrameColumns(predictions, "predictions")
    columns.require_any("y_pred", "score")
    score = columns.score("score", settings.threshold)
    position = columns.class_position("y_pred", settings.classes)
    undecided = columns.is_missing("y_pred")
    well_formed = (undecided | position.isNotNull()) & (
        columns.is_missing("score") | score.isNotNull()
    )
    if "score" in columns:
        if settings.positive is None:
            raise ValueError(
                "a score is the probability of the positive class, and this monitor has none. "
                "Name one with positive=, or drop the column 'score'"
            )
        if refusal := settings.memory_refusal(amounts=False):
            raise ValueError(refusal)
        if len(settings.classes) == 2:
            position = sf.coalesce(position, _decide(settings, score))
        else:
            # A low score does not say which of the other classes was predicted.
            columns.require_any("y_pred")
            well_formed &= ~undecided | score.isNull()
    more = [
        columns.slice_value(name).alias(field) for field, name in slice_fields(settings).items()
    ]
    for name in settings.by:
        well_formed &= ~columns.is_too_long_for_slice(name)
    if "amount" in columns and "amount" not in settings.by:
        if refusal := settings.memory_refusal(amounts=True):
            raise ValueError(f"{refusal}; or drop the column 'amount'")
        amount = columns.amount_units("amount")
        well_formed &= columns.is_missing("amount") | amount.isNotNull()
        more.append(amount.alias("amount"))
    return predictions.select(
        *_identify(columns),
        sf.lit(False).alias("is_label"),
        well_formed.alias("well_formed"),
        position.alias("position"),
        score.alias("score"),
        *more,
    )


def _read_labels(settings: Settings, labels: DataFrame) -> DataFrame:
    columns = FrameColumns(labels, "labels")
    columns.require_any("y_true")
    position = columns.class_position("y_true", settings.classes)
    return labels.where(~columns.is_missing("y_true")).select(
        *_identify(columns),
        sf.lit(True).alias("is_label"),
        position.isNotNull().alias("well_formed"),
        position.alias("position"),
    )


def _identify(columns: FrameColumns) -> list[Column]:
    return [columns.id_text("prediction_id").alias("id"), columns.micros("timestamp").alias("time")]


def _decide(settings: Settings, score: Column) -> Column:
    positive = settings.classes.index(settings.positive)
    threshold = settings.threshold
    return sf.when(score >= threshold, positive).when(score < threshold, 1 - positive)
