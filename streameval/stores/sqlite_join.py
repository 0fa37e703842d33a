"""The join over two SQLite tables, inside a write transaction.

Each step is one statement for the whole batch. Every statement gives up the GIL, and a busy caller
takes milliseconds to hand it back.
"""

import json
import sqlite3
import struct
from itertools import accumulate
from math import inf
from typing import Any, NamedTuple

import numpy as np

from streameval import codes
from streameval.join.entries import Entry, Queue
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

JOINED_AT_A_TIME = 1024  # in between, serving threads can have the GIL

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
    sizes: list[Any]
    """Of each queue. With a sample: then its state, in hex, and how far each queue is thinned."""
    due: float


def run_join(
    connection: sqlite3.Connection,
    table: str,
    state: JoinState,
    write: Write,
    encoded: format.EncodedWrite,
) -> tuple[JoinState, bytes]:
    """Returns the new state, and the log's entry."""
    version, join_counts = write.version, small_zeros(codes.ALL_JOIN_COUNTS)
    if not encoded.keys and write.now < state.due:
        return state, format.encode_entry(version, encoded.notes, join_counts, encoded.rows, [])
    incoming = format.unpack_events(encoded.rows, version, write.classes, {}, [])
    format.attach_keys(incoming, encoded.keys)
    outgoing = EventList()
    join = Join(outgoing, join_counts, format.join_settings(write))
    join.horizon = write.now
    if version > 1:
        join.id_texts = format.ids_by_key(write.events, encoded.keys)
    thinned_to = _restore(join, state.sizes)
    oldest, found = _fetch(connection, table, join, write, encoded, write.now >= state.due)
    found += _next_to_thin(connection, table, join, thinned_to, len(incoming))
    rows = JoinRows(join, oldest, found)
    for start in range(0, len(incoming), JOINED_AT_A_TIME):
        join.record_all(incoming[start : start + JOINED_AT_A_TIME])
    join.expire(write.now, EXPIRED_AT_A_TIME)
    format.check_events(outgoing.events, write.classes)
    changes = rows.changes(state.ticket)
    _write(connection, table, changes)
    sizes: list[Any] = [queue.size for queue in _queues(join)]
    if version > 1 and (sample := format.pack_sample(join)):
        sizes += [sample.hex(), thinned_to]
    state = JoinState(state.ticket + len(changes.taken), sizes, _due(connection, table, join))
    packed = format.pack_events(outgoing.events, version)
    return state, format.encode_entry(version, encoded.notes, join_counts, packed, outgoing.events)


def _queues(join: Join) -> tuple[Queue, Queue, Queue]:
    """In the order of their numbers."""
    return join.matched, join.labels, join.predictions


def _restore(join: Join, sizes: list[Any]) -> list[int]:
    """Returns the ticket up to which each queue has been thinned."""
    join.matched.size, join.labels.size, join.predictions.size, *more = sizes
    sample, thinned_to = more or ("", [0, 0, 0])
    if sample:
        format.unpack_sample(bytes.fromhex(sample), join)
    return list(thinned_to)


def _oldest(table: str, queue: int, count: int, ticket: int = 0) -> str:
    first, last = queue << TICKET_BITS | ticket, ((queue + 1) << TICKET_BITS) - 1
    return f"SELECT * FROM {table} WHERE place BETWEEN {first} AND {last} ORDER BY 1 LIMIT {count}"


def _as_text(rows: str, version: int) -> str:
    """A query's rows as one value, for `_entries`."""
    start, size = "printf('%016x', place) || hex(key)", SQLITE_ENTRY.size
    if version == 1:
        return f"(SELECT group_concat({start} || hex(entry), '') FROM ({rows}))"
    return f"""(SELECT group_concat({start} || hex(substr(entry, 1, {size})), '') || ',' ||
        group_concat(hex(substr(entry, {size + 1})), ',') FROM ({rows}))"""


def _entries(text: str | None, version: int) -> list[Entry]:
    if version == 1:
        return format.unpack_sqlite_rows(bytes.fromhex(text or ""), None)
    rows, *details = map(bytes.fromhex, (text or "").split(","))
    if len(rows) != len(details) * format.SQLITE_PLACED_ROW.size:
        raise ValueError("a waiting entry is cut short")
    return format.unpack_sqlite_rows(rows, details)


def _fetch(
    connection: sqlite3.Connection,
    table: str,
    join: Join,
    write: Write,
    encoded: format.EncodedWrite,
    is_due: bool,
) -> tuple[list[Entry], list[Entry]]:
    """The entries that may have to leave, and those of the write's ids."""
    selects = [f"SELECT * FROM {table} WHERE false"]  # a union cannot be of nothing
    expiring = EXPIRED_AT_A_TIME if is_due else 0
    layout = format.event_layout(write.version)
    kinds = encoded.rows[layout.offset("kind") :: layout.size]
    # Past version 1, any worker may find entries that were held for `relabel`.
    may_hold = write.join.default_label != codes.NONE or write.version > 1
    arrivals = {
        PREDICTION_QUEUE: kinds.count(codes.PREDICTION),
        LABEL_QUEUE: kinds.count(codes.LABEL),
        MATCHED_QUEUE: len(encoded.keys) // KEY_BYTES + (expiring if may_hold else 0),
    }
    sampled = {PREDICTION_QUEUE: join.sample.predictions, LABEL_QUEUE: join.sample.labels}
    for number, queue in enumerate(_queues(join)):
        added = arrivals[number]
        excess = min(queue.size + added - write.join.max_pending, 2 * added)
        if excess > 0 and queue.size != sampled.get(number):  # the sample is never evicted
            count = excess + min(queue.dropped, excess + 64)
            selects.append(f"SELECT * FROM ({_oldest(table, number, count)})")
        elif excess > 0 and not write.join.feedback:  # but its oldest may have to show that
            selects.append(f"SELECT * FROM ({_oldest(table, number, 64)})")
        if expiring and number != MATCHED_QUEUE:
            # As bytes, deadlines before 1970 sort last.
            selects.append(
                f"SELECT * FROM ({_oldest(table, number, expiring)}) "
                "WHERE substr(entry, 1, 8) <= :now OR entry >= x'80'"
            )
    by_key = f"""SELECT {table}.* FROM wanted CROSS JOIN {table}_index AS found ON found.key = id
        CROSS JOIN {table} USING (place)"""
    columns = [_as_text(rows, write.version) for rows in (" UNION ALL ".join(selects), by_key)]
    oldest, found = connection.execute(
        f"{EACH_KEY} SELECT {', '.join(columns)}",
        {"keys": _in_index_order(encoded.keys), "now": struct.pack(">d", write.now)},
    ).fetchone()
    return _entries(oldest, write.version), _entries(found, write.version)


def _next_to_thin(
    connection: sqlite3.Connection, table: str, join: Join, thinned_to: list[int], arrivals: int
) -> list[Entry]:
    """The next stretch of each queue that has dropped entries. Moves `thinned_to` past it."""
    entries, count = [], 2 * arrivals + 64
    for number, queue in enumerate(_queues(join)):
        stretch = []
        if queue.dropped:
            rows = _as_text(_oldest(table, number, count, int(thinned_to[number])), 2)
            stretch = _entries(connection.execute(f"SELECT {rows}").fetchone()[0], 2)
        is_last = len(stretch) < count
        last_place = max((entry.place for entry in stretch), default=0)
        thinned_to[number] = 0 if is_last else last_place % (1 << TICKET_BITS) + 1
        entries += stretch
    return entries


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


def _due(connection: sqlite3.Connection, table: str, join: Join) -> float:
    queues = {LABEL_QUEUE: join.labels, PREDICTION_QUEUE: join.predictions}
    heads = [f"(SELECT entry FROM ({_oldest(table, number, 1)}))" for number in queues]
    entries = connection.execute(f"SELECT {', '.join(heads)}").fetchone()
    if list(map(bool, entries)) != [queue.size + queue.dropped > 0 for queue in queues.values()]:
        raise ValueError("the waiting entries are not as many as were counted")
    return min((float(SQLITE_ENTRY.unpack_from(each)[0]) for each in entries if each), default=inf)
