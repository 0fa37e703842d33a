"""A store that comes back with less than it had, and perhaps with more of something else."""

import sqlite3
from contextlib import closing

import pytest
from prometheus_client import CollectorRegistry

from streameval.backends import replica
from streameval.stores import redis as redis_store
from streameval.stores.urls import connector
from tests.support import cells, errors

pytestmark = pytest.mark.real_waits


@pytest.fixture
def rollback(new_server):
    """A URL, a function that saves the store's state, and one that goes back to that."""
    primary, standby = new_server(), new_server()

    def lag():
        standby.follow(primary)
        standby.stop_following()

    return primary.url, lag, lambda: standby.take_over(primary)


def copy(source, target):
    with closing(sqlite3.connect(source)) as one, closing(sqlite3.connect(target)) as other:
        one.backup(other)


def record(monitor, y_true, y_pred, writes):
    for _ in range(writes):
        monitor.update_many([y_true] * 10, [y_pred] * 10)
        monitor.flush()


def check_rollback(new_monitor, url, save, go_back, later_writes):
    registries = [CollectorRegistry() for _ in range(3)]
    writer, reader = (new_monitor(store=url, registry=each) for each in registries[:2])
    record(writer, 1, 1, 1)
    save()
    record(writer, 1, 0, 3)
    assert reader.snapshot().fn == 30
    for each in (writer, reader):  # so that neither sees the log while it is shorter
        each.close()
    go_back()
    newcomer = new_monitor(store=url, registry=registries[2])
    record(newcomer, 0, 0, later_writes)
    for each in (writer, reader):
        record(each, 0, 1, 1)
    for each in (writer, reader, newcomer, new_monitor(store=url)):
        assert cells(each.snapshot()) == (10, 20, 0, 10 * later_writes)
    assert errors(registries[2]) == {"state_lost": 2}


@pytest.mark.parametrize("later_writes", [0, 2, 9])
def test_a_lagging_replica_is_noticed_whatever_its_length(new_monitor, rollback, later_writes):
    check_rollback(new_monitor, *rollback, later_writes)


@pytest.mark.parametrize("later_writes", [0, 2, 9])
def test_a_backup_restored_in_place_is_noticed(new_monitor, path, later_writes):
    backup = path.with_name("backup")
    steps = lambda: copy(path, backup), lambda: copy(backup, path)
    check_rollback(new_monitor, f"sqlite:///{path}", *steps, later_writes)


@pytest.mark.usefixtures("eager_checkpoints")
def test_a_lost_write_is_noticed_after_the_log_is_trimmed(new_monitor, rollback, registry):
    url, save, go_back = rollback
    writer = new_monitor(store=url)
    save()
    record(writer, 1, 0, 1)
    writer.close()
    go_back()
    record(new_monitor(store=url), 0, 0, 40)
    record(writer, 1, 1, 1)
    assert (cells(writer.snapshot()), errors(registry)) == ((10, 0, 0, 400), {"state_lost": 1})


def test_a_replica_that_is_level_loses_nothing(new_monitor, new_server, registry):
    primary, standby = new_server(), new_server()
    monitor = new_monitor(store=primary.url)
    standby.follow(primary)
    record(monitor, 1, 1, 3)
    primary.client.set("last", 1)
    assert primary.client.wait(1, 30_000) == 1
    standby.take_over(primary)
    record(monitor, 0, 0, 3)
    assert (cells(monitor.snapshot()), errors(registry).get("state_lost")) == ((30, 0, 0, 30), None)


def test_a_checkpoint_of_another_log_is_not_saved(new_monitor, shared_store):
    record(new_monitor(), 1, 1, 2)
    with closing(connector(shared_store)()) as store:
        store.open("model", None)
        head = store.read(-1).head
        store.save(b"from before a failover", head, "another mark", head)
        assert store.read(-1).checkpoint is None


@pytest.mark.usefixtures("eager_checkpoints")
def test_trimming_the_log_is_not_taken_for_a_loss(new_monitor, shared_store, registry):
    monitors = [new_monitor(), new_monitor()]
    for step in range(30):
        monitors[step % 3 % 2].update_many([1] * 500, [1] * 500)
        monitors[step % 3 % 2].flush()
    assert ([each.snapshot().n for each in monitors], errors(registry)) == ([15_000] * 2, {})


def test_a_long_log_is_read_and_trimmed_a_part_at_a_time(new_monitor, redis_server, monkeypatch):
    monkeypatch.setattr(redis_store, "TRIMMED_AT_A_TIME", 3)
    monkeypatch.setattr(redis_store, "READ_BYTES_AT_A_TIME", 1000)
    monitor = new_monitor(store=redis_server.url)
    record(monitor, 1, 1, 40)
    with closing(connector(redis_server.url)()) as store:
        store.open("model", None)
        assert 1 <= len(store.read(5).entries) <= 3
    monkeypatch.setattr(replica, "MIN_LOG_BYTES", 0)
    monkeypatch.setattr(replica, "KEPT_LOG_BYTES", 0)
    record(monitor, 1, 1, 1)
    fields = redis_server.client.hkeys("streameval:monitor:model:state")
    assert sum(field.startswith(b"log:") for field in fields) < 5
    assert new_monitor(store=redis_server.url).snapshot().n == 410
