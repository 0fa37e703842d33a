"""`streameval ingest` against a hand-written consumer, and its memory and delay on a pipe."""

import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from uuid import uuid4

from confluent_kafka import Consumer

import streameval as se
from benchmarks.harness import Result
from benchmarks.replay import PEAK_MEMORY
from streameval.ingest.destination import StoredMonitor
from streameval.ingest.events import EventReader
from streameval.ingest.kafka import DEFAULTS, KafkaSource
from streameval.replay.options import ReplayOptions
from tests.ingest.test_kafka import Cluster
from tests.servers import RedisServer

PAIRS = 100_000  # the mock cluster keeps 5 MB of a partition
ROUNDS = 3
TOPICS = ["predictions", "labels"]


def by_hand(address: str, store: str, name: str) -> float:
    """Seconds from getting the partitions until the store has everything. It is at least once."""
    consumer = Consumer(DEFAULTS | {"bootstrap.servers": address, "group.id": name})
    started, seen = [], 0
    consumer.subscribe(TOPICS, on_assign=lambda *_: started.append(time.perf_counter()))
    with se.Monitor(name, store=store, registry=None) as monitor:
        while seen < 2 * PAIRS:
            rows = [json.loads(message.value()) for message in consumer.consume(10_000, 0.2)]
            scored = [row for row in rows if "score" in row]
            labelled = [row for row in rows if "label" in row]
            monitor.record_predictions(
                [r["id"] for r in scored], score=[r["score"] for r in scored]
            )
            monitor.record_labels([r["id"] for r in labelled], [r["label"] for r in labelled])
            seen += len(rows)
        monitor.flush(600)
        elapsed = time.perf_counter() - started[0]
        assert monitor.snapshot().n == PAIRS
    consumer.close()
    return elapsed


class TimedSource(KafkaSource):
    def _on_assign(self, consumer, partitions):
        self.started = time.perf_counter()
        super()._on_assign(consumer, partitions)

    def _record(self, batch):
        super()._record(batch)
        if self._reader.recorded >= 2 * PAIRS:
            self._destination.flush()
            self.elapsed = time.perf_counter() - self.started
            self._destination.stop()


def by_ingest(address: str, store: str, name: str) -> float:
    se.Monitor(name, store=store, registry=None).close()
    destination = StoredMonitor(ReplayOptions(store=store, model=name), ())
    destination.open()
    source = TimedSource(address, {}, destination, EventReader(destination))
    source.run(TOPICS)
    with destination.monitor as monitor:
        assert monitor.snapshot().n == PAIRS
    return source.elapsed


def from_kafka(folder: Path) -> Iterator[Result]:
    cluster, ids = Cluster(), [uuid4().hex for _ in range(PAIRS)]
    cluster.send([{"id": key, "score": i % 997 / 997} for i, key in enumerate(ids)], TOPICS[0])
    cluster.send([{"id": key, "label": i % 2} for i, key in enumerate(ids)], TOPICS[1])
    server = RedisServer(folder).start()
    try:
        for kind, store in [("SQLite", f"sqlite:///{folder}/kafka.sqlite"), ("Redis", server.url)]:
            rounds = [
                [work(cluster.address, store, uuid4().hex) for work in (by_hand, by_ingest)]
                for _ in range(ROUNDS)
            ]
            share = statistics.median(theirs / ours for theirs, ours in rounds)
            rate = 2 * PAIRS / statistics.median(ours for _, ours in rounds)
            work = f"Kafka into {kind}, against the loop"
            yield Result(work, share, "x", f"{rate:,.0f} messages/s", at_least=0.7)
    finally:
        server.stop()


def from_pipes(folder: Path) -> Iterator[Result]:
    store = f"sqlite:///{folder}/pipe.sqlite"
    command = [sys.executable, "-m", "streameval", "ingest", "-", "--store", store, "--model", "m"]

    def peak(data: bytes) -> float:
        measured = [sys.executable, "-c", PEAK_MEMORY, *command]
        return (
            int(subprocess.run(measured, input=data, capture_output=True, check=True).stdout) / 1024
        )

    row = b'{"score": 0.9, "label": 1}\n'
    few, many = peak(row * 200_000), peak(row * 1_000_000)
    yield Result(
        "peak memory, 1M rows against 200,000", many / few, "x", f"{many:,.0f} MB", at_most=1.2
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with (
        subprocess.Popen(command, bufsize=0, **pipes) as process,
        se.Monitor.open("m", store) as monitor,
    ):

        def seconds_to_show(data: bytes) -> float:
            before, start = monitor.snapshot().n, time.perf_counter()
            process.stdin.write(data)
            while monitor.snapshot().n == before:
                time.sleep(0.02)
            return time.perf_counter() - start

        seconds_to_show(row)  # the process has started
        slowest = max(seconds_to_show(row) for _ in range(10))
        yield Result("a row shows in another process, slowest of 10", slowest, "s", at_most=2)
        yield Result(
            "the row after a line of 100 MB", seconds_to_show(b"x" * 10**8 + b"\n" + row), "s"
        )


def run() -> Iterator[Result]:
    with tempfile.TemporaryDirectory() as folder:
        yield from from_kafka(Path(folder))
        yield from from_pipes(Path(folder))
