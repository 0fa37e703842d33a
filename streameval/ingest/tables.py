"""Rows that come a few at a time, in tables by the columns that they have."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from operator import itemgetter
from typing import Any

import numpy as np
import pyarrow as pa

from streameval.ingest.destination import StoredMonitor
from streameval.replay.columns import Header, normalised, rating, role_of, spellings_of, split_class
from streameval.replay.errors import OpenQuote, ReplayError, not_single, quoted_name
from streameval.replay.files.delimited import DelimitedTable
from streameval.replay.files.json_lines import ARROW_TYPES, as_cell, flattened, parse_object
from streameval.replay.files.lines import MAX_LINE_LENGTH, Block, LineSource, block_of
from streameval.replay.files.table import Rows, trimmed
from streameval.replay.options import ReplayOptions, Role
from streameval.replay.probabilities import choose_columns, may_list_classes

MAX_LAYOUTS = 1_000  # that are remembered
TOO_LONG = f"the row is longer than the limit of {MAX_LINE_LENGTH:,} characters"

_NESTED = frozenset({dict, list})


class RowLayout:
    """Which column is which, among some names. A column that a flag names may be missing."""

    def __init__(self, source: str, names: Sequence[str], options: ReplayOptions) -> None:
        header = Header(source, names, options.ignore)
        named = {
            role: name
            for role, name in options.columns.items()
            if header.like(name) or (role == Role.SCORE and header.by_class(name))
        }
        self.lacking = {role.flag: n for role, n in options.columns.items() if role not in named}
        roles = [role for role in Role if role.flag not in self.lacking]
        self.columns, self.probabilities = choose_columns(header, roles, named, options)
        self.predicts = bool(self.columns.keys() & {Role.PREDICTION, Role.SCORE})
        self.label = None if self.predicts else options.label
        if not self.predicts and options.label_id and header.like(options.label_id):
            self.columns[Role.ID] = header.named(options.label_id, "--label-id")
            self.lacking.pop(Role.ID.flag, None)
        if not self.predicts and Role.TRUTH not in self.columns and self.label is None:
            remedy = "Name one with --y-pred, --score or --y-true"
            raise header.lacks("column of predictions or labels", remedy)
        if not self.predicts and Role.ID not in self.columns:
            raise header.lacks(
                "column of predictions, or of ids for its labels", "Name one with --id"
            )
        if self.predicts and options.is_confidence and Role.PREDICTION not in self.columns:
            raise header.lacks("column of classes for --confidence", "Name one with --y-pred")
        self.by = {
            name: header.named(name, "--by") if header.like(name) else None
            for name in (options.by if self.predicts else ())
        }
        self.dates = header.like("date")[:1]
        taken = [*self.probabilities.sources, self.columns.get(Role.ID), *self.by.values()]
        self.sources = list(dict.fromkeys(filter(None, [*taken, *self.dates])))

    def __str__(self) -> str:
        taken = ", ".join(f"{role} = {quoted_name(name)}" for role, name in self.columns.items())
        lacking = [*self.lacking.values(), *(name for name, found in self.by.items() if not found)]
        return taken + f" (and no {', '.join(map(quoted_name, lacking))})" * bool(lacking)


LaidOutRows = tuple[RowLayout | None, Rows]
"""Rows with the layout of their columns. Without one, they are all malformed."""


def faults(malformed: Sequence[tuple[int, str]]) -> LaidOutRows:
    return None, Rows(np.zeros(0, np.int64), {}, malformed)


class JsonRows:
    """Reads each object by its own keys, so that no row's meaning depends on those around it."""

    def __init__(self, options: ReplayOptions) -> None:
        self._options = options
        self._named = {name for each in options.named_columns for name in spellings_of(each)}
        self._is_wanted = lru_cache(100 * MAX_LAYOUTS)(self._may_be_taken)
        self._layout = lru_cache(MAX_LAYOUTS)(lambda names: RowLayout("the row", names, options))

    def _may_be_taken(self, name: str) -> bool:
        stem = self._options.columns.get(Role.SCORE)
        is_class = split_class(name, stem) or may_list_classes(name)
        return bool(role_of(name) or is_class) or normalised(name) in self._named

    def read(self, texts: Sequence[str | bytes | None], first: int) -> Iterator[LaidOutRows]:
        """Parse texts that are numbered from `first`. An empty one or a tombstone is no row."""
        shapes: dict[tuple[str, ...], list[int]] = defaultdict(list)
        records: list[Any] = [None] * len(texts)
        malformed = []
        for position, text in enumerate(texts):
            if not text or text.isspace():
                continue
            try:
                if len(text) > MAX_LINE_LENGTH:
                    raise ValueError(TOO_LONG)
                record = parse_object(text if isinstance(text, str) else text.decode())
            except ValueError as error:
                malformed.append((first + position, str(error)))
                continue
            if not _NESTED.isdisjoint(map(type, record.values())):
                record = flattened(record)
            records[position] = record
            shapes[tuple(record)].append(position)
        alike: dict[tuple[str, ...], list[int]] = defaultdict(list)
        for names, positions in shapes.items():
            alike[tuple(sorted(filter(self._is_wanted, names)))] += positions
        for names, positions in alike.items():
            numbers, found = np.array(positions) + first, [records[each] for each in positions]
            try:
                layout = self._layout(names)
            except ReplayError as error:
                problem = self._explain(error, found[0])
                malformed += [(number, problem) for number in numbers.tolist()]
            else:
                yield layout, _as_rows(layout, numbers, found)
        yield faults(malformed)

    def _explain(self, error: ReplayError, record: dict[str, Any]) -> str:
        """The error's message, made to list all of the row's columns."""
        try:
            RowLayout("the row", list(record), self._options)
        except ReplayError as whole:
            error = whole
        return str(error).rstrip(".")


def _as_rows(layout: RowLayout, numbers: Any, records: list[dict[str, Any]]) -> Rows:
    cells = {}
    malformed: dict[int, str] = {}
    for name in layout.sources:
        values = list(map(itemgetter(name), records))
        kinds = set(map(type, values)) - {type(None)}
        if kinds & _NESTED and name not in layout.probabilities.lists:
            malformed |= {
                int(number): not_single(name, value)
                for number, value in zip(numbers, values, strict=True)
                if type(value) in _NESTED
            }
        cells[name] = _as_cells(values, kinds)
    return Rows(numbers, cells, list(malformed.items()))


def _as_cells(values: list[Any], kinds: set[type]) -> pa.Array:
    if len(kinds) == 1 and (kind := ARROW_TYPES.get(next(iter(kinds)))):
        with suppress(OverflowError, UnicodeError):
            cells = pa.array(values, kind, from_pandas=True)
            return trimmed(cells) if str in kinds else cells
    return pa.array(list(map(as_cell, values)), pa.string())


class CsvRows:
    """Finds the header among the first lines. `rest` has the lines under it."""

    def __init__(self, name: str, head: list[str], destination: StoredMonitor) -> None:
        self._lines = LineSource(name, _block(1, head))
        self._table = DelimitedTable(self._lines, rating(destination.options))
        self._destination, self._options = destination, destination.options
        self.rest = self._lines.head.lines()
        self._layout = layout = RowLayout(name, self._table.names, self._options)
        header = Header(name, self._table.names, ())
        for flag, column in layout.lacking.items():  # no later row can have it
            header.named(column, flag)
        for column in layout.by:
            header.named(column, "--by")

    def read(
        self, lines: list[str], first: int, may_wait: bool
    ) -> tuple[list[LaidOutRows], list[str]]:
        """The tables and, if it `may_wait`, the lines of a last row whose quote is open."""
        if self._options is not self._destination.options:
            self._options = self._destination.options
            self._layout = RowLayout(self._lines.name, self._table.names, self._options)
        tables: list[LaidOutRows] = []
        start, end = 0, len(lines)
        while start < len(lines):
            self._lines.head = _block(first + start, lines[start:end])
            try:
                tables += [
                    (self._layout, rows) for rows in self._table.read(self._layout.sources, ())
                ]
                start, end = end, len(lines)
            except OpenQuote as quote:
                if quote.row > first + start:
                    end = quote.row - first
                elif (
                    quote.may_close and may_wait and sum(map(len, lines[start:])) < MAX_LINE_LENGTH
                ):
                    break
                else:
                    tables.append(faults([(quote.row, "a quote opens here and is not closed")]))
                    start += 1
        self._lines.notes.clear()
        return tables, lines[start:]


def _block(first: int, lines: list[str]) -> Block:
    return block_of(first, "\n".join([*lines, ""]))
