"""Finds every monitor in a store, for a process that exports them and records nothing."""

import time

from streameval.backends.lookup import stored_schemas
from streameval.backends.shared import SharedBackend
from streameval.durations import format_instant
from streameval.errors import RateLimitedLog, StoreError
from streameval.reading.view import View
from streameval.stores.schema import Schema
from streameval.stores.urls import connector


class StoreViews:
    """A view of each monitor that `discover` has found."""

    def __init__(self, url: str) -> None:
        self._url = url
        connector(url)  # refuses a malformed one now
        self._views: dict[str, View] = {}
        self._logs: dict[str, RateLimitedLog] = {}
        self._troubles: dict[str | None, tuple[float, str]] = {}  # since when, and what

    def discover(self) -> None:
        """Look for new monitors. Raises `StoreError` if the store cannot be read."""
        try:
            schemas = stored_schemas(self._url)
        except (StoreError, ValueError) as error:
            self._troubles = {**self._troubles, None: self._trouble(None, error)}
            raise
        troubles: dict[str | None, tuple[float, str]] = {}
        for name, text in schemas.items():
            try:
                if name not in self._views:
                    backend = SharedBackend.for_export(self._url, name, Schema.from_json(text))
                    self._views[name] = View(name, backend)
            except StoreError as error:  # one damaged or newer monitor must not hide the others
                self._logs.setdefault(name, RateLimitedLog(name)).warn(StoreError, str(error))
                troubles[name] = self._trouble(name, error)
        self._troubles = troubles

    def _trouble(self, name: str | None, error: Exception) -> tuple[float, str]:
        since = self._troubles[name][0] if name in self._troubles else time.time()
        return since, str(error)

    def troubles(self) -> dict[str | None, str]:
        """Why a monitor, or with None the whole store, cannot be read."""
        return {
            name: f"{'The store' if name is None else 'This monitor'} has been unreadable since "
            f"{format_instant(since)}: {text}"
            for name, (since, text) in self._troubles.items()
        }

    def views(self) -> list[View]:
        return list(self._views.values())
