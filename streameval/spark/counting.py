"""Counts judged events in groups, in one Spark job.

Events share a group whenever the monitor could not tell them apart: same classes, slice, score bin
and time buckets. So the number of groups follows the settings, and not the traffic.
"""

from enum import IntEnum

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as sf

from streameval.metrics.bins import DELAY_BOUNDS, EDGES
from streameval.monitor import Monitor
from streameval.settings import Settings
from streameval.spark.buckets import Cuts, with_buckets
from streameval.spark.columns import MICROS
from streameval.spark.events import slice_fields
from streameval.spark.expressions import with_bin
from streameval.spark.join import JoinResult, side


class CountTable(IntEnum):
    VERDICTS = 0
    PREDICTIONS = 1
    OUTCOMES = 2
    DELAYS = 3  # apart from the outcomes, whose groups they would multiply


def describe(judged: DataFrame, settings: Settings) -> DataFrame:
    """Flat facts about each event and, if it completes one, its pair."""
    sides = {"label": side(is_label=True), "prediction": side(is_label=False)}
    return judged.withColumns(sides).selectExpr(
        *["verdict", "event.is_label", "event.time", "partner.time AS partner_time"],
        *["label.position AS y_true", "label.time AS label_time"],
        *["prediction.position AS y_pred", "prediction.score", "amount"],
        "prediction.time AS prediction_time",
        *[f"prediction.{field}" for field in slice_fields(settings)],
        f"greatest(label.time - prediction.time, 0) / {MICROS} AS delay",
    )


def waiting_since() -> Column:
    """The time of the event that starts to wait or, in a match, that stops."""
    own, partners = sf.col("time"), sf.col("partner_time")
    return sf.when(JoinResult.WAITING.holds(), own).when(JoinResult.MATCHED.holds(), partners)


def count_groups(facts: DataFrame, monitor: Monitor) -> DataFrame:
    """The groups of every table. `facts` has also the `deadline` that follows `waiting_since`."""
    settings, cuts = monitor.settings, Cuts.of(monitor)
    entries, buckets = with_buckets(_entries(facts, settings, cuts.has_feedback), cuts)
    is_timed = _is_in(CountTable.PREDICTIONS, CountTable.OUTCOMES)
    delay_bin = sf.expr(" + ".join(f"int(delay > {bound}D)" for bound in DELAY_BOUNDS))
    time = sf.max("time")
    if cuts.has_feedback:  # its cohorts begin with the first prediction
        time = sf.when(is_timed, sf.min("time")).otherwise(time)
    amount = sf.sum(sf.col("amount").cast("decimal(18)"))  # a sum of longs could overflow
    return (
        with_bin(entries, "score", EDGES, name="bin")
        .groupBy(
            *["table", "verdict", "is_label", "deadline", "y_true", "y_pred", "bin"],
            *slice_fields(settings),
            sf.col("score") >= settings.threshold,
            sf.when(sf.col("delay").isNotNull(), delay_bin),
            sf.col("amount").isNull(),
            *[sf.when(is_timed, bucket) for bucket in buckets],
        )
        .agg(
            sf.count("*").alias("events"),
            time.alias("time"),
            amount.alias("amount"),
            *_means("score", "delay"),
        )
    )


def _entries(facts: DataFrame, settings: Settings, has_feedback: bool) -> DataFrame:
    """A row for each table that an event adds to, blank in the columns which that table lacks."""
    is_match, is_label = JoinResult.MATCHED.holds(), sf.col("is_label")
    is_first = ~JoinResult.INVALID.holds() & ~JoinResult.DUPLICATE.holds()
    tables = sf.array(
        sf.lit(CountTable.VERDICTS.value),
        sf.when(is_first & ~is_label, CountTable.PREDICTIONS.value),
        sf.when(is_match & sf.col("y_pred").isNotNull(), CountTable.OUTCOMES.value),
        sf.when(is_match, CountTable.DELAYS.value),
    )
    is_predicted = _is_in(CountTable.PREDICTIONS, CountTable.OUTCOMES)
    is_labelled = _is_in(CountTable.OUTCOMES, CountTable.DELAYS)
    # Under `feedback`, an outcome belongs to the time of its prediction.
    outcome_time = "prediction_time" if has_feedback else "label_time"
    time = (
        sf.when(_is_in(CountTable.OUTCOMES), sf.col(outcome_time))
        .when(_is_in(CountTable.DELAYS), sf.col("label_time"))
        .otherwise(sf.col("time"))
    )
    kept_when = {
        **dict.fromkeys(["verdict", "is_label", "deadline"], _is_in(CountTable.VERDICTS)),
        **dict.fromkeys(slice_fields(settings), ~_is_in(CountTable.VERDICTS)),
        **dict.fromkeys(["y_pred", "score", "amount"], is_predicted),
        "y_true": is_labelled,
        "delay": _is_in(CountTable.DELAYS),
    }
    return (
        facts.withColumn("table", sf.explode(tables))
        .where("table IS NOT NULL")
        .select(
            "table",
            time.alias("time"),
            *[sf.when(kept, sf.col(name)).alias(name) for name, kept in kept_when.items()],
        )
    )


def _is_in(*tables: CountTable) -> Column:
    return sf.col("table").isin(*map(int, tables))


def _means(*names: str) -> list[Column]:
    """The means, clamped, as rounding could carry one over the edge of its bin."""
    return [sf.expr(f"least(greatest(avg({x}), min({x})), max({x})) AS {x}") for x in names]
