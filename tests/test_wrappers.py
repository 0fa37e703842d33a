"""Wrapped predictors, and the river metric."""

import asyncio
import copy
import functools
import inspect
import pickle

import numpy as np
import pandas as pd
import pytest
from river import datasets, evaluate, linear_model, metrics, naive_bayes, preprocessing, stream
from sklearn.datasets import load_iris, make_classification
from sklearn.ensemble import IsolationForest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import confusion_matrix, roc_auc_score
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler

from tests.support import cells, errors, sample, samples


@pytest.fixture(scope="module")
def fitted():
    features, truth = make_classification(300, random_state=0)
    features, truth = pd.DataFrame(features), np.array(["fraud", "ok"])[truth]
    pipeline = make_pipeline(StandardScaler(), LogisticRegression()).fit(features, truth)
    return pipeline, features, truth


@pytest.fixture
def fraud(new_monitor):
    return new_monitor(classes=("ok", "fraud"), positive="fraud")


def test_a_pipeline_predicts_as_before_and_is_counted_once(fraud, fitted):
    pipeline, features, truth = fitted
    result = fraud.wrap(pipeline).predict(features, prediction_ids=features.index)
    assert (result == pipeline.predict(features)).all()
    fraud.record_labels(features.index, truth)
    assert (
        fraud.snapshot().matrix == confusion_matrix(truth, result, labels=["ok", "fraud"])
    ).all()


@pytest.mark.parametrize("bound", [False, True])
def test_predict_proba_records_the_positive_column(fraud, fitted, bound):
    pipeline, features, truth = fitted
    predict = fraud.wrap(pipeline.predict_proba) if bound else fraud.wrap(pipeline).predict_proba
    scores = predict(features, prediction_ids=range(300))[:, 0]
    fraud.record_labels(range(300), truth)
    expected = roc_auc_score(truth == "fraud", scores)
    assert fraud.snapshot().roc_auc == pytest.approx(expected, abs=0.001)


def test_predict_proba_among_many_classes_records_the_likeliest(new_monitor):
    features, truth = load_iris(return_X_y=True)
    model = LogisticRegression(max_iter=500).fit(features, truth)
    monitor = new_monitor(classes=(2, 0, 1))
    monitor.wrap(model).predict_proba(features, prediction_ids=range(150))
    monitor.record_labels(range(150), truth)
    assert monitor.snapshot().accuracy == model.score(features, truth)


def test_a_wrapped_model_is_the_model_in_every_other_way(fraud, fitted, registry):
    pipeline, features, truth = fitted
    model = fraud.wrap(copy.deepcopy(pipeline))
    assert isinstance(model, Pipeline)
    assert (len(model), repr(model[0]), callable(model)) == (2, "StandardScaler()", False)
    assert model.score(features, truth) == pipeline.score(features, truth)
    assert not hasattr(model, "predict_one")
    model.verbose = True
    assert model.__wrapped__.verbose
    assert type(pickle.loads(pickle.dumps(model))) is Pipeline
    assert sample(registry, "predictions_total", predicted="ok") == 0
    copy.deepcopy(model).predict(features[:1], prediction_id="one row")
    assert sample(registry, "pending_predictions") == 1


def test_a_river_model_is_recorded_both_ways(new_monitor):
    monitor = new_monitor()
    model = monitor.wrap(naive_bayes.GaussianNB())
    assert model.predict_proba_one({"x": 1}, prediction_id=0) == {}
    for x in (0.0, 0.1, 0.9, 1.0):
        model.learn_one({"x": x}, x > 0.5)
    model.predict_one({"x": 1}, prediction_id=1)
    model.predict_proba_one({"x": 0}, prediction_id=2)
    monitor.record_labels([0, 1, 2], [1, 1, 1])
    assert (*cells(monitor.snapshot()), monitor.snapshot().abstentions) == (1, 0, 1, 0, 1)


def test_a_function_runs_once_with_its_own_arguments(new_monitor):
    monitor, calls, result = new_monitor(by=["version"]), [], np.int64(1)

    def predict(*args, **kwargs):
        """Its own words."""
        calls.append((args, kwargs))
        return result

    wrapped = monitor.wrap(predict)
    assert wrapped(1, self=2, prediction_id="a", prediction_by={"version": 2}) is result
    assert (calls, wrapped.__name__, wrapped.__doc__) == (
        [((1,), {"self": 2})],
        "predict",
        "Its own words.",
    )
    monitor.record_label("a", 1)
    assert monitor.slice(version=2).snapshot().tp == 1


class AsyncModel:
    async def __call__(self, score):
        return score

    predict = __call__


async def echo(score):
    return score


@pytest.mark.parametrize(
    "predictor", [echo, functools.partial(echo), lambda score: echo(score), AsyncModel()]
)
def test_an_async_predictor_is_recorded_when_it_finishes(new_monitor, predictor):
    monitor = new_monitor()
    wrapped = monitor.wrap(predictor, returns="score")
    assert asyncio.run(wrapped(0.9, prediction_id=1)) == 0.9
    monitor.record_label(1, 1)
    assert monitor.snapshot().tp == 1
    assert inspect.iscoroutinefunction(wrapped) == inspect.iscoroutinefunction(predictor)


@pytest.mark.parametrize(
    "result",
    [
        [0.9, 0.1],
        np.array([[0.9], [0.1]]),
        np.array([[0.1, 0.9], [0.9, 0.1]]),
        pd.Series([0.9, 0.1]),
    ],
)
def test_a_function_may_return_a_batch_of_scores(new_monitor, registry, result):
    monitor = new_monitor()
    monitor.wrap(lambda: result, returns="score")()
    assert monitor.snapshot().estimated.tp == 0.9
    assert sample(registry, "pending_predictions") == 0


def test_a_lazy_result_is_left_for_the_caller(new_monitor, registry):
    result = new_monitor().wrap(lambda: iter([1, 0]))(prediction_ids=[1, 2])
    assert (list(result), errors(registry)) == ([1, 0], {"wrapper_fault": 1})


def test_the_predictors_exception_passes_through(new_monitor, registry):
    with pytest.raises(ZeroDivisionError):
        new_monitor().wrap(lambda: 1 / 0)(prediction_id=1)
    assert (errors(registry), sample(registry, "pending_predictions")) == ({}, 0)


def test_a_monitoring_fault_is_counted_and_logged_once(new_monitor, registry, caplog):
    wrapped = new_monitor().wrap(lambda value: value)
    assert [wrapped("maybe") for _ in range(50)] == ["maybe"] * 50
    assert wrapped(1, prediction_id=1.5) == 1
    assert wrapped([1, 0], prediction_ids=[1]) == [1, 0]
    assert errors(registry) == {"invalid_event": 52}
    assert len(caplog.records) == 1
    assert "y_pred is 'maybe'" in caplog.text


def test_a_model_with_other_classes_is_a_fault(new_monitor, fitted, registry, caplog):
    pipeline, features, _ = fitted
    assert new_monitor().wrap(pipeline).predict_proba(features).shape == (300, 2)
    assert errors(registry) == {"wrapper_fault": 1}
    assert "the model's classes are ['fraud', 'ok']" in caplog.text


def test_what_cannot_predict_is_refused(new_monitor):
    with pytest.raises(TypeError, match="cannot wrap 5"):
        new_monitor().wrap(5)
    with pytest.raises(ValueError, match="returns must be"):
        new_monitor("other").wrap(abs, returns="proba")


@pytest.mark.parametrize(
    ("options", "message"),
    [({"extract": "scores"}, "extract must be"), ({"methods": ["run"]}, "'run'.*no such method")],
)
def test_bad_options_are_refused(new_monitor, options, message):
    with pytest.raises(ValueError, match=message):
        new_monitor().wrap(LogisticRegression(), **options)


class Session:
    def run(self, score):
        return {"outputs": {"risk": score}}

    def warm_up(self, times=1):
        """Its own words."""
        return self


def test_extract_and_methods_reach_any_predictor(new_monitor):
    monitor = new_monitor()
    options = {"returns": "score", "extract": lambda result: result["outputs"]["risk"]}
    session = monitor.wrap(Session(), methods=["run"], **options)
    assert session.run(0.9, prediction_id=1) == {"outputs": {"risk": 0.9}}
    copy.copy(session).run([0.2, 0.7], prediction_ids=[2, 3])
    monitor.record_labels([1, 2, 3], [1, 1, 0])
    assert cells(monitor.snapshot()) == (1, 1, 1, 0)


def test_a_fault_in_extract_never_reaches_the_caller(new_monitor, registry):
    assert new_monitor().wrap(lambda: 1, extract=lambda result: result["class"])() == 1
    assert errors(registry) == {"wrapper_fault": 1}


def test_a_method_that_returns_its_model_keeps_the_wrapper(fraud, fitted):
    session = fraud.wrap(Session(), methods=["run"])
    assert session.warm_up(times=2) is session
    assert session.warm_up.__doc__ == "Its own words."
    assert list(inspect.signature(session.warm_up).parameters) == ["times"]
    model = fraud.wrap(LogisticRegression())
    assert model.set_params(C=2) is model
    assert model.fit(*fitted[1:]) is model.__wrapped__


def test_other_methods_still_pass_for_the_models_own(fraud, fitted, caplog):
    pipeline, features, truth = fitted
    model = fraud.wrap(pipeline)
    assert inspect.ismethod(model.score)
    assert model.score.__self__ is pipeline
    assert len({model.score, model.score, pipeline.score}) == 1
    assert pickle.loads(pickle.dumps(model.score))(features, truth) == model.score(features, truth)
    assert not caplog.records


def test_a_model_that_is_fitted_again_is_read_by_its_new_classes(new_monitor):
    monitor = new_monitor(classes=(0, 1, 2))
    model = monitor.wrap(LogisticRegression())
    for classes in ([0, 1], [1, 2]):
        model.fit([[0], [9]], classes)
        model.predict_proba([[9]], prediction_id=classes[1])
    monitor.record_labels([1, 2], [1, 2])
    assert monitor.snapshot().matrix.diagonal().tolist() == [0, 1, 1]


@pytest.mark.parametrize("rows", [1, 300])
@pytest.mark.parametrize("method", ["decision_function", "predict", "predict_proba"])
def test_logits_leave_a_models_other_methods_their_meaning(fraud, fitted, method, rows):
    """The logit is that of "ok", the second class, which is not the positive one."""
    pipeline, features, _ = fitted
    model = fraud.wrap(pipeline, returns="logits", methods=["decision_function"])
    getattr(model, method)(features[:rows], prediction_ids=range(rows))
    fraud.record_labels(range(rows), pipeline.predict(features[:rows]))
    assert (fraud.snapshot().n, fraud.snapshot().accuracy) == (rows, 1)


def test_amounts_come_with_a_wrapped_call(new_monitor, registry):
    monitor = new_monitor()
    echoed = monitor.wrap(lambda result: result)
    echoed(1, prediction_id=0, prediction_amount=1.5)
    echoed([1], prediction_ids=[1], prediction_amounts=[10])
    echoed([1], prediction_ids=[2], prediction_amounts=pd.Series([100], index=[7]))
    echoed([1, 0], prediction_ids=[3, 4], prediction_amounts=np.array([1000, 7]))
    echoed([0, 0], prediction_ids=[5, 6], prediction_amount=20)
    echoed(1, prediction_id=7, prediction_amount=1, prediction_amounts=[1])
    monitor.record_labels(range(8), [1] * 8)
    assert cells(monitor.snapshot().by_amount) == (1111.5, 0, 47, 0)
    assert errors(registry) == {"wrapper_fault": 1}


def test_one_row_may_have_columns_for_its_tags(new_monitor, registry):
    monitor = new_monitor(by=["region"])
    wrapped, frame = monitor.wrap(lambda: np.array([1])), pd.DataFrame({"region": ["eu"]})
    wrapped(prediction_ids=frame.index, prediction_by=frame)
    wrapped(prediction_id=1, prediction_by={"region": ["eu"]})
    wrapped(prediction_ids=[2], prediction_by={"region": "eu"})
    wrapped(prediction_ids=[None], prediction_by={"region": "eu"})
    monitor.record_labels(range(3), [1] * 3)
    assert {key: each.tp for key, each in monitor.slices().items()} == {("eu",): 3}
    assert errors(registry) == {"invalid_event": 1}


def test_pickling_warns_that_the_wrapper_is_left_behind(fraud, fitted, caplog):
    model = fraud.wrap(fitted[0])
    copy.deepcopy(model)
    assert not caplog.records
    pickle.dumps(model)
    assert "wrap it after loading" in caplog.text


@pytest.mark.parametrize(
    ("threshold", "positive", "advice"),
    [(0.5, "ok", 0.2), (0.2, "ok", None), (0.2, "fraud", 0.8), (0.8, "fraud", None)],
)
def test_a_models_own_threshold_is_compared_with_the_monitors(
    new_monitor, fitted, caplog, threshold, positive, advice
):
    model = make_pipeline(FixedThresholdClassifier(LogisticRegression(), threshold=0.2))
    monitor = new_monitor(classes=("ok", "fraud"), positive=positive, threshold=threshold)
    monitor.wrap(model.fit(*fitted[1:]).predict)
    assert not caplog.records
    monitor.wrap(model)
    assert f"Monitor(threshold={advice})" in caplog.text if advice else not caplog.records


def test_a_tuned_threshold_is_found_too(new_monitor, caplog):
    data = make_classification(100, random_state=0)
    model = TunedThresholdClassifierCV(LogisticRegression(), cv=2).fit(*data)
    new_monitor(threshold=0.99).wrap(model.predict_proba)
    assert f"threshold={model.best_threshold_:g}" in caplog.text


def test_an_outlier_detector_needs_its_own_classes(new_monitor, caplog):
    detector = IsolationForest(n_estimators=5, random_state=0).fit([[0]] * 20 + [[9]])
    monitor = new_monitor(classes=(1, -1), positive=-1)
    monitor.wrap(detector).predict([[9]], prediction_id=1)
    monitor.record_label(1, -1)
    assert (monitor.snapshot().tp, caplog.text) == (1, "")
    new_monitor("other").wrap(detector)
    assert "1 means inlier" in caplog.text


def test_the_river_metric_agrees_with_rivers_own(new_monitor):
    monitor = new_monitor(windows=[100])
    ours = monitor.as_river_metric("recall") + monitor.as_river_metric("f1", 100, record=False)
    theirs = metrics.Recall()
    for metric in (ours, theirs):
        model = preprocessing.StandardScaler() | linear_model.LogisticRegression()
        evaluate.progressive_val_score(datasets.Phishing(), model, metric)
    assert ours.get() == [pytest.approx(theirs.get()), monitor.snapshot(100).f1]
    assert monitor.snapshot().n == 1250


def test_the_river_metric_takes_probabilities_for_auc(new_monitor):
    features, truth = make_classification(200, random_state=1)
    metric = new_monitor().as_river_metric("roc_auc")
    evaluate.progressive_val_score(
        stream.iter_array(features, truth), naive_bayes.GaussianNB(), metric
    )
    assert 0.7 < metric.get() < 1
    with pytest.raises(ValueError, match="choose from"):
        new_monitor("other").as_river_metric("auc")


def test_wrapping_again_does_not_count_twice(fraud, fitted, registry):
    pipeline, features, _ = fitted
    fraud.wrap(fraud.wrap(pipeline)).predict(features[:1])
    fraud.wrap(fraud.wrap(lambda: "ok"))()
    fraud.wrap(fraud.wrap(pipeline).predict)(features[:1])
    assert sum(each.value for each in samples(registry, "predictions_total")) == 3


def test_wrapping_keeps_a_decorator_around_an_earlier_wrapper(new_monitor):
    monitor = new_monitor()
    inner = monitor.wrap(lambda: 1)
    assert monitor.wrap(functools.wraps(inner)(lambda: 1 - inner()))() == 0
