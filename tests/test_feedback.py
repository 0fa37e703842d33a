"""True figures from labels that come late, or for only some of the predictions."""

import math
import pickle
from dataclasses import replace

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

import streameval as se
from benchmarks import scenarios
from benchmarks.scenarios import DAY, START, Playback
from streameval.feedback.cohorts import CohortTable
from streameval.runtime.clock import Clock
from tests.support import books, cells, exported, sample


def reviewed(monitor, name, predicted, count, labels):
    """Records so many predictions, of which the first get these labels."""
    ids = [f"{name}-{predicted}-{i}" for i in range(count)]
    monitor.record_predictions(ids, [predicted] * count)
    monitor.record_labels(ids[: len(labels)], labels)


def review_a_tenth(monitor, name="a"):
    reviewed(monitor, name, 1, 100, [1] * 70 + [0] * 30)
    reviewed(monitor, name, 0, 1000, [1] * 3 + [0] * 97)


def quick_reports(seed, *, days=30, daily=600, recall=lambda day: 0.8, classes=2):
    """Hits are reported within hours, and misses within four days."""
    rng = np.random.default_rng(seed)
    time = np.sort(START + rng.random(days * daily) * days * DAY)
    count = len(time)
    truth = (rng.random(count) < 0.3) * rng.integers(1, classes, count)
    is_hit = rng.random(count) < recall((time - START) / DAY)
    predicted = np.where(truth > 0, truth * is_hit, rng.random(count) < 0.02)
    delay = np.where(predicted > 0, 0.2, 4) * rng.beta(2, 2, count) * DAY
    return scenarios.Stream(time, truth, predicted, np.where(truth > 0, time + delay, np.inf))


REPORTED = {"feedback": "reported", "label_timeout": "5d", "windows": ["7d"]}


def played(stream, days, **settings):
    playback = Playback(stream)
    monitor = playback.monitor(**REPORTED | settings)
    for _ in playback.play(monitor, days):
        pass
    return monitor, playback


def true_recall(stream, start, end):
    chosen = (stream.time >= START + start * DAY) & (stream.time < START + end * DAY)
    return (stream.predicted == 1)[chosen & (stream.truth == 1)].mean()


def covers(snapshot, value, name="recall"):
    low, high = snapshot.interval(name, 0.999)
    return low <= value <= high


@pytest.mark.parametrize("seed", range(5))
def test_cohorts_hold_each_sum_once_whatever_the_order(seed):
    rng = np.random.default_rng(seed)
    times = rng.normal(0, 10 ** rng.uniform(1, 6), 500)
    columns, clock = rng.integers(0, 5, 500), Clock(lambda: 1e9)
    for order in (np.argsort(times), rng.permutation(500)):
        table = CohortTable(4.0, 9, 4, 2, clock)
        for row in order:
            table.add(times[row], columns[row], 1)
        sums = np.frombuffer(table.cells).reshape(-1, table.columns)
        for row, start, end in table.cohorts():
            inside = columns[(times >= 4 * start) & (times < 4 * end)]
            assert sums[row].tolist() == np.bincount(inside, minlength=table.columns).tolist()
        assert sums.sum() == 500


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"feedback": "late"}, "'sampled' or 'reported'"),
        ({"feedback": "sampled", "windows": [1000]}, "use a duration"),
        ({"feedback": "sampled", "default_label": 0}, "use feedback='reported'"),
        ({"feedback": "reported", "classes": ["a", "b", "c"]}, "default_label="),
        ({"relabel": True, "windows": [1000]}, "use a duration"),
    ],
)
def test_settings_that_cannot_work_are_refused(new_monitor, settings, message):
    with pytest.raises(ValueError, match=message):
        new_monitor(**settings)


class TestSampled:
    def test_each_label_stands_for_the_unreviewed(self, new_monitor, registry, any_store):
        monitor = new_monitor(feedback="sampled", windows=["1h"], costs=se.Costs(fn=10))
        review_a_tenth(monitor)
        monitor.update(None, None)
        for snapshot in (monitor.snapshot(), monitor.snapshot("1h")):
            assert (cells(snapshot), cells(snapshot.observed)) == (
                (70, 30, 30, 970),
                (70, 30, 3, 97),
            )
            assert (snapshot.n, snapshot.abstentions) == (1100, 1)
            assert (snapshot.recall, snapshot.total_cost) == pytest.approx((0.7, 300))
            assert snapshot.label_rates == {0: 0.1, 1: 1}
        assert "1,100 predictions, projected from 200 labels" in str(snapshot)
        assert sample(registry, "recall", window="1h") == pytest.approx(0.7)
        assert sample(registry, "outcomes_total", outcome="fn") == 3
        assert sample(registry, "label_rate", window="1h", predicted="0") == 0.1
        assert 3 < sample(registry, "window_effective_positives", window="1h") < 30

    def test_figures_use_the_unrounded_counts(self, new_monitor):
        monitor = new_monitor(feedback="sampled")
        reviewed(monitor, "a", 1, 1, [1])
        reviewed(monitor, "a", 0, 10, [1, 0, 0])
        snapshot = monitor.snapshot()
        assert (snapshot.fn, snapshot.n, snapshot.recall) == (3, 11, pytest.approx(3 / 13))
        assert pickle.loads(pickle.dumps(snapshot)).recall == snapshot.recall

    def test_the_interval_is_wide_while_no_miss_has_been_seen(self, new_monitor):
        monitor = new_monitor(feedback="sampled")
        reviewed(monitor, "a", 1, 100, [1] * 100)
        reviewed(monitor, "a", 0, 10_000, [0] * 100)
        low, high = monitor.snapshot().interval("recall")
        assert (low, high) == (pytest.approx(100 / (100 + 384), rel=0.02), 1)

    def test_with_every_label_in_it_is_an_ordinary_monitor_that_warns(self, new_monitor, registry):
        rng = np.random.default_rng(0)
        truth, score = rng.integers(0, 2, 500), rng.random(500)
        plain, monitor = new_monitor("plain", registry=None), new_monitor(feedback="sampled")
        for each in (plain, monitor):
            each.update_many(truth, score=score)
        ours, theirs = monitor.snapshot(), plain.snapshot()
        for name in ("recall", "mcc", "roc_auc", "average_precision", "calibration_error"):
            assert getattr(ours, name) == pytest.approx(getattr(theirs, name))
        for name in ("recall", "accuracy"):
            assert ours.interval(name) == pytest.approx(theirs.interval(name))
        assert ours.estimated == theirs.estimated
        assert "must be recorded too" in str(ours)
        assert sample(registry, "label_warning", reason="all_labelled") == 1

    def test_a_label_counts_in_the_window_of_its_prediction(self, new_monitor, clock):
        monitor = new_monitor(feedback="sampled", windows=["1h"])
        monitor.record_prediction("old", 0)
        clock.advance(7200)
        monitor.record_label("old", 1)
        monitor.update(1, 1)
        assert (monitor.snapshot("1h").recall, monitor.snapshot().recall) == (1, 0.5)

    def test_a_clock_that_is_set_back_does_not_blind_it(self, new_monitor, clock):
        monitor = new_monitor(feedback="sampled", windows=["1h"])
        monitor.update(1, 1)
        clock.advance(-DAY)
        monitor.update(1, 0)
        assert monitor.snapshot("1h").recall == 0.5

    def test_a_change_in_the_rate_of_review_does_not_tilt_it(self, new_monitor, clock):
        monitor = new_monitor(feedback="sampled")
        reviewed(monitor, "a", 0, 10_000, [0] * 100)
        clock.advance(30 * DAY)
        reviewed(monitor, "b", 0, 1000, [1] * 500)
        assert monitor.snapshot().fn == 1000

    def test_the_whole_is_the_sum_of_its_slices(self, new_monitor):
        monitor = new_monitor(feedback="sampled", by=["market"])
        review_a_tenth(monitor.slice(market="a"))
        reviewed(monitor.slice(market="b"), "b", 0, 5000, [1] + [0] * 49)
        reviewed(monitor.slice(market="c"), "c", 0, 150, [])
        misses = {values[0]: each.fn for values, each in monitor.slices().items()}
        assert (misses, monitor.snapshot().fn) == ({"a": 30, "b": 100, "c": 4}, 134)
        assert monitor.slice(market="c").snapshot().fn == 4
        monitor.remove_slice(market="b")
        assert (monitor.snapshot().fn, monitor.slice(market="b").snapshot().n) == (134, 0)

    def test_a_class_without_labels_empties_it_unless_it_is_rare(self, new_monitor, registry):
        monitor = new_monitor(feedback="sampled", classes=["a", "b", "c"])
        reviewed(monitor, "x", "a", 900, ["a"] * 8 + ["b"])
        reviewed(monitor, "x", "c", 5, [])
        snapshot = monitor.snapshot()
        assert snapshot.matrix.tolist() == [[800, 0, 0], [100, 0, 0], [0, 0, 0]]
        assert "class c has a label yet, so those are left out" in str(snapshot)
        reviewed(monitor, "x", "b", 50, [])
        snapshot = monitor.snapshot()
        assert (snapshot.n, snapshot.observed.n, math.isnan(snapshot.accuracy)) == (0, 9, True)
        assert "No prediction of class b, c in this window has a label" in str(snapshot)
        assert sample(registry, "window_unknown", reason="no_labels") == 1

    @pytest.mark.parametrize("as_slice", [False, True])
    def test_review_that_follows_the_score_is_corrected_for(self, registry, as_slice):
        stream = scenarios.with_scores(scenarios.review(0, days=2, daily=30_000), 0)
        playback = Playback(scenarios.with_borderline_review(stream, as_slice=as_slice))
        monitor = playback.monitor(feedback="sampled", registry=registry)
        list(playback.play(monitor, 3))
        snapshot = monitor.snapshot()
        assert (snapshot.notes, covers(snapshot, 0.7)) == ((), True)
        assert sample(registry, "label_warning", reason="uneven_by_score") == 0

    def test_curves_and_amounts_are_projected(self):
        stream = scenarios.with_scores(scenarios.review(1, days=1, daily=200_000), 1)
        rng = np.random.default_rng(1)
        is_reviewed = stream.predicted | (rng.random(len(stream.time)) < 0.2)
        amount = np.where(stream.predicted, 10.0, 50.0)
        label_time = np.where(is_reviewed, stream.time, np.inf)
        stream = replace(stream, amount=amount, label_time=label_time)
        snapshot = played(stream, 1, feedback="sampled")[0].snapshot()
        assert snapshot.roc_auc == pytest.approx(
            roc_auc_score(stream.truth, stream.score), abs=0.005
        )
        assert cells(snapshot.at_threshold(0.5)) == pytest.approx(cells(snapshot), abs=1)
        assert snapshot.by_amount.fn == pytest.approx(50 * snapshot.fn, rel=0.01)
        assert snapshot.by_amount.tp == pytest.approx(10 * snapshot.tp)

    def test_tables_of_counts_are_projected(self, new_monitor, any_store, clock):
        monitor = new_monitor(feedback="sampled", windows=["1h"])
        predictions = [{"y_pred": 1, "count": 70}, {"y_pred": 0, "count": 1000}]
        monitor.add_counts([], predictions=predictions, batch_id=0)
        clock.advance(1800)
        rows = [(1, 1, 70), (1, 0, 3), (0, 0, 97)]
        outcomes = [{"y_true": t, "y_pred": p, "count": n, "delay": 1800} for t, p, n in rows]
        monitor.add_counts(outcomes, predictions=[], batch_id=1)
        assert cells(monitor.snapshot("1h")) == (70, 0, 30, 970)

    def test_a_correction_moves_its_label(self, new_monitor, any_store):
        monitor = new_monitor(feedback="sampled", relabel=True)
        review_a_tenth(monitor)
        monitor.record_label("a-0-50", 1)
        assert cells(monitor.snapshot()) == (70, 30, 40, 960)

    def test_the_alarm_sees_a_fall_that_the_labels_hide(self, new_monitor, clock, any_store):
        changes = []
        monitor = new_monitor(feedback="sampled", alarm=se.RecallDrop(0.7), on_alarm=changes.append)

        def hours(names, misses):
            for name in names:
                reviewed(monitor, name, 1, 70, [1] * 70)
                reviewed(monitor, name, 0, 500, [1] * misses + [0] * (50 - misses))
                clock.advance(3600)
            return monitor.snapshot().alarm_open

        assert not hours(range(10), 3)
        fall = clock.now
        assert hours(range(10, 13), 16)
        assert not hours(range(13, 60), 3)
        assert [(change.open, change.figure) for change in changes] == [
            (True, "recall"),
            (False, "recall"),
        ]
        assert changes[0].since == pytest.approx(fall, abs=600)

    def test_a_reset_accepts_the_fall_and_new_settings_do_not(
        self, new_monitor, clock, shared_store
    ):
        monitor = new_monitor(feedback="sampled", alarm=se.RecallDrop())
        monitor.update_many([1] * 1000, [1] * 900 + [0] * 100)
        clock.advance(3600)
        monitor.update_many([1] * 200, [1, 0] * 100)
        assert monitor.snapshot().alarm_open
        changed = new_monitor(feedback="sampled", alarm=se.RecallDrop(tolerance=0.05))
        assert changed.snapshot().alarm_open
        clock.advance(60)
        changed.reset_alarm()
        clock.advance(3600)
        changed.update_many([1] * 2000, [1, 0] * 1000)
        assert not changed.snapshot().alarm_open


class TestReported:
    def test_recall_is_right_before_the_misses_are_in(self, any_store, registry):
        stream = quick_reports(0, days=14)
        monitor, _ = played(stream, 14, store=any_store, registry=registry)
        with monitor:
            snapshot = monitor.snapshot("7d")
            assert snapshot.recall == pytest.approx(true_recall(stream, 7, 14), abs=0.02)
            assert snapshot.observed.recall > 0.83
            assert snapshot.n == pytest.approx(7 * 600, rel=0.05) == sum(snapshot.predictions)
            assert snapshot.maturity == pytest.approx(1 - 2 / 7, abs=0.03)
            assert sample(registry, "maturity", window="7d") == snapshot.maturity
            assert (
                sample(registry, "outcomes_total", outcome="tp") == monitor.snapshot().observed.tp
            )

    def test_it_is_unknown_until_a_prediction_is_a_timeout_old(self, registry):
        monitor, playback = played(
            quick_reports(0), 4, registry=registry, alarm=se.RecallDrop(0.99)
        )
        snapshot = monitor.snapshot()
        assert (snapshot.n, math.isnan(snapshot.recall), snapshot.alarm_open) == (0, True, False)
        assert "takes 24.1 hours more" in str(snapshot)
        assert sample(registry, "recall_alarm_waiting") == 1
        assert sample(registry, "window_unknown", window="all", reason="no_history") == 1
        playback.now += 600
        list(playback.play(monitor, 5))
        assert covers(monitor.snapshot(), 0.8)
        assert (sample(registry, "recall_alarm_waiting"), sample(registry, "recall_alarm")) == (
            0,
            1,
        )

    def test_a_window_too_short_to_mature_names_one_that_would(self):
        monitor, _ = played(quick_reports(0), 8, windows=["1h"])
        assert monitor.snapshot("1h").n == 0
        assert "Use one of 3d or more" in str(monitor.snapshot("1h"))

    def test_blocked_hits_are_not_a_recall_of_zero(self, registry):
        stream = quick_reports(0)
        blocked = replace(stream, label_time=np.where(stream.predicted, np.inf, stream.label_time))
        monitor, _ = played(blocked, 8, registry=registry, alarm=se.RecallDrop(0.8))
        snapshot = monitor.snapshot()
        assert (math.isnan(snapshot.recall), snapshot.alarm_open) == (True, False)
        assert str(snapshot).count("never charges back") == 1
        assert sample(registry, "label_warning", reason="no_hits") == 1

    def test_the_interval_holds_with_no_miss_seen(self):
        monitor, _ = played(quick_reports(0, recall=lambda day: 1), 8)
        low, high = monitor.snapshot("7d").interval("recall")
        assert 0.98 < low < 0.997 < high == 1

    @pytest.mark.parametrize("labels_first", [False, True])
    def test_history_teaches_the_delays_at_once(self, any_store, labels_first):
        stream = quick_reports(1, days=14)
        playback = Playback(stream)
        playback.now += 14 * DAY
        with playback.monitor(**REPORTED, store=any_store) as monitor:
            for record in [playback.predict, playback.label][:: -1 if labels_first else 1]:
                record(monitor, START, playback.now)
            live = played(stream, 14)[0].snapshot("7d")
            assert monitor.snapshot("7d").recall == pytest.approx(live.recall, abs=1e-6)

    @pytest.mark.parametrize("dated", [False, True])
    def test_a_nightly_file_of_labels_works(self, dated):
        stream = quick_reports(2, daily=3000, days=13)
        playback = Playback(stream)
        monitor = playback.monitor(**REPORTED | {"label_timeout": "6d"}, alarm=se.RecallDrop(0.8))
        for quarter in range(1, 4 * 13):
            playback.now += DAY / 4
            playback.predict(monitor, playback.now - DAY / 4, playback.now)
            if quarter % 4 == 0 and dated:
                playback.label(monitor, playback.now - DAY, playback.now)
            elif quarter % 4 == 0:
                due = (stream.label_time >= playback.now - DAY) & (stream.label_time < playback.now)
                monitor.record_labels(np.flatnonzero(due), stream.truth[due])
            if quarter > 4 * 10:
                snapshot = monitor.snapshot("7d")
                assert (snapshot.recall, snapshot.alarm_open) == (
                    pytest.approx(0.8, abs=0.025),
                    False,
                )

    def test_predictions_without_ids_are_projected_and_updates_are_known(self):
        monitor, _ = played(quick_reports(0), 8)
        before = monitor.snapshot()
        monitor.update_many(None, [0] * before.predictions[0])
        assert monitor.snapshot().fn == pytest.approx(2 * before.fn, abs=1)
        monitor.update_many([1] * 100, [0] * 100)
        assert monitor.snapshot().fn == pytest.approx(2 * before.fn + 100, abs=1)

    def test_many_classes(self):
        stream = quick_reports(3, daily=2000, days=12, classes=4)
        monitor, _ = played(stream, 12, classes=range(4), default_label=0, alarm=se.RecallDrop(0.8))
        snapshot = monitor.snapshot("7d")
        assert all(covers(snapshot.for_class(each), 0.8) for each in (1, 2, 3))
        in_window = stream.time >= START + 5 * DAY
        assert covers(snapshot, (stream.truth == stream.predicted)[in_window].mean(), "accuracy")
        assert not snapshot.alarm_open

    def test_curves_and_amounts_take_silence_as_the_rest(self):
        stream = quick_reports(4, daily=3000, days=10)
        stream = scenarios.with_scores(replace(stream, predicted=stream.predicted > 0), 4)
        stream = replace(stream, amount=np.where(stream.truth, 30.0, 10.0))
        snapshot = played(stream, 10)[0].snapshot()
        assert snapshot.roc_auc == pytest.approx(
            roc_auc_score(stream.truth, stream.score), abs=0.005
        )
        assert snapshot.by_amount.matrix.sum() == pytest.approx(stream.amount.sum())
        assert snapshot.by_amount.fn == pytest.approx(30 * snapshot.fn, rel=0.001)

    @pytest.mark.parametrize("times", [3, 10])
    def test_a_full_join_projects_from_a_fair_sample(self, any_store, registry, times):
        stream = quick_reports(5, daily=1500, days=12)
        settings = {"max_pending": 5 * 1100 // times, "store": any_store, "registry": registry}
        with played(stream, 12, **settings, alarm=se.RecallDrop(0.8))[0] as monitor:
            snapshot = monitor.snapshot("7d")
            assert (covers(snapshot, 0.8), snapshot.alarm_open) == (True, False)
            assert snapshot.n == sum(snapshot.predictions) == pytest.approx(7 * 1500, rel=0.05)
            assert books(registry, "label").keys() == {"matched", "skipped"}
            assert "evicted" not in books(registry, "prediction")

    @pytest.mark.parametrize("reference", [0.8, None])
    def test_a_fall_in_one_slice_pages_and_is_diagnosed(self, reference):
        stream = quick_reports(6, daily=1500)
        is_ios = np.arange(len(stream.time)) % 3 == 0
        broken = quick_reports(
            6, daily=1500, recall=lambda day: np.where(is_ios & (day > 12), 0.3, 0.8)
        )
        playback, changes = (
            Playback(replace(broken, by={"device": np.where(is_ios, "ios", "web")})),
            [],
        )
        monitor = playback.monitor(
            **REPORTED, alarm=se.RecallDrop(reference), on_alarm=changes.append
        )
        opened = [day for day in playback.play(monitor, 17) if monitor.snapshot().alarm_open]
        assert 13 <= opened[0] <= 15
        assert len(changes) == 1
        diagnosis = monitor.diagnose()
        assert diagnosis.since == pytest.approx(START + 12 * DAY, abs=DAY)
        assert (diagnosis.before, diagnosis.after) == pytest.approx((0.8, 0.63), abs=0.05)
        assert [(cause.slice, cause.kind) for cause in diagnosis.causes] == [
            ({"device": "ios"}, "worse")
        ]
        assert diagnosis.causes[0].excess_misses == pytest.approx(5 * 150 * 0.5, rel=0.35)

    def test_the_precision_alarm_takes_silence_as_a_false_positive(self):
        stream = quick_reports(7, daily=1500)
        noise = (stream.time > START + 10 * DAY) & (np.arange(len(stream.time)) % 10 == 0)
        playback = Playback(
            replace(stream, predicted=stream.predicted | (noise & (stream.truth == 0)))
        )
        monitor = playback.monitor(**REPORTED, alarm=[se.RecallDrop(), se.PrecisionDrop()])
        opened = {day: monitor.snapshot().open_alarms for day in playback.play(monitor, 11)}
        assert {day: alarms for day, alarms in opened.items() if alarms} == {11: {"precision"}}


class TestStores:
    def test_workers_a_restart_and_the_exporter_agree(self, shared_store, registry, monkeypatch):
        from streameval.backends import replica

        monkeypatch.setattr(replica, "MIN_LOG_BYTES", 0)
        monkeypatch.setattr(replica, "KEPT_LOG_BYTES", 0)
        stream = quick_reports(0, days=12, recall=lambda day: np.where(day > 7, 0.4, 0.8))
        playback, settings = Playback(stream), REPORTED | {"alarm": se.RecallDrop(0.8)}
        with (
            playback.monitor(**settings, store=shared_store, registry=registry) as first,
            playback.monitor(**settings, store=shared_store) as second,
        ):
            for _ in playback.play(first, 12, labeller=second):
                second.flush()
            before = exported(registry)
        assert (
            before[
                "streameval_recall_alarms_total",
                frozenset({("model", "model"), ("class", "1"), ("store", "")}),
            ]
            == 1
        )
        with playback.monitor(**settings, store=shared_store, registry=registry) as restarted:
            assert exported(registry) == pytest.approx(before)
            with se.Monitor.open("model", shared_store, clock=playback) as opened:
                assert opened.settings == restarted.settings
                assert opened.snapshot("7d").recall == pytest.approx(
                    restarted.snapshot("7d").recall
                )

    def test_switching_it_on_keeps_counters_and_the_old_alarm_for_a_while(
        self, shared_store, registry
    ):
        stream = quick_reports(0, days=20)
        playback = Playback(stream)
        settings = {"store": shared_store, "registry": registry, "alarm": se.RecallDrop(0.5)}
        with playback.monitor(**settings, label_timeout="5d") as old:
            list(playback.play(old, 10))
            old.update_many([1] * 50, [0] * 50)
        with playback.monitor(**settings, **REPORTED) as monitor:
            assert monitor.snapshot().alarm_open
            list(playback.play(monitor, 11))
            assert (monitor.snapshot().unknown, sample(registry, "recall_alarm_waiting")) == (
                "no_history",
                0,
            )
            counters = exported(
                registry, but=["window", "alarm", "result", "pending", "_rate", "maturity"]
            )
            for record in (playback.predict, playback.label):
                record(monitor, START, START + 10 * DAY)
            snapshot = monitor.snapshot()
            assert sum(snapshot.predictions) == np.searchsorted(
                stream.time, playback.now
            ) - np.searchsorted(stream.time, START + 10 * DAY)
            totals = {
                key: value
                for key, value in counters.items()
                if key[0].endswith(("outcomes_total", "predictions_total"))
            }
            assert totals.items() <= exported(registry).items()
            list(playback.play(monitor, 13))
            assert covers(monitor.snapshot(), 0.8)
            assert (
                sample(registry, "outcomes_total", outcome="tp")
                == (stream.predicted[stream.label_time < playback.now] == 1).sum()
            )


class TestWithoutFeedback:
    def test_uneven_labels_get_a_warning_that_names_the_setting(
        self, new_monitor, registry, caplog
    ):
        monitor = new_monitor()
        reviewed(monitor, "few", 1, 3, [1] * 3)
        reviewed(monitor, "few", 0, 9, [0])
        assert (
            monitor.snapshot().notes,
            sample(registry, "label_warning", reason="uneven_by_class"),
        ) == ((), 0)
        review_a_tenth(monitor)
        snapshot = monitor.snapshot()
        assert "feedback='sampled'" in str(snapshot)
        assert sample(registry, "label_warning", reason="uneven_by_class") == 1
        assert caplog.text.count("feedback='sampled'") == 1
        assert (snapshot.observed is snapshot, snapshot.label_rates[1]) == (True, 1)

    def test_evictions_name_the_room_that_the_traffic_needs(
        self, new_monitor, clock, caplog, any_store
    ):
        monitor = new_monitor(max_pending=100, label_timeout="1h")
        for minute in range(10):
            monitor.record_predictions(range(50 * minute, 50 * minute + 50), [1] * 50)
            clock.advance(60)
        assert "evicted 400 predictions" in str(monitor.snapshot())
        assert "max_pending=3_600" in str(monitor.snapshot())
        assert caplog.text.count("max_pending=3_600") == 1
