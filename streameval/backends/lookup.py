"""Finds the monitors in a store, and reads or changes what defines them."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any

from streameval.backends.clock_sync import ClockSync
from streameval.backends.log_reader import LogReader
from streameval.backends.member import Member
from streameval.counts import commands
from streameval.errors import StoreError
from streameval.runtime.clock import Clock
from streameval.runtime.lock import Lock
from streameval.stores.schema import Schema
from streameval.stores.service import Service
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
    """The service's arguments for `Monitor`.

    It only reads: the caller may have a clock by which nothing is due to expire.
    """
    stored_schema(url, name)
    with _connected(url) as store:
        opened = store.open(name, None)
        schema, service = Schema.from_json(opened.schema), Service.from_json(opened.service)
        profile = service.profile if service else _read(store, name, schema).replica.terms.profile
    return profile.as_arguments(schema)


def drop_name(url: str, name: str, slice_name: str) -> None:
    """Stop slicing a monitor by a name, and retire the slices that have a value for it."""
    schema = stored_schema(url, name)
    with _connected(url) as store:
        reader = _read(store, name, schema)
        schema = reader.replica.terms.schema
        if slice_name not in schema.slice_names:
            names = ", ".join(schema.slice_names) or "none"
            raise ValueError(f"monitor {name!r} has no slice name {slice_name!r}; it has {names}")
        command = commands.drop_name(schema.slice_names[slice_name], reader.read_at)
        reader.upgrade(schema.without_name(slice_name), reader.version, command)


def _read(store: Store, name: str, schema: Schema) -> LogReader:
    clock, member = Clock(None), Member(name, schema, None, is_guest=True)
    reader = LogReader(member, store, clock, ClockSync(clock, lambda _: None), Lock(), lambda: None)
    reader.open()
    reader.load_counts()
    return reader


@contextmanager
def _connected(url: str) -> Iterator[Store]:
    with closing(connector(url)()) as store:
        try:
            yield store
        except StoreError as error:
            error.args = (f"cannot use {store.description}: {error}",)
            raise
