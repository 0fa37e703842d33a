"""The soak's second part: random kills, restarts and failovers under writing processes.

Each fault comes while five workers record batches. Three are read, and two never are. A batch is a
slice of its own, whose outcomes follow from its name, so the supervisor can recount. Afterwards
every reader must give the same figures, those must be the recount, and a batch that was flushed
must be there unless the store lost state and that was reported.
"""

import itertools
import logging
import multiprocessing
import os
import random
import signal
import sqlite3
import tempfile
import time
from collections import Counter
from contextlib import closing
from pathlib import Path

import numpy as np
from prometheus_client import CollectorRegistry

import streameval as se
from streameval.backends import duties, lease, replica
from streameval.stores import postgres_server
from tests.postgres import PostgresServer
from tests.servers import RedisServer
from tests.support import cells, errors

READERS, UNREAD = 3, 2
BATCH = 40
PATIENCE = 60
PRELOADED = [
    f"streameval.{name}"
    for name in ("backends.shared", "stores.postgres", "stores.redis", "stores.sqlite")
]


def outcomes_of(batch: str) -> tuple[list[int], list[int]]:
    rng = random.Random(batch)
    return rng.choices((0, 1), k=BATCH), rng.choices((0, 1), k=BATCH)


def recount(batch: str) -> np.ndarray:
    pairs = Counter(zip(*outcomes_of(batch), strict=True))
    return np.array([pairs[1, 1], pairs[0, 1], pairs[1, 0], pairs[0, 0]])


def work(url: str, pipe) -> None:
    """A worker's life. It answers each order, and tells of every batch that it records."""
    logging.disable()
    replica.MIN_LOG_BYTES, replica.KEPT_LOG_BYTES = 20_000, 5_000  # so faults hit checkpoints too
    # And so that the lease goes round, and readers drop their counts and load them again.
    lease.LEASE_SECONDS, lease.RENEWAL_SECONDS, duties.READER_SECONDS = 0.6, 0.2, 2
    postgres_server.FROZEN_MILLISECONDS = 1000
    registry = CollectorRegistry()
    settings = {"windows": [500, "1d"], "by": ["batch"], "max_pending": 2000}
    monitor = se.Monitor("soak", store=url, registry=registry, **settings)
    while True:
        order, argument = pipe.recv()
        answer = None
        if order == "record":
            record(monitor, argument, pipe)
            continue
        if order == "exit":
            return
        if order == "read":
            answer = {
                "slices": {name: cells(each) for (name,), each in monitor.slices().items()},
                **{window: cells(monitor.snapshot(window)) for window in ("all", 500, "1d")},
                "losses": errors(registry).get("state_lost", 0),
            }
        if order == "flush":
            for batch in argument:
                monitor.remove_slice(batch=batch)
            monitor.flush(PATIENCE)
            monitor.flush(PATIENCE)  # the count of a loss that the first one found
        pipe.send(("answer", answer))


def record(monitor: se.Monitor, prefix: str, pipe) -> None:
    """Until the next order. Half of the batches are flushed, and the rest left to the thread."""
    for number in itertools.count():
        batch = f"{prefix}-{number}"
        ids, (y_true, y_pred) = [f"{batch}-{row}" for row in range(BATCH)], outcomes_of(batch)
        pipe.send(("begun", batch))
        monitor.slice(batch=batch).record_predictions(ids, y_pred)
        monitor.record_labels(ids, y_true)
        if number % 2:
            monitor.flush(PATIENCE)
            pipe.send(("flushed", batch))
        if pipe.poll(0.005 * (1 + number // 20)):
            return


class Worker:
    def __init__(self, context, url: str, *, is_read: bool) -> None:
        self.is_read = is_read
        self._pipe, theirs = context.Pipe()
        self.process = context.Process(target=work, args=(url, theirs), daemon=True)
        self.process.start()
        theirs.close()
        self.begun: list[str] = []
        self.safe: list[str] = []

    def order(self, order: str, argument=()) -> None:
        self._pipe.send((order, argument))

    def answer(self):
        """Follows the news of batches up to the next answer, or the worker's end."""
        while True:
            assert self._pipe.poll(3 * PATIENCE), "a worker hangs"
            try:
                kind, value = self._pipe.recv()
            except (EOFError, ConnectionResetError):
                self.process.join()
                assert self.process.exitcode in (0, -9), "a worker has failed"
                return None
            if kind == "answer":
                return value
            if kind == "begun":
                self.begun.append(value)
            else:
                self.safe = list(self.begun)


class Sqlite:
    """Each fault is a generator: it prepares, lets the workers write, and then strikes."""

    def __init__(self, folder: Path) -> None:
        self._path, self._backup = folder / "store.sqlite", folder / "backup.sqlite"
        self.url = f"sqlite:///{self._path}"
        self.harmless, self.lossy = [self.lock], [self.restore_a_backup]

    def lock(self):
        yield
        with closing(sqlite3.connect(self._path, PATIENCE, isolation_level=None)) as connection:
            connection.execute("BEGIN IMMEDIATE")
            time.sleep(0.25)

    def restore_a_backup(self):
        self._copy(self._path, self._backup)
        yield
        self._copy(self._backup, self._path)

    def _copy(self, source: Path, target: Path) -> None:
        with closing(sqlite3.connect(source)) as one, closing(sqlite3.connect(target)) as other:
            one.backup(other, sleep=0.005)

    def close(self) -> None:
        pass


class Redis:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._server = self._new_server()
        self.url = self._server.url
        self.harmless = [self.restart, self.drop_connections]
        self.lossy = [self.crash, self.fail_over]

    def _new_server(self) -> RedisServer:
        return RedisServer(tempfile.mkdtemp(dir=self._folder), "--hz", "100").start()

    def restart(self):
        yield
        self._server.client.shutdown(save=True)
        self._server.process.wait()
        self._server.start()

    def drop_connections(self):
        yield
        self._server.client.client_kill_filter(_type="normal")

    def crash(self):
        self._server.client.save()
        yield
        self._server.stop()
        self._server.start()

    def fail_over(self):
        primary, self._server = self._server, self._new_server()
        try:
            self._server.follow(primary)
            self._server.stop_following()
            yield
            self._server.take_over(primary)
        finally:
            primary.stop()

    def close(self) -> None:
        self._server.stop()


class Postgres:
    def __init__(self, folder: Path) -> None:
        self._server = PostgresServer("fsync=off").start()
        self.url = self._server.url
        self.harmless, self.lossy = [self.crash, self.drop_connections], [self.fail_over]

    def crash(self):
        yield
        self._server.stop()
        self._server.start()

    def drop_connections(self):
        yield
        self._server.drop_connections()

    def fail_over(self):
        primary = self._server
        self._server = PostgresServer("fsync=off", primary=primary)
        try:
            self._server.start().stop_following()
            yield
            self._server.take_over(primary)
        finally:
            primary.remove()

    def close(self) -> None:
        self._server.remove()


class Supervisor:
    def __init__(self, store: Sqlite | Redis | Postgres, seed: int) -> None:
        self._store, self._rng = store, random.Random(seed)
        self._context = multiprocessing.get_context("forkserver")
        self._context.set_forkserver_preload([__name__, *PRELOADED])
        self._workers = [
            Worker(self._context, store.url, is_read=each)
            for each in [True] * READERS + [False] * UNREAD
        ]
        self._total, self._losses = np.zeros(4, int), 0
        self.tally: Counter[str] = Counter()
        self._ask_all("flush")

    def kill_a_worker(self):
        yield
        self._workers[0].process.kill()
        self._replace_first(has_flushed=False)

    def freeze_a_worker(self):
        yield
        os.kill(self._workers[0].process.pid, signal.SIGSTOP)
        time.sleep(self._rng.choice([0.1, 0.1, 1.3]))
        os.kill(self._workers[0].process.pid, signal.SIGCONT)

    def restart_a_worker(self):
        yield
        self._workers[0].order("exit")
        self._replace_first(has_flushed=True)

    def _replace_first(self, *, has_flushed: bool) -> None:
        ended = self._workers[0]
        ended.answer()
        self._workers[0] = Worker(self._context, self._store.url, is_read=ended.is_read)
        self._begun |= set(ended.begun)
        self._safe |= set(ended.begun if has_flushed else ended.safe)

    def _ask_all(self, order: str) -> list:
        asked = [each for each in self._workers if each.is_read or order != "read"]
        for worker in asked:
            worker.order(order)
        return [worker.answer() for worker in asked]

    def run_one(self, number: int) -> None:
        store, rng = self._store, self._rng
        of_workers = [
            self.kill_a_worker,
            self.kill_a_worker,
            self.restart_a_worker,
            self.freeze_a_worker,
        ]
        fault = rng.choice([*of_workers, *store.harmless, *store.lossy])
        self._begun, self._safe = set(), set()
        rng.shuffle(self._workers)
        for index, worker in enumerate(self._workers):
            worker.begun, worker.safe = [], []
            if index == 0 or rng.random() < 0.8:  # the others are idle
                worker.order("record", f"{number}-{index}")
        time.sleep(rng.uniform(0, 0.02))
        for _ in fault():
            time.sleep(rng.uniform(0, 0.04))
        time.sleep(rng.uniform(0, 0.03))
        self._ask_all("flush")
        self._ask_all("flush")  # so that idle workers, too, have told of a loss before any reads
        for worker in self._workers:
            self._begun |= set(worker.begun)
            self._safe |= set(worker.begun)
        self._check(f"fault {number}, {fault.__name__}", may_lose=fault in store.lossy)
        self.tally[fault.__name__.replace("_", " ")] += 1

    def _check(self, fault: str, *, may_lose: bool) -> None:
        first, *others = self._ask_all("read")
        assert all(other == first for other in others), f"{fault}: the workers disagree"
        found = {batch: counts for batch, counts in first["slices"].items() if any(counts)}
        assert found.keys() <= self._begun, f"{fault}: a batch came from nowhere"
        for batch, counts in found.items():
            assert counts == tuple(recount(batch)), f"{fault}: batch {batch} is miscounted"
            self._total += counts
        assert first["all"] == first["1d"] == tuple(self._total), f"{fault}: the total is wrong"
        assert sum(first[500]) == min(500, self._total.sum()), f"{fault}: the window is wrong"
        is_reported, lost = first["losses"] > self._losses, self._safe - found.keys()
        assert is_reported or not lost, f"{fault}: {len(lost)} batches were lost in silence"
        assert may_lose or not is_reported, f"{fault}: state was lost"
        self._losses = first["losses"]
        self.tally.update({"outcomes": BATCH * len(found), "losses reported": int(is_reported)})
        self._workers[0].order("flush", list(first["slices"]))
        self._workers[0].answer()

    def close(self) -> None:
        for worker in self._workers:
            worker.process.kill()
            worker.process.join()


def run(faults: int, seed: int = 0) -> None:
    # A fault of PostgreSQL's takes seconds, so it gets fewer.
    fifth = faults // 5
    for kind, share in ((Sqlite, 2 * fifth), (Redis, faults - 3 * fifth), (Postgres, fifth)):
        start = time.monotonic()
        with (
            tempfile.TemporaryDirectory() as folder,
            closing(kind(Path(folder))) as store,
            closing(Supervisor(store, seed)) as supervisor,
        ):
            for number in range(share):
                supervisor.run_one(number)
        tally = ", ".join(f"{name} {count:,}" for name, count in sorted(supervisor.tally.items()))
        print(f"{kind.__name__}: {share} faults in {time.monotonic() - start:.0f} s; {tally}")
    print("every worker agreed with the recount, and every loss was reported")
