"""A log played through a monitor, noting what the monitor says on the way."""

import math
from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

import streameval as se
from streameval.replay.cells.classes import NO_CLASS
from streameval.replay.errors import ReplayError
from streameval.replay.log import Log
from streameval.replay.progress import progress_bar
from streameval.replay.reading import MAX_SLICE_VALUES, ROW, slice_key
from streameval.replay.settings import ReplaySettings, Role

DEFAULT_WINDOW = 5_000
_READINGS = 400
_CELLS_READ = 10_000_000  # a reading copies the whole matrix, so many classes get fewer readings


class Moment(NamedTuple):
    """A place in the log."""

    position: int  # how many rows have been played
    row: int
    time: float | None


class Reading(NamedTuple):
    """The window's figures at one moment."""

    moment: Moment
    outcomes: int
    recall: float
    precision: float
    accuracy: float
    cost: float


@dataclass(frozen=True)
class Episode:
    class_name: str
    reference: float
    opened: Moment
    closed: Moment | None = None


class Playback:
    """Plays the whole log on construction. The monitor's classes are positions in the log's."""

    def __init__(self, log: Log, settings: ReplaySettings) -> None:
        self.window = _choose_window(log, settings)
        self.readings: list[Reading] = []
        self.alarms: list[Episode] = []
        self.unlabelled = 0
        self._log = log
        self._position = self._outcomes = 0
        self._now = 0.0
        self._changes: list[se.AlarmChange] = []
        self._open: dict[Hashable, int] = {}  # by class, the open alarm's position in `alarms`
        self._slice_keys = [slice_key(i) for i in range(len(log.predictions.slicings))]
        self.monitor = self._make_monitor(settings)
        self._play()

    def _make_monitor(self, settings: ReplaySettings) -> se.Monitor:
        classes = self._log.classes
        if settings.costs is not None and classes.positive is None:
            raise ReplayError("--cost needs a positive class. Name one with --positive.")
        positive: dict[str, Any] = (
            {} if classes.positive is None else {"positive": classes.positive}
        )
        try:
            return se.Monitor(
                "replay",
                classes=tuple(range(len(classes.names))),
                **positive,
                windows=[self.window],
                costs=None if settings.costs is None else se.Costs(**settings.costs),
                threshold=settings.threshold,
                by=self._slice_keys,
                max_slices=_count_slices(self._log),
                alarm=se.RecallDrop(settings.reference, tolerance=settings.tolerance),
                on_alarm=self._changes.append,
                clock=lambda: self._now,
                registry=None,
            )
        except ValueError as error:
            raise ReplayError(str(error)) from None

    def _play(self) -> None:
        size = self._log.size
        readings = min(_READINGS, max(20, _CELLS_READ // len(self._log.classes.names) ** 2))
        step = math.ceil(size / readings)
        with progress_bar("Replaying") as show:
            for batch in self._log:
                while len(batch):
                    length = step - self._position % step
                    piece, batch = batch[:length], batch[length:]
                    self._record(piece)
                    if self._position % step == 0 or self._position == size:
                        self._take_reading(_moment(piece, len(piece) - 1, self._position))
                show(self._position / size)

    def _record(self, batch: pa.RecordBatch) -> None:
        columns = {name: batch[name].to_numpy() for name in batch.schema.names}
        truth, predicted = columns[Role.TRUTH], columns.get(Role.PREDICTION)
        score = columns[Role.SCORE] if self._log.scored else None
        if self._log.classes.default_label is not None:
            truth = np.where(truth == NO_CLASS, self._log.classes.default_label, truth)
        times = columns[Role.TIME] if isinstance(self.window, str) else None  # else nothing ages
        if times is not None:
            self._now = float(times[-1])
        self.monitor.update_many(
            _with_nan(truth),
            None if predicted is None else _with_nan(predicted),
            score=score,
            timestamp=times,
            by={key: columns[key] for key in self._slice_keys} or None,
        )
        answered = np.zeros(len(batch), np.bool_) if predicted is None else predicted != NO_CLASS
        if score is not None:
            answered |= ~np.isnan(score)
        is_outcome = answered & (truth != NO_CLASS)
        if self._changes:
            self._note_alarms(batch, np.flatnonzero(is_outcome))
        outcomes = int(np.count_nonzero(is_outcome))
        self.unlabelled += int(np.count_nonzero(answered)) - outcomes
        self._outcomes += outcomes
        self._position += len(batch)

    def _note_alarms(self, batch: pa.RecordBatch, outcome_indices: NDArray[np.intp]) -> None:
        for change in self._changes:
            index = int(outcome_indices[change.outcomes - self._outcomes - 1])
            moment = _moment(batch, index, self._position + index + 1)
            if change.open:
                self._open[change.class_] = len(self.alarms)
                name = self._log.classes.names[int(str(change.class_))]
                self.alarms.append(Episode(name, change.reference, moment))
            else:
                opening = self._open.pop(change.class_)
                self.alarms[opening] = replace(self.alarms[opening], closed=moment)
        self._changes.clear()

    def _take_reading(self, moment: Moment) -> None:
        now = self.monitor.snapshot(self.window)
        self.readings.append(
            Reading(moment, now.n, now.recall, now.precision, now.accuracy, now.cost)
        )


def _choose_window(log: Log, settings: ReplaySettings) -> int | str:
    if isinstance(settings.window, str) and not log.timed:
        raise ReplayError(
            f"{log.predictions.name} has no column of times for --window {settings.window}. "
            "Name one with --time, or give the window as a number of outcomes."
        )
    # A window as long as the log would show nothing changing.
    tenth = int(float(f"{log.size / 10:.1g}"))
    return settings.window or min(DEFAULT_WINDOW, max(50, tenth))


def _count_slices(log: Log) -> int:
    """No more than can occur, because a monitor budgets memory for all that it is allowed."""
    sizes = [
        len(vocabulary.codes) + vocabulary.overflowed
        for vocabulary in log.predictions.slicings.values()
    ]
    return sizes[0] if len(sizes) == 1 else min(MAX_SLICE_VALUES, math.prod(sizes))


def _moment(batch: pa.RecordBatch, index: int, position: int) -> Moment:
    time = batch[Role.TIME][index].as_py() if Role.TIME in batch.schema.names else None
    return Moment(position, batch[ROW][index].as_py(), time)


def _with_nan(classes: NDArray[np.int16]) -> NDArray[Any]:
    missing = classes == NO_CLASS
    return np.where(missing, np.nan, classes) if missing.any() else classes
