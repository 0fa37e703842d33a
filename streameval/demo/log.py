"""The demo's predictions as a CSV file for `streameval replay`."""

import csv
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from typing import TextIO

from streameval.demo.shuttle import Measurement

# The data has no dates, so the log makes them up: a reading a second from here.
START = datetime(2025, 1, 1, tzinfo=UTC)


def write_log(
    file: TextIO, readings: Iterable[Measurement], scores: Iterable[float], threshold: float
) -> None:
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow(["id", "time", "score", "y_pred", "y_true"])
    for index, (reading, score) in enumerate(zip(readings, scores, strict=True)):
        time = (START + timedelta(seconds=index)).isoformat()
        writer.writerow([index, time, score, int(score >= threshold), reading.anomaly])
