"""The figures of a confusion matrix as PromQL. An undefined figure has no series."""

from collections.abc import Callable
from dataclasses import dataclass
from statistics import NormalDist

from streameval.prometheus.promql import Grouping, Query, call, copy_label

Count = Callable[..., Query]
"""Gives the pooled sum of the outcomes that it is called with, as in `count("tp", "fn")`."""


@dataclass(frozen=True, slots=True)
class Share:
    """A count out of a total."""

    part: Query
    total: Query

    @property
    def value(self) -> Query:
        return self.part / (self.total > 0)

    @property
    def estimate(self) -> "ShareQuery":
        return ShareQuery(self.value, self.total)


@dataclass(frozen=True, slots=True)
class ShareQuery:
    """A share, known as surely as from a fair sample of `size`."""

    value: Query
    size: Query

    def interval(self, confidence: float) -> tuple[Query, Query]:
        """The Wilson interval, in a form that names the share once and the size twice.

        The usual form makes queries that are longer than some servers take.
        """
        z = NormalDist().inv_cdf((1 + confidence) / 2)
        width = call("atan", Query(f"{z:.12g}") / call("sqrt", self.size))
        centre = call("asin", (self.value * 2 - 1) * call("cos", width))
        return (call("sin", centre - width) + 1) / 2, (call("sin", centre + width) + 1) / 2


def effective_size(totals: Query, sizes: Query, pool: Grouping) -> Query:
    """The size of a fair sample that would give a pooled share as surely.

    A source weighs by its projected total, and is as sure as its own effective size. One without
    feedback exports no such size, as it has seen its whole total.
    """
    variances = ((totals > 0).squared() / sizes).or_(totals > 0)
    return pool.sum(totals).squared() / pool.sum(variances)


def recall(count: Count) -> Share:
    return Share(count("tp"), count("tp", "fn"))


def precision(count: Count) -> Share:
    return Share(count("tp"), count("tp", "fp"))


def f1(count: Count) -> Query:
    return count("tp") * 2 / (count("tp") + count("tp", "fp", "fn") > 0)


def positive_rate(predictions: Query, model: Grouping) -> Query:
    """Each class's share of the predictions, from their counts by `predicted`."""
    each_class = model.keeping("class").sum(copy_label(predictions, "predicted", to="class"))
    return each_class.share_of(model.sum(predictions), on=model.labels)


def size(count: Count, window: Grouping) -> Query:
    """The number of outcomes. Every class's four counts add up to it."""
    return window.max(count("tp", "fp", "fn", "tn"))


def accuracy(count: Count, matrix: Query, window: Grouping) -> Query:
    """Accuracy, from the diagonal of `matrix`, or from tp and tn, as two classes export none."""
    rows = window.keeping("truth")
    diagonal = copy_label(rows.sum(matrix), "truth", to="predicted")
    correct = window.sum(matrix.and_(diagonal, on=rows.keeping("predicted").labels))
    none_correct = window.sum(matrix) * 0  # a large matrix leaves out its zeros
    of_two_classes = window.max(count("tp", "tn"))
    return Share(correct.or_(none_correct).or_(of_two_classes), size(count, window)).value


def majority_accuracy(count: Count, matrix: Query, window: Grouping) -> Query:
    """The accuracy of always predicting the most common truth."""
    largest_row = window.max(window.keeping("truth").sum(matrix))
    positives, negatives = count("tp", "fn"), count("fp", "tn")
    of_two_classes = window.max((positives > negatives).or_(negatives))
    return Share(largest_row.or_(of_two_classes), size(count, window)).value
