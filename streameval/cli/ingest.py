"""`streameval ingest`: record events from a pipe or from Kafka in a stored monitor."""

import argparse
import signal
import sys
from contextlib import ExitStack
from importlib.util import find_spec
from typing import TYPE_CHECKING

from streameval.cli import logs, output, replay, serving, stored
from streameval.cli.output import CommandError
from streameval.replay.errors import explaining_refusals
from streameval.replay.options import Role

if TYPE_CHECKING:
    from streameval.ingest.destination import StoredMonitor


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("input", nargs="?", metavar="INPUT", help="JSON Lines or CSV: - for stdin, or a path")
    stored.add_store_arguments(parser)
    stored.add_notify_argument(parser)
    serving.add_arguments(parser, port=None)

    add = parser.add_argument_group("Kafka, in place of INPUT").add_argument
    add("--kafka", metavar="BROKERS", help="HOST:PORT, with commas between several")
    add("--topic", action="append", default=[], help="a topic of JSON messages; repeatable")
    add(
        "--kafka-option",
        type=_option,
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help="a setting of librdkafka; repeatable",
    )
    replay.add_monitor_arguments(parser, "the monitor, if the store lacks it")
    add = logs.add_reading_arguments(parser, list(Role)).add_argument
    add("--label-id", metavar="COLUMN", help="the column of ids in rows of labels, if it differs")


def run(arguments: argparse.Namespace) -> int:
    _check_flags(arguments)
    from streameval.ingest.destination import StoredMonitor

    destination = StoredMonitor(logs.options_from(arguments), stored.notify_urls(arguments))
    with ExitStack() as stack:
        for number in (signal.SIGTERM, signal.SIGINT):
            stack.callback(signal.signal, number, signal.signal(number, destination.stop))
        with explaining_refusals():
            _ingest(arguments, destination)
    return 0


def _ingest(arguments: argparse.Namespace, destination: "StoredMonitor") -> None:
    import pyarrow

    from streameval.ingest.events import EventReader
    from streameval.replay.monitors import require_shadow

    pyarrow.enable_signal_handlers(False)  # they would abandon the rows that are being read
    destination.open()
    require_shadow(destination.options, destination.monitor)
    origin = "which the flags have made" if destination.was_made else "with its stored settings"
    print(f"recording in the monitor {arguments.model!r}, {origin}", file=sys.stderr, flush=True)
    reader = EventReader(destination)
    try:
        if arguments.port is not None:
            addr, status = arguments.addr, not arguments.no_status
            server = serving.listen(arguments.port, addr, destination.registry, status=status)
            print(f"serving http://{addr}:{server.server_port}/metrics", flush=True)
        if arguments.kafka:
            from streameval.ingest.kafka import KafkaSource

            options = dict(arguments.kafka_option)
            KafkaSource(arguments.kafka, options, destination, reader).run(arguments.topic)
        else:
            from streameval.ingest.pipe import ingest_pipe

            ingest_pipe(arguments.input, destination, reader)
    finally:
        destination.flush()
        destination.monitor.close()
    output.show(f"{reader.recorded:,} predictions and labels recorded, {reader.bad:,} bad rows")


def _check_flags(arguments: argparse.Namespace) -> None:
    if (arguments.input is None) == (arguments.kafka is None):
        raise CommandError("name one source: - for standard input, a path, or --kafka BROKERS.")
    if bool(arguments.kafka) != bool(arguments.topic):
        raise CommandError("--kafka and --topic need each other.")
    stored.settle_store(arguments)
    replay.check_costs(arguments)
    if arguments.kafka and not find_spec("confluent_kafka"):
        raise CommandError('Kafka needs its extra. In the clone, run: pip install ".[kafka]"')
    logs.require_extra()


def _option(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not (key and equals):
        raise argparse.ArgumentTypeError("expected KEY=VALUE")  # it may be a secret
    return key, value
