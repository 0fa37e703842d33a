"""Files of any supported kind, read as batches of numbered rows."""

import json
from collections.abc import Callable, Sequence
from typing import IO

from streameval.replay.errors import ReplayError
from streameval.replay.files.delimited import DelimitedTable
from streameval.replay.files.json_lines import JsonLinesTable, array_as_lines, is_array
from streameval.replay.files.lines import TextLines
from streameval.replay.files.parquet import ParquetTable
from streameval.replay.files.table import FileTable


def open_table(
    name: str, file: IO[bytes], encoding: str | None, rate_header: Callable[[Sequence[str]], int]
) -> FileTable:
    """The table in a file. Its content tells the format, since a pipe has no extension."""
    start = file.read(4096)
    file.seek(0)
    if start.startswith(b"PAR1"):
        return ParquetTable(name, file)
    if start[:4] in (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"):
        raise ReplayError(
            f"{name} is a zip archive or an Excel workbook. Unpack it, or save the sheet as CSV."
        )
    if is_array(start.decode(encoding or json.detect_encoding(start), "ignore")):
        file, encoding = array_as_lines(name, file, encoding), "utf-8"
    lines = TextLines(name, file, encoding)
    if JsonLinesTable.recognises(lines):
        return JsonLinesTable(lines)
    return DelimitedTable(lines, rate_header)
