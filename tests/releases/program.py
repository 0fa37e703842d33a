"""A user's program, which must mean the same to every release: it uses only the first one's API.

Run as a script, it calls each function that its input names, and answers with a line of JSON.
"""

import json
import sys

from prometheus_client import CollectorRegistry

import streameval as se

START = 1_700_000_000
SETTINGS = {
    "classes": ("ok", "fraud"),
    "positive": "fraud",
    "windows": [100, "1h"],
    "by": ["region"],
    "costs": se.Costs(fp=1, fn=5),
    "alarm": se.RecallDrop(0.9, per_slice=True),
    "label_timeout": "1d",
}
LONG_ID = "an id that is long enough to be hashed"
TABLE = [{"y_true": "ok", "y_pred": "ok", "region": "eu", "count": 50}]
ENOUGH_FOR_A_CHECKPOINT = 20_000


class Worker:
    """One monitor. Its methods take and return only what JSON can hold."""

    def __init__(self, store, name="model", more=(), **settings):
        settings |= more
        self.registry = CollectorRegistry()
        settings = SETTINGS | {"clock": lambda: START, "registry": self.registry} | settings
        self.monitor = se.Monitor(name, store=store, **settings)

    def write_history(self):
        """Leaves a checkpoint, log entries after it, an open alarm, and ids in every state."""
        eu, us = self.monitor.slice(region="eu"), self.monitor.slice(region="us")
        self.monitor.add_counts(TABLE, batch_id="first")
        us.update_many(["fraud"] * 20, score=[0.3] * 20)
        eu.record_prediction("waiting", score=0.9)
        self.cause_checkpoint()
        eu.update("ok", None)
        eu.record_predictions(["matched", LONG_ID], score=[0.9] * 2)
        self.monitor.record_labels(["matched", "early"], ["fraud", "ok"])
        self.monitor.flush()

    def finish_history(self):
        """Repeats a batch and a label, and completes the three ids that were waiting."""
        self.monitor.add_counts(TABLE, batch_id="first")
        self.monitor.record_labels(["matched", "waiting", LONG_ID], ["ok", "fraud", "fraud"])
        self.monitor.slice(region="eu").record_prediction("early", "ok")
        self.monitor.flush()

    def cause_checkpoint(self):
        for count in (ENOUGH_FOR_A_CHECKPOINT - 1, 1):  # the last is logged after the checkpoint
            self.monitor.slice(region="eu").update_many(["ok"] * count, score=[0.1] * count)
            self.monitor.flush()

    def predict(self, ids, scores, regions):
        self.monitor.record_predictions(ids, score=scores, by={"region": regions})

    def label(self, ids, truths):
        self.monitor.record_labels(ids, truths)

    def pay(self, ids):
        """Needs 0.2.0."""
        self.monitor.slice(region="eu").record_predictions(ids, score=[0.2] * len(ids), amount=2.5)

    def flush(self, timeout=60):
        """The reason why the store refused, if it did."""
        try:
            self.monitor.flush(timeout)
        except se.StoreError as error:
            return str(error)
        return None

    def cells(self, window="all"):
        snapshot = self.monitor.snapshot(window)
        return [snapshot.tp, snapshot.fp, snapshot.fn, snapshot.tn]

    def series(self):
        """Every exported sample, but for the store's id. NaN is None, so that it equals itself."""
        self.monitor.flush(60)
        return {
            series_name(each): None if each.value != each.value else round(each.value, 9)
            for family in self.registry.collect()
            for each in family.samples
        }

    def close(self):
        self.monitor.flush = lambda: None  # a test may have had the store refuse this worker
        self.monitor.close()


def series_name(sample):
    labels = (f"{key}={value}" for key, value in sorted(sample.labels.items()) if key != "store")
    return f"{sample.name}{{{','.join(labels)}}}"


def serve():
    workers = {}
    for line in sys.stdin:
        number, method, arguments = json.loads(line)
        try:
            if method == "start":
                workers[number], result = Worker(*arguments), None
            else:
                result = getattr(workers[number], method)(*arguments)
            answer = {"result": result}
        except se.StoreError as error:
            answer = {"error": str(error)}
        print(json.dumps(answer), flush=True)


if __name__ == "__main__":
    serve()
