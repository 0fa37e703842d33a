"""The findings as JSON."""

from dataclasses import asdict
from typing import Any

import streameval as se
from streameval.metrics.confusion import OUTCOMES
from streameval.replay.findings import Findings
from streameval.replay.options import Role
from streameval.replay.playback import LogIncident, Place
from streameval.report import text


def as_json(findings: Findings) -> str:
    overall, positive = findings.overall, findings.positive
    has_positive = positive is not None
    predictions, *labels = findings.files
    document = {
        **text.summary(overall, has_positive=has_positive),
        "roc_auc": findings.value("roc_auc"),
        "average_precision": findings.value("average_precision"),
        "by_amount": _by_amount(findings),
        "observed": text.summary(overall.observed, has_positive=has_positive),
        "classes": findings.classes,
        "positive": None if positive is None else findings.classes[positive],
        "matrix": overall.matrix.tolist(),
        "figures": {
            name: {"value": value, "interval": interval, "baselines": baselines}
            for name, value, interval, baselines in findings.figures
        },
        "per_class": {
            name: text.summary(overall.for_class(position))
            for position, name in enumerate(findings.classes)
        },
        "window": {
            "size": findings.window,
            **text.summary(findings.last_window, has_positive=has_positive),
        },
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
            {
                "slice": values,
                **text.summary(snapshot, has_positive=has_positive),
                "interval": interval,
            }
            for values, snapshot, interval, _ in findings.slices
        ],
        "best_threshold": _at_threshold(overall, findings.best_threshold),
        "comparison": findings.comparison and findings.comparison.to_dict(),
        "rows": findings.rows._asdict(),
        "labels": findings.labels and findings.labels._asdict(),
        "columns": predictions.columns,
        "label_columns": labels[0].columns if labels else None,
        "notes": findings.notes,
    }
    return text.as_json(document)


def _by_amount(findings: Findings) -> dict[str, Any] | None:
    if Role.AMOUNT not in findings.options.columns:
        return None
    sums = findings.overall.by_amount
    names = ["total", *(() if findings.positive is None else OUTCOMES), *text.FIGURES[:-1]]
    return {"matrix": sums.matrix.tolist()} | {name: getattr(sums, name) for name in names}


def _at_threshold(overall: se.Snapshot, threshold: float | None) -> dict[str, Any] | None:
    if threshold is None:
        return None
    return {"threshold": threshold, **text.summary(overall.at_threshold(threshold))}


def _diagnosis(alarm: LogIncident) -> dict[str, Any] | None:
    if (fall := alarm.diagnosis) is None:
        return None
    return {
        "since": text.iso(fall.since),
        "rows_before": alarm.rows_before,
        **{name: getattr(fall, name) for name in ("before", "after", "positives")},
        "causes": list(map(asdict, fall.causes)),
    }


def _place(moment: Place) -> dict[str, Any]:
    file = {"file": moment.file} if moment.file else {}
    return {"row": moment.row, "time": text.iso(moment.time), **file}
