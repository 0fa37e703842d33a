"""Two long runs, either of which a count of 0 leaves out.

    python -m benchmarks.soak [EVENTS] [--faults 1000]

The first sends 100M events through one monitor, with threads, scrapes, slices, late labels and a
jumpy clock. It fails unless the books balance and memory levels off, and needs Linux to read that.
The second kills, restarts and fails over workers and stores; see soak_faults.py.
"""

import argparse
import itertools
import os
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from prometheus_client import CollectorRegistry, generate_latest

import streameval as se
from benchmarks import soak_faults
from tests.support import books, errors, samples

THREADS = 4
ROUND = 1000  # of each kind of call
MAX_SECONDS = 3600
JUMPS = (-86_400, 5, -600, 600, -5, 86_400, 86_400, 600)


class JumpyClock:
    """The jumps repeat, so that each quarter of a run meets the worst of them: while the clock is
    a day behind, nothing expires and every queue is full."""

    def __init__(self) -> None:
        self.now, self.jumps = 1_700_000_000.0, 0
        self._ticks = itertools.count(1)

    def __call__(self) -> float:
        return self.now

    def tick(self) -> None:
        self.now += 1
        if next(self._ticks) % 500 == 0:
            self.now += JUMPS[self.jumps % len(JUMPS)]
            self.jumps += 1


def traffic(monitor: se.Monitor, clock: JumpyClock, number: int, events: int) -> Counter:
    rng, sent, late = np.random.default_rng(number), Counter(), []
    deadline = time.monotonic() + MAX_SECONDS
    while sent.total() < events and time.monotonic() < deadline:
        scores, shops = rng.random(ROUND), rng.zipf(1.3, ROUND)
        truths, first = rng.random(ROUND) < scores, sent["prediction"] * THREADS + number * ROUND
        ids = np.arange(first, first + ROUND)
        ids[-5:] = ids[:5]  # duplicates
        part = monitor.slice(shop=int(shops[0]))
        for y_true, score in zip(truths.tolist(), scores.tolist(), strict=True):
            part.update(y_true, score=score)
        monitor.update_many(truths, score=scores, by={"shop": shops})
        late.append((np.r_[ids[:900], -1 - ids[900:]], truths))  # a tenth have the wrong id
        if len(late) > 20:  # mostly late, and now and then before their predictions
            monitor.record_labels(*late.pop(rng.integers(len(late))))
            sent["label"] += ROUND
        monitor.record_predictions(ids, score=scores, by={"shop": shops})
        sent.update(update=2 * ROUND, prediction=ROUND)
        clock.tick()
    return sent


def resident_megabytes() -> float:
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 1e6


def check(monitor: se.Monitor, registry: CollectorRegistry, sent: Counter) -> None:
    labels, predictions = books(registry, "label"), books(registry, "prediction")
    print(f"labels {labels}\npredictions {predictions}\nerrors {errors(registry)}")
    assert sum(labels.values()) == sent["label"]
    assert sum(predictions.values()) == sent["prediction"]
    assert labels["matched"] == predictions["matched"]
    outcomes = sent["update"] + labels["matched"]
    assert monitor.snapshot().n == sum(each.n for each in monitor.slices().values()) == outcomes
    assert monitor.snapshot().at_threshold(0.5).n == outcomes
    assert monitor.snapshot(10_000).n == 10_000
    counted = sum(each.value for each in samples(registry, "predictions_total"))
    assert counted == sent["update"] + sent["prediction"] - predictions["duplicate"]
    assert errors(registry).keys() <= {"slice_overflow"}


def run_events(events: int) -> None:
    clock, registry, done = JumpyClock(), CollectorRegistry(), threading.Event()
    monitor = se.Monitor(
        "soak",
        windows=[10_000, "1m", "1h"],
        by=["shop"],
        alarm=se.RecallDrop(per_slice=True),
        label_timeout="20m",
        max_pending=100_000,
        max_slices=200,
        registry=registry,
        clock=clock,
    )
    memory, start = [], time.monotonic()

    def scrape() -> None:
        while not done.wait(0.5):
            generate_latest(registry)
            memory.append(resident_megabytes())

    with ThreadPoolExecutor(THREADS + 1) as pool:
        scraper = pool.submit(scrape)
        try:
            share = events // THREADS
            sent = sum(
                pool.map(lambda i: traffic(monitor, clock, i, share), range(THREADS)), Counter()
            )
        finally:
            done.set()
        scraper.result()
    quarters = [round(max(quarter)) for quarter in np.array_split(memory, 4)]
    print(f"{sent.total():,} events in {time.monotonic() - start:.0f} s")
    print(f"{len(memory)} scrapes, {clock.jumps} clock jumps; peak MB by quarter: {quarters}")
    check(monitor, registry, sent)
    assert quarters[-1] <= 1.05 * quarters[1], "memory is still growing"
    print("the books balance, and memory has levelled off")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("events", type=int, nargs="?", default=100_000_000)
    parser.add_argument("--faults", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0, help="for the choice of faults")
    arguments = parser.parse_args()
    if arguments.events:
        run_events(arguments.events)
    if arguments.faults:
        soak_faults.run(arguments.faults, arguments.seed)


if __name__ == "__main__":
    main()
