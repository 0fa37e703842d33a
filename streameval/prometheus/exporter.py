"""Finds every monitor in a store, for a process that exports them and records nothing."""

from contextlib import closing

from streameval.backends.shared import SharedBackend
from streameval.errors import RateLimitedLog, StoreError
from streameval.metrics.task import Task
from streameval.reader import Reader
from streameval.stores.profiles import Profile, Schema
from streameval.stores.urls import connector


class StoreReaders:
    """Each monitor is read with every window in use, and the costs and alarm announced last."""

    def __init__(self, url: str) -> None:
        self._url = url
        self._connect = connector(url)
        self._logs: dict[str, RateLimitedLog] = {}
        self._found: dict[str, tuple[Schema, SharedBackend]] = {}

    def discover(self) -> None:
        """Look for new monitors. Raises `StoreError` if the store cannot be read."""
        with closing(self._connect()) as store:
            try:
                schemas = store.monitors()
            except StoreError as error:
                raise type(error)(f"cannot use {store.description}: {error}") from None
        for name, text in schemas.items():
            known = self._found.get(name)
            log = self._logs.setdefault(name, RateLimitedLog(name))
            try:
                schema = Schema.from_json(text)
                if known is not None and known[0] == schema:
                    continue
                self._found[name] = schema, SharedBackend.for_export(self._url, name, schema)
            except StoreError as error:  # one damaged or newer monitor must not hide the others
                log.warn(StoreError, str(error))
                continue
            if known is not None:
                known[1].close()

    def readers(self) -> list[Reader]:
        readers = []
        for name, (schema, backend) in self._found.copy().items():
            log = self._logs[name]
            profile = Profile.merged(backend.profiles())
            positive = None if schema.positive < 0 else schema.positive
            task = Task(schema.names, schema.names, positive, profile.costs, profile.threshold)
            readers.append(
                Reader(name, task, profile.windows, schema.by, profile.alarms, backend, log)
            )
        return readers
