"""Labels that come late, for some predictions only, or twice; and logs loaded into a store."""

import json
from datetime import UTC, datetime

import numpy as np
import pandas as pd
import pytest

import streameval as se
from streameval.cli import main
from tests.replay.logs import START, counts, csv, with_outage

HOUR, DAY = 3_600, 86_400
REPORTED = ("--label-time", "reported_at", "--feedback", "reported", "--label-timeout", "8d")


@pytest.fixture
def few_readings(monkeypatch):
    """Spares a test of the final figures the hundreds of readings for the chart and the alarm."""
    monkeypatch.setattr("streameval.replay.playback._READINGS", 5)


def chargebacks(days=40, fall=25, a_day=400, fraud_share=0.2):
    """Payments, and a label for each fraud: within hours if it was flagged, and days if not."""
    random, size = np.random.default_rng(0), days * a_day
    time = np.sort(START + random.integers(0, days * DAY, size))
    fraud, region = random.random(size) < fraud_share, random.choice(["east", "west"], size)
    recall = np.where((time > START + fall * DAY) & (region == "west"), 0.4, 0.85)
    flagged = random.random(size) < np.where(fraud, recall, 0.01)
    delay = np.where(flagged, 4 * HOUR, 2 * DAY) * random.lognormal(0, 0.4, size)
    payments = pd.DataFrame({"id": range(size), "time": time, "region": region, "y_pred": flagged})
    labels = pd.DataFrame({"id": range(size), "y_true": 1, "reported_at": time + delay.round(3)})
    return payments, labels[fraud & (labels.reported_at < time[-1])]


def watch_live(payments, labels, **settings):
    """A service's monitor, scraped every hour, and the times of its pages."""
    scrapes = range(START + HOUR, payments.time.max() + 1, HOUR)
    events = [(time, 0, None) for time in scrapes]
    events += [(row.time, 1, row) for row in payments.itertuples()]
    events += [(row.reported_at, 2, row) for row in labels.itertuples()]
    now, pages = payments.time.min(), []
    monitor = se.Monitor(
        "live",
        windows=["10d"],
        by=["region"],
        label_timeout="8d",
        alarm=se.RecallDrop(0.85),
        on_alarm=lambda change: pages.append((change.open, now)),
        clock=lambda: now,
        registry=None,
        **settings,
    )
    for now, kind, row in sorted(events, key=lambda event: event[:2]):  # noqa: B007 - the clock
        if kind == 0:
            monitor.snapshot("10d")
        elif kind == 1:
            monitor.slice(region=row.region).record_prediction(row.id, row.y_pred)
        else:
            monitor.record_label(row.id, row.y_true)
    return monitor, [(is_open, datetime.fromtimestamp(t, UTC).isoformat()) for is_open, t in pages]


def pages(result):
    moments = [(key == "opened", a[key]) for a in result["alarms"] for key in ("opened", "closed")]
    return [(is_open, moment["time"]) for is_open, moment in moments if moment]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("flags", "settings"),
    [
        (("--feedback", "reported"), {"feedback": "reported"}),
        (("--default-label", "0"), {"default_label": 0}),
        ((), {}),
    ],
    ids=["reported", "default label", "plain"],
)
def test_a_chargeback_log_gives_the_pages_of_a_live_monitor(replay, flags, settings):
    # With more payments a day, replay would read the monitor four times an hour.
    payments, labels = chargebacks(days=22, fall=11, a_day=360, fraud_share=1 / 3)
    live, live_pages = watch_live(payments, labels, **settings)
    flags += ("--label-time", "reported_at", "--label-timeout", "8d", "--reference", "0.85")
    shuffled = csv(labels.sample(frac=1, random_state=0))
    result = replay.json(
        csv(payments), *flags, "--window", "10d", "--by", "region", labels=shuffled
    )
    assert pages(result) == live_pages != []
    assert result["window"]["recall"] == pytest.approx(live.snapshot("10d").recall)
    (cause,) = result["alarms"][-1]["diagnosis"]["causes"]
    assert cause["slice"] == {"region": "west"}


def test_one_file_may_hold_the_label_times(replay, few_readings):
    payments, labels = chargebacks(days=12, a_day=50)
    apart = replay.json(csv(payments), *REPORTED, labels=csv(labels))
    log = payments.merge(labels, how="left").fillna({"y_true": 0}).drop(columns="id")
    together = replay.json(csv(log), *REPORTED)
    assert together["matrix"] == apart["matrix"]
    assert together["n"] == len(payments)


def test_a_label_needs_its_time(replay):
    log = "y_true,y_pred,time,came\n1,1,2024-03-13,2024-03-14\n,0,2024-03-13,\n1,0,2024-03-13,\n"
    assert "row 4: the label has no time" in replay.refusal(log, "--label-time", "came")
    rows = replay.json(log, "--label-time", "came", "--skip-bad-rows")["rows"]
    assert (rows["outcomes"], rows["unlabelled"], rows["bad"]) == (1, 1, 1)


def test_a_label_after_the_timeout_does_not_count(replay):
    log = "y_true,y_pred,time,came\n1,1,2024-03-01,2024-03-02\n1,0,2024-03-01,2024-03-20\n"
    late = replay.json(log, "--label-time", "came")
    assert counts(late) == (1, 0, 0, 0)
    assert "--label-timeout" in late["notes"][0]
    patient = replay.json(log, "--label-time", "came", "--label-timeout", "30d")
    assert (counts(patient), patient["notes"]) == ((1, 0, 1, 0), [])


def test_sampled_reviews_are_projected(replay, few_readings):
    log = with_outage(8_000, slice(0))
    reviewed = log.assign(y_true=log.y_true.where((log.y_pred == 1) | (log.id % 5 == 0)))
    recall = log.y_pred[log.y_true == 1].mean()
    assert replay.json(csv(reviewed))["recall"] > recall + 0.05
    result = replay.json(csv(reviewed), "--feedback", "sampled")
    assert result["recall"] == pytest.approx(recall, abs=0.02)
    assert (result["n"], result["rows"]["outcomes"]) == (8_000, reviewed.y_true.count())


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ((), (1, 0, 0, 0)),
        (("--relabel",), (0, 1, 0, 0)),
        (("--label-time", "came"), (0, 1, 0, 0)),
        (("--label-time", "came", "--relabel"), (1, 0, 0, 0)),
    ],
)
def test_a_correction_replaces_a_label_only_when_asked_to(replay, flags, expected):
    labels = "id,y_true,came\na,1,2024-03-15\na,0,2024-03-14\n"
    assert (
        counts(replay.json("id,y_pred,time\na,1,2024-03-13\n", *flags, labels=labels)) == expected
    )
    one_file = (
        "id,y_true,came,y_pred,time\na,1,2024-03-15,1,2024-03-13\na,0,2024-03-14,1,2024-03-13"
    )
    assert counts(replay.json(one_file, *flags, "--drop-duplicates")) == expected


@pytest.mark.parametrize(
    ("log", "flags", "message"),
    [
        ("y_true,y_pred,time\n1,1,2024-03-13", ("--feedback", "reported"), "needs --label-time"),
        ("y_true,y_pred\n1,1", ("--feedback", "sampled"), "Name one with --time"),
        ("y_true,y_pred\n1,1", ("--model", "fraud"), "--store"),
        ("y_true,y_pred\n1,1", ("--model", "fraud", "--store", "ftp://x"), "sqlite"),
    ],
)
def test_what_a_flag_lacks_is_named(replay, log, flags, message):
    assert message in replay.refusal(log, *flags)


STORE = "sqlite:///state.db"
STORED = ("--store", STORE, "--model", "fraud")


@pytest.mark.parametrize("exists", [False, True])
def test_history_teaches_a_stored_monitor_its_delays(replay, few_readings, exists):
    payments, labels = chargebacks(days=16, a_day=200)
    shift = int(datetime.now(UTC).timestamp()) - payments.time.max()
    payments.time += shift
    labels = labels.assign(reported_at=labels.reported_at + shift)
    flags = (*REPORTED, "--window", "10d", "--by", "region")
    if exists:
        settings = {"windows": ["10d"], "by": ["region"], "label_timeout": "8d"}
        se.Monitor("fraud", feedback="reported", store=STORE, registry=None, **settings).close()
        flags = REPORTED[:2]
    for _ in range(2):
        replay.json(csv(payments), *flags, *STORED, labels=csv(labels))
        with se.Monitor.open("fraud", STORE) as monitor:
            assert monitor.snapshot("10d").recall == pytest.approx(0.85, abs=0.04)
            assert monitor.snapshot().n == len(payments)
            assert set(monitor.slices()) == {("east",), ("west",)}


def test_a_replay_and_its_stored_monitor_agree_when_the_labels_end_early(replay, few_readings):
    payments, labels = chargebacks(days=9, a_day=170)
    labels = labels[labels.reported_at < payments.time.max() - 1.5 * DAY]
    shift = int(datetime.now(UTC).timestamp()) - payments.time.max()
    payments.time += shift
    labels = labels.assign(reported_at=labels.reported_at + shift)
    result = replay.json(csv(payments), *REPORTED, "--window", "4d", *STORED, labels=csv(labels))
    with se.Monitor.open("fraud", STORE) as monitor:
        assert monitor.snapshot("4d").recall == pytest.approx(result["window"]["recall"], abs=5e-4)


class TestLabels:
    @pytest.fixture
    def monitor(self, replay):
        settings = {"classes": ["ham", "spam"], "positive": "spam", "relabel": True}
        with se.Monitor("fraud", store=STORE, registry=None, **settings) as monitor:
            monitor.record_predictions([1, 2, 3], ["spam", "spam", "ham"])
            monitor.flush()
            yield monitor

    @pytest.fixture
    def load(self, replay, capsys):
        def load(content, *flags):
            status = main(["labels", replay.save("labels.csv", content), *STORED, *flags])
            return status, *capsys.readouterr()

        return load

    def test_each_row_is_accounted_for_and_a_second_load_changes_nothing(self, monitor, load):
        labels = "id;Label\n1;SPAM\n2;spam\n2;ham\n3;spam\n3;spam\n9;ham\n8;\n7;eggs\n"
        first, second = (json.loads(load(labels, "--json", "--skip-bad-rows")[1]) for _ in "12")
        expected = {"read": 8, "skipped": 0, "empty": 1, "bad": 1}
        expected |= {"matched": 3, "waited": 1, "repeats": 1, "corrections": 1}
        assert first.items() >= expected.items()
        expected |= {"matched": 0, "waited": 0, "repeats": 6, "corrections": 0}
        assert second.items() >= expected.items()
        assert len(first["notes"]) == len(second["notes"]) == 1
        assert monitor.snapshot().matrix.tolist() == [[0, 1], [1, 1]]

    def test_a_bad_row_stops_the_load_before_any_label_counts(self, monitor, load):
        status, _, errors = load("id,label\n1,spam\n2,eggs\n")
        assert (status, monitor.snapshot().n) == (2, 0)
        assert "labels.csv, row 3: 'eggs'" in errors

    def test_the_later_time_wins(self, monitor, load):
        now = monitor.now()
        labels = f"id,label,at\n1,ham,{now + 2}\n1,spam,{now + 1}\n"
        assert "1 matched, 0 waited, 0 repeats, 1 corrections" in load(labels, "--label-time=at")[1]
        assert monitor.snapshot().fp == 1

    def test_a_time_in_the_future_stops_the_load(self, monitor, load):
        labels = f"id,label,at\n1,ham,{monitor.now()}\n2,spam,5680281600\n"
        status, _, errors = load(labels, "--label-time=at")
        assert (status, monitor.snapshot().n) == (2, 0)
        assert "row 3" in errors

    def test_an_unknown_monitor_is_refused_with_those_there_are(self, monitor, load):
        status, _, errors = load("id,label\n1,spam\n", "--model", "spam")
        assert status == 2
        assert "'fraud'" in errors
