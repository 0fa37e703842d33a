"""What a monitor under "reported" knows of its reports at one moment, and what it warns of."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from streameval.alarms.cohorts.reported import ReportedLabelling
from streameval.counts.state import MonitorState
from streameval.durations import format_roughly
from streameval.feedback import blocked
from streameval.feedback import codes as layout
from streameval.feedback.arrays import aligned
from streameval.feedback.curves import split_scores
from streameval.feedback.delays import NEVER
from streameval.feedback.maturity import Maturity
from streameval.feedback.speeds import DelaySums, Speeds, change_of_speed, slice_speeds
from streameval.feedback.tables import FeedbackSettings
from streameval.metrics.notes import Note
from streameval.metrics.task import Task
from streameval.reading.moment import Moment, SampledMoment

NO_HITS = Note(
    "no_hits",
    "No flagged prediction has ever been reported as a hit. If flagging prevents the report, as a "
    "blocked payment never charges back, then recall cannot be known until some of the flagged "
    "ones are reviewed and labelled.",
)


def moment_of(state: MonitorState, settings: FeedbackSettings) -> Moment:
    return (ReportedMoment if settings.kind == "reported" else SampledMoment)(state, settings)


class ReportedMoment(Moment):
    """A moment that also knows of delays, silences, slices' speeds and blocked predictions."""

    def __init__(self, state: MonitorState, settings: FeedbackSettings) -> None:
        super().__init__(state, settings)
        with self._lock:
            delays = self.tables.delays_for(settings.default_label).copy()
            earlier = self.tables.earlier_delays.copy()
        self.curve = Maturity(delays, earlier, settings.timeout, self.now, self.tables.switched_at)
        self.curve.follow_arrivals(self.cohorts(None, []))

    @cached_property
    def obstacle(self) -> Note | None:
        history = self.cohorts(None, [])
        if not history.joined.any():
            return None
        if not self.curve.is_learnt:
            return Note(
                "no_history",
                "How long reports take is not known until some prediction is a whole label_timeout "
                f"old, which takes {format_roughly(self.curve.wait)} more. To learn it at once, "
                "record earlier predictions and their labels with timestamp=.",
            )
        is_reported = np.arange(self._classes) != self.curve.default_label
        hits = history.matrix(layout.LABELS).sum(axis=(2, 3)).diagonal()[is_reported]
        had_hits = np.array(self.tables.earlier_delays.newest)[is_reported].max() > NEVER
        if history.joined[is_reported].any() and not hits.any() and not had_hits:
            return NO_HITS
        return None

    @property
    def can_judge(self) -> bool:
        return self.obstacle is None and not self._is_unaudited

    @cached_property
    def _has_all_slices(self) -> bool:
        """Whether the whole needs every slice, as some flagged predictions have had no id."""
        others = np.delete(blocked.without_ids(self.cohorts(None, [])), self.curve.default_label, 0)
        return bool(self.slice_ids and others.any())

    def needed_slices(self, wants_whole: bool) -> tuple[list[int], bool]:
        if self._has_all_slices:
            return self.slice_ids, True
        unusual = np.flatnonzero(self._speeds.logs.any(axis=0))
        return [self.slice_ids[position - 1] for position in unusual], False

    def labelling(self, slice_ids: Sequence[int]) -> ReportedLabelling:
        loaded, scopes = slice_ids or self.needed_slices(True)[0], 1 + len(slice_ids)
        cohorts, speeds = self.cohorts(None, loaded), self.speeds(loaded)
        return ReportedLabelling(cohorts, scopes, self.curve, speeds, self._has_all_slices)

    def speeds(self, slice_ids: Sequence[int]) -> Speeds:
        """The speeds of the whole, and then of these slices."""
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
    def _is_unaudited(self) -> bool:
        """Whether predictions that were lately set aside have no labelled ones to go by."""
        if not self._has_all_slices:
            return False
        history = self.cohorts(None, self.slice_ids)
        recent = history.during(history.ends > self.now - self.curve.timeout / 2)
        return blocked.is_unaudited(recent, self.curve.default_label)

    def warnings(self, task: Task) -> dict[str, str]:
        if self.obstacle is not None:
            return {NO_HITS.kind: str(NO_HITS)} if self.obstacle is NO_HITS else {}
        found = {"unaudited": blocked.UNAUDITED} if self._is_unaudited else {}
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
