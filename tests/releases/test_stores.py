"""What a release stored opens whole, and its workers share a store with those of this code."""

import random
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.releases.program import ENOUGH_FOR_A_CHECKPOINT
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
