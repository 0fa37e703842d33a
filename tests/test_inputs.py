"""Missing values, bad values and bad settings."""

import enum
import math
import uuid
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from prometheus_client import CollectorRegistry

import streameval as se
from tests.support import cells, errors, exported, sample, samples

MISSING = [None, math.nan, np.float32("nan"), pd.NA]


def test_values_match_by_equality(new_monitor):
    monitor = new_monitor()
    ones = [True, 1, 1.0, np.int64(1), np.uint8(1), np.True_, Decimal(1)] * 2
    for one in ones:
        monitor.update(one, one)
    assert cells(monitor.snapshot()) == (len(ones), 0, 0, 0)


def test_a_number_and_its_text_are_two_classes(new_monitor, registry):
    new_monitor(classes=(1, "1"), positive="1").update(1, "1")
    assert sample(registry, "predictions_total", predicted="'1'") == 1
    assert sample(registry, "predictions_total", predicted="1") == 0


def test_enums_can_be_classes(new_monitor, any_store):
    verdict = enum.Enum("Verdict", "OK FRAUD")
    monitor = new_monitor(classes=verdict, positive=verdict.FRAUD)
    monitor.update(verdict.FRAUD, verdict.OK)
    assert monitor.snapshot().fn == 1


@pytest.mark.parametrize("missing", MISSING)
def test_a_missing_truth_is_a_prediction_without_an_outcome(new_monitor, registry, missing):
    monitor = new_monitor()
    for pair in [(1, 1), (1, 0), (missing, 1)]:
        monitor.update(*pair)
    snapshot = monitor.snapshot()
    assert (snapshot.n, snapshot.recall, snapshot.precision) == (2, 0.5, 1)
    assert sum(each.value for each in samples(registry, "predictions_total")) == 3


@pytest.mark.parametrize("missing", MISSING)
def test_a_missing_prediction_is_an_abstention(new_monitor, registry, missing):
    monitor = new_monitor()
    monitor.update(1, missing, score=missing)
    monitor.update_many([1, 0], [1, 0])
    assert (monitor.snapshot().n, monitor.snapshot().abstentions) == (2, 1)
    assert sample(registry, "abstentions_total") == 1


def test_a_score_at_the_threshold_is_positive_and_y_pred_outranks_it(new_monitor):
    monitor = new_monitor(threshold=0.7)
    monitor.update(1, score=0.7)
    monitor.update(1, score=math.nextafter(0.7, 0))
    monitor.update(0, 1, score=0.1)
    assert cells(monitor.snapshot()) == (1, 1, 1, 0)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m: m.update("1", 1), "y_true is '1'.*it is text"),
        (lambda m: m.update(1, 0.83), "y_pred is 0.83.*score="),
        (lambda m: m.update([1], [1]), "use update_many"),
        (lambda m: m.update(1, np.array([1])), "use update_many"),
        (lambda m: m.update(10**5000, 1), "y_true is <int"),
        (lambda m: m.update(1, score=1.5), "score is 1.5"),
        (lambda m: m.update_many([1], score=[1.3]), "score is 1.3.*returns='logits'"),
        (lambda m: m.update(1, -2.5), "y_pred is -2.5.*returns='logits'"),
        (lambda m: m.update(1, -1), r"1 means inlier.*classes=\(1, -1\), positive=-1"),
        (lambda m: m.update_many([1, 1], np.array([1, -1])), "position 1.*1 means inlier"),
        (lambda m: m.update(1, np.array(2)), "not one of the classes"),
        (lambda m: m.update(1, 1, timestamp="1701011200123"), "a timestamp must be"),
        (lambda m: m.update(1, 1, timestamp="2023-02-30"), "a timestamp must be"),
        (lambda m: m.record_prediction(b"", 1), "not empty"),
        (lambda m: m.record_prediction(Decimal("7.5"), 1), "an id must be"),
        (lambda m: m.record_prediction(Decimal("NaN"), 1), "an id must be"),
        (lambda m: m.record_prediction(Decimal("1e999999"), 1), "an id must be"),
        (lambda m: m.update(1, score=-math.inf), "score is -inf"),
        (lambda m: m.update(1, score="0.5"), "score is '0.5'"),
        (lambda m: m.update(1, score=np.array([0.2, 0.8])), "must be one number"),
        (lambda m: m.update(1, 1, timestamp=1.7e12), "milliseconds"),
        (lambda m: m.update(1, 1, timestamp=math.nan), "a timestamp must be"),
        (lambda m: m.update(1, 1, timestamp=-1e300), "a timestamp must be"),
        (lambda m: m.update(1, 1, timestamp=-(10**400)), "a timestamp must be"),
        (lambda m: m.update(1, 1, timestamp=pd.NaT), "a timestamp must be"),
        (lambda m: m.update(1, 1, timestamp="noon"), "got 'noon'"),
        (lambda m: m.record_prediction(7.5, 1), "an id must be.*7.5"),
        (lambda m: m.record_prediction(2.0**53, 1), "an id must be"),
        (lambda m: m.record_predictions(np.float32([2**24]), [1]), "an id must be"),
        (lambda m: m.record_prediction(True, 1), "an id must be"),
        (lambda m: m.record_prediction(np.True_, 1), "an id must be"),
        (lambda m: m.record_prediction("", 1), "not empty"),
        (lambda m: m.record_prediction("x" * 257, 1), "longer than 256"),
        (lambda m: m.record_label(None, 1), "an id must be"),
        (lambda m: m.record_label(pd.NA, 1), "an id must be"),
        (lambda m: m.record_labels([1, math.nan], [1, 1]), "position 1: an id"),
        (lambda m: m.record_labels([1], None), "y_true must be a list"),
        (lambda m: m.slice(region="eu"), "no slices"),
    ],
)
def test_a_refused_call_names_the_cause_and_changes_nothing(new_monitor, registry, call, message):
    monitor = new_monitor(windows=[5, "1m"])
    before = exported(registry, but=["errors"])
    with pytest.raises(se.InvalidEvent, match=message):
        call(monitor)
    assert exported(registry, but=["errors"]) == before
    assert errors(registry) == {"invalid_event": 1}


def test_scores_need_a_positive_class_and_among_many_a_prediction(new_monitor):
    with pytest.raises(se.InvalidEvent, match="positive="):
        new_monitor("macro", classes=(0, 1, 2)).update(1, 1, score=0.5)
    monitor = new_monitor(classes=(0, 1, 2), positive=2)
    with pytest.raises(se.InvalidEvent, match="pass y_pred too"):
        monitor.update(1, score=0.5)
    monitor.update_many([2, 1], [2, 0], score=[0.9, 0.2])
    assert monitor.snapshot().roc_auc == 1


@pytest.mark.parametrize(("whole", "real"), [(np.int64, np.float64), (np.uint8, np.float32)])
def test_numpy_numbers_count_as_python_ones_do(new_monitor, any_store, whole, real):
    """Compiled code converts them by itself, so this is a test of the plain build."""

    def run(whole, real, **settings):
        monitor = new_monitor(
            **settings,
            registry=(registry := CollectorRegistry()),
            windows=[whole(200), "1m"],
            threshold=real(0.25),
            costs=se.Costs(fp=whole(100), fn=real(0.5)),
            alarm=se.RecallDrop(real(0.75), positives_per_false_alarm=whole(100)),
            max_pending=whole(255),
            default_label=whole(0),
            clock=lambda: real(1024),
        )
        monitor.update(whole(1), None)
        for number in map(whole, range(250)):
            monitor.update(whole(1), score=real(int(number) / 256), timestamp=real(1000))
            monitor.record_prediction(number, score=real(0.5))
            monitor.record_label(number, real(1), timestamp=whole(250))
        row = {"y_true": whole(0), "score": real(0.5), "count": whole(200), "delay": real(2)}
        monitor.add_counts([row, row], batch_id=whole(1), label_results={"expired": whole(9)})
        assert monitor.snapshot().n == 650
        return exported(registry)

    assert run(whole, real) == run(int, float, store=None)


def test_ids_match_by_their_text(new_monitor, any_store):
    monitor, token = new_monitor(), uuid.UUID(int=5)
    same = [(7, "7"), (8.0, np.int32(8)), (token, str(token)), (np.str_("a"), "a")]
    same += [(text, text) for text in ("\0", "\0\0", "\ud800", "é" * 200, "é" * 199, "'; --")]
    same += [(b"r1", "r1"), (bytearray("ж".encode()), "ж"), (memoryview(b"10"), 10)]
    same += [(b"\xff", b"\xff"), (b"\xfe", b"\xfe"), (Decimal("11.00"), 11), (np.array(12), 12)]
    for first, second in same:
        monitor.record_prediction(first, 1)
        monitor.record_label(second, 1)
    monitor.record_prediction("09", 1)
    monitor.record_label(9, 1)
    assert monitor.snapshot().n == len(same)


@pytest.mark.parametrize("container", [list, np.array, pd.Series, pl.Series, pa.array])
def test_a_batch_of_ids_may_be_bytes(new_monitor, container):
    monitor = new_monitor()
    monitor.record_predictions(container([b"r1", b"r22"]), [1, 0])
    monitor.record_labels(["r22", "r1"], [0, 1])
    assert cells(monitor.snapshot()) == (1, 0, 0, 1)


def test_a_score_just_out_of_range_is_rounding(new_monitor):
    monitor, scores = new_monitor(), [1.0000001, -1e-9]
    for column in (scores, np.array(scores), np.float32(scores)):
        monitor.update_many([1, 0], score=column)
        monitor.update(1, score=column[0])
        monitor.update(0, score=column[1])
    assert cells(monitor.snapshot()) == cells(monitor.snapshot().estimated) == (6, 0, 0, 6)


@pytest.mark.parametrize("narrow", [np.float32, np.float16])
@pytest.mark.parametrize("threshold", [0.7, 0.1, 1 / 3, 0.123456789, 0.9999])
def test_a_narrow_score_meets_the_threshold_as_in_numpy(new_monitor, narrow, threshold):
    at = narrow(threshold)
    scores = np.array([np.nextafter(at, narrow(0)), at, np.nextafter(at, narrow(1))])
    columns = [scores, list(scores), scores[:, None]]
    if narrow is np.float32:
        columns += [pd.Series(scores, dtype="Float32"), pl.Series(scores), pa.array(scores)]
    monitor = new_monitor(threshold=threshold)
    for score in (*scores, *map(np.array, scores)):
        monitor.update(1, score=score)
    for column in columns:
        monitor.update_many([1, 1, 1], score=column)
    assert monitor.snapshot().recall == (scores >= threshold).mean()


def test_float32_scores_meet_every_hundredth_as_in_numpy(new_monitor):
    monitor, scores = new_monitor(), np.float32(np.arange(101) / 100)
    monitor.update_many([1] * 101, score=scores)
    thresholds, snapshot = (np.arange(101) / 100).tolist(), monitor.snapshot()
    expected = [(scores >= each).sum() for each in thresholds]
    assert [snapshot.at_threshold(each).tp for each in thresholds] == expected


def test_an_array_of_no_dimensions_is_its_value(new_monitor, clock):
    monitor, one, now = new_monitor(by=["version"]), np.array(1), np.array(clock.now)
    monitor.slice(version=np.array(2.0)).update(one, one, score=np.array(0.9), timestamp=now)
    monitor.update_many([one, np.array(np.nan)], [one, one], timestamp=now, by={"version": one})
    assert {key: each.tp for key, each in monitor.slices().items()} == {("2",): 1, ("1",): 1}


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pa.table])
def test_slices_may_come_as_any_data_frame(new_monitor, frame):
    monitor = new_monitor(by=["region", "version"])
    monitor.update_many([1, 1], [1, 0], by=frame({"version": [1, 2], "region": ["eu", None]}))
    recalls = {key: each.recall for key, each in monitor.slices().items()}
    assert recalls == {("eu", "1"): 1, ("__missing__", "2"): 0}
    with pytest.raises(se.InvalidEvent, match=r"but got \['region'\]"):
        monitor.update_many([1], [1], by=frame({"region": ["eu"]}))


@pytest.mark.parametrize(
    "midnight",
    [
        date(2023, 11, 14),
        "2023-11-14",
        "20231114",
        "2023-11-14 00:00:00",
        "2023-11-14T00:00:00.000Z",
        "2023-11-14T05:30:00+05:30",
    ],
)
def test_a_timestamp_may_be_a_date_or_iso_text(new_monitor, clock, midnight):
    clock.now = datetime(2023, 11, 14, 0, 10, tzinfo=UTC).timestamp()
    monitor = new_monitor(windows=["9m", "11m"])
    monitor.update(1, 1, timestamp=midnight)
    for times in (midnight, [midnight], np.array([midnight]), pl.Series([midnight])):
        monitor.update_many([1], [1], timestamp=times)
    assert (monitor.snapshot("9m").n, monitor.snapshot("11m").n) == (0, 5)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"name": ""}, "name must be text"),
        ({"classes": [1]}, "from 2 to 1,000 classes"),
        ({"classes": range(10**12)}, "from 2 to 1,000 classes"),
        ({"classes": "ab"}, "list or tuple"),
        ({"classes": (1, True)}, "repeat"),
        ({"classes": (0, None)}, "not None"),
        ({"classes": ("ok", "fraud")}, "positive="),
        ({"positive": 2}, "positive is 2"),
        ({"default_label": "0"}, "default_label is '0'"),
        ({"windows": [0]}, "from 1 to"),
        ({"windows": [True]}, "whole number"),
        ({"windows": [1.5]}, "whole number"),
        ({"windows": ["15"]}, "'15m'"),
        ({"windows": [timedelta(0)]}, "from 10ms"),
        ({"windows": range(1, 10**9)}, "at most 16 windows"),
        ({"windows": [10**9], "by": ["user"]}, "GiB"),
        ({"threshold": math.nan}, "threshold"),
        ({"costs": {"fp": 1}}, r"Costs\(fp="),
        ({"costs": se.Costs(fp=1), "classes": (0, 1, 2)}, r"map \(truth, prediction\)"),
        ({"by": ["model"]}, "clashes"),
        ({"by": ["le"]}, "clashes"),
        ({"by": ["a b"]}, "label name"),
        ({"by": ["a", "a"]}, "distinct"),
        ({"alarm": 0.9}, "RecallDrop"),
        ({"alarm": se.RecallDrop(per_slice=True)}, "needs slices"),
        ({"on_alarm": print}, "needs alarm="),
        ({"label_timeout": 60}, "label_timeout must be"),
        ({"max_pending": 0}, "max_pending"),
        ({"calibration": lambda scores: scores * 2}, "from 0 to 1"),
        ({"clock": 5}, "clock must be a function"),
        ({"clock": lambda: math.nan}, "the clock returned nan"),
        ({"store": "mysql://user:secret@127.0.0.1"}, "^(?!.*secret)store must be a URL"),
        ({"store": "sqlite:///:memory:"}, "needs a file"),
    ],
)
def test_bad_settings_raise_at_construction(new_monitor, registry, settings, message):
    with pytest.raises(ValueError, match=message):
        new_monitor(**settings)
    assert not exported(registry)


@pytest.mark.parametrize(
    "settings",
    [
        {"reference": 1},
        {"reference": 90},
        {"reference": 0.5, "tolerance": 0.5},
        {"tolerance": -0.1},
        {"positives_per_false_alarm": 0},
        {"warmup": 5},
    ],
)
def test_bad_alarm_settings_are_named(settings):
    with pytest.raises(ValueError, match=list(settings)[-1]):
        se.RecallDrop(**settings)
