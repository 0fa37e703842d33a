"""A service for uWSGI and gunicorn to run. Each path does one thing to its monitor."""

import os

if os.environ.get("PATCH_FIRST"):
    from gevent import monkey

    monkey.patch_all()

import json

from prometheus_client import REGISTRY

import streameval as se
from tests.support import sample

WARM_UP = 7

monitor = se.Monitor("model", store=os.environ.get("STREAMEVAL_STORE"))
for _ in range(WARM_UP):  # before the fork, so they are the parent's to send
    monitor.update(0, 0)

changes = []
if os.environ.get("WITH_FEEDBACK"):
    reviewed = se.Monitor(
        "reviewed",
        store=os.environ["STREAMEVAL_STORE"],
        feedback="sampled",
        alarm=se.RecallDrop(0.9),
        on_alarm=changes.append,
    )


def application(environ, start_response):
    path, answer = environ["PATH_INFO"], {"process": os.getpid()}
    if path in ("/record", "/flush"):
        monitor.update(1, 1)
    if path == "/flush":
        monitor.flush(30)
        answer["tp"] = monitor.snapshot().tp
    if path == "/miss":
        reviewed.update_many([1] * 100, [0] * 90 + [1] * 10)
        answer["changes"] = [change.open for change in changes]
    if path == "/health":
        answer |= {name: sample(REGISTRY, name) for name in ("store_up", "buffered_events")}
    start_response("200 OK", [("Content-Type", "application/json")])
    return [json.dumps(answer).encode()]
