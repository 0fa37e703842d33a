"""An alarm's trials under "reported", and what tells a fall from reports that come faster."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from streameval.alarms.cohorts.evidence import Trials
from streameval.alarms.cohorts.trials import Labelling, join_weights
from streameval.feedback import codes as layout
from streameval.feedback.arrays import Cohorts, Floats, Mask, share
from streameval.feedback.maturity import Maturity
from streameval.feedback.reported import SPEED_CHANGE
from streameval.feedback.speeds import Speeds, report_rates

YOUNG = 0.15  # the share of its misses that a cohort has while its review may still be catching up
STANDARD_ERRORS = 3.0
LEAST_LOSS = 0.25  # of hits, for each miss more; it is 1 in a fall, if prevalence holds


class ReportedLabelling(Labelling):
    """The reports of the first so many scopes. With `has_all_slices`, `cohorts` has every slice."""

    def __init__(
        self, cohorts: Cohorts, scopes: int, curve: Maturity, speeds: Speeds, has_all_slices: bool
    ) -> None:
        self._curve, self._speeds, self._scopes = curve, speeds, scopes
        known = cohorts.matrix(layout.KNOWN).sum(axis=0)
        reached, weight = cohorts.joined + known, join_weights(cohorts)[..., None]
        # Labels that come with their predictions are in at once. Their share is taken over all
        # classes, as a class's own would depend on the hits.
        at_once = share(known.sum(axis=0), reached.sum(axis=0))
        shares = speeds.shares(curve, cohorts)
        self._at_once, self._shares = at_once, shares + (1 - shares) * at_once
        self._in_sample = np.ones_like(reached) / weight
        """The share of the eventual reports that the monitor will see."""
        flagged = reached / weight
        if has_all_slices:
            self._in_sample[:, 0] *= _coverage(cohorts, reached, self._shares, curve.default_label)
            flagged[:, 0] = cohorts.predictions[:, 0] * self._in_sample[:, 0]
        self._flagged = flagged[:, :scopes]
        super().__init__(cohorts, cohorts.weighted / weight, self._shares * self._in_sample, scopes)

    @property
    def has_labels(self) -> bool:
        return bool(self._predictions[:, 0].any())

    def trials(self, figure: str, classes: Sequence[int], now: float) -> Trials:
        trials = super().trials(figure, classes, now)
        if figure != "recall":
            return trials
        index, watched = self._curve.default_label, list(classes)
        shares = self._shares[:, : self._scopes]
        is_young = _rows(shares[[index] * len(watched)]) < YOUNG
        # Where review has fallen behind, a young cohort counts the hits that its flags promise.
        due = _rows(self._flagged[watched] * shares[watched])
        precision = share(*((each * ~is_young).sum(axis=-1) for each in (trials.hits, due)))
        promised = due * precision[:, None]
        hits = np.where(is_young & (trials.hits < promised / 2), promised, trials.hits)
        return replace(trials, hits=hits, clumping=float(self._curve.clumping[index]))

    def if_faster(self, trials: Trials, classes: Sequence[int]) -> Trials:
        """The trials of recall, had misses been reported faster than has been learnt."""
        index = self._curve.default_label
        faster = self._speeds.shares(self._curve, self.cohorts, SPEED_CHANGE)[index]
        gain = share(faster + (1 - faster) * self._at_once, self._shares[index], 1)
        return replace(
            trials, ratio=trials.ratio * np.tile(gain[: self._scopes], (len(classes), 1))
        )

    def has_lost_hits(
        self, trials: Trials, classes: Sequence[int], is_before: Mask, is_during: Mask
    ) -> Mask:
        """By row: whether the traffic's hits fell as its misses rose, which no speed explains."""
        for_hits = _rows(self._predictions.sum(axis=0) * self._rates[list(classes)])
        lost, lost_error = _rise(trials.hits, for_hits, is_before, is_during)
        gained, error = _rise(trials.misses, for_hits * trials.ratio, is_before, is_during)
        least = np.maximum(STANDARD_ERRORS * lost_error, LEAST_LOSS * gained)
        return np.asarray((-lost > least) & (gained > STANDARD_ERRORS * error))

    def _precision(self, watched: list[int], hits: Floats) -> tuple[Floats | float, ...]:
        # A hit that has yet to be reported looks like a miss.
        rates = self._shares[watched, : self._scopes].clip(1e-4, 1)
        return (self._flagged[watched] - hits).clip(min=0), 1 / rates, (1 - rates) / rates


def _rows(values: Floats) -> Floats:
    return values.reshape(-1, values.shape[-1])


def _coverage(cohorts: Cohorts, reached: Floats, shares: Floats, default_label: int) -> Floats:
    """By class and cohort: the share of the whole's reports that are on predictions with ids."""
    reports = np.delete(cohorts.weighted, default_label, axis=0).sum(axis=(0, -1))
    pairs = zip(reports[:, 1:], (reached * shares)[:, 1:], strict=True)
    rates = np.array([report_rates(*each) for each in pairs])
    seen, due = (np.einsum("ks,ksc->kc", rates, e[:, 1:]) for e in (reached, cohorts.predictions))
    return share(seen, due, 1).clip(max=1)


def _rise(
    counts: Floats, exposure: Floats, is_before: Mask, is_during: Mask
) -> tuple[Floats, Floats]:
    """By row: how far the rate of these counts rose, and the standard error of that."""
    (before, during), (earlier, later) = (
        [(each * period).sum(axis=-1).clip(min=0) for period in (is_before, is_during)]
        for each in (counts, exposure)
    )
    variance = share(before + during, earlier * later, np.inf)
    return share(during, later) - share(before, earlier), np.sqrt(variance)
