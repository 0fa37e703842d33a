"""The arguments of a `Monitor` as a store keeps them, with each class as its position."""

import json
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from datetime import timedelta
from typing import Any, Self

from streameval import codes
from streameval.alarms.kinds import KINDS, AlarmSettings, RecallDrop
from streameval.counts.plan import Asked
from streameval.counts.windows import Window
from streameval.durations import format_duration, parse_duration
from streameval.feedback.tables import FeedbackSettings
from streameval.inputs.review import Review
from streameval.join.join import JoinSettings
from streameval.metrics.confusion import OUTCOMES
from streameval.metrics.costs import Costs
from streameval.pickles import keep_old_path
from streameval.settings import (
    DEFAULT_LABEL_TIMEOUT,
    DEFAULT_MAX_PENDING,
    DEFAULT_MAX_SLICES,
    Settings,
    parse_window,
)
from streameval.stores.schema import Schema, Unparsed
from streameval.values import shown

# The defaults, which also stand for those of a profile from 0.1.0, as that stores none.
UNSTATED_JOIN = JoinSettings(parse_duration(DEFAULT_LABEL_TIMEOUT), DEFAULT_MAX_PENDING, codes.NONE)
# The arguments that say what a monitor's counts mean, and so bind every process.
DEFINITION = ("feedback", "label_timeout", "default_label", "relabel", "max_pending", "max_slices")

keep_old_path(__name__, Unparsed)


@dataclass(frozen=True)
class Profile:
    """The arguments that may change between deploys. The defaults are those of `Monitor`."""

    windows: tuple[Window, ...] = ()
    alarms: tuple[AlarmSettings, ...] = ()
    costs: Costs | Mapping[tuple[int, int], float] | None = None
    threshold: float = 0.5
    feedback: FeedbackSettings | None = None
    examples: int = 0
    join: JoinSettings = UNSTATED_JOIN
    max_slices: int = DEFAULT_MAX_SLICES
    review: Review | None = None
    shadow: str | None = None

    @property
    def key(self) -> Hashable:
        """Profiles with one key need the same state, so trying out costs crowds nobody out."""
        return self.windows, self.alarms, self.costs is None, self.feedback, self.examples

    @property
    def version_needed(self) -> int:
        """The oldest format version that can hold a monitor with these settings."""
        if self.review or self.shadow:
            return 3
        has_other_alarms = any(type(alarm) is not RecallDrop for alarm in self.alarms)
        prices_amounts = (
            isinstance(self.costs, Costs) and _cost_fields(self.costs).keys() - OUTCOMES
        )
        is_new = self.feedback or self.examples or has_other_alarms or prices_amounts
        return 2 if is_new or self.join.relabel else 1

    @classmethod
    def of(cls, settings: Settings, places: Sequence[int]) -> Self:
        """`places` has the stored position of each of the settings' classes."""
        costs, join = settings.task().costs, settings.join()
        if isinstance(costs, Mapping):
            costs = {(places[t], places[p]): cost for (t, p), cost in costs.items()}
        if join.default_label != codes.NONE:
            join = join._replace(default_label=places[join.default_label])
        feedback = settings.feedback_settings()
        return cls(
            windows=settings.windows,
            alarms=tuple(sorted(settings.alarms, key=lambda each: list(KINDS).index(each.figure))),
            costs=costs,
            threshold=settings.threshold,
            feedback=feedback and feedback._replace(default_label=join.default_label),
            examples=settings.examples,
            join=join,
            max_slices=settings.max_slices,
            shadow=settings.shadow,
            review=settings.review,
        )

    def under(self, service: Self) -> Self:
        """These arguments, bound by the definition in the service's."""
        join = service.join._replace(keeps_ids=self.join.keeps_ids or service.join.keeps_ids)
        if service.feedback is None:
            join = join._replace(timeout=self.join.timeout)
            if self.feedback is None:  # or else it belongs to a `feedback` that does not apply
                join = join._replace(default_label=self.join.default_label)
        return replace(self, feedback=service.feedback, join=join, max_slices=service.max_slices)

    def parts(self) -> list[Self]:
        """What to announce. `feedback` has no count windows, so those go in a part without it."""
        counted = tuple(window for window in self.windows if window.size)
        if self.feedback is None or not counted:
            return [self]
        timed = tuple(window for window in self.windows if window.span)
        return [replace(self, windows=timed), type(self)(counted, max_slices=self.max_slices)]

    def asked(self) -> Asked:
        return Asked(self.windows, self.alarms, self.examples, self.feedback, self.join.timeout)

    def as_arguments(self, schema: Schema) -> dict[str, Any]:
        """The arguments of `Monitor` that give this profile."""
        classes, join, costs = schema.values, self.join, self.costs
        alarms = self.alarms
        if not schema.slice_names:  # the last may have been dropped
            alarms = tuple(replace(each, per_slice=False) for each in alarms)
        if isinstance(costs, Mapping):
            costs = {(classes[t], classes[p]): c for (t, p), c in costs.items()}  # type: ignore[misc]
        return {
            "classes": classes,
            "positive": None if schema.positive < 0 else classes[schema.positive],
            "by": tuple(schema.slice_names),
            "windows": [window.label for window in self.windows],
            "alarm": alarms[0] if len(alarms) == 1 else alarms,
            "costs": costs,
            "threshold": self.threshold,
            "examples": self.examples,
            "feedback": self.feedback and self.feedback.kind,
            "review": self.review and self.review.within(schema.slice_names, len(classes) == 2),
            "label_timeout": timedelta(seconds=join.timeout),
            "default_label": None if join.default_label < 0 else classes[join.default_label],
            "relabel": join.relabel and not any(window.size for window in self.windows),
            "shadow": self.shadow if len(classes) == 2 else None,
            "max_pending": join.max_pending,
            "max_slices": self.max_slices,
        }

    def spelt(self, schema: Schema) -> dict[str, str]:
        """Each argument as it might be typed."""
        arguments = self.as_arguments(schema)
        del arguments["classes"], arguments["positive"], arguments["by"]
        return {name: shown(value) for name, value in arguments.items()} | {
            "windows": repr([window.size or window.label for window in self.windows]),
            "alarm": f"[{', '.join(each.spelt() for each in self.alarms)}]",
            "review": repr(self.review),
            "label_timeout": repr(format_duration(self.join.timeout)),
        }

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
            join=JoinSettings(*join) if join else UNSTATED_JOIN,
            max_slices=fields.get("max_slices", DEFAULT_MAX_SLICES),
            shadow=fields.get("shadow"),
            review=Review(**fields["review"]) if "review" in fields else None,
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
            "review": self.review and self.review.as_arguments(),
            "shadow": self.shadow,
            "join": self.join is not UNSTATED_JOIN and self.join,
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
