"""From a class's value to its index."""

from collections.abc import Hashable
from numbers import Real
from typing import Any

import numpy as np

from streameval import codes
from streameval.errors import InvalidEvent
from streameval.runtime import native
from streameval.values import batch_hint, is_missing, shown, unboxed

MAX_TYPES = 32
IGNORED = (-1, -100)  # scikit-learn's and PyTorch's marks for a row without a label
OUTLIER_ADVICE = (
    "an outlier detector returns -1 for an outlier, and 1 means inlier there, which this monitor "
    "counts as class 1; use Monitor(classes=(1, -1), positive=-1), with labels to match"
)


class ClassIndex:
    """Values match by equality and hash.

    Comparing across types is slow (`np.True_ == 1` takes a microsecond), so the commonest types
    have shortcuts, and each other type that turns up gets a table of its own.
    """

    def __init__(self, classes: tuple[Hashable, ...]) -> None:
        self.classes = classes
        self.first, self.second = classes[:2]
        self.indexes = {value: index for index, value in enumerate(classes)}
        self.tables: dict[type, dict[Any, int]] = {}
        self.of_true = self.indexes.get(True, codes.NONE)
        self.of_false = self.indexes.get(False, codes.NONE)
        self.two_texts = list(map(type, classes)) == [str, str]
        self.numpy_int, self.numpy_bool, self.numpy_str = np.int64, np.bool_, np.str_

    def find(self, value: object, role: str) -> int:
        """The index, or NONE for a missing value. `role` is the argument's name."""
        if value is None:
            return codes.NONE
        index = self.known(value)
        return self._learn(value, role) if index == codes.NONE else index

    def known(self, value: Any) -> int:
        """The index of a value that has been seen before, or NONE."""
        kind: Any = type(value)
        if kind is self.numpy_int:
            value, kind = native.as_index(value), int
        if (value is self.first) + (value is self.second):
            return 1 if value is self.second else 0
        if kind is bool or kind is self.numpy_bool:
            return self.of_true if value else self.of_false
        if self.two_texts and (kind is str or kind is self.numpy_str):
            if native.same_text(value, self.first):
                return 0
            return 1 if native.same_text(value, self.second) else codes.NONE
        table = self.tables.get(kind)
        try:
            return codes.NONE if table is None else table.get(value, codes.NONE)
        except TypeError:  # such as a tuple that holds a list
            return codes.NONE

    def _learn(self, value: Any, role: str) -> int:
        value = unboxed(value)
        if is_missing(value):
            return codes.NONE
        try:
            index = self.indexes[value]
        except (KeyError, TypeError):
            raise InvalidEvent(
                f"{role} is {shown(value)}, which is not one of the classes {shown(self.classes)}"
                f"{self._hint(value, role)}"
            ) from None
        if type(value) is self.numpy_int:
            value = native.as_index(value)
        if type(value) in self.tables or len(self.tables) < MAX_TYPES:
            self.tables.setdefault(type(value), {})[value] = index
        return index

    def _hint(self, value: object, role: str) -> str:
        if role == "y_pred" and isinstance(value, (float, np.floating)) and not value.is_integer():
            if 0 < value < 1:
                return "; pass a probability as score=, or wrap with returns='score'"
            return "; if it is a logit, wrap with returns='logits'"
        if isinstance(value, Real) and value in IGNORED:
            is_outlier = value == -1 and set(self.classes) == {0, 1}
            other = f"; but {OUTLIER_ADVICE}" if is_outlier else ", or else declare it in classes="
            return f"; if it means 'ignore' or 'unknown', pass None in its place{other}"
        if hint := batch_hint(value):
            return hint
        if isinstance(value, str) and value in map(str, self.classes):
            return "; it is text, and the class is not"
        return "; declare them with Monitor(classes=...)"
