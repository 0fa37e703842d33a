"""From cohorts to the hits and misses that an alarm weighs, and how far each is labelled."""

from collections.abc import Sequence

import numpy as np

from streameval.alarms.cohorts.evidence import Trials
from streameval.feedback import codes as layout
from streameval.feedback.arrays import Cohorts, Floats, Mask, share
from streameval.feedback.projection import cell_weights
from streameval.feedback.sampled import review_scales
from streameval.feedback.strata import Regimes, Tilt

NEIGHBOURS = 5  # a small cohort's label rate is helped out by so many predictions of its neighbours
LEAST_RATE = 1e-9


class Labelling:
    """Labels by truth and predicted class, and each class's `rates` of being labelled by now.

    Labels of unequal weight are scaled to as many equal ones as would be as informative.
    """

    def __init__(self, cohorts: Cohorts, labels: Floats, rates: Floats, scopes: int) -> None:
        self.cohorts = cohorts
        self._labels = labels[:, :, :scopes]
        self._predictions = cohorts.predictions[:, :scopes]
        self._rates = rates[:, :scopes].clip(min=LEAST_RATE)
        self._sizes: Floats | None = None
        """Under a draw: like the labels, the size of each among them."""

    @property
    def has_labels(self) -> bool:
        """Whether there is anything to judge. Under "sampled", each common class needs labels."""
        predictions = self._predictions[:, 0].sum(axis=-1)
        is_common = predictions > 0.01 * predictions.sum() * (len(predictions) > 2)
        labelled = self._labels[:, :, 0].sum(axis=(0, -1))
        return bool(is_common.any() and labelled[is_common].all())

    @classmethod
    def sampled(
        cls, cohorts: Cohorts, scopes: int, positive: int, choice: Tilt | Regimes | None
    ) -> "Labelling":
        """The labels of the first so many scopes. With slices, the whole is their weighted sum."""
        own = cohorts.of_scopes(range(scopes))
        labels, predictions = own.weighted.copy(), own.predictions
        typical_weight = _typical_weights(own, positive, choice)
        weight = typical_weight * np.ones_like(predictions)
        if cohorts.predictions.shape[1] > 1:
            scales, is_scarce = review_scales(cohorts)
            scales = np.where(is_scarce[..., None], scales[:, :1], scales)[:, 1:]
            labels[:, :, 0] = np.einsum("tksc,ksc->tkc", cohorts.weighted[:, :, 1:], scales)
            typical = np.einsum("ksc,ksc->kc", cohorts.predictions[:, 1:], scales)
            weight[:, 0] *= share(_smoothed(typical), _smoothed(predictions[:, 0]), 1).clip(min=1)
        if isinstance(choice, Tilt):
            labels[:, :, 0] *= np.where(choice.applies, choice.cells, 1)[..., None]
            thinning = np.where(choice.applies, choice.weights[positive], 1).clip(min=1)
            weight[:, 0] *= thinning[:, None]
        elif choice:
            labels[..., choice.is_biased] = 0
        labels /= weight
        labelled = labels.sum(axis=0)
        nearby = share(_smoothed(labelled), _smoothed(predictions), 1)
        rates = (labelled + NEIGHBOURS * nearby) / (predictions + NEIGHBOURS)
        labelling = cls(cohorts, labels, rates, scopes)
        if cohorts.is_drawn:
            labelling._sizes = share(own.squared, own.weighted.round(3) * typical_weight, 1)
        return labelling

    def trials(self, figure: str, classes: Sequence[int], now: float) -> Trials:
        """A row for each class and scope, the scope changing faster."""
        watched = list(classes)
        hits = self._labels[watched, watched]
        misses, ratio, extra = getattr(self, f"_{figure}")(watched, hits)
        sizes = self._sizes_of_misses(figure, watched)
        rows = (np.broadcast_to(each, hits.shape) for each in (hits, misses, ratio, extra, sizes))
        hits, misses, ratio, extra, sizes = [each.reshape(-1, hits.shape[-1]) for each in rows]
        ages = now - self.cohorts.starts
        return Trials(hits, misses, ratio, extra, self.cohorts.lengths, ages, sizes=sizes)

    def _sizes_of_misses(self, figure: str, watched: list[int]) -> Floats | float:
        if self._sizes is None:
            return 1.0
        errors = self._labels * (1 - np.eye(self.cohorts.classes))[..., None, None]
        across = 1 if figure == "recall" else 0
        sizes = share((errors * self._sizes).sum(axis=across), errors.sum(axis=across), 1)
        return sizes[watched].clip(min=1e-6)

    def scales(self, index: int, trials: Trials, is_during: Mask) -> list[float]:
        """By scope: how many of a class's positives each of the thinned trials stands for."""
        rates = self._rates[index] * np.minimum(trials.ratio, 1)
        traffic = self._predictions.sum(axis=0) * is_during
        return list(share(traffic.sum(axis=-1), (traffic * rates).sum(axis=-1), 1).tolist())

    def _recall(self, watched: list[int], hits: Floats) -> tuple[Floats | float, ...]:
        """The misses, `ratio` and `extra` of `Trials`."""
        # A miss is labelled at the rate of the class that it was taken for.
        totals = self._predictions.sum(axis=-1) + 1
        mistaken = self._labels[watched].sum(axis=-1) + totals / totals.sum(axis=0)
        mistaken[range(len(watched)), watched] = 0
        mistaken /= mistaken.sum(axis=1, keepdims=True)
        miss_rates = np.einsum("tks,ksc->tsc", mistaken, self._rates)
        return self._labels[watched].sum(axis=1) - hits, miss_rates / self._rates[watched], 0.0

    def _precision(self, watched: list[int], hits: Floats) -> tuple[Floats | float, ...]:
        return self._labels[:, watched].sum(axis=0) - hits, 1.0, 0.0


def join_weights(cohorts: Cohorts) -> Floats:
    """By class and scope, how many ids a label stands for, where the join has kept a sample."""
    if not cohorts.has(layout.EXTRA_WEIGHT):
        return np.ones(cohorts.predictions.shape[:2])
    # The highest mean from any cohort on, as the sample may have begun only lately.
    squared, weighted = (
        each.sum(axis=0)[..., ::-1] for each in (cohorts.squared, cohorts.weighted)
    )
    means = share(squared.cumsum(axis=-1), weighted.cumsum(axis=-1) + 10)
    return np.asarray(means.max(axis=-1).clip(min=1))


def _typical_weights(cohorts: Cohorts, positive: int, choice: Tilt | Regimes | None) -> Floats:
    """By class, scope and cohort, the weight of a label that counts as one trial."""
    if not isinstance(choice, Regimes) or not choice.is_drawn.any():
        return join_weights(cohorts)[..., None]
    weights = _drawn_weights(cohorts.during(choice.is_drawn), positive)[..., None]
    if choice.is_drawn.all():
        return weights
    others = join_weights(cohorts.during(~choice.is_drawn))[..., None]
    return np.where(choice.is_drawn, weights, others)


def _drawn_weights(cohorts: Cohorts, positive: int) -> Floats:
    """By class and scope, the weight of the labels that matter: the misses, and all the flagged."""
    squared, weighted = (each.sum(axis=-1) for each in (cohorts.squared, cohorts.weighted))
    overall = share(squared.sum(axis=0), weighted.sum(axis=0), 1)
    weights = cell_weights(squared, weighted, overall)
    weights[positive, positive] = weights[:, positive].max(axis=0)
    return np.asarray(weights[positive].clip(min=1))


def _smoothed(values: Floats) -> Floats:
    positions = np.arange(values.shape[-1])
    return np.asarray(values @ 0.7 ** np.abs(positions - positions[:, None]))
