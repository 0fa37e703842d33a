"""Projected counts where the rare classes are reported late, and silence means the default."""

import numpy as np

from streameval.feedback import codes as layout
from streameval.feedback.arrays import Cohorts, Floats, share
from streameval.feedback.maturity import Maturity
from streameval.feedback.projection import Projected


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
