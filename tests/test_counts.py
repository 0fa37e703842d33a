"""Tables of counts, as another engine would add them."""

from collections import Counter

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from prometheus_client import CollectorRegistry

import streameval as se
from tests.support import books, cells, errors, exported, sample


def table(tp=0, fp=0, fn=0, tn=0):
    pairs = {(1, 1): tp, (0, 1): fp, (1, 0): fn, (0, 0): tn}
    return [{"y_true": t, "y_pred": p, "count": count} for (t, p), count in pairs.items()]


def test_a_table_counts_as_its_events_would(new_monitor, any_store, registry):
    rng, settings = np.random.default_rng(0), {"windows": [5000, "1m"], "by": ["region"]}
    rows = [
        (rng.choice([0, 1, None]), rng.choice([0.1, 0.7, None]), rng.choice(["eu", "us"]))
        for _ in range(1000)
    ]
    single = new_monitor(**settings, store=None, registry=(other := CollectorRegistry()))
    for truth, score, region in rows:
        single.slice(region=region).update(truth, score=score)
    columns = ("y_true", "score", "region", "count")
    frame = pd.DataFrame([(*row, n) for row, n in Counter(rows).items()], columns=columns)
    new_monitor(**settings).add_counts(frame, batch_id=1)
    assert exported(registry) == exported(other)


def test_a_batch_counts_once_whoever_repeats_it(new_monitor, shared_store):
    first = new_monitor()
    first.add_counts(table(tp=10**10), batch_id=7)
    first.close()
    second = new_monitor()
    second.add_counts(table(tp=10**10), batch_id="7")
    second.add_counts(table(fn=1), batch_id=8)
    assert cells(second.snapshot()) == (10**10, 0, 1, 0)


def test_predictions_books_and_delays_can_come_apart(new_monitor, any_store, registry):
    monitor = new_monitor()
    monitor.add_counts(
        [{"y_true": 1, "y_pred": 1, "count": 2, "delay": 30}],
        predictions=[{"y_pred": 1, "count": 5}, {"count": 1}],
        label_results={"matched": 2, "duplicate": 3},
        invalid=4,
        batch_id=0,
    )
    assert (monitor.snapshot().tp, monitor.snapshot().abstentions) == (2, 1)
    assert sample(registry, "predictions_total", predicted="1") == 5
    assert sample(registry, "label_delay_seconds_sum") == 60
    assert books(registry, "label") == {"matched": 2, "duplicate": 3}
    assert errors(registry) == {"invalid_event": 4}


def test_a_count_window_takes_a_fair_share_of_each_row(new_monitor):
    monitor, rare = new_monitor(windows=[1000]), 0
    for batch in range(200):
        monitor.add_counts(table(tp=60_000, fp=25, fn=20_000, tn=19_975), batch_id=batch)
        snapshot = monitor.snapshot(1000)
        assert snapshot.n == 1000
        assert cells(snapshot) == pytest.approx((600, 0, 200, 200), abs=2)
        rare += snapshot.fp
    assert rare == pytest.approx(50, abs=20)


def test_the_alarm_keeps_its_false_alarm_rate(new_monitor):
    rng, changes = np.random.default_rng(1), []
    alarm = se.RecallDrop(0.9, tolerance=0, positives_per_false_alarm=10_000)
    monitor = new_monitor(alarm=alarm, on_alarm=changes.append)
    for batch, found in enumerate(rng.binomial(2000, 0.9, 200)):
        monitor.add_counts(table(tp=found, fn=2000 - found), batch_id=batch)
    assert 15 <= sum(change.open for change in changes) <= 50  # 40 are asked for
    monitor.add_counts(table(tp=700, fn=300), batch_id="drop")
    assert monitor.snapshot().alarm_open


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({"y_true": 1, "y_pred": 1}, "count must be a whole number"),
        ({"y_true": 1, "y_pred": 1, "count": -1}, "count must be"),
        ({"y_true": 1, "y_pred": 1, "count": 1.5}, "count must be"),
        ({"y_true": 2, "y_pred": 1, "count": 1}, "y_true is 2"),
        ({"truth": 1, "count": 1}, "unknown columns {'truth'}"),
        ({"y_true": 1, "y_pred": 1, "count": 1, "delay": -1}, "delay must be"),
    ],
)
def test_a_bad_row_refuses_the_table_and_spares_its_id(new_monitor, row, message):
    monitor = new_monitor()
    with pytest.raises(se.InvalidEvent, match=f"position 4 of outcomes: .*{message}"):
        monitor.add_counts([*table(tp=1), row], batch_id=0)
    monitor.add_counts(table(tn=1), batch_id=0)
    assert cells(monitor.snapshot()) == (0, 0, 0, 1)


def test_a_table_too_large_to_order_is_refused(new_monitor):
    with pytest.raises(se.InvalidEvent, match="at most 1,000,000 events in a count window"):
        new_monitor(windows=[10**7]).add_counts(table(tp=10**7), batch_id=0)


@pytest.mark.parametrize("frame", [list, pd.DataFrame, pl.DataFrame, pa.Table.from_pylist])
def test_a_rows_amount_is_the_sum_over_its_count(new_monitor, any_store, frame):
    monitor = new_monitor(windows=[6, 100, "1m"])
    rows = [
        {"y_true": 1, "y_pred": 0, "count": 3, "amount": 100.0},
        {"y_true": 1, "y_pred": 1, "count": 9, "amount": None},
    ]
    monitor.add_counts(frame(rows), batch_id=0)
    for window in (100, "1m", "all"):
        by_amount = monitor.snapshot(window).by_amount
        assert (by_amount.fn, by_amount.missing_share) == (100, 0.75)
    part = monitor.snapshot(6)
    assert part.by_amount.fn == pytest.approx(part.fn * 100 / 3, abs=0.001)


def test_a_slice_may_still_be_called_amount(new_monitor):
    monitor = new_monitor(by=["amount"])
    monitor.add_counts([{"y_true": 1, "y_pred": 1, "count": 2, "amount": 50}], batch_id=0)
    assert monitor.slice(amount=50).snapshot().tp == 2
    assert not monitor.snapshot().has_amounts
