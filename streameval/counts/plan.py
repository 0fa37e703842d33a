"""What a monitor's state maintains, and how much memory that can take."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple, Self, TypeVar

from streameval.alarms.alarm_set import AlarmPlan
from streameval.alarms.kinds import AlarmSettings
from streameval.counts.scope import series_shapes
from streameval.counts.windows import AMOUNTS, FIRST_ROWS, Window, entry_bits
from streameval.feedback.tables import FeedbackSettings, tables_bytes

MAX_WINDOW_BYTES = 8 << 30


T = TypeVar("T")


class Asked(NamedTuple):
    """What one process needs maintained."""

    windows: tuple[Window, ...]
    alarms: tuple[AlarmSettings, ...]
    examples: int
    feedback: FeedbackSettings | None
    timeout: float


class Plan(NamedTuple):
    """What a state maintains. In a store, that is all that any process has asked for."""

    windows: tuple[Window, ...] = ()
    alarms: AlarmPlan = AlarmPlan()
    examples: int = 0
    feedback: tuple[FeedbackSettings, ...] = ()
    """The latest comes last."""
    feedback_spans: tuple[float, ...] = ()
    timeout: float = 0.0
    """The service's `label_timeout`, or else the longest."""

    @classmethod
    def of(cls, asked: Sequence[Asked], service: Asked | None = None) -> Self:
        plain = [each for each in asked if each.feedback is None]
        projected = [each for each in asked if each.feedback is not None]
        alarms = AlarmPlan(
            wanted=_once(alarm for each in asked for alarm in each.alarms),
            with_feedback=_once(a for each in projected for a in each.alarms if a.needs_labels),
            without_feedback=_once(alarm for each in plain for alarm in each.alarms),
            of_service=service.alarms if service else (),
            has_feedback=bool(service.feedback if service else projected),
        )
        return cls(
            windows=_once(window for each in plain for window in each.windows),
            alarms=alarms,
            examples=max([0, *(each.examples for each in asked)]),
            feedback=tuple(each.feedback for each in asked if each.feedback),
            feedback_spans=_once(w.span for each in projected for w in each.windows if w.span),
            timeout=service.timeout if service else max([0.0, *(each.timeout for each in asked)]),
        )

    def memory_refusal(
        self, classes: int, scopes: int, *, scores: bool, amounts: bool
    ) -> str | None:
        """Why the counts could outgrow the limit, naming the setting that drives their size."""

        def needed(plan: Plan = self, classes: int = classes, scopes: int = scopes) -> int:
            whole = _scope_bytes(plan.windows, classes, scores, amounts)
            size = whole + (scopes - 1) * _scope_bytes(plan.windows, classes, False, amounts)
            if plan.feedback:
                size += tables_bytes(plan.feedback, plan.feedback_spans, classes, scopes, amounts)
            return size

        if needed() <= MAX_WINDOW_BYTES:
            return None
        small = tuple(each._replace(size=each.size and 1) for each in self.windows[:1])
        remedies = {
            f"lower max_slices, as each of {scopes - 2:,} slices has every window": needed(
                scopes=1
            ),
            f"use fewer classes, as {classes:,} make {classes**2:,} cells": needed(classes=2),
            "use fewer or smaller windows": needed(self._replace(windows=small, feedback_spans=())),
        }
        extras = " with amounts" if amounts else " with scores" if scores else ""
        return (
            f"these windows could take {needed() / 2**30:,.0f} GiB{extras}, and the limit is "
            f"{MAX_WINDOW_BYTES >> 30}; {min(remedies, key=remedies.__getitem__)}"
        )


def _once(values: Iterable[T]) -> tuple[T, ...]:
    return tuple(dict.fromkeys(values))


def _scope_bytes(windows: Sequence[Window], classes: int, scores: bool, amounts: bool) -> int:
    """The bytes of a scope whose windows are full. Only the whole keeps `scores`.

    Events dated ahead of the clock can make a time window up to eight times as large for a while.
    """
    is_kept = {
        "outcomes": True,
        "abstained": True,
        "scored": scores,
        "expected": scores,
        "amounts": amounts,
        "scored_amounts": scores and amounts,
    }
    shapes = series_shapes(classes)
    return sum(_series_bytes(windows, *shapes[name]) for name in shapes if is_kept[name])


def _series_bytes(windows: Sequence[Window], code_count: int, sums: int) -> int:
    cells = 8 * code_count * (1 + sums)
    event_bits = entry_bits(code_count, sums) + (64 if sums == AMOUNTS else 0)
    return cells + sum(
        cells + window.size * event_bits // 8 if window.size else cells * FIRST_ROWS
        for window in windows
    )
