"""`streameval status`: a stored monitor's figures, alarms and diagnosis."""

import argparse
from contextlib import closing
from pathlib import Path

from streameval.backends.lookup import stored_schema, stored_schemas
from streameval.backends.shared import SharedBackend
from streameval.cli import output, stored
from streameval.cli.output import CommandError
from streameval.monitor import SNAPSHOT_WAIT
from streameval.reading.view import View
from streameval.report import page, text
from streameval.report.live import report_of
from streameval.report.overview import Overview


def add_arguments(parser: argparse.ArgumentParser) -> None:
    stored.add_store_arguments(parser)
    parser.add_argument("--window", help="default: the first that has outcomes")
    parser.add_argument("--json", action="store_true", help="print JSON")
    parser.add_argument("--report", type=Path, metavar="OUT.html", help="write a report too")


def run(arguments: argparse.Namespace) -> int:
    with stored.explaining_store_errors():
        url, name = _monitor_named(arguments)
        schema = stored_schema(url, name)
        with closing(SharedBackend.for_export(url, name, schema)) as backend:
            backend.wait_until_read()
            if unread := backend.unread_reason():
                raise CommandError(unread)
            reader = View(name, backend).catch_up(SNAPSHOT_WAIT)
            given = arguments.window
            window = given and reader.find_window(int(given) if given.isdecimal() else given)
            overview = Overview.of(reader, window or None)
            if arguments.report:
                output.write_report(arguments.report, page.as_html(report_of(overview)))
            if arguments.json:
                output.show(text.as_json(overview.as_document()))
            else:
                output.show(text.as_text(report_of(overview, with_chart=False)))
    return 0


def _monitor_named(arguments: argparse.Namespace) -> tuple[str, str]:
    """Whoever is paged may not know the names, so a store's only monitor needs none."""
    if arguments.model is None and (url := stored.store_url(arguments)):
        names = sorted(stored_schemas(url))
        if len(names) != 1:
            others = ", ".join(map(repr, names)) or "none"
            raise CommandError(f"name the monitor with --model; the store has {others}")
        arguments.model = names[0]
    stored.settle_store(arguments)
    return arguments.store, arguments.model
