"""`streameval export`: /metrics and /status for every monitor in a store."""

import argparse
import time

from prometheus_client import CollectorRegistry

from streameval.cli.output import CommandError
from streameval.cli.stored import STORE_VARIABLE, add_notify_argument, notify_urls, store_url
from streameval.errors import StoreError, logger
from streameval.notify import Notifier, destinations_of
from streameval.prometheus.collector import MonitorCollector, add_status_page, serve
from streameval.prometheus.exporter import StoreViews
from streameval.stores.store import Refused

DISCOVERY_INTERVAL = 1.0


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--store",
        metavar="URL",
        help="sqlite:///PATH, redis://... or postgresql://...; "
        f"to keep a password out of `ps`, set {STORE_VARIABLE}",
    )
    parser.add_argument("--port", type=int, default=8000, help="default: %(default)s")
    parser.add_argument("--addr", default="127.0.0.1", help="default: %(default)s")
    parser.add_argument(
        "--no-status", action="store_true", help="do not serve /status, which may show ids"
    )
    add_notify_argument(parser)


def run(arguments: argparse.Namespace) -> int:
    url = store_url(arguments)
    if not url:
        raise CommandError(f"name the store with --store URL, or in {STORE_VARIABLE}")
    try:
        store, urls = StoreViews(url), notify_urls(arguments)
        destinations_of(urls, "")  # refuses a malformed one now
    except (ValueError, ModuleNotFoundError) as error:
        raise CommandError(str(error)) from None
    problem = _discover(store, None, at_start=True)
    registry = CollectorRegistry()
    registry.register(MonitorCollector(store.views))
    try:
        server, _ = serve(arguments.port, arguments.addr, registry=registry)
    except (OSError, ValueError) as error:
        cause = error.__context__ or error
        raise CommandError(f"cannot listen on {arguments.addr}:{arguments.port}: {cause}") from None
    if not arguments.no_status:
        add_status_page(server, store.views, store.troubles)
    print(f"serving http://{arguments.addr}:{server.server_port}/metrics", flush=True)
    notifiers: dict[str, Notifier] = {}
    while True:
        for view in store.views():
            if urls and view.name not in notifiers:
                notifiers[view.name] = Notifier(view, destinations_of(urls, view.name))
        time.sleep(DISCOVERY_INTERVAL)
        problem = _discover(store, problem)


def _discover(store: StoreViews, last: str | None, *, at_start: bool = False) -> str | None:
    """Returns what went wrong, if anything. Each new problem is logged once."""
    try:
        store.discover()
    except (StoreError, ValueError) as error:
        if at_start and isinstance(error, Refused | ValueError):
            raise CommandError(str(error)) from None
        if str(error) != last:
            logger.warning("%s; trying again every second", error)
        return str(error)
    return None
