"""The demo's data, its model and its fault."""

from typing import Any, NamedTuple

CREDIT = "Data: Statlog (Shuttle) from the UCI Machine Learning Repository, bundled with river."
SERVED = 40_000
FAULT_AT = 20_000
STUCK_SENSOR = "f1"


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
