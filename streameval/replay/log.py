"""The files as one stream of predictions with their labels, ready for a monitor."""

import math
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from streameval.replay.cells.classes import NO_CLASS, find_classes
from streameval.replay.errors import ReplayError, quoted, quoted_name
from streameval.replay.join import find_repeats, ids_rise, join, zeros_were_lost
from streameval.replay.options import ReplayOptions, Role
from streameval.replay.reading import ROW, LogFile, is_bare_label, replaced
from streameval.replay.spool import query

_FEWEST_CONFIDENCES = 4  # fewer scores may all be high by chance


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
        self, predictions: LogFile, labels: LogFile | None, options: ReplayOptions
    ) -> None:
        self.predictions = predictions
        self.labels = labels
        files = [labels, predictions] if labels else [predictions]
        self.timed = Role.TIME in predictions.columns
        self.scored = Role.SCORE in predictions.columns
        self.has_label_times = Role.LABEL_TIME in options.columns
        class_columns = [column for file in files for column in file.class_columns]
        self.classes = find_classes(class_columns, options, scored=self.scored)
        for file in files:
            file.settle(self.classes)
        self.notes = [*(note for file in files for note in file.notes), *self.classes.notes]
        if not labels and _holds_events(predictions):
            self.predictions, self.labels = predictions, labels = predictions.split()
            self.notes.append("Rows with a label and no prediction were joined to the rest by id.")
        if options.label is not None and self.classes.default_label is None:
            self.notes.append(
                "Every label is the same, and predictions without one do not count. "
                "--default-label gives them the other."
            )
        self.size = self._good_rows = predictions.rows - predictions.bad_rows.count
        if not self.size:
            raise ReplayError(f"no row can be read. {predictions.bad_rows.example}.")
        if self.scored:
            self._check_scores_apply()
        if self.scored and not options.is_confidence:
            self._check_for_confidences(Role.SCORE not in options.columns)

        self.drops_duplicates = bool(
            labels or options.drop_duplicates or options.relabel or self.has_label_times
        )
        self._truth: NDArray[np.int16] | None = None
        self.label_counts = self._join(labels, options.relabel) if labels else None
        if options.relabel and not labels:  # the rows that repeat an id bring its corrections
            self._join(predictions, relabel=True)
        if self.drops_duplicates:
            self.size -= int(self.repeats.sum())

        self.start, self.end, self._ordered = math.inf, -math.inf, True
        for batch in predictions.good_rows() if self.timed else ():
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
        if Role.ID in file.columns and not ids_rise(file.good_rows()):
            for positions in find_repeats(file.with_ids):
                repeats[positions] = True
        return repeats

    def rows(self, *, with_ids: bool = False) -> Iterator[pa.RecordBatch]:
        """The predictions in the file's order, each with its label."""
        start = 0
        for batch in self.predictions.with_ids() if with_ids else self.predictions.good_rows():
            span = slice(start, start := start + len(batch))
            truth = batch[Role.TRUTH] if self._truth is None else self._truth[span]
            ids = batch[Role.ID] if with_ids else None
            batch = replaced(batch, id=ids, y_true=truth, label_time=None)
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
                yield replaced(batch, y_true=np.full(len(batch), NO_CLASS, np.int16))
            for labels in self._label_events():  # with zeros in the predictions' other columns
                zeros = {f.name: pa.repeat(0, len(labels)).cast(f.type) for f in batch.schema}
                yield pa.record_batch(zeros | {name: labels[name] for name in labels.schema.names})

        # Labels with one time came together, and a monitor takes a batch in no particular order.
        sql = "FROM events ORDER BY time, y_true >= 0, if(y_true >= 0, hash(id), 0), row"
        return query(sql, events=unordered())

    def _label_events(self) -> Iterator[pa.RecordBatch]:
        """The labels as events. One without a time of its own comes with its prediction."""
        timed = self.has_label_times
        for batch in (
            (self.labels or self.predictions).labels() if timed else self.rows(with_ids=True)
        ):
            times = batch[Role.LABEL_TIME if timed else Role.TIME]
            came = (batch[Role.TRUTH].to_numpy() != NO_CLASS) & ~np.isnan(times.to_numpy())
            yield replaced(batch.select([Role.ID, ROW, Role.TRUTH]), time=times).filter(came)

    def _join(self, file: LogFile, relabel: bool) -> LabelCounts:
        if zeros_were_lost(self.predictions.with_ids, file.labels):
            self.predictions.strips_zeros = file.strips_zeros = True
            self.notes.append(
                "Only one file's ids have leading zeros, so they were matched without them."
            )

        def labels() -> Iterator[pa.RecordBatch]:
            if not self.has_label_times:
                return file.labels()
            tie = "-row" if relabel else "row"  # so that the first row for a time is what counts
            sql = f"FROM labels ORDER BY if(isnan(label_time), 0, label_time), {tie}"
            return query(sql, labels=file.labels())

        self._truth, filled, matched, unmatched = join(
            self.predictions.with_ids(), self.repeats, labels, last_counts=relabel
        )
        if unmatched > matched:
            ours, theirs = (
                quoted(next(filter(len, each))[Role.ID][0])
                for each in (self.predictions.with_ids(), file.labels())
            )
            self.notes.append(
                f"{'Most labels match no prediction' if matched else 'No label matched'}: "
                f"a prediction's id is {ours}, and a label's is {theirs}. "
                "--id and --label-id name the columns to join."
            )
        bad, repeated = file.bad_rows.count, filled - matched - unmatched
        return LabelCounts(file.rows, matched, unmatched, repeated, file.rows - bad - filled, bad)

    def _check_scores_apply(self) -> None:
        file, names = self.predictions, self.classes.names
        column = quoted_name(file.columns[Role.SCORE])
        if len(names) == 2 and file.has_long_lists:
            raise ReplayError(
                f"{file.name}: column {column} has lists of more than two scores, but the log has "
                "two classes. List them all with --classes, or leave the column out with --ignore."
            )
        if len(names) == 2 and file.has_lists:
            first, second = names[file.scored_first], names[1 - file.scored_first]
            hint = "" if file.probabilities.order else "; --classes gives another order"
            self.notes.append(
                f"The lists in column {column} were taken to score {quoted(first)} and then "
                f"{quoted(second)}{hint}."
            )
        if len(names) > 2 and Role.PREDICTION not in file.columns:
            raise ReplayError(
                f"{file.name}: the scores in column {column} can decide only between two classes. "
                "Name a column of predictions with --y-pred or, for lists, their order with "
                "--classes."
            )
        if len(names) > 2:
            self.scored = False
            if file.columns[Role.PREDICTION] in file.probabilities.sources:
                self.notes.append(f"Column {column} is not used: scores are for two classes.")

    def _check_for_confidences(self, is_guessed: bool) -> None:
        """Warn of scores that look like the confidence in the predicted class, as PyCaret's."""
        file, scores = self.predictions, 0
        for batch in file.good_rows():
            values = batch[Role.SCORE].to_numpy()
            if (values < 0.5).any():
                return
            scores += int(np.count_nonzero(values > 0.5))
        if scores < _FEWEST_CONFIDENCES or file.has_lists:
            return
        column = quoted_name(file.columns[Role.SCORE])
        doubt = f"score in column {column} is 0.5 or more, so it may be the confidence in the"
        if is_guessed and file.left_over and Role.PREDICTION not in file.columns:
            spare = " or ".join(map(quoted_name, file.left_over[:5]))
            truth = file.columns.get(Role.TRUTH)
            mix_up = f", and {quoted_name(truth)} may be mixed up with it" if truth else ""
            raise ReplayError(
                f"{file.name}: every {doubt} predicted class. Column {spare} is left over{mix_up}. "
                f"If so, pass --y-true COLUMN --y-pred COLUMN --confidence {column}. If it is the "
                f"probability of the positive class, pass --score {column}."
            )
        self.notes.append(f"Every {doubt} predicted class. If so, name it with --confidence.")


def _holds_events(file: LogFile) -> bool:
    """Whether labels come in rows of their own. Otherwise, such rows are abstentions."""
    if file.has_timeless_labels or Role.ID not in file.columns:
        return file.has_timeless_labels
    if not file.may_lack_predictions():
        return False
    rows = (pa.record_batch({"id": b[Role.ID], "bare": is_bare_label(b)}) for b in file.with_ids())
    sql = "SELECT id FROM log GROUP BY id HAVING min(bare) != max(bare) LIMIT 1"
    return sum(map(len, query(sql, log=rows))) > 0
