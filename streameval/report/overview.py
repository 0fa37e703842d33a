"""A live monitor at one moment: all that its report and its JSON say."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from streameval import codes
from streameval.alarms.diagnosis import Cause, Diagnosis
from streameval.alarms.falls import AlarmState
from streameval.backends.backend import Status
from streameval.counts.windows import ALL_TIME, Window
from streameval.metrics.snapshot import Snapshot
from streameval.reading.reader import JoinReading, Reader, ScopeReading
from streameval.report import tables
from streameval.report.parts import Level, Verdict, shown
from streameval.report.text import iso, summary
from streameval.values import plain

MAX_NAMED = 3
MAX_SENTENCE = 500


class AlarmRow(NamedTuple):
    figure: str
    class_index: int
    state: AlarmState


@dataclass(frozen=True)
class Overview:
    reader: Reader
    time: float
    window: Window
    snapshots: dict[Window, Snapshot]
    alarms: list[AlarmRow]
    has_warnings: bool
    slices: dict[int, ScopeReading]
    """By id, each with a snapshot of the window and one of all time."""
    diagnosis: Diagnosis | None
    join: JoinReading
    status: Status

    @classmethod
    def of(cls, reader: Reader, window: Window | None = None) -> "Overview":
        """By default, of the first window that has outcomes."""
        asked = [window] if window not in (None, ALL_TIME, *reader.windows) else []
        windows, ids = [*reader.windows, *filter(None, asked), ALL_TIME], reader.slice_values()
        whole, *parts = reader.scopes([codes.WHOLE, *ids], windows)
        snapshots = dict(zip(windows, whole.snapshots, strict=True))
        window = window or next((w for w in reader.windows if snapshots[w].n), windows[0])
        chosen = windows.index(window)
        slices = {
            each.values: each._replace(snapshots=[each.snapshots[chosen], each.snapshots[-1]])
            for each in parts
        }
        return cls(
            reader=reader,
            time=reader.now(),
            window=window,
            snapshots=snapshots,
            alarms=[
                AlarmRow(figure, index, state)
                for figure, states in whole.alarms.items()
                for index, state in states.items()
            ],
            has_warnings=bool(whole.warnings),
            slices={key: slices[values] for key, values in ids.items() if values in slices},
            diagnosis=reader.alarm_reader.diagnose(),
            join=reader.join(),
            status=reader.status(),
        )

    @property
    def current(self) -> Snapshot:
        return self.snapshots[self.window]

    @property
    def slice_figure(self) -> str:
        return "accuracy" if self.reader.task.positive is None else "recall"

    def slice_groups(self) -> list[tables.Group]:
        return [
            tables.Group(
                dict(zip(self.reader.by, each.values, strict=True)),
                each.snapshots[0],
                each.snapshots[1],
                bool(each.snapshots[0].open_alarms),
            )
            for each in self.slices.values()
        ]

    def open_classes(self, figure: str) -> list[int]:
        """Those whose alarm is open, with the one that the diagnosis is about first."""
        classes, blamed = self.reader.task.classes, self.diagnosis and self.diagnosis.class_
        found = [a.class_index for a in self.alarms if a.figure == figure and a.state.is_open]
        return sorted(found, key=lambda index: classes[index] != blamed)

    def examples(self, outcome: str) -> list[str]:
        return self.reader.examples([codes.WHOLE], outcome)

    def missed_in(self, cause: Cause) -> list[str]:
        """The latest false negatives of the slices that a cause covers, a few from each."""
        covered = [
            key
            for key, each in self.slices.items()
            if cause.slice.items() <= set(zip(self.reader.by, each.values, strict=True))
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

    def verdict(self) -> Verdict:
        if unread := self.reader.backend.unread_reason():
            return Verdict("unknown", f"Nothing is known, as {unread}.")
        (level, headline), *others = self._findings()
        details = [text for other, text in others if other != "ok"]
        if self.diagnosis is not None:
            sentences = self.diagnosis.sentences(with_state=not self.diagnosis.open)
            if not self.diagnosis.open:
                sentences[0] = f"Earlier: {sentences[0]}"
            details = sentences + details
        details += self.current.notes
        return Verdict(level, headline, [shown(each, MAX_SENTENCE) for each in details])

    def _findings(self) -> Iterator[tuple[Level, str]]:
        """The gravest first."""
        for alarm in sorted(self.reader.alarms, key=lambda each: not each.needs_labels):
            if classes := self.open_classes(alarm.figure):
                title = f"The {alarm.figure.replace('_', ' ')} alarm is open{self._for(classes)}."
                yield "alarm" if alarm.needs_labels else "warning", title
        if count := sum(bool(each.snapshots[0].open_alarms) for each in self.slices.values()):
            yield "warning", f"An alarm is open in {count:,} of {len(self.slices):,} slices."
        if not self.status.up:
            yield "warning", "The store is down, so these figures are the last that were read."
        if self.has_warnings:
            yield "warning", "The way that labels come makes these figures doubtful."
        if not self.current.observed.n:
            where = "yet" if not self.snapshots[ALL_TIME].observed.n else "in this window"
            yield "unknown", f"No prediction has a label {where}, so recall is unknown."
        elif not self.current.n:
            yield "unknown", "The figures of this window are unknown."
        if not self.alarms:
            yield "unknown", "This monitor has no alarm, so nothing judges its figures."
        for figure in dict.fromkeys(each.figure for each in self.alarms):
            if all(each.state.is_waiting for each in self.alarms if each.figure == figure):
                yield "unknown", f"The {figure.replace('_', ' ')} alarm cannot judge yet."
        yield "ok", "No alarm is open."

    def _for(self, classes: list[int]) -> str:
        if self.reader.task.positive is not None:
            return ""
        names = ", ".join(shown(self.reader.task.names[index]) for index in classes[:MAX_NAMED])
        others = f" and {len(classes) - MAX_NAMED:,} more" if len(classes) > MAX_NAMED else ""
        return f" for {'class' if len(classes) == 1 else 'classes'} {names}{others}"

    def as_document(self) -> dict[str, Any]:
        task, current, verdict = self.reader.task, self.current, self.verdict()

        def figures(snapshot: Any) -> dict[str, Any]:
            interval = snapshot.interval(self.slice_figure)
            return summary(snapshot, has_positive=task.positive is not None) | {
                "interval": interval
            }

        slices = sorted(
            self.slice_groups(), key=lambda s: tables.rank(s.current, self.slice_figure)
        )
        return {
            "model": self.reader.name,
            "time": iso(self.time),
            "level": verdict.level,
            "verdict": verdict.headline,
            "alarm_open": current.alarm_open,
            "open_alarms": sorted(current.open_alarms),
            "diagnosis": self.diagnosis and self._diagnosis(self.diagnosis),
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
                {"slice": each.values, **figures(each.current), "alarm_open": each.has_alarm}
                for each in slices
            ],
            **self.label_counts(),
            "last_label": iso(self.join.last_label),
            "store_up": self.status.up,
            "examples": {outcome: self.examples(outcome) for outcome in ("fn", "fp")},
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
