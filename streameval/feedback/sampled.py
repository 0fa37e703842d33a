"""Projected counts where only a sample of the predictions is ever labelled."""

import numpy as np

from streameval.feedback import codes as layout
from streameval.feedback.arrays import Cohorts, Floats, share
from streameval.feedback.projection import Projected, cell_weights

LABELS_PER_STRATUM = 50
MIN_SLICE_LABELS = 10  # of a predicted class; a slice with fewer borrows from the whole


def stratum_scales(
    predictions: Floats, weighted: Floats, seen: Floats, size: int = LABELS_PER_STRATUM
) -> Floats:
    """How many predictions each label stands for, along the last axis.

    Neighbours form strata of at least `size` labels, so a rate of review may change.
    """
    so_far = seen.cumsum(axis=-1)
    last = np.maximum(so_far[..., -1:] // size - 1, 0)
    strata = np.minimum((so_far - seen) // size, last)
    is_first = np.ones(strata.shape, bool)
    is_first[..., 1:] = strata[..., 1:] != strata[..., :-1]
    firsts = np.flatnonzero(is_first)
    totals = [np.add.reduceat(each.ravel(), firsts) for each in (predictions, weighted, seen)]
    # A label is a prediction too, even if a table of counts has not said so.
    scales = share(np.maximum(totals[0], totals[2]), totals[1])
    return np.repeat(scales, np.diff(firsts, append=strata.size)).reshape(strata.shape)


def review_scales(cohorts: Cohorts) -> tuple[Floats, Floats]:
    """The scales by class, scope and cohort, and where a scope has too few labels of a class."""
    seen = cohorts.seen.sum(axis=0)
    weighted = cohorts.weighted.sum(axis=0) if cohorts.has(layout.EXTRA_WEIGHT) else seen
    return stratum_scales(cohorts.predictions, weighted, seen), seen.sum(axis=-1) < MIN_SLICE_LABELS


def project_sampled(cohorts: Cohorts, *, sum_slices: bool) -> Projected:
    """With `sum_slices`, the other scopes are all the slices, and the whole is their sum."""
    scales, is_scarce = review_scales(cohorts)
    predictions = cohorts.predictions.sum(axis=-1)
    seen, weighted = cohorts.seen.sum(axis=-1), cohorts.weighted.sum(axis=-1)
    # A scope with too few labels keeps those, and its other predictions turn out as the whole's do.
    scales[is_scarce] = share(seen.sum(axis=0), weighted.sum(axis=0))[is_scarce][:, None]
    rest = np.where(is_scarce, (predictions - seen.sum(axis=0)).clip(min=0), 0)
    pooled = weighted[..., :1].sum(axis=0)
    borrowed = share(rest, pooled)

    def scaled(labels: Floats) -> Floats:
        whole = labels[:, :, :1].sum(axis=-1)
        return np.asarray(np.einsum("tksc,ksc->tks", labels, scales) + borrowed * whole)

    cells, amounts = scaled(cohorts.weighted), None
    if cohorts.has(layout.PREDICTION_AMOUNTS):
        labelled = cohorts.matrix(layout.LABEL_AMOUNTS, layout.KNOWN_AMOUNTS)
        amounts = scaled(labelled * share(cohorts.weighted, cohorts.seen))
    join_weight = share(cohorts.squared.sum(axis=(0, -1)), weighted.sum(axis=0), 1)
    variances = np.einsum("tksc,ksc->tks", cohorts.squared, scales * scales)
    typical = np.einsum("ksc,ksc->ks", cohorts.predictions, scales)
    weights: Floats = cell_weights(variances, cells, share(typical, predictions, 1) * join_weight)
    weights = np.where(is_scarce, share(predictions, seen.sum(axis=0).clip(min=1)), weights)
    if sum_slices:
        # Each label also stands for its share of what the slices borrow.
        lent = borrowed[:, 1:].sum(axis=-1)
        full = scales[:, 1:] + lent[:, None, None]
        variance = np.einsum("tksc,ksc->tk", cohorts.squared[:, :, 1:], full * full)
        typical = np.einsum("ksc,ksc->k", cohorts.predictions[:, 1:], full)
        typical = share(typical, predictions[:, 0], 1) * join_weight[:, 0]
        cells[..., 0] = cells[..., 1:].sum(axis=-1)
        weights[..., 0] = cell_weights(variance, cells[..., 0], typical)
        if amounts is not None:
            amounts[..., 0] = amounts[..., 1:].sum(axis=-1)
    return Projected(cells, weights.clip(min=1), amounts, (pooled <= 0) & (predictions > 0))
