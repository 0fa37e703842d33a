"""The alarms of a monitor under `feedback`, which whoever reads it brings up to date."""

import time
from itertools import product
from math import inf, isnan
from typing import Any, NamedTuple

from streameval import codes
from streameval.alarms.alarm_set import AlarmState
from streameval.alarms.falls import Episode, Fall
from streameval.alarms.kinds import AlarmSettings
from streameval.backends.backend import Backend
from streameval.counts.state import MonitorState
from streameval.feedback.review import Review, splits
from streameval.feedback.settings import FeedbackSettings
from streameval.feedback.tables import REMOVED
from streameval.feedback.verdicts import AlarmRecords, start_command
from streameval.metrics.task import Task
from streameval.reading.moment import Moment

REVIEW_EVERY = 60  # seconds, even if nothing has been recorded, as cohorts mature
MANY_SLICES = 50  # with more, a review is too slow to repeat for every read
SETTINGS_KEPT = 30 * 86_400  # at least, by a store, after they were last in use

References = dict[tuple[int, int], float]
"""By slice id and class, where the alarm can judge."""


class LastReview(NamedTuple):
    counts: object = None
    verdicts: object = None
    time: float = -inf
    rest_until: float = 0.0
    """By `time.monotonic`."""


class ProjectedAlarms:
    def __init__(self, backend: Backend, settings: FeedbackSettings, task: Task) -> None:
        self._backend, self._settings = backend, settings
        self._watched = [each for each in task.reported if each != settings.default_label]
        self._references: dict[AlarmSettings, References] = {}
        self._last = LastReview()

    def replaces(self, state: MonitorState, alarm: AlarmSettings) -> bool:
        """False while the alarm from before the switch to `feedback` still runs."""
        tables = state.feedback
        return tables is not None and tables.replaces(alarm)

    def review(self, state: MonitorState, alarms: list[AlarmSettings]) -> bool:
        """Weigh the evidence, and say whether that has changed an alarm."""
        backend, last, started = self._backend, self._last, time.monotonic()
        with backend.lock:
            if state.feedback is None or not alarms or not self._watched:
                return False
            counts = state.outcomes, list(state.join_counts), state.whole.predictions()
            verdicts = state.feedback.verdicts.dump()
        is_recent = abs(state.clock.read() - last.time) < REVIEW_EVERY and verdicts == last.verdicts
        if is_recent and (counts == last.counts or started < last.rest_until):
            return False
        moment = Moment(state, self._settings)
        commands = [command for alarm in alarms for command in self._review(state, alarm, moment)]
        if not backend.status().up:  # its news is old, and its commands would pile up
            return False
        rest = 5 * (time.monotonic() - started) if len(moment.slice_ids) > MANY_SLICES else 0
        self._last = LastReview(counts, verdicts, moment.now, started + rest)
        for command in commands:
            backend.command(command)
        return bool(commands)

    def _review(
        self, state: MonitorState, alarm: AlarmSettings, moment: Moment
    ) -> list[dict[str, Any]]:
        kept = self._records(state, alarm)
        if kept is None:
            return []
        references: References = {}
        commands = []
        if moment.obstacle() is None:
            slice_ids = moment.slice_ids if alarm.per_slice else []
            labelling, cohorts = moment.labelling(slice_ids)
            if labelling.has_labels:
                keys = [(key, i) for i, key in product(self._watched, [codes.WHOLE, *slice_ids])]
                trials = labelling.trials(alarm.figure, self._watched, moment.now)
                review = Review(alarm, kept, keys, trials, cohorts, moment.now)
                pairs = zip(keys, review.references.tolist(), strict=True)
                references = {key: reference for key, reference in pairs if not isnan(reference)}
                commands = [each for each in review.commands() if each["slice"] != REMOVED]
        self._references[alarm] = references
        if not kept.is_running and (references or not self._has_predecessor(state, alarm, moment)):
            commands.insert(0, start_command(alarm))
        return commands

    def _has_predecessor(self, state: MonitorState, alarm: AlarmSettings, moment: Moment) -> bool:
        had_one = alarm.figure in state.plan.plain_figures
        return had_one or moment.now - (moment.tables.switched_at or moment.now) > SETTINGS_KEPT

    def _records(self, state: MonitorState, alarm: AlarmSettings) -> AlarmRecords | None:
        with self._backend.lock:
            tables = state.feedback
            kept = None if tables is None else tables.verdicts.alarms.get(alarm)
            return kept and kept._replace(records=dict(kept.records))

    def states(
        self, state: MonitorState, alarm: AlarmSettings, slice_id: int
    ) -> dict[int, AlarmState]:
        """The caller holds the lock."""
        tables, references = state.feedback, self._references.get(alarm, {})
        states = {} if tables is None else tables.verdicts.read(alarm, slice_id, self._watched)
        return {
            index: each._replace(
                reference=references.get((slice_id, index), each.reference),
                is_waiting=(slice_id, index) not in references and not each.is_open,
            )
            for index, each in states.items()
        }

    def episodes(self, state: MonitorState, alarm: AlarmSettings) -> list[Episode]:
        kept = self._records(state, alarm)
        found = [
            Episode(index, each.since, each.opened_at, each.closed_at, each.reference)
            for (slice_id, index), record in (kept.records if kept else {}).items()
            for each in record.history
            if slice_id == codes.WHOLE
        ]
        return sorted(found, key=lambda each: (each.closed_at is None, each.opened_at))

    def fall(self, state: MonitorState, alarm: AlarmSettings) -> tuple[Fall, float] | None:
        """The latest, as `AlarmSet.fall` chooses it, and how many positives a trial stands for."""
        kept = self._records(state, alarm)
        if kept is None or not kept.records:
            return None
        falls = [
            (record.is_open, slice_id == codes.WHOLE, record.history[-1].opened_at, slice_id, index)
            for (slice_id, index), record in kept.records.items()
        ]
        is_open, is_whole, _, slice_id, index = max(falls)
        *earlier, opening = kept.records[slice_id, index].history
        moment = Moment(state, self._settings)
        labelling, cohorts = moment.labelling(moment.slice_ids)
        middles = (cohorts.starts + cohorts.ends) / 2
        is_during = (middles >= opening.since) & (middles < (opening.until or inf))
        is_before = middles < opening.since
        for each in earlier:
            is_before &= (middles < each.since) | (middles >= (each.until or inf))
        trials = labelling.trials(alarm.figure, [index], moment.now)
        rows = {key: row for row, key in enumerate([codes.WHOLE, *moment.slice_ids])}
        found = splits(trials, is_before, is_during)
        with_it = [each[3] for each in falls if each[0] and each[4] == index] or [slice_id]
        wanted = set(moment.slice_ids if is_whole else with_it) - {REMOVED}
        slices = {key: found[row] for key, row in rows.items() if key in wanted}
        row = rows.get(slice_id, 0)
        fall = Fall(index, slice_id, is_open, opening.since, opening.reference, found[row], slices)
        return fall, labelling.scales(index, trials, is_during)[row]
