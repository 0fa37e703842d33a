"""`streameval ingest --kafka`, against librdkafka's mock cluster on loopback."""

import json
import os
import signal
import sqlite3
import subprocess
import sys
from contextlib import ExitStack, closing

import pytest
from confluent_kafka import Producer

import streameval as se
from streameval.backends.offsets import Offset, advance
from streameval.ingest.kafka import KafkaSource
from tests.ingest.conftest import ingesting
from tests.prometheus import servers
from tests.support import free_port, running, wait_for

pytestmark = pytest.mark.server
QUICK = {"session.timeout.ms": "3000", "heartbeat.interval.ms": "200", "fetch.wait.max.ms": "50"}
HIT = {"y_true": 1, "y_pred": 1}


class Cluster:
    """It lasts as long as its producer. A topic has four partitions."""

    def __init__(self):
        # Nothing leaves before a flush, so that a consumer never sees part of one `send`.
        settings = {"test.mock.num.brokers": 1, "linger.ms": 60_000, "log_level": 3}
        self.producer = Producer(settings)
        (broker,) = self.producer.list_topics(timeout=30).brokers.values()
        self.address = f"{broker.host}:{broker.port}"

    def send(self, rows, topic="events", partitions=4):
        for number, row in enumerate(rows):
            value = json.dumps(row) if isinstance(row, dict) else row
            self.producer.produce(topic, value, partition=number % partitions)
        assert self.producer.flush(30) == 0

    def command(self, store, *flags):
        options = [f"--kafka-option={key}={value}" for key, value in QUICK.items()]
        source = ["--kafka", self.address, "--topic", "events", *options]
        return [sys.executable, "-m", "streameval", "ingest", *source, "--store", store, *flags]


@pytest.fixture
def cluster():
    return Cluster()


def predictions(monitor):
    return sum(monitor._view.read().state.whole.predictions())


def freeze(process, store):
    """Stop a process, but not while it has SQLite's write lock, which would stop the others too."""
    with closing(sqlite3.connect(store.removeprefix("sqlite:///"), timeout=60)) as connection:
        connection.execute("BEGIN IMMEDIATE")
        process.send_signal(signal.SIGSTOP)
        os.waitpid(process.pid, os.WUNTRACED)


def test_each_message_counts_once_through_kills_and_rebalances(cluster, store):
    """The join is too small to know a repeat. One consumer is killed, and one frozen mid-stream."""
    sent = 0

    def send():
        nonlocal sent
        cluster.send([{"id": sent + i, "y_pred": 1} for i in range(1_000)])
        sent += 1_000

    with (
        se.Monitor("m", max_pending=10, store=store, registry=None) as monitor,
        ExitStack() as stack,
    ):
        send()
        command = cluster.command(store, "--model", "m", "--port", "0")
        consumers = [stack.enter_context(running(command, stdout=subprocess.PIPE)) for _ in "123"]
        for each in consumers:  # by then it handles SIGTERM
            assert each.stdout.readline().startswith(b"serving")
        killed, frozen, last = consumers
        stack.callback(frozen.send_signal, signal.SIGCONT)
        wait_for(lambda: predictions(monitor) == sent, 120)
        send()
        killed.kill()
        send()
        freeze(frozen, store)
        send()
        wait_for(lambda: predictions(monitor) >= sent, 120)
        frozen.send_signal(signal.SIGCONT)
        send()
        wait_for(lambda: predictions(monitor) >= sent, 120)
        for process in (frozen, last):
            process.terminate()
            assert process.wait(60) == 0
        assert predictions(monitor) == sent


def test_the_store_has_the_say_on_where_a_partition_goes_on(cluster, store, caplog):
    cluster.send([HIT, None, "{oops", HIT], partitions=1)
    sources = []

    def work(destination, reader):
        sources.append(KafkaSource(cluster.address, QUICK, destination, reader))
        sources[0].run(["events"])

    def move(position):
        """As another consumer's write does, or a failover."""
        ((source, at),) = backend.offsets(10).items()
        backend.command(advance(source, Offset(at.writes + 1, position), [], 0))
        monitor.flush()

    def counts(n, position):
        found = [at.position for at in backend.offsets(10).values()]
        return (monitor.snapshot().n, found) == (n, [position])

    with ingesting(store, work), se.Monitor.open("m", store) as monitor:
        backend = monitor._view.backend
        wait_for(lambda: counts(2, 4), 60)
        assert backend.status().errors == {"invalid_event": 1}  # and a tombstone is none
        wait_for(lambda: "topic 'events', partition 0, offset 2: " in caplog.text)
        move(3)
        wait_for(lambda: counts(3, 4))
        move(6)
        cluster.send([HIT] * 5, partitions=1)
        wait_for(lambda: counts(6, 9))
        move(1_000)
        cluster.send([HIT], partitions=1)
        wait_for(lambda: counts(7, 10))
        assert "counted up to offset 1000, but holds 0 to 10" in caplog.text


def test_messages_reach_an_alert(cluster, store, tmp_path):
    port, ids = free_port(), range(600)
    # Each partition has hits and misses, or else the last to be read could close the alarm.
    cluster.send([{"id": i, "score": 0.9 if i // 4 % 2 else 0.1} for i in ids])
    cluster.send([{"id": i, "label": 1} for i in ids], topic="labels")
    (tmp_path / "rules.yml").write_text(se.alert_rules(interval="1s"))
    job = {
        "job_name": "ingest",
        "honor_labels": True,
        "static_configs": [{"targets": [f"127.0.0.1:{port}"]}],
    }
    config = {
        "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
        "rule_files": ["rules.yml"],
        "scrape_configs": [job],
    }
    flags = "--topic", "labels", "--model", "fraud", "--reference", "0.95", "--port", port
    with (
        running(cluster.command(store, *flags)),
        servers.prometheus(tmp_path, config) as prometheus,
    ):
        wait_for(lambda: prometheus.values('ALERTS{model="fraud", alertname=~".*Recall.*"}'), 120)
        wait_for(lambda: prometheus.values('streameval_recall{window="all"}') == [0.5])
