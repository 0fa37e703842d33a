"""Reads a monitor under `feedback`, whose figures are projected."""

from collections.abc import Iterator, Sequence
from functools import cache

import numpy as np

from streameval import codes
from streameval.backends.backend import Backend
from streameval.backends.terms import Terms
from streameval.counts.state import MonitorState
from streameval.counts.windows import ALL_TIME, Window
from streameval.feedback import warnings
from streameval.feedback.arrays import Cohorts, Groups
from streameval.feedback.snapshot import ProjectedSnapshot
from streameval.metrics.snapshot import Snapshot
from streameval.reading.calendar import Project
from streameval.reading.cohort_alarms import CohortAlarmReader
from streameval.reading.moment import Moment
from streameval.reading.projected_window import ProjectedWindow
from streameval.reading.reader import Period, Reader, ScopeReading, alarm_fields
from streameval.reading.reports import ReportedMoment, moment_of

PERIODS = 16  # in a window's history; shorter ones would have too few labels


class ProjectedReader(Reader):
    def __init__(self, name: str, backend: Backend, state: MonitorState, terms: Terms) -> None:
        super().__init__(name, backend, state, terms)
        assert terms.profile.feedback is not None
        self.feedback = terms.profile.feedback
        self.alarm_reader: CohortAlarmReader = CohortAlarmReader(self._state, terms, backend)

    def _moment(self) -> Moment:
        return moment_of(self.state, self.feedback)

    def sums(
        self, groups: Sequence[Sequence[int]], windows: Sequence[Window]
    ) -> Iterator[ScopeReading | None]:
        if any(window.size for window in windows):
            yield from self._with_count_windows(groups, windows)
            return
        moment, wanted = self._moment(), [key for group in groups for key in group]
        needed, needs_all = _needed_slices(moment, codes.WHOLE in wanted)
        loaded = list(dict.fromkeys(needed + [key for key in wanted if key != codes.WHOLE]))
        positions = {key: position for position, key in enumerate([codes.WHOLE, *loaded])}
        rows = [[positions[key] for key in group] for group in groups]
        summed = [[0], *rows] if any(len(each) != 1 for each in rows) else None
        projected = [
            self._project(
                moment, window, moment.cohorts(window.span, loaded), loaded, needs_all, True, summed
            )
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
        """A process without `feedback` of its own may have some. They cannot be projected."""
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

    def _project(
        self,
        moment: Moment,
        window: Window,
        cohorts: Cohorts,
        slice_ids: Sequence[int],
        has_all: bool,
        with_scores: bool,
        groups: Groups | None = None,
    ) -> ProjectedWindow:
        # Under a draw, the tilt only takes out the window's own noise, so a part has no use for it.
        is_tilted = has_all and (with_scores or not cohorts.is_drawn)
        return ProjectedWindow(
            self.task,
            window,
            cohorts,
            has_all_slices=has_all and bool(moment.slice_ids),
            groups=groups,
            scores=moment.scores(window.span) if with_scores else None,
            tilt=moment.tilt(window.span) if is_tilted else None,
            maturity=moment.maturity,
            default_label=self.feedback.default_label,
            obstacle=moment.obstacle(),
            speeds=moment.speeds(slice_ids) if isinstance(moment, ReportedMoment) else None,
            history=moment.cohorts(None, []) if moment.maturity else None,
        )

    def history(self, window: Window, slice_id: int = codes.WHOLE) -> list[Period]:
        moment, own = self._moment(), [] if slice_id == codes.WHOLE else [slice_id]
        needed, has_all = _needed_slices(moment, not own)
        loaded = list(dict.fromkeys(own + needed))
        cohorts = moment.cohorts(window.span, loaded)
        edges = np.linspace(cohorts.starts[0], cohorts.ends[-1], PERIODS + 1)[1:-1]
        periods = []
        for chosen in np.split(
            np.arange(len(cohorts.starts)), np.searchsorted(cohorts.starts, edges)
        ):
            if len(chosen):
                part = cohorts.during(chosen)
                projected = self._project(moment, window, part, loaded, has_all, False)
                snapshot: Snapshot = projected.snapshot(len(own), (), alarm_open=False)
                periods.append(Period(float(part.starts[0]), float(part.ends[-1]), snapshot))
        return periods

    def _projector(self) -> Project:
        moment = self._moment()
        needed, has_all = _needed_slices(moment, True)
        cohorts = moment.cohorts(None, needed)

        @cache
        def of_cohorts(*chosen: int) -> ProjectedSnapshot:
            part = cohorts.during(np.array(chosen))
            return self._project(moment, ALL_TIME, part, needed, has_all, False).snapshot(
                0, (), alarm_open=False
            )

        def project(start: float, end: float) -> ProjectedSnapshot | None:
            chosen = np.flatnonzero((cohorts.ends > start) & (cohorts.starts < end))
            is_earlier = end <= (moment.tables.switched_at or start)
            return None if is_earlier or not len(chosen) else of_cohorts(*chosen.tolist())

        return project

    def warnings(self) -> dict[str, str]:
        return self._warnings(self._moment())

    def _warnings(self, moment: Moment) -> dict[str, str]:
        found: dict[str, str | None] = {}
        if moment.maturity is None:
            history = moment.cohorts(None, [])
            found["all_labelled"] = warnings.all_labelled(
                history.predictions.sum(), history.seen.sum()
            )
            if moment.follows_score and moment.slice_ids:
                found["uneven_by_score"] = warnings.SCORE_IN_SLICES
            elif moment.follows_score and (tilt := moment.tilt(None)) and tilt.has_gap:
                found["uneven_by_score"] = warnings.SCORE_GAP
            found["unreviewed"] = moment.unreviewed()
        elif obstacle := moment.obstacle():
            found["no_hits"] = obstacle[1] if obstacle[0] == "no_hits" else None
        elif isinstance(moment, ReportedMoment):
            found |= moment.warnings(self.task) | self.alarm_reader.warnings()
        return {reason: text for reason, text in found.items() if text}


def _needed_slices(moment: Moment, wants_whole: bool) -> tuple[list[int], bool]:
    """The slices that a projection needs beside those that are read, and whether that is all."""
    if isinstance(moment, ReportedMoment):
        return moment.needed_slices, moment.has_all_slices
    return (moment.slice_ids if wants_whole else []), wants_whole
