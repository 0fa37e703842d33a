"""A store in one SQLite file, shared by the processes of one host."""

import json
import os
import secrets
import sqlite3
import time
import zlib
from pathlib import Path
from typing import Any

from streameval.stores import sqlite_join
from streameval.stores.format import STORE_VERSION, encode_write, history_of
from streameval.stores.row_join import JoinState
from streameval.stores.sqlite_file import SqliteFile
from streameval.stores.store import (
    ENTRIES_AT_A_TIME,
    GONE,
    WRITER_MEMORY_SECONDS,
    Glance,
    Holders,
    LastWrite,
    NoFile,
    Opened,
    Receipt,
    Refused,
    RolledBack,
    Tail,
    TooNew,
    Vanished,
    Write,
)

APPLICATION_ID = int.from_bytes(b"SEVL", "big")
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
# A file from before 0.3.0 gains these when they are first needed.
LEASES = "CREATE TABLE IF NOT EXISTS leases (monitor INTEGER PRIMARY KEY, lease TEXT NOT NULL)"
HAS_LEASES = "SELECT count(*) FROM sqlite_master WHERE name = 'leases'"
SERVICES = """CREATE TABLE IF NOT EXISTS services (
    monitor INTEGER PRIMARY KEY, revision INTEGER NOT NULL DEFAULT 0,
    holders TEXT NOT NULL DEFAULT '', service TEXT NOT NULL DEFAULT '')"""
HAS_SERVICES = "SELECT count(*) FROM sqlite_master WHERE name = 'services'"
REVISION = "SELECT revision FROM services WHERE monitor = number"
# An entry starts with a nonce, and zlib ends it with a checksum.
MARK_AT = """SELECT hex(substr(entry, 1, 160)) || hex(substr(entry, -16)) FROM log
    WHERE monitor = :monitor AND position = {}"""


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


class SqliteStore:
    max_write = 80_000

    def __init__(self, path: Path) -> None:
        self.description = f"the SQLite store {path}"
        self._path = path
        self._file = SqliteFile(path)
        self._number, self._epoch = 0, ""
        self._has_services, self._revision = False, 0
        self._last_write = LastWrite()

    def max_ids(self, version: int) -> int:
        return self.max_write

    def close(self) -> None:
        self._file.close()

    def monitors(self) -> dict[str, str]:
        if not self._path.exists():
            raise NoFile("the file does not exist")
        with self._file.reading() as connection:
            if not self._is_ours(connection):
                return {}
            return dict(connection.execute("SELECT name, schema FROM monitors"))

    def open(self, name: str, schema: str | None, service: str = "") -> Opened:
        if schema is None and name not in self.monitors():
            raise Vanished(GONE)
        with self._file.reading() as connection:
            found = self._find(connection, name) if self._is_ours(connection) else None
            if self._path.stat().st_size <= MAX_CHECKED_BYTES:
                (verdict,) = connection.execute("PRAGMA quick_check(1)").fetchone()
                if verdict != "ok":
                    raise Refused(f"it is corrupt: {' '.join(verdict.split())}")
        if found is None and schema is None:
            raise Vanished(GONE)
        self._file.use_wal()  # a copy made by VACUUM INTO or from a dump is not in that mode
        if found is None:
            with self._file.writing() as connection:
                found = self._create(connection, name, schema or "", service)
        self._number, store_id, epoch, stored_schema, self._revision, service = found
        if history_of(epoch) != history_of(self._epoch):
            self._last_write = LastWrite()
        self._epoch = epoch
        return Opened(store_id, epoch, stored_schema, service)

    def holders(self) -> Holders:
        with self._file.reading() as connection:
            return Holders(self._holders(connection), time.time())

    def hold(self, expected: str, holders: str, service: str = "") -> bool:
        with self._file.writing() as connection:
            if self._holders(connection) != expected:
                return False
            if not self._has_services:
                connection.execute(SERVICES)
            connection.execute(
                """INSERT INTO services VALUES (:monitor, :service != '', :holders, :service)
                ON CONFLICT (monitor) DO UPDATE SET holders = :holders,
                revision = revision + (:service != ''),
                service = coalesce(nullif(:service, ''), service)""",
                {"monitor": self._number, "holders": holders, "service": service},
            )
        return True

    def _holders(self, connection: sqlite3.Connection) -> str:
        query = "SELECT holders FROM services WHERE monitor = number"
        return (
            self._state(connection, f"head, ({query if self._has_services else 'NULL'})")[1] or ""
        )

    def glance(self) -> Glance:
        with self._file.reading() as connection:
            return self._glance(connection)

    def set_lease(self, expected: str, lease: str) -> bool:
        with self._file.writing() as connection:
            if self._glance(connection).lease != expected:
                return False
            connection.execute(LEASES)
            connection.execute("REPLACE INTO leases VALUES (?, ?)", (self._number, lease))
        return True

    def _glance(self, connection: sqlite3.Connection) -> Glance:
        head, due, has_leases = self._state(connection, f"head, due, ({HAS_LEASES})")
        query = "SELECT lease FROM leases WHERE monitor = ?"
        row = has_leases and connection.execute(query, (self._number,)).fetchone()
        return Glance(row[0] if row else "", head, due)

    def upgrade(self, schema: str, epoch: str, entry: bytes) -> None:
        with self._file.writing() as connection:
            (head,) = self._state(connection, "head")
            self._log(connection, head + 1, entry)
            connection.execute(
                "UPDATE monitors SET schema = ?, epoch = ?, head = ? WHERE number = ?",
                (schema, epoch, head + 1, self._number),
            )

    def append(self, write: Write) -> Receipt:
        receipt = self._append(write)
        self._last_write = LastWrite.of(write)
        return receipt

    def _append(self, write: Write) -> Receipt:
        encoded = encode_write(write)
        with self._file.writing() as connection:
            head, ticket, sizes, due = self._state(connection, "head, ticket, sizes, due")
            is_new = connection.execute(
                """INSERT INTO writers VALUES (?, ?, ?, ?) ON CONFLICT (monitor, writer)
                DO UPDATE SET sequence = excluded.sequence, seen = excluded.seen
                WHERE sequence < excluded.sequence""",
                (self._number, write.writer, write.sequence, time.time()),
            ).rowcount
            if not is_new:
                return Receipt(head)
            state = JoinState(ticket, json.loads(sizes), due)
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
        with self._file.reading() as connection:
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
            marks = self._marks(connection, after, after + len(entries))
        return Tail(head, saved, checkpoint, entries, due, *marks)

    def _marks(self, connection: sqlite3.Connection, first: int, last: int) -> tuple[str, str]:
        query = f"SELECT ({MARK_AT.format(':first')}), ({MARK_AT.format(':last')})"
        values = {"monitor": self._number, "first": first, "last": last}
        marks = connection.execute(query, values).fetchone()
        return marks[0] or "", marks[1] or ""

    def save(self, checkpoint: bytes, position: int, mark: str, trim_to: int) -> None:
        with self._file.writing() as connection:
            head, saved = self._state(connection, "head, checkpoint_position")
            if not saved < position <= head or self._marks(connection, 0, position)[1] != mark:
                return
            values = {
                "monitor": self._number,
                "checkpoint": checkpoint,
                "position": position,
                "trim_to": trim_to,
                "stale": time.time() - WRITER_MEMORY_SECONDS,
            }
            for statement in (
                # The last of the trimmed entries stays, for its mark.
                "DELETE FROM log WHERE monitor = :monitor AND position < :trim_to",
                "DELETE FROM writers WHERE monitor = :monitor AND seen < :stale",
                "REPLACE INTO checkpoints VALUES (:monitor, :checkpoint)",
                """UPDATE monitors SET checkpoint_position = :position,
                trimmed = max(trimmed, :trim_to) WHERE number = :monitor""",
            ):
                connection.execute(statement, values)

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
        found, service = connection.execute(query, (name,)).fetchone(), None
        (self._has_services,) = connection.execute(HAS_SERVICES).fetchone()
        if found and self._has_services:
            query = "SELECT revision, service FROM services WHERE monitor = ?"
            service = connection.execute(query, found[:1]).fetchone()
        return found and (*found, *(service or (0, "")))

    def _create(self, connection: sqlite3.Connection, name: str, schema: str, service: str) -> Any:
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
            connection.execute(SERVICES)
            connection.execute("REPLACE INTO services VALUES (?, 0, '', ?)", (number, service))
        return self._find(connection, name)

    def _state(self, connection: sqlite3.Connection, columns: str) -> Any:
        writer, sequence = self._last_write.expected()
        # Without the table, its coming is the change to look out for.
        version, kept_sequence, revision, *values = connection.execute(
            f"""SELECT user_version, sequence, ({REVISION if self._has_services else HAS_SERVICES}),
            {columns} FROM pragma_user_version
            LEFT JOIN monitors ON number = ? AND epoch = ?
            LEFT JOIN writers ON monitor = number AND writer = ?""",
            (self._number, self._epoch, writer),
        ).fetchone()
        if version != STORE_VERSION:
            raise TooNew(version, STORE_VERSION)
        if values[0] is None or (revision or 0) != self._revision:
            raise Vanished(GONE)
        if (kept_sequence or 0) < sequence:
            self._last_write = LastWrite()
            raise RolledBack
        return values
