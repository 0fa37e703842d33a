"""Signs, when a model is wrapped, that the monitor will count something other than it decides."""

from collections.abc import Iterator
from contextlib import suppress
from math import isclose
from numbers import Real
from typing import Any

from streameval.inputs.classes import OUTLIER_ADVICE
from streameval.settings import Settings

MAX_NESTING = 8


def mismatches(model: Any, settings: Settings, gives_probabilities: bool) -> Iterator[str]:
    # These ask about attributes that the model may compute, and it need not be fitted yet.
    with suppress(Exception):
        if model.__sklearn_tags__().estimator_type == "outlier_detector" and (
            set(settings.classes) == {0, 1}
        ):
            yield OUTLIER_ADVICE
    with suppress(Exception):
        own = _own_threshold(_final_step(model), settings) if gives_probabilities else None
        if own is not None and not isclose(own, settings.threshold, rel_tol=1e-5):
            yield (
                f"the model decides at a threshold of {own:g}, but its probabilities will be "
                f"counted at the monitor's, {settings.threshold:g}; use Monitor(threshold={own:g})"
            )


def _final_step(model: Any) -> Any:
    """The estimator that decides, inside any pipelines and searches."""
    for _ in range(MAX_NESTING):
        if hasattr(model, "best_estimator_"):
            model = model.best_estimator_
        elif isinstance(getattr(model, "steps", None), list):
            model = model.steps[-1][1]
    return model


def _own_threshold(model: Any, settings: Settings) -> float | None:
    """The model's threshold, as a score of the monitor's positive class."""
    given = (getattr(model, name, None) for name in ("best_threshold_", "threshold_", "threshold"))
    threshold = next((float(each) for each in given if isinstance(each, Real)), None)
    if threshold is None or len(settings.classes) != 2:
        return None
    positive = getattr(model, "pos_label", None)
    if positive is None:
        positive = getattr(model, "classes_", [settings.positive])[-1]
    return threshold if positive == settings.positive else 1 - threshold
