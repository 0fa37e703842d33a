"""The join over two SQLite tables, inside a write transaction.

Each step is one statement for the whole batch. Every statement gives up the GIL, and a busy caller
takes milliseconds to hand it back.
"""

import json
import sqlite3
import struct
from math import inf
from typing import NamedTuple

import numpy as np

from streameval import codes
from streameval.join.join import Join
from streameval.runtime.arrays import small_zeros
from streameval.sink import EventList
from streameval.stores import format
from streameval.stores.format import (
    KEY_BYTES,
    LABEL_QUEUE,
    MATCHED_QUEUE,
    PREDICTION_QUEUE,
    SQLITE_ENTRY,
    SQLITE_ROW,
    TICKET_BITS,
)
from streameval.stores.sqlite_rows import Changes, JoinRows
from streameval.stores.store import EXPIRED_AT_A_TIME, Write

# Keeping the index by hand lets a batch visit it in order, where SQLite's own is hit at random.
TABLES = (
    "CREATE TABLE {table} (place INTEGER PRIMARY KEY, key BLOB NOT NULL, entry BLOB NOT NULL)",
    "CREATE TABLE {table}_index (key BLOB PRIMARY KEY, place INTEGER NOT NULL) WITHOUT ROWID",
)
# Each key of the blob :keys.
EACH_KEY = f"""WITH RECURSIVE starts(at) AS (
    SELECT 1 UNION ALL SELECT at + {KEY_BYTES} FROM starts LIMIT length(:keys) / {KEY_BYTES}
), wanted(id) AS (SELECT substr(:keys, at, {KEY_BYTES}) FROM starts)"""


class JoinState(NamedTuple):
    ticket: int
    sizes: list[int]
    due: float


def run_join(
    connection: sqlite3.Connection,
    table: str,
    state: JoinState,
    write: Write,
    encoded: format.EncodedWrite,
) -> tuple[JoinState, bytes]:
    """Returns the new state, and the log's entry."""
    if not encoded.keys and write.now < state.due:
        return state, format.encode_entry(encoded.notes, [0] * codes.JOIN_COUNTS, encoded.rows)
    incoming = format.unpack_events(encoded.rows, write.classes, {})
    format.attach_keys(incoming, encoded.keys)
    outgoing, join_counts = EventList(), small_zeros(codes.JOIN_COUNTS)
    join = Join(outgoing, join_counts, write.join)
    join.horizon = write.now
    rows = JoinRows(join, *_fetch(connection, table, state, write, encoded), state.sizes)
    join.record_all(incoming)
    join.expire(write.now, EXPIRED_AT_A_TIME)
    format.check_events(outgoing.events, write.classes)
    changes = rows.changes(state.ticket)
    _write(connection, table, changes)
    sizes = rows.sizes()
    state = JoinState(state.ticket + len(changes.taken), sizes, _due(connection, table, sizes))
    return state, format.encode_entry(
        encoded.notes, join_counts, format.pack_events(outgoing.events)
    )


def _oldest(table: str, queue: int, count: int) -> str:
    first, last = queue << TICKET_BITS, ((queue + 1) << TICKET_BITS) - 1
    return f"SELECT * FROM {table} WHERE place BETWEEN {first} AND {last} ORDER BY 1 LIMIT {count}"


def _fetch(
    connection: sqlite3.Connection,
    table: str,
    state: JoinState,
    write: Write,
    encoded: format.EncodedWrite,
) -> tuple[bytes, bytes]:
    """The rows that may have to leave, and those of the write's ids."""
    count = len(encoded.keys) // KEY_BYTES
    selects = [f"SELECT * FROM {table} WHERE false"]  # a union cannot be of nothing
    expiring = EXPIRED_AT_A_TIME if write.now >= state.due else 0
    kinds = encoded.rows[format.EVENT.offset("kind") :: format.EVENT.size]
    arrivals = {
        PREDICTION_QUEUE: kinds.count(codes.PREDICTION),
        LABEL_QUEUE: kinds.count(codes.LABEL),
        MATCHED_QUEUE: count + (expiring if write.join.default_label != codes.NONE else 0),
    }
    for queue, added in arrivals.items():
        excess = min(state.sizes[queue] + added - write.join.max_pending, 2 * added)
        if excess > 0:
            selects.append(f"SELECT * FROM ({_oldest(table, queue, excess)})")
        if expiring and queue != MATCHED_QUEUE:
            # As bytes, deadlines before 1970 sort last.
            selects.append(
                f"SELECT * FROM ({_oldest(table, queue, expiring)}) "
                "WHERE substr(entry, 1, 8) <= :now OR entry >= x'80'"
            )
    joined = "SELECT group_concat(printf('%016x', place) || hex(key) || hex(entry), '')"
    oldest, found = connection.execute(
        f"""{EACH_KEY} SELECT ({joined} FROM ({" UNION ALL ".join(selects)})), ({joined} FROM (
            SELECT {table}.* FROM wanted CROSS JOIN {table}_index AS found ON found.key = id
            CROSS JOIN {table} USING (place)))""",
        {"keys": _in_index_order(encoded.keys), "now": struct.pack(">d", write.now)},
    ).fetchone()
    return bytes.fromhex(oldest or ""), bytes.fromhex(found or "")


def _write(connection: sqlite3.Connection, table: str, changes: Changes) -> None:
    if changes.vacated:
        delete = f"DELETE FROM {table} WHERE place IN (SELECT value FROM json_each(?))"
        connection.execute(delete, (json.dumps(changes.vacated),))
    if changes.forgotten:
        delete = f"{EACH_KEY} DELETE FROM {table}_index WHERE key IN wanted"
        connection.execute(delete, {"keys": changes.forgotten})
    if changes.taken:
        key = f"substr(:rows, key * {SQLITE_ROW.size} + 1, {KEY_BYTES})"
        entry = f"substr(:rows, key * {SQLITE_ROW.size} + {KEY_BYTES + 1}, {SQLITE_ENTRY.size})"
        values = {"places": json.dumps(changes.taken), "rows": changes.rows}
        for statement in (
            f"INSERT INTO {table} SELECT value, {key}, {entry} FROM json_each(:places)",
            f"REPLACE INTO {table}_index SELECT {key}, value FROM json_each(:places) ORDER BY 1",
        ):
            connection.execute(statement, values)


def _in_index_order(keys: bytes) -> bytes:
    """Neighbouring keys share pages of the index, so they are quicker to look up together."""
    halves = np.frombuffer(keys, ">u8").reshape(-1, 2)
    return halves[np.argsort(halves[:, 0])].tobytes()


def _due(connection: sqlite3.Connection, table: str, sizes: list[int]) -> float:
    queues = LABEL_QUEUE, PREDICTION_QUEUE
    heads = [f"(SELECT entry FROM ({_oldest(table, queue, 1)}))" for queue in queues]
    entries = connection.execute(f"SELECT {', '.join(heads)}").fetchone()
    if [bool(entry) for entry in entries] != [sizes[queue] > 0 for queue in queues]:
        raise ValueError("the waiting entries are not as many as were counted")
    return min((float(SQLITE_ENTRY.unpack(entry)[0]) for entry in entries if entry), default=inf)
