"""From a shadow's predicted class to the slice key that carries it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from streameval import codes
from streameval.counts.run import Array
from streameval.counts.shadows import carriers
from streameval.errors import InvalidEvent
from streameval.event import SliceKey
from streameval.inputs.classes import ClassIndex
from streameval.values import shown

NO_SHADOW = "got a shadow's prediction, but this monitor has none; name it with Monitor(shadow=...)"


class ShadowEncoder:
    """`name` is None for a monitor that has no shadow. It remembers the keys of recent slices."""

    def __init__(
        self, name: str | None, classes: ClassIndex, positive: int, max_slices: int
    ) -> None:
        self.name = name
        self.classes = classes
        self.positive = positive
        self.room = 2 * max_slices + 1000
        self.known: dict[SliceKey, tuple[SliceKey, SliceKey]] = {}
        self.unsliced = carriers(name or "", None)

    def carrier(self, key: SliceKey | None, shadow: object) -> SliceKey | None:
        """A prediction's key with the shadow's class on it, unless that is missing."""
        index = self.classes.known(shadow)
        if index == codes.NONE or self.name is None:
            index = self._class_index(shadow)
        return key if index == codes.NONE else self._carriers(key)[index == self.positive]

    def _class_index(self, shadow: object) -> int:
        if shadow is not None and self.name is None:
            raise InvalidEvent(NO_SHADOW)
        try:
            return self.classes.find(shadow, "shadow")
        except InvalidEvent:
            if isinstance(shadow, (float, np.floating)) and 0 < shadow < 1:
                raise InvalidEvent(
                    f"shadow is {shown(shadow)}, but must be a class; apply the shadow's own "
                    "threshold to its score first"
                ) from None
            raise

    def checked(self, shadows: Array) -> Array | None:
        """A column of class indexes. A monitor without a shadow takes only one that is empty."""
        if self.name is not None:
            return shadows
        if (shadows != codes.NONE).any():
            raise InvalidEvent(NO_SHADOW)
        return None

    def _carriers(self, key: SliceKey | None) -> tuple[SliceKey, SliceKey]:
        if key is None:
            return self.unsliced
        pair = self.known.get(key)
        if pair is None:
            if len(self.known) >= self.room:
                self.known.clear()
            pair = self.known[key] = carriers(self.name or "", key)
        return pair

    def carried(
        self, shadows: Array, slices: Array | None, keys: Sequence[SliceKey | None]
    ) -> tuple[Array, list[Any]]:
        """`carrier` for a column of class indexes: each row's position in a new list of keys."""
        positions = (shadows != codes.NONE).astype(np.int32) + (shadows == self.positive)
        if slices is not None:
            positions += 3 * slices
        carrying: list[SliceKey | None] = []
        for key in keys:
            carrying += [key, *self._carriers(key)]
        return positions, carrying
