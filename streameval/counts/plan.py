"""What a monitor's state maintains, and how much memory that can take."""

from collections.abc import Iterable, Sequence
from itertools import chain
from typing import NamedTuple, Self

from streameval.alarms.kinds import AlarmSettings
from streameval.counts.scope import series_shapes
from streameval.counts.windows import AMOUNTS, FIRST_ROWS, Window, entry_bits
from streameval.feedback.settings import FeedbackSettings
from streameval.feedback.tables import tables_bytes

MAX_WINDOW_BYTES = 8 << 30


class Plan(NamedTuple):
    """What a state maintains. In a store, that is all that any process has asked for.

    A checkpoint holds alarms in this order, which every release must work out alike.
    """

    windows: tuple[Window, ...] = ()
    alarms: tuple[AlarmSettings, ...] = ()
    plain_figures: tuple[str, ...] = ()
    """Those of the alarms that are wanted without `feedback`."""
    examples: int = 0
    feedback: tuple[FeedbackSettings, ...] = ()
    feedback_spans: tuple[float, ...] = ()
    feedback_alarms: tuple[AlarmSettings, ...] = ()

    @classmethod
    def of(
        cls,
        windows: tuple[Window, ...],
        alarms: tuple[AlarmSettings, ...],
        examples: int,
        feedback: FeedbackSettings | None,
    ) -> Self:
        """The plan of one process."""
        if feedback is None:
            return cls(windows, alarms, tuple(alarm.figure for alarm in alarms), examples)
        spans = tuple(window.span for window in windows if window.span)
        labelled = tuple(alarm for alarm in alarms if alarm.needs_labels)
        return cls((), alarms, (), examples, (feedback,), spans, labelled)

    @classmethod
    def union(cls, plans: Sequence[Self]) -> Self:
        def joined(field: str) -> Iterable[object]:
            return chain.from_iterable(getattr(plan, field) for plan in plans)

        lists = {
            name: tuple(dict.fromkeys(joined(name))) for name in cls._fields if name != "examples"
        }
        lists["feedback"] = tuple(joined("feedback"))  # the latest must stay last
        return cls(examples=max([0, *(plan.examples for plan in plans)]), **lists)  # type: ignore[arg-type]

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
