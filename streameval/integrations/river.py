"""A monitor as a river metric. Importing river takes a second, so this is imported on demand."""

from collections.abc import Callable, Mapping
from typing import Any

from river import base, metrics

from streameval.integrations.rows import read_distribution
from streameval.metrics.snapshot import Snapshot
from streameval.settings import Settings

FIGURES = (
    *("accuracy", "precision", "recall", "specificity", "f1"),
    *("balanced_accuracy", "mcc", "cost", "roc_auc"),
)


class MonitorMetric(metrics.base.ClassificationMetric):
    """Feeds a monitor, and reports one figure of one of its windows."""

    def __init__(
        self,
        figure: str,
        settings: Settings,
        record: Callable[..., None] | None,
        read: Callable[[], Snapshot],
    ) -> None:
        if figure not in FIGURES:
            raise ValueError(f"no figure {figure!r}; choose from {', '.join(FIGURES)}")
        self.figure, self.settings, self.record, self.read = figure, settings, record, read
        self.get()  # so that an unknown window, or a figure that needs a positive, fails now

    def update(self, y_true: Any, y_pred: Any, w: float = 1.0) -> None:
        if w != 1:
            raise ValueError(f"a monitor counts whole outcomes, so the weight must be 1, not {w}")
        if self.record is None:
            return
        if isinstance(y_pred, Mapping):
            y_pred, score = read_distribution(y_pred, self.settings)
            self.record(y_true, y_pred, score=score)
        else:
            self.record(y_true, y_pred)

    def revert(self, y_true: Any, y_pred: Any, w: float = 1.0) -> None:
        raise TypeError("a monitor cannot revert an outcome; use windows= in place of Rolling")

    def get(self) -> float:
        return float(getattr(self.read(), self.figure))

    def works_with(self, model: Any) -> bool:
        return isinstance(model, base.Classifier)

    @property
    def bigger_is_better(self) -> bool:
        return self.figure != "cost"

    @property
    def requires_labels(self) -> bool:
        return self.figure != "roc_auc"

    @property
    def works_with_weights(self) -> bool:
        return False

    def __repr__(self) -> str:
        return f"{self.figure}: {self.get():.4f}"
