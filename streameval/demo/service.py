"""A monitored model whose labels arrive late: what a user of streameval would write."""

from collections import defaultdict
from random import Random
from typing import Any

from prometheus_client import CollectorRegistry

from streameval import AlarmChange, Monitor, RecallDrop
from streameval.demo.shuttle import Measurement

WINDOW = 5_000
LABEL_DELAYS = (500, 1_500)  # the least and the most, in readings


class DemoService:
    def __init__(self, model: Any, registry: CollectorRegistry) -> None:
        self.served = 0
        self.alarm_opened_at: int | None = None
        """How many readings had been served when the alarm first opened."""
        self.monitor = Monitor(
            "shuttle",
            windows=[WINDOW, "1m"],
            alarm=RecallDrop(),
            on_alarm=self._note_alarm,
            examples=5,
            max_pending=100_000,
            registry=registry,
        )
        self._model = self.monitor.wrap(model)
        self._labels_due: defaultdict[int, list[tuple[int, int]]] = defaultdict(list)
        self._random = Random(0)

    def serve(self, reading: Measurement) -> float:
        """Score one reading, and take the labels that have come meanwhile."""
        probabilities = self._model.predict_proba_one(reading.sensors, prediction_id=self.served)
        due = self.served + self._random.randint(*LABEL_DELAYS)
        self._labels_due[due].append((self.served, reading.anomaly))
        self.served += 1
        self._record_labels(self.served)
        return float(probabilities[True])

    def collect_last_labels(self) -> None:
        for due in sorted(self._labels_due):
            self._record_labels(due)

    def _record_labels(self, due: int) -> None:
        for prediction_id, anomaly in self._labels_due.pop(due, ()):
            self.monitor.record_label(prediction_id, anomaly)

    def _note_alarm(self, change: AlarmChange) -> None:
        if change.open and self.alarm_opened_at is None:
            self.alarm_opened_at = self.served
