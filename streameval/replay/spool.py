"""Rows kept on disk, and SQL over them, so that a log of any size fits in a little memory."""

import tempfile
import threading
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain
from typing import Any, Self

import duckdb
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from streameval.replay.errors import ReplayError

_ROWS_PER_BUCKET = 250_000  # how many rows of a query's result are in memory at once
_DUCKDB: dict[str, Any] = {
    "memory_limit": "450MB",  # the rest spills to disk
    "threads": 2,  # each needs a share of that memory
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "python_enable_replacements": False,
    "preserve_insertion_order": False,
}


class Spool:
    """A list of record batches on disk. The file has no name, so it cannot be left behind."""

    def __init__(self) -> None:
        self.rows = 0
        self._file = tempfile.TemporaryFile()  # noqa: SIM115 - closed by __exit__
        self._reading = threading.Lock()
        self._index: list[tuple[int, int, pa.Schema]] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        with suppress(OSError):  # what could not be written is not needed now
            self._file.close()
        if isinstance(error, OSError | duckdb.OperationalError):  # the inputs explain their own
            raise ReplayError(
                f"cannot keep the rows in {tempfile.gettempdir()}: {error}. "
                "Set TMPDIR to a directory with room for them."
            ) from None

    def __iter__(self) -> Iterator[pa.RecordBatch]:
        for start, size, schema in self._index:
            with self._reading:
                self._file.seek(start)
                data = self._file.read(size)
            yield pa.ipc.read_record_batch(pa.py_buffer(data), schema)

    def append(self, batch: pa.RecordBatch) -> None:
        data = batch.serialize()
        self._index.append((self._file.tell(), len(data), batch.schema))
        self._file.write(data)
        self.rows += len(batch)


def sorted_numbers(parts: Iterable[NDArray[np.uint64]]) -> NDArray[np.uint64]:
    """The numbers in order, backed by a file. NumPy sorts bare numbers twice as fast as DuckDB."""
    with tempfile.TemporaryFile() as file:
        file.writelines(part.data for part in parts)
        numbers = np.memmap(file, np.uint64) if file.tell() else np.zeros(0, np.uint64)
    numbers.sort()
    return np.asarray(numbers)


def query(sql: str, **tables: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """Run SQL over streams of batches. The result is empty if any of them is."""
    with (
        tempfile.TemporaryDirectory() as folder,
        duckdb.connect(config={**_DUCKDB, "temp_directory": folder}) as database,
    ):
        database.execute("SET enable_progress_bar = false")
        for name, table in tables.items():
            batches = filter(len, table)
            if (first := next(batches, None)) is None:
                return
            reader = pa.RecordBatchReader.from_batches(first.schema, chain([first], batches))
            database.register(name, reader.__arrow_c_stream__())
        try:
            yield from database.sql(sql).arrow(_ROWS_PER_BUCKET)
        except RuntimeError as error:  # which is what DuckDB makes of Ctrl-C
            raise (KeyboardInterrupt() if "interrupted" in str(error) else error) from None
