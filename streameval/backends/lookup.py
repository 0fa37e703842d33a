"""Finds the monitors in a store, and the settings that they were last given."""

from contextlib import closing
from typing import Any

from streameval.backends.shared import SharedBackend
from streameval.errors import StoreError
from streameval.stores.profiles import Profile, Schema
from streameval.stores.urls import connector


class UnknownMonitor(StoreError):
    """The store can be read, and has no monitor of that name."""


def stored_schemas(url: str) -> dict[str, str]:
    """The text of each monitor's schema, by name."""
    with closing(connector(url)()) as store:
        try:
            return store.monitors()
        except StoreError as error:
            error.args = (f"cannot use {store.description}: {error}",)
            raise


def stored_arguments(url: str, name: str) -> dict[str, Any]:
    """The arguments of `Monitor` that its service last announced."""
    schemas = stored_schemas(url)
    if name not in schemas:
        others = ", ".join(map(repr, sorted(schemas))) or "none"
        raise UnknownMonitor(f"the store has no monitor {name!r}; it has {others}")
    schema = Schema.from_json(schemas[name])
    with closing(SharedBackend.for_export(url, name, schema)) as backend:
        backend.wait_until_read()
        if unread := backend.unread_reason():
            raise StoreError(unread)
        return Profile.merged(backend.profiles()).as_arguments(schema)
