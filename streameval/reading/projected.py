"""Reads a monitor under `feedback`, whose figures are projected."""

from collections.abc import Callable, Iterator, Sequence
from copy import copy
from functools import cache
from typing import Self

import numpy as np

from streameval import codes
from streameval.backends.backend import Backend
from streameval.backends.terms import Terms
from streameval.counts.state import MonitorState
from streameval.counts.windows import ALL_TIME, Window
from streameval.feedback.snapshot import ProjectedSnapshot
from streameval.reading.calendar import Project
from streameval.reading.cohort_alarms import CohortAlarmReader
from streameval.reading.moment import Moment
from streameval.reading.projected_window import ProjectedWindow
from streameval.reading.reader import Period, Reader, ScopeReading, alarm_fields

PERIODS = 16  # in a window's history; shorter ones would have too few labels


class ProjectedReader(Reader):
    """A reader whose snapshots show the counts as they will be once every label is in."""

    def __init__(self, name: str, backend: Backend, state: MonitorState, terms: Terms) -> None:
        super().__init__(name, backend, state, terms)
        self.alarm_reader: CohortAlarmReader = CohortAlarmReader(self._state, terms, backend)
        self._moment: Callable[[], Moment] = self.alarm_reader.new_moment

    def pinned(self) -> Self:
        other = copy(self)
        other._moment = cache(self._moment)
        return other

    def judge(self) -> bool:
        return self.alarm_reader.judge_at(self._moment)

    def sums(
        self, groups: Sequence[Sequence[int]], windows: Sequence[Window]
    ) -> Iterator[ScopeReading | None]:
        if any(window.size for window in windows):
            yield from self._with_count_windows(groups, windows)
            return
        moment, wanted = self._moment(), [key for group in groups for key in group]
        needed, needs_all = moment.needed_slices(codes.WHOLE in wanted)
        loaded = list(dict.fromkeys(needed + [key for key in wanted if key != codes.WHOLE]))
        positions = {key: position for position, key in enumerate([codes.WHOLE, *loaded])}
        rows = [[positions[key] for key in group] for group in groups]
        summed = [[0], *rows] if any(len(each) != 1 for each in rows) else None
        projected = [
            ProjectedWindow(self.task, window, moment, loaded, needs_all, groups=summed)
            for window in windows
        ]
        found_warnings = self._warnings(moment)
        by_window = self._notes(windows, found_warnings)
        for number, group in enumerate(groups):
            if (found := self._copy(group, ())) is None:
                yield None
                continue
            reading, position = found[0], 1 + number if summed else rows[number][0]
            fields = alarm_fields(self.alarms, reading.alarms)
            for each, said in zip(projected, by_window, strict=True):
                reading.snapshots.append(each.snapshot(position, said, **fields))
            yield reading._replace(warnings=found_warnings)

    def _with_count_windows(
        self, groups: Sequence[Sequence[int]], windows: Sequence[Window]
    ) -> Iterator[ScopeReading | None]:
        """`sums` with count windows, which only a process without `feedback` has, unprojected."""
        counted = super().sums(groups, [each for each in windows if each.size])
        timed = self.sums(groups, [each for each in windows if not each.size])
        for plain, projected in zip(counted, timed, strict=True):
            yield (
                plain
                and projected
                and projected._replace(
                    snapshots=[(plain if w.size else projected).snapshots.pop(0) for w in windows]
                )
            )

    def history(self, window: Window, slice_id: int = codes.WHOLE) -> list[Period]:
        moment, own = self._moment(), [] if slice_id == codes.WHOLE else [slice_id]
        needed, has_all = moment.needed_slices(not own)
        loaded = list(dict.fromkeys(own + needed))
        cohorts = moment.cohorts(window.span, loaded)
        edges = np.linspace(cohorts.starts[0], cohorts.ends[-1], PERIODS + 1)[1:-1]
        numbers, periods = np.searchsorted(edges, cohorts.starts, side="right"), []
        for during in numbers == np.unique(numbers)[:, None]:
            part = ProjectedWindow(self.task, window, moment, loaded, has_all, during=during)
            start, end = cohorts.starts[during][0], cohorts.ends[during][-1]
            periods.append(Period(float(start), float(end), part.snapshot(len(own))))
        return periods

    def _projector(self) -> Project:
        moment = self._moment()
        needed, has_all = moment.needed_slices(True)
        cohorts = moment.cohorts(None, needed)

        @cache
        def of_cohorts(*chosen: bool) -> ProjectedSnapshot:
            during = np.array(chosen)
            part = ProjectedWindow(self.task, ALL_TIME, moment, needed, has_all, during=during)
            return part.snapshot(0)

        def project(start: float, end: float) -> ProjectedSnapshot | None:
            chosen = (cohorts.ends > start) & (cohorts.starts < end)
            is_earlier = end <= (moment.tables.switched_at or start)
            return None if is_earlier or not chosen.any() else of_cohorts(*chosen.tolist())

        return project

    def warnings(self) -> dict[str, str]:
        return self._warnings(self._moment())

    def _warnings(self, moment: Moment) -> dict[str, str]:
        return moment.warnings(self.task) | self.alarm_reader.warnings()
