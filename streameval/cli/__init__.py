"""The `streameval` command.

Each subcommand is a module with `add_arguments(parser)` and `run(arguments) -> exit status`.
It raises `CommandError` or `ReplayError` for whatever the user can put right.
"""

import argparse
import os
import sys
from collections.abc import Sequence
from importlib import import_module, metadata

from streameval.cli.output import CommandError
from streameval.replay.errors import ReplayError

COMMANDS = {
    "demo": "watch a model break on real data",
    "replay": "run a prediction log through a monitor",
    "rules": "print Prometheus recording and alerting rules",
    "dashboard": "print a Grafana dashboard",
    "export": "serve /metrics and /status for every monitor in a store",
    "status": "show a stored monitor's figures, alarms and diagnosis",
    "history": "show a stored monitor's figures by day, week or month, and its incidents",
    "reset-alarm": "close a stored monitor's alarms, and learn their references again",
    "labels": "load a file of labels into a stored monitor",
    "ingest": "record events from a pipe or from Kafka in a stored monitor",
    "settings": "show a stored monitor's arguments and their changes; drop unused ones",
}


def main(argv: Sequence[str] | None = None) -> int:
    """Run one subcommand and return its exit status."""
    words = list(sys.argv[1:] if argv is None else argv)
    parser = argparse.ArgumentParser(prog="streameval", description="Watch classifiers.")
    parser.add_argument("--version", action="version", version=metadata.version("streameval"))
    subparsers = parser.add_subparsers(dest="command", required=True)
    for name, summary in COMMANDS.items():
        subparser = subparsers.add_parser(name, help=summary, description=summary)
        if words[:1] == [name]:  # the other commands' imports are not paid for
            command = import_module(f"streameval.cli.{name.replace('-', '_')}")
            command.add_arguments(subparser)
    arguments = parser.parse_args(words)
    try:
        return int(command.run(arguments))
    except (CommandError, ReplayError) as error:
        print(f"streameval {arguments.command}: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        # Or else Python complains again when it flushes standard output at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
