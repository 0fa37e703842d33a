"""The settings that processes have announced for a monitor, all of which each one maintains."""

from collections.abc import Hashable, Iterable, Sequence
from hashlib import blake2b
from typing import NamedTuple, Self

from streameval import codes
from streameval.counts.commands import Command
from streameval.counts.plan import Plan
from streameval.counts.state import MonitorState
from streameval.event import Event
from streameval.stores.profiles import Profile
from streameval.stores.schema import Schema

ANNOUNCE_EVERY = 86_400
PROFILE_LIFETIME = 35 * 86_400
MAX_PROFILES = 32
DROP_SETTINGS = "drop_settings"


class StoredSettings(NamedTuple):
    """Settings that some process has announced, and that every process maintains."""

    id: str
    description: str
    announced: float
    """When a process last announced them, in epoch seconds. One that runs does so daily."""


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
    """Profiles, each with the time when it was last announced; the latest comes last. Immutable.

    The `service`'s never gives way, unless somebody drops it.
    """

    def __init__(
        self, entries: Iterable[tuple[Profile, float]] = (), service: Profile | None = None
    ) -> None:
        self._by_key: dict[Hashable, tuple[Profile, float]] = {
            profile.key: (profile, time) for profile, time in entries
        }
        self.entries = list(self._by_key.values())
        self.profiles = [profile for profile, _ in self.entries]
        self.service = service

    def __contains__(self, profile: Profile) -> bool:
        return profile.key in self._by_key

    def is_recent(self, profile: Profile, now: float) -> bool:
        return profile in self and now - self._by_key[profile.key][1] < ANNOUNCE_EVERY

    def plan(self) -> Plan:
        service = self.service.asked() if self.service else None
        return Plan.of([each.asked() for each in self.profiles], service)

    def including(self, profile: Profile, time: float, *, is_service: bool = False) -> "Announced":
        """The arguments that a new service replaces stay for a lifetime, in case of a rollback."""
        renewed = [profile]
        if is_service and self.service is not None and self.service in self:
            renewed.insert(0, self.service)
        entries = [*self.without(renewed).entries, *((each, time) for each in renewed)]
        joined = Announced(entries, profile if is_service else self.service)
        others = joined._others()
        unused = [each for each in others if joined._by_key[each.key][1] <= time - PROFILE_LIFETIME]
        return joined.without([*unused, *others[: max(len(joined.entries) - MAX_PROFILES, 0)]])

    def without(self, profiles: Iterable[Profile]) -> "Announced":
        keys = {profile.key for profile in profiles}
        return Announced((each for each in self.entries if each[0].key not in keys), self.service)

    def memory_refusal(self, schema: Schema, usage: Usage) -> str | None:
        """Why all of these cannot be maintained, if they cannot."""
        shape = len(schema.classes), usage.slices + 2 if schema.by else 1
        return self.plan().memory_refusal(*shape, scores=usage.scores, amounts=usage.amounts)

    def fitted(self, schema: Schema, usage: Usage) -> tuple["Announced", list[str]]:
        """Those that fit in memory, and why each other does not. The largest give way first."""
        kept, reasons = self, []
        while len(kept.profiles) > 1 and (why := kept.memory_refusal(schema, usage)):
            largest = max(kept._others(), key=lambda each: sum(w.size or 0 for w in each.windows))
            kept = kept.without([largest])
            reasons.append(f"{describe(largest)}: {why}")
        return kept, reasons

    def _others(self) -> list[Profile]:
        return [each for each in self.profiles if not self.service or each.key != self.service.key]

    def described(self) -> list[StoredSettings]:
        return [StoredSettings(id_of(each), describe(each), time) for each, time in self.entries]

    def dropping(self, ids: Sequence[str], monitor_name: str) -> Command:
        """The command to stop maintaining the settings with these ids."""
        known = {id_of(each): each for each in self.profiles}
        if unknown := [each for each in ids if each not in known]:
            raise ValueError(
                f"monitor {monitor_name!r} has no stored settings {unknown[0]!r}; "
                f"it has {', '.join(known) or 'none'}"
            )
        return {"do": DROP_SETTINGS, "profiles": [known[each].to_json() for each in ids]}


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
