"""Parquet."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import IO, NamedTuple

import numpy as np
import pyarrow as pa

from streameval.replay.cells.ids import bytes_as_text
from streameval.replay.errors import ReplayError, not_single
from streameval.replay.files.table import Rows, field_at, is_list, trimmed

_BATCH_ROWS = 65_536


class _Field(NamedTuple):
    path: list[str]
    stored: str  # the column to ask the file for


class ParquetTable:
    def __init__(self, name: str, file: IO[bytes]) -> None:
        from pyarrow.parquet import ParquetFile

        self._name = name
        self._rows_read = 0
        with self._explaining_damage():
            # Read ahead or unbuffered, a whole row group would be in memory at once.
            self._file = ParquetFile(file, pre_buffer=False, buffer_size=1 << 20)
            fields = list(_fields(self._file.schema_arrow))
        self.names: Sequence[str] = [".".join(field.path) for field in fields]
        self._fields = dict(zip(self.names, fields, strict=True))
        self.notes: list[str] = []

    def read(self, columns: Sequence[str], lists: Collection[str]) -> Iterator[Rows]:
        stored = list(dict.fromkeys(self._fields[name].stored for name in columns))
        with self._explaining_damage():
            for batch in self._file.iter_batches(_BATCH_ROWS, columns=stored, use_threads=False):
                numbers = np.arange(len(batch)) + self._rows_read + 1
                self._rows_read += len(batch)
                yield Rows(numbers, {name: self._cells(batch, name, lists) for name in columns})

    def _cells(self, batch: pa.RecordBatch, name: str, lists: Collection[str]) -> pa.Array:
        try:
            return _plain(field_at(batch, self._fields[name].path, name in lists))
        except TypeError as kind:
            raise ReplayError(f"{self._name}: {not_single(name, kind)}.") from None

    def share_read(self) -> float:
        return self._rows_read / max(1, int(self._file.metadata.num_rows))

    @contextmanager
    def _explaining_damage(self) -> Iterator[None]:
        try:
            yield
        except (pa.ArrowException, OSError, UnicodeError) as error:
            raise ReplayError(f"{self._name} cannot be read as Parquet: {error}") from None


def _fields(fields: Iterable[pa.Field], *above: str, stored: str = "") -> Iterator[_Field]:
    """Each field, with those of a struct or of a list of structs in its place."""
    for field in fields:
        path, kind = [*above, field.name], field.type
        whole = stored or ".".join(path) * is_list(kind)  # a list is read with all its fields
        while is_list(kind):
            kind = kind.value_type
        if pa.types.is_struct(kind):
            yield from _fields(kind, *path, stored=whole)
        else:
            yield _Field(path, whole or ".".join(path))


def _plain(column: pa.Array) -> pa.Array:
    """The column as booleans, numbers, dates, times or text."""
    if pa.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    kind = column.type
    if getattr(kind, "extension_name", None) == "arrow.uuid":
        return pa.array([value and str(value) for value in column.to_pylist()], pa.string())
    if "binary" in str(kind):
        return pa.array(
            [value and bytes_as_text(value) for value in column.to_pylist()], pa.string()
        )
    if pa.types.is_float16(kind):  # few of Arrow's functions take these
        return column.cast(pa.float32())
    if pa.types.is_primitive(kind) and not pa.types.is_null(kind):
        return column
    return trimmed(column.cast(pa.string()))
