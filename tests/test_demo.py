import csv
import os
import re
import signal
import socket
import subprocess
import sys
from types import SimpleNamespace

import pytest
from prometheus_client import CollectorRegistry
from prometheus_client.parser import text_string_to_metric_families

import streameval as se
from streameval.cli import demo, main
from streameval.demo import live_view, playback, shuttle
from streameval.demo.service import DemoService
from tests.support import FakeClock, complaints, http_get, running, wait_for

ARGUMENTS = ["demo", "--fast", "--port", "0"]
COMMAND = [sys.executable, "-m", "streameval", *ARGUMENTS]
EXTRAS = ("sklearn", "pandas", "rich", "matplotlib", "pyarrow", "redis", "pyspark")
# A test run started in the background would pass on that it ignores Ctrl-C.
HEED_INTERRUPTS = {"preexec_fn": lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)}


@pytest.fixture(scope="module")
def log_path(tmp_path_factory):
    return tmp_path_factory.mktemp("demo") / "log.csv"


@pytest.fixture(scope="module")
def output(log_path):
    """What the demo prints to a pipe, with none of the optional packages to import."""
    program = (
        f"import sys; sys.modules.update(dict.fromkeys({EXTRAS}));"
        "from streameval.cli import main; sys.exit(main())"
    )
    command = [sys.executable, "-c", program, *ARGUMENTS, "--log", log_path]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (done.returncode, complaints(done.stderr)) == (0, [])
    return done.stdout


@pytest.fixture(scope="module")
def played():
    """The steps of a paced run, and how many seconds it took on a clock that only sleep moves."""
    clock, (model, readings) = FakeClock(), shuttle.prepare()
    began, service = clock.now, DemoService(model, CollectorRegistry())
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(playback, "time", SimpleNamespace(monotonic=clock, sleep=clock.advance))
        return list(playback.play(service, readings, paced=True)), clock.now - began


@pytest.fixture
def steps(played):
    return played[0]


@pytest.fixture
def busy_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        yield listener.getsockname()[1]


def before_and_after(output, figure):
    return map(float, re.search(rf"^{figure} +(\S+) +(\S+)$", output, re.MULTILINE).groups())


def test_recall_falls_while_accuracy_hardly_moves(output):
    before, after = before_and_after(output, "recall")
    assert before - after > 0.2
    before, after = before_and_after(output, "accuracy")
    assert 0 < before - after < 0.03


def test_a_pipe_gets_plain_lines_that_own_up_to_the_fault_and_credit_the_data(output):
    assert output.isascii()
    assert "\x1b" not in output
    assert output.index("Injected fault") < output.index("alarm opened") < output.index("OPEN")
    assert "UCI Machine Learning Repository" in output


def test_it_gives_the_status_page_and_ends_with_a_diagnosis(output):
    assert re.search(r"http://127\.0\.0\.1:\d+/status", output)
    ending = " ".join(output.split("Diagnosis")[1].split())
    assert re.match(r"Recall of class 1 fell from 0\.9\d+ to 0\.[4-7]", ending)


def test_the_alarm_opens_soon_after_the_fault_and_stays_open(steps):
    opened_at = steps[-1].alarm_opened_at
    assert shuttle.FAULT_AT < opened_at < shuttle.FAULT_AT + 3_000
    assert all(step.recent.alarm_open == (step.served >= opened_at) for step in steps)


def test_labels_come_late_and_all_come_in_the_end(steps):
    assert all(step.labelled < step.served for step in steps[:-1])
    assert steps[-1].labelled == steps[-1].served == shuttle.SERVED


def test_the_log_holds_what_the_monitor_saw(output, log_path):
    with log_path.open() as file:
        rows = list(csv.DictReader(file))
    assert list(rows[0]) == ["id", "time", "score", "y_pred", "y_true"]
    assert len({row["id"] for row in rows}) == len(rows) == shuttle.SERVED
    assert all(int(row["y_pred"]) == (float(row["score"]) >= 0.5) for row in rows)
    monitor = se.Monitor("log", windows=[5_000], registry=None)
    monitor.update_many([int(row["y_true"]) for row in rows], [int(row["y_pred"]) for row in rows])
    _, after = before_and_after(output, "recall")
    # The monitor took the labels in the order of their arrival, so its window differs a little.
    assert monitor.snapshot(5_000).recall == pytest.approx(after, abs=0.02)


def test_pacing_waits_for_each_step_to_fall_due(played):
    assert 10 < played[1] < 20


def test_serve_keeps_the_metrics_moving_until_interrupted():
    def scrape():
        families = text_string_to_metric_families(http_get(url))
        return {name: value for family in families for name, _, value, *_ in family.samples}

    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with running([*COMMAND, "--serve"], **pipes, **HEED_INTERRUPTS) as process:
        line = next(line for line in process.stdout if line.startswith("Still serving"))
        url = re.search(r"http://127\.0\.0\.1:\d+/metrics", line).group()
        first = scrape()
        assert first["streameval_recall_alarm"] == first["streameval_recall_alarms_total"] == 1
        assert "The recall alarm is open." in http_get(url.replace("metrics", "status"))
        counter = "streameval_predictions_total"
        wait_for(lambda: scrape()[counter] > first[counter])
        process.send_signal(signal.SIGINT)
        assert complaints(process.communicate()[1]) == []
        assert process.returncode == 130


def test_a_busy_default_port_gives_way_to_a_free_one(busy_port, monkeypatch, registry):
    monkeypatch.setattr(demo, "DEFAULT_PORT", busy_port)
    with demo._serving(None, registry) as url:
        assert not url.endswith(f":{busy_port}")
        assert http_get(f"{url}/metrics") == ""


def test_a_named_port_that_cannot_be_had_is_explained(busy_port, capsys):
    for port in (busy_port, 70_000):
        assert main(["demo", "--port", str(port)]) == 2
        said = capsys.readouterr().err
        assert f"cannot listen on port {port}" in said
        assert "workers" not in said


def test_a_log_that_cannot_be_written_is_refused_before_the_run(tmp_path, capsys):
    assert main([*ARGUMENTS, "--log", str(tmp_path / "absent" / "log.csv")]) == 2
    printed = capsys.readouterr()
    assert "cannot write" in printed.err
    assert printed.out == ""


@pytest.mark.parametrize(("columns", "rows"), [(200, 60), (80, 24), (40, 16), (24, 10), (3, 2)])
def test_every_frame_fits_the_terminal(steps, monkeypatch, columns, rows):
    monkeypatch.setenv("NO_COLOR", "1")
    for count in range(1, len(steps) + 1, 11):
        lines = live_view.frame(steps[:count], "http://127.0.0.1:8000/metrics", columns, rows)
        assert 0 < len(lines) <= rows
        assert max(map(len, lines)) < columns


def test_a_terminal_gets_the_chart_and_its_screen_back_and_the_page_stays_until_interrupted():
    pty = pytest.importorskip("pty")
    screen, terminal = pty.openpty()
    environment = os.environ | {"TERM": "xterm", "PYTHONIOENCODING": "utf-8", "COLUMNS": "80"}
    shown = b""
    with running(COMMAND, stdout=terminal, env=environment, **HEED_INTERRUPTS) as process:
        os.close(terminal)
        while b"Ctrl-C stops" not in shown:
            shown += os.read(screen, 65_536)
        url = re.search(rb"http://127\.0\.0\.1:\d+/status", shown)[0].decode()
        assert "The recall alarm is open." in http_get(url)
        process.send_signal(signal.SIGINT)
        assert process.wait() == 130
        os.close(screen)
    live, afterwards = shown.decode().split(live_view.LEAVE)
    assert live.index("alarm is closed") < live.index("fault injected") < live.index("alarm opened")
    assert "█" in afterwards
    assert "Summary" in afterwards
