"""The rules on vmalert, and the dashboard's queries on VictoriaMetrics. `.ci/release` runs this."""

from contextlib import ExitStack
from types import SimpleNamespace

import numpy as np
import pytest
from prometheus_client import CollectorRegistry

import streameval as se
from tests.prometheus import grafana, servers
from tests.prometheus.test_paging import alertmanager_config
from tests.support import wait_for

REGIONS = ["eu", "us"]


@pytest.fixture
def stack(tmp_path):
    with ExitStack() as resources:
        enter, registry = resources.enter_context, CollectorRegistry()
        settings = {
            "windows": [2000],
            "alarm": se.RecallDrop(0.9, per_slice=True),
            "by": ["region"],
        }
        monitor = enter(se.Monitor("fraud", registry=registry, **settings))
        webhook, received = enter(servers.webhook())
        routing = alertmanager_config(webhook) | {"inhibit_rules": []}
        job = {"job_name": "api", "honor_labels": True, "scrape_interval": "1s"}
        job["static_configs"] = [{"targets": [enter(servers.exporter(registry))]}]
        (tmp_path / "rules.yml").write_text(se.alert_rules(labels={"team": "risk"}))
        alertmanager = enter(servers.alertmanager(tmp_path, routing))
        database = enter(
            servers.victoria_metrics(tmp_path, {"scrape_configs": [job]}, alertmanager)
        )
        found = np.arange(2000) // 2 % 10 < 9
        monitor.update_many(np.ones(2000, bool), found, by={"region": REGIONS * 1000})
        wait_for(lambda: database.values("model:streameval_recall:ratio"), 180)
        yield SimpleNamespace(monitor=monitor, database=database, received=received)


def test_an_outage_is_one_page_with_its_description(stack):
    stack.monitor.update_many([1] * 400, [0] * 400, by={"region": REGIONS * 200})
    wait_for(lambda: stack.received, 180)
    rounds = 'count_over_time(ALERTS{alertname="StreamevalRecallDrop"}[10m])'
    wait_for(lambda: sum(stack.database.values(rounds)) >= 3, 180)
    assert {each["labels"]["alertname"] for each in stack.received} == {"StreamevalRecallDrop"}
    description = stack.received[0]["annotations"]["description"]
    assert description.startswith("The recall alarm for class 1 is open. It expects 90%.")


def test_it_takes_every_query_of_the_dashboard(stack):
    panels = (each for panel in grafana.PANELS.values() for each in panel["targets"])
    queries = [grafana.interpolate(each["expr"], "fraud", window="last_2000") for each in panels]
    results = list(map(stack.database.query, queries))
    assert any(results)
