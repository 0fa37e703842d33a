"""Bounds the join of endless streams in time: what Spark remembers, and what comes too late."""

from dataclasses import dataclass

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as sf

from streameval.spark.counting import waiting_since
from streameval.spark.expressions import parameter
from streameval.spark.join import JUDGED, JoinResult, bypass, judge

STEPS_PER_TIMEOUT = 10  # deadlines are rounded up to a step, so that few reach the driver
TIMEOUTS_PER_PERIOD = 8  # longer periods copy fewer events, and keep them for longer


@dataclass(frozen=True, slots=True)
class StreamJoin:
    """The join of two streams, cut into periods, as Spark forgets only state keyed by a window.

    Each period has a window that reaches one timeout further on either side. An event goes into
    every window that covers it, and gets its verdict from its own period's, which therefore holds
    all its possible partners and copies. Durations are in microseconds.
    """

    timeout: int
    lateness: int

    def judge(self, events: DataFrame) -> DataFrame:
        """A stream of each batch's events, twice: as the join judged them, and as if too late.

        Spark drops late events on their way into the state, where they cannot be counted. The
        second copy goes around it, and `settle` keeps one copy of each event.
        """
        margin = STEPS_PER_TIMEOUT * self._step
        period = TIMEOUTS_PER_PERIOD * margin
        time = sf.col("event.time")
        timed = (
            events.where("valid")
            .withColumn("timestamp", sf.timestamp_micros(time))
            .withWatermark("timestamp", _interval(self.lateness))
        )
        window = sf.window("timestamp", _interval(period + 2 * margin), _interval(period))
        period_start = sf.unix_micros(sf.col("window.start")) + margin
        in_period = (time >= period_start) & (time < period_start + period)
        # Spark hands over only the histories that grew in this batch.
        is_new = sf.col("event.arrival") == sf.element_at("history", -1)["arrival"]
        judged = judge(timed, self.timeout, window).where(in_period & is_new)
        unjudged = sf.when(sf.col("valid"), JoinResult.EXPIRED.value).otherwise(
            JoinResult.INVALID.value
        )
        return judged.select(*JUDGED).union(bypass(events, unjudged))

    def settle(self, facts: DataFrame, horizon: int) -> DataFrame:
        """One verdict for each event, and a `deadline`, given that those up to `horizon` passed.

        The horizon is never behind Spark's watermark, and a window outlasts its period's
        deadlines, so whatever Spark dropped is late here too.
        """
        # Deadlines are multiples of the step, so this is the first time whose deadline is open.
        cutoff = horizon - horizon % self._step - STEPS_PER_TIMEOUT * self._step
        is_late = sf.col("time") < sf.col("cutoff")
        missed = JoinResult.MATCHED.holds() & (sf.col("partner_time") < sf.col("cutoff"))
        return (
            facts.withColumn("cutoff", parameter(cutoff))
            .where(JoinResult.INVALID.holds() | (JoinResult.EXPIRED.holds() == is_late))
            .withColumn(
                "verdict", sf.when(missed, JoinResult.WAITING.value).otherwise(sf.col("verdict"))
            )
            .withColumn("deadline", self._deadline(waiting_since()))
        )

    @property
    def _step(self) -> int:
        return -(-self.timeout // STEPS_PER_TIMEOUT)

    def _deadline(self, time: Column) -> Column:
        return time - sf.pmod(time, self._step) + (STEPS_PER_TIMEOUT + 1) * self._step


def batch_start() -> Column:
    """When the batch began. It is the same all through a batch, and when that is repeated."""
    return sf.unix_micros(sf.current_timestamp())


def _interval(micros: int) -> str:
    return f"{micros} microseconds"
