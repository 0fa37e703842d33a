"""Folders that are tables, whose files are not all current."""

from collections.abc import Callable
from pathlib import Path
from typing import IO

from streameval.replay.errors import ReplayError

DELTA = "Delta Lake"
_MARKS = {
    DELTA: "_delta_log",
    "Apache Hudi": ".hoodie",
    "Apache Iceberg": "metadata/*.metadata.json*",
    "Apache Paimon": "snapshot/snapshot-*",
    "Lance": "_versions/*.manifest",
}


def is_delta_table(folder: Path) -> bool:
    """Whether it is one. Any other table, part of one, or folder around one is refused."""
    if (folder / _MARKS[DELTA]).is_dir():
        return True
    above = folder.resolve()
    while "=" in above.name or above.name == "data":
        above = above.parent
    searches: list[Callable[[str], object]] = [
        lambda mark: next(folder.rglob(mark), None),
        lambda mark: next(above.glob(mark), None),
    ]
    for name, mark in _MARKS.items():
        if any(search(mark) for search in searches):
            remedy = "Name the table's own folder" if name == DELTA else "Export it to Parquet"
            raise ReplayError(
                f"the folder {folder} has files of a table in the {name} format, which may hold "
                f"rows that were removed. {remedy}."
            )
    return False


def copy_delta_table(folder: str, file: IO[bytes]) -> None:
    """Write the table's current rows as Parquet, those of its oldest files first."""
    import pyarrow as pa
    from pyarrow.parquet import ParquetWriter

    try:
        from deltalake import DeltaTable

        table = DeltaTable(folder)
        added = pa.table(table.get_add_actions()).select(["path", "modification_time"])
        times = {Path(row["path"]).name: row["modification_time"] for row in added.to_pylist()}
        dataset = table.to_pyarrow_dataset()
        parts = sorted(dataset.get_fragments(), key=lambda x: times.get(Path(x.path).name, 0))
        with ParquetWriter(file, dataset.schema) as writer:
            for part in parts:
                for batch in part.to_batches(schema=dataset.schema):
                    writer.write_batch(batch)
    except Exception as error:  # the library has several families of its own
        raise ReplayError(f"{folder} cannot be read as a {DELTA} table: {error}") from None
