"""Every byte layout, version and upgrade of what a store holds. docs/stores.md describes them.

A store has a version, for its tables or keys, and so has each monitor in it, for its data.
"""

from __future__ import annotations

import json
import re
import struct
import zlib
from collections.abc import Sequence
from hashlib import blake2b
from typing import Any, NamedTuple

from streameval import codes
from streameval.event import Event, SliceKey, new_event
from streameval.join.entries import Entry
from streameval.stores.store import EXPIRED_AT_A_TIME, TooNew, Write

STORE_VERSION = 1
NEWEST_VERSION = 2  # of a monitor's data
KEY_BYTES = 16


class Layout(struct.Struct):
    """A record of named fields, each with a type code of `struct`."""

    def __init__(self, order: str, **fields: str) -> None:
        super().__init__(order + "".join(fields.values()))
        self.order, self.fields = order, fields

    def offset(self, name: str) -> int:
        before = list(self.fields.values())[: list(self.fields).index(name)]
        return struct.calcsize(self.order + "".join(before))

    def slot(self, name: str) -> int:
        """A field's index when the record is viewed as an array of that field's type."""
        return self.offset(name) // struct.calcsize(self.order + self.fields[name])

    def for_lua(self, **replaced: str) -> str:
        """The same layout in the words of Lua's `struct` library, quoted."""
        words = {"I": "I4", "i": "i4", "q": "i8"}
        types = [words.get(each, each) for each in (self.fields | replaced).values()]
        return repr(self.order + re.sub(r"(\d+)s", r"c\1", " ".join(types)))


# An event, on its way to the join and in the log. A MATCH has its delay as the last field, and
# every other kind the time when it was recorded.
EVENT = Layout(
    "<",
    kind="h",
    truth="h",
    predicted="h",
    group="h",
    score="q",
    slice="q",
    time="d",
    recorded_or_delay="d",
)
JOIN_COUNTS = Layout("<", **{f"count_{index}": "i" for index in range(codes.JOIN_COUNTS)})
LENGTH = Layout("<", length="I")

# An id that waits in SQLite. Big-endian with the deadline first, so SQL can compare it as bytes.
SQLITE_ENTRY = Layout(
    ">",
    deadline="d",
    time="d",
    timeout="d",
    slice="q",
    truth="h",
    predicted="h",
    score="h",
    state="B",
)
SQLITE_ROW = Layout(">", key=f"{KEY_BYTES}s", **SQLITE_ENTRY.fields)
SQLITE_PLACED_ROW = Layout(">", place="q", **SQLITE_ROW.fields)
# A row's place is its queue's number above a ticket that only rises. Predictions come last, as
# appending to the end of a table is the cheapest.
MATCHED_QUEUE, LABEL_QUEUE, PREDICTION_QUEUE = range(3)
TICKET_BITS = 56

# An id that waits in Redis, its element in a queue, and what is kept of each writer.
REDIS_ENTRY = Layout(
    "<",
    state="B",
    ticket="I",
    deadline="d",
    time="d",
    timeout="d",
    truth="h",
    predicted="h",
    score="h",
    slice="q",
)
REDIS_ELEMENT = Layout("<", key=f"{KEY_BYTES}s", ticket="I")
REDIS_WRITER = Layout("<", sequence="d", seen="d")


def lua_definitions() -> str:
    """The layouts and codes as Lua's local variables. Its offsets and indexes count from 1."""
    named_codes = "NONE PREDICTION LABEL MATCH OUTCOME UNLABELLED HELD EARLY DONE"
    results = "MATCHED DUPLICATE EXPIRED EVICTED PENDING JOIN_COUNTS"
    definitions = {
        **{name: getattr(codes, name) for name in f"{named_codes} {results}".split()},
        "PREDICTIONS": codes.PREDICTIONS + 1,
        "LABELS": codes.LABELS + 1,
        "STORE_VERSION": repr(str(STORE_VERSION)),
        "KEY_BYTES": KEY_BYTES,
        "EVENT_BYTES": EVENT.size,
        # Lua's numbers are doubles: it reads only a score's cell, and keeps a slice as bytes.
        "EVENT_IN": EVENT.for_lua(score="hxxxxxx", slice="8s"),
        "EVENT_OUT": EVENT.for_lua(slice="8s"),
        "COUNTS": JOIN_COUNTS.for_lua(),
        "ENTRY": REDIS_ENTRY.for_lua(slice="8s"),
        "ENTRY_START": repr("<B I4"),
        "ENTRY_DEADLINE": REDIS_ENTRY.offset("deadline") + 1,
        "ELEMENT": REDIS_ELEMENT.for_lua(),
        "ELEMENT_TICKET": REDIS_ELEMENT.offset("ticket") + 1,
        "WRITER": REDIS_WRITER.for_lua(),
    }
    return "".join(f"local {name} = {value}\n" for name, value in definitions.items())


# Versions and upgrades


class StoredSchema(NamedTuple):
    version: int
    fields: dict[str, Any]


def encode_schema(fields: dict[str, Any], version: int) -> str:
    if version == 1:
        return json.dumps(fields)
    # A release that knows only version 1 compares these classes with its own, and so refuses
    # the monitor in these words. It must find them readable, or it would refuse the whole store.
    notice = [f"format version {version}", "which needs a newer streameval"]
    for_version_1 = {"classes": notice, "names": notice, "positive": 0, "by": []}
    return json.dumps({"version": version, "schema": fields, **for_version_1})


def decode_schema(text: str) -> StoredSchema:
    fields = json.loads(text)
    version = _version_of(fields)
    return StoredSchema(version, fields if version == 1 else fields["schema"])


def version_needed(events: list[Event], command: dict[str, Any] | None) -> int:
    """The oldest version that can hold a write."""
    return int(command.get("version", 1)) if command else 1


def upgraded_epoch(epoch: str, version: int) -> str:
    """Every write checks the epoch, so a new one stops the workers that read the old version."""
    return f"{history_of(epoch)}.{version}"


def history_of(epoch: str) -> str:
    """What the epochs of one monitor share through its upgrades."""
    return epoch.partition(".")[0]


def upgrade_entry(version: int) -> bytes:
    """The log entry that an upgrade appends. A reader of version 1 cannot get past it."""
    command = {"do": f"upgrade to format version {version}"}
    notes = {"version": version, "upgrade": True, "max_slices": 0, "command": command}
    return encode_entry(_framed(json.dumps(notes)), [0] * codes.JOIN_COUNTS, b"")


def _version_of(fields: Any) -> int:
    version = fields["version"] if "version" in fields else 1  # noqa: SIM401
    if version > NEWEST_VERSION:
        raise TooNew(version, NEWEST_VERSION, "the monitor's data")
    return int(version)


# Events and ids

_KIND, _TRUTH, _PREDICTED = EVENT.slot("kind"), EVENT.slot("truth"), EVENT.slot("predicted")
_GROUP, _SCORE, _SLICE = EVENT.slot("group"), EVENT.slot("score"), EVENT.slot("slice")
_TIME, _RECORDED_OR_DELAY = EVENT.slot("time"), EVENT.slot("recorded_or_delay")
_BLANK_HASHER = blake2b(digest_size=KEY_BYTES)


def pack_events(events: list[Event]) -> bytes:
    rows = bytearray(len(events) * EVENT.size)
    shorts, longs, doubles = _views(rows)
    at, width = 0, EVENT.size // 8
    for event in events:
        shorts[4 * at + _KIND] = event.kind
        shorts[4 * at + _TRUTH] = event.truth
        shorts[4 * at + _PREDICTED] = event.predicted
        shorts[4 * at + _GROUP] = event.group
        longs[at + _SCORE] = event.score
        if event.slice is not None:
            longs[at + _SLICE] = event.slice.id
        doubles[at + _TIME] = event.time
        is_match = event.kind == codes.MATCH
        doubles[at + _RECORDED_OR_DELAY] = event.delay if is_match else event.recorded_at
        at += width
    return bytes(rows)


def unpack_events(rows: bytes, classes: int, slices: dict[int, SliceKey]) -> list[Event]:
    """Refuses rows that a sink could not trust. `slices` gains those that it lacks."""
    if len(rows) % EVENT.size:
        raise ValueError("its events are cut short")
    shorts, longs, doubles = _views(bytearray(rows))
    events: list[Event] = []
    at, width = 0, EVENT.size // 8
    while at < len(longs):
        time = doubles[at + _TIME]
        event = new_event(shorts[4 * at + _KIND], time, doubles[at + _RECORDED_OR_DELAY])
        if event.kind == codes.MATCH:
            event.delay, event.recorded_at = event.recorded_at, time
        event.truth = shorts[4 * at + _TRUTH]
        event.predicted = shorts[4 * at + _PREDICTED]
        event.group = shorts[4 * at + _GROUP]
        event.score = longs[at + _SCORE]
        if longs[at + _SLICE] != codes.WHOLE:
            event.slice = _slice_key(slices, longs[at + _SLICE])
        events.append(event)
        at += width
    check_events(events, classes)
    return events


def check_events(events: list[Event], classes: int) -> None:
    for event in events:
        if event.group < 0 or not event.is_in_range(classes):
            raise ValueError(f"event {events.index(event)} is out of range")


def _views(rows: bytearray) -> tuple[Any, Any, Any]:
    view = memoryview(rows)
    return view.cast("h"), view.cast("q"), view.cast("d")


def _slice_key(slices: dict[int, SliceKey], slice_id: int) -> SliceKey:
    if slice_id not in slices:
        slices[slice_id] = SliceKey(slice_id, None)
    return slices[slice_id]


def slice_values(events: list[Event]) -> dict[int, tuple[str, ...]]:
    """A row holds only its slice's id, so the values go in the notes."""
    values = {}
    for event in events:
        if event.slice is not None and event.slice.values is not None:
            values[event.slice.id] = event.slice.values
    return values


def pack_ids(events: list[Event]) -> bytes:
    """A key for each id: its UTF-8, padded, if that is shorter than a key, or else a hash of it.

    Short ids keep their order, which keeps a run of them on few of an index's pages.
    """
    keys = []
    for event in events:
        if event.id is None:
            continue
        key = event.id.encode("utf-8", "surrogatepass")
        if len(key) < KEY_BYTES:
            keys.append(key.rjust(KEY_BYTES, b"\xff"))
        else:
            hasher = _BLANK_HASHER.copy()  # cheaper than making one
            hasher.update(key)
            keys.append(hasher.digest())
    return b"".join(keys)


def attach_keys(events: list[Event], keys: bytes) -> None:
    """Give unpacked predictions and labels their keys, as text, in place of their ids."""
    text, at, size = keys.decode("latin-1"), 0, KEY_BYTES
    for event in events:
        if codes.PREDICTION <= event.kind <= codes.LABEL:
            event.id = text[at : at + size]
            at += size


# The ids that wait in SQLite


def pack_sqlite_row(entry: Entry) -> bytes:
    return SQLITE_ROW.pack(
        entry.key.encode("latin-1"),
        entry.deadline,
        entry.time,
        entry.timeout,
        entry.slice_id,
        entry.truth,
        entry.predicted,
        entry.score,
        entry.state,
    )


def unpack_sqlite_rows(rows: bytes) -> list[Entry]:
    """From a `SQLITE_PLACED_ROW` for each."""
    entries = []
    for row in SQLITE_PLACED_ROW.iter_unpack(rows):
        entry = Entry(row[1].decode("latin-1"))
        entry.place, entry.deadline, entry.time, entry.timeout = row[0], row[2], row[3], row[4]
        entry.slice_id, entry.truth, entry.predicted = row[5], row[6], row[7]
        entry.score, entry.state = row[8], row[9]
        entries.append(entry)
    return entries


# Log entries and checkpoints


class LogEntry(NamedTuple):
    notes: dict[str, Any]
    join_counts: Sequence[int]
    events: list[Event]


class EncodedWrite(NamedTuple):
    notes: bytes
    rows: bytes
    keys: bytes


def encode_write(write: Write) -> EncodedWrite:
    notes = write.notes | {"slices": list(slice_values(write.events).items())}
    notes = _marked({key: value for key, value in notes.items() if value}, write.version)
    text = json.dumps(notes, separators=(",", ":"))
    return EncodedWrite(_framed(text), pack_events(write.events), pack_ids(write.events))


def lua_arguments(write: Write) -> list[Any]:
    """A write as append.lua takes it."""
    return [
        write.writer,
        write.sequence,
        *encode_write(write),
        write.now,
        *write.join[:3],
        EXPIRED_AT_A_TIME,
    ]


def encode_entry(notes: bytes, join_counts: Sequence[int], rows: bytes) -> bytes:
    return notes + JOIN_COUNTS.pack(*join_counts) + rows


def decode_entry(entry: bytes, classes: int) -> LogEntry:
    text, rest = _unframed(entry)
    notes = json.loads(text)
    _version_of(notes)
    if "upgrade" in notes:
        notes = {}
    slices = {each: SliceKey(each, tuple(values)) for each, values in notes.get("slices", ())}
    events = unpack_events(rest[JOIN_COUNTS.size :], classes, slices)
    return LogEntry(notes, JOIN_COUNTS.unpack_from(rest), events)


def encode_checkpoint(state: dict[str, Any], version: int) -> tuple[bytes, int]:
    """The bytes, and their length before compression."""
    arrays = bytearray()

    def set_aside(array: bytes) -> dict[str, list[int]]:
        arrays.extend(array)
        return {"$bytes": [len(arrays) - len(array), len(arrays)]}

    # Nested, a later version is of no use to a reader of version 1, which would drop parts of it.
    fields = state if version == 1 else _marked({"state": state}, version)
    plain = _framed(json.dumps(fields, default=set_aside, separators=(",", ":"))) + arrays
    return zlib.compress(plain, 1), len(plain)


def decode_checkpoint(checkpoint: bytes) -> tuple[dict[str, Any], int]:
    plain = zlib.decompress(checkpoint)
    text, arrays = _unframed(plain)

    def fetch(node: dict[str, Any]) -> object:
        return arrays[slice(*node["$bytes"])] if "$bytes" in node else node

    fields = json.loads(text, object_hook=fetch)
    return fields if _version_of(fields) == 1 else fields["state"], len(plain)


def _marked(fields: dict[str, Any], version: int) -> dict[str, Any]:
    return fields if version == 1 else {"version": version, **fields}


def _framed(text: str) -> bytes:
    return LENGTH.pack(len(text)) + text.encode("ascii")


def _unframed(data: bytes) -> tuple[bytes, bytes]:
    end = LENGTH.size + LENGTH.unpack_from(data)[0]
    return data[LENGTH.size : end], data[end:]
