"""What the commands that act on a stored monitor share."""

import argparse
import os
from collections.abc import Iterator
from contextlib import contextmanager

from streameval.cli.output import CommandError
from streameval.errors import StoreError

STORE_VARIABLE = "STREAMEVAL_STORE"


def add_store_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("the stored monitor").add_argument
    add("--store", metavar="URL", help=f"sqlite:///PATH or redis://...; or set {STORE_VARIABLE}")
    add("--model", metavar="NAME", help="the monitor's name")


def store_url(arguments: argparse.Namespace) -> str | None:
    return arguments.store or os.environ.get(STORE_VARIABLE)


def settle_store(arguments: argparse.Namespace) -> None:
    arguments.store = store_url(arguments)
    if not arguments.store or not arguments.model:
        raise CommandError(
            f"name the monitor with --model, and its store with --store or in {STORE_VARIABLE}."
        )


@contextmanager
def explaining_store_errors() -> Iterator[None]:
    try:
        yield
    except (StoreError, ValueError, ModuleNotFoundError) as error:
        raise CommandError(str(error)) from None
