"""What is said of an item's several labels, as a column for each label."""

from collections.abc import Sequence, Set
from typing import Any

from streameval.errors import InvalidEvent
from streameval.inputs.columns import as_column
from streameval.values import as_array, is_missing, is_single, shown, unboxed


def split_row(row: Any, labels: Sequence[str], name: str) -> list[Any]:
    """A value for each label, from a set, a mapping or a row in their order. None is unknown."""
    if is_missing(row):
        return [None] * len(labels)
    if hasattr(row, "keys") and all(isinstance(key, str) for key in list(row.keys())):
        _check_known(list(row.keys()), labels, name)
        return [unboxed(row.get(label)) for label in labels]
    if isinstance(row, str) or not is_single(row):
        values = (
            [row]
            if isinstance(row, str)
            else list(row if isinstance(row, Set) else as_column(row, name))
        )
        if name != "score" and (isinstance(row, Set) or all(isinstance(v, str) for v in values)):
            _check_known(values, labels, name)
            return [int(label in values) for label in labels]
        if len(values) == len(labels) and not isinstance(row, Set):
            return values
    sets = "" if name == "score" else "a set of labels, "
    raise InvalidEvent(
        f"{name} must be {sets}a mapping by label, or a row with a value for each of "
        f"{shown(tuple(labels))}; got {shown(row)}"
    )


def split_rows(rows: Any, labels: Sequence[str], name: str) -> list[Any]:
    """A column for each label, from a table or from rows that `split_row` takes."""
    if rows is None:
        return [None] * len(labels)
    is_mapping = hasattr(rows, "keys") and not hasattr(rows, "ndim")
    names = list(
        rows if is_mapping else getattr(rows, "column_names", getattr(rows, "columns", ()))
    )
    if is_mapping or (names and all(isinstance(each, str) for each in names)):
        _check_known(names, labels, name)
        given = {label: as_column(rows[label], name) for label in names}
        unknown = [None] * max(map(len, given.values()), default=0)
        if any(len(column) != len(unknown) for column in given.values()):
            raise InvalidEvent(f"the columns of {name} differ in length")
        return [given.get(label, unknown) for label in labels]
    if len(getattr(rows, "shape", ())) == 2:
        table = as_array(rows.toarray() if hasattr(rows, "toarray") else rows)
        if table.shape[1] != len(labels):
            raise InvalidEvent(
                f"{name} must have a column for each of {shown(tuple(labels))}, but its shape is "
                f"{table.shape}"
            )
        return list(table.T)
    split = []
    for position, row in enumerate(as_column(rows, name)):
        try:
            split.append(split_row(row, labels, name))
        except InvalidEvent as error:
            raise InvalidEvent(f"at position {position}: {error}") from None
    return [[row[index] for row in split] for index in range(len(labels))]


def _check_known(given: list[Any], labels: Sequence[str], name: str) -> None:
    for label in given:
        if label not in labels:
            raise InvalidEvent(
                f"{name} has {shown(label)}, which is not one of the labels {shown(tuple(labels))}"
            )
