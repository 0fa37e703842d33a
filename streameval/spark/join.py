"""The join: gives each event a verdict, from the history of its id.

A join of two streams cannot tell which copy of an event came first, and never shows the copies
that it drops. An id's whole history tells both, and takes one shuffle and one state store.
"""

from enum import IntEnum

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as sf

from streameval.spark.amounts import amount_of, events_among, has_amounts, with_amount_entries

JUDGED = ("event", "verdict", "partner", "amount")  # the amount is the prediction's


class JoinResult(IntEnum):
    INVALID = 0
    DUPLICATE = 1
    WAITING = 2  # nothing before it was its partner
    MATCHED = 3  # it completes a pair, with a `partner` that was waiting
    EXPIRED = 4  # it came too late to take part

    def holds(self) -> Column:
        return sf.col("verdict") == self.value


def judge(events: DataFrame, timeout: int, *keys: Column) -> DataFrame:
    """The `JUDGED` columns of each event, beside the `history` that shares its id and `keys`."""
    history, accepted, rank = sf.col("history"), sf.col("accepted"), sf.col("rank")
    entries = sf.col("entries")
    events_only, amount = entries, sf.lit(None).cast("long")
    if has_amounts(events):
        events = with_amount_entries(events)
        events_only, amount = events_among(entries), amount_of(side(is_label=False), entries)
    verdict = (
        sf.when(rank == 0, JoinResult.DUPLICATE.value)
        .when(_is_pair(sf.col("partner"), sf.col("event"), timeout), JoinResult.MATCHED.value)
        .otherwise(JoinResult.WAITING.value)
    )
    return (
        # Spark sorts the groups, fast if their first eight bytes differ. Those of ids seldom do.
        events.groupBy(sf.xxhash64("id").alias("hash"), "id", *keys)
        .agg(sf.sort_array(sf.collect_list("event")).alias("entries"))
        .withColumn("history", events_only)
        .withColumn("accepted", _accepted(history, timeout))
        .select("*", sf.posexplode(history).alias("index", "event"))
        .withColumn("rank", sf.array_position(accepted, sf.col("index")).cast("int"))
        .withColumn("partner", sf.get(history, sf.get(accepted, rank - 2)))
        .withColumns({"verdict": verdict, "amount": amount})
    )


def bypass(events: DataFrame, verdict: Column) -> DataFrame:
    """The `JUDGED` columns of events that take no part in the join."""
    no_partner = sf.lit(None).cast(events.schema["event"].dataType)
    amount = sf.col("amount") if has_amounts(events) else sf.lit(None).cast("long")
    judged = {"verdict": verdict, "partner": no_partner, "amount": amount}
    return events.withColumns(judged).select(*JUDGED)


def side(*, is_label: bool) -> Column:
    """The label or the prediction of a judged row: its event, or else its partner."""
    is_own = sf.col("event.is_label") if is_label else ~sf.col("event.is_label")
    return sf.when(is_own, sf.col("event")).otherwise(sf.col("partner"))


def _accepted(history: Column, timeout: int) -> Column:
    """The indexes of the events that are not duplicates. A match, if any, is the last two."""

    def take(accepted: Column, index: Column) -> Column:
        event, last = history[index], history[sf.element_at(accepted, -1)]
        before_last = history[sf.element_at(accepted, -2)]
        is_matched = sf.when(sf.size(accepted) > 1, _is_pair(before_last, last, timeout))
        later_by = event["time"] - last["time"]
        is_repeat = (event["is_label"] == last["is_label"]) & (later_by < timeout)
        return (
            sf.when(is_matched | is_repeat, accepted)
            # Too early to be its partner, so the last event goes on waiting.
            .when(later_by <= -timeout, sf.concat(sf.array(index), accepted))
            .otherwise(sf.concat(accepted, sf.array(index)))
        )

    first = sf.array(sf.lit(0)).cast("array<int>")
    rest = sf.sequence(sf.lit(1), sf.size(history) - 1)
    return sf.when(sf.size(history) > 1, sf.aggregate(rest, first, take)).otherwise(first)


def _is_pair(one: Column, other: Column, timeout: int) -> Column:
    return (one["is_label"] != other["is_label"]) & (sf.abs(one["time"] - other["time"]) < timeout)
