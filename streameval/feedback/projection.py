"""Counts as they will be once every label is in. docs/internals/feedback.md gives the method."""

from dataclasses import dataclass

from streameval.feedback.arrays import Floats, Groups, share, sum_groups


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
        weights = cell_weights(sum_groups(self.cells * self.weights, groups), cells, typical)
        amounts = None if self.amounts is None else sum_groups(self.amounts, groups)
        return Projected(cells, weights, amounts, sum_groups(self.is_unlabelled, groups) > 0)


def cell_weights(variances: Floats, cells: Floats, typical: Floats) -> Floats:
    """With one typical label more in each cell, so that a cell without any has a weight too."""
    return share(variances + typical * typical, cells + typical, 1)
