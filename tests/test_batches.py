"""A batch gives just what its rows give one by one."""

from datetime import UTC, datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from prometheus_client import CollectorRegistry

import streameval as se
from streameval.inputs import batch
from streameval.recording import batches
from tests.support import cells, errors, exported


@pytest.mark.parametrize("seed", range(3))
def test_update_many_equals_update(new_monitor, any_store, registry, clock, seed):
    rng, size = np.random.default_rng(seed), 5000
    settings = {
        "windows": [7, 1000, "1m"],
        "by": ["region"],
        "max_slices": 3,
        "alarm": se.RecallDrop(0.9, per_slice=True),
    }
    truth, predicted = rng.choice([0, 1, np.nan], (2, size), p=[0.45, 0.45, 0.1])
    score = np.where(rng.random(size) < 0.5, rng.random(size), np.nan)
    times, regions = clock.now - rng.random(size) * 100, rng.integers(5, size=size)
    one_by_one = new_monitor(**settings, registry=(other := CollectorRegistry()), store=None)
    for row in zip(truth, predicted, score, times, regions, strict=True):
        one_by_one.slice(region=row[4]).update(row[0], row[1], score=row[2], timestamp=row[3])
    monitor = new_monitor(**settings)
    monitor.update_many(truth, predicted, score=score, timestamp=times, by={"region": regions})
    monitor.flush()
    assert exported(registry) == exported(other)


@pytest.mark.parametrize("dtype", [bool, np.int8, np.int64, np.float32])
@pytest.mark.parametrize("classes", [(0, 1), (True, False)])
def test_two_classes_agree_with_a_recount(new_monitor, registry, dtype, classes):
    rng, sizes = np.random.default_rng(1), [1, 31, 64, 5000, 20_001, 10**6]
    monitor = new_monitor(classes=classes, windows=[*sizes, "1m"])
    history = np.empty((2, 0), dtype)
    for length in (4096, 3, 9001, 33, 30_000, 4127):
        rows = (rng.random((2, length + 3)) < [[0.3], [0.6]]).astype(dtype)[:, 3:]  # misaligned
        monitor.update_many(*rows)
        history = np.hstack([history, rows])
        for window, size in zip([*sizes, "1m", "all"], [*sizes, 10**6, 10**6], strict=True):
            t, p = history[:, -size:].astype(bool)
            expected = (t & p).sum(), (~t & p).sum(), (t & ~p).sum(), (~t & ~p).sum()
            assert cells(monitor.snapshot(window)) == expected
    key = "streameval_predictions_total", {"model": "model", "predicted": str(classes[1])}
    assert registry.get_sample_value(*key) == (history[1] == classes[1]).sum()


def test_a_large_plain_batch_moves_the_scored_window_on_too(new_monitor):
    monitor = new_monitor(windows=[100])
    monitor.update(1, score=0.9)
    monitor.update_many(np.ones(5000, bool), np.ones(5000, bool))
    assert monitor.snapshot(100).at_threshold(0.5).n == monitor.snapshot(100).estimated.n == 0


@pytest.mark.parametrize(
    "container",
    [
        list,
        tuple,
        iter,
        pa.array,
        lambda values: np.array(values, dtype=object),
        lambda values: np.array(values, dtype=float)[:, None],
        lambda values: np.ma.masked_invalid(np.array(values, dtype=float)),
        lambda values: pd.Series(values, index=[9, 3, 1, 0]),
        lambda values: pd.Series(values, dtype="Int64"),
        lambda values: pd.Series(values, dtype="boolean"),
        lambda values: pd.Series(values, dtype="category"),
        lambda values: pd.DataFrame({"y": values}),
    ],
)
def test_any_container_will_do(new_monitor, container):
    monitor = new_monitor()
    monitor.update_many(container([1, 1, None, 0]), container([1, 0, 1, None]))
    assert (*cells(monitor.snapshot()), monitor.snapshot().abstentions) == (1, 0, 1, 0, 1)


def test_nullable_ids_keep_all_their_digits(new_monitor):
    monitor = new_monitor()
    monitor.record_predictions(pd.Series([2**60 + 1], dtype="Int64"), [1])
    monitor.record_label(str(2**60 + 1), 1)
    assert monitor.snapshot().tp == 1


def test_tuples_can_be_classes(new_monitor):
    monitor = new_monitor(classes=[("a", 1), ("b", 2)], positive=("b", 2))
    monitor.update_many([("b", 2), ("b", 2)], [("b", 2), ("a", 1)])
    assert monitor.snapshot().recall == 0.5


@pytest.mark.parametrize("rows_kept", [10**6, 10])
def test_one_bad_row_refuses_the_whole_batch(new_monitor, registry, monkeypatch, rows_kept):
    monkeypatch.setattr(batch, "MAX_ROWS_KEPT", rows_kept)
    monitor = new_monitor(windows=[10])
    before = exported(registry, but=["errors"])
    truth = np.ones(10_000, int)
    truth[9000] = 2
    with pytest.raises(se.InvalidEvent, match=r"position 9000: y_true is 2, .* \(0, 1\)"):
        monitor.update_many(truth, np.ones(10_000, int))
    assert exported(registry, but=["errors"]) == before
    assert errors(registry) == {"invalid_event": 1}
    monitor.update_many([1] * 10_000, [1] * 10_000)
    assert monitor.snapshot().n == 10_000


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([1, 1], [1]), "y_true has 2, y_pred has 1"),
        ((1, 1), "y_true must be a list"),
        (("10", "10"), "y_true must be a list"),
        ((None, None), "y_true must be a list"),
        (([1], np.ones((1, 2))), r"shape is \(1, 2\)"),
        (([1, "1"], [1, 1]), "position 1: y_true is '1'"),
    ],
)
def test_a_misshapen_batch_is_named(new_monitor, arguments, message):
    with pytest.raises(se.InvalidEvent, match=message):
        new_monitor().update_many(*arguments)


def test_an_empty_batch_is_fine(new_monitor, any_store):
    monitor = new_monitor()
    monitor.update_many([], [])
    monitor.record_labels(np.array([]), np.array([]))
    assert monitor.snapshot().n == 0


@pytest.fixture
def by_columns(monkeypatch):
    """Send even short batches down the columnar path, in many runs."""
    monkeypatch.setattr(batches, "FEW_ROWS", 0)
    monkeypatch.setattr(batches, "RUN_LENGTH", 100)
    monkeypatch.setattr(batches, "PLAIN_RUN_LENGTH", 200)


def random_columns(rng, classes, now):
    """Each optional column is left out, given in full, given with gaps, or one value."""
    size = int(rng.choice([1, 31, 33, 350]))

    def some(values, *ways):
        match rng.choice(["array", "list", *ways]):
            case "array":
                return values
            case "list":
                return values.tolist()
            case "gaps":
                return [each if rng.random() < 0.8 else None for each in values.tolist()]
            case "nan":
                return np.where(rng.random(size) < 0.8, values, np.nan)
            case "one":
                return values[0]
        return None

    truth = rng.integers(classes, size=size)
    right = rng.random(size) < rng.choice([0.05, 0.95])
    predicted = np.where(right, truth, rng.integers(classes, size=size))
    gaps = ("gaps", "nan") if rng.random() < 0.5 else ()
    scores = rng.choice([0, 0.5, 0.7, 1, *rng.random(50)], size).astype(rng.choice(["f", "d"]))
    return {
        "y_true": some(truth, *gaps),
        "y_pred": some(predicted, *((*gaps, "none") if classes == 2 else ())),
        "score": some(scores, *gaps, "none", "none", "none"),
        "amount": some(rng.choice([0, 0.07, 19.99, 1e12], size), *gaps, "one", "none", "none"),
        "timestamp": some(now - rng.uniform(-5, 90, size), "gaps", "one", "none", "none", "none"),
    }, {"region": some(rng.integers(5, size=size), *gaps, "one"), "os": some(truth, "one")}


def row_of(columns, row):
    return {name: each[row] if np.ndim(each) else each for name, each in columns.items()}


def everything_read(monitor):
    windows = ["all", *(window.label for window in monitor.settings.windows)]
    return [(monitor.snapshot(each), monitor.slices(each)) for each in windows]


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.usefixtures("by_columns")
def test_columns_give_what_single_calls_give(new_monitor, registry, clock, seed):
    rng, classes, is_sliced = np.random.default_rng(seed), [2, 2, 3][seed % 3], seed % 2
    settings = {
        "classes": range(classes),
        "positive": 1,
        "threshold": 0.7,
        "windows": [7, 150, 1000, "1m"],
        "by": ["region", "os"] if is_sliced else [],
        "max_slices": 7,
        "alarm": se.RecallDrop(0.9, per_slice=bool(is_sliced)) if seed < 8 else None,
    }
    if seed in (4, 5):
        settings |= {"feedback": "sampled", "windows": ["1m"]}
    ours, theirs = [], []
    monitor = new_monitor(**settings, on_alarm=settings["alarm"] and ours.append)
    single = new_monitor(
        **settings,
        on_alarm=settings["alarm"] and theirs.append,
        registry=(other := CollectorRegistry()),
    )
    for _ in range(12):
        columns, by = random_columns(rng, classes, clock.now)
        monitor.update_many(**columns, by=by if is_sliced else None)
        for row in range(len(columns["y_true"])):
            target = single.slice(**row_of(by, row)) if is_sliced else single
            target.update(**row_of(columns, row))
        assert everything_read(monitor) == everything_read(single)
        clock.advance(rng.choice([0, 20]))
    assert exported(registry) == exported(other)
    assert repr(ours) == repr(theirs)
    assert ours or seed not in (1, 2, 3)


@pytest.mark.parametrize("classes", [2, 3])
def test_long_stretches_of_time_give_what_single_calls_give(new_monitor, clock, classes):
    rng, size = np.random.default_rng(classes), 20_000
    settings = {"classes": range(classes), "positive": 1, "by": ["region"], "registry": None}
    monitor, single = (new_monitor(**settings, windows=[3000, "64s", "100s"]) for _ in range(2))
    truth, predicted = rng.integers(classes, size=(2, size))
    ages = np.r_[np.linspace(66, 62, 16_000), rng.uniform(0, 70, 1000), np.linspace(1, 0, 3000)]
    columns = {"score": rng.random(size), "timestamp": clock.now - ages}
    regions = rng.random(size) < 0.3
    monitor.update_many(truth, predicted, **columns, by={"region": regions})
    for row in range(size):
        part = single.slice(region=regions[row])
        part.update(truth[row], predicted[row], **row_of(columns, row))
    for _ in range(40):
        assert everything_read(monitor) == everything_read(single)
        clock.advance(1)


@pytest.mark.usefixtures("by_columns")
def test_columns_with_ids_give_what_single_calls_give(new_monitor, any_store, registry, clock):
    rng, settings = np.random.default_rng(0), {"windows": [50, "1m"], "by": ["region", "os"]}
    monitor = new_monitor(**settings)
    single = new_monitor(**settings, store=None, registry=(other := CollectorRegistry()))
    for _ in range(10):
        columns, by = random_columns(rng, 2, clock.now)
        truth = columns.pop("y_true")
        ids = rng.integers(10**4, size=len(truth))
        monitor.record_predictions(ids, **columns, by=by)
        monitor.record_labels(ids[::-1].tolist(), truth)
        for row, each in enumerate(ids):
            single.slice(**row_of(by, row)).record_prediction(each, **row_of(columns, row))
        for each, y_true in zip(ids[::-1], truth, strict=True):
            single.record_label(each, y_true)
    monitor.flush()
    assert everything_read(monitor) == everything_read(single)
    assert exported(registry, but=["delay_seconds_sum"]) == exported(
        other, but=["delay_seconds_sum"]
    )


TEXT_COLUMNS = [
    list,
    lambda values: np.array(values, dtype=object),
    lambda values: pd.Series(values, dtype="string"),
    lambda values: pd.Series(values, dtype="category"),
    lambda values: pd.Categorical(values, categories=["unused", "ham", "spam"]),
    pa.array,
    lambda values: pa.array(values, pa.string_view()),
    lambda values: pa.array(values).dictionary_encode(),
    lambda values: pa.chunked_array(
        [pa.array(each).dictionary_encode() for each in (values[:1], values[1:])]
    ),
    pl.Series,
    lambda values: pl.Series(values, dtype=pl.Categorical),
    lambda values: pl.Series(values, dtype=pl.Enum(["unused", "ham", "spam"])),
]


@pytest.mark.parametrize("container", TEXT_COLUMNS)
@pytest.mark.parametrize("copies", [1, 300])
def test_text_and_categories_of_any_library_are_classes_and_slices(new_monitor, container, copies):
    monitor = new_monitor(classes=["ham", "spam"], positive="spam", by=["folder"])
    truth = container(["spam", "spam", None, "ham"] * copies)
    predicted = container(["spam", "ham", "ham", "spam"] * copies)
    monitor.update_many(truth, predicted, by={"folder": truth})
    assert {values: cells(each) for values, each in monitor.slices().items()} == {
        ("spam",): (copies, 0, copies, 0),
        ("__missing__",): (0, 0, 0, 0),
        ("ham",): (0, copies, 0, 0),
    }
    with pytest.raises(se.InvalidEvent, match="position 0: y_true is 'spam'"):
        new_monitor("other").update_many(truth, [1] * 4 * copies)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pa.table])
@pytest.mark.parametrize("copies", [1, 600])
def test_the_columns_of_any_frame_will_do(new_monitor, clock, frame, copies):
    times = [datetime.fromtimestamp(clock.now - age, UTC) for age in (10, 100)]
    rows = {"y": [True, True], "s": [0.9, 0.1], "paid": [Decimal("2.50"), None], "at": times}
    table = frame({name: values * copies for name, values in rows.items()})
    monitor = new_monitor(windows=["1m"], by=["shop"])
    shops = frame({"shop": [2**60 + 1, -3] * copies})
    monitor.update_many(
        table["y"], score=table["s"], amount=table["paid"], timestamp=table["at"], by=shops
    )
    assert cells(monitor.snapshot("1m")) == (copies, 0, 0, 0)
    assert monitor.slice(shop=2**60 + 1).snapshot().by_amount.tp == 2.5 * copies
    assert monitor.slice(shop=-3).snapshot().fn == copies


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.uint64, ">i4", np.float16, np.float64])
@pytest.mark.parametrize("classes", [(5, 0, 127), (2, 1, 0), (1, 100)])
def test_numbers_of_any_type_are_classes_and_slices(new_monitor, dtype, classes):
    monitor = new_monitor(classes=classes, positive=classes[0], by=["digit"])
    column = np.tile(np.array(classes, dtype), 2000)
    monitor.update_many(column, column[::-1], by={"digit": column})
    assert (monitor.snapshot().matrix == 2000 * np.eye(len(classes))[::-1]).all()
    assert list(monitor.slices()) == [(str(each),) for each in classes]


@pytest.mark.parametrize(
    ("name", "bad", "message"),
    [
        ("y_pred", -1, "y_pred is -1"),
        ("y_pred", 0.5, "y_pred is 0.5"),
        ("y_pred", np.inf, "y_pred is inf"),
        ("score", 1.3, "score is 1.3"),
        ("score", -np.inf, "score is -inf"),
        ("amount", -1, "amount is -1"),
        ("timestamp", np.nan, "a timestamp must be"),
        ("timestamp", 2e9, "the timestamp .* ahead of the clock"),
    ],
)
def test_a_long_batch_names_its_first_bad_row(new_monitor, name, bad, message):
    monitor = new_monitor()
    columns = {each: np.ones(6000) for each in ("y_true", "y_pred", "score", "amount", "timestamp")}
    columns[name][5000], columns["y_true"][5001] = bad, 7
    with pytest.raises(se.InvalidEvent, match=f"position 5000: {message}"):
        monitor.update_many(**columns)
    columns["y_true"][5001] = 1
    with pytest.raises(se.InvalidEvent, match=f"position 5000: {message}"):
        monitor.update_many(**columns)
    assert monitor.snapshot().n == 0


@pytest.mark.parametrize("rows_kept", [10**6, 10])
def test_one_bad_id_refuses_a_long_batch(new_monitor, monkeypatch, rows_kept):
    monkeypatch.setattr(batch, "MAX_ROWS_KEPT", rows_kept)
    monitor, ones = new_monitor(), np.ones(5000, int)
    with pytest.raises(se.InvalidEvent, match="position 4999: an id must be"):
        monitor.record_predictions([*range(4999), None], ones)
    monitor.record_predictions(range(5000), 0 * ones)
    monitor.record_labels(range(5000), ones)
    assert cells(monitor.snapshot()) == (0, 0, 5000, 0)
