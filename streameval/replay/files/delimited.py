"""CSV and its relatives.

Arrow parses a block in which every line is one regular row. Any other block goes through the `csv`
module, which is slower but can say on which line each row starts and what is wrong with it.
"""

import csv
import re
from collections.abc import Callable, Collection, Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from streameval.replay.columns import role_of
from streameval.replay.errors import OpenQuote
from streameval.replay.files.lines import MAX_LINE_LENGTH, Block, LineSource
from streameval.replay.files.table import Rows, trimmed
from streameval.replay.options import Role

MAX_HEADER_ROW = 100
ROWS_TO_SHOW_NAMES = 3  # fewer with a cell too many may just be bad

_DELIMITERS = ",;\t|"
_BYTES_PER_THREAD = 1 << 18


class DelimitedTable:
    def __init__(self, lines: LineSource, rate_header: Callable[[Sequence[str]], int]) -> None:
        csv.field_size_limit(max(csv.field_size_limit(), 2 * MAX_LINE_LENGTH))
        self._lines = lines
        self.share_read = lines.share_read
        top = lines.head.lines()[:MAX_HEADER_ROW]
        position, self._delimiter, _ = find_header(top, rate_header)
        self._header_line = top[position]
        self._padded_quote = re.compile(f'(?:^|[\n{self._delimiter}]) +"')
        self.names: Sequence[str] = _split(self._header_line, self._delimiter)
        self._header_cells, self._first_name = self.names, next(iter(self.names), "")
        self.notes = lines.notes
        if self._has_row_names([line for line in top[position + 1 :] if line.strip()]):
            self.names = ["", *self.names]
            self.notes.append(f"{lines.name}: each row starts with a name, which has no header.")
        self._named_width = max((i + 1 for i, name in enumerate(self.names) if name), default=0)
        self._repeated_headers = 0
        if any(line.strip() for line in top[:position]):
            self.notes.append(f"{lines.name}: the header is row {position + 1}, under a title.")
        lines.skip(position + 1)

    def _has_row_names(self, lines: list[str]) -> bool:
        """Whether rows start with a name that has no header, as R's `write.table` saves them.

        A decimal comma in every row also makes a cell too many, and must not pass for one.
        """
        rows = [_split(line, self._delimiter) for line in lines]
        if {len(row) for row in rows} != {len(self.names) + 1} or not any(r[-1] for r in rows):
            return False
        is_quoted = all(line.startswith('"') for line in [self._header_line, *lines])
        may_be_decimals = self._delimiter == "," and role_of(self.names[0]) in (Role.ID, Role.TIME)
        are_distinct = len({row[0] for row in rows}) == len(rows)
        is_pattern = len(rows) >= ROWS_TO_SHOW_NAMES and not may_be_decimals
        return are_distinct and (is_quoted or is_pattern)

    def read(self, columns: Sequence[str], lists: Collection[str]) -> Iterator[Rows]:
        positions = {name: self.names.index(name) for name in columns}
        for block in self._lines:
            yield self._parse_regular(block, positions) or self._parse_any(block, positions)
        if self._repeated_headers:
            self.notes.append(
                f"{self._lines.name}: repeats of the header passed over: {self._repeated_headers}."
            )

    def _parse_regular(self, block: Block, positions: dict[str, int]) -> Rows | None:
        text = block.text
        has_quotes = '"' in text
        if self._header_line in text or (has_quotes and self._has_padded_quote(text)):
            return None
        wanted = [str(position) for position in positions.values()]
        # An extra line comes back as a row of its own, unless an open quote swallows it.
        data = block.data + b"\n" if has_quotes else block.data
        try:
            table = pyarrow.csv.read_csv(
                pa.BufferReader(data),
                pyarrow.csv.ReadOptions(
                    column_names=[str(position) for position in range(len(self.names))],
                    # Arrow's threads cut at any line end, even one between quotes.
                    block_size=len(data) + 1 if has_quotes else _BYTES_PER_THREAD,
                ),
                pyarrow.csv.ParseOptions(delimiter=self._delimiter, ignore_empty_lines=False),
                pyarrow.csv.ConvertOptions(
                    check_utf8=False,
                    include_columns=wanted,
                    column_types=dict.fromkeys(wanted, pa.string()),
                ),
            )
        except pa.ArrowInvalid:
            return None
        if table.num_rows != block.line_count + has_quotes:
            return None
        cells = [trimmed(column.combine_chunks()[: block.line_count]) for column in table.columns]
        if _has_empty_row(cells):
            return None
        numbers = np.arange(block.first_row, block.first_row + block.line_count)
        return Rows(numbers, dict(zip(positions, cells, strict=True)))

    def _has_padded_quote(self, text: str) -> bool:
        return ' "' in text and bool(self._padded_quote.search(text))

    def _parse_any(self, block: Block, positions: dict[str, int]) -> Rows:
        numbers, malformed = [], []
        kept: list[str] = []  # flat, or the garbage collector would keep going over every row
        width = self._named_width
        for row, cells in self._records(block):
            if not "".join(cells).strip():
                continue
            if self._first_name in cells[0] and self._is_header(cells):
                self._repeated_headers += 1
            elif len(cells) < width or "".join(cells[len(self.names) :]).strip():
                malformed.append((row, f"the header has {width} cells, and this has {len(cells)}"))
            else:
                numbers.append(row)
                kept += map(cells.__getitem__, positions.values())
        columns = {
            name: trimmed(pa.array(kept[start :: len(positions)], pa.string()))
            for start, name in enumerate(positions)
        }
        return Rows(np.array(numbers, np.int64), columns, malformed)

    def _is_header(self, cells: list[str]) -> bool:
        return [cell.lstrip("\ufeff").strip() for cell in cells] == self._header_cells

    def _records(self, block: Block) -> Iterator[tuple[int, list[str]]]:
        """Each row's number and cells. The last row may run on past the block."""
        row = block.first_row
        taken: list[str] = []  # the lines of the row being parsed

        def open_quote(may_close: bool = False) -> OpenQuote:
            # Not skippable: there is no telling how many rows the quote has swallowed.
            return OpenQuote(
                f"{self._lines.name}, row {row}: a quote opens here and is not properly closed "
                f"within {MAX_LINE_LENGTH:,} characters. Close it or remove it.",
                row,
                may_close,
            )

        def feed() -> Iterator[str]:
            remaining = [line + "\n" for line in reversed(block.lines())]
            length = 0
            while remaining or taken:
                line = remaining.pop() if remaining else self._lines.next_line()
                length = len(line) + (length if taken else 0)
                if not line or length > MAX_LINE_LENGTH + 1:
                    raise open_quote(may_close=not line)
                taken.append(line)
                yield line

        for cells in csv.reader(feed(), delimiter=self._delimiter, skipinitialspace=True):
            if len(taken) > 1 and not self._is_strictly_quoted(taken):
                raise open_quote()
            yield row, cells
            row += len(taken)
            taken.clear()

    def _is_strictly_quoted(self, lines: list[str]) -> bool:
        """Whether the lines are one row, and not several that two stray quotes have joined."""
        try:
            next(csv.reader(lines, delimiter=self._delimiter, skipinitialspace=True, strict=True))
        except csv.Error:
            return False
        return True


def find_header(
    lines: list[str], rate_header: Callable[[Sequence[str]], int]
) -> tuple[int, str, int]:
    """The first line, and the delimiter, that give the most known names, and how many those are."""

    def merit(candidate: tuple[int, str]) -> tuple[int, int]:
        position, delimiter = candidate
        names = _split(lines[position], delimiter)
        return rate_header(names), sum(map(bool, names))

    candidates = [(position, mark) for position in range(len(lines)) for mark in _DELIMITERS]
    best = max(candidates, key=merit)
    if merit(best)[1] < 2:  # as R writes by default; a title would have spaces too
        spaced = max(((position, " ") for position in range(len(lines))), key=merit)
        best = spaced if merit(spaced)[0] > 1 else best
    return *best, merit(best)[0]


def _split(line: str, delimiter: str) -> list[str]:
    cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
    return [cell.strip() for cell in cells]


def _has_empty_row(columns: list[pa.Array]) -> bool:
    empty = np.True_
    for column in columns:
        empty = empty & (pc.binary_length(column).to_numpy() == 0)
        if not empty.any():
            return False
    return True
