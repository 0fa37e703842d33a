"""Sums kept by the time of the prediction. The predictions of one stretch of time are a cohort."""

from __future__ import annotations

from math import floor
from typing import Any

from streameval import codes
from streameval.runtime.arrays import copied, fill, small_zeros, to_bytes, zeros
from streameval.runtime.clock import Clock


class CohortTable:
    """A row of sums for each cohort, in fixed memory.

    The newest `size` cohorts last `seconds` each. Every further level has as many again, twice as
    long as those before, and one last row takes all that is older. So the sums do not depend on
    the order in which they were added. A table gains columns, `step` at a time, as they are used.
    """

    def __init__(self, seconds: float, levels: int, size: int, step: int, clock: Clock) -> None:
        self.seconds = seconds
        self.levels = levels
        self.size = size
        self.step = step
        self.clock = clock
        self.next: CohortTable | None = None
        self.last_row = levels * (size + 1)  # a level has one spare row, as it ages in pairs
        self.columns = 0
        self.cells = zeros(1, "d")
        self.is_used = small_zeros(self.last_row + 1)
        self.oldest = small_zeros(levels + 1)  # the first cohort of each level
        self.earlier = small_zeros(levels + 1)
        self._set_newest(-(1 << 40))

    def add(self, time: float, column: int, value: float) -> None:
        """Add to one sum, here and in the tables that follow in the chain."""
        if column >= self.columns:
            self.widen((column // self.step + 1) * self.step)
        if not self.start <= time < self.end:
            self._select(time)
        self.cells[self.row * self.columns + column] += value
        if self.next is not None:
            self.next.add(time, column, value)

    def _select(self, time: float) -> None:
        position = time / self.seconds
        cohort = int(position)
        cohort -= cohort > position  # as `floor` does, which compiled code would call Python for
        if cohort > self.newest:
            self.advance(cohort)
        elif self._is_clock_set_back(time):
            self._rewind(floor(self.clock.latest / self.seconds) + 1)
        self.row = self._row_of(cohort)
        self.is_used[self.row] = True
        self.start, self.end = cohort * self.seconds, (cohort + 1) * self.seconds

    def _row_of(self, cohort: int) -> int:
        """The row that holds a cohort of the first level."""
        for level in range(self.levels):
            if cohort >> level >= self.oldest[level]:
                return level * (self.size + 1) + (cohort >> level) % (self.size + 1)
        return self.last_row

    def _set_newest(self, newest: int) -> None:
        self.newest = newest
        self.row, self.start, self.end = 0, 0.0, 0.0
        for level in range(self.levels):
            self.earlier[level] = self.oldest[level]
            self.oldest[level] = (newest - self.size + 1) & ~1
            newest = (self.oldest[level] >> 1) - 1

    def advance(self, newest: int) -> None:
        """Merge the cohorts that have become too old for their levels into longer ones."""
        self._set_newest(newest)
        for level in range(self.levels - 1, -1, -1):
            first = self.earlier[level]
            for cohort in range(first, min(self.oldest[level], first + self.size + 1)):
                row = level * (self.size + 1) + cohort % (self.size + 1)
                if self.is_used[row]:
                    self._move(row, self._row_of(cohort * (1 << level)))

    def _move(self, row: int, target: int) -> None:
        for column in range(self.columns):
            self.cells[target * self.columns + column] += self.cells[row * self.columns + column]
            self.cells[row * self.columns + column] = 0
        self.is_used[row], self.is_used[target] = False, True

    def _is_clock_set_back(self, time: float) -> bool:
        now, margin = self.clock.latest, codes.MAX_SECONDS_AHEAD
        return time >= now - margin and self.newest * self.seconds > now + 2 * margin

    def _rewind(self, newest: int) -> None:
        """Move the cohorts that lie ahead of the clock to the present, as they have happened."""
        self.clock.is_behind = True
        ahead = self.copy()
        self.cells = zeros(len(self.cells), "d")
        self.is_used = small_zeros(len(self.is_used))
        self._set_newest(newest)
        self._absorb(ahead)

    def merge(self, other: CohortTable) -> None:
        """Add the sums of a table of the same shape."""
        self.widen(other.columns)
        self.advance(max(self.newest, other.newest))
        self._absorb(other)

    def _absorb(self, other: CohortTable) -> None:
        for row, first, _ in other.cohorts():
            if other.is_used[row]:
                target = self._row_of(min(first, self.newest))
                self.is_used[target] = True
                for column in range(other.columns):
                    value = other.cells[row * other.columns + column]
                    self.cells[target * self.columns + column] += value

    def add_into(self, sums: Any, position: int, layout: CohortTable, places: Any) -> None:
        """Add to `sums[column, position, place]`. Each row of `layout` has a place, or -1.

        This table stays as it is, so a reader needs no copy of it.
        """
        self._add_row(self.last_row, sums, position, places[layout.last_row])
        for level in range(self.levels):
            for cohort in range(self.oldest[level], self.oldest[level] + self.size + 1):
                row = level * (self.size + 1) + cohort % (self.size + 1)
                if self.is_used[row]:
                    target = layout._row_of(min(cohort * (1 << level), layout.newest))
                    self._add_row(row, sums, position, places[target])

    def _add_row(self, row: int, sums: Any, position: int, place: int) -> None:
        if place >= 0:
            for column in range(min(self.columns, sums.shape[0])):
                # Most sums are 0, and memory that is never written costs less.
                if self.cells[row * self.columns + column] != 0:
                    sums[column, position, place] += self.cells[row * self.columns + column]

    def widen(self, columns: int) -> None:
        if columns > self.columns:
            narrow = self.cells
            self.cells = zeros((self.last_row + 1) * columns, "d")
            for row in range(self.last_row + 1):
                if self.is_used[row]:
                    for column in range(self.columns):
                        self.cells[row * columns + column] = narrow[row * self.columns + column]
            self.columns = columns

    def cohorts(self) -> list[tuple[int, int, int]]:
        """Each one's row, start and end, in units of `seconds` and oldest first."""
        found, end = [], self.newest + 1
        for level in range(self.levels):
            for cohort in range((end >> level) - 1, self.oldest[level] - 1, -1):
                row = level * (self.size + 1) + cohort % (self.size + 1)
                found.append((row, end - (1 << level), end))
                end -= 1 << level
        return [(self.last_row, -(1 << 50), end), *reversed(found)]

    def copy(self) -> CohortTable:
        table = CohortTable(self.seconds, self.levels, self.size, self.step, self.clock)
        table._set_newest(self.newest)
        table.columns, table.cells = self.columns, copied(self.cells)
        fill(table.is_used, to_bytes(self.is_used))
        return table

    def dump(self) -> dict[str, Any]:
        return {
            "newest": self.newest,
            "columns": self.columns,
            "used": to_bytes(self.is_used),
            "cells": to_bytes(self.cells),
        }

    def restore(self, state: dict[str, Any]) -> None:
        """Fill a new table."""
        self._set_newest(state["newest"])
        self.widen(state["columns"])
        fill(self.is_used, state["used"])
        fill(self.cells, state["cells"])
