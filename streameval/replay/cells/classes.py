"""The classes of a log, found from the spellings in its truth and prediction columns."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from decimal import Decimal
from itertools import count, takewhile

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from streameval.replay.cells.text import MISSING
from streameval.replay.cells.vocabulary import Vocabulary
from streameval.replay.errors import BadRows, ReplayError, quoted, quoted_name
from streameval.replay.options import ReplayOptions, Role
from streameval.settings import MAX_CLASSES

NO_CLASS, BAD_CLASS = -1, -2

_NUMBER = re.compile(r"[+-]?(\d{1,30}([.,]\d{0,30})?|[.,]\d{1,30})([eE][+-]?\d\d?)?", re.ASCII)
_SPREADSHEET_ERROR = re.compile(r"#[\w/]+[!?]")
_BOOLEANS = {
    **dict.fromkeys(["0", "false", "f", "no", "n", "falsch", "faux", "falso"], "0"),
    **dict.fromkeys(["1", "true", "t", "yes", "y", "wahr", "vrai", "verdadero"], "1"),
}
_MAY_BE_CLASSES = {"none", "na"}  # as in severities, and in continents
# What stands for a label that is not known yet, in a column that alone has it.
_PLACEHOLDER = re.compile(
    r"\?+|-+|[.\u2013\u2014]|tb[acd]|todo|pending|unk|unknown|unlabell?ed|undefined|missing|nil"
    r"|\(?(blank|empty)\)?|not[ _]?(known|labell?ed|reviewed|set|available)",
    re.IGNORECASE,
)
_LIST_OF_ONE = re.compile(r"""\[\s*(?:'([^']*)'|"([^"]*)"|([^,\s]*))\s*\]""")


class ClassColumn:
    """The spellings in one column, and how often each occurs."""

    def __init__(self, name: str, role: Role, bad_rows: BadRows) -> None:
        self.name = name
        self.role = role
        self.bad_rows = bad_rows
        # With room for the spellings of no value.
        self._vocabulary = Vocabulary(2 * MAX_CLASSES, _only_item)
        self._counts = np.zeros(self._vocabulary.limit + 1, np.int64)

    def encode(self, cells: pa.Array, rows: NDArray[np.int64]) -> NDArray[np.int16]:
        """Each cell's position in `spellings`."""
        codes = self._vocabulary.encode(cells, rows)
        self._counts += np.bincount(codes, minlength=len(self._counts))
        if len(self._vocabulary.codes) > MAX_CLASSES:
            values = [value for value in self.spellings if value.lower() not in MISSING]
            if len(values) > MAX_CLASSES:
                raise ReplayError(
                    f"{self.bad_rows.place(self.first_row(values[MAX_CLASSES]))}: column "
                    f"{quoted_name(self.name)} has more than {MAX_CLASSES:,} distinct values, the "
                    f"limit for classes. Name another column with {self.role.flag}, or pass this "
                    "one as --score if it holds probabilities."
                )
        return codes

    @property
    def spellings(self) -> list[str]:
        return list(self._vocabulary.codes)

    def count(self, spelling: str) -> int:
        return int(self._counts[self._vocabulary.codes[spelling]])

    def first_row(self, spelling: str) -> int:
        return self._vocabulary.first_rows[self._vocabulary.codes[spelling]]


@dataclass(frozen=True)
class Classes:
    """A log's classes. A class is known by its position in `names`."""

    names: tuple[str, ...]
    positive: int | None
    default_label: int | None
    by_spelling: dict[Role, NDArray[np.int16]]  # a class, NO_CLASS or BAD_CLASS for each spelling
    position_of: Callable[[str], int | None]
    scored_first: int  # the class that a list of scores starts with, if the file does not say
    notes: list[str]

    def with_default(self, truth: NDArray[np.int16]) -> NDArray[np.int16]:
        default = self.default_label
        return truth if default is None else np.where(truth == NO_CLASS, default, truth)


def find_classes(columns: list[ClassColumn], options: ReplayOptions, *, scored: bool) -> Classes:
    """Settle the classes, and report any other value. The caller counts the rows that hold one."""
    # A shadow has the live model's classes, and no say in what they are.
    all_columns, columns = columns, [each for each in columns if each.role != Role.SHADOW]
    spelling = _Spelling([column.spellings for column in columns] or [()], options)
    seen = [spelling.tally(column) for column in columns]
    keys = [spelling.key(name) for name in options.classes]
    keys = keys or (_infer(seen, scored=scored) if columns else [])
    if options.classes and len(set(keys) - {""}) < max(2, len(keys)):
        raise ReplayError(
            "--classes takes two or more different classes, as in --classes ham,spam."
        )
    if not options.classes:
        _require_shared_classes(columns, seen, spelling)
        keys = _completed(keys, options, spelling)
    if len(keys) > MAX_CLASSES:
        raise ReplayError(f"there are {len(keys):,} classes, and the limit is {MAX_CLASSES:,}.")
    names = tuple(keys if set(keys) == {"0", "1"} else map(spelling.name, keys))
    positions = {key: position for position, key in enumerate(keys)}

    def position_of(value: str | None, flag: str) -> int | None:
        if value is not None and spelling.key(value) not in positions:
            raise ReplayError(f"{flag} {quoted(value)} is none of the classes: {_listed(names)}.")
        return None if value is None else positions[spelling.key(value)]

    def recode(column: ClassColumn) -> NDArray[np.int16]:
        known = {**positions, "": NO_CLASS}
        codes = [known.get(spelling.key(value), BAD_CLASS) for value in column.spellings]
        for value, code in zip(column.spellings, codes, strict=True):
            if code == BAD_CLASS:
                problem = (
                    f"{quoted(value)} in column {quoted_name(column.name)} is none of the classes "
                    f"{_listed(names)} (--classes names others, and --score a column of scores)"
                )
                column.bad_rows.add(column.first_row(value), problem, count=0)
        return np.array(codes, np.int16)

    by_spelling = {column.role: recode(column) for column in all_columns}
    positive = position_of(options.positive, "--positive")
    if positive is None and set(keys) == {"0", "1"}:
        positive = positions["1"]
    if positive is None and len(keys) == 2:
        raise _ask_for_positive(columns, names)
    default_label = position_of(options.default_label, "--default-label")
    if default_label is None and options.feedback == "reported" and len(keys) == 2:
        default_label = int(positive == 0)
    # Models list their classes as Python sorts them, with capitals first.
    are_words = not options.classes and not any(map(_NUMBER.fullmatch, names))
    scored_first = names.index(min(names)) if are_words else 0
    notes = spelling.remarks(columns[0]) if columns else []
    if len(seen) == 2 and len(keys) > 2 and not options.classes:
        notes += _on_unpredicted([spelling.name(key) for key in keys if key not in seen[1]])
    if (
        positive is not None
        and any(seen[:1])
        and not seen[0][keys[positive]]
        and default_label != positive
    ):
        notes.append(
            f"No label is the positive class, {quoted(names[positive])}. Most likely the labels "
            "mean the opposite or are only those of one class, or --positive or --y-true is wrong."
        )
    return Classes(
        names,
        positive,
        default_label,
        by_spelling,
        lambda value: positions.get(spelling.key(value)),
        scored_first,
        notes,
    )


def class_finder(options: ReplayOptions) -> Callable[[str], int]:
    """Gives a spelling's position among classes that are known, or NO_CLASS or BAD_CLASS."""
    spelling = _Spelling([options.classes] * 2, options)
    exact = {name: position for position, name in enumerate(options.classes)}
    known = {spelling.key(name): position for name, position in exact.items()} | {"": NO_CLASS}

    def find(value: str) -> int:
        other = NO_CLASS if _PLACEHOLDER.fullmatch(value := _only_item(value)) else BAD_CLASS
        return exact[value] if value in exact else known.get(spelling.key(value), other)

    return find


def _only_item(value: str) -> str:
    """The item of a list of one, which a CSV file holds as `[1]` or `['spam']`."""
    match = _LIST_OF_ONE.fullmatch(value)
    is_tag = match and match[3] and not _NUMBER.fullmatch(match[3])  # such as [UNK]
    return value if not match or is_tag else "".join(filter(None, match.groups()))


def _on_unpredicted(names: list[str]) -> list[str]:
    note = (
        f"Only the labels have {_listed(tuple(names))}, which counts as a class that the model "
        "never predicts. If it means that there is no label, empty those cells."
    )
    return [note] if names else []


class _Spelling:
    """Gives the spellings of one class one key. The key of no value is empty."""

    def __init__(self, columns: list[Sequence[str]], options: ReplayOptions) -> None:
        """`columns` has the spellings of the labels, and then any of the predictions."""
        named = [*options.classes, *filter(None, [options.positive, options.default_label])]
        written = [value for column in columns for value in column]
        plain = [{_plain(value) for value in column} for column in columns]
        meant = set(map(_plain, named)).union(*plain[1:])
        meant.update(b for a, b in [("+", "-"), ("known", "unknown")] if a in plain[0])
        self._placeholders = {
            key.lower() for key in plain[0] - meant if _PLACEHOLDER.fullmatch(key)
        }
        plain[0] -= self._placeholders
        # What both the model and the labels say is no slip of the pen.
        shared = set.intersection(*plain) if len(plain) > 1 else set()
        others = {key for key in set.union(*plain) - MISSING if key.lower() not in _BOOLEANS}
        # Beside a third class, "no" may be Norwegian and "T" a letter.
        self._boolean = all(map(_SPREADSHEET_ERROR.fullmatch, others & shared))
        has_words = any(not _NUMBER.fullmatch(key) for key in others)
        self._missing = MISSING - (_MAY_BE_CLASSES & shared if has_words else set())
        self._missing -= {name.lower() for name in named} - {""}
        self._missing |= self._placeholders
        self._names = {self.key(value): value for value in reversed(written + named)}

    def key(self, value: str) -> str:
        if value.lower() in self._missing:
            return ""
        plain = _plain(value)
        return _BOOLEANS.get(plain.lower(), plain) if self._boolean else plain

    def name(self, key: str) -> str:
        """A number's plainest form; for any other class, its first spelling."""
        first = self._names.get(key, key)
        return key if _NUMBER.fullmatch(first) else first

    def remarks(self, truth: ClassColumn) -> list[str]:
        found = [value for value in truth.spellings if value.lower() in self._placeholders]
        note = (
            f"Rows with {_listed(tuple(found))} in column {quoted_name(truth.name)} count as "
            f"unlabelled: {sum(map(truth.count, found)):,}. If it is a class, pass --classes."
        )
        return [note] if found else []

    def tally(self, column: ClassColumn) -> Counter[str]:
        counts: Counter[str] = Counter()
        for value in column.spellings:
            counts[self.key(value)] += column.count(value)
        del counts[""]
        return counts


def _plain(value: str) -> str:
    """The plainest spelling: 1.0 is 1 and SPAM is spam. A lone letter keeps its case."""
    if _NUMBER.fullmatch(value):
        return format(Decimal(value.replace(",", ".")).normalize() + 0, "f")
    return value if len(value) == 1 else value.casefold()


def _infer(seen: list[Counter[str]], *, scored: bool) -> list[str]:
    """Every class seen, less the strays that would turn a two-class log into something else."""
    total = sum(seen, Counter[str]())
    keys = {key for key in total if not _SPREADSHEET_ERROR.fullmatch(key)}
    shared = keys.intersection(*seen)
    if len(seen) == 1:  # with scores alone to predict from, there can be only two
        keys = {"0", "1"} if {"0", "1"} <= keys else {key for key, _ in total.most_common(2)}
    elif scored and len(shared) == 2:
        keys = shared
    elif shared <= {"0", "1"} <= keys:
        keys = set(takewhile(keys.__contains__, map(str, count())))  # 2 may be a class; 7 is not
    return sorted(keys, key=lambda key: (0, float(key)) if _NUMBER.fullmatch(key) else (1, key))


def _require_shared_classes(
    columns: list[ClassColumn], seen: list[Counter[str]], spelling: _Spelling
) -> None:
    if len(seen) == 2 and all(seen) and not seen[0] & seen[1] and sum(map(len, seen)) > 2:
        truth, prediction = (
            f"column {quoted_name(column.name)} has {_listed(tuple(map(spelling.name, counts)))}"
            for column, counts in zip(columns, seen, strict=True)
        )
        raise ReplayError(
            f"{columns[1].bad_rows.files[0]}: {truth}, but {prediction}. Labels and predictions "
            "must name the same classes. For probabilities, pass the column as --score."
        )


def _completed(keys: list[str], options: ReplayOptions, spelling: _Spelling) -> list[str]:
    """The keys, with the second class added where a short log does not show it."""
    if set(keys) <= {"0", "1"} and (keys or options.positive is None):
        return ["0", "1"]
    for value in filter(None, [options.default_label, options.positive]):
        if len(keys) < 2 and spelling.key(value) not in keys:
            keys = [*keys, spelling.key(value)]
    return keys if len(keys) > 1 else [f"not {spelling.name(keys[0])}", keys[0]]


def _ask_for_positive(columns: list[ClassColumn], names: tuple[str, ...]) -> ReplayError:
    if not columns:
        return ReplayError(f"say which of {_listed(names)} is the positive class, with --positive.")
    truth = columns[0]
    rows = [truth.first_row(name) for name in names if name in truth.spellings]
    where = truth.bad_rows.place(max(rows)) if rows else truth.bad_rows.files[0]
    return ReplayError(
        f"{where}: the classes are {_listed(names)}. Say which is the positive one with --positive."
    )


def _listed(names: tuple[str, ...]) -> str:
    return ", ".join(map(quoted, names[:10])) + (", ..." if len(names) > 10 else "")
