"""Messy traffic, and the two ways to count it: in process, and from files that Spark reads."""

import json
import math
import os
import random
from collections import defaultdict
from typing import NamedTuple

import pytest
from prometheus_client import CollectorRegistry

import streameval as se
from streameval.metrics.bins import EDGES
from streameval.spark import start_query
from tests.support import FakeClock, samples

TIMEOUT = 600
NOW = FakeClock().now
KEYS = "prediction_id string, timestamp double"
BY_AMOUNT = se.Costs(fp=1, fn=7, per_unit_amount={"fn": 1})
SCHEMAS = {
    "predictions": f"{KEYS}, y_pred int, score double, region string",
    "labels": f"{KEYS}, y_true int",
}


class Prediction(NamedTuple):
    prediction_id: str
    timestamp: float
    y_pred: int | None = 1
    score: float | None = None
    region: str | None = "eu"
    amount: float | None = None


class Label(NamedTuple):
    prediction_id: str
    timestamp: float
    y_true: int | None = 1


class Watched(NamedTuple):
    monitor: se.Monitor
    registry: CollectorRegistry

    def results(self, side):
        found = samples(self.registry, f"{side}_results_total")
        return {each.labels["result"]: each.value for each in found if each.value}

    def exported(self):
        """Every sample that Spark and the in-process join must agree on."""
        apart = ("streameval_pending_", "streameval_last_label_")
        return {
            (found.name, *sorted(pair for pair in found.labels.items() if pair[0] != "store")): (
                found.value
            )
            for family in self.registry.collect()
            for found in family.samples
            if not found.name.startswith(apart)
        }


def watch(**settings):
    registry = CollectorRegistry()
    defaults = {
        "windows": ["45m", "3h"],
        "by": ("region",),
        "costs": se.Costs(fp=1, fn=7),
        "threshold": 0.425,  # inside a bin
        "label_timeout": f"{TIMEOUT}s",
        "clock": FakeClock(),
    }
    return Watched(se.Monitor("ads", registry=registry, **{**defaults, **settings}), registry)


def assert_same(actual, expected):
    """Counts are below a million, so this tolerance holds them to equality. Sums get rounding."""
    assert actual.exported() == pytest.approx(expected.exported(), rel=1e-6)
    for window in ("all", "45m"):
        for threshold in (1e-5, 0.07, 0.5, 0.99):
            one, other = (each.monitor.snapshot(window) for each in (actual, expected))
            one, other = one.at_threshold(threshold), other.at_threshold(threshold)
            assert one == other
            assert one.total_cost == pytest.approx(other.total_cost, rel=1e-12)


def messy_batches(count, seed=0):
    """Two hours of traffic: shuffled, late, repeated, contradictory, incomplete and wrong.

    One last prediction comes so long after, that all which was waiting before it expires.
    """
    rng = random.Random(seed)
    start, span = NOW - 3 * 3600, 2 * 3600
    batches = defaultdict(list)
    for number in range(1500):
        for event in _story(rng, f"id-{number}", start + rng.randrange(span * 8) / 8):
            arrival = min(event.timestamp, NOW) + rng.uniform(0, TIMEOUT)
            batches[min(int((arrival - start) / span * count), count - 1)].append(event)
    batches[count - 1].append(Prediction("last", NOW))
    return [rng.sample(batches[each], len(batches[each])) for each in range(count)]


def with_amounts(batch):
    """Each copy of a prediction gets an amount of its own. Some are missing, and a few are bad."""
    rng = random.Random(len(batch))

    def amount():
        return rng.choices([rng.randrange(10**5) / 100, None, 0, -1, 2e12], [80, 10, 6, 2, 2])[0]

    return [
        each if isinstance(each, Label) or each[0] == "last" else each._replace(amount=amount())
        for each in batch
    ]


def _story(rng, name, time):
    def predict(at):
        score = rng.choice([rng.random(), rng.random(), rng.choice(EDGES), 0.425, None])
        region = rng.choice(["eu", "us", "it's `odd`", None])
        return Prediction(name, at, rng.choice([None, None, 0, 1]), score, region)

    def label(delay):
        return Label(name, time + delay, rng.choice([0, 1]))

    delay = rng.choice([0, 1, 60, rng.randrange(8, 2400) / 8])
    prediction, truth = predict(time), label(delay)
    return rng.choice(
        [
            *[[prediction, truth]] * 4,
            [prediction],
            [truth],
            [prediction, label(-delay)],
            [prediction, label(TIMEOUT - 0.125)],
            [prediction, label(TIMEOUT)],
            [prediction, label(-TIMEOUT)],
            [prediction, prediction, truth, truth, truth],
            [prediction, predict(time + 200), truth],
            [prediction, truth, label(delay + 250)],
            [prediction, truth._replace(y_true=None)],
            [prediction._replace(score=1.5), truth],
            [prediction._replace(prediction_id=""), truth._replace(y_true=2)],
            [prediction, truth._replace(timestamp=1e12)],
            [prediction._replace(prediction_id=name.ljust(rng.choice([256, 257])))],
            [prediction._replace(region="x" * rng.choice([1000, 1001])), truth],
        ]
    )


def in_process(batches, **settings):
    """What a monitor makes of the batches, each in the order of its timestamps."""
    clock = FakeClock(NOW - TIMEOUT)
    watched = watch(clock=clock, **settings)
    for batch in batches:
        for event in sorted(batch, key=_order):
            if event.prediction_id == "last":
                last = event
            else:
                _record(watched.monitor, event)
    clock.advance(TIMEOUT)
    _record(watched.monitor, last)
    return watched


def _order(event):
    amount = getattr(event, "amount", None)
    return event.timestamp, isinstance(event, Label), math.inf if amount is None else amount


def _record(monitor, event):
    fields = event._asdict()
    try:
        if isinstance(event, Label):
            monitor.record_label(**fields)
        else:
            monitor.slice(region=fields.pop("region")).record_prediction(**fields)
    except se.InvalidEvent:
        pass  # it is counted


class Folders:
    """A folder of JSON files for each stream, and a checkpoint."""

    def __init__(self, root, amounts=False):
        self.root = root
        self.schemas = dict(SCHEMAS)
        if amounts:
            self.schemas["predictions"] += ", amount double"
        for name in SCHEMAS:
            (root / name).mkdir(exist_ok=True)

    def write(self, *batches):
        for batch in batches:
            number = len(list(self.root.glob("labels/*")))
            for name, kind in zip(SCHEMAS, (Prediction, Label), strict=True):
                lines = [json.dumps(each._asdict()) for each in batch if isinstance(each, kind)]
                staged = self.root / "staged"
                staged.write_text("\n".join(lines) + "\n")
                os.utime(staged, (NOW + number, NOW + number))  # Spark reads the oldest first
                staged.rename(self.root / name / f"{number}.json")

    def read(self, reader):
        """The predictions and the labels."""
        return [reader.json(str(self.root / name), schema) for name, schema in self.schemas.items()]

    def run(self, spark, monitor, checkpoint="checkpoint", **options):
        """Start a query, and let it count what has been written, a batch at a time."""
        query = start_query(
            monitor,
            *self.read(spark.readStream.option("maxFilesPerTrigger", 1)),
            checkpoint=self.root / checkpoint,
            trigger={"availableNow": True},
            **options,
        )
        query.awaitTermination()
        return query
