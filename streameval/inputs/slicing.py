"""From slice values to a slice's key."""

import json
from collections.abc import Iterable
from hashlib import blake2b
from typing import Any

from streameval import codes
from streameval.errors import InvalidEvent
from streameval.event import OTHER_VALUE, SliceKey
from streameval.inputs.scalars import slice_text
from streameval.values import shown


def slice_id(values: tuple[str, ...]) -> int:
    """A 63-bit hash, so that every process names a slice alike without asking the store."""
    if set(values) == {OTHER_VALUE}:
        return codes.OTHER
    digest = blake2b(json.dumps(values).encode(), digest_size=8).digest()
    return max(int.from_bytes(digest, "little") >> 1, codes.OTHER + 1)


def _names_in(by: Any) -> Any:
    """Its keys or column names as a new list, or `by` itself if it has none."""
    if hasattr(by, "keys"):
        return list(by.keys())
    for attribute in ("column_names", "columns"):  # Arrow; Polars
        if hasattr(by, attribute):
            return list(getattr(by, attribute))
    return by


class Slicer:
    """Knows the monitor's `by` names, and remembers recent keys."""

    def __init__(self, names: tuple[str, ...], max_slices: int) -> None:
        self.names = names
        self.room = 2 * max_slices + 1000
        self.keys: dict[tuple[str, ...], SliceKey] = {}

    def ordered(self, by: Any, within: SliceKey | None) -> list[Any]:
        """The values of a mapping, or the columns of a data frame, in the order of the names."""
        if within is not None:
            raise InvalidEvent("a slice has its values already; give others to the monitor itself")
        if not self.names:
            raise InvalidEvent("this monitor has no slices; declare them with Monitor(by=...)")
        given = _names_in(by)
        if given is by or len(given) != len(self.names) or set(given) != set(self.names):
            raise InvalidEvent(f"expected a value for each of {self.names}, but got {shown(given)}")
        return [by[name] for name in self.names]

    def key(self, values: Iterable[object]) -> SliceKey:
        texts = tuple([slice_text(value) for value in values])
        key = self.keys.get(texts)
        if key is None:
            if len(self.keys) >= self.room:
                self.keys.clear()
            key = self.keys[texts] = SliceKey(slice_id(texts), texts)
        return key
