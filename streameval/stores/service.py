"""The service's arguments, which a store keeps beside a monitor's log, and their changes."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

from streameval.stores.profiles import UNSTATED_JOIN, Profile
from streameval.stores.schema import Schema
from streameval.stores.store import Refused

MAX_CHANGES = 100


class Change(NamedTuple):
    time: float
    description: str


@dataclass(frozen=True)
class Service:
    profile: Profile
    changes: tuple[Change, ...]
    """Oldest first."""

    @classmethod
    def after(cls, earlier: Self | None, profile: Profile, schema: Schema, time: float) -> Self:
        """The record once a process with this profile has made the monitor, or taken it over."""
        old, new = (
            each.spelt(schema) for each in (earlier.profile if earlier else Profile(), profile)
        )
        changed = [
            f"{name}={new[name]}" + (f" (was {old[name]})" if earlier else "")
            for name in new
            if new[name] != old[name]
        ]
        change = Change(time, ", ".join(changed) or ("costs" if earlier else "the defaults"))
        return cls(profile, (*(earlier.changes if earlier else ()), change)[-MAX_CHANGES:])

    @classmethod
    def from_json(cls, text: str) -> Self | None:
        """None for a monitor from before 0.3.0 that no process has taken over."""
        if not text:
            return None
        try:
            fields = json.loads(text)
            changes = tuple(Change(*each) for each in fields["changes"])
            return cls(Profile.from_json(fields["arguments"]), changes)
        except (ValueError, LookupError, TypeError) as error:
            raise Refused(f"it is corrupt: its service is unreadable ({error})") from None

    def to_json(self) -> str:
        return json.dumps({"arguments": self.profile.to_json(), "changes": self.changes})


def implied_by(announced: Sequence[Profile]) -> Profile:
    """The arguments that 0.2.0 reads a monitor by, which stand until it has a `Service`."""
    merged = Profile()
    for each in [each for each in announced if each.feedback] or announced:
        alarms = {alarm.figure: alarm for alarm in merged.alarms + each.alarms}
        is_job = not (each.windows or each.alarms) and merged.join is not UNSTATED_JOIN
        merged = replace(
            each,
            windows=tuple(dict.fromkeys(merged.windows + each.windows)),
            alarms=tuple(alarms.values()),
            costs=merged.costs if each.costs is None else each.costs,
            examples=each.examples or merged.examples,
            join=merged.join if is_job or each.join is UNSTATED_JOIN else each.join,
        )
    return merged
