"""All that one monitor has counted. The same events in the same order give the same state."""

from __future__ import annotations

from array import array
from collections import deque
from collections.abc import Sequence
from math import inf
from typing import Any

import numpy as np

from streameval import codes
from streameval.alarms.alarm_set import AlarmSet
from streameval.alarms.falls import Transition
from streameval.alarms.notices import Notices
from streameval.counts.calendar import Calendar
from streameval.counts.deadlines import Deadlines
from streameval.counts.examples import Examples
from streameval.counts.plan import Plan
from streameval.counts.run import Run
from streameval.counts.scope import Scope, ScopeSettings
from streameval.counts.shadows import Shadows
from streameval.errors import Reason
from streameval.event import MISSING_VALUE, OTHER_VALUE, Event, SliceKey, new_event
from streameval.feedback.tables import FeedbackTables, miscount_of
from streameval.metrics.bins import DELAY_BOUNDS
from streameval.runtime.arrays import fill, to_bytes, zeros
from streameval.runtime.clock import Clock
from streameval.runtime.lock import Lock
from streameval.runtime.threads import interruptible
from streameval.sink import Sink

MAX_RETIRED = 10_000
RECENT_MASK = 1023


class MonitorState(Sink):
    """All of one monitor's counts. Hold `lock` to use them.

    Alarm changes are delivered when it is released.
    """

    def __init__(self, classes: int, positive: int, clock: Clock, lock: Lock) -> None:
        self.scope_settings = ScopeSettings(classes, positive, clock)
        self.clock = clock
        self.lock = lock
        self.whole = Scope(self.scope_settings, codes.WHOLE, ())
        self.calendar = Calendar(self.whole, classes)
        self.slices: dict[int, Scope] = {}
        # By the low bits of their ids, as boxing an id for the dict costs as much as counting.
        self.recent_slices: list[Scope | None] = [None] * (RECENT_MASK + 1)
        self.max_slices = 0
        self.unsliced: SliceKey | None = None  # takes the events from before the first slice name
        self.plan = Plan()
        self.deadlines = Deadlines()
        # For each time window that began after the counting did, when. True marks `feedback`'s.
        self.window_starts: dict[tuple[float, bool], float] = {}
        self.retired: dict[int, None] = {}
        self.alarms = AlarmSet(classes, positive, self.report)
        self.notices = Notices()
        self.feedback: FeedbackTables | None = None
        self.examples = Examples(positive)
        self.shadows = Shadows(classes, positive, clock)
        self.transitions: deque[Transition] = deque()
        self.outcomes = 0
        self.join_counts = zeros(codes.ALL_JOIN_COUNTS)
        self.delay_bounds = array("d", DELAY_BOUNDS)
        self.delays = zeros(len(DELAY_BOUNDS) + 1)
        self.delay_sum = 0.0
        self.last_label = -inf
        self.errors: dict[str, int] = {}
        self.batch_ids: dict[str, None] = {}
        self.reused = new_event(codes.UPDATE, 0, 0)

    def configure(self, plan: Plan, time: float) -> None:
        """Keep just what the plan has. What is new starts empty."""
        self._note_new_windows(plan, time)
        self.plan, shape = plan, self.scope_settings
        shape.sizes = [window.size for window in plan.windows if window.size]
        shape.spans = [window.span for window in plan.windows if window.span]
        for scope in (self.whole, *self.slices.values()):
            scope.follow_settings()
        self.calendar.timeout = plan.timeout
        self.examples.configure(
            plan.examples, max(plan.timeout, 0, *shape.spans, *plan.feedback_spans)
        )
        self.reused.flags = codes.FEEDBACK if plan.feedback else 0
        if not plan.feedback:
            self.feedback = None
        elif self.feedback is None:
            switched_at = time if any(self.whole.predictions()) else None
            self.feedback = FeedbackTables(shape.classes, shape.positive, self.clock, switched_at)
        if self.feedback is not None:
            self.feedback.configure(plan.feedback, plan.feedback_spans)
        self.shadows.configure(plan.feedback, time)
        is_switched = self.feedback is not None and self.feedback.switched_at is not None
        self.alarms.configure(plan.alarms, time, is_switched)
        self.notices.keep_only(
            [figure for figure, each in self.alarms.leading().items() if each.open]
        )

    def _note_new_windows(self, plan: Plan, time: float) -> None:
        starts, kept = {}, _spans_of(self.plan)
        for key in _spans_of(plan):
            is_late = any(self.whole.predictions()) if key[1] else self.outcomes > 0
            if key in self.window_starts or (is_late and key not in kept):
                starts[key] = self.window_starts.get(key, time)
        self.window_starts = starts

    def record(self, event: Event) -> None:
        if event.kind == codes.RELEASE and event.group:
            self.alarms.release(event.group, event.time)
        elif event.flags & codes.DELAY_ONLY:
            if self.feedback is not None:
                self.feedback.observe(event, codes.WHOLE)
        else:
            key = event.slice
            slice_id = codes.WHOLE if key is None else key.id
            if key is not None and slice_id < 0:
                key = self._count_shadow(event, key, ~slice_id)
            if key is None:
                key = self.unsliced
            if event.kind == codes.CORRECTION:
                self._correct(event, None if key is None else self._origin(key.id))
            elif event.kind == codes.RELEASE:  # a repeat, which only projections allow for
                scope = None if key is None else self._origin(key.id)
                self.calendar.take_back(event, miscount_of(event))
                self._pass_on(event, codes.WHOLE if scope is None else scope.slice_id)
            elif key is None:
                self._count(event, None)
            elif event.kind <= codes.PREDICTION:
                self._count(event, self._admit(key, 1))
            else:
                self._count(event, self._origin(key.id))

    def _count_shadow(self, event: Event, carrier: SliceKey, tag: int) -> SliceKey | None:
        """Count an event whose key carries a shadow's class, and return its real slice."""
        self.shadows.observe(event, tag)
        if len(self.shadows.keys) > 2 * (len(self.slices) + len(self.retired)) + 1000:
            self.shadows.remember_only([*self.slices, *self.retired])
        return self.shadows.slice_of(carrier, tag)

    def update_now(
        self,
        truth: int,
        predicted: int,
        score: int,
        amount: int,
        shadow: int,
        slice_key: SliceKey | None,
    ) -> None:
        """Count an UPDATE without making an event for it. Takes the lock itself."""
        now = self.clock.read()
        self.lock.acquire()
        try:
            event = self.reused
            event.truth, event.predicted = truth, predicted
            event.score, event.amount = score, amount
            event.time = event.predicted_at = event.recorded_at = now
            if shadow != codes.NONE:
                self.shadows.observe_own(event, shadow, slice_key)
            if slice_key is not None:
                self._count(event, self._admit(slice_key, 1))
            elif self._is_ordinary(now):
                self.whole.add(event)
                self._finish_update(truth, predicted, now)
            else:
                self._count(event, None)
        finally:
            self.lock.release()

    def update_bare(self, truth: int, predicted: int) -> None:
        """`update_now` for the commonest call, which has nothing else, in the fewest steps."""
        now = self.clock.read()
        self.lock.acquire()
        try:
            if self.whole.is_plain and self._is_ordinary(now):
                self.whole.predicted[predicted] += 1
                self.whole.outcomes.add_one(truth * self.scope_settings.classes + predicted, now)
                self._finish_update(truth, predicted, now)
            else:
                event = self.reused
                event.truth, event.predicted = truth, predicted
                event.score = event.amount = codes.NONE
                event.time = event.predicted_at = event.recorded_at = now
                self._count(event, None)
        finally:
            self.lock.release()

    def _is_ordinary(self, now: float) -> bool:
        """Whether neither the calendar nor `feedback` needs to see an event of this time."""
        return self.feedback is None and self.calendar.start <= now < self.calendar.end

    def _finish_update(self, truth: int, predicted: int, now: float) -> None:
        """What is left of `_count` for an ordinary outcome that the whole has counted."""
        self.outcomes += 1
        self._note_label(now)
        if self.alarms.first is not None:
            self.alarms.first.observe_outcome(truth, predicted, now)

    def record_table(self, rows: list[Event], seed: int, time: float) -> None:
        """Count events that stand for many each, and have no order."""
        scopes = [self._scope_of_row(row) for row in rows]
        for row, scope in zip(rows, scopes, strict=True):
            self.whole.prepare_for(row)  # so that each series sees the whole table
            if scope is not None:
                scope.prepare_for(row)
        for row, scope in zip(rows, scopes, strict=True):
            if row.kind == codes.CORRECTION:
                self._correct(row, scope)
            elif row.kind == codes.UPDATE or row.truth != codes.NONE:
                self._count(row, scope)
        for scope in {self.whole, *scopes}:
            if scope is not None:
                scope.end_table(seed)
        self.alarms.release(codes.TABLE_GROUP, time)

    def _count(self, event: Event, scope: Scope | None) -> None:
        """Count an event in the whole and, if it has one, in its slice's `scope`."""
        slice_id = codes.WHOLE
        if scope is not None and event.amount != codes.NONE:
            scope.prepare_for(event)  # if memory runs out, the whole must not have counted it
        is_today = self.calendar.start <= event.predicted_at < self.calendar.end
        if event.kind >= codes.MATCH or not is_today:
            self.calendar.take(event)
        self.whole.add(event)
        if scope is not None:
            scope.add(event)
            slice_id = scope.slice_id
        if event.kind != codes.OUTCOME and (event.truth != codes.NONE or event.kind >= codes.LABEL):
            self._note_label(event.time)
            if event.delay >= 0:
                self._note_delay(event.delay, event.copies)
        if event.truth != codes.NONE and event.predicted != codes.NONE:
            self.outcomes += event.copies
        if self.alarms.first is not None:
            self.alarms.observe(event, slice_id)
        self._pass_on(event, slice_id)

    def _correct(self, event: Event, scope: Scope | None) -> None:
        """The alarms here keep the label that they first saw."""
        self._note_label(event.time)
        if codes.NONE not in (event.truth, event.previous, event.predicted):
            self.calendar.take(event)
            self.whole.correct(event)
            if scope is not None:
                scope.correct(event)
        self._pass_on(event, codes.WHOLE if scope is None else scope.slice_id)

    def _pass_on(self, event: Event, slice_id: int) -> None:
        if self.feedback is not None:
            self.feedback.observe(event, slice_id)
        if event.id is not None and event.kind >= codes.MATCH and self.examples.size:
            self.examples.observe(event, slice_id)

    def record_run(self, run: Run) -> None:
        """`record` for each row of a run of UPDATEs."""
        if self.feedback is not None:  # its tables take events one at a time
            run.open()
            event = new_event(codes.UPDATE, run.common.time, run.common.recorded_at)
            for row in range(run.size):
                run.fill(event, row)
                event.slice = run.slice_key(row)
                self.record(event)
            return
        self.whole.prepare_for_rows(run, 0, run.size)
        slice_ids = None
        if run.has_slices:
            slice_ids = self._add_to_slices(run)
        elif run.common.slice is not None:
            slice_ids = self._add_to_slice(run, run.common.slice)
        first, last = run.time_range()
        self.calendar.take_run(run, first, last)
        outcomes = self.whole.add_rows(run, 0, run.size)
        if outcomes == run.size or (outcomes and not run.has_times):
            self._note_label(run.time_of(0))
            self._note_label(last)
        else:
            run.open()
            for row in range(run.size):
                if run.truth[row] != codes.NONE:
                    self._note_label(run.time_of(row))
        if self.alarms.first is not None:
            run.open()
            self.alarms.observe_run(
                run.truth, run.predicted, slice_ids, run.times, run.common.time, self.outcomes
            )
        self.outcomes += outcomes

    def takes_words(self, run: Run) -> bool:
        """Whether a run is counted 32 rows at a time, as nothing needs to see each of them."""
        is_watched = self.alarms.first is not None or self.feedback is not None
        return run.is_plain and not is_watched and self.whole.is_plain

    def _add_to_slice(self, run: Run, slice_key: SliceKey) -> Any:
        """Returns each row's slice id, if an alarm may need it."""
        scope = self._admit(slice_key, run.size)
        scope.prepare_for_rows(run, 0, run.size)
        scope.add_rows(run, 0, run.size)
        return None if self.alarms.first is None else np.full(run.size, scope.slice_id, "q").data

    def _add_to_slices(self, run: Run) -> Any:
        """Returns each row's slice id. Slices are admitted in the order in which they turn up."""
        sizes, seen = zeros(len(run.keys)), []
        for row in range(run.size):
            key = run.slices[row]
            if not sizes[key]:
                seen.append(key)
            sizes[key] += 1
        # Keys past the cap share a scope, and so a group.
        numbers: dict[Scope, int] = {}
        groups, ids, bounds = zeros(len(sizes)), zeros(len(sizes)), zeros(len(seen) + 1)
        for key in seen:
            scope = self._admit(run.keys[key], sizes[key])
            groups[key], ids[key] = numbers.setdefault(scope, len(numbers)), scope.slice_id
            bounds[groups[key] + 1] += sizes[key]
        for group in range(len(numbers)):
            bounds[group + 1] += bounds[group]
        grouped = run.grouped(groups, np.array(bounds).data)
        for scope, group in numbers.items():
            scope.prepare_for_rows(grouped, bounds[group], bounds[group + 1])
        for scope, group in numbers.items():
            scope.add_rows(grouped, bounds[group], bounds[group + 1])
        return None if self.alarms.first is None else np.take(ids, run.slices).data

    def _note_label(self, time: float) -> None:
        if time > self.last_label:
            self.last_label = time
        elif time < self.last_label > self.clock.latest + codes.MAX_SECONDS_AHEAD:
            self.last_label = time  # the clock was set back

    def _note_delay(self, delay: float, copies: int) -> None:
        bucket = 0
        while bucket < len(self.delay_bounds) and delay > self.delay_bounds[bucket]:
            bucket += 1
        self.delays[bucket] += copies
        self.delay_sum += delay * copies

    def count_error(self, reason: str, count: int) -> None:
        self.errors[reason] = self.errors.get(reason, 0) + count

    def add_join_counts(self, changes: Sequence[int]) -> None:
        if len(changes) not in (codes.JOIN_COUNTS, codes.ALL_JOIN_COUNTS):
            raise ValueError(f"the join has no {len(changes)} counts")
        for index in range(len(changes)):
            self.join_counts[index] += changes[index]

    def _find(self, slice_id: int) -> Scope | None:
        scope = self.recent_slices[slice_id & RECENT_MASK]
        if scope is None or scope.slice_id != slice_id:
            scope = self.recent_slices[slice_id & RECENT_MASK] = self.slices.get(slice_id)
        return scope

    def _admit(self, slice_key: SliceKey, predictions: int) -> Scope:
        """The slice for a prediction: its own if there is room, or else the overflow's."""
        scope = self._find(slice_key.id)
        if scope is not None:
            return scope
        self.retired.pop(slice_key.id, None)
        slice_id, values = slice_key.id, slice_key.values or ()
        if len(self.slices) - (codes.OTHER in self.slices) >= self.max_slices:
            self.count_error(Reason.SLICE_OVERFLOW, predictions)
            slice_id, values = codes.OTHER, (OTHER_VALUE,) * len(values)
        if slice_id not in self.slices:
            self.slices[slice_id] = Scope(self.scope_settings, slice_id, values)
        return self.slices[slice_id]

    def _origin(self, slice_id: int) -> Scope | None:
        """The slice that took a prediction, unless it has since been removed."""
        scope = self._find(slice_id)
        if scope is None and slice_id not in self.retired:
            return self.slices.get(codes.OTHER)
        return scope

    def _scope_of_row(self, row: Event) -> Scope | None:
        predictions = row.copies if row.kind == codes.UPDATE else 0
        key = row.slice or self.unsliced
        if key is None or (not predictions and key.id in self.retired):
            return None
        return self._admit(key, predictions)

    def remove_slice(self, slice_id: int, time: float) -> None:
        if slice_id in self.slices:
            self.alarms.remove_slice(slice_id, time)
            if self.feedback is not None:
                self.feedback.remove_slice(slice_id)
            self.examples.remove_slice(slice_id)
            del self.slices[slice_id]
            self.recent_slices[slice_id & RECENT_MASK] = None
            self.retired[slice_id] = None
            if len(self.retired) > MAX_RETIRED:
                del self.retired[next(iter(self.retired))]

    def drop_name(self, position: int, time: float) -> None:
        """Retire the slices that have a value for one of the names."""
        for slice_id, scope in list(self.slices.items()):
            value = scope.values[position : position + 1]
            if slice_id != codes.OTHER and value not in ((), (MISSING_VALUE,)):
                self.remove_slice(slice_id, time)

    def scope(self, slice_id: int) -> Scope | None:
        return self.whole if slice_id == codes.WHOLE else self.slices.get(slice_id)

    def report(self, transition: Transition) -> None:
        """Record that an alarm opened or closed, and queue the news."""
        episode, alarm = transition.episode, self.alarms.by_settings[transition.alarm]
        if (scope := self.scope(episode.slice_id)) is not None:
            episode = episode._replace(slice_values=scope.values)
        if (noted := alarm.note(episode)) is not None:
            self._queue(transition._replace(episode=noted))
            if self.alarms.is_leading(alarm.settings):
                self.notices.observe(alarm.settings.figure, noted, bool(alarm.open))

    def _queue(self, transition: Transition) -> None:
        outcomes = self.outcomes if transition.outcomes < 0 else transition.outcomes
        self.transitions.append(transition._replace(outcomes=outcomes))
        self.lock.has_changes = True

    def report_differences(self, earlier: MonitorState, time: float) -> None:
        """Replace the news from replaying history with how the alarms differ from `earlier`'s."""
        self.transitions.clear()
        for transition in self.alarms.differences(earlier.alarms, time):
            self._queue(transition)

    def dump(self) -> dict[str, Any]:
        """Each slice is left as the method that dumps it. Call those before counting any more."""
        counts = list(self.join_counts)
        self.examples.expire(self.clock.latest)
        optional: dict[str, object] = {
            "more_join_counts": any(counts[codes.JOIN_COUNTS :]) and counts[codes.JOIN_COUNTS :],
            "examples": self.examples.dump(),
            "shadows": self.shadows.dump(),
            "example_times": self.examples.dump_times(),
            "calendar": self.calendar.dump(),
            "notices": self.notices.dump(),
            "deadlines": self.deadlines.dump(),
            "window_starts": list(self.window_starts.items()),
        }
        if self.feedback is not None:
            is_switched, tests = (
                self.feedback.switched_at is not None,
                self.alarms.dump_cohort_tests(),
            )
            verdicts = {"has_predecessors": is_switched, "alarms": tests}
            optional["feedback"] = self.feedback.dump() | {"verdicts": verdicts}
        return {key: value for key, value in optional.items() if value} | {
            "whole": self.whole.dump(),
            "slices": [[each.slice_id, each.values, each.dump] for each in self.slices.values()],
            "retired": list(self.retired),
            "alarms": self.alarms.dump(),
            "outcomes": self.outcomes,
            "books": to_bytes(array("q", counts[: codes.JOIN_COUNTS])),
            "delays": to_bytes(self.delays),
            "delay_sum": self.delay_sum,
            "last_label": None if self.last_label == -inf else self.last_label,
            "errors": dict(self.errors),
            "batch_ids": list(self.batch_ids),
        }

    def restore(self, state: dict[str, Any]) -> None:
        """Fill a new state that has been configured as the dumped one was."""
        self.whole.restore(state["whole"])
        self.calendar.restore(state.get("calendar"))
        for slice_id, values, stored in interruptible(state["slices"]):
            self.slices[slice_id] = Scope(self.scope_settings, slice_id, tuple(values))
            self.slices[slice_id].restore(stored)
        self.retired = dict.fromkeys(state["retired"])
        self.shadows.restore(state.get("shadows", []), [*self.slices, *self.retired])
        cohort_tests = []
        if self.feedback is not None:
            self.feedback.restore(state["feedback"])
            cohort_tests = state["feedback"]["verdicts"]["alarms"]
        self.alarms.restore(state["alarms"], cohort_tests)
        if "notices" in state:
            self.notices.restore(state["notices"])
        else:
            for figure, alarm in self.alarms.leading().items():
                for episode in alarm.open.values():
                    self.notices.observe(figure, episode, True)
        self.window_starts = {tuple(key): time for key, time in state.get("window_starts", ())}
        self.deadlines = Deadlines(*map(float, state.get("deadlines", ())))
        self.outcomes = state["outcomes"]
        self.add_join_counts([*array("q", state["books"]), *state.get("more_join_counts", ())])
        fill(self.delays, state["delays"])
        self.delay_sum = state["delay_sum"]
        self.last_label = -inf if state["last_label"] is None else state["last_label"]
        self.examples.restore(
            state.get("examples", []), state.get("example_times", ()), self.last_label
        )
        self.errors = state["errors"]
        self.batch_ids = dict.fromkeys(state["batch_ids"])


def _spans_of(plan: Plan) -> list[tuple[float, bool]]:
    plain = [(window.span, False) for window in plan.windows if window.span]
    return plain + [(span, True) for span in plan.feedback_spans]
