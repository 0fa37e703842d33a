"""Signs that labels do not come as a monitor's settings assume."""

from collections.abc import Sequence

import numpy as np

from streameval.durations import format_roughly
from streameval.feedback import codes as layout
from streameval.feedback.arrays import Floats, share

WARNINGS = (
    *("uneven_by_class", "uneven_by_score", "all_labelled", "unreviewed", "no_hits"),
    *("unaudited", "unconfirmed_top", "reports_stalled", "report_speed", "possible_fall"),
)

# For how long labels may stay away, without `feedback` and with it, before pages and rules warn.
LABEL_SILENCE, FEEDBACK_SILENCE = "1h", "3d"
STANDARD_ERRORS = 4  # as every scrape looks again
MIN_PREDICTIONS = 100  # before it means anything that each has a label
MIN_DRAWN = 20  # before it means anything that few have one
DAY = 86_400

SCORE_GAP = (
    "Review depends on the score: within one predicted class, some scores get no labels at all, so "
    "these figures may be far from the true ones. Let the monitor choose what to review, with "
    "review=."
)
SCORE_IN_SLICES = (
    "Review depends on the score: within one predicted class, some scores get labels over twice as "
    "often as others. The slices' figures cannot be corrected for that, and the whole's only if "
    "slices are reviewed alike. Let the monitor choose what to review, with review=, or make the "
    "review queue a `by` name."
)
SCORE_BESIDE_DRAW = (
    "Review depended on the score while the monitor did not choose what to review. That cannot be "
    "corrected beside the labels that it drew, so these figures may be far from the true ones. "
    "Read a window in which review= did not change."
)


def uneven_by_class(
    predictions: Sequence[int], labels: Sequence[float], names: Sequence[str]
) -> str | None:
    found = _most_uneven(np.array(labels, np.float64), np.array(predictions, np.float64))
    if found is None:
        return None
    often, seldom = (
        f"{labels[i] / predictions[i]:.2%} of those of class {names[i]}" for i in found
    )
    return (
        f"Labels favour some predictions: {often} have one, but {seldom}. So these figures may be "
        "far from the true ones. Set feedback='sampled' if only some predictions are reviewed, or "
        "feedback='reported' if a label comes only when something happens."
    )


def follows_score(reviews: Floats) -> bool:
    """Whether the rate of review differs by score within the slices, which have a row each."""
    predictions, labels = reviews.reshape(len(reviews), 2, 2, layout.SCORE_GROUPS).swapaxes(0, 1)
    rates = share(labels.sum(axis=-1), predictions.sum(axis=-1))[..., None]
    expected = (predictions * rates).sum(axis=0)
    return any(map(_most_uneven, labels.sum(axis=0), expected))


def unreviewed(draws: Floats, ages: Floats, timeout: float) -> str | None:
    """A sentence, if drawn predictions are getting no labels.

    `draws` has each side's drawn predictions, labels and delays, by cohort and oldest first.
    """
    for side, name in enumerate(("not flagged", "flagged")):
        drawn, labelled, delays = draws[side::2, ::-1]
        wait = min(max(4 * float(share(delays.sum(), labelled.sum())), DAY), timeout)
        is_due = (ages[::-1] >= wait) & (ages[::-1] < wait + max(timeout, 7 * DAY))
        # The newest of those: a stretch as long as the wait, or longer if it has too few.
        is_due &= (ages[::-1] < 2 * wait) | ((drawn * is_due).cumsum() - drawn < MIN_DRAWN)
        due, seen = drawn @ is_due, labelled @ is_due
        if due >= MIN_DRAWN and seen < due / 2 - np.sqrt(due):
            return (
                f"Drawn predictions are getting no labels: of the last {due:,.0f} that were {name} "
                f"and are over {format_roughly(wait)} old, {seen:,.0f} have one. Send all that "
                "should_review names to review, and record their labels under the same ids."
            )
    return None


def all_labelled(predictions: float, labels: float) -> str | None:
    if predictions < MIN_PREDICTIONS or labels < predictions:
        return None
    return (
        "Every prediction has a label. With feedback='sampled', those that are not reviewed must "
        "be recorded too, or nothing can be corrected. If all are reviewed, leave feedback out."
    )


def _most_uneven(labels: Floats, exposure: Floats) -> tuple[int, int] | None:
    """Two groups whose rates differ more than twofold and more than chance, the higher first."""
    rates = share(labels, exposure, np.nan)
    # The square root of a count has a standard error of a half.
    roots = np.sqrt(labels.clip(min=0))
    low = share((roots - STANDARD_ERRORS / 2).clip(min=0) ** 2, exposure)
    high = share((roots + STANDARD_ERRORS / 2) ** 2, exposure, np.inf)
    often, seldom = int(low.argmax()), int(high.argmin())
    return (
        (often, seldom) if low[often] > high[seldom] and rates[often] > 2 * rates[seldom] else None
    )
