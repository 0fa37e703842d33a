"""Several labels for one item."""

import pickle

import cloudpickle
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import confusion_matrix, precision_recall_fscore_support
from sklearn.multiclass import OneVsRestClassifier

import streameval as se
from tests.support import cells, errors, sample, samples

LABELS = ["spam", "scam", "hate"]
RANDOM = np.random.default_rng(0)
TRUTH = RANDOM.integers(0, 2, (40, 3))
SCORES = (0.3 * TRUTH + 0.7 * RANDOM.random((40, 3))).round(3)
PREDICTED = (SCORES >= 0.5).astype(int)


@pytest.fixture
def new(clock, registry):
    return lambda **more: se.MultiLabel("posts", LABELS, clock=clock, registry=registry, **more)


def sets(table):
    return [{label for label, value in zip(LABELS, row, strict=True) if value} for row in table]


def mappings(table):
    return [dict(zip(LABELS, row, strict=True)) for row in table.tolist()]


def rankings(table):
    return [
        [{"label": k, "score": v} for k, v in [*row.items(), ("other", 0.1)]]
        for row in mappings(table)
    ]


def assert_agrees_with_sklearn(snapshot):
    micro = snapshot.micro
    for average, found in [
        ("micro", (micro.precision, micro.recall, micro.f1)),
        ("macro", (snapshot.macro_precision, snapshot.macro_recall, snapshot.macro_f1)),
    ]:
        expected = precision_recall_fscore_support(TRUTH, PREDICTED, average=average)
        assert found == pytest.approx(expected[:3])


@pytest.mark.parametrize("shape", [sets, mappings, list, lambda t: list(map(sorted, sets(t)))])
def test_single_calls_take_sets_mappings_and_rows(new, shape):
    posts = new()
    for key, (truth, predicted) in enumerate(zip(shape(TRUTH), shape(PREDICTED), strict=True)):
        if key % 2:
            posts.update(truth, predicted)
        else:
            posts.record_prediction(key, score=SCORES[key])
            posts.record_label(key, truth)
    assert_agrees_with_sklearn(posts.snapshot())


@pytest.mark.parametrize(
    "shape",
    [
        *(sets, mappings, np.array, sparse.csr_matrix, pd.DataFrame),
        lambda table: pd.DataFrame(table, columns=LABELS)[LABELS[::-1]],
        lambda table: dict(zip(LABELS, table.T, strict=True)),
    ],
)
@pytest.mark.parametrize("settings", [{}, {"feedback": "sampled"}])
def test_batches_take_tables_too(new, shape, settings):
    posts = new(by=["region"], **settings)
    posts.update_many(shape(TRUTH[:9]), shape(PREDICTED[:9]), by={"region": "eu"})
    posts.slice(region="eu").record_predictions(iter(range(9, 40)), score=SCORES[9:])
    posts.record_labels(iter(range(9, 40)), shape(TRUTH[9:]))
    assert_agrees_with_sklearn(posts.snapshot())
    assert_agrees_with_sklearn(posts.slice(region="eu").snapshot())


def test_a_label_that_is_left_out_may_come_later(new, any_store, registry):
    with new(store=any_store, threshold={"scam": 0.2}) as posts:
        posts.record_prediction(1, score=[0.3, 0.3, 0.3])
        posts.record_label(1, {"spam": 1})
        assert [each.n for each in posts.snapshot().values()] == [1, 0, 0]
        posts.record_label(1, {"scam": True})
        assert cells(posts.snapshot().micro) == (1, 0, 1, 0)
        assert sample(registry, "recall", model="posts/scam", window="all") == 1
        assert str(posts.snapshot()).splitlines()[2].split()[:3] == ["scam", "1", "0"]


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda m: m.update({"spam"}, score=[0.9, 0.1, 7]), "'hate', score is 7"),
        (lambda m: m.update({"spam", "ham"}, {"spam"}), "'ham', which is not one of the labels"),
        (lambda m: m.update([1, 0], [1, 0, 0]), "a value for each"),
        (lambda m: m.update({"spam"}, score={"spam"}), "score must be a mapping"),
        (lambda m: m.update_many([[1, 0, 0], [1, 0, 2]], [{"spam"}] * 2), "'hate', at position 1"),
        (lambda m: m.update_many(np.ones((2, 2)), np.ones((2, 3))), "a column for each"),
    ],
)
def test_if_any_part_is_refused_none_counts(new, call, cause):
    posts = new()
    with pytest.raises(se.InvalidEvent, match=cause):
        call(posts)
    assert posts.snapshot().micro.n == 0


@pytest.mark.parametrize(
    ("labels", "settings"),
    [
        ("spam", {}),
        (["a", "a"], {}),
        ([], {}),
        (["a"], {"positive": 0}),
        (["a"], {"threshold": {"b": 1}}),
    ],
)
def test_bad_settings_are_refused(labels, settings):
    with pytest.raises(ValueError, match=r"label"):
        se.MultiLabel("posts", labels, registry=None, **settings)


@pytest.mark.parametrize(
    ("result", "returns"),
    [
        (rankings(SCORES), "class"),
        (mappings(SCORES), "class"),
        (sets(PREDICTED), "class"),
        (PREDICTED, "class"),
        (SCORES, "score"),
        (np.log(SCORES / (1 - SCORES)), "logits"),
    ],
)
def test_a_wrapper_records_a_batch_or_a_row(new, registry, result, returns):
    posts = new()
    model = posts.wrap(lambda rows: result[rows], returns=returns)
    assert len(model(slice(2, None), prediction_ids=range(2, 40))) == 38
    model(0, prediction_id=0)
    model(slice(1, 2), prediction_ids=[1])
    posts.record_labels(range(40), TRUTH)
    assert_agrees_with_sklearn(posts.snapshot())
    assert errors(registry) == {}


def test_a_wrapped_row_counts_for_all_labels_or_for_none(new, caplog):
    posts = new()
    model = posts.wrap(lambda rows: rows, returns="score")
    model([[0.9, 0.9, 0.9], [0.9, 0.9, 7.0], [0.9, 0.9, 0.9]], prediction_ids=[1, 2, 3])
    model([{"label": "spam", "score": 0.9}], prediction_id=4)
    posts.record_labels([1, 2, 3, 4], [LABELS] * 4)
    assert [each.n for each in posts.snapshot().values()] == [2, 2, 2]
    assert "top_k=None" in caplog.text


def test_a_wrapped_function_goes_to_a_worker(new):
    sent = pickle.loads(cloudpickle.dumps(new().wrap(lambda row: row)))
    assert sent({"spam"}, prediction_id=1) == {"spam"}


def test_logits_leave_a_classifiers_predict_its_meaning(new):
    posts, classifier = new(), OneVsRestClassifier(LogisticRegression()).fit(SCORES, TRUTH)
    model = posts.wrap(classifier, returns="logits", methods=["decision_function"])
    model.predict(SCORES[:20], prediction_ids=range(20))
    model.decision_function(SCORES[20:], prediction_ids=range(20, 40))
    posts.record_labels(range(40), TRUTH)
    tn, fp, fn, tp = confusion_matrix(TRUTH.ravel(), classifier.predict(SCORES).ravel()).ravel()
    assert cells(posts.snapshot().micro) == (tp, fp, fn, tn)


def test_a_wrapped_calls_iterators_reach_every_label(new):
    posts = new(by=["region"])
    tags = {"prediction_amounts": iter([2] * 40), "prediction_by": {"region": iter(["eu"] * 40)}}
    posts.wrap(lambda: PREDICTED)(prediction_ids=iter(range(40)), **tags)
    posts.record_labels(range(40), TRUTH)
    snapshots = posts.slice(region="eu").snapshot().values()
    assert [each.by_amount.total for each in snapshots] == [80] * 3


@pytest.mark.parametrize(
    ("tags", "reason"),
    [
        ({"prediction_id": 1, "prediction_ids": [2]}, "wrapper_fault"),
        ({"prediction_amount": 1, "prediction_amounts": [2]}, "wrapper_fault"),
        ({"prediction_ids": [1, 2]}, "invalid_event"),
    ],
)
def test_a_wrapped_call_with_bad_tags_is_one_error_for_each_label(new, registry, tags, reason):
    posts = new()
    posts.wrap(lambda: PREDICTED[:1])(**tags)
    for label in LABELS:
        assert sample(registry, "errors_total", model=f"posts/{label}", reason=reason) == 1
    assert not any(each.value for each in samples(registry, "predictions_total"))
