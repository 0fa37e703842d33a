"""Trials whose order means nothing, held until the last of their group has come."""

from __future__ import annotations

from typing import Any

from streameval import codes

MAX_OPEN_GROUPS = 64  # a group stays open for good only if its writer died part-way

Held = dict[tuple[int, int], list[int]]
"""Misses and hits, by slice id and class."""


class Groups:
    """Here WHOLE stands for the trials without a slice. Once taken out, it stands for all."""

    def __init__(self) -> None:
        self.held: dict[int, Held] = {}

    def hold(self, group: int, slice_id: int, index: int, hit: bool, copies: int) -> None:
        held = self.held.get(group)
        if held is None:
            if len(self.held) == MAX_OPEN_GROUPS:
                del self.held[next(iter(self.held))]
            held = self.held[group] = {}
        held.setdefault((slice_id, index), [0, 0])[hit] += copies

    def take(self, group: int) -> Held:
        return _with_totals(self.held.pop(group, {}))

    def remove_slice(self, slice_id: int) -> None:
        for group, held in self.held.items():
            for key in [each for each in held if each[0] == slice_id]:
                self._hold_both(group, codes.WHOLE, key[1], *held.pop(key))

    def _hold_both(self, group: int, slice_id: int, index: int, misses: int, hits: int) -> None:
        self.hold(group, slice_id, index, False, misses)
        self.hold(group, slice_id, index, True, hits)

    def dump(self, with_slices: bool) -> list[Any]:
        return [
            [group, [each for each in _with_totals(held).items() if with_slices or not each[0][0]]]
            for group, held in self.held.items()
        ]

    def restore(self, state: list[Any], watched: list[int]) -> None:
        for group, held in state:
            for (slice_id, index), (misses, hits) in held:
                if index not in watched:
                    raise ValueError(f"the alarm holds outcomes of unknown class {index!r}")
                self._hold_both(group, slice_id, index, misses, hits)
                if slice_id != codes.WHOLE:
                    self._hold_both(group, codes.WHOLE, index, -misses, -hits)


def _with_totals(held: Held) -> Held:
    totals: Held = {}
    for (_, index), (misses, hits) in held.items():
        total = totals.setdefault((codes.WHOLE, index), [0, 0])
        total[0] += misses
        total[1] += hits
    return {key: list(counts) for key, counts in sorted((held | totals).items())}
