import os
import signal
import socket
import subprocess
import sys
from contextlib import contextmanager

from tests.support import ROOT, free_port, require_program, running, wait_for

FLAGS = ("--port", "--prometheus-port", "--alertmanager-port")


@contextmanager
def stack(output, ports, **options):
    flags = [f"{flag}={port}" for flag, port in zip(FLAGS, ports, strict=True)]
    command = [sys.executable, ROOT / "examples/monitoring/stack.py", "--fast", *flags]
    with (
        output.open("w") as file,
        running(command, stdout=file, stderr=subprocess.STDOUT, **options) as process,
    ):
        yield process


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def test_the_stack_pages_for_the_demos_fault_and_ctrl_c_stops_it_all(tmp_path):
    require_program("prometheus")
    require_program("prometheus-alertmanager", "alertmanager")
    output, ports = tmp_path / "output", [free_port() for _ in FLAGS]
    with stack(output, ports) as process:
        page = "[pager] firing: Recall of shuttle has dropped"
        wait_for(lambda: page in output.read_text(), timeout=180)
        assert all(map(is_listening, ports))
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 0
    assert not any(map(is_listening, ports))
    assert "Traceback" not in output.read_text()


def test_the_stack_says_which_servers_are_missing_and_that_a_port_is_busy(tmp_path):
    output = tmp_path / "output"
    with socket.create_server(("127.0.0.1", 0)) as busy:
        ports = [busy.getsockname()[1], free_port(), free_port()]
        with stack(output, ports, env=os.environ | {"PATH": str(tmp_path)}) as process:
            assert process.wait(120) == 1
    for words in ("Prometheus is not", "Alertmanager is not", "cannot listen", "demo has stopped"):
        assert words in output.read_text()
