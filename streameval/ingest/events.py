"""From rows to a monitor's events. A bad row is left out whole, and the rest keep their order."""

import sys
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from streameval import codes
from streameval.event import MISSING_VALUE, Event
from streameval.ingest.destination import StoredMonitor
from streameval.ingest.tables import JsonRows, LaidOutRows, RowLayout
from streameval.inputs.categories import Categories
from streameval.monitor import target_of
from streameval.replay.cells.classes import BAD_CLASS, NO_CLASS, class_finder
from streameval.replay.cells.ids import parse_ids
from streameval.replay.cells.numbers import (
    from_confidence,
    parse_amounts,
    parse_scores,
    split_lists,
)
from streameval.replay.cells.text import as_mask, as_text, is_missing
from streameval.replay.cells.times import TimeColumn, notations, with_dates
from streameval.replay.cells.vocabulary import distinct
from streameval.replay.errors import ReplayError, quoted, quoted_name
from streameval.replay.files.table import Rows
from streameval.replay.monitors import slice_spellings
from streameval.replay.options import Role
from streameval.replay.reading import EXPECTED

MAX_LAYOUTS_SHOWN = 20
SCORES_TO_DOUBT = 100  # if so many are all high, they may be confidences


class Encoded(NamedTuple):
    """Events in the order of their rows, each one's row, and what is wrong with each bad row."""

    events: list[Event]
    rows: NDArray[np.int64]
    bad: dict[int, str]


class EventReader:
    def __init__(self, destination: StoredMonitor) -> None:
        self._destination = destination
        self.recorded = self.bad = 0
        self._shown: set[str] = set()
        self._high_scores: int | None = 0
        self._follow()

    def _follow(self) -> None:
        self._monitor, self._options = self._destination.monitor, self._destination.options
        self.json = JsonRows(self._options)
        self._find_class = class_finder(self._options)
        if self._options.label is not None and self._find_class(self._options.label) < 0:
            raise ReplayError(f"--label {quoted(self._options.label)} is none of the classes.")
        self._spellings = slice_spellings(self._monitor)
        self._classes = [*self._monitor.settings.classes, None, None]  # at BAD_CLASS and NO_CLASS
        self._positive = self._monitor.settings.index_of(self._monitor.settings.positive)

    def follow_changes(self) -> None:
        self._destination.follow_changes()
        if self._monitor is not self._destination.monitor:
            self._follow()

    def encode(
        self, tables: Iterable[LaidOutRows], sent_at: NDArray[np.float64] | None = None
    ) -> Encoded:
        """Turn rows into events. `sent_at` has, by number, the time for a row without one."""
        events: list[Event] = []
        numbers: list[Any] = [np.zeros(0, np.int64)]
        bad: dict[int, str] = {}
        for layout, rows in tables:
            if layout is not None and len(rows.numbers):
                self._show(layout)
                rows = layout.probabilities.complete(rows)
            bad.update(rows.malformed)
            if layout is not None and len(rows.numbers):
                for kind, taken, columns in self._calls(layout, rows, sent_at, bad):
                    batch = target_of(self._monitor).batches.check(kind, True, **columns)
                    refused = batch.refused or {}
                    bad.update((int(taken[row]), problem) for row, problem in refused.items())
                    numbers.append(np.delete(taken, list(refused)))
                    for chunk in batch.events():
                        events += chunk
        row_of = np.concatenate(numbers)
        order = np.argsort(row_of, kind="stable")
        order = order[~np.isin(row_of[order], list(bad))] if bad else order
        return Encoded(list(map(events.__getitem__, order.tolist())), row_of[order], bad)

    def tally(self, events: list[Event], bad: dict[int, str], place: Callable[[int], str]) -> None:
        self.recorded, self.bad = self.recorded + len(events), self.bad + len(bad)
        if bad:
            first = min(bad)
            message = f"{place(first)}: {bad[first]}. Rows skipped so far: {self.bad:,}"
            self._destination.log.warn("bad row", message)

    def _show(self, layout: RowLayout) -> None:
        if len(self._shown) < MAX_LAYOUTS_SHOWN and (text := str(layout)) not in self._shown:
            self._shown.add(text)
            print(f"taking {text}", file=sys.stderr, flush=True)

    def _calls(
        self, layout: RowLayout, rows: Rows, sent_at: Any, bad: dict[int, str]
    ) -> Iterable[tuple[int, Any, dict[str, Any]]]:
        """The batches that some rows make: each one's kind, rows and columns."""
        size, cells = len(rows.numbers), _RoleCells(layout, rows, bad)
        truth, predicted, shadow = (
            self._read_classes(cells, role) for role in (Role.TRUTH, Role.PREDICTION, Role.SHADOW)
        )
        if layout.label is not None:
            truth = np.full(size, self._find_class(layout.label))
        scores = self._read_scores(cells, predicted)
        amounts = None
        if Role.AMOUNT in cells and layout.predicts:
            amounts, wrong = parse_amounts(cells[Role.AMOUNT])
            cells.refuse(wrong, Role.AMOUNT, EXPECTED[Role.AMOUNT])
        sent = None if sent_at is None else sent_at[rows.numbers]
        times = self._read_times(cells, Role.TIME, sent)
        label_times = self._read_times(cells, Role.LABEL_TIME, times)
        ids = parse_ids(cells[Role.ID]) if Role.ID in cells else pa.repeat("", size)
        has_id, has_label = as_mask(pc.not_equal(ids, "")), truth >= 0
        is_answered = (predicted >= 0) | (False if scores is None else ~np.isnan(scores))
        # A row with neither a prediction nor a label is an abstention, if it could have had one.
        predicts = layout.predicts & (is_answered | ~(has_label & has_id))
        if not layout.predicts:
            cells.refuse(has_label & ~has_id, Role.ID, EXPECTED[Role.ID])
        by = {name: self._read_slices(name, rows, column) for name, column in layout.by.items()}
        for kind, chosen in (
            (codes.UPDATE, predicts & ~has_id),
            (codes.PREDICTION, predicts & has_id),
            (codes.LABEL, has_label & has_id),
        ):
            if not (chosen := chosen & cells.good).any():
                continue
            columns: dict[str, Any] = {
                "timestamp": _given(label_times if kind == codes.LABEL else times, chosen)
            }
            if kind != codes.UPDATE:
                columns["prediction_ids"] = ids.filter(chosen).to_numpy(False).tolist()
            if kind != codes.PREDICTION:
                columns["y_true"] = Categories(truth[chosen], self._classes)
            if kind != codes.LABEL:
                columns["y_pred"] = Categories(predicted[chosen], self._classes)
                columns["score"] = None if scores is None else scores[chosen]
                columns["amount"] = None if amounts is None else amounts[chosen]
                # A deploy may end the shadow while its column goes on coming.
                if Role.SHADOW in cells and self._monitor.settings.shadow:
                    columns["shadow"] = Categories(shadow[chosen], self._classes)
                columns["by"] = {
                    k: Categories(v.indexes[chosen], v.values) for k, v in by.items()
                } or None
            yield kind, rows.numbers[chosen], columns

    def _read_classes(self, cells: "_RoleCells", role: Role) -> NDArray[Any]:
        if role not in cells:
            return np.full(len(cells.good), NO_CLASS)
        values, indexes = distinct(cells[role])
        found = np.array(list(map(self._find_class, values))).take(indexes)
        expected = f"one of the monitor's classes, {quoted(', '.join(self._options.classes), 200)}"
        cells.refuse(found == BAD_CLASS, role, expected)
        return found

    def _read_scores(
        self, cells: "_RoleCells", predicted: NDArray[Any]
    ) -> NDArray[np.float64] | None:
        is_binary, options = len(self._options.classes) == 2, self._options
        if Role.SCORE not in cells or (not is_binary and Role.PREDICTION in cells):
            return None
        column, probabilities = cells[Role.SCORE], cells.layout.probabilities
        if lists := split_lists(column):
            is_long = as_mask(pc.match_substring_regex(column, r"^\[\s*([^,\s]+[,\s]+){2}[^,\s\]]"))
            cells.refuse(is_long, Role.SCORE, "a probability for each of two classes")
            try:
                first = probabilities.first_is(list(map(self._find_class, probabilities.order)), 0)
            except ValueError as error:
                cells.refuse(cells.good, Role.SCORE, f"usable: {error}")
                return None
            column = lists[0] if first == self._positive else lists[1]
        scores, wrong = parse_scores(column, options.threshold)
        cells.refuse(wrong, Role.SCORE, EXPECTED[Role.SCORE])
        if options.is_confidence:
            return from_confidence(scores, predicted, self._positive)
        self._doubt(scores)
        return scores

    def _doubt(self, scores: NDArray[np.float64]) -> None:
        if self._high_scores is None or (scores < 0.5).any():
            self._high_scores = None
            return
        self._high_scores += int(np.count_nonzero(scores > 0.5))
        if self._high_scores >= SCORES_TO_DOUBT:
            self._high_scores = None
            self._destination.log.warn(
                "confidence",
                "every score so far is 0.5 or more. If it is the confidence in the predicted "
                "class, name it with --confidence, and that class with --y-pred",
            )

    def _read_times(self, cells: "_RoleCells", role: Role, default: Any) -> Any:
        """Epoch seconds, NaN for now, or None if that holds for every row."""
        if role not in cells:
            return default
        column, rows, options = cells[role], cells.rows, self._options
        absent = is_missing(column) if column.type == pa.string() else as_mask(column.is_null())
        if cells.layout.dates:
            column = with_dates(column, rows.cells[cells.layout.dates[0]])
        seconds, ways = np.full(len(column), np.nan), notations(column)
        for way in np.unique(ways[~absent]):  # producers may differ, and share a batch by chance
            chosen = (ways == way) & ~absent
            try:
                reader = TimeColumn(str, options.day_first, options.time_format)
                found, other = reader.parse(column, rows.numbers, ~chosen)
            except ReplayError:
                cells.refuse(chosen, role, "clear without --time-format excel or --time-format s")
                continue
            seconds[chosen] = found[chosen]
            cells.refuse(np.isnan(found) & chosen, role, EXPECTED[role])
            if other is not None:  # no later row can be waited for, to settle the order
                has_dots = as_mask(pc.match_substring_regex(as_text(column), r"^\d\d?\."))
                is_open = (found != other) & chosen & ~has_dots
                cells.refuse(is_open, role, "clear without --day-first or --month-first")
        return seconds if default is None else np.where(absent, default, seconds)

    def _read_slices(self, name: str, rows: Rows, column: str | None) -> Categories:
        if column is None:
            return Categories(np.zeros(len(rows.numbers), np.int32), [MISSING_VALUE])
        values, indexes = distinct(rows.cells[column])
        return Categories(indexes, list(map(self._spellings[name], values)))


class _RoleCells:
    """Some rows' cells by role, and which of the rows are good so far."""

    def __init__(self, layout: RowLayout, rows: Rows, bad: dict[int, str]) -> None:
        self.layout, self.rows, self._bad = layout, rows, bad
        self.good = ~np.isin(rows.numbers, [number for number, _ in rows.malformed])

    def __contains__(self, role: Role) -> bool:
        return role in self.layout.columns

    def __getitem__(self, role: Role) -> pa.Array:
        return self.rows.cells[self.layout.columns[role]]

    def refuse(self, wrong: NDArray[np.bool_], role: Role, expected: str) -> None:
        if (wrong := wrong & self.good).any():
            self.good = self.good & ~wrong
            name, numbers = quoted_name(self.layout.columns[role]), self.rows.numbers[wrong]
            texts = as_text(self[role].filter(wrong)).to_pylist()
            for number, text in zip(numbers.tolist(), texts, strict=True):
                self._bad[number] = f"{quoted(text)} in column {name} is not {expected}"


def _given(times: Any, chosen: NDArray[np.bool_]) -> Any:
    if times is None or not np.isnan(times := times[chosen]).any():
        return times
    return [None if each != each else each for each in times.tolist()]
