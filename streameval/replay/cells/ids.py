"""Ids and slice values, which match by their text.

`inputs.scalars` has the rule by which a value is spelt. This only finds the value that a file's
text stands for, such as the 7 that pandas writes as `7.0`, and has that rule spell it.
"""

import re
import unicodedata
from collections.abc import Callable, Iterable
from functools import cached_property
from uuid import UUID

import pyarrow as pa
import pyarrow.compute as pc

from streameval.event import MISSING_VALUE
from streameval.inputs.scalars import id_text, slice_text
from streameval.replay.cells.text import as_text

# R writes 1e+05, and Java 1.0E7. With neither a point nor a sign, it may be a hexadecimal id.
_EXPONENT = r"^-?\d(\.\d+[eE]\+?|[eE]\+)\d\d?$"
_ZERO_DECIMALS = r"^(-?\d+)\.0+$"
_BOOLEANS = {"true": True, "false": False}


def parse_ids(cells: pa.Array) -> pa.Array:
    """The ids as text, empty where there is none."""
    if pa.types.is_floating(cells.type):
        cells = pc.if_else(pc.is_nan(cells), None, cells.cast(pa.float64()))
        try:
            cells = cells.cast(pa.int64())
        except pa.ArrowInvalid:
            cells = pa.array(spelt(cells), pa.string())
    ids = as_text(cells)
    characters = (ids.buffers()[2] or pa.py_buffer(b"")).to_pybytes()
    if b"." not in characters and b"+" not in characters:
        return ids
    if pc.any(has_exponent := pc.match_substring_regex(ids, _EXPONENT)).as_py():
        whole = [_without_exponent(each) for each in ids.filter(has_exponent).to_pylist()]
        ids = pc.replace_with_mask(ids, has_exponent, pa.array(whole, pa.string()))
    return pc.replace_substring_regex(ids, _ZERO_DECIMALS, r"\1")


def without_leading_zeros(ids: pa.Array) -> pa.Array:
    return pc.replace_substring_regex(ids, r"^0+(\d+)$", r"\1")


def bytes_as_text(value: bytes) -> str:
    """Bytes as text. Sixteen that are not printable are a UUID, as Parquet holds one."""
    is_uuid = len(value) == 16 and not (value.isascii() and value.decode().isprintable())
    return id_text(UUID(bytes=value)) if is_uuid else slice_text(value)


def spelt(cells: pa.Array) -> list[str]:
    """Cells of any type as a monitor spells those values. Empty where there is none."""
    if cells.type == pa.string():
        return list(as_text(cells).to_pylist())
    if pa.types.is_timestamp(cells.type):
        cells = cells.cast(pa.timestamp("us", cells.type.tz), safe=False)
    texts = map(slice_text, cells.to_pylist())
    return ["" if text == MISSING_VALUE else text for text in texts]


class SliceSpelling:
    """Finds a stored monitor's slice for a text that may stand for a boolean or a number.

    `stored` gives the values that the monitor has for one name, which settle any doubt.
    """

    def __init__(self, stored: Callable[[], Iterable[str]]) -> None:
        self._read_stored = stored

    def __call__(self, text: str) -> str:
        meant = _meant(text)
        if meant == text and text.isascii() and not (text.isdecimal() or text in ("True", "False")):
            return text
        default = meant if not text or text.lower() in _BOOLEANS else text
        return self._stored.get(text) or self._stored.get(meant, default)

    @cached_property
    def _stored(self) -> dict[str, str]:
        values = list(self._read_stored())
        return {_meant(each): each for each in values} | {each: each for each in values}


def _meant(text: str) -> str:
    if not text or text.lower() in _BOOLEANS:
        return slice_text(_BOOLEANS.get(text.lower()))
    if re.match(_EXPONENT, text):
        return _without_exponent(text)
    return re.sub(_ZERO_DECIMALS, r"\1", unicodedata.normalize("NFC", text))


def _without_exponent(text: str) -> str:
    whole = slice_text(float(text))
    return whole if whole.lstrip("-").isdecimal() else text
