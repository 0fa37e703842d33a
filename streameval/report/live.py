"""The report of a live monitor."""

import math
from collections.abc import Iterator
from statistics import fmean

from streameval import codes
from streameval.alarms.kinds import RecallDrop
from streameval.counts.windows import ALL_TIME, Window
from streameval.durations import format_roughly
from streameval.metrics.confusion import Confusion
from streameval.metrics.printout import number
from streameval.report import history, tables
from streameval.report.overview import MAX_SENTENCE, Overview
from streameval.report.parts import Lines, Part, Report, Series, Table, Timeline, instant, shown

MAX_CHARTED_CLASSES = 200  # a history copies a whole matrix for each of its periods


def report_of(overview: Overview, *, with_chart: bool = True) -> Report:
    reader, current, window = (
        overview.reader,
        overview.current,
        _described(overview, overview.window),
    )
    names, parts = reader.task.names, list[Part | None]()
    classes = []
    if len(names) > 2 or reader.task.positive is None:
        fallen = {each.class_index for each in overview.alarms if each.state.is_open}
        groups = tables.classes_of(current, overview.snapshots[ALL_TIME], names)
        classes = [each._replace(has_alarm=index in fallen) for index, each in enumerate(groups)]
    if current.n:
        parts += [
            _timeline(overview, classes) if with_chart else None,
            tables.matrix(current, names),
            tables.ranked("Slices", overview.slice_groups(), overview.slice_figure, window),
            tables.ranked("Classes", classes, "recall", window),
            tables.confusions(current, names),
        ]
    if not reader.backend.unread_reason():
        parts += [_alarms(overview), _labels_and_store(overview), *_examples(overview)]
    subtitle = f"{window}, as of {instant(overview.time)}"
    return Report(shown(reader.name), subtitle, overview.verdict(), _figures(overview), parts)


def _described(overview: Overview, window: Window) -> str:
    """What a window holds, which is less than its name says until one that was added is full."""
    if window.size is not None:
        held, in_all = (overview.snapshots[each].observed.n for each in (window, ALL_TIME))
        part = f"{held:,} of " if held < min(window.size, in_all) else ""
        return f"the last {part}{window.size:,} outcomes"
    if (seconds := overview.reader.covered_seconds(window)) is not None:
        return f"the last {format_roughly(seconds)} of a window of {window.label}"
    return "all time" if window == ALL_TIME else f"the last {window.label}"


def _figures(overview: Overview) -> dict[str, str]:
    now, has_positive = overview.current, overview.reader.task.positive is not None
    if not now.n:
        return {}
    macro = "" if has_positive else "macro "
    head = {f"{macro}recall": number(now.recall, 3)}
    if has_positive and not math.isnan(now.recall):
        head["95% interval"] = tables.span(now.interval("recall"), 2)
    values = {f"{macro}precision": now.precision, "accuracy": now.accuracy}
    optional = {
        "recall by amount": now.by_amount.recall,
        "cost": now.cost,
        "maturity": now.maturity,
    }
    values |= {name: value for name, value in optional.items() if not math.isnan(value)}
    counts = {"outcomes": now.n}
    if now.observed is not now:
        counts = {"predictions": now.n, "labels": now.observed.n}
    head |= {name: number(value, 3) for name, value in values.items()}
    return head | {name: f"{count:,}" for name, count in counts.items()}


def _timeline(overview: Overview, classes: list[tables.Group]) -> Timeline | Lines:
    reader, task = overview.reader, overview.reader.task
    timed = [each for each in reader.windows if each.span is not None]
    if len(task.classes) > MAX_CHARTED_CLASSES:
        return Lines("Recall over time", [f"It is drawn for up to {MAX_CHARTED_CLASSES} classes."])
    longest = max(timed, key=lambda each: each.span or 0, default=ALL_TIME)
    window = overview.window if overview.window in timed else longest
    periods = reader.history(window)
    if not periods:
        advice = 'This chart needs a time window, such as windows=["1h"].'
        reason = f"There is no outcome in {_described(overview, window)}." if timed else advice
        return Lines("Recall over time", [reason])

    if task.positive is not None:
        drawn = [task.positive]
    else:
        worst = min(range(len(classes)), key=lambda i: tables.rank(classes[i].current, "recall"))
        drawn = overview.open_classes("recall")[: history.MAX_CLASSES_DRAWN] or [worst]
    wanted = task.reported if task.positive is None else drawn
    counts = {i: [each.snapshot.for_class(task.classes[i]) for each in periods] for i in wanted}
    runs = [range(i, i + 1) for i in range(len(periods))]
    if reader.profile.feedback is None:  # projections do not add up
        runs = history.merged(counts[drawn[0]])
        counts = {
            index: [sum((each[i] for i in run), Confusion()) for run in runs]
            for index, each in counts.items()
        }
    series = [
        history.recall_series(counts[i], task.names[i] if classes else None, i == drawn[0])
        for i in drawn
    ]
    if task.positive is None:
        series.append(Series("macro recall", list(map(_macro_recall, *counts.values()))))
    else:
        series.append(Series("precision", [each.precision for each in counts[task.positive]]))
    start, end = periods[0].start, overview.time
    places = [(periods[run[0]].start + min(periods[run[-1]].end, end)) / 2 for run in runs]
    spans = [
        (max(each.opened, start), each.closed or end)
        for alarm, each in reader.alarm_reader.episodes()[::-1]
        if isinstance(alarm.settings, RecallDrop) and each.slice_id == codes.WHOLE
        if each.class_index in drawn and (each.closed or end) >= start
    ]
    references = [a.state.reference for a in overview.alarms if a[:2] == ("recall", drawn[0])]
    title = f"Recall over {_described(overview, window)}"
    return Timeline(title, True, places, series, next(iter(references), math.nan), spans)


def _macro_recall(*classes: Confusion) -> float:
    return fmean([each.recall for each in classes if each.tp + each.fn] or [math.nan])


def _alarms(overview: Overview) -> Table | None:
    """Of many classes, only those whose alarm has ever opened."""
    names, is_single = overview.reader.task.names, len(overview.reader.task.reported) == 1
    rows = [
        [
            figure.replace("_", " "),
            shown(names[index]),
            "open" if state.is_open else "waiting" if state.is_waiting else "closed",
            instant(state.since) if state.openings else "",
            "" if math.isnan(state.reference) else number(state.reference, 3),
            f"{state.openings:,}",
        ]
        for figure, index, state in sorted(overview.alarms, key=lambda a: not a.state.is_open)
        if is_single or state.openings
    ]
    header = ["figure", "class", "state", "latest fall began", "reference", "openings"]
    title = "Alarms" + tables.first_of(tables.MAX_ROWS, len(rows))
    return Table(title, header, rows[: tables.MAX_ROWS], 4) if rows else None


def _labels_and_store(overview: Overview) -> Lines:
    lines = [
        f"{side.capitalize()} with an id: {', '.join(counted)}."
        for side, results in overview.label_counts().items()
        if (counted := [f"{count:,} {result}" for result, count in results.items() if count])
    ]
    if (last := overview.join.last_label) is None:
        lines.append("No label has come.")
    else:
        age = format_roughly(max(0, overview.time - last))
        lines.append(f"The last label came at {instant(last)}, {age} ago.")
    status = overview.status
    if overview.reader.store_id is None:
        lines.append("There is no store, so the counts live in this process.")
    else:
        waiting = f", and {status.buffered:,} events wait for it here" if status.buffered else ""
        lines.append(f"The store is {'up' if status.up else 'down'}{waiting}.")
    if errors := [f"{count:,} {reason}" for reason, count in status.errors.items() if count]:
        lines.append(f"Faults so far: {', '.join(errors)}.")
    return Lines("Labels and store", lines)


def _examples(overview: Overview) -> Iterator[Lines]:
    if not overview.reader.profile.examples:
        return
    lists = {}
    if (found := overview.diagnosis) and found.open and found.causes:
        cause = found.causes[0]
        lists[f"Latest false negatives in {shown(cause.name)}"] = overview.missed_in(cause)
    if overview.reader.task.positive is None:
        lists["Latest errors"] = overview.examples("fn")
    else:
        lists["Latest false negatives"] = overview.examples("fn")
        lists["Latest false positives"] = overview.examples("fp")
    for title, ids in lists.items():
        if ids:
            yield Lines(title, [shown(each, MAX_SENTENCE) for each in ids])
