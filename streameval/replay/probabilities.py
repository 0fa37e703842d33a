"""A probability for each class, in columns of their own or in lists that the row names."""

import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streameval.replay.cells.text import as_floats, as_mask, as_text, is_missing
from streameval.replay.columns import Header, normalised
from streameval.replay.errors import quoted, quoted_name
from streameval.replay.files.table import Rows
from streameval.replay.options import ReplayOptions, Role

_CLASS_LISTS = ("classes", "class_names", "class_labels", "display_names", "labels")
_ITEM = re.compile(r"""'([^']*)'|"([^"]*)"|([^,\s](?:[^,]*[^,\s])?)""")


class Probabilities:
    """Turns probabilities by class into a list of two scores, or else the likeliest class.

    It gives the roles in `columns` the names of the columns that `complete` adds.
    """

    def __init__(
        self,
        header: Header,
        columns: dict[Role, str],
        by_class: dict[str, str],
        options: ReplayOptions,
    ) -> None:
        self._by_class, self._classes = by_class, list(options.classes)
        self._score = score = columns.get(Role.SCORE, "")
        self._names_column = self._likeliest = ""
        self.order: Sequence[str] = ()
        """The classes of a list of two, if the file names them."""
        self.lists: set[str] = set()
        """The columns that may hold lists."""
        # A list under the bare name "score" may be of anything, such as logits or the top three.
        if score and (Role.SCORE in options.columns or normalised(score) != Role.SCORE):
            prefix = score[: score.rfind(".") + 1]
            found = (name for each in _CLASS_LISTS for name in header.like(prefix + each))
            self._names_column = next(iter(header.free(found, columns.values())), "")
            self.lists = {score, self._names_column} - {""}
        if by_class:
            self._score = next(name[: name.rfind(key)] + "*" for key, name in by_class.items())
            self.order = list(by_class)
        self.sources = [*columns.values(), *by_class.values(), *self.lists]
        """The file's own columns, from which every role is filled."""
        if len(by_class) == 2:
            columns[Role.SCORE] = self._score
        has_many = len(by_class) > 2 or (self.lists and len(self._classes) > 2)
        if Role.PREDICTION not in columns and (has_many or self._names_column):
            self._likeliest = columns[Role.PREDICTION] = f"the likeliest of {self._score}"

    def complete(self, rows: Rows) -> Rows:
        cells, faults = dict(rows.cells), np.zeros(len(rows.numbers), np.bool_)
        if len(self._by_class) == 2:
            first, second = (as_text(cells[name]) for name in self._by_class.values())
            # Decimal commas would split the list.
            items = (pc.replace_substring(each, ",", ".") for each in (first, second))
            lists = pc.binary_join_element_wise("[", next(items), " ", next(items), "]", "")
            cells[self._score] = pc.if_else(is_missing(first) & is_missing(second), "", lists)
        elif self._by_class and self._likeliest:
            cells[self._likeliest], faults = self._from_columns(cells)
        elif self._names_column or self._likeliest:
            faults = self._from_lists(cells)
        if not faults.any():
            return rows._replace(cells=cells)
        problem = f"column {quoted_name(self._score)} does not have a number for each class"
        malformed = [*rows.malformed, *((int(row), problem) for row in rows.numbers[faults])]
        return Rows(
            rows.numbers[~faults], {k: v.filter(~faults) for k, v in cells.items()}, malformed
        )

    def first_is(self, positions: Sequence[int | None], default: int) -> int:
        """The class that a list of two scores first. `positions` are those of `order`."""
        if set(positions) == {0, 1}:
            return positions.index(0)
        if self.order and list(self.order) != ["0", "1"]:
            raise ValueError(
                f"column {quoted_name(self._score)} has probabilities for "
                f"{' and '.join(map(quoted, self.order))}, which are not the two classes. Name the "
                "positive class's column with --score"
            )
        return default

    def _from_columns(self, cells: dict[str, pa.Array]) -> tuple[pa.Array, np.ndarray]:
        columns = [cells[name] for name in self._by_class.values()]
        table = np.column_stack([as_floats(each) for each in columns])
        absent = np.logical_and.reduce([is_missing(each) for each in columns])
        names = list(self._by_class)
        is_numbered = names == list(map(str, range(len(self._classes))))
        if is_numbered and not set(names) & set(self._classes):
            names = self._classes
        likeliest = pa.array(names).take(pa.array(table.argmax(axis=1), mask=absent))
        return likeliest, np.isnan(table).any(axis=1) & ~absent

    def _from_lists(self, cells: dict[str, pa.Array]) -> np.ndarray:
        scores = as_text(cells[self._score])
        texts, likeliest = scores.to_pylist(), [""] * len(scores)
        named = as_text(cells[self._names_column]).to_pylist() if self._names_column else None
        faults = np.zeros(len(scores), np.bool_)
        for row in np.flatnonzero(as_mask(pc.starts_with(scores, "["))):
            items = texts[row][1:-1].replace(",", " ").split()
            names = _items(named[row]) if named and named[row] else self._classes
            try:
                by_class = dict(zip(names, map(float, items), strict=True))
                if len(by_class) > 2:
                    likeliest[row] = max(by_class, key=by_class.__getitem__)
                    continue
                self.order = self.order or sorted(by_class)
                texts[row] = str([by_class[name] for name in self.order])
            except (ValueError, KeyError):
                faults[row] = True
        cells[self._score] = pa.array(texts, pa.string())
        if self._likeliest:
            cells[self._likeliest] = pa.array(likeliest, pa.string())
        return faults


def choose_columns(
    header: Header, roles: Sequence[Role], named: dict[Role, str], options: ReplayOptions
) -> tuple[dict[Role, str], Probabilities]:
    """The column for each role that has one, including those that probabilities give."""
    by_class, score = {}, named.get(Role.SCORE)
    if Role.SCORE in roles and score and ("*" in score or not header.like(score)):
        by_class = header.by_class(score)
    columns = header.assign([r for r in roles if not (by_class and r == Role.SCORE)], named)
    if Role.SCORE in roles and not (by_class or columns.keys() & {Role.PREDICTION, Role.SCORE}):
        by_class = header.by_class(None, columns.values())
    return columns, Probabilities(header, columns, by_class, options)


def may_list_classes(name: str) -> bool:
    return normalised(name.rpartition(".")[2]) in map(normalised, _CLASS_LISTS)


def _items(text: str) -> list[str]:
    """The names in a list, as JSON, Python or NumPy writes one."""
    return ["".join(groups) for groups in _ITEM.findall(text.strip("[]"))]
