"""Workers that are never read keep no counts, and one process looks after the store."""

import gc
import json
from contextlib import closing

import pytest
from prometheus_client import CollectorRegistry

import streameval as se
from streameval.backends import duties, lease, replica, shared
from streameval.counts.state import MonitorState
from streameval.stores.urls import connector
from tests.stores.test_failovers import copy
from tests.support import cells, errors, kill, sample, wait_for


def has_counts(monitor):
    monitor.flush()
    return monitor._view.backend._sync.reader.has_read


def holds(monitor):
    monitor.flush()
    return monitor._view.backend._sync.reader.lease.is_held


def record(monitor, outcomes=10):
    monitor.update_many([1] * outcomes, [1] * outcomes)
    monitor.flush()


def checkpoint_position(url):
    with closing(connector(url)()) as store:
        store.open("model", None)
        return store.read(-1).checkpoint_position


@pytest.fixture
def quick_lease(monkeypatch):
    monkeypatch.setattr(lease, "RENEWAL_SECONDS", 0)


def test_a_worker_that_is_not_read_never_reads_the_log(new_monitor, shared_store, monkeypatch):
    keeper = new_monitor(windows=["1h"])
    record(keeper)
    folders, fold = set(), replica.Replica.fold
    monkeypatch.setattr(replica.Replica, "fold", lambda *a: folders.add(id(a[0])) or fold(*a))
    worker = new_monitor(windows=["1h"])
    worker.record_prediction("a", 0)
    record(worker)
    keeper.record_label("a", 1)
    assert (cells(keeper.snapshot("1h")), len(folders)) == ((20, 0, 1, 0), 1)
    assert (holds(keeper), has_counts(worker)) == (True, False)


@pytest.mark.parametrize("read", ["snapshot", "scrape", "on_alarm", "closed"])
def test_any_read_brings_the_counts(new_monitor, shared_store, read):
    settings, registry = {"alarm": se.RecallDrop()}, CollectorRegistry()
    record(new_monitor(**settings))
    on_alarm = print if read == "on_alarm" else None
    worker = new_monitor(**settings, registry=registry, on_alarm=on_alarm)
    record(worker)
    assert has_counts(worker) == (read == "on_alarm")
    if read == "closed":
        worker.close()
    if read == "scrape":
        assert sample(registry, "predictions_total", predicted="1") == 20
    assert worker.snapshot().n == 20


def test_the_counts_are_freed_once_nobody_reads_them(new_monitor, shared_store, monkeypatch):
    def full_states():
        gc.collect()
        return sum(type(each) is MonitorState and each.outcomes == 123 for each in gc.get_objects())

    record(new_monitor(), 123)
    worker = new_monitor()
    assert worker.snapshot().n == 123
    before = full_states()
    with monkeypatch.context() as later:
        later.setattr(duties, "READER_SECONDS", 0)
        assert (has_counts(worker), full_states()) == (False, before - 1)
    assert worker.snapshot().n == 123


def test_a_worker_with_new_settings_has_the_counts_only_to_announce_them(new_monitor, shared_store):
    keeper, canary = new_monitor(windows=[5]), new_monitor(windows=[7])
    record(keeper)
    assert not has_counts(canary)
    (stored,) = [each for each in keeper.stored_settings() if "[7]" in each.description]
    keeper.drop_settings(stored.id)
    assert not has_counts(canary)
    record(keeper, 3)
    assert canary.snapshot(7).n == 3


def test_a_worker_that_is_not_read_follows_a_new_definition(new_monitor, shared_store, clock):
    keeper, job = new_monitor(), new_monitor()
    with new_monitor() as earlier:
        record(earlier)
    clock.advance(100)
    service = new_monitor(feedback="reported", label_timeout="1h")
    service.record_prediction("first", 1)
    service.flush()
    job.record_predictions(range(100), [0] * 100)
    assert (has_counts(job), has_counts(service)) == (False, False)
    clock.advance(3601)
    job.flush()
    assert keeper.snapshot().observed.tn == 100


def test_a_worker_that_is_not_read_renews_its_settings(new_monitor, shared_store, clock):
    keeper, canary = new_monitor(windows=[5]), new_monitor(windows=[7])
    record(keeper)
    for _ in range(3):
        clock.advance(20 * 86_400)
        assert not has_counts(canary)
        keeper.flush()
    assert canary.snapshot(7).n == 7


@pytest.mark.parametrize("has_written", [False, True])
def test_a_worker_that_is_not_read_notices_a_loss(new_monitor, path, registry, has_written):
    url, backup = f"sqlite:///{path}", path.with_name("backup")
    keeper, worker = new_monitor(store=url), new_monitor(store=url)
    copy(path, backup)
    record(worker if has_written else keeper)
    assert not has_counts(worker)
    kill(keeper)
    copy(backup, path)
    assert not has_counts(worker)
    assert errors(registry)["state_lost"] == 1


@pytest.mark.usefixtures("eager_checkpoints")
@pytest.mark.parametrize("is_killed", [False, True])
def test_the_lease_passes_on_and_the_log_is_still_trimmed(
    new_monitor, shared_store, monkeypatch, is_killed
):
    keeper, *workers = [new_monitor() for _ in range(3)]
    assert [holds(each) for each in (keeper, *workers)] == [True, False, False]
    kill(keeper) if is_killed else keeper.close()
    before = checkpoint_position(shared_store)
    if is_killed:
        record(workers[0], 5000)
        assert checkpoint_position(shared_store) == before
        with closing(connector(shared_store)()) as store:
            store.open("model", None)
            text = store.glance().lease
            lapsed = lease.LeaseRecord.from_json(text)._replace(renewed_at=0.0)
            assert store.set_lease(text, json.dumps(lapsed._asdict()))
    record(workers[0], 5000)
    assert sorted(map(holds, workers)) == sorted(map(has_counts, workers)) == [False, True]
    assert checkpoint_position(shared_store) > before


@pytest.mark.usefixtures("quick_lease")
def test_a_lasting_reader_takes_the_lease_from_a_worker(new_monitor, shared_store, monkeypatch):
    worker, reader = new_monitor(), new_monitor()
    reader.snapshot()
    assert (holds(reader), holds(worker)) == (False, True)
    monkeypatch.setattr(duties, "SETTLED_SECONDS", 0)
    wait_for(lambda: holds(reader))
    assert (holds(worker), has_counts(worker)) == (False, False)


def test_a_backfill_gives_the_lease_up_to_a_worker(new_monitor, shared_store):
    assert holds(new_monitor())
    assert holds(new_monitor(clock=None))


def test_a_larger_fleet_writes_less_often(new_monitor, path):
    workers = [new_monitor(store=f"sqlite:///{path}", clock=None) for _ in range(10)]

    def intervals():
        for each in workers:
            record(each)
        return {round(each._view.backend._rounds.loop.interval, 3) for each in workers}

    wait_for(lambda: intervals() == {0.4})


def test_the_holder_judges_alarms_that_nobody_reads(new_monitor, path, monkeypatch):
    settings = {"store": f"sqlite:///{path}", "clock": None, "alarm": se.RecallDrop()}
    keeper, worker = (new_monitor(**settings, feedback="sampled") for _ in range(2))
    judges = set()
    monkeypatch.setattr(type(keeper._view), "keep_judging", lambda view: judges.add(view))
    monkeypatch.setattr(shared, "JUDGE_INTERVAL", 0)
    record(worker)
    record(keeper)
    assert judges == {keeper._view}


def test_an_unreadable_lease_is_refused(new_monitor, shared_store):
    new_monitor().close()
    with closing(connector(shared_store)()) as store:
        store.open("model", None)
        assert not store.set_lease("another", "[]")
        assert store.set_lease(store.glance().lease, "[]")
    with pytest.raises(se.StoreError, match="lease is unreadable"):
        new_monitor()
