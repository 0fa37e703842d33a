"""Sentences that warn a reader of a figure that may mislead."""

import math
from collections.abc import Iterator
from typing import Self

from streameval.metrics.confusion import Estimate
from streameval.metrics.curves import ScoreHistogram
from streameval.values import printable

MOST_TIED_PAIRS = 0.1


class Note(str):
    """A sentence, with a `kind` by which programs can tell it from others."""

    kind: str

    def __new__(cls, kind: str, text: str) -> Self:
        note = super().__new__(cls, printable(text))  # it may name classes
        note.kind = kind
        return note

    def __getnewargs__(self) -> tuple[str, str]:  # type: ignore[override]
        return self.kind, str(self)


def on_resolution(scores: ScoreHistogram) -> Iterator[Note]:
    if (tied := scores.tied_share) > MOST_TIED_PAIRS:
        low, high = max(scores.roc_auc - tied / 2, 0), scores.roc_auc + tied / 2
        yield Note(
            "score_resolution",
            f"The score bins cannot resolve these scores: {tied:.0%} of the pairs of a positive "
            f"and a negative share a bin, and count as ties. Unless they are ties, ROC AUC may be "
            f"anywhere from {low:.2f} to {high:.2f}.",
        )


def on_contradiction(scores: ScoreHistogram, counts: Estimate) -> Iterator[Note]:
    """A note if the predictions find far more than any threshold on the scores could."""
    if not counts.n or not math.isclose(scores.n, counts.n, rel_tol=0.01):
        return
    flagged = counts.tp + counts.fp
    by_chance = flagged * counts.prevalence
    if scores.most_positives_among(flagged) - by_chance < (counts.tp - by_chance) / 2 > 0:
        yield Note(
            "score_contradiction",
            "The scores contradict the predictions, which find far more positives than the highest "
            "scores do. A score must be the probability of the positive class, not the confidence "
            "in the predicted one.",
        )


def on_amounts(missing_share: float) -> Iterator[Note]:
    if missing_share == 1:
        yield Note("missing_amounts", "No outcome has an amount, so each counts as 0.")
    elif missing_share > 0:
        share = f"{missing_share:.1%}" if missing_share >= 0.001 else "Under 0.1%"
        yield Note("missing_amounts", f"{share} of the outcomes have no amount, and count as 0.")
