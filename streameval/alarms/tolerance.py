"""How far a figure may fall before that is worth a page."""

from __future__ import annotations

import math

LOWEST_RATE = 1e-9


class Tolerance:
    """A fall that the user has `given`, or else a default one.

    The default multiplies the odds of a miss by `odds`, and then the figure by `share`.
    """

    def __init__(self, given: float | None, odds: float, share: float) -> None:
        self.is_default = given is None
        self.given = given or 0.0
        self.odds = odds
        self.share = share

    def acceptable(self, rate: float) -> float:
        """The lowest figure that is no cause for a page, when `rate` is expected."""
        if self.is_default:
            return self.share * with_worse_odds(rate, self.odds)
        return max(rate - self.given, LOWEST_RATE)


def with_worse_odds(rate: float, factor: float) -> float:
    return rate / (rate + (1 - rate) * factor)


def lower_bound(rate: float, n: float, z: float) -> float:
    """The low end of the Wilson interval that is `z` standard errors wide on each side."""
    spread = z * math.sqrt(rate * (1 - rate) / n + z * z / (4 * n * n))
    return (rate + z * z / (2 * n) - spread) / (1 + z * z / n)
