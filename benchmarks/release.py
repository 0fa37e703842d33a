"""This code against the last release, compiled from the repository's history.

Each release runs in a process of its own. The two take turns at each workload, a round at a time,
so that a change in the machine's speed falls on both.
"""

import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack

import numpy as np

import streameval as se
from benchmarks import release_workloads
from benchmarks.harness import Result
from tests.releases.history import CURRENT, RELEASED_COMMITS, Release, install
from tests.servers import RedisServer

LIMIT = 1.10
# A process's layout in memory moves its times by several percent, so each side gets a few.
PROCESSES = 3


def start(code: Release, stack: ExitStack) -> subprocess.Popen:
    command = [sys.executable, "-P", release_workloads.__file__]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    return stack.enter_context(subprocess.Popen(command, **pipes, **code.options()))


def time_a_round(process: subprocess.Popen, workload: str, store: str | None) -> dict[str, float]:
    print(json.dumps([workload, store]), file=process.stdin, flush=True)
    return json.loads(process.stdout.readline())


def compare(pairs: list, workload: str, rounds: int, store_url=None) -> Iterator[Result]:
    """`store_url` names an empty store for each number."""
    timings = []
    for number, pair in enumerate(pairs):
        stores = [store_url and store_url(2 * number + side) for side in (0, 1)]
        for turn in range(rounds):
            order = (0, 1) if (number + turn) % 2 else (1, 0)
            found = {side: time_a_round(pair[side], workload, stores[side]) for side in order}
            timings.append((found[0], found[1]))
    for part in timings[0][0]:
        times = np.array([[each[part] for each in timing] for timing in timings])
        ours, theirs = np.median(times, axis=0) * 1e9
        detail = f"{ours:,.0f} ns; {RELEASED_COMMITS[-1][:7]} {theirs:,.0f} ns"
        ratio = float(np.median(times[:, 0] / times[:, 1]))
        yield Result(f"{workload}{part}", ratio, "x the time", detail, at_most=LIMIT)


def run() -> Iterator[Result]:
    released = install(RELEASED_COMMITS[-1], compiled=se.COMPILED)
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        server = RedisServer(folder).start()
        stack.callback(server.stop)
        pairs = [(start(CURRENT, stack), start(released, stack)) for _ in range(PROCESSES)]
        for workload in release_workloads.IN_MEMORY:
            yield from compare(pairs, workload, 7)
        yield from compare(pairs, "SQLite", 5, lambda number: f"sqlite:///{folder}/{number}.sqlite")
        yield from compare(pairs, "Redis", 5, lambda number: f"{server.url[:-1]}{number}")
