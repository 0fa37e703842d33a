"""One monitor has one definition, whichever process records or reads."""

import asyncio
import json
import time

import pytest
from prometheus_client import CollectorRegistry

import streameval as se
from streameval.cli import main
from streameval.prometheus.collector import MonitorCollector
from streameval.prometheus.exporter import StoreViews
from tests.support import cells, holding_by, kill, sample

HOUR, DAY = 3600, 86_400
PLAIN = {"windows": ["1d"], "alarm": se.RecallDrop(0.9)}
REPORTED = PLAIN | {"feedback": "reported", "label_timeout": "2h"}


@pytest.fixture(autouse=True)
def _ten_hours_ago(clock):
    """The commands go by the system's clock."""
    clock.now = time.time() - 10 * HOUR


@pytest.fixture
def command(shared_store, capsys):
    def run(name, *words):
        assert main([name, "--store", shared_store, "--model", "model", *words]) == 0
        return capsys.readouterr().out

    return run


@pytest.fixture
def opened(shared_store, clock):
    def read(window=None):
        with se.Monitor.open("model", shared_store, clock=clock) as monitor:
            return monitor.settings if window is None else monitor.snapshot(window)

    return read


def serve(monitor, clock, hits, misses, hours=1):
    """Each hour, so many positives, whose labels come ten minutes later."""
    for _ in range(hours):
        ids = [f"{clock.now}-{each}" for each in range(hits + misses)]
        monitor.record_predictions(ids, [1] * hits + [0] * misses)
        clock.advance(600)
        monitor.record_labels(ids, [1] * len(ids))
        monitor.flush()
        clock.advance(HOUR - 600)


def test_after_a_rollback_every_reader_sees_the_fall(
    new_monitor, shared_store, clock, command, opened
):
    for arguments in (PLAIN, PLAIN | {"feedback": "sampled"}):
        with new_monitor(**arguments) as earlier:
            serve(earlier, clock, 90, 10)
    service = new_monitor(**PLAIN)
    serve(service, clock, 0, 300)
    for snapshot in (service.snapshot("1d"), opened("1d")):
        assert (snapshot.recall, snapshot.alarm_open, snapshot.notes) == (0.36, True, ())
    status = json.loads(command("status", "--json"))
    assert (status["recall"], status["alarm_open"]) == (0.36, True)
    exporter, registry = StoreViews(shared_store), CollectorRegistry()
    exporter.discover()
    registry.register(MonitorCollector(exporter.views))
    assert (sample(registry, "recall", window="1d"), sample(registry, "recall_alarm")) == (0.36, 1)
    exporter.views()[0].backend.close()


def test_a_default_jobs_predictions_count_under_feedback(new_monitor, shared_store, clock):
    service = new_monitor(**PLAIN, feedback="sampled")
    serve(service, clock, 90, 10)
    with new_monitor() as job:
        serve(job, clock, 0, 10_000)
        assert "the monitor's definition has feedback='sampled'" in job.snapshot().notes[-1]
    assert (cells(service.snapshot("1d")), service.snapshot().alarm_open) == (
        (90, 0, 10_010, 0),
        True,
    )


@pytest.mark.parametrize("feedback", ["reported", "sampled"])
def test_a_job_that_names_feedback_changes_nothing(
    new_monitor, shared_store, clock, caplog, feedback
):
    service = new_monitor(**REPORTED)
    serve(service, clock, 180, 20, hours=4)
    if feedback == "reported":
        serve(service, clock, 60, 140, hours=2)
    before = service.snapshot("1d")
    assert (before.alarm_open, before.unknown) == (feedback == "reported", None)
    with new_monitor(**PLAIN, feedback=feedback) as job:
        assert job.snapshot("1d") == before
        assert "label_timeout='7d'" in job.snapshot().notes[-1]
    assert service.snapshot("1d") == before
    assert caplog.text.count("the monitor's definition has") == 1


@pytest.mark.parametrize("beside_the_service", [False, True])
def test_a_default_job_leaves_the_arguments_alone(
    new_monitor, shared_store, opened, beside_the_service
):
    service = new_monitor(
        threshold=0.2, label_timeout="30d", relabel=True, max_pending=50, max_slices=7
    )
    service.update(1, 1)
    service.flush() if beside_the_service else service.close()
    with new_monitor() as job:
        job.update(1, 1)
    assert opened() == service.settings


def test_status_leaves_an_abandoned_count_window(new_monitor, shared_store, command, opened):
    with new_monitor(windows=[100]) as old:
        old.update(0, 0)
    with new_monitor(windows=["1d"], relabel=True) as service:
        service.record_predictions(["a", "b"], [1, 0])
        service.record_labels(["a", "b"], [1, 0])
        service.record_label("b", 1)
    status = json.loads(command("status", "--json"))
    assert (status["window"], status["recall"]) == ("1d", 0.5)
    assert opened(100).recall == 1
    assert "holds labels as they came" in opened(100).notes[0]


def test_a_new_window_says_how_much_it_covers(new_monitor, shared_store, clock, command):
    with new_monitor(windows=["1d"]) as old:
        old.update(1, 1)
    service = new_monitor(windows=["90d", 3, "1d"])
    service.update(1, 0)
    clock.advance(180)
    assert "covers only the last 3 minutes" in service.snapshot("90d").notes[0]
    assert "only the last 1 of its 3 outcomes" in service.snapshot(3).notes[0]
    assert service.snapshot("1d").notes == ()
    assert "the last 10 hours of a window of 90d" in command("status")
    clock.advance(90 * DAY)
    service.update_many([1, 1], [1, 1])
    assert service.snapshot("90d").notes == service.snapshot(3).notes == ()


def test_a_deploy_takes_effect_once_it_is_complete(new_monitor, shared_store, opened, command):
    old, new = [new_monitor(threshold=0.2) for _ in range(2)], new_monitor(threshold=0.7)
    for worker in (*old, new):
        worker.update(1, 1)
        worker.flush()
    for worker in old:
        new.update(1, 1)
        new.flush()
        assert opened().threshold == 0.2
        worker.close()
    new.record_label("no prediction", 1)
    new.flush()
    assert opened().threshold == 0.2
    new.add_counts([{"y_true": 1, "y_pred": 1, "count": 1}], batch_id=0)
    assert opened().threshold == 0.7
    assert command("settings").endswith("UTC  threshold=0.7 (was 0.2)\n")


def test_a_holder_lasts_ten_minutes_past_its_last_heartbeat(
    new_monitor, shared_store, opened, clock
):
    def threshold_after(seconds):
        clock.advance(seconds)
        idle.flush()
        canary.update(1, 1)
        canary.flush()
        return opened().threshold

    with holding_by(clock):
        idle, canary = new_monitor(threshold=0.2), new_monitor(threshold=0.7)
        idle.update(1, 1)
        assert [threshold_after(500) for _ in range(4)] == [0.2] * 4
        kill(idle)
        assert [threshold_after(seconds) for seconds in (599, 2)] == [0.2, 0.7]


def test_an_asgi_server_lets_go_as_it_stops(new_monitor, shared_store, opened):
    async def run(monitor):
        async with monitor.lifespan():
            monitor.update(1, 1)

    for threshold in (0.2, 0.7):
        asyncio.run(run(new_monitor(threshold=threshold)))
    assert opened().threshold == 0.7


def test_an_opened_monitor_never_takes_over(new_monitor, shared_store, opened, clock):
    new_monitor(threshold=0.2).close()
    with se.Monitor.open("model", shared_store, clock=clock) as stale:
        with new_monitor(threshold=0.7) as deployed:
            deployed.update(1, 1)
        stale.update(1, 1)
    assert opened().threshold == 0.7


@pytest.mark.usefixtures("eager_checkpoints")
@pytest.mark.parametrize(
    "between", [{}, {"default_label": 0, "label_timeout": "2h"}, {"feedback": "sampled"}]
)
def test_a_change_that_is_undone_leaves_no_hole(new_monitor, shared_store, clock, between):
    steady = new_monitor(**REPORTED, store=None, registry=None)
    for arguments in (REPORTED, PLAIN | between, REPORTED):
        start = clock.now
        serve(steady, clock, 80, 20, hours=3)
        clock.now = start
        with new_monitor(**arguments) as stored:
            serve(stored, clock, 80, 20, hours=3)
    snapshot, expected = new_monitor(**REPORTED).snapshot("1d"), steady.snapshot("1d")
    assert (snapshot.unknown, snapshot.notes) == (None, expected.notes)
    assert (cells(snapshot), cells(snapshot.observed)) == (cells(expected), (720, 0, 180, 0))


def test_the_services_windows_outlast_any_number_of_jobs(new_monitor, shared_store, clock, opened):
    with new_monitor(windows=["90d"]) as service:
        service.update(1, 1)
    clock.advance(40 * DAY)
    for size in range(1, 40):
        new_monitor(windows=[size]).close()
    assert (opened("90d").n, opened("90d").notes) == (1, ())


def test_outcomes_behind_a_longer_timeout_are_said_to_be_late(new_monitor, shared_store, clock):
    service = new_monitor(label_timeout="1h", default_label=0)
    with new_monitor() as job:
        job.record_prediction("slow", 1)
    service.record_prediction("quick", 1)
    assert service.snapshot().notes == ()
    clock.advance(HOUR)
    assert "may count late" in service.snapshot().notes[0]
    clock.advance(7 * DAY)
    assert (service.snapshot().fp, service.snapshot().notes) == (1, ())
