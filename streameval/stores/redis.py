"""A store in Redis, shared across hosts. Each operation is one Lua script, and so atomic."""

import re
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import resources
from typing import Any

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from streameval.errors import StoreError, logger
from streameval.stores.format import STORE_VERSION, lua_arguments, lua_definitions
from streameval.stores.store import (
    ENTRIES_AT_A_TIME,
    GONE,
    WRITER_MEMORY_SECONDS,
    Full,
    Opened,
    Receipt,
    Refused,
    Tail,
    TooNew,
    Unavailable,
    Vanished,
    Write,
)

STORE_KEY = "streameval:store"
MONITOR_KEYS = (
    *("state", "writers", "entries"),
    *("predictions.swept", "predictions", "labels.swept", "labels", "matched.swept", "matched"),
)
NOT_OURS = "its streameval:* keys hold other data, so it is not a streameval store"


def _script(name: str) -> str:
    folder = resources.files("streameval.stores") / "lua"
    parts = [(folder / f"{part}.lua").read_text("utf-8") for part in ("prelude", name)]
    return "\n".join([lua_definitions(), *parts])


SCRIPTS = {
    name: _script(name) for name in ("monitors", "open", "upgrade", "append", "read", "save")
}


class RedisStore:
    max_write = 8192  # Redis serves nobody else while a script runs

    def __init__(self, url: str) -> None:
        self._client = _client(url)
        options = self._client.connection_pool.connection_kwargs
        options["decode_responses"] = False
        address = options.get("path") or f"{options.get('host')}:{options.get('port', 6379)}"
        self.description = f"the Redis store at {address}"
        self._scripts = {name: self._client.register_script(lua) for name, lua in SCRIPTS.items()}
        self._keys, self._epoch = [STORE_KEY], ""
        self._name = ""
        self._policy_checked = False

    def close(self) -> None:
        self._client.connection_pool.disconnect()

    def monitors(self) -> dict[str, str]:
        fields = [field.decode(errors="replace") for field in self._run("monitors")]
        return dict(zip(fields[::2], fields[1::2], strict=True))

    def open(self, name: str, schema: str | None) -> Opened:
        self._name = name
        self._keys = [STORE_KEY, *(f"streameval:monitor:{name}:{key}" for key in MONITOR_KEYS)]
        fields = self._run("open", name, schema or "", secrets.token_hex(6), secrets.token_hex(8))
        opened = Opened(*(field.decode(errors="replace") for field in fields))
        self._epoch = opened.epoch
        self._warn_of_eviction()
        return opened

    def upgrade(self, schema: str, epoch: str, entry: bytes) -> None:
        self._run("upgrade", self._name, schema, epoch, entry)

    def append(self, write: Write) -> Receipt:
        position, lost = self._run("append", *lua_arguments(write))
        return Receipt(position, bool(lost))

    def read(self, after: int) -> Tail:
        head, saved, due, checkpoint, *entries = self._run("read", after, ENTRIES_AT_A_TIME)
        return Tail(head, saved, checkpoint or None, entries, float(due))

    def save(self, checkpoint: bytes, position: int, trim_to: int) -> None:
        self._run("save", checkpoint, position, trim_to, WRITER_MEMORY_SECONDS)

    def _warn_of_eviction(self) -> None:
        if self._policy_checked:
            return
        self._policy_checked = True
        with self._translating(), suppress(redis.ResponseError):  # INFO may be forbidden
            memory: Any = self._client.info("memory")
            if str(policy := memory.get("maxmemory_policy")).startswith("allkeys"):
                logger.warning(
                    "%s has maxmemory-policy %s, so it may silently evict waiting predictions "
                    "and counts; set it to noeviction",
                    self.description,
                    policy,
                )

    def _run(self, script: str, *arguments: Any) -> Any:
        with self._translating():
            return self._scripts[script](self._keys, [self._epoch, *arguments])

    @contextmanager
    def _translating(self) -> Iterator[None]:
        try:
            yield
        except (redis.RedisError, OSError) as error:
            raise _translated(error) from None


def _client(url: str) -> redis.Redis:
    # An unescaped "/", "?" or "#" in a password would turn the start of it into the address.
    if url.startswith("unix://") or not re.search("[/?#].*@", url.partition("://")[2]):
        with suppress(ValueError, TypeError):  # their messages may quote part of the password
            # Retrying is the caller's job: it reads the store afresh after any failure.
            return redis.Redis.from_url(
                url, socket_connect_timeout=1, socket_timeout=5, retry=Retry(NoBackoff(), 0)
            )
    raise ValueError(
        "the Redis URL is malformed; expected redis://USER:PASSWORD@HOST:PORT/DB, with any of "
        "/?#@ in the password or the options percent-encoded"
    )


def _translated(error: Exception) -> StoreError:
    message = str(error)
    if not isinstance(error, redis.ResponseError):
        return Unavailable(message)
    if "maxmemory" in message:
        return Full("it has reached its maxmemory")
    if version := re.search(r"STREAMEVAL_FORMAT (\S+)", message):
        return TooNew(version[1], STORE_VERSION)
    if "STREAMEVAL_VANISHED" in message:
        return Vanished(GONE)
    if "STREAMEVAL_FOREIGN" in message or "WRONGTYPE" in message:
        return Refused(NOT_OURS)
    if re.search(r"user_script:\d+: (STREAMEVAL_CORRUPT|bad argument|attempt to)", message):
        return Refused(f"it is corrupt: {message}")
    return Unavailable(message)
