"""Reads a monitor's alarms: their states, their incidents and the diagnosis."""

from collections.abc import Callable, Sequence
from math import inf, isnan
from typing import TYPE_CHECKING

from streameval import codes
from streameval.alarms.alarm import MAX_EPISODES, Alarm
from streameval.alarms.falls import AlarmState, Episode, Fall
from streameval.alarms.kinds import RecallDrop
from streameval.alarms.notices import Notice
from streameval.backends.terms import Terms
from streameval.counts.state import MonitorState

if TYPE_CHECKING:
    from streameval.alarms.diagnosis import Diagnosis, Incident

AlarmStates = dict[str, dict[int, AlarmState]]
"""By figure, and then by class."""

MIN_SLICE_INCIDENTS = 20  # that are shown, however many the whole has had


class AlarmReader:
    def __init__(self, state: Callable[[], MonitorState], terms: Terms) -> None:
        self._state, self._terms = state, terms
        self._watched: Sequence[int] = terms.task.reported
        self._closed: dict[int, tuple[Episode, Incident]] = {}  # by the episode's id

    def _alarms(self) -> list[Alarm]:
        """The alarms of these terms. The caller holds the lock."""
        return list(filter(None, map(self._state().alarms.by_settings.get, self._terms.alarms)))

    def judge(self) -> bool:
        """Let the tests that do not follow each event catch up, and say whether one has changed."""
        return False

    def states(self, slice_ids: Sequence[int]) -> AlarmStates:
        """The states of some slices together: open if any is. The caller holds the lock."""
        found: AlarmStates = {each.figure: {} for each in self._terms.alarms}
        for alarm in self._alarms():
            first, *others = (self._states(alarm, each) for each in slice_ids)
            opened = {i: each for states in others for i, each in states.items() if each.is_open}
            found[alarm.settings.figure] = first | opened
        return found

    def _states(self, alarm: Alarm, slice_id: int) -> dict[int, AlarmState]:
        return alarm.test.states(slice_id, self._watched)

    def episodes(self) -> list[tuple[Alarm, Episode]]:
        """Every episode with its alarm, newest first."""
        with self._state().lock:
            found = [(alarm, each) for alarm in self._alarms() for each in alarm.episodes()]
        found.sort(key=lambda each: -inf if isnan(each[1].opened) else each[1].opened)
        return found[::-1]

    def incidents(self) -> list["Incident"]:
        episodes, cached = self.episodes(), self._closed
        whole = [each for _, each in episodes if each.slice_id == codes.WHOLE]
        slices = [each for _, each in episodes if each.slice_id != codes.WHOLE]
        slices = slices[: max(MAX_EPISODES - len(whole), MIN_SLICE_INCIDENTS)]
        shown = set(map(id, [*whole[: MAX_EPISODES - len(slices)], *slices]))
        found = [
            cached.get(id(each)) or (each, self._incident(alarm, each))
            for alarm, each in episodes
            if id(each) in shown
        ]
        self._closed = {id(each[0]): each for each in found if each[0].fall is not None}
        return [incident for _, incident in found]

    def incident_of(self, notice: Notice) -> "Incident | None":
        """The incident that made a notice, if it is still on record."""
        wanted = notice.figure, notice.slice_id, notice.class_index, notice.opened
        for alarm, each in self.episodes():
            if (alarm.settings.figure, *each.key, each.opened) == wanted:
                return self._incident(alarm, each)
        return None

    def _incident(self, alarm: Alarm, episode: Episode) -> "Incident":
        from streameval.alarms.diagnosis import Incident

        is_recall = isinstance(alarm.settings, RecallDrop)
        found = self._diagnosis(episode, self._falls(alarm, [episode]))
        return Incident(
            figure=alarm.settings.figure,
            class_=found.class_,
            slice=found.slice,
            since=episode.since,
            opened=episode.opened,
            closed=episode.closed,
            before=found.before,
            after=found.after,
            diagnosis=found if is_recall else None,
        )

    def diagnose(self) -> "Diagnosis | None":
        """Explain the latest fall in recall. An open one comes first, and then the whole's."""
        found = [each for each in self.episodes() if isinstance(each[0].settings, RecallDrop)]
        if not found:
            return None
        alarm, latest = max(
            found, key=lambda e: (e[1].closed is None, e[1].slice_id == codes.WHOLE)
        )
        with_it = [
            each
            for _, each in found
            if each.closed is None and each.class_index == latest.class_index and each is not latest
        ]
        episodes = [latest] if latest.slice_id == codes.WHOLE else [latest, *with_it]
        return self._diagnosis(latest, self._falls(alarm, episodes))

    def _falls(self, alarm: Alarm, episodes: Sequence[Episode]) -> dict[int, Fall]:
        """The fall of each episode, by slice id."""
        with self._state().lock:
            return {
                each.slice_id: (alarm.test.fall(*each.key) if each.closed is None else each.fall)
                or Fall()
                for each in episodes
            }

    def _diagnosis(self, episode: Episode, falls: dict[int, Fall]) -> "Diagnosis":
        from streameval.alarms.causes import diagnose

        terms, fall = self._terms, falls[episode.slice_id]
        values = terms.slice_values(self._state())
        if episode.slice_id != codes.WHOLE:
            fall = fall._replace(slices={key: each.counts for key, each in falls.items()})
            if episode.slice_values:  # it may have been removed since
                values[episode.slice_id] = terms.schema.slice_values(
                    episode.slice_id, episode.slice_values
                )
        return diagnose(episode, fall, terms.by, values, terms.task.classes)
