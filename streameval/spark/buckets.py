"""Cuts time wherever the monitor does, so that the events between two cuts can share a row."""

from collections.abc import Sequence
from math import floor
from typing import NamedTuple, Self

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as sf

from streameval.codes import MAX_SECONDS_AHEAD
from streameval.counts.windows import BUCKETS_PER_SPAN
from streameval.feedback.delays import history_table
from streameval.feedback.tables import window_table
from streameval.monitor import Monitor, view_of
from streameval.reading.view import FLUSH_SECONDS
from streameval.runtime.clock import Clock
from streameval.spark.columns import MICROS
from streameval.spark.events import refuse_definition
from streameval.spark.expressions import parameter, with_bin


class Cuts(NamedTuple):
    """What the monitor tells times apart by: its definition, and the windows of every process."""

    now: float
    spans: Sequence[float]
    has_feedback: bool
    switched_at: float | None
    """When `feedback` was switched on for a stored monitor, which omits what came before."""

    @classmethod
    def of(cls, monitor: Monitor) -> Self:
        """Read the cuts, after any takeover that the coming tables would bring about."""
        view = view_of(monitor)
        view.backend.claim(FLUSH_SECONDS)
        reader = view.read()
        plan, tables, profile = reader.state.plan, reader.state.feedback, reader.profile
        refuse_definition(profile.feedback and profile.feedback.kind, profile.join.relabel)
        spans = [each.span for each in plan.windows if each.span]
        spans = list(plan.feedback_spans) if profile.feedback else spans
        switched_at = None if tables is None else tables.switched_at
        return cls(monitor.now(), spans, bool(profile.feedback), switched_at)


def with_buckets(frame: DataFrame, cuts: Cuts) -> tuple[DataFrame, list[Column]]:
    """The frame, and the columns that differ wherever the monitor can tell two `time`s apart."""
    now, seconds = cuts.now, sf.col("seconds")
    frame = frame.withColumn("seconds", sf.col("time") / MICROS)
    if not cuts.has_feedback:
        rates = {span: BUCKETS_PER_SPAN / span for span in cuts.spans}
        return frame, [_bucket(seconds * rate, (now - span) * rate) for span, rate in rates.items()]
    lengths = {span: window_table(span, 1, Clock(None)).seconds for span in cuts.spans}
    keys = [_bucket(seconds / length, (now - span) / length) for span, length in lengths.items()]
    edges = sorted(_cohort_starts(now) + ([] if cuts.switched_at is None else [cuts.switched_at]))
    return with_bin(frame, "seconds", edges, name="cohort"), [sf.col("cohort"), *keys]


def _bucket(position: Column, oldest: float) -> Column:
    """A window's own bucket, or one for all that is too old for it."""
    return sf.greatest(sf.floor(position), parameter(floor(oldest) - 1))


def _cohort_starts(now: float) -> list[float]:
    """When each all-time cohort starts. They only merge as they age, so these cuts last."""
    table = history_table(1, Clock(None))
    newest, furthest = (floor(time / table.seconds) for time in (now, now + MAX_SECONDS_AHEAD))
    table.advance(newest)
    starts = [start for _, start, _ in table.cohorts()] + list(range(newest + 1, furthest + 1))
    return [start * table.seconds for start in starts]
