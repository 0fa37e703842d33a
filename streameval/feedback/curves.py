"""A histogram of scores as it will be once every label is in."""

import numpy as np

from streameval import codes
from streameval.feedback import codes as layout
from streameval.feedback.arrays import Floats, share
from streameval.feedback.sampled import stratum_scales

LABELS_PER_BAND = 20


def split_scores(sums: Floats) -> tuple[Floats, Floats | None]:
    """The counts and the amounts, each by truth (any, negative, positive), side and cell."""
    runs = sums.reshape(-1, 3, 2, codes.SCORE_CELLS)
    return runs[0], runs[1] if len(runs) > 1 else None


def project_scores(
    counts: Floats, amounts: Floats | None, totals: Floats, silent_truth: int | None
) -> tuple[Floats, Floats | None]:
    """The counts and amounts by truth and cell.

    `totals` is the projected matrix of the positive class against the rest. Under "reported",
    `silent_truth` is the side of it that needs no label.
    """
    predictions, labels = counts[layout.ANY_TRUTH], counts[layout.NEGATIVE_TRUTH :].clip(min=0)
    scored = totals * share(predictions.sum(axis=-1), totals.sum(axis=0)).clip(max=1)
    scales = np.ones_like(labels)
    if silent_truth is None:  # review may be commoner at some scores, as in a slice of its own
        seen = labels.sum(axis=0)
        scales *= stratum_scales(predictions, seen, seen, LABELS_PER_BAND)
    scales *= share(scored, (labels * scales).sum(axis=-1))[..., None]

    def projected(sums: Floats) -> Floats:
        cells = sums[layout.NEGATIVE_TRUTH :].clip(min=0) * scales
        if silent_truth is not None:
            rest = sums[layout.ANY_TRUTH] - cells[1 - silent_truth]
            kept = rest.clip(min=0)
            cells[silent_truth] = kept * share(rest.sum(axis=-1), kept.sum(axis=-1))[:, None]
        return np.asarray(cells.clip(min=0).sum(axis=1))

    return projected(counts), None if amounts is None else projected(amounts)
