"""Finds every monitor in a store, for a process that exports them and records nothing."""

from streameval.backends.lookup import stored_schemas
from streameval.backends.shared import SharedBackend
from streameval.errors import RateLimitedLog, StoreError
from streameval.reading.choice import stored_reader
from streameval.reading.reader import Reader
from streameval.stores.profiles import Profile, Schema
from streameval.stores.urls import connector


class StoreReaders:
    def __init__(self, url: str) -> None:
        self._url = url
        connector(url)  # refuses a malformed one now
        self._readers: dict[str, Reader] = {}
        self._logs: dict[str, RateLimitedLog] = {}
        self._found: dict[str, tuple[Schema, SharedBackend]] = {}

    def discover(self) -> None:
        """Look for new monitors. Raises `StoreError` if the store cannot be read."""
        for name, text in stored_schemas(self._url).items():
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
        for name, (schema, backend) in self._found.copy().items():
            profile, old = Profile.merged(backend.profiles()), self._readers.get(name)
            if old is None or (old.profile, old.backend) != (profile, backend):
                self._readers[name] = stored_reader(name, schema, backend)
        return list(self._readers.values())
