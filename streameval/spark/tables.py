"""The counts on the driver, in the form that `Monitor.add_counts` takes."""

from collections import Counter
from collections.abc import Iterable, Iterator
from fractions import Fraction
from typing import Any

from pyspark.sql import Row

from streameval.codes import AMOUNT_UNITS, MAX_SECONDS_AHEAD
from streameval.counts.commands import MAX_ROW_AMOUNT
from streameval.inputs.amounts import MAX_AMOUNT
from streameval.monitor import Monitor
from streameval.spark.columns import MICROS
from streameval.spark.counting import CountTable
from streameval.spark.events import slice_fields
from streameval.spark.join import JoinResult


class Tables:
    """One batch's counts. `waiting` has the change in waiting events, by (is label, deadline)."""

    def __init__(self, monitor: Monitor, groups: Iterable[Row]) -> None:
        self.results: dict[bool, Counter[str]] = {False: Counter(), True: Counter()}
        self.waiting: Counter[tuple[bool, int]] = Counter()
        self.newest_time = 0
        self._monitor = monitor
        # A stream's times were checked against Spark's clock, which may be ahead of the monitor's.
        self._time_limit = monitor.now() + MAX_SECONDS_AHEAD
        self._slice_names = slice_fields(monitor.settings)
        self._outcomes: list[dict[str, Any]] = []
        self._predictions: list[dict[str, Any]] = []
        self._invalid = 0
        for group in groups:
            self._take(group.asDict())

    def add_to_monitor(self, batch_id: str | int) -> None:
        self._monitor.add_counts(
            self._outcomes,
            batch_id=batch_id,
            predictions=self._predictions,
            label_results=self.results[True],
            prediction_results=self.results[False],
            invalid=self._invalid,
        )

    def _take(self, group: dict[str, Any]) -> None:
        if group["table"] == CountTable.PREDICTIONS:
            self._predictions += self._rows(group)
        elif group["table"] != CountTable.VERDICTS:
            y_true = self._monitor.settings.classes[group["y_true"]]
            self._outcomes += self._rows(group, y_true=y_true, delay=group["delay"])
        elif group["verdict"] == JoinResult.INVALID:
            self._invalid += group["events"]
        else:
            self.newest_time = max(self.newest_time, group["time"])
            self._book(
                JoinResult(group["verdict"]), group["is_label"], group["deadline"], group["events"]
            )

    def _rows(self, group: dict[str, Any], **more: object) -> list[dict[str, Any]]:
        position = group["y_pred"]
        row = {
            "count": group["events"],
            "timestamp": min(group["time"] / MICROS, self._time_limit),
            "y_pred": None if position is None else self._monitor.settings.classes[position],
            "score": group["score"],
            **{name: group[field] for field, name in self._slice_names.items()},
            **more,
        }
        if group["amount"] is None:
            return [row]
        return [row | part for part in _parts(group["events"], int(group["amount"]))]

    def _book(self, verdict: JoinResult, is_label: bool, deadline: int, events: int) -> None:
        if verdict is JoinResult.WAITING:
            self.waiting[is_label, deadline] += events
        else:
            self.results[is_label][verdict.name.lower()] += events
        if verdict is JoinResult.MATCHED:
            self.waiting[not is_label, deadline] -= events
            self.results[not is_label]["matched"] += events


def _parts(count: int, units: int) -> Iterator[dict[str, Any]]:
    """A group's count and amount: in one part, unless the sum is more than a row may hold."""
    for left in range(units // ((MAX_ROW_AMOUNT - MAX_AMOUNT) * AMOUNT_UNITS) + 1, 0, -1):
        share = count // left
        amount = units * share // count
        yield {"count": share, "amount": Fraction(amount, AMOUNT_UNITS)}
        count, units = count - share, units - amount
