"""A thousand slices: recording, scraping and memory."""

import threading
import time
from collections.abc import Iterator

import numpy as np
from prometheus_client import CollectorRegistry, Gauge, generate_latest

import streameval as se
from benchmarks.harness import Result, side_by_side
from benchmarks.peers import EVENTS, bytes_held, new_monitor, per_event, scored_stream

SLICES = 1000
WINDOWS = [10_000, "15m"]


def recording() -> Iterator[Result]:
    truths, predictions, _ = (column.tolist() for column in scored_stream())

    def updating_each(targets):
        def work():
            for target, y_true, y_pred in zip(targets, truths, predictions, strict=True):
                target.update(y_true, y_pred)

        return work

    sliced = new_monitor(windows=WINDOWS, by=["shop"])
    held = [sliced.slice(shop=shop) for shop in range(SLICES)]
    plain, one, any_of_them = side_by_side(
        updating_each([new_monitor(windows=WINDOWS)] * EVENTS),
        updating_each(held[:1] * EVENTS),
        updating_each([held[i] for i in np.random.default_rng(0).integers(SLICES, size=EVENTS)]),
    )
    detail = f"{per_event(one)}; unsliced {per_event(plain)}"
    yield Result("`update` on a slice that the caller holds", one / plain, "x", detail, at_most=2.3)
    work = "the same, on one of 1,000 at random"
    yield Result(work, any_of_them / plain, "x", per_event(any_of_them))


def filled(**settings) -> se.Monitor:
    """Every slice has outcomes in every bucket of the time window."""
    now = [0.0]
    monitor = new_monitor(windows=WINDOWS, by=["shop"], clock=lambda: now[0], **settings)
    truths, _, scores = scored_stream(20 * SLICES)
    for now[0] in range(0, 1000, 10):
        monitor.update_many(truths, score=scores, by={"shop": np.arange(len(truths)) % SLICES})
    return monitor


def scraping() -> Iterator[Result]:
    ours, theirs, gauges = CollectorRegistry(), CollectorRegistry(), {}
    monitor = filled(registry=ours, costs=se.Costs(fp=1, fn=5))
    samples = [sample for family in ours.collect() for sample in family.samples]
    for name, labels, value, *_ in samples:
        if name not in gauges:
            gauges[name] = Gauge(f"plain_{name}", "Plain.", list(labels), registry=theirs)
        gauges[name].labels(**labels).set(value)
    mine, plain = side_by_side(lambda: generate_latest(ours), lambda: generate_latest(theirs))
    detail = f"{mine * 1e3:.0f} ms; {len(samples):,} plain gauges {plain * 1e3:.0f} ms"
    yield Result("a scrape of 1,000 slices, two windows", mine / plain, "x", detail, at_most=2)
    mine, plain = (longest_call(monitor.slice(shop=0), registry) for registry in (ours, theirs))
    detail = f"{mine * 1e3:.1f} ms; during a scrape of plain gauges {plain * 1e3:.1f} ms"
    yield Result("the longest `update` during a scrape", mine / plain, "x", detail)


def longest_call(part: se.Slice, registry: CollectorRegistry) -> float:
    """The median, over some scrapes. Most of it is the wait for the GIL, whoever scrapes."""
    longest = []
    for _ in range(7):
        scraper = threading.Thread(target=generate_latest, args=(registry,))
        scraper.start()
        longest.append(0.0)
        while True:
            start = time.perf_counter()
            part.update(1, 1)
            longest[-1] = max(longest[-1], time.perf_counter() - start)
            if not scraper.is_alive():
                break
    return float(np.median(longest))


def run() -> Iterator[Result]:
    yield from recording()
    yield from scraping()
    work = "1,000 slices, a window of 10,000 and a time window"
    yield Result(work, bytes_held(filled) / 1e6, "MB", at_most=50)
