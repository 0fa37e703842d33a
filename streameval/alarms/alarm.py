"""An alarm's life: what it inherits, which test judges it, and the record of its episodes."""

from collections import deque
from collections.abc import Callable, Iterable
from math import nan
from typing import Any, TypeVar

from streameval import codes
from streameval.alarms.cohorts.records import CohortTest
from streameval.alarms.falls import Episode, Fall, Transition
from streameval.alarms.kinds import RecallDrop
from streameval.alarms.sequential import SequentialTest

MAX_EPISODES = 100  # that have closed, for all traffic, and as many for the slices

AnyTest = TypeVar("AnyTest", SequentialTest, CohortTest)


def carry_on(test: AnyTest, earlier: AnyTest) -> None:
    """Have a test with new settings go on from an earlier one, unless it has a new reference.

    Otherwise a change of settings during an outage would accept the outage.
    """
    given, was_given = test.settings.reference, earlier.settings.reference
    if given in (None, earlier.reference, was_given):
        test.carry_on(earlier, earlier.reference if given == was_given else given)  # a reset holds


class Alarm:
    """One alarm and its episodes. Its `test` is sequential or, under `feedback`, the cohorts'."""

    def __init__(self, sequential: SequentialTest) -> None:
        self.settings, self.sequential = sequential.settings, sequential
        self.cohort: CohortTest | None = None
        self.test: SequentialTest | CohortTest = sequential
        self.open: dict[tuple[int, int], Episode] = {}
        # The whole's are kept apart, so that a flood of slices' does not push them out.
        self._closed = deque[Episode](maxlen=MAX_EPISODES), deque[Episode](maxlen=MAX_EPISODES)

    @property
    def tests(self) -> list[SequentialTest | CohortTest]:
        return [self.sequential] if self.cohort is None else [self.sequential, self.cohort]

    def episodes(self) -> list[Episode]:
        return [*self._closed[0], *self._closed[1], *self.open.values()]

    def remember(self, episodes: Iterable[Episode]) -> None:
        for episode in episodes:
            if episode.closed is None:
                self.open[episode.key] = episode
            else:
                self.open.pop(episode.key, None)
                self._closed[episode.slice_id != codes.WHOLE].append(episode)

    def choose_test(
        self, has_feedback: bool, time: float, report: Callable[[Transition], None]
    ) -> None:
        """Put one test in charge, and report wherever it differs from the record so far."""
        earlier, cohort = self.test, self.cohort
        self.test = cohort if has_feedback and cohort and cohort.is_running else self.sequential
        now_open = {each.key: each for each in self.test.episodes() if each.closed is None}
        for key in self.open.keys() - now_open.keys():
            ended = self.open[key]._replace(closed=time, fall=earlier.fall(*key))
            report(Transition(self.settings, ended._replace(is_projected=self.is_projected), nan))
        for key in now_open.keys() - self.open.keys():
            began = now_open[key] if earlier is self.test else now_open[key]._replace(opened=time)
            report(Transition(self.settings, began, began.reference))

    @property
    def is_projected(self) -> bool:
        return self.test is self.cohort

    def note(self, episode: Episode) -> Episode | None:
        """Record a test's change. Returns it as recorded, or None if that test is not in charge."""
        if episode.is_projected != self.is_projected:
            return None
        if episode.closed is not None and (opened := self.open.get(episode.key)) is not None:
            fall = episode.fall and Fall.restored(episode.fall.dump())
            episode = opened._replace(closed=episode.closed, fall=fall)
        self.remember([episode])
        return episode

    def reset(self, time: float, reference: float | None) -> None:
        """Close it. That of recall starts from `reference`, and the others learn theirs."""
        for test in self.tests:
            test.reset(time, reference if isinstance(self.settings, RecallDrop) else None)

    def dump(self) -> dict[str, Any]:
        """Its state. 0.2.0 reads its `episodes` but not its `incidents`, and 0.1.0 neither."""
        found = [each for each in self._closed[0] if not each.is_projected]
        return self.sequential.dump(found) | {
            "incidents": [[*each[:-1], each.fall and each.fall.dump()] for each in self.episodes()]
        }

    def restore(self, state: dict[str, Any]) -> None:
        """Load the episodes. Call it once the tests are restored, and one is in charge."""
        if "incidents" not in state:
            self.remember(self.test.episodes(state))
        for *fields, values, fall in state.get("incidents", ()):
            episode = Episode(*fields)._replace(slice_values=tuple(values))
            self.remember([episode._replace(fall=fall and Fall.restored(fall))])
