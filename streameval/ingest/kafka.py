"""JSON messages from Kafka, each counted once.

The store has the say on where a partition goes on, and turns down a write that does not start
there (see `backends.offsets`). The group only shares the partitions out, and shows the lag.
"""

import hashlib
import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from confluent_kafka import Consumer, KafkaError, KafkaException, TopicPartition

from streameval.backends.offsets import Offset, advance
from streameval.errors import logger
from streameval.ingest.destination import StoredMonitor
from streameval.ingest.events import Encoded, EventReader
from streameval.replay.errors import ReplayError

MAX_MESSAGES = 65_536  # at a time
TICK = 0.2  # seconds
REQUEST_SECONDS = 2
DEFAULTS = {
    "client.id": "streameval",
    "auto.offset.reset": "earliest",
    "session.timeout.ms": "10000",  # for so long, a killed consumer keeps its partitions
    "fetch.queue.backoff.ms": "50",  # the default would leave a backlog unread for a second
    "queued.max.messages.kbytes": "16384",
}

Partition = tuple[str, int]


class KafkaSource:
    def __init__(
        self,
        brokers: str,
        options: Mapping[str, str],
        destination: StoredMonitor,
        reader: EventReader,
    ) -> None:
        self._destination, self._reader, self._log = destination, reader, destination.log
        # Two stores with a monitor of one name must each get every partition.
        group = f"streameval-{destination.monitor.name}-{destination.backend.store_id}"
        settings: dict[str, Any] = {**DEFAULTS, "bootstrap.servers": brokers, "group.id": group}
        settings |= {**options, "enable.auto.offset.store": False, "logger": logger}
        self._is_incremental = settings.get("group.protocol") == "consumer" or (
            "cooperative" in settings.get("partition.assignment.strategy", "")
        )
        self._next: dict[Partition, int] = {}  # where the next messages follow on from
        self._cluster = ""
        self._busy_partitions = 1  # each gets writes of its own, which should be full
        try:
            self._consumer = Consumer(settings | {"error_cb": self._report})
        except KafkaException as error:
            raise ReplayError(f"Kafka refuses a setting: {error.args[0].str()}") from None

    def run(self, topics: Sequence[str]) -> None:
        try:
            self._meet_cluster()
            self._consumer.subscribe(list(topics), on_assign=self._on_assign)
            while not self._destination.is_stopping:
                self._reader.follow_changes()
                size = self._destination.backend.max_ids * self._busy_partitions
                self._record(self._consumer.consume(min(size, MAX_MESSAGES), TICK))
            self._stored()
        except KafkaException as error:
            raise ReplayError(f"Kafka cannot be used: {error.args[0].str()}") from None
        finally:
            self._consumer.close()

    def _meet_cluster(self) -> None:
        while not self._destination.is_stopping:
            try:
                self._cluster = self._consumer.list_topics(timeout=REQUEST_SECONDS).cluster_id or ""
                return
            except KafkaException as error:
                self._consumer.poll(0)  # serves the callback, which has the cause
                self._report(error.args[0])

    def _source(self, partition: Partition) -> str:
        cluster = hashlib.blake2b(self._cluster.encode(), digest_size=4).hexdigest()
        return f"kafka/{cluster}/{partition[0]}/{partition[1]}"

    def _stored(self) -> dict[str, Offset]:
        """The store's offsets, once it has this process's last write. The group is told of them."""
        offsets = self._destination.offsets()
        for partition in self._next:
            if offset := offsets.get(self._source(partition)):
                with suppress(KafkaException):  # the partition has gone to another consumer
                    self._consumer.store_offsets(
                        offsets=[TopicPartition(*partition, offset.position)]
                    )
        return offsets

    def _on_assign(self, consumer: Consumer, partitions: list[TopicPartition]) -> None:
        offsets = self._destination.offsets()
        for each in partitions:
            partition = each.topic, each.partition
            if offset := offsets.get(self._source(partition)):
                each.offset = offset.position
                # Messages from before the rebalance may be in the batch that is being gathered.
                self._next[partition] = max(self._next.get(partition, 0), offset.position)
        (consumer.incremental_assign if self._is_incremental else consumer.assign)(partitions)

    def _record(self, batch: list[Any]) -> None:
        """Parse a batch, while the last is still being written, and then write it."""
        by_partition: dict[Partition, list[Any]] = defaultdict(list)
        for message in batch:
            if message.error() is None:
                by_partition[message.topic(), message.partition()].append(message)
            else:
                self._report(message.error())
        messages = [message for each in by_partition.values() for message in each]
        positions = np.array([message.offset() for message in messages], np.int64)
        sent_at = np.array([message.timestamp()[1] for message in messages], np.float64) / 1000
        sent_at = np.where(sent_at > 0, np.minimum(sent_at, time.time()), np.nan)
        tables = self._reader.json.read([message.value() for message in messages], 0)
        encoded, size = self._reader.encode(tables, sent_at), self._destination.backend.max_ids
        self._busy_partitions = max(len(by_partition), 1)
        bounds = pairwise(accumulate(map(len, by_partition.values()), initial=0))
        unwritten = {key: range(*each) for key, each in zip(by_partition, bounds, strict=True)}
        while True:  # a partition's write waits for the outcome of its last
            offsets = self._stored()
            for partition in self._next.keys() | unwritten.keys():
                stored, rows = offsets.get(self._source(partition)), unwritten.pop(partition, None)
                if not self._follows_on(partition, stored) or not rows:
                    continue
                if len(turns := np.flatnonzero(np.diff(positions[rows.start : rows.stop]) <= 0)):
                    # The reading began anew, after a rebalance or a reset.
                    self._seek(partition, int(positions[rows[turns[0] + 1]]))
                    rows = rows[: turns[0] + 1]
                self._write(partition, stored, positions, rows[:size], encoded)
                if rows[size:]:
                    unwritten[partition] = rows[size:]
            if not unwritten:
                break
        if messages:
            self._destination.backend.refresh()  # starts the last writes, without waiting for them

    def _follows_on(self, partition: Partition, stored: Offset | None) -> bool:
        """Whether the store has all that was read. If not, go back for what it lacks.

        That happens when another consumer's shorter write beats this one's, or in a failover.
        """
        if stored is None or stored.position >= self._next.get(partition, 0):
            return True
        self._seek(partition, stored.position)
        return False

    def _write(
        self,
        partition: Partition,
        stored: Offset | None,
        positions: Any,
        span: range,
        encoded: Encoded,
    ) -> None:
        start, stop = span.start, span.stop
        if stored and not self._was_reset(partition, stored.position, int(positions[start])):
            start += int(np.searchsorted(positions[start:stop], stored.position))
        if start == stop:  # another consumer has counted them all
            return
        first, last = np.searchsorted(encoded.rows, [start, stop])
        events = self._destination.marked(encoded.events[first:last])
        bad = {row: problem for row, problem in encoded.bad.items() if start <= row < stop}
        to = Offset(stored.writes + 1 if stored else 1, int(positions[stop - 1]) + 1)
        self._destination.backend.command(advance(self._source(partition), to, events, len(bad)))
        self._next[partition] = to.position
        self._reader.tally(events, bad, lambda row: f"{_name(partition)}, offset {positions[row]}")

    def _was_reset(self, partition: Partition, stored: int, found: int) -> bool:
        """Whether the stored offset is out of range, so that `auto.offset.reset` has applied."""
        if found == stored:
            return False
        low, high = self._watermarks(partition)
        if low <= stored <= high:
            return False
        cause = "messages were deleted unread" if stored < low else "it was made anew, or cut back"
        logger.warning(
            "%s was counted up to offset %d, but holds %d to %d: %s. Going on from %d",
            *(_name(partition), stored, low, high, cause, found),
        )
        return True

    def _watermarks(self, partition: Partition) -> tuple[int, int]:
        while True:
            try:
                asked = TopicPartition(*partition)
                if marks := self._consumer.get_watermark_offsets(asked, REQUEST_SECONDS):
                    return marks
            except KafkaException as error:
                if self._destination.is_stopping:
                    raise
                self._report(error.args[0])
                time.sleep(TICK)

    def _seek(self, partition: Partition, position: int) -> None:
        self._next[partition] = position
        try:
            self._consumer.seek(TopicPartition(*partition, position))
        except KafkaException as error:  # if it is not being read, its assignment will place it
            if error.args[0].code() not in (KafkaError._STATE, KafkaError._UNKNOWN_PARTITION):
                raise

    def _report(self, error: Any) -> None:
        if error.fatal():
            raise KafkaException(error)
        if error.code() != KafkaError._PARTITION_EOF:
            self._log.warn(error.code(), f"Kafka: {error.str()}")


def _name(partition: Partition) -> str:
    return f"topic {partition[0]!r}, partition {partition[1]}"
