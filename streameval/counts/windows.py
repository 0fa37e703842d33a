"""Sliding windows over a stream of small integer codes, each with an optional weight.

A window's cells hold a count for each code, and then `sums` more numbers for each: none, the sum of
its probabilities, or the low and the high part of the sum of its amounts. Amounts take two numbers
so that no sum of them can overflow.
"""

from __future__ import annotations

from array import array
from bisect import bisect_right, insort
from math import floor, inf
from typing import Any, NamedTuple

from streameval import codes
from streameval.counts.pairs import count_pairs
from streameval.counts.run import Run
from streameval.pickles import keep_old_path
from streameval.runtime.arrays import fill, to_bytes, zeros
from streameval.runtime.clock import Clock

# What the weights of a series are. Each value is also how many numbers a sum of them takes.
UNWEIGHTED = 0
PROBABILITIES = 1
AMOUNTS = 2

PROBABILITY_BITS = 24
LOW_BITS = 40
LOW_MASK = 0xFF_FFFF_FFFF
WORD_MASK = 0xFFFF_FFFF_FFFF_FFFF
BUCKETS_PER_SPAN = 64  # so nothing older than 1 + 1/64 spans is counted
FIRST_ROWS = BUCKETS_PER_SPAN + 3
MAX_BUCKETS_AHEAD = 7 * BUCKETS_PER_SPAN
SLOT_MASK = 127
NO_BUCKET = -(2**63)


class Window(NamedTuple):
    """The last `size` outcomes, the last `span` seconds, or with neither, all time."""

    label: str
    size: int | None = None
    span: float | None = None


ALL_TIME = Window("all")

keep_old_path("streameval.accumulators.window", Window)


def entry_bits(code_count: int, sums: int) -> int:
    """The room that one event takes in a count window: a power of two, so none straddles words."""
    needed = (code_count - 1).bit_length() + (PROBABILITY_BITS if sums == PROBABILITIES else 0)
    return 1 << (needed - 1).bit_length()


def amount_sums(cells: Any) -> list[int]:
    """Each code's sum, from the cells of a window of amounts."""
    count = len(cells) // 3
    lows, highs = cells[count : 2 * count], cells[2 * count :]
    return [(high << LOW_BITS) + low for low, high in zip(lows, highs, strict=True)]


def _withdraw(
    cells: Any, at: int, code_count: int, has_amounts: bool, amount: int, copies: int
) -> int:
    """Take events back out of the cell `at`, and say how many it had to give.

    It may have too few, as when its window or slice is younger than they are.
    """
    taken: int = min(copies, cells[at])
    cells[at] -= taken
    if has_amounts:
        low, high = at + code_count, at + 2 * code_count
        left = max((cells[high] << LOW_BITS) + cells[low] - amount, 0) if cells[at] else 0
        cells[high], cells[low] = left >> LOW_BITS, left & LOW_MASK
    return taken


def _floor(position: float) -> int:
    """`math.floor`, which compiled code would have to call through Python."""
    whole = int(position)
    return whole - (position < whole)


class Totals:
    """The window that nothing leaves."""

    def __init__(self, code_count: int, sums: int) -> None:
        self.code_count = code_count
        self.is_weighted, self.has_amounts = sums != UNWEIGHTED, sums == AMOUNTS
        self.cells = zeros((1 + sums) * code_count)

    def add_weight(self, code: int, weight: int) -> None:
        at = self.code_count + code
        self.cells[at] += weight
        if self.has_amounts:
            self.cells[at + self.code_count] += self.cells[at] >> LOW_BITS
            self.cells[at] &= LOW_MASK

    def add_rows(self, run: Run, start: int, stop: int) -> None:
        # Compiled code reads an attribute afresh for each row, but not a local.
        row_codes, cells, is_weighted = run.row_codes, self.cells, self.is_weighted
        for row in range(start, stop):
            code = row_codes[row]
            if code != codes.NONE:
                cells[code] += 1
                if is_weighted:
                    self.add_weight(code, run.weights[row])

    def withdraw(self, code: int, amount: int, copies: int) -> int:
        return _withdraw(self.cells, code, self.code_count, self.has_amounts, amount, copies)


class CountWindow:
    """Exactly the last `size` events, in a bit-packed ring.

    The ring starts full of code 0, so that every push has something to evict; `blanks` is how many
    of those are left. A probability shares its code's entry; amounts have a ring of their own.
    """

    def __init__(self, size: int, code_count: int, sums: int) -> None:
        self.size = size
        self.next: CountWindow | None = None
        self.code_count = code_count
        self.code_bits = (code_count - 1).bit_length()
        self.bits = entry_bits(code_count, sums)
        # Two spare words keep a whole-word write clear of the events not yet evicted.
        self.word_count = size * self.bits // 64 + 3
        self.words = zeros(self.word_count, "Q")
        self.end = 64 * self.word_count
        self.head = size * self.bits
        self.tail = 0
        self.blanks = size
        # Room for whatever the code's bits can spell, so that no stored ring indexes past it.
        self.code_mask = (1 << self.code_bits) - 1
        self.entry_mask = WORD_MASK >> (64 - self.bits)
        self.cells = zeros(sums * code_count + self.code_mask + 1)
        self.is_weighted, self.has_amounts = sums != UNWEIGHTED, sums == AMOUNTS
        self.amounts = zeros(size if self.has_amounts else 0)
        self.oldest_amount = 0

    def add(self, code: int, weight: int) -> None:
        """Push an event, and pass it down the chain."""
        if self.is_weighted:
            self._push_weighted(code, weight)
        else:
            self._push(code, code)
        if self.next is not None:
            self.next.add(code, weight)

    def add_rows(self, run: Run, start: int, stop: int) -> None:
        first, wanted = (stop if stop - start > self.size else start), self.size
        while first > start and wanted:  # earlier rows would only be pushed out again
            first -= 1
            wanted -= run.row_codes[first] != codes.NONE
        for row in range(first, stop):
            code = run.row_codes[row]
            if code != codes.NONE and self.is_weighted:
                self._push_weighted(code, run.weights[row])
            elif code != codes.NONE:
                self._push(code, code)
        if self.next is not None:
            self.next.add_rows(run, start, stop)

    def _push(self, code: int, entry: int) -> int:
        """Returns the entry that this pushes out."""
        head, tail = self.head, self.tail
        if head & 63:
            entry = self.words[head >> 6] | entry << (head & 63)
        self.words[head >> 6] = entry
        evicted: int = self.words[tail >> 6] >> (tail & 63) & self.entry_mask
        head, tail = head + self.bits, tail + self.bits
        self.head = 0 if head == self.end else head
        self.tail = 0 if tail == self.end else tail
        self.cells[code] += 1
        if self.blanks:
            self.blanks -= 1
        else:
            self.cells[evicted & self.code_mask] -= 1
        return evicted

    def _push_weighted(self, code: int, weight: int) -> None:
        if not self.has_amounts:
            evicted = self._push(code, weight << self.code_bits | code)
            self.cells[self.code_count + code] += weight
            self.cells[self.code_count + (evicted & self.code_mask)] -= evicted >> self.code_bits
        else:
            evicted, at = self._push(code, code), self.oldest_amount
            self._add_amount(code, weight)
            self._add_amount(evicted & self.code_mask, -self.amounts[at])
            self.amounts[at] = weight
            self.oldest_amount = 0 if at + 1 == self.size else at + 1

    def _add_amount(self, code: int, amount: int) -> None:
        low = self.cells[self.code_count + code] + amount
        self.cells[self.code_count + code] = low & LOW_MASK
        self.cells[2 * self.code_count + code] += low >> LOW_BITS

    def add_pairs(self, words: Any, added: list[int]) -> None:
        """Push words from `pack_pairs`, which hold `added` of each code."""
        if (excess := len(words) - self.word_count) > 0:  # these would only be pushed out again
            words = words[excess:]
            added = count_pairs(words)
        pushed_out = zeros(len(words), "Q")
        self._swap_words(words, pushed_out)
        blanks = min(self.blanks, sum(added))
        self.blanks -= blanks
        self.cells[0] += blanks
        evicted = [blanks, 0, 0, 0] if self.blanks else count_pairs(pushed_out)
        for code in range(4):
            self.cells[code] += added[code] - evicted[code]

    def _swap_words(self, words: Any, evicted: Any) -> None:
        full = WORD_MASK  # C drops the bits shifted past a word, and Python must be told to
        ring, last = self.words, self.word_count - 1
        head, head_shift = self.head >> 6, self.head & 63
        tail, tail_shift = self.tail >> 6, self.tail & 63
        carry = ring[head] if head_shift else 0
        for i in range(len(words)):
            ring[head] = carry | words[i] << head_shift & full
            head = 0 if head == last else head + 1
            ring[head] = carry = words[i] >> 1 >> (63 - head_shift)  # C cannot shift by 64
            low = ring[tail] >> tail_shift
            tail = 0 if tail == last else tail + 1
            evicted[i] = low | ring[tail] << 1 << (63 - tail_shift) & full
        self.head, self.tail = head << 6 | head_shift, tail << 6 | tail_shift

    def copy_into(self, cells: Any) -> None:
        for cell in range(len(cells)):
            cells[cell] = self.cells[cell]

    def dump(self) -> dict[str, Any]:
        state = {
            "tail": self.tail // self.bits,
            "blanks": self.blanks,
            "words": to_bytes(self.words),
            "cells": to_bytes(self.cells),
        }
        if self.has_amounts:
            ring, at = memoryview(self.amounts), self.oldest_amount
            state["amounts"] = b"".join([ring[at:], ring[:at]])
        return state

    def restore(self, state: dict[str, Any]) -> None:
        if not (0 <= state["tail"] < self.end // self.bits and 0 <= state["blanks"] <= self.size):
            raise ValueError("a count window's position is out of range")
        self.tail = state["tail"] * self.bits
        self.head = (self.tail + self.size * self.bits) % self.end
        self.blanks = state["blanks"]
        fill(self.words, state["words"])
        fill(self.cells, state["cells"])
        if self.has_amounts:
            fill(self.amounts, state["amounts"])


class TimeWindow:
    """The events of the last `span` seconds, counted in buckets of a 64th of it.

    Buckets are rows of one array. It grows only for events dated ahead of the clock, and by no
    more than `MAX_BUCKETS_AHEAD`: past that, such an event counts as of now.
    """

    def __init__(self, span: float, code_count: int, sums: int, clock: Clock) -> None:
        self.span = span
        self.next: TimeWindow | None = None
        self.clock = clock
        self.rate = BUCKETS_PER_SPAN / span
        self.code_count = code_count
        self.is_weighted, self.has_amounts = sums != UNWEIGHTED, sums == AMOUNTS
        self.width = (1 + sums) * code_count
        self.cells = zeros(FIRST_ROWS * self.width)
        self.offsets: dict[int, int] = {}  # where each bucket's row starts
        self.free: list[int] = []
        self.buckets: list[int] = []  # in order
        self.offset = 0
        self.start = inf  # the bucket at `offset`
        # Once events come out of order, a quicker `offsets`: in each slot, a bucket and its offset.
        self.has_slots = False

    def add(self, code: int, weight: int, copies: int, time: float) -> None:
        """`weight` is that of all the copies together."""
        position = time * self.rate
        is_current = self.start <= position < self.start + 1
        offset = self.offset if is_current else self._find(_floor(position))
        if offset != codes.NONE:
            self._put(offset + code, weight, copies)
        if self.next is not None:
            self.next.add(code, weight, copies, time)

    def add_rows(self, run: Run, start: int, stop: int) -> None:
        if not self.has_slots:
            self._make_slots()
        bucket, offset = self.start, self.offset  # most rows share the last one's
        for row in range(start, stop):
            code = run.row_codes[row]
            if code != codes.NONE:
                time = run.times[row] if run.has_times else run.common.time
                position = time * self.rate
                # One branch: if times are shuffled, the processor cannot predict either alone.
                if (bucket <= position) + (position < bucket + 1) < 2:
                    bucket, offset = float(_floor(position)), self._find(_floor(position))
                if offset != codes.NONE:
                    self._put(offset + code, run.weights[row] if self.is_weighted else 0, 1)
        if self.next is not None:
            self.next.add_rows(run, start, stop)

    def end_of_bucket(self, times: Any, start: int, stop: int) -> int:
        """The first row that leaves the bucket of the row `start`, here or down the chain."""
        rate, end = self.rate, start
        bucket = float(_floor(times[start] * rate))
        while end < stop and bucket <= times[end] * rate < bucket + 1:
            end += 1
        return end if self.next is None else self.next.end_of_bucket(times, start, end)

    def _put(self, cell: int, weight: int, copies: int) -> None:
        self.cells[cell] += copies
        if weight:
            at = cell + self.code_count
            self.cells[at] += weight
            if self.has_amounts:
                self.cells[at + self.code_count] += self.cells[at] >> LOW_BITS
                self.cells[at] &= LOW_MASK

    def withdraw(self, code: int, amount: int, copies: int, time: float) -> None:
        """Undo an `add`, if its bucket is still here."""
        offset = self.offsets.get(floor(time * self.rate))
        if offset is not None:
            _withdraw(self.cells, offset + code, self.code_count, self.has_amounts, amount, copies)

    def _find(self, bucket: int) -> int:
        """A bucket's offset, or NONE if it is too old to be read."""
        slot = 2 * (bucket & SLOT_MASK)
        if self.has_slots and self.slots[slot] == bucket:
            return self.slots[slot + 1]
        return codes.NONE if bucket < self._oldest() else self._look_up(bucket)

    def _look_up(self, bucket: int) -> int:
        """Also makes it the current bucket."""
        if bucket not in self.offsets:
            self._slide()
            present = floor(self.clock.latest * self.rate)
            if len(self.buckets) - bisect_right(self.buckets, present) >= MAX_BUCKETS_AHEAD:
                bucket = min(bucket, present)
        elif not self.has_slots:
            self._make_slots()
        self.offset, self.start = self._offset_of(bucket), bucket
        if self.has_slots:
            slot = 2 * (bucket & SLOT_MASK)
            self.slots[slot], self.slots[slot + 1] = bucket, self.offset
        return self.offset

    def _make_slots(self) -> None:
        self.slots, self.has_slots = array("q", [NO_BUCKET, 0]) * (SLOT_MASK + 1), True

    def _oldest(self) -> int:
        return _floor((self.clock.latest - self.span) * self.rate)

    def _offset_of(self, bucket: int) -> int:
        if bucket not in self.offsets:
            offset = self.free.pop() if self.free else len(self.offsets) * self.width
            if offset == len(self.cells):
                self._grow()
            self.offsets[bucket] = offset
            insort(self.buckets, bucket)
        return self.offsets[bucket]

    def _grow(self) -> None:
        smaller = to_bytes(self.cells)
        larger = zeros(2 * len(self.cells))
        fill(larger[: len(self.cells)], smaller)
        self.cells = larger

    def _slide(self) -> None:
        """Drop the buckets that have aged out.

        Buckets too far ahead mean that the clock was set back. Their events have happened, so
        they move to the present, and age out from there.
        """
        now, oldest = self.clock.latest, self._oldest()
        newest = floor((now + codes.MAX_SECONDS_AHEAD) * self.rate)
        while self.buckets and self.buckets[0] < oldest:
            self._drop(self.buckets.pop(0))
        while self.buckets and self.buckets[len(self.buckets) - 1] > newest:
            self.clock.is_behind = True
            present = self._offset_of(floor(now * self.rate))
            bucket = self.buckets.pop()
            offset = self.offsets[bucket]
            for cell in range(self.width):
                self.cells[present + cell] += self.cells[offset + cell]
            self._drop(bucket)

    def _drop(self, bucket: int) -> None:
        offset = self.offsets.pop(bucket)
        for cell in range(self.width):
            self.cells[offset + cell] = 0
        self.free.append(offset)
        if self.has_slots:
            self.slots[2 * (bucket & SLOT_MASK)] = NO_BUCKET
        self.start = inf

    def copy_into(self, cells: Any) -> None:
        self._slide()
        for offset in self.offsets.values():
            for cell in range(self.width):
                cells[cell] += self.cells[offset + cell]

    def history(self) -> list[tuple[float, list[int]]]:
        """The start and the cells of each bucket that has had an event, oldest first."""
        self._slide()
        view = memoryview(self.cells)
        return [
            (bucket / self.rate, view[self.offsets[bucket] :][: self.width].tolist())
            for bucket in self.buckets
        ]

    def dump(self) -> dict[str, Any]:
        view = memoryview(self.cells)
        rows = [view[offset : offset + self.width] for offset in self.offsets.values()]
        return {"buckets": list(self.offsets), "cells": b"".join(rows)}

    def restore(self, state: dict[str, Any]) -> None:
        for bucket in state["buckets"]:
            self._offset_of(bucket)
        fill(memoryview(self.cells)[: len(self.offsets) * self.width], state["cells"])
