"""Counts predictions and labels that are already at rest."""

from pyspark.sql import DataFrame
from pyspark.sql import functions as sf

from streameval.monitor import Monitor
from streameval.spark.backlog import Backlog
from streameval.spark.columns import MICROS
from streameval.spark.counting import count_groups, describe, waiting_since
from streameval.spark.events import read_events
from streameval.spark.join import JUDGED, JoinResult, bypass, judge
from streameval.spark.tables import Tables


def backfill(
    monitor: Monitor, predictions: DataFrame, labels: DataFrame, *, batch_id: str | int
) -> None:
    """Join two batch DataFrames, and add their counts to the monitor.

    The columns are those of `start_query`. Events are taken in the order of their timestamps.
    A second backfill with the same `batch_id` changes nothing, so a failed job can be run again.
    """
    if predictions.isStreaming or labels.isStreaming:
        raise ValueError("backfill takes batch DataFrames; for streaming ones, use start_query")
    settings = monitor.settings
    timeout, present = round(settings.label_timeout * MICROS), round(monitor.now() * MICROS)
    events = read_events(settings, predictions, labels, arrival=sf.lit(present))
    joined = judge(events.where("valid"), timeout).select(*JUDGED)
    invalid = bypass(events.where("NOT valid"), sf.lit(JoinResult.INVALID.value))
    # No later batch will come, so all that matters of a deadline is whether it has passed.
    deadline = sf.when(waiting_since() + timeout <= present, present).otherwise(present + timeout)
    facts = describe(joined.union(invalid), settings).withColumn("deadline", deadline)
    tables = Tables(monitor, count_groups(facts, monitor).collect())
    Backlog().advance(tables, horizon=present)
    tables.add_to_monitor(batch_id)
