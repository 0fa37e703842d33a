"""The settings that processes have announced for a monitor, all of which each one keeps up."""

from collections.abc import Hashable, Iterable
from hashlib import blake2b

from streameval.backends.backend import StoredSettings
from streameval.counts.state import Plan
from streameval.settings import check_memory
from streameval.stores.profiles import Profile, Schema

ANNOUNCE_EVERY = 86_400
PROFILE_LIFETIME = 35 * 86_400
MAX_PROFILES = 32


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

    def memory_refusal(self, schema: Schema, slices: int) -> str | None:
        """Why all of these cannot be kept up for so many slices, if they cannot."""
        try:
            check_memory(self.plan(), len(schema.classes), slices + 2 if schema.by else 1)
        except ValueError as error:
            return str(error)
        return None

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
