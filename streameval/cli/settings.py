"""`streameval settings`: list or drop the settings that a store keeps up for a monitor."""

import argparse
from contextlib import closing
from datetime import UTC, datetime

from streameval.backends.lookup import stored_schema
from streameval.backends.shared import SharedBackend
from streameval.cli import stored


def add_arguments(parser: argparse.ArgumentParser) -> None:
    stored.add_store_arguments(parser)
    parser.add_argument(
        "--drop",
        nargs="+",
        action="extend",
        metavar="ID",
        help="stop keeping up these settings; if a process still uses them, they restart empty",
    )


def run(arguments: argparse.Namespace) -> int:
    stored.settle_store(arguments)
    url, name = arguments.store, arguments.model
    with (
        stored.explaining_store_errors(),
        # Not `Monitor.open`, which would refuse settings that have grown past the limit.
        closing(SharedBackend.for_export(url, name, stored_schema(url, name))) as backend,
    ):
        if arguments.drop:
            backend.drop_settings(arguments.drop)
        kept = backend.stored_settings()
    print(f"{'id':8}  {'last announced':20}  settings")
    for each in kept:
        announced = datetime.fromtimestamp(each.announced, UTC)
        print(f"{each.id}  {announced:%Y-%m-%d %H:%M} UTC  {each.description}")
    return 0
