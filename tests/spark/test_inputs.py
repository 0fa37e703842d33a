"""Columns and settings. Streams and backfills read them with the same code."""

import subprocess
import sys
from decimal import Decimal
from random import Random

import numpy as np
import pytest

from streameval.errors import InvalidEvent
from streameval.inputs.amounts import MAX_AMOUNT, amount_units
from streameval.inputs.scalars import id_text
from streameval.inputs.scores import Scorer
from streameval.spark import backfill
from streameval.spark.columns import MICROS, FrameColumns
from tests.spark.traffic import NOW, watch
from tests.support import sample, samples

pytestmark = pytest.mark.spark


def frame(spark, **columns):
    """Each column is an SQL expression, or a list of them with one for each row."""
    size = max(len(each) if isinstance(each, list) else 1 for each in columns.values())
    return spark.range(size, numPartitions=1).selectExpr(
        *[
            f"array({', '.join(sql)})[id] AS {name}"
            if isinstance(sql, list)
            else f"{sql} AS {name}"
            for name, sql in columns.items()
        ]
    )


def read(spark, method, values, *arguments):
    table = frame(spark, value=values)
    column = method(FrameColumns(table, "labels"), "value", *arguments)
    return [row[0] for row in table.select(column).collect()]


def read_in_process(function, values, *arguments):
    def or_none(value):
        try:
            return function(value, *arguments)
        except InvalidEvent:
            return None

    return list(map(or_none, values))


def count(spark, watched, predictions, labels):
    common = {"prediction_id": "id", "timestamp": f"{NOW}D"}
    frames = [frame(spark, **{**common, **each}) for each in (predictions, labels)]
    backfill(watched.monitor, *frames, batch_id=0)


@pytest.mark.parametrize(
    ("values", "texts"),
    [
        (["'7'", "''", "NULL", "repeat('x', 257)"], ["7", None, None, None]),
        (["7L", "-9223372036854775808L"], ["7", "-9223372036854775808"]),
        (["7D", "-0.0D", "1e15D", "7.5D"], ["7", "0", "1000000000000000", None]),
        (["double('nan')", "double('inf')", "pow(2, 53)"], [None] * 3),
        (["16777215F", "16777216F"], ["16777215", None]),
        (["7.00BD", "7.5BD"], ["7", None]),
    ],
)
def test_ids_match_by_their_text(spark, values, texts):
    assert read(spark, FrameColumns.id_text, values) == texts


def test_bytes_get_their_in_process_text(spark):
    rng = Random(0)
    pieces = [each.encode(errors="surrogatepass") for each in "a\\$é€😀\ud800"]
    pieces += [b"\xff", b"\x80", b"\xc0\x80", b"\xe2\x82", b"\xf4\x90\x80\x80", b"\0"]
    ids = [b"r1", b"", b"\xff" * 64, b"\xff" * 65, *[rng.randbytes(16) for _ in range(100)]]
    ids += [b"".join(rng.choices(pieces, k=4)) for _ in range(200)]
    literals = [f"X'{each.hex()}'" for each in ids]
    assert read(spark, FrameColumns.id_text, literals) == read_in_process(id_text, ids)


@pytest.mark.parametrize(("kind", "suffix"), [(np.float32, "F"), (np.float64, "D")])
def test_scores_get_their_in_process_values(spark, kind, suffix):
    marks = np.array([0.425, *np.arange(101) / 100], kind)
    scores = [*marks, *np.nextafter(marks[:9], 0), *np.array([1.0000001, -1e-7, 1.3, -0.01], kind)]
    found = read(spark, FrameColumns.score, [f"{each!s}{suffix}" for each in scores], 0.425)
    assert found == read_in_process(Scorer(0.425, None).read, scores)


def test_a_float32_score_reaches_the_threshold_that_it_equals(spark):
    watched = watch(by=(), threshold=0.7)
    count(spark, watched, {"score": ["0.7F", "0.6999999F"]}, {"y_true": ["1", "1"]})
    snapshot = watched.monitor.snapshot()
    assert (snapshot.tp, snapshot.fn, snapshot.at_threshold(0.7).tp) == (1, 1, 1)


@pytest.mark.parametrize(
    ("kind", "spark_type"),
    [(float, "double"), (np.float32, "float"), (Decimal, "decimal(38, 18)"), (int, "long")],
)
def test_amounts_get_their_in_process_values(spark, kind, spark_type):
    texts = ["0", "7", "-1", "1000000000000", "1000000100000", "9000000000000000000"]
    if kind is not int:
        rng = Random(0)
        texts += ["19.99", "0.00005", "-0.00001", "999999999999.99995", "500000000000.00015"]
        texts += [f"{10 ** rng.uniform(-4, 12):.5f}" for _ in range(100)]
    if kind in (float, np.float32):
        texts += ["Infinity", "-Infinity"]
    found = read(
        spark, FrameColumns.amount_units, [f"CAST('{each}' AS {spark_type})" for each in texts]
    )
    assert found == read_in_process(amount_units, map(kind, texts), MAX_AMOUNT)


def test_a_slice_may_be_called_amount(spark):
    watched = watch(by=("amount",))
    count(spark, watched, {"y_pred": "1", "amount": "-5"}, {"y_true": "1"})
    assert watched.monitor.slices()[("-5",)].tp == 1


@pytest.mark.parametrize(
    ("values", "seconds"),
    [
        (["TIMESTAMP '1970-01-02 00:00:00.5Z'", "NULL"], [86_400.5, None]),
        (["TIMESTAMP_NTZ '1970-01-02 00:00:00.5'"], [86_400.5]),
        (["DATE '1970-01-02'"], [86_400]),
        (["1.5D", "double('nan')", "double('inf')", "-1e300D"], [1.5, None, None, None]),
        (["1700000000", "9223372036854775807L"], [1_700_000_000, None]),
    ],
)
def test_times_are_timestamps_or_epoch_seconds_and_naive_means_utc(spark, values, seconds):
    assert read(spark, FrameColumns.micros, values) == [each and each * MICROS for each in seconds]


@pytest.mark.parametrize(
    ("classes", "values", "positions"),
    [
        ((0, 1), ["true", "false"], [1, 0]),
        ((False, True), ["1D", "-0.0D", "0.5D", "double('nan')"], [1, 0, None, None]),
        (("1", 1, 2.5), ["1", "2"], [1, None]),
        ((1, "1", "it's"), ["'1'", '"it\'s"', "'other'"], [1, 2, None]),
        ((2**60, 2**60 + 1), [f"{2**60 + 1}L"], [1]),
        (("a", "A"), ["'A' COLLATE UTF8_LCASE"], [1]),
    ],
)
def test_classes_match_as_they_do_in_python(spark, classes, values, positions):
    assert read(spark, FrameColumns.class_position, values, classes) == positions


def test_more_than_two_classes_are_counted(spark):
    watched = watch(classes=("cat", "dog", "fox"), by=(), costs=None)
    y_pred, y_true = ["'cat'", "'dog'", "'fox'", "'emu'"], ["'cat'", "'fox'", "'fox'", "'dog'"]
    count(spark, watched, {"y_pred": y_pred}, {"y_true": y_true})
    assert [list(row) for row in watched.monitor.snapshot().matrix] == [
        [1, 0, 0],
        [0, 0, 0],
        [0, 1, 1],
    ]
    assert sample(watched.registry, "errors_total", reason="invalid_event") == 1


def test_slice_values_get_their_in_process_text(spark):
    watched = watch(by=("table", "event", "verdict"))
    slices = {
        "table": ["7D", "double('nan')", "1e-5D", "1D"],
        "event": "true",
        "verdict": ["'a'", "NULL", "'b'", "repeat('x', 1001)"],
    }
    count(spark, watched, {"y_pred": "1", **slices}, {"y_true": ["1"] * 4})
    found = samples(watched.registry, "slice_recall", window="all")
    assert {tuple(each.labels[name] for name in slices) for each in found} == {
        ("7", "True", "a"),
        ("__missing__", "True", "__missing__"),
        ("1e-05", "True", "b"),
    }
    assert sample(watched.registry, "errors_total", reason="invalid_event") == 1


def test_a_nan_score_is_an_abstention_and_a_nan_truth_is_no_label(spark):
    watched, nan = watch(by=()), "double('nan')"
    count(spark, watched, {"score": [nan, "0.9D"]}, {"y_true": ["1D", nan]})
    snapshot = watched.monitor.snapshot()
    assert (snapshot.n, snapshot.abstentions) == (0, 1)
    assert watched.results("label") == {"matched": 1}


THREE = {"classes": (0, 1, 2), "costs": None}
CROWDED = {"by": ("shop",), "windows": [10**6], "max_slices": 10_000}


@pytest.mark.parametrize(
    ("settings", "columns", "error", "message"),
    [
        ({"default_label": 0}, {"y_pred": "1"}, ValueError, "cannot honour default_label"),
        ({"feedback": "reported"}, {"y_pred": "1"}, ValueError, "honour feedback='reported'"),
        ({"relabel": True}, {"y_pred": "1"}, ValueError, "cannot honour relabel"),
        ({"review": 0.1}, {"y_pred": "1"}, ValueError, "cannot honour review"),
        ({"shadow": "v2"}, {"y_pred": "1", "shadow": "0"}, ValueError, "cannot honour a shadow"),
        ({"examples": 5}, {"y_pred": "1"}, ValueError, "cannot honour examples"),
        ({}, {"y_pred": "1", "amount": "'9.99'"}, TypeError, "'amount' .* must hold numbers"),
        (CROWDED, {"y_pred": "1", "shop": "1", "amount": "1"}, ValueError, "GiB with amounts"),
        ({"max_pending": 5}, {"y_pred": "1"}, ValueError, "cannot honour max_pending"),
        ({"windows": [10**7]}, {"y_pred": "1"}, ValueError, "cannot fill a count window"),
        ({}, {"prediction": "1"}, ValueError, "named 'y_pred' or 'score'; they have.*'prediction'"),
        ({"by": ("shop",)}, {"y_pred": "1"}, ValueError, "predictions need a column named 'shop'"),
        (THREE, {"y_pred": "1", "score": "1D"}, ValueError, "this monitor has none"),
        ({**THREE, "positive": 1}, {"score": "1D"}, ValueError, "named 'y_pred';"),
        (
            {},
            {"y_pred": "'1'"},
            TypeError,
            r"'y_pred' of the predictions has type string.*\(0, 1\)",
        ),
        ({}, {"score": "array(1D)"}, TypeError, "'score' .* must hold numbers"),
        ({}, {"y_pred": "1", "prediction_id": "true"}, TypeError, "type boolean"),
        ({}, {"y_pred": "1", "timestamp": "'today'"}, TypeError, "timestamps or epoch seconds"),
        ({"by": ("shop",)}, {"y_pred": "1", "shop": "array(1)"}, TypeError, "'shop' .* array"),
    ],
)
def test_what_spark_cannot_honour_is_refused_by_name(spark, settings, columns, error, message):
    with pytest.raises(error, match=message):
        count(spark, watch(**{"by": (), **settings}), columns, {"y_true": "1"})


def test_without_pyspark_the_import_says_how_to_install_it():
    script = "import sys; sys.modules['pyspark'] = None; import streameval.spark"
    failed = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert 'pip install ".[spark]"' in failed.stderr.splitlines()[-1]
