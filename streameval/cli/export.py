"""`streameval export`: /metrics and /status for every monitor in a store."""

import argparse
import time

from prometheus_client import CollectorRegistry

from streameval.cli import serving, stored
from streameval.cli.output import CommandError
from streameval.errors import StoreError, logger
from streameval.notify import Notifier, destinations_of
from streameval.prometheus.collector import MonitorCollector, add_status_page
from streameval.prometheus.exporter import StoreViews
from streameval.replay.errors import explaining_refusals
from streameval.stores.store import Refused

DISCOVERY_INTERVAL = 1.0


def add_arguments(parser: argparse.ArgumentParser) -> None:
    stored.add_store_arguments(parser, with_model=False)
    serving.add_arguments(parser, port=8000)
    stored.add_notify_argument(parser)


def run(arguments: argparse.Namespace) -> int:
    if not (url := stored.store_url(arguments)):
        raise CommandError(f"name the store with --store URL, or in {stored.STORE_VARIABLE}")
    with explaining_refusals():
        store, urls = StoreViews(url), stored.notify_urls(arguments)
        destinations_of(urls, "")  # refuses a malformed one now
    problem = _discover(store, None, at_start=True)
    registry = CollectorRegistry()
    registry.register(MonitorCollector(store.views))
    server = serving.listen(arguments.port, arguments.addr, registry, status=False)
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
