"""A store in one schema of a PostgreSQL database, shared across hosts.

Each write is one transaction under the monitor's lock, in which the writer runs the join.
"""

import json
import secrets
from typing import Any

from streameval.stores import postgres_join
from streameval.stores.format import STORE_VERSION, encode_write, history_of
from streameval.stores.postgres_join import PostgresTable
from streameval.stores.postgres_server import NOT_OURS, PostgresServer, Rows
from streameval.stores.row_join import JoinState, next_deadline, run_join
from streameval.stores.store import (
    ENTRIES_AT_A_TIME,
    GONE,
    READ_BYTES_AT_A_TIME,
    WRITER_MEMORY_SECONDS,
    Glance,
    Holders,
    LastWrite,
    Opened,
    Receipt,
    Refused,
    RolledBack,
    Tail,
    TooNew,
    Vanished,
    Write,
)

CREATION_LOCK = 0  # a monitor's lock is its number
# The rows of `monitors` and `writers` change with each write. They are small, have room beside them
# and keep their indexed values, so the server reuses their space without waiting for a vacuum.
TABLES = f"""
CREATE TABLE streameval.store (id text NOT NULL, version integer NOT NULL);
CREATE TABLE streameval.definitions (
    number integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY, name bytea NOT NULL UNIQUE,
    schema text NOT NULL, service text NOT NULL, holders text NOT NULL DEFAULT '',
    lease text NOT NULL DEFAULT '');
CREATE TABLE streameval.monitors (
    number integer PRIMARY KEY, epoch text NOT NULL, revision integer NOT NULL DEFAULT 0,
    head bigint NOT NULL DEFAULT 0, trimmed bigint NOT NULL DEFAULT 0,
    saved bigint NOT NULL DEFAULT 0, ticket bigint NOT NULL DEFAULT 0,
    sizes text NOT NULL DEFAULT '[0, 0, 0]', firsts bigint[] NOT NULL DEFAULT ARRAY[0, 0, 0],
    heads bytea[] NOT NULL DEFAULT ARRAY[NULL, NULL]::bytea[],
    occupied boolean[] NOT NULL DEFAULT ARRAY[false, false]) WITH (fillfactor = 20);
CREATE TABLE streameval.writers (
    monitor integer, writer text, sequence bigint NOT NULL, seen timestamptz NOT NULL,
    PRIMARY KEY (monitor, writer)) WITH (fillfactor = 50);
CREATE TABLE streameval.log (
    monitor integer, position bigint, mark text NOT NULL, entry bytea NOT NULL,
    PRIMARY KEY (monitor, position));
CREATE TABLE streameval.checkpoints (monitor integer PRIMARY KEY, checkpoint bytea NOT NULL);
ALTER TABLE streameval.log ALTER entry SET STORAGE EXTERNAL;
ALTER TABLE streameval.checkpoints ALTER checkpoint SET STORAGE EXTERNAL;
INSERT INTO streameval.store VALUES (%(id)s, {STORE_VERSION});"""
# Asks the catalogue with the statement's own snapshot, as `to_regclass` may answer from a cache.
LAYOUT = """SELECT count(*) > 0, array_agg(relname::text) FROM pg_namespace AS n
    LEFT JOIN pg_class ON relnamespace = n.oid AND relname !~ '_' WHERE nspname = 'streameval';"""
TABLE_NAMES = {"store", "definitions", "monitors", "writers", "log", "checkpoints"}
FIND = """SELECT number, revision, id, epoch, schema, service,
    to_regclass('streameval.waiting_' || number) IS NOT NULL
    FROM streameval.store, streameval.definitions JOIN streameval.monitors USING (number)
    WHERE name = %(name)s;"""
SEQUENCE = "(SELECT sequence FROM streameval.writers WHERE monitor = %(monitor)s AND writer = {})"
# What every call checks, and then its own columns.
STATE = f"""SELECT version, number, {SEQUENCE.format("%(last_writer)s")}, {{}}
    FROM streameval.store LEFT JOIN streameval.monitors
    ON number = %(monitor)s AND epoch = %(epoch)s AND revision = %(revision)s;"""
HOLDERS = "(SELECT holders FROM streameval.definitions WHERE number = %(monitor)s)"
LEASE = "(SELECT lease FROM streameval.definitions WHERE number = %(monitor)s)"
NOW = "extract(epoch FROM clock_timestamp())::float8"
MARK = "(SELECT mark FROM streameval.log WHERE monitor = %(monitor)s AND position = {})"
LOG = "INSERT INTO streameval.log VALUES (%(monitor)s, %(head)s, %(mark)s, %(entry)s);"
START = "CASE WHEN %(after)s < trimmed THEN saved ELSE %(after)s END"
CHECKPOINT = """CASE WHEN %(after)s < trimmed AND saved > 0 THEN coalesce(
    (SELECT checkpoint FROM streameval.checkpoints WHERE monitor = %(monitor)s), '') END"""
ENTRIES = f"""WITH start AS (
    SELECT {START} AS at FROM streameval.monitors WHERE number = %(monitor)s
), sized AS (
    SELECT *, sum(length(entry)) OVER (ORDER BY position) - length(entry) AS before
    FROM streameval.log WHERE monitor = %(monitor)s
    AND position > (SELECT at FROM start) AND position <= (SELECT at FROM start) + %(count)s
) SELECT position, mark, entry FROM sized WHERE before < %(room)s ORDER BY position;"""
# The last of the trimmed entries stays, for its mark.
SAVE = """DELETE FROM streameval.log WHERE monitor = %(monitor)s AND position < %(trim_to)s
    AND position >= %(trimmed)s;
    DELETE FROM streameval.writers
    WHERE monitor = %(monitor)s AND seen < now() - make_interval(secs => %(memory)s);
    INSERT INTO streameval.checkpoints VALUES (%(monitor)s, %(checkpoint)s)
    ON CONFLICT (monitor) DO UPDATE SET checkpoint = excluded.checkpoint;
    UPDATE streameval.monitors SET saved = %(position)s, trimmed = greatest(trimmed, %(trim_to)s)
    WHERE number = %(monitor)s;"""


class PostgresStore:
    max_write = 16_384

    def __init__(self, url: str) -> None:
        self._server = PostgresServer(url)
        self.description = f"the PostgreSQL store at {self._server.address}"
        self._number, self._epoch, self._revision = 0, "", 0
        self._last_write = LastWrite()

    def max_ids(self, version: int) -> int:
        return self.max_write

    def close(self) -> None:
        self._server.close()

    def monitors(self) -> dict[str, str]:
        with self._server.session():
            if not self._exists():
                return {}
            (rows,) = self._server.run("SELECT name, schema FROM streameval.definitions")
        return {name.decode(errors="replace"): schema for name, schema in rows}

    def open(self, name: str, schema: str | None, service: str = "") -> Opened:
        values = {"name": name.encode()}  # as bytes, it suits a database of any encoding
        with self._server.session():
            found = self._server.run(FIND, values)[0] if self._exists() else []
            if not found:
                if schema is None:
                    raise Vanished(GONE)
                found = self._create(values | {"schema": schema, "service": service})
        self._number, self._revision, *fields, has_table = found[0]
        if not has_table:
            raise Refused(f"it is corrupt: the table waiting_{self._number} is missing")
        opened = Opened(*fields)
        if history_of(opened.epoch) != history_of(self._epoch):
            self._last_write = LastWrite()
        self._epoch = opened.epoch
        return opened

    def holders(self) -> Holders:
        with self._server.session():
            state = self._server.run(STATE.format(f"{HOLDERS}, {NOW}"), self._values())[0]
        return Holders(*self._checked(state))

    def hold(self, expected: str, holders: str, service: str = "") -> bool:
        with self._server.session():
            if self._begin(HOLDERS) != [expected]:
                return False
            self._commit(
                """UPDATE streameval.definitions SET holders = %(holders)s,
                service = coalesce(nullif(%(service)s, ''), service) WHERE number = %(monitor)s;
                UPDATE streameval.monitors SET revision = revision + 1
                WHERE number = %(monitor)s AND %(service)s <> '';""",
                holders=holders,
                service=service,
            )
        return True

    def glance(self) -> Glance:
        query = STATE.format(f"{LEASE}, head, heads, occupied, {NOW}")
        with self._server.session():
            state = self._server.run(query, self._values())[0]
            lease, head, heads, occupied, now = self._checked(state)
            return Glance(lease, head, next_deadline(heads, occupied), now)

    def set_lease(self, expected: str, lease: str) -> bool:
        with self._server.session():
            if self._begin(LEASE) != [expected]:
                return False
            update = "UPDATE streameval.definitions SET lease = %(lease)s"
            self._commit(f"{update} WHERE number = %(monitor)s;", lease=lease)
        return True

    def upgrade(self, schema: str, epoch: str, entry: bytes) -> None:
        with self._server.session():
            (head,) = self._begin("head")
            self._commit(
                f"""{LOG} UPDATE streameval.definitions SET schema = %(schema)s
                WHERE number = %(monitor)s;
                UPDATE streameval.monitors SET epoch = %(new_epoch)s, head = %(head)s
                WHERE number = %(monitor)s;""",
                schema=schema,
                new_epoch=epoch,
                **_log_row(head + 1, entry),
            )

    def append(self, write: Write) -> Receipt:
        with self._server.session():
            receipt = self._append(write)
        self._last_write = LastWrite.of(write)
        return receipt

    def _append(self, write: Write) -> Receipt:
        encoded, sent = encode_write(write), SEQUENCE.format("%(writer)s")
        table = PostgresTable(self._server, self._number, write, encoded)
        state, ((found,),) = self._server.lock(
            self._number,
            STATE.format(f"{sent}, head, ticket, sizes, firsts, heads, occupied") + table.lookup(),
            self._values(writer=write.writer, keys=encoded.keys),
        )
        last_sent, head, ticket, sizes, firsts, heads, occupied = self._checked(state)
        if (last_sent or 0) >= write.sequence:
            return Receipt(head)
        table.take(found, firsts)
        due = next_deadline(heads, occupied)
        joined = run_join(table, JoinState(ticket, json.loads(sizes), due), write, encoded)
        changing, values = (
            table.changing(joined.changes, joined.ticket) if joined.changes else ("", {})
        )
        self._commit(
            f"""{changing} {LOG}
            INSERT INTO streameval.writers VALUES (%(monitor)s, %(writer)s, %(sequence)s, now())
            ON CONFLICT (monitor, writer) DO UPDATE SET sequence = excluded.sequence, seen = now();
            UPDATE streameval.monitors SET head = %(head)s, ticket = %(ticket)s, sizes = %(sizes)s,
            occupied = %(occupied)s WHERE number = %(monitor)s;""",
            writer=write.writer,
            sequence=write.sequence,
            ticket=joined.ticket,
            sizes=json.dumps(joined.sizes),
            occupied=joined.occupied or occupied,
            **_log_row(head + 1, joined.entry),
            **values,
        )
        return Receipt(head + 1)

    def read(self, after: int) -> Tail:
        columns = f"head, saved, heads, occupied, {START}, {MARK.format(START)}, {NOW}"
        query = STATE.format(f"{columns}, {CHECKPOINT}") + ENTRIES
        with self._server.session():
            state, rows = self._server.run(
                f"BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; {query} COMMIT",
                self._values(after=after, count=ENTRIES_AT_A_TIME, room=READ_BYTES_AT_A_TIME),
            )
            head, saved, heads, occupied, start, mark, now, checkpoint = self._checked(state)
            due = next_deadline(heads, occupied)
        rows = [row for position, row in enumerate(rows, start + 1) if row[0] == position]
        marks = mark or "", rows[-1][1] if rows else mark or ""
        return Tail(head, saved, checkpoint, [row[2] for row in rows], due, *marks, now)

    def save(self, checkpoint: bytes, position: int, mark: str, trim_to: int) -> None:
        with self._server.session():
            head, trimmed, saved, stored_mark = self._begin(
                f"head, trimmed, saved, {MARK.format(int(position))}"
            )
            if saved < position <= head and stored_mark == mark:
                self._commit(
                    SAVE,
                    checkpoint=checkpoint,
                    position=position,
                    trimmed=trimmed,
                    trim_to=trim_to,
                    memory=WRITER_MEMORY_SECONDS,
                )

    def _exists(self) -> bool:
        """Whether there is a store here. Refuses one that is not ours, or of another format."""
        tables = self._server.run(LAYOUT)[0][0][1] or ()
        if "store" not in tables:
            return False
        (rows,) = self._server.run("SELECT id, version FROM streameval.store")
        if len(rows) != 1:
            raise Refused(NOT_OURS)
        _check_version(rows[0][1])
        if missing := TABLE_NAMES.difference(tables):
            raise Refused(f"it is corrupt: the table {min(missing)} is missing")
        return True

    def _create(self, values: dict[str, Any]) -> Rows:
        server = self._server
        has_schema, tables = server.lock(CREATION_LOCK, LAYOUT, {})[0][0]
        if not has_schema:  # IF NOT EXISTS would ask for the right to create it in any case
            server.run("CREATE SCHEMA streameval")
        if "store" not in (tables or ()):
            server.run(TABLES, {"id": secrets.token_hex(6)})
        if not server.run(FIND, values)[0]:
            (((number,),),) = server.run(
                """WITH made AS (INSERT INTO streameval.definitions (name, schema, service)
                VALUES (%(name)s, %(schema)s, %(service)s) RETURNING number)
                INSERT INTO streameval.monitors (number, epoch) SELECT number, %(epoch)s FROM made
                RETURNING number""",
                values | {"epoch": secrets.token_hex(8)},
            )
            server.run(postgres_join.TABLE.format(number=number))
        return server.run(f"{FIND} COMMIT", values)[0]

    def _begin(self, columns: str) -> list[Any]:
        """Take the monitor's lock, and read some of its state."""
        state = self._server.lock(self._number, STATE.format(columns), self._values())[0]
        return self._checked(state)

    def _commit(self, statements: str, **values: object) -> None:
        self._server.run(f"{statements} COMMIT", self._values(**values))

    def _values(self, **more: object) -> dict[str, object]:
        known = {"monitor": self._number, "epoch": self._epoch, "revision": self._revision}
        return {"last_writer": self._last_write.expected()[0], **known, **more}

    def _checked(self, state: Rows) -> list[Any]:
        """The columns that `STATE` was given, if the monitor is still as it was opened."""
        if not state:
            raise Vanished(GONE)
        version, number, kept_sequence, *values = state[0]
        _check_version(version)
        if number is None:
            raise Vanished(GONE)
        if (kept_sequence or 0) < self._last_write.expected()[1]:
            self._last_write = LastWrite()
            raise RolledBack
        return values


def _check_version(version: int) -> None:
    if version != STORE_VERSION:
        raise TooNew(version, STORE_VERSION)


def _log_row(position: int, entry: bytes) -> dict[str, object]:
    return {"head": position, "mark": secrets.token_hex(8), "entry": entry}
