"""Projected counts where only a sample of the predictions is ever labelled."""

import numpy as np

from streameval.feedback import codes as layout
from streameval.feedback.arrays import Cohorts, Floats, Mask, share
from streameval.feedback.projection import Projected, cell_weights
from streameval.feedback.strata import Tilt, narrowed, slices_are_even

LABELS_PER_STRATUM = 50
# Drawn labels differ in weight, which would bias small strata, and they follow a change of rate.
DRAWN_LABELS_PER_STRATUM = 400
MIN_SLICE_LABELS = 10  # of a predicted class; a slice with fewer borrows from the whole
LEAST_UNDRAWN = 0.02  # of the predictions; a quiet cohort may lack a draw by chance


def stratum_scales(
    predictions: Floats, weighted: Floats, seen: Floats, size: int = LABELS_PER_STRATUM
) -> Floats:
    """How many predictions each label stands for, along the last axis.

    Neighbours form strata of at least `size` labels, so a rate of review may change.
    """
    so_far = seen.cumsum(axis=-1)
    last = np.maximum(so_far[..., -1:] // size - 1, 0)
    strata = np.minimum(np.floor((so_far - seen) / size), last)  # several times as fast as //
    is_first = np.ones(strata.shape, bool)
    is_first[..., 1:] = strata[..., 1:] != strata[..., :-1]
    firsts = np.flatnonzero(is_first)
    totals = [np.add.reduceat(each.ravel(), firsts) for each in (predictions, weighted, seen)]
    # A label is a prediction too, even if a table of counts has not said so.
    scales = share(np.maximum(totals[0], totals[2]), totals[1])
    return np.repeat(scales, np.diff(firsts, append=strata.size)).reshape(strata.shape)


def review_scales(cohorts: Cohorts) -> tuple[Floats, Mask]:
    """The scales by class, scope and cohort, and where a scope has too few labels of a class."""
    if cohorts.review_scales is None:
        seen = cohorts.seen.sum(axis=0)
        weighted = cohorts.weighted.sum(axis=0) if cohorts.has(layout.EXTRA_WEIGHT) else seen
        size = DRAWN_LABELS_PER_STRATUM if cohorts.is_drawn else LABELS_PER_STRATUM
        scales = stratum_scales(cohorts.predictions, weighted, seen, size)
        cohorts.review_scales = scales, seen.sum(axis=-1) < MIN_SLICE_LABELS
    return cohorts.review_scales


def on_one_scale(cohorts: Cohorts, is_drawn: Mask) -> Cohorts | None:
    """The cohorts, with the labels from outside a draw weighted by their own rate of review.

    They would otherwise count for nothing beside drawn ones. None if there are too few to matter.
    """
    undrawn = cohorts.during(~is_drawn)
    predictions = undrawn.predictions.sum(axis=-1)
    is_ample = undrawn.seen.sum(axis=(0, -1)) >= MIN_SLICE_LABELS
    least = LEAST_UNDRAWN * cohorts.predictions[:, 0].sum()
    if not is_ample.any() or predictions[:, 0].sum() < least:
        return None
    factors = share(predictions, undrawn.weighted.sum(axis=(0, -1)), 1).clip(min=1)
    factors = np.where(is_ample, factors, factors[:, :1])
    return cohorts.reweighted(np.where(is_drawn, 1, factors[..., None]))


def project_sampled(cohorts: Cohorts, *, sum_slices: bool, tilt: Tilt | None) -> Projected:
    """Scale each scope's labels up to its predictions.

    With `sum_slices`, the other scopes are all the slices, and the whole is their sum.
    Where a `tilt` applies, the whole is the sum of its strata of scores instead.
    """
    scales, is_scarce = review_scales(cohorts)
    predictions = cohorts.predictions.sum(axis=-1)
    seen, weighted = cohorts.seen.sum(axis=-1), cohorts.weighted.sum(axis=-1)
    # A scope with too few labels keeps those, and its other predictions turn out as the whole's do.
    unweighted = share(seen.sum(axis=0), weighted.sum(axis=0))
    scales = np.where(is_scarce[..., None], unweighted[..., None], scales)
    rest = np.where(is_scarce, (predictions - seen.sum(axis=0)).clip(min=0), 0)
    pooled = weighted[..., :1].sum(axis=0)
    borrowed = share(rest, pooled)

    def scaled(labels: Floats) -> Floats:
        whole = labels[:, :, :1].sum(axis=-1)
        return np.asarray(np.einsum("tksc,ksc->tks", labels, scales) + borrowed * whole)

    cells, amounts = scaled(cohorts.weighted), None
    if cohorts.has(layout.PREDICTION_AMOUNTS):
        labelled = cohorts.matrix(layout.LABEL_AMOUNTS, layout.KNOWN_AMOUNTS)
        extra = cohorts.matrix(layout.EXTRA_AMOUNTS)
        by_mean_weight = labelled * share(cohorts.weighted, cohorts.seen)
        amounts = scaled(np.where(extra > 0, labelled + extra, by_mean_weight))
    join_weight = share(cohorts.squared.sum(axis=(0, -1)), weighted.sum(axis=0), 1)
    variances = np.einsum("tksc,ksc->tks", cohorts.squared, scales * scales)
    typical = np.einsum("ksc,ksc->ks", cohorts.predictions, scales)
    weights: Floats = cell_weights(variances, cells, share(typical, predictions, 1) * join_weight)
    weights = np.where(is_scarce, share(predictions, seen.sum(axis=0).clip(min=1)), weights)
    projected = Projected(cells, weights, amounts, (pooled <= 0) & (predictions > 0))
    own = _tilted(projected, tilt) if tilt else None
    if sum_slices:
        # Each label also stands for its share of what the slices borrow.
        lent = borrowed[:, 1:].sum(axis=-1)
        full = scales[:, 1:] + lent[:, None, None]
        variances = np.einsum("tksc,ksc->tks", cohorts.squared[:, :, 1:], full * full)
        typical = np.einsum("ksc,ksc->k", cohorts.predictions[:, 1:], full)
        typical = share(typical, predictions[:, 0], 1) * join_weight[:, 0]
        cells[..., 0] = cells[..., 1:].sum(axis=-1)
        summed = cell_weights(variances.sum(axis=-1), cells[..., 0], typical)
        labels = seen[..., 1:].sum(axis=0)
        weights[..., 0] = narrowed(summed, cells[..., 1:], variances, labels, typical)
        if amounts is not None:
            amounts[..., 0] = amounts[..., 1:].sum(axis=-1)
    if tilt and own:
        chosen = tilt.applies
        if sum_slices and cohorts.is_drawn:
            # Both sums are right, unless some slices fall behind, so the more exact one is taken.
            rarest = own[0].argmin(axis=0), range(cohorts.classes)
            is_exact = own[1][rarest] * 0.9 < weights[..., 0][rarest]
            chosen = chosen & is_exact & slices_are_even(cohorts)
        for values, column in zip((cells, weights, amounts), own, strict=True):
            if values is not None:
                values[:, chosen, 0] = column[:, chosen]
    weights.clip(min=1, out=weights)
    return projected


def _tilted(projected: Projected, tilt: Tilt) -> tuple[Floats, Floats, Floats]:
    """The whole's cells, weights and amounts, from its own labels and its strata of scores."""
    cells = projected.cells[..., 0]
    factors = tilt.cells * share(cells.sum(axis=0), (cells * tilt.cells).sum(axis=0))
    amounts = cells if projected.amounts is None else projected.amounts[..., 0]
    return cells * factors, projected.weights[..., 0] * tilt.weights, amounts * factors
