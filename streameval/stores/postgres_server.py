"""One connection to a PostgreSQL server: its URL, its transactions and its errors.

Values are bound in the client, so that each step is one message, however many statements it has.
Nothing outlives a transaction, such as a prepared statement or a setting, so a pooler may hand the
connection on after each.
"""

import re
import struct
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

import psycopg
from psycopg import errors
from psycopg.conninfo import conninfo_to_dict
from psycopg.pq import TransactionStatus

from streameval.errors import StoreError
from streameval.stores.store import GONE, Busy, Misconfigured, Refused, Unavailable, Vanished

Rows = list[tuple[Any, ...]]

LOCK_MILLISECONDS = 900
FROZEN_MILLISECONDS = 5000  # after which the server ends a session that holds the lock
LOCK_SPACE = int.from_bytes(b"SEVL", "big")
NOT_OURS = "its schema streameval holds other tables, so it is not a streameval store"
# The URL's own options come first. These make a dead network an error within seconds.
DEFAULTS = {
    "connect_timeout": 2,
    "keepalives_idle": 5,
    "keepalives_interval": 1,
    "keepalives_count": 5,
    "tcp_user_timeout": 10_000,
    "target_session_attrs": "read-write",
    "fallback_application_name": "streameval",
}
# A frozen client is either silent or not reading its reply, and each has a timeout. The tables are
# queues, whose statistics are never current, so the planner is left only the indexes.
BEGIN_WRITE = """BEGIN ISOLATION LEVEL READ COMMITTED;
    SET LOCAL idle_in_transaction_session_timeout = {frozen}; SET LOCAL tcp_user_timeout = {frozen};
    SET LOCAL lock_timeout = {patience};
    SET LOCAL enable_seqscan = off; SET LOCAL enable_bitmapscan = off; SET LOCAL jit = off;
    SELECT pg_advisory_xact_lock({space}, {number});"""
# A failure to connect has no code. A pattern in its message, and what then has to change.
MISCONFIGURATIONS = {
    'authentication failed|no password supplied|role ".*" does not exist': (
        "the user or the password is wrong"
    ),
    'database ".*" does not exist|no such database': "the database in its URL does not exist",
    "pg_hba.conf|permission denied for": "its user lacks a permission that docs/stores.md lists",
    "certificate": "its certificate is not trusted, so set sslrootcert in the URL",
    "invalid .*value": "its URL has an option with a wrong value",
    "invalid response|expected authentication request": (
        "what answers at that address is not PostgreSQL"
    ),
}


class PostgresServer:
    """psycopg leaves a connection alone in a forked child, which makes one of its own."""

    def __init__(self, url: str) -> None:
        self._options: dict[str, Any] = DEFAULTS | _options(url) | {"client_encoding": "UTF8"}
        host, port = self._options.get("host", "localhost"), self._options.get("port", 5432)
        self.address = f"{host}:{port}/{self._options.get('dbname', '')}".rstrip("/")
        self._connection: psycopg.Connection[Any] | None = None

    def close(self) -> None:
        if self._connection is not None:
            self._connection.close()
            self._connection = None

    def run(self, statements: str, values: Mapping[str, object] | None = None) -> list[Rows]:
        """The rows of each statement that has any to give. Call it within `session`."""
        if self._connection is None:
            self._connection = psycopg.connect(autocommit=True, **self._options)
        with psycopg.ClientCursor(self._connection) as cursor:
            cursor.execute(statements, values)
            results = []
            while True:
                if cursor.pgresult is not None and cursor.pgresult.nfields:
                    results.append(cursor.fetchall())
                if not cursor.nextset():
                    return results

    def lock(self, number: int, statements: str, values: Mapping[str, object]) -> list[Rows]:
        """Begin a write, in turn with all others that give this number, and `run`."""
        begin = BEGIN_WRITE.format(
            frozen=FROZEN_MILLISECONDS, patience=LOCK_MILLISECONDS, space=LOCK_SPACE, number=number
        )
        return self.run(begin + statements, values)[1:]

    @contextmanager
    def session(self) -> Iterator[None]:
        """Turns errors into the store's, and rolls back whatever was not committed."""
        try:
            yield
        except psycopg.Error as error:
            raise _translated(error) from None
        except (ValueError, struct.error) as error:
            raise Refused(f"it is corrupt: {error}") from None
        finally:
            self._roll_back()

    def _roll_back(self) -> None:
        connection = self._connection
        if connection is not None and connection.info.transaction_status != TransactionStatus.IDLE:
            try:
                connection.rollback()
            except psycopg.Error:
                self.close()


def _options(url: str) -> dict[str, Any]:
    # An unescaped "/", "?" or "@" in a password would turn part of it into the address.
    if not re.search("[/?@].*@", url.partition("://")[2]):
        with suppress(psycopg.Error, UnicodeError):  # their messages may quote the password
            return dict(conninfo_to_dict(url))
    raise ValueError(
        "the PostgreSQL URL is malformed, or has an option that libpq does not know; expected "
        "postgresql://USER:PASSWORD@HOST:PORT/DB, with any of /?@% in the password or the "
        "options percent-encoded"
    )


def _translated(error: psycopg.Error) -> StoreError:
    message = error.diag.message_primary or " ".join(str(error).split())
    match error:
        case errors.LockNotAvailable():
            return Busy("it is locked")
        case errors.UndefinedTable() | errors.InvalidSchemaName():
            return Vanished(GONE)
        case errors.UndefinedColumn() | errors.DuplicateTable() | errors.WrongObjectType():
            return Refused(NOT_OURS)
        case errors.DataCorrupted() | errors.IndexCorrupted() | errors.IntegrityError():
            return Refused(f"it is corrupt: {message}")
        case errors.UndefinedObject():
            return Misconfigured(f"it needs PostgreSQL 12 or later ({message})")
    for pattern, cause in MISCONFIGURATIONS.items():
        if re.search(pattern, message):
            return Misconfigured(f"{cause} ({message})")
    return Unavailable(message)
