"""Prints, as JSON, everything that a program or a dashboard can name in the release it runs on."""

import argparse
import dataclasses
import inspect
import json
from importlib import import_module

import yaml

import streameval as se
import streameval.spark
from streameval.cli import COMMANDS
from streameval.prometheus.names import METRICS


def parameters(value):
    try:
        signature = inspect.signature(value)
    except (TypeError, ValueError):  # it cannot be called, or is a class written in C
        return None
    return [
        {"name": each.name, "kind": each.kind.name, "default": _default(each)}
        for each in signature.parameters.values()
    ]


def _default(parameter):
    if parameter.default is parameter.empty:
        return None
    return repr(parameter.default).partition(" object at ")[0]


def names():
    """Each public name, with its parameters if it can be called."""
    monitor = se.Monitor("model", by=["region"], windows=[10], registry=None)
    monitor.update_many([0, 1], score=[0.2, 0.7], by={"region": "eu"})
    snapshot = monitor.snapshot()
    objects = {
        "se": se,
        "spark": streameval.spark,
        "monitor": monitor,
        "slice": monitor.slice(region="eu"),
        "settings": monitor.settings,
        "snapshot": snapshot,
        "baselines": snapshot.baselines,
        "estimated": snapshot.estimated,
        "roc_curve": snapshot.roc_curve(),
        "pr_curve": snapshot.pr_curve(),
        "confusion": se.Confusion(tp=1, fp=1, fn=1, tn=1),
        "costs": se.Costs(),
        "alarm": se.RecallDrop(),
        "calibration": se.Calibration.fit([0.2, 0.7], [0, 1]),
    }
    found = {f"change.{field.name}": None for field in dataclasses.fields(se.AlarmChange)}
    for prefix, holder in objects.items():
        for name in getattr(holder, "__all__", None) or dir(holder):
            if not name.startswith("_") and not hasattr(tuple, name):
                value = getattr(holder, name)
                found[f"{prefix}.{name}"] = parameters(value)
    return found


def flags():
    found = {}
    for command in COMMANDS:
        parser = argparse.ArgumentParser()
        import_module("streameval.cli." + command.replace("-", "_")).add_arguments(parser)
        for action in parser._actions:
            for flag in action.option_strings or [action.dest]:
                found[f"{command} {flag}"] = {
                    "required": action.required,
                    "values": action.nargs,
                    "choices": action.choices and list(action.choices),
                }
    return found


def metrics():
    return {
        name: [each.type, sorted(each.labels)]
        for each in METRICS
        for name in [each.name, each.slice_name][: 1 + each.per_slice]
    }


def rules():
    groups = yaml.safe_load(se.alert_rules(min_recall=0.8, window="1h"))["groups"]
    return sorted({rule.get("alert") or rule["record"] for g in groups for rule in g["rules"]})


if __name__ == "__main__":
    print(json.dumps({part.__name__: part() for part in (names, flags, metrics, rules)}))
