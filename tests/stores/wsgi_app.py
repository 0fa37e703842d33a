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


def application(environ, start_response):
    path, answer = environ["PATH_INFO"], {"process": os.getpid()}
    if path in ("/record", "/flush"):
        monitor.update(1, 1)
    if path == "/flush":
        monitor.flush(30)
        answer["tp"] = monitor.snapshot().tp
    if path == "/health":
        answer |= {name: sample(REGISTRY, name) for name in ("store_up", "buffered_events")}
    start_response("200 OK", [("Content-Type", "application/json")])
    return [json.dumps(answer).encode()]
