"""Corrects for labels that follow the score. docs/internals/review.md gives the method."""

from typing import NamedTuple

import numpy as np

from streameval.feedback import codes as layout
from streameval.feedback.arrays import Cohorts, Floats, Mask, share
from streameval.feedback.projection import cell_weights

LABELS_PER_BAND = 30
CLEAR_STEP = 10.0  # the log likelihood ratio that shows a step in the rate of review
MAX_UNREVIEWED = 0.01  # the share of a side's predictions that scores without a label may hold


class Tilt(NamedTuple):
    """What strata of scores change in the whole's projection. The last axis is the class."""

    cells: Floats
    weights: Floats
    """Factors, by truth first."""
    applies: Mask
    has_gap: bool = False
    """Whether some scores are clearly never reviewed, so that the correction falls short."""


class Regimes(NamedTuple):
    """By cohort, how labels were chosen in a monitor that has had `review` at some time."""

    is_drawn: Mask
    is_biased: Mask
    """From before a draw, when review followed the score. Its tilt can no longer be told apart."""


def score_tilt(
    cohorts: Cohorts, positive: int, counts: Floats | None, extras: Floats | None
) -> Tilt | None:
    """The correction for labels that follow the score, if any is needed.

    `counts` are by truth, side and cell of score. Where there is a draw, `extras` are its sums.
    The first of the `cohorts` is the whole, and any others are all the slices.
    """
    if counts is None and extras is None:
        return None
    side_of = (np.arange(cohorts.classes) == positive).astype(int)
    predictions, seen, weighted, squared = _by_score(cohorts, np.eye(2)[side_of].T, counts, extras)
    factors, applies, has_gap = np.ones((2, 2, 2)), np.zeros(2, bool), False
    for side in range(2):
        labels = seen[:, side].sum(axis=0)
        steps = [0] if extras is not None else _steps(predictions[side], labels)
        if labels.any() and (extras is not None or len(steps) > 1):
            arrays = predictions[side], seen[:, side], weighted[:, side], squared[:, side]
            pooled = _stratified([0], *arrays)
            factors[..., side] = share(_stratified(_bands(labels, steps), *arrays), pooled, 1)
            sizes, labelled = (np.add.reduceat(each, steps) for each in (arrays[0], labels))
            has_gap |= sizes[labelled <= 0].sum() > MAX_UNREVIEWED * sizes.sum()
            applies[side] = True
    cells, weights = factors[:, side_of][..., side_of]
    return Tilt(cells, weights, applies[side_of], bool(has_gap)) if applies.any() else None


def _by_score(
    cohorts: Cohorts, sides: Floats, counts: Floats | None, extras: Floats | None
) -> list[Floats]:
    """Predictions, labels, their weights and the squares. Those without a score come first."""
    counts = np.zeros((3, 2, 1)) if counts is None else counts
    scored = [counts[layout.ANY_TRUTH], *[counts[layout.NEGATIVE_TRUTH :]] * 3]
    labels = [cohorts.seen] * 3
    if extras is not None:
        groups = np.arange(0, counts.shape[-1], layout.CELLS_PER_GROUP)
        scored = [np.add.reduceat(each, groups, axis=-1) for each in scored]
        more = extras.reshape(2, 2, 2, -1)[..., : len(groups)]
        scored[2:] = scored[1] + more
        labels[1:] = cohorts.weighted, cohorts.squared
    totals = [sides @ cohorts.predictions[:, 0].sum(axis=-1)]
    totals += [sides @ each[:, :, 0].sum(axis=-1) @ sides.T for each in labels]
    return [
        np.concatenate([(total - each.sum(axis=-1)).round(3).clip(min=0)[..., None], each], axis=-1)
        for total, each in zip(totals, scored, strict=True)
    ]


def _steps(predictions: Floats, labels: Floats, first: int = 0) -> list[int]:
    """Where each stretch of scores with one rate of review starts, by binary segmentation."""
    sizes, counts = np.maximum(predictions, labels).cumsum(), labels.cumsum()

    def likelihood(count: Floats, size: Floats) -> Floats:
        return np.asarray(count * np.log(share(count, size).clip(min=1e-300)))

    ratios = likelihood(counts, sizes) + likelihood(counts[-1] - counts, sizes[-1] - sizes)
    cut = int(ratios.argmax()) + 1
    if ratios[cut - 1] - ratios[-1] < CLEAR_STEP:
        return [first]
    lower = _steps(predictions[:cut], labels[:cut], first)
    return lower + _steps(predictions[cut:], labels[cut:], first + cut)


def _bands(labels: Floats, steps: list[int]) -> list[int]:
    """Where each stratum starts. It has labels, and lies within one stretch if that has any."""
    starts = []
    for first, stretch in zip(steps, np.split(labels, steps[1:]), strict=True):
        if stretch.any():
            last = max(stretch.sum() // LABELS_PER_BAND - 1, 0)
            bands = np.minimum((stretch.cumsum() - stretch) // LABELS_PER_BAND, last)
            starts += (first + np.flatnonzero(np.diff(bands, prepend=-1))).tolist()
    ends = np.add.reduceat(labels, starts) > 0
    return [0, *np.array(starts)[ends][1:].tolist()]


def _stratified(starts: list[int], *arrays: Floats) -> Floats:
    """The projected counts of one side by truth, and then their weights."""
    sizes, seen, weighted, squared = (np.add.reduceat(each, starts, axis=-1) for each in arrays)
    sizes, totals = np.maximum(sizes, seen.sum(axis=0)), weighted.sum(axis=0)
    scales = share(sizes, totals)
    cells, variances = weighted * scales, squared * scales * scales
    typical = share(variances.sum(), sizes.sum(), 1)
    weights = cell_weights(variances.sum(axis=-1), cells.sum(axis=-1), typical)
    if len(starts) > 1:
        weights = narrowed(weights, cells, variances, seen.sum(axis=0), typical)
    return np.array([cells.sum(axis=-1), weights])


def narrowed(
    weights: Floats, cells: Floats, variances: Floats, labels: Floats, typical: Floats
) -> Floats:
    """The `weights` of a sum of strata, less the variance that lies between the strata.

    Their sizes are known, so that part is no error. Arrays are by truth first and stratum last.
    """
    others = variances.sum(axis=0) - variances

    def around(means: Floats) -> Floats:
        return np.asarray((1 - means) ** 2 * variances + means**2 * others)

    totals = cells.sum(axis=-1, keepdims=True)
    overall = around(share(totals, totals.sum(axis=0)))
    own = around(share(cells, cells.sum(axis=0))) * share(labels, labels - 1)
    within = np.where(labels >= LABELS_PER_BAND / 3, own, overall).sum(axis=-1)
    assumed = np.minimum(overall.sum(axis=-1), variances.sum(axis=-1))
    # A projected count is as uncertain as a real one, whatever the strata, so a weight of 1 stays.
    return np.asarray(1 + (weights - 1) * share(within + typical**2, assumed + typical**2, 1))


def slices_are_even(cohorts: Cohorts) -> Mask:
    """By predicted class, whether the slices get labels alike, allowing for the labels' weights."""
    sizes = cohorts.predictions[:, 1:].sum(axis=-1).clip(min=0)
    weighted, squared = (e[:, :, 1:].sum(axis=(0, -1)) for e in (cohorts.weighted, cohorts.squared))
    total = weighted.sum(axis=-1, keepdims=True)
    expected = sizes * share(total, sizes.sum(axis=-1, keepdims=True))
    typical = share(squared.sum(axis=-1, keepdims=True), total, 1)
    variances = expected * cell_weights(squared, weighted, typical)
    freedom = (sizes > 0).sum(axis=-1)
    excess = share((weighted - expected) ** 2, variances).sum(axis=-1) - freedom
    return np.asarray(excess < 4 * np.sqrt(2 * freedom) + 8)
