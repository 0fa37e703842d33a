"""How shadows and the live model have done on the same predictions.

A shadow's class rides on its prediction's slice, so that no join or store needs a field for it.
Such a *carrier* key has a negative id. Its complement, the *tag*, holds a hash of the shadow's
name, whether the shadow said positive, and the end of the real slice's id.
"""

from __future__ import annotations

import zlib
from collections.abc import Callable, Iterable, Sequence
from itertools import product
from math import inf
from operator import attrgetter
from typing import Any

import numpy as np

from streameval import codes
from streameval.counts.run import Array, Columns
from streameval.event import Event, SliceKey
from streameval.feedback.tables import FeedbackSettings, FeedbackTables
from streameval.runtime.arrays import fill, to_bytes, zeros
from streameval.runtime.clock import Clock

MAX_SHADOWS = 4
MAX_GROUPS = 250  # slices that a comparison projects apart; the rest are projected as one
FIRST_GROUP = 2  # clear of the slice ids that have a meaning

SLICE_BITS = 46
SLICE_MASK = 0x3FFF_FFFF_FFFF
NAME_SHIFT = SLICE_BITS + 1

# A pair is 2 * live + shadow, with 1 for positive. The cells are the pairs with a negative label,
# those with a positive one, and all that were predicted.
PREDICTED = 8
CELLS = 12
POOLED = 2


def name_number(name: str) -> int:
    return zlib.crc32(name.encode()) & 0xFFFF


def carriers(name: str, key: SliceKey | None) -> tuple[SliceKey, SliceKey]:
    """The keys for this slice's predictions on which a shadow says negative, and positive."""
    key = key or SliceKey(codes.WHOLE, ())
    tag = name_number(name) << NAME_SHIFT | key.id & SLICE_MASK
    values = (*(key.values or ()), str(key.id), name)
    return SliceKey(~tag, values), SliceKey(~(tag + SLICE_MASK + 1), values)


def said_by(key: SliceKey | None) -> int:
    """1 if the key carries a shadow's positive, 0 if a negative, and otherwise NONE."""
    slice_id = codes.WHOLE if key is None else key.id
    return codes.NONE if slice_id >= 0 else ~slice_id >> SLICE_BITS & 1


def _carried(carrier: SliceKey) -> SliceKey | None:
    *values, slice_id, _ = carrier.values or ()
    return SliceKey(int(slice_id), tuple(values)) if int(slice_id) != codes.WHOLE else None


def rekeyed(
    key: SliceKey | None, change: Callable[[SliceKey | None], SliceKey | None]
) -> SliceKey | None:
    """A prediction's key with its slice changed, and any shadow's class kept."""
    if key is None or key.id >= 0 or not key.values:
        return change(key)
    return carriers(key.values[len(key.values) - 1], change(_carried(key)))[said_by(key)]


class ShadowCounts:
    """One shadow's predictions and their labels, since it began.

    `sums` has each cell's count, then its amounts, then their squares. Under `feedback`, `tables`
    has the same events by cohort. For "sampled", the first takes those on which the shadow said
    negative, and the second the others. For "reported", the third takes all.
    """

    def __init__(self, name: str, positive: int) -> None:
        self.name, self.number = name, name_number(name)
        self.positive = positive
        self.since, self.latest = inf, -inf
        self.sums = zeros(3 * CELLS, "d")
        self.tables: list[FeedbackTables | None] = [None, None, None]
        self.has_tables = False
        self.groups: dict[int, int] = {}

    def add(self, event: Event, flags: bool, slice_id: int) -> None:
        """`flags` is whether the shadow said positive."""
        # An earlier prediction belongs to a comparison of this name that has been dropped.
        is_ours = event.kind <= codes.PREDICTION or event.predicted_at >= self.since
        if is_ours and event.predicted != codes.NONE:
            self._add(event, flags)
            if self.has_tables:
                self._add_to_tables(event, flags, slice_id & SLICE_MASK)

    def _add(self, event: Event, flags: bool) -> None:
        pair = 2 * (event.predicted == self.positive) + flags
        if event.kind <= codes.PREDICTION:
            self.since, self.latest = min(self.since, event.predicted_at), event.recorded_at
            self._count(PREDICTED + pair, event, 1)
        if event.truth != codes.NONE:
            self._count(4 * (event.truth == self.positive) + pair, event, 1)
            if event.previous != codes.NONE:
                self._count(4 * (event.previous == self.positive) + pair, event, -1)

    def _add_to_tables(self, event: Event, flags: bool, short_id: int) -> None:
        side, pooled = self.tables[flags], self.tables[POOLED]
        if side is not None:
            is_sliced = short_id != codes.WHOLE or len(self.groups) > 0
            side.observe(event, self._group(short_id) if is_sliced else codes.WHOLE)
        if pooled is not None:
            pooled.observe(event, codes.WHOLE)

    def _count(self, cell: int, event: Event, sign: int) -> None:
        self.sums[cell] += sign
        if event.amount != codes.NONE:
            amount: float = event.amount
            self.sums[CELLS + cell] += sign * amount
            self.sums[2 * CELLS + cell] += sign * amount * amount

    def _group(self, short_id: int) -> int:
        group = self.groups.get(short_id)
        if group is None:
            if not self.groups:
                self._group_earlier()
            group = FIRST_GROUP + len(self.groups)
            if len(self.groups) < MAX_GROUPS:
                self.groups[short_id] = group
        return group

    def _group_earlier(self) -> None:
        """What came before the monitor's first slice name becomes a group, as a whole is a sum."""
        for side in filter(None, self.tables[:POOLED]):
            if side.first_prediction < inf:
                earlier = side.scopes[FIRST_GROUP] = side.scope(FIRST_GROUP)
                earlier.merge(side.whole)
                self.groups[codes.WHOLE] = FIRST_GROUP

    def add_columns(self, columns: Columns, shadows: Array, common: Event) -> None:
        """`add` for rows that come with their labels, where there are no `tables`."""
        sides = self.positive ^ 1, self.positive
        truths, lives, said = (
            [_is(column, side) for side in sides]
            for column in (columns.truth, columns.predicted, shadows)
        )
        for pair, (live, shadow) in enumerate(product(lives, said)):
            rows = live & shadow
            if self._count_rows(PREDICTED + pair, rows, columns.amounts):
                first = common.time if columns.times is None else columns.times[rows].min()
                self.since, self.latest = min(self.since, first), common.recorded_at
                self._count_rows(pair, rows & truths[0], columns.amounts)
                self._count_rows(4 + pair, rows & truths[1], columns.amounts)

    def _count_rows(self, cell: int, rows: Array, amounts: Array | None) -> int:
        count = int(np.count_nonzero(rows))
        self.sums[cell] += count
        if amounts is not None:
            given = amounts[rows].clip(min=0).astype(np.float64)
            self.sums[CELLS + cell] += given.sum()
            self.sums[2 * CELLS + cell] += given @ given
        return count

    def dump(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "times": None if self.since == inf else [self.since, self.latest],
            "sums": to_bytes(self.sums),
            "groups": list(self.groups.items()),
            "tables": [each and each.dump() for each in self.tables],
        }

    def restore(self, state: dict[str, Any]) -> None:
        self.since, self.latest = state["times"] or (inf, -inf)
        fill(self.sums, state["sums"])
        self.groups = dict(state["groups"])
        for tables, stored in zip(self.tables, state["tables"], strict=True):
            if tables is not None:
                tables.restore(stored)


def _is(column: Array, index: int) -> Array:
    if column.dtype == np.bool_:
        return column if index else ~column
    return np.asarray(column == index)


class Shadows:
    """The counts of the shadows that predicted last. A monitor with a third class keeps none."""

    def __init__(self, classes: int, positive: int, clock: Clock) -> None:
        self.classes = classes
        self.positive = positive
        self.clock = clock
        self.by_number: dict[int, ShadowCounts] = {}
        self.current: ShadowCounts | None = None  # the last in use; without a store, the only one
        self.keys: dict[int, SliceKey] = {}  # the real slices, by the ends of their ids
        self.wanted: Sequence[FeedbackSettings] = ()

    def configure(self, wanted: Sequence[FeedbackSettings], time: float) -> None:
        self.wanted = wanted
        for counts in self.by_number.values():
            self._fit(counts, time)

    def _fit(self, counts: ShadowCounts, start: float | None) -> None:
        """These tables learn no delays, as the monitor's own do that for all."""
        sampled = [each for each in self.wanted if each.kind == "sampled"]
        is_reported = len(sampled) < len(self.wanted)
        for position, is_kept in enumerate([sampled, sampled, is_reported]):
            tables = None
            if is_kept:
                tables = counts.tables[position]
                tables = tables or FeedbackTables(self.classes, self.positive, self.clock, start)
                tables.configure(() if position == POOLED else sampled, ())
            counts.tables[position] = tables
        counts.has_tables = bool(self.wanted)

    def begin(self, name: str) -> ShadowCounts:
        counts = self.current = ShadowCounts(name, self.positive)
        self.by_number.pop(counts.number, None)
        if len(self.by_number) >= MAX_SHADOWS:
            del self.by_number[min(self.by_number.values(), key=attrgetter("latest")).number]
        self.by_number[counts.number] = counts
        self._fit(counts, None)
        return counts

    def named(self, name: str) -> ShadowCounts | None:
        counts = self.by_number.get(name_number(name))
        return counts if counts is not None and counts.name == name else None

    def slice_of(self, carrier: SliceKey, tag: int) -> SliceKey | None:
        """The real slice. One that has been forgotten was past the cap."""
        short_id = tag & SLICE_MASK
        if short_id == codes.WHOLE:
            return None
        key = self.keys.get(short_id)
        if carrier.values is not None and (key is None or key.values is None):
            key = self.keys[short_id] = _carried(carrier)  # type: ignore[assignment]
        return SliceKey(codes.OTHER, None) if key is None else key

    def remember_only(self, slice_ids: Iterable[int]) -> None:
        self.keys = {each & SLICE_MASK: SliceKey(each, None) for each in slice_ids}

    def observe(self, event: Event, tag: int) -> None:
        counts = self.current
        if counts is None or counts.number != tag >> NAME_SHIFT:
            counts = self.current = self.by_number.get(tag >> NAME_SHIFT)
        values = None if event.slice is None else event.slice.values
        if values is not None and self.classes == 2:
            name = values[len(values) - 1]
            if counts is None or counts.name != name:
                counts = self.begin(name)
        if counts is not None:
            counts.add(event, tag >> SLICE_BITS & 1 == 1, tag)

    def observe_own(self, event: Event, shadow: int, key: SliceKey | None) -> None:
        """`observe` for a monitor without a store, given the index of the shadow's class."""
        slice_id = codes.WHOLE if key is None else key.id
        if self.current is not None:
            self.current.add(event, shadow == self.positive, slice_id)

    def dump(self) -> list[dict[str, Any]]:
        return [counts.dump() for counts in self.by_number.values()]

    def restore(self, stored: list[dict[str, Any]], slice_ids: Iterable[int]) -> None:
        for each in stored if self.classes == 2 else ():
            self.begin(each["name"]).restore(each)
        self.remember_only(slice_ids)
