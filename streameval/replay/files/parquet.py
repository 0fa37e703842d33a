"""Parquet."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import IO

import numpy as np
import pyarrow as pa

from streameval.replay.errors import ReplayError, not_single
from streameval.replay.files.table import Rows, field_at, trimmed

_BATCH_ROWS = 65_536


class ParquetTable:
    def __init__(self, name: str, file: IO[bytes]) -> None:
        from pyarrow.parquet import ParquetFile

        self._name = name
        self._rows_read = 0
        with self._explaining_damage():
            # Read ahead or unbuffered, a whole row group would be in memory at once.
            self._file = ParquetFile(file, pre_buffer=False, buffer_size=1 << 20)
            fields = list(_fields(self._file.schema_arrow))
        self.names: Sequence[str] = [".".join(path) for path, _ in fields]
        self._fields = dict(zip(self.names, fields, strict=True))
        self.notes: list[str] = []

    def read(self, columns: Sequence[str], may_list: str | None) -> Iterator[Rows]:
        for name in columns:
            if pa.types.is_nested(kind := self._fields[name][1]) and name != may_list:
                raise ReplayError(f"{self._name}: {not_single(name, kind)}.")
        with self._explaining_damage():
            for batch in self._file.iter_batches(_BATCH_ROWS, columns=columns, use_threads=False):
                numbers = np.arange(len(batch)) + self._rows_read + 1
                self._rows_read += len(batch)
                cells = {name: field_at(batch, self._fields[name][0]) for name in columns}
                yield Rows(numbers, {name: _plain(column) for name, column in cells.items()})

    def share_read(self) -> float:
        return self._rows_read / max(1, int(self._file.metadata.num_rows))

    @contextmanager
    def _explaining_damage(self) -> Iterator[None]:
        try:
            yield
        except (pa.ArrowException, OSError, UnicodeError) as error:
            raise ReplayError(f"{self._name} cannot be read as Parquet: {error}") from None


def _fields(fields: Iterable[pa.Field], *above: str) -> Iterator[tuple[list[str], pa.DataType]]:
    """The path and the type of each field, with those of a struct in its place."""
    for field in fields:
        if pa.types.is_struct(field.type):
            yield from _fields(field.type, *above, field.name)
        else:
            yield [*above, field.name], field.type


def _plain(column: pa.Array) -> pa.Array:
    """The column as booleans, numbers, dates, times or text."""
    if pa.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    kind = column.type
    if getattr(kind, "extension_name", None) == "arrow.uuid":
        return pa.array([value and str(value) for value in column.to_pylist()], pa.string())
    if pa.types.is_float16(kind):  # few of Arrow's functions take these
        return column.cast(pa.float32())
    if pa.types.is_primitive(kind) and not pa.types.is_null(kind):
        return column
    return trimmed(column.cast(pa.string()))
