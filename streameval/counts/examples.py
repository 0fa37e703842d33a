"""The ids of the latest false negatives and false positives, for the whole and for each slice."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable
from typing import Any

from streameval import codes
from streameval.event import Event


def of_class(outcome: str, index: int) -> str:
    """The name of one class's own list, which only the whole keeps, and only without a positive."""
    return f"{outcome} {index}"


class Examples:
    """Without a positive class, every error is one class's "fn" and another's "fp"."""

    def __init__(self, positive: int) -> None:
        self.positive = positive
        self.size = 0
        self.lifetime = 0.0
        self.ids: dict[tuple[int, str], deque[tuple[str, float]]] = {}  # each with when it came

    def configure(self, size: int, lifetime: float) -> None:
        self.size, self.lifetime = size, lifetime
        self.ids = {key: deque(ids, size) for key, ids in self.ids.items() if size}

    def observe(self, event: Event, slice_id: int) -> None:
        """Take an outcome or a correction. The join gives its id only if that may be wanted."""
        if event.id is None:
            return
        for each in {codes.WHOLE, slice_id}:
            for outcome in self._errors(event.previous, event.predicted, each):
                kept = [pair for pair in self.ids.get((each, outcome), ()) if pair[0] != event.id]
                self.ids[each, outcome] = deque(kept, self.size)
            for outcome in self._errors(event.truth, event.predicted, each):
                ids = self.ids.setdefault((each, outcome), deque(maxlen=self.size))
                ids.append((event.id, event.recorded_at))

    def _errors(self, truth: int, predicted: int, slice_id: int) -> list[str]:
        if truth in (codes.NONE, predicted):
            return []
        sides = ("fn", truth), ("fp", predicted)
        found = [outcome for outcome, index in sides if self.positive in (codes.NONE, index)]
        if self.positive == codes.NONE and slice_id == codes.WHOLE:
            found += [of_class(*each) for each in sides]
        return found

    def newest(self, slice_id: int, outcome: str, now: float) -> list[str]:
        pairs = reversed(self.ids.get((slice_id, outcome), ()))
        return [each for each, time in pairs if time >= now - self.lifetime]

    def expire(self, now: float) -> None:
        """An id may be personal data, so it does not outlast the figures that it explains."""
        for key, pairs in self.ids.items():
            self.ids[key] = deque([p for p in pairs if p[1] >= now - self.lifetime], self.size)

    def remove_slice(self, slice_id: int) -> None:
        for outcome in ("fn", "fp"):
            self.ids.pop((slice_id, outcome), None)

    def dump(self) -> list[Any]:
        return [[*key, [each for each, _ in ids]] for key, ids in self.ids.items() if ids]

    def dump_times(self) -> list[tuple[str, float]]:
        """Apart from the ids, so that 0.2.0 can read those."""
        return list(dict(sorted(pair for pairs in self.ids.values() for pair in pairs)).items())

    def restore(self, state: list[Any], times: Iterable[Any], undated: float) -> None:
        came = dict(times)
        self.ids = {
            (slice_id, outcome): deque([(each, came.get(each, undated)) for each in ids], self.size)
            for slice_id, outcome, ids in state
        }
