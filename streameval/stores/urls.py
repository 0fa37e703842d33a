"""From a store's URL to a way of connecting to it."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from streameval.stores.store import Store

SQLITE_SCHEME = "sqlite:///"
REDIS_SCHEMES = ("redis://", "rediss://", "unix://")
POSTGRES_SCHEMES = ("postgresql://", "postgres://")


def connector(url: str) -> Callable[[], Store]:
    """Checks the URL without repeating it, since it may hold a password."""
    if sys.byteorder != "little":
        raise ValueError("stores need a little-endian machine")
    if isinstance(url, str) and url.startswith(SQLITE_SCHEME):
        from streameval.stores.sqlite import SqliteStore, checked_path

        path = checked_path(url.removeprefix(SQLITE_SCHEME))
        return lambda: SqliteStore(path)
    if isinstance(url, str) and url.startswith(REDIS_SCHEMES):
        with _needing("Redis", "redis"):
            from streameval.stores.redis import RedisStore
        return lambda: RedisStore(url)
    if isinstance(url, str) and url.startswith(POSTGRES_SCHEMES):
        with _needing("PostgreSQL", "postgres"):
            from streameval.stores.postgres import PostgresStore
        return lambda: PostgresStore(url)
    raise ValueError(
        "store must be a URL: sqlite:///relative/path, sqlite:////absolute/path, "
        "redis://HOST:PORT/DB, rediss://... for TLS, or postgresql://USER@HOST/DB"
    )


@contextmanager
def _needing(store: str, extra: str) -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f'a {store} store needs the {extra} extra: in the clone, pip install ".[{extra}]"',
            name=error.name,
        ) from error


def pinned(url: str) -> str:
    """The same store, whatever the working folder becomes."""
    if not url.startswith(SQLITE_SCHEME):
        return url
    return f"{SQLITE_SCHEME}{Path(url.removeprefix(SQLITE_SCHEME)).expanduser().absolute()}"
