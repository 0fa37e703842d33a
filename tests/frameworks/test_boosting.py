"""XGBoost and LightGBM, through their scikit-learn classes and their own boosters."""

from functools import partial

import pytest
from sklearn.metrics import roc_auc_score

from tests.frameworks.support import assert_counts, dataset, require

SMALL = {"n_estimators": 5, "max_depth": 2, "n_jobs": 1}


def xgboost(features, truth):
    return require("xgboost").XGBClassifier(**SMALL).fit(features, truth)


def lightgbm(features, truth):
    return require("lightgbm").LGBMClassifier(**SMALL, verbose=-1).fit(features, truth)


@pytest.fixture(params=[2, 3])
def classes(request):
    return request.param


@pytest.mark.parametrize("fit", [xgboost, lightgbm])
@pytest.mark.parametrize("method", ["predict", "predict_proba"])
def test_a_classifier(new_monitor, classes, fit, method):
    features, truth = dataset(classes)
    model, monitor = fit(features, truth), new_monitor(classes=range(classes), positive=1)
    call = getattr(monitor.wrap(model), method)
    assert_counts(monitor, call, features, truth, model.predict(features))
    if method == "predict_proba":
        expected = roc_auc_score(truth == 1, model.predict_proba(features)[:, 1])
        assert monitor.snapshot().roc_auc == pytest.approx(expected, abs=0.02)


@pytest.mark.parametrize(("returns", "kind"), [("score", "value"), ("logits", "margin")])
def test_an_xgboost_booster(new_monitor, classes, returns, kind):
    features, truth = dataset(classes)
    model, monitor = xgboost(features, truth), new_monitor(classes=range(classes))
    booster = monitor.wrap(model.get_booster(), returns=returns, methods=["inplace_predict"])
    call = partial(booster.inplace_predict, predict_type=kind)
    assert_counts(monitor, call, features, truth, model.predict(features))


@pytest.mark.parametrize("returns", ["score", "logits"])
def test_a_lightgbm_booster(new_monitor, classes, returns):
    features, truth = dataset(classes)
    model, monitor = lightgbm(features, truth), new_monitor(classes=range(classes))
    booster = monitor.wrap(model.booster_, returns=returns)
    call = partial(booster.predict, raw_score=returns == "logits")
    assert_counts(monitor, call, features, truth, model.predict(features))
