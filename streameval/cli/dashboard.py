"""`streameval dashboard`: print a Grafana dashboard."""

import argparse
import sys

from streameval.cli.output import CommandError
from streameval.cli.rules import add_target_arguments
from streameval.prometheus.dashboard import grafana_dashboard


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--title", default="streameval", help="the dashboard's name")
    parser.add_argument("--model", metavar="NAME", help="the model that is selected at first")
    parser.add_argument("--window", metavar="LABEL", help="the window that is selected at first")
    add_target_arguments(parser)


def run(arguments: argparse.Namespace) -> int:
    try:
        dashboard = grafana_dashboard(
            title=arguments.title,
            model=arguments.model,
            window=arguments.window,
            group_by=arguments.group_by,
            replica_labels=arguments.replica_labels,
        )
    except ValueError as error:
        raise CommandError(str(error)) from error
    sys.stdout.write(dashboard)
    return 0
