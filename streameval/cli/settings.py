"""`streameval settings`: a stored monitor's arguments, their changes, and what it maintains."""

import argparse
from collections.abc import Iterator
from contextlib import closing
from datetime import UTC, datetime

from streameval.backends.lookup import drop_name, stored_schema
from streameval.backends.shared import SharedBackend
from streameval.backends.terms import Terms
from streameval.cli import output, stored
from streameval.durations import format_instant
from streameval.reading.view import View
from streameval.replay.errors import explaining_refusals
from streameval.report.parts import shown
from streameval.stores.profiles import DEFINITION


def add_arguments(parser: argparse.ArgumentParser) -> None:
    stored.add_store_arguments(parser)
    parser.add_argument(
        "--drop",
        nargs="+",
        action="extend",
        metavar="ID",
        help="stop maintaining these settings; if a process still uses them, they restart empty",
    )
    parser.add_argument(
        "--drop-name",
        metavar="NAME",
        help="undo a mistyped slice name, and retire the slices that have a value for it",
    )


def run(arguments: argparse.Namespace) -> int:
    stored.settle_store(arguments)
    url, name = arguments.store, arguments.model
    with explaining_refusals():
        if arguments.drop_name:
            drop_name(url, name, arguments.drop_name)
        # Not `Monitor.open`, which would refuse settings that have grown past the limit.
        with closing(SharedBackend.for_export(url, name, stored_schema(url, name))) as backend:
            view = View(name, backend)
            if arguments.drop:
                view.drop_settings(arguments.drop)
            kept = view.stored_settings()
    lines = [f"{'id':8}  {'last announced':20}  settings"]
    for each in kept:
        announced = datetime.fromtimestamp(each.announced, UTC)
        lines.append(f"{each.id}  {announced:%Y-%m-%d %H:%M} UTC  {each.description}")
    lines += _service(backend.current()[1])
    output.show("\n".join(shown(line, 2000) for line in lines))
    return 0


def _service(terms: Terms) -> Iterator[str]:
    spelt, schema = terms.profile.spelt(terms.schema), terms.schema
    yield from ("", "The definition, which binds every process:")
    yield f"  classes=[{', '.join(schema.classes)}]"
    yield f"  by={list(schema.slice_names)}"
    yield from (f"  {name}={spelt.pop(name)}" for name in DEFINITION)
    yield from ("", "The service's other arguments, which the commands use:")
    yield from (f"  {name}={text}" for name, text in spelt.items())
    yield ""
    if terms.service is None:
        yield "No process of 0.3.0 or later has taken over, so these are inferred from the table."
    else:
        yield "Changes:"
        yield from (f"  {format_instant(time)}  {text}" for time, text in terms.service.changes)
