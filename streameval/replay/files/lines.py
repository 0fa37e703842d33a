"""A text file as blocks of whole lines, whatever its encoding and its line ends."""

import io
import re
from collections.abc import Iterator
from itertools import islice
from typing import IO, NamedTuple

import chardet
import numpy as np

from streameval.replay.errors import EmptyFile, ReplayError

MAX_LINE_LENGTH = 1_000_000

_SAMPLE_BYTES = 1 << 20
_HEADER_SAMPLE = 20  # with no plain letters beside it, "café" passes for Greek
_WORD_BREAKS = bytes(byte if byte >= ord("@") or byte == ord(" ") else 10 for byte in range(256))


class Block(NamedTuple):
    """Whole lines, each of which ends in a line feed."""

    first_row: int
    line_count: int
    text: str
    data: bytes  # the same, in UTF-8

    def lines(self) -> list[str]:
        return self.text.split("\n")[:-1]  # splitlines() would break at form feeds and the like


class LineSource:
    """Lines for a table to read. These are only those in `head`, as have come down a pipe."""

    def __init__(self, name: str, head: Block) -> None:
        self.name, self.head = name, head
        self.notes: list[str] = []

    def __iter__(self) -> Iterator[Block]:
        if self.head.text:
            yield self.head

    def share_read(self) -> float:
        return 0.0

    def skip(self, count: int) -> None:
        """Drop the first lines of `head`."""
        self.head = block_of(self.head.first_row + count, self.head.text.split("\n", count)[-1])

    def next_line(self) -> str:
        """The line after the last block, to finish a row. Empty if there is none."""
        return ""


class TextLines(LineSource):
    """Reads a file once, from start to end. `head` is the block that iteration starts with."""

    def __init__(self, name: str, file: IO[bytes], encoding: str | None) -> None:
        super().__init__(name, block_of(1, ""))
        self._file = file
        self._size = file.seek(0, io.SEEK_END)
        self._encoding = encoding or _detect_encoding(name, file)
        if not encoding and not self._encoding.startswith("utf-8"):
            self.notes.append(f"{name} was read as {self._encoding}; --encoding names another.")
        self.tail: list[str] = []  # the last lines, of a file that is longer than `head`
        if self._size > MAX_LINE_LENGTH:
            file.seek(self._size - MAX_LINE_LENGTH)
            self.tail = file.read().decode(self._encoding, "ignore").split("\n")[1:]
        file.seek(0)
        self._text = io.TextIOWrapper(
            file, self._encoding, "strict" if encoding else "backslashreplace"
        )
        self._next_row = 1
        self.head = block_of(1, self._read(MAX_LINE_LENGTH).text.removeprefix("\ufeff"))
        if not self.head.text.strip():
            raise EmptyFile(f"{self.name} is empty.")

    def share_read(self) -> float:
        return self._file.tell() / self._size

    def __iter__(self) -> Iterator[Block]:
        yield from super().__iter__()
        while (block := self._read(MAX_LINE_LENGTH)).text:
            yield block

    def next_line(self) -> str:
        return self._read(0).text

    def _read(self, size: int) -> Block:
        try:
            text = self._text.read(size) + self._text.readline(MAX_LINE_LENGTH + 1)
        except UnicodeError:
            raise ReplayError(
                f"{self.name}, row {self._next_row} or later: this is not {self._encoding} text. "
                "Name the encoding with --encoding."
            ) from None
        if text and not text.endswith("\n"):
            text += "\n"
        block = block_of(self._next_row, text)
        self._next_row += block.line_count
        # Every line but the last fitted into `size`.
        if len(text) - text.rfind("\n", 0, -1) - 2 > MAX_LINE_LENGTH:
            raise ReplayError(
                f"{self.name}, row {self._next_row - 1}: the line is longer than the limit of "
                f"{MAX_LINE_LENGTH:,} characters. A log has one row on each line."
            )
        return block


def block_of(first_row: int, text: str) -> Block:
    data = text.encode(errors="backslashreplace")
    line_count = np.count_nonzero(np.frombuffer(data, np.uint8) == ord("\n"))  # str.count is slow
    return Block(first_row, int(line_count), text, data)


def _detect_encoding(name: str, file: IO[bytes]) -> str:
    found = chardet.detect(
        _sample(file), encoding_era=chardet.EncodingEra.MODERN_WEB, prefer_superset=True
    )
    if found["encoding"] is None:
        raise ReplayError(f"{name} is not CSV, TSV, JSON Lines or Parquet.")
    return found["encoding"].lower()


def _sample(file: IO[bytes]) -> bytes:
    """The distinct words that are not ASCII. A log's ids and repeats would drown them out."""
    file.seek(0)
    head = file.read(4096)
    if b"\0" in head.partition(b"\n")[0]:  # wide characters cannot be cut into words bytewise
        return head
    file.seek(0)
    chunks = iter(lambda: file.read(_SAMPLE_BYTES) + file.readline(4 * _SAMPLE_BYTES), b"")
    text = b"".join(islice((chunk for chunk in chunks if not chunk.isascii()), 4))
    words = dict.fromkeys(text.translate(_WORD_BREAKS).split(b"\n"))
    if not text:
        return b""
    plain = re.findall(rb"[A-Za-z]+", head.partition(b"\n")[0][:_HEADER_SAMPLE])
    return b" ".join([*plain, *(word for word in words if not word.isascii())])  # as in prose
