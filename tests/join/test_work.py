"""No single step of the join does more work when more ids wait. These count work, not time."""

import sqlite3
from itertools import pairwise

from streameval import codes
from tests.join.joins import TIMEOUT, MemoryJoin, label, prediction, settings

START = 1_700_000_000.0
WAITING, WRITE = 24_000, 1000


def in_writes(events):
    return [events[at : at + WRITE] for at in range(0, len(events), WRITE)]


def fill(join, **fields):
    for events in in_writes([prediction(id, 1, START, **fields) for id in range(WAITING)]):
        join.send(events, START)


def match_all_but_the_oldest(join):
    for events in in_writes([label(id, 1, START) for id in range(1, WAITING * 6 // 10)]):
        join.send(events, START)


def steps_until_done(join, server, events, now):
    """How many elements each script takes off the queue of predictions."""

    def length():
        lists = server.client.keys("*:predictions*")
        return sum(map(server.client.llen, lists))

    steps = []
    while not steps or now >= join.due:
        before = length()
        join.write([] if steps else events, now)
        steps.append(before - length())
    return steps


def test_redis_passes_over_matched_ids_in_steps(new_join, redis_url, redis_server):
    join = new_join(settings())
    fill(join)
    match_all_but_the_oldest(join)
    steps = steps_until_done(join, redis_server, [label(0, 1, START)], START)
    assert sum(steps) == WAITING * 6 // 10
    assert max(steps) < 2200


def test_redis_expires_in_steps_whatever_the_write(new_join, redis_url, redis_server):
    join, now = new_join(settings(default_label=0)), START + TIMEOUT
    fill(join)
    events = [label(f"new {id}", 1, now) for id in range(WRITE)]
    assert max(steps_until_done(join, redis_server, events, now)) < 1200
    assert join.counts[codes.PREDICTIONS + codes.EXPIRED] == WAITING


def stored_entries(join, url, request):
    if url is None:
        return len(join.join.predictions.swept) + len(join.join.predictions.unswept)
    if url.startswith("postgresql"):
        server = request.getfixturevalue("postgres_server")
        return server.sql("SELECT count(*) FROM streameval.waiting_1")[0][0]
    if url.startswith("sqlite"):
        connection = sqlite3.connect(url.removeprefix("sqlite:///"))
        (count,) = connection.execute("SELECT count(*) FROM waiting_1_index").fetchone()
        connection.close()
        return count
    return request.getfixturevalue("redis_server").client.hlen("streameval:monitor:model:entries")


def test_the_sample_is_thinned_in_steps_and_makes_room(new_join, any_store, request):
    join = new_join(settings(WAITING, feedback=True))
    fill(join, feedback=True)
    sizes = [WAITING]
    more = [prediction(f"more {id}", 1, START, feedback=True) for id in range(WAITING * 3 // 4)]
    for events in in_writes(more):
        join.send(events, START)
        sizes.append(stored_entries(join, any_store, request))
    assert max(before - after for before, after in pairwise(sizes)) < WRITE
    assert max(sizes) < WAITING + WRITE
    assert sizes[-1] == join.counts[codes.PREDICTIONS + codes.PENDING]


def test_one_call_passes_over_only_a_few_matched_ids():
    join = MemoryJoin(settings(WAITING))
    fill(join)
    match_all_but_the_oldest(join)
    join.join.record_all([label(0, 1, START), label("new", 1, START + TIMEOUT)])
    assert stored_entries(join, None, None) > WAITING - 1100
    join.send([], START + TIMEOUT)
    assert stored_entries(join, None, None) == 0
