"""Every store's join gives the events and the counts of the naive one."""

import random

import pytest

from streameval import codes
from streameval.join.codes import UNDRAWN, WEIGHT_SHIFT
from streameval.stores import format
from tests.join.joins import CLASSES, TIMEOUT, described, event, label, prediction, settings
from tests.join.naive import NaiveJoin

START = 1_700_000_000.0
FEATURES = {
    "amounts": {},
    "relabel": {"relabel": True, "keeps_ids": True},
    "held": {"relabel": True, "keeps_ids": True, "default_label": 0},
    "sampled": {"feedback": True},
    "reported": {"feedback": True, "default_label": 0, "keeps_ids": True},
    "all": {"feedback": True, "default_label": 0, "keeps_ids": True, "relabel": True},
}


def random_event(rng, first_id, ids, now, feedback):
    number = first_id + rng.randrange(ids)
    id = f"an id that is longer than a key, é\ud800 {number}" if number % 3 else number
    common = {"feedback": feedback, "time": rng.choice([None, now + rng.randint(-50, 30)])}
    if rng.random() < 0.55:
        return label(id, rng.randrange(CLASSES), now, **common)
    amount = rng.choice([codes.NONE, 0, rng.randrange(10**16)])
    score = rng.choice([codes.NONE, 5_000_000 << codes.CELL_BITS | rng.randrange(900)])
    more = {"amount": amount, "score": score, "slice_id": rng.choice([0, 2**62 + number])}
    return prediction(id, rng.randrange(-1, CLASSES), now, **common, **more)


def draw(rng, event):
    is_label = event.kind == codes.LABEL
    event.flags |= (1 if is_label else rng.choice([1, 200, 1023])) << WEIGHT_SHIFT
    event.flags |= 0 if is_label else rng.choice([0, 0, UNDRAWN])


def compare(join, seed, max_pending, workers, drawing=0):
    rng, now = random.Random(seed), START
    naive = NaiveJoin(None)
    for step in range(50):
        join.settings = naive.settings = settings(max_pending, **rng.choice(workers))
        size = rng.randrange(4 if step // 10 % 2 else 150)  # busy and quiet by turns
        events = [
            random_event(rng, 9 * step, 120, now, join.settings.feedback) for _ in range(size)
        ]
        for each in events if drawing and rng.random() < drawing else ():
            draw(rng, each)
        for batch in (events, []):
            assert list(map(described, join.send(batch, now))) == naive.send(batch, now)
            assert join.counts == naive.counts
            now += rng.choice([0, 1, 10, 30, 70]) if batch is events else 0
    return naive


@pytest.mark.parametrize("max_pending", [1, 7, 40, 1000])
@pytest.mark.parametrize("features", FEATURES)
def test_the_join_gives_what_the_naive_one_gives(new_join, any_store, features, max_pending):
    join = new_join(settings(max_pending, **FEATURES[features]))
    naive = compare(join, f"{features} {max_pending}", max_pending, [FEATURES[features]])
    if "feedback" in FEATURES[features] and max_pending < 1000:
        assert naive.level_before_fall, "the traffic should make the level rise and fall"


@pytest.mark.parametrize("max_pending", [7, 40, 1000])
@pytest.mark.parametrize("seed", range(3))
def test_workers_with_other_settings_share_a_join(new_join, shared_store, seed, max_pending):
    compare(new_join(settings()), seed, max_pending, list(FEATURES.values()))


@pytest.mark.parametrize(("max_pending", "drawing"), [(7, 1), (40, 0.5), (1000, 0.7)])
def test_only_drawn_predictions_wait_and_they_keep_their_weights(
    new_join, any_store, max_pending, drawing
):
    features = {"feedback": True, "relabel": True, "keeps_ids": True}
    naive = compare(
        new_join(settings(max_pending, **features)), 0, max_pending, [features], drawing
    )
    assert naive.counts[codes.SKIPPED_LABELS] > 100


def test_events_without_an_id_pass_with_all_their_fields(new_join, any_store):
    common = {"truth": 1, "predicted": 2, "amount": 10**16 - 1, "slice_id": 7, "time": START - 5}
    update = event(codes.UPDATE, None, START, feedback=True, **common)
    taught = event(codes.MATCH, None, START, delay=3.0, predicted_at=START - 8, **common)
    taught.flags |= codes.DELAY_ONLY
    join = new_join(settings())
    for events in ([update, taught], [update, prediction(1, 1, START), taught]):
        assert list(map(described, join.send(events, START))) == list(map(described, events))


def test_only_amounts_and_feedback_need_version_2():
    def needed(command=None, **fields):
        return format.version_needed([prediction(1, 1, START, **fields)], command)

    assert needed() == needed(time=START) == needed({"do": "reset_alarm"}) == 1
    assert needed(amount=0) == needed(feedback=True) == needed({"version": 2}) == 2


def test_entries_of_version_1_carry_on_and_can_be_corrected(new_join, shared_store):
    join = new_join(settings())
    join.version = 1
    join.send([prediction("waiting", 1, START), label("early", 0, START)], START)
    join.version, join.settings = 2, settings(relabel=True)
    events = [label("waiting", 0, START), label("waiting", 1, START), label("early", 1, START)]
    logged = join.send([*events, prediction("early", 1, START, amount=5)], START)
    assert [(each.kind, each.truth, each.amount) for each in logged] == [
        (codes.MATCH, 0, codes.NONE),
        (codes.CORRECTION, 1, codes.NONE),
        (codes.PREDICTION, codes.NONE, 5),
        (codes.MATCH, 1, 5),
    ]


@pytest.mark.parametrize("keeps_ids", [False, True])
def test_the_log_has_only_the_ids_of_errors(new_join, shared_store, keeps_ids):
    join = new_join(settings(default_label=0, feedback=True, keeps_ids=keeps_ids))
    events = [prediction(id, 1, START, feedback=True) for id in ("<hit>", "<wrong>", "<silent>")]
    join.write([*events, label("<hit>", 1, START), label("<wrong>", 2, START)], START + TIMEOUT)
    assert b"<hit>" not in join.entry
    assert (b"<wrong>" in join.entry, b"<silent>" in join.entry) == (keeps_ids, keeps_ids)
