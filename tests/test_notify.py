"""`notify` against a webhook and a mail server on loopback."""

import json
import logging
import subprocess
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from aiosmtpd.controller import Controller

import streameval as se
from streameval import notify
from streameval.alarms import notices
from streameval.cli import main
from tests.support import errors, free_port, running, wait_for

SECRET = "s3cr3t-token"
ALARM = se.RecallDrop(0.9)


class Webhook(ThreadingHTTPServer):
    def __init__(self):
        self.messages, self.attempts, self.is_down = [], 0, False
        self.may_answer = threading.Event()
        self.may_answer.set()
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"json://127.0.0.1:{self.server_port}/{SECRET}?cto=60&rto=60"

    def handle_error(self, request, client_address):
        """A sender that was killed does not read its answer."""

    @property
    def titles(self):
        return [each["title"] for each in self.messages]


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        is_down = self.server.is_down
        self.server.attempts += 1
        self.server.may_answer.wait(60)
        self.server.messages += [] if is_down else [message]
        self.send_response(503 if is_down else 200)
        self.end_headers()

    def log_message(self, *arguments):
        pass


@pytest.fixture
def webhook():
    with Webhook() as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.may_answer.set()
        server.shutdown()


@pytest.fixture(autouse=True)
def _quick_rounds(monkeypatch):
    monkeypatch.setattr(notify, "INTERVAL", 0.05)
    monkeypatch.setattr(notify, "STORE_SECONDS", 30)  # or a busy machine leaves a message due


def fall(monitor):
    monitor.update_many([1] * 100, [0] * 100)


def test_four_workers_send_one_message_for_each_change(webhook, new_monitor, shared_store):
    workers = [new_monitor("fraud", alarm=ALARM, notify=[webhook.url]) for _ in range(4)]
    for worker in workers:
        fall(worker)
    wait_for(lambda: webhook.messages)
    workers[0].reset_alarm()
    for worker in workers:
        worker.close()
    assert webhook.titles == [
        "The recall alarm of fraud is open",
        "The recall alarm of fraud has closed",
    ]
    assert "0.900 to 0.000" in webhook.messages[0]["message"]
    assert "starting at about" in webhook.messages[0]["message"]


def test_an_outage_in_many_slices_is_one_message_that_names_its_cause(webhook, new_monitor):
    alarm = se.RecallDrop(0.9, per_slice=True)
    with new_monitor(alarm=alarm, by=["region"], notify=webhook.url) as monitor:
        regions = ["a", "b", "c", "d", "e", "f"] * 200
        monitor.update_many([1] * 1200, [1] * 1200, by={"region": regions})
        monitor.update_many([1] * 1200, [int(r > "b") for r in regions], by={"region": regions})
        assert len(monitor.incidents()) == 3
    assert webhook.titles == ["The recall alarm of model is open"]
    assert "region=a" in webhook.messages[0]["message"]


def test_mail_is_sent(new_monitor):
    class Mailbox(list):
        async def handle_DATA(self, server, session, envelope):
            self.append(envelope)
            return "250 OK"

    mailbox, port = Mailbox([None]), free_port()
    server = Controller(mailbox, hostname="127.0.0.1", port=port, ready_timeout=60)
    server.start()
    try:
        url = f"mailto://127.0.0.1:{port}?from=monitor@example.com&to=oncall@example.com"
        with new_monitor(alarm=ALARM, notify=[url]) as monitor:
            fall(monitor)
    finally:
        server.stop()
    (mail,) = mailbox[1:]
    assert mail.rcpt_tos == ["oncall@example.com"]
    assert b"recall alarm of model is open" in mail.content


def test_a_message_waits_for_a_destination_that_is_down(
    webhook, new_monitor, any_store, registry, caplog
):
    caplog.set_level(logging.DEBUG)
    webhook.is_down = True
    monitor = new_monitor(alarm=ALARM, notify=[webhook.url])
    fall(monitor)
    wait_for(lambda: webhook.attempts > 1)
    assert errors(registry)["notify_fault"] >= 1
    webhook.is_down = False
    wait_for(lambda: webhook.messages)
    monitor.close()
    assert len(webhook.messages) == 1
    assert "cannot send to notify URL number 1 (json)" in caplog.text
    assert SECRET not in caplog.text


def test_a_slow_destination_delays_neither_recording_nor_the_writer_nor_another(
    webhook, new_monitor, shared_store
):
    with Webhook() as other:
        threading.Thread(target=other.serve_forever, args=[0.01], daemon=True).start()
        webhook.may_answer.clear()
        monitor = new_monitor(alarm=ALARM, notify=[webhook.url, other.url])
        fall(monitor)
        wait_for(lambda: webhook.attempts and other.messages)
        fall(monitor)
        monitor.flush()
        assert (new_monitor(alarm=ALARM).snapshot().n, webhook.messages) == (200, [])
        webhook.may_answer.set()
        monitor.close()
        other.shutdown()
    assert len(webhook.messages) == len(other.messages) == 1


@pytest.mark.parametrize(("hours", "told"), [(23, 1), (25, 0)])
def test_the_next_process_with_notify_tells_what_is_due_for_a_day(
    webhook, new_monitor, shared_store, clock, hours, told
):
    with new_monitor(alarm=ALARM) as job:
        fall(job)
    clock.advance(hours * 3600)
    for _ in range(2):
        se.Monitor.open("model", shared_store, notify=[webhook.url], clock=clock).close()
    assert len(webhook.messages) == told


WORKER = """
import sys, time, streameval as se
monitor = se.Monitor("model", store=sys.argv[1], alarm=se.RecallDrop(0.9), notify=sys.argv[2])
monitor.update_many([1] * 100, [0] * 100)
time.sleep(float(sys.argv[3]))
"""


def test_a_normal_exit_sends_what_is_due_and_stores_no_secret(webhook, tmp_path):
    store = f"sqlite:///{tmp_path}/store.sqlite"
    subprocess.run([sys.executable, "-c", WORKER, store, webhook.url, "0"], check=True)
    assert len(webhook.messages) == 1
    assert not any(SECRET.encode() in each.read_bytes() for each in tmp_path.iterdir())


def test_a_worker_that_is_killed_while_it_sends_loses_nothing(webhook, shared_store, monkeypatch):
    webhook.is_down = True
    webhook.may_answer.clear()
    started = time.time()
    with running([sys.executable, "-c", WORKER, shared_store, webhook.url, "600"]) as worker:
        wait_for(lambda: webhook.attempts, timeout=120)
        worker.kill()
    webhook.is_down = False
    webhook.may_answer.set()
    monkeypatch.setattr(notify, "real_time", lambda: started)
    se.Monitor.open("model", shared_store, notify=[webhook.url]).close()
    assert webhook.messages == []  # the dead worker's lease still runs
    monkeypatch.setattr(notify, "real_time", lambda: time.time() + notices.LEASE_SECONDS)
    se.Monitor.open("model", shared_store, notify=[webhook.url]).close()
    assert len(webhook.messages) == 1


def test_labels_says_that_it_opened_an_alarm_and_tells(webhook, tmp_path, capsys, monkeypatch):
    store, file = f"sqlite:///{tmp_path}/store.sqlite", tmp_path / "labels.csv"
    with se.Monitor("fraud", store=store, alarm=ALARM, registry=None) as monitor:
        monitor.record_predictions(range(100), [0] * 100)
    file.write_text("id,label\n" + "".join(f"{each},1\n" for each in range(100)))
    monkeypatch.setenv("STREAMEVAL_NOTIFY", webhook.url)
    for is_first in (True, False):
        assert main(["labels", str(file), "--store", store, "--model", "fraud"]) == 0
        assert ("An alarm opened" in capsys.readouterr().out) == is_first
    assert len(webhook.messages) == 1


def test_export_tells_for_every_monitor(webhook, tmp_path):
    store = f"sqlite:///{tmp_path}/store.sqlite"
    for name in "ab":
        with se.Monitor(name, store=store, alarm=ALARM, registry=None) as monitor:
            fall(monitor)
    options = ["--store", store, "--port", "0", "--notify", webhook.url]
    with running([sys.executable, "-m", "streameval", "export", *options]):
        wait_for(lambda: len(webhook.messages) == 2, timeout=120)
    assert sorted(webhook.titles) == [f"The recall alarm of {name} is open" for name in "ab"]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"alarm": ALARM, "notify": [f"nowhere://{SECRET}"]}, "number 1 is not one URL"),
        ({"alarm": ALARM, "notify": 5}, "number 1 is not one URL"),
        ({"alarm": ALARM, "notify": ["json://127.0.0.1"] * 21}, "at most 20"),
        ({"notify": ["json://127.0.0.1"]}, "notify needs alarm="),
    ],
)
def test_refusals_name_the_cause_but_no_secret(new_monitor, settings, message, caplog):
    with pytest.raises(ValueError, match=message) as refusal:
        new_monitor(**settings)
    assert SECRET not in str(refusal.value) + caplog.text


ORPHAN = """
import os, sys, streameval as se
monitor = se.Monitor("model", store=sys.argv[1], alarm=se.RecallDrop(0.9), notify=sys.argv[2])
if os.fork():
    os._exit(0)
monitor.record_prediction("a", 1)
monitor.flush()
print("recording", flush=True)
sys.stdin.read()
os._exit(0)
"""


def test_a_forked_worker_that_is_never_read_tells_what_a_job_has_found(webhook, tmp_path):
    store = f"sqlite:///{tmp_path}/store.sqlite"
    command = [sys.executable, "-c", ORPHAN, store, webhook.url]
    with se.Monitor("model", store=store, alarm=ALARM, registry=None) as job:
        job.update(1, 1)
        job.snapshot()  # it has the lease, so the worker has no need of the counts
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as worker:
            assert worker.stdout.readline() == b"recording\n"
            fall(job)
            job.flush()
            wait_for(lambda: webhook.messages, 15)
    assert webhook.titles == ["The recall alarm of model is open"]
