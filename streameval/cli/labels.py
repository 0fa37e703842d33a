"""`streameval labels`: load a file of labels into a stored monitor."""

import argparse
import json
from typing import NamedTuple

from streameval import codes
from streameval.alarms.diagnosis import Incident
from streameval.cli import logs, output, stored
from streameval.monitor import Monitor
from streameval.replay.errors import explaining_refusals
from streameval.replay.options import ReplayOptions, Role

# What the join did with a label, by the place of its count. Any other label waits.
_RESULTS = {
    "matched": codes.LABELS + codes.MATCHED,
    "repeats": codes.LABELS + codes.DUPLICATE,
    "corrections": codes.CORRECTED_LABELS,
    "skipped": codes.SKIPPED_LABELS,
}
_LABEL_COUNTS = {*range(codes.LABELS, codes.JOIN_COUNTS), *_RESULTS.values()}


class Loaded(NamedTuple):
    name: str
    columns: dict[Role, str]
    counts: dict[str, int]
    notes: list[str]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("labels", nargs="+", metavar="FILE", help=logs.FORMATS)
    stored.add_store_arguments(parser)
    stored.add_notify_argument(parser)
    parser.add_argument("--json", action="store_true", help="print JSON")
    logs.add_reading_arguments(parser, [Role.ID, Role.TRUTH, Role.LABEL_TIME])


def run(arguments: argparse.Namespace) -> int:
    logs.require_extra()
    from streameval.replay.monitors import as_stored
    from streameval.report.parts import shown

    stored.settle_store(arguments)
    urls = stored.notify_urls(arguments)
    with (
        explaining_refusals(),
        Monitor.open(arguments.model, arguments.store, notify=urls) as monitor,
    ):
        earlier = set(map(_identity, monitor.incidents()))
        options = as_stored(logs.options_from(arguments), monitor)
        name, columns, counts, notes = _load(monitor, options)
        opened = [each for each in monitor.incidents() if _identity(each) not in earlier]
    if arguments.json:
        alarms = [each.to_dict() for each in opened]
        document = {**counts, "columns": columns, "notes": notes, "alarms_opened": alarms}
        output.show(json.dumps(document, indent=2))
        return 0
    taken = ", ".join(f"{role} = {column}" for role, column in columns.items())
    results = ", ".join(f"{n:,} {result}" for result, n in counts.items() if result != "read")
    lines = [f"{name}: took {taken}", f"  {counts['read']:,} rows: {results}", *notes]
    if opened:
        lines.append(f"An alarm opened while these labels were loaded. {opened[-1].sentences()[0]}")
        lines.append("`streameval status` shows all that are open, and the diagnosis.")
    output.show("\n".join(shown(line, 500) for line in lines))
    return 0


def _identity(incident: Incident) -> str:
    return repr((incident.figure, incident.class_, incident.slice, incident.opened))


def _load(monitor: Monitor, options: ReplayOptions) -> Loaded:
    """Check every row, and then record the labels."""
    from streameval.replay.cells.classes import find_classes
    from streameval.replay.history import record_labels
    from streameval.replay.playback import join_counts
    from streameval.replay.reading import LogFile
    from streameval.replay.spool import Spool, query

    with Spool() as spool:
        file = LogFile(spool, options, labels_only=True)
        file.settle(classes := find_classes(file.class_columns, options, scored=False))
        file.notes += classes.notes
        # A file may be sorted by class, which the alarm would take for a fall. An id's rows keep
        # their order, for the sake of corrections.
        timed = Role.LABEL_TIME in file.columns
        time = f", if(isnan(label_time), {monitor.now()}, label_time) AS time" if timed else ""
        sql = f"SELECT id, y_true{time} FROM labels ORDER BY {'time, ' * timed}hash(id), row"
        before, sent = join_counts(monitor), 0
        for batch in query(sql, labels=file.labels()):
            record_labels(monitor, batch)
            sent += len(batch)
            example = batch[Role.ID][0].as_py()
    change = [new - old for new, old in zip(join_counts(monitor), before, strict=True)]
    results = {result: change[place] for result, place in _RESULTS.items()}
    counts = {
        "read": file.rows,
        "matched": results["matched"],
        "waited": max(0, sent - sum(results.values())),
        **results,
        "empty": file.rows - file.bad_rows.count - sent,
        "bad": file.bad_rows.count,
    }
    if 2 * counts["waited"] > sent:
        file.notes.append(
            f"Most labels match no prediction. Most likely column {file.columns[Role.ID]!r}, with "
            f"ids such as {example!r}, does not hold the ids that the service records (--id names "
            "another), or those predictions are older than label_timeout, or max_pending has "
            "pushed them out."
        )
    if sum(change[place] for place in _LABEL_COUNTS) != sent:
        file.notes.append(
            "Other processes recorded labels meanwhile, and the counts include those."
        )
    return Loaded(file.name, file.columns, counts, file.notes)
