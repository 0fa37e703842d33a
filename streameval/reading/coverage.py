"""Says when a window does not hold what its name promises."""

from collections.abc import Iterator, Sequence

from streameval.counts.state import MonitorState
from streameval.counts.windows import ALL_TIME, Window
from streameval.durations import format_instant, format_roughly
from streameval.metrics.notes import Note
from streameval.stores.profiles import Profile


def covered_seconds(state: MonitorState, window: Window, has_feedback: bool) -> float | None:
    start = state.window_starts.get((window.span or 0, has_feedback))
    if start is None or (seconds := max(state.clock.latest - start, 0)) >= (window.span or 0):
        return None
    return seconds


def notes(state: MonitorState, window: Window, profile: Profile) -> Iterator[Note]:
    plan, tables = state.plan, state.feedback
    is_projected = profile.feedback is not None and not window.size
    if (
        not is_projected
        and state.deadlines.late_from <= state.clock.latest < state.deadlines.late_until
    ):
        yield Note(
            "late_outcomes",
            f"Until {format_instant(state.deadlines.late_until)}, outcomes that wait for "
            "default_label may count late, as predictions with a longer label_timeout came first.",
        )
    if window == ALL_TIME:
        if is_projected and tables is not None and tables.switched_at is not None:
            start = format_instant(tables.switched_at)
            text = f"These figures leave out all before {start}, when feedback was switched on."
            yield Note("before_feedback", text)
    elif not (
        window.span in plan.feedback_spans
        if is_projected
        else window[1:] in [each[1:] for each in plan.windows]
    ):
        yield Note(
            "not_maintained",
            f"The window {window.label} is empty, as the store does not maintain it. The log says "
            "why, and `streameval settings` lists what it maintains.",
        )
    elif (seconds := covered_seconds(state, window, is_projected)) is not None:
        yield Note(
            "partial_window",
            f"The window {window.label} was added later than the monitor, and so far covers only "
            f"the last {format_roughly(seconds)} of its span.",
        )
    elif window.size and (profile.feedback or profile.join.relabel):
        cause = "feedback" if profile.feedback else "relabel"
        yield Note(
            "count_window",
            f"A count window holds labels as they came, so the monitor's {cause} does not correct "
            "these figures. Read a time window instead.",
        )


def unfilled(window: Window, cells: Sequence[int], all_outcomes: float) -> Iterator[Note]:
    """A note for a count window that came after some of a scope's outcomes, until it is full."""
    if window.size and (held := sum(cells)) < min(window.size, all_outcomes):
        yield Note(
            "partial_window",
            f"The window {window.label} was added later than the monitor, and so far covers only "
            f"the last {held:,} of its {window.size:,} outcomes.",
        )
