"""Stores of format version 1 open whole in every later release, and later formats are refused.

The files in version_1/ were written by `write_history` and must never be written again.
"""

import gzip
import json
import zlib
from pathlib import Path

import pytest

import streameval as se
from streameval.stores.format import NEWEST_VERSION
from tests.releases.stored import framed, opened
from tests.support import books, cells, errors, sample

FOLDER = Path(__file__).parent / "version_1"
START = 1_700_000_000
SETTINGS = {
    "classes": ("ok", "fraud"),
    "positive": "fraud",
    "windows": [100, "1h"],
    "by": ["region"],
    "alarm": se.RecallDrop(0.9, per_slice=True),
    "label_timeout": "1d",
}
LONG_ID = "an id that is long enough to be hashed"
TABLE = [{"y_true": "ok", "y_pred": "ok", "region": "eu", "count": 50}]


def write_history(url):
    """Leaves a checkpoint, log entries after it, and a join entry in every state."""
    settings = SETTINGS | {"store": url, "clock": lambda: START, "registry": None}
    with se.Monitor("model", **settings) as monitor:
        eu, us = monitor.slice(region="eu"), monitor.slice(region="us")
        monitor.add_counts(TABLE, batch_id="first")
        eu.update_many(["ok"] * 7000, score=[0.1] * 7000)
        eu.update("ok", None)
        us.update_many(["fraud"] * 20, score=[0.3] * 20)
        monitor.flush()
        eu.record_predictions(["matched", "waiting", LONG_ID], score=[0.9] * 3)
        monitor.record_labels(["matched", "early"], ["fraud", "ok"])
        with pytest.raises(se.InvalidEvent):
            eu.update("spam", "ok")
    with se.Monitor("model", **settings, default_label="ok") as monitor:
        monitor.slice(region="eu").record_predictions(["held", "silent"], score=[0.9] * 2)
        monitor.record_label("held", "fraud")


@pytest.fixture(params=["sqlite", "redis"])
def stored(request, tmp_path):
    if request.param == "sqlite":
        path = tmp_path / "store.sqlite"
        path.write_bytes(gzip.decompress((FOLDER / "store.sqlite.gz").read_bytes()))
        return f"sqlite:///{path}"
    server = request.getfixturevalue("redis_server")
    for command, key, *arguments in json.loads(
        gzip.decompress((FOLDER / "redis.json.gz").read_bytes())
    ):
        server.client.execute_command(command, key, *map(bytes.fromhex, arguments))
    return server.url


def test_its_counts_are_all_there(new_monitor, registry, stored):
    monitor = new_monitor(**SETTINGS, store=stored)
    assert cells(monitor.snapshot()) == cells(monitor.snapshot("1h")) == (1, 0, 20, 7050)
    snapshot = monitor.snapshot(100)
    assert (cells(snapshot), snapshot.abstentions, snapshot.roc_auc) == ((1, 0, 20, 79), 1, 1)
    assert (snapshot.estimated.tp, snapshot.alarm_open) == (4.5, True)
    slices = {values: (each.n, each.alarm_open) for values, each in monitor.slices().items()}
    assert slices == {("eu",): (7051, False), ("us",): (20, True)}
    assert books(registry, "prediction") == {"matched": 2, "pending": 3}
    assert books(registry, "label") == {"matched": 2, "pending": 1}
    assert (errors(registry), sample(registry, "recall_alarms_total")) == ({"invalid_event": 1}, 1)


def test_its_join_goes_on(new_monitor, registry, clock, stored):
    monitor = new_monitor(**SETTINGS, store=stored)
    monitor.add_counts(TABLE, batch_id="first")
    monitor.record_labels(["matched", "waiting", LONG_ID], ["ok", "fraud", "fraud"])
    monitor.slice(region="eu").record_prediction("early", "ok")
    monitor.flush()
    clock.advance(86_400)
    assert cells(monitor.slice(region="eu").snapshot()) == (4, 1, 0, 7051)
    assert books(registry, "label") == {"matched": 5, "duplicate": 1}


# A later release may change anything but the place of the version, so the rest is nonsense here.
LATER = {"version": NEWEST_VERSION + 1, "slices": 7, "state": None}
TOO_NEW = f"has format version {NEWEST_VERSION + 1}.*upgrade streameval"


def write_later_data(url, part):
    """A schema or an entry comes with a new epoch, as a later release would upgrade first."""
    with opened(url) as (store, monitor):
        head = store.read(-1).head
        if part == "checkpoint":
            mark = store.read(head).mark_before
            store.save(zlib.compress(framed(LATER) + b"?"), head, mark, head)
        else:
            schema = json.dumps(LATER) if part == "schema" else monitor.schema
            store.upgrade(schema, f"{monitor.epoch}.{LATER['version']}", framed(LATER) + b"?")


@pytest.mark.parametrize("part", ["schema", "log entry", "checkpoint"])
def test_data_of_a_later_version_is_too_new_and_not_corrupt(new_monitor, shared_store, part):
    with new_monitor() as monitor:
        monitor.update(1, 1)
    write_later_data(shared_store, part)
    with pytest.raises(se.StoreError, match=TOO_NEW) as refusal:
        new_monitor().flush()
    assert "corrupt" not in str(refusal.value).replace(shared_store.removeprefix("sqlite:///"), "")
    other = new_monitor("other")
    other.update(1, 1)
    assert other.snapshot().n == 1


def test_a_running_worker_stops_writing_when_a_later_release_upgrades(new_monitor, shared_store):
    monitor = new_monitor()
    monitor.update(1, 1)
    monitor.flush()
    write_later_data(shared_store, "schema")
    with opened(shared_store) as (store, _):
        head = store.read(-1).head
        monitor.update(1, 1)
        with pytest.raises(se.StoreError, match=TOO_NEW):
            monitor.flush()
        assert store.read(-1).head == head
