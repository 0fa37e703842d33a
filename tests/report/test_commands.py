"""`streameval status` and `reset-alarm`, and the way from a broken service to its cause."""

import json
import subprocess
import sys
import time
import uuid

import numpy as np
import pytest

import streameval as se
from streameval.cli import main
from tests.support import free_port, http_get, require_program, running, wait_for

DEVICES = ["ios", "android", "web"]
WORKER = """
import json, sys
import streameval as se

settings = {"windows": ["1h"], "by": ["device"], "alarm": se.RecallDrop(), "examples": 5}
with se.Monitor("fraud", store=sys.argv[1], **settings) as monitor:
    for line in sys.stdin:
        predictions, labels = json.loads(line)
        for key, device, flag, time in predictions:
            monitor.slice(device=device).record_prediction(key, flag, timestamp=time)
        for key, time in labels:
            monitor.record_label(key, 1, timestamp=time)
        monitor.flush()
        print(flush=True)
"""


@pytest.fixture
def command(shared_store, capsys):
    def run(*words, status=0):
        assert main([*map(str, words), "--store", shared_store]) == status
        printed = capsys.readouterr()
        return printed.err if status else printed.out

    return run


@pytest.fixture
def broken(new_monitor, shared_store):
    monitor = new_monitor("fraud", windows=[20], alarm=se.RecallDrop(0.9), clock=None)
    monitor.update_many([1] * 60, [1] * 40 + [0] * 20)
    monitor.flush()
    return monitor


def test_status_gives_the_verdict_and_the_figures(broken, command, tmp_path):
    text = command("status", "--report", tmp_path / "report.html")
    assert "The recall alarm is open.\nRecall of class 1 fell from" in text
    assert "The recall alarm is open." in (tmp_path / "report.html").read_text(encoding="utf-8")
    document = json.loads(command("status", "--model", "fraud", "--json", "--window", "all"))
    assert (document["tp"], document["fn"], document["level"]) == (40, 20, "alarm")
    assert (document["windows"]["last_20"]["recall"], document["cost"]) == (0, None)


def test_status_names_what_it_cannot_find(broken, new_monitor, command):
    new_monitor("spam").flush()
    assert "the store has 'fraud', 'spam'" in command("status", status=2)
    assert "no monitor 'frod'" in command("status", "--model", "frod", status=2)
    assert "it has all, last_20" in command(
        "status", "--model", "fraud", "--window", "1h", status=2
    )


def test_status_creates_no_store(tmp_path, capsys):
    assert main(["status", "--store", f"sqlite:///{tmp_path}/typo.db", "--model", "fraud"]) == 2
    assert "typo.db" in capsys.readouterr().err
    assert list(tmp_path.iterdir()) == []


def test_reset_alarm_reaches_the_service(broken, command):
    assert "expects 0.5" in command("reset-alarm", "--model", "fraud", "--reference", 0.5)
    assert not broken.snapshot().alarm_open
    assert json.loads(command("status", "--json"))["alarms"][0]["reference"] == 0.5
    assert "below 1" in command("reset-alarm", "--model", "fraud", "--reference", 90, status=2)


def break_one_slice(store):
    """Each label goes to the worker that did not predict. Gives the start, and the missed ids."""
    random, start, missed = np.random.default_rng(0), time.time() - 1_000, []
    program = [sys.executable, "-c", WORKER, store]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with running(program, **pipes) as first, running(program, **pipes) as second:
        for turn in range(40):
            rows = []
            for row in range(100):
                key, device = str(uuid.UUID(bytes=random.bytes(16))), DEVICES[row % 3]
                is_broken = turn >= 30 and device == "ios"
                flag = int(random.random() < (0.2 if is_broken else 0.9))
                rows.append([key, device, flag, start + (100 * (turn - 30) + row) / 2])
                missed += [key] * (is_broken and not flag)
            messages = [rows, []], [[], [[key, when] for key, *_, when in rows]]
            workers = (first, second) if turn % 2 else (second, first)
            for worker, message in zip(workers, messages, strict=True):
                print(json.dumps(message), file=worker.stdin, flush=True)
                assert worker.stdout.readline() == "\n"
    return start, missed


def test_a_broken_slice_of_two_workers_is_found_from_a_shell_and_a_browser(
    shared_store, command, tmp_path
):
    browser, port = require_program("chromium", "chromium-browser"), free_port()
    start, missed = break_one_slice(shared_store)

    found = json.loads(command("status", "--model", "fraud", "--json"))["diagnosis"]
    assert found["since"] == pytest.approx(start, abs=30)
    assert [(cause["slice"], cause["kind"]) for cause in found["causes"]] == [
        ({"device": "ios"}, "worse")
    ]
    assert found["causes"][0]["examples"] == missed[:-6:-1]

    url = f"http://127.0.0.1:{port}/status"
    export = [sys.executable, "-m", "streameval", "export", "--store", shared_store, "--port", port]
    with running(export, stdout=subprocess.DEVNULL):
        wait_for(lambda: "The recall alarm is open." in http_get(url))
        options = ["--headless", "--no-sandbox", "--disable-background-networking", "--dump-dom"]
        # No name resolves, so the browser reaches nothing but the exporter.
        options += ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--no-proxy-server"]
        options += [f"--user-data-dir={tmp_path}/profile"]
        shown = subprocess.run(
            [browser, *options, url], capture_output=True, text=True, check=True, timeout=120
        ).stdout
    assert "device=ios got worse" in shown
    assert f"starting at about {found['since_utc'][:19].replace('T', ' ')} UTC" in shown
    assert all(f"<p>{key}</p>" in shown for key in missed[-5:])
