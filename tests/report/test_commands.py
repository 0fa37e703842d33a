"""`streameval status` and `reset-alarm`."""

import json

import pytest

import streameval as se
from streameval.cli import main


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
