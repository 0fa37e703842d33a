"""The findings as sentences and as tables of text, for the terminal and the report alike."""

import math
from typing import Literal

from streameval.metrics.confusion import OUTCOMES
from streameval.metrics.printout import number
from streameval.replay.findings import Findings, RowCounts
from streameval.replay.log import LabelCounts
from streameval.replay.options import Role
from streameval.replay.playback import Place
from streameval.report.parts import Table, instant, shown
from streameval.report.tables import first_of, span

_TITLES = {"f1": "F1", "mcc": "MCC", "roc_auc": "ROC AUC"}
_MAX_CAUSES = 3


def goal(findings: Findings) -> Literal["f1", "cost"]:
    return "f1" if findings.settings.costs is None else "cost"


def figure_title(findings: Findings, name: str) -> str:
    macro = findings.positive is None and name in ("precision", "recall", "f1")
    return "macro " * macro + _TITLES.get(name, name.replace("_", " "))


def window_size(findings: Findings) -> str:
    window = findings.window
    return window if isinstance(window, str) else f"{window:,} outcomes"


def place(moment: Place) -> str:
    row = f"row {moment.row:,}" + (f" of {shown(moment.file)}" if moment.file else "")
    return row if moment.time is None else f"{row}, {instant(moment.time)}"


def what_was_read(findings: Findings) -> list[str]:
    lines = []
    for file, counts in zip(findings.files, [findings.rows, findings.labels], strict=False):
        columns = ", ".join(f"{role} = {shown(name)}" for role, name in file.columns.items())
        lines.append(f"{shown(file.name, 500)}: took {columns}")
        if counts:
            lines.append("  " + _books(counts))
    if findings.rows.duplicated and not findings.duplicates_dropped:
        lines.append("  Rows that repeat an id were kept; --drop-duplicates leaves them out.")
    if findings.positive is None:
        lines.append(f"{len(findings.classes):,} classes, and none is the positive one.")
    else:
        lines.append(f"The positive class is {shown(findings.classes[findings.positive])}.")
    if findings.settings.feedback:
        lines.append("The counts and figures below are projected, as if every label were in.")
    return lines + [shown(note, 500) for note in findings.notes]


def figures(findings: Findings) -> Table:
    rows = [
        [
            figure_title(findings, name),
            number(value),
            span(interval) if interval and not math.isnan(value) else "",
            number(getattr(findings.last_window, name)),
            ", ".join(
                f"{number(score)} {model.replace('_', ' ')}"
                for model, score in baselines.items()
                if not math.isnan(score)
            ),
        ]
        for name, value, interval, baselines in findings.figures
    ]
    header = ["", "all rows", "95% interval", f"last {window_size(findings)}", "baseline"]
    return Table("Figures", header, rows, text_columns=len(header))


def amounts(findings: Findings) -> Table | None:
    if Role.AMOUNT not in findings.settings.columns:
        return None
    names = ["accuracy", "precision", "recall", "f1"]
    sums = ["total"] if findings.positive is None else ["total", *OUTCOMES]
    by_amount = findings.overall.by_amount
    row = [f"{getattr(by_amount, name):,.2f}" for name in sums]
    row += [number(getattr(by_amount, name)) for name in names]
    return Table("By amount", [figure_title(findings, name) for name in sums + names], [row], 0)


def classes(findings: Findings, limit: int) -> Table | None:
    if len(findings.classes) == 2:
        return None
    each = [(name, findings.overall.for_class(i)) for i, name in enumerate(findings.classes)]
    each.sort(key=lambda pair: math.inf if math.isnan(pair[1].recall) else pair[1].recall)
    rows = [
        [shown(name), f"{c.tp + c.fn:,}", *map(number, (c.recall, c.precision, c.f1))]
        for name, c in each[:limit]
    ]
    title = "Classes, lowest recall first" + first_of(limit, len(each))
    return Table(title, ["class", "labels", "recall", "precision", "F1"], rows)


def alarm_verdict(findings: Findings) -> str:
    count = len(findings.alarms)
    if not count:
        return "The recall alarm never opened."
    times = "once" if count == 1 else f"{count:,} times"
    still_open = any(alarm.closed is None for alarm in findings.alarms)
    return f"The recall alarm opened {times}" + (", and is still open." if still_open else ".")


def alarms(findings: Findings, limit: int) -> Table | None:
    rows = [
        [
            shown(alarm.class_name),
            place(alarm.opened),
            place(alarm.closed) if alarm.closed else "still open",
            number(alarm.reference),
        ]
        for alarm in findings.alarms[:limit]
    ]
    title = "Recall alarms" + first_of(limit, len(findings.alarms))
    header = ["class", "opened", "closed", "expected recall"]
    return Table(title, header, rows, text_columns=3) if rows else None


def diagnoses(findings: Findings, limit: int) -> list[str]:
    """For each alarm, when recall began to fall, how far it fell, and in which slices."""
    lines = []
    for alarm in findings.alarms[:limit]:
        if (fall := alarm.diagnosis) is None:
            continue
        start = "" if math.isnan(fall.since) else f", from about {instant(fall.since)}"
        if alarm.rows_before is not None:
            start = f", after about {alarm.rows_before:,} rows"
        lines.append(
            f"The alarm at {place(alarm.opened)}: recall fell from {number(fall.before, 3)} to "
            f"{number(fall.after, 3)} over {fall.positives:,} positives{start}."
        )
        lines += [f"  {shown(str(cause), 500)}" for cause in fall.causes[:_MAX_CAUSES]]
        if not fall.causes and fall.slices_compared > 1:
            lines.append("  No slice stands out from the rest.")
    return lines


def slices(findings: Findings, limit: int) -> Table | None:
    if not findings.slices:
        return None
    ranking = findings.slices_ranked_by
    others = [name for name in ("recall", "precision", "accuracy") if name != ranking]
    others += [] if findings.settings.costs is None else ["cost"]
    rows = [
        [
            *map(shown, values.values()),
            f"{snapshot.n:,}",
            number(getattr(snapshot, ranking)),
            "" if math.isnan(getattr(snapshot, ranking)) else span(interval),
            *(number(getattr(snapshot, name)) for name in others),
        ]
        for values, snapshot, interval, _ in findings.slices[:limit]
    ]
    columns = list(map(shown, findings.slices[0].values))
    titles = [figure_title(findings, name) for name in others]
    header = [*columns, "outcomes", ranking, "95% interval", *titles]
    title = "Slices, worst first" + first_of(limit, len(findings.slices))
    return Table(title, header, rows, text_columns=len(columns))


def thresholds(findings: Findings) -> Table | None:
    if findings.best_threshold is None:
        return None
    names = [goal(findings), "recall", "precision", "accuracy"]
    rows = []
    compared = {"best": findings.best_threshold, "monitor's": findings.settings.threshold}
    for role, value in compared.items():
        counts = findings.overall.at_threshold(value)
        rows.append([role, f"{value:.12g}", *(number(getattr(counts, name)) for name in names)])
    title = "Best threshold, by " + ("highest F1" if names[0] == "f1" else "lowest cost")
    return Table(title, ["", "threshold", *(figure_title(findings, name) for name in names)], rows)


def _books(counts: RowCounts | LabelCounts) -> str:
    parts = [f"{count:,} {name}" for name, count in counts._asdict().items() if name != "read"]
    return f"{counts.read:,} rows: {', '.join(parts)}"
