"""Judges the alarms of a monitor under `feedback`, which whoever reads it brings up to date."""

import time
from collections.abc import Callable, Sequence
from math import inf, isnan
from typing import Any, NamedTuple

from streameval import codes
from streameval.alarms.alarm import Alarm
from streameval.alarms.cohorts.judgement import Judgement, splits
from streameval.alarms.cohorts.records import CohortTest, Opening
from streameval.alarms.falls import AlarmState, Episode, Fall
from streameval.alarms.kinds import AlarmSettings
from streameval.backends.backend import Backend
from streameval.backends.terms import Terms
from streameval.counts.state import MonitorState
from streameval.feedback.tables import REMOVED
from streameval.reading.alarms import AlarmReader
from streameval.reading.moment import Moment
from streameval.reading.reports import moment_of

JUDGE_EVERY = 60  # seconds, even if nothing has been recorded, as cohorts mature
MANY_SLICES = 50  # with more, a judgement is too slow to repeat for every read
SETTINGS_KEPT = 30 * 86_400  # at least, by a store, after they were last in use
POSSIBLE_FALL = (
    "More misses are being reported{} than the hits allow for. Either recall has fallen, as in an "
    "attack that the model does not see, or reports are coming faster. Look at the newest misses. "
    "The alarm opens once speed cannot explain them."
)


class LastJudgement(NamedTuple):
    counts: object = None
    tests: object = None
    time: float = -inf
    rest_until: float = 0.0
    """By `time.monotonic`."""


class CohortAlarmReader(AlarmReader):
    def __init__(self, state: Callable[[], MonitorState], terms: Terms, backend: Backend) -> None:
        super().__init__(state, terms)
        assert terms.profile.feedback is not None
        self._backend, self._feedback = backend, terms.profile.feedback
        self._watched = [each for each in self._watched if each != self._feedback.default_label]
        # By slice id and class, where each alarm can judge.
        self._references: dict[AlarmSettings, dict[tuple[int, int], float]] = {}
        self._last = LastJudgement()
        self._doubted: dict[AlarmSettings, list[tuple[int, int]]] = {}

    def warnings(self) -> dict[str, str]:
        """The warning of a possible fall, if the last judgement held one back."""
        slice_ids = [slice_id for keys in self._doubted.values() for slice_id, _ in keys]
        where = "" if codes.WHOLE in slice_ids else " in a slice"
        return {"possible_fall": POSSIBLE_FALL.format(where)} if slice_ids else {}

    def new_moment(self) -> Moment:
        return moment_of(self._state(), self._feedback)

    def judge(self) -> bool:
        return self.judge_at(self.new_moment)

    def judge_at(self, get_moment: Callable[[], Moment]) -> bool:
        state, last, started = self._state(), self._last, time.monotonic()
        with state.lock:
            tests = [alarm.cohort.copy() for alarm in self._alarms() if alarm.cohort]
            counts = state.outcomes, list(state.join_counts), state.whole.predictions()
        if not (tests and self._watched):
            return False
        decided = [each.dump() for each in tests]
        is_recent = abs(state.clock.read() - last.time) < JUDGE_EVERY and decided == last.tests
        if is_recent and (counts == last.counts or started < last.rest_until):
            return False
        moment = get_moment()
        commands = [command for test in tests for command in self._judge(test, moment)]
        if not self._backend.status().up:  # its news is old, and its commands would pile up
            return False
        rest = 5 * (time.monotonic() - started) if len(moment.slice_ids) > MANY_SLICES else 0
        self._last = LastJudgement(counts, decided, moment.now, started + rest)
        for command in commands:
            self._backend.command(command)
        return bool(commands)

    def _judge(self, test: CohortTest, moment: Moment) -> list[dict[str, Any]]:
        alarm, references, doubted, commands = test.settings, {}, [], []
        slice_ids = moment.slice_ids if alarm.per_slice else []
        if moment.can_judge and (labelling := moment.labelling(slice_ids)).has_labels:
            scopes = [codes.WHOLE, *slice_ids]
            judgement = Judgement(test, self._watched, scopes, labelling, moment.now)
            pairs = zip(judgement.keys, judgement.references.tolist(), strict=True)
            references = {key: reference for key, reference in pairs if not isnan(reference)}
            changes = [each for each in judgement.changes() if each[0][0] != REMOVED]
            doubted = [each for each in judgement.doubted if each[0] != REMOVED]
            ended = [each for each in changes if each[1].closed_at is not None]
            falls = _falls(test, moment, ended)
            for key, opening in changes:
                more = {"fall": falls[key].dump()} if key in falls else {}
                commands.append(test.command(moment.now, key, opening=opening, **more))
        self._references[alarm], self._doubted[alarm] = references, doubted
        if not test.is_running and (references or not self._has_predecessor(alarm, moment)):
            commands.append(test.command(moment.now))
        return commands

    def _has_predecessor(self, alarm: AlarmSettings, moment: Moment) -> bool:
        earlier = self._state().plan.alarms.without_feedback
        had_one = any(each.figure == alarm.figure for each in earlier)
        return had_one or moment.now - (moment.tables.switched_at or moment.now) > SETTINGS_KEPT

    def _states(self, alarm: Alarm, slice_id: int) -> dict[int, AlarmState]:
        states = super()._states(alarm, slice_id)
        references = self._references.get(alarm.settings, {})
        for index, each in states.items() if alarm.is_projected else ():
            states[index] = each._replace(
                reference=references.get((slice_id, index), each.reference),
                is_waiting=(slice_id, index) not in references and not each.is_open,
            )
        return states

    def _falls(self, alarm: Alarm, episodes: Sequence[Episode]) -> dict[int, Fall]:
        """The falls by slice id. Those that were not kept are worked out from the cohorts."""
        with self._state().lock:
            test = alarm.cohort.copy() if alarm.cohort and alarm.is_projected else None
        found = super()._falls(alarm, episodes)
        if test is None:
            return found
        wanted = [
            (each.key, opening)
            for each in episodes
            if each.fall is None and each.key in test.records
            for opening in test.records[each.key].history
            if opening.since == each.since or opening.closed_at is each.closed is None
        ]
        falls = _falls(test, self.new_moment(), wanted) if wanted else {}
        return found | {slice_id: fall for (slice_id, _), fall in falls.items()}


def _falls(
    test: CohortTest, moment: Moment, openings: Sequence[tuple[tuple[int, int], Opening]]
) -> dict[tuple[int, int], Fall]:
    if not openings:
        return {}
    labelling = moment.labelling(moment.slice_ids)
    middles, falls = (labelling.cohorts.starts + labelling.cohorts.ends) / 2, {}
    rows = {key: row for row, key in enumerate([codes.WHOLE, *moment.slice_ids])}
    indexes = {index for (_, index), _ in openings}
    trials = {i: labelling.trials(test.settings.figure, [i], moment.now) for i in indexes}
    for (slice_id, index), opening in openings:
        is_during = (middles >= opening.since) & (middles < (opening.until or inf))
        is_before = middles < opening.since
        for each in test.records[slice_id, index].history:
            is_before &= (middles < each.since) | (middles >= (each.until or inf))
        found, row = splits(trials[index], is_before, is_during), rows.get(slice_id, 0)
        parts = rows.keys() - {codes.WHOLE, REMOVED} if slice_id == codes.WHOLE else ()
        scale = labelling.scales(index, trials[index], is_during)[row]
        falls[slice_id, index] = Fall(found[row], {key: found[rows[key]] for key in parts}, scale)
    return falls
