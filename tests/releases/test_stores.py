"""What a release stored opens whole, and its workers share a store with those of this code."""

import random
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

import streameval as se
from tests.releases.program import ENOUGH_FOR_A_CHECKPOINT, START
from tests.releases.stored import assert_has, checkpoint_position, versions

ALL_VERSION_1 = {"schema": 1, "checkpoint": 1, "log": 1}


def test_its_store_opens_with_every_series_and_its_join_goes_on(
    old_worker, new_worker, shared_store
):
    old = old_worker()
    old.write_history()
    expected = old.series()
    old.close()
    assert checkpoint_position(shared_store) > 0
    new = new_worker()
    assert_has(new.series(), expected)
    assert new.monitor.slice(region="us").snapshot().alarm_open
    new.finish_history()
    assert new.cells() == new.cells("1h") == [3, 0, 20, ENOUGH_FOR_A_CHECKPOINT + 51]


def test_a_deploy_can_be_rolled_back(old_worker, new_worker, shared_store):
    new = new_worker()
    new.write_history()
    assert versions(shared_store) == ALL_VERSION_1
    old = old_worker()
    assert_has(new.series(), old.series())
    old.finish_history()
    assert old.cells() == old.cells("1h") == [3, 0, 20, ENOUGH_FOR_A_CHECKPOINT + 51]


def test_each_reads_the_checkpoints_that_the_other_writes(old_worker, new_worker, shared_store):
    position = 0
    for turn, start in enumerate([old_worker, new_worker] * 2):
        worker = start()  # alone, so that the checkpoint is its own
        assert worker.cells() == worker.cells("1h") == [0, 0, 0, turn * ENOUGH_FOR_A_CHECKPOINT]
        assert worker.cells(100) == [0, 0, 0, 100 * bool(turn)]
        worker.cause_checkpoint()
        worker.close()
        assert position < (position := checkpoint_position(shared_store))
        assert versions(shared_store) == ALL_VERSION_1


@pytest.mark.parametrize("creator", ["old", "new"])
def test_a_worker_of_each_counts_exactly_at_the_same_time(old_worker, new_worker, creator):
    starts = [old_worker, new_worker] if creator == "old" else [new_worker, old_worker]
    workers, rng = [start() for start in starts], random.Random(0)
    calls, expected = [[], []], Counter()
    for batch in range(40):
        ids = [f"{batch}-{row}" + "x" * rng.choice([0, 20]) for row in range(100)]
        scores = [rng.random() for _ in ids]
        truths = [rng.choice(["ok", "fraud"]) for _ in ids]
        expected.update(zip(truths, (score >= 0.5 for score in scores), strict=True))
        rng.choice(calls).append(("predict", ids, scores, rng.choices(["eu", "us"], k=len(ids))))
        for _ in range(rng.choice([1, 2])):  # some labels come twice
            rng.choice(calls).append(("label", ids, truths))

    def work(worker, its_calls):
        for method, *arguments in random.Random(1).sample(its_calls, len(its_calls)):
            getattr(worker, method)(*arguments)
            assert worker.flush() is None

    with ThreadPoolExecutor() as pool:
        list(pool.map(work, workers, calls))
    order = [("fraud", True), ("ok", True), ("fraud", False), ("ok", False)]
    for worker in workers:
        assert worker.flush() is None
        assert worker.cells() == worker.cells("1h") == [expected[cell] for cell in order]
    assert workers[0].cells(100) == workers[1].cells(100)


VERSION_2 = {
    "examples": {"examples": 5},
    "relabel": {"relabel": True, "windows": ["1h"]},
    "sampled": {"feedback": "sampled", "windows": ["1h"], "examples": 5},
    "reported": {"feedback": "reported", "windows": ["1h"], "relabel": True},
}


@pytest.fixture(params=VERSION_2)
def version_2(request, release):
    if release.newest_format < 2:
        pytest.skip("0.1.0 has only format version 1")
    return VERSION_2[request.param]


@pytest.mark.parametrize("writer", ["old", "new"])
def test_version_2_opens_in_the_other_release(
    old_worker, new_worker, shared_store, version_2, writer
):
    starts = [old_worker, new_worker] if writer == "old" else [new_worker, old_worker]
    first = starts[0]("model", version_2)
    first.pay(["paid"])
    first.write_history()
    expected = first.series()
    first.close()
    assert versions(shared_store) == dict.fromkeys(ALL_VERSION_1, 2)
    second = starts[1]("model", version_2)
    assert_has(*([second.series(), expected] if writer == "old" else [expected, second.series()]))
    second.label(["paid"], ["fraud"])
    second.finish_history()
    assert second.series()["streameval_outcomes_total{class=fraud,model=model,outcome=fn}"] == 21


def test_its_monitor_reads_as_it_did_until_a_process_takes_over(
    old_worker, new_worker, shared_store, version_2
):
    def opened():
        with se.Monitor.open("model", shared_store, clock=lambda: START) as monitor:
            return monitor.settings

    old = old_worker("model", version_2 | {"threshold": 0.2})
    old.write_history()
    old.close()
    before = opened()
    assert (before.threshold, before.feedback) == (0.2, version_2.get("feedback"))
    new = new_worker(threshold=0.7)
    new.predict(["new"], [0.5], ["eu"])
    assert new.flush() is None
    assert opened() == new.monitor.settings
    old_worker("model", version_2).cause_checkpoint()
    assert opened() == new.monitor.settings
    assert new.cells() == [21, 0, 0, 2 * ENOUGH_FOR_A_CHECKPOINT + 50]
