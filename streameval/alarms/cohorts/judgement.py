"""Decides from the evidence whether an alarm under `feedback` opens or closes."""

from collections.abc import Iterator, Sequence
from math import inf

import numpy as np

from streameval.alarms.cohorts.evidence import Trials, worse_odds
from streameval.alarms.cohorts.records import CohortTest, Opening, Record
from streameval.alarms.cohorts.reported import ReportedLabelling
from streameval.alarms.cohorts.trials import Labelling
from streameval.alarms.falls import Split
from streameval.feedback.arrays import Floats, Mask

CLOSING_LIMIT = 100_000
LUCK = 1.7  # standard errors by which a learnt reference may be too good


class Judgement:
    """Weighs one alarm's evidence, with a row for each of these classes and scopes.

    Under "reported", a fall of recall opens it only once faster reports cannot explain that.
    """

    def __init__(
        self,
        kept: CohortTest,
        classes: Sequence[int],
        slice_ids: Sequence[int],
        labelling: Labelling,
        now: float,
    ) -> None:
        alarm, cohorts = kept.settings, labelling.cohorts
        self._classes, self._labelling = classes, labelling
        self.keys = keys = [(slice_id, index) for index in classes for slice_id in slice_ids]
        trials = labelling.trials(alarm.figure, classes, now)
        self.doubted: list[tuple[int, int]] = []
        """The keys that `changes` has held back."""
        if alarm.tolerance is None:
            trials = trials.with_cycles(cohorts.starts, cohorts.ends)
        self._alarm, self._trials, self._now = alarm, trials, now
        self._starts = cohorts.starts
        self._records = [kept.records.get(key, Record()) for key in keys]
        begins = cohorts.starts[0] + alarm.warmup_seconds
        begins = max(begins, -inf if kept.reset_at is None else kept.reset_at)
        self._is_start = np.tile(cohorts.starts >= begins, (len(keys), 1))
        self._is_healthy = self._is_start.copy()
        for row, record in enumerate(self._records):
            for opening in record.history:
                end = inf if opening.until is None else opening.until
                self._is_healthy[row] &= (cohorts.ends <= opening.since) | (cohorts.starts >= end)
                self._is_start[row] &= cohorts.starts >= (opening.until or opening.since)
        self.references, self._errors = self._references(kept)
        """NaN for a row that has none yet."""

    def _references(self, kept: CohortTest) -> tuple[Floats, Floats]:
        if kept.reference is not None:
            return np.full(len(self.keys), kept.reference), np.zeros(len(self.keys))
        odds, errors = self._trials.reference(self._is_healthy)
        references = 1 / (1 + odds)
        for row, record in enumerate(self._records):
            last = record.history[-1] if record.history else None
            if last is None or (kept.reset_at is not None and last.opened_at <= kept.reset_at):
                continue
            if record.is_open or np.isnan(references[row]):
                references[row], errors[row] = last.reference, last.error
        return references, errors

    def changes(self) -> Iterator[tuple[tuple[int, int], Opening]]:
        """Each key that opens or closes, with its opening as it then stands."""
        is_open = np.array([record.is_open for record in self._records])
        references = np.nan_to_num(self.references, nan=0.5)
        healthy = (1 - references) / references * np.exp(LUCK * self._errors)
        acceptable = self._acceptable_odds(references)
        if self._alarm.tolerance is None:
            acceptable = np.maximum(acceptable, healthy)
        acceptable = acceptable[:, None] * self._dips(references)
        limit = self._alarm.positives_per_false_alarm
        fall, since = self._trials.evidence(
            acceptable, worse_odds(acceptable), self._is_start, limit
        )
        has_fallen = (fall >= 1) & ~is_open & ~np.isnan(self.references)
        if has_fallen.any():
            is_doubted = has_fallen & ~self._is_confirmed(acceptable, since)
            self.doubted = [self.keys[row] for row in np.flatnonzero(is_doubted).tolist()]
            has_fallen &= ~is_doubted
        for row in np.flatnonzero(has_fallen).tolist():
            numbers = self._starts[since[row]], self._now, references[row], self._errors[row]
            yield self.keys[row], Opening(*map(float, numbers))
        if is_open.any():
            degraded = worse_odds(self._acceptable_odds(1 / (1 + healthy)))[0]
            degraded, healthy = (
                each[:, None] * self._trials.cycles for each in (degraded, healthy)
            )
            back, until = self._trials.evidence(degraded, [healthy], self._is_start, CLOSING_LIMIT)
            for row in np.flatnonzero((back >= 1) & is_open).tolist():
                ended = {"until": float(self._starts[until[row]]), "closed_at": self._now}
                yield self.keys[row], self._records[row].history[-1]._replace(**ended)

    def _is_confirmed(self, acceptable: Floats, since: Floats) -> Mask:
        """By row: whether hits were lost too, or the evidence would survive faster reports."""
        reports, classes = self._labelling, self._classes
        if not isinstance(reports, ReportedLabelling) or self._alarm.figure != "recall":
            return np.ones(len(self.keys), bool)
        is_during = np.arange(len(self._starts)) >= since[:, None]
        is_before = self._is_healthy & ~is_during
        fall, _ = reports.if_faster(self._trials, classes).evidence(
            acceptable,
            worse_odds(acceptable),
            self._is_start,
            self._alarm.positives_per_false_alarm,
        )
        has_lost_hits = reports.has_lost_hits(self._trials, classes, is_before, is_during)
        return np.asarray(has_lost_hits | (fall >= 1))

    def _dips(self, references: Floats) -> Floats | float:
        """The factor by which a recurring dip takes the odds past those of the reference."""
        cycles = self._trials.cycles
        if np.max(cycles) <= 1:
            return 1.0
        usual = np.nan_to_num(self._trials.reference(self._is_healthy)[0], nan=np.inf)
        headroom = (usual * references / (1 - references)).clip(max=1)
        return np.asarray((cycles * headroom[:, None]).clip(min=1))

    def _acceptable_odds(self, references: Floats) -> Floats:
        tolerance = self._alarm.effective_tolerance()
        lowest = np.array([tolerance.acceptable(each) for each in references.tolist()])
        return np.asarray((1 - lowest) / lowest)


def splits(trials: Trials, is_before: Mask, is_during: Mask) -> list[Split]:
    """Each row's trials, thinned so that hits and misses are equally far labelled."""
    weight = 1 / np.maximum(trials.ratio, 1)
    sides = (
        trials.hits * trials.ratio * weight,
        (trials.misses - trials.hits * trials.extra) * weight,
    )
    sums = [side @ period for period in (is_before, is_during) for side in sides]
    return [Split(*row) for row in np.array(sums).clip(min=0).T.tolist()]
