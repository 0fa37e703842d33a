"""Nothing that is accepted makes a store unreadable, and nothing in a store crashes a reader."""

import copy
import itertools
import subprocess
import sys
from contextlib import suppress

import pytest

import streameval as se
from streameval.backends.member import Member
from streameval.backends.replica import Replica
from streameval.counts import commands
from streameval.runtime.clock import Clock
from streameval.runtime.lock import Lock
from streameval.stores.checkpoints import decode_checkpoint, encode_checkpoint
from streameval.stores.schema import Schema
from streameval.stores.store import Refused
from tests.releases.stored import opened
from tests.support import ROOT, FakeClock

TIMES = [-1e11 + 1, -1e11 + 3e8, -1, 0, 1_700_000_300]


@pytest.mark.usefixtures("eager_checkpoints")
@pytest.mark.parametrize("feedback", [None, "sampled", "reported"])
def test_extreme_values_are_refused_or_stay_readable(new_monitor, shared_store, feedback):
    settings = {"windows": ["10ms", "3650d"], "feedback": feedback, "relabel": True}
    monitor = new_monitor(**settings, label_timeout="3650d", alarm=se.RecallDrop())
    accepted = 0
    for key, (time, delay) in enumerate(itertools.product(TIMES, [0, 3650 * 86_400])):
        row = {"y_true": 1, "score": 1.0, "count": 10, "delay": delay, "amount": 1e14}
        with suppress(se.InvalidEvent):
            monitor.add_counts([row], batch_id=key, timestamp=time)
            accepted += 10
        monitor.record_prediction(key, 0, timestamp=time)
        for label, when in enumerate([time, TIMES[key % len(TIMES)]]):
            monitor.record_label(key, label, timestamp=when)
    monitor.flush()
    assert accepted == 80
    assert new_monitor(**settings).snapshot().observed.tp == accepted


def test_a_row_that_0_2_0_could_not_read_back_now_counts(new_monitor, shared_store):
    monitor = new_monitor()
    row = commands.Row(0, 1, 1, -1, 0, (), -1e11 + 1, 1000.0, 5).as_event()
    monitor._view.backend.command(commands.add_counts("old", [row], [0] * 10, 0, 0.0))
    assert monitor.snapshot().tp == 5


def resized(node, path=()):
    """Each way to make one list or array of a checkpoint shorter or longer."""
    if isinstance(node, bytes | list) and node:
        yield path, [node[:0], node[: -8 if isinstance(node, bytes) else -1], node + node[-8:]]
    if isinstance(node, dict | list):
        for key in list(node if isinstance(node, dict) else range(len(node)))[:16]:
            yield from resized(node[key], (*path, key))


def restore_damaged(url):
    """Prints how many damaged arrays were not refused. Other damage must only not crash."""
    alarm = [se.RecallDrop(per_slice=True), se.PositiveRateDrop()]
    clock, shape = FakeClock(), {"by": ["shop"], "alarm": alarm, "registry": None, "examples": 1}
    for more in ({"windows": [5, "1h"]}, {"windows": ["1h"], "feedback": "reported"}):
        with se.Monitor("model", store=url, clock=clock, **shape, **more) as monitor:
            ids = range(20_000 * len(more), 20_000 * len(more) + 20_000)
            monitor.record_predictions(ids, [1] * len(ids), amount=1, by={"shop": 1})
            monitor.record_labels(ids, [1] * len(ids))
    with opened(url) as (store, found):
        stored, _ = decode_checkpoint(store.read(-1).checkpoint)
    schema, accepted = Schema.from_json(found.schema), []
    for (*parents, last), variants in resized(stored):
        for variant in variants:
            node = damaged = copy.deepcopy(stored)
            for key in parents:
                node = node[key]
            node[last] = variant
            replica = Replica(
                Member("m", schema, None, is_guest=True), schema, Clock(clock), Lock()
            )
            with suppress(Refused):
                replica.restore(encode_checkpoint(damaged, 2, Lock())[0], 1)
                accepted += [(*parents, last)] * isinstance(variant, bytes)
    print(accepted)


@pytest.mark.slow
def test_a_checkpoint_with_arrays_of_the_wrong_size_is_corrupt(path):
    program = f"import {__name__} as test; test.restore_damaged('sqlite:///{path}')"
    done = subprocess.run([sys.executable, "-c", program], cwd=ROOT, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "[]\n"), done.stderr
