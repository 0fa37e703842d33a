"""Runs the join as a Structured Streaming query, and adds each batch's counts exactly once."""

import os
from collections.abc import Iterator, Mapping
from concurrent.futures import Future
from contextlib import contextmanager
from datetime import timedelta
from typing import Any

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.streaming.query import StreamingQuery

from streameval.durations import parse_duration
from streameval.errors import logger
from streameval.monitor import Monitor
from streameval.spark.amounts import has_amounts
from streameval.spark.backlog import Backlog, BacklogFiles
from streameval.spark.columns import MICROS
from streameval.spark.counting import count_groups, describe
from streameval.spark.events import read_events
from streameval.spark.tables import Tables
from streameval.spark.timeline import StreamJoin, batch_start


def start_query(
    monitor: Monitor,
    predictions: DataFrame,
    labels: DataFrame,
    *,
    checkpoint: str | os.PathLike[str],
    lateness: str | timedelta | None = None,
    trigger: Mapping[str, Any] | None = None,
) -> StreamingQuery:
    """Join two streaming DataFrames, add each batch's counts to the monitor, and return the query.

    `predictions` has the columns `prediction_id`, `timestamp`, `y_pred` or `score` or both, and one
    for each of the monitor's `by` names. It may have `amount`. `labels` has `prediction_id`,
    `timestamp` and `y_true`.

    A query that is started again with the same `checkpoint` goes on where it stopped. `lateness`
    is how far an event may lag behind the newest of either stream and be sure to find its partner;
    by default, one `label_timeout`. `trigger` holds the arguments of `DataStreamWriter.trigger`.
    """
    if not (predictions.isStreaming and labels.isStreaming):
        raise ValueError("start_query takes two streaming DataFrames; for batch ones, use backfill")
    spark, settings = predictions.sparkSession, monitor.settings
    if type(spark) is not SparkSession:
        raise ValueError(
            "start_query cannot use Spark Connect, which would add the counts to a copy of the "
            "monitor on the server. Run it in the driver, as spark-submit does"
        )
    lag = settings.label_timeout if lateness is None else parse_duration(lateness, "lateness")
    # Spark keeps its watermark in whole milliseconds.
    timeline = StreamJoin(round(settings.label_timeout * MICROS), round(lag * 1000) * 1000)
    events = read_events(settings, predictions, labels, arrival=batch_start())
    layout = {
        "classes": repr(settings.classes),
        "by": repr(settings.by),
        "label_timeout": f"{settings.label_timeout}s",
        "column types": events.schema["event"].dataType.simpleString(),
    }
    files = BacklogFiles(spark, os.fspath(checkpoint), layout, has_amounts(events))
    sink = _Sink(monitor, timeline, files)
    writer = (
        describe(timeline.judge(events), settings)
        .writeStream.outputMode("update")
        .option("checkpointLocation", os.fspath(checkpoint))
        .foreachBatch(sink.add_batch)
    )
    if trigger is not None:
        writer = writer.trigger(**trigger)
    with _defaults_for_query(spark):
        query = writer.start()
    sink.query_id.set_result(query.id)
    return query


class _Sink:
    """Adds each batch once. Spark repeats only a batch that failed, under the same number."""

    def __init__(self, monitor: Monitor, timeline: StreamJoin, files: BacklogFiles) -> None:
        self.query_id: Future[str] = Future()  # the first batch may begin before this is known
        self._monitor = monitor
        self._timeline = timeline
        self._files = files
        self._backlog = Backlog()

    def add_batch(self, batch: DataFrame, number: int) -> None:
        if self._backlog.batch != number - 1:
            self._backlog = self._files.load(number - 1)
        facts = self._timeline.settle(batch, self._backlog.horizon)
        groups = count_groups(facts, self._monitor)
        tables = Tables(self._monitor, groups.collect())
        if late := sum(results["expired"] for results in tables.results.values()):
            logger.warning(
                "%s: %d events came too late to be joined, and count as expired. "
                "If one stream lags behind the other, raise lateness",
                self._monitor.name,
                late,
            )
        backlog = self._backlog.advance(tables, tables.newest_time - self._timeline.lateness)
        self._files.save(backlog)
        # Each checkpoint has its own query id, so a new one's batch 0 is not taken for a repeat.
        tables.add_to_monitor(f"spark/{self.query_id.result()}/{number}")
        self._backlog = backlog


@contextmanager
def _defaults_for_query(spark: SparkSession) -> Iterator[None]:
    """Fill in what the user has not set. A query copies the session's settings as it starts."""
    defaults = {
        # Each partition is a state store to commit, so Spark's 200 make even a tiny batch slow.
        "spark.sql.shuffle.partitions": str(spark.sparkContext.defaultParallelism),
        # A batch without events has nothing to count.
        "spark.sql.streaming.noDataMicroBatches.enabled": "false",
        # With a group for each id, the hash aggregate falls back to sorting, in each of its passes.
        "spark.sql.execution.useObjectHashAggregateExec": "false",
    }
    unset = [name for name in defaults if spark.conf.get(name, None) is None]
    try:
        for name in unset:
            spark.conf.set(name, defaults[name])
        yield
    finally:
        for name in unset:
            spark.conf.unset(name)
