"""Windows against a recount."""

import random
import tracemalloc
from collections import Counter
from datetime import UTC, datetime, timedelta, timezone

import numpy as np
import pytest

import streameval as se
from streameval.counts import windows
from streameval.runtime.arrays import zeros
from tests.support import exported


def recount(outcomes, classes):
    counts = Counter((truth, predicted) for truth, predicted, *_ in outcomes)
    return np.array([[counts[t, p] for p in range(classes)] for t in range(classes)])


@pytest.mark.parametrize("classes", [2, 3, 5, 17, 260])
def test_a_count_window_is_exactly_the_last_outcomes(new_monitor, any_store, classes):
    rng = random.Random(classes)
    sizes = [1, 2, 31, 32, 33, 100]
    monitor = new_monitor(classes=range(classes), windows=sizes)
    outcomes = []
    for _ in range(12 if classes < 100 else 3):
        for _ in range(rng.randrange(70)):
            outcomes.append((rng.randrange(classes), rng.randrange(classes)))
            monitor.update(*outcomes[-1])
            monitor.update(None, 0)  # not an outcome, so it takes no place
        for size in sizes:
            assert (monitor.snapshot(size).matrix == recount(outcomes[-size:], classes)).all()
    assert (monitor.snapshot().matrix == recount(outcomes, classes)).all()


@pytest.mark.parametrize("seed", range(4))
def test_a_time_window_holds_the_young_and_none_much_older(new_monitor, any_store, clock, seed):
    rng = random.Random(seed)
    spans = {"1s": 1, "10s": 10, "15m": 900}
    monitor = new_monitor(windows=spans)
    outcomes = []
    for _ in range(40):
        for _ in range(rng.randrange(30)):
            offset = rng.choice([0, -rng.expovariate(0.1), rng.uniform(-1000, 300)])
            outcomes.append((rng.randrange(2), rng.randrange(2), clock.now + offset))
            monitor.update(*outcomes[-1][:2], timestamp=outcomes[-1][2])
        clock.advance(rng.choice([0, 0.3, 4, 60]) * rng.random())
        for label, span in spans.items():
            least = recount([each for each in outcomes if clock.now - each[2] < span], 2)
            most = recount([each for each in outcomes if clock.now - each[2] <= 1.02 * span], 2)
            matrix = monitor.snapshot(label).matrix
            assert (least <= matrix).all()
            assert (matrix <= most).all()


def test_an_outcome_too_old_for_a_time_window_counts_in_the_others(new_monitor, clock):
    clock.now = 100
    monitor = new_monitor(windows=["10s", 5])
    monitor.update(1, 1)
    monitor.update(1, 0, timestamp=0)
    assert [monitor.snapshot(each).accuracy for each in ("10s", 5, "all")] == [1, 0.5, 0.5]


def test_a_time_window_empties_without_traffic(new_monitor, any_store, clock):
    monitor = new_monitor(windows=["10s"])
    monitor.update(1, 1)
    assert monitor.snapshot("10s").n == 1
    clock.advance(20)
    assert monitor.snapshot("10s").n == 0


def test_an_event_dated_a_year_ahead_is_refused_and_the_window_slides_on(new_monitor, clock):
    monitor = new_monitor(windows=["10s"])
    monitor.update(1, 1)
    with pytest.raises(se.InvalidEvent, match="ahead of the clock"):
        monitor.update(1, 0, timestamp=clock.now + 365 * 86_400)
    assert monitor.snapshot("10s").n == 1
    clock.advance(11)
    assert monitor.snapshot("10s").n == 0


def test_after_the_clock_is_set_back_outcomes_still_age_out(new_monitor, clock):
    monitor = new_monitor(windows=["1m"])
    monitor.update(1, 1)
    clock.advance(-86_400)
    monitor.update(1, 0)
    assert monitor.snapshot("1m").n == 2
    clock.advance(62)
    assert monitor.snapshot("1m").n == 0


@pytest.mark.parametrize(
    "spell",
    [
        int,
        np.float64,
        lambda s: datetime.fromtimestamp(s, UTC).replace(tzinfo=None),
        lambda s: datetime.fromtimestamp(s, timezone(timedelta(hours=-7))),
        lambda s: np.datetime64(int(s), "s").astype("datetime64[ns]"),
    ],
)
def test_every_spelling_of_a_time_means_the_same(new_monitor, clock, spell):
    monitor = new_monitor(windows=["1m"])
    times = [spell(clock.now - 30), spell(clock.now - 90)]
    for time in times:
        monitor.update(1, 1, timestamp=time)
        monitor.update_many([1], [1], timestamp=time)
    monitor.update_many([1, 1], [1, 1], timestamp=times)
    monitor.update_many([1, 1], [1, 1], timestamp=np.array(times))
    assert (monitor.snapshot("1m").n, monitor.snapshot().n) == (4, 8)


def test_the_system_clock_is_the_default(registry):
    monitor = se.Monitor("model", windows=["1h"], registry=registry)
    monitor.update(1, 1, timestamp=datetime.now(UTC) - timedelta(hours=2))
    monitor.update(1, 1, timestamp=datetime.now(UTC))
    monitor.update(1, 1)
    assert monitor.snapshot("1h").n == 2


def test_a_window_answers_to_its_label_and_to_an_equal_span(new_monitor):
    monitor = new_monitor(windows=[10, "15m", timedelta(seconds=90)])
    names = [10, "last_10", "900s", timedelta(minutes=15), "1m30s"]
    labels = ["last_10", "last_10", "15m", "15m", "90s"]
    assert [monitor.snapshot(name).window for name in names] == labels
    with pytest.raises(ValueError, match="no window 11; it has all, last_10, 15m, 90s"):
        monitor.snapshot(11)


def test_abstentions_in_a_count_window_are_those_of_the_last_predictions(new_monitor, clock):
    monitor = new_monitor(windows=[3, "1m"])
    monitor.update_many([1] * 5, [1, None, None, 1, 1])
    assert [monitor.snapshot(each).abstentions for each in (3, "1m", "all")] == [1, 2, 2]
    clock.advance(70)
    assert monitor.snapshot("1m").abstentions == 0


def test_timestamps_ahead_of_the_clock_grow_a_short_window_only_so_far(new_monitor, clock):
    monitor, times = new_monitor(windows=["1s"]), clock.now + np.linspace(0, 299, 30_000)
    tracemalloc.start()
    try:
        monitor.update_many(np.ones(30_000), score=np.ones(30_000), timestamp=times)
        assert tracemalloc.get_traced_memory()[0] < 20e6
    finally:
        tracemalloc.stop()
    assert monitor.snapshot("1s").n == 30_000
    clock.advance(301)
    assert monitor.snapshot("1s").n == 0


def test_a_call_that_runs_out_of_memory_counts_nothing(new_monitor, registry, monkeypatch):
    def refuse(*arguments):
        raise MemoryError

    monitor = new_monitor(windows=[1000], by=["region"])
    europe = monitor.slice(region="eu")
    europe.update(1, 1)
    before = exported(registry)
    monkeypatch.setattr(windows, "zeros", lambda n, *code: refuse() if n > 500 else zeros(n, *code))
    with pytest.raises(MemoryError, match="window of 1,000"):
        europe.update(1, 1, amount=5)
    with pytest.raises(MemoryError, match="window of 1,000"):
        monitor.update_many([1] * 2000, [1] * 2000, amount=5, by={"region": ["eu"] * 2000})
    assert exported(registry) == before
