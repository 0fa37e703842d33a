"""Projected counts where the rare classes are reported late, and silence means the default."""

import numpy as np

from streameval.feedback import codes as layout
from streameval.feedback.arrays import Cohorts, Floats, share
from streameval.feedback.blocked import without_ids
from streameval.feedback.maturity import Maturity
from streameval.feedback.projection import Projected, cell_weights
from streameval.feedback.speeds import Speeds

SPEED_CHANGE = 1.5  # the largest that intervals and alarms allow for before it has been learnt
MATURE = 0.85  # cohorts with so many of their reports in say the same at any such speed


def project_reported(
    cohorts: Cohorts, maturity: Maturity, speeds: Speeds, *, sum_slices: bool
) -> Projected:
    """Add the reports that are still due. With `sum_slices`, the other scopes are all slices."""
    default_label = maturity.default_label
    shares = speeds.shares(maturity, cohorts)
    labels = cohorts.matrix(layout.LABELS, layout.EXTRA_WEIGHT)
    squared = cohorts.matrix(layout.LABELS, layout.EXTRA_SQUARES)
    joined = cohorts.joined.sum(axis=-1)
    cells, weights, matured = np.zeros((3, *labels.shape[:3]))
    for truth in range(cohorts.classes):
        if truth != default_label:
            cells[truth], weights[truth], matured[truth] = _reports_of(
                truth, labels[truth], squared[truth], cohorts, shares, maturity
            )
    # The share that is in changes with the speed about twice as much as it falls short of 1.
    weights += (cells + weights) * speeds.variances * (2 * (1 - matured)) ** 2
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
    others = without_ids(cohorts)
    basis = np.where(joined > 0, cells, known)

    # Flagged ones may be set aside in slices, as blocked payments are, and so be unlike the rest.
    is_summed = sum_slices & (others[:, 0] > 0) & (np.arange(cohorts.classes) != default_label)
    audited = (others * share(basis, basis.sum(axis=0)))[..., 1:].sum(axis=-1)
    lender = np.where(is_summed & (audited.sum(axis=0) > 0), audited, basis[..., 0])
    basis = np.where(basis.sum(axis=0) > 0, basis, lender[..., None])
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
    if is_summed.any():
        parts, typical = total[:, is_summed, 1:], weights[:, is_summed, 0]
        total[:, is_summed, 0] = parts.sum(axis=-1)
        variances = (parts * weights[:, is_summed, 1:]).sum(axis=-1)
        weights[:, is_summed, 0] = cell_weights(variances, parts.sum(axis=-1), typical)
        if amounts is not None:
            amounts[:, is_summed, 0] = amounts[:, is_summed, 1:].sum(axis=-1)
    is_unlabelled = (others > 0) & (basis.sum(axis=0) <= 0)
    return Projected(total, weights.clip(min=1), amounts, is_unlabelled, matured)


def miss_factors(cohorts: Cohorts, history: Cohorts, curve: Maturity, speeds: Speeds) -> Floats:
    """By truth: the factor by which the whole's misses would be off if their speed had changed.

    It is 1 unless their odds differ from the mature cohorts', and goes no further than those.
    """
    index, classes = curve.default_label, np.arange(cohorts.classes)
    needed = [0, *np.flatnonzero(speeds.logs.any(axis=0)).tolist()]
    cohorts, speeds = cohorts.of_scopes(needed), speeds.of_scopes(needed)

    def odds(of: Cohorts, shares: Floats, miss_shares: Floats) -> tuple[Floats, Floats]:
        labels = of.matrix(layout.LABELS, layout.EXTRA_WEIGHT)[:, :, 0]
        hits, slower = labels[classes, classes], np.maximum(shares, miss_shares)
        misses = (labels[:, index] * share(shares, slower)).sum(axis=-1).clip(min=0) + 0.5
        exposure = (hits * share(miss_shares, slower)).sum(axis=-1).clip(min=0) + 0.5
        return misses / exposure, curve.noise[index] / misses + 1 / exposure

    is_old = curve.of_class(index, history.starts, history.ends, 1.0) >= MATURE
    old = history.during(is_old & (history.ends > history.ends[-1] - 1.5 * curve.timeout))
    shares = curve.of(old.starts, old.ends)
    usual, usual_variance = odds(old, shares, shares[index])
    shares = speeds.shares(curve, cohorts)[:, 0]
    found, variance = odds(cohorts, shares, shares[index])
    differs = np.log(usual / found) ** 2 > 4 * (variance + usual_variance)
    differs[index] = False
    if not differs.any():
        return np.ones(cohorts.classes)
    least, most = (
        odds(cohorts, shares, speeds.shares(curve, cohorts, factor)[index, 0])[0]
        for factor in (SPEED_CHANGE, 1 / SPEED_CHANGE)
    )
    return np.where(differs, usual.clip(least, most) / found, 1)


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
    timely, evenly = flagged * shares[truth], spread * shares[truth]
    hit_maturity = share(timely.sum(axis=-1), flagged.sum(axis=-1), evenly.sum(axis=-1))
    seen_hits = hits.sum(axis=-1).clip(min=0)
    # A class whose predictions are all young would get more hits than it has predictions.
    all_hits = share(seen_hits, hit_maturity).clip(max=np.maximum(flagged.sum(axis=-1), seen_hits))
    # One more hit, spread over the traffic, gives the misses a measure where nothing is flagged.
    exposure = hits + evenly
    # Where hits are slower than misses, a young cohort's few hits must not stand for too many.
    slower = np.maximum(shares, shares[truth])
    discount, ratio = share(shares[truth], slower), share(shares, slower)
    expected = exposure * ratio
    maturity = expected.sum(axis=-1) / (all_hits + 1)
    counted = np.einsum("ksc,ksc->ks", labels, discount).clip(min=0)
    row = np.maximum(share(counted, maturity), labels.sum(axis=-1))
    label_weight = (np.einsum("ksc,ksc->ks", squared, discount * discount) + 1) / (counted + 1)
    row[truth], maturity[truth], expected[truth] = all_hits, hit_maturity, timely
    errors = [
        curve.variance(k, cohorts.starts, cohorts.ends, each) for k, each in enumerate(expected)
    ]
    weights = share(label_weight * curve.clumping[:, None], maturity, 1)
    return row, weights + (row + weights) * np.array(errors), maturity.clip(max=1)
