"""Expiry around an outage, and hosts whose clocks are wrong."""

import os
import signal
import sqlite3
import subprocess
import time
from contextlib import closing, contextmanager

import pytest

import streameval as se
from streameval.backends import expiry
from streameval.backends.presence import GRACE, Presence
from streameval.prometheus.exporter import StoreViews
from tests.servers import LossyRelay
from tests.stores.programs import command
from tests.support import ROOT, books, cells, errors, require_program, running, sample, wait_for

pytestmark = pytest.mark.real_waits

DEFAULTING = {"default_label": 0, "label_timeout": "1m"}


def fail_to_flush(monitor):
    with pytest.raises(se.StoreError):
        monitor.flush(0.3)


def predict(monitor):
    monitor.record_predictions(range(100), [1] * 100)
    monitor.flush()


def label(monitor):
    monitor.record_labels(range(100), [1] * 100)


@pytest.mark.parametrize("started", ["before", "during"])
def test_an_idle_process_waits_for_labels_after_an_outage(new_monitor, own_redis, clock, started):
    url = own_redis.start().url
    with closing(LossyRelay(own_redis.port)) as relay:
        labeller = new_monitor(**DEFAULTING, store=relay.url)
        predict(labeller)
        idle = new_monitor(store=url) if started == "before" else None
        own_redis.stop()
        relay.blocked = True
        label(labeller)
        idle = idle or new_monitor(store=url)
        fail_to_flush(idle)
        clock.advance(120)
        own_redis.start()
        idle.flush()
        relay.blocked = False
        labeller.flush()
        clock.advance(GRACE)
        assert cells(idle.snapshot()) == (100, 0, 0, 0)


def test_an_idle_process_waits_for_labels_after_a_lock(new_monitor, path, clock):
    labeller, idle = (new_monitor(**DEFAULTING, store=f"sqlite:///{path}") for _ in range(2))
    predict(labeller)
    with closing(sqlite3.connect(path, isolation_level=None)) as other:
        other.execute("BEGIN IMMEDIATE")
        label(labeller)
        labeller._view.backend.close()  # so that it is the last to get through
        clock.advance(120)
        fail_to_flush(idle)
    idle.flush()
    labeller.flush()
    clock.advance(GRACE)
    assert cells(idle.snapshot()) == (100, 0, 0, 0)


@pytest.mark.parametrize("outage", [signal.SIGKILL, signal.SIGSTOP])
def test_an_exporter_and_a_newcomer_wait_for_labels(new_monitor, own_redis, monkeypatch, outage):
    url, settings = (
        own_redis.start().url,
        {"default_label": 0, "label_timeout": "2s", "clock": None},
    )
    monkeypatch.setattr(expiry, "GRACE", 600)
    with closing(LossyRelay(own_redis.port)) as relay:
        labeller = new_monitor(**settings, store=relay.url)
        exporter = StoreViews(url)
        exporter.discover()
        predict(labeller)
        relay.blocked = True
        own_redis.client.client_kill_filter(_type="normal")
        own_redis.process.send_signal(outage)
        label(labeller)
        time.sleep(3.5)  # the system's clock is the subject
        if outage == signal.SIGKILL:
            own_redis.stop()
            own_redis.start()
        own_redis.process.send_signal(signal.SIGCONT)
        with closing(exporter.views()[0].backend) as backend:
            backend.flush(30)
        assert new_monitor(store=url, clock=None).snapshot().n == 0
        relay.blocked = False
        labeller.flush()
    monkeypatch.setattr(expiry.ExpiryLimit, "read", lambda *_: time.time())  # the wait is over
    assert wait_for(lambda: (now := labeller.snapshot()).n == 100 and now).precision == 1


def test_a_newcomer_expires_at_once_when_everyone_has_left(new_monitor, shared_store):
    with new_monitor(default_label=0, label_timeout="1s", clock=None) as job:
        predict(job)
    time.sleep(1.1)
    assert new_monitor(clock=None).snapshot().fp == 100


def test_short_jobs_make_progress_although_a_writer_was_killed():
    presence = Presence()
    presence.observe(Presence.note("killed", 0, None, False))
    for now in range(100, 200, 2):
        assert presence.has_anyone(now)
        presence.observe(Presence.note(f"job {now}", now, None, True))
    assert 200 - 3 * GRACE < presence.settled_time(200) < 200 - GRACE


def test_a_backlog_holds_expiry_back_while_its_writer_sends():
    presence = Presence()
    presence.observe(Presence.note("slow", 100, 40, False))
    assert (presence.oldest_backlog(101), presence.oldest_backlog(101 + GRACE) > 200) == (40, True)
    presence.observe(Presence.note("slow", 102, None, False))
    assert presence.oldest_backlog(102) > 200


@contextmanager
def other_host(url, tmp_path, offset):
    """Runs lines of Python where the system's clock is off by what `tmp_path / "offset"` says."""
    (tmp_path / "offset").write_text(offset)
    environment = os.environ | {
        "FAKETIME_TIMESTAMP_FILE": str(tmp_path / "offset"),
        "FAKETIME_NO_CACHE": "1",
        "FAKETIME_DONT_FAKE_MONOTONIC": "1",
    }
    faketime = [require_program("faketime"), "-m", "-f", "+0", "env", "-u", "FAKETIME"]
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    program = [*faketime, *command("evaluate_lines", url)]
    with running(program, cwd=ROOT, env=environment, text=True, **pipes) as host:

        def evaluate(line):
            print(line, file=host.stdin, flush=True)
            return host.stdout.readline().strip()

        try:
            evaluate("0")
            yield evaluate
        finally:
            (tmp_path / "log").write_text(host.communicate(timeout=60)[1])


@pytest.mark.parametrize(
    ("first", "then", "words"),
    [
        ("+600", "+600", "600 s ahead of"),
        ("-7200", "-7200", "7,200 s behind"),
        ("+0", "+7200", "7,200 s ahead of"),
        ("+7200", "+0", "7,200 s ahead of"),
    ],
)
@pytest.mark.usefixtures("eager_checkpoints")
def test_a_wrong_clock_harms_nobody(
    new_monitor, redis_server, registry, tmp_path, first, then, words
):
    settings = {"windows": ["5m"], "label_timeout": "1h", "clock": None}
    monitor = new_monitor(**settings, store=redis_server.url)
    monitor.update_many([1] * 1000, [1] * 1000)
    predict(monitor)
    with other_host(redis_server.url, tmp_path, first) as evaluate:
        (tmp_path / "next").write_text(then)
        (tmp_path / "next").replace(tmp_path / "offset")
        evaluate("monitor.update_many([0] * 1000, [0] * 1000), monitor.flush()")
        assert evaluate("monitor.snapshot('5m').n") == "2000"
        assert abs(float(evaluate("monitor.now()")) - time.time()) < 60
    assert monitor.snapshot("5m").n == 2000
    assert new_monitor(**settings, store=redis_server.url).snapshot("5m").n == 2000
    assert (books(registry, "prediction"), errors(registry)) == (
        {"pending": 100},
        {"clock_skew": 1},
    )
    assert words in (tmp_path / "log").read_text()


def test_what_a_wrong_clock_stamped_in_an_outage_is_put_right(
    new_monitor, own_redis, registry, tmp_path
):
    with other_host(own_redis.url, tmp_path, "-7200") as evaluate:
        evaluate("monitor.update(1, 1), monitor.update(0, 0, timestamp=monitor.now() - 1)")
        own_redis.start()
        evaluate("monitor.flush()")
    monitor = new_monitor(store=own_redis.url, windows=["5m"], clock=None)
    assert (monitor.snapshot().n, cells(monitor.snapshot("5m"))) == (2, (1, 0, 0, 0))


def test_an_injected_clock_is_left_alone(new_monitor, redis_server, registry, clock):
    monitor = new_monitor(store=redis_server.url)
    monitor.update(1, 1)
    assert sample(registry, "errors_total", reason="clock_skew") == 0
    assert monitor.now() == clock.now
