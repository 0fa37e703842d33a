"""The byte layouts, versions and upgrades of what a store holds. See docs/internals/format.md.

A store has a version, for its tables or keys, and so has each monitor in it, for its data.
"""

from __future__ import annotations

import json
import re
import secrets
import struct
from collections.abc import Sequence
from hashlib import blake2b
from typing import Any, NamedTuple, Self

from streameval import codes
from streameval.event import Event, SliceKey, new_event
from streameval.join import codes as marks
from streameval.join.entries import DetailedEntry, Entry
from streameval.join.join import Join, JoinSettings
from streameval.join.sample import rank_of
from streameval.runtime.threads import interruptible
from streameval.stores.store import TooNew, Write

STORE_VERSION = 1
NEWEST_VERSION = 3  # of a monitor's data
KEY_BYTES = 16


class Layout(struct.Struct):
    """A record of named fields, each with a type code of `struct`."""

    def __new__(cls, order: str, **fields: str) -> Self:
        # Python 3.15 takes the format here, and earlier versions take it in `__init__`.
        return super().__new__(cls, order + "".join(fields.values()))  # type: ignore[call-arg]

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


def _repeated(name: str, count: int, code: str) -> dict[str, str]:
    return {f"{name}_{index}": code for index in range(count)}


# An event, on its way to the join and in the log. In version 1, a MATCH has its delay in place of
# the time when it was recorded.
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
# Version 2 has these as well. The text of an id is not in the row, but in a list beside the rows.
WIDE_EVENT = Layout(
    "<",
    **EVENT.fields,
    flags="h",
    level="h",
    previous="h",
    has_id="h",
    amount="q",
    predicted_at="d",
    previous_time="d",
    delay="d",
)
JOIN_COUNTS = Layout("<", **_repeated("count", codes.JOIN_COUNTS, "i"))
ALL_JOIN_COUNTS = Layout("<", **_repeated("count", codes.ALL_JOIN_COUNTS, "i"))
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


# In version 2, an entry of either store may go on with details: its flags; then those of the next
# four parts that it needs; then any text of its id. Only version 3 has weights.
DETAIL_FLAGS = Layout("<", flags="B")
HAS_AMOUNT, HAS_WEIGHT = 8, 32  # flags, beside those in `codes`
SAMPLE_DETAILS = Layout("<", rank="B", era="B")
WEIGHT_DETAILS = Layout("<", weight_bits="H")
AMOUNT_DETAILS = Layout("<", amount="q")
# Followed by the earlier labels, an int16 each.
LABEL_DETAILS = Layout("<", label_time="d", match_level="B", earlier_bytes="H")

# The state of the sample, once there has been an id with the FEEDBACK flag.
SAMPLE = Layout(
    "<",
    lower_at="d",
    settled_at="d",
    era="q",
    peak="q",
    dropped_predictions="q",
    dropped_labels="q",
    **_repeated("highest", codes.ERAS, "B"),
    **_repeated("waiting", 3 * codes.MAX_LEVEL, "q"),
)


def lua_definitions() -> str:
    """The layouts and codes as Lua's local variables. Its offsets and indexes count from 1."""
    named_codes = """NONE PREDICTION LABEL MATCH OUTCOME RELEASE CORRECTION UNLABELLED HELD EARLY
        DONE MATCHED DUPLICATE EXPIRED EVICTED PENDING ALL_JOIN_COUNTS
        FEEDBACK TIMESTAMPED CORRECTABLE COUNTED MAX_LEVEL ERAS"""
    indexes = "PREDICTIONS LABELS SKIPPED_PREDICTIONS SKIPPED_LABELS CORRECTED_LABELS"
    # Lua's numbers are doubles, so it reads only a score's cell, and keeps these as bytes.
    opaque = {"slice": "8s"}
    wide = opaque | {"amount": "8s"}
    definitions = {
        **{name: getattr(codes, name) for name in named_codes.split()},
        **{name: getattr(codes, name) + 1 for name in indexes.split()},
        "STORE_VERSION": repr(str(STORE_VERSION)),
        "KEY_BYTES": KEY_BYTES,
        "TEXT": LENGTH.for_lua() + " .. 'c0'",
        "LENGTH": LENGTH.for_lua(),
        "EVENT_BYTES": EVENT.size,
        "EVENT_IN": EVENT.for_lua(score="hxxxxxx", **opaque),
        "EVENT_OUT": EVENT.for_lua(**opaque),
        "WIDE_EVENT_BYTES": WIDE_EVENT.size,
        "WIDE_EVENT_IN": WIDE_EVENT.for_lua(score="hxxxxxx", **wide),
        "WIDE_EVENT_OUT": WIDE_EVENT.for_lua(**wide),
        "COUNTS": JOIN_COUNTS.for_lua(),
        "ALL_COUNTS": ALL_JOIN_COUNTS.for_lua(),
        "ENTRY": REDIS_ENTRY.for_lua(**opaque),
        "ENTRY_BYTES": REDIS_ENTRY.size,
        "ENTRY_START": repr("<B I4"),
        "ENTRY_DEADLINE": REDIS_ENTRY.offset("deadline") + 1,
        "ENTRY_SAMPLE_DETAILS": REDIS_ENTRY.size + DETAIL_FLAGS.size + 1,
        "DETAIL_FLAGS": DETAIL_FLAGS.for_lua(),
        "HAS_AMOUNT": HAS_AMOUNT,
        "HAS_WEIGHT": HAS_WEIGHT,
        "UNDRAWN": marks.UNDRAWN,
        "WEIGHT_BITS": marks.WEIGHT_BITS,
        "WEIGHT_OF_ONE": 1 << marks.WEIGHT_SHIFT,
        "WEIGHT_DETAILS": WEIGHT_DETAILS.for_lua(),
        "SAMPLE_DETAILS": SAMPLE_DETAILS.for_lua(),
        "AMOUNT_DETAILS": AMOUNT_DETAILS.for_lua(amount="8s"),
        "LABEL_DETAILS": LABEL_DETAILS.for_lua(),
        "SAMPLE": SAMPLE.for_lua(),
        "SAMPLE_HIGHEST": list(SAMPLE.fields).index("highest_0") + 1,
        "SAMPLE_WAITING": list(SAMPLE.fields).index("waiting_0") + 1,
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
    version = int(command.get("version", 1)) if command else 1
    for event in events:
        has_shadow = event.slice is not None and event.slice.id < 0
        if has_shadow or event.flags & marks.WEIGHT_BITS:
            return 3
        if event.amount != codes.NONE or event.flags & ~codes.TIMESTAMPED:
            version = max(version, 2)
    return version


def upgraded_epoch(epoch: str) -> str:
    """A new epoch, which every call checks, so that all workers read the monitor again."""
    return f"{history_of(epoch)}.{secrets.token_hex(4)}"


def history_of(epoch: str) -> str:
    """What the epochs of one monitor share through its upgrades."""
    return epoch.partition(".")[0]


def upgrade_entry(version: int, command: dict[str, Any] | None = None) -> bytes:
    """The log entry that an upgrade appends. A reader of version 1 cannot get past it."""
    unknown = {"do": f"upgrade to format version {version}"}
    notes = {"version": version, "upgrade": True, "max_slices": 0, "command": unknown}
    notes |= {"then": command} if command else {}
    return _framed(json.dumps(notes)) + bytes(JOIN_COUNTS.size)


def _version_of(fields: Any) -> int:
    version = fields["version"] if "version" in fields else 1  # noqa: SIM401
    if version > NEWEST_VERSION:
        raise TooNew(version, NEWEST_VERSION, "the monitor's data")
    return int(version)


# Events and ids

_KIND, _TRUTH, _PREDICTED = EVENT.slot("kind"), EVENT.slot("truth"), EVENT.slot("predicted")
_GROUP, _SCORE, _SLICE = EVENT.slot("group"), EVENT.slot("score"), EVENT.slot("slice")
_TIME, _RECORDED_OR_DELAY = EVENT.slot("time"), EVENT.slot("recorded_or_delay")
_FLAGS, _LEVEL = WIDE_EVENT.slot("flags"), WIDE_EVENT.slot("level")
_PREVIOUS, _HAS_ID = WIDE_EVENT.slot("previous"), WIDE_EVENT.slot("has_id")
_AMOUNT, _PREDICTED_AT = WIDE_EVENT.slot("amount"), WIDE_EVENT.slot("predicted_at")
_PREVIOUS_TIME, _DELAY = WIDE_EVENT.slot("previous_time"), WIDE_EVENT.slot("delay")
_BLANK_HASHER = blake2b(digest_size=KEY_BYTES)


def event_layout(version: int) -> Layout:
    return EVENT if version == 1 else WIDE_EVENT


def pack_events(events: list[Event], version: int) -> bytes:
    width = event_layout(version).size // 8
    rows = bytearray(len(events) * width * 8)
    shorts, longs, doubles = _views(rows)
    at = 0
    for event in events:
        shorts[4 * at + _KIND] = event.kind
        shorts[4 * at + _TRUTH] = event.truth
        shorts[4 * at + _PREDICTED] = event.predicted
        shorts[4 * at + _GROUP] = event.group
        longs[at + _SCORE] = event.score
        if event.slice is not None:
            longs[at + _SLICE] = event.slice.id
        doubles[at + _TIME] = event.time
        has_delay = version == 1 and event.kind == codes.MATCH
        doubles[at + _RECORDED_OR_DELAY] = event.delay if has_delay else event.recorded_at
        if version > 1:
            shorts[4 * at + _FLAGS] = event.flags
            shorts[4 * at + _LEVEL] = event.level
            shorts[4 * at + _PREVIOUS] = event.previous
            shorts[4 * at + _HAS_ID] = _is_example(event)
            longs[at + _AMOUNT] = event.amount
            doubles[at + _PREDICTED_AT] = event.predicted_at
            doubles[at + _PREVIOUS_TIME] = event.previous_time
            doubles[at + _DELAY] = event.delay
        at += width
    return bytes(rows)


def unpack_events(
    rows: bytes, version: int, classes: int, slices: dict[int, SliceKey], ids: list[str]
) -> list[Event]:
    """Refuses rows that a sink could not trust. `slices` gains those that it lacks."""
    width = event_layout(version).size // 8
    if len(rows) % (width * 8):
        raise ValueError("its events are cut short")
    shorts, longs, doubles = _views(bytearray(rows))
    events: list[Event] = []
    at, unused_ids = 0, ids[::-1]
    while at < len(longs):
        time = doubles[at + _TIME]
        event = new_event(shorts[4 * at + _KIND], time, doubles[at + _RECORDED_OR_DELAY])
        event.truth = shorts[4 * at + _TRUTH]
        event.predicted = shorts[4 * at + _PREDICTED]
        event.group = shorts[4 * at + _GROUP]
        event.score = longs[at + _SCORE]
        if longs[at + _SLICE] != codes.WHOLE:
            event.slice = _slice_key(slices, longs[at + _SLICE])
        if version > 1:
            event.flags = shorts[4 * at + _FLAGS]
            event.level = shorts[4 * at + _LEVEL]
            event.previous = shorts[4 * at + _PREVIOUS]
            event.id = unused_ids.pop() if shorts[4 * at + _HAS_ID] else None
            event.amount = longs[at + _AMOUNT]
            event.predicted_at = doubles[at + _PREDICTED_AT]
            event.previous_time = doubles[at + _PREVIOUS_TIME]
            event.delay = doubles[at + _DELAY]
        elif event.kind == codes.MATCH:
            event.delay, event.recorded_at = event.recorded_at, time
        events.append(event)
        at += width
    check_events(events, classes)
    return events


def _is_example(event: Event) -> bool:
    """Only the ids that the join gives to outcomes go in the log."""
    return event.kind >= codes.MATCH and event.id is not None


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
    for event in interruptible(events):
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


def _ids_of(events: list[Event], first_kind: int, last_kind: int) -> list[str]:
    ids = []
    for event in events:
        if event.id is not None and first_kind <= event.kind <= last_kind:
            ids.append(event.id)
    return ids


def _pack_texts(texts: list[str]) -> bytes:
    return b"".join([_prefixed(text.encode("utf-8", "surrogatepass")) for text in texts])


def _unpack_texts(data: bytes) -> list[str]:
    texts, end = [], 0
    while end < len(data):
        start = end + LENGTH.size
        end = start + LENGTH.unpack_from(data, end)[0]
        texts.append(data[start:end].decode("utf-8", "surrogatepass"))
    return texts


def ids_by_key(events: list[Event], keys: bytes) -> dict[str, str]:
    """The ids that `pack_ids` made these keys of, by the text that `attach_keys` gives."""
    text = keys.decode("latin-1")
    texts = [text[at : at + KEY_BYTES] for at in range(0, len(text), KEY_BYTES)]
    return dict(zip(texts, _ids_of(events, codes.PREDICTION, codes.LABEL), strict=True))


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


def unpack_sqlite_rows(rows: bytes, details: list[bytes] | None) -> list[Entry]:
    """From a `SQLITE_PLACED_ROW` for each and, past version 1, the bytes that follow it."""
    entries: list[Entry] = []
    for row in interruptible(SQLITE_PLACED_ROW.iter_unpack(rows)):
        key = row[1].decode("latin-1")
        entry = Entry(key) if details is None else DetailedEntry(key)
        entry.place, entry.deadline, entry.time, entry.timeout = row[0], row[2], row[3], row[4]
        entry.slice_id, entry.truth, entry.predicted = row[5], row[6], row[7]
        entry.score, entry.state = row[8], row[9]
        if details is not None and details[len(entries)] and type(entry) is DetailedEntry:
            _unpack_details(entry, details[len(entries)])
        entries.append(entry)
    return entries


def pack_details(entry: Entry) -> bytes:
    if entry.state == codes.DONE:
        return b""
    flags, parts = entry.flags & ~(codes.REVISED | marks.WEIGHT_BITS), b""
    if flags & codes.FEEDBACK:
        parts += SAMPLE_DETAILS.pack(entry.rank, entry.era)
    if entry.flags & marks.WEIGHT_BITS:
        flags |= HAS_WEIGHT
        parts += WEIGHT_DETAILS.pack(entry.flags & marks.WEIGHT_BITS)
    if type(entry) is DetailedEntry:
        details = entry
        if details.amount != codes.NONE:
            flags |= HAS_AMOUNT
            parts += AMOUNT_DETAILS.pack(details.amount)
        if flags & codes.CORRECTABLE and entry.state != codes.UNLABELLED:
            earlier = details.earlier_labels.encode("utf-16-le")
            parts += LABEL_DETAILS.pack(details.label_time, details.match_level, len(earlier))
            parts += earlier
        if details.id_text is not None:
            parts += details.id_text.encode("utf-8", "surrogatepass")
    return DETAIL_FLAGS.pack(flags) + parts if flags or parts else b""


def _unpack_details(entry: DetailedEntry, data: bytes) -> None:
    (flags,), at = DETAIL_FLAGS.unpack_from(data), DETAIL_FLAGS.size
    entry.flags = flags & ~(HAS_AMOUNT | HAS_WEIGHT)
    if flags & codes.FEEDBACK:
        entry.rank, entry.era = SAMPLE_DETAILS.unpack_from(data, at)
        at += SAMPLE_DETAILS.size
        if entry.rank >= codes.MAX_LEVEL or entry.era >= codes.ERAS:
            raise ValueError(f"the waiting entry at {entry.place} is out of range")
    if flags & HAS_WEIGHT:
        entry.flags |= WEIGHT_DETAILS.unpack_from(data, at)[0] & marks.WEIGHT_BITS
        at += WEIGHT_DETAILS.size
    if flags & HAS_AMOUNT:
        (entry.amount,) = AMOUNT_DETAILS.unpack_from(data, at)
        at += AMOUNT_DETAILS.size
    if flags & codes.CORRECTABLE and entry.state != codes.UNLABELLED:
        entry.label_time, entry.match_level, size = LABEL_DETAILS.unpack_from(data, at)
        at += LABEL_DETAILS.size + size
        entry.earlier_labels = data[at - size : at].decode("utf-16-le")
    entry.id_text = data[at:].decode("utf-8", "surrogatepass") or None


def pack_sample(join: Join) -> bytes:
    """Empty if there is nothing to remember."""
    sample = join.sample
    if not (sample.predictions or sample.labels or any(sample.highest)):
        return b""
    numbers = sample.lower_at, sample.settled_at, sample.era, sample.peak
    dropped = join.predictions.dropped, join.labels.dropped
    return SAMPLE.pack(*numbers, *dropped, *sample.highest, *sample.waiting)


def unpack_sample(data: bytes, join: Join) -> None:
    sample = join.sample
    sample.lower_at, sample.settled_at, sample.era, peak, *rest = SAMPLE.unpack(data)
    join.predictions.dropped, join.labels.dropped, *rest = rest
    if not 0 <= sample.era < codes.ERAS or max(rest[: codes.ERAS]) > codes.MAX_LEVEL:
        raise ValueError("the state of its sample is out of range")
    for era, level in enumerate(rest[: codes.ERAS]):
        sample.highest[era] = level
    for index, count in enumerate(rest[codes.ERAS :]):
        sample.count(index // codes.MAX_LEVEL, index % codes.MAX_LEVEL, count)
    sample.level, sample.peak = sample.highest[sample.era], peak


# Log entries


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
    rows = pack_events(write.events, write.version)
    return EncodedWrite(_framed(text), rows, pack_ids(write.events))


def join_settings(write: Write) -> JoinSettings:
    """Those that the write's version can hold."""
    return write.join._replace(relabel=False, keeps_ids=False) if write.version == 1 else write.join


def lua_arguments(write: Write) -> list[Any]:
    """A write as append_start.lua takes it. Ids are ranked here, to spare Redis the hashing."""
    join, ranks, texts = join_settings(write), b"", b""
    if write.version > 1:
        ranks = bytes(map(rank_of, _ids_of(write.events, codes.PREDICTION, codes.LABEL)))
    if join.keeps_ids:
        texts = _pack_texts(_ids_of(write.events, codes.PREDICTION, codes.PREDICTION))
    return [
        write.writer,
        write.sequence,
        *encode_write(write),
        write.now,
        join.timeout,
        join.max_pending,
        join.default_label,
        write.version,
        int(join.relabel),
        ranks,
        texts,
    ]


def encode_entry(
    version: int, notes: bytes, join_counts: Sequence[int], rows: bytes, events: list[Event]
) -> bytes:
    """Of `events`, which `rows` were packed from, it takes the ids."""
    if version == 1:
        return notes + JOIN_COUNTS.pack(*join_counts[: codes.JOIN_COUNTS]) + rows
    ids = _pack_texts(_ids_of(events, codes.MATCH, codes.CORRECTION))
    return notes + ALL_JOIN_COUNTS.pack(*join_counts) + _prefixed(ids) + rows


def decode_entry(entry: bytes, classes: int) -> LogEntry:
    text, rest = _unframed(entry)
    notes = json.loads(text)
    version = _version_of(notes)
    if "upgrade" in notes:
        notes, version = {"command": notes["then"]} if "then" in notes else {}, 1
    counts = JOIN_COUNTS if version == 1 else ALL_JOIN_COUNTS
    ids, rows = (b"", rest[counts.size :]) if version == 1 else _unframed(rest[counts.size :])
    slices = {each: SliceKey(each, tuple(values)) for each, values in notes.get("slices", ())}
    events = unpack_events(rows, version, classes, slices, _unpack_texts(ids))
    return LogEntry(notes, counts.unpack_from(rest), events)


def _marked(fields: dict[str, Any], version: int) -> dict[str, Any]:
    return fields if version == 1 else {"version": version, **fields}


def _framed(text: str) -> bytes:
    return _prefixed(text.encode("ascii"))


def _prefixed(data: bytes) -> bytes:
    return LENGTH.pack(len(data)) + data


def _unframed(data: bytes) -> tuple[bytes, bytes]:
    end = LENGTH.size + LENGTH.unpack_from(data)[0]
    return data[LENGTH.size : end], data[end:]
