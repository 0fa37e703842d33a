"""Curves, thresholds and estimates."""

import math

import numpy as np
import pytest
from sklearn import metrics
from sklearn.isotonic import IsotonicRegression

import streameval as se
from streameval.metrics.bins import EDGES
from tests.support import cells, sample


def calibrated(seed, size, a=2, b=3):
    rng = np.random.default_rng(seed)
    scores = rng.beta(a, b, size)
    return (rng.random(size) < scores).astype(int), scores


def recount(truth, scores, threshold):
    tn, fp, fn, tp = np.bincount(2 * truth + (scores >= threshold), minlength=4)
    return tp, fp, fn, tn


@pytest.mark.parametrize("threshold", [0.5, 0.12345])
def test_counts_are_exact_at_each_hundredth_and_the_threshold(new_monitor, any_store, threshold):
    truth, scores = calibrated(0, 3000)
    exact = np.r_[np.arange(101) / 100, threshold]
    scores[-306:] = np.r_[exact, np.nextafter(exact, 0), np.nextafter(exact, 1)]
    monitor = new_monitor(threshold=threshold, windows=[1000, "1m"])
    monitor.update_many(truth, score=scores)
    for window, size in (("all", 3000), ("1m", 3000), (1000, 1000)):
        snapshot = monitor.snapshot(window)
        assert cells(snapshot.at_threshold(threshold)) == cells(snapshot)
        for each in exact:
            assert cells(snapshot.at_threshold(each)) == recount(
                truth[-size:], scores[-size:], each
            )


def test_every_score_lands_in_its_own_bin(new_monitor):
    edges, small = np.array(EDGES), 10 ** np.random.default_rng(0).uniform(-25, 0, 20_000)
    scores = np.r_[edges, np.nextafter(edges, 0), np.nextafter(edges, 1), small, 1 - small, -0.0]
    monitor = new_monitor()
    monitor.update_many(np.ones(len(scores)), score=scores)
    snapshot = monitor.snapshot()
    assert [snapshot.at_threshold(edge).tp for edge in edges] == [
        np.count_nonzero(scores >= edge) for edge in edges
    ]


def test_between_edges_the_nearest_edge_answers(new_monitor):
    monitor = new_monitor()
    monitor.update_many([1, 1], score=[0.3, 0.305])
    counts = [monitor.snapshot().at_threshold(each).tp for each in (0.1 * 3, 0.304, 0.306)]
    assert counts == [2, 2, 0]


@pytest.mark.parametrize(("a", "b"), [(2, 3), (0.3, 200), (0.1, 0.1), (200, 0.3)])
def test_auc_is_within_a_thousandth_of_scikit_learn(new_monitor, a, b):
    truth, scores = calibrated(1, 40_000, a, b)
    monitor = new_monitor()
    monitor.update_many(truth, score=scores)
    expected = metrics.roc_auc_score(truth, scores)
    assert monitor.snapshot().roc_auc == pytest.approx(expected, abs=0.001)


@pytest.mark.parametrize(
    ("truth", "scores", "auc"),
    [
        ([0, 0, 1, 1], [0.01, 0.02, 0.03, 0.04], 1),
        ([0, 0, 1, 1], [0.00001, 0.00002, 0.00003, 0.00004], 1),
        ([0, 1], [0.5, 0.5], 0.5),
        ([1, 1], [0.2, 0.9], math.nan),
    ],
)
def test_auc_on_known_cases(new_monitor, truth, scores, auc):
    monitor = new_monitor()
    monitor.update_many(truth, score=scores)
    assert monitor.snapshot().roc_auc == pytest.approx(auc, nan_ok=True)


def test_curves_agree_with_scikit_learn_on_rounded_scores(new_monitor):
    truth, scores = calibrated(2, 2000)
    scores = scores.round(2)
    monitor = new_monitor()
    monitor.update_many(truth, score=scores)
    expected = metrics.roc_curve(truth, scores, drop_intermediate=False)
    np.testing.assert_allclose(monitor.snapshot().roc_curve(), expected)
    precision, recall, thresholds = metrics.precision_recall_curve(truth, scores)
    expected = precision[-2::-1], recall[-2::-1], thresholds[::-1]
    np.testing.assert_allclose(monitor.snapshot().pr_curve(), expected)


def test_the_best_threshold_beats_every_hundredth(new_monitor):
    truth, scores = calibrated(3, 5000)
    priced, unpriced = new_monitor("priced", costs=se.Costs(fp=1, fn=4)), new_monitor("unpriced")
    assert math.isnan(priced.snapshot().best_threshold())
    for monitor, merit in ((priced, lambda c: -c.cost), (unpriced, lambda c: c.f1)):
        monitor.update_many(truth, score=scores)
        snapshot = monitor.snapshot()
        best = snapshot.at_threshold(snapshot.best_threshold())
        assert merit(best) >= max(merit(snapshot.at_threshold(i / 100)) for i in range(101))
    assert priced.snapshot().best_threshold() == pytest.approx(0.2, abs=0.04)


def test_a_late_label_finds_its_score(new_monitor, any_store, registry):
    monitor = new_monitor(windows=[2])
    monitor.record_predictions(["a", "b", "c"], score=[0.1, 0.3, 0.2])
    monitor.record_labels(["a", "b", "c"], [1, 1, 0])
    assert (monitor.snapshot().roc_auc, sample(registry, "roc_auc", window="last_2")) == (0.5, 1)


def test_the_estimate_needs_no_labels(new_monitor, any_store, registry, clock):
    monitor = new_monitor(windows=[4, "1m"], costs=se.Costs(fn=10))
    monitor.record_prediction("old", score=0.45)
    clock.advance(100)
    monitor.record_predictions(range(4), score=[0.9, 0.8, 0.2, 0.1])
    for window in (4, "1m"):
        estimate = monitor.snapshot(window).estimated
        assert cells(estimate) == (1.7, 0.3, 0.3, 1.7)
        assert (estimate.recall, estimate.cost) == (0.85, 0.75)
    assert monitor.snapshot().estimated.fn == 0.75
    assert sample(registry, "estimated_recall", window="last_4") == 0.85


@pytest.mark.parametrize(
    "fit",
    [se.Calibration.fit, lambda x, y: IsotonicRegression(out_of_bounds="clip").fit(x, y).predict],
)
def test_calibration_corrects_the_estimate(new_monitor, fit):
    (old_truth, old_chances), (truth, chances) = calibrated(4, 30_000), calibrated(5, 30_000)
    raw = new_monitor("raw")
    corrected = new_monitor("corrected", calibration=fit(old_chances**0.4, old_truth))
    for monitor in (raw, corrected):
        monitor.update_many(truth, score=chances**0.4)
    actual = raw.snapshot().precision
    assert abs(raw.snapshot().estimated.precision - actual) > 0.1
    assert corrected.snapshot().estimated.precision == pytest.approx(actual, abs=0.01)
    assert cells(corrected.snapshot()) == cells(raw.snapshot())


@pytest.mark.parametrize(
    ("scores", "truth", "message"),
    [
        ([0.1], [0, 1], "one label for each score"),
        ([0.1, 7], [0, 1], "7.0 at position 1"),
        ([0.1, 0.2], ["ok", "fraud"], "the positive class, 1"),
        ([0.1, 0.2], [None, 1], "missing labels"),
    ],
)
def test_calibration_refuses_a_bad_reference(scores, truth, message):
    with pytest.raises(ValueError, match=message):
        se.Calibration.fit(scores, truth)


def exact_calibration_error(truth, scores):
    tenths = np.minimum(scores * 10, 9).astype(int)
    return np.abs(np.bincount(tenths, scores - truth)).sum() / len(truth)


@pytest.mark.parametrize(("a", "b", "power"), [(2, 3, 1), (0.3, 0.7, 2), (0.05, 30, 1)])
def test_average_precision_and_calibration_error_are_close_to_exact(new_monitor, a, b, power):
    truth, scores = calibrated(0, 100_000, a, b)
    scores = scores**power
    monitor = new_monitor(threshold=0.123)
    monitor.update_many(truth, score=scores)
    snapshot = monitor.snapshot()
    exact = metrics.average_precision_score(truth, scores)
    assert snapshot.average_precision == pytest.approx(exact, abs=0.002)
    exact = exact_calibration_error(truth, scores)
    assert snapshot.calibration_error == pytest.approx(exact, abs=0.005)


def test_average_precision_is_exact_where_no_bin_is_shared(new_monitor):
    truth, scores, monitor = [0, 1, 0, 1, 1, 0], [0.9, 0.8, 0.7, 0.6, 0.3, 0.1], new_monitor()
    assert math.isnan(monitor.snapshot().average_precision)
    assert math.isnan(monitor.snapshot().calibration_error)
    monitor.update_many(truth, score=scores)
    exact = metrics.average_precision_score(truth, scores)
    assert monitor.snapshot().average_precision == pytest.approx(exact)


def test_confidence_in_the_predicted_class_is_remarked_on(new_monitor):
    monitor = new_monitor()
    monitor.update_many([1, 1, 0, 0], [1, 1, 0, 0], score=[0.8, 0.7, 0.9, 0.95])
    assert "The scores contradict the predictions" in str(monitor.snapshot())
    truth, scores = calibrated(0, 2000)
    monitor = new_monitor()
    monitor.update_many(truth, scores >= 0.5, score=np.maximum(scores, 1 - scores))
    assert "The scores contradict the predictions" in str(monitor.snapshot())


@pytest.mark.parametrize("threshold", [0.1, 0.456, 0.9])
def test_predictions_from_any_threshold_draw_no_remark(new_monitor, threshold):
    truth, scores = calibrated(0, 2000)
    monitor = new_monitor()
    monitor.update_many(truth, scores >= threshold, score=scores)
    assert monitor.snapshot().notes == ()


def test_scores_that_share_a_bin_are_remarked_on(new_monitor):
    monitor = new_monitor()
    monitor.update_many([0, 0, 1, 1], score=[0.501, 0.502, 0.507, 0.508])
    (note,) = monitor.snapshot().notes
    assert "bins cannot resolve" in note
    assert "from 0.00 to 1.00" in note
