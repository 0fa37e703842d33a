"""A log played through a monitor, noting what the monitor says on the way."""

import math
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cache
from itertools import repeat
from logging import LogRecord
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

import streameval as se
from streameval.codes import EVICTED, EXPIRED, LABELS, PENDING
from streameval.errors import logger
from streameval.monitor import view_of
from streameval.replay.cells.classes import NO_CLASS
from streameval.replay.errors import ROWS_PER_FILE, ReplayError, explaining_refusals
from streameval.replay.log import Log
from streameval.replay.monitors import DEFAULT_WINDOW, default_span, monitor_settings
from streameval.replay.options import ReplayOptions, Role
from streameval.replay.progress import progress_bar
from streameval.replay.reading import MAX_SLICE_VALUES, ROW, slice_key
from streameval.settings import MAX_PENDING

_NAME = "the replay"
_READINGS = 400
_CELLS_READ = 10_000_000  # a reading copies the whole matrix, so many classes get fewer readings
_CLOCK_STEPS = (15, 60, 300, 900, 3_600, 21_600, 86_400)  # seconds
_STEPS_PER_READING = 15
_UNTIMED_ROWS_A_SECOND = 1_000


class Place(NamedTuple):
    """A place in the log."""

    position: int  # how many rows have been played
    row: int
    time: float | None
    file: str | None = None  # where the log has several


class Point(NamedTuple):
    """The window's figures at one moment."""

    place: Place
    outcomes: int
    recall: float
    precision: float
    accuracy: float
    cost: float
    classes: dict[int, se.Confusion]  # the positive one, or all if there is none


@dataclass
class LogIncident:
    """An incident, with its places in the log."""

    class_name: str
    reference: float
    opened: Place
    closed: Place | None = None
    diagnosis: se.Diagnosis | None = None  # in the log's own names
    rows_before: int | None = None  # in a log without times, how many came before the fall


class Playback:
    """Plays a log. The monitor's classes are positions in the log's, and its slices are codes."""

    def __init__(self, log: Log, options: ReplayOptions) -> None:
        if options.costs is not None and log.classes.positive is None:
            raise ReplayError("--cost needs a positive class. Name one with --positive.")
        self.window = _choose_window(log, options)
        self.readings: list[Point] = []
        self.alarms: list[LogIncident] = []
        self.answered = 0
        self._log = log
        self._projects = options.feedback is not None
        self._position = self._outcomes = self._row = 0
        self._now = float(log.start) if log.timed else 0.0
        self._changes: list[se.AlarmChange] = []
        self._open: dict[Hashable, LogIncident] = {}
        self._unexplained: dict[tuple[Hashable, float], LogIncident] = {}  # by class and opening
        self._slicings = {
            slice_key(position): (name, vocabulary.texts())
            for position, (name, vocabulary) in enumerate(log.predictions.slicings.items())
        }
        logger.addFilter(_is_not_playback)
        positions = range(len(log.classes.names))
        with explaining_refusals():
            self.monitor = se.Monitor(
                _NAME,
                **monitor_settings(log.classes, options, positions, self.window),
                # Without label times the log has applied the corrections already.
                relabel=options.relabel and log.has_label_times,
                by=self._slicings,
                max_slices=_count_slices(log),
                max_pending=min(MAX_PENDING, log.size + (log.labels.rows if log.labels else 0)),
                on_alarm=self._changes.append,
                clock=lambda: self._now,
            )

    def play(self) -> None:
        log = self._log
        readings = min(_READINGS, max(20, _CELLS_READ // len(log.classes.names) ** 2))
        batches = log.events() if log.has_label_times else log.rows_by_time()
        record = self._record_events if log.has_label_times else self._record_rows
        # Labels and timeouts fall between predictions, and under `feedback` the alarm moves only
        # when the monitor is read. So it is then read by the clock, as Prometheus would.
        cut = self._by_clock if log.has_label_times or self._projects else self._by_rows
        with progress_bar("Replaying") as show:
            for piece in cut(batches, readings):
                record(piece)
                show(self._position / log.size)
        if not self.readings or self.readings[-1].place != self._here():
            self._take_reading()
        self._explain()

    def count_late_labels(self) -> int:
        """The labels that have a prediction in the log, and found none in the monitor."""
        if not self._log.has_label_times:
            return 0
        counts, labels = join_counts(self.monitor), self._log.label_counts
        lone = sum(counts[LABELS + result] for result in (PENDING, EXPIRED, EVICTED))
        return max(0, lone - (labels.unmatched if labels else 0))

    def slice_named(self, codes: Mapping[str, str]) -> dict[str, str]:
        """A slice of the monitor's, in the log's own words."""
        pairs = ((*self._slicings[key], code) for key, code in codes.items())
        return {name: texts[int(code) if code.isdecimal() else -1] for name, texts, code in pairs}

    def _by_rows(
        self, batches: Iterator[pa.RecordBatch], readings: int
    ) -> Iterator[pa.RecordBatch]:
        """The pieces to record, with a reading after every so many rows."""
        step = math.ceil(self._log.size / readings)
        for batch in batches:
            while len(batch):
                length = step - self._position % step
                yield batch[:length]
                batch = batch[length:]
                if self._position % step == 0:
                    self._take_reading()

    def _by_clock(
        self, batches: Iterator[pa.RecordBatch], readings: int
    ) -> Iterator[pa.RecordBatch]:
        """The pieces to record, with the alarm reviewed at each round time."""
        span = self._log.end - self._log.start
        least = span / min(readings * _STEPS_PER_READING, max(readings, self._log.size / 4))
        step = next((each for each in _CLOCK_STEPS if each >= least), math.ceil(least))
        due = float(self._now // step + 1) * step
        steps_apart = max(1, math.ceil(span / readings / step))
        for batch in batches:
            while len(batch):
                if length := int(np.searchsorted(batch[Role.TIME].to_numpy(), due)):
                    yield batch[:length]
                    batch = batch[length:]
                else:
                    self._now, due = due, due + step
                    if self._now // step % steps_apart:
                        view_of(self.monitor).read()
                        self._note_changes()
                    else:
                        self._take_reading()

    def _record_rows(self, batch: pa.RecordBatch) -> None:
        columns = {name: batch[name].to_numpy() for name in batch.schema.names}
        truth = self._log.classes.with_default(columns[Role.TRUTH])
        times = columns.get(Role.TIME)
        if times is None:  # the diagnosis says when a fall began, so a row's place stands in
            times = (self._position + np.arange(len(batch))) / _UNTIMED_ROWS_A_SECOND
        self._now = float(times[-1])
        said = predictions_in(batch, self._log)
        self.monitor.update_many(
            _with_nan(truth),
            **said,
            timestamp=times,
            by={key: columns[key] for key in self._slicings} or None,
        )
        answered = _answered(said)
        is_outcome = answered & (truth != NO_CLASS)
        while self._changes and not self._projects:
            change = self._changes.pop(0)
            index = int(np.flatnonzero(is_outcome)[change.outcomes - self._outcomes - 1])
            self._note(change, self._place(index + 1, columns[ROW][index], times[index]))
        self.answered += int(np.count_nonzero(answered))
        self._outcomes += int(np.count_nonzero(is_outcome))
        self._position += len(batch)
        self._row = int(columns[ROW][-1])
        self._note_changes()

    def _record_events(self, batch: pa.RecordBatch) -> None:
        """Record each event with a call of its own, as their order decides the alarm."""
        said = predictions_in(batch, self._log)
        self.answered += int(np.count_nonzero(_answered(said)[batch[Role.TRUTH].to_numpy() < 0]))
        names = [Role.ID, Role.TIME, Role.TRUTH, ROW, *self._slicings]
        columns = [repeat(None) if each is None else each.tolist() for each in said.values()]
        columns += [batch[name].to_numpy(zero_copy_only=False).tolist() for name in names]
        slice_of = cache(
            lambda *by: self.monitor.slice(**dict(zip(self._slicings, by, strict=True)))
        )
        for predicted, score, amount, shadow, key, time, truth, row, *by in zip(
            *columns, strict=False
        ):
            self._now = time
            if truth != NO_CLASS:
                self.monitor.record_label(key, truth, timestamp=time)
            else:
                recorder = slice_of(*by) if by else self.monitor
                recorder.record_prediction(
                    key, predicted, score=score, amount=amount, shadow=shadow, timestamp=time
                )
                self._position += 1
                self._row = row
            if self._changes:
                self._note_changes()

    def _take_reading(self) -> None:
        now = self.monitor.snapshot(self.window)
        self._note_changes()
        positive = self._log.classes.positive
        watched = range(len(now.classes)) if positive is None else [positive]
        figures = now.n, now.recall, now.precision, now.accuracy, now.cost
        classes = {each: now.for_class(each) for each in watched}
        self.readings.append(Point(self._here(), *figures, classes))

    def _note_changes(self) -> None:
        while self._changes:
            self._note(self._changes.pop(0), self._here())
        if len(self._unexplained) > len(self._open):  # a monitor keeps only its latest incidents
            self._explain()

    def _note(self, change: se.AlarmChange, place: Place) -> None:
        if change.open:
            name = self._log.classes.names[int(str(change.class_))]
            self.alarms.append(LogIncident(name, change.reference, place))
            self._open[change.class_] = self.alarms[-1]
            self._unexplained[change.class_, change.timestamp] = self.alarms[-1]
        elif (opening := self._open.pop(change.class_, None)) is not None:
            opening.closed = place

    def _explain(self) -> None:
        """Take the monitor's diagnoses, and put them in the log's own words."""
        timed = self._log.timed
        for incident in self.monitor.incidents() if self._unexplained else ():
            own = self._unexplained.get((incident.class_, incident.opened))
            if own is not None and (found := incident.diagnosis) is not None:
                causes = [replace(c, slice=self.slice_named(c.slice)) for c in found.causes]
                since = found.since if timed else math.nan
                own.diagnosis = replace(found, class_=own.class_name, causes=causes, since=since)
                if not timed and math.isfinite(found.since):
                    own.rows_before = round(found.since * _UNTIMED_ROWS_A_SECOND)
        self._unexplained = {k: each for k, each in self._unexplained.items() if not each.closed}

    def _here(self) -> Place:
        return self._place(0, self._row, self._now)

    def _place(self, ahead: int, row: int, time: float) -> Place:
        files = self._log.predictions.bad_rows.files
        file = files[row // ROWS_PER_FILE] if len(files) > 1 else None
        seconds = float(time) if self._log.timed else None
        return Place(self._position + ahead, int(row % ROWS_PER_FILE), seconds, file)


def join_counts(monitor: se.Monitor) -> list[int]:
    return view_of(monitor).read().join().counts


def predictions_in(batch: pa.RecordBatch, log: Log) -> dict[str, Any]:
    """What the model said, as arguments of a batch call."""
    columns = log.predictions.columns

    def classes(role: Role) -> NDArray[Any] | None:
        return _with_nan(batch[role].to_numpy()) if role in columns else None

    return {
        "y_pred": classes(Role.PREDICTION),
        "score": batch[Role.SCORE].to_numpy() if log.scored else None,
        "amount": batch[Role.AMOUNT].to_numpy() if Role.AMOUNT in columns else None,
        "shadow": classes(Role.SHADOW),
    }


def _is_not_playback(record: LogRecord) -> bool:
    """A filter for the replay's own log records. The doubts that last become notes."""
    return not record.getMessage().startswith(f"monitor {_NAME!r}")


def _answered(said: dict[str, Any]) -> NDArray[np.bool_]:
    known = [~np.isnan(said[name]) for name in ("y_pred", "score") if said[name] is not None]
    return np.asarray(known[0] | known[-1])


def _choose_window(log: Log, options: ReplayOptions) -> int | str:
    if isinstance(options.window, str) and not log.timed:
        raise ReplayError(
            f"{log.predictions.name} has no column of times for --window {options.window}. "
            "Name one with --time, or give the window as a number of outcomes."
        )
    if options.feedback or (options.relabel and (log.has_label_times or options.store)):
        # These refuse count windows.
        return options.window or default_span(options, log.end - log.start)
    # A window as long as the log would show nothing changing.
    tenth = int(float(f"{log.size / 10:.1g}"))
    return options.window or min(DEFAULT_WINDOW, max(50, tenth))


def _count_slices(log: Log) -> int:
    """How many slices can occur. A monitor budgets memory for all that it is allowed."""
    sizes = [
        len(vocabulary.codes) + vocabulary.overflowed
        for vocabulary in log.predictions.slicings.values()
    ]
    return sizes[0] if len(sizes) == 1 else min(MAX_SLICE_VALUES, math.prod(sizes))


def _with_nan(classes: NDArray[np.int16]) -> NDArray[Any]:
    missing = classes == NO_CLASS
    return np.where(missing, np.nan, classes) if missing.any() else classes
