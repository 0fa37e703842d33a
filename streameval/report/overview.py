"""A live monitor at one moment: all that its report and its JSON say."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from streameval import codes
from streameval.alarms.diagnosis import Cause, Diagnosis
from streameval.alarms.falls import AlarmState, Episode
from streameval.backends.backend import Status
from streameval.counts.windows import ALL_TIME, Window
from streameval.durations import format_roughly, parse_duration
from streameval.feedback.warnings import FEEDBACK_SILENCE, LABEL_SILENCE
from streameval.metrics.comparison import Comparison
from streameval.metrics.snapshot import Snapshot
from streameval.reading.alarms import AlarmStates
from streameval.reading.comparisons import of_shadow
from streameval.reading.reader import JoinReading, Reader, ScopeReading
from streameval.report import tables
from streameval.report.parts import MAX_SENTENCE, Level, Verdict, instant, shown, slice_name
from streameval.report.text import iso, summary
from streameval.values import plain

MAX_NAMED = 3


class AlarmRow(NamedTuple):
    figure: str
    class_index: int
    state: AlarmState


def alarm_rows(alarms: AlarmStates) -> list[AlarmRow]:
    return [AlarmRow(figure, *each) for figure, found in alarms.items() for each in found.items()]


def window_named(reader: Reader, text: str) -> Window:
    """The window that someone has typed, such as "1h" or "5000"."""
    return reader.find_window(int(text) if text.isdecimal() else text)


def why_unknown(snapshot: Snapshot, where: str) -> str | None:
    """A headline for a snapshot without figures. Its notes give the reason."""
    if not (labelled := snapshot.observed.n):
        return f"No prediction has a label {where}, so recall is unknown."
    if not snapshot.n:
        return f"The figures cannot be projected from the {labelled:,} labels so far."
    return None


@dataclass(frozen=True)
class Overview:
    """A monitor at one moment. Its slices are read only on demand, as the verdict needs none."""

    reader: Reader
    time: float
    window: Window
    snapshots: dict[Window, Snapshot]
    whole: ScopeReading
    """Like each slice's reading, it has a snapshot of the window and one of all time."""
    slice_values: dict[int, dict[str, str]]
    episodes: list[tuple[str, Episode]]
    """Each with its alarm's figure, newest first."""
    join: JoinReading
    status: Status
    unread: str | None
    """Why all this says nothing, if the store had not been read."""

    @classmethod
    def of(cls, reader: Reader, window: Window | None = None) -> "Overview":
        """Reads the monitor now. The window is by default the first that has outcomes."""
        unread = reader.backend.unread_reason()
        asked = [window] if window not in (None, ALL_TIME, *reader.windows) else []
        windows = [*reader.windows, *filter(None, asked), ALL_TIME]
        (whole,) = reader.scopes([codes.WHOLE], windows)
        snapshots = dict(zip(windows, whole.snapshots, strict=True))
        window = window or next((w for w in reader.windows if snapshots[w].n), windows[0])
        return cls(
            reader=reader,
            time=reader.now(),
            window=window,
            snapshots=snapshots,
            whole=whole._replace(snapshots=[snapshots[window], snapshots[ALL_TIME]]),
            slice_values={
                key: dict(zip(reader.by, values, strict=True))
                for key, values in reader.slice_values().items()
            },
            episodes=[(a.settings.figure, each) for a, each in reader.alarm_reader.episodes()],
            join=reader.join(),
            status=reader.status(),
            unread=unread,
        )

    @property
    def current(self) -> Snapshot:
        return self.snapshots[self.window]

    @cached_property
    def alarms(self) -> list[AlarmRow]:
        return alarm_rows(self.whole.alarms)

    @cached_property
    def diagnosis(self) -> Diagnosis | None:
        return self.reader.alarm_reader.diagnose()

    @cached_property
    def comparison(self) -> Comparison | None:
        return of_shadow(self.reader)

    @property
    def open_causes(self) -> list[Cause]:
        return self.diagnosis.causes if self.diagnosis and self.diagnosis.open else []

    @cached_property
    def open_slices(self) -> list[int]:
        """The ids of the slices whose own alarm is open, the latest first."""
        found = dict.fromkeys(each.slice_id for _, each in self.episodes if each.closed is None)
        return [key for key in found if key in self.slice_values]

    @property
    def slice_figure(self) -> str:
        return "accuracy" if self.reader.task.positive is None else "recall"

    def described(self, window: Window | None = None, owner: str = "") -> str:
        """What a window holds, which is less than its name says until one that was added is full.

        Each slice has a count window of its own, which `owner` says in place of "the".
        """
        window = window or self.window
        if window.size is not None:
            held, in_all = (self.snapshots[each].observed.n for each in (window, ALL_TIME))
            part = f"{held:,} of " if held < min(window.size, in_all) and not owner else ""
            return f"{owner or 'the'} last {part}{window.size:,} outcomes"
        if (seconds := self.reader.covered_seconds(window)) is not None:
            return f"the last {format_roughly(seconds)} of a window of {window.label}"
        return "all time" if window == ALL_TIME else f"the last {window.label}"

    def scope(self, slice_id: int) -> ScopeReading | None:
        """A slice's reading, or None if it has no predictions."""
        if slice_id == codes.WHOLE:
            return self.whole
        return next(self.reader.scopes([slice_id], [self.window, ALL_TIME]), None)

    def slice_groups(self, wanted: Mapping[int, Mapping[str, str]]) -> list[tables.Group]:
        """The rows of a table, for some or all of `slice_values`."""
        scopes = self.reader.sums([[key] for key in wanted], [self.window, ALL_TIME])
        return [
            tables.Group(values, each.snapshots[0], each.snapshots[1], self._mark(values, each))
            for values, each in zip(wanted.values(), scopes if wanted else (), strict=True)
            if each
        ]

    def _mark(self, values: Mapping[str, str], scope: ScopeReading) -> tables.Mark:
        if scope.snapshots[0].open_alarms:
            return tables.ALARM_OPEN
        return tables.CAUSE if tables.is_covered(values, self.open_causes) else tables.Mark()

    def open_classes(self, figure: str | None = None) -> list[int]:
        """The classes whose alarm over all traffic is open, the latest to open first."""
        found = {
            each.class_index
            for each in self.alarms
            if figure in (None, each.figure) and each.state.is_open
        }
        latest = [e.class_index for _, e in self.episodes if e.slice_id == codes.WHOLE]
        return [index for index in dict.fromkeys([*latest, *sorted(found)]) if index in found]

    def missed_in(self, cause: Cause) -> list[str]:
        """The latest false negatives of the slices that a cause covers, a few from each."""
        covered = [
            key for key, each in self.slice_values.items() if tables.is_covered(each, [cause])
        ]
        return self.reader.examples(covered, "fn")

    def label_counts(self) -> dict[str, dict[str, int]]:
        counts = self.join.counts
        sides = {"predictions": codes.PREDICTIONS, "labels": codes.LABELS}
        results = {
            name: dict(zip([*codes.RESULTS, "waiting"], counts[side:], strict=False))
            for name, side in sides.items()
        }
        results["predictions"]["skipped"] = counts[codes.SKIPPED_PREDICTIONS]
        results["labels"]["skipped"] = counts[codes.SKIPPED_LABELS]
        results["labels"]["corrected"] = counts[codes.CORRECTED_LABELS]
        return results

    def headline(self) -> Verdict:
        """The gravest finding, with the others as its details. It needs no diagnosis."""
        if unread := self.unread:
            return Verdict("unknown", shown(f"Nothing is known, as {unread}.", MAX_SENTENCE))
        (level, headline), *others = self._findings()
        return Verdict(level, headline, [text for other, text in others if other != "ok"])

    @cached_property
    def verdict(self) -> Verdict:
        level, headline, others = verdict = self.headline()
        if self.unread:
            return verdict
        details = [*others, *self._qualifications(), *self.current.notes]
        if (found := self.diagnosis) is not None:
            first, *rest = found.sentences(with_state=not found.open)
            fall = [first if found.open else f"Earlier: {first}", *rest]
            details = fall + details if found.open else details + fall
        return Verdict(level, headline, [shown(each, MAX_SENTENCE) for each in details])

    def _findings(self) -> Iterator[tuple[Level, str]]:
        """Everything that could head the verdict, the gravest first."""
        for alarm in sorted(self.reader.alarms, key=lambda each: not each.needs_labels):
            if classes := self.open_classes(alarm.figure):
                title = f"The {alarm.figure.replace('_', ' ')} alarm is open{self._for(classes)}."
                yield "alarm" if alarm.needs_labels else "warning", title
        if count := len(self.open_slices):
            yield "warning", f"An alarm is open in {count:,} of {len(self.slice_values):,} slices."
        if not self.status.up:
            yield "warning", "The store is down, so these figures are the last that were read."
        silence = LABEL_SILENCE if self.reader.profile.feedback is None else FEEDBACK_SILENCE
        if (last := self.join.last_label) and self.time - last >= parse_duration(silence):
            age = format_roughly(self.time - last)
            yield "warning", f"The newest label is {age} old, so a fall in recall would go unseen."
        if self.whole.warnings or any(note.kind == "evictions" for note in self.current.notes):
            yield "warning", "The way that labels come makes these figures doubtful."
        where = "in this window" if self.snapshots[ALL_TIME].observed.n else "yet"
        if unknown := why_unknown(self.current, where):
            yield "unknown", unknown
        if not self.alarms:
            yield "unknown", "This monitor has no alarm, so nothing judges its figures."
        for figure, states in self.whole.alarms.items():
            if states and all(each.is_waiting for each in states.values()):
                yield "unknown", f"The {figure.replace('_', ' ')} alarm cannot judge yet."
        yield "ok", "No alarm is open."

    def _qualifications(self) -> Iterator[str]:
        """What the findings leave unsaid."""
        if named := [slice_name(self.slice_values[key]) for key in self.open_slices[:MAX_NAMED]]:
            more = len(self.open_slices) - len(named)
            yield f"Slices with an alarm: {'; '.join(named)}{f'; and {more:,} more' * bool(more)}."
        if trouble := self.status.trouble:
            yield f"Since {instant(self.status.read_at)}, this process cannot use {trouble}"
        for figure, states in self.whole.alarms.items():
            if 0 < (waiting := sum(each.is_waiting for each in states.values())) < len(states):
                yield (
                    f"The {figure.replace('_', ' ')} alarm cannot yet judge {waiting:,} of the "
                    f"{len(states):,} classes."
                )

    def _for(self, classes: list[int]) -> str:
        if self.reader.task.positive is not None:
            return ""
        names = ", ".join(shown(self.reader.task.names[index]) for index in classes[:MAX_NAMED])
        others = f" and {len(classes) - MAX_NAMED:,} more" if len(classes) > MAX_NAMED else ""
        return f" for {'class' if len(classes) == 1 else 'classes'} {names}{others}"

    def as_document(self) -> dict[str, Any]:
        task, current, verdict = self.reader.task, self.current, self.verdict
        has_positive = task.positive is not None

        def figures(snapshot: Any) -> dict[str, Any]:
            interval = snapshot.interval(self.slice_figure)
            return summary(snapshot, has_positive=has_positive) | {"interval": interval}

        slices = self.slice_groups(self.slice_values)
        slices.sort(key=lambda each: tables.rank(each.counts, self.slice_figure))
        return {
            "model": self.reader.name,
            "time": iso(self.time),
            "level": verdict.level,
            "verdict": verdict.headline,
            "alarm_open": current.alarm_open,
            "open_alarms": sorted(current.open_alarms),
            "diagnosis": self.diagnosis and self._diagnosis(self.diagnosis),
            "comparison": self.comparison and self.comparison.to_dict(),
            "window": self.window.label,
            **figures(current),
            "classes": task.names,
            "matrix": current.matrix.tolist(),
            "per_class": {
                name: summary(current.for_class(each))
                for name, each in zip(task.names, task.classes, strict=True)
            },
            "windows": {each.label: figures(found) for each, found in self.snapshots.items()},
            "alarms": [
                {"figure": figure, "class": task.names[index], "open": state.is_open}
                | {"waiting": state.is_waiting, "openings": state.openings}
                | {"reference": state.reference, "since": state.since}
                for figure, index, state in self.alarms
            ],
            "slices": [
                {"slice": each.values, **figures(each.counts)}
                | {"alarm_open": each.mark == tables.ALARM_OPEN}
                for each in slices
            ],
            **self.label_counts(),
            "last_label": iso(self.join.last_label),
            "store_up": self.status.up,
            "examples": {each: self.reader.examples([codes.WHOLE], each) for each in ("fn", "fp")},
            "notes": current.notes,
        }

    def _diagnosis(self, found: Diagnosis) -> dict[str, Any]:
        task = self.reader.task
        return {
            "open": found.open,
            "since": found.since,
            "since_utc": iso(found.since),
            "class": task.names[task.classes.index(found.class_)],
            **{name: getattr(found, name) for name in ("slice", "before", "after", "positives")},
            "causes": [plain(each) | {"examples": self.missed_in(each)} for each in found.causes],
            "text": str(found),
        }
