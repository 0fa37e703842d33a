"""The files that a log is made of, and their bytes."""

import os
import re
import shutil
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from io import BufferedReader
from pathlib import Path
from typing import IO, NamedTuple
from urllib.parse import unquote

from xopen import xopen

from streameval.replay.errors import ReplayError
from streameval.replay.files.folders import copy_delta_table, is_delta_table

STANDARD_INPUT = "-"

_NULL = "__HIVE_DEFAULT_PARTITION__"
_SKIPPABLE_FRAME = re.compile(rb"[\x50-\x5f]\x2a\x4d\x18")  # pzstd starts with one


class Source(NamedTuple):
    """A file or a table. Spark keeps `partition` columns in folder names, such as `region=eu`."""

    path: str
    partition: dict[str, str]

    @property
    def name(self) -> str:
        return "standard input" if self.path == STANDARD_INPUT else self.path

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        """The bytes with random access. A pipe or a compressed file is copied to get that."""
        with ExitStack() as stack:
            file: IO[bytes]
            if self.path != STANDARD_INPUT and os.path.isdir(self.path):
                copy_delta_table(self.path, file := stack.enter_context(tempfile.TemporaryFile()))
                file.seek(0)
                yield file
                return
            try:
                # By descriptor, so that xopen goes by the content and not by the extension.
                piped = self.path == STANDARD_INPUT
                stored = sys.stdin.buffer if piped else stack.enter_context(_unnamed(self.path))
            except OSError as error:
                raise ReplayError(f"cannot open {self.path}: {error.strerror}") from None
            is_zstd = isinstance(stored, BufferedReader) and _SKIPPABLE_FRAME.match(stored.peek(4))
            unpacked = xopen(stored, "rb", threads=0, format="zst" if is_zstd else None)
            file = stack.enter_context(unpacked)
            if file is not stored or piped or not file.seekable():
                packed, file = file, stack.enter_context(tempfile.TemporaryFile())
                try:
                    shutil.copyfileobj(packed, file)
                except Exception as error:  # each decompressor has exceptions of its own
                    if getattr(error, "errno", None):
                        raise
                    raise ReplayError(f"{self.name} is damaged or cut short: {error}") from None
                file.seek(0)
            yield file


def find_sources(paths: Iterable[str]) -> list[Source]:
    """The files that paths name. A folder gives all below it, less those like `_SUCCESS`."""
    sources = []
    for path in paths:
        if not os.path.isdir(path) or is_delta_table(Path(path)):
            sources.append(Source(path, {}))
            continue
        inside = (file.relative_to(path) for file in Path(path).rglob("*") if file.is_file())
        files = sorted(file for file in inside if not any(part[0] in "._" for part in file.parts))
        if not files:
            raise ReplayError(f"the folder {path} has no files.")
        for file in files:
            pairs = (folder.split("=", 1) for folder in file.parent.parts if "=" in folder)
            partition = {unquote(name): unquote(value.replace(_NULL, "")) for name, value in pairs}
            sources.append(Source(str(path / file), partition))
    return sources


def _unnamed(path: str) -> IO[bytes]:
    return open(os.open(path, os.O_RDONLY | getattr(os, "O_BINARY", 0)), "rb")
