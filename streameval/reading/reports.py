"""What a monitor under "reported" knows of its reports at one moment, and what it warns of."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from streameval.counts.state import MonitorState
from streameval.durations import format_roughly
from streameval.feedback import blocked
from streameval.feedback import codes as layout
from streameval.feedback.arrays import aligned
from streameval.feedback.curves import split_scores
from streameval.feedback.speeds import DelaySums, Speeds, change_of_speed, slice_speeds
from streameval.feedback.tables import FeedbackSettings, FeedbackTables
from streameval.metrics.task import Task
from streameval.reading.moment import Moment


def moment_of(state: MonitorState, settings: FeedbackSettings) -> Moment:
    return (ReportedMoment if settings.kind == "reported" else Moment)(state, settings)


class ReportedMoment(Moment):
    """A moment that also knows of silences, of each slice's speed, and of blocked predictions."""

    def __init__(self, state: MonitorState, settings: FeedbackSettings) -> None:
        super().__init__(state, settings)
        assert self.maturity is not None
        self.curve = self.maturity
        self.curve.follow_arrivals(self.cohorts(None, []))

    def narrow_to(self, tables: FeedbackTables) -> None:
        super().narrow_to(tables)
        self._copies.clear()

    @cached_property
    def has_all_slices(self) -> bool:
        """Whether the whole needs every slice, as some flagged predictions have had no id."""
        others = np.delete(blocked.without_ids(self.cohorts(None, [])), self.curve.default_label, 0)
        return bool(self.slice_ids and others.any())

    @cached_property
    def needed_slices(self) -> list[int]:
        """Those without which the whole cannot be projected."""
        if self.has_all_slices:
            return self.slice_ids
        return [self.slice_ids[at - 1] for at in np.flatnonzero(self._speeds.logs.any(axis=0))]

    def speeds(self, slice_ids: Sequence[int]) -> Speeds:
        """Of the whole, and then of these slices."""
        positions = {key: at for at, key in enumerate(self.slice_ids, 1)}
        return self._speeds.of_scopes([0, *(positions.get(key, 0) for key in slice_ids)])

    @cached_property
    def _speeds(self) -> Speeds:
        return slice_speeds(self.curve, self._delay_sums)

    @cached_property
    def _delay_sums(self) -> DelaySums:
        with self._lock:
            whole = self.tables.whole.delay_sums.copy()
            parts = [self.tables.scope(slice_id).delay_sums for slice_id in self.slice_ids]
        whole.widen(2 * self._classes)
        sums, starts, ends = aligned(whole, self.now, 2 * self.curve.timeout, parts, self._lock)
        starts = np.maximum(starts, self.tables.first_prediction).clip(max=ends)
        return DelaySums(sums[::2].clip(min=0), sums[1::2], starts, ends)

    @cached_property
    def is_unaudited(self) -> bool:
        """Whether predictions that were lately set aside have no labelled ones to go by."""
        if not self.has_all_slices:
            return False
        history = self.cohorts(None, self.slice_ids)
        recent = history.during(history.ends > self.now - self.curve.timeout / 2)
        return blocked.is_unaudited(recent, self.curve.default_label)

    def warnings(self, task: Task) -> dict[str, str]:
        """A sentence for each reason that applies."""
        found = {"unaudited": blocked.UNAUDITED} if self.is_unaudited else {}
        if self.curve.stalls:
            index, (silence, due) = max(self.curve.stalls.items(), key=lambda each: each[1][1])
            found["reports_stalled"] = (
                f"No report on a prediction of class {task.names[index]} has come for "
                f"{format_roughly(silence)}, though about {due:,.0f} were due. Unless there has "
                "been nothing to report, their feed has stopped, and these figures are out of date."
            )
        elif speed := change_of_speed(self.curve, self._delay_sums):
            found["report_speed"] = (
                f"Misses are being reported about {speed:.2g} times as fast as they were. Until "
                f"the new delays are learnt, recall comes out too {'low' if speed > 1 else 'high'}."
            )
        if shares := self._unconfirmed_top(task.positive):
            found["unconfirmed_top"] = (
                f"Of the flagged predictions with the highest scores {shares[0]:.0%} are "
                f"confirmed, against {shares[1]:.0%} of the others. Are they blocked, and so "
                "never reported? Then recall and precision come out far too low. Give them a "
                "slice of their own, audit a random sample, and record the rest without ids."
            )
        return found

    def _unconfirmed_top(self, positive: int | None) -> tuple[float, float] | None:
        span = max(self.tables.spans, default=None)
        scores = self.scores(span)
        if scores is None or positive in (None, self.curve.default_label):
            return None
        flagged = split_scores(scores)[0][:, 1]
        excused = blocked.without_ids(self.cohorts(span, []))[positive, 0]
        return blocked.unconfirmed_top(
            flagged[layout.ANY_TRUTH], flagged[layout.POSITIVE_TRUTH], excused
        )
