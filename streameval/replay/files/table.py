"""What every file format provides."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple, Protocol

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from streameval.replay.cells.text import raw_text


class Rows(NamedTuple):
    """A batch of rows. Text is trimmed, and a column's type may differ from batch to batch."""

    numbers: NDArray[np.int64]  # from 1; in a text file, the line on which the row starts
    cells: Mapping[str, pa.Array]
    malformed: Sequence[tuple[int, str]] = ()  # the rows left out: each one's number and its fault


class FileTable(Protocol):
    """A file that is open for one reading."""

    names: Sequence[str]
    notes: list[str]  # whatever was passed over that the user may want to know of

    def read(self, columns: Sequence[str], lists: Collection[str]) -> Iterator[Rows]:
        """Read the columns. Those in `lists` may hold lists, as text such as `[0.1, 0.9]`."""

    def share_read(self) -> float:
        """How much is behind us, from 0 to 1."""


def field_at(columns: pa.Table | pa.RecordBatch, path: Sequence[str], may_list: bool) -> pa.Array:
    """A column, or a field nested in one. A list of one is its item, and any other becomes text.

    Raises `TypeError` for a longer list, unless it `may_list`.
    """
    cells = columns[path[0]]
    cells = _only_items(cells.combine_chunks() if isinstance(cells, pa.ChunkedArray) else cells)
    for key in path[1:]:
        if is_list(cells.type):
            raise TypeError(cells.type)
        cells = _only_items(pc.struct_field(cells, [key]))
    if not pa.types.is_nested(cells.type):
        return cells
    if not (may_list and is_list(cells.type)) or pa.types.is_nested(cells.type.value_type):
        raise TypeError(cells.type)
    items = pc.binary_join(cells.cast(pa.list_(pa.string())), ", ")
    return pc.binary_join_element_wise("[", items, "]", "")


def is_list(kind: pa.DataType) -> bool:
    return type(kind) in (pa.ListType, pa.LargeListType, pa.FixedSizeListType)


def _only_items(cells: pa.Array) -> pa.Array:
    while is_list(cells.type):
        lengths = pc.list_value_length(cells).fill_null(0).to_numpy()
        if lengths.max(initial=0) > 1:
            break
        cells = cells.flatten().take(pa.array(lengths.cumsum() - 1, mask=lengths == 0))
    return cells


def trimmed(text: pa.Array) -> pa.Array:
    """Strings without their padding. Mostly there is none, which is far quicker to see."""
    data, bounds = raw_text(text)
    characters = data.view(np.int8)  # past ASCII, they are negative
    if characters.min(initial=127) > ord(" "):
        return text
    ends = characters.take([bounds[:-1], bounds[1:] - 1], mode="clip")
    return text if ends.min(initial=127) > ord(" ") else pc.utf8_trim_whitespace(text)
