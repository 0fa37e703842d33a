"""`streameval history`: a stored monitor's past figures and incidents."""

import argparse

from streameval.cli import output, stored
from streameval.reading.calendar import STARTS
from streameval.report import history, tables, text
from streameval.report.live import incident_row


def add_arguments(parser: argparse.ArgumentParser) -> None:
    stored.add_store_arguments(parser)
    parser.add_argument("--every", choices=list(STARTS), default="day", help="default: day")
    parser.add_argument("--json", action="store_true", help="print JSON")


def run(arguments: argparse.Namespace) -> int:
    with stored.reading(arguments) as reader:
        periods, incidents = reader.calendar(arguments.every), reader.alarm_reader.incidents()
    if arguments.json:
        by_start = {start.isoformat(): each.to_dict() for start, each in periods.items()}
        document = {"model": reader.name, "every": arguments.every, "history": by_start}
        output.show(text.as_json(document | {"incidents": incidents}))
        return 0
    past = history.table(periods, arguments.every, reader.task.positive is not None)
    alarms = tables.incidents([incident_row(each, reader.task) for each in incidents])
    parts = [
        past._replace(fold=None) if past else "No prediction has been made yet.",
        alarms._replace(fold=None) if alarms else "No alarm has opened.",
    ]
    output.show(text.paragraphs(parts))
    return 0
