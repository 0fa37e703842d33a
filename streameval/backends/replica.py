"""This process's copy of a shared state, kept by folding the store's log."""

import struct
import zlib
from collections import deque
from collections.abc import Hashable, Iterator
from contextlib import contextmanager

from streameval.counts import commands
from streameval.counts.state import MonitorState
from streameval.runtime.clock import Clock
from streameval.runtime.lock import Lock
from streameval.stores.format import decode_checkpoint, decode_entry, encode_checkpoint
from streameval.stores.profiles import Profile, Schema
from streameval.stores.store import Refused, Store

ANNOUNCE_EVERY = 86_400
PROFILE_LIFETIME = 35 * 86_400
MAX_PROFILES = 32
MIN_LOG_BYTES = 256 << 10  # before a checkpoint is worth writing
MAX_LOG_BYTES = 32 << 20
MIN_ENTRY_BYTES = 256  # about what an entry costs a store, however small
KEPT_LOG_BYTES = 64 << 10


class Replica:
    """The state up to `position`.

    It keeps the windows and alarms of every recent profile, not only this process's, so that any
    process can write the checkpoint for all.
    """

    def __init__(self, schema: Schema, clock: Clock, lock: Lock) -> None:
        self.state = MonitorState(len(schema.classes), schema.positive, clock, lock)
        self.position = 0
        # Each with the time when it was last announced; the latest comes last.
        self.profiles: dict[Hashable, tuple[Profile, float]] = {}
        self._lock = lock
        self._checkpoint_bytes = 0
        self._unsaved: deque[tuple[int, int]] = deque()  # the position and size of each entry
        self._unsaved_bytes = 0

    def restore(self, checkpoint: bytes, position: int) -> None:
        with _refusing_damage("its checkpoint"):
            stored, self._checkpoint_bytes = decode_checkpoint(checkpoint)
            self._adopt([(Profile.from_json(text), seen) for text, seen in stored["profiles"]])
            self.state.restore(stored["ledger"])
        self.position = position

    def fold(self, entry: bytes) -> None:
        with _refusing_damage(f"log entry {self.position + 1}"):
            notes, join_counts, events = decode_entry(entry, self.state.scope_settings.classes)
            with self._lock:
                if "profile" in notes:
                    self._announce(*notes["profile"])
                self.state.max_slices = notes.get("max_slices", self.state.max_slices)
                self.state.record_all(events)
                if "command" in notes:
                    commands.apply(notes["command"], self.state)
                self.state.add_join_counts(join_counts)
                for reason, count in notes.get("errors", ()):
                    self.state.count_error(reason, count)
                self.position += 1
        self._unsaved.append((self.position, max(len(entry), MIN_ENTRY_BYTES)))
        self._unsaved_bytes += self._unsaved[-1][1]

    def knows(self, profile: Profile, now: float) -> bool:
        """Whether the profile has been announced lately."""
        return profile.key in self.profiles and now - self.profiles[profile.key][1] < ANNOUNCE_EVERY

    def _announce(self, text: str, time: float) -> None:
        profile = Profile.from_json(text)
        others = [
            (other, seen)
            for other, seen in self.profiles.values()
            if other.key != profile.key and seen > time - PROFILE_LIFETIME
        ]
        self._adopt([*others, (profile, time)][-MAX_PROFILES:])

    def _adopt(self, announced: list[tuple[Profile, float]]) -> None:
        plan = Profile.plan([profile for profile, _ in announced])
        self.state.configure(plan, announced[-1][1] if announced else 0.0)
        self.profiles = {profile.key: (profile, seen) for profile, seen in announced}

    def compact(self, store: Store, checkpoint_position: int, version: int) -> None:
        """Write a checkpoint once the log behind the last one has outgrown it."""
        while self._unsaved and self._unsaved[0][0] <= checkpoint_position:
            self._unsaved_bytes -= self._unsaved.popleft()[1]
        # A clock that is behind, as a backfill's is, has moved everyone's recent outcomes into its
        # own present. It leaves the checkpoint to others for as long as it can.
        least = MAX_LOG_BYTES if self.state.clock.is_behind else MIN_LOG_BYTES
        if self._unsaved_bytes < max(least, self._checkpoint_bytes):
            return
        profiles = [(profile.to_json(), seen) for profile, seen in self.profiles.values()]
        with self._lock:
            stored = {"profiles": profiles, "ledger": self.state.dump()}
        checkpoint, self._checkpoint_bytes = encode_checkpoint(stored, version)
        # The newest entries stay, which spares readers that are a little behind a reload.
        trim_to, room = self.position, max(KEPT_LOG_BYTES, self._checkpoint_bytes // 2)
        for position, size in reversed(self._unsaved):
            room -= size
            if room < 0:
                break
            trim_to = position - 1
        store.save(checkpoint, self.position, trim_to)


@contextmanager
def _refusing_damage(part: str) -> Iterator[None]:
    try:
        yield
    except (ValueError, LookupError, TypeError, ArithmeticError, struct.error, zlib.error) as error:
        raise Refused(f"it is corrupt: {part} is unreadable ({error})") from None
