"""The report of a live monitor: all of it, one slice or class, or what a search finds."""

import math
from collections.abc import Iterator, Mapping
from typing import NamedTuple, TypeVar
from urllib.parse import urlencode

from streameval import codes
from streameval.alarms.diagnosis import Incident
from streameval.durations import format_roughly
from streameval.metrics.printout import number
from streameval.metrics.task import Task
from streameval.reading.reader import ScopeReading
from streameval.report import history, tables, timelines
from streameval.report.overview import Overview, alarm_rows
from streameval.report.parts import (
    MAX_SENTENCE,
    Lines,
    Part,
    Report,
    Table,
    instant,
    shown,
    slice_name,
)
from streameval.values import printable

MAX_LIVE_ROWS = 200  # of a table on the status page, whose search finds the others

Key = TypeVar("Key")


class Address(NamedTuple):
    """What the status page is asked to show."""

    model: str | None = None
    window: str | None = None
    slice: tuple[str, ...] = ()
    """A value for each `by` name."""
    class_name: str | None = None
    search: str | None = None

    def __str__(self) -> str:
        fields = zip(("model", "window", "slice", "class", "q"), self, strict=True)
        given = {name: value for name, value in fields if value is not None}
        return f"?{urlencode(given, doseq=True, errors='backslashreplace')}"


class Focus(NamedTuple):
    """The slice and the class that an address names."""

    slice_id: int = codes.WHOLE
    class_index: int | None = None

    @classmethod
    def of(cls, overview: Overview, address: Address) -> "Focus":
        """Finds them, or raises `ValueError` if the monitor has no such slice or class."""
        slices = {tuple(each.values()): key for key, each in overview.slice_values.items()}
        if address.slice and address.slice not in slices:
            raise ValueError(f"there is no slice {', '.join(map(repr, address.slice))}")
        names, name = overview.reader.task.names, address.class_name
        if name is not None and name not in names:
            raise ValueError(f"there is no class {name!r}")
        index = None if name is None else names.index(name)
        return cls(slices[address.slice] if address.slice else codes.WHOLE, index)

    def name(self, overview: Overview) -> str:
        """The focus in words, such as "class spam in region=eu", and empty for all traffic."""
        names = [slice_name(overview.slice_values.get(self.slice_id, {}))]
        if self.class_index is not None:
            names.insert(0, f"class {printable(overview.reader.task.names[self.class_index])}")
        return " in ".join(filter(None, names))


def report_of(
    overview: Overview, address: Address | None = None, *, with_chart: bool = True
) -> Report:
    """The status page's report at `address` or, without one, a report with every row."""
    focus = Focus.of(overview, address) if address else Focus()
    owner = "" if focus.slice_id == codes.WHOLE else "this slice's own"
    subtitle = f"{overview.described(owner=owner)}, as of {instant(overview.time)}"
    report = Report(title_of(overview, focus), subtitle, overview.verdict, {}, [])
    if overview.unread or not (scope := overview.scope(focus.slice_id)):
        return report
    builder = _Builder(overview, address, focus, scope)
    if address and address.search:
        return report._replace(parts=builder.found(address.search))
    return report._replace(figures=builder.figures(), parts=list(builder.parts(with_chart)))


def title_of(overview: Overview, focus: Focus) -> str:
    return ": ".join(filter(None, [shown(overview.reader.name), focus.name(overview)]))


class _Builder:
    """Makes the parts that are about one focus."""

    def __init__(
        self, overview: Overview, address: Address | None, focus: Focus, scope: ScopeReading
    ) -> None:
        self._overview, self._address, self._focus, self._scope = overview, address, focus, scope
        self._reader, self._task = overview.reader, overview.reader.task
        self._now, self._ever = scope.snapshots
        self._alarms = [
            each for each in alarm_rows(scope.alarms) if focus.class_index in (None, each[1])
        ]
        self._has_classes = len(self._task.names) > 2 or self._task.positive is None
        self._limit = MAX_LIVE_ROWS if address else None

    def figures(self) -> dict[str, str]:
        if (index := self._focus.class_index) is not None:
            return tables.key_figures(self._now.for_class(self._task.classes[index]), True)
        return tables.key_figures(self._now, self._task.positive is not None)

    def parts(self, with_chart: bool) -> Iterator[Part | None]:
        overview, task, is_whole = self._overview, self._task, self._focus == Focus()
        if not is_whole and (notes := set(self._now.notes) - set(overview.current.notes)):
            yield Lines("Notes", sorted(notes))
        if with_chart and self._ever.observed.n:
            yield self._timeline()
        if is_whole:
            yield from self._what_fell()
            yield tables.comparison(overview.comparison)
        if self._focus.class_index is None:
            yield tables.matrix(self._now, task.names)
            yield self._slices(overview.slice_values) if is_whole else None
            yield self._classes()
        yield tables.confusions(self._now, task.names, class_index=self._focus.class_index)
        yield self._incidents()
        yield self._alarm_states()
        if self._focus.slice_id == codes.WHOLE:
            found = history.read(self._reader.calendar)
            yield from history.parts(found, task.positive, self._focus.class_index)
        if is_whole:
            if task.positive is not None:
                yield tables.thresholds(self._now, task.threshold, task.costs is not None)
            yield tables.costs(task.costs, task.names)
            yield _labels_and_store(overview)
        yield from self._examples(self._focus)

    def found(self, search: str) -> list[Part | None]:
        classes = {name: {"class": name} for name in self._task.names}
        parts: list[Part | None] = [
            self._slices(_matching(self._overview.slice_values, search)),
            self._classes(_matching(classes, search)),
        ]
        nothing = Lines("Search", [f"No slice or class matches {shown(search)}."])
        return parts if any(parts) else [nothing]

    def _link(self, slice_: Mapping[str, str], class_name: str | None = None) -> str:
        if self._address is None:
            return ""
        values = tuple(slice_.values())
        return str(self._address._replace(slice=values, class_name=class_name, search=None))

    def _timeline(self) -> Part:
        task, chosen = self._task, self._focus.class_index
        if (index := task.positive if chosen is None else chosen) is not None:
            drawn = [index]
        else:
            own = [a.class_index for a in self._alarms if a.state.is_open]
            fallen = [i for i in dict.fromkeys(self._overview.open_classes() + own) if i in own]
            ranks = [tables.rank(self._now.for_class(each), "recall") for each in task.classes]
            drawn = fallen[: timelines.MAX_CLASSES_DRAWN] or [ranks.index(min(ranks))]
        state = self._scope.alarms.get("recall", {}).get(drawn[0])
        reference = state.reference if state else math.nan
        return timelines.of_monitor(
            self._overview, self._focus.slice_id, drawn, reference, with_macro=index is None
        )

    def _what_fell(self) -> Iterator[Part | None]:
        """The confusions and the ids of each class and slice that has an open alarm."""
        overview, names = self._overview, self._task.names
        for index in overview.open_classes()[: tables.MAX_EXPLAINED] if self._has_classes else ():
            focus = Focus(class_index=index)
            yield tables.confusions(self._now, names, focus.name(overview), class_index=index)
            if self._task.positive is None:
                yield from self._examples(focus, f" of {focus.name(overview)}")
        open_slices = overview.open_slices[: tables.MAX_EXPLAINED]
        for focus in map(Focus, open_slices):
            if scope := overview.scope(focus.slice_id):
                name, now = focus.name(overview), scope.snapshots[0]
                yield tables.confusions(now, names, name) or tables.matrix(now, names, name)
                yield from self._examples(focus, f" in {name}")
        for cause in overview.open_causes[:1]:
            if cause.slice not in map(overview.slice_values.get, open_slices):
                kind = "errors" if self._task.positive is None else "false negatives"
                ids = overview.missed_in(cause)[: tables.FEW_ROWS]
                yield _ids(f"Latest {kind} in {slice_name(cause.slice)}", ids)

    def _slices(self, wanted: Mapping[int, Mapping[str, str]]) -> Table | None:
        overview = self._overview
        groups = [g._replace(address=self._link(g.values)) for g in overview.slice_groups(wanted)]
        covered = overview.described(owner="each slice's own")
        figure = overview.slice_figure
        return tables.ranked("Slices", groups, figure, covered, "all-time", self._limit)

    def _classes(self, wanted: Mapping[str, object] | None = None) -> Table | None:
        if not self._has_classes:
            return None
        names, own = self._task.names, self._overview.slice_values.get(self._focus.slice_id, {})
        marks = {a.class_index: tables.ALARM_OPEN for a in self._alarms if a.state.is_open}
        groups = [
            each._replace(address=self._link(own, each.values["class"]))
            for each in tables.classes_of(self._now, self._ever, names, marks)
            if wanted is None or each.values["class"] in wanted
        ]
        covered = self._overview.described(owner="this slice's own" if own else "")
        return tables.ranked("Classes", groups, "recall", covered, "all-time", self._limit)

    def _examples(self, focus: Focus, where: str = "") -> Iterator[Lines | None]:
        """The latest errors' ids. With `where` they explain an alarm, and are a few misses."""
        titles, index = {"fn": "false negatives", "fp": "false positives"}, focus.class_index
        if self._task.positive is not None:
            index = None if index == self._task.positive else index  # no other class has any
        elif index is None:  # every error is both
            titles = {"fn": "errors"}
        for outcome in ["fn"] if where else titles:
            ids = self._reader.examples([focus.slice_id], outcome, index)
            yield _ids(f"Latest {titles[outcome]}{where}", ids[: tables.FEW_ROWS] if where else ids)

    def _incidents(self) -> Table | None:
        own, index = self._overview.slice_values.get(self._focus.slice_id), self._focus.class_index
        rows = [
            self._incident_row(each)
            for each in self._reader.alarm_reader.incidents()
            if index is None or each.class_ == self._task.classes[index]
            if own is None
            or each.slice == own
            or (each.diagnosis and tables.is_covered(own, each.diagnosis.causes))
        ]
        return tables.incidents(rows)

    def _incident_row(self, incident: Incident) -> tables.IncidentRow:
        name = _class_name(incident, self._task)
        exists = incident.slice in self._overview.slice_values.values() if incident.slice else name
        row = incident_row(incident, self._task)
        return row._replace(address=self._link(incident.slice, name)) if exists else row

    def _alarm_states(self) -> Table | None:
        """The table of alarms. Of many classes, it has only those whose alarm has ever opened."""
        is_single = len({each.class_index for each in self._alarms}) == 1
        rows = [
            [
                figure.replace("_", " "),
                printable(self._task.names[index]),
                "open" if state.is_open else "waiting" if state.is_waiting else "closed",
                "" if math.isnan(state.reference) else number(state.reference, 3),
                f"{state.openings:,}",
            ]
            for figure, index, state in sorted(self._alarms, key=lambda a: not a.state.is_open)
            if is_single or state.openings
        ]
        header = ["figure", "class", "state", "reference", "openings"]
        return Table("Alarms", header, rows, 3, fold=tables.FEW_ROWS) if rows else None


def incident_row(incident: Incident, task: Task) -> tables.IncidentRow:
    subject = incident.figure.replace("_", " ")
    if (name := _class_name(incident, task)) is not None:
        subject += f" of class {printable(name)}"
    if incident.slice:
        subject += f" in {slice_name(incident.slice)}"
    return tables.IncidentRow(
        subject,
        instant(incident.since),
        instant(incident.opened),
        None if incident.closed is None else instant(incident.closed),
        incident.before,
        incident.after,
        incident.diagnosis.causes if incident.diagnosis else (),
    )


def _class_name(incident: Incident, task: Task) -> str | None:
    """The incident's class, or None for the positive one, which goes without saying."""
    return task.names[task.classes.index(incident.class_)] if task.positive is None else None


def _matching(found: Mapping[Key, Mapping[str, str]], search: str) -> dict[Key, Mapping[str, str]]:
    """Those whose "name=value" pairs hold every word. If they are too many, any exact matches."""
    words, matches, exact = search.casefold().split(), {}, {}
    for key, values in found.items():
        terms = [t.casefold() for name, value in values.items() for t in (value, f"{name}={value}")]
        if all(any(word in term for term in terms) for word in words):
            matches[key] = values
            if set(words) <= set(terms):
                exact[key] = values
    return exact if exact and len(matches) > MAX_LIVE_ROWS else matches


def _ids(title: str, ids: list[str]) -> Lines | None:
    return Lines(title, [shown(each, MAX_SENTENCE) for each in ids]) if ids else None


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
