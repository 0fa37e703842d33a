"""One pass over a log's files: find the columns, check each row, and keep the values in a spool."""

import copy
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streameval.codes import MAX_SECONDS_AHEAD
from streameval.replay.cells.classes import BAD_CLASS, NO_CLASS, ClassColumn, Classes
from streameval.replay.cells.ids import parse_ids, without_leading_zeros
from streameval.replay.cells.numbers import (
    from_confidence,
    parse_amounts,
    parse_scores,
    split_lists,
)
from streameval.replay.cells.text import as_mask, as_text, is_missing
from streameval.replay.cells.times import TimeColumn, with_dates
from streameval.replay.cells.vocabulary import Vocabulary
from streameval.replay.columns import Header, rating
from streameval.replay.errors import (
    ROWS_PER_FILE,
    BadRows,
    EmptyFile,
    ReplayError,
    quoted,
    quoted_name,
)
from streameval.replay.files import open_table
from streameval.replay.files.source import Source, find_sources
from streameval.replay.files.table import FileTable, Rows
from streameval.replay.options import ReplayOptions, Role
from streameval.replay.probabilities import Probabilities, choose_columns
from streameval.replay.progress import progress_bar
from streameval.replay.spool import Spool

MAX_SLICE_VALUES = 1_000
_MAX_NOTES = 10  # or each of a thousand files might say the same

# A spooled batch has a column for each role that the file fills, one for each slicing, and this.
ROW = "row"
_OTHER = "other_"  # before a role: its times with the month first, or the first score of a list
_LABEL_ROLES = (Role.ID, Role.TRUTH, Role.LABEL_TIME)
_EVERY_LABEL = "--label"  # the column that this flag gives a file of labels
EXPECTED = {
    Role.ID: "an id",
    Role.SCORE: "a probability from 0 to 1 (see --score and --ignore)",
    Role.AMOUNT: "an amount of 0 or more, such as 1234.50 (1,234 could be either of two)",
    Role.TIME: "a date or time (see --time, --time-format and --ignore)",
    Role.LABEL_TIME: "a date or time (see --label-time and --time-format)",
}


def slice_key(position: int) -> str:
    """A name for a slicing column that clashes with none of ours, nor with Prometheus's."""
    return f"by{position}"


def replaced(batch: pa.RecordBatch, **changes: object) -> pa.RecordBatch:
    """The batch with these columns added or replaced, or left out where they are None."""
    columns = dict(zip(batch.schema.names, batch.columns, strict=True)) | changes
    return pa.record_batch({name: each for name, each in columns.items() if each is not None})


class LogFile:
    """Predictions, labels or both, from one file or several, once they are read into `spool`.

    Classes are spooled as spellings, and dates in both orders: only the whole log can settle those.
    """

    def __init__(self, spool: Spool, options: ReplayOptions, *, labels_only: bool = False) -> None:
        self._spool = spool
        self._options = options
        self._labels_only = labels_only
        paths = options.labels if labels_only else options.predictions
        sources = find_sources(paths)
        first = Source(paths[0], {}).name
        self.name = first if len(paths) == 1 else f"{first} and {len(paths) - 1:,} more"
        self.bad_rows = BadRows([each.name for each in sources], skip=options.skip_bad_rows)
        self.columns: dict[Role, str] = {}
        self.notes: list[str] = []
        self.has_lists = self.has_long_lists = self.strips_zeros = False
        self.has_timeless_labels = self._lacks_a_score = False
        self._side: Role | None = None
        self._read(sources)
        if not self.columns:
            raise ReplayError(f"{self.name} is empty.")
        self.rows = spool.rows + self.bad_rows.count
        if not self.rows and not labels_only:
            raise ReplayError(f"{self.name} has a header and no rows.")
        self._month_first = [r for r, t in self._times.items() if t.month_comes_first(self.notes)]

    def settle(self, classes: Classes) -> None:
        """Take the log's classes, and finish checking the rows."""
        self._classes = classes
        self.scored_first = classes.scored_first
        if self.has_lists and len(classes.names) == 2:
            named = list(map(classes.position_of, self.probabilities.order))
            try:
                self.scored_first = self.probabilities.first_is(named, classes.scored_first)
            except ValueError as error:
                raise ReplayError(f"{self.name}: {error}.") from None
        problem = "the label has no time (only the --default-label needs none)"
        for batch, _, timeless in self._judged() if Role.LABEL_TIME in self.columns else ():
            self.bad_rows.add_where(timeless, batch[ROW].to_numpy(), lambda _: problem)
        for batch in self.good_rows() if self._options.store else ():
            for role in self._times:
                if (ahead := batch[role].to_numpy() > time.time() + MAX_SECONDS_AHEAD).any():
                    place = self.bad_rows.place(batch[ROW][ahead.argmax()].as_py())
                    raise ReplayError(f"{place}: the time is in the future. No zone means UTC.")
        if self.bad_rows.example:
            self.bad_rows.count = self.rows - sum(map(len, self.good_rows()))
            self.notes.append(f"One of the rows skipped: {self.bad_rows.example}.")

    def good_rows(self) -> Iterator[pa.RecordBatch]:
        for batch, left_out, _ in self._judged():
            if self._side == Role.PREDICTION:
                left_out = left_out | is_bare_label(batch)
            elif self._side == Role.TRUTH:
                left_out = left_out | (batch[Role.TRUTH].to_numpy() == NO_CLASS)
            yield batch.filter(~left_out) if left_out.any() else batch

    def may_lack_predictions(self) -> bool:
        """Says without another pass whether a row can have neither a class nor a score."""
        classes = self._classes.by_spelling.get(Role.PREDICTION, [NO_CLASS])
        return NO_CLASS in classes and (self._lacks_a_score or Role.SCORE not in self.columns)

    def split(self) -> tuple[Self, Self]:
        """A log of events as one of predictions and one of labels. A row may be in both."""
        predictions, labels = copy.copy(self), copy.copy(self)
        predictions._side, labels._side = Role.PREDICTION, Role.TRUTH
        labels.bad_rows = BadRows(self.bad_rows.files, skip=True)
        labels.columns = {k: v for k, v in self.columns.items() if k in _LABEL_ROLES}
        for side in (predictions, labels):
            side.rows = side.bad_rows.count + sum(map(len, side.good_rows()))
        return predictions, labels

    def with_ids(self) -> Iterator[pa.RecordBatch]:
        """The good rows with their ids as text. A row with no id gets one that no other has."""
        for batch in self.good_rows():
            has_ids = Role.ID in self.columns
            ids = parse_ids(batch[Role.ID]) if has_ids else pa.repeat("", len(batch))
            if pc.min(pc.binary_length(ids)).as_py() == 0:
                made_up = pc.binary_join_element_wise(self.name, as_text(batch[ROW]), ":")
                ids = pc.if_else(pc.equal(ids, ""), made_up, ids)
            yield replaced(batch, id=without_leading_zeros(ids) if self.strips_zeros else ids)

    def labels(self) -> Iterator[pa.RecordBatch]:
        for batch in self.with_ids():
            filled = batch[Role.TRUTH].to_numpy() != NO_CLASS
            yield batch if filled.all() else batch.filter(filled)

    def _judged(self) -> Iterator[tuple[pa.RecordBatch, Any, Any]]:
        """Each batch, which of its rows are bad, and which of those have a label with no time."""
        classes = self._classes
        others = [*self._month_first, *[Role.SCORE] * (classes.positive == self.scored_first)]
        for batch in self._spool:
            columns = dict(zip(batch.schema.names, batch.columns, strict=True))
            for role in Role:
                if (other := columns.pop(_OTHER + role, None)) is not None and role in others:
                    columns[role] = other
            bad = timeless = np.zeros(len(batch), np.bool_)
            for column in self.class_columns:
                spellings = columns[column.role].to_numpy()
                columns[column.role] = classes.by_spelling[column.role].take(spellings)
                bad = bad | (columns[column.role] == BAD_CLASS)
            if self._options.is_confidence and Role.SCORE in columns:
                scores, predicted = columns[Role.SCORE].to_numpy(), columns[Role.PREDICTION]
                columns[Role.SCORE] = from_confidence(scores, predicted, classes.positive)
            if Role.LABEL_TIME in columns:
                said = (columns[Role.TRUTH] >= 0) & (columns[Role.TRUTH] != classes.default_label)
                timeless = said & np.isnan(columns[Role.LABEL_TIME].to_numpy())
            yield pa.record_batch(columns), bad | timeless, timeless

    def _read(self, sources: list[Source]) -> None:
        """Read the files. A second thread checks each batch meanwhile: Arrow frees the GIL."""
        options = self._options
        rate = rating(options)
        task = "Reading labels" if self._labels_only else "Reading"
        with progress_bar(task) as show, ThreadPoolExecutor(1) as checker:
            checking = checker.submit(lambda: None)
            try:
                for position, source in enumerate(sources):
                    with source.open() as file, suppress(EmptyFile):
                        table = open_table(source.name, file, options.encoding, rate)
                        for rows in self._rows_of(source, table):
                            checking.result()
                            checking = checker.submit(self._keep, rows, position * ROWS_PER_FILE)
                            show((position + table.share_read()) / len(sources))
                        self.notes += table.notes[: max(0, _MAX_NOTES - len(self.notes))]
            finally:
                checking.result()  # its fault is the earlier in the file

    def _rows_of(self, source: Source, table: FileTable) -> Iterator[Rows]:
        """A file's rows, under the first file's names for the columns."""
        constants = {k: v for k, v in source.partition.items() if k not in table.names}
        if self._labels_only and self._options.label is not None:
            constants[_EVERY_LABEL] = self._options.label
        header = Header(source.name, [*table.names, *constants], self._options.ignore)
        if not self.columns:
            self._prepare(header)
        wanted = [*self.probabilities.sources, *self.slicings, *self._dates]
        names = {name: header.named(name, None) for name in wanted}
        stored = [name for name in dict.fromkeys(names.values()) if name not in constants]
        for rows in table.read(stored, {names[name] for name in self.probabilities.lists}):
            cells = {k: pa.repeat(v, len(rows.numbers)) for k, v in constants.items()}
            cells.update(rows.cells)
            yield rows._replace(cells={name: cells[here] for name, here in names.items()})

    def _prepare(self, header: Header) -> None:
        options = self._options
        self.columns, self.probabilities = _choose_columns(header, options, self._labels_only)
        self.class_columns = [
            ClassColumn(self.columns[role], role, self.bad_rows)
            for role in (Role.TRUTH, Role.PREDICTION, Role.SHADOW)
            if role in self.columns
        ]
        by = () if self._labels_only else options.by
        self.slicings = {header.named(name, "--by"): Vocabulary(MAX_SLICE_VALUES) for name in by}
        self._times: dict[Role, TimeColumn] = {
            role: TimeColumn(self.bad_rows.place, options.day_first, options.time_format)
            for role in (Role.TIME, Role.LABEL_TIME)
            if role in self.columns
        }
        self._dates = header.like("date")[:1] if self._times else []
        taken = [*self.probabilities.sources, *self.slicings]
        self.left_over = header.free(None, [*taken, *self._dates])
        if not self._labels_only:
            self.notes += [
                f"Column {quoted_name(name)} is not used. If it has predictions, name it with "
                "--y-pred or --score."
                for name in header.unused(taken, Role.TRUTH, Role.PREDICTION, Role.SCORE)
            ]
        elif not self._times:
            self.notes += [
                f"Column {quoted_name(name)} is not used. If it says when each label came, name it "
                "with --label-time."
                for name in header.unused(taken, Role.TIME)
            ]

    def _keep(self, rows: Rows, offset: int) -> None:
        rows = self.probabilities.complete(rows)
        for row, fault in rows.malformed:
            self.bad_rows.add(offset + row, fault)
        if len(rows.numbers):
            self._spool.append(self._parse(Rows(offset + rows.numbers, rows.cells)))

    def _parse(self, rows: Rows) -> pa.RecordBatch:
        values: dict[str, Any] = {ROW: rows.numbers}
        good = np.ones(len(rows.numbers), np.bool_)

        def problem(role: Role, position: int) -> str:
            cell = quoted(as_text(rows.cells[self.columns[role]])[position].as_py())
            return f"{cell} in column {quoted_name(self.columns[role])} is not {EXPECTED[role]}"

        for role in filter(self.columns.__contains__, EXPECTED):
            values[role], other, bad = self._parse_column(role, rows)
            if other is not None:
                values[_OTHER + role] = other
            self.bad_rows.add_where(bad & good, rows.numbers, partial(problem, role))
            good &= ~bad

        batch = pa.record_batch(values)
        if not good.all():  # or a bad row could bring a class or a slice of its own
            batch = batch.filter(good)
            rows = Rows(rows.numbers[good], {k: v.filter(good) for k, v in rows.cells.items()})
        for column in self.class_columns:
            codes = column.encode(rows.cells[column.name], rows.numbers)
            batch = batch.append_column(column.role, pa.array(codes))
        for position, (name, vocabulary) in enumerate(self.slicings.items()):
            codes = vocabulary.encode(rows.cells[name], rows.numbers)
            batch = batch.append_column(slice_key(position), pa.array(codes))
        return batch

    def _parse_column(self, role: Role, rows: Rows) -> tuple[Any, Any, Any]:
        """The values, their other reading if there is one, and which cells are bad."""
        cells = rows.cells[self.columns[role]]
        if role == Role.ID:  # kept as they came: integers may never need a text
            lacking = self._labels_only and as_mask(pc.equal(parse_ids(cells), ""))
            return cells, None, np.bool_(lacking)
        if role == Role.AMOUNT:
            amounts, bad = parse_amounts(cells)
            return amounts, None, bad
        if role == Role.SCORE:
            first, second, is_long = split_lists(cells) or (None, cells, False)
            scores, bad = parse_scores(second, self._options.threshold)
            self._lacks_a_score = self._lacks_a_score or bool(np.isnan(scores).any())
            if first is None:
                return scores, None, bad
            self.has_lists, self.has_long_lists = True, self.has_long_lists or is_long
            first_scores, first_bad = parse_scores(first, self._options.threshold)
            return scores, first_scores, bad | first_bad
        # A label that has not come has no time.
        absent = is_missing(cells) if role == Role.LABEL_TIME else self._timeless_labels(rows)
        if self._dates:
            cells = with_dates(cells, rows.cells[self._dates[0]])
        seconds, if_month_first = self._times[role].parse(cells, rows.numbers, absent)
        return seconds, if_month_first, np.isnan(seconds) & ~absent

    def _timeless_labels(self, rows: Rows) -> Any:
        """Which rows are labels in a log of events, and so need no time of a prediction."""
        cells = {role: rows.cells[name] for role, name in self.columns.items()}
        times = cells[Role.TIME]
        has_gaps = times.null_count or (
            times.type == pa.string() and pc.any(pc.equal(times, "")).as_py()
        )
        if not (has_gaps and {Role.ID, Role.TRUTH} <= cells.keys()):
            return np.False_
        lacking = [
            cells[role] for role in (Role.TIME, Role.PREDICTION, Role.SCORE) if role in cells
        ]
        found = np.logical_and.reduce([*map(is_missing, lacking), ~is_missing(cells[Role.TRUTH])])
        self.has_timeless_labels |= bool(found.any())
        return found


def is_bare_label(batch: pa.RecordBatch) -> Any:
    """Which rows have a label and no prediction, or are labels without a prediction's time."""
    names = batch.schema.names
    bare = batch[Role.TRUTH].to_numpy() != NO_CLASS
    if Role.PREDICTION in names:
        bare &= batch[Role.PREDICTION].to_numpy() == NO_CLASS
    if Role.SCORE in names:
        bare &= np.isnan(batch[Role.SCORE].to_numpy())
    return bare | np.isnan(batch[Role.TIME].to_numpy()) if Role.TIME in names else bare


def _choose_columns(
    header: Header, options: ReplayOptions, labels_only: bool
) -> tuple[dict[Role, str], Probabilities]:
    named = dict(options.columns)
    of_labels = [Role.TRUTH, Role.LABEL_TIME]
    if labels_only:
        roles = list(_LABEL_ROLES)
        if options.label is not None:
            named[Role.TRUTH] = _EVERY_LABEL
        if options.label_id:
            named[Role.ID] = header.named(options.label_id, "--label-id")
    else:
        roles = [role for role in Role if role not in of_labels or not options.labels]
    columns, probabilities = choose_columns(header, roles, named, options)
    if options.is_confidence and not labels_only and Role.PREDICTION not in columns:
        raise header.lacks("column of predicted classes for --confidence", "Name one with --y-pred")
    if not labels_only and not columns.keys() & {Role.PREDICTION, Role.SCORE}:
        raise header.lacks("column of predictions", "Name one with --y-pred or --score")
    if Role.TRUTH in roles and Role.TRUTH not in columns:
        other_file = ", or give a file of labels with --labels"
        if labels_only:
            other_file = ", or give every row one label, as with --label 1"
        raise header.lacks("column of labels", f"Name one with --y-true{other_file}")
    if Role.ID not in columns and (options.labels or options.drop_duplicates or options.store):
        flag = "--label-id" if labels_only and options.predictions else "--id"
        raise header.lacks("column of ids", f"Name one with {flag}")
    needs_times = Role.LABEL_TIME in named or options.feedback or options.store
    if Role.TIME in roles and Role.TIME not in columns and needs_times:
        raise header.lacks("column of the predictions' times", "Name one with --time")
    return columns, probabilities
