"""Wrapped calls that are nested, are made in workers, or return tables or bad rows."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import streameval as se
from tests.support import cells, errors


def echo(result):
    return result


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
