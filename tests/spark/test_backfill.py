from collections import Counter
from decimal import Decimal

import pytest
from pyspark.sql import functions as sf

import streameval as se
from streameval.spark import backfill
from tests.spark.traffic import (
    NOW,
    TIMEOUT,
    Folders,
    Label,
    Prediction,
    assert_same,
    in_process,
    messy_batches,
    watch,
)
from tests.support import FakeClock, cells

pytestmark = pytest.mark.spark


def test_messy_history_counts_exactly_as_in_process_and_only_once(spark, tmp_path):
    settings = {"calibration": se.Calibration((0.0, 0.5, 1.0), (0.0, 0.1, 0.9))}
    batches, folders, watched = messy_batches(1, seed=2), Folders(tmp_path), watch(**settings)
    folders.write(*batches)
    for _ in range(2):
        backfill(watched.monitor, *folders.read(spark.read), batch_id="monday")
    assert_same(watched, in_process(batches, **settings))


def test_an_id_is_free_again_once_it_expires_but_not_once_it_matches(spark, tmp_path):
    start = NOW - 10 * TIMEOUT
    batch = [Prediction("last", NOW)]
    for name, kinds in {"reused": "P-PL", "matched": "PL-PL", "early": "L-PL"}.items():
        time = start
        for kind in kinds:
            time += 2 * TIMEOUT if kind == "-" else 1
            batch += {"P": [Prediction(name, time)], "L": [Label(name, time)], "-": []}[kind]
    folders, watched = Folders(tmp_path), watch()
    folders.write(batch)
    backfill(watched.monitor, *folders.read(spark.read), batch_id=0)
    assert watched.results("label") == {"matched": 3, "duplicate": 1, "expired": 1}
    assert watched.exported() == in_process([batch]).exported()


def test_the_rows_that_reach_the_monitor_do_not_grow_with_the_events(spark, monkeypatch):
    def rows_for(pairs):
        monitor, rows = watch(by=()).monitor, []
        add_counts = monitor.add_counts

        def count_rows(outcomes, **rest):
            rows.extend([*outcomes, *rest["predictions"]])
            add_counts(outcomes, **rest)

        monkeypatch.setattr(monitor, "add_counts", count_rows)
        events = spark.range(pairs).select(
            sf.col("id").alias("prediction_id"),
            (NOW - 86_400 * (1 + sf.rand(0))).alias("timestamp"),
            (0.2 + sf.rand(1) / 2).alias("score"),
            (sf.col("id") % 2).alias("y_true"),
        )
        backfill(monitor, events, events, batch_id=0)
        assert monitor.snapshot().n == pairs
        return len(rows)

    assert rows_for(5_000) == rows_for(50_000) < 200


def reviewed(spark, start, hours, flagged_per_1000=100):
    """1,000 predictions an hour, and a minute later the labels of the flagged and of 1 in 7."""
    number = sf.col("id")
    is_flagged = number * 37 % 1000 < flagged_per_1000
    everything = spark.range(1000 * hours, numPartitions=1).select(
        sf.concat(sf.lit(f"{start}/"), number).alias("prediction_id"),
        (start + number * 3.6).alias("timestamp"),
        is_flagged.alias("y_pred"),
        (number * 37 % 1000).between(20, 119).alias("y_true"),
        (number % 9973 / 100).cast("decimal(9, 2)").alias("amount"),
        (is_flagged | (number % 7 == 0)).alias("is_reviewed"),
    )
    labels = everything.where("is_reviewed").withColumn("timestamp", sf.col("timestamp") + 60)
    return everything, labels


def recount(frame):
    """The count and the amount of tp, fp, fn and tn."""
    counts, amounts = Counter(), Counter()
    for row in frame.collect():
        counts[row.y_true, row.y_pred] += 1
        amounts[row.y_true, row.y_pred] += row.amount
    order = [(True, True), (False, True), (True, False), (False, False)]
    return tuple(counts[each] for each in order), tuple(float(amounts[each]) for each in order)


def test_a_sample_of_reviews_gives_the_true_figures(spark):
    monitor = watch(by=(), feedback="sampled").monitor
    everything, labels = reviewed(spark, NOW - 15 * 3600, hours=14)
    backfill(monitor, everything, labels, batch_id=0)
    snapshot = monitor.snapshot()
    assert (cells(snapshot.observed), cells(snapshot.observed.by_amount)) == recount(labels)
    counts, amounts = recount(everything)
    assert snapshot.n == sum(counts)
    assert cells(snapshot) == pytest.approx(counts, rel=0.05)
    assert cells(snapshot.by_amount) == pytest.approx(amounts, rel=0.1)
    assert snapshot.observed.recall > 0.96 > 0.81 > snapshot.recall


def test_feedback_counts_from_the_moment_that_it_was_switched_on(spark, tmp_path):
    start, switch = NOW - 15 * 3600, NOW - 10 * 3600 + 1
    settings = {"by": (), "store": f"sqlite:///{tmp_path}/store.sqlite"}
    clock = FakeClock(switch)
    with watch(clock=clock, **settings).monitor as monitor:
        monitor.update(1, 1)
    with watch(clock=clock, feedback="sampled", **settings).monitor as monitor:
        monitor.snapshot()
        clock.advance(NOW - switch)
        everything, labels = reviewed(spark, start, hours=14)
        backfill(monitor, everything, labels, batch_id=0)
        assert monitor.snapshot().n == everything.where(f"timestamp >= {switch}").count()


@pytest.mark.parametrize("feedback", [None, "sampled"])
def test_each_kind_of_alarm_sees_its_own_fall(spark, feedback):
    clock, changes = FakeClock(), []
    alarms = [se.RecallDrop(0.8), se.PrecisionDrop(0.8), se.PositiveRateDrop(0.1)]
    settings = {"alarm": alarms, "on_alarm": changes.append, "feedback": feedback}
    monitor = watch(by=(), clock=clock, **settings).monitor
    opened = []
    for flagged in (100, 25):
        start = clock.now
        clock.advance(15 * 3600)
        backfill(monitor, *reviewed(spark, start, 14, flagged), batch_id=flagged)
        opened.append({change.figure for change in changes if change.open})
    assert opened == [set(), {"recall", "precision", "positive_rate"}]


def test_amounts_add_up_exactly_past_what_a_row_or_a_long_holds(spark):
    monitor, amount = watch(by=()).monitor, Decimal("999999999999.9999")
    events = spark.range(1001).select(
        sf.col("id").alias("prediction_id"),
        *[sf.lit(value).alias(name) for name, value in [("timestamp", NOW), ("amount", amount)]],
        *[sf.lit(1).alias(name) for name in ("y_pred", "y_true")],
    )
    backfill(monitor, events, events, batch_id=0)
    assert (monitor.snapshot().tp, monitor.snapshot().by_amount.tp) == (1001, float(1001 * amount))


def test_streaming_frames_are_refused(spark, tmp_path):
    with pytest.raises(ValueError, match="use start_query"):
        backfill(watch().monitor, *Folders(tmp_path).read(spark.readStream), batch_id=0)


def test_a_default_job_counts_under_the_stored_definition(spark, tmp_path, new_monitor, clock):
    clock.now, store = NOW, f"sqlite:///{tmp_path}/store.sqlite"
    service = new_monitor(store=store, feedback="sampled", windows=["1h"], by=["shop"])
    job = new_monitor(store=store, classes=(2, 0, 1), positive=1)
    rows = [("old", NOW - 7200, 1), ("new", NOW - 60, 2)]
    predictions = spark.createDataFrame(rows, "prediction_id string, timestamp double, y_pred int")
    labels = predictions.select(
        "prediction_id", sf.lit(NOW).alias("timestamp"), sf.lit(1).alias("y_true")
    )
    backfill(job, predictions, labels, batch_id=0)
    assert (cells(service.snapshot()), cells(service.snapshot("1h"))) == (
        (1, 0, 1, 0),
        (0, 0, 1, 0),
    )
    with new_monitor(store=store, feedback="reported") as deployed:
        deployed.update(1, 1)
    with pytest.raises(ValueError, match="cannot honour feedback='reported'"):
        backfill(job, predictions, labels, batch_id=1)
