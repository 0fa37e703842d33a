"""A time column as epoch seconds."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from streameval.replay.cells.dates import parse_iso, parse_with_pattern, parse_written
from streameval.replay.cells.text import as_floats, as_mask, as_text
from streameval.replay.errors import ROWS_PER_FILE, ReplayError, quoted

_TICKS_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
_EXCEL_1970, _EXCEL_2100 = 25_569, 73_051  # days since the spreadsheets' epoch
_YEAR_2200 = 7_258_118_400
_COMPACT_DATE = r"^(19|20)\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])(\d{6})?$"
# Between each pair lie a spreadsheet's dates, compact dates, and compact dates with a time.
_NOTATION_BOUNDS = (_EXCEL_1970, _EXCEL_2100, 19e6, 21e6, 19e12, 21e12)


class Times(NamedTuple):
    """Epoch seconds, NaN for a cell that is no time."""

    seconds: NDArray[np.float64]
    if_month_first: NDArray[np.float64] | None = None  # given while the order is still open


class _Cell(NamedTuple):
    row: int
    text: str


class TimeColumn:
    """Reads one file's times, and gathers the evidence on whether day or month comes first."""

    def __init__(
        self, place: Callable[[int], str], day_first: bool | None, time_format: str | None
    ) -> None:
        self._place = place
        self._day_first = day_first
        self._format = time_format
        self._numeric: bool | None = None
        self._ambiguous: _Cell | None = None
        self._only_day_first: _Cell | None = None
        self._only_month_first: _Cell | None = None

    def parse(self, cells: pa.Array, rows: NDArray[np.int64], absent: Any) -> Times:
        """Read the times, apart from those that are `absent`, which is a mask or False."""
        if absent.any():
            both = np.full((2, len(cells)), np.nan)
            if not absent.all():
                seconds, other = self.parse(cells.filter(~absent), rows[~absent], np.False_)
                both[:, ~absent] = seconds, seconds if other is None else other
            return Times(*both)
        seconds, if_month_first = self._parse(cells, rows)
        # Placeholders such as 0001-01-01 and 9999-12-31 are no times.
        plausible = (seconds >= 0) & (seconds < _YEAR_2200)
        return Times(np.where(plausible, seconds, np.nan), if_month_first)

    def month_comes_first(self, notes: list[str]) -> bool:
        """Whether the file has the month first. Call it once all rows have been parsed."""
        day, month, ambiguous = self._only_day_first, self._only_month_first, self._ambiguous
        if day and month:
            raise ReplayError(
                f"{self._place(day.row)}: {quoted(day.text)} has the day first, but row "
                f"{month.row % ROWS_PER_FILE} has {quoted(month.text)}. Pass --day-first or "
                "--month-first."
            )
        if ambiguous and not day and not month:
            if "." not in ambiguous.text[:3]:
                raise ReplayError(
                    f"{self._place(ambiguous.row)}: {quoted(ambiguous.text)} may have the day "
                    "or the month first, and no other row tells. Pass --day-first or --month-first."
                )
            notes.append("Dates with dots were read day first; --month-first says otherwise.")
        return month is not None

    def _parse(self, cells: pa.Array, rows: NDArray[np.int64]) -> Times:
        if pa.types.is_timestamp(cells.type) or pa.types.is_date(cells.type):
            return Times(_from_timestamps(cells))
        if self._format and "%" in self._format:
            return Times(parse_with_pattern(as_text(cells), self._format))
        if self._numeric is None:
            self._numeric = bool(self._format) or self._holds_epoch_numbers(cells, rows)
        if self._numeric:
            return Times(self._from_numbers(as_floats(cells)))
        text = as_text(cells)
        if (timestamps := parse_iso(text)) is not None:
            return Times(_from_timestamps(timestamps))
        return self._from_written(text, rows)

    def _holds_epoch_numbers(self, cells: pa.Array, rows: NDArray[np.int64]) -> bool:
        numbers = as_floats(cells)
        is_number = ~np.isnan(numbers)
        compact = as_mask(pc.match_substring_regex(as_text(cells), _COMPACT_DATE))
        if is_number.mean() < 0.5 or compact[is_number].all():
            return False
        if np.nanmin(numbers) >= _EXCEL_1970 and np.nanmax(numbers) < _EXCEL_2100:
            first = int(is_number.argmax())
            raise ReplayError(
                f"{self._place(rows[first])}: the time {quoted(cells[first])} may be a "
                "spreadsheet's date or seconds. Pass --time-format excel or --time-format s."
            )
        return True

    def _from_numbers(self, numbers: NDArray[np.float64]) -> NDArray[np.float64]:
        if self._format == "excel":
            return np.round((numbers - _EXCEL_1970) * 86_400, 3)
        if self._format:
            return numbers / _TICKS_PER_SECOND[self._format]
        if (numbers < 1e11).all():
            return numbers
        # From 1973 on, each unit has magnitudes of its own.
        unit = np.searchsorted([1e11, 1e14, 1e17], numbers)
        return numbers / np.array(list(_TICKS_PER_SECOND.values()), np.float64)[unit]

    def _from_written(self, text: pa.Array, rows: NDArray[np.int64]) -> Times:
        if as_mask(pc.match_substring_regex(text[:1], r"^\d{14}$")).all():
            return Times(parse_with_pattern(text, "%Y%m%d%H%M%S"))
        by_day, by_month = parse_written(text)
        if self._day_first is not None:
            return Times(by_day if self._day_first else by_month)

        def first(where: NDArray[np.bool_]) -> _Cell | None:
            position = int(where.argmax())
            return _Cell(int(rows[position]), text[position].as_py()) if where.any() else None

        day_fits, month_fits = ~np.isnan(by_day), ~np.isnan(by_month)
        self._only_day_first = self._only_day_first or first(day_fits & ~month_fits)
        self._only_month_first = self._only_month_first or first(month_fits & ~day_fits)
        self._ambiguous = self._ambiguous or first(day_fits & month_fits & (by_day != by_month))
        # Each reading is filled in from the other, so that both lack only what is no date at all.
        return Times(np.where(day_fits, by_day, by_month), np.where(month_fits, by_month, by_day))


def notations(cells: pa.Array) -> NDArray[np.intp]:
    """A number for the way in which each time is written. A `TimeColumn` expects only one."""
    numbers = as_floats(cells)
    return np.where(np.isnan(numbers), -1, np.searchsorted(_NOTATION_BOUNDS, numbers, "right"))


def with_dates(times: pa.Array, dates: pa.Array) -> pa.Array:
    """The time column, completed from the date column if it holds only times of day."""
    if not as_mask(pc.match_substring_regex(as_text(times[:100]), r"^\d\d?:\d\d")).any():
        return times
    return pc.binary_join_element_wise(as_text(dates), as_text(times), " ")


def _from_timestamps(cells: pa.Array) -> NDArray[np.float64]:
    if pa.types.is_date(cells.type):
        cells = cells.cast(pa.timestamp("s"))
    ticks_per_second = _TICKS_PER_SECOND[cells.type.unit]
    ticks = cells.cast(pa.int64()).fill_null(0).to_numpy()
    # Nanoseconds since 1970 do not fit a float, so dividing outright would miss whole seconds.
    whole = ticks // ticks_per_second
    seconds = whole + (ticks - whole * ticks_per_second) / ticks_per_second
    return np.where(as_mask(cells.is_null()), np.nan, seconds) if cells.null_count else seconds
