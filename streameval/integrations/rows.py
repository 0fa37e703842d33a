"""What one row of a predictor's result says: a class, a score or both.

This is on the path of every request, so it is compiled, and avoids NumPy's cost for each call.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from math import exp
from typing import Any

import numpy as np

from streameval.inputs.scores import Scorer
from streameval.settings import Settings
from streameval.values import as_array, shown

SUM_TOLERANCE = 0.05  # wide enough for bfloat16, and for probabilities rounded for display
SCALARS = frozenset({bool, int, float, str, np.bool_, np.int64, np.float32, np.float64, np.str_})
ARRAY, FLOAT32, FLOAT64 = np.ndarray, np.dtype(np.float32), np.dtype(np.float64)

Row = tuple[Any, Any]
"""One prediction's `y_pred` and `score`. Either may be None."""


class RowReader:
    """Reads for one function or method.

    `returns` is as for `wrap`, or "probabilities" for the likes of `predict_proba`. `model` may
    have `classes_`, which then names the columns. `warn` takes a topic and a message.
    """

    def __init__(
        self,
        settings: Settings,
        scorer: Scorer,
        model: Any,
        returns: str,
        warn: Callable[[str, str], None],
    ) -> None:
        self.settings = settings
        self.scorer = scorer
        self.model = model
        self.warn = warn
        self.positive = settings.positive
        self.is_binary = len(settings.classes) == 2
        self.gives_classes = returns == "class"
        self.gives_logits = returns == "logits"
        self.is_predict_proba = returns == "probabilities"
        self.last_classes: tuple[Any, list[Hashable]] = None, []
        self.layout: tuple[list[Hashable], int | None] = [], None

    def read(self, result: Any) -> Row | None:
        """The row, if the result is one of the commonest kinds that hold only one."""
        kind: Any = type(result)
        if kind is ARRAY:
            shape = result.shape
            if len(shape) not in (1, 2) or shape[0] != 1:
                return None
            if len(shape) == 1:
                result = result[0]
            elif shape[1] == 1 and not self.is_predict_proba:
                result = result[0, 0]
            else:
                dtype = result.dtype
                if self.gives_classes or not (dtype is FLOAT64 or dtype is FLOAT32):
                    return None
                return self._distribution(result.tolist()[0], dtype is FLOAT32)
        elif kind is list and len(result) == 1:
            result = result[0]
            if type(result) is list and len(result) > 1 and type(result[0]) is float:
                return None if self.gives_classes else self._distribution(result, False)
        elif kind is not dict and kind not in SCALARS and hasattr(kind, "detach"):
            return self.read(as_array(result)) if result.shape[:1] == (1,) else None
        if type(result) is dict:
            if not is_label(result):
                return self.mapping(result)
            return self.ranking([result]) if type(result["label"]) in SCALARS else None
        return self._scalar(result) if type(result) in SCALARS else None

    def _scalar(self, value: Any) -> Row:
        if self.gives_classes:
            return value, None
        if self.is_class(value):
            return value, None
        if self.gives_logits:
            return None, 1 / (1 + exp(min(-self.sign() * float(value), 700)))
        return None, value

    def is_class(self, value: Any) -> bool:
        """Whether a class came in place of a number, as when one wrapper has several methods."""
        if self.is_predict_proba:
            return isinstance(value, (str, int, np.integer, np.bool_))
        is_classifier = self.gives_logits and hasattr(self.model, "classes_")
        return is_classifier and value in self.settings.classes

    def sign(self) -> int:
        """A model with `classes_` gives the logit of its second, which may be the negative."""
        if not hasattr(self.model, "classes_"):
            return 1
        return -1 if self.positive_column(self.model_classes(None)) == 0 else 1

    def _distribution(self, values: list[float], is_float32: bool) -> Row | None:
        classes = self.model_classes(None)
        if len(values) != len(classes):
            return None
        position = self.positive_column(classes)
        if self.gives_logits:
            values = _softmax(values)
        best, top, total = 0, values[0], 0.0
        for column in range(len(values)):
            value = values[column]
            total += value
            if value > top:
                best, top = column, value
        self.check_sum(total)
        if position is None:
            score = None if self.positive is None else 0.0
        elif is_float32 and not self.gives_logits:
            score = self.scorer.from_float32(values[position])
        else:
            score = values[position]
        return None if self.is_binary or total != total else classes[best], score

    def model_classes(self, result: Any) -> list[Hashable]:
        """The class of each column. Read each time, as the model may have been fitted again."""
        classes: Any = getattr(self.model, "classes_", None)
        if classes is None:
            has_columns = result is not None and hasattr(result, "columns")
            classes = result.columns if has_columns else self.settings.classes
        if isinstance(classes, (list, tuple)):
            return list(classes)
        array, listed = self.last_classes
        if classes is not array:
            listed = (classes if type(classes) is ARRAY else as_array(classes)).tolist()
            self.last_classes = classes, listed
        return listed

    def positive_column(self, classes: list[Hashable]) -> int | None:
        checked, position = self.layout
        if classes is not checked and classes != checked:
            _check_classes(classes, self.settings)
            position = classes.index(self.positive) if self.positive in classes else None
            self.layout = classes, position
        return position

    def check_sum(self, total: float) -> None:
        if abs(total - 1) > SUM_TOLERANCE:
            self.warn(
                "sum",
                f"a row of scores sums to {total:.3g}, so they are not one distribution over the "
                "classes. For independent sigmoids, wrap with an se.MultiLabel; for "
                "logits, pass returns='logits' to wrap",
            )

    def mapping(self, by_class: Mapping[Hashable, float]) -> Row:
        """A number for each class, as river and ONNX Runtime give."""
        if not by_class:
            return None, None
        self.positive_column(list(by_class))
        if self.gives_logits:
            by_class = dict(zip(by_class, _softmax(list(by_class.values())), strict=True))
        self.check_sum(sum(by_class.values()))
        return _likeliest(by_class, self.settings)

    def ranking(self, labels: Sequence[Mapping[str, Any]]) -> Row:
        """The likeliest classes or all of them, as a Transformers pipeline gives for one input."""
        by_class = {each["label"]: each["score"] for each in labels}
        if len(by_class) < len(labels):
            raise ValueError(f"expected one prediction, but the result has {len(labels)}")
        _check_classes(list(by_class), self.settings)
        best = max(by_class, key=by_class.__getitem__)
        if len(by_class) == len(self.settings.classes):
            score = self.mapping(by_class)[1]
        elif not self.is_binary or self.gives_logits:
            return best, None  # to score only the rows that rank the positive would bend the curves
        elif best == self.positive:
            score = by_class[best]
        elif by_class[best] >= 0.5:
            score = round(1 - by_class[best], 15)  # so that 0.9 leaves 0.1, and not just under
        else:
            self.warn(
                "confidence",
                "a result's 'score' is under 0.5, so it is not the probability of its 'label', and "
                "was left out. If it is that of the positive class, pass returns='score' and "
                "extract= to wrap",
            )
            return best, None
        return None if self.is_binary and not self.gives_classes else best, score


def is_label(value: Any) -> bool:
    return isinstance(value, (dict, Mapping)) and "label" in value and "score" in value


def read_distribution(probabilities: Mapping[Hashable, float], settings: Settings) -> Row:
    """Read river's probabilities by class. An untrained model has none."""
    if not probabilities:
        return None, None
    _check_classes(list(probabilities), settings)
    return _likeliest(probabilities, settings)


def _likeliest(by_class: Mapping[Hashable, float], settings: Settings) -> Row:
    """With two classes, the monitor's threshold is left to choose."""
    y_pred = max(by_class, key=by_class.__getitem__) if len(settings.classes) > 2 else None
    return y_pred, None if settings.positive is None else by_class.get(settings.positive, 0.0)


def _check_classes(classes: Sequence[Hashable], settings: Settings) -> None:
    if not set(classes) <= set(settings.classes):
        raise ValueError(
            f"the model's classes are {shown(classes)}, "
            f"but the monitor's are {shown(settings.classes)}; declare them with classes= and "
            "positive="
        )


def _softmax(logits: list[float]) -> list[float]:
    top = max(logits)
    weights = [exp(each - top) for each in logits]
    total = sum(weights)
    return [each / total for each in weights]
