"""Cuts time wherever the monitor does, so that the events between two cuts can share a row."""

from math import floor

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as sf

from streameval.codes import MAX_SECONDS_AHEAD
from streameval.counts.windows import BUCKETS_PER_SPAN
from streameval.feedback.delays import history_table
from streameval.feedback.tables import window_table
from streameval.monitor import Monitor
from streameval.runtime.clock import Clock
from streameval.spark.columns import MICROS
from streameval.spark.expressions import parameter, with_bin


def with_buckets(frame: DataFrame, monitor: Monitor) -> tuple[DataFrame, list[Column]]:
    """The frame, and the columns that differ wherever the monitor can tell two `time`s apart."""
    now, seconds = monitor.now(), sf.col("seconds")
    spans = [window.span for window in monitor.settings.windows if window.span is not None]
    frame = frame.withColumn("seconds", sf.col("time") / MICROS)
    if monitor.settings.feedback is None:
        rates = {span: BUCKETS_PER_SPAN / span for span in spans}
        return frame, [_bucket(seconds * rate, (now - span) * rate) for span, rate in rates.items()]
    lengths = {span: window_table(span, 1, Clock(None)).seconds for span in spans}
    keys = [_bucket(seconds / length, (now - span) / length) for span, length in lengths.items()]
    edges = sorted(_cohort_starts(now) + _feedback_start(monitor))
    return with_bin(frame, "seconds", edges, name="cohort"), [sf.col("cohort"), *keys]


def _bucket(position: Column, oldest: float) -> Column:
    """A window's own bucket, or one for all that is too old for it."""
    return sf.greatest(sf.floor(position), parameter(floor(oldest) - 1))


def _cohort_starts(now: float) -> list[float]:
    """Of the cohorts for all time. They only merge as they age, so these cuts serve for good."""
    table = history_table(1, Clock(None))
    newest, furthest = (floor(time / table.seconds) for time in (now, now + MAX_SECONDS_AHEAD))
    table.advance(newest)
    starts = [start for _, start, _ in table.cohorts()] + list(range(newest + 1, furthest + 1))
    return [start * table.seconds for start in starts]


def _feedback_start(monitor: Monitor) -> list[float]:
    """If `feedback` was switched on for a stored monitor, then when: it omits what came before."""
    monitor._refresh()
    tables = monitor._reader.backend.state.feedback
    return [] if tables is None or tables.switched_at is None else [tables.switched_at]
