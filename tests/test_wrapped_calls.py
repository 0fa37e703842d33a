"""Wrapped calls that are nested, are made in workers, or return tables or bad rows."""

import asyncio
import functools
import pickle
import subprocess
import sys
from multiprocessing.reduction import ForkingPickler

import cloudpickle
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import streameval as se
from streameval.integrations import target
from tests.support import cells, errors


def echo(result):
    return result


async def echo_later(result):
    return result


class Model:
    classes_ = (0, 1)

    def predict_proba(self, scores):
        return np.array([[1 - score, score] for score in scores])

    def __call__(self, classes):
        return classes


def decorated(function):
    return functools.wraps(function)(lambda *args, **kwargs: function(*args, **kwargs))


@pytest.mark.parametrize(
    "call",
    [
        lambda a, b, **tags: b.wrap(a.wrap(echo))([1], **tags),
        lambda a, b, **tags: b.wrap(decorated(a.wrap(echo)))([1], **tags),
        lambda a, b, **tags: b.wrap(functools.partial(a.wrap(echo), [1]))(**tags),
        lambda a, b, **tags: asyncio.run(b.wrap(a.wrap(echo_later))([1], **tags)),
        lambda a, b, **tags: b.wrap(a.wrap(Model()))([1], **tags),
        lambda a, b, **tags: b.wrap(a.wrap(Model())).predict_proba([0.9], **tags),
        lambda a, b, **tags: b.wrap(a.wrap(Model()).predict_proba)([0.9], **tags),
    ],
)
def test_two_monitors_both_record_a_call(new_monitor, registry, call):
    a, b = new_monitor("a", by=["device"]), new_monitor("b", by=["region"])
    call(a, b, prediction_id=7, prediction_by={"region": "eu", "device": "tv"})
    for monitor, value in [(a, "tv"), (b, "eu")]:
        monitor.record_label(7, 1)
        assert monitor.slices()[(value,)].tp == 1
    assert errors(registry) == {}


def test_a_worker_goes_on_recording(new_monitor, shared_store):
    monitor = new_monitor(by=["region"], clock=None)
    europe = monitor.slice(region="eu")
    sent = cloudpickle.dumps([europe.wrap(Model()), europe.wrap(lambda x: x)])
    program = """import pickle, sys
model, function = pickle.load(sys.stdin.buffer)
print(model([1, 0], prediction_ids=[1, 2]), function(1, prediction_id=3))"""
    assert subprocess.check_output([sys.executable, "-c", program], input=sent) == b"[1, 0] 1\n"
    monitor.record_labels([1, 2, 3], [1, 1, 0])
    assert cells(europe.snapshot()) == (1, 1, 1, 0)


@pytest.mark.parametrize(
    "store", [None, "redis://:hunter2@127.0.0.1", "unix:///r?password=hunter2"]
)
@pytest.mark.parametrize(
    ("dumps", "predictor"),
    [(cloudpickle.dumps, Model()), (cloudpickle.dumps, echo), (ForkingPickler.dumps, Model())],
)
def test_a_worker_that_cannot_record_says_so_once(
    new_monitor, monkeypatch, caplog, tmp_path, store, dumps, predictor
):
    monkeypatch.setattr(target, "_stopped", set())
    monitor = new_monitor(store=store and f"sqlite:///{tmp_path}/store")
    if store:
        monitor._view.backend._url = store
    sent = bytes(dumps(monitor.wrap(predictor)))
    assert b"hunter2" not in sent
    for _ in range(2):
        assert pickle.loads(sent)([1, 0], prediction_ids=[1, 2]) == [1, 0]
    assert ["stopped recording" in message for message in caplog.messages] == [True]


LABELS = {"label": ["spam", "ham", "spam"], "score": [0.9, 0.8, 0.7]}
ARRAYS = {"probabilities": [[0.1, 0.9], [0.8, 0.2], [0.3, 0.7]]}


@pytest.mark.parametrize("returns", ["class", "score"])
@pytest.mark.parametrize(
    "result",
    [
        *(
            make(each)
            for make in (pd.DataFrame, pl.DataFrame, pa.table)
            for each in (LABELS, ARRAYS)
        ),
        LABELS,
        pd.DataFrame(LABELS, index=[7, 8, 9]).to_records(),
        pd.Series(pd.DataFrame(LABELS).to_dict("records")),
        pd.Series(list(np.array(ARRAYS["probabilities"])), index=[7, 8, 9]),
    ],
)
def test_a_table_is_read_as_its_rows_are(new_monitor, result, returns):
    monitor = new_monitor(classes=("ham", "spam"), positive="spam")
    monitor.wrap(echo, returns=returns)(result, prediction_ids=[1, 2, 3])
    monitor.record_labels([1, 2, 3], ["spam", "spam", "ham"])
    assert cells(monitor.snapshot()) == (1, 1, 1, 0)
    assert cells(monitor.snapshot().at_threshold(0.8)) == (1, 0, 1, 1)


@pytest.mark.parametrize("size", [3, 3_000])
@pytest.mark.parametrize("place", [0, 1])
@pytest.mark.parametrize(
    ("good", "bad", "returns"),
    [
        (1, 7, "class"),
        (0.9, 1.5, "score"),
        ({"label": 1, "score": 1}, {"label": 7, "score": 1}, "class"),
    ],
)
def test_a_bad_row_costs_only_itself(
    new_monitor, registry, caplog, size, place, good, bad, returns
):
    monitor, rows = new_monitor(), [good] * size
    rows[place] = bad
    monitor.wrap(echo, returns=returns)(rows, prediction_ids=range(size))
    monitor.record_labels(range(size), [1] * size)
    assert (monitor.snapshot().tp, errors(registry)) == (size - 1, {"invalid_event": 1})
    assert f"at position {place}" in caplog.text


def test_logits_that_look_like_scores_do_not_count(new_monitor):
    monitor = new_monitor()
    monitor.wrap(echo, returns="score")([-3.0, 0.6, 4.0], prediction_ids=[1, 2, 3])
    monitor.record_label(2, 1)
    assert monitor.snapshot().n == 0


def test_a_probability_from_fasttext_is_one(new_monitor):
    monitor = new_monitor()
    monitor.update_many([1, 0] * 1000, score=np.float32([1.00001, -0.00001] * 1000))
    monitor.update(1, score=1.00001)
    assert cells(monitor.snapshot()) == (1001, 0, 0, 1000)


@pytest.mark.parametrize("copies", [1, 1000])
@pytest.mark.parametrize("column", [list, np.array, pa.array, pl.Series])
def test_bytes_name_the_same_slice_as_text(new_monitor, column, copies):
    monitor = new_monitor(by=["r"])
    monitor.update_many([1] * 2 * copies, [1] * 2 * copies, by={"r": column([b"eu"] * 2 * copies)})
    monitor.slice(r="eu").update(1, 1)
    assert list(monitor.slices()) == [("eu",)]


@pytest.mark.parametrize(("classes", "label"), [((0, 1), -1), ((0, 1, 2), -1), ((0, 1), -100)])
def test_a_label_that_means_ignore_gets_a_hint(new_monitor, classes, label):
    with pytest.raises(se.InvalidEvent, match="pass None"):
        new_monitor(classes=classes).update(label, 1)


@pytest.mark.parametrize("size", [3, 3_000])
@pytest.mark.parametrize("code", [2, 100, -5])
@pytest.mark.parametrize("library", ["arrow", "chunks", "pandas"])
def test_a_code_without_a_category_is_refused(new_monitor, size, code, library):
    indexes = np.int8([0] * (size - 1) + [code])
    column = pa.DictionaryArray.from_arrays(indexes, ["eu", "us"], safe=False)
    if library == "chunks":
        column = pa.chunked_array([column[:1], column[1:]])
    elif library == "pandas":
        column = pd.Series(pd.Categorical.from_codes(indexes, ["eu", "us"], validate=False))
    with pytest.raises(se.InvalidEvent, match="no category's"):
        new_monitor(by=["r"]).update_many([1] * size, [1] * size, by={"r": column})


def test_a_column_that_is_refilled_meanwhile_is_refused(new_monitor, monkeypatch):
    from streameval.inputs.categories import Categories

    column, candidates = np.arange(3_000) % 2, Categories._candidates
    monkeypatch.setattr(
        Categories, "_candidates", lambda self: column.fill(10**9) or candidates(self)
    )
    monitor = new_monitor(by=["r"])
    with pytest.raises(se.InvalidEvent, match="changed while"):
        monitor.update_many([1] * 3_000, [1] * 3_000, by={"r": column})
    assert monitor.snapshot().n == 0
