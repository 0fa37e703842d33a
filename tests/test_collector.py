"""What a scrape sees."""

import gc
import sys
import threading
import weakref

import numpy as np
import pytest
from prometheus_client import CollectorRegistry, generate_latest

import streameval as se
from tests.support import cells, errors, exported, http_get, sample, samples


def test_series_have_the_documented_names_and_labels(new_monitor, registry):
    monitor = new_monitor("fraud", windows=[10_000, "15m"], costs=se.Costs(fp=5, fn=500))
    monitor.update_many([1, 1, 0, 0], [1, 0, 0, 0])
    lines = set(generate_latest(registry).decode().splitlines())
    assert lines >= {
        'streameval_accuracy{model="fraud",window="all"} 0.75',
        'streameval_recall{class="1",model="fraud",window="last_10000"} 0.5',
        'streameval_precision{class="1",model="fraud",window="15m"} 1.0',
        'streameval_cost{model="fraud",window="all"} 125.0',
        'streameval_window_cost{model="fraud",window="15m"} 500.0',
        'streameval_window_outcomes{class="1",model="fraud",outcome="tn",window="15m"} 2.0',
        'streameval_outcomes_total{class="1",model="fraud",outcome="fp"} 0.0',
        'streameval_predictions_total{model="fraud",predicted="0"} 3.0',
        'streameval_label_results_total{model="fraud",result="evicted"} 0.0',
        'streameval_errors_total{model="fraud",reason="invalid_event"} 0.0',
        "# TYPE streameval_outcomes_total counter",
    }


def test_many_classes_export_each_class_and_the_matrix(new_monitor, registry):
    new_monitor(classes=("a", "b", "c")).update_many(["a", "b"], ["a", "c"])
    assert {s.labels["class"]: s.value for s in samples(registry, "recall")} == {"a": 1, "b": 0}
    assert sample(registry, "window_matrix", truth="b", predicted="c") == 1
    assert len(samples(registry, "window_matrix")) == 9


def test_a_monitor_built_twice_replaces_the_first(new_monitor, registry, caplog):
    old = new_monitor()
    old.update(1, 1)
    new_monitor().update(1, 0)
    old.close()
    assert sample(registry, "recall") == 0
    assert "replaces an earlier one" in caplog.text


def test_closing_unregisters_everywhere(registry):
    other = CollectorRegistry()
    with se.Monitor("model", registry=registry) as monitor:
        monitor.register(other)
        monitor.register(other)
        assert exported(other) == exported(registry) != {}
    assert exported(other) == exported(registry) == {}


def test_a_registry_made_for_one_scrape_is_not_kept(new_monitor):
    registry = CollectorRegistry()
    new_monitor().register(registry)
    reference = weakref.ref(registry)
    del registry
    gc.collect()
    assert reference() is None


def test_one_monitors_fault_spares_the_scrape_and_shows(new_monitor, registry):
    times = [0.0]
    new_monitor("broken", clock=lambda: times[0])
    new_monitor("sound").update(1, 1)
    times.clear()
    assert sample(registry, "errors_total", model="broken", reason="scrape_fault") == 1
    assert sample(registry, "recall", model="sound") == 1


def test_serve_listens_on_loopback(new_monitor, registry):
    new_monitor().update(1, 1)
    server, _ = se.serve(0, registry=registry)
    try:
        assert server.server_address[0] == "127.0.0.1"
        assert "streameval_recall{" in http_get(f"http://127.0.0.1:{server.server_port}/metrics")
    finally:
        server.shutdown()
        server.server_close()


@pytest.fixture
def _eager_thread_switches():
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(interval)


@pytest.mark.usefixtures("_eager_thread_switches")
def test_threads_lose_nothing_and_a_reader_sees_whole_events(
    new_monitor, any_store, registry, clock
):
    monitor = new_monitor(windows=[100, "1h"], by=["thread"], alarm=se.RecallDrop())

    def work(number):
        part = monitor.slice(thread=number % 3)
        for i in range(500):
            part.update(1, score=0.9)
            part.record_prediction(f"{number}-{i}", 0)
            part.update_many([0, 0], [0, 1])
            monitor.record_label(f"{number}-{i}", 1)
            clock.advance(0.5)

    threads = [threading.Thread(target=work, args=(number,)) for number in range(8)]
    for thread in threads:
        thread.start()
    while any(thread.is_alive() for thread in threads):
        assert min(exported(registry).values()) >= 0
        assert all(each.value <= 1 for each in samples(registry, "recall"))
        assert monitor.snapshot(100).n <= 100
    monitor.flush()
    assert cells(monitor.snapshot()) == cells(monitor.snapshot("1h")) == (4000,) * 4
    assert (monitor.snapshot(100).n, errors(registry)) == (100, {})


def test_a_large_matrix_keeps_its_largest_confusions_and_every_count(new_monitor, registry):
    truths, predictions = np.random.default_rng(0).integers(200, size=(2, 20_000))
    monitor = new_monitor(classes=range(200))
    monitor.update_many([*truths, *[3] * 50], [*predictions, *[7] * 50])
    cells = samples(registry, "window_matrix", window="all")
    assert len(cells) <= 1_000 + 2 * 200
    assert sum(cell.value for cell in cells) == 20_050
    assert sample(registry, "window_matrix", truth="3", predicted="7") >= 50
