"""The shapes of result that a wrapper reads, and what it says of those that it cannot."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import polars as pl
import pytest
from prometheus_client import CollectorRegistry
from scipy.special import expit, softmax

from tests.support import errors, exported, samples

SENTIMENT = {"classes": ("NEGATIVE", "POSITIVE"), "positive": "POSITIVE"}
NEGATIVE, POSITIVE = {"label": "NEGATIVE", "score": 0.9}, {"label": "POSITIVE", "score": 0.8}
RANKING = [NEGATIVE, {"label": "POSITIVE", "score": 0.1}]


def echo(result):
    return result


def predicted(registry):
    found = samples(registry, "predictions_total")
    return {each.labels["predicted"]: each.value for each in found if each.value}


class OnlyDLPack:
    def __init__(self, values):
        array = np.array(values)
        self.shape, self._array = array.shape, array

    def __iter__(self):
        raise AssertionError("read row by row")

    def __dlpack__(self, **options):
        return self._array.__dlpack__(**options)


@pytest.mark.parametrize(
    "result",
    [
        np.float32([[0.75], [0.25]]),
        np.float16([[0.25, 0.75], [0.75, 0.25]]),
        [[0.25, 0.75], [0.75, 0.25]],
        [[0.75], [0.25]],
        [np.array(0.75), np.array(0.25)],
        [{0: 0.25, 1: 0.75}, {1: 0.25, 0: 0.75}],
        [np.array([1, 0]), [{0: 0.25, 1: 0.75}, {0: 0.75, 1: 0.25}]],
        [np.array([1, 0]), np.array([[0.25, 0.75], [0.75, 0.25]])],
        pd.DataFrame({1: [0.75, 0.25], 0: [0.25, 0.75]}),
        pl.Series([0.75, 0.25]),
        OnlyDLPack([[0.25, 0.75], [0.75, 0.25]]),
    ],
)
@pytest.mark.parametrize("ids", [None, ["a", "b"]])
def test_scores_may_come_in_many_shapes(new_monitor, result, ids):
    monitor = new_monitor()
    assert monitor.wrap(echo, returns="score")(result, prediction_ids=ids) is result
    estimated = monitor.snapshot().estimated
    assert (estimated.n, estimated.tp, estimated.fn) == (2, 0.75, 0.25)


@pytest.mark.parametrize("returns", ["score", "logits"])
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize(("classes", "columns"), [(2, 1), (2, 2), (4, 4)])
def test_a_row_alone_counts_as_it_does_in_a_batch(new_monitor, returns, dtype, classes, columns):
    rng = np.random.default_rng(0)
    logits = rng.normal(0, 3, (60, columns)).astype(dtype)
    logits[:3, 0] = np.nan, 1000, -1000
    exact = logits.astype(float)
    probabilities = expit(exact) if columns == 1 else softmax(exact, axis=1)
    if returns == "score":
        probabilities = probabilities.astype(dtype)
    result, truth = logits if returns == "logits" else probabilities, rng.integers(classes, size=60)

    def run(record):
        registry = CollectorRegistry()
        monitor = new_monitor(classes=range(classes), positive=1, threshold=0.7, registry=registry)
        record(monitor, monitor.wrap(echo, returns=returns))
        monitor.record_labels(range(60), truth)
        return exported(registry)

    best = [None, *probabilities[1:].argmax(axis=1)] if classes > 2 else None
    scores = probabilities[:, min(1, columns - 1)]
    expected = run(lambda monitor, _: monitor.record_predictions(range(60), best, score=scores))
    assert run(lambda _, call: call(result, prediction_ids=range(60))) == expected
    for shape in ((1, columns), (columns,)):
        rows = list(enumerate(row.reshape(shape) for row in result))
        assert (
            run(lambda _, call, rows=rows: [call(r, prediction_id=i) for i, r in rows]) == expected
        )


@pytest.mark.parametrize(
    "result", [[0.75], [[0.75]], [[0.25, 0.75]], [{0: 0.25, 1: 0.75}], np.float16([[0.25, 0.75]])]
)
@pytest.mark.parametrize("ids", [[0], (0,), range(1), np.array([0]), pd.Series([0], index=[5])])
def test_one_row_may_come_in_many_shapes(new_monitor, result, ids):
    monitor = new_monitor()
    monitor.wrap(echo, returns="score")(result, prediction_ids=ids)
    monitor.record_label(0, 1)
    assert (monitor.snapshot().tp, monitor.snapshot().estimated.tp) == (1, 0.75)


@pytest.mark.parametrize(
    ("result", "classes", "scores"),
    [
        (NEGATIVE, {"NEGATIVE": 1}, 0.1),
        ([NEGATIVE], {"NEGATIVE": 1}, 0.1),
        ([NEGATIVE, POSITIVE], {"NEGATIVE": 1, "POSITIVE": 1}, 0.9),
        ([[NEGATIVE], [POSITIVE]], {"NEGATIVE": 1, "POSITIVE": 1}, 0.9),
        (RANKING, {"NEGATIVE": 1}, 0.1),
        ([RANKING, RANKING[::-1]], {"NEGATIVE": 2}, 0.2),
    ],
)
@pytest.mark.parametrize("returns", ["class", "score"])
def test_labels_with_confidences_give_a_class_and_a_score(
    new_monitor, registry, returns, result, classes, scores
):
    monitor = new_monitor(**SENTIMENT)
    monitor.wrap(echo, returns=returns)(result)
    estimated = monitor.snapshot().estimated
    assert (predicted(registry), estimated.tp + estimated.fn) == (classes, pytest.approx(scores))


@pytest.mark.parametrize(("returns", "decided"), [("class", "NEGATIVE"), ("score", "POSITIVE")])
def test_the_threshold_overrules_a_label_only_if_asked(new_monitor, registry, returns, decided):
    new_monitor(**SENTIMENT, threshold=0.1).wrap(echo, returns=returns)([NEGATIVE])
    assert predicted(registry) == {decided: 1}


def test_the_best_few_of_many_labels_give_only_a_class(new_monitor, registry):
    monitor = new_monitor(classes=["a", "b", "c"], positive="a")
    wrapped = monitor.wrap(lambda _: [{"label": "a", "score": 0.5}, {"label": "b", "score": 0.4}])
    wrapped("one text")
    wrapped(["two", "texts"])
    assert (predicted(registry), monitor.snapshot().estimated.n) == ({"a": 2, "b": 1}, 0)


def test_a_score_that_is_no_confidence_is_left_out(new_monitor, registry, caplog):
    monitor = new_monitor()
    monitor.wrap(echo)({"label": 0, "score": 0.1})
    assert (predicted(registry), monitor.snapshot().estimated.n) == ({"0": 1}, 0)
    assert "not the probability of its 'label'" in caplog.text


@pytest.mark.parametrize(
    "shape", [np.array, lambda rows: np.array(rows[:1]), lambda rows: dict(enumerate(rows[0]))]
)
def test_independent_sigmoids_count_with_one_warning(new_monitor, registry, caplog, shape):
    wrapped = new_monitor(classes=range(3)).wrap(echo, returns="score")
    wrapped(shape([[0.33, 0.34, 0.32]] * 2))
    assert not caplog.records
    for _ in range(3):
        wrapped(shape([[0.1, 0.9, 0.8], [0.05, 0.2, 0.1]]))
    assert (list(predicted(registry)), errors(registry)) == (["1"], {})
    assert [
        ("sums to 1.8" in text, "not one distribution" in text) for text in caplog.messages
    ] == [(True, True)]


@pytest.mark.parametrize(
    ("result", "returns", "kind", "argument"),
    [
        (np.array([[0.1, 0.9]]), "class", "numpy.ndarray", "returns='score'"),
        (np.array([[-2.0, 3.0]]), "class", "numpy.ndarray", "returns='logits'"),
        ([2.5, 0.1], "score", "list", "returns='logits'"),
        (SimpleNamespace(logits=np.ones(2)), "class", "types.SimpleNamespace", "returns='logits'"),
        (SimpleNamespace(risk=0.9), "score", "types.SimpleNamespace", "extract="),
        ({"risk": 0.9}, "score", "dict", "extract="),
        ((1, 0.9), "score", "tuple", "extract="),
        (np.ones((2, 2, 2)), "logits", "numpy.ndarray", "extract="),
    ],
)
def test_a_wrapper_that_records_nothing_says_so_once(
    new_monitor, registry, caplog, monkeypatch, result, returns, kind, argument
):
    monkeypatch.setattr("streameval.errors.QUIET_SECONDS", 0)
    wrapped = new_monitor().wrap(echo, returns=returns)
    assert all(wrapped(result) is result for _ in range(3))
    (message,) = caplog.messages
    assert "recorded nothing" in message
    assert argument in message.partition(f"type is {kind}.")[2]
    assert (predicted(registry), sum(errors(registry).values())) == ({}, 3)


def test_a_wrapper_that_has_recorded_reports_just_the_fault(new_monitor, caplog):
    wrapped = new_monitor().wrap(echo)
    wrapped(1)
    wrapped(2)
    assert "a wrapped prediction was not recorded: y_pred is 2" in caplog.text
