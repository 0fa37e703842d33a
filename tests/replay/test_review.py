"""A log that is loaded into a monitor with `review`."""

import time

import pandas as pd

import streameval as se
from tests.replay.logs import csv

STORE = "sqlite:///state.db"


def test_history_keeps_all_its_labels_in_a_monitor_that_draws(replay):
    se.Monitor("fraud", review=0.01, store=STORE, registry=None).close()
    now = int(time.time())
    log = pd.DataFrame({"id": range(200), "time": now - 60, "y_pred": [0, 1] * 100})
    labels = pd.DataFrame({"id": range(200), "y_true": 1, "at": now})
    flags = "--label-time", "at", "--store", STORE, "--model", "fraud"
    replay.json(csv(log), *flags, labels=csv(labels))
    with se.Monitor.open("fraud", STORE) as monitor:
        assert (monitor.snapshot().observed.n, monitor.settings.review) == (200, se.Review(0.01))
