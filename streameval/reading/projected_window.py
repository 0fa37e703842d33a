"""One window under `feedback` as snapshots, or the reason why it has no honest figures."""

import math
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from streameval import codes
from streameval.counts.reading import estimate_of
from streameval.counts.windows import Window
from streameval.feedback import blocked
from streameval.feedback import codes as layout
from streameval.feedback.arrays import Cohorts, Floats, Groups, share, sum_groups
from streameval.feedback.curves import project_scores, split_scores
from streameval.feedback.maturity import Maturity
from streameval.feedback.projection import Projected
from streameval.feedback.reported import miss_factors, project_reported, sum_reported
from streameval.feedback.sampled import project_sampled
from streameval.feedback.snapshot import ProjectedSnapshot
from streameval.feedback.speeds import Speeds
from streameval.feedback.strata import Tilt
from streameval.feedback.warnings import SCORE_GAP
from streameval.metrics.notes import Note
from streameval.metrics.task import Task

MIN_MATURITY = 0.05
USEFUL_MATURITY = 0.25  # of a window that is worth suggesting
MAX_LEFT_OUT = 0.01  # the share of the predictions that a class without labels may hold
SUGGESTED_WINDOWS = {"1m": 60, "15m": 900, "1h": 3600, "6h": 21_600} | {
    f"{days}d": days * 86_400 for days in (1, 3, 7, 14, 30, 60, 90, 180, 365, 730, 3650)
}

Unknown = tuple[str, str]
"""A reason for the exported series, and a sentence."""


class ProjectedWindow:
    """The projected figures of some scopes or, with `groups`, of the sum of each group of them.

    `maturity` is given under "reported", and with it the scopes' `speeds`, the whole's `history`
    for all time, and an `obstacle` if no report can be projected yet.
    """

    def __init__(
        self,
        task: Task,
        window: Window,
        cohorts: Cohorts,
        *,
        has_all_slices: bool,
        groups: Groups | None = None,
        scores: Floats | None = None,
        tilt: Tilt | None = None,
        maturity: Maturity | None = None,
        default_label: int = codes.NONE,
        obstacle: Unknown | None = None,
        speeds: Speeds | None = None,
        history: Cohorts | None = None,
    ) -> None:
        parts, cohorts = cohorts, cohorts if groups is None else cohorts.summed(groups)
        self._task, self._window, self._cohorts, self._scores = task, window, cohorts, scores
        self._curve, self._default_label, self._obstacle = maturity, default_label, obstacle
        self._has_gap = tilt is not None and tilt.has_gap
        self._miss_factors: tuple[tuple[Any, float], ...] = ()
        self._has_aside, self._is_unaudited = [False] * cohorts.joined.shape[1], False
        if maturity is None:
            # Each slice may have its own rate of review, so it is projected before it is added.
            projected = project_sampled(parts, sum_slices=has_all_slices, tilt=tilt)
            self._projected = projected if groups is None else projected.summed(groups)
        else:
            assert speeds is not None
            assert history is not None
            self._projected = self._reported(parts, groups, maturity, speeds, has_all_slices)
            factors = miss_factors(parts, history, maturity, speeds).tolist()
            self._miss_factors = tuple(
                e for e in zip(task.classes, factors, strict=True) if e[1] != 1
            )
        # Corrections in a full join are a sample, which may take out more than a cell has.
        self._projected = replace(self._projected, cells=self._projected.cells.clip(min=0))
        self._totals = cohorts.predictions.sum(axis=-1)
        self._seen = cohorts.seen.sum(axis=-1).clip(min=0)
        # Rounding the running sum down each column keeps the column's total.
        rounded = np.diff(self._projected.cells.cumsum(axis=0).round(), axis=0, prepend=0)
        self._has_ids = (cohorts.joined.sum(axis=(0, -1)) > 0).tolist()
        self._abstentions = cohorts.abstentions.sum(axis=-1).astype(int).tolist()
        self._maturities = self._maturity().tolist()
        self._rounded, self._labels = _rows(rounded.astype(int)), _rows(self._seen.astype(int))
        self._cells, self._weights = _rows(self._projected.cells), _rows(self._projected.weights)
        self._predictions = _rows(self._totals.round().astype(int))
        self._rates = _rows(share(self._seen.sum(axis=0), self._totals, math.nan).clip(max=1))
        self._unlabelled = _rows(self._projected.is_unlabelled)
        self._amounts = self._amount_fields()

    def _reported(
        self, parts: Cohorts, groups: Groups | None, curve: Maturity, speeds: Speeds, has_all: bool
    ) -> Projected:
        label = self._default_label
        if has_all:
            aside = blocked.set_aside(parts, label).sum(axis=0)
            self._has_aside = (
                (aside if groups is None else sum_groups(aside, groups)) > 0
            ).tolist()
            self._is_unaudited = blocked.is_unaudited(parts, label)
        elif not speeds.logs.any():  # slices that are alike are best projected together
            return project_reported(self._cohorts, curve, label)
        projected = project_reported(parts, curve, label, speeds, sum_slices=has_all)
        return projected if groups is None else sum_reported(projected, groups)

    def snapshot(self, scope: int, notes: tuple[Note, ...], **fields: Any) -> ProjectedSnapshot:
        """`scope` is a position among the cohorts', and `fields` are those of its alarms."""
        unknown, left_out = self._unknown(scope), self._left_out(scope)
        observed: dict[str, Any] = {"_cells": tuple(self._labels[scope]), "_scores": None}
        fields |= {"_cells": tuple(self._rounded[scope]), "_unrounded": self._cells[scope]}
        fields |= {"_scores": None, "_estimate": None}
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
            notes = (Note(*unknown), *(note for note in notes if note.kind != unknown[0]))
        elif left_out:
            text = f"No prediction of {left_out} has a label yet, so those are left out."
            notes = (Note("left_out", text), *notes)
        if self._has_gap and "uneven_by_score" not in [note.kind for note in notes]:
            notes = (*notes, Note("uneven_by_score", SCORE_GAP))
        return ProjectedSnapshot(
            window=self._window.label,
            abstentions=self._abstentions[scope],
            unknown=unknown and unknown[0],
            predictions=tuple(self._predictions[scope]),
            _task=self._task,
            _label_rates=tuple(self._rates[scope]),
            _notes=notes,
            _weights=self._weights[scope],
            _miss_factors=self._miss_factors,
            _maturity=self._maturities[scope],
            _observed_fields=observed,
            **fields,
        )

    def _unknown(self, scope: int) -> Unknown | None:
        if self._is_unaudited and self._has_aside[scope]:
            return "unaudited", blocked.UNAUDITED
        if self._curve is not None and self._has_ids[scope]:
            if self._obstacle is not None:
                return self._obstacle
            if self._maturities[scope] < MIN_MATURITY:
                return self._too_short or _immature(self._maturities[scope])
        predictions = self._predictions[scope]
        pairs = zip(predictions, self._unlabelled[scope], strict=True)
        largest = max([0, *(count for count, is_unlabelled in pairs if is_unlabelled)])
        if largest and (len(predictions) == 2 or largest > MAX_LEFT_OUT * sum(predictions)):
            return "no_labels", (
                f"No prediction of {self._left_out(scope)} in this window has a label yet, so "
                "nothing can be said of how those turn out."
            )
        return None

    def _left_out(self, scope: int) -> str:
        pairs = zip(self._task.names, self._unlabelled[scope], strict=True)
        names = [name for name, is_unlabelled in pairs if is_unlabelled]
        more = f" and {len(names) - 10} more" if len(names) > 10 else ""
        return (names and f"class {', '.join(names[:10])}{more}") or ""

    @cached_property
    def _too_short(self) -> Unknown | None:
        classes, span = np.flatnonzero(self._totals[:, 0]).tolist(), self._window.span
        if (
            span is not None
            and (curve := self._curve)
            and curve.of_window(span, classes) < MIN_MATURITY
        ):
            longer = [
                name
                for name, seconds in SUGGESTED_WINDOWS.items()
                if curve.of_window(seconds, classes) >= USEFUL_MATURITY
            ]
            return "window_too_short", (
                f"Labels take so long that a window of {self._window.label} will never hold "
                f"{MIN_MATURITY:.0%} of its misses. Use one of {(longer or ['3650d'])[0]} or more."
            )
        return None

    def _maturity(self) -> Floats:
        """By scope: of the misses of the classes that get reported."""
        if self._projected.maturity is None:
            return np.full(self._totals.shape[1], math.nan)
        classes = range(len(self._totals))
        truths = [each for each in self._task.reported if each != self._default_label]
        is_miss = np.isin(classes, truths or classes)[:, None] & ~np.eye(len(classes), dtype=bool)
        is_miss[self._default_label] = False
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
        silent = None if self._curve is None else int(self._default_label == self._task.positive)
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


def _immature(maturity: float) -> Unknown:
    return "immature", (
        f"Only {maturity:.1%} of this window's misses should be in by now, and it takes "
        f"{MIN_MATURITY:.0%} to project from."
    )


def _rows(values: Floats) -> list[Any]:
    """A flat list for each scope."""
    return list(values.reshape(-1, values.shape[-1]).T.tolist())
