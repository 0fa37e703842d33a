"""`streameval reset-alarm`: accept a lasting change in a stored monitor's figures."""

import argparse

from streameval.cli import output, stored
from streameval.monitor import Monitor
from streameval.replay.errors import explaining_refusals


def add_arguments(parser: argparse.ArgumentParser) -> None:
    stored.add_store_arguments(parser)
    parser.add_argument(
        "--reference",
        type=float,
        metavar="RECALL",
        help="restart the recall alarm from this figure, such as 0.9, instead of learning one",
    )


def run(arguments: argparse.Namespace) -> int:
    stored.settle_store(arguments)
    name, reference = arguments.model, arguments.reference
    with explaining_refusals(), Monitor.open(name, arguments.store) as monitor:
        if not monitor.settings.alarms:
            raise ValueError(f"monitor {name!r} has no alarm")
        monitor.reset_alarm(reference)
    what = "their references will be learnt again"
    if reference is not None:
        what = f"the recall alarm expects {reference:g}"
    output.show(f"The alarms of {name!r} are closed, and {what}.")
    return 0
