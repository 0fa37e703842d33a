"""A chargeback stream, through two workers and a store, to the true recall and a page."""

import time
from contextlib import ExitStack
from functools import partial

import numpy as np
import pytest
from prometheus_client import CollectorRegistry

import streameval as se
from benchmarks.scenarios import DAY
from tests.prometheus import servers
from tests.support import wait_for

SETTINGS = {"feedback": "reported", "label_timeout": "20d", "windows": ["10d"], "by": ["device"]}


def chargebacks(now, days=50, fall=12, a_day=1_500):
    """Hits are reported in hours, and misses in days. Recall on ios fell `fall` days ago."""
    random, size = np.random.default_rng(0), days * a_day
    made = np.sort(now - random.random(size) * days * DAY)
    fraud, device = random.random(size) < 0.2, random.choice(["ios", "web"], size)
    recall = np.where((made > now - fall * DAY) & (device == "ios"), 0.45, 0.85)
    flagged = random.random(size) < np.where(fraud, recall, 0.01)
    reported = made + np.where(flagged, 0.3, 18) * random.beta(2, 3, size) * DAY
    return made, device, flagged, fraud, reported


def record(workers, made, device, flagged, fraud, reported, *, now):
    """Each label goes to the worker that did not predict."""
    for turn, worker in enumerate(workers):
        ids = np.arange(turn, len(made), 2)
        by = {"device": device[ids]}
        worker.record_predictions(ids, flagged[ids], timestamp=made[ids], by=by)
        worker.flush()
    for turn, worker in enumerate(reversed(workers)):
        ids = np.flatnonzero(fraud & (reported < now) & (np.arange(len(made)) % 2 == turn))
        worker.record_labels(ids, np.ones(len(ids), int), timestamp=reported[ids])
        worker.flush()


def test_prometheus_gets_the_true_recall_and_pages(redis_server, tmp_path):
    """One Prometheus watches a model on each kind of store, as it is slow to start scraping."""
    stores = {"on sqlite": f"sqlite:///{tmp_path}/store.sqlite", "on redis": redis_server.url}
    now = time.time()
    made, _, flagged, fraud, _ = stream = chargebacks(now)
    truth = flagged[fraud & (made > now - 10 * DAY)].mean()
    with ExitStack() as stack:
        registries, alarm = [CollectorRegistry(), CollectorRegistry()], se.RecallDrop(0.85)
        for model, store in stores.items():
            workers = [
                stack.enter_context(
                    se.Monitor(model, store=store, registry=each, alarm=alarm, **SETTINGS)
                )
                for each in registries
            ]
            record(workers, *stream, now=now)
            assert workers[0].snapshot("10d").observed.recall > truth + 0.15

        (tmp_path / "rules.yml").write_text(se.alert_rules(interval="1s"))
        targets = [stack.enter_context(servers.exporter(each)) for each in registries]
        config = {
            "global": {"scrape_interval": "3s"},
            "rule_files": ["rules.yml"],
            "scrape_configs": [{"job_name": "api", "static_configs": [{"targets": targets}]}],
        }
        prometheus = stack.enter_context(servers.prometheus(tmp_path, config))

        def pages(model):
            return [
                (each["labels"]["alertname"], each["state"])
                for each in prometheus.api("alerts")["alerts"]
                if each["labels"].get("model") == model
                if "device=ios" in each["annotations"].get("description", "")
            ]

        for model in stores:
            found = wait_for(partial(pages, model), timeout=120)
            assert found == [("StreamevalRecallDrop", "firing")]
            query = f'model:streameval_recall:ratio{{model="{model}", window="10d"}}'
            assert wait_for(partial(prometheus.values, query)) == [pytest.approx(truth, abs=0.03)]
