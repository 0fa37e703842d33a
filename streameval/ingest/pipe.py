"""JSON Lines or CSV from a pipe or a file, recorded as it comes."""

import codecs
import io
import os
import time
from collections.abc import Iterator
from contextlib import suppress
from queue import Empty, Queue
from threading import Thread

from streameval.errors import Reason
from streameval.ingest.destination import StoredMonitor
from streameval.ingest.events import EventReader
from streameval.ingest.tables import TOO_LONG, CsvRows, LaidOutRows, faults
from streameval.replay.columns import rating
from streameval.replay.errors import ReplayError
from streameval.replay.files.delimited import MAX_HEADER_ROW, ROWS_TO_SHOW_NAMES, find_header
from streameval.replay.files.json_lines import is_array, objects
from streameval.replay.files.lines import MAX_LINE_LENGTH
from streameval.replay.files.source import STANDARD_INPUT, Source

CHUNK_BYTES = 1 << 16
CHUNKS_AT_A_TIME = 8
TICK = 0.1  # seconds
HOLD_SECONDS = 0.5  # for the rest of a quoted cell, or for a better header
DRAIN_SECONDS = 2  # for which a pipe that has more is read on, once asked to stop
QUIET_SECONDS = 0.5  # after which it is taken to have no more


def ingest_pipe(path: str, destination: StoredMonitor, reader: EventReader) -> None:
    name = Source(path, {}).name
    lines, rows = _LineCutter(name, destination), _PipeRows(name, destination, reader)
    for data in _chunks(path, destination):
        reader.follow_changes()
        tables = rows.read(lines.feed(data), is_last=data is None)
        if tables or lines.faults:
            events, _, bad = reader.encode([*tables, faults(lines.faults)])
            lines.faults = []
            for _ in bad:
                destination.backend.count_error(Reason.INVALID_EVENT)
            reader.tally(events, bad, lambda row: f"{name}, row {row}")
            destination.record(events)


def _chunks(path: str, destination: StoredMonitor) -> Iterator[bytes | None]:
    """What has come, at least once a tick, and then None. A thread does the waiting."""
    queue: Queue[bytes | OSError] = Queue(CHUNKS_AT_A_TIME)

    def read() -> None:
        is_piped = path == STANDARD_INPUT
        try:
            # Unbuffered, as Python cannot exit while a thread holds a buffer's lock.
            with open(0 if is_piped else path, "rb", 0, closefd=not is_piped) as file:
                while data := os.read(file.fileno(), CHUNK_BYTES):
                    queue.put(data)
            queue.put(b"")
        except OSError as error:
            queue.put(error)

    Thread(target=read, name="streameval ingest", daemon=True).start()
    while True:
        # Taken before the wait, so that what was written just before the stop is still read.
        is_stopping = destination.is_stopping
        is_late = time.monotonic() > destination.stopped_at + DRAIN_SECONDS
        parts: list[bytes] = []
        with suppress(Empty):
            while len(parts) < CHUNKS_AT_A_TIME and b"" not in parts:
                part = queue.get(not parts, QUIET_SECONDS if is_stopping else TICK)
                if isinstance(part, OSError):
                    raise ReplayError(f"cannot read {path}: {part.strerror}")
                parts.append(part)
        yield b"".join(parts)
        if b"" in parts or is_late or (is_stopping and not parts):
            yield None
            return


class _LineCutter:
    """Cuts bytes into lines. One that is refused is left blank, and listed in `faults`."""

    def __init__(self, name: str, destination: StoredMonitor) -> None:
        self._name, self._destination = name, destination
        decoder = codecs.getincrementaldecoder(destination.options.encoding or "utf-8-sig")
        self._decoder = io.IncrementalNewlineDecoder(decoder("surrogateescape"), translate=True)
        self._rest, self._count, self._is_skipping = "", 0, False
        self.faults: list[tuple[int, str]] = []

    def feed(self, data: bytes | None) -> list[str]:
        try:
            text = self._decoder.decode(data or b"", final=data is None)
        except UnicodeError as error:
            raise ReplayError(f"{self._name} is not in that --encoding: {error}.") from None
        if not self._count and not self._rest:
            self._check_start(text)
        *lines, self._rest = (self._rest + text).split("\n")
        if self._is_skipping:
            self._is_skipping, self._rest = not lines, self._rest * bool(lines)
            del lines[:1]
        if self._rest and (data is None or len(self._rest) > MAX_LINE_LENGTH):
            if data is None and self._destination.is_stopping:
                self.faults.append((self._count + len(lines) + 1, "it was cut short by the stop"))
            else:
                lines.append(self._rest)
            self._rest, self._is_skipping = "", True
        if max(map(len, lines), default=0) > MAX_LINE_LENGTH or not all(map(str.isascii, lines)):
            lines = [self._checked(*each) for each in enumerate(lines, self._count + 1)]
        self._count += len(lines)
        return lines

    def _check_start(self, text: str) -> None:
        if "\0" in text[:100].partition("\n")[0] or text.startswith("PAR1") or is_array(text[:100]):
            raise ReplayError(
                f"{self._name} is not lines of JSON or CSV. Unpack a compressed file first, pass a "
                "JSON array through jq -c '.[]', and name UTF-16 with --encoding."
            )

    def _checked(self, number: int, line: str) -> str:
        try:
            line.encode()
        except UnicodeError:
            self.faults.append((number, "it is in another encoding; name that with --encoding"))
            return ""
        if len(line) > MAX_LINE_LENGTH:
            self.faults.append((number, TOO_LONG))
            return ""
        return line


class _PipeRows:
    """Tells JSON from CSV by the first lines, and holds those that cannot be read yet."""

    def __init__(self, name: str, destination: StoredMonitor, reader: EventReader) -> None:
        self._name, self._destination, self._reader = name, destination, reader
        self._held: list[str] = []
        self._held_since, self._first = 0.0, 1  # the number of the first line that is held
        self._is_json = False
        self._csv: CsvRows | None = None

    def read(self, new: list[str], *, is_last: bool) -> list[LaidOutRows]:
        if not self._held:
            self._held_since = time.monotonic()
        self._held += new
        may_wait = not is_last and time.monotonic() < self._held_since + HOLD_SECONDS
        if self._held and not self._is_json and self._csv is None:
            self._find_format(may_wait, is_last)
        lines, first, tables = self._held, self._first, []
        if self._is_json and lines:
            tables, self._held = list(self._reader.json.read(lines, first)), []
        elif self._csv is not None:
            tables, self._held = self._csv.read(lines, first, may_wait)
        if len(self._held) < len(lines):
            self._first, self._held_since = first + len(lines) - len(self._held), time.monotonic()
        return tables

    def _find_format(self, may_wait: bool, is_last: bool) -> None:
        top = self._held[:MAX_HEADER_ROW]
        if next(objects(top), None) is not None:
            self._is_json = True
            return
        position, _, known = find_header(top, rating(self._destination.options))
        rows = sum(map(bool, top[position + 1 :]))
        is_clear = known > 1 and rows >= ROWS_TO_SHOW_NAMES
        is_final = is_last or len(top) == MAX_HEADER_ROW
        if top[position].lstrip().startswith("{") or not any(top):
            self._is_json = is_final
        elif is_clear or is_final or (known and rows and not may_wait):
            self._csv = CsvRows(self._name, self._held, self._destination)
            self._first += len(self._held) - len(self._csv.rest)
            self._held = self._csv.rest
