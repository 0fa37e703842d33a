"""This process's copy of a shared state, kept by folding the store's log."""

import struct
import zlib
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from streameval.backends.announced import DROP_SETTINGS, Announced, Usage
from streameval.backends.member import Member
from streameval.backends.offsets import Offset
from streameval.backends.presence import Presence
from streameval.counts import commands
from streameval.counts.state import MonitorState
from streameval.errors import logger
from streameval.event import Event
from streameval.runtime.clock import Clock
from streameval.runtime.lock import Lock
from streameval.stores.checkpoints import decode_checkpoint, encode_checkpoint
from streameval.stores.format import decode_entry
from streameval.stores.profiles import Profile
from streameval.stores.schema import Schema
from streameval.stores.service import Service
from streameval.stores.store import Refused

MIN_LOG_BYTES = 256 << 10  # before a checkpoint is worth writing
MAX_LOG_BYTES = 32 << 20
MIN_ENTRY_BYTES = 256  # about what an entry costs a store, however small
KEPT_LOG_BYTES = 64 << 10
_SIGNS_OF_DAMAGE = ValueError, LookupError, TypeError, ArithmeticError, struct.error, zlib.error


class Checkpoint(NamedTuple):
    """The arguments of `Store.save`."""

    data: bytes
    position: int
    mark: str
    trim_to: int


class Replica:
    """The state up to `position`.

    It keeps the windows and alarms of every recent profile, not only this process's, so that any
    process can take the lease and write the checkpoint for all.
    """

    def __init__(self, member: Member, schema: Schema, clock: Clock, lock: Lock) -> None:
        self.state = MonitorState(len(schema.classes), schema.positive, clock, lock)
        if schema.first_shape[1:] == (0,) and schema.by:
            self.state.unsliced = schema.slice_key({})
        self.terms = member.terms  # until `follow`
        self.position = 0
        self.mark = ""  # of the entry at `position`
        self.announced = Announced()
        self.presence = Presence()
        self.offsets: dict[str, Offset] = {}
        self._member, self._schema, self._lock = member, schema, lock
        self._dropped_at = 0  # the position of the last entry that dropped settings
        self._room_for_slices = -1  # so many fit, whatever the events carry
        self._checkpoint_bytes = 0
        self._unsaved: deque[tuple[int, int]] = deque()  # the position and size of each entry
        self._unsaved_bytes = 0

    def follow(self, service: Service | None) -> None:
        """Bring `terms` up to date."""
        self.terms = self._member.terms_for(self._schema, service, self.announced.profiles)

    def restore(self, checkpoint: bytes, position: int) -> None:
        with _refusing_damage("its checkpoint"):
            stored, self._checkpoint_bytes = decode_checkpoint(checkpoint)
            profiles = [(Profile.from_json(text), seen) for text, seen in stored["profiles"]]
            service = stored.get("service")
            self._adopt(Announced(profiles, service and Profile.from_json(service)))
            if "presence" in stored:
                self.presence.restore(stored["presence"])
            self.offsets = {key: Offset(*at) for key, at in stored.get("offsets", {}).items()}
            first_shape = self._schema.first_shape or self._schema.shape
            self._grow(stored["ledger"], *stored.get("shape", first_shape))
            self.state.restore(stored["ledger"])
        self.position = position

    def _grow(self, ledger: dict[str, Any], classes: int, names: int) -> None:
        """A checkpoint may be from before the monitor gained classes or slice names."""
        if (classes, names) != self._schema.shape:
            from streameval.counts import growth

            if classes != len(self._schema.classes):
                growth.add_classes(ledger, classes, len(self._schema.classes))
            if not names and self.state.unsliced is not None:
                growth.add_first_slice(ledger, self.state.unsliced)

    def fold(self, entry: bytes) -> None:
        with _refusing_damage(f"log entry {self.position + 1}"):
            notes, join_counts, events = decode_entry(entry, self.state.scope_settings.classes)
            if "writer" in notes:
                self.presence.observe(notes["writer"])
            with self._lock:
                if "profile" in notes:
                    text, time = notes["profile"]
                    profile, is_service = Profile.from_json(text), "is_service" in notes
                    self._fit(self.announced.including(profile, time, is_service=is_service), [])
                self.state.max_slices = notes.get("max_slices", self.state.max_slices)
                if self._may_run_out_of_memory():
                    self._fit(
                        self.announced, [*events, *commands.events_of(notes.get("command", {}))]
                    )
                self.state.record_all(events)
                if "offset" in notes:
                    self.offsets[notes["offset"][0]] = Offset(*notes["offset"][1:])
                if "deadline" in notes:
                    self.state.deadlines.observe(*notes["deadline"])
                if DROP_SETTINGS in notes:
                    dropped = map(Profile.from_json, notes[DROP_SETTINGS])
                    self._adopt(self.announced.without(dropped))
                    self._dropped_at = self.position + 1
                if commands.DELIVERY in notes:
                    commands.apply(notes[commands.DELIVERY], self.state)
                if "command" in notes:
                    commands.apply(notes["command"], self.state)
                self.state.add_join_counts(join_counts)
                for reason, count in notes.get("errors", ()):
                    self.state.count_error(reason, count)
                self.position += 1
        self._unsaved.append((self.position, max(len(entry), MIN_ENTRY_BYTES)))
        self._unsaved_bytes += self._unsaved[-1][1]

    def _may_run_out_of_memory(self) -> bool:
        slices = max(len(self.state.slices), self.state.max_slices)
        if slices > self._room_for_slices:
            if self.announced.memory_refusal(self._schema, Usage(slices, True, True)):
                return True
            self._room_for_slices = slices
        return False

    def _fit(self, announced: Announced, coming: Sequence[Event]) -> None:
        """Settings that fitted when they came may not once there are scores, amounts or slices."""
        kept, reasons = announced.fitted(self._schema, Usage.of(self.state, coming))
        for reason in reasons:
            logger.warning("monitor %r drops the stored %s", self._member.name, reason)
            self._dropped_at = self.position + 1
        if kept is not self.announced:
            self._adopt(kept)

    def _adopt(self, announced: Announced) -> None:
        time = announced.entries[-1][1] if announced.entries else 0.0
        self.state.configure(announced.plan(), time)
        self.announced, self._room_for_slices = announced, -1

    def is_checkpoint_due(self, checkpoint_position: int) -> bool:
        """One is due once the log behind the last has outgrown it, or settings were dropped."""
        while self._unsaved and self._unsaved[0][0] <= checkpoint_position:
            self._unsaved_bytes -= self._unsaved.popleft()[1]
        # A clock that is behind, as a backfill's is, has moved everyone's recent outcomes into its
        # own present. It leaves the checkpoint to others for as long as it can.
        least = MAX_LOG_BYTES if self.state.clock.is_behind else MIN_LOG_BYTES
        has_dropped = self._dropped_at > checkpoint_position and not self.state.clock.is_behind
        return self._unsaved_bytes >= max(least, self._checkpoint_bytes, 1) or has_dropped

    def checkpoint(self, version: int) -> Checkpoint:
        """Only the thread that folds may call it, so nothing is counted between its pieces."""
        profiles = [(profile.to_json(), seen) for profile, seen in self.announced.entries]
        with self._lock:
            stored: dict[str, object] = {"profiles": profiles, "ledger": self.state.dump()}
        stored["presence"] = self.presence.dump()
        if self.offsets:
            stored["offsets"] = self.offsets
        if self.announced.service is not None:
            stored["service"] = self.announced.service.to_json()
        if self._schema.first_shape:
            stored["shape"] = self._schema.shape
        checkpoint, self._checkpoint_bytes = encode_checkpoint(stored, version, self._lock)
        # The newest entries stay, which spares readers that are a little behind a reload.
        trim_to, room = self.position, max(KEPT_LOG_BYTES, self._checkpoint_bytes // 2)
        for position, size in reversed(self._unsaved):
            room -= size
            if room < 0:
                break
            trim_to = position - 1
        return Checkpoint(checkpoint, self.position, self.mark, trim_to)


@contextmanager
def _refusing_damage(part: str) -> Iterator[None]:
    try:
        yield
    except _SIGNS_OF_DAMAGE as error:
        raise Refused(f"it is corrupt: {part} is unreadable ({error})") from None
