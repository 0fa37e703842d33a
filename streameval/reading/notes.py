"""The notes of a snapshot that say when its counts are not what their name promises."""

from collections.abc import Iterator, Mapping, Sequence
from math import ceil, floor, inf, log10

from streameval import codes
from streameval.backends.backend import Backend
from streameval.backends.terms import Terms
from streameval.counts.state import MonitorState
from streameval.counts.windows import ALL_TIME, Window
from streameval.durations import format_instant, format_roughly
from streameval.errors import logger
from streameval.join.join import JoinSettings
from streameval.metrics.notes import Note
from streameval.stores.profiles import Profile

MIN_SECONDS = 60  # of traffic, before it gives a rate
HEADROOM = 1.2


class MonitorNotes:
    """The notes that hold for every window and slice. Each kind is logged once."""

    def __init__(self, name: str, backend: Backend, state: MonitorState, terms: Terms) -> None:
        self._name, self._backend = name, backend
        self._evictions = EvictionWatch(terms.profile.join)
        self._difference = terms.difference()
        self._logged: set[str] = set()
        self.of_join(state)

    def given(self, state: MonitorState, warnings: Mapping[str, str]) -> tuple[Note, ...]:
        """What every snapshot says, with the warnings about its labels."""
        if unread := self._backend.unread_reason():
            return (unread_note(unread),)
        found = [*(Note(*each) for each in warnings.items()), *self.of_join(state)]
        for note in found:
            if note.kind not in self._logged:
                self._logged.add(note.kind)
                logger.warning("monitor %r: %s", self._name, note)
        if self._difference:  # the backend logs this one
            found.append(Note("definition", self._difference))
        return tuple(found)

    def of_join(self, state: MonitorState) -> list[Note]:
        """What any figure of joined labels must say, whatever its span."""
        if self._backend.unread_reason():
            return []
        with state.lock:
            counts = list(state.join_counts)
        text = self._evictions.note(counts, state.clock.latest)
        return [Note("evictions", text)] if text else []


def unread_note(reason: str) -> Note:
    return Note("unread", f"Nothing is known, as {reason}.")


def covered_seconds(state: MonitorState, window: Window, has_feedback: bool) -> float | None:
    start = state.window_starts.get((window.span or 0, has_feedback))
    if start is None or (seconds := max(state.clock.latest - start, 0)) >= (window.span or 0):
        return None
    return seconds


def of_window(state: MonitorState, window: Window, profile: Profile) -> Iterator[Note]:
    plan, tables = state.plan, state.feedback
    is_projected = profile.feedback is not None and not window.size
    late = state.deadlines
    if not is_projected and late.late_from <= state.clock.latest < late.late_until:
        yield Note(
            "late_outcomes",
            f"Until {format_instant(late.late_until)}, outcomes that wait for "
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
        yield _partial(window, f"{format_roughly(seconds)} of its span")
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
        yield _partial(window, f"{held:,} of its {window.size:,} outcomes")


def _partial(window: Window, covered: str) -> Note:
    text = f"The window {window.label} was added later than the monitor, and so far covers only"
    return Note("partial_window", f"{text} the last {covered}.")


class EvictionWatch:
    """Says when the join evicts predictions, and how much room the traffic so far has needed."""

    def __init__(self, settings: JoinSettings) -> None:
        self._settings = settings
        self._first: tuple[float, int] | None = None
        self._evicted, self._evicted_at = 0, -inf

    def note(self, counts: list[int], now: float) -> str | None:
        evicted = counts[codes.PREDICTIONS + codes.EVICTED]
        pending = counts[codes.PREDICTIONS + codes.PENDING]
        waited = evicted + pending + counts[codes.PREDICTIONS + codes.EXPIRED]
        if self._settings.default_label != codes.NONE:  # a labelled one keeps its place then
            waited += counts[codes.PREDICTIONS + codes.MATCHED]
        if self._first is None or waited < self._first[1]:
            self._first, self._evicted = (now, waited), evicted
        if evicted > self._evicted:
            self._evicted, self._evicted_at = evicted, now
        is_full = evicted and pending >= 0.9 * self._settings.max_pending
        if not (is_full or now - self._evicted_at < self._settings.timeout):
            return None
        return (
            f"The join is full, and has evicted {evicted:,} predictions that were waiting for "
            "their labels, so the figures lack those. "
            f"This traffic needs {self._need(waited, now)}."
        )

    def _need(self, waited: int, now: float) -> str:
        since, earlier = self._first or (now, waited)
        needed = float(waited - earlier)
        if now - since >= MIN_SECONDS:
            needed *= self._settings.timeout / (now - since)
        if needed <= self._settings.max_pending:
            return f"a max_pending above {self._settings.max_pending:,}"
        step = 10 ** max(floor(log10(needed * HEADROOM)) - 1, 0)
        return f"max_pending={ceil(needed * HEADROOM / step) * step:_}"
