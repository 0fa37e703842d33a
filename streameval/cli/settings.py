"""`streameval settings`: list or drop the settings that a store keeps up for a monitor."""

import argparse
from contextlib import closing
from datetime import UTC, datetime

from streameval.backends.lookup import stored_schema
from streameval.backends.shared import SharedBackend
from streameval.cli import logs
from streameval.cli.errors import CommandError
from streameval.errors import StoreError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    logs.add_store_arguments(parser)
    parser.add_argument(
        "--drop",
        nargs="+",
        action="extend",
        metavar="ID",
        help="stop keeping up these settings; if a process still uses them, they restart empty",
    )


def run(arguments: argparse.Namespace) -> int:
    logs.settle_store(arguments)
    url, name = arguments.store, arguments.model
    try:
        # Not `Monitor.open`, which would refuse settings that have grown past the limit.
        with closing(SharedBackend.for_export(url, name, stored_schema(url, name))) as backend:
            if arguments.drop:
                backend.drop_settings(arguments.drop)
            stored = backend.stored_settings()
    except (StoreError, ValueError, ModuleNotFoundError) as error:
        raise CommandError(str(error)) from None
    print(f"{'id':8}  {'last announced':20}  settings")
    for each in stored:
        announced = datetime.fromtimestamp(each.announced, UTC)
        print(f"{each.id}  {announced:%Y-%m-%d %H:%M} UTC  {each.description}")
    return 0
