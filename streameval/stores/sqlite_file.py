"""One connection to a SQLite file: its transactions, its write-ahead log (WAL) and its errors."""

import os
import sqlite3
import struct
import zlib
from _thread import RLock  # gevent replaces the one in `threading`
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from streameval.errors import StoreError
from streameval.runtime.forks import ForkAware
from streameval.stores.store import Busy, Misconfigured, Refused, Unavailable, Vanished

OLDEST_SQLITE = (3, 24, 0)  # for INSERT ... ON CONFLICT DO UPDATE
BUSY_SECONDS = 0.2
TUNING = """
PRAGMA synchronous = NORMAL;
PRAGMA cache_size = -262144;
PRAGMA wal_autocheckpoint = 0;
"""
MIN_WAL_BYTES, MAX_WAL_BYTES = 4 << 20, 256 << 20


class SqliteFile(ForkAware):
    """No connection crosses a fork: an inherited one, even unused, loses the child's commits."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._lock = RLock()
        self._connection: sqlite3.Connection | None = None
        self._inode = 0
        self._wal_path, self._wal_limit = "", MIN_WAL_BYTES
        self.watch_forks()

    def before_fork(self) -> None:
        self._lock.acquire()
        self.close()

    def after_fork_in_parent(self) -> None:
        self._lock.release()

    def after_fork_in_child(self) -> None:
        self._lock = RLock()
        self.close()

    after_unnoticed_fork = after_fork_in_child

    def close(self) -> None:
        with self._lock:
            if self._connection is not None:
                self._connection.close()
                self._connection = None

    def use_wal(self) -> None:
        if os.access(self._path, os.W_OK):
            with self._connected() as connection:
                connection.execute("PRAGMA journal_mode = WAL").fetchone()

    @contextmanager
    def reading(self) -> Iterator[sqlite3.Connection]:
        with self._connected() as connection, connection:
            connection.execute("BEGIN")
            yield connection

    @contextmanager
    def writing(self) -> Iterator[sqlite3.Connection]:
        with self._connected() as connection:
            with connection:
                connection.execute("BEGIN IMMEDIATE")
                yield connection
            # The write stands whatever happens here, and the next one tries again.
            with suppress(sqlite3.OperationalError, FileNotFoundError):
                if os.stat(self._wal_path).st_size > self._wal_limit:
                    self._copy_wal_back(connection)

    def _copy_wal_back(self, connection: sqlite3.Connection) -> None:
        """What SQLite calls a checkpoint, while nobody can commit.

        Before 3.51.3, a commit that restarts the WAL just as a checkpoint begins can corrupt the
        file (https://sqlite.org/wal.html#walreset). SQLite's automatic checkpoints run without the
        write lock, and its other modes go on without it when it is taken. A connection cannot
        checkpoint within its own transaction, so this takes two.
        """
        with connection, closing(self._connect()) as second:
            connection.execute("BEGIN IMMEDIATE")
            second.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchone()
        self._limit_wal(connection)

    def _limit_wal(self, connection: sqlite3.Connection) -> None:
        """A restarted WAL is cut to this limit, so a larger file means that it is full again.

        Random ids touch pages all over the file. A WAL that is large beside the file saves copying
        each of them back after every commit.
        """
        self._wal_limit = min(max(3 * self._path.stat().st_size, MIN_WAL_BYTES), MAX_WAL_BYTES)
        connection.execute(f"PRAGMA journal_size_limit = {self._wal_limit}").fetchone()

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
            _require_features()
            self._connection = self._connect()
            self._inode = self._path.stat().st_ino
            self._wal_path = f"{self._path.resolve()}-wal"
            self._limit_wal(self._connection)
        elif self._path.stat().st_ino != self._inode:
            raise Vanished("the file was replaced")
        return self._connection

    def _connect(self) -> sqlite3.Connection:
        connection = sqlite3.connect(
            self._path, timeout=BUSY_SECONDS, isolation_level=None, check_same_thread=False
        )
        try:
            connection.executescript(TUNING)
        except BaseException:
            connection.close()
            raise
        return connection


def _require_features() -> None:
    needed = f"SQLite {'.'.join(map(str, OLDEST_SQLITE))} or later, with its JSON functions"
    lacking = Misconfigured(f"it needs {needed}, and this Python has {sqlite3.sqlite_version}")
    if sqlite3.sqlite_version_info < OLDEST_SQLITE:
        raise lacking
    with closing(sqlite3.connect(":memory:")) as connection:
        try:
            connection.execute("SELECT json('0')")
        except sqlite3.OperationalError:
            raise lacking from None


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
