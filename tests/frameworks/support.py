"""A way to import a framework, some data, and the counts that scikit-learn expects."""

import importlib
import os

import numpy as np
import pytest
from sklearn.datasets import make_classification
from sklearn.metrics import confusion_matrix

ROWS = 200


def require(name):
    """The module. Without it: a skip, or a failure in CI."""
    os.environ["HF_HUB_OFFLINE"] = "1"
    if os.environ.get("CI"):
        return importlib.import_module(name)
    return pytest.importorskip(name, reason=f"{name} is missing; install the frameworks extra")


def dataset(classes):
    """Noisy enough that a small model makes every kind of mistake."""
    features, truth = make_classification(
        ROWS, n_informative=4, n_classes=classes, flip_y=0.3, random_state=0
    )
    return features.astype(np.float32), truth


def assert_counts(monitor, call, inputs, truth, predicted):
    """Send half the inputs as a batch and the rest one by one, and compare with scikit-learn."""
    half = len(inputs) // 2
    call(inputs[:half], prediction_ids=range(half))
    for row in range(half, len(inputs)):
        call(inputs[row : row + 1], prediction_id=row)
    monitor.record_labels(range(len(inputs)), truth)
    expected = confusion_matrix(truth, predicted, labels=monitor.settings.classes)
    assert expected.sum(axis=0).all()
    assert monitor.snapshot().matrix.tolist() == expected.tolist()
