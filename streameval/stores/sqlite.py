"""A store in one SQLite file, shared by the processes of one host."""

import json
import os
import secrets
import sqlite3
import struct
import threading
import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from streameval.errors import StoreError
from streameval.runtime.forks import ForkAware
from streameval.stores import sqlite_join
from streameval.stores.format import STORE_VERSION, encode_write
from streameval.stores.store import (
    ENTRIES_AT_A_TIME,
    GONE,
    WRITER_MEMORY_SECONDS,
    Busy,
    Opened,
    Receipt,
    Refused,
    Tail,
    TooNew,
    Unavailable,
    Vanished,
    Write,
)

APPLICATION_ID = int.from_bytes(b"SEVL", "big")
BUSY_SECONDS = 0.2
MAX_CHECKED_BYTES = 8 << 20  # checking every page of a larger file would slow each worker's start

TABLES = (
    "CREATE TABLE store (id TEXT NOT NULL)",
    """CREATE TABLE monitors (
        number INTEGER PRIMARY KEY, name TEXT NOT NULL UNIQUE, schema TEXT NOT NULL,
        epoch TEXT NOT NULL, head INTEGER NOT NULL DEFAULT 0, trimmed INTEGER NOT NULL DEFAULT 0,
        checkpoint_position INTEGER NOT NULL DEFAULT 0, ticket INTEGER NOT NULL DEFAULT 0,
        sizes TEXT NOT NULL DEFAULT '[0, 0, 0]', due REAL NOT NULL DEFAULT 1e999)""",
    "CREATE TABLE checkpoints (monitor INTEGER PRIMARY KEY, checkpoint BLOB NOT NULL)",
    """CREATE TABLE log (
        monitor INTEGER, position INTEGER, entry BLOB NOT NULL, PRIMARY KEY (monitor, position))""",
    """CREATE TABLE writers (
        monitor INTEGER, writer TEXT, sequence INTEGER NOT NULL, seen REAL NOT NULL,
        PRIMARY KEY (monitor, writer)) WITHOUT ROWID""",
)
TUNING = """
PRAGMA synchronous = NORMAL;
PRAGMA cache_size = -262144;
PRAGMA journal_size_limit = 268435456;
"""
MIN_WAL_PAGES, MAX_WAL_PAGES = 1000, 65_536


def checked_path(text: str) -> Path:
    if text in ("", ":memory:") or "\0" in text:
        raise ValueError("a SQLite store needs a file's path, as in sqlite:///monitor.sqlite")
    path = Path(text).expanduser().absolute()
    prometheus_folder = os.environ.get("PROMETHEUS_MULTIPROC_DIR")
    if prometheus_folder and path.suffix == ".db":  # noqa: SIM102
        if path.parent.resolve() == Path(prometheus_folder).resolve():
            raise ValueError(
                f"prometheus-client would read {path} as its own, as it does every *.db in "
                "PROMETHEUS_MULTIPROC_DIR; keep the store in another folder"
            )
    return path


class SqliteStore(ForkAware):
    """No connection crosses a fork: an inherited one, even unused, loses the child's commits."""

    max_write = 80_000

    def __init__(self, path: Path) -> None:
        self.description = f"the SQLite store {path}"
        self._path = path
        self._lock = threading.RLock()
        self._connection: sqlite3.Connection | None = None
        self._inode = 0
        self._number, self._epoch = 0, ""
        self.watch_forks()

    def before_fork(self) -> None:
        self._lock.acquire()
        self.close()

    def after_fork_in_parent(self) -> None:
        self._lock.release()

    def after_fork_in_child(self) -> None:
        self._lock = threading.RLock()

    def close(self) -> None:
        with self._lock:
            if self._connection is not None:
                self._connection.close()
                self._connection = None

    def monitors(self) -> dict[str, str]:
        if not self._path.exists():
            raise Unavailable("the file does not exist")
        with self._transaction() as connection:
            if not self._is_ours(connection):
                return {}
            return dict(connection.execute("SELECT name, schema FROM monitors"))

    def open(self, name: str, schema: str | None) -> Opened:
        if schema is None and name not in self.monitors():
            raise Vanished(GONE)
        with self._transaction() as connection:
            found = self._find(connection, name) if self._is_ours(connection) else None
            if self._path.stat().st_size <= MAX_CHECKED_BYTES:
                (verdict,) = connection.execute("PRAGMA quick_check(1)").fetchone()
                if verdict != "ok":
                    raise Refused(f"it is corrupt: {' '.join(verdict.split())}")
        if found is None:
            if schema is None:
                raise Vanished(GONE)
            with self._connected() as connection:
                connection.execute("PRAGMA journal_mode = WAL").fetchone()
            with self._transaction("IMMEDIATE") as connection:
                found = self._create(connection, name, schema)
        self._number, store_id, self._epoch, stored_schema = found
        return Opened(store_id, self._epoch, stored_schema)

    def upgrade(self, schema: str, epoch: str, entry: bytes) -> None:
        with self._transaction("IMMEDIATE") as connection:
            (head,) = self._state(connection, "head")
            self._log(connection, head + 1, entry)
            connection.execute(
                "UPDATE monitors SET schema = ?, epoch = ?, head = ? WHERE number = ?",
                (schema, epoch, head + 1, self._number),
            )

    def append(self, write: Write) -> Receipt:
        encoded = encode_write(write)
        with self._transaction("IMMEDIATE") as connection:
            head, ticket, sizes, due = self._state(connection, "head, ticket, sizes, due")
            is_new = connection.execute(
                """INSERT INTO writers VALUES (?, ?, ?, ?) ON CONFLICT (monitor, writer)
                DO UPDATE SET sequence = excluded.sequence, seen = excluded.seen
                WHERE sequence < excluded.sequence""",
                (self._number, write.writer, write.sequence, time.time()),
            ).rowcount
            if not is_new:
                return Receipt(head)
            state = sqlite_join.JoinState(ticket, json.loads(sizes), due)
            table = f"waiting_{self._number:d}"
            state, entry = sqlite_join.run_join(connection, table, state, write, encoded)
            self._log(connection, head + 1, entry)
            connection.execute(
                "UPDATE monitors SET head = ?, ticket = ?, sizes = ?, due = ? WHERE number = ?",
                (head + 1, state.ticket, json.dumps(state.sizes), state.due, self._number),
            )
        return Receipt(head + 1)

    def read(self, after: int) -> Tail:
        checkpoint = None
        entries: list[bytes] = []
        with self._transaction() as connection:
            head, trimmed, saved, due = self._state(
                connection, "head, trimmed, checkpoint_position, due"
            )
            if after < trimmed:
                after = saved
                if saved:
                    query = "SELECT checkpoint FROM checkpoints WHERE monitor = ?"
                    row = connection.execute(query, (self._number,)).fetchone()
                    checkpoint = b"" if row is None else row[0]  # refused when it is decoded
            if after < head:
                (found,) = connection.execute(
                    """SELECT json_group_object(CAST(position AS TEXT), hex(entry)) FROM log
                    WHERE monitor = ? AND position > ? AND position <= ?""",
                    (self._number, after, after + ENTRIES_AT_A_TIME),
                ).fetchone()
                by_position = json.loads(found)
                while (entry := by_position.get(str(after + len(entries) + 1))) is not None:
                    entries.append(zlib.decompress(bytes.fromhex(entry)))
        return Tail(head, saved, checkpoint, entries, due)

    def save(self, checkpoint: bytes, position: int, trim_to: int) -> None:
        with self._transaction("IMMEDIATE") as connection:
            head, saved = self._state(connection, "head, checkpoint_position")
            if not saved < position <= head:
                return
            values = {
                "monitor": self._number,
                "checkpoint": checkpoint,
                "position": position,
                "trim_to": trim_to,
                "stale": time.time() - WRITER_MEMORY_SECONDS,
            }
            for statement in (
                "DELETE FROM log WHERE monitor = :monitor AND position <= :trim_to",
                "DELETE FROM writers WHERE monitor = :monitor AND seen < :stale",
                "REPLACE INTO checkpoints VALUES (:monitor, :checkpoint)",
                """UPDATE monitors SET checkpoint_position = :position,
                trimmed = max(trimmed, :trim_to) WHERE number = :monitor""",
            ):
                connection.execute(statement, values)
            # Random ids touch pages all over the file. A write-ahead log that is large beside the
            # file saves copying each of them back after every commit.
            (pages,) = connection.execute("PRAGMA page_count").fetchone()
            wal_pages = min(max(3 * pages, MIN_WAL_PAGES), MAX_WAL_PAGES)
            connection.execute(f"PRAGMA wal_autocheckpoint = {wal_pages}").fetchone()

    def _log(self, connection: sqlite3.Connection, position: int, entry: bytes) -> None:
        row = self._number, position, zlib.compress(entry, 1)
        connection.execute("INSERT INTO log VALUES (?, ?, ?)", row)

    def _is_ours(self, connection: sqlite3.Connection) -> bool:
        """False for an empty database. Refuses any other that is not a store of this format."""
        application, version, tables = connection.execute(
            """SELECT *, (SELECT count(*) FROM sqlite_master)
            FROM pragma_application_id, pragma_user_version"""
        ).fetchone()
        if application != APPLICATION_ID:
            if application or version or tables:
                raise Refused("it is another program's database, not a streameval store")
            return False
        if version != STORE_VERSION:
            raise TooNew(version, STORE_VERSION)
        return True

    def _find(self, connection: sqlite3.Connection, name: str) -> Any:
        query = "SELECT number, id, epoch, schema FROM monitors, store WHERE name = ?"
        return connection.execute(query, (name,)).fetchone()

    def _create(self, connection: sqlite3.Connection, name: str, schema: str) -> Any:
        if not self._is_ours(connection):
            connection.execute(f"PRAGMA application_id = {APPLICATION_ID}")
            connection.execute(f"PRAGMA user_version = {STORE_VERSION}")
            for statement in TABLES:
                connection.execute(statement)
            connection.execute("INSERT INTO store VALUES (?)", (secrets.token_hex(6),))
        if self._find(connection, name) is None:
            number = connection.execute(
                "INSERT INTO monitors (name, schema, epoch) VALUES (?, ?, ?)",
                (name, schema, secrets.token_hex(8)),
            ).lastrowid
            for statement in sqlite_join.TABLES:
                connection.execute(statement.format(table=f"waiting_{number}"))
        return self._find(connection, name)

    def _state(self, connection: sqlite3.Connection, columns: str) -> Any:
        row = connection.execute(
            f"""SELECT user_version, {columns} FROM pragma_user_version
            LEFT JOIN monitors ON number = ? AND epoch = ?""",
            (self._number, self._epoch),
        ).fetchone()
        if row[0] != STORE_VERSION:
            raise TooNew(row[0], STORE_VERSION)
        if row[1] is None:
            raise Vanished(GONE)
        return row[1:]

    @contextmanager
    def _transaction(self, kind: str = "DEFERRED") -> Iterator[sqlite3.Connection]:
        with self._connected() as connection, connection:
            connection.execute(f"BEGIN {kind}")
            yield connection

    @contextmanager
    def _connected(self) -> Iterator[sqlite3.Connection]:
        with self._lock:
            try:
                yield self._connection_to_path()
            except (sqlite3.Error, OSError) as error:
                raise _translated(error) from None
            except (ValueError, struct.error, zlib.error) as error:
                raise Refused(f"it is corrupt: {error}") from None

    def _connection_to_path(self) -> sqlite3.Connection:
        if self._connection is None:
            connection = sqlite3.connect(
                self._path, timeout=BUSY_SECONDS, isolation_level=None, check_same_thread=False
            )
            try:
                connection.executescript(TUNING)
                self._inode = self._path.stat().st_ino
            except BaseException:
                connection.close()
                raise
            self._connection = connection
        elif self._path.stat().st_ino != self._inode:
            raise Vanished("the file was replaced")
        return self._connection


def _translated(error: sqlite3.Error | OSError) -> StoreError:
    code = getattr(error, "sqlite_errorcode", 0) & 0xFF
    if code in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED):
        return Busy("it is locked")
    if code == sqlite3.SQLITE_NOTADB:
        return Refused("it is not a SQLite database, or is corrupt")
    if code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_CONSTRAINT) or "no such" in str(error):
        return Refused(f"it is corrupt: {error}")
    if code == sqlite3.SQLITE_CANTOPEN:
        return Unavailable(f"{error}; its folder must exist and be writable")
    return Unavailable(str(error))
