"""The demo's data, its model and its fault, and its predictions as a file to replay."""

import csv
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple, TextIO

CREDIT = "Data: Statlog (Shuttle) from the UCI Machine Learning Repository, bundled with river."
SERVED = 40_000
FAULT_AT = 20_000
STUCK_SENSOR = "f1"
# The data has no dates, so the log makes them up: a reading a second from here.
START = datetime(2025, 1, 1, tzinfo=UTC)


class Measurement(NamedTuple):
    sensors: dict[str, float]
    anomaly: int


def prepare() -> tuple[Any, list[Measurement]]:
    """A model trained on the first readings, and the rest of them, with the fault injected."""
    from river import datasets, linear_model, preprocessing

    readings = [Measurement(*row) for row in datasets.Shuttle()]
    model = preprocessing.StandardScaler() | linear_model.LogisticRegression()
    for sensors, anomaly in readings[:-SERVED]:
        model.learn_one(sensors, anomaly)
    served = readings[-SERVED:]
    stuck_value = served[FAULT_AT].sensors[STUCK_SENSOR]
    for reading in served[FAULT_AT:]:
        reading.sensors[STUCK_SENSOR] = stuck_value
    return model, served


def write_log(
    file: TextIO, readings: Iterable[Measurement], scores: Iterable[float], threshold: float
) -> None:
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow(["id", "time", "score", "y_pred", "y_true"])
    for index, (reading, score) in enumerate(zip(readings, scores, strict=True)):
        time = (START + timedelta(seconds=index)).isoformat()
        writer.writerow([index, time, score, int(score >= threshold), reading.anomaly])
