"""Holds the trials of a batch, whose order means nothing, until the last has come."""

from __future__ import annotations

from collections.abc import Iterable
from operator import itemgetter
from random import Random
from typing import Any

from streameval import codes

MAX_OPEN_GROUPS = 64  # a group stays open for good only if its writer died part-way

Held = dict[tuple[int, int], list[int]]
"""Misses and hits, by slice id and class."""
Dated = tuple[float, int, int, bool]
"""A trial's time, slice id and class, and whether it is a hit."""


class Groups:
    """The trials of each open group. They are counted, unless their time is not the first one's.

    Here WHOLE stands for the trials without a slice. Once taken out, it stands for all.
    """

    def __init__(self) -> None:
        self.held: dict[int, Held] = {}
        self.times: dict[int, float] = {}
        self.dated: dict[int, list[Dated]] = {}

    def hold(
        self, group: int, slice_id: int, index: int, hit: bool, copies: int, time: float
    ) -> None:
        held = self._open(group)
        # The rows of a table are sums, whose times would put all the misses of an hour together.
        if group != codes.TABLE_GROUP and self.times.setdefault(group, time) != time:
            self.dated.setdefault(group, []).append((time, slice_id, index, hit))
        else:
            held.setdefault((slice_id, index), [0, 0])[hit] += copies

    def _open(self, group: int) -> Held:
        held = self.held.get(group)
        if held is None:
            if len(self.held) == MAX_OPEN_GROUPS:
                oldest = next(iter(self.held))
                self.take(oldest, 0.0)
                self.dated.pop(oldest, None)
            held = self.held[group] = {}
        return held

    def take_dated(self, group: int, seed: int) -> list[Dated]:
        """All the trials of a group that has several times, oldest first; otherwise none."""
        trials = self.dated.pop(group, [])
        if trials:
            for (slice_id, index), (misses, hits) in self.held.pop(group, {}).items():
                first = self.times[group], slice_id, index
                trials += [(*first, False)] * misses + [(*first, True)] * hits
            Random(seed + len(trials)).shuffle(trials)
            trials.sort(key=itemgetter(0))
        return trials

    def take(self, group: int, otherwise: float) -> tuple[Held, float]:
        """A group's counts, and their time."""
        return _with_totals(self.held.pop(group, {})), self.times.pop(group, otherwise)

    def remove_slice(self, slice_id: int) -> None:
        for group, held in self.held.items():
            for key in [each for each in held if each[0] == slice_id]:
                self._hold_both(group, codes.WHOLE, key[1], *held.pop(key))
        for trials in self.dated.values():
            trials[:] = [
                (t, codes.WHOLE if s == slice_id else s, i, hit) for t, s, i, hit in trials
            ]

    def _hold_both(self, group: int, slice_id: int, index: int, misses: int, hits: int) -> None:
        counts = self._open(group).setdefault((slice_id, index), [0, 0])
        counts[:] = counts[0] + misses, counts[1] + hits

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

    def dump_dated(self) -> list[Any]:
        return [
            [group, time, list(self.dated.get(group, ()))] for group, time in self.times.items()
        ]

    def restore_dated(self, state: Iterable[Any], watched: list[int]) -> None:
        for group, time, trials in state:
            self.times[group] = time
            self.dated[group] = [(t, s, watched[watched.index(i)], hit) for t, s, i, hit in trials]


def _with_totals(held: Held) -> Held:
    totals: Held = {}
    for (_, index), (misses, hits) in held.items():
        total = totals.setdefault((codes.WHOLE, index), [0, 0])
        total[0] += misses
        total[1] += hits
    return {key: list(counts) for key, counts in sorted((held | totals).items())}
