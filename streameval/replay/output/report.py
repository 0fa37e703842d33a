"""The findings as a report."""

import math
from pathlib import PurePath

from streameval.metrics.printout import number
from streameval.replay.findings import Findings
from streameval.replay.output import words
from streameval.replay.playback import Place, Point
from streameval.report import history, page, tables
from streameval.report.parts import Lines, Report, ScoreCurves, Series, Timeline, Verdict, shown


def as_html(findings: Findings) -> str:
    overall, last, names = findings.overall, findings.last_window, findings.classes
    figures = {"outcomes": f"{overall.n:,}"}
    for name in ("recall", "precision", "accuracy", "f1", "roc_auc", "cost"):
        if not math.isnan(value := findings.value(name)):
            figures[words.figure_title(findings, name)] = number(value, 3)
    slices = [tables.Group(each.values, each.current, each.snapshot) for each in findings.slices]
    classes = tables.classes_of(last, overall, names) if len(names) > 2 else []
    window, curves = f"the last {words.window_size(findings)}", None
    if (best := findings.best_threshold) is not None:
        curves = ScoreCurves(overall, findings.settings.threshold, best, words.goal(findings))
    parts = [
        _timeline(findings),
        tables.matrix(overall, names),
        tables.ranked("Slices", slices, findings.slices_ranked_by, window),
        tables.ranked("Classes", classes, "recall", window),
        tables.confusions(overall, names),
        words.alarms(findings, tables.MAX_ROWS),
        words.figures(findings),
        words.amounts(findings),
        curves,
        words.thresholds(findings),
        Lines("What was read", words.what_was_read(findings)),
    ]
    title = f"Replay of {shown(PurePath(findings.files[0].name).name)}"
    return page.as_html(Report(title, "all rows", _verdict(findings), figures, parts))


def _fallen(findings: Findings) -> list[int]:
    """The classes to name and draw: those whose alarm is still open first."""
    if findings.positive is not None:
        return [findings.positive]
    alarms = sorted(findings.alarms, key=lambda alarm: alarm.closed is not None)
    names = list(dict.fromkeys(alarm.class_name for alarm in alarms))
    return [findings.classes.index(name) for name in names[: history.MAX_CLASSES_DRAWN]]


def _class_name(findings: Findings, index: int) -> str | None:
    return findings.classes[index] if findings.positive is None else None


def _verdict(findings: Findings) -> Verdict:
    if not findings.overall.n:
        return Verdict("unknown", "No prediction has a label.")
    if not findings.alarms:
        return Verdict("ok", words.alarm_verdict(findings))
    details, opening = [], findings.alarms[0].opened.position
    for index in _fallen(findings):
        since = [r for r in findings.readings if r.moment.position >= opening]
        if known := [r for r in since if r.classes[index].recall >= 0]:
            lowest = min(known, key=lambda reading: reading.classes[index].recall)
            details.append(
                f"Rolling {history.recall_label(_class_name(findings, index))} fell to "
                f"{number(lowest.classes[index].recall, 2)} at {words.place(lowest.moment)}."
            )
    return Verdict("alarm", words.alarm_verdict(findings), details + words.diagnoses(findings, 3))


def _timeline(findings: Findings) -> Timeline:
    readings, fallen = _settled_readings(findings), _fallen(findings)
    first, last = findings.readings[0].moment, findings.readings[-1].moment
    is_timed = first.time != last.time

    def place(moment: Place) -> float:
        return (moment.time or 0) if is_timed else moment.position

    series = [
        history.recall_series(
            [each.classes[index] for each in readings],
            _class_name(findings, index),
            index == fallen[0],
        )
        for index in fallen
    ]
    others = ["recall"] * (findings.positive is None) + ["precision", "accuracy"]
    for name in others[: 4 - len(series)]:
        values = [getattr(each, name) for each in readings]
        series.append(Series(words.figure_title(findings, name), values))
    references = [
        a.reference for a in findings.alarms if a.class_name == findings.classes[fallen[0]]
    ]
    return Timeline(
        f"Rolling window of {words.window_size(findings)}",
        is_timed,
        [place(each.moment) for each in readings],
        series,
        findings.settings.reference or next(iter(references), math.nan),
        [(place(alarm.opened), place(alarm.closed or last)) for alarm in findings.alarms],
        [] if findings.settings.costs is None else [each.cost for each in readings],
    )


def _settled_readings(findings: Findings) -> list[Point]:
    """Without the first few, whose window is so empty that its noise would set the scale."""
    enough = max(reading.outcomes for reading in findings.readings) / 5
    start = next(i for i, reading in enumerate(findings.readings) if reading.outcomes >= enough)
    return findings.readings[min(start, math.ceil(len(findings.readings) / 20) - 1) :]
