"""The settings that processes have announced for a monitor, all of which each one keeps up."""

from collections.abc import Hashable, Iterable, Sequence
from hashlib import blake2b
from typing import NamedTuple, Self

from streameval import codes
from streameval.backends.backend import StoredSettings
from streameval.counts.state import MonitorState, Plan
from streameval.event import Event
from streameval.settings import memory_refusal
from streameval.stores.profiles import Profile, Schema

ANNOUNCE_EVERY = 86_400
PROFILE_LIFETIME = 35 * 86_400
MAX_PROFILES = 32


class Usage(NamedTuple):
    """What the size of a monitor's windows depends on, apart from its settings."""

    slices: int
    scores: bool
    amounts: bool

    @classmethod
    def of(cls, state: MonitorState, coming: Sequence[Event] = ()) -> Self:
        """The most that it can be once the state has counted the coming events."""
        slices = state.slices.keys() | {event.slice.id for event in coming if event.slice}
        return cls(
            max(len(state.slices), min(len(slices), state.max_slices)),
            state.whole.scored is not None or any(each.score != codes.NONE for each in coming),
            state.whole.amounts is not None or any(each.amount != codes.NONE for each in coming),
        )


class Announced:
    """Profiles, each with the time when it was last announced; the latest comes last. Immutable."""

    def __init__(self, entries: Iterable[tuple[Profile, float]] = ()) -> None:
        self._by_key: dict[Hashable, tuple[Profile, float]] = {
            profile.key: (profile, time) for profile, time in entries
        }
        self.entries = list(self._by_key.values())
        self.profiles = [profile for profile, _ in self.entries]

    def __contains__(self, profile: Profile) -> bool:
        return profile.key in self._by_key

    def is_recent(self, profile: Profile, now: float) -> bool:
        return profile in self and now - self._by_key[profile.key][1] < ANNOUNCE_EVERY

    def plan(self) -> Plan:
        return Profile.plan(self.profiles)

    def including(self, profile: Profile, time: float) -> "Announced":
        others = [
            each for each in self.without([profile]).entries if each[1] > time - PROFILE_LIFETIME
        ]
        return Announced([*others, (profile, time)][-MAX_PROFILES:])

    def without(self, profiles: Iterable[Profile]) -> "Announced":
        keys = {profile.key for profile in profiles}
        return Announced(each for each in self.entries if each[0].key not in keys)

    def most_slices(self) -> int:
        """An earlier release does not announce its `max_slices`."""
        return max([0, *(profile.max_slices or 0 for profile in self.profiles)])

    def memory_refusal(self, schema: Schema, usage: Usage) -> str | None:
        """Why all of these cannot be kept up, if they cannot."""
        shape = self.plan(), len(schema.classes), usage.slices + 2 if schema.by else 1
        return memory_refusal(*shape, scores=usage.scores, amounts=usage.amounts)

    def largest(self) -> Profile:
        """The one whose count windows hold the most events. Of equals, the least recent."""
        return max(self.profiles, key=lambda each: sum(window.size or 0 for window in each.windows))

    def described(self) -> list[StoredSettings]:
        return [StoredSettings(id_of(each), describe(each), time) for each, time in self.entries]


def id_of(profile: Profile) -> str:
    return blake2b(repr(profile.key).encode(), digest_size=4).hexdigest()


def describe(profile: Profile) -> str:
    """In the words of `Monitor`'s arguments."""
    parts = [
        f"windows={[window.size or window.label for window in profile.windows]}",
        f"alarm={list(profile.alarms)}" if profile.alarms else "",
        "costs" if profile.costs is not None else "",
        "feedback" if profile.feedback else "",
        f"examples={profile.examples}" if profile.examples else "",
    ]
    return ", ".join(filter(None, parts))
