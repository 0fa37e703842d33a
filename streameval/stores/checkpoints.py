"""The bytes of a checkpoint: JSON, and then the arrays that it points into, under zlib.

This module is not compiled, so that serving threads can have the GIL between its steps.
"""

import json
import re
import zlib
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

import numpy as np

from streameval.stores.format import LENGTH, NEWEST_VERSION
from streameval.stores.store import TooNew

# Each call of zlib or NumPy frees the GIL, which a busy thread takes 5 ms to hand back.
BLOCK_BYTES = 4 << 20
SPARSE_VERSION = 3
VERSION = re.compile(rb'{"version": ?(\d+)')  # which comes first, past version 1
WORD = np.dtype(np.uint64)
ZLIB_HEADER = b"\x78\x01"
ADLER_BASE = 65_521


class Deflated:
    """One part of a zlib stream, compressed as it comes. Parts may be made in any order."""

    def __init__(self) -> None:
        self._compressor = zlib.compressobj(1, wbits=-zlib.MAX_WBITS)
        self._chunks: list[bytes] = []
        self._size, self._checksum = 0, zlib.adler32(b"")

    def add(self, data: bytes) -> None:
        self._chunks.append(self._compressor.compress(data))
        self._size, self._checksum = self._size + len(data), zlib.adler32(data, self._checksum)

    def followed_by(self, last: "Deflated") -> bytes:
        """The whole stream. zlib can combine two checksums like this, but Python does not ask."""
        (high, low), (last_high, last_low) = (divmod(p._checksum, 1 << 16) for p in (self, last))
        high, low = high + last_high + last._size * (low - 1), low + last_low - 1
        checksum = (high % ADLER_BASE) << 16 | low % ADLER_BASE
        first_part = [*self._chunks, self._compressor.flush(zlib.Z_FULL_FLUSH)]
        last_part = [*last._chunks, last._compressor.flush()]
        return b"".join([ZLIB_HEADER, *first_part, *last_part, checksum.to_bytes(4)])


class ArrayWriter:
    """Takes a state's arrays, and holds only one block of them uncompressed."""

    def __init__(self, *, is_sparse: bool) -> None:
        self.deflated, self.size = Deflated(), 0
        self._is_sparse, self._block = is_sparse, bytearray()

    def add(self, array: bytes) -> list[int]:
        """Returns where it starts and ends among the arrays."""
        for start in range(0, len(array), BLOCK_BYTES):
            self._block += array[start : start + BLOCK_BYTES]
            if len(self._block) >= BLOCK_BYTES:
                self.end_block()
        self.size += len(array)
        return [self.size - len(array), self.size]

    def end_block(self) -> None:
        block, self._block = bytes(self._block), bytearray()
        self.deflated.add(_without_zeros(block) if self._is_sparse else block)


def encode_checkpoint(
    state: dict[str, Any], version: int, lock: AbstractContextManager[object]
) -> tuple[bytes, int]:
    """The bytes, and the state's size before compression.

    A function in the state stands for the piece that it returns, and is called under the lock.
    """
    arrays = ArrayWriter(is_sparse=version >= SPARSE_VERSION)

    def expand(node: bytes | Callable[[], object]) -> object:
        if not callable(node):
            return {"$bytes": arrays.add(node)}
        with lock:
            return node()

    # Nested, a later version is of no use to a reader of version 1, which would drop parts of it.
    fields = state if version == 1 else {"version": version, "state": state}
    text = json.dumps(fields, default=expand, separators=(",", ":")).encode("ascii")
    arrays.end_block()
    start = Deflated()
    start.add(LENGTH.pack(len(text)) + text)
    return start.followed_by(arrays.deflated), LENGTH.size + len(text) + arrays.size


def decode_checkpoint(checkpoint: bytes) -> tuple[dict[str, Any], int]:
    plain = memoryview(zlib.decompress(checkpoint))
    end = LENGTH.size + LENGTH.unpack_from(plain)[0]
    text, arrays = bytes(plain[LENGTH.size : end]), plain[end:]
    marked = VERSION.match(text)
    version = int(marked[1]) if marked else 1
    if version > NEWEST_VERSION:
        raise TooNew(version, NEWEST_VERSION, "the monitor's data")
    if version >= SPARSE_VERSION:
        arrays = _with_zeros(arrays)

    def fetch(node: dict[str, Any]) -> object:
        return bytes(arrays[slice(*node["$bytes"])]) if "$bytes" in node else node

    fields = json.loads(text, object_hook=fetch)
    return fields if version == 1 else fields["state"], end + len(arrays)


def _without_zeros(block: bytes) -> bytes:
    """Its length, a bit for each of its 8-byte words, and the words that are not zero."""
    words = np.frombuffer(block + bytes(-len(block) % WORD.itemsize), WORD)
    is_set = words != 0
    return b"".join([LENGTH.pack(len(block)), np.packbits(is_set).data, words[is_set].data])


def _with_zeros(data: memoryview) -> memoryview:
    blocks, at = [], 0
    while at < len(data):
        (size,) = LENGTH.unpack_from(data, at)
        count = -(-size // WORD.itemsize)
        bits = np.frombuffer(data, np.uint8, -(-count // 8), at + LENGTH.size)
        is_set, words = np.unpackbits(bits, count=count).view(bool), np.zeros(count, WORD)
        kept = np.frombuffer(data, WORD, np.count_nonzero(is_set), at + LENGTH.size + bits.size)
        words[is_set] = kept
        blocks.append(words.view(np.uint8)[:size])
        at += LENGTH.size + bits.size + kept.nbytes
    return np.concatenate(blocks).data
