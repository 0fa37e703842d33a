"""JSON Lines.

Arrow parses a block in which every line is an object and each key keeps its type. Any other block
goes through the `json` module, a line at a time.
"""

import io
import json
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from itertools import groupby
from types import NoneType
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from streameval.inputs.scalars import encodable, slice_text
from streameval.replay.errors import ReplayError, not_single, quoted
from streameval.replay.files.lines import Block, TextLines
from streameval.replay.files.table import Rows, field_at, trimmed

# A column gets the first of these that any of its values has.
ARROW_TYPES = {str: pa.string(), float: pa.float64(), int: pa.int64(), bool: pa.bool_()}
_MAX_DEPTH = 10
_DECODER = json.JSONDecoder()
MAX_ARRAY_BYTES = 200_000_000  # an array is read whole

_Path = tuple[str, ...]


class JsonLinesTable:
    """A table whose columns are the keys in its first and last blocks. Nested keys are dotted."""

    @staticmethod
    def recognises(lines: TextLines) -> bool:
        # Not only the first line, or a stray one at the top would make this a CSV file.
        return lines.head.text.lstrip().startswith("{") or any(objects(lines.head.lines()[:3]))

    def __init__(self, lines: TextLines) -> None:
        self._lines = lines
        self.share_read = lines.share_read
        self.notes = lines.notes
        self._kinds: dict[_Path, set[type]] = {}
        for record in objects([*lines.head.lines(), *lines.tail]):
            self._note_keys(record)
        if not self._kinds:
            raise ReplayError(f"{lines.name}, row 1: JSON Lines has a whole object on each line.")
        # An object is no column, even if it is null in some rows.
        paths = [path for path, kinds in self._kinds.items() if kinds - {NoneType} != {dict}]
        self._paths = {".".join(path): path for path in paths}
        self.names: Sequence[str] = list(self._paths)
        self._lists: Collection[str] = ()

    def read(self, columns: Sequence[str], lists: Collection[str]) -> Iterator[Rows]:
        self._lists = lists
        for block in self._lines:
            yield self._parse_regular(block, columns) or self._parse_any(block, columns)

    def _note_keys(self, record: dict[str, Any], *above: str) -> None:
        for key, value in record.items():
            value = _only_item(value)
            self._kinds.setdefault((*above, key), set()).add(type(value))
            if isinstance(value, dict) and len(above) < _MAX_DEPTH:
                self._note_keys(value, *above, key)

    def _arrow_type(self, paths: list[_Path], depth: int = 0) -> pa.DataType:
        """The type of what holds all of `paths`, which agree on their first `depth` keys."""
        if len(paths[0]) > depth:
            below = groupby(sorted(paths), lambda path: path[depth])
            return pa.struct({key: self._arrow_type(list(each), depth + 1) for key, each in below})
        kinds = self._kinds[paths[0]]
        if list in kinds and ".".join(paths[0]) in self._lists:
            return pa.list_(pa.float64())
        return next((arrow for kind, arrow in ARROW_TYPES.items() if kind in kinds), pa.string())

    def _parse_regular(self, block: Block, columns: Sequence[str]) -> Rows | None:
        if block.text.startswith("{") + block.text.count("}\n{") != block.line_count:
            return None
        data = block.data
        try:
            # Left to infer types, Arrow would make dates of some ids and round long ones.
            schema = pa.schema(self._arrow_type([self._paths[name] for name in columns]))
            table = pyarrow.json.read_json(
                pa.BufferReader(data),
                pyarrow.json.ReadOptions(use_threads=False, block_size=len(data) + 1),
                pyarrow.json.ParseOptions(
                    explicit_schema=schema, unexpected_field_behavior="ignore"
                ),
            )
            table.validate(full=True)
            cells = {name: field_at(table, self._paths[name], True) for name in columns}
        except (pa.ArrowException, UnicodeError):
            return None
        if table.num_rows != block.line_count:
            return None
        for name, column in cells.items():
            if column.type == pa.string():
                cells[name] = trimmed(column)
            elif column.type == pa.float64() and (pc.max(pc.abs(column)).as_py() or 0) > 2**53:
                return None  # a long integer has been rounded
        return Rows(np.arange(block.first_row, block.first_row + block.line_count), cells)

    def _parse_any(self, block: Block, columns: Sequence[str]) -> Rows:
        numbers, records, malformed = [], [], []
        for row, line in enumerate(block.lines(), block.first_row):
            if not line.strip():
                continue
            try:
                record = parse_object(line)
                records.append([self._cell(name, record) for name in columns])
                numbers.append(row)
            except ValueError as error:
                malformed.append((row, str(error)))
        cells = {
            name: pa.array([record[position] for record in records], pa.string())
            for position, name in enumerate(columns)
        }
        return Rows(np.array(numbers, np.int64), cells, malformed)

    def _cell(self, name: str, value: Any) -> bytes | None:
        for key in self._paths[name]:
            value = _only_item(value.get(key)) if isinstance(value, dict) else None
        if value is None:
            return None
        if isinstance(value, dict) or (isinstance(value, list) and name not in self._lists):
            raise ValueError(not_single(name, value))
        self._kinds[self._paths[name]].add(type(value))  # so that the next block may be regular
        return as_cell(value)


def as_cell(value: object) -> bytes | None:
    """A JSON value as the text of a cell."""
    text = slice_text(value) if isinstance(value, float) and value == value else str(value)
    return None if value is None or value != value else encodable(text.strip()).encode()


def flattened(record: dict[str, Any], above: str = "", depth: int = 0) -> dict[str, Any]:
    """A record's values by the names of their columns."""
    values: dict[str, Any] = {}
    for key, value in record.items():
        value = _only_item(value)
        if isinstance(value, dict) and depth < _MAX_DEPTH:
            values |= flattened(value, f"{above}{key}.", depth + 1)
        else:
            values[above + key] = value
    return values


def is_array(start: str) -> bool:
    """Whether a text starts as a JSON array of objects does."""
    return "".join(start.lstrip("\ufeff").split()).startswith("[{")


def array_as_lines(name: str, file: IO[bytes], encoding: str | None) -> IO[bytes]:
    """A JSON array with each of its items on a line."""
    data = file.read(MAX_ARRAY_BYTES + 1)
    if len(data) > MAX_ARRAY_BYTES:
        raise ReplayError(
            f"{name} is one JSON array of more than {MAX_ARRAY_BYTES:,} bytes. Put each object on "
            "a line of its own: jq -c '.[]' FILE | streameval replay -"
        )
    try:
        items = json.loads(data.decode(encoding).lstrip("\ufeff") if encoding else data)
    except (ValueError, RecursionError) as error:
        hint = ". Name the encoding with --encoding" * isinstance(error, UnicodeError)
        raise ReplayError(f"{name} starts as a JSON array, but is none: {error}{hint}.") from None
    return io.BytesIO("\n".join(map(json.dumps, items)).encode())


def _only_item(value: Any) -> Any:
    while type(value) is list and len(value) < 2:
        value = value[0] if value else None
    return value


def parse_object(line: str) -> dict[str, Any]:
    text = line.strip("\ufeff \t\r\n")
    try:
        record, end = _DECODER.raw_decode(text)  # `loads` would take twice as long
    except (ValueError, RecursionError):
        record, end = None, 0
    if not isinstance(record, dict) or end < len(text):
        raise ValueError(f"{quoted(line)} is not a JSON object")
    return record


def objects(lines: list[str]) -> Iterator[dict[str, Any]]:
    for line in lines:
        with suppress(ValueError):  # reported when the rows are read
            yield parse_object(line)
