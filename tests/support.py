"""What many tests need: a clock to move, samples to read, and servers on loopback."""

import os
import shutil
import socket
import subprocess
import sys
import time
import urllib.request
from contextlib import ExitStack, contextmanager
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import pytest

ROOT = Path(__file__).parent.parent


class FakeClock:
    def __init__(self, now=1_700_000_000.0):
        self.now = now

    def __call__(self):
        return self.now

    def advance(self, seconds):
        self.now += seconds


@contextmanager
def holding_by(clock):
    """Heartbeats, and the stores' expiry of them, go by this clock in place of real time."""
    from streameval.backends import tenure
    from streameval.stores.postgres import PostgresStore
    from streameval.stores.redis import RedisStore
    from streameval.stores.sqlite import SqliteStore

    def timed(holders):
        return lambda store: holders(store)._replace(now=clock())

    with ExitStack() as stack:
        stack.enter_context(mock.patch.object(tenure, "time", SimpleNamespace(monotonic=clock)))
        for kind in (PostgresStore, RedisStore, SqliteStore):
            stack.enter_context(mock.patch.object(kind, "holders", timed(kind.holders)))
        yield


def kill(monitor):
    """End a stored monitor as SIGKILL would, without a word to the store."""
    backend = monitor._view.backend
    backend._closed = True
    backend._rounds.loop.stop(10)
    monitor.close = monitor.flush = lambda: None


def samples(registry, name, **labels):
    """The exported samples of `streameval_<name>` that carry these labels (`class_` for class)."""
    wanted = {key.rstrip("_"): value for key, value in labels.items()}.items()
    return [
        found
        for family in registry.collect()
        for found in family.samples
        if found.name == f"streameval_{name}" and wanted <= found.labels.items()
    ]


def sample(registry, name, **labels):
    """The value of the one such sample, or None if it is not exported."""
    found = samples(registry, name, **labels)
    assert len(found) <= 1, found
    return found[0].value if found else None


def require_program(*names):
    """The path of the first of these on PATH. Without one: a skip, or a failure in CI."""
    for name in names:
        if path := shutil.which(name):
            return path
    reason = f"{names[0]} is not installed"
    if os.environ.get("CI"):
        pytest.fail(reason)
    pytest.skip(reason)


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_for(condition, timeout=30):
    """Poll another process until `condition()` is truthy, and return that value."""
    deadline = time.monotonic() + timeout
    while True:
        try:
            if last := condition():
                return last
        except OSError as error:
            last = error
        assert time.monotonic() < deadline, f"gave up after {timeout} s; last saw {last!r}"
        time.sleep(0.05)


def http_get(url):
    with urllib.request.urlopen(url, timeout=10) as response:
        return response.read().decode()


@contextmanager
def running(command, **options):
    """Run a process for the length of the block."""
    process = subprocess.Popen([str(word) for word in command], **options)
    try:
        yield process
    finally:
        process.terminate()
        try:
            process.wait(30)
        except subprocess.TimeoutExpired:
            process.kill()
            process.wait()


def cells(snapshot):
    return snapshot.tp, snapshot.fp, snapshot.fn, snapshot.tn


def books(registry, side):
    """What became of each "label" or each "prediction", leaving out the zeros."""
    found = {s.labels["result"]: s.value for s in samples(registry, f"{side}_results_total")}
    found["pending"] = sample(registry, f"pending_{side}s")
    return {result: count for result, count in found.items() if count}


def errors(registry):
    return {s.labels["reason"]: s.value for s in samples(registry, "errors_total") if s.value}


def exported(registry, *, but=()):
    """Every sample, by name and labels, whichever store it came from."""
    return {
        (found.name, frozenset((found.labels | {"store": ""}).items())): found.value
        for family in registry.collect()
        for found in family.samples
        if not any(word in found.name for word in but)
    }


# For a script that starts its own Spark. It ends before the JVM's optimiser would pay for itself.
QUICK_SPARK = {
    "SPARK_LOCAL_IP": "127.0.0.1",
    "PYSPARK_PYTHON": sys.executable,
    "PYSPARK_SUBMIT_ARGS": "--conf spark.sql.shuffle.partitions=2 --driver-java-options "
    "'-XX:TieredStopAtLevel=1 -XX:+UseSerialGC -XX:ReservedCodeCacheSize=256m' pyspark-shell",
}


def complaints(stderr):
    """Its lines, apart from the warning that the plain build always gives."""
    return [line for line in stderr.splitlines() if "streameval is not compiled" not in line]
