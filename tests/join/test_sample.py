"""Under `feedback`, a full join keeps a fair sample."""

import random
import uuid
from collections import Counter
from math import sqrt

import pytest

from streameval import codes
from streameval.join.sample import rank_of
from tests.join.joins import TIMEOUT, MemoryJoin, label, outcomes, prediction, settings

START = 1_700_000_000.0
LIMIT = 500
REPORTED = settings(LIMIT, default_label=0, feedback=True)
SKIPPED = {codes.SKIPPED_PREDICTIONS, codes.SKIPPED_LABELS}
LOST = {codes.EVICTED, codes.LABELS + codes.EVICTED, codes.LABELS + codes.EXPIRED}


def predictions(ids, now, predicted=1):
    return [prediction(id, predicted, now, feedback=True) for id in ids]


def is_near(matches, expected):
    """Whether the weights add up to `expected`, within four standard errors."""
    error = sqrt(sum(4**each.level - 2**each.level for each in matches))
    return abs(sum(2**each.level for each in matches) - expected) <= 4 * error


def test_ranks_never_change():
    ids = ["1", "2", "3", "4", "5", "6", "payment-7", "é\ud800", "x" * 100]
    assert [rank_of(id) for id in ids] == [3, 0, 4, 1, 0, 0, 0, 0, 1]


@pytest.mark.parametrize(
    "make", [str, lambda n: str(n << 22), "order-{:09d}".format, lambda n: str(uuid.UUID(int=n))]
)
def test_ids_in_sequence_rank_as_if_at_random(make):
    ranks = [rank_of(make(number)) for number in range(16_000)]
    for level in range(1, 7):
        for every in (1, 2, 10):
            expected = len(ranks[::every]) / 2**level
            kept = sum(rank >= level for rank in ranks[::every])
            assert abs(kept - expected) < 4 * sqrt(expected)


def run_traffic(join, per_step, seed):
    """A tenth are hits, labelled at once, and a tenth misses, labelled just before the timeout."""
    logged, steps = [], 32
    for step in range(len(per_step) + steps):
        now, events = START + step * TIMEOUT / steps, []
        for earlier, share in ((step, 0), (step - steps + 1, 1)):
            size = per_step[earlier] if 0 <= earlier < len(per_step) else 0
            ids = [f"{seed}-{earlier}-{row}" for row in range(size)]
            if earlier == step:
                events += [
                    prediction(id, int(i % 10 == 0), now, feedback=True) for i, id in enumerate(ids)
                ]
            events += [label(id, 1, now) for id in ids[share::10]]
        logged += outcomes(join.send(events, now))
    return logged


@pytest.mark.parametrize("size", [50, 160])  # 3 and 10 times what fits
def test_late_labels_weigh_as_much_as_prompt_ones(new_join, any_store, size):
    join = new_join(REPORTED)
    logged = run_traffic(join, [size] * 80, seed=size)
    for predicted in (0, 1):
        matches = [e for e in logged if (e.kind, e.predicted) == (codes.MATCH, predicted)]
        assert is_near(matches, 8 * size)
    assert is_near([each for each in logged if each.kind == codes.OUTCOME], 64 * size)
    assert not join.counts.keys() & {*LOST, codes.LABELS + codes.PENDING}
    assert (
        join.counts[codes.LABELS + codes.MATCHED] + join.counts[codes.SKIPPED_LABELS] == 16 * size
    )


@pytest.mark.slow
def test_the_weights_are_unbiased_as_the_level_rises_and_falls():
    per_step, runs = [10] * 20 + [100] * 10 + [10] * 120 + [40] * 20, 60
    misses = [
        each
        for seed in range(runs)
        for each in run_traffic(MemoryJoin(settings(100, 0, feedback=True)), per_step, seed)
        if (each.kind, each.predicted) == (codes.MATCH, 0)
    ]
    assert is_near(misses, runs * sum(per_step) / 10)


def test_nothing_is_skipped_while_the_traffic_fits(new_join, any_store):
    join = new_join(REPORTED)
    join.send(predictions(range(LIMIT), START), START)
    logged = join.send([label(id, 1, START) for id in range(LIMIT)], START)
    assert Counter((each.truth, each.level) for each in logged) == {(1, 0): LIMIT}


def test_the_whole_traffic_is_kept_again_after_a_burst(new_join, any_store):
    join = new_join(REPORTED)
    logged = run_traffic(join, [5000] + [10] * 100, seed=0)
    assert max(each.level for each in logged) >= 3
    assert {each.level for each in logged if each.predicted_at > START + 1.5 * TIMEOUT} == {0}
    assert not join.counts.keys() & LOST


@pytest.mark.parametrize("labels_first", [False, True])
@pytest.mark.parametrize("size", [400, 20_000])
def test_history_joins_in_either_order(new_join, any_store, labels_first, size):
    rng, join, batches = random.Random(size), new_join(REPORTED), ([], [])
    for id in range(size):
        time = START - 10 * TIMEOUT * (1 - id / size)
        batches[0].append(prediction(id, 0, START, time=time, feedback=True))
        if id % 4 == 0:
            time += rng.random() * TIMEOUT
            batches[1].append(label(id, 1, START, time=time, feedback=True))
    first, second = batches[::-1] if labels_first else batches
    logged = join.send(first, START) + join.send(second, START)
    assert sum(each.kind == codes.PREDICTION for each in logged) == size
    assert is_near(outcomes(logged), size / 4)
    assert is_near(outcomes(join.send([], START + TIMEOUT)), size * 3 / 4)
    assert not join.counts.keys() & LOST
    assert bool(join.counts.keys() & SKIPPED) == (size > LIMIT)


def test_the_sample_goes_on_when_redis_loses_the_entries(new_join, redis_url, redis_server):
    join = new_join(REPORTED)
    join.send(predictions(range(LIMIT + 10), START), START)
    redis_server.client.delete("streameval:monitor:model:entries")
    join.send(predictions(range(1000, 5000), START), START)
    assert is_near(join.send([], START + TIMEOUT), 4000)
    assert sum(join.counts.values()) == LIMIT + 10 + 4000
    assert redis_server.client.hlen("streameval:monitor:model:entries") == 0
