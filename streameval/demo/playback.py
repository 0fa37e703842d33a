"""Feeds the service at a pace that a person can watch."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import cycle

from streameval import Snapshot
from streameval.demo.service import WINDOW, DemoService
from streameval.demo.shuttle import FAULT_AT, Measurement

STEP = 200  # readings between two looks at the monitor
READINGS_PER_SECOND = 2_500


@dataclass(frozen=True, slots=True)
class Step:
    """Where things stand after one more stretch of readings."""

    served: int
    labelled: int
    scores: list[float]
    recent: Snapshot
    alarm_opened_at: int | None

    @property
    def stuck(self) -> bool:
        return self.served > FAULT_AT


def play(service: DemoService, readings: Sequence[Measurement], *, paced: bool) -> Iterator[Step]:
    began = time.monotonic()
    for start in range(0, len(readings), STEP):
        if paced:  # against the start, so that a slow machine does not stretch the demo
            time.sleep(max(0, began + start / READINGS_PER_SECOND - time.monotonic()))
        scores = [service.serve(reading) for reading in readings[start : start + STEP]]
        if start + STEP >= len(readings):
            service.collect_last_labels()
        labelled, recent = service.monitor.snapshot().n, service.monitor.snapshot(WINDOW)
        yield Step(service.served, labelled, scores, recent, service.alarm_opened_at)


def repeat_forever(service: DemoService, readings: Sequence[Measurement]) -> None:
    """Keep the series moving for whoever scrapes them."""
    for reading in cycle(readings):
        service.serve(reading)
        if service.served % STEP == 0:
            time.sleep(STEP / READINGS_PER_SECOND)
