"""The join's rules. stores/lua/append_join.lua follows the same ones, step for step."""

from __future__ import annotations

from math import inf
from typing import Any, NamedTuple

from streameval import codes
from streameval.event import Event, SliceKey, new_event
from streameval.join import codes as marks
from streameval.join.entries import DetailedEntry, Entry, Index, Queue
from streameval.join.sample import Sample, rank_of
from streameval.sink import Sink

LEFTOVERS_AT_A_TIME = 1024  # passed over in search of a queue's oldest entry


class JoinSettings(NamedTuple):
    """Those of the process that records. `default_label` is a class's position, or NONE."""

    timeout: float
    max_pending: int
    default_label: int
    relabel: bool = False
    feedback: bool = False
    keeps_ids: bool = False


class Join(Sink):
    """Takes predictions and labels with ids, and hands them and their outcomes to `sink`.

    `counts` says what has become of each id. An entry carries its own timeout, default label and
    flags, so that processes with other settings can share a store. With a default label, an entry's
    `truth` is set from the start and, without FEEDBACK, its outcome is held back until it leaves.
    """

    def __init__(self, sink: Sink, counts: Any, settings: JoinSettings) -> None:
        self.sink = sink
        self.counts = counts
        self.timeout = settings.timeout
        self.max_pending = settings.max_pending
        self.default_label = settings.default_label
        self.relabel = settings.relabel
        self.keeps_ids = settings.keeps_ids
        self.id_texts: dict[str, str] | None = None  # by key, where a store's keys stand for ids
        self.index = Index()
        self.sample = Sample()
        self.predictions = Queue(codes.UNLABELLED, codes.HELD, self.index, self.sample)
        self.labels = Queue(codes.EARLY, codes.EARLY, self.index, self.sample)
        self.matched = Queue(codes.DONE, codes.DONE, self.index, self.sample)
        self.due = -inf  # nothing expires before this
        self.horizon = inf  # no event sweeps out entries whose deadlines are later than this

    def record(self, event: Event) -> None:
        if event.id is None:
            self.sink.record(event)
        else:
            self._join(event.id, event)

    def _join(self, key: str, event: Event) -> None:
        if event.recorded_at >= self.due and self.horizon >= self.due:
            # Only a few, so that no single call pays for a long silence.
            self.expire(min(event.recorded_at, self.horizon), 8)
        found = self._find(key, event.time, event.recorded_at)
        if event.kind != codes.LABEL:
            if found is None or found.state == codes.EARLY:
                self._take_prediction(found, key, event)
            else:
                self.counts[codes.PREDICTIONS + codes.DUPLICATE] += 1
                if event.flags & codes.FEEDBACK:
                    self._repeat(key, event)
        elif found is None:
            self._take_early_label(key, event)
        elif found.state == codes.UNLABELLED and found.time < event.time + found.timeout:
            self._take_label(found, event)
        elif found.state == codes.UNLABELLED:
            self.sink.record(event)
            self.counts[codes.LABELS + codes.EXPIRED] += 1
        elif type(found) is DetailedEntry and self._replaces_label(found, event):
            self._correct(found, event)
        else:
            self.counts[codes.LABELS + codes.DUPLICATE] += 1

    def _find(self, key: str, time: float, now: float) -> Entry | None:
        entry = self.index.shard(key).get(key)
        if entry is None or entry.state == codes.DONE:
            return entry
        if not (self.labels if entry.state == codes.EARLY else self.predictions).keeps(entry):
            return None
        # A correction that is dated too late must not shut out those that are in time.
        stays = entry.state == codes.HELD and entry.flags & codes.CORRECTABLE != 0
        if now >= entry.deadline or (time >= entry.time + entry.timeout and not stays):
            self._retire(entry, codes.EXPIRED, now)
        return None if entry.state == codes.GONE else entry

    # Predictions and labels

    def _take_prediction(self, label: Entry | None, key: str, event: Event) -> None:
        self.sink.record(event)
        now = event.recorded_at
        if self.sample.level and now >= self.sample.lower_at:
            self.sample.lower(now, self.timeout, self.max_pending)
        entry = self._new_prediction(key, event, label)
        is_drawn = not event.flags & marks.UNDRAWN
        if event.flags & codes.FEEDBACK and not (is_drawn and self._admit(entry, self.sample.era)):
            self.counts[codes.SKIPPED_PREDICTIONS] += 1
            if label is not None:
                self._remove_label(label)
                self.counts[codes.SKIPPED_LABELS] += 1
        elif label is None:
            self.counts[codes.PREDICTIONS + codes.PENDING] += 1
            self._enqueue(self.predictions, entry, codes.UNLABELLED, now)
        elif label.time >= event.time + self.timeout:
            self.counts[codes.PREDICTIONS + codes.EXPIRED] += 1
            self._release(entry, now)
        else:
            self._remove_label(label)
            _inherit(entry, label)
            if self._match(entry, label.truth, 0, label.time, now):
                self._enqueue(self.predictions, entry, codes.HELD, now)
            else:
                self._enqueue(self.matched, entry, codes.DONE, now)

    def _repeat(self, key: str, event: Event) -> None:
        """Report a repeated prediction, which stands for those among the ids that were left out.

        It travels as a RELEASE without a group, which earlier releases pass over. One that is known
        although it would be left out has no weight, and makes up for its part in the others'.
        """
        level = self.sample.highest[self.sample.era_of_label(event.recorded_at)]
        weight = event.flags & marks.WEIGHT_BITS
        is_left_out = event.flags & marks.UNDRAWN != 0
        is_left_out = is_left_out or (level > 0 and rank_of(self._id_text(key)) < level)
        if is_left_out or level or weight > 1 << marks.WEIGHT_SHIFT:
            repeat = new_event(codes.RELEASE, event.time, event.recorded_at)
            repeat.predicted, repeat.slice = event.predicted, event.slice
            repeat.amount, repeat.flags = event.amount, codes.FEEDBACK
            if event.score != codes.NONE:
                repeat.score = event.score & codes.CELL_MASK
            if not is_left_out:
                repeat.flags, repeat.level = codes.FEEDBACK | weight, level
            self.sink.record(repeat)

    def _take_label(self, prediction: Entry, event: Event) -> None:
        self.counts[codes.PREDICTIONS + codes.PENDING] -= 1
        self.predictions.count(prediction, -1)
        if self.relabel:
            prediction.flags |= codes.CORRECTABLE
        if self._match(prediction, event.truth, event.group, event.time, event.recorded_at):
            prediction.state = codes.HELD
            self.predictions.count(prediction, 1)
        else:
            self._enqueue(self.matched, prediction, codes.DONE, event.recorded_at)

    def _take_early_label(self, key: str, event: Event) -> None:
        self.sink.record(event)
        entry = self._new_entry(key, event.truth, event, self.relabel)
        era = self.sample.era_of_label(event.recorded_at)
        # Once ids are being left out, so are their labels, whoever sends them.
        is_sampled = event.flags & codes.FEEDBACK != 0 or not self.sample.includes(0, era)
        # Under `review`, most such labels are strays, which must not crowd out the drawn ids.
        if is_sampled and not entry.flags & marks.WEIGHT_BITS and not self._admit(entry, era):
            self.counts[codes.SKIPPED_LABELS] += 1
        else:
            self.counts[codes.LABELS + codes.PENDING] += 1
            self._enqueue(self.labels, entry, codes.EARLY, event.recorded_at)

    def _remove_label(self, label: Entry) -> None:
        self.labels.count(label, -1)
        self.index.forget(label)
        self.counts[codes.LABELS + codes.PENDING] -= 1

    def _new_entry(self, key: str, truth: int, event: Event, is_detailed: bool) -> Entry:
        entry = DetailedEntry(key) if is_detailed else Entry(key)
        entry.truth, entry.time = truth, event.time
        entry.deadline, entry.timeout = event.recorded_at + self.timeout, self.timeout
        entry.flags = (codes.CORRECTABLE if self.relabel else 0) | event.flags & marks.WEIGHT_BITS
        return entry

    def _new_prediction(self, key: str, event: Event, label: Entry | None) -> Entry:
        is_detailed = self.relabel or self.keeps_ids or event.amount != codes.NONE
        is_detailed = is_detailed or type(label) is DetailedEntry
        entry = self._new_entry(key, self.default_label, event, is_detailed)
        entry.predicted = event.predicted
        entry.score = codes.NONE if event.score == codes.NONE else event.score & codes.CELL_MASK
        entry.slice_id = codes.WHOLE if event.slice is None else event.slice.id
        if type(entry) is DetailedEntry:
            details = entry
            details.amount = event.amount
            details.id_text = self._id_text(key) if self.keeps_ids else None
        return entry

    def _id_text(self, key: str) -> str:
        return key if self.id_texts is None else self.id_texts[key]

    # Outcomes

    def _match(self, prediction: Entry, truth: int, group: int, time: float, now: float) -> bool:
        """Pair a prediction with a label, and say whether it stays until its timeout."""
        self.counts[codes.PREDICTIONS + codes.MATCHED] += 1
        self.counts[codes.LABELS + codes.MATCHED] += 1
        held = prediction.truth != codes.NONE and not prediction.flags & codes.FEEDBACK
        prediction.truth = truth
        match = self._event_of(prediction, codes.MATCH, time, now)
        match.group, match.delay = group, max(time - prediction.time, 0.0)
        if held:
            match.truth, match.previous, match.id = codes.NONE, truth, None
        else:
            prediction.flags |= codes.COUNTED
        if type(prediction) is DetailedEntry:
            details = prediction
            details.label_time, details.match_level = time, match.level
        self.sink.record(match)
        return held or prediction.flags & codes.CORRECTABLE != 0

    def _replaces_label(self, entry: DetailedEntry, event: Event) -> bool:
        if entry.state == codes.DONE or not (self.relabel or entry.flags & codes.CORRECTABLE):
            return False
        if event.time >= entry.time + entry.timeout:
            return False
        if event.flags & codes.TIMESTAMPED:
            return event.time > _label_time(entry)
        return event.truth != entry.truth and chr(event.truth) not in entry.earlier_labels

    def _correct(self, entry: DetailedEntry, event: Event) -> None:
        """Replace a label. A repeat with a later timestamp only moves the outcome in time."""
        previous, previous_time = entry.truth, _label_time(entry)
        if event.truth == previous:
            self.counts[codes.LABELS + codes.DUPLICATE] += 1
        else:
            self.counts[codes.CORRECTED_LABELS] += 1
            if chr(previous) not in entry.earlier_labels:
                entry.earlier_labels += chr(previous)
        entry.truth, entry.label_time = event.truth, max(event.time, previous_time)
        entry.flags |= codes.CORRECTABLE | codes.REVISED
        if entry.state == codes.EARLY:
            entry.time = entry.label_time
        elif entry.flags & codes.COUNTED:
            change = self._event_of(entry, codes.CORRECTION, entry.label_time, event.recorded_at)
            change.previous, change.previous_time = previous, previous_time
            # It stands for those of the ids that have left the sample since their labels came.
            # Its group is how many levels that has risen.
            change.group, entry.match_level = max(change.level - entry.match_level, 0), change.level
            if _is_error(previous, entry.predicted):
                change.id = entry.id_text
            self.sink.record(change)

    def _release(self, prediction: Entry, now: float) -> None:
        if prediction.truth != codes.NONE and not prediction.flags & codes.COUNTED:
            time = min(prediction.time + prediction.timeout, now)
            self.sink.record(self._event_of(prediction, codes.OUTCOME, time, now))

    def _event_of(self, prediction: Entry, kind: int, time: float, now: float) -> Event:
        event = new_event(kind, time, now)
        event.truth, event.predicted = prediction.truth, prediction.predicted
        event.score, event.predicted_at = prediction.score, prediction.time
        if prediction.slice_id != codes.WHOLE:
            key = SliceKey.__new__(SliceKey)  # compiled, this spares a Python call
            key.id, key.values = prediction.slice_id, None
            event.slice = key
        if prediction.flags & codes.FEEDBACK:
            event.flags = codes.FEEDBACK | prediction.flags & marks.WEIGHT_BITS
            event.level = self.sample.highest[prediction.era]
        if type(prediction) is DetailedEntry:
            details = prediction
            event.amount = details.amount
            if _is_error(event.truth, event.predicted):
                event.id = details.id_text
        return event

    # Making room

    def _admit(self, entry: Entry, era: int) -> bool:
        """Make a new entry subject to the sample, and say whether it is in it."""
        entry.flags |= codes.FEEDBACK
        entry.rank, entry.era = rank_of(self._id_text(entry.key)), era
        return self.sample.includes(entry.rank, era)

    def _enqueue(self, queue: Queue, entry: Entry, state: int, now: float) -> None:
        if entry.state == codes.GONE:  # a new one
            self.index.shard(entry.key)[entry.key] = entry
        entry.state, entry.place = state, codes.NONE
        if state == codes.DONE:
            entry.flags = 0
        else:
            self.due = min(self.due, entry.deadline)
        queue.push(entry)
        for _ in range(2):  # two, so that a store shrinks when `max_pending` is lowered
            if queue.size > self.max_pending:
                self._make_room(queue, now)

    def _make_room(self, queue: Queue, now: float) -> None:
        """Evict the oldest entry, unless it is one of the sample's."""
        sampled = self.sample.labels if queue is self.labels else self.sample.predictions
        if queue is not self.matched and sampled == queue.size:
            self._halve_sample(now)
        else:
            queue.allowance = LEFTOVERS_AT_A_TIME
            oldest = queue.oldest()
            if oldest is not None and oldest.flags & codes.FEEDBACK:
                self._halve_sample(now)
            elif oldest is not None:
                self._retire(oldest, codes.EVICTED, now)

    def _halve_sample(self, now: float) -> None:
        """The dropped entries are counted out at once, and swept out later."""
        unlabelled, held, early = self.sample.rise(now + self.timeout)
        self.predictions.size -= unlabelled + held
        self.predictions.dropped += unlabelled + held
        self.labels.size -= early
        self.labels.dropped += early
        self.counts[codes.PREDICTIONS + codes.PENDING] -= unlabelled
        self.counts[codes.SKIPPED_PREDICTIONS] += unlabelled
        self.counts[codes.LABELS + codes.PENDING] -= early
        self.counts[codes.SKIPPED_LABELS] += early

    def _retire(self, entry: Entry, result: int, now: float) -> None:
        if entry.state == codes.DONE:
            self.matched.count(entry, -1)
        elif entry.state == codes.EARLY:
            self.labels.count(entry, -1)
            if entry.flags & marks.WEIGHT_BITS:
                result = codes.SKIPPED_LABELS - codes.LABELS
            self._count_departure(codes.LABELS, result)
        else:
            self.predictions.count(entry, -1)
            self._release(entry, now)
            if entry.state == codes.UNLABELLED:
                self._count_departure(codes.PREDICTIONS, result)
        if entry.state == codes.HELD:
            self._enqueue(self.matched, entry, codes.DONE, now)
        else:
            self.index.forget(entry)

    def _count_departure(self, side: int, result: int) -> None:
        self.counts[side + codes.PENDING] -= 1
        self.counts[side + result] += 1

    def expire(self, now: float, limit: int) -> None:
        """Retire up to `limit` overdue predictions, and as many labels."""
        due = self._expire(self.predictions, now, limit)
        self.due = min(due, self._expire(self.labels, now, limit))

    def _expire(self, queue: Queue, now: float, limit: int) -> float:
        """Returns when to look at the queue again."""
        queue.allowance = limit + LEFTOVERS_AT_A_TIME
        while True:
            oldest = queue.oldest()
            if oldest is None:
                return inf if queue.allowance else now
            if not limit or now < oldest.deadline:
                return oldest.deadline
            self._retire(oldest, codes.EXPIRED, now)
            limit -= 1


def _inherit(prediction: Entry, label: Entry) -> None:
    """Give a prediction the history of the label that waited for it."""
    prediction.flags |= label.flags & codes.CORRECTABLE
    if label.flags & codes.FEEDBACK:
        prediction.era = label.era
    if type(prediction) is DetailedEntry and type(label) is DetailedEntry:
        details, label_details = prediction, label
        details.earlier_labels = label_details.earlier_labels


def _label_time(entry: DetailedEntry) -> float:
    """Of a label from before `relabel`, only its prediction's time is known."""
    is_known = entry.state == codes.HELD and entry.flags & codes.CORRECTABLE != 0
    return entry.label_time if is_known else entry.time


def _is_error(truth: int, predicted: int) -> bool:
    return predicted != codes.NONE and truth != predicted
