"""What the commands that act on a stored monitor share."""

import argparse
import os
from collections.abc import Iterator
from contextlib import closing, contextmanager

from streameval.backends.lookup import stored_schema, stored_schemas
from streameval.backends.shared import SharedBackend
from streameval.cli.output import CommandError
from streameval.reading.reader import Reader
from streameval.reading.view import SNAPSHOT_WAIT, View
from streameval.replay.errors import explaining_refusals

STORE_VARIABLE = "STREAMEVAL_STORE"
NOTIFY_VARIABLE = "STREAMEVAL_NOTIFY"


def add_store_arguments(parser: argparse.ArgumentParser, *, with_model: bool = True) -> None:
    add = parser.add_argument_group("the store").add_argument
    add(
        "--store",
        metavar="URL",
        help="sqlite:///PATH, redis://... or postgresql://...; "
        f"to keep a password out of `ps`, set {STORE_VARIABLE}",
    )
    if with_model:
        add("--model", metavar="NAME", help="the monitor's name")


def add_notify_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--notify",
        metavar="URL",
        action="append",
        help=f"tell this Apprise URL when an alarm opens or closes; may be repeated. To keep "
        f"secrets out of `ps`, set {NOTIFY_VARIABLE}, with spaces between the URLs",
    )


def notify_urls(arguments: argparse.Namespace) -> list[str]:
    return arguments.notify or os.environ.get(NOTIFY_VARIABLE, "").split()


def store_url(arguments: argparse.Namespace) -> str | None:
    return arguments.store or os.environ.get(STORE_VARIABLE)


def settle_store(arguments: argparse.Namespace) -> None:
    arguments.store = store_url(arguments)
    if not arguments.store or not arguments.model:
        raise CommandError(
            f"name the monitor with --model, and its store with --store or in {STORE_VARIABLE}."
        )


@contextmanager
def reading(arguments: argparse.Namespace) -> Iterator[Reader]:
    """Read the monitor as it is now. If the store has only one, it needs no --model."""
    with explaining_refusals():
        if arguments.model is None and (url := store_url(arguments)):
            names = sorted(stored_schemas(url))
            if len(names) != 1:
                others = ", ".join(map(repr, names)) or "none"
                raise CommandError(f"name the monitor with --model; the store has {others}")
            arguments.model = names[0]
        settle_store(arguments)
        url, name = arguments.store, arguments.model
        with closing(SharedBackend.for_export(url, name, stored_schema(url, name))) as backend:
            backend.wait_until_read()
            if unread := backend.unread_reason():
                raise CommandError(unread)
            yield View(name, backend).catch_up(SNAPSHOT_WAIT)
