"""The findings as sentences and as tables of text, for the terminal and the report alike."""

import math
from collections.abc import Iterator

from streameval.metrics.confusion import OUTCOMES
from streameval.metrics.printout import number
from streameval.replay.findings import Findings, RowCounts
from streameval.replay.log import LabelCounts
from streameval.replay.options import Role
from streameval.replay.playback import LogIncident, Place
from streameval.report import tables, text
from streameval.report.overview import why_unknown
from streameval.report.parts import MAX_SENTENCE, Table, Verdict, instant, shown
from streameval.report.tables import span
from streameval.report.timelines import recall_label


def figure_title(findings: Findings, name: str) -> str:
    return tables.figure_title(name, findings.positive is not None)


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
    if findings.options.feedback:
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
    if Role.AMOUNT not in findings.options.columns:
        return None
    names = ["accuracy", "precision", "recall", "f1"]
    sums = ["total"] if findings.positive is None else ["total", *OUTCOMES]
    by_amount = findings.overall.by_amount
    row = [f"{getattr(by_amount, name):,.2f}" for name in sums]
    row += [number(getattr(by_amount, name)) for name in names]
    return Table("By amount", [figure_title(findings, name) for name in sums + names], [row], 0)


def verdict(findings: Findings) -> Verdict:
    unknown = why_unknown(findings.overall, "in this log")
    notes = [shown(note, MAX_SENTENCE) for note in findings.overall.notes] if unknown else []
    if count := len(findings.alarms):
        times = "once" if count == 1 else f"{count:,} times"
        is_open = any(alarm.closed is None for alarm in findings.alarms)
        headline = f"The recall alarm opened {times}{', and is still open' * is_open}."
        return Verdict(
            "alarm", headline, [*_explanations(findings), *filter(None, [unknown]), *notes]
        )
    if unknown:
        return Verdict("unknown", unknown, notes)
    unjudged, watched = findings.unjudged, len(findings.readings[-1].classes)
    advice = "It needs more labelled positives"
    advice += (
        "." if findings.options.reference else ", or --reference to say what recall to expect."
    )
    if unjudged == watched:
        headline = "The recall alarm never opened. It could not judge this log."
        return Verdict("unknown", headline, [advice])
    details = [f"It could not judge {unjudged:,} of the {watched:,} classes. {advice}"]
    return Verdict("ok", "The recall alarm never opened.", details if unjudged else [])


def _by_urgency(findings: Findings) -> list[LogIncident]:
    """The incidents that are still open and then the others, each the latest first."""
    return sorted(findings.alarms, key=lambda alarm: alarm.closed is None)[::-1]


def fallen(findings: Findings) -> list[int]:
    """The classes that had an alarm, the most urgent first."""
    names = dict.fromkeys(alarm.class_name for alarm in _by_urgency(findings))
    return list(map(findings.classes.index, names))


def _explanations(findings: Findings) -> Iterator[str]:
    alarms = _by_urgency(findings)
    for alarm in alarms[: tables.MAX_EXPLAINED]:
        if (fall := alarm.diagnosis) is not None:
            state = "Still open since" if alarm.closed is None else "Closed, after opening at"
            start = None if alarm.rows_before is None else _began(alarm)
            sentences = " ".join(fall.sentences(with_state=False, start=start))
            yield f"{state} {place(alarm.opened)}: {shown(sentences, 4 * MAX_SENTENCE)}"
    if len(alarms) > tables.MAX_EXPLAINED:
        yield f"The table of incidents has the other {len(alarms) - tables.MAX_EXPLAINED:,}."


def _began(alarm: LogIncident) -> str:
    if alarm.rows_before is not None:
        return f"after about {alarm.rows_before:,} rows"
    return instant(alarm.diagnosis.since if alarm.diagnosis else math.nan)


def incidents(findings: Findings) -> Table | None:
    rows = [
        tables.IncidentRow(
            recall_label(alarm.class_name if findings.positive is None else None),
            _began(alarm),
            place(alarm.opened),
            place(alarm.closed) if alarm.closed else None,
            alarm.diagnosis.before if alarm.diagnosis else alarm.reference,
            alarm.diagnosis.after if alarm.diagnosis else math.nan,
            alarm.diagnosis.causes if alarm.diagnosis else (),
        )
        for alarm in _by_urgency(findings)
    ]
    return tables.incidents(rows)


def classes(findings: Findings) -> Table | None:
    if len(findings.classes) == 2 and findings.positive is not None:
        return None
    marks = {  # a class's latest alarm has the say
        findings.classes.index(a.class_name): tables.ALARM_CLOSED if a.closed else tables.ALARM_OPEN
        for a in findings.alarms
    }
    groups = tables.classes_of(findings.overall, findings.last_window, findings.classes, marks)
    return tables.ranked("Classes", groups, "recall", "all rows", "last window's")


def slices(findings: Findings) -> Table | None:
    causes = [c for alarm in findings.alarms if alarm.diagnosis for c in alarm.diagnosis.causes]
    groups = [
        tables.Group(
            each.values,
            each.snapshot,
            each.current,
            tables.CAUSE if tables.is_covered(each.values, causes) else tables.Mark(),
        )
        for each in findings.slices
    ]
    table = tables.ranked("Slices", groups, findings.slices_ranked_by, "all rows", "last window's")
    owner = "each slice's own" if isinstance(findings.window, int) else "the"
    window = f" The last window is {owner} last {window_size(findings)}."
    return table._replace(caption=table.caption + window) if table else None


def thresholds(findings: Findings) -> Table | None:
    if findings.best_threshold is None:
        return None
    options = findings.options
    return tables.thresholds(findings.overall, options.threshold, options.costs is not None)


def _books(counts: RowCounts | LabelCounts) -> str:
    parts = [f"{count:,} {name}" for name, count in counts._asdict().items() if name != "read"]
    return f"{counts.read:,} rows: {', '.join(parts)}"


def as_text(findings: Findings) -> str:
    found = verdict(findings)
    parts = [
        "\n".join(what_was_read(findings)),
        tables.matrix(findings.overall, findings.classes),
        figures(findings),
        amounts(findings),
        classes(findings),
        "\n".join([found.headline, *found.details]),
        incidents(findings),
        tables.comparison(findings.comparison),
        slices(findings),
        thresholds(findings),
    ]
    return text.paragraphs(parts)
