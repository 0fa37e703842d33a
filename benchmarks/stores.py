"""The join, in memory and in each store. Ids are UUIDs as text, and labels come in random order."""

import random
import sqlite3
import tempfile
import time
import uuid
from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np
from prometheus_client import CollectorRegistry

import streameval as se
from benchmarks.harness import Result, seconds
from benchmarks.peers import bytes_held, new_monitor, per_event, rolling_matrix, scored_stream
from tests.postgres import PostgresServer
from tests.servers import RedisServer
from tests.support import FakeClock, sample, wait_for

PAIRS = 200_000
WINDOWS = [10_000]


class Traffic:
    """Keeps `waiting` predictions unlabelled: each new one comes with a label for another."""

    def __init__(self, waiting: int) -> None:
        self._random = random.Random(0)
        self.waiting = [self._new_id() for _ in range(waiting)]

    def _new_id(self) -> str:
        return str(uuid.UUID(int=self._random.getrandbits(128)))

    def pairs(self, count: int) -> list[tuple[str, str]]:
        pairs = []
        for _ in range(count):
            slot, new = self._random.randrange(len(self.waiting)), self._new_id()
            # A copy, as a label's id is when it comes off the wire.
            pairs.append((new, self.waiting[slot].encode().decode()))
            self.waiting[slot] = new
        return pairs


def primed(traffic: Traffic, store: str | None, **settings) -> se.Monitor:
    monitor = new_monitor(windows=WINDOWS, store=store, max_pending=1_000_001, **settings)
    monitor.record_predictions(traffic.waiting, [1] * len(traffic.waiting))
    monitor.flush(600)
    return monitor


def record(monitor: se.Monitor, pairs: list[tuple[str, str]]) -> None:
    for new, old in pairs:
        monitor.record_prediction(new, 1)
        monitor.record_label(old, 1)


def in_memory() -> Result:
    traffic = Traffic(100_000)
    monitor, waiting, peer = (
        primed(traffic, None),
        dict.fromkeys(traffic.waiting, 1),
        rolling_matrix(),
    )

    def by_hand(pairs):
        for new, old in pairs:
            waiting[new] = 1
            peer.update(1, waiting.pop(old))

    ours = theirs = 0.0
    for _ in range(8):  # long enough to fill the memory of matched ids
        pairs = traffic.pairs(PAIRS)
        copies = [(new.encode().decode(), old.encode().decode()) for new, old in pairs]
        ours += seconds(lambda pairs=pairs: record(monitor, pairs))
        theirs += seconds(lambda pairs=copies: by_hand(pairs))
    detail = f"{per_event(ours, 8 * PAIRS)}; a dict and river {per_event(theirs, 8 * PAIRS)}"
    work = "a prediction and its label in memory, 100,000 waiting"
    return Result(work, ours / theirs, "x the time", detail, at_most=1)


def held_in_memory() -> Result:
    held = bytes_held(lambda: primed(Traffic(100_000), None))
    return Result("in memory, 100,000 waiting: held", held / 100_000, "bytes an id")


@contextmanager
def fresh_store(kind: str, server: RedisServer):
    """Yields the URL, and a function that gives the store's size in bytes."""
    server.client.flushall()
    if kind == "Redis":
        empty = server.client.info()["used_memory"]
        yield server.url, lambda: server.client.info()["used_memory"] - empty
        return
    if kind == "PostgreSQL":
        database = PostgresServer().start()
        query = "SELECT pg_total_relation_size('streameval.waiting_1')"
        try:
            yield database.url, lambda: database.sql(query)[0][0]
        finally:
            database.remove()
        return
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "store.sqlite")

        def size() -> int:
            with closing(sqlite3.connect(path)) as connection:
                query = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
                return connection.execute(query).fetchone()[0]

        yield f"sqlite:///{path}", size


def naive_rate(server: RedisServer, traffic: Traffic) -> float:
    pairs = traffic.pairs(10_000)
    server.client.mset({old: 1 for _, old in pairs})

    def work():
        for new, old in pairs:
            server.client.set(new, 1)
            server.client.getdel(old)

    return len(pairs) / seconds(work)


def pipelined_rate(server: RedisServer, traffic: Traffic) -> float:
    """The same commands, a thousand pairs to a round trip."""
    pairs = traffic.pairs(20_000)
    server.client.mset({old: 1 for _, old in pairs})

    def work():
        with server.client.pipeline(transaction=False) as pipeline:
            for start in range(0, len(pairs), 1000):
                for new, old in pairs[start : start + 1000]:
                    pipeline.set(new, 1).getdel(old)
                pipeline.execute()

    return len(pairs) / seconds(work)


def sustained(
    kind: str, waiting: int, target: float | None, server: RedisServer
) -> Generator[Result, None, float]:
    """Returns the pairs a second."""
    traffic, local_traffic = Traffic(waiting), Traffic(waiting)
    with fresh_store(kind, server) as (url, size), primed(traffic, url) as monitor:
        stored, local = size() / waiting, primed(local_traffic, None)
        calling = flushed = calling_locally = 0.0
        rates, pipelined_rates = [], []
        for _ in range(6):  # long enough to fill the memory of matched ids
            pairs, local_pairs = traffic.pairs(PAIRS), local_traffic.pairs(PAIRS)
            start = time.perf_counter()
            record(monitor, pairs)
            calling += time.perf_counter() - start
            monitor.flush(600)
            flushed += time.perf_counter() - start
            calling_locally += seconds(lambda pairs=local_pairs: record(local, pairs))
            rates.append(naive_rate(server, Traffic(10_000)))
            pipelined_rates.append(pipelined_rate(server, Traffic(10_000)))
        assert monitor.snapshot().n == 6 * PAIRS
    where, rate, naive = f"{kind}, {waiting:,} waiting", 6 * PAIRS / flushed, float(np.mean(rates))
    detail = f"{rate:,.0f} a second; SET and GETDEL {naive:,.0f}"
    yield Result(f"{where}: pairs flushed", rate / naive, "x", detail, at_least=target)
    pipelined = float(np.mean(pipelined_rates))
    detail = f"{rate:,.0f} a second; SET and GETDEL, pipelined, {pipelined:,.0f}"
    yield Result(f"{where}: pairs flushed, against a pipeline", rate / pipelined, "x", detail)
    detail = f"{per_event(calling, 6 * PAIRS)}; in memory {per_event(calling_locally, 6 * PAIRS)}"
    yield Result(f"{where}: the caller's cost", calling / calling_locally, "x", detail, at_most=3)
    limit = {"Redis": 200, "SQLite": 110, "PostgreSQL": 200}[kind]
    yield Result(f"{where}: stored", stored, "bytes an id", at_most=limit)
    return rate


def busy_caller(url: str | None) -> tuple[list[float], np.ndarray]:
    """Twenty seconds at 10,000 pairs a second, spinning in between so as never to yield the GIL."""
    traffic, registry = Traffic(100_000), CollectorRegistry()
    with primed(traffic, url, registry=registry) as monitor:
        pairs, backlogs, latencies = traffic.pairs(PAIRS), [], []
        status, begun = monitor._view.backend.status, time.perf_counter()
        for number, (new, old) in enumerate(pairs):
            while (start := time.perf_counter()) < begun + number / 10_000:
                pass
            monitor.record_prediction(new, 1)
            monitor.record_label(old, 1)
            latencies.append(time.perf_counter() - start)
            if number % 100 == 0:
                backlogs.append(status().buffered)  # a scrape would wait for the store
        monitor.flush()
        assert sample(registry, "label_results_total", result="matched") == PAIRS
    return backlogs, np.percentile(latencies, [99, 99.99]) * 1e6


def under_load(kind: str, server: RedisServer, without: np.ndarray) -> Result:
    with fresh_store(kind, server) as (url, _):
        backlogs, latency = busy_caller(url)
    _, early, _, late = (np.mean(quarter) for quarter in np.array_split(backlogs, 4))
    detail = (
        f"{early:,.0f} events, then {late:,.0f}; p99 {latency[0]:.1f} µs and p99.99 "
        f"{latency[1]:,.0f} µs; with no store {without[0]:.1f} and {without[1]:,.0f}"
    )
    work = f"{kind}: backlog of a CPU-bound caller, fourth 5 s over second"
    return Result(work, late / early, "x", detail, at_most=1.3)


def longest_pause(kind: str, server: RedisServer) -> Result:
    """That of a thread that wakes every millisecond, while the writer works off a backlog."""
    traffic, longest = Traffic(100_000), []
    with (
        fresh_store(kind, server) as (url, _),
        primed(traffic, url) as monitor,
        ThreadPoolExecutor(1) as aside,
    ):
        for _ in range(5):
            record(monitor, traffic.pairs(50_000))
            times, flushing = [time.perf_counter()], aside.submit(monitor.flush, 600)
            while not flushing.done():
                time.sleep(0.001)
                times.append(time.perf_counter())
            longest.append(np.diff(times).max())
    work = f"{kind}: another thread's longest pause, with a backlog of 50,000 pairs"
    return Result(work, float(np.median(longest)) * 1e3, "ms")


def idle(server: RedisServer) -> Iterator[Result]:
    def calls() -> int:
        return server.client.info("commandstats")["cmdstat_evalsha"]["calls"]

    server.client.flushall()
    monitors = [se.Monitor(f"idle-{each}", store=server.url, registry=None) for each in range(100)]
    time.sleep(10)
    calls_before, cpu_before = calls(), time.process_time()
    time.sleep(6)
    rate, share = (calls() - calls_before) / 600, (time.process_time() - cpu_before) / 6
    for monitor in monitors:
        monitor.close()
    yield Result("Redis: an idle monitor", rate, "calls a second", at_most=1)
    yield Result("Redis: 100 idle monitors", 100 * share, "% of a core", at_most=5)


def longest_script(work: str, server: RedisServer) -> Result:
    """Of those that Redis has run since the last call, by its own log of slow commands."""
    times = [each["duration"] / 1000 for each in server.client.slowlog_get(-1)]
    server.client.slowlog_reset()
    detail = f"the median of {len(times):,} that took over 1 ms is {np.median(times):.1f} ms"
    return Result(f"Redis: the longest script, {work}", max(times), "ms", detail, at_most=50)


def script_times(server: RedisServer, name: str, **settings) -> Iterator[Result]:
    """The orders of events that leave the most to clear up at once."""
    server.client.flushall()
    server.client.config_set("slowlog-log-slower-than", 1000, "slowlog-max-len", 100_000)
    server.client.slowlog_reset()
    clock, registry, ids = FakeClock(), CollectorRegistry(), Traffic(900_000).waiting
    settings |= {"windows": ["1d"], "label_timeout": "1h", "clock": clock}
    with new_monitor(store=server.url, registry=registry, **settings) as monitor:
        monitor.record_predictions(ids, score=np.full(len(ids), 0.9))
        monitor.record_labels(ids[1:540_001], np.ones(540_000, int))
        monitor.flush(600)
        monitor.record_label(ids[0], 1)
        monitor.flush(600)
        yield longest_script(f"{name}: 900,000 wait, 60% get labels, then the oldest", server)
        clock.advance(3600)
        monitor.flush(600)
        wait_for(lambda: not sample(registry, "pending_predictions"), timeout=600)
        yield longest_script(f"{name}: all the rest expire at once", server)


def checkpoint_time(server: RedisServer) -> Result:
    """A checkpoint is the one thing that a script copies whole."""
    server.client.flushall()
    server.client.slowlog_reset()
    truths, _, scores = scored_stream(3_000_000)
    settings = {"windows": [100_000, "1h", "1d"], "by": ["shop"], "store": server.url}
    with new_monitor(**settings) as monitor:
        monitor.update_many(truths, score=scores, by={"shop": np.arange(len(truths)) % 1000})
    new_monitor(**settings).close()
    size = server.client.hstrlen("streameval:monitor:benchmark:state", "checkpoint")
    return longest_script(f"with 1,000 slices and a checkpoint of {size / 1e6:.1f} MB", server)


def bounded_scripts(server: RedisServer) -> Iterator[Result]:
    yield from script_times(server, "plain")
    features = {"feedback": "reported", "relabel": True, "examples": 20}
    yield from script_times(server, "with feedback, corrections and examples", **features)
    yield checkpoint_time(server)


def feature_bytes(server: RedisServer) -> Iterator[Result]:
    """With `relabel` the ids have their labels, as that is when they take most room."""
    ids = Traffic(100_000).waiting

    def filled(store, settings, columns):
        monitor = new_monitor(windows=["1d"], store=store, **settings)
        monitor.record_predictions(ids, [1] * len(ids), **columns)
        if monitor.settings.relabel:
            monitor.record_labels(ids, [1] * len(ids))
        monitor.flush(600)
        return monitor

    def sizes(settings, columns):
        found = [bytes_held(lambda: filled(None, settings, columns))]
        for kind in ("SQLite", "Redis"):
            with fresh_store(kind, server) as (url, size), filled(url, settings, columns):
                found.append(size())
        return np.array(found) / len(ids)

    plain = sizes({}, {})
    for name, settings, columns in [
        ("an amount", {}, {"amount": np.arange(len(ids)) + 0.5}),
        ("`relabel`", {"relabel": True}, {}),
        ("`feedback`", {"feedback": "reported"}, {}),
        ("`examples`", {"examples": 20}, {}),
    ]:
        memory, sqlite, redis = sizes(settings, columns) - plain
        detail = f"in SQLite {sqlite:.0f}; in Redis {redis:.0f}"
        yield Result(f"what {name} adds in memory", memory, "bytes an id", detail)


def run() -> Iterator[Result]:
    yield in_memory()
    yield held_in_memory()
    with tempfile.TemporaryDirectory() as folder:
        server = RedisServer(folder).start()
        try:
            for kind, targets in (("Redis", (8, 8)), ("SQLite", (5, 3))):
                for waiting, target in zip((100_000, 1_000_000), targets, strict=True):
                    sqlite_rate = yield from sustained(kind, waiting, target, server)
            rate = yield from sustained("PostgreSQL", 1_000_000, None, server)
            work = "PostgreSQL, 1,000,000 waiting: pairs flushed, against SQLite"
            yield Result(work, rate / sqlite_rate, "x", at_least=0.5)
            yield from feature_bytes(server)
            yield from bounded_scripts(server)
            yield from idle(server)
            without = busy_caller(None)[1]
            for kind in ("Redis", "SQLite"):
                yield under_load(kind, server, without)
                yield longest_pause(kind, server)
        finally:
            server.stop()
