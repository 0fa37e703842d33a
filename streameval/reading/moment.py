"""What a monitor under `feedback` holds at one moment, copied so that it can be worked on."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from streameval import codes
from streameval.alarms.cohorts.trials import Labelling
from streameval.counts.state import MonitorState
from streameval.feedback import codes as layout
from streameval.feedback import warnings
from streameval.feedback.arrays import Cohorts, Floats, Mask, aligned
from streameval.feedback.curves import split_scores
from streameval.feedback.strata import Regimes, Tilt, score_tilt, slices_are_even
from streameval.feedback.tables import FeedbackSettings, FeedbackTables, ScopeTables
from streameval.metrics.notes import Note
from streameval.metrics.task import Task


class Moment(ABC):
    """A monitor's tables as of `now`. Each is copied under the lock when it is first needed."""

    def __init__(self, state: MonitorState, settings: FeedbackSettings) -> None:
        shape = state.scope_settings
        self._lock, self._classes, self._settings = state.lock, shape.classes, settings
        self._score_sums: dict[float | None, Floats | None] = {}
        self.positive, self.now = shape.positive, shape.clock.read()
        tables = state.feedback  # a store that has not been read has none
        self.read(tables or FeedbackTables(shape.classes, shape.positive, shape.clock, None))

    def read(self, tables: FeedbackTables) -> None:
        """Turn to these tables. Those of a part of the traffic must be given before any is read."""
        self._copies: dict[Any, Cohorts] = {}
        with self._lock:
            self.tables = tables
            self.slice_ids = [key for key in tables.scopes if key != codes.WHOLE]

    def cohorts(self, span: float | None, slice_ids: Sequence[int]) -> Cohorts:
        """The cohorts of the whole, and then of these slices."""
        key, tables, now = (span, *slice_ids), self.tables, self.now
        if key not in self._copies:
            with self._lock:
                whole = tables.whole.table(span).copy()
                parts = [tables.scope(slice_id).table(span) for slice_id in slice_ids]
            sums, starts, ends = aligned(whole, now, span, parts, self._lock)
            # The first and the last cohort have had predictions for only a part of their time.
            begun = np.maximum(starts, min(tables.first_prediction, now)).clip(max=ends)
            times = np.array([begun, ends.clip(max=now).clip(min=begun), ends - starts])
            is_drawn = bool(tables.last_draw >= begun[0])
            self._copies[key] = Cohorts(sums, times, list(tables.offsets), self._classes, is_drawn)
        return self._copies[key]

    def scores(self, span: float | None) -> Floats | None:
        if span not in self._score_sums:
            self._score_sums[span] = self._summed(self.tables.scores, span)
        return self._score_sums[span]

    def _summed(self, tables: ScopeTables, span: float | None) -> Floats | None:
        with self._lock:
            table = tables.table(span).copy()
        return aligned(table, self.now, span)[0].sum(axis=(1, 2)) if table.columns else None

    @abstractmethod
    def needed_slices(self, wants_whole: bool) -> tuple[list[int], bool]:
        """The slices that a projection needs beside those being read, and whether that is all."""

    @abstractmethod
    def labelling(self, slice_ids: Sequence[int]) -> Labelling:
        """An alarm's labels for all time, of the whole and then of all the slices or none."""

    @abstractmethod
    def warnings(self, task: Task) -> dict[str, str]:
        """Why the labels make the figures doubtful: a sentence for each reason that applies."""

    @property
    def obstacle(self) -> Note | None:
        """Why nothing can be projected yet, if that is so."""
        return None

    @property
    def can_judge(self) -> bool:
        return True


class SampledMoment(Moment):
    """A moment under "sampled", which also knows how predictions were chosen for review."""

    def __init__(self, state: MonitorState, settings: FeedbackSettings) -> None:
        super().__init__(state, settings)
        self._tilts: dict[float | None, Tilt | None] = {}

    def needed_slices(self, wants_whole: bool) -> tuple[list[int], bool]:
        return (self.slice_ids if wants_whole else []), wants_whole

    def labelling(self, slice_ids: Sequence[int]) -> Labelling:
        cohorts, choice = self.cohorts(None, self.slice_ids), None
        if cohorts.is_drawn:
            is_drawn = self.drawn(cohorts)
            is_earlier = ~is_drawn & (cohorts.starts < self.tables.last_draw)
            choice = Regimes(is_drawn, is_earlier & self.followed_score(None))
        scopes = 1 + len(slice_ids)
        return Labelling.sampled(cohorts, scopes, self.positive, choice or self.tilt(None))

    def warnings(self, task: Task) -> dict[str, str]:
        history, found = self.cohorts(None, []), {}
        if text := warnings.all_labelled(history.predictions.sum(), history.seen.sum()):
            found["all_labelled"] = text
        if self._follows_score and self.slice_ids:
            found["uneven_by_score"] = warnings.SCORE_IN_SLICES
        elif self._follows_score and (tilt := self.tilt(None)) and tilt.has_gap:
            found["uneven_by_score"] = warnings.SCORE_GAP
        if self.tables.draws.columns:
            sums, _, ends = self._draws
            if text := warnings.unreviewed(sums[:, 0], self.now - ends, self._settings.timeout):
                found["unreviewed"] = text
        return found

    def tilt(self, span: float | None) -> Tilt | None:
        """What the scores change in the whole's projection, if anything."""
        if span not in self._tilts:
            self._tilts[span] = None if self.positive == codes.NONE else self._tilt(span)
        return self._tilts[span]

    def _tilt(self, span: float | None) -> Tilt | None:
        cohorts, scores = self.cohorts(span, self.slice_ids), self.scores(span)
        counts, extras = None if scores is None else split_scores(scores)[0], None
        if cohorts.is_drawn:
            extras = self._summed(self.tables.drawn_scores, span)
            extras = np.zeros(8 * layout.SCORE_GROUPS) if extras is None else extras
        tilt = score_tilt(cohorts, self.positive, counts, extras)
        if tilt and self.slice_ids and not (cohorts.is_drawn or self._follows_score):
            # Slices with rates of their own explain it, and the whole is their sum.
            return tilt._replace(applies=tilt.applies & slices_are_even(cohorts), has_gap=False)
        return tilt

    def drawn(self, cohorts: Cohorts) -> Mask:
        """By cohort, whether `review` drew any prediction in its time."""
        sums, starts, ends = self._draws
        until = cohorts.ends + 1e-3 * (cohorts.ends >= self.now)  # the newest includes its end
        overlaps = (starts[:, None] < until) & (cohorts.starts < ends[:, None])
        return np.asarray(overlaps[sums[:2, 0].any(axis=0)].any(axis=0))

    @cached_property
    def _draws(self) -> tuple[Floats, Floats, Floats]:
        with self._lock:
            draws = self.tables.draws.copy()
        draws.widen(draws.step)
        return aligned(draws, self.now)

    @cached_property
    def _follows_score(self) -> bool:
        return self.followed_score(32 * 86_400)

    def followed_score(self, span: float | None) -> bool:
        """Whether review that was not drawn has followed the score within slices."""
        if not self.tables.whole.reviews.columns:
            return False
        with self._lock:
            whole = self.tables.whole.reviews.copy()
            parts = [self.tables.scope(slice_id).reviews for slice_id in self.slice_ids]
        sums = aligned(whole, self.now, span, parts, self._lock)[0].sum(axis=-1).T
        return warnings.follows_score(sums[1:] if parts else sums)
