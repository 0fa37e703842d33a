"""Stores that are down, locked, full, damaged or not ours."""

import signal
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest
from prometheus_client import generate_latest

import streameval as se
from streameval.backends import rounds
from streameval.stores import sqlite
from streameval.stores.store import Busy
from tests.servers import LossyRelay
from tests.stores.programs import run_program
from tests.support import (
    books,
    cells,
    errors,
    free_port,
    require_program,
    sample,
    samples,
    wait_for,
)

pytestmark = pytest.mark.real_waits


def record_pairs(monitor, ids):
    predict = monitor.wrap(lambda: 1)
    for each in ids:
        assert predict(prediction_id=each) == 1
        monitor.record_label(each, 1)


def assert_down(monitor, registry, cause):
    wait_for(lambda: sample(registry, "store_up") == 0)
    with pytest.raises(se.StoreError, match=cause):
        monitor.flush(0.6)


def assert_recovered(monitor, registry, outcomes):
    monitor.flush(30)
    assert (monitor.snapshot().n, sample(registry, "store_up")) == (outcomes, 1)
    assert books(registry, "label") == {"matched": outcomes}


def sql(path, statement):
    with closing(sqlite3.connect(path, isolation_level=None)) as connection:
        return connection.execute(statement).fetchall()


def test_a_redis_that_is_down_at_start_up_fills_a_bounded_buffer(new_monitor, registry, own_redis):
    monitor = new_monitor(store=own_redis.url, max_buffered=100)
    record_pairs(monitor, range(70))
    monitor.update_many([1] * 5000, [1] * 5000)
    assert_down(monitor, registry, "100 are still buffered")
    assert sample(registry, "buffered_events", store="unreached") == 100
    assert errors(registry) == {"buffer_overflow": 5040, "store_failure": 1}
    own_redis.start()
    assert_recovered(monitor, registry, 50)
    assert errors(registry) == {"buffer_overflow": 5040, "store_failure": 1}


def test_a_redis_that_restarts_loses_nothing(new_monitor, registry, own_redis):
    monitor = new_monitor(store=own_redis.start().url)
    record_pairs(monitor, range(10))
    monitor.flush()
    own_redis.stop()
    record_pairs(monitor, range(10, 30))
    assert_down(monitor, registry, "Redis store at 127.0.0.1")
    assert monitor.snapshot().n == 10  # the last that it knew
    own_redis.start()
    assert_recovered(monitor, registry, 30)


def test_a_redis_that_hangs_holds_nobody_up(new_monitor, registry, own_redis):
    monitor = new_monitor(store=own_redis.start().url)
    own_redis.process.send_signal(signal.SIGSTOP)
    record_pairs(monitor, range(20))
    assert_down(monitor, registry, "did not take the events")
    own_redis.process.send_signal(signal.SIGCONT)
    assert_recovered(monitor, registry, 20)


def test_a_full_redis_takes_all_of_a_write_or_none(new_monitor, registry, own_redis):
    monitor = new_monitor(store=own_redis.start().url)
    own_redis.client.config_set("maxmemory", 1)
    record_pairs(monitor, range(20))
    assert_down(monitor, registry, "maxmemory")
    own_redis.client.config_set("maxmemory", 0)
    assert_recovered(monitor, registry, 20)


def test_a_write_whose_reply_is_lost_counts_once(new_monitor, registry, redis_server):
    with closing(LossyRelay(redis_server.port)) as relay:
        monitor = new_monitor(store=relay.url)
        relay.losses = 3
        record_pairs(monitor, range(20))
        assert_recovered(monitor, registry, 20)
        assert relay.losses == 0


def test_an_emptied_redis_is_noticed(new_monitor, registry, redis_server, caplog):
    monitor = new_monitor(store=redis_server.url, windows=[10])
    record_pairs(monitor, range(5))
    monitor.flush()
    redis_server.client.flushall()
    record_pairs(monitor, range(3))
    assert_recovered(monitor, registry, 3)
    assert (monitor.snapshot(10).n, errors(registry)["state_lost"]) == (3, 1)
    assert "has lost state" in caplog.text


@pytest.mark.parametrize("key", ["entries", "predictions"])
def test_an_evicted_join_is_noticed_and_the_books_balance(new_monitor, registry, redis_server, key):
    monitor = new_monitor(store=redis_server.url)
    monitor.record_predictions(range(5), [1] * 5)
    monitor.flush()
    assert redis_server.client.delete(f"streameval:monitor:model:{key}") == 1
    record_pairs(monitor, ["next"])
    monitor.flush()
    assert books(registry, "prediction") == {"evicted": 5, "matched": 1}
    assert errors(registry) == {"state_lost": 1}


def test_an_evicting_policy_gets_a_warning(new_monitor, own_redis, caplog):
    own_redis.start().client.config_set("maxmemory-policy", "allkeys-lru")
    new_monitor(store=own_redis.url)
    assert "allkeys-lru" in caplog.text


def test_a_password_works_and_never_shows(new_monitor, registry, own_redis, caplog):
    own_redis.start().client.config_set("requirepass", "sesame/1")
    address = f"127.0.0.1:{own_redis.port}"
    good = new_monitor("good", store=f"redis://:sesame%2F1@{address}")
    record_pairs(good, range(2))
    assert good.snapshot().n == 2
    with pytest.raises(se.StoreError, match="password") as wrong:
        new_monitor("wrong", store=f"redis://:sesame2@{address}").flush(0.5)
    with pytest.raises(ValueError, match="percent-encoded") as unescaped:
        new_monitor("unescaped", store=f"redis://:sesame/1@{address}")
    shown = [caplog.text, generate_latest(registry), wrong.value, unescaped.value, repr(good)]
    assert "sesame" not in str(shown)


def test_tls_is_set_in_the_url(new_monitor, tmp_path, own_redis):
    key, certificate, port = tmp_path / "key.pem", tmp_path / "certificate.pem", free_port()
    request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    command = [require_program("openssl"), *request.split(), "-keyout", key, "-out", certificate]
    subprocess.run(command, check=True, capture_output=True)
    own_redis.start().client.config_set(
        *("tls-cert-file", str(certificate), "tls-key-file", str(key)),
        *("tls-auth-clients", "no", "tls-port", port),
    )
    monitor = new_monitor(store=f"rediss://127.0.0.1:{port}?ssl_ca_certs={certificate}")
    record_pairs(monitor, range(2))
    monitor.flush()
    assert monitor.snapshot().n == 2
    with pytest.raises(se.StoreError, match="certificate is for another host"):
        new_monitor(store=f"rediss://localhost:{port}?ssl_ca_certs={certificate}").flush(5)
    assert new_monitor(store=f"rediss://localhost:{port}?ssl_cert_reqs=none").snapshot().n == 2


@pytest.mark.parametrize("from_the_start", [False, True])
def test_a_locked_sqlite_store_holds_nobody_up(new_monitor, registry, path, from_the_start):
    monitor = None if from_the_start else new_monitor(store=f"sqlite:///{path}")
    with closing(sqlite3.connect(path, isolation_level=None)) as other:
        other.execute("BEGIN EXCLUSIVE")
        monitor = monitor or new_monitor(store=f"sqlite:///{path}")
        record_pairs(monitor, range(20))
        assert_down(monitor, registry, "locked")
    assert_recovered(monitor, registry, 20)


@pytest.mark.skipif(sys.platform != "linux", reason="needs a limit on file size")
def test_a_full_disk_loses_nothing(path):
    assert run_program("fill_the_disk", f"sqlite:///{path}").split()[-3:] == ["0.0", "1.0", "20000"]


def test_a_missing_folder_is_a_store_that_is_down(new_monitor, registry, tmp_path):
    monitor = new_monitor(store=f"sqlite:///{tmp_path}/later/store.sqlite")
    record_pairs(monitor, range(3))
    assert_down(monitor, registry, "folder must exist")
    (tmp_path / "later").mkdir()
    assert_recovered(monitor, registry, 3)


def test_a_deleted_file_is_noticed(new_monitor, registry, path):
    monitor = new_monitor(store=f"sqlite:///{path}")
    record_pairs(monitor, range(5))
    monitor.flush()
    for each in sorted(path.parent.glob("store.sqlite*"), reverse=True):
        each.unlink()
    record_pairs(monitor, range(3))
    assert_recovered(monitor, registry, 3)
    assert errors(registry)["state_lost"] == 1


def overwrite(path, offset, data):
    with path.open("r+b") as file:
        file.seek(offset)
        file.write(data)


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda path: path.write_text("id,score\n" * 500), "not a SQLite database"),
        (lambda path: overwrite(path, 3 * 4096, b"\xff" * 8192), "corrupt"),
        (lambda path: sql(path, "PRAGMA application_id = 0"), "not a streameval store"),
        (lambda path: sql(path, "PRAGMA user_version = 2"), "format version 2.*upgrade"),
        (lambda path: sql(path, "UPDATE log SET entry = x'00'"), "corrupt"),
        (lambda path: sql(path, "DELETE FROM log WHERE position = 1"), "entry 1 is missing"),
        (lambda path: sql(path, "DROP TABLE log"), "corrupt"),
        (lambda path: sql(path, "UPDATE monitors SET schema = '{}'"), "schema is unreadable"),
    ],
)
def test_an_unfit_sqlite_file_is_refused_and_left_alone(new_monitor, path, damage, cause):
    with new_monitor(store=f"sqlite:///{path}") as monitor:
        record_pairs(monitor, range(100))
    damage(path)
    before = path.read_bytes()
    with pytest.raises(se.StoreError, match=cause):
        new_monitor(store=f"sqlite:///{path}")
    assert path.read_bytes() == before


@pytest.mark.parametrize(
    ("table", "cause"), [("waiting_1", "not as many"), ("waiting_1_index", "one id waits both")]
)
def test_a_row_missing_from_the_join_is_refused_when_it_shows(
    new_monitor, path, clock, table, cause
):
    monitor = new_monitor(store=f"sqlite:///{path}", label_timeout="1m")
    monitor.record_prediction("a", 1)
    monitor.flush()
    sql(path, f"DELETE FROM {table}")
    monitor.record_prediction("a", 1)
    monitor.flush()
    clock.advance(60)
    with pytest.raises(se.StoreError, match=f"corrupt: .*{cause}"):
        monitor.flush()


def test_another_programs_database_is_left_alone(new_monitor, path):
    sql(path, "CREATE TABLE orders (id)")
    before = path.read_bytes()
    with pytest.raises(se.StoreError, match="another program's"):
        new_monitor(store=f"sqlite:///{path}")
    assert (path.read_bytes(), list(path.parent.iterdir())) == (before, [path])


STATE = "streameval:monitor:model:state"


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (["SET", "streameval:store", "text"], "not a streameval store"),
        (["SET", "streameval:monitor:model:entries", "text"], "not a streameval store"),
        (["HSET", "streameval:store", "format", 2], "format version 2.*upgrade"),
        (["HSET", STATE, "log:1", "text"], "corrupt"),
        (["HSET", STATE, "head", "text"], "corrupt"),
    ],
)
def test_an_unfit_redis_is_refused_and_left_alone(new_monitor, redis_server, damage, cause):
    client = redis_server.client
    with new_monitor(store=redis_server.url) as monitor:
        record_pairs(monitor, range(10))
    client.execute_command(*damage)
    writes = client.info()["rdb_changes_since_last_save"]
    with pytest.raises(se.StoreError, match=cause):
        new_monitor(store=redis_server.url)
    assert client.info()["rdb_changes_since_last_save"] == writes


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"classes": (1, 2), "positive": 1}, r"classes \[0, 1\], and this monitor has \[1, 2\]"),
        ({"classes": (0, 1, 2)}, "the positive class 1, and this monitor has None"),
        ({"classes": ("0", "1"), "positive": "1"}, r"has \['0', '1'\]"),
        ({"positive": 0}, "the positive class 1, and this monitor has 0"),
        ({"by": ["region"]}, r"names \['shop'\], and this monitor has \['region'\].*Monitor.open"),
    ],
)
def test_the_same_name_with_another_meaning_is_refused(new_monitor, shared_store, settings, cause):
    with new_monitor(by=["shop"]) as monitor:
        monitor.slice(shop=1).update(1, 1)
    with pytest.raises(se.StoreError, match=cause):
        new_monitor(**settings)
    assert new_monitor(classes=(False, True)).snapshot().tp == 1


def test_a_refusal_found_later_shows_and_writes_nothing(
    new_monitor, shared_store, registry, request
):
    def set_format(version):
        if shared_store.startswith("redis"):
            request.getfixturevalue("redis_server").client.hset(
                "streameval:store", "format", version
            )
        elif shared_store.startswith("postgresql"):
            server = request.getfixturevalue("postgres_server")
            server.sql(f"UPDATE streameval.store SET version = {version}")
        else:
            sql(shared_store.removeprefix("sqlite:///"), f"PRAGMA user_version = {version}")

    monitor = new_monitor()
    set_format(2)
    record_pairs(monitor, range(3))
    assert_down(monitor, registry, "format version 2")
    assert samples(registry, "buffered_events")[0].value == 6
    set_format(1)
    assert_recovered(monitor, registry, 3)


def test_a_store_among_prometheus_clients_files_is_refused(new_monitor, tmp_path, monkeypatch):
    monkeypatch.setenv("PROMETHEUS_MULTIPROC_DIR", str(tmp_path))
    with pytest.raises(ValueError, match="PROMETHEUS_MULTIPROC_DIR"):
        new_monitor(store=f"sqlite:///{tmp_path}/monitor.db")


def test_labels_buffered_elsewhere_in_an_outage_are_not_late(new_monitor, own_redis, clock):
    settings = {"store": own_redis.start().url, "default_label": 0, "label_timeout": "1m"}
    with closing(LossyRelay(own_redis.port)) as relay:
        predictor, labeller = (
            new_monitor(**settings),
            new_monitor(**settings | {"store": relay.url}),
        )
        own_redis.stop()
        relay.blocked = True
        predictor.record_predictions(range(100), [1] * 100)
        labeller.record_labels(range(100), [1] * 100)
        with pytest.raises(se.StoreError):
            predictor.flush(0.3)
        clock.advance(120)
        predictor.record_prediction("later", 1)
        with pytest.raises(se.StoreError):
            predictor.flush(0.3)
        own_redis.start()
        predictor.flush()
        relay.blocked = False
        labeller.flush()
        clock.advance(10)
        assert cells(predictor.snapshot()) == (100, 0, 0, 0)


def test_a_full_redis_frees_itself_as_entries_expire(new_monitor, registry, own_redis, clock):
    monitor = new_monitor(store=own_redis.start().url, label_timeout="1h")
    monitor.record_predictions(range(60_000), [1] * 60_000)
    monitor.flush()
    # Redis 8 counts Lua's garbage too, which comes and goes by a megabyte or two.
    own_redis.client.config_set("maxmemory", own_redis.client.info()["used_memory"] * 6 // 10)
    clock.advance(3000)
    record_pairs(monitor, ["stuck"])
    assert_down(monitor, registry, "maxmemory")
    clock.advance(3000)
    assert_recovered(monitor, registry, 1)


def test_a_writer_that_keeps_losing_the_lock_is_not_down(new_monitor, registry, path, monkeypatch):
    monkeypatch.setattr(rounds, "PATIENCE", 0.5)
    unlucky = new_monitor(store=f"sqlite:///{path}")
    lucky = new_monitor(store=f"sqlite:///{path}", registry=None)
    append, losses = sqlite.SqliteStore.append, iter(range(200))

    def contended(store, shipment):
        if store is unlucky._view.backend._store and next(losses, None) is not None:
            lucky.update(0, 0)
            lucky.flush()
            raise Busy("it is locked")
        return append(store, shipment)

    monkeypatch.setattr(sqlite.SqliteStore, "append", contended)
    unlucky.update(1, 1)
    unlucky.flush(60)
    assert (cells(unlucky.snapshot()), errors(registry)) == ((1, 0, 0, 200), {})
