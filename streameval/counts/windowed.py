"""One stream of codes, counted for all time and in every window."""

from __future__ import annotations

from collections.abc import Sequence
from random import Random
from typing import Any

import numpy as np
import numpy.typing as npt

from streameval import codes
from streameval.counts.pairs import count_pairs
from streameval.counts.run import Run
from streameval.counts.windows import CountWindow, TimeWindow, Totals
from streameval.event import Event
from streameval.runtime.arrays import fill, small_zeros, to_bytes
from streameval.runtime.clock import Clock

MIN_ROWS_TALLIED = 1024


class WindowedCounts:
    """The windows of each kind form a chain, and each passes an event on to the next."""

    def __init__(self, code_count: int, sums: int, clock: Clock) -> None:
        self.code_count = code_count
        self.sums = sums
        self.clock = clock
        self.totals = Totals(code_count, sums)
        self.by_size: dict[int, CountWindow] = {}
        self.by_span: dict[float, TimeWindow] = {}
        self.first_counted: CountWindow | None = None
        self.first_timed: TimeWindow | None = None
        self.table: list[tuple[int, int, int]] = []  # (code, weight, copies), until `end_table`

    def set_windows(self, sizes: Sequence[int], spans: Sequence[float]) -> None:
        """Keep just these windows. New ones start empty."""
        old_sizes, old_spans = self.by_size, self.by_span
        self.by_size, self.by_span = {}, {}
        self.first_counted = self.first_timed = None
        for size in set(sizes):
            counted = old_sizes.get(size) or self._new_count_window(size)
            counted.next = self.first_counted
            self.by_size[size] = self.first_counted = counted
        for span in set(spans):
            timed = old_spans.get(span) or TimeWindow(span, self.code_count, self.sums, self.clock)
            timed.next = self.first_timed
            self.by_span[span] = self.first_timed = timed

    def _new_count_window(self, size: int) -> CountWindow:
        try:
            return CountWindow(size, self.code_count, self.sums)
        except MemoryError as error:
            raise MemoryError(
                f"there is not enough memory for the window of {size:,} outcomes, which needs "
                f"more with scores or amounts; use a smaller one, or a duration ({error})"
            ) from None

    def add(self, code: int, weight: int, event: Event) -> None:
        """`weight` is that of all the event's copies together."""
        self._add_unordered(code, weight, event.copies, event.time)
        if self.first_counted is not None:
            if event.group == codes.TABLE_GROUP:
                self._add_row(code, weight, event.copies)
            else:
                self.first_counted.add(code, weight)

    def add_one(self, code: int, time: float) -> None:
        """`add` for a single event without a weight."""
        self._add_unordered(code, 0, 1, time)
        if self.first_counted is not None:
            self.first_counted.add(code, 0)

    def _add_unordered(self, code: int, weight: int, copies: int, time: float) -> None:
        self.totals.cells[code] += copies
        if weight:
            self.totals.add_weight(code, weight)
        if self.first_timed is not None:
            self.first_timed.add(code, weight, copies, time)

    def correct(self, previous_code: int, code: int, amount: int, event: Event) -> int:
        """Move an outcome to its new label, and say how many copies were there to move.

        A count window cannot find it again, and so keeps the first label.
        """
        for timed in self.by_span.values():
            timed.withdraw(previous_code, amount, event.copies, event.previous_time)
        withdrawn = self.totals.withdraw(previous_code, amount, event.copies)
        self._add_unordered(code, amount, event.copies, event.time)
        return withdrawn

    def _add_row(self, code: int, weight: int, copies: int) -> None:
        self.table.append((code, weight, copies))

    def end_table(self, seed: int) -> None:
        """A table's events have no order, so the count windows take them evenly mixed."""
        rows, self.table = self.table, []
        if rows and self.first_counted is not None:
            order = _interleaved_tail([row[2] for row in rows], max(self.by_size), seed)
            for index in order.tolist():
                code, weight, copies = rows[index]
                share = weight // copies  # of what is left, so that the shares add up exactly
                rows[index] = code, weight - share, copies - 1
                self.first_counted.add(code, share)

    def end_of_stretch(self, run: Run, start: int, stop: int) -> int:
        """Where the rows end that no time window can tell from the row `start`."""
        if not run.has_times or self.first_timed is None:
            return stop
        return self.first_timed.end_of_bucket(run.times, start, stop)

    def add_rows(self, run: Run, start: int, stop: int, is_stretch: bool) -> None:
        """Add the `row_codes` and `weights` of some of a run's rows."""
        is_long = stop - start >= max(self.code_count, MIN_ROWS_TALLIED)
        # The sum of many amounts might not fit in one number.
        if is_long and is_stretch and not self.totals.has_amounts:
            self._add_tally(run, start, stop)
        else:
            self.totals.add_rows(run, start, stop)
            if self.first_timed is not None:
                self.first_timed.add_rows(run, start, stop)
        if self.first_counted is not None:
            self.first_counted.add_rows(run, start, stop)

    def _add_tally(self, run: Run, start: int, stop: int) -> None:
        """Count the rows of a stretch once, for the totals and every time window."""
        tally = Totals(self.code_count, self.sums)
        tally.add_rows(run, start, stop)
        for code in range(self.code_count):
            if tally.cells[code]:
                weight = tally.cells[self.code_count + code] if self.sums else 0
                self._add_unordered(code, weight, tally.cells[code], run.time_of(start))

    def add_pairs(self, words: Any, time: float) -> list[int]:
        """Add words from `pack_pairs`, and return how many of each code they held."""
        added = count_pairs(words)
        for code in range(4):
            self._add_unordered(code, 0, added[code], time)
        for counted in self.by_size.values():
            counted.add_pairs(words, added)
        return added

    def read(self, size: int | None, span: float | None) -> Sequence[int]:
        """A copy of one window's cells, or of the totals. A window not kept here is empty."""
        copy: Sequence[int] = small_zeros(len(self.totals.cells))
        counted, timed = self.by_size.get(size or 0), self.by_span.get(span or 0)
        if counted is not None:
            counted.copy_into(copy)
        elif timed is not None:
            timed.copy_into(copy)
        elif size is None and span is None:
            fill(copy, to_bytes(self.totals.cells))
        return copy

    def history(self, span: float) -> list[tuple[float, list[int]]]:
        return self.by_span[span].history() if span in self.by_span else []

    def dump(self) -> dict[str, Any]:
        return {
            "totals": to_bytes(self.totals.cells),
            "sizes": [[size, window.dump()] for size, window in self.by_size.items()],
            "spans": [[span, window.dump()] for span, window in self.by_span.items()],
        }

    def restore(self, state: dict[str, Any]) -> None:
        fill(self.totals.cells, state["totals"])
        for size, window in state["sizes"]:
            self.by_size[size].restore(window)
        for span, window in state["spans"]:
            self.by_span[span].restore(window)


def _interleaved_tail(counts: Sequence[int], length: int, seed: int) -> npt.NDArray[np.intp]:
    """The row of each of the last `length` events, when each row's are spread out evenly.

    Every row starts at its own random phase, so that a rare one gets its fair share of any tail.
    """
    random = Random(seed)
    phases = np.array([random.random() for _ in counts])
    sizes = np.array(counts, dtype=np.int64)
    share = min(1.0, (length + len(counts)) / max(sum(counts), 1))
    taken = np.minimum(sizes, (sizes * share).astype(np.int64) + 1)
    rows = np.repeat(np.arange(len(counts)), taken)
    ranks = np.arange(len(rows)) - np.repeat(np.cumsum(taken) - taken, taken)
    from_the_end = np.argsort((ranks + phases[rows]) / sizes[rows], kind="stable")
    return rows[from_the_end[:length][::-1]]
