"""Programs that tests run as processes of their own: `python -m tests.stores.programs NAME ...`."""

import itertools
import multiprocessing
import os
import signal
import subprocess
import sys
import threading

from prometheus_client import REGISTRY, CollectorRegistry, generate_latest, multiprocess

import streameval as se
from streameval.backends import replica
from tests.support import ROOT, complaints, sample, wait_for


def command(name, *arguments):
    return [sys.executable, "-m", __spec__.name, name, *map(str, arguments)]


def run_program(name, *arguments, **options):
    """What the program printed, on either stream."""
    options |= {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    done = subprocess.run(command(name, *arguments), cwd=ROOT, timeout=120, **options)
    assert done.returncode == 0, done.stdout
    return "".join(f"{line}\n" for line in complaints(done.stdout))


def exit_without_flushing(url):
    se.Monitor("model", store=url).update_many([1] * 1000, [1] * 1000)


def write_until_killed(url, prefix):
    """Prints how many pairs it has flushed, after each flush."""
    replica.MIN_LOG_BYTES = 50_000  # so that some kills land in a checkpoint
    monitor = se.Monitor("model", store=url, windows=[10**7])
    for done in itertools.count(0, 500):
        print(done, flush=True)
        ids = [f"{prefix}-{done + i}" for i in range(500)]
        monitor.record_predictions(ids, [1] * 500)
        monitor.record_labels(ids, [1] * 500)
        monitor.flush(60)


def _label(monitor, ids):
    for each in ids:
        monitor.record_label(each, 1)


def label_in_children(url, method):
    monitor = se.Monitor("model", store=url)
    monitor.record_predictions(range(600), [1] * 600)  # still buffered as the children start
    context = multiprocessing.get_context(method)
    children = [context.Process(target=_label, args=(monitor, range(i, 600, 3))) for i in range(3)]
    for child in children:
        child.start()
    for child in children:
        child.join()
    monitor.flush()
    print(monitor.snapshot().n, sample(REGISTRY, "prediction_results_total", result="duplicate"))


def fork_without_a_store():
    monitor = se.Monitor("model")
    if os.fork():
        os.wait()
        print("parent", flush=True)
    monitor.update(1, 1)
    monitor.update(1, 1)


def scrape_in_multiprocess_mode(url):
    monitor = se.Monitor("model", store=url)
    registry = CollectorRegistry()
    multiprocess.MultiProcessCollector(registry)
    monitor.register(registry)
    print(generate_latest(registry).decode())


def fill_the_disk(url):
    import resource

    signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    monitor = se.Monitor("model", store=url)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, limits[1]))
    monitor.record_predictions(range(20_000), [1] * 20_000)
    monitor.record_labels(range(20_000), [1] * 20_000)
    wait_for(lambda: sample(REGISTRY, "store_up") == 0)
    print(sample(REGISTRY, "store_up"))
    resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    monitor.flush(60)
    print(sample(REGISTRY, "store_up"), monitor.snapshot().n)


def read_in_signal_handlers(url):
    """Prints how many handlers ran, and how many outcomes were recorded and then counted."""
    monitor, handled, recorded = se.Monitor("model", store=url or None, windows=["1m"]), [], 0

    def handle(*_):
        handled.append(monitor.snapshot("1m").n)
        signal.setitimer(signal.ITIMER_REAL, 0.001 if len(handled) < 150 else 0)

    def read_meanwhile():
        while len(handled) < 150:
            monitor.snapshot()

    signal.signal(signal.SIGALRM, handle)
    signal.setitimer(signal.ITIMER_REAL, 0.001)
    threading.Thread(target=read_meanwhile).start()
    while len(handled) < 150:
        monitor.update_many([1] * 20, [1] * 20)
        monitor.update(1, 1)
        monitor.snapshot()
        recorded += 21
    print(len(handled), recorded, monitor.snapshot().n)


def read_while_an_update_waits():
    """The handler interrupts a call that waits for the lock, and that readers let go first."""
    monitor, is_held, is_handling = se.Monitor("model"), threading.Event(), threading.Event()

    def hold_the_lock():
        with monitor._view.backend.lock:
            is_held.set()
            is_handling.wait()

    def handle(*_):
        is_handling.set()
        print(monitor.snapshot().n, monitor.snapshot().n)

    signal.signal(signal.SIGALRM, handle)
    threading.Thread(target=hold_the_lock).start()
    is_held.wait()
    signal.setitimer(signal.ITIMER_REAL, 0.1)
    monitor.update(1, 1)
    print(monitor.snapshot().n)


def evaluate_lines(url):
    replica.MIN_LOG_BYTES = 0
    monitor = se.Monitor("model", store=url, windows=["5m"], label_timeout="1h")
    for line in sys.stdin:
        print(eval(line, {"monitor": monitor}), flush=True)


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
