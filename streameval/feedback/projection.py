"""Counts as they will be once every label is in. docs/internals/feedback.md gives the method."""

from dataclasses import dataclass

from streameval.feedback.arrays import Floats, Groups, Mask, share, sum_groups


@dataclass(frozen=True)
class Projected:
    """Projected counts, in arrays by truth, predicted class and scope."""

    cells: Floats
    weights: Floats
    """How many outcomes one label stands for: a cell's variance over its mean."""
    amounts: Floats | None
    is_unlabelled: Mask
    """By class and scope: predictions of which nothing can be said, and that `cells` leaves out."""
    maturity: Floats | None = None
    """By truth, class and scope: the share of the cell's eventual labels that is in."""

    def summed(self, groups: Groups) -> "Projected":
        """The sum of each group of scopes."""
        traffic = self.cells.sum(axis=0)
        typical = share(sum_groups(traffic * self.weights, groups), sum_groups(traffic, groups), 1)
        cells = sum_groups(self.cells, groups)
        weights = cell_weights(sum_groups(self.cells * self.weights, groups), cells, typical)
        amounts = None if self.amounts is None else sum_groups(self.amounts, groups)
        is_unlabelled, maturity = sum_groups(self.is_unlabelled, groups) > 0, None
        if self.maturity is not None:
            sizes = self.cells + 1e-9
            maturity = share(sum_groups(sizes * self.maturity, groups), sum_groups(sizes, groups))
        return Projected(cells, weights, amounts, is_unlabelled, maturity)


def cell_weights(variances: Floats, cells: Floats, typical: Floats) -> Floats:
    """Each cell's variance over its mean. It gets one typical label more, in case it has none."""
    return share(variances + typical * typical, cells + typical, 1)
