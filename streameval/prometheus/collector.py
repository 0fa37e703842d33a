"""The one collector that each registry gets, whatever the number of monitors."""

import errno
import threading
import time
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING

import prometheus_client
from prometheus_client import REGISTRY, CollectorRegistry
from prometheus_client.metrics_core import Metric as Family
from prometheus_client.registry import Collector
from prometheus_client.samples import Sample

from streameval.errors import Reason, logger
from streameval.prometheus.handler import ImpatientHandler
from streameval.prometheus.names import METRICS
from streameval.reading.reader import Reader
from streameval.reading.view import View

if TYPE_CHECKING:
    from wsgiref.simple_server import WSGIServer

SCRAPE_WAIT = 1.5  # seconds that a scrape waits for stores, before it serves what it last read


class MonitorCollector(Collector):
    def __init__(self, views: Callable[[], Iterable[View]]) -> None:
        self._views = views

    def describe(self) -> Iterable[Family]:
        return _families().values()

    def collect(self) -> Iterable[Family]:
        families, views, changed = _families(), list(self._views()), []
        seconds_left = _refresh(views, SCRAPE_WAIT)
        for view in views:
            reader = None
            with _shielded(view):
                reader = view.reader.pinned()
                if reader.judge():  # the change must first come back from the store
                    changed.append(view)
                    continue
            _add_samples(families, view, reader)
        _refresh(changed, seconds_left)
        for view in changed:
            _add_samples(families, view, None)
        return [family for family in families.values() if family.samples]


def _add_samples(families: dict[str, Family], view: View, reader: Reader | None) -> None:
    from streameval.prometheus.samples import count_samples, health_samples

    for samples in (count_samples, health_samples):
        with _shielded(view):
            for family, name, labels, value in samples(reader or view.reader):
                families[family].samples.append(Sample(name, labels, float(value)))


def _refresh(views: list[View], seconds: float) -> float:
    """Ask every store for news, and only then wait for them. Returns the seconds left."""
    deadline, waits = time.monotonic() + seconds, []
    for view in views:
        with _shielded(view):
            waits.append(view.refresh())
    for wait in waits:
        wait(deadline - time.monotonic())
    return deadline - time.monotonic()


@contextmanager
def _shielded(view: View) -> Iterator[None]:
    """Keeps one monitor's fault from failing the scrape of everything else in the registry."""
    try:
        yield
    except Exception as error:
        view.report_fault(Reason.SCRAPE_FAULT, "could not be read for a scrape", error)


def _families() -> dict[str, Family]:
    families = {}
    for metric in METRICS:
        helps = {metric.name: metric.help}
        if metric.per_slice:
            helps[metric.slice_name] = f"For one slice: {metric.help}"
        for name, text in helps.items():
            families[name] = Family(name.removesuffix("_total"), text, metric.type)
    return families


_lock = threading.RLock()
_exported: weakref.WeakKeyDictionary[CollectorRegistry, dict[str, View]]
_exported = weakref.WeakKeyDictionary()


def register(view: View, registry: CollectorRegistry) -> None:
    with _lock:
        if registry not in _exported:
            views: dict[str, View] = {}
            registry.register(MonitorCollector(lambda: list(views.values())))
            _exported[registry] = views
        if _exported[registry].get(view.name, view) is not view:
            logger.warning("monitor %r replaces an earlier one of that name", view.name)
        _exported[registry][view.name] = view


def unregister(view: View) -> None:
    with _lock:
        for views in list(_exported.values()):
            if views.get(view.name) is view:
                del views[view.name]


_servers: "dict[tuple[int, str], tuple[CollectorRegistry, WSGIServer, threading.Thread]]" = {}


def serve(
    port: int,
    addr: str = "127.0.0.1",
    *,
    registry: CollectorRegistry = REGISTRY,
    status: bool = False,
) -> "tuple[WSGIServer, threading.Thread]":
    """Serve /metrics from a background thread, and return prometheus-client's server and thread.

    Only this host can reach it, unless `addr` says otherwise. Port 0 picks a free one, which is
    then the server's `server_port`. Called again with the same arguments, as when a notebook's cell
    is run twice, it gives the server that is running. With `status`, it also serves each monitor's
    report at /status.
    """
    if not isinstance(port, int) or not 0 <= port <= 65535:
        raise ValueError(f"serve takes a port number, and serves every monitor; got {port!r}")
    running = _servers.get((port, addr))
    if running is not None and running[0] is registry and running[2].is_alive():
        server, thread = running[1:]
    else:
        server, thread = _start_server(port, addr, registry)
        _servers[server.server_port, addr] = registry, server, thread
    if status:
        add_status_page(server, lambda: list(_exported.get(registry, {}).values()))
    return server, thread


def add_status_page(
    server: "WSGIServer",
    views: Callable[[], Iterable[View]],
    troubles: Callable[[], Mapping[str | None, str]] = dict,
) -> None:
    """Serve /status too. `troubles` says why a monitor, or with None the store, is unreadable."""
    from streameval.report.web import StatusApp

    app = server.get_app()
    if app is not None and not isinstance(app, StatusApp):
        server.set_app(StatusApp(views, app, troubles=troubles))


def _start_server(
    port: int, addr: str, registry: CollectorRegistry
) -> "tuple[WSGIServer, threading.Thread]":
    try:
        server, thread = prometheus_client.start_http_server(port, addr, registry)
    except OSError as error:
        hint = ""
        if error.errno == errno.EADDRINUSE:
            hint = "; with several workers, serve /metrics from the app or `streameval export`"
        message = f"cannot listen on {addr}:{port}: {error.strerror}{hint}"
        raise OSError(error.errno, message) from None
    server.RequestHandlerClass = ImpatientHandler
    return server, thread
