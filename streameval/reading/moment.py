"""What a monitor under `feedback` holds at one moment, copied so that it can be worked on."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from streameval import codes
from streameval.counts.state import MonitorState
from streameval.durations import format_roughly
from streameval.feedback import codes as layout
from streameval.feedback import warnings
from streameval.feedback.arrays import Cohorts, Floats, aligned
from streameval.feedback.curves import split_scores
from streameval.feedback.delays import NEVER
from streameval.feedback.maturity import Maturity
from streameval.feedback.strata import Regimes, Tilt, score_tilt, slices_are_even
from streameval.feedback.tables import FeedbackSettings, FeedbackTables, ScopeTables
from streameval.reading.projected_window import Unknown

NO_HITS = (
    "No flagged prediction has ever been reported as a hit. If flagging prevents the report, as a "
    "blocked payment never charges back, then recall cannot be known until some of the flagged "
    "ones are reviewed and labelled."
)


class Moment:
    """A monitor's tables as of `now`. Each is copied under the lock when it is first needed."""

    def __init__(self, state: MonitorState, settings: FeedbackSettings) -> None:
        shape = state.scope_settings
        self._lock, self._classes, self._settings = state.lock, shape.classes, settings
        self._tilts: dict[float | None, Tilt | None] = {}
        self._copies: dict[Any, Cohorts] = {}
        self.positive, self._score_sums = shape.positive, dict[Any, Floats | None]()
        self.now = shape.clock.read()
        with self._lock:
            # A store that has not been read has none.
            self.tables: FeedbackTables = state.feedback or FeedbackTables(
                shape.classes, shape.positive, shape.clock, None
            )
            self.slice_ids = [key for key in self.tables.scopes if key != codes.WHOLE]
            is_reported = self._settings.kind == "reported"
            own = is_reported and self.tables.delays_for(settings.default_label)
            delays = own and (own.copy(), self.tables.earlier_delays.copy())
        self.maturity = None
        if delays:
            self.maturity = Maturity(
                *delays, self._settings.timeout, self.now, self.tables.switched_at
            )

    def narrow_to(self, tables: FeedbackTables) -> None:
        """Read a part of the traffic in place of all, by the same delays. Call this first."""
        with self._lock:
            self.tables = tables
            self.slice_ids = [key for key in tables.scopes if key != codes.WHOLE]

    def cohorts(self, span: float | None, slice_ids: Sequence[int]) -> Cohorts:
        """Of the whole, and then of these slices."""
        key = span, *slice_ids
        if key not in self._copies:
            with self._lock:
                whole = self.tables.whole.table(span).copy()
                parts = [self.tables.scope(slice_id).table(span) for slice_id in slice_ids]
            found = aligned(whole, self.now, span, parts, self._lock)
            offsets, first = list(self.tables.offsets), self.tables.first_prediction
            self._copies[key] = Cohorts.of(
                found, offsets, self._classes, self.now, first, self.tables.last_draw
            )
        return self._copies[key]

    def scores(self, span: float | None) -> Floats | None:
        if span not in self._score_sums:
            self._score_sums[span] = self._summed(self.tables.scores, span)
        return self._score_sums[span]

    def _summed(self, tables: ScopeTables, span: float | None) -> Floats | None:
        with self._lock:
            table = tables.table(span).copy()
        return aligned(table, self.now, span)[0].sum(axis=(1, 2)) if table.columns else None

    def tilt(self, span: float | None) -> Tilt | None:
        """What the scores change in the whole's projection under "sampled", if anything."""
        if span not in self._tilts:
            is_possible = self.maturity is None and self.positive != codes.NONE
            self._tilts[span] = self._tilt(span) if is_possible else None
        return self._tilts[span]

    def _tilt(self, span: float | None) -> Tilt | None:
        cohorts, scores = self.cohorts(span, self.slice_ids), self.scores(span)
        counts, extras = None if scores is None else split_scores(scores)[0], None
        if cohorts.is_drawn:
            extras = self._summed(self.tables.drawn_scores, span)
            extras = np.zeros(8 * layout.SCORE_GROUPS) if extras is None else extras
        tilt = score_tilt(cohorts, self.positive, counts, extras)
        if tilt and self.slice_ids and not (cohorts.is_drawn or self.follows_score):
            # Slices with rates of their own explain it, and the whole is their sum.
            return tilt._replace(applies=tilt.applies & slices_are_even(cohorts), has_gap=False)
        return tilt

    @cached_property
    def follows_score(self) -> bool:
        """Whether review that was not drawn has lately followed the score within slices."""
        return self._followed_score(32 * 86_400)

    def regimes(self) -> Regimes | None:
        """Of the cohorts for all time, if `review` has drawn any."""
        cohorts = self.cohorts(None, self.slice_ids)
        if not cohorts.is_drawn:
            return None
        _, starts, ends = self._draws
        is_drawn = (starts[:, None] <= cohorts.starts) & (cohorts.starts < ends[:, None])
        is_drawn = is_drawn[self._draws[0][:2, 0].any(axis=0)].any(axis=0)
        is_earlier = ~is_drawn & (cohorts.starts < self.tables.last_draw)
        return Regimes(is_drawn, is_earlier & self._followed_score(None))

    @cached_property
    def _draws(self) -> tuple[Floats, Floats, Floats]:
        with self._lock:
            draws = self.tables.draws.copy()
        draws.widen(draws.step)
        return aligned(draws, self.now)

    def unreviewed(self) -> str | None:
        """A sentence, if the drawn predictions are getting no labels."""
        if not self.tables.draws.columns:
            return None
        sums, _, ends = self._draws
        return warnings.unreviewed(sums[:, 0], self.now - ends, self._settings.timeout)

    def _followed_score(self, span: float | None) -> bool:
        if not self.tables.whole.reviews.columns:
            return False
        with self._lock:
            whole = self.tables.whole.reviews.copy()
            parts = [self.tables.scope(slice_id).reviews for slice_id in self.slice_ids]
        sums = aligned(whole, self.now, span, parts, self._lock)[0].sum(axis=-1).T
        return warnings.follows_score(sums[1:] if parts else sums)

    def obstacle(self) -> Unknown | None:
        """Why reports cannot be projected yet, if they cannot."""
        history = self.cohorts(None, [])
        if self.maturity is None or not history.joined.any():
            return None
        if not self.maturity.is_learnt:
            return "no_history", (
                "How long reports take is not known until some prediction is a whole label_timeout "
                f"old, which takes {format_roughly(self.maturity.wait)} more. To learn it at once, "
                "record earlier predictions and their labels with timestamp=."
            )
        is_reported = np.arange(self._classes) != self._settings.default_label
        hits = history.matrix(layout.LABELS).sum(axis=(2, 3)).diagonal()[is_reported]
        if history.joined[is_reported].any() and not hits.any() and not self._had_hits():
            return "no_hits", NO_HITS
        return None

    def _had_hits(self) -> bool:
        """Whether the history from before a switch has reports on flagged predictions."""
        newest = np.delete(self.tables.earlier_delays.newest, self._settings.default_label)
        return bool(newest.max() > NEVER)
