"""The join over two SQLite tables, inside a write transaction.

Each step is one statement for the whole batch. Every statement gives up the GIL, and a busy caller
takes milliseconds to hand it back.
"""

import json
import sqlite3
import struct
from collections.abc import Sequence
from itertools import accumulate

import numpy as np

from streameval.join.entries import Entry
from streameval.stores import row_join
from streameval.stores.format import KEY_BYTES, SQLITE_ENTRY, SQLITE_ROW, EncodedWrite
from streameval.stores.row_join import EXPIRING_QUEUES, JoinState, Stretch, entries_of
from streameval.stores.sqlite_rows import Changes
from streameval.stores.store import Write

# Keeping the index by hand lets a batch visit it in order, where SQLite's own is hit at random.
TABLES = (
    "CREATE TABLE {table} (place INTEGER PRIMARY KEY, key BLOB NOT NULL, entry BLOB NOT NULL)",
    "CREATE TABLE {table}_index (key BLOB PRIMARY KEY, place INTEGER NOT NULL) WITHOUT ROWID",
)
# Each key of the blob :keys.
EACH_KEY = f"""WITH RECURSIVE starts(at) AS (
    SELECT 1 UNION ALL SELECT at + {KEY_BYTES} FROM starts LIMIT length(:keys) / {KEY_BYTES}
), wanted(id) AS (SELECT substr(:keys, at, {KEY_BYTES}) FROM starts)"""


def run_join(
    connection: sqlite3.Connection,
    table: str,
    state: JoinState,
    write: Write,
    encoded: EncodedWrite,
) -> tuple[JoinState, bytes]:
    """Returns the new state, and the log's entry."""
    joined = row_join.run_join(
        SqliteTable(connection, table, write, encoded.keys), state, write, encoded
    )
    if joined.changes is None:
        return state, joined.entry
    _write(connection, table, joined.changes)
    heads = [f"(SELECT entry FROM ({_rows(table, Stretch(each, 1))}))" for each in EXPIRING_QUEUES]
    entries = connection.execute(f"SELECT {', '.join(heads)}").fetchone()
    due = row_join.next_deadline(entries, joined.occupied)
    return JoinState(joined.ticket, joined.sizes, due), joined.entry


class SqliteTable:
    def __init__(
        self, connection: sqlite3.Connection, table: str, write: Write, keys: bytes
    ) -> None:
        self._connection, self._table, self._write, self._keys = connection, table, write, keys

    def fetch(self, stretches: Sequence[Stretch]) -> tuple[list[Entry], list[Entry]]:
        table, version = self._table, self._write.version
        selects = [f"SELECT * FROM {table} WHERE false"]  # a union cannot be of nothing
        selects += [_rows(table, each) for each in stretches]
        by_key = f"""SELECT {table}.* FROM wanted
            CROSS JOIN {table}_index AS found ON found.key = id CROSS JOIN {table} USING (place)"""
        columns = [_as_text(rows, version) for rows in (" UNION ALL ".join(selects), by_key)]
        oldest, found = self._connection.execute(
            f"{EACH_KEY} SELECT {', '.join(columns)}",
            {"keys": _in_index_order(self._keys), "now": struct.pack(">d", self._write.now)},
        ).fetchone()
        return entries_of(oldest, version), entries_of(found, version)

    def stretch(self, stretch: Stretch) -> list[Entry]:
        rows = _as_text(_rows(self._table, stretch), 2)
        return entries_of(self._connection.execute(f"SELECT {rows}").fetchone()[0], 2)


def _rows(table: str, stretch: Stretch) -> str:
    first, last = stretch.places
    oldest = f"""SELECT * FROM (SELECT * FROM {table}
        WHERE place BETWEEN {first} AND {last} ORDER BY 1 LIMIT {stretch.size})"""
    # As bytes, deadlines before 1970 sort last.
    return oldest + " WHERE substr(entry, 1, 8) <= :now OR entry >= x'80'" * stretch.only_due


def _as_text(rows: str, version: int) -> str:
    """A query's rows as one value, for `entries_of`."""
    start, size = "printf('%016x', place) || hex(key)", SQLITE_ENTRY.size
    if version == 1:
        return f"(SELECT group_concat({start} || hex(entry), '') FROM ({rows}))"
    return f"""(SELECT group_concat({start} || hex(substr(entry, 1, {size})), '') || ',' ||
        group_concat(hex(substr(entry, {size + 1})), ',') FROM ({rows}))"""


def _write(connection: sqlite3.Connection, table: str, changes: Changes) -> None:
    if changes.vacated:
        delete = f"DELETE FROM {table} WHERE place IN (SELECT value FROM json_each(?))"
        connection.execute(delete, (json.dumps(changes.vacated),))
    if changes.forgotten:
        delete = f"{EACH_KEY} DELETE FROM {table}_index WHERE key IN wanted"
        connection.execute(delete, {"keys": changes.forgotten})
    if changes.taken:
        _insert(connection, table, changes.taken, changes.rows)


def _insert(
    connection: sqlite3.Connection, table: str, taken: list[int], rows: list[bytes]
) -> None:
    joined = b"".join(rows)
    places: object
    if len(joined) == len(rows) * SQLITE_ROW.size:
        places, place = taken, "value"
        start, rest = f"key * {SQLITE_ROW.size}", f"{SQLITE_ENTRY.size}"
    else:  # details make rows differ in size, so each place has its row's start and size
        starts = accumulate(map(len, rows), initial=0)
        places = {
            each: at << 32 | len(row) for each, row, at in zip(taken, rows, starts, strict=False)
        }
        place, start = "CAST(key AS INTEGER)", "(value >> 32)"
        rest = f"(value & 0xFFFFFFFF) - {KEY_BYTES}"
    key = f"substr(:rows, {start} + 1, {KEY_BYTES})"
    entry = f"substr(:rows, {start} + {KEY_BYTES + 1}, {rest})"
    values = {"places": json.dumps(places), "rows": joined}
    for statement in (
        f"INSERT INTO {table} SELECT {place}, {key}, {entry} FROM json_each(:places)",
        f"REPLACE INTO {table}_index SELECT {key}, {place} FROM json_each(:places) ORDER BY 1",
    ):
        connection.execute(statement, values)


def _in_index_order(keys: bytes) -> bytes:
    """Neighbouring keys share pages of the index, so they are quicker to look up together."""
    halves = np.frombuffer(keys, ">u8").reshape(-1, 2)
    return halves[np.argsort(halves[:, 0])].tobytes()
