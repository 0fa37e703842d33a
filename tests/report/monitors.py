"""Monitors in trouble, and a server for their pages."""

import json
import subprocess
import sys
import time
import uuid
from contextlib import contextmanager

import numpy as np

import streameval as se
from tests.support import running

DEVICES = ["ios", "android", "web"]
WORKER = """
import json, sys
import streameval as se

settings = {"windows": ["1h"], "by": ["device"], "alarm": se.RecallDrop(), "examples": 5}
with se.Monitor("fraud", store=sys.argv[1], **settings) as monitor:
    for line in sys.stdin:
        predictions, labels = json.loads(line)
        for key, device, flag, time in predictions:
            monitor.slice(device=device).record_prediction(key, flag, timestamp=time)
        for key, time in labels:
            monitor.record_label(key, 1, timestamp=time)
        monitor.flush()
        print(flush=True)
"""


@contextmanager
def serving(registry, **options):
    server, _ = se.serve(0, registry=registry, **options)
    try:
        yield f"http://127.0.0.1:{server.server_port}"
    finally:
        server.shutdown()
        server.server_close()


def break_slice(new_monitor, clock, name="model", **settings):
    """Of 40 shops, one has its own alarm open, and all-time recall does not rank it low."""
    alarm = se.RecallDrop(0.7, per_slice=True)
    monitor = new_monitor(name, by=["shop"], alarm=alarm, examples=3, **settings)
    for number in range(40):
        hits = np.arange(100) % 10 < (10 if number == 7 else 8)
        for _ in range(20 if number == 7 else 1):
            monitor.slice(shop=f"shop-{number:03}").update_many([1] * 100, hits)
            clock.advance(60)
    for number in range(30):
        monitor.slice(shop="shop-007").record_prediction(f"order-{number}", 0)
        monitor.record_label(f"order-{number}", 1)
        monitor.slice(shop="shop-008").update_many([1] * 5, [1] * 5)
    return monitor


def break_class(new_monitor, clock):
    """Of 120 uneven classes, a good one is lately taken for another. Gives its latest misses."""
    names, random = np.array([f"c{number}" for number in range(120)]), np.random.default_rng(0)
    shares, recalls = 1 / np.arange(1, 121), np.where(np.arange(120) < 5, 0.97, 0.5)
    monitor = new_monitor(classes=names.tolist(), windows=["1h"], alarm=se.RecallDrop(), examples=3)
    for turn in range(21):
        truths = random.choice(120, 2_000, p=shares / shares.sum())
        said = np.where(random.random(2_000) < recalls[truths], truths, (truths + 1) % 120)
        if turn == 20:
            said[truths == 2] = 9
            for key, (truth, predicted) in enumerate(zip(names[truths], names[said], strict=True)):
                monitor.record_prediction(key, predicted)
                monitor.record_label(key, truth)
        else:
            monitor.update_many(names[truths], names[said])
        clock.advance(120)
    return monitor, [str(key) for key in np.flatnonzero(truths == 2)[:-4:-1]]


def break_one_slice_of_two_workers(store):
    """Each label goes to the worker that did not predict. Gives the start, and the missed ids."""
    random, start, missed = np.random.default_rng(0), time.time() - 1_000, []
    program = [sys.executable, "-c", WORKER, store]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with running(program, **pipes) as first, running(program, **pipes) as second:
        for turn in range(40):
            rows = []
            for row in range(100):
                key, device = str(uuid.UUID(bytes=random.bytes(16))), DEVICES[row % 3]
                is_broken = turn >= 30 and device == "ios"
                flag = int(random.random() < (0.2 if is_broken else 0.9))
                rows.append([key, device, flag, start + (100 * (turn - 30) + row) / 2])
                missed += [key] * (is_broken and not flag)
            messages = [rows, []], [[], [[key, when] for key, *_, when in rows]]
            workers = (first, second) if turn % 2 else (second, first)
            for worker, message in zip(workers, messages, strict=True):
                print(json.dumps(message), file=worker.stdin, flush=True)
                assert worker.stdout.readline() == "\n"
    return start, missed
