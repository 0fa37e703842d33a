import numpy as np
import pytest
from prometheus_client import generate_latest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import recall_score

import streameval as se
from streameval.prometheus import names
from tests.prometheus import servers
from tests.prometheus.promtool import promtool
from tests.support import wait_for


def test_prometheus_reads_the_recall_of_a_wrapped_predictor(registry, tmp_path):
    random = np.random.default_rng(0)
    features = random.normal(size=(1000, 2))
    truth = (features[:, 0] + random.normal(size=1000) > 1).astype(int)
    monitor = se.Monitor("fraud", windows=[200], registry=registry)
    model = monitor.wrap(LogisticRegression().fit(features, truth))
    predicted = model.predict(features, prediction_ids=range(1000))
    monitor.record_labels(range(1000), truth)

    with servers.exporter(registry) as target:
        job = {
            "job_name": "api",
            "scrape_interval": "1s",
            "static_configs": [{"targets": [target]}],
        }
        with servers.prometheus(tmp_path, {"scrape_configs": [job]}) as prometheus:
            query = 'streameval_recall{model="fraud", window="all"}'
            read = wait_for(lambda: prometheus.values(query), timeout=120)

    assert 0 < read[0] < 1
    assert read == [pytest.approx(recall_score(truth, predicted))]


def test_promtool_finds_no_fault_in_a_monitor_that_uses_every_feature(registry, tmp_path):
    settings = {"windows": [100, "15m"], "by": ("region",), "registry": registry}
    kinds = se.RecallDrop, se.PrecisionDrop, se.PositiveRateDrop
    alarms = [kind(reference=0.9, per_slice=True) for kind in kinds]
    store = f"sqlite:///{tmp_path}/store.sqlite"
    timed = settings | {"windows": ["15m"]}
    with (
        se.Monitor('a "b"\\\n', costs=se.Costs(fn=5), alarm=alarms, store=store, **settings) as two,
        se.Monitor("species", classes=("cat", "dog", "ox"), **settings) as three,
        se.Monitor("reported", feedback="reported", **timed) as reported,
        se.Monitor("reviewed", review=0.5, registry=registry) as reviewed,
        se.Monitor("shadowed", shadow="v2", registry=registry) as shadowed,
    ):
        two.record_predictions(range(3), score=[0.9, 0.2, 0.7], by={"region": ["eu", "é\n", '"']})
        two.record_labels(range(3), [1, 1, 0])
        two.slice(region="eu").update_many([1] * 200, [1] * 200, amount=5)
        two.slice(region="é\n").update_many([1] * 50 + [0] * 50, [0] * 50 + [1] * 50)
        two.slice(region="eu").update_many([1] * 50, [1] * 50)
        two.flush()
        three.slice(region="eu").update("cat", "dog")
        reported.slice(region="eu").record_prediction(1, 1)
        reviewed.record_prediction(1, score=0.1)
        shadowed.update_many([1, 1, 0] * 50, [1, 0, 0] * 50, shadow=[1, 1, 0] * 50)
        exposition = generate_latest(registry).decode()

    assert promtool("check", "metrics", stdin=exposition) == ""
    exported = {line.partition("{")[0] for line in exposition.splitlines()}
    for metric in names.METRICS:
        assert metric.name + ("_bucket" if metric.type == "histogram" else "") in exported
        assert (metric.slice_name in exported) == metric.per_slice
