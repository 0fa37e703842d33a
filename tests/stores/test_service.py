"""examples/service.py under real servers."""

import http.client
import json
import os
import random
import subprocess
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.support import ROOT, free_port, running, wait_for

OUTCOMES = {(True, True): "tp", (False, True): "fp", (True, False): "fn", (False, False): "tn"}


@contextmanager
def service(store, server, *options):
    port = free_port()
    address = ["--bind", f"127.0.0.1:{port}", "--worker-class", "uvicorn_worker.UvicornWorker"]
    address = [*address, "--no-control-socket"] if server == "gunicorn" else ["--port", port]
    command = [sys.executable, "-m", server, "examples.service:app", *address, *options]
    environment = os.environ | {"STREAMEVAL_STORE": store}
    with running(command, cwd=ROOT, env=environment, stdout=subprocess.DEVNULL):
        wait_for(lambda: scrape(port), timeout=60)
        yield port


def request(port, path, body=None):
    """Over a fresh connection. A worker that is being recycled may hang up without reading it."""
    for _ in range(10):
        with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=60)) as connection:
            try:
                method, headers = "POST" if body else "GET", {"Content-Type": "application/json"}
                connection.request(method, path, body and json.dumps(body), headers)
                response = connection.getresponse()
            except (ConnectionResetError, BrokenPipeError):
                continue
            assert response.status < 300
            return response.read().decode()
    raise AssertionError(f"{path} never answered")


def scrape(port):
    return {
        each.labels.get("outcome") or each.labels["result"]: each.value
        for family in text_string_to_metric_families(request(port, "/metrics"))
        for each in family.samples
        if each.name in ("streameval_outcomes_total", "streameval_label_results_total")
    }


def send_traffic(port, count):
    """Returns what a scrape should then show."""
    rng = random.Random(0)
    payments = [{"id": f"p{i}", "amount": rng.uniform(0, 1000)} for i in range(count)]
    verdicts = [
        {"id": each["id"], "fraud": rng.random() < each["amount"] / 1000} for each in payments
    ]
    outcomes = Counter(
        OUTCOMES[verdict["fraud"], payment["amount"] >= 500]
        for payment, verdict in zip(payments, verdicts, strict=True)
    )
    rng.shuffle(verdicts)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda body: request(port, "/predict", body), payments))
        list(pool.map(lambda body: request(port, "/feedback", body), verdicts))
    return {**outcomes, "matched": count, "duplicate": 0, "expired": 0, "evicted": 0}


def test_recycled_workers_match_every_label_and_survive_a_restart(shared_store):
    preload = ["--preload"] if shared_store.startswith("sqlite") else []  # the riskier for SQLite
    options = ["--workers", 3, "--max-requests", 450, "--max-requests-jitter", 150, *preload]
    with service(shared_store, "gunicorn", *options) as port:
        expected = send_traffic(port, 3000)
        wait_for(lambda: scrape(port) == expected)
        assert [scrape(port) for _ in range(20)] == [expected] * 20
    with service(shared_store, "gunicorn", *options) as port:
        assert [scrape(port) for _ in range(20)] == [expected] * 20


@pytest.mark.parametrize("server", ["uvicorn", "gunicorn"])
def test_a_server_that_is_stopped_loses_nothing(new_monitor, shared_store, server):
    with service(shared_store, server) as port:
        expected = send_traffic(port, 100)
    snapshot = new_monitor("fraud", clock=None).snapshot()
    assert (snapshot.n, snapshot.tp) == (100, expected["tp"])
