"""One pass over one file: find its columns, check each row, and keep the values in a spool."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from streameval.replay.cells.classes import ClassColumn
from streameval.replay.cells.ids import parse_ids
from streameval.replay.cells.scores import parse_scores
from streameval.replay.cells.text import as_mask, as_text
from streameval.replay.cells.times import TimeColumn, with_dates
from streameval.replay.cells.vocabulary import Vocabulary
from streameval.replay.columns import Header, rate_header
from streameval.replay.errors import BadRows, ReplayError, quoted
from streameval.replay.files import Rows, Table, open_source, open_table
from streameval.replay.progress import progress_bar
from streameval.replay.settings import ReplaySettings, Role
from streameval.replay.spool import Spool

MAX_SLICE_VALUES = 1_000

# A spooled batch has a column for each role that the file fills, one for each slicing, and these.
ROW = "row"
TIME_IF_MONTH_FIRST = "time_if_month_first"


def slice_key(position: int) -> str:
    """A name for a slicing column that clashes with none of ours, nor with Prometheus's."""
    return f"by{position}"


class LogFile:
    """A file of predictions, of labels or of both, once it has been read into `spool`.

    Classes are spooled as spellings, and dates in both orders: only the whole log can settle those.
    """

    def __init__(
        self, spool: Spool, settings: ReplaySettings, *, labels_only: bool = False
    ) -> None:
        self.spool = spool
        self._settings = settings
        self._labels_only = labels_only
        path = settings.labels if settings.labels and labels_only else settings.predictions
        expected = [*settings.columns.values(), *settings.by, settings.label_id or ""]
        rate = partial(rate_header, expected=expected)
        with open_source(path) as source, open_table(source, settings.encoding, rate) as table:
            self.name = source.name
            self.bad_rows = BadRows(self.name, skip=settings.skip_bad_rows)
            self.notes = table.notes
            self._prepare(Header(self.name, table.names, settings.ignore))
            self._read(table)
        self.rows = spool.rows + self.bad_rows.count
        if not self.rows and not labels_only:
            raise ReplayError(f"{self.name} has a header and no rows.")
        self.month_first = self._times.month_comes_first(self.notes)

    def _prepare(self, header: Header) -> None:
        settings = self._settings
        self.columns = _choose_columns(header, settings, labels_only=self._labels_only)
        self.class_columns = [
            ClassColumn(self.columns[role], role, self.bad_rows)
            for role in (Role.TRUTH, Role.PREDICTION)
            if role in self.columns
        ]
        by = () if self._labels_only else settings.by
        self.slicings = {header.named(name, "--by"): Vocabulary(MAX_SLICE_VALUES) for name in by}
        self._times = TimeColumn(self.name, settings.day_first, settings.time_format)
        self._dates = header.like("date")[:1] if Role.TIME in self.columns else []

    def _read(self, table: Table) -> None:
        """A second thread checks each batch while this one reads the next. Arrow frees the GIL."""
        columns = list(dict.fromkeys([*self.columns.values(), *self.slicings, *self._dates]))
        task = "Reading labels" if self._labels_only else "Reading"
        with progress_bar(task) as show, ThreadPoolExecutor(1) as checker:
            checking = checker.submit(lambda: None)
            try:
                for rows in table.read(columns):
                    checking.result()
                    checking = checker.submit(self._keep, rows)
                    show(table.share_read())
            finally:
                checking.result()  # its fault is the earlier in the file

    def _keep(self, rows: Rows) -> None:
        for row, fault in rows.malformed:
            self.bad_rows.add(row, fault)
        if len(rows.numbers):
            self.spool.append(self._parse(rows))

    def _parse(self, rows: Rows) -> pa.RecordBatch:
        values: dict[str, pa.Array | NDArray[np.generic]] = {ROW: rows.numbers}
        good = np.ones(len(rows.numbers), np.bool_)

        def refuse(bad: NDArray[np.bool_], role: Role, expected: str) -> None:
            name = self.columns[role]

            def problem_at(position: int) -> str:
                cell = quoted(as_text(rows.cells[name])[position].as_py())
                return f"{cell} in column {quoted(name)} is not {expected}"

            self.bad_rows.add_where(bad & good, rows.numbers, problem_at)
            good[bad] = False

        if name := self.columns.get(Role.ID):
            values[Role.ID] = rows.cells[name]  # as they came: integers may never need a text
            if self._labels_only:
                refuse(as_mask(pc.equal(parse_ids(rows.cells[name]), "")), Role.ID, "an id")
        if name := self.columns.get(Role.SCORE):
            values[Role.SCORE], bad = parse_scores(rows.cells[name])
            refuse(bad, Role.SCORE, "a probability from 0 to 1 (see --score and --ignore)")
        if name := self.columns.get(Role.TIME):
            cells = rows.cells[name]
            if self._dates:
                cells = with_dates(cells, rows.cells[self._dates[0]])
            times = self._times.parse(cells, rows.numbers)
            values[Role.TIME] = times.seconds
            if times.if_month_first is not None:
                values[TIME_IF_MONTH_FIRST] = times.if_month_first
            expected = "a date or time (see --time, --time-format and --ignore)"
            refuse(np.isnan(times.seconds), Role.TIME, expected)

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


def _choose_columns(
    header: Header, settings: ReplaySettings, *, labels_only: bool
) -> dict[Role, str]:
    named = dict(settings.columns)
    if labels_only:
        roles = [Role.ID, Role.TRUTH]
        if settings.label_id:
            named[Role.ID] = header.named(settings.label_id, "--label-id")
    else:
        roles = [role for role in Role if role != Role.TRUTH or not settings.labels]
    columns = header.assign(roles, named)
    if not labels_only and not columns.keys() & {Role.PREDICTION, Role.SCORE}:
        raise header.lacks("column of predictions", "Name one with --y-pred or --score")
    if Role.TRUTH in roles and Role.TRUTH not in columns:
        other_file = "" if labels_only else ", or give a file of labels with --labels"
        raise header.lacks("column of labels", f"Name one with --y-true{other_file}")
    if Role.ID not in columns and (settings.labels or settings.drop_duplicates):
        raise header.lacks(
            "column of ids", "Name one with " + ("--label-id" if labels_only else "--id")
        )
    return columns
