"""Carries amounts through the join, without changing the type of what the join stores.

Spark keeps a history as bytes, so a new field in its events would make every older checkpoint
unreadable. An amount is therefore an entry of its own in the history, with the type of an event:
its `is_label` is null, its `arrival` is the hash of its prediction, and its `time` is the amount.
"""

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as sf


def has_amounts(events: DataFrame) -> bool:
    return "amount" in events.columns


def with_amount_entries(events: DataFrame) -> DataFrame:
    """The events, and another row for each amount."""
    event, amount = sf.col("event"), sf.col("amount")
    blank = sf.struct(*[sf.lit(None).alias(name) for name in events.select("event.*").columns])
    entry = blank.withField("arrival", sf.xxhash64(event)).withField("time", amount)
    entries = sf.when(amount.isNull(), sf.array(event)).otherwise(sf.array(event, entry))
    return events.withColumn("event", sf.explode(entries))


def events_among(entries: Column) -> Column:
    return sf.filter(entries, lambda entry: entry["is_label"].isNotNull())


def amount_of(prediction: Column, entries: Column) -> Column:
    """A prediction's amount, or null. Of copies that differ only in it, the smallest counts."""

    def own_amount(entry: Column) -> Column:
        is_own = entry["is_label"].isNull() & (entry["arrival"] == sf.xxhash64(prediction))
        return sf.when(is_own, entry["time"])

    return sf.array_min(sf.transform(entries, own_amount))
