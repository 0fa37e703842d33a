"""Long windows and large batches, on eight years of a smoke detector's readings."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from functools import partial
from itertools import count

import numpy as np
from river import metrics, utils
from sklearn.metrics import confusion_matrix

from benchmarks.harness import Result, seconds, side_by_side
from benchmarks.peers import bytes_held, new_monitor, per_event, rolling_matrix, updating

READINGS = 25_228_800
SIZES = (100, 10_000, 1_000_000, READINGS)


def smoke_detector() -> tuple[np.ndarray, np.ndarray]:
    # `full` and not `zeros`, whose untouched pages are all one page and so read too fast.
    fires, alarms = np.full(READINGS, False), np.full(READINGS, False)
    alarms[:: READINGS // 8] = True
    return fires, alarms


def one_by_one(fires: np.ndarray, alarms: np.ndarray) -> Iterator[Result]:
    columns = fires.tolist(), alarms.tolist()
    works = [updating(new_monitor(windows=[size]), *columns) for size in SIZES]
    times = side_by_side(*works, rounds=3)
    detail = ", ".join(per_event(each, READINGS) for each in times)
    work = "25M events one by one, windows of 100, 10,000, 1M and 25M"
    yield Result(work, max(times) / min(times), "x spread", detail, at_most=1.3)

    def filled_monitor():
        monitor = new_monitor(windows=[READINGS])
        monitor.update_many(fires, alarms)
        return monitor

    def filled_peer():
        peer = rolling_matrix(100_000)
        updating(peer, *(column[:100_000] for column in columns))()
        return peer

    detail = f"river {bytes_held(filled_peer) / 100_000:.0f} bytes"
    figure = bytes_held(filled_monitor) / READINGS
    yield Result("memory of the window of 25M", figure, "bytes an event", detail, at_most=1)


def at_once(fires: np.ndarray, alarms: np.ndarray) -> Iterator[Result]:
    def ingest(size):
        new_monitor(windows=[size]).update_many(fires, alarms)

    floor, *times = side_by_side(
        lambda: (np.count_nonzero(fires), np.count_nonzero(alarms)),
        *(partial(ingest, size) for size in (10_000, READINGS)),
        rounds=15,
    )
    for window, ours in zip(("10,000", "25M"), times, strict=True):
        detail = f"{ours * 1e3:.1f} ms; `count_nonzero` {floor * 1e3:.1f} ms"
        work = f"25M events through `update_many`, window of {window}"
        yield Result(work, ours / floor, "x the time", detail, at_most=3.7)
    theirs = seconds(lambda: confusion_matrix(fires, alarms))
    work = "the same, beside scikit-learn's `confusion_matrix`"
    yield Result(work, theirs / times[-1], "x its speed", f"scikit-learn {theirs * 1e3:,.0f} ms")


def time_window() -> Iterator[Result]:
    """A minute's window at 1,000, 100,000 and 1,000,000 events a minute."""
    costs, sizes, events = [], [], 2_000_000
    for rate in (1000, 100_000, 1_000_000):

        def feed(rate=rate):
            monitor = new_monitor(windows=["1m"], clock=count(0.0, 60 / rate).__next__)
            updating(monitor, [1] * events, [0] * events)()
            return monitor

        costs.append(side_by_side(feed, rounds=3)[0])
        sizes.append(bytes_held(feed))
    peer = utils.TimeRolling(metrics.ConfusionMatrix, period=timedelta(minutes=1))
    stamps = [datetime(2020, 1, 1) + timedelta(minutes=i / 100_000) for i in range(101_000)]
    for stamp in stamps[:100_000]:
        peer.update(1, 0, t=stamp)
    theirs = seconds(lambda: [peer.update(1, 0, t=stamp) for stamp in stamps[100_000:]])
    detail = ", ".join(per_event(each, events) for each in costs)
    detail += f"; river's `TimeRolling` at 100,000: {per_event(theirs, 1000)}"
    work = "a time window holding 1,000, 100,000 and 1M events"
    yield Result(f"{work}: cost", costs[-1] / costs[0], "x growth", detail, at_most=1.3)
    detail = ", ".join(f"{each / 1000:.0f} kB" for each in sizes) + ", the whole monitor"
    yield Result(f"{work}: memory", max(sizes) / sizes[0], "x growth", detail, at_most=1.1)


def run() -> Iterator[Result]:
    readings = smoke_detector()
    yield from one_by_one(*readings)
    yield from at_once(*readings)
    yield from time_window()
