"""The Spark query against a hand-written join and count, on two local cores."""

import os
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from prometheus_client import CollectorRegistry
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as sf

import streameval as se
from benchmarks.harness import Result, side_by_side
from streameval.spark import start_query

EVENTS = 2_000_000
BATCHES = 5
TIMEOUT = 600
SPAN = 8 * TIMEOUT  # one whole period of the join's state, so that its phase does not matter

# Both queries run with these.
SETTINGS = {
    "spark.driver.host": "127.0.0.1",
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.driver.memory": "4g",
    "spark.ui.enabled": "false",
    "spark.ui.showConsoleProgress": "false",
    "spark.log.level": "ERROR",
    "spark.sql.shuffle.partitions": "2",
    "spark.sql.streaming.noDataMicroBatches.enabled": "false",
}


class RowCountingMonitor(se.Monitor):
    rows = 0

    def add_counts(self, outcomes: Any, *, predictions: Any, **rest: Any) -> None:
        self.rows += len(outcomes) + len(predictions)
        super().add_counts(outcomes, predictions=predictions, **rest)


class Traffic:
    """Predictions and their labels as Parquet, a file of each for a batch. 1% of labels repeat."""

    def __init__(self, spark: SparkSession, folder: Path, events: int, start: float) -> None:
        self.spark, self.folder, self.pairs = spark, folder, events // 2
        number = sf.col("id")
        size = self.pairs // BATCHES
        for batch in range(BATCHES):
            pairs = spark.range(batch * size, (batch + 1) * size, numPartitions=1).select(
                number,
                sf.concat(sf.lit("request-"), number).alias("prediction_id"),
                sf.timestamp_seconds(start + number * (SPAN / self.pairs)).alias("timestamp"),
                sf.rand(seed=batch).alias("score"),
                sf.array(*map(sf.lit, ["eu", "us", "asia"]))[number % 3].alias("region"),
            )
            delay = sf.make_dt_interval(secs=sf.rand(seed=100 + batch) * (TIMEOUT - 1))
            labels = pairs.select(
                "prediction_id",
                (sf.col("timestamp") + delay).alias("timestamp"),
                (sf.rand(seed=200 + batch) < sf.col("score")).cast("int").alias("y_true"),
                sf.when(number % 100 == 0, 2).otherwise(1).alias("copies"),
            )
            labels = labels.select("*", sf.explode(sf.sequence(sf.lit(1), "copies")))
            pairs.drop("id").write.mode("append").parquet(str(folder / "predictions"))
            labels.drop("copies", "col").write.mode("append").parquet(str(folder / "labels"))

    def stream(self, name: str) -> DataFrame:
        path = str(self.folder / name)
        reader = self.spark.readStream.schema(self.spark.read.parquet(path).schema)
        return reader.option("maxFilesPerTrigger", 1).parquet(path)

    def checkpoint(self) -> str:
        return tempfile.mkdtemp(dir=self.folder)


def with_streameval(traffic: Traffic) -> RowCountingMonitor:
    monitor = RowCountingMonitor(
        "ads",
        windows=[10_000, "1d"],
        by=("region",),
        label_timeout=f"{TIMEOUT}s",
        registry=CollectorRegistry(),
    )
    query = start_query(
        monitor,
        traffic.stream("predictions"),
        traffic.stream("labels"),
        checkpoint=traffic.checkpoint(),
        trigger={"availableNow": True},
    )
    query.awaitTermination()
    assert monitor.snapshot().n == traffic.pairs
    return monitor


def by_hand(traffic: Traffic) -> None:
    """The confusion matrix alone: no slices, scores, delays, windows or books."""
    timeout = f"{TIMEOUT} seconds"
    predictions = traffic.stream("predictions").withWatermark("timestamp", timeout)
    labels = traffic.stream("labels").toDF("label_id", "label_time", "y_true")
    is_pair = sf.expr(
        f"prediction_id = label_id AND label_time > timestamp - INTERVAL {timeout} "
        f"AND label_time < timestamp + INTERVAL {timeout}"
    )
    matrix: Counter[tuple[int, bool]] = Counter()

    def count(batch: DataFrame, _: int) -> None:
        for y_true, y_pred, n in batch.groupBy("y_true", sf.col("score") >= 0.5).count().collect():
            matrix[y_true, y_pred] += n

    query = (
        predictions.join(labels.withWatermark("label_time", timeout), is_pair)
        .select("prediction_id", "timestamp", "score", "y_true")
        .dropDuplicates(["prediction_id", "timestamp"])
        .writeStream.foreachBatch(count)
        .trigger(availableNow=True)
        .start(checkpointLocation=traffic.checkpoint())
    )
    query.awaitTermination()
    assert matrix.total() == traffic.pairs


def run() -> Iterator[Result]:
    os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
    with (
        tempfile.TemporaryDirectory() as folder,
        SparkSession.builder.master("local[2]").config(map=SETTINGS).getOrCreate() as spark,
    ):
        start = time.time() - SPAN - TIMEOUT
        small = Traffic(spark, Path(folder, "small"), EVENTS // 10, start)
        large = Traffic(spark, Path(folder, "large"), EVENTS, start)
        by_hand(small)  # the small runs also warm up the JVM for both
        rows = [with_streameval(small).rows]
        ours, theirs = side_by_side(
            lambda: rows.append(with_streameval(large).rows), lambda: by_hand(large), rounds=3
        )
    yield Result(
        f"`start_query`, {EVENTS:,} events in {BATCHES} batches, `local[2]`",
        EVENTS / ours,
        "events/s",
        "with slices, scores, delays, two windows and the books",
    )
    yield Result(
        "its time against a hand-written join, de-duplication and confusion matrix",
        ours / theirs,
        "x",
        f"{ours:.1f} s against {theirs:.1f} s",
        at_most=1.7,
    )
    yield Result(
        "rows of counts that reach the driver, with 10x the events",
        rows[-1] / rows[0],
        "x",
        f"{rows[0]:,} rows for {EVENTS // 10:,} events, {rows[-1]:,} for {EVENTS:,}",
        at_most=1.5,
    )
