"""The ids of the latest false negatives and false positives, for the whole and for each slice."""

from __future__ import annotations

from collections import deque
from contextlib import suppress
from typing import Any

from streameval import codes
from streameval.event import Event


class Examples:
    """Without a positive class, every error is one class's "fn" and another's "fp"."""

    def __init__(self, positive: int) -> None:
        self.positive = positive
        self.size = 0
        self.ids: dict[tuple[int, str], deque[str]] = {}

    def resize(self, size: int) -> None:
        self.size = size
        self.ids = {key: deque(ids, size) for key, ids in self.ids.items() if size}

    def observe(self, event: Event, slice_id: int) -> None:
        """Take an outcome or a correction. The join gives its id only if that may be wanted."""
        if event.id is None:
            return
        for each in {codes.WHOLE, slice_id}:
            for outcome in self._errors(event.previous, event.predicted):
                with suppress(KeyError, ValueError):
                    self.ids[each, outcome].remove(event.id)
            for outcome in self._errors(event.truth, event.predicted):
                self.ids.setdefault((each, outcome), deque(maxlen=self.size)).append(event.id)

    def _errors(self, truth: int, predicted: int) -> list[str]:
        if truth in (codes.NONE, predicted):
            return []
        sides = ("fn", truth), ("fp", predicted)
        return [outcome for outcome, index in sides if self.positive in (codes.NONE, index)]

    def newest(self, slice_id: int, outcome: str) -> list[str]:
        return list(reversed(self.ids.get((slice_id, outcome), ())))

    def remove_slice(self, slice_id: int) -> None:
        for outcome in ("fn", "fp"):
            self.ids.pop((slice_id, outcome), None)

    def dump(self) -> list[Any]:
        return [[*key, list(ids)] for key, ids in self.ids.items()]

    def restore(self, state: list[Any]) -> None:
        self.ids = {(each, outcome): deque(ids, self.size) for each, outcome, ids in state}
