"""Turns scores that are not probabilities into probabilities."""

from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np
import numpy.typing as npt

from streameval.metrics.bins import EDGES
from streameval.values import is_missing


@dataclass(frozen=True, slots=True)
class Calibration:
    """A rising, piecewise-linear map from a score to the chance that the truth is positive.

    >>> calibration = Calibration.fit([0.2, 0.2, 0.6, 0.6], [0, 0, 0, 1])
    >>> calibration([0.2, 0.6]).tolist()
    [0.0, 0.5]
    """

    scores: tuple[float, ...]
    probabilities: tuple[float, ...]

    @classmethod
    def fit(
        cls, scores: npt.ArrayLike, y_true: npt.ArrayLike, *, positive: Hashable = 1
    ) -> "Calibration":
        """Fit an isotonic regression to reference scores and their labels."""
        values = np.asarray(scores, dtype=np.float64)
        truths = np.asarray(y_true, dtype=object)
        if values.ndim != 1 or values.shape != truths.shape:
            raise ValueError(
                f"expected one label for each score, got shapes {values.shape} and {truths.shape}"
            )
        if (outside := np.flatnonzero(~((values >= 0) & (values <= 1)))).size:
            raise ValueError(f"score {values[outside[0]]} at position {outside[0]} is not in 0..1")
        if any(map(is_missing, set(truths))):
            raise ValueError("the reference has missing labels; leave those rows out")
        hits = np.array([truth == positive for truth in truths], dtype=bool)
        if hits.all() or not hits.any():
            raise ValueError(f"the labels must hold the positive class, {positive!r}, and another")
        bins = np.searchsorted(EDGES, values, side="right")
        sums = np.stack([np.bincount(bins, weights) for weights in (None, values, hits)], axis=1)
        sizes, score_sums, positives = _pool_violators(sums[sums[:, 0] > 0].astype(np.float64)).T
        return cls(tuple((score_sums / sizes).tolist()), tuple((positives / sizes).tolist()))

    def __call__(self, scores: npt.ArrayLike) -> npt.NDArray[np.float64]:
        values = np.asarray(scores, dtype=np.float64)
        return np.asarray(np.interp(values, self.scores, self.probabilities))


def _pool_violators(bins: npt.NDArray[np.float64]) -> npt.NDArray[np.float64]:
    """Merge neighbouring (size, score sum, positives) rows until the positive rate never falls."""
    pools: list[npt.NDArray[np.float64]] = []
    for pool in bins:
        while pools and pools[-1][2] * pool[0] > pool[2] * pools[-1][0]:
            pool = pool + pools.pop()
        pools.append(pool)
    return np.array(pools)
