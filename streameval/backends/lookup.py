"""Finds the monitors in a store, and the settings that they were last given."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any

from streameval.backends.clock_sync import ClockSync
from streameval.backends.log_reader import LogReader
from streameval.errors import StoreError
from streameval.runtime.clock import Clock
from streameval.runtime.lock import Lock
from streameval.stores.profiles import Profile, Schema
from streameval.stores.store import Store
from streameval.stores.urls import connector


class UnknownMonitor(StoreError):
    """The store can be read, and has no monitor of that name."""


def stored_schemas(url: str) -> dict[str, str]:
    """The text of each monitor's schema, by name."""
    with _connected(url) as store:
        return store.monitors()


def stored_schema(url: str, name: str) -> Schema:
    schemas = stored_schemas(url)
    if name not in schemas:
        others = ", ".join(map(repr, sorted(schemas))) or "none"
        raise UnknownMonitor(f"the store has no monitor {name!r}; it has {others}")
    return Schema.from_json(schemas[name])


def stored_arguments(url: str, name: str) -> dict[str, Any]:
    """The arguments of `Monitor` that its service last announced.

    It only reads: the caller may have a clock by which nothing is due to expire.
    """
    schema, clock = stored_schema(url, name), Clock(None)
    with _connected(url) as store:
        clock_sync = ClockSync(clock, lambda correction: None)
        reader = LogReader(name, schema, store, clock, clock_sync, Lock(), lambda: None)
        reader.open(create=False)
        reader.catch_up()
    return Profile.merged(reader.replica.announced.profiles).as_arguments(schema)


@contextmanager
def _connected(url: str) -> Iterator[Store]:
    with closing(connector(url)()) as store:
        try:
            yield store
        except StoreError as error:
            error.args = (f"cannot use {store.description}: {error}",)
            raise
