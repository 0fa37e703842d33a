"""Objects that users pickle. As a script, it writes them, with what each says of itself."""

import dataclasses
import pickle
import sys
from pathlib import Path

import streameval as se

COSTS = {"tp": -1, "fp": 5, "fn": 15}


def calibration():
    return se.Calibration.fit([0.2, 0.2, 0.6, 0.6], [0, 0, 0, 1])


def objects(store):
    changes = []
    monitor = se.Monitor(
        "model",
        windows=[100, "1h"],
        by=["region"],
        costs=se.Costs(**COSTS),
        alarm=se.RecallDrop(0.9),
        on_alarm=changes.append,
        calibration=calibration(),
        store=store,
        registry=None,
    )
    eu = monitor.slice(region="eu")
    eu.update_many([1] * 30 + [0] * 10 + [1] * 5, score=[0.3] * 30 + [0.1] * 10 + [0.9] * 5)
    eu.record_prediction("waiting", score=0.9)
    monitor.flush()
    snapshot = monitor.snapshot(100)
    described(snapshot)  # fills its cached properties, which are then pickled too
    animals = se.Monitor("animals", classes=["cat", "dog", "fox"], registry=None)
    animals.update_many(["cat", "dog", "fox", "fox"], ["cat", "fox", "fox", "dog"])
    return {
        "calibration": calibration(),
        "costs": se.Costs(**COSTS),
        "alarm": se.RecallDrop(0.85, per_slice=True, warmup="1h"),
        "confusion": se.Confusion(tp=9, fp=2, fn=1, tn=88, costs=se.Costs(**COSTS)),
        "change": changes[0],
        "settings": monitor.settings,
        "snapshot": snapshot,
        "unused snapshot": monitor.snapshot("1h"),
        "slice snapshot": eu.snapshot(),
        "multiclass snapshot": animals.snapshot(),
        "estimate": snapshot.estimated,
        "curve": snapshot.roc_curve(),
        "monitor": monitor,
    }


def described(value, depth=2):
    """The value of each public attribute that is a plain number or a text."""
    facts = {}
    for name in dir(value):
        try:
            found = None if name.startswith("_") else getattr(value, name)
        except ValueError:  # a figure that needs a positive class, or scores
            continue
        if isinstance(found, int | float | str):
            facts[name] = found
        elif depth and dataclasses.is_dataclass(found):
            inner = described(found, depth - 1)
            facts |= {f"{name}.{key}": each for key, each in inner.items()}
    return facts


if __name__ == "__main__":
    made = objects(sys.argv[1])
    contents = {name: (pickle.dumps(value), described(value)) for name, value in made.items()}
    Path(sys.argv[2]).write_bytes(pickle.dumps(contents))
