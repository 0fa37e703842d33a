"""Counts judged events in groups, in one Spark job.

Events share a group whenever the monitor could not tell them apart: same classes, slice, score bin
and time buckets. So the number of groups follows the settings, and not the traffic.
"""

from enum import IntEnum
from math import floor

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as sf

from streameval.counts.windows import BUCKETS_PER_SPAN
from streameval.metrics.bins import DELAY_BOUNDS, EDGES
from streameval.settings import Settings
from streameval.spark.columns import MICROS
from streameval.spark.events import slice_fields
from streameval.spark.expressions import parameter, with_bin
from streameval.spark.join import Verdict


class Table(IntEnum):
    VERDICTS = 0
    PREDICTIONS = 1
    OUTCOMES = 2
    DELAYS = 3  # apart from the outcomes, whose groups they would multiply


def describe(judged: DataFrame, settings: Settings) -> DataFrame:
    """Flat facts about each event and, if it completes one, its pair."""
    event, partner, is_label = sf.col("event"), sf.col("partner"), sf.col("event.is_label")
    sides = {
        "label": sf.when(is_label, event).otherwise(partner),
        "prediction": sf.when(is_label, partner).otherwise(event),
    }
    return judged.withColumns(sides).selectExpr(
        *["verdict", "event.is_label", "event.time", "partner.time AS partner_time"],
        *["label.position AS y_true", "label.time AS label_time"],
        *["prediction.position AS y_pred", "prediction.score"],
        *[f"prediction.{field}" for field in slice_fields(settings)],
        f"greatest(label.time - prediction.time, 0) / {MICROS} AS delay",
    )


def waiting_since() -> Column:
    """The time of the event that starts to wait or, in a match, that stops."""
    own, partners = sf.col("time"), sf.col("partner_time")
    return sf.when(Verdict.WAITING.holds(), own).when(Verdict.MATCHED.holds(), partners)


def count_groups(facts: DataFrame, settings: Settings, now: float) -> DataFrame:
    """The groups of every `Table`. `facts` has also the `deadline` that follows `waiting_since`."""
    spans = [window.span for window in settings.windows if window.span is not None]
    is_timed = _is_in(Table.PREDICTIONS, Table.OUTCOMES)
    delay_bin = sf.expr(" + ".join(f"int(delay > {bound}D)" for bound in DELAY_BOUNDS))
    return (
        with_bin(_entries(facts, settings), "score", EDGES)
        .groupBy(
            *["table", "verdict", "is_label", "deadline", "y_true", "y_pred", "bin"],
            *slice_fields(settings),
            sf.col("score") >= settings.threshold,
            sf.when(sf.col("delay").isNotNull(), delay_bin),
            *[sf.when(is_timed, _time_bucket(span, now)) for span in spans],
        )
        .agg(sf.count("*").alias("events"), sf.max("time").alias("time"), *_means("score", "delay"))
    )


def _entries(facts: DataFrame, settings: Settings) -> DataFrame:
    """A row for each table that an event adds to, blank in the columns which that table lacks."""
    is_match, is_label = Verdict.MATCHED.holds(), sf.col("is_label")
    is_first = ~Verdict.INVALID.holds() & ~Verdict.DUPLICATE.holds()
    tables = sf.array(
        sf.lit(Table.VERDICTS.value),
        sf.when(is_first & ~is_label, Table.PREDICTIONS.value),
        sf.when(is_match & sf.col("y_pred").isNotNull(), Table.OUTCOMES.value),
        sf.when(is_match, Table.DELAYS.value),
    )
    is_predicted = _is_in(Table.PREDICTIONS, Table.OUTCOMES)
    is_labelled = _is_in(Table.OUTCOMES, Table.DELAYS)
    kept_when = {
        **dict.fromkeys(["verdict", "is_label", "deadline"], _is_in(Table.VERDICTS)),
        **dict.fromkeys(slice_fields(settings), ~_is_in(Table.VERDICTS)),
        **dict.fromkeys(["y_pred", "score"], is_predicted),
        "y_true": is_labelled,
        "delay": _is_in(Table.DELAYS),
    }
    return (
        facts.withColumn("table", sf.explode(tables))
        .where("table IS NOT NULL")
        .select(
            "table",
            sf.when(is_labelled, sf.col("label_time")).otherwise(sf.col("time")).alias("time"),
            *[sf.when(kept, sf.col(name)).alias(name) for name, kept in kept_when.items()],
        )
    )


def _is_in(*tables: Table) -> Column:
    return sf.col("table").isin(*map(int, tables))


def _time_bucket(span: float, now: float) -> Column:
    """The time window's own bucket, or one for all that is too old for it."""
    rate = BUCKETS_PER_SPAN / span
    too_old = floor((now - span) * rate) - 1
    return sf.greatest(sf.floor(sf.col("time") / MICROS * rate), parameter(too_old))


def _means(*names: str) -> list[Column]:
    """Clamped, as rounding could carry a mean over the edge of its bin."""
    return [sf.expr(f"least(greatest(avg({x}), min({x})), max({x})) AS {x}") for x in names]
