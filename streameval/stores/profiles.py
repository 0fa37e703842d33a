"""A monitor's settings as a store keeps them: a schema that is fixed, and profiles that vary."""

import ast
import json
from collections.abc import Hashable, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from datetime import timedelta
from numbers import Real
from typing import Any, NamedTuple, Self

from streameval.alarms.kinds import KINDS, AlarmSettings, RecallDrop
from streameval.counts.state import Plan
from streameval.counts.windows import Window
from streameval.feedback.settings import FeedbackSettings
from streameval.join.join import JoinSettings
from streameval.metrics.confusion import OUTCOMES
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

    @property
    def values(self) -> tuple[Hashable, ...]:
        """The classes as the service has them, as far as their text tells."""
        return tuple(map(_class, self.classes))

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
    if isinstance(value, Unparsed):
        return value.text
    if isinstance(value, str):
        return repr(str.__str__(value))
    if isinstance(value, Real):
        return repr(float(value)) if value % 1 else repr(value.__floor__())
    if isinstance(value, frozenset):
        return "{" + ", ".join(sorted(map(_identity, value))) + "}"
    if isinstance(value, tuple):
        return "(" + ", ".join(map(_identity, value)) + ")"
    return str(value)


def _class(identity: str) -> Hashable:
    """The value with this identity or, for one that has no literal, its text."""
    with suppress(ValueError, SyntaxError, TypeError):
        value = ast.literal_eval(identity)
        if isinstance(value, str | int | float | bytes | tuple) and _identity(value) == identity:
            return value
    return Unparsed(identity)


class Unparsed(NamedTuple):
    """Stands for a stored class, such as a member of an enum, that only its program can make."""

    text: str

    def __repr__(self) -> str:
        return self.text


@dataclass(frozen=True)
class Profile:
    """The settings that may change between deploys, and that other processes need to know."""

    windows: tuple[Window, ...] = ()
    alarms: tuple[AlarmSettings, ...] = ()
    costs: Costs | Mapping[tuple[int, int], float] | None = None
    threshold: float = 0.5
    feedback: FeedbackSettings | None = None
    examples: int = 0
    # A release that knows only version 1 leaves these out.
    join: JoinSettings | None = None
    max_slices: int | None = None

    @property
    def key(self) -> Hashable:
        """Profiles with one key need the same state, so trying out costs crowds nobody out."""
        return self.windows, self.alarms, self.costs is None, self.feedback, self.examples

    @property
    def version_needed(self) -> int:
        """The oldest format version that can hold a monitor with these settings."""
        has_other_alarms = any(type(alarm) is not RecallDrop for alarm in self.alarms)
        prices_amounts = (
            isinstance(self.costs, Costs) and _cost_fields(self.costs).keys() - OUTCOMES
        )
        relabels = self.join is not None and self.join.relabel
        is_new = self.feedback or self.examples or has_other_alarms or prices_amounts or relabels
        return 2 if is_new else 1

    @classmethod
    def of(cls, settings: Settings) -> Self:
        return cls(
            windows=settings.windows,
            alarms=tuple(sorted(settings.alarms, key=lambda each: list(KINDS).index(each.figure))),
            costs=settings.task().costs,
            threshold=settings.threshold,
            feedback=settings.feedback_settings(),
            examples=settings.examples,
            join=settings.join(),
            max_slices=settings.max_slices,
        )

    def as_arguments(self, schema: Schema) -> dict[str, Any]:
        """The arguments of `Monitor` that give this profile, as far as it has them."""
        classes = schema.values
        arguments: dict[str, Any] = {
            "classes": classes,
            "positive": None if schema.positive < 0 else classes[schema.positive],
            "by": schema.by,
            "windows": [window.label for window in self.windows],
            "alarm": self.alarms[0] if len(self.alarms) == 1 else self.alarms,
            "costs": self.costs,
            "threshold": self.threshold,
            "examples": self.examples,
            "feedback": self.feedback and self.feedback.kind,
        }
        if isinstance(self.costs, Mapping):
            arguments["costs"] = {(classes[t], classes[p]): c for (t, p), c in self.costs.items()}
        if self.max_slices is not None:
            arguments["max_slices"] = self.max_slices
        if (join := self.join) is not None:
            arguments |= {
                "label_timeout": timedelta(seconds=join.timeout),
                "max_pending": join.max_pending,
                "default_label": None if join.default_label < 0 else classes[join.default_label],
                "relabel": join.relabel and not any(window.size for window in self.windows),
            }
        return arguments

    @classmethod
    def merged(cls, profiles: Sequence[Self]) -> Self:
        """Every window, and of the rest whatever was set last.

        A job that leaves `feedback` out does not switch it off for those who read the monitor.
        """
        merged = cls()
        for each in [each for each in profiles if each.feedback] or profiles:
            alarms = {alarm.figure: alarm for alarm in merged.alarms + each.alarms}
            merged = replace(
                each,
                windows=tuple(dict.fromkeys(merged.windows + each.windows)),
                alarms=tuple(alarms.values()),
                costs=merged.costs if each.costs is None else each.costs,
                examples=each.examples or merged.examples,
                # A job that only sends labels has neither, and may not name the timeout either.
                join=(each.join if each.windows or each.alarms else None)
                or merged.join
                or each.join,
            )
        return merged

    @classmethod
    def plan(cls, profiles: Sequence[Self]) -> Plan:
        """What a state keeps up for all these profiles."""
        plain = [each for each in profiles if each.feedback is None]
        projected = [each for each in profiles if each.feedback is not None]
        windows = cls.merged(projected).windows
        return Plan(
            windows=cls.merged(plain).windows,
            # Under `feedback` too, as an alarm from before the switch runs until it is replaced.
            alarms=tuple(alarm for each in profiles for alarm in each.alarms),
            examples=max([0, *(each.examples for each in profiles)]),
            feedback=cls.merged(projected).feedback,
            feedback_spans=tuple(window.span for window in windows if window.span),
            feedback_alarms=tuple(
                alarm for each in projected for alarm in each.alarms if alarm.needs_labels
            ),
        )

    @classmethod
    def from_json(cls, text: str) -> Self:
        fields = json.loads(text)
        costs, feedback, join = fields["costs"], fields.get("feedback"), fields.get("join")
        if costs is not None:
            costs = Costs(**costs) if isinstance(costs, dict) else {(t, p): c for t, p, c in costs}
        alarms = {RecallDrop.figure: fields["alarm"], **fields.get("other_alarms", {})}
        return cls(
            windows=tuple(map(parse_window, fields["windows"])),
            alarms=tuple(_alarm(figure, each) for figure, each in alarms.items() if each),
            costs=costs,
            threshold=fields["threshold"],
            feedback=feedback and FeedbackSettings(*feedback),
            examples=fields.get("examples", 0),
            join=join and JoinSettings(*join),
            max_slices=fields.get("max_slices"),
        )

    def to_json(self) -> str:
        costs: Any = None
        if isinstance(self.costs, Costs):
            costs = _cost_fields(self.costs)
        elif self.costs is not None:
            costs = sorted([*pair, cost] for pair, cost in self.costs.items())
        alarms = {
            alarm.figure: {**asdict(alarm), "warmup": alarm.warmup_seconds} for alarm in self.alarms
        }
        fields = {
            "windows": [window.label for window in self.windows],
            "alarm": alarms.pop(RecallDrop.figure, None),
            "costs": costs,
            "threshold": self.threshold,
        }
        optional = {
            "other_alarms": alarms,
            "feedback": self.feedback,
            "examples": self.examples,
            "join": self.join,
            "max_slices": self.max_slices,
        }
        return json.dumps(fields | {key: value for key, value in optional.items() if value})


def _alarm(figure: str, fields: dict[str, Any]) -> AlarmSettings:
    warmup = timedelta(seconds=fields["warmup"]) if fields["warmup"] else None
    return KINDS[figure](**{**fields, "warmup": warmup})


def _cost_fields(costs: Costs) -> dict[str, Any]:
    """Version 1 has just the four costs."""
    fields: dict[str, Any] = {name: getattr(costs, name) for name in OUTCOMES}
    if per_unit_amount := getattr(costs, "per_unit_amount", None):
        fields["per_unit_amount"] = dict(per_unit_amount)
    return fields
