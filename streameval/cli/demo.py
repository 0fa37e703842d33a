"""`streameval demo`: watch a model break on real data."""

import argparse
import shutil
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import chain
from typing import TextIO

from prometheus_client import CollectorRegistry

from streameval.cli import output
from streameval.cli.output import CommandError
from streameval.cli.serving import LOOPBACK, listen
from streameval.demo import live_view, plain_view, shuttle, story
from streameval.demo.playback import play, repeat_forever
from streameval.demo.service import DemoService

DEFAULT_PORT = 8000
ANY_PORT = 0


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = shuttle.CREDIT
    parser.add_argument(
        "--port",
        type=int,
        help=f"on 127.0.0.1; default: {DEFAULT_PORT}, or a free one if that is busy",
    )
    parser.add_argument(
        "--serve",
        action=argparse.BooleanOptionalAction,
        help="after the summary, keep the faulty traffic and the server going until Ctrl-C; "
        "default: on a terminal, unless there is --log",
    )
    parser.add_argument("--fast", action="store_true", help="run at full speed, with no pacing")
    parser.add_argument(
        "--log",
        metavar="FILE.csv",
        help="write the predictions, with made-up times, for `streameval replay`",
    )


def run(arguments: argparse.Namespace) -> int:
    registry = CollectorRegistry()
    with ExitStack() as stack:
        url = stack.enter_context(_serving(arguments.port, registry))
        log = stack.enter_context(_created(arguments.log)) if arguments.log else None
        metrics, status = f"{url}/metrics", f"{url}/status"
        print(f"Metrics are at {metrics}\nThe status page is at {status}", flush=True)
        print("Training the model...", flush=True)
        model, readings = shuttle.prepare()
        service = DemoService(model, registry)
        playback = play(service, readings, paced=not arguments.fast)
        is_live = live_view.is_supported()
        steps = live_view.show(playback, status) if is_live else plain_view.show(playback)
        width = min(shutil.get_terminal_size().columns, 80)
        print("", *story.summary(steps, width), sep="\n")
        print("", *story.diagnosis(service.monitor, width), sep="\n", flush=True)
        if log is not None:
            scores = chain.from_iterable(step.scores for step in steps)
            with output.writing(arguments.log), log:
                shuttle.write_log(log, readings, scores, service.monitor.settings.threshold)
            print(f"Wrote {arguments.log}, for `streameval replay`.")
        is_watched = sys.stdout.isatty() and log is None
        if is_watched if arguments.serve is None else arguments.serve:
            print(f"Still serving {metrics} and {status}")
            print("The faulty readings repeat. Ctrl-C stops.", flush=True)
            repeat_forever(service, readings[shuttle.FAULT_AT :])
    return 0


@contextmanager
def _serving(port: int | None, registry: CollectorRegistry) -> Iterator[str]:
    """Serve, and give the address. A port that the user named is never swapped."""
    try:
        server = listen(DEFAULT_PORT if port is None else port, LOOPBACK, registry, status=True)
    except CommandError:
        if port is not None:
            raise
        server = listen(ANY_PORT, LOOPBACK, registry, status=True)
    try:
        yield f"http://{LOOPBACK}:{server.server_port}"
    finally:
        server.shutdown()
        server.server_close()


def _created(path: str) -> TextIO:
    """Open the log before the run, so that a bad path fails at once."""
    with output.writing(path):
        return open(path, "w", newline="", encoding="utf-8")
