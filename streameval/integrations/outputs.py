"""Reads a predictor's result into a recording call."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from streameval.integrations.target import Target
from streameval.settings import Settings
from streameval.values import is_single, shown

ROUNDING = 1e-6  # by which a model's arithmetic may push a probability past 0 or 1

Tags = tuple[Any, Any, Any]
"""A wrapped call's `prediction_id`, `prediction_ids` and `prediction_by`."""


class Outputs:
    """One method for each shape of result. Each takes the result and the call's tags."""

    def __init__(self, target: Target, predictor: Any, returns_score: bool) -> None:
        self._target = target
        self._record_prediction = target.recorder.record_prediction
        self._predictor = predictor
        self._returns_score = returns_score
        self._settings = target.settings

    def any_shape(self, result: Any, tags: Tags) -> None:
        """A function's result: one prediction, or a list or an array of them."""
        prediction_id, prediction_ids, by = tags
        if prediction_ids is not None or type(result) is list or getattr(result, "ndim", 0) > 0:
            self.many(result, tags)
        elif by is not None or prediction_id is None or isinstance(result, dict):
            self.one(result, tags)
        elif self._returns_score:  # the commonest calls skip two layers
            self._record_prediction(prediction_id, score=result)
        else:
            self._record_prediction(prediction_id, result)

    def one(self, result: Any, tags: Tags) -> None:
        if self._returns_score and isinstance(result, dict):
            self.one_distribution(result, tags)
        elif tags[1] is not None:
            self.many([result], tags)
        elif self._returns_score:
            self._target.predict_one(tags[0], None, result, tags[2])
        else:
            self._target.predict_one(tags[0], result, None, tags[2])

    def many(self, result: Any, tags: Tags) -> None:
        if isinstance(result, Iterator):
            raise TypeError("the result is an iterator, and reading it would use it up")
        if not self._returns_score:
            self._target.predict_many(_ids(tags), result, None, tags[2])
        elif np.shape(result)[1:] > (1,):
            self.distributions(result, tags)
        else:
            self._target.predict_many(_ids(tags), None, result, tags[2])

    def one_distribution(self, result: Mapping[Hashable, float], tags: Tags) -> None:
        y_pred, score = read_distribution(result, self._settings)
        if tags[1] is None:
            self._target.predict_one(tags[0], y_pred, score, tags[2])
        else:
            self._target.predict_many(_ids(tags), [y_pred], [score], tags[2])

    def distributions(self, result: Any, tags: Tags) -> None:
        """A row of probabilities for each prediction, in the order of the model's classes."""
        classes = self._column_classes(result)
        table = np.asarray(result, dtype=np.float64)
        if table.ndim != 2 or table.shape[1] != len(classes):
            raise ValueError(
                f"expected a column of probabilities for each of {shown(classes)}, "
                f"but the result has shape {table.shape}"
            )
        _check_classes(classes, self._settings)
        y_pred = scores = None
        if (positive := self._settings.positive) is not None:
            known = positive in classes
            scores = _tidied(table[:, classes.index(positive)]) if known else np.zeros(len(table))
        if len(self._settings.classes) > 2:
            best, missing = table.argmax(axis=1).tolist(), np.isnan(table.sum(axis=1)).tolist()
            y_pred = [None if gap else classes[i] for i, gap in zip(best, missing, strict=True)]
        self._target.predict_many(_ids(tags), y_pred, scores, tags[2])

    def _column_classes(self, result: Any) -> list[Hashable]:
        if (classes := getattr(self._predictor, "classes_", None)) is None:
            owner = getattr(self._predictor, "__self__", None)  # of a bound `predict_proba`
            classes = getattr(owner, "classes_", getattr(result, "columns", None))
        return list(self._settings.classes if classes is None else np.asarray(classes).tolist())


def read_distribution(
    probabilities: Mapping[Hashable, float], settings: Settings
) -> tuple[Hashable, float | None]:
    """The `y_pred` and `score` in river's probabilities by class. An untrained model has none."""
    y_pred = score = None
    if probabilities:
        _check_classes(list(probabilities), settings)
        if settings.positive is not None:
            score = probabilities.get(settings.positive, 0.0)
            score = score if 0 <= score <= 1 else float(_tidied(score))
        if len(settings.classes) > 2:
            y_pred = max(probabilities, key=probabilities.__getitem__)
    return y_pred, score


def _check_classes(classes: Sequence[Hashable], settings: Settings) -> None:
    if not set(classes) <= set(settings.classes):
        raise ValueError(
            f"the model's classes are {shown(classes)}, "
            f"but the monitor's are {shown(settings.classes)}; declare them with classes= and "
            "positive="
        )


def _ids(tags: Tags) -> Any:
    if tags[0] is None:
        return tags[1]
    if tags[1] is not None:
        raise TypeError("pass prediction_id or prediction_ids, not both")
    if not is_single(tags[0]):
        raise TypeError("prediction_id takes one id; for several rows, use prediction_ids=")
    return [tags[0]]


def _tidied(probabilities: Any) -> Any:
    clipped = np.clip(probabilities, 0, 1)
    return np.where(np.abs(clipped - probabilities) <= ROUNDING, clipped, probabilities)
