import pytest

from streameval.spark import start_query
from streameval.spark.timeline import TIMEOUTS_PER_PERIOD
from tests.spark.traffic import (
    BY_AMOUNT,
    NOW,
    TIMEOUT,
    Folders,
    Label,
    Prediction,
    assert_same,
    in_process,
    messy_batches,
    watch,
    with_amounts,
)
from tests.support import sample

pytestmark = pytest.mark.spark

START = NOW - 100 * TIMEOUT


def test_a_messy_stream_counts_exactly_as_in_process(spark, tmp_path):
    batches, folders, watched = messy_batches(8), Folders(tmp_path), watch()
    folders.write(*batches)
    folders.run(spark, watched.monitor)
    assert_same(watched, in_process(batches))
    for side in ("label", "prediction"):
        assert watched.results(side).keys() == {"matched", "duplicate", "expired"}


@pytest.mark.parametrize("feedback", [None, "sampled"])
def test_amounts_and_projections_are_those_of_single_calls(spark, tmp_path, feedback):
    settings = {"costs": BY_AMOUNT, "feedback": feedback}
    batches = list(map(with_amounts, messy_batches(3, seed=3)))
    folders, watched = Folders(tmp_path, amounts=True), watch(**settings)
    folders.write(*batches)
    folders.run(spark, watched.monitor)
    expected = in_process(batches, **settings)
    assert_same(watched, expected)
    assert watched.monitor.snapshot().by_amount.fn > 0
    assert str(watched.monitor.snapshot()) == str(expected.monitor.snapshot())


def test_the_first_to_arrive_counts_whatever_the_timestamps(spark, tmp_path):
    # One id at every phase of the periods into which the state is cut.
    times = {f"id-{time}": START + time for time in range(0, TIMEOUTS_PER_PERIOD * TIMEOUT, 25)}
    folders, watched = Folders(tmp_path), watch()
    folders.write(
        [Prediction(name, time, y_pred=1) for name, time in times.items()],
        [Prediction(name, time - 290, y_pred=0) for name, time in times.items()],
        [Label(name, time - TIMEOUT, 0) for name, time in times.items()],
        [Label(name, time + 300, 1) for name, time in times.items()],
        [Label(name, time - 200, 0) for name, time in times.items()],
    )
    folders.run(spark, watched.monitor, lateness="1d")
    snapshot = watched.monitor.snapshot()
    assert snapshot.n == snapshot.tp == len(times)
    assert watched.results("prediction") == {"matched": len(times), "duplicate": len(times)}


def test_without_labels_predictions_still_expire_and_the_state_is_dropped(spark, tmp_path):
    folders, watched = Folders(tmp_path), watch()
    folders.write(
        [Prediction(f"old-{number}", START) for number in range(100)],
        [Prediction("newer", NOW - 1)],
        [Prediction("newest", NOW)],
    )
    session = spark.newSession()  # which has Spark's own number of partitions
    query = folders.run(session, watched.monitor)
    assert watched.results("prediction") == {"expired": 100}
    assert sample(watched.registry, "predictions_total", predicted="1") == 102
    state = query.lastProgress.stateOperators[0]
    assert state.numRowsTotal <= 4
    assert state.numShufflePartitions == 2
    assert session.conf.get("spark.sql.shuffle.partitions") == "200"


def test_what_comes_too_late_counts_as_expired_and_is_logged(spark, tmp_path, caplog):
    cutoff = NOW - 2 * TIMEOUT
    folders, watched = Folders(tmp_path), watch()
    folders.write(
        [Prediction("gone", cutoff - 100), Prediction("waits", cutoff), Prediction("new", NOW)],
        [Label("gone", cutoff + 100), Label("waits", cutoff)],
        [Prediction("dropped by Spark", START), Label("dropped by Spark", START)],
    )
    query = folders.run(spark, watched.monitor)
    assert query.lastProgress.stateOperators[0].numRowsDroppedByWatermark > 0
    assert watched.results("prediction") == {"matched": 1, "expired": 2}
    assert watched.results("label") == {"matched": 1, "expired": 1}
    assert sample(watched.registry, "predictions_total", predicted="1") == 4
    assert "ads: 2 events came too late" in caplog.text


def test_a_time_far_ahead_does_not_expire_what_is_waiting(spark, tmp_path):
    folders, watched = Folders(tmp_path), watch()
    folders.write([Prediction("a", NOW), Label("b", 9e10)], [], [Label("a", NOW)])
    folders.run(spark, watched.monitor)
    assert watched.monitor.snapshot().n == 1
    assert sample(watched.registry, "errors_total", reason="invalid_event") == 1


def test_the_users_own_spark_settings_are_kept(spark, tmp_path):
    session, folders = spark.newSession(), Folders(tmp_path)
    session.conf.set("spark.sql.shuffle.partitions", "1")
    session.conf.set("spark.sql.ansi.enabled", "false")
    session.conf.set(
        "spark.sql.streaming.stateStore.providerClass",
        "org.apache.spark.sql.execution.streaming.state.RocksDBStateStoreProvider",
    )
    batches, watched = messy_batches(2), watch()
    folders.write(*batches)
    query = folders.run(session, watched.monitor)
    assert query.lastProgress.stateOperators[0].numShufflePartitions == 1
    assert_same(watched, in_process(batches))


def test_a_bad_call_starts_no_query(spark, tmp_path):
    folders, monitor = Folders(tmp_path), watch().monitor
    predictions, labels = folders.read(spark.readStream)
    with pytest.raises(ValueError, match="use backfill"):
        start_query(monitor, predictions, folders.read(spark.read)[1], checkpoint=tmp_path)
    with pytest.raises(ValueError, match="lateness must be"):
        start_query(monitor, predictions, labels, checkpoint=tmp_path, lateness="soon")
    with pytest.raises(ValueError, match="cannot honour relabel"):
        start_query(watch(relabel=True).monitor, predictions, labels, checkpoint=tmp_path)
    assert not spark.streams.active
