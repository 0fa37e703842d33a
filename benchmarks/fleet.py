"""Many workers on one store, what a checkpoint does to serving, and PostgreSQL over a long run.

The workers share 2,000 pairs a second, over 200 slices, with scores, amounts and `feedback`. None
of them is read. It needs Linux, to read a process's memory.
"""

import multiprocessing
import os
import random
import tempfile
import time
import uuid
from collections import deque
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np
import redis  # noqa: F401  # an import, and so no part of what a worker holds

import streameval as se
from benchmarks.harness import Result
from streameval.prometheus.exporter import StoreViews
from tests.postgres import PostgresServer
from tests.servers import RedisServer

RATE = 2000
TICKS = 10  # a second, at each of which a worker records its share
WARM_UP, SECONDS = 8, 15
SETTINGS = {
    "windows": ["1d", "30d"],
    "by": ["shop"],
    "feedback": "reported",
    "alarm": se.RecallDrop(),
    "registry": None,
}
PRELOADED = [
    f"streameval.{name}" for name in ("backends.shared", "stores.redis", "stores.postgres")
]


class Tally(NamedTuple):
    pairs: int
    cpu: float
    buffered: int
    megabytes: float
    """Above what the process had before it made its monitor."""


def resident_megabytes() -> float:
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 1e6


def work(url: str, rate: float, settings: dict, pipe) -> None:
    """Records until it is told to stop, and answers anything else with a `Tally`."""
    rng, waiting, pairs, empty = random.Random(), deque(), 0, resident_megabytes()
    with se.Monitor("fleet", store=url, **settings) as monitor:
        shops, start = [monitor.slice(shop=each) for each in range(200)], time.monotonic()
        while True:
            while pairs < rate * (time.monotonic() - start):
                waiting.append(f"{rng.getrandbits(128):032x}")
                rng.choice(shops).record_prediction(waiting[-1], score=rng.random(), amount=25.0)
                if len(waiting) > rate:  # a second later
                    monitor.record_label(waiting.popleft(), rng.random() < 0.5)
                pairs += 1
            time.sleep(1 / TICKS)
            if pipe.poll():
                if pipe.recv() == "stop":
                    return
                buffered = monitor._view.backend.status().buffered
                pipe.send(Tally(pairs, time.process_time(), buffered, resident_megabytes() - empty))


@contextmanager
def fleet(url: str, size: int, settings: dict = SETTINGS, *, rate=RATE, method="forkserver"):
    """Yields a function that gives the sums of the workers' tallies."""
    context, workers = multiprocessing.get_context(method), []
    multiprocessing.set_forkserver_preload([__name__, *PRELOADED])

    def tally() -> Tally:
        for _, pipe in workers:
            pipe.send("tally")
        return Tally(*np.sum([pipe.recv() for _, pipe in workers], axis=0))

    try:
        for _ in range(size):
            ours, theirs = context.Pipe()
            process = context.Process(target=work, args=(url, rate / size, settings, theirs))
            process.start()
            workers.append((process, ours))
        tally()
        time.sleep(WARM_UP)
        yield tally
    finally:
        for process, pipe in workers:
            if process.is_alive():
                pipe.send("stop")
        for process, _ in workers:
            process.join()


def per_pair(tally, server: RedisServer) -> tuple[float, float]:
    """Microseconds of CPU in the workers and Redis, and bytes that Redis sends."""

    def totals():
        workers, info = tally(), server.client.info()
        cpu = workers.cpu + info["used_cpu_sys"] + info["used_cpu_user"]
        return np.array([workers.pairs, 1e6 * cpu, info["total_net_output_bytes"]])

    before = totals()
    time.sleep(SECONDS)
    pairs, microseconds, sent = totals() - before
    return microseconds / pairs, sent / pairs


def on_redis(server: RedisServer, size: int = 64) -> Iterator[Result]:
    with fleet(server.url, 1) as tally:
        alone, _ = per_pair(tally, server)
        holder = tally().megabytes
    server.client.flushall()
    with fleet(server.url, size) as tally:
        together, _ = per_pair(tally, server)
        detail = f"{together:.0f} µs; one worker {alone:.0f} µs"
        work = f"CPU of {size} workers and Redis for a pair, against one worker"
        yield Result(work, together / alone, "x", detail, at_most=3)
        exporter = StoreViews(server.url)
        exporter.discover()
        with closing(exporter.views()[0].backend) as backend:
            backend.wait_until_read()
            with fleet(server.url, 1, rate=RATE / size, method="spawn") as newcomer:
                _, sent = per_pair(tally, server)
                megabytes = newcomer().megabytes
    yield Result(
        f"Redis's output for a pair, {size} workers and an exporter", sent, "B", at_most=400
    )
    work = "memory of a worker that is never read, above its imports"
    yield Result(work, megabytes, "MB", f"with the lease {holder:.0f} MB", at_most=10)


def checkpoint_pause(slices: int, limit: float) -> Result:
    """That of a thread that wakes every millisecond."""
    rng, ids, longest = np.random.default_rng(0), np.arange(20 * slices), []
    settings = SETTINGS | {"alarm": se.RecallDrop(per_slice=True), "max_slices": slices}
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(1) as aside:
        with se.Monitor("fleet", store=f"sqlite:///{folder}/store", **settings) as monitor:
            scores = rng.random(len(ids))
            monitor.record_predictions(ids, score=scores, amount=25.0, by={"shop": ids % slices})
            monitor.record_labels(ids, rng.random(len(ids)) < scores)
            monitor.flush(600)
        reader = monitor._view.backend._sync.reader
        for _ in range(5):
            times = [time.perf_counter()]
            building = aside.submit(reader.replica.checkpoint, reader.version)
            while not building.done():
                time.sleep(0.001)
                times.append(time.perf_counter())
            longest.append(np.diff(times).max())
    detail = (
        f"it takes {times[-1] - times[0]:.2f} s, and {len(building.result().data) / 1e6:.1f} MB"
    )
    work = f"another thread's longest pause in a checkpoint of {slices:,} slices"
    return Result(work, float(np.median(longest)) * 1e3, "ms", detail, at_most=limit)


def keeping_up(server: PostgresServer, size: int = 16) -> Result:
    settings = SETTINGS | {"max_pending": 2_000_000}
    with se.Monitor("fleet", store=server.url, **settings) as monitor:
        ids = [str(uuid.uuid4()) for _ in range(1_000_000)]
        monitor.record_predictions(ids, score=np.full(len(ids), 0.1), by={"shop": 0})
        monitor.flush(600)
    with fleet(server.url, size, settings) as tally:
        buffered = [tally().buffered for _ in range(2 * SECONDS) if not time.sleep(1)]
    work = f"PostgreSQL, 1M waiting: most that {size} workers have buffered"
    return Result(work, max(buffered) / (2 * RATE), "s of events", at_most=2)


def bloat(server: PostgresServer, minutes: int = 9) -> Result:
    """Every row is replaced many times over, and only autovacuum clears up."""
    query = """SELECT sum(pg_total_relation_size(oid))::float / 1e6 FROM pg_class
        WHERE relnamespace = 'streameval'::regnamespace AND relkind = 'r'"""
    with fleet(server.url, 2, SETTINGS | {"max_pending": 20_000}):
        sizes = [server.sql(query)[0][0] for _ in range(12 * minutes) if not time.sleep(5)]
    first, second, last = (max(third) for third in np.array_split(sizes, 3))
    work = f"PostgreSQL over {minutes} minutes: peak size, last third over second"
    detail = f"{first:.0f}, {second:.0f} and {last:.0f} MB"
    return Result(work, last / second, "x", detail, at_most=1.3)


def run() -> Iterator[Result]:
    yield checkpoint_pause(1000, 20)
    yield checkpoint_pause(10_000, 60)
    with ExitStack() as stack:
        server = RedisServer(stack.enter_context(tempfile.TemporaryDirectory())).start()
        stack.callback(server.stop)
        yield from on_redis(server)
        database = PostgresServer().start()
        stack.callback(database.remove)
        yield keeping_up(database)
        database.empty()
        yield bloat(database)
