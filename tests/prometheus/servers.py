"""A real Prometheus, a real Alertmanager and a webhook, each on loopback."""

import json
import threading
from contextlib import contextmanager
from datetime import datetime
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.error import HTTPError
from urllib.parse import urlencode

import yaml
from prometheus_client import start_http_server

from tests.support import free_port, http_get, require_program, running, wait_for


class Prometheus:
    def __init__(self, address):
        self.address = address

    def api(self, path, **parameters):
        try:
            body = http_get(f"http://{self.address}/api/v1/{path}?{urlencode(parameters)}")
        except HTTPError as error:
            raise AssertionError(f"{error.read().decode()}\n{parameters}") from None
        return json.loads(body)["data"]

    def query(self, query, **parameters):
        """Each series of the result, as its labels and its value."""
        result = self.api("query", query=query, **parameters)["result"]
        return [(series["metric"], float(series["value"][1])) for series in result]

    def values(self, query):
        return [value for _, value in self.query(query)]

    def last_round_of_rules(self):
        """When the earliest of the groups' latest finished evaluations began."""
        groups = self.api("rules")["groups"]
        return min(datetime.fromisoformat(group["lastEvaluation"]) for group in groups)


@contextmanager
def prometheus(directory, config):
    """A server whose files, rules and data included, are in `directory`."""
    (directory / "prometheus.yml").write_text(yaml.safe_dump(config))
    flags = [
        f"--config.file={directory / 'prometheus.yml'}",
        f"--storage.tsdb.path={directory / 'data'}",
        "--storage.tsdb.retention.time=100y",  # the fake clock is in the past
    ]
    with _server([require_program("prometheus"), *flags]) as address:
        yield Prometheus(address)


@contextmanager
def victoria_metrics(directory, config, alertmanager):
    """The database, which scrapes, and vmalert, which evaluates `rules.yml` in `directory`."""
    (directory / "scrape.yml").write_text(yaml.safe_dump(config))
    database, ruler = (f"127.0.0.1:{free_port()}" for _ in range(2))
    storing = [f"-storageDataPath={directory / 'data'}", f"-httpListenAddr={database}"]
    storing += [f"-promscrape.config={directory / 'scrape.yml'}", "-search.latencyOffset=1ms"]
    ruling = [f"-rule={directory / 'rules.yml'}", f"-httpListenAddr={ruler}", "-rule.evalDelay=1s"]
    ruling += [f"-{each}.url=http://{database}" for each in ("datasource", "remoteWrite")]
    ruling += [f"-notifier.url=http://{alertmanager}", "-remoteWrite.flushInterval=100ms"]
    with running([require_program("victoria-metrics"), "-loggerLevel=WARN", *storing]):
        wait_for(lambda: http_get(f"http://{database}/health"))
        with running([require_program("vmalert"), "-loggerLevel=WARN", *ruling]):
            yield Prometheus(database)


@contextmanager
def alertmanager(directory, config):
    (directory / "alertmanager.yml").write_text(yaml.safe_dump(config))
    flags = [
        f"--config.file={directory / 'alertmanager.yml'}",
        f"--storage.path={directory / 'alertmanager'}",
        "--cluster.listen-address=",
    ]
    with _server([require_program("prometheus-alertmanager", "alertmanager"), *flags]) as address:
        yield address


@contextmanager
def _server(command):
    address = f"127.0.0.1:{free_port()}"
    with running([*command, f"--web.listen-address={address}", "--log.level=warn"]):
        wait_for(lambda: http_get(f"http://{address}/-/ready"), timeout=120)
        yield address


@contextmanager
def exporter(registry):
    server, _ = start_http_server(0, addr="127.0.0.1", registry=registry)
    with _serving(server) as address:
        yield address


@contextmanager
def webhook():
    """Gives its address, and a list that gains each alert it is sent, with the `path` used."""
    received = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            notice = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            received.extend({**alert, "path": self.path} for alert in notice["alerts"])
            self.send_response(200)
            self.end_headers()

    server = HTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    with _serving(server) as address:
        yield address, received


@contextmanager
def _serving(server):
    try:
        yield f"127.0.0.1:{server.server_port}"
    finally:
        server.shutdown()
        server.server_close()
