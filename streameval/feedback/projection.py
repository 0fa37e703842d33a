"""Counts as they will be once every label is in. docs/feedback.md gives the method."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from streameval.feedback import codes as layout
from streameval.feedback.arrays import Cohorts, Floats, Groups, share, sum_groups
from streameval.feedback.maturity import Maturity

LABELS_PER_STRATUM = 50
MIN_SLICE_LABELS = 10  # of a predicted class; a slice with fewer borrows from the whole

Unknown = Literal["no_history", "immature", "window_too_short", "no_hits", "no_labels"]


@dataclass(frozen=True)
class Projected:
    """Arrays by truth, predicted class and scope; the last two have fewer of those axes."""

    cells: Floats
    weights: Floats
    """How many outcomes one label stands for: a cell's variance over its mean."""
    amounts: Floats | None
    is_unlabelled: Floats
    """By class and scope: predictions of which nothing can be said, and that `cells` leaves out."""
    maturity: Floats | None = None
    """By truth, class and scope: the share of the cell's eventual labels that is in."""

    def summed(self, groups: Groups) -> "Projected":
        """With one label more in each cell, so that a cell without any has a weight too."""
        traffic = self.cells.sum(axis=0)
        typical = share(sum_groups(traffic * self.weights, groups), sum_groups(traffic, groups), 1)
        cells = sum_groups(self.cells, groups)
        weights = _weights(sum_groups(self.cells * self.weights, groups), cells, typical)
        amounts = None if self.amounts is None else sum_groups(self.amounts, groups)
        return Projected(cells, weights, amounts, sum_groups(self.is_unlabelled, groups) > 0)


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
    weights: Floats = _weights(variances, cells, share(typical, predictions, 1) * join_weight)
    weights = np.where(is_scarce, share(predictions, seen.sum(axis=0).clip(min=1)), weights)
    if sum_slices:
        # Each label also stands for its share of what the slices borrow.
        lent = borrowed[:, 1:].sum(axis=-1)
        full = scales[:, 1:] + lent[:, None, None]
        variance = np.einsum("tksc,ksc->tk", cohorts.squared[:, :, 1:], full * full)
        typical = np.einsum("ksc,ksc->k", cohorts.predictions[:, 1:], full)
        typical = share(typical, predictions[:, 0], 1) * join_weight[:, 0]
        cells[..., 0] = cells[..., 1:].sum(axis=-1)
        weights[..., 0] = _weights(variance, cells[..., 0], typical)
        if amounts is not None:
            amounts[..., 0] = amounts[..., 1:].sum(axis=-1)
    return Projected(cells, weights.clip(min=1), amounts, (pooled <= 0) & (predictions > 0))


def _weights(variances: Floats, cells: Floats, typical: Floats) -> Floats:
    """With one typical label more in each cell, so that a cell without any has a weight too."""
    return share(variances + typical * typical, cells + typical, 1)


def project_reported(cohorts: Cohorts, maturity: Maturity, default_label: int) -> Projected:
    shares = maturity.of(cohorts.starts, cohorts.ends)
    labels = cohorts.matrix(layout.LABELS, layout.EXTRA_WEIGHT)
    squared = cohorts.matrix(layout.LABELS, layout.EXTRA_SQUARES)
    joined = cohorts.joined.sum(axis=-1)
    cells, weights, matured = np.zeros((3, *labels.shape[:3]))
    for truth in range(cohorts.classes):
        if truth != default_label:
            cells[truth], weights[truth], matured[truth] = _reports_of(
                truth, labels[truth], squared[truth], cohorts, shares, maturity
            )
    cells *= share(joined, cells.sum(axis=0), 1).clip(max=1)
    amounts = None
    if cohorts.has(layout.PREDICTION_AMOUNTS):
        seen = cohorts.matrix(layout.LABELS).sum(axis=-1)
        amounts = cohorts.matrix(layout.LABEL_AMOUNTS).sum(axis=-1) * share(cells, seen)
    spread = (cells * (weights - 1)).sum(axis=0)
    cells[default_label] = (joined - cells.sum(axis=0)).clip(min=0)
    weights[default_label] = 1 + spread / cells[default_label].clip(min=1)

    # Predictions without an id turn out as those with ids do or, if there are none, as the rest.
    known = cohorts.matrix(layout.KNOWN).sum(axis=-1)
    others = (cohorts.predictions.sum(axis=-1) - joined - known.sum(axis=0)).clip(min=0)
    basis = np.where(joined > 0, cells, known)
    basis = np.where(basis.sum(axis=0) > 0, basis, basis[..., :1])
    guessed = others * share(basis, basis.sum(axis=0))
    growth = 1 + share(others, np.where(joined > 0, joined, known.sum(axis=0)).clip(min=1))
    weights = np.where(joined > 0, weights, 1) * growth
    total = cells + known + guessed
    # A label that came with its prediction stands for itself.
    weights = share((total - known + weights) * weights + known, total + weights)
    if amounts is not None:
        amounts += cohorts.matrix(layout.KNOWN_AMOUNTS).sum(axis=-1)
        amounts *= share(total, cells + known)
        amounts[default_label] = 0
        whole = cohorts.block(layout.PREDICTION_AMOUNTS, 2, cohorts.classes).sum(axis=(0, -1))
        amounts *= share(whole, amounts.sum(axis=0), 1).clip(max=1)
        amounts[default_label] = (whole - amounts.sum(axis=0)).clip(min=0)
    is_unlabelled = (others > 0) & (basis.sum(axis=0) <= 0)
    return Projected(total, weights.clip(min=1), amounts, is_unlabelled, matured)


def _reports_of(
    truth: int, labels: Floats, squared: Floats, cohorts: Cohorts, shares: Floats, curve: Maturity
) -> tuple[Floats, Floats, Floats]:
    """One row of the matrix, its weights and its maturity, each by predicted class and scope.

    A cohort's hits say how many misses to expect of it, whatever its volume or its prevalence.
    Dividing each cohort's misses by their own share would let the youngest explode.
    """
    hits, flagged = labels[truth], cohorts.joined[truth]
    traffic = cohorts.joined.sum(axis=0)
    spread = share(traffic, traffic.sum(axis=-1, keepdims=True))
    hit_maturity = share(flagged @ shares[truth], flagged.sum(axis=-1), spread @ shares[truth])
    all_hits = share(hits.sum(axis=-1), hit_maturity)
    # One more hit, spread over the traffic, gives the misses a measure where nothing is flagged.
    exposure = hits + spread * shares[truth]
    # Where hits are slower than misses, a young cohort's few hits must not stand for too many.
    slower = np.maximum(shares, shares[truth])
    discount, ratio = share(shares[truth], slower), share(shares, slower)
    expected = exposure * ratio[:, None]
    maturity = expected.sum(axis=-1) / (all_hits + 1)
    counted = np.einsum("ksc,kc->ks", labels, discount)
    row = np.maximum(share(counted, maturity), labels.sum(axis=-1))
    label_weight = (np.einsum("ksc,kc->ks", squared, discount * discount) + 1) / (counted + 1)
    row[truth], maturity[truth], expected[truth] = all_hits, hit_maturity, flagged * shares[truth]
    errors = [
        curve.variance(k, cohorts.starts, cohorts.ends, each) for k, each in enumerate(expected)
    ]
    weights = share(label_weight, maturity, 1)
    return row, weights + (row + weights) * np.array(errors), maturity.clip(max=1)
