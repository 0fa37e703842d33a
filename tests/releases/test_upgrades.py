"""A monitor that needs a newer format upgrades its own data, and no other monitor's."""

import re
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import streameval as se
from streameval.backends.log_reader import LogReader
from tests.releases.program import ENOUGH_FOR_A_CHECKPOINT
from tests.releases.stored import assert_has, versions
from tests.support import errors, free_port, http_get, running, wait_for

FINISHED = [3, 0, 20, ENOUGH_FOR_A_CHECKPOINT + 51]
# Count windows cannot be corrected.
FEATURES = {"examples": {"examples": 5}, "relabel": {"relabel": True, "windows": ["1h"]}}
ASKS_FOR_AN_UPGRADE = "needs a newer streameval|upgrade streameval"


def too_new(release, new_worker):
    """A worker that has given its monitor the format version after the release's."""
    more = {1: {"examples": 5}, 2: {"classes": ("ok", "fraud", "abuse")}}[release.newest_format]
    worker = new_worker(**more)
    worker.label(["unknown"], ["ok"])
    assert worker.flush() is None
    return worker


@pytest.mark.parametrize("feature", FEATURES)
def test_it_keeps_its_totals_windows_alarm_and_waiting_ids(
    old_worker, new_worker, shared_store, feature
):
    old = old_worker()
    old.write_history()
    before = old.series()
    old.close()
    if feature == "relabel":
        before = {name: value for name, value in before.items() if "last_100" not in name}
    new = new_worker(**FEATURES[feature])
    assert_has(new.series(), before)
    assert versions(shared_store) == {"schema": 2, "checkpoint": 1, "log": 2}

    new.monitor.record_label("waiting", "fraud")
    new.monitor.slice(region="eu").record_prediction("early", "ok")
    new.cause_checkpoint()
    assert versions(shared_store) == {"schema": 2, "checkpoint": 2, "log": 2}
    restarted = new_worker(**FEATURES[feature])
    assert (
        restarted.cells() == restarted.cells("1h") == [2, 0, 20, 2 * ENOUGH_FOR_A_CHECKPOINT + 51]
    )
    assert restarted.monitor.slice(region="us").snapshot().alarm_open
    assert errors(restarted.registry) == {}


def test_released_workers_and_exporters_go_on_with_the_other_monitors(
    release, old_worker, new_worker, shared_store
):
    other = old_worker("other")
    other.write_history()
    before = other.series()
    old_worker().close()
    too_new(release, new_worker)
    assert versions(shared_store, "other") == {"schema": 1, "checkpoint": 1, "log": 1}
    assert other.series() == old_worker("other").series() == before
    other.finish_history()
    assert other.cells() == FINISHED

    port = free_port()
    command = [sys.executable, "-m", "streameval", "export", "--port", port]
    with running(command, **release.options(STREAMEVAL_STORE=shared_store)):
        page = wait_for(lambda: http_get(f"http://127.0.0.1:{port}/metrics"), timeout=120)
    found = re.findall(r'^streameval_outcomes_total\{.*model="(\w+)".*"tp".*\} (.*)', page, re.M)
    assert found == [("other", "3.0")]


def test_a_released_worker_cannot_write_to_it_or_open_it(release, old_worker, new_worker):
    old = old_worker()
    old.write_history()
    new = too_new(release, new_worker)
    before = new.series()
    old.label(["waiting"], ["fraud"])
    refusal = old.flush()
    assert re.search(ASKS_FOR_AN_UPGRADE, refusal)
    assert "corrupt" not in refusal
    assert new.series() == before
    with pytest.raises(se.StoreError, match=ASKS_FOR_AN_UPGRADE):
        old_worker()


def test_a_running_worker_without_the_feature_follows(new_worker, shared_store):
    plain = new_worker()
    plain.write_history()
    upgraded = new_worker(examples=5)
    assert upgraded.flush() is None
    plain.finish_history()
    assert versions(shared_store)["log"] == 2
    for worker in (plain, upgraded, new_worker()):
        assert worker.flush() is None
        assert (worker.cells(), errors(worker.registry)) == (FINISHED, {})


def test_workers_that_upgrade_at_once_do_it_once(new_worker, shared_store, monkeypatch):
    plain = new_worker()
    plain.write_history()
    upgrade, both_have_read_version_1 = LogReader.upgrade, threading.Barrier(2, timeout=60)

    def upgrade_together(*arguments):
        both_have_read_version_1.wait()
        upgrade(*arguments)

    monkeypatch.setattr(LogReader, "upgrade", upgrade_together)
    with ThreadPoolExecutor() as pool:
        workers = list(pool.map(lambda _: new_worker(examples=5), range(2)))
    for worker in workers:
        worker.finish_history()
    assert versions(shared_store)["schema"] == 2
    for worker in (plain, *workers):
        assert worker.flush() is None
        assert (worker.cells(), errors(worker.registry)) == (FINISHED, {})
