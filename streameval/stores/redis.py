"""A store in Redis, shared across hosts. Each operation is one Lua script, and so atomic."""

import re
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import resources
from typing import Any

import redis
from redis.backoff import NoBackoff
from redis.connection import PythonRespSerializer
from redis.retry import Retry

from streameval.errors import StoreError, logger
from streameval.stores.format import STORE_VERSION, history_of, lua_arguments, lua_definitions
from streameval.stores.store import (
    ENTRIES_AT_A_TIME,
    GONE,
    READ_BYTES_AT_A_TIME,
    WRITER_MEMORY_SECONDS,
    Full,
    Glance,
    Holders,
    LastWrite,
    Misconfigured,
    Opened,
    Receipt,
    Refused,
    RolledBack,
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
APPEND_PARTS = ("start", "sample", "log", "queues", "join", "end")
NOT_OURS = "its streameval:* keys hold other data, so it is not a streameval store"
SOCKET_BYTES = 1 << 20  # sent or received in one call
# Redis serves nobody else while a script runs, so each does a bounded amount of work.
TRIMMED_AT_A_TIME = 1000
# What the scripts run, with arguments that an ACL can be asked about.
COMMANDS = (
    *("EXISTS key", "TYPE key", "RENAME key key", "UNLINK key", "TIME"),
    *("HDEL key a", "HGET key a", "HLEN key", "HMGET key a", "HSCAN key 0", "HSET key a 0"),
    *("LLEN key", "LRANGE key 0 0", "LTRIM key 0 0", "RPUSH key a"),
)
# A pattern in an error's class and message, and what then has to change.
MISCONFIGURATIONS = {
    "unexpected keyword argument": "its URL has an option that redis-py does not know",
    "DB index|invalid DB": "the database number in its URL does not exist",
    "^(Cluster|Moved|Ask)|CROSSSLOT|CLUSTERDOWN|in cluster mode": (
        "Redis Cluster is not supported, so use a single primary"
    ),
    "^Authentication": "the user or the password is wrong",
    "^NoPermission|ACL failure|script can't (run|access)": (
        "its user lacks a permission that docs/stores.md lists"
    ),
    "(?i)unknown (Redis )?command": "it lacks a command that docs/stores.md lists",
    "(Hostname|IP address) mismatch": (
        "its certificate is for another host, so put the name that it has in the URL"
    ),
    "CERTIFICATE_VERIFY_FAILED": "its certificate is not trusted, so set ssl_ca_certs in the URL",
    "^InvalidResponse": "what answers at that address is not Redis",
}


def _script(name: str) -> str:
    folder = resources.files("streameval.stores") / "lua"
    files = [f"append_{part}" for part in APPEND_PARTS] if name == "append" else [name]
    parts = [(folder / f"{file}.lua").read_text("utf-8") for file in ("prelude", *files)]
    return "\n".join([lua_definitions(), *parts])


SCRIPTS = {
    name: _script(name)
    for name in (
        "monitors",
        "permissions",
        "open",
        "holders",
        "hold",
        "glance",
        "set_lease",
        "upgrade",
        "append",
        "read",
        "save",
    )
}


class RedisStore:
    max_write = 8192

    def __init__(self, url: str) -> None:
        self._client = _client(url)
        options = self._client.connection_pool.connection_kwargs
        options["decode_responses"] = False
        # Few calls on the socket: after each, a busy serving thread keeps the GIL for 5 ms.
        encoder = self._client.connection_pool.get_encoder()
        options["command_packer"] = PythonRespSerializer(SOCKET_BYTES, encoder.encode)
        options.setdefault("socket_read_size", SOCKET_BYTES)
        address = options.get("path") or f"{options.get('host')}:{options.get('port', 6379)}"
        self.description = f"the Redis store at {address}"
        self._scripts = {name: self._client.register_script(lua) for name, lua in SCRIPTS.items()}
        self._keys, self._epoch = [STORE_KEY], ""
        self._name, self._revision = "", 0
        self._last_write = LastWrite()
        self._policy_checked = False

    def max_ids(self, version: int) -> int:
        return 2048 if version == 1 else 1024

    def close(self) -> None:
        self._client.connection_pool.disconnect()

    def monitors(self) -> dict[str, str]:
        schemas, cursor = {}, 0
        while True:
            cursor, fields = self._run("monitors", cursor)
            texts = [field.decode(errors="replace") for field in fields]
            for field, value in zip(texts[::2], texts[1::2], strict=True):
                if field.startswith("monitor:"):
                    schemas[field.removeprefix("monitor:")] = value
            if not int(cursor):
                return schemas

    def open(self, name: str, schema: str | None, service: str = "") -> Opened:
        self._name = name
        self._keys = [STORE_KEY, *(f"streameval:monitor:{name}:{key}" for key in MONITOR_KEYS)]
        # A script that is stopped half-way is not rolled back, so none may start that would be.
        if schema and (forbidden := self._run("permissions", *COMMANDS)):
            raise Misconfigured(f"its user may not run {b', '.join(forbidden).decode()}")
        ids = secrets.token_hex(6), secrets.token_hex(8)
        self._revision, *fields = self._run("open", name, schema or "", service, *ids)
        opened = Opened(*(field.decode(errors="replace") for field in fields))
        if history_of(opened.epoch) != history_of(self._epoch):
            self._last_write = LastWrite()
        self._epoch = opened.epoch
        self._warn_of_eviction()
        return opened

    def holders(self) -> Holders:
        text, seconds = self._run("holders")
        return Holders(text.decode(errors="replace"), float(seconds))

    def hold(self, expected: str, holders: str, service: str = "") -> bool:
        return bool(self._run("hold", expected, holders, service))

    def glance(self) -> Glance:
        lease, head, due, now = self._run("glance")
        return Glance(lease.decode(errors="replace"), head, float(due), _seconds(*now))

    def set_lease(self, expected: str, lease: str) -> bool:
        return bool(self._run("set_lease", expected, lease))

    def upgrade(self, schema: str, epoch: str, entry: bytes) -> None:
        self._run("upgrade", self._name, schema, epoch, entry)

    def append(self, write: Write) -> Receipt:
        position, lost = self._run("append", *lua_arguments(write))
        self._last_write = LastWrite.of(write)
        return Receipt(position, bool(lost))

    def read(self, after: int) -> Tail:
        reply = self._run("read", after, ENTRIES_AT_A_TIME, READ_BYTES_AT_A_TIME)
        head, saved, due, now, before, last, checkpoint, *entries = reply
        marks = before.decode(errors="replace"), last.decode(errors="replace")
        return Tail(head, saved, checkpoint or None, entries, float(due), *marks, _seconds(*now))

    def save(self, checkpoint: bytes, position: int, mark: str, trim_to: int) -> None:
        limits = TRIMMED_AT_A_TIME, WRITER_MEMORY_SECONDS
        while self._run("save", checkpoint, position, mark, trim_to, *limits):
            checkpoint = b""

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
        writer, sequence = self._last_write.expected()
        known = f"{writer} {sequence} {self._revision} {self._epoch}"
        try:
            with self._translating():
                return self._scripts[script](self._keys, [known, *arguments])
        except RolledBack:
            self._last_write = LastWrite()
            raise

    @contextmanager
    def _translating(self) -> Iterator[None]:
        try:
            yield
        except (redis.RedisError, OSError, TypeError) as error:  # an unknown option is the last
            raise _translated(error) from None


def _seconds(whole: bytes, microseconds: bytes) -> float:
    return int(whole) + int(microseconds) / 1e6


def _client(url: str) -> redis.Redis:
    # An unescaped "/", "?" or "#" in a password would turn the start of it into the address.
    if url.startswith("unix://") or not re.search("[/?#].*@", url.partition("://")[2]):
        with suppress(ValueError, TypeError):  # their messages may quote part of the password
            # Retrying is the caller's job: it reads the store afresh after any failure.
            # Unless it is asked to, redis-py 5 takes any host's certificate for this one's.
            is_verified = url.startswith("rediss:") and "ssl_cert_reqs=none" not in url
            tls = {"ssl_check_hostname": True} if is_verified else {}
            return redis.Redis.from_url(
                url, socket_connect_timeout=1, socket_timeout=5, retry=Retry(NoBackoff(), 0), **tls
            )
    raise ValueError(
        "the Redis URL is malformed; expected redis://USER:PASSWORD@HOST:PORT/DB, with any of "
        "/?#@ in the password or the options percent-encoded"
    )


def _translated(error: Exception) -> StoreError:
    message = str(error)
    for pattern, cause in MISCONFIGURATIONS.items():
        if re.search(pattern, f"{type(error).__name__}: {message}"):
            return Misconfigured(f"{cause} ({message})")
    if not isinstance(error, redis.ResponseError):
        return Unavailable(message)
    if "maxmemory" in message:
        return Full("it has reached its maxmemory")
    if version := re.search(r"STREAMEVAL_FORMAT (\S+)", message):
        return TooNew(version[1], STORE_VERSION)
    if "STREAMEVAL_ROLLED_BACK" in message:
        return RolledBack()
    if "STREAMEVAL_VANISHED" in message:
        return Vanished(GONE)
    if "STREAMEVAL_FOREIGN" in message or "WRONGTYPE" in message:
        return Refused(NOT_OURS)
    if re.search(r"user_script:\d+: (STREAMEVAL_CORRUPT|bad argument|attempt to)", message):
        return Refused(f"it is corrupt: {message}")
    return Unavailable(message)
