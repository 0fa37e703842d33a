"""A monitor's settings as a store keeps them: a schema that is fixed, and profiles that vary."""

import json
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import asdict, dataclass
from datetime import timedelta
from numbers import Real
from typing import Any, Self

from streameval.alarms.kinds import AlarmSettings, RecallDrop
from streameval.counts.windows import Window
from streameval.metrics.costs import Costs
from streameval.settings import MAX_CLASSES, Settings, parse_window
from streameval.stores.format import decode_schema, encode_schema
from streameval.stores.store import Refused


@dataclass(frozen=True)
class Schema:
    """What stored counts mean. Monitors that share them must agree on it."""

    classes: tuple[str, ...]
    names: tuple[str, ...]
    positive: int
    by: tuple[str, ...]

    @classmethod
    def of(cls, settings: Settings) -> Self:
        classes = tuple(map(_identity, settings.classes))
        positive = settings.index_of(settings.positive)
        return cls(classes, settings.task().names, positive, settings.by)

    @classmethod
    def from_json(cls, text: str) -> Self:
        try:
            fields = decode_schema(text).fields
            classes, names = tuple(fields["classes"]), tuple(fields["names"])
            if not max(2, fields["positive"] + 1) <= len(classes) == len(names) <= MAX_CLASSES:
                raise ValueError("its classes are out of range")
            return cls(classes, names, max(int(fields["positive"]), -1), tuple(fields["by"]))
        except (ValueError, KeyError, TypeError) as error:
            raise Refused(f"it is corrupt: a monitor's schema is unreadable ({error})") from None

    def to_json(self, version: int) -> str:
        return encode_schema(asdict(self), version)

    def require(self, stored: Self, name: str) -> None:
        for what, theirs, ours in (
            ("classes", f"[{', '.join(stored.classes)}]", f"[{', '.join(self.classes)}]"),
            ("the positive class", stored._positive_text(), self._positive_text()),
            ("slice names", list(stored.by), list(self.by)),
        ):
            if theirs != ours:
                raise Refused(
                    f"it holds {name!r} with {what} {theirs}, and this monitor has {ours}; "
                    "declare the same, in the same order, to share it, or use another name"
                )

    def _positive_text(self) -> str:
        return "None" if self.positive < 0 else self.classes[self.positive]


def _identity(value: Hashable) -> str:
    """Text that is the same for equal classes, in any process."""
    if isinstance(value, str):
        return repr(str.__str__(value))
    if isinstance(value, Real):
        return repr(float(value)) if value % 1 else repr(value.__floor__())
    if isinstance(value, frozenset):
        return "{" + ", ".join(sorted(map(_identity, value))) + "}"
    if isinstance(value, tuple):
        return "(" + ", ".join(map(_identity, value)) + ")"
    return str(value)


@dataclass(frozen=True)
class Profile:
    """The settings that may change between deploys, and that other processes need to know."""

    windows: tuple[Window, ...]
    alarm: AlarmSettings | None
    costs: Costs | Mapping[tuple[int, int], float] | None
    threshold: float

    @property
    def key(self) -> Hashable:
        """Profiles with one key need the same state, so trying out costs crowds nobody out."""
        return self.windows, self.alarm, self.costs is None

    @property
    def version_needed(self) -> int:
        """The oldest format version that can hold a monitor with these settings."""
        return 1

    @classmethod
    def of(cls, settings: Settings) -> Self:
        return cls(settings.windows, settings.alarm, settings.task().costs, settings.threshold)

    @classmethod
    def merged(cls, profiles: Iterable[Self]) -> Self:
        """Every window, and of the rest whatever was set last."""
        merged = cls((), None, None, 0.5)
        for each in profiles:
            windows = tuple(dict.fromkeys(merged.windows + each.windows))
            costs = merged.costs if each.costs is None else each.costs
            merged = cls(windows, each.alarm or merged.alarm, costs, each.threshold)
        return merged

    @classmethod
    def from_json(cls, text: str) -> Self:
        fields = json.loads(text)
        alarm, costs = fields["alarm"], fields["costs"]
        if alarm is not None:
            warmup = timedelta(seconds=alarm["warmup"]) if alarm["warmup"] else None
            alarm = RecallDrop(**{**alarm, "warmup": warmup})
        if costs is not None:
            costs = Costs(**costs) if isinstance(costs, dict) else {(t, p): c for t, p, c in costs}
        return cls(tuple(map(parse_window, fields["windows"])), alarm, costs, fields["threshold"])

    def to_json(self) -> str:
        costs: Any = None
        if isinstance(self.costs, Costs):
            costs = asdict(self.costs)
        elif self.costs is not None:
            costs = sorted([*pair, cost] for pair, cost in self.costs.items())
        fields = {
            "windows": [window.label for window in self.windows],
            "alarm": self.alarm and {**asdict(self.alarm), "warmup": self.alarm.warmup_seconds},
            "costs": costs,
            "threshold": self.threshold,
        }
        return json.dumps(fields)
