"""From a broken replica to a page, through the servers and the files in examples/monitoring."""

import re
from contextlib import ExitStack
from datetime import UTC, datetime
from types import SimpleNamespace

import numpy as np
import pytest
import yaml
from prometheus_client import CollectorRegistry

import streameval as se
from streameval.prometheus.rules import alert_rules
from tests.prometheus import servers
from tests.support import ROOT, wait_for

EXAMPLE = ROOT / "examples" / "monitoring"
MODELS = ["alone", 'shared "{{ 1 }}" \\']


@pytest.fixture
def stack(tmp_path):
    """Two replicas that each serve a model without a store and a model with one."""
    with ExitStack() as resources:
        enter = resources.enter_context
        registries = [CollectorRegistry(), CollectorRegistry()]
        stores = dict(zip(MODELS, [None, f"sqlite:///{tmp_path}/store.sqlite"], strict=True))
        settings = {"windows": [2000], "alarm": se.RecallDrop(reference=0.9)}
        busy, quiet = (
            [
                enter(se.Monitor(name, store=store, registry=registry, **settings))
                for name, store in stores.items()
            ]
            for registry in registries
        )
        targets = [enter(servers.exporter(registry)) for registry in registries]
        webhook, received = enter(servers.webhook())
        alertmanager = enter(servers.alertmanager(tmp_path, alertmanager_config(webhook)))
        (tmp_path / "rules.yml").write_text(alert_rules(min_recall=0.8, interval="1s"))
        prometheus = enter(servers.prometheus(tmp_path, prometheus_config(targets, alertmanager)))
        yield SimpleNamespace(busy=busy, quiet=quiet, prometheus=prometheus, received=received)


def alertmanager_config(webhook):
    text = (EXAMPLE / "alertmanager.yml").read_text().replace("127.0.0.1:5001", webhook)
    config = yaml.safe_load(text)
    config["route"] |= {"group_wait": "0s", "group_interval": "1s"}
    return config


def prometheus_config(targets, alertmanager):
    config = yaml.safe_load((EXAMPLE / "prometheus.yml").read_text())
    config["global"] = {"scrape_interval": "1s", "evaluation_interval": "1s"}
    config["scrape_configs"][0]["static_configs"] = [{"targets": targets}]
    config["alerting"]["alertmanagers"][0]["static_configs"] = [{"targets": [alertmanager]}]
    return config


def serve(monitors, *, positives=0, found_in_ten=9, negatives=0):
    found = np.arange(positives) % 10 < found_in_ten
    for monitor in monitors:
        monitor.update_many(np.zeros(negatives, bool), np.zeros(negatives, bool))
        monitor.update_many(np.ones(positives, bool), found)
        monitor.flush()


def assert_quiet_after(prometheus, *, outcomes):
    counted = 'sum by (model) (model:streameval_window_outcomes:sum{window="all"})'
    wait_for(lambda: prometheus.values(counted) == [outcomes, outcomes], timeout=120)
    seen = datetime.now(UTC)
    wait_for(lambda: prometheus.last_round_of_rules() > seen)
    # None is even pending, apart from the one that a slow scrape on a busy machine sets off.
    missed_scrape = 'ALERTS{alertname="StreamevalMonitorVanished", alertstate="pending"}'
    assert prometheus.query(f"ALERTS unless {missed_scrape}") == []


def notices(received, status):
    return {alert["labels"]["model"]: alert for alert in received if alert["status"] == status}


def test_a_webhook_hears_of_a_broken_replica_and_its_recovery_and_nothing_else(stack):
    serve(stack.busy + stack.quiet, negatives=500)
    assert_quiet_after(stack.prometheus, outcomes=1000)
    serve(stack.busy, positives=900)
    serve(stack.quiet, positives=100)
    assert_quiet_after(stack.prometheus, outcomes=2000)
    assert stack.received == []

    serve(stack.quiet, positives=100)
    serve(stack.busy, positives=900, found_in_ten=2)
    wait_for(lambda: len(notices(stack.received, "firing")) == 2, timeout=120)
    for model in MODELS:
        page = notices(stack.received, "firing")[model]
        assert page["annotations"]["summary"] == f"Recall of {model} has dropped"
        text = page["annotations"]["description"]
        assert re.search(r"It expects 90%\. (The fall began .*)?Recall in window all is", text)
    assert notices(stack.received, "resolved") == {}

    serve(stack.busy, positives=9000)
    wait_for(lambda: len(notices(stack.received, "resolved")) == 2, timeout=120)
    heard = {(alert["path"], alert["labels"]["alertname"]) for alert in stack.received}
    assert heard == {("/pager", "StreamevalRecallDrop")}
