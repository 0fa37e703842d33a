"""Flagged predictions that can get no report, as a blocked payment cannot charge back."""

import numpy as np

from streameval.feedback import codes as layout
from streameval.feedback.arrays import Cohorts, Floats, share
from streameval.feedback.warnings import STANDARD_ERRORS

LEAST_ASIDE = 0.01  # of a class's predictions; fewer are taken to turn out as the others do

UNAUDITED = (
    "A slice of flagged predictions has neither ids nor labels, so nothing can be said of how "
    "those turn out. If they are blocked, audit a random sample, and record it with ids in the "
    "same slice."
)
NO_CURVES = (
    "Some flagged predictions are set aside without ids. Scores are not kept by slice, so the "
    "figures that need scores are unknown."
)


def without_ids(cohorts: Cohorts) -> Floats:
    """By class and scope, the predictions that have neither an id nor a label."""
    known = cohorts.matrix(layout.KNOWN).sum(axis=(0, -1))
    return np.asarray(((cohorts.predictions - cohorts.joined).sum(axis=-1) - known).clip(min=0))


def set_aside(cohorts: Cohorts, default_label: int) -> Floats:
    """By class and scope, the flagged predictions without ids in slices that hold little else."""
    predictions = cohorts.predictions.sum(axis=-1)
    aside = without_ids(cohorts) * (predictions[default_label] < 0.1 * predictions.sum(axis=0))
    aside[default_label] = 0
    aside[:, 0] = aside[:, 1:].sum(axis=-1)
    return np.asarray(aside * (aside[:, :1] > LEAST_ASIDE * predictions[:, :1]))


def is_unaudited(cohorts: Cohorts, default_label: int) -> bool:
    """Whether most of those that are set aside have no labelled ones in their slice to go by."""
    aside = set_aside(cohorts, default_label)
    unaudited = aside * (aside >= cohorts.predictions.sum(axis=-1))
    return bool((unaudited[:, 1:].sum(axis=-1) > aside[:, 0] / 2).any())


def unconfirmed_top(flagged: Floats, hits: Floats, excused: float) -> tuple[float, float] | None:
    """The confirmed shares above and below some score, if the first is clearly under half.

    Arrays are by score. So many predictions are `excused`, as they were recorded without ids.
    """
    below, hits_below = flagged.cumsum(), hits.clip(min=0).cumsum()
    hits_above = hits_below[-1] - hits_below
    above = (below[-1] - below - excused).clip(min=0)
    # If the top were confirmed half as often, it would have this share of the hits.
    chance = share(above, above + 2 * below)
    shortfall = hits_below[-1] * chance - hits_above
    scores = share(shortfall, np.sqrt(hits_below[-1] * chance * (1 - chance)))
    at = int(scores.argmax())
    if scores[at] < STANDARD_ERRORS:
        return None
    return hits_above[at] / above[at], hits_below[at] / below[at]
