"""The findings as a report."""

import math
from pathlib import PurePath

from streameval.replay.findings import Findings
from streameval.replay.output import words
from streameval.replay.playback import Place, Point
from streameval.report import history, page, tables, timelines
from streameval.report.parts import Lines, Report, ScoreCurves, Timeline, shown


def as_html(findings: Findings) -> str:
    overall, names, costs = findings.overall, findings.classes, findings.options.costs
    more = {name: findings.value(name) for name in ("f1", "roc_auc")}
    has_positive = findings.positive is not None
    figures = tables.key_figures(overall, has_positive, **more)
    curves = None
    if (best := findings.best_threshold) is not None:
        goal = tables.goal(costs is not None)
        curves = ScoreCurves(overall, findings.options.threshold, best, goal)
    parts = [
        _timeline(findings),
        words.incidents(findings),
        tables.comparison(findings.comparison),
        *(
            tables.confusions(overall, names, f"class {shown(names[index])}", class_index=index)
            for index in words.fallen(findings)[: tables.MAX_EXPLAINED]
            if len(names) > 2
        ),
        tables.matrix(overall, names),
        words.slices(findings),
        words.classes(findings),
        tables.confusions(overall, names),
        *(
            history.table(periods, every, has_positive)
            for every, periods in findings.calendar.items()
        ),
        words.figures(findings),
        words.amounts(findings),
        curves,
        words.thresholds(findings),
        tables.costs(costs, names),
        Lines("What was read", words.what_was_read(findings)),
    ]
    title = f"Replay of {shown(PurePath(findings.files[0].name).name)}"
    return page.as_html(Report(title, "all rows", words.verdict(findings), figures, parts))


def _timeline(findings: Findings) -> Timeline:
    readings, positive = _settled_readings(findings), findings.positive
    first, last = findings.readings[0].place, findings.readings[-1].place
    is_timed = first.time != last.time

    def place(moment: Place) -> float:
        return (moment.time or 0) if is_timed else moment.position

    drawn = (
        words.fallen(findings)[: timelines.MAX_CLASSES_DRAWN] if positive is None else [positive]
    )
    classes = {
        None if index == positive else findings.classes[index]: [r.classes[index] for r in readings]
        for index in drawn
    }
    others = {
        words.figure_title(findings, name): [getattr(each, name) for each in readings]
        for name in ["recall"] * (positive is None) + ["precision", "accuracy"]
    }
    references = [
        a.reference for a in findings.alarms if a.class_name == findings.classes[drawn[0]]
    ]
    return Timeline(
        f"Rolling window of {words.window_size(findings)}",
        is_timed,
        [place(each.place) for each in readings],
        timelines.series(classes, others),
        findings.options.reference or next(iter(references), math.nan),
        [(place(alarm.opened), place(alarm.closed or last)) for alarm in findings.alarms],
        [] if findings.options.costs is None else [each.cost for each in readings],
    )


def _settled_readings(findings: Findings) -> list[Point]:
    """The readings, less the first few, whose noise would set the chart's scale."""
    enough = max(reading.outcomes for reading in findings.readings) / 5
    start = next(i for i, reading in enumerate(findings.readings) if reading.outcomes >= enough)
    return findings.readings[min(start, math.ceil(len(findings.readings) / 20) - 1) :]
