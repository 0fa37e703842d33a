"""Servers that fork without Python's hooks, or that replace its threads, and signal handlers."""

import json
import os
import signal
import sqlite3
import sys
import sysconfig
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import pytest

import streameval as se
from streameval.runtime import threads
from tests.stores.programs import run_program
from tests.support import (
    ROOT,
    cells,
    free_port,
    http_get,
    require_program,
    running,
    sample,
    wait_for,
)

pytestmark = pytest.mark.real_waits

APP = "tests.stores.wsgi_app:application"
WARM_UP = 7


def getter(port):
    def get(path):
        return json.loads(http_get(f"http://127.0.0.1:{port}{path}"))

    wait_for(lambda: get("/"), timeout=60)
    return get


@contextmanager
def uwsgi(store, *options, **output):
    port, beside_python = free_port(), os.path.join(sysconfig.get_path("scripts"), "uwsgi")
    command = [require_program(beside_python, "uwsgi"), "--http-socket", f"127.0.0.1:{port}"]
    command += ["--processes", 2, "--enable-threads", "--die-on-term", "--disable-logging"]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    environment |= {"STREAMEVAL_STORE": store} if store else {}
    with running([*command, "--module", APP, *options], cwd=ROOT, env=environment, **output):
        yield getter(port)


@contextmanager
def gevent_workers(store, *, patch_first, workers=2):
    port = free_port()
    command = [sys.executable, "-m", "gunicorn", "--bind", f"127.0.0.1:{port}", "--preload"]
    command += ["--no-control-socket", "--worker-class", "gevent", "--workers", workers, APP]
    environment = os.environ | {"STREAMEVAL_STORE": store, "PATCH_FIRST": "1" * patch_first}
    with running(command, cwd=ROOT, env=environment):
        yield getter(port)


def send(get, path, count):
    with ThreadPoolExecutor(8) as pool:
        return list(pool.map(get, [path] * count))


def assert_stored(get, monitor, events):
    wait_for(lambda: monitor.snapshot().tp >= events)
    for answer in send(get, "/health", 10):
        assert (answer["store_up"], answer["buffered_events"]) == (1, 0)
    assert cells(monitor.snapshot()) == (events, 0, 0, WARM_UP)


def test_uwsgi_workers_write_and_so_do_their_replacements(new_monitor, shared_store):
    with uwsgi(shared_store, "--master") as get:
        monitor = new_monitor(clock=None)
        workers = {answer["process"] for answer in send(get, "/record", 100)}
        assert_stored(get, monitor, 100)
        for worker in workers:
            os.kill(worker, signal.SIGKILL)
        wait_for(lambda: get("/")["process"] not in workers)
        send(get, "/record", 100)
        assert_stored(get, monitor, 200)
    assert cells(monitor.snapshot()) == (200, 0, 0, WARM_UP)


@pytest.mark.parametrize(
    "options",
    ["", "--master --threads 4", "--master --py-call-osafterfork", "--master --lazy-apps"],
)
def test_uwsgi_works_however_it_forks(new_monitor, tmp_path, options):
    store = f"sqlite:///{tmp_path}/store.sqlite"
    with uwsgi(store, *options.split()) as get:
        send(get, "/record", 100)
        monitor = new_monitor(store=store, clock=None)
        wait_for(lambda: monitor.snapshot().tp == 100)
        wait_for(lambda: monitor.snapshot().tn == WARM_UP * (2 if "lazy" in options else 1))


@pytest.mark.parametrize("options", ["--master", "--master --py-call-osafterfork"])
def test_a_uwsgi_worker_calls_on_alarm_under_feedback_with_no_read(path, monkeypatch, options):
    monkeypatch.setenv("WITH_FEEDBACK", "1")
    with uwsgi(f"sqlite:///{path}", *options.split()) as get:
        assert wait_for(lambda: get("/miss")["changes"], timeout=60) == [True]


def test_a_writer_that_cannot_start_reads_as_down(new_monitor, shared_store, registry, monkeypatch):
    def refuse(*_):
        raise RuntimeError("can't start new thread")

    monitor = new_monitor()
    backend = monitor._view.backend
    backend._rounds.loop.stop(30)
    with monkeypatch.context() as patch:
        patch.setattr(threads, "start", refuse)
        backend.tripwire.is_armed = True  # as after a fork
        monitor.update(1, 1)
        assert (sample(registry, "store_up"), sample(registry, "buffered_events")) == (0, 1)
        assert monitor.snapshot().n == 0
        with pytest.raises(se.StoreError, match="can't start new thread"):
            monitor.flush(3600)
    monitor.update(1, 1)
    wait_for(lambda: backend._writer.sent == 2)  # with no read to start the thread
    assert (monitor.snapshot().n, sample(registry, "store_up")) == (2, 1)


def test_what_uwsgis_master_could_not_send_is_not_sent_by_each_worker(new_monitor, tmp_path, capfd):
    store = f"sqlite:///{tmp_path}/later/store.sqlite"
    with uwsgi(store, "--master") as get:
        send(get, "/record", 100)
        assert get("/health")["store_up"] == 0
        (tmp_path / "later").mkdir()
        monitor = new_monitor(store=store, clock=None)
        wait_for(lambda: monitor.snapshot().tp == 100)
        assert cells(monitor.snapshot()) == (100, 0, 0, 0)
    assert "master records while the store is down" in capfd.readouterr().err


def test_a_monitor_without_a_store_warns_in_a_uwsgi_worker(tmp_path):
    with (tmp_path / "log").open("w") as log, uwsgi(None, "--master", stderr=log) as get:
        get("/record")
    assert (tmp_path / "log").read_text().count("in use after a fork") == 1


@pytest.mark.parametrize("patch_first", [True, False])
def test_gevent_workers_count_each_event_once(new_monitor, shared_store, patch_first):
    with gevent_workers(shared_store, patch_first=patch_first) as get:
        send(get, "/record", 300)
        assert all(answer["tp"] for answer in send(get, "/flush", 50))
        assert_stored(get, new_monitor(clock=None), 350)


def test_a_gevent_worker_serves_while_a_request_waits_for_a_locked_file(new_monitor, tmp_path):
    path = tmp_path / "store.sqlite"
    with (
        gevent_workers(f"sqlite:///{path}", patch_first=True, workers=1) as get,
        ThreadPoolExecutor(1) as pool,
    ):
        with closing(sqlite3.connect(path, isolation_level=None, timeout=30)) as other:
            other.execute("BEGIN IMMEDIATE")
            flushing = pool.submit(get, "/flush")
            for _ in range(200):  # a stall of SQLite's busy timeout in each would outlast the flush
                get("/record")
            assert not flushing.done()
        assert flushing.result()["tp"]
        assert_stored(get, new_monitor(store=f"sqlite:///{path}", clock=None), 201)


def test_a_signal_handler_may_take_a_snapshot(any_store):
    handled, recorded, counted = run_program("read_in_signal_handlers", any_store or "").split()
    assert (int(handled) >= 150, counted) == (True, recorded)


def test_a_signal_handler_does_not_wait_for_the_call_that_it_interrupted():
    assert run_program("read_while_an_update_waits").split() == ["0", "0", "1"]


def test_a_flush_that_interrupts_the_monitor_says_so_at_once(new_monitor, shared_store):
    monitor = new_monitor()
    with monitor._view.backend._writer.lock:
        monitor.update(1, 1)
        with pytest.raises(se.StoreError, match="signal handler"):
            monitor.flush(3600)
    assert monitor.snapshot().n == 1
