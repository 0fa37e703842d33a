"""Finds every monitor in a store, for a process that exports them and records nothing."""

from streameval.backends.lookup import stored_schemas
from streameval.backends.shared import SharedBackend
from streameval.errors import RateLimitedLog, StoreError
from streameval.reading.view import View
from streameval.stores.schema import Schema
from streameval.stores.urls import connector


class StoreViews:
    def __init__(self, url: str) -> None:
        self._url = url
        connector(url)  # refuses a malformed one now
        self._views: dict[str, View] = {}
        self._logs: dict[str, RateLimitedLog] = {}

    def discover(self) -> None:
        """Look for new monitors. Raises `StoreError` if the store cannot be read."""
        for name, text in stored_schemas(self._url).items():
            try:
                if name not in self._views:
                    backend = SharedBackend.for_export(self._url, name, Schema.from_json(text))
                    self._views[name] = View(name, backend)
            except StoreError as error:  # one damaged or newer monitor must not hide the others
                self._logs.setdefault(name, RateLimitedLog(name)).warn(StoreError, str(error))

    def views(self) -> list[View]:
        return list(self._views.values())
