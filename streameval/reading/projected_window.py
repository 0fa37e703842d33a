"""One window under `feedback` as snapshots, or the reason why it has no honest figures."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from itertools import compress
from typing import Any

import numpy as np
import numpy.typing as npt

from streameval.counts.reading import estimate_of
from streameval.counts.windows import Window
from streameval.feedback import blocked
from streameval.feedback import codes as layout
from streameval.feedback.arrays import Cohorts, Floats, Groups, Mask, rounded, share, sum_groups
from streameval.feedback.curves import project_scores, split_scores
from streameval.feedback.maturity import Maturity
from streameval.feedback.projection import Projected
from streameval.feedback.reported import miss_factors, project_reported
from streameval.feedback.sampled import on_one_scale, project_sampled
from streameval.feedback.snapshot import ProjectedSnapshot
from streameval.feedback.warnings import SCORE_BESIDE_DRAW, SCORE_GAP
from streameval.metrics.notes import Note
from streameval.metrics.task import Task
from streameval.reading.moment import Moment, SampledMoment
from streameval.reading.reports import ReportedMoment

MIN_MATURITY = 0.05
USEFUL_MATURITY = 0.25  # of a window that is worth suggesting
MAX_LEFT_OUT = 0.01  # the share of the predictions that a class without labels may hold
SUGGESTED_WINDOWS = {"1m": 60, "15m": 900, "1h": 3600, "6h": 21_600} | {
    f"{days}d": days * 86_400 for days in (1, 3, 7, 14, 30, 60, 90, 180, 365, 730, 3650)
}


class ProjectedWindow:
    """The projected figures of the whole and some slices or, with `groups`, of sums of those.

    `has_all` says that these are all the slices. `during` picks a part of the window's cohorts.
    """

    def __init__(
        self,
        task: Task,
        window: Window,
        moment: Moment,
        slice_ids: Sequence[int],
        has_all: bool,
        *,
        groups: Groups | None = None,
        during: Mask | None = None,
    ) -> None:
        parts = moment.cohorts(window.span, slice_ids)
        parts = parts if during is None else parts.during(during)
        cohorts = parts if groups is None else parts.summed(groups)
        self._task, self._window, self._cohorts, self._groups = task, window, cohorts, groups
        self._scores = moment.scores(window.span) if during is None else None
        self._obstacle, self._sums_slices = moment.obstacle, has_all and bool(moment.slice_ids)
        self._curve: Maturity | None = None
        self._score_warning: str | None = None
        self._miss_factors: tuple[tuple[Any, float], ...] = ()
        self._has_aside, self._is_unaudited = [False] * cohorts.joined.shape[1], False
        if isinstance(moment, ReportedMoment):
            projected = self._reported(moment, parts, slice_ids)
        else:
            assert isinstance(moment, SampledMoment)
            # Under a draw, the tilt only takes out the window's noise, which is no use to a part.
            is_tilted = has_all and (during is None or not parts.is_drawn)
            projected = self._sampled(moment, parts, is_tilted)
        # Corrections in a full join are a sample, which may take out more than a cell has.
        self._projected = replace(projected, cells=projected.cells.clip(min=0))
        self._totals = cohorts.predictions.sum(axis=-1)
        seen = cohorts.seen.sum(axis=-1).clip(min=0)
        self._has_ids = (cohorts.joined.sum(axis=(0, -1)) > 0).tolist()
        self._abstentions = cohorts.abstentions.sum(axis=-1).astype(int).tolist()
        self._maturities = self._maturity().tolist()
        self._rounded = _rows(rounded(self._projected.cells).astype(int))
        self._cells, self._weights = _rows(self._projected.cells), _rows(projected.weights)
        self._labels = _rows(seen.astype(int))
        self._predictions = _rows(self._totals.round().astype(int))
        self._rates = _rows(share(seen.sum(axis=0), self._totals, math.nan).clip(max=1))
        self._unlabelled = _rows(projected.is_unlabelled)
        self._amounts = self._amount_fields()

    def _sampled(self, moment: SampledMoment, parts: Cohorts, is_tilted: bool) -> Projected:
        tilt = None
        if parts.is_drawn and (mixed := on_one_scale(parts, moment.drawn(parts))):
            # The scores are not kept by cohort, so their strata would mix the two kinds again.
            parts = mixed
            self._score_warning = SCORE_BESIDE_DRAW if moment.followed_score(None) else None
        elif is_tilted and (tilt := moment.tilt(self._window.span)) and tilt.has_gap:
            self._score_warning = SCORE_GAP
        # Each slice may have its own rate of review, so it is projected before it is added.
        projected = project_sampled(parts, sum_slices=self._sums_slices, tilt=tilt)
        return projected if self._groups is None else projected.summed(self._groups)

    def _reported(
        self, moment: ReportedMoment, parts: Cohorts, slice_ids: Sequence[int]
    ) -> Projected:
        self._curve = curve = moment.curve
        speeds, groups = moment.speeds(slice_ids), self._groups
        factors = miss_factors(parts, moment.cohorts(None, []), curve, speeds).tolist()
        pairs = zip(self._task.classes, factors, strict=True)
        self._miss_factors = tuple(each for each in pairs if each[1] != 1)
        if self._sums_slices:
            aside = blocked.set_aside(parts, curve.default_label).sum(axis=0)
            aside = aside if groups is None else sum_groups(aside, groups)
            self._has_aside = (aside > 0).tolist()
            self._is_unaudited = blocked.is_unaudited(parts, curve.default_label)
        elif not speeds.logs.any():  # slices that are alike are best projected together
            return project_reported(self._cohorts, curve, speeds.of_scopes([0]), sum_slices=False)
        projected = project_reported(parts, curve, speeds, sum_slices=self._sums_slices)
        return projected if groups is None else projected.summed(groups)

    def snapshot(
        self, scope: int, notes: tuple[Note, ...] = (), **fields: Any
    ) -> ProjectedSnapshot:
        """The snapshot at one position among the scopes. `fields` are those of its alarms."""
        unknown = self._unknown(scope)
        observed: dict[str, Any] = {"_cells": self._labels[scope], "_scores": None}
        fields = {"alarm_open": False, "_scores": None, "_estimate": None} | fields
        fields["_cells"], fields["_unrounded"] = self._rounded[scope], self._cells[scope]
        if self._amounts is not None:
            projected, seen, missing = (each[scope] for each in self._amounts)
            fields |= {"_amounts": projected, "_without_amount": missing}
            observed |= {"_amounts": seen, "_without_amount": missing}
        if scope == 0 and self._scores is not None:
            self._add_scores(self._scores, fields, observed)
            if self._has_aside[0] and unknown is None:
                fields |= {"_scores": None, "_score_amounts": None}
                notes = (*notes, Note("no_curves", blocked.NO_CURVES))
        if unknown is not None:
            nothing = (0,) * len(self._labels[scope])
            fields |= {"_cells": nothing, "_unrounded": None, "_scores": None}
            fields |= {"_amounts": self._amounts and nothing, "_score_amounts": None}
            notes = (unknown, *(note for note in notes if note.kind != unknown.kind))
        elif any(self._unlabelled[scope]):
            names = self._left_out(scope)
            text = f"No prediction of {names} has a label yet, so those are left out."
            notes = (Note("left_out", text), *notes)
        if self._score_warning and "uneven_by_score" not in [note.kind for note in notes]:
            notes = (*notes, Note("uneven_by_score", self._score_warning))
        return ProjectedSnapshot(
            window=self._window.label,
            abstentions=self._abstentions[scope],
            unknown=unknown and unknown.kind,
            predictions=self._predictions[scope],
            _task=self._task,
            _label_rates=self._rates[scope],
            _notes=notes,
            _weights=self._weights[scope],
            _miss_factors=self._miss_factors,
            _maturity=self._maturities[scope],
            _observed_fields=observed,
            **fields,
        )

    def _unknown(self, scope: int) -> Note | None:
        """Why a scope has no honest figures, if it has none."""
        if self._is_unaudited and self._has_aside[scope]:
            return Note("unaudited", blocked.UNAUDITED)
        if self._curve is not None and self._has_ids[scope]:
            if self._obstacle is not None:
                return self._obstacle
            if (maturity := self._maturities[scope]) < MIN_MATURITY:
                return self._too_short or Note(
                    "immature",
                    f"Only {maturity:.1%} of this window's misses should be in by now, and it "
                    f"takes {MIN_MATURITY:.0%} to project from.",
                )
        predictions = self._predictions[scope]
        largest = max(compress(predictions, self._unlabelled[scope]), default=0)
        if largest > 0 and (len(predictions) == 2 or largest > MAX_LEFT_OUT * sum(predictions)):
            return Note(
                "no_labels",
                f"No prediction of {self._left_out(scope)} in this window has a label yet, so "
                "nothing can be said of how those turn out.",
            )
        return None

    def _left_out(self, scope: int) -> str:
        names = list(compress(self._task.names, self._unlabelled[scope]))
        more = f" and {len(names) - 10} more" if len(names) > 10 else ""
        return f"class {', '.join(names[:10])}{more}"

    @cached_property
    def _too_short(self) -> Note | None:
        classes = np.flatnonzero(self._totals[:, 0]).tolist()
        span, curve = self._window.span, self._curve
        if span is None or curve is None or curve.of_window(span, classes) >= MIN_MATURITY:
            return None
        longer = (
            name
            for name, seconds in SUGGESTED_WINDOWS.items()
            if curve.of_window(seconds, classes) >= USEFUL_MATURITY
        )
        return Note(
            "window_too_short",
            f"Labels take so long that a window of {self._window.label} will never hold "
            f"{MIN_MATURITY:.0%} of its misses. Use one of {next(longer, '3650d')} or more.",
        )

    def _maturity(self) -> Floats:
        """By scope, the share that is in of the misses of the classes that get reported."""
        if self._curve is None or self._projected.maturity is None:
            return np.full(self._totals.shape[1], math.nan)
        classes = range(len(self._totals))
        truths = [each for each in self._task.reported if each != self._curve.default_label]
        is_miss = np.isin(classes, truths or classes)[:, None] & ~np.eye(len(classes), dtype=bool)
        is_miss[self._curve.default_label] = False
        traffic = (self._totals + 1) / (self._totals + 1).sum(axis=0)
        misses = (self._projected.cells + traffic) * is_miss[..., None]
        of_ids = (misses * self._projected.maturity).sum(axis=(0, 1)) / misses.sum(axis=(0, 1))
        with_ids = self._cohorts.joined.sum(axis=(0, -1))
        at_once = self._cohorts.matrix(layout.KNOWN).sum(axis=(0, 1, -1))
        return share(of_ids * with_ids + at_once, with_ids + at_once, math.nan)

    def _amount_fields(self) -> tuple[list[Any], ...] | None:
        """By scope: the projected amounts, those seen, and the share of predictions without one."""
        if self._projected.amounts is None:
            return None
        seen = self._cohorts.matrix(layout.LABEL_AMOUNTS, layout.KNOWN_AMOUNTS).sum(axis=-1)
        given = self._cohorts.block(layout.WITH_AMOUNT, 1)[0].sum(axis=-1)
        missing = 1 - share(given, self._totals.sum(axis=0), 1).clip(max=1)
        return _rows(self._projected.amounts), _rows(seen), missing.tolist()

    def _add_scores(self, sums: Floats, fields: dict[str, Any], observed: dict[str, Any]) -> None:
        counts, amounts = split_scores(sums)
        sides = np.arange(len(self._totals)) == self._task.positive
        sides = np.array([~sides, sides], np.float64)
        totals = sides @ self._projected.cells[..., 0] @ sides.T
        silent = (
            None if self._curve is None else int(self._curve.default_label == self._task.positive)
        )
        scores, score_amounts = project_scores(counts, amounts, totals, silent)
        fields["_scores"] = scores.ravel().tolist()
        labels = counts[layout.NEGATIVE_TRUTH :].sum(axis=1).clip(min=0)
        observed["_scores"] = labels.astype(int).ravel().tolist()
        if amounts is not None and score_amounts is not None:
            fields["_score_amounts"] = score_amounts.ravel().tolist()
            seen = amounts[layout.NEGATIVE_TRUTH :].sum(axis=1)
            observed["_score_amounts"] = seen.ravel().tolist()
        expected = self._cohorts.block(layout.EXPECTED, 2, 2)[:, :, 0].sum(axis=-1)
        fields["_estimate"] = estimate_of(
            [0, *expected[0].tolist(), 0, *expected[1].tolist()], self._task
        )


def _rows(values: npt.NDArray[Any]) -> list[tuple[Any, ...]]:
    """A flat tuple for each scope."""
    return list(zip(*values.reshape(-1, values.shape[-1]).tolist(), strict=True))
