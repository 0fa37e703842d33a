"""What the commands that serve /metrics and /status share."""

import argparse
from wsgiref.simple_server import WSGIServer

from prometheus_client import CollectorRegistry

from streameval.cli.output import CommandError
from streameval.prometheus.collector import serve

LOOPBACK = "127.0.0.1"


def add_arguments(parser: argparse.ArgumentParser, port: int | None) -> None:
    add = parser.add_argument_group("serving /metrics and /status").add_argument
    add("--port", type=int, default=port, help=f"default: {port or 'serve nothing'}")
    add("--addr", default=LOOPBACK, help="default: %(default)s")
    add("--no-status", action="store_true", help="do not serve /status, which may show ids")


def listen(port: int, addr: str, registry: CollectorRegistry, *, status: bool) -> WSGIServer:
    try:
        return serve(port, addr, registry=registry, status=status)[0]
    except (OSError, ValueError) as error:
        cause = error.__context__ or error  # without the advice that is meant for a service
        raise CommandError(
            f"cannot listen on port {port} of {addr}: {cause}; --port 0 picks a free one"
        ) from None
