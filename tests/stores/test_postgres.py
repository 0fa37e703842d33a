"""What can go wrong only with PostgreSQL. The shared tests of stores run on it too."""

import threading
from contextlib import closing

import psycopg
import pytest
from prometheus_client import generate_latest

import streameval as se
from streameval.stores import postgres
from tests.postgres import Pooler, PostgresServer
from tests.servers import LossyRelay
from tests.stores.test_failovers import check_rollback
from tests.stores.test_faults import assert_down, assert_recovered, record_pairs
from tests.support import errors, wait_for

pytestmark = pytest.mark.real_waits


@pytest.fixture(scope="module")
def own_server():
    """One that a test may stop."""
    server = PostgresServer("fsync=off").start()
    yield server
    server.remove()


def test_a_server_that_crashes_loses_nothing(new_monitor, registry, own_server):
    monitor = new_monitor("crash", store=own_server.url)
    record_pairs(monitor, range(10))
    monitor.flush()
    own_server.stop()
    record_pairs(monitor, range(10, 30))
    assert_down(monitor, registry, "PostgreSQL store at 127.0.0.1")
    own_server.start()
    assert_recovered(monitor, registry, 30)
    assert "state_lost" not in errors(registry)


def test_a_promoted_replica_that_lagged_is_noticed(new_monitor, own_server, request):
    standbys = []

    def lag():
        standbys.append(PostgresServer("fsync=off", primary=own_server).start())
        request.addfinalizer(own_server.start)
        request.addfinalizer(standbys[0].remove)
        standbys[0].stop_following()

    check_rollback(new_monitor, own_server.url, lag, lambda: standbys[0].take_over(own_server), 9)


def test_dropped_connections_lose_nothing(new_monitor, registry, postgres_server):
    monitor = new_monitor(store=postgres_server.url)
    for start in range(0, 3000, 1000):
        record_pairs(monitor, range(start, start + 1000))
        postgres_server.drop_connections()
    assert_recovered(monitor, registry, 3000)


def test_a_commit_whose_reply_is_lost_counts_once(new_monitor, registry, postgres_server):
    with closing(LossyRelay(postgres_server.port, b"INSERT INTO streameval.log")) as relay:
        monitor = new_monitor(store=f"postgresql://app@127.0.0.1:{relay.port}/app")
        monitor.flush()
        relay.losses = 1
        record_pairs(monitor, range(20))
        assert_recovered(monitor, registry, 20)
        assert relay.losses == 0


def test_a_client_that_freezes_with_the_lock_loses_it(
    new_monitor, registry, postgres_server, monkeypatch
):
    monkeypatch.setattr("streameval.stores.postgres_server.FROZEN_MILLISECONDS", 1500)
    frozen, other = (new_monitor(store=postgres_server.url, registry=r) for r in (None, registry))
    run_join, is_frozen, thaw = postgres.run_join, threading.Event(), threading.Event()

    def freezing(table, state, write, encoded):
        if write.events and not is_frozen.is_set():
            is_frozen.set()
            thaw.wait(60)
        return run_join(table, state, write, encoded)

    monkeypatch.setattr(postgres, "run_join", freezing)
    record_pairs(frozen, range(10))
    assert is_frozen.wait(30)
    record_pairs(other, range(10, 30))
    assert_recovered(other, registry, 20)
    thaw.set()
    frozen.flush(30)
    assert_recovered(other, registry, 30)


@pytest.mark.usefixtures("eager_checkpoints")
def test_workers_share_few_connections_through_a_pooler(new_monitor, registry, postgres_server):
    with closing(Pooler(postgres_server)) as pooler:
        monitors = [new_monitor(store=pooler.url) for _ in range(5)]
        for step in range(20):
            ids = range(100 * step, 100 * step + 100)
            monitors[step % 5].record_predictions(ids, [1] * 100)
            monitors[step % 3].record_labels(ids, [1] * 100)
            monitors[step % 2].flush(30)
        for each in monitors:
            each.flush(30)
        assert_recovered(monitors[-1], registry, 2000)
        with psycopg.connect(pooler.url) as other:
            assert other.execute("SHOW enable_seqscan").fetchone() == ("on",)
        for each in monitors:
            each.close()


def test_workers_that_start_together_make_one_store(postgres_server):
    def start():
        with closing(postgres.PostgresStore(postgres_server.url)) as store:
            opened.append(store.open("model", "{}"))

    opened, threads = [], [threading.Thread(target=start) for _ in range(4)]
    for each in threads:
        each.start()
    wait_for(lambda: not any(each.is_alive() for each in threads))
    assert (len(opened), len(set(opened))) == (4, 1)


def test_a_dropped_schema_is_noticed(new_monitor, registry, postgres_server):
    monitor = new_monitor(store=postgres_server.url)
    record_pairs(monitor, range(5))
    monitor.flush()
    postgres_server.empty()
    record_pairs(monitor, range(3))
    assert_recovered(monitor, registry, 3)
    assert errors(registry)["state_lost"] == 1


def test_a_schema_is_all_that_its_user_needs(new_monitor, registry, own_server):
    own_server.sql("CREATE ROLE narrow LOGIN")
    own_server.sql("CREATE DATABASE old TEMPLATE template0 ENCODING LATIN1 LOCALE 'C'")
    own_server.sql("ALTER ROLE narrow SET default_transaction_isolation = serializable")
    monitor = new_monitor("欺诈 100%'", store=own_server.url_of("narrow", "old"))
    record_pairs(monitor, range(3))
    assert_down(monitor, registry, "lacks a permission")
    own_server.sql("CREATE SCHEMA streameval AUTHORIZATION narrow", "old")
    wait_for(lambda: monitor.snapshot().n == 3)


def test_a_password_works_and_never_shows(new_monitor, registry, own_server, caplog):
    own_server.sql("CREATE ROLE guarded LOGIN PASSWORD 'sesame/1' IN ROLE app")
    rules = own_server.data / "pg_hba.conf"
    rules.write_text(f"host all guarded 127.0.0.1/32 scram-sha-256\n{rules.read_text()}")
    own_server.sql("CREATE DATABASE guarded OWNER guarded")
    own_server.sql("SELECT pg_reload_conf()")
    good = new_monitor("good", store=own_server.url_of("guarded:sesame%2F1", "guarded"))
    record_pairs(good, range(2))
    assert good.snapshot().n == 2
    with pytest.raises(se.StoreError, match="the password is wrong") as wrong:
        new_monitor("wrong", store=own_server.url_of("guarded:sesame2")).flush(5)
    shown = [caplog.text, generate_latest(registry), wrong.value, repr(good)]
    for password in ("sesame/1", "1@sesame", "sesame%zz"):
        with pytest.raises(ValueError, match="percent-encoded") as unescaped:
            new_monitor("unescaped", store=own_server.url_of(f"guarded:{password}"))
        shown.append(unescaped.value)
    assert "sesame" not in str(shown)


@pytest.mark.parametrize(
    ("ending", "cause"), [("x", "database in its URL"), ("?sslmode=x", "wrong value")]
)
def test_a_mistake_in_the_url_is_named(new_monitor, postgres_server, ending, cause):
    with pytest.raises(se.StoreError, match=cause):
        new_monitor(store=postgres_server.url + ending).flush(30)


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        ("ALTER TABLE streameval.store DROP version", "not a streameval store"),
        ("UPDATE streameval.store SET version = 2", "format version 2.*upgrade"),
        ("UPDATE streameval.log SET entry = 'text'", "corrupt"),
        ("DELETE FROM streameval.log WHERE position = 1", "entry 1 is missing"),
        ("DROP TABLE streameval.waiting_1", "corrupt"),
        ("DROP TABLE streameval.log", "corrupt"),
    ],
)
def test_an_unfit_schema_is_refused(new_monitor, postgres_server, damage, cause):
    with new_monitor(store=postgres_server.url) as monitor:
        record_pairs(monitor, range(10))
    postgres_server.sql(damage)
    with pytest.raises(se.StoreError, match=cause):
        new_monitor(store=postgres_server.url)
