"""Small integers for the distinct values of a column."""

import unicodedata
from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from streameval.event import MISSING_VALUE, OTHER_VALUE
from streameval.replay.cells.ids import spelt
from streameval.replay.cells.text import raw_text


class Vocabulary:
    """Numbers values as they first appear. All those past the limit get the code `limit`."""

    def __init__(self, limit: int, tidy: Callable[[str], str] = str) -> None:
        self.limit = limit
        self._tidy = tidy
        self.codes: dict[str, int] = {}
        self.first_rows: list[int] = []
        self.overflowed = False

    def encode(self, cells: pa.Array, rows: NDArray[np.int64]) -> NDArray[np.int16]:
        values, indices = distinct(cells)
        codes = np.full(len(values), self.limit, np.int16)
        for index, written in enumerate(values):
            value = unicodedata.normalize("NFC", self._tidy(written))
            if value not in self.codes and not self.overflowed:
                self._add(value, int(rows[(indices == index).argmax()]))
            codes[index] = self.codes.get(value, self.limit)
        return codes.take(indices)

    def texts(self) -> list[str]:
        """What a monitor would call the slice of each code."""
        return [*(value or MISSING_VALUE for value in self.codes), OTHER_VALUE]

    def _add(self, value: str, row: int) -> None:
        if len(self.codes) == self.limit:
            self.overflowed = True
        else:
            self.codes[value] = len(self.codes)
            self.first_rows.append(row)


def distinct(cells: pa.Array) -> tuple[list[str], NDArray[np.int32]]:
    """The values in the order in which they appear, and each cell's position among them."""
    if cells.type == pa.string() and len(cells) and not cells.null_count:
        characters, bounds = raw_text(cells)
        if (np.diff(bounds) == 1).all():  # such as 0 and 1, which need no hashing
            encoded = pc.dictionary_encode(characters[bounds[0] : bounds[-1]])
            return list(map(chr, encoded.dictionary.to_pylist())), encoded.indices.to_numpy()
    encoded = pc.dictionary_encode(cells, null_encoding="encode")
    return spelt(encoded.dictionary), encoded.indices.to_numpy()
