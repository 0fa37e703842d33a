"""Stores that can never work as they are set up, slow first loads, and idle monitors."""

import re
import sqlite3
import threading
from contextlib import closing
from importlib import resources

import pytest

import streameval as se
from streameval.backends import replica, rounds
from streameval.stores import sqlite_file
from streameval.stores.redis import COMMANDS
from tests.support import ROOT, errors, free_port, sample, wait_for

pytestmark = pytest.mark.real_waits

NAMES = {command.split()[0] for command in COMMANDS}


def assert_named(new_monitor, caplog, url, cause):
    monitor = new_monitor(store=url)
    monitor.update(1, 1)
    with pytest.raises(se.StoreError, match=f"^cannot use .*{cause}"):
        monitor.flush(3600)
    assert re.search(cause, caplog.text)
    return monitor


def test_a_mistake_in_the_url_is_named_at_once(new_monitor, new_server, caplog):
    url = new_server().url
    assert_named(new_monitor, caplog, f"{url}?socket_timeuot=1", "an option.*socket_timeuot")
    assert_named(new_monitor, caplog, f"{url[:-1]}99", "database number")


def test_a_cluster_is_named_at_once(new_monitor, new_server, caplog):
    server = new_server("--cluster-enabled", "yes", "--cluster-port", str(free_port()))
    assert_named(new_monitor, caplog, server.url, "Cluster is not supported")
    server.client.execute_command("CLUSTER", "ADDSLOTSRANGE", 0, 16383)
    assert_named(new_monitor, caplog, server.url, "Cluster is not supported")


def user_url(server, *rules):
    server.client.execute_command("ACL", "SETUSER", "app", "on", ">secret", *rules)
    return f"redis://app:secret@127.0.0.1:{server.port}"


@pytest.mark.parametrize(
    ("rule", "cause"),
    [("-time", "may not run TIME"), ("-rpush", "may not run RPUSH"), ("-evalsha", "a permission")],
)
def test_a_missing_permission_is_named_before_any_write(
    new_monitor, new_server, caplog, rule, cause
):
    server = new_server()
    monitor = assert_named(new_monitor, caplog, user_url(server, "~*", "+@all", rule), cause)
    assert server.client.keys() == []
    user_url(server, "+@all")
    monitor.flush()
    assert monitor.snapshot().n == 1


@pytest.mark.usefixtures("eager_checkpoints")
def test_the_documented_permissions_are_enough(new_monitor, new_server, registry):
    rules = re.search(
        r"ACL SETUSER \S+ on \S+ (.*?)```", (ROOT / "docs/stores.md").read_text(), re.S
    )
    monitor = new_monitor(store=user_url(new_server(), *rules[1].split()))
    monitor.record_predictions(range(5000), [1] * 5000)
    monitor.record_labels(range(5000), [1] * 5000)
    monitor.flush()
    assert (monitor.snapshot().n, errors(registry)) == (5000, {})
    assert {f"+{name.lower()}" for name in NAMES} <= set(rules[1].split())


def test_the_scripts_run_just_the_commands_that_are_checked():
    scripts = (resources.files("streameval.stores") / "lua").rglob("*.lua")
    text = "".join(script.read_text("utf-8") for script in scripts)
    assert set(re.findall(r"call\w*\('([A-Z]+)'", text)) == NAMES


def test_an_idle_monitor_rests_until_its_next_event(new_monitor, shared_store, monkeypatch):
    reader, monitor = new_monitor(), new_monitor()
    monkeypatch.setattr(rounds, "IDLE_INTERVAL", 3600)
    backend = monitor._view.backend
    backend.flush(30)
    backend._rounds._active_at -= 86_400
    wait_for(lambda: backend._rounds.loop.interval == 3600)
    monitor.update(1, 1)
    wait_for(lambda: reader.snapshot().n == 1)
    wait_for(lambda: backend._rounds.loop.interval < 60)


def test_a_slow_first_load_is_waited_for(new_monitor, shared_store, registry, monkeypatch):
    with new_monitor() as earlier:
        earlier.update(1, 1)
    fold, may_finish = replica.Replica.fold, threading.Event()
    monkeypatch.setattr(replica.Replica, "fold", lambda *args: may_finish.wait() and fold(*args))
    monkeypatch.setattr(rounds, "PATIENCE", 0.5)
    monkeypatch.setattr("streameval.reading.view.SNAPSHOT_WAIT", 0.1)
    monitor = new_monitor()
    wait_for(lambda: sample(registry, "store_up", store="unreached") == 1)
    assert "still being loaded" in monitor._view.backend.unread_reason()
    threading.Timer(1, may_finish.set).start()
    assert monitor.snapshot().n == 1


def test_a_store_that_was_never_read_gives_no_figure_and_says_why(new_monitor, tmp_path):
    snapshot = new_monitor(store=f"sqlite:///{tmp_path}/missing/store.sqlite").snapshot()
    assert re.search("not been read yet.*folder must exist", " ".join(str(snapshot).split()))


def pragma(path, name):
    with closing(sqlite3.connect(path)) as connection:
        return connection.execute(f"PRAGMA {name}").fetchone()[0]


def test_a_restored_backup_goes_back_into_wal_mode(new_monitor, path):
    with new_monitor(store=f"sqlite:///{path}") as monitor:
        monitor.update(1, 1)
    backup = path.with_name("backup.sqlite")
    with closing(sqlite3.connect(path)) as connection:
        connection.execute("VACUUM INTO ?", (str(backup),))
    assert pragma(backup, "journal_mode") == "delete"
    assert new_monitor(store=f"sqlite:///{backup}").snapshot().n == 1
    assert pragma(backup, "journal_mode") == "wal"


def test_a_sqlite_that_is_too_old_is_named_at_once(new_monitor, path, caplog, monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 23, 1))
    assert_named(new_monitor, caplog, f"sqlite:///{path}", "needs SQLite 3.24.0 or later")


def test_the_wal_stays_small_and_is_copied_back_only_under_the_lock(new_monitor, path, monkeypatch):
    connect, was_locked = sqlite3.connect, []

    def try_to_write(statement):
        if "wal_checkpoint" in statement:
            with closing(connect(path, timeout=0, isolation_level=None)) as other:
                try:
                    other.execute("BEGIN IMMEDIATE")
                    was_locked.append(False)
                except sqlite3.OperationalError:
                    was_locked.append(True)

    def traced(*arguments, **options):
        connection = connect(*arguments, **options)
        connection.set_trace_callback(try_to_write)
        return connection

    monkeypatch.setattr(sqlite3, "connect", traced)
    monkeypatch.setattr(sqlite_file, "MAX_WAL_BYTES", 200_000)
    monitor, sizes = new_monitor(store=f"sqlite:///{path}"), []
    for step in range(200):
        monitor.record_prediction(step, 1)
        monitor.flush()
        sizes.append(path.with_name(f"{path.name}-wal").stat().st_size)
    assert (5 < len(was_locked) < 50, all(was_locked), max(sizes) < 300_000) == (True, True, True)
