"""Snapshots of the predictions that were made in each day, week or month."""

from collections.abc import Callable
from dataclasses import replace
from datetime import date, timedelta
from math import isfinite, isqrt, nan
from typing import Any

import numpy as np

from streameval.counts.calendar import DAY, MAX_MATRIX_CLASSES, parts_of
from streameval.counts.state import MonitorState
from streameval.durations import format_instant
from streameval.feedback.arrays import Floats, rounded, share
from streameval.feedback.snapshot import ProjectedSnapshot
from streameval.feedback.warnings import uneven_by_class
from streameval.metrics.notes import Note
from streameval.metrics.snapshot import Snapshot
from streameval.metrics.task import Task
from streameval.metrics.totals import TotalsSnapshot
from streameval.values import shown

EPOCH = date(1970, 1, 1)
STARTS: dict[str, Callable[[date], date]] = {
    "day": lambda day: day,
    "week": lambda day: day - timedelta(day.weekday()),
    "month": lambda day: day.replace(day=1),
}
FIRST_DAY = (date(1, 1, 8) - EPOCH).days  # a timestamp may be older than any `date`

Project = Callable[[float, float], ProjectedSnapshot | None]
"""Projects the cohorts that overlap a stretch of time, if there are any."""


class CalendarReader:
    """Makes a snapshot of each period, with `project` under `feedback`.

    `order` lists the classes' stored positions.
    """

    def __init__(
        self, task: Task, order: list[int], project: Project | None, default_label: int
    ) -> None:
        self._task, self._order = task, np.array(order)
        self._project, self._default_label = project, default_label

    def periods(self, state: MonitorState, every: str, said: list[Note]) -> dict[date, Snapshot]:
        """The snapshots by their first day. Each has the notes in `said`."""
        if not isinstance(every, str) or every not in STARTS:
            raise ValueError(f"every must be 'day', 'week' or 'month', not {shown(every)}")
        with state.lock:
            days, since = state.calendar.read(), state.calendar.since
            switched_at = state.feedback.switched_at if state.feedback and self._project else None
        groups: dict[date, list[int]] = {}
        for day in sorted(day for day, row in days.items() if row.any() and day >= FIRST_DAY):
            groups.setdefault(STARTS[every](EPOCH + timedelta(day)), []).append(day)
        found = {}
        for start, group in groups.items():
            notes = list(said)
            if isfinite(since) and (start - EPOCH).days * DAY < since:
                began = (
                    f"History begins at {format_instant(since)}, when a process of 0.3.0 began it."
                )
                notes.append(Note("history_start", began))
            row = np.sum([days[day] for day in group], axis=0).clip(min=0).round()
            parts = parts_of(row, state.scope_settings.classes)
            span = max(group[0] * DAY, since), (group[-1] + 1) * DAY
            is_split = switched_at is not None and span[0] < switched_at < span[1]
            if switched_at is not None and is_split:
                notes.append(_before_feedback(switched_at))
            found[start] = self._snapshot(start.isoformat(), parts, span, notes, is_split)
        return found

    def _snapshot(
        self,
        label: str,
        parts: list[Floats],
        span: tuple[float, float],
        notes: list[Note],
        is_split: bool,
    ) -> Snapshot:
        predictions, (abstentions, with_amount), cells, amounts = parts
        has_matrix = len(predictions) <= MAX_MATRIX_CLASSES
        predictions = self._in_order(predictions, 1)
        if has_matrix:
            cells, amounts = (self._in_order(_square(each), 2) for each in (cells, amounts))
            labelled = cells.sum(axis=0)
        else:
            cells, amounts = (self._in_order(each.reshape(3, -1), 1) for each in (cells, amounts))
            labelled = cells[0] + cells[2]
        counted: dict[str, Any] = {"_cells": tuple(cells.astype(int).ravel().tolist())}
        counted["_scores"] = None
        if with_amount:
            missing = max(1 - with_amount / max(labelled.sum(), 1), 0)
            counted |= {"_amounts": amounts.ravel().tolist(), "_without_amount": float(missing)}
        common: dict[str, Any] = {"window": label, "abstentions": int(abstentions)}
        common |= {"alarm_open": False, "_task": self._task, "_estimate": None}
        common["_label_rates"] = tuple(share(labelled, predictions, nan).clip(max=1).tolist())
        basis = self._project(*span) if self._project and has_matrix else None
        if basis is not None:
            return self._projected(basis, predictions, common, counted, notes, is_split)
        if self._project:
            notes = [note for note in notes if note.kind != "before_feedback"]
            why = "feedback was switched on later" if has_matrix else "there are over 20 classes"
            notes.append(Note("not_projected", f"These are the labels as they came, as {why}."))
        elif text := uneven_by_class(predictions.tolist(), labelled.tolist(), self._task.names):
            notes.append(Note("uneven_by_class", text))
        kind = Snapshot if has_matrix else TotalsSnapshot
        return kind(_notes=tuple(notes), **common, **counted)

    def _in_order(self, values: Floats, axes: int) -> Floats:
        """Reorder the last `axes`. A class that the store has yet to gain has zeros."""
        for axis in range(values.ndim - axes, values.ndim):
            widths = [(0, len(self._order) * (each == axis)) for each in range(values.ndim)]
            values = np.pad(values, widths).take(self._order, axis)
        return values

    def _projected(
        self,
        basis: ProjectedSnapshot,
        predictions: Floats,
        common: dict[str, Any],
        counted: dict[str, Any],
        notes: list[Note],
        is_split: bool,
    ) -> ProjectedSnapshot:
        """A period's counts, scaled as those of the cohorts that overlap it, which are `basis`.

        Cohorts do not end at midnight, so a label here stands for as many as one of theirs.
        That fails in a period that `is_split` by the start of `feedback`, so only theirs count.
        """
        basis = basis._rearranged(self._order.tolist(), self._task)
        if is_split:
            predictions = np.minimum(predictions, basis.predictions)
        made = replace(
            basis,
            **common,
            predictions=tuple(predictions.astype(int).tolist()),
            _notes=(*basis._notes, *notes),
            _observed_fields=counted,
        )
        if basis.unknown is not None or basis._unrounded is None:
            return made

        def scaled(own: Any, theirs: Any, projected: Any) -> Floats:
            own, theirs, projected = map(_square, (own, theirs, projected))
            by_traffic = projected * share(predictions, np.array(basis.predictions, np.float64))
            by_labels = own * share(projected, theirs)
            return np.asarray(
                by_traffic if is_split else np.where(theirs > 0, by_labels, by_traffic)
            )

        cells = scaled(counted["_cells"], basis.observed._cells, basis._unrounded)
        amounts = None
        if basis._amounts is not None:
            own = counted.get("_amounts", [0] * len(predictions) ** 2)
            amounts = scaled(own, basis.observed._amounts, basis._amounts)
        like_basis = _square(basis._unrounded)
        is_silent = (self._order == self._default_label)[:, None]
        if is_silent.any():
            reported = cells * ~is_silent
            cells = reported + is_silent * (predictions - reported.sum(axis=0)).clip(min=0)
            if amounts is not None:  # silence has no amounts here, so it takes the cohorts' mean
                mean = share(_square(basis._amounts), like_basis)
                amounts = np.where(is_silent, cells * mean, amounts)
        cells = np.where(cells.sum(axis=0) > 0, cells, like_basis)
        fit = share(predictions, cells.sum(axis=0))
        cells = cells * fit
        return replace(
            made,
            _cells=tuple(rounded(cells).astype(int).ravel().tolist()),
            _unrounded=cells.ravel().tolist(),
            _amounts=None if amounts is None else (amounts * fit).ravel().tolist(),
        )


def _square(cells: Any) -> Floats:
    return np.array(cells, np.float64).reshape(isqrt(len(cells)), -1)


def _before_feedback(switched_at: float) -> Note:
    return Note(
        "before_feedback",
        f"The period in which feedback was switched on, at {format_instant(switched_at)}, leaves "
        "out the predictions from before then.",
    )
