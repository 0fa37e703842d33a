"""Monitors with one name and one store are one monitor."""

import gc
import pickle
import sqlite3
import threading
from contextlib import closing

import numpy as np
import pytest
from prometheus_client import CollectorRegistry

import streameval as se
from streameval.prometheus.exporter import StoreViews
from tests.support import books, cells, errors, exported, sample, samples, wait_for


def test_a_label_finds_its_prediction_in_another_worker(new_monitor, shared_store, registry):
    first, second = new_monitor(), new_monitor(registry=(other := CollectorRegistry()))
    first.record_prediction("a", 1)
    second.record_label("a", 1)
    with pytest.raises(se.InvalidEvent):
        first.update(5, 5)
    first.flush()
    second.flush()
    assert first.snapshot().tp == second.snapshot().tp == 1
    assert exported(registry) == exported(other)
    assert errors(other) == {"invalid_event": 1}
    assert samples(registry, "recall")[0].labels == samples(other, "recall")[0].labels
    assert samples(other, "recall")[0].labels["store"] != "unreached"


def test_names_keep_monitors_apart(new_monitor, shared_store):
    one, other = new_monitor("a"), new_monitor('a:state"; --')
    one.record_prediction(1, 1)
    other.record_label(1, 1)
    other.update(0, 0)
    assert (one.snapshot().n, other.snapshot().n) == (0, 1)


@pytest.mark.usefixtures("eager_checkpoints")
def test_restarts_change_nothing(new_monitor, shared_store, registry, clock):
    rng = np.random.default_rng(0)
    settings = {"windows": [333, "1m"], "by": ["region"], "max_slices": 2, "label_timeout": "1m"}
    settings["alarm"] = se.RecallDrop(per_slice=True, warmup="5s")
    steady = new_monitor(**settings, store=None, registry=(other := CollectorRegistry()))
    for step, recall in enumerate([0.9, 0.9, 0.9, 0.4, 0.4, 0.9, 0.9, 0.9]):
        ids = np.arange(3000) + 3000 * step
        scores = np.where(rng.random(3000) < recall, 0.5, 0) + rng.random(3000) / 2
        scores[::97], regions = np.nan, rng.integers(3, size=3000)
        with new_monitor(**settings) as restarted:
            for monitor in (steady, restarted):
                monitor.record_predictions(ids, score=scores, by={"region": regions})
                monitor.record_labels(ids - 1000, ids % 5 > 0)
            assert exported(registry) == exported(other)
        clock.advance(20)
    assert sample(other, "recall_alarms_total") == 1


@pytest.mark.usefixtures("eager_checkpoints")
def test_a_job_with_other_settings_keeps_everyones_windows_and_alarm(new_monitor, shared_store):
    service = {"windows": [100], "alarm": se.RecallDrop(0.9), "label_timeout": "30d"}
    with new_monitor(**service) as monitor:
        monitor.record_predictions(range(5000), [0] * 5000)
    with new_monitor(windows=["1h"], costs=se.Costs(fn=2), threshold=0.9) as job:
        job.record_labels(range(5000), [1] * 5000)
        assert (job.snapshot("1h").cost, job.snapshot().alarm_open) == (2, True)
    changes = []
    snapshot = new_monitor(**service, on_alarm=changes.append).snapshot(100)
    assert (snapshot.fn, snapshot.alarm_open, changes) == (100, True, [])


def test_a_prediction_keeps_the_terms_it_was_made_under(new_monitor, shared_store, clock):
    with new_monitor(label_timeout="30d", default_label=0) as service:
        service.record_predictions(["late", "never"], [1, 1])
    job = new_monitor(label_timeout="1h")
    clock.advance(20 * 86_400)
    job.record_label("late", 1)
    job.flush()
    clock.advance(10 * 86_400)
    assert cells(job.snapshot()) == cells(new_monitor().snapshot()) == (1, 1, 0, 0)


def test_old_and_new_settings_run_side_by_side(new_monitor, shared_store):
    old = new_monitor(windows=[10], alarm=se.RecallDrop(0.9))
    old.update_many([1] * 20, [0] * 20)
    old.record_prediction("waiting", score=0.6)
    old.flush()
    new = new_monitor(windows=[10, 5], threshold=0.7, alarm=se.RecallDrop(0.5))
    new.record_label("waiting", 1)
    new.flush()
    assert cells(old.snapshot(10)) == cells(new.snapshot(10)) == (1, 0, 9, 0)
    assert (new.snapshot().n, new.snapshot(5).n) == (21, 1)
    assert (old.snapshot().alarm_open, new.snapshot().alarm_open) == (True, False)


def test_a_lower_max_pending_shrinks_the_store(new_monitor, shared_store, registry):
    with new_monitor() as roomy:
        roomy.record_predictions(range(100), [1] * 100)
    new_monitor(max_pending=10).record_predictions(range(100, 200), [1] * 100)
    assert books(registry, "prediction") == {"pending": 10, "evicted": 190}


@pytest.mark.parametrize("room", [1000, 10_000])
def test_a_big_batch_waits_for_room_in_the_buffer(new_monitor, shared_store, registry, room):
    monitor = new_monitor(max_buffered=room)
    monitor.update_many([1] * 30_000, [1] * 30_000)
    monitor.flush()
    assert (monitor.snapshot().n, errors(registry)) == (30_000, {})


def test_the_store_levels_off_under_steady_traffic(new_monitor, shared_store, request, clock):
    def size():
        if shared_store.startswith("redis"):
            client = request.getfixturevalue("redis_server").client
            return sum(client.memory_usage(key, samples=0) for key in client.scan_iter())
        if shared_store.startswith("postgresql"):
            server = request.getfixturevalue("postgres_server")
            server.sql("VACUUM streameval.waiting_1, streameval.log, streameval.checkpoints")
            return server.sql("""SELECT sum(pg_total_relation_size(oid))::float FROM pg_class
                WHERE relnamespace = 'streameval'::regnamespace AND relkind = 'r'""")[0][0]
        with closing(sqlite3.connect(shared_store.removeprefix("sqlite:///"))) as connection:
            return connection.execute("PRAGMA page_count").fetchone()[0]

    monitor, sizes = new_monitor(windows=[1000, "1m"], max_pending=2000), []
    monitor.record_prediction("never labelled", 1)
    for step in range(80):
        ids = [f"{step}-{i}" for i in range(1000)]
        monitor.record_predictions(ids, [1] * 1000)
        monitor.flush()
        monitor.record_labels(ids[::-1], [1] * 1000)
        clock.advance(10)
        sizes.append(size())
    assert max(sizes[40:]) <= 1.15 * max(sizes[:40])


def test_an_unreachable_monitor_sends_what_it_has_and_ends_its_thread(new_monitor, shared_store):
    se.Monitor("brief", store=shared_store, registry=None).update(1, 1)
    gc.collect()
    wait_for(lambda: "streameval brief" not in [each.name for each in threading.enumerate()])
    assert new_monitor("brief").snapshot().n == 1


def test_a_straggler_after_close_is_not_lost(new_monitor, shared_store):
    monitor = new_monitor()
    monitor.close()
    monitor.update(1, 1)
    monitor.flush()
    assert new_monitor().snapshot().n == 1


def test_trying_out_costs_crowds_out_nobodys_windows(new_monitor, shared_store):
    service = new_monitor(windows=["1h"])
    service.update(1, 1)
    service.flush()
    for cost in range(40):
        new_monitor(costs=se.Costs(fn=cost)).close()
    assert service.snapshot("1h").n == 1


@pytest.mark.usefixtures("eager_checkpoints")
def test_a_backfills_clock_spares_the_live_windows(new_monitor, shared_store, clock):
    with new_monitor(windows=["1h"]) as service:
        service.update(1, 1)
    with new_monitor(clock=lambda: clock.now - 3 * 86_400) as backfill:
        backfill.update_many([0] * 5000, [0] * 5000)
    assert cells(new_monitor(windows=["1h"]).snapshot("1h")) == (1, 0, 0, 0)


def test_a_copy_opens_the_same_file_from_any_folder(new_monitor, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monitor = new_monitor(store="sqlite:///relative.sqlite")
    (tmp_path / "elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    with pickle.loads(pickle.dumps(monitor)) as copy:
        copy.update(1, 1)
    assert monitor.snapshot().n == 1


def test_a_copy_of_a_slice_records_in_that_slice(new_monitor, shared_store):
    monitor = new_monitor(by=["region"])
    copy = pickle.loads(pickle.dumps(monitor.slice(region="eu")))
    copy.update(1, 0)
    assert copy.snapshot().fn == monitor.slices()[("eu",)].fn == 1


def test_an_exporter_does_not_bring_a_deleted_monitor_back(
    new_monitor, shared_store, request, tmp_path
):
    new_monitor().close()
    exporter = StoreViews(shared_store)
    exporter.discover()
    if shared_store.startswith("redis"):
        request.getfixturevalue("redis_server").client.flushall()
    if shared_store.startswith("postgresql"):
        request.getfixturevalue("postgres_server").empty()
    for each in sorted(tmp_path.glob("store.sqlite*"), reverse=True):
        each.unlink()
    with closing(exporter.views()[0].backend) as backend, pytest.raises(se.StoreError):
        backend.flush(0.5)
    assert new_monitor(classes=(0, 1, 2)).snapshot().n == 0
