"""The arithmetic that two-class and many-class figures share."""

import math
from collections.abc import Sequence
from functools import lru_cache


def ratio(part: float, whole: float) -> float:
    return part / whole if whole else math.nan


def mean(values: Sequence[float]) -> float:
    return ratio(math.fsum(values), len(values))


def matthews(correct: float, actual: Sequence[float], predicted: Sequence[float]) -> float:
    """Matthews correlation, from the diagonal's sum and each class's totals."""
    n = sum(actual)
    covariance = correct * n - sum(a * p for a, p in zip(actual, predicted, strict=True))
    spread = (n * n - sum(a * a for a in actual)) * (n * n - sum(p * p for p in predicted))
    # Squaring keeps the division in exact integers, so the result never strays past 1.
    return math.copysign(math.sqrt(ratio(covariance * covariance, spread)), covariance)


def wilson(successes: float, trials: float, confidence: float) -> tuple[float, float]:
    """The Wilson score interval of a proportion."""
    if not 0 < confidence < 1:
        raise ValueError(f"confidence must lie between 0 and 1, as 0.95 does, not {confidence!r}")
    if not trials:
        return math.nan, math.nan
    z = _normal_quantile((1 - confidence) / 2)
    centre = successes + z * z / 2
    reach = abs(z) * math.sqrt(successes * (trials - successes) / trials + z * z / 4)
    low = 0.0 if successes == 0 else (centre - reach) / (trials + z * z)
    high = 1.0 if successes == trials else (centre + reach) / (trials + z * z)
    return low, high


@lru_cache(maxsize=8)
def _normal_quantile(share: float) -> float:
    from statistics import NormalDist  # slow to import, and rarely needed

    return NormalDist().inv_cdf(share)


def pooled_weight(counts: Sequence[float], weights: Sequence[float]) -> float:
    """The weight of a label in a sum of projected counts: the sum's variance over its mean.

    Each count gets half a label more, so that one of which no label has been seen has its say.
    """
    if len(weights) == 1:
        return weights[0]
    padded = [count + weight / 2 for count, weight in zip(counts, weights, strict=True)]
    return sum(n * weight for n, weight in zip(padded, weights, strict=True)) / sum(padded)


def weighted_wilson(
    successes: tuple[float, float], failures: tuple[float, float], confidence: float
) -> tuple[float, float]:
    """The interval of a proportion of projected counts, each given with the weight of a label.

    It is that of the labels behind them, with its odds scaled by the weights.
    """
    (for_it, weight), (against, other_weight) = successes, failures
    seen = for_it / weight
    low, high = wilson(seen, seen + against / other_weight, confidence)

    def scaled(share: float) -> float:
        return share * weight / (share * weight + (1 - share) * other_weight)

    return scaled(low), scaled(high)
