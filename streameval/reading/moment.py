"""What a monitor under `feedback` holds at one moment, copied so that it can be worked on."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from streameval import codes
from streameval.counts.state import MonitorState
from streameval.durations import format_roughly
from streameval.feedback import codes as layout
from streameval.feedback.arrays import Cohorts, Floats, aligned
from streameval.feedback.delays import NEVER
from streameval.feedback.maturity import Maturity
from streameval.feedback.tables import FeedbackSettings, FeedbackTables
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
        self._copies: dict[Any, Cohorts] = {}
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

    def cohorts(self, span: float | None, slice_ids: Sequence[int]) -> Cohorts:
        """Of the whole, and then of these slices."""
        key = span, *slice_ids
        if key not in self._copies:
            with self._lock:
                whole = self.tables.whole.table(span).copy()
                parts = [self.tables.scope(slice_id).table(span) for slice_id in slice_ids]
            found = aligned(whole, self.now, span, parts, self._lock)
            offsets, first = list(self.tables.offsets), self.tables.first_prediction
            self._copies[key] = Cohorts.of(found, offsets, self._classes, self.now, first)
        return self._copies[key]

    def scores(self, span: float | None) -> Floats | None:
        with self._lock:
            table = self.tables.scores.table(span).copy()
        return aligned(table, self.now, span)[0].sum(axis=(1, 2)) if table.columns else None

    def reviews(self) -> Floats | None:
        """Predictions and labels by score, in a row for each slice."""
        if not self.tables.whole.reviews.columns:
            return None
        with self._lock:
            whole = self.tables.whole.reviews.copy()
            parts = [self.tables.scope(slice_id).reviews for slice_id in self.slice_ids]
        sums = aligned(whole, self.now, 32 * 86_400, parts, self._lock)[0].sum(axis=-1).T
        sums = sums[1:] if parts else sums
        return sums if sums.shape[1] > 1 else None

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
