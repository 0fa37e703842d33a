"""Figures against known answers and against scikit-learn."""

import dataclasses
import math
import warnings
from xml.etree import ElementTree

import numpy as np
import pytest
from sklearn import metrics

import streameval as se
from tests.support import sample

nan = math.nan


def close(expected):
    return pytest.approx(expected, abs=5e-6, nan_ok=True)


@pytest.mark.parametrize(
    ("tp", "fn", "fp", "tn", "expected"),
    [
        pytest.param(515, 50, 12, 20_160, (0.99701, 0.97723, 0.91150, 0.94322), id="spam"),
        pytest.param(0, 10, 0, 990, (0.99, nan, 0, 0), id="fraud"),
        pytest.param(990, 10, 4000, 5000, (0.599, 0.19840, 0.99, 0.33055), id="advertising"),
        pytest.param(0, 0, 8, 25_228_792, (0.9999997, 0, nan, 0), id="smoke detector"),
        pytest.param(47, 3, 15, 35, (0.82, 0.75806, 0.94, 0.83929), id="cats and dogs"),
        pytest.param(0, 10, 0, 99_990, (0.9999, nan, 0, 0), id="rare cancer"),
    ],
)
def test_the_classic_scenarios(new_monitor, tp, fn, fp, tn, expected):
    monitor = new_monitor()
    counts = [tp, fn, fp, tn]
    truth, predicted = np.array([[1, 1, 0, 0], [1, 0, 1, 0]], bool)
    monitor.update_many(truth.repeat(counts), predicted.repeat(counts))
    for each in (monitor.snapshot(), se.Confusion(tp=tp, fp=fp, fn=fn, tn=tn)):
        assert (each.accuracy, each.precision, each.recall, each.f1) == close(expected)


def test_the_lessons_of_the_classic_scenarios(new_monitor):
    spam = se.Confusion(tp=515, fn=50, fp=12, tn=20_160)
    assert spam.baselines.majority_accuracy == close(0.97275)
    low, high = se.Confusion(fp=8, tn=25_228_792).interval("prevalence")
    assert (low, high) == (0, pytest.approx(1.523e-7, rel=1e-3))
    cancer = se.Confusion(fn=10, tn=99_990, costs=se.Costs(fn=1e6, fp=50))
    assert (cancer.cost, cancer.baselines.always_negative_cost) == (100, 100)
    assert cancer.baselines.always_positive_cost == close(49.995)
    adverts = new_monitor()
    counts = [990, 10, 4000, 5000]
    adverts.update_many(np.repeat([1, 1, 0, 0], counts), np.repeat([1, 0, 1, 0], counts))
    assert adverts.snapshot().for_class(0).f1 == close(0.71378)


@pytest.mark.parametrize("seed", range(25))
def test_every_figure_agrees_with_scikit_learn(new_monitor, seed):
    rng = np.random.default_rng(seed)
    classes = list(range(rng.integers(2, 6)))
    truth, predicted = rng.choice(classes, (2, rng.integers(8, 60)))
    monitor = new_monitor(classes=classes)
    monitor.update_many(truth, predicted)
    snapshot = monitor.snapshot()
    options = {"average": "binary" if len(classes) == 2 else "macro", "zero_division": 0}
    with warnings.catch_warnings(action="ignore"):
        expected = {
            "accuracy": metrics.accuracy_score(truth, predicted),
            "precision": metrics.precision_score(truth, predicted, **options),
            "recall": metrics.recall_score(truth, predicted, labels=np.unique(truth), **options),
            "f1": metrics.f1_score(truth, predicted, **options),
            "mcc": metrics.matthews_corrcoef(truth, predicted),
            "balanced_accuracy": metrics.balanced_accuracy_score(truth, predicted),
        }
    assert {name: getattr(snapshot, name) for name in expected} == pytest.approx(expected)
    assert snapshot.fbeta(2) == close(metrics.fbeta_score(truth, predicted, beta=2, **options))
    assert (snapshot.matrix == metrics.confusion_matrix(truth, predicted, labels=classes)).all()
    one_against_rest = metrics.multilabel_confusion_matrix(truth, predicted, labels=classes)
    assert (np.array([snapshot.for_class(c).matrix for c in classes]) == one_against_rest).all()


@pytest.mark.parametrize("confidence", [0.5, 0.95, 0.999])
@pytest.mark.parametrize(("tp", "fn"), [(0, 9), (9, 0), (47, 3), (1, 10**6)])
def test_intervals_agree_with_scipy(tp, fn, confidence):
    from scipy.stats import binomtest

    expected = binomtest(tp, tp + fn).proportion_ci(confidence, "wilson")
    assert se.Confusion(tp=tp, fn=fn).interval("recall", confidence) == pytest.approx(expected)


def test_undefined_is_nan_and_is_not_exported(new_monitor, registry):
    monitor = new_monitor(costs=se.Costs(fn=1), alarm=se.RecallDrop(0.9))
    empty = monitor.snapshot()
    names = "accuracy precision recall specificity f1 mcc balanced_accuracy cost roc_auc"
    assert all(math.isnan(getattr(empty, name)) for name in names.split())
    assert empty.interval("recall") == close((nan, nan))
    monitor.update_many([0] * 3, [0] * 3)
    snapshot = monitor.snapshot()
    assert (snapshot.tn, snapshot.accuracy, snapshot.alarm_open) == (3, 1, False)
    assert sample(registry, "recall") is None
    monitor.update(1, 0)
    assert (sample(registry, "recall"), sample(registry, "precision")) == (0, None)


def test_the_positive_class_may_be_any(new_monitor):
    fraud = new_monitor("fraud", classes=("ok", "fraud"), positive="fraud")
    fraud.update("fraud", "fraud")
    zero = new_monitor("zero", positive=0)
    zero.update_many([0, 0, 1], [0, 1, 1])
    assert (fraud.snapshot().recall, zero.snapshot().recall) == (1, 0.5)
    assert zero.snapshot().matrix.tolist() == [[1, 1], [0, 1]]


def test_a_collapsing_model_does_not_gain_macro_precision(new_monitor):
    monitor = new_monitor(classes=["a", "b", "c"])
    monitor.update_many(["a"] * 90 + ["b"] * 5 + ["c"] * 5, ["a"] * 100)
    assert monitor.snapshot().precision == close(0.3)


def test_a_class_that_is_only_predicted_has_no_recall_to_average(new_monitor):
    monitor = new_monitor(classes=(0, 1, 2))
    monitor.update_many([0, 0, 1, 1], [0, 2, 1, 1])
    assert monitor.snapshot().balanced_accuracy == 0.75


def test_figures_that_need_a_positive_class_point_to_for_class(new_monitor):
    monitor = new_monitor(classes=("a", "b", "c"))
    monitor.update_many(["a", "b"], ["a", "c"])
    snapshot = monitor.snapshot()
    assert snapshot.for_class("a").tn == 1
    for name in ("tp", "specificity", "prevalence", "roc_auc", "estimated"):
        with pytest.raises(ValueError, match="for_class"):
            getattr(snapshot, name)
    with pytest.raises(ValueError, match="for_class"):
        snapshot.interval("recall")


def test_costs_follow_truth_and_prediction(new_monitor):
    three = new_monitor("three", classes=["a", "b", "c"], costs={("a", "b"): 4, ("c", "c"): -1})
    three.update_many(["a", "b", "c", "c"], ["b", "a", "c", "c"])
    assert (three.snapshot().total_cost, three.snapshot().cost) == (2, 0.5)
    two = new_monitor("two", costs={(1, 0): 7, (0, 1): 1})
    two.update_many([1, 0, 0], [0, 1, 1])
    assert two.snapshot().total_cost == two.snapshot().for_class(0).total_cost == 9


def test_baselines_ignore_the_predictions(new_monitor):
    monitor = new_monitor(costs=se.Costs(fp=1, fn=10))
    monitor.update_many([1] * 2 + [0] * 8, [1] * 10)
    b = monitor.snapshot().baselines
    assert (b.majority_accuracy, b.random_accuracy) == (0.8, 0.5)
    assert (b.random_precision, b.random_recall, b.always_positive_f1) == (0.2, 0.5, 1 / 3)
    assert (b.always_positive_cost, b.always_negative_cost) == (0.8, 2)


def test_confusions_add_and_refuse_nonsense():
    assert se.Confusion(tp=1, fn=2) + se.Confusion(tp=np.int64(3)) == se.Confusion(tp=4, fn=2)
    with pytest.raises(ValueError, match="fp must be a whole number"):
        se.Confusion(fp=-1)
    with pytest.raises(ValueError, match="priced"):
        se.Confusion(costs=se.Costs(fp=1)) + se.Confusion(costs=se.Costs(fp=2))


def test_a_snapshot_never_changes(new_monitor):
    monitor = new_monitor()
    monitor.update(1, 1)
    snapshot = monitor.snapshot()
    monitor.update(1, 1)
    assert snapshot.n == 1
    assert type(snapshot.n) is type(snapshot.tp) is type(snapshot.abstentions) is int
    with pytest.raises(dataclasses.FrozenInstanceError):
        snapshot.n = 2
    with pytest.raises(ValueError, match="read-only"):
        snapshot.matrix[0, 0] = 2


def test_the_printout_names_both_axes_and_never_rounds_to_perfect(new_monitor):
    monitor = new_monitor()
    monitor.update_many(np.zeros(100_000, bool), np.arange(100_000) == 0)
    lines = [" ".join(line.split()) for line in str(monitor.snapshot()).splitlines()]
    assert lines[2:5] == ["predicted 0 predicted 1", "truth 0 99,999 1", "truth 1 0 0"]
    assert "accuracy 0.99999 baseline 1.0000 (the majority class)" in lines
    assert "recall undefined" in lines


def test_a_notebook_shows_tables_in_which_text_stays_text(new_monitor):
    monitor = new_monitor(classes=["<b>", "a&b"], positive="<b>")
    monitor.update_many(["<b>"] * 4, ["<b>", "<b>", "<b>", "a&b"])
    page = ElementTree.fromstring(monitor.snapshot()._repr_html_())
    rows = [[cell.text for cell in row] for row in page.iter("tr")]
    assert ["truth <b>", "3", "1"] in rows
    assert ["recall", "0.7500", "baseline 0.5000 (random)"] in rows
