"""All the alarms of one monitor's state."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from math import nan
from operator import itemgetter
from typing import Any, NamedTuple

from streameval import codes
from streameval.alarms.alarm import Alarm, carry_on
from streameval.alarms.cohorts.records import CohortTest
from streameval.alarms.falls import Transition
from streameval.alarms.kinds import AlarmSettings
from streameval.alarms.sequential import SequentialTest
from streameval.event import Event


class AlarmPlan(NamedTuple):
    """The alarms to maintain. A checkpoint has them in this order, in every release."""

    wanted: Sequence[AlarmSettings] = ()
    with_feedback: Sequence[AlarmSettings] = ()
    """Those that need the cohorts' test."""
    without_feedback: Sequence[AlarmSettings] = ()
    of_service: Sequence[AlarmSettings] = ()
    has_feedback: bool = False
    """Whether the monitor's definition has."""


class AlarmSet:
    """The sequential tests that run form a chain from `first`, and each passes an event on."""

    def __init__(self, classes: int, positive: int, report: Callable[[Transition], None]) -> None:
        self.classes = classes
        self.positive = positive
        self.report = report
        self.plan = AlarmPlan()
        self.by_settings: dict[AlarmSettings, Alarm] = {}
        self.first: SequentialTest | None = None

    def configure(self, plan: AlarmPlan, time: float, is_switched: bool) -> None:
        """Keep just these alarms. A new one goes on from the service's, or the latest, of its kind.

        If `feedback` was switched on later, the sequential test stays until the cohorts' can judge.
        """
        old, self.by_settings = self.by_settings, {}
        by_rank = [old[each] for each in (*old, *self.plan.of_service) if each in old]
        earlier = {each.settings.figure: each for each in by_rank}
        cohorts = {each.settings.figure: each.cohort for each in by_rank if each.cohort}
        self.plan = plan
        for settings in plan.wanted:
            alarm, figure = old.get(settings), settings.figure
            if alarm is None:
                alarm = Alarm(SequentialTest(settings, self.classes, self.positive, self.report))
                if figure in earlier:
                    carry_on(alarm.sequential, earlier[figure].sequential)
                    alarm.remember(earlier[figure].episodes())
            if settings not in plan.with_feedback:
                alarm.cohort = None
            elif alarm.cohort is None:
                is_running = cohorts[figure].is_running if figure in cohorts else not is_switched
                alarm.cohort = CohortTest(
                    settings, alarm.sequential.reference, is_running, self.report
                )
                if figure in cohorts:
                    carry_on(alarm.cohort, cohorts[figure])
            self.by_settings[settings] = alarm
        self._choose_tests(time, self.report)

    def _choose_tests(self, time: float, report: Callable[[Transition], None]) -> None:
        """A sequential test that is not in charge runs only while a rollback could need it."""
        self.first, needed = None, [each.figure for each in self.plan.without_feedback]
        for alarm in self.by_settings.values():
            alarm.choose_test(self.plan.has_feedback, time, report)
            test = alarm.sequential
            if not alarm.is_projected or alarm.settings.figure in needed:
                test.next, self.first = self.first, test
            else:
                test.reset(time, test.reference)

    def is_leading(self, settings: AlarmSettings) -> bool:
        """Whether an alarm speaks for its figure: it is the service's, or else the latest."""
        wanted = self.plan.wanted
        ranked = [*wanted, *[each for each in self.plan.of_service if each in wanted]]
        return settings == {each.figure: each for each in ranked}[settings.figure]

    def leading(self) -> dict[str, Alarm]:
        return {key.figure: each for key, each in self.by_settings.items() if self.is_leading(key)}

    def observe(self, event: Event, slice_id: int) -> None:
        if self.first is not None:
            self.first.observe(event, slice_id)

    def observe_run(
        self, truth: Any, predicted: Any, slice_ids: Any, times: Any, time: float, outcomes: int
    ) -> None:
        """Take a run of UPDATEs, just as `observe` would take them one by one.

        The classes are int16, `slice_ids` int64 or None, and `times` float64, or None if every row
        has `time`. `outcomes` is the state's count before the run.
        """
        changes, test = [], self.first
        while test is not None:
            changes += test.observe_run(truth, predicted, slice_ids, times, time)
            test = test.next
        changes.sort(key=itemgetter(0))
        counted = 0
        for row, transition in changes:
            while counted <= row:
                outcomes += truth[counted] != codes.NONE and predicted[counted] != codes.NONE
                counted += 1
            self.report(transition._replace(outcomes=outcomes))

    def release(self, group: int, time: float) -> None:
        for alarm in self.by_settings.values():
            alarm.sequential.release(group, time)

    def reset(self, time: float, reference: float | None) -> None:
        for alarm in self.by_settings.values():
            alarm.reset(time, reference)

    def remove_slice(self, slice_id: int, time: float) -> None:
        for alarm in self.by_settings.values():
            for each in alarm.tests:
                each.remove_slice(slice_id, time)

    def apply(self, command: dict[str, Any]) -> None:
        """Take a judgement on the cohorts."""
        for alarm in self.by_settings.values():
            if alarm.cohort is not None and alarm.cohort.is_named_by(command):
                was_running = alarm.cohort.is_running
                alarm.cohort.apply(command)
                if not was_running:
                    self._choose_tests(command.get("time", nan), self.report)

    def differences(self, earlier: AlarmSet, time: float) -> list[Transition]:
        """The openings and closings that lead from another set's open episodes to these."""
        found = []
        for settings in self.by_settings.keys() & earlier.by_settings.keys():
            new, old = self.by_settings[settings].open, earlier.by_settings[settings].open
            changed = [new[key] for key in new.keys() - old.keys()]
            changed += [old[key]._replace(closed=time) for key in old.keys() - new.keys()]
            found += [Transition(settings, each, each.reference) for each in changed]
        return found

    def dump(self) -> list[dict[str, Any]]:
        return [alarm.dump() for alarm in self.by_settings.values()]

    def dump_cohort_tests(self) -> list[Any]:
        return [each.dump() for each in self._cohort_tests()]

    def _cohort_tests(self) -> list[CohortTest]:
        return list(
            filter(None, [self.by_settings[each].cohort for each in self.plan.with_feedback])
        )

    def restore(self, state: list[dict[str, Any]], cohort_tests: list[Any]) -> None:
        for cohort, stored in zip(self._cohort_tests(), cohort_tests, strict=True):
            cohort.restore(stored)
        for alarm, stored in zip(self.by_settings.values(), state, strict=True):
            alarm.sequential.restore(stored)
        self._choose_tests(nan, _ignore)
        for alarm, stored in zip(self.by_settings.values(), state, strict=True):
            alarm.restore(stored)


def _ignore(transition: Transition) -> None:
    pass
