"""`streameval status`: a stored monitor's figures, alarms and diagnosis."""

import argparse
from pathlib import Path

from streameval.cli import output, stored
from streameval.report import page, text
from streameval.report.live import report_of
from streameval.report.overview import Overview, window_named


def add_arguments(parser: argparse.ArgumentParser) -> None:
    stored.add_store_arguments(parser)
    parser.add_argument("--window", help="default: the first that has outcomes")
    parser.add_argument("--json", action="store_true", help="print JSON")
    parser.add_argument("--report", type=Path, metavar="OUT.html", help="write a report too")
    parser.add_argument(
        "--fail-on-alarm", action="store_true", help="exit with 1 while any alarm is open"
    )


def run(arguments: argparse.Namespace) -> int:
    with stored.reading(arguments) as reader:
        window = window_named(reader, arguments.window) if arguments.window else None
        overview = Overview.of(reader, window)
        if arguments.report:
            output.write_report(arguments.report, page.as_html(report_of(overview)))
        if arguments.json:
            output.show(text.as_json(overview.as_document()))
        else:
            output.show(text.as_text(report_of(overview, with_chart=False)))
        is_open = any(each.closed is None for _, each in reader.alarm_reader.episodes())
    return int(arguments.fail_on_alarm and is_open)
