"""`streameval ingest` on files and pipes."""

import io
import json
import os
import signal
import subprocess
import sys
import threading
import time
from datetime import UTC, datetime, timedelta
from functools import partial

import pandas as pd
import pytest

import streameval as se
from streameval.cli import main
from streameval.ingest.destination import StoredMonitor
from streameval.ingest.pipe import _chunks, ingest_pipe
from streameval.replay.options import ReplayOptions
from tests.ingest.conftest import ingesting
from tests.replay.logs import CLEAN, CLEAN_COUNTS
from tests.support import ROOT, cells, http_get, running, wait_for
from tests.test_notify import Webhook

FRAME = pd.read_csv(io.StringIO(CLEAN))
EVENTS = [FRAME.drop(columns="y_true"), FRAME[["id", "time", "y_true"]]]


def lines(*frames):
    return "".join(json.dumps(row) + "\n" for each in frames for row in each.to_dict("records"))


@pytest.fixture
def ingest(tmp_path, store, capsys):
    def run(content, *flags):
        (tmp_path / "in").write_bytes(content.encode() if isinstance(content, str) else content)
        status = main(["ingest", str(tmp_path / "in"), "--store", store, "--model", "m", *flags])
        return status, "".join(capsys.readouterr())

    return run


def counted(store):
    with se.Monitor.open("m", store) as monitor:
        return cells(monitor.snapshot())


WAYS = {
    "csv": CLEAN,
    "as a spreadsheet saves it": "\ufeffReport\r\n\r\n"
    + FRAME.to_csv(sep=";", decimal=",", lineterminator="\r\n"),
    "from R": FRAME.drop(columns="id").to_csv(sep=" ", index_label=False, quoting=2),
    "cells of several lines": FRAME.assign(text='a\n"b"\n').to_csv(),
    "json": lines(FRAME),
    "no ids": lines(FRAME[["region", "score", "y_true"]]),
    "events as json": "starting up\n" + lines(*EVENTS),
    "labels first": lines(*EVENTS[::-1]),
    "events as csv": pd.concat(EVENTS).to_csv(index=False),
    "words and lists": "".join(
        json.dumps(
            {"region": r.region, "Label": ["no", "YES"][r.y_true], "proba": [1 - r.score, r.score]}
        )
        + "\n"
        for r in FRAME.itertuples()
    ),
}


@pytest.mark.parametrize("way", WAYS)
def test_rows_count_however_they_come(ingest, store, monkeypatch, way):
    monkeypatch.setattr("streameval.ingest.pipe.CHUNK_BYTES", 23)
    monkeypatch.setattr("streameval.ingest.pipe.CHUNKS_AT_A_TIME", 1)
    monkeypatch.setattr("streameval.ingest.pipe.HOLD_SECONDS", 60)
    assert ingest(WAYS[way], "--by", "region")[0] == 0
    with se.Monitor.open("m", store) as monitor:
        assert cells(monitor.snapshot()) == CLEAN_COUNTS
        assert set(monitor.slices()) == {("Zürich",), ("Oslo",)}


def test_the_stored_monitor_says_what_rows_mean(ingest, store):
    settings = {"classes": ["ham", "spam"], "positive": "spam", "threshold": 0.3, "by": ["new"]}
    with se.Monitor("m", store=store, registry=None, **settings) as monitor:
        monitor.slice(new=True).record_prediction(100000, "ham")
        monitor.flush()
        rows = [
            {"meta": {"key": "1e+05"}, "label": "SPAM"},
            {"meta": {"key": 2}, "out": [{"p": 0.4}], "new": "true"},
            {"meta": {"key": 2}, "label": "?"},
            {"meta": {"key": 2.0}, "label": "ham"},
        ]
        flags = "--id", "meta.key", "--score", "out.p", "--threshold", "0.9"
        assert "0 bad rows" in ingest("\n".join(map(json.dumps, rows)), *flags)[1]
        assert {k: cells(v) for k, v in monitor.slices().items()} == {("True",): (0, 1, 1, 0)}


def test_each_time_is_read_whatever_its_neighbours_look_like(ingest, store):
    day = datetime.now(UTC).replace(hour=0, minute=0, second=0, microsecond=0) - timedelta(2)
    times = [day.timestamp(), day.timestamp() * 1000, day.isoformat(), f"{day:%d %b %Y}"]
    times += [int(f"{day:%Y%m%d}"), f"{day:%Y%m%d%H%M%S}", 45_000]  # the last is ambiguous
    rows = [json.dumps({"y_true": 1, "y_pred": 1, "time": each}) + "\n" for each in times]
    assert "6 predictions and labels recorded, 1 bad" in ingest("".join(rows), "--window", "7d")[1]
    with se.Monitor.open("m", store) as monitor:
        assert [each.n for each in monitor.history().values() if each.n] == [6]
        assert monitor.snapshot("7d").n == 6


GOOD = {"json": '{"id": %d, "score": 0.9, "label": 1}\n', "csv": "%d,0.9,1\n"}


@pytest.mark.parametrize(
    ("kind", "bad", "cause"),
    [
        ("json", "{oops", "is not a JSON object"),
        ("json", '{"id": 9, "score": 7, "label": 1}', "'7' in column 'score' is not a probability"),
        ("json", '{"id": 9, "score": 0.9, "label": "cat"}', "not one of the monitor's classes"),
        ("json", '{"id": 9, "score": 0.9, "label": [0, 1]}', "not single values"),
        ("json", '{"score": 0.9, "label": 1, "time": 4102444800}', "ahead of the clock"),
        ("json", '{"score": 0.9, "label": 1, "time": "01/02/2024"}', "--day-first"),
        ("json", '{"label": 1}', "no column of predictions, or of ids"),
        ("json", '{"message": "hello"}', "Its columns are 'message'"),
        ("json", '{"id": "' + "x" * 3_000_000, "longer than the limit"),
        ("csv", '9,"0.9,1', "a quote opens here"),
        ("csv", "9,0.9", "the header has 3 cells"),
        ("csv", "caf\udce9,0.9,1", "--encoding"),
    ],
    ids=lambda value: value[:20].encode("ascii", "ignore").decode(),
)
def test_a_bad_row_is_counted_and_skipped(ingest, store, caplog, kind, bad, cause):
    head = "id,score,label\n" if kind == "csv" else "\n"
    text = head + GOOD[kind] % 1 + bad + "\n" + GOOD[kind] % 2
    status, said = ingest(text.encode(errors="surrogateescape"))
    assert (status, "4 predictions and labels recorded, 1 bad rows" in said) == (0, True)
    assert "row 3: " in caplog.text
    assert cause in caplog.text
    with se.Monitor.open("m", store) as monitor:
        assert monitor.snapshot().tp == 2
        assert monitor._view.backend.status().errors == {"invalid_event": 1}


@pytest.mark.parametrize(
    ("content", "flags", "cause"),
    [
        ("a,b\n1,2\n", [], "no column of predictions or labels"),
        (CLEAN, ["--by", "city"], "no column 'city'"),
        (CLEAN.encode("utf-16"), [], "--encoding"),
        (FRAME.to_json(orient="records"), [], "jq -c"),
        (CLEAN, ["--positive", "spam"], "--classes"),
        (CLEAN, ["--kafka", "127.0.0.1:1"], "one source"),
    ],
)
def test_input_that_cannot_work_is_refused(ingest, content, flags, cause):
    status, said = ingest(content, *flags)
    assert (status, cause in said) == (2, True)


def test_an_alarm_is_told(ingest):
    with Webhook() as hook:
        threading.Thread(target=hook.serve_forever, daemon=True).start()
        ingest("label,prediction\n" + "1,0\n" * 200, "--reference", "0.9", "--notify", hook.url)
        hook.shutdown()
    assert len(hook.messages) == 1


def test_a_class_that_a_deploy_adds_is_taken_up(store, tmp_path):
    os.mkfifo(path := tmp_path / "fifo")
    with (
        ingesting(store, partial(ingest_pipe, str(path))) as reader,
        open(path, "w") as pipe,
        se.Monitor("m", classes=[0, 1, 2], positive=1, store=store, registry=None) as service,
    ):
        service.update(2, 2)
        wait_for(lambda: len(reader._options.classes) == 3)
        print('{"y_true": 2, "y_pred": 2}', file=pipe, flush=True)
        wait_for(lambda: service.snapshot().n == 2)


@pytest.mark.real_waits
def test_input_waits_while_the_store_is_down(redis_server, tmp_path, monkeypatch):
    monkeypatch.setattr("streameval.ingest.destination.MAX_BUFFERED", 10)
    os.mkfifo(path := tmp_path / "fifo")
    url = redis_server.url
    with ingesting(url, partial(ingest_pipe, str(path))) as reader, open(path, "w") as pipe:
        redis_server.client.config_set("maxmemory", 1)
        try:
            print(GOOD["json"] % 1 * 20, file=pipe, flush=True)
            wait_for(lambda: reader.recorded)
            print(GOOD["json"] % 2, file=pipe, flush=True)
            time.sleep(0.3)
            assert reader.recorded == 40
        finally:
            redis_server.client.config_set("maxmemory", 0)
        wait_for(lambda: counted(url) == (2, 0, 0, 0))


def test_rows_show_as_they_come_and_sigterm_flushes(store):
    command = [sys.executable, "-m", "streameval", "ingest", "-", "--store", store, "--model", "m"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with running([*command, "--port", "0"], **pipes) as process:
        address = process.stdout.readline().split()[1]
        print("label,score\n1,0.9", file=process.stdin, flush=True)
        wait_for(lambda: counted(store) == (1, 0, 0, 0))
        assert "streameval_recall{" in http_get(address)
        assert "<html" in http_get(address.replace("metrics", "status"))
        print("1,0.1\n0,0.", end="", file=process.stdin, flush=True)
        process.send_signal(signal.SIGTERM)
        assert process.wait(30) == 0
    assert counted(store) == (1, 0, 1, 0)


def test_what_comes_between_a_quiet_tick_and_the_stop_is_read(tmp_path, monkeypatch):
    monkeypatch.setattr("streameval.ingest.pipe.QUIET_SECONDS", 60)
    os.mkfifo(path := tmp_path / "fifo")
    destination = StoredMonitor(ReplayOptions(model="m"), ())
    chunks = _chunks(str(path), destination)
    assert next(chunks) == b""
    path.write_bytes(b"1,0.9\n")
    destination.stop()
    assert b"".join(filter(None, chunks)) == b"1,0.9\n"


def test_the_shell_example_needs_no_python(tmp_path):
    path = f"{os.path.dirname(sys.executable)}{os.pathsep}{os.environ['PATH']}"
    script = ROOT / "examples" / "shell_pipeline.sh"
    said = subprocess.check_output(["sh", script], cwd=tmp_path, env=os.environ | {"PATH": path})
    assert b"4,000 predictions and labels recorded, 0 bad rows" in said
    assert b"recall" in said.lower()
