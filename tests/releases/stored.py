"""Looks at what a store holds."""

import json
import zlib
from contextlib import closing, contextmanager

import pytest

from streameval.stores.format import LENGTH
from streameval.stores.urls import connector


@contextmanager
def opened(url, name="model"):
    """The store, and what it says of the monitor."""
    with closing(connector(url)()) as store:
        yield store, store.open(name, None)


def versions(url, name="model"):
    """The format version of the schema, of the checkpoint if any, and of the last log entry."""
    with opened(url, name) as (store, monitor):
        tail = store.read(-1)
        parts = {"schema": json.loads(monitor.schema)}
        parts["log"] = _json_at_start(store.read(tail.head - 1).entries[0])
    if tail.checkpoint is not None:
        parts["checkpoint"] = _json_at_start(zlib.decompress(tail.checkpoint))
    return {part: fields.get("version", 1) for part, fields in parts.items()}


def checkpoint_position(url):
    with opened(url) as (store, _):
        return store.read(-1).checkpoint_position


def assert_has(series, expected):
    assert len(expected) > 100, "too little was exported to compare"
    changed = {
        name: f"{value} became {series.get(name, 'absent')}"
        for name, value in expected.items()
        if series.get(name, "absent") != _about(name, value)
    }
    assert not changed, changed


def _about(name, value):
    if "_effective_" in name:  # it comes from a variance, whose last digits depend on its formula
        return pytest.approx(value, rel=1e-5)
    if name.startswith("streameval_maturity{"):  # 0.2.0 could project more hits than predictions
        return pytest.approx(value, abs=1e-4)
    return value


def framed(fields):
    text = json.dumps(fields).encode()
    return LENGTH.pack(len(text)) + text


def _json_at_start(data):
    return json.loads(data[LENGTH.size :][: LENGTH.unpack_from(data)[0]])
