"""The findings as JSON."""

import json
import math
from dataclasses import asdict
from datetime import UTC, datetime
from typing import Any

import streameval as se
from streameval.metrics.confusion import OUTCOMES
from streameval.replay.findings import Findings
from streameval.replay.playback import Episode, Moment
from streameval.replay.settings import Role

_FIGURES = ("accuracy", "precision", "recall", "f1", "cost")


def as_json(findings: Findings) -> str:
    overall, positive = findings.overall, findings.positive
    counted = positive is not None
    predictions, *labels = findings.files
    document = {
        **_summary(overall, counted=counted),
        "roc_auc": findings.value("roc_auc"),
        "average_precision": findings.value("average_precision"),
        "by_amount": _by_amount(findings),
        "observed": _summary(overall.observed, counted=counted),
        "classes": findings.classes,
        "positive": None if positive is None else findings.classes[positive],
        "matrix": overall.matrix.tolist(),
        "figures": {
            name: {"value": value, "interval": interval, "baselines": baselines}
            for name, value, interval, baselines in findings.figures
        },
        "per_class": {
            name: _summary(overall.for_class(position))
            for position, name in enumerate(findings.classes)
        },
        "window": {"size": findings.window, **_summary(findings.last_window, counted=counted)},
        "alarms": [
            {
                "class": alarm.class_name,
                "reference": alarm.reference,
                "opened": _place(alarm.opened),
                "closed": alarm.closed and _place(alarm.closed),
                "diagnosis": _diagnosis(alarm),
            }
            for alarm in findings.alarms
        ],
        "slices": [
            {"slice": values, **_summary(snapshot, counted=counted), "interval": interval}
            for values, snapshot, interval in findings.slices
        ],
        "best_threshold": _at_threshold(overall, findings.best_threshold),
        "rows": findings.rows._asdict(),
        "labels": findings.labels and findings.labels._asdict(),
        "columns": predictions.columns,
        "label_columns": labels[0].columns if labels else None,
        "notes": findings.notes,
    }
    return json.dumps(_with_nulls(document), indent=2, allow_nan=False)


def _summary(counts: se.Snapshot | se.Confusion, *, counted: bool = True) -> dict[str, Any]:
    return {
        "n": counts.n,
        **{name: getattr(counts, name) if counted else None for name in OUTCOMES},
        **{name: getattr(counts, name) for name in _FIGURES},
    }


def _by_amount(findings: Findings) -> dict[str, Any] | None:
    if Role.AMOUNT not in findings.settings.columns:
        return None
    sums = findings.overall.by_amount
    names = ["total", *(() if findings.positive is None else OUTCOMES), *_FIGURES[:-1]]
    return {"matrix": sums.matrix.tolist()} | {name: getattr(sums, name) for name in names}


def _at_threshold(overall: se.Snapshot, threshold: float | None) -> dict[str, Any] | None:
    if threshold is None:
        return None
    return {"threshold": threshold, **_summary(overall.at_threshold(threshold))}


def _diagnosis(alarm: Episode) -> dict[str, Any] | None:
    if (fall := alarm.diagnosis) is None:
        return None
    return {
        "since": _iso(fall.since),
        "rows_before": alarm.rows_before,
        **{name: getattr(fall, name) for name in ("before", "after", "positives")},
        "causes": list(map(asdict, fall.causes)),
    }


def _place(moment: Moment) -> dict[str, Any]:
    file = {"file": moment.file} if moment.file else {}
    return {"row": moment.row, "time": _iso(moment.time), **file}


def _iso(time: float | None) -> str | None:
    return (
        None if time is None or math.isnan(time) else datetime.fromtimestamp(time, UTC).isoformat()
    )


def _with_nulls(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _with_nulls(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_with_nulls(each) for each in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
