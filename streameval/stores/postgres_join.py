"""The ids that wait in PostgreSQL: one table for each monitor, with the rows that SQLite has."""

import struct
from collections.abc import Sequence

from streameval.join.entries import Entry
from streameval.stores.format import KEY_BYTES, SQLITE_ENTRY, TICKET_BITS, EncodedWrite
from streameval.stores.postgres_server import PostgresServer
from streameval.stores.row_join import EXPIRING_QUEUES, Stretch, entries_of
from streameval.stores.sqlite_rows import Changes
from streameval.stores.store import Write

TABLE = """CREATE TABLE streameval.waiting_{number} (
    place bigint PRIMARY KEY, key bytea NOT NULL UNIQUE, entry bytea NOT NULL
) WITH (autovacuum_vacuum_scale_factor = 0.1);"""
# As bytes, deadlines before 1970 sort last.
IS_DUE = r"(substr(entry, 1, 8) <= %(now)s OR entry >= decode('80', 'hex'))"


class PostgresTable:
    """The table as one write sees it. `take` comes first, with what `lookup` gave."""

    def __init__(
        self, server: PostgresServer, number: int, write: Write, encoded: EncodedWrite
    ) -> None:
        self._server, self._name = server, f"streameval.waiting_{number:d}"
        self._version, self._ids = write.version, len(encoded.keys) // KEY_BYTES
        self._now = {"now": struct.pack(">d", write.now)}
        self._found: str | None = None
        self._firsts = [0, 0, 0]

    def lookup(self) -> str:
        """A query for the rows of the ids in `keys`. It goes with the lock, to save a trip."""
        each_key = f"""SELECT substr(%(keys)s, at, {KEY_BYTES})
            FROM generate_series(1, {self._ids * KEY_BYTES}, {KEY_BYTES}) AS at"""
        return self._as_text(f"SELECT * FROM {self._name} WHERE key = ANY (ARRAY({each_key}))")

    def take(self, found: str | None, firsts: list[int]) -> None:
        """`firsts` has each queue's first place. Before it lie dead rows, until a vacuum."""
        self._found, self._firsts = found, firsts

    def fetch(self, stretches: Sequence[Stretch]) -> tuple[list[Entry], list[Entry]]:
        return self._entries(stretches), entries_of(self._found, self._version)

    def stretch(self, stretch: Stretch) -> list[Entry]:
        return self._entries([stretch])

    def changing(self, changes: Changes, next_ticket: int) -> tuple[str, dict[str, object]]:
        """Statements that make the changes, and note each queue's first row in `monitors`."""
        oldest = [self._oldest(Stretch(queue, 1)) for queue in range(3)]
        firsts = [
            f"coalesce((SELECT place FROM ({rows}) AS r), {queue << TICKET_BITS | next_ticket})"
            for queue, rows in enumerate(oldest)
        ]
        heads = [f"(SELECT entry FROM ({oldest[queue]}) AS r)" for queue in EXPIRING_QUEUES]
        statements = f"""DELETE FROM {self._name} WHERE place = ANY (%(vacated)s::bigint[]);
            INSERT INTO {self._name}
            SELECT place, substr(whole, 1, {KEY_BYTES}), substr(whole, {KEY_BYTES + 1}) FROM (
                SELECT place, decode(hex, 'hex') AS whole
                FROM unnest(%(taken)s::bigint[], string_to_array(%(rows)s, ',')) AS r (place, hex)
                OFFSET 0) AS decoded;
            UPDATE streameval.monitors
            SET firsts = ARRAY[{", ".join(firsts)}], heads = ARRAY[{", ".join(heads)}]
            WHERE number = %(monitor)s;"""
        return statements, {
            "vacated": _array(changes.vacated),
            "taken": _array(changes.taken),
            "rows": ",".join(map(bytes.hex, changes.rows)),
        }

    def _entries(self, stretches: Sequence[Stretch]) -> list[Entry]:
        if not stretches:
            return []
        rows = " UNION ALL ".join(f"({self._rows(each)})" for each in stretches)
        return entries_of(self._server.run(self._as_text(rows), self._now)[0][0][0], self._version)

    def _rows(self, stretch: Stretch) -> str:
        oldest = self._oldest(stretch)
        if not stretch.only_due:
            return oldest
        # Entries expire in order, so past some that are not due there is no need to look.
        stop = f"SELECT place FROM ({oldest}) AS r WHERE NOT {IS_DUE} OFFSET {self._ids} LIMIT 1"
        bounded = self._oldest(stretch, f"coalesce(({stop}), {stretch.places[1]})")
        return f"SELECT * FROM ({bounded}) AS r WHERE {IS_DUE}"

    def _oldest(self, stretch: Stretch, last: str = "") -> str:
        first = max(stretch.places[0], self._firsts[stretch.queue])
        return f"""SELECT * FROM {self._name}
            WHERE place BETWEEN {first:d} AND {last or stretch.places[1]}
            ORDER BY place LIMIT {stretch.size:d}"""

    def _as_text(self, rows: str) -> str:
        """A query for the rows of another as one value, for `entries_of`."""
        size = SQLITE_ENTRY.size
        fixed = f"string_agg(int8send(place) || key || substr(entry, 1, {size}), '')"
        details = f"',' || string_agg(encode(substr(entry, {size + 1}), 'hex'), ',')"
        more = "''" if self._version == 1 else details
        return f"SELECT encode({fixed}, 'hex') || {more} FROM ({rows}) AS chosen;"


def _array(numbers: list[int]) -> str:
    return f"{{{','.join(map(str, numbers))}}}"
