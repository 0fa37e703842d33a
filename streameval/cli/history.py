"""`streameval history`: a stored monitor's past figures and incidents."""

import argparse
from collections.abc import Mapping, Sequence
from datetime import date
from math import isnan

from streameval.alarms.diagnosis import Incident
from streameval.cli import output, stored
from streameval.metrics.printout import number
from streameval.metrics.snapshot import Snapshot
from streameval.monitor import SNAPSHOT_WAIT
from streameval.reading.calendar import STARTS
from streameval.report import text
from streameval.report.parts import Lines, Table, instant, shown


def add_arguments(parser: argparse.ArgumentParser) -> None:
    stored.add_store_arguments(parser)
    parser.add_argument("--every", choices=list(STARTS), default="day", help="default: day")
    parser.add_argument("--json", action="store_true", help="print JSON")


def run(arguments: argparse.Namespace) -> int:
    with stored.reading(arguments, SNAPSHOT_WAIT) as reader:
        periods, incidents = reader.calendar(arguments.every), reader.alarm_reader.incidents()
    if arguments.json:
        history = {start.isoformat(): each.to_dict() for start, each in periods.items()}
        document = {"model": reader.name, "every": arguments.every, "history": history}
        output.show(text.as_json(document | {"incidents": incidents}))
        return 0
    notes = dict.fromkeys(shown(note, 500) for each in periods.values() for note in each.notes)
    parts = [
        _periods(periods, arguments.every) if periods else "No prediction has been made yet.",
        Lines("Notes", list(notes)) if notes else None,
        _incidents(incidents) if incidents else "No alarm has opened.",
    ]
    output.show(text.paragraphs(parts))
    return 0


def _periods(periods: Mapping[date, Snapshot], every: str) -> Table:
    names = ["recall", "precision", "accuracy", "cost"]
    names = [name for name in names if not all(isnan(getattr(s, name)) for s in periods.values())]
    rows = [
        [start.isoformat(), f"{each.n:,}", *(number(getattr(each, name), 3) for name in names)]
        for start, each in periods.items()
    ]
    return Table(f"The predictions of each {every}, in UTC", [every, "outcomes", *names], rows)


def _incidents(incidents: Sequence[Incident]) -> Table:
    rows = [
        [
            each.figure.replace("_", " "),
            shown(str(each.class_)),
            shown(", ".join(f"{name}={value}" for name, value in each.slice.items())),
            instant(each.since),
            instant(each.opened),
            "still open" if each.closed is None else instant(each.closed),
            shown(each.diagnosis.causes[0].name)
            if each.diagnosis and each.diagnosis.causes
            else "",
            number(each.before, 3),
            number(each.after, 3),
        ]
        for each in incidents
    ]
    header = ["figure", "class", "slice", "since", "opened", "closed", "cause", "before", "after"]
    return Table("Incidents, newest first", header, rows, text_columns=7)
