"""Exits, kills, forks and spawns."""

import os
import pickle
import random
import subprocess
import sys
import time

import pytest
from prometheus_client import generate_latest

import streameval as se
from streameval.cli import main
from tests import postgres
from tests.stores.programs import command, run_program
from tests.support import ROOT, books, free_port, http_get, require_program, running, wait_for

pytestmark = pytest.mark.real_waits


def test_nothing_is_lost_at_exit(new_monitor, shared_store):
    assert run_program("exit_without_flushing", shared_store) == ""
    assert new_monitor().snapshot().n == 1000


def test_many_processes_may_create_the_store_at_once(new_monitor, shared_store):
    program = command("exit_without_flushing", shared_store)
    processes = [subprocess.Popen(program, cwd=ROOT) for _ in range(6)]
    assert [process.wait(120) for process in processes] == [0] * 6
    assert new_monitor().snapshot().n == 6000


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_joined_children_lose_nothing_and_repeat_nothing(shared_store, method):
    assert run_program("label_in_children", shared_store, method).split()[-2:] == ["600", "0.0"]


def test_kills_leave_the_store_whole(new_monitor, shared_store, registry):
    rng, flushed, kills = random.Random(0), 0, 0
    for attempt in range(5):
        writers = [
            subprocess.Popen(
                command("write_until_killed", shared_store, f"{attempt}-{each}"),
                cwd=ROOT,
                stdout=subprocess.PIPE,
            )
            for each in range(2)
        ]
        for writer in writers:
            assert (writer.stdout.readline(), writer.stdout.readline()) == (b"0\n", b"500\n")
        for writer in writers:
            time.sleep(rng.uniform(0, 0.2))  # to vary where the kill lands
            writer.kill()
            flushed += int((b"500 " + writer.communicate()[0]).split()[-1])
            kills += 1
    monitor = new_monitor(clock=None, windows=[10**7])
    outcomes = monitor.snapshot().n
    assert flushed <= outcomes == monitor.snapshot(10**7).n <= flushed + 500 * kills
    assert books(registry, "label") == {"matched": outcomes}
    assert books(registry, "prediction").keys() <= {"matched", "pending"}


def test_a_monitor_without_a_store_warns_once_after_a_fork():
    child, parent = run_program("fork_without_a_store").split("parent\n")
    assert (child.count("after a fork"), "store='sqlite:///" in child, parent) == (1, True, "")


def test_a_monitor_without_a_store_cannot_be_sent_away(new_monitor):
    with pytest.raises(TypeError, match="give it store="):
        pickle.dumps(new_monitor())


def test_multiprocess_mode_scrapes_the_whole_truth(shared_store, tmp_path):
    run_program("exit_without_flushing", shared_store)
    environment = os.environ | {"PROMETHEUS_MULTIPROC_DIR": str(tmp_path)}
    scrape = run_program("scrape_in_multiprocess_mode", shared_store, env=environment)
    (line,) = (each for each in scrape.splitlines() if '_total{class="1"' in each and "tp" in each)
    assert line.endswith(" 1000.0")


def test_export_serves_every_monitor_as_its_writers_would(new_monitor, shared_store, registry):
    settings = {"windows": [5, "1h"], "costs": se.Costs(fn=2), "alarm": se.RecallDrop(0.9)}
    new_monitor("first", **settings, by=["region"], clock=None).slice(region="eu").update(
        1, score=0.2
    )
    port = free_port()
    with running(
        [sys.executable, "-m", "streameval", "export", "--store", shared_store, "--port", port]
    ):
        wait_for(lambda: 'model="first"' in http_get(f"http://127.0.0.1:{port}/metrics"))
        new_monitor("second", classes=["a", "b", "c"], costs={("a", "b"): 3}, clock=None).update(
            "a", "b"
        )
        expected = set(generate_latest(registry).decode().splitlines())
        wait_for(lambda: set(http_get(f"http://127.0.0.1:{port}/metrics").splitlines()) == expected)


def test_export_refuses_a_file_that_is_not_a_store(tmp_path, capsys):
    (tmp_path / "log.csv").write_text("id,score\n" * 100)
    assert main(["export", "--store", f"sqlite:///{tmp_path}/log.csv"]) == 2
    assert "not a SQLite database" in capsys.readouterr().err


def test_a_short_soak_of_kills_restarts_and_failovers():
    postgres.program("initdb")
    require_program("redis-server")
    soak = [sys.executable, "-m", "benchmarks.soak", "0", "--faults", "30"]
    done = subprocess.run(soak, cwd=ROOT, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr
    assert "every loss was reported" in done.stdout
