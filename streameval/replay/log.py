"""The files as one stream of predictions with their labels, ready for a monitor."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import pyarrow as pa

from streameval.replay.cells.classes import BAD_CLASS, find_classes
from streameval.replay.duplicates import RowSet, find_repeats
from streameval.replay.errors import ReplayError, quoted
from streameval.replay.join import JoinedLabels, join
from streameval.replay.order import in_time_order, is_in_time_order
from streameval.replay.reading import ROW, TIME_IF_MONTH_FIRST, LogFile
from streameval.replay.settings import ReplaySettings, Role
from streameval.replay.spool import Spool


class Log:
    """Iterates over batches in time order, without ids, with classes as their positions."""

    def __init__(
        self, predictions: LogFile, labels: LogFile | None, settings: ReplaySettings
    ) -> None:
        self.predictions = predictions
        self.labels = labels
        files = [labels, predictions] if labels else [predictions]
        self.notes = [note for file in files for note in file.notes]
        self.timed = Role.TIME in predictions.columns
        self.scored = Role.SCORE in predictions.columns
        class_columns = [column for file in files for column in file.class_columns]
        self.classes = find_classes(class_columns, settings, scored=self.scored)
        for file in files:
            if file.bad_rows.example:
                file.bad_rows.count = file.rows - sum(map(len, self._settled(file)))
                self.notes.append(f"One of the rows skipped: {file.bad_rows.example}.")
        self.size = predictions.rows - predictions.bad_rows.count
        if not self.size:
            raise ReplayError(f"no row can be read. {predictions.bad_rows.example}.")
        self._check_scores_apply()

        self.join: JoinedLabels | None = None
        self._repeats = RowSet()
        if labels:
            self.join = join(self._settled(predictions), self._settled(labels), self.notes)
        elif Role.ID in predictions.columns:
            self._repeats = find_repeats(lambda: self._settled(predictions), self.size)
        self.duplicates = int(self.join.repeated.sum()) if self.join else self._repeats.count
        self.drops_duplicates = bool(labels) or settings.drop_duplicates
        if self.drops_duplicates:
            self.size -= self.duplicates

        self._ordered = not self.timed or is_in_time_order(self._in_file_order())
        if not self._ordered:
            self.notes.append("The rows were not in the order of their times, and were sorted.")

    def __iter__(self) -> Iterator[pa.RecordBatch]:
        if self._ordered:
            return self._in_file_order()
        return in_time_order(self._in_file_order, self.size)

    def _check_scores_apply(self) -> None:
        if not self.scored or len(self.classes.names) == 2:
            return
        column = quoted(self.predictions.columns[Role.SCORE])
        if Role.PREDICTION not in self.predictions.columns:
            raise ReplayError(
                f"{self.predictions.name}: the scores in column {column} can decide only between "
                "two classes. Name a column of predictions with --y-pred."
            )
        self.scored = False
        self.notes.append(f"Column {column} is not used: scores are for two classes.")

    def _in_file_order(self) -> Iterator[pa.RecordBatch]:
        start = 0
        for batch in self._settled(self.predictions):
            if Role.ID in batch.schema.names:
                batch = batch.drop_columns([Role.ID])
            if self.join:
                span = slice(start, start := start + len(batch))
                batch = batch.append_column(Role.TRUTH, pa.array(self.join.truth[span]))
                batch = batch.filter(~self.join.repeated[span])
            elif self.drops_duplicates:
                batch = batch.filter(~self._repeats.holds(batch[ROW].to_numpy()))
            if len(batch):
                yield batch

    def _settled(self, file: LogFile) -> Iterator[pa.RecordBatch]:
        """A file's good rows, now that the classes and the order of day and month are known."""
        for batch in file.spool:
            columns = dict(zip(batch.schema.names, batch.columns, strict=True))
            if_month_first = columns.pop(TIME_IF_MONTH_FIRST, None)
            if file.month_first and if_month_first is not None:
                columns[Role.TIME] = if_month_first
            bad = np.zeros(len(batch), np.bool_)
            for column in file.class_columns:
                spellings = columns[column.role].to_numpy()
                columns[column.role] = self.classes.by_spelling[column.role].take(spellings)
                bad |= columns[column.role] == BAD_CLASS
            settled = pa.record_batch(columns)
            yield settled.filter(~bad) if bad.any() else settled


@contextmanager
def open_log(settings: ReplaySettings) -> Iterator[Log]:
    with Spool() as prediction_spool, Spool() as label_spool:
        predictions = LogFile(prediction_spool, settings)
        labels = LogFile(label_spool, settings, labels_only=True) if settings.labels else None
        yield Log(predictions, labels, settings)
