"""The files as one stream of predictions with their labels, ready for a monitor."""

import math
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from streameval.replay.cells.classes import NO_CLASS, find_classes
from streameval.replay.cells.ids import parse_ids, without_leading_zeros
from streameval.replay.errors import ReplayError, quoted
from streameval.replay.join import find_repeats, ids_rise, join, zeros_were_lost
from streameval.replay.reading import ROW, LogFile
from streameval.replay.settings import ReplaySettings, Role
from streameval.replay.spool import query

# Labels with one time came together, and a monitor takes such a batch in no particular order.
EVENT_ORDER = "time, y_true >= 0, if(y_true >= 0, hash(id), 0), row"


class LabelCounts(NamedTuple):
    """What became of every row of a label file."""

    read: int
    matched: int
    unmatched: int
    duplicated: int
    empty: int
    bad: int


class Log:
    """A log's rows, with classes as their positions."""

    def __init__(
        self, predictions: LogFile, labels: LogFile | None, settings: ReplaySettings
    ) -> None:
        self.predictions = predictions
        self.labels = labels
        files = [labels, predictions] if labels else [predictions]
        self.timed = Role.TIME in predictions.columns
        self.scored = Role.SCORE in predictions.columns
        self.has_label_times = Role.LABEL_TIME in settings.columns
        class_columns = [column for file in files for column in file.class_columns]
        self.classes = find_classes(class_columns, settings, scored=self.scored)
        for file in files:
            file.count_bad_rows(self.classes)
        self.notes = [note for file in files for note in file.notes]
        self.size = self._good_rows = predictions.rows - predictions.bad_rows.count
        if not self.size:
            raise ReplayError(f"no row can be read. {predictions.bad_rows.example}.")
        if self.scored:
            self._check_scores_apply()

        self._strips_zeros = False
        self.drops_duplicates = bool(
            labels or settings.drop_duplicates or settings.relabel or self.has_label_times
        )
        # In one file, the rows that repeat an id bring its corrections.
        self._label_source = labels or (predictions if settings.relabel else None)
        self.label_counts = self._join(settings.relabel)
        if self.drops_duplicates:
            self.size -= int(self.repeats.sum())

        self.start, self.end, self._ordered = math.inf, -math.inf, True
        for batch in predictions.settled(self.classes) if self.timed else ():
            times = batch[Role.TIME].to_numpy()
            self._ordered &= bool((np.diff(times, prepend=self.end) >= 0).all())
            self.start, self.end = times.min(initial=self.start), times.max(initial=self.end)
        for batch in self._label_events() if self.has_label_times else ():
            self.end = batch[Role.TIME].to_numpy().max(initial=self.end)
        if not self._ordered:
            self.notes.append("The rows were not in the order of their times, and were sorted.")

    @cached_property
    def repeats(self) -> NDArray[np.bool_]:
        """Which predictions repeat an earlier one's id."""
        repeats, file = np.zeros(self._good_rows, np.bool_), self.predictions
        if Role.ID in file.columns and not ids_rise(file.settled(self.classes)):
            for positions in find_repeats(lambda: self._with_ids(file)):
                repeats[positions] = True
        return repeats

    def rows(self, *, with_ids: bool = False) -> Iterator[pa.RecordBatch]:
        """The predictions in the file's order, each with its label."""
        start, file = 0, self.predictions
        for batch in self._with_ids(file) if with_ids else file.settled(self.classes):
            span = slice(start, start := start + len(batch))
            columns = dict(zip(batch.schema.names, batch.columns, strict=True))
            columns.pop(Role.LABEL_TIME, None)
            if not with_ids:
                columns.pop(Role.ID, None)
            if self._label_source:
                columns[Role.TRUTH] = self._truth[span]
            batch = pa.record_batch(columns)
            if self.drops_duplicates and self.repeats[span].any():
                batch = batch.filter(~self.repeats[span])
            if len(batch):
                yield batch

    def rows_by_time(self) -> Iterator[pa.RecordBatch]:
        if self._ordered:
            return self.rows()
        return query("FROM log ORDER BY time, row", log=self.rows())

    def events(self) -> Iterator[pa.RecordBatch]:
        """Predictions and labels as rows of their own, by time. Only the labels have a truth."""

        def unordered() -> Iterator[pa.RecordBatch]:
            for batch in self.rows(with_ids=True):
                yield _replaced(batch, Role.TRUTH, np.full(len(batch), NO_CLASS, np.int16))
            for labels in self._label_events():
                lacking = (field for field in batch.schema if field.name not in labels.schema.names)
                for field in lacking:
                    labels = labels.append_column(field, pa.repeat(0, len(labels)).cast(field.type))
                yield labels.select(batch.schema.names)

        return query(f"FROM events ORDER BY {EVENT_ORDER}", events=unordered())

    def _label_events(self) -> Iterator[pa.RecordBatch]:
        """Without a time of its own, a label comes with its prediction."""
        timed = self.has_label_times
        file = self.labels or self.predictions
        for batch in self._labels_of(file) if timed else self.rows(with_ids=True):
            times = batch[Role.LABEL_TIME if timed else Role.TIME]
            came = (batch[Role.TRUTH].to_numpy() != NO_CLASS) & ~np.isnan(times.to_numpy())
            labels = batch.select([Role.ID, ROW, Role.TRUTH]).append_column(Role.TIME, times)
            yield labels.filter(came)

    def _join(self, relabel: bool) -> LabelCounts | None:
        if (file := self._label_source) is None:
            return None
        if zeros_were_lost(lambda: self._with_ids(self.predictions), lambda: self._labels_of(file)):
            self._strips_zeros = True
            self.notes.append(
                "Only one file's ids have leading zeros, so they were matched without them."
            )

        def labels() -> Iterator[pa.RecordBatch]:
            if not self.has_label_times:
                return self._labels_of(file)
            sql = "FROM labels ORDER BY if(isnan(label_time), 0, label_time), row"
            return query(sql, labels=self._labels_of(file))

        predictions = self._with_ids(self.predictions)
        joined = join(predictions, self.repeats, labels, last_counts=relabel)
        self._truth, filled, matched, unmatched = joined
        if unmatched and not matched:
            ours, theirs = (
                quoted(next(filter(len, each))[Role.ID][0])
                for each in (self._with_ids(self.predictions), self._labels_of(file))
            )
            self.notes.append(
                f"No label matched: a prediction's id is {ours}, and a label's is {theirs}. "
                "--id and --label-id name the columns to join."
            )
        bad, duplicated = file.bad_rows.count, filled - matched - unmatched
        counts = LabelCounts(
            file.rows, matched, unmatched, duplicated, file.rows - bad - filled, bad
        )
        return counts if self.labels else None

    def _with_ids(self, file: LogFile) -> Iterator[pa.RecordBatch]:
        """The good rows with their ids as text. A row with no id gets one that no other has."""
        for batch in file.settled(self.classes):
            ids = (
                parse_ids(batch[Role.ID]) if Role.ID in file.columns else pa.repeat("", len(batch))
            )
            if pc.min(pc.binary_length(ids)).as_py() == 0:
                made_up = pc.binary_join_element_wise(file.name, batch[ROW].cast(pa.string()), ":")
                ids = pc.if_else(pc.equal(ids, ""), made_up, ids)
            yield _replaced(
                batch, Role.ID, without_leading_zeros(ids) if self._strips_zeros else ids
            )

    def _labels_of(self, file: LogFile) -> Iterator[pa.RecordBatch]:
        for batch in self._with_ids(file):
            filled = batch[Role.TRUTH].to_numpy() != NO_CLASS
            yield batch if filled.all() else batch.filter(filled)

    def _check_scores_apply(self) -> None:
        file, names = self.predictions, self.classes.names
        column = quoted(file.columns[Role.SCORE])
        if len(names) == 2 and file.has_long_lists:
            raise ReplayError(
                f"{file.name}: column {column} has lists of more than two scores, but the log has "
                "two classes. List them all with --classes, or leave the column out with --ignore."
            )
        if len(names) == 2 and file.has_lists:
            self.notes.append(
                f"The lists in column {column} were taken to score {quoted(names[0])} and then "
                f"{quoted(names[1])}; --classes gives another order."
            )
        if len(names) > 2 and Role.PREDICTION not in file.columns:
            raise ReplayError(
                f"{file.name}: the scores in column {column} can decide only between two classes. "
                "Name a column of predictions with --y-pred."
            )
        if len(names) > 2:
            self.scored = False
            self.notes.append(f"Column {column} is not used: scores are for two classes.")


def _replaced(batch: pa.RecordBatch, name: str, column: object) -> pa.RecordBatch:
    columns = dict(zip(batch.schema.names, batch.columns, strict=True))
    return pa.record_batch({**columns, name: column})
