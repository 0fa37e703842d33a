"""How commands print, and write reports."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


class CommandError(Exception):
    """A problem that the user can put right. Its message is printed, and the status is 2."""


def show(text: str) -> None:
    """Print, with escapes for whatever the terminal cannot encode."""
    encoding = sys.stdout.encoding or "utf-8"
    print(text.encode(encoding, "backslashreplace").decode(encoding), flush=True)


def write_report(path: Path, html: str) -> None:
    with writing(path):
        path.write_text(html, encoding="utf-8")


@contextmanager
def writing(path: Path | str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise CommandError(f"cannot write {path}: {error.strerror}") from None
