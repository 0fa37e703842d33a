"""What stops a replay, and what becomes of a row that cannot be read."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import numpy as np
from numpy.typing import NDArray

from streameval.errors import StoreError

# A row's number is its line in its own file, plus this for each file of the log before that one.
ROWS_PER_FILE = 10**12


class ReplayError(Exception):
    """A problem with the files or the settings. The message says how to put it right."""


class EmptyFile(ReplayError):
    """A file with no text. Among several, such as Spark's parts, it is passed over."""


class OpenQuote(ReplayError):
    """A quote on this row is not closed. If it `may_close`, the text ran out first."""

    def __init__(self, message: str, row: int, may_close: bool) -> None:
        super().__init__(message)
        self.row, self.may_close = row, may_close


def quoted(value: object, limit: int = 60) -> str:
    """A user's value, made short and harmless enough for a message."""
    text = str(value)
    return repr(text if len(text) <= limit else text[:limit] + "...")


def quoted_name(column: str) -> str:
    """A column's name, which has to be whole to be given to a flag."""
    return quoted(column, 1_000)


def not_single(column: str, content: object) -> str:
    return (
        f"column {quoted_name(column)} holds {quoted(content)}, and not single values (--score "
        "takes a probability for each class, and --ignore leaves a column out)"
    )


class BadRows:
    """The unreadable rows of some files. The first stops the replay, unless they are skipped."""

    def __init__(self, files: Sequence[str], *, skip: bool) -> None:
        self.files = files
        self.count = 0
        self.example = ""
        self._skip = skip

    def place(self, row: int) -> str:
        return f"{self.files[row // ROWS_PER_FILE]}, row {row % ROWS_PER_FILE}"

    def add(self, row: int, problem: str, count: int = 1) -> None:
        message = f"{self.place(row)}: {problem}"
        if not self._skip:
            raise ReplayError(f"{message}. Pass --skip-bad-rows to count such rows and go on.")
        self.count += count
        self.example = self.example or message

    def add_where(
        self, bad: NDArray[np.bool_], rows: NDArray[np.int64], problem_at: Callable[[int], str]
    ) -> None:
        if bad.any():
            first = int(bad.argmax())
            self.add(int(rows[first]), problem_at(first), int(bad.sum()))


@contextmanager
def explaining_refusals() -> Iterator[None]:
    """Turn what a monitor or its store refuses into a `ReplayError`."""
    try:
        yield
    except (StoreError, ValueError, ModuleNotFoundError) as error:
        raise ReplayError(str(error)) from None
