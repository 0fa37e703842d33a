"""The rules of the join with all its features, and with no thought for speed."""

from collections import Counter
from dataclasses import dataclass, field

from streameval import codes
from streameval.event import Event
from streameval.join.codes import UNDRAWN, WEIGHT_BITS, WEIGHT_SHIFT
from streameval.join.sample import rank_of
from tests.join.joins import TIMEOUT, described, event


@dataclass
class Label:
    truth: int
    time: float
    earlier: set = field(default_factory=set)


@dataclass
class Waiting:
    """A prediction, or a label that came first."""

    event: Event
    is_sampled: bool
    level: int  # the highest that it has lived through
    is_correctable: bool
    label: Label | None = None
    default: int = codes.NONE
    keeps_id: bool = False
    counted_level: int | None = None

    @property
    def is_prediction(self):
        return self.event.kind == codes.PREDICTION

    @property
    def time(self):
        return self.event.time if self.is_prediction else self.label.time

    @property
    def is_left_out(self):
        is_undrawn = self.event.flags & UNDRAWN
        return self.is_sampled and (is_undrawn or rank_of(self.event.id) < self.level)


class NaiveJoin:
    def __init__(self, settings):
        self.settings, self.tally = settings, Counter()
        self.predictions, self.labels, self.matched = {}, {}, []
        self.level = self.level_before_fall = self.peak = self.lower_at = self.settled_at = 0

    @property
    def counts(self):
        unlabelled = sum(each.label is None for each in self.predictions.values())
        pending = {codes.PENDING: unlabelled, codes.LABELS + codes.PENDING: len(self.labels)}
        return self.tally + Counter(pending)

    def send(self, events, now):
        self.now, self.logged = now, []
        for each in events:
            found = self.find(each)
            (self.predict if each.kind == codes.PREDICTION else self.label)(each, found)
        for waiting in [*self.predictions.values(), *self.labels.values()]:
            if now >= waiting.event.recorded_at + TIMEOUT:
                self.retire(waiting, codes.EXPIRED)
        return self.logged

    def find(self, new):
        found = self.predictions.get(new.id) or self.labels.get(new.id)
        if found is None or new.time < found.time + TIMEOUT:
            return found
        if found.is_prediction and found.label and found.is_correctable:
            return found
        return self.retire(found, codes.EXPIRED)

    def predict(self, new, early):
        if new.id in self.predictions or new.id in self.matched:
            self.tally[codes.PREDICTIONS + codes.DUPLICATE] += 1
            if new.flags & codes.FEEDBACK:
                self.repeat(new)
            return
        self.logged.append(described(new))
        if self.level and self.now >= self.lower_at:
            self.lower()
        waiting = Waiting(new, bool(new.flags & codes.FEEDBACK), self.level, self.settings.relabel)
        waiting.default, waiting.keeps_id = self.settings.default_label, self.settings.keeps_ids
        if waiting.is_left_out:
            self.tally[codes.SKIPPED_PREDICTIONS] += 1
            self.tally[codes.SKIPPED_LABELS] += self.labels.pop(new.id, None) is not None
        elif early is None:
            self.add(self.predictions, waiting)
        elif early.time >= new.time + TIMEOUT:
            self.tally[codes.PREDICTIONS + codes.EXPIRED] += 1
            self.release(waiting)
        else:
            del self.labels[new.id]
            waiting.is_correctable |= early.is_correctable
            waiting.level = early.level if early.is_sampled else waiting.level
            if self.match(waiting, early.label):
                self.add(self.predictions, waiting)

    def repeat(self, new):
        level = max(self.level, self.level_before_fall * (self.now < self.settled_at))
        is_left_out = new.flags & UNDRAWN or rank_of(new.id) < level
        if is_left_out or level or (new.flags & WEIGHT_BITS) >> WEIGHT_SHIFT > 1:
            repeat = Waiting(new, True, 0 if is_left_out else level, False)
            self.log(repeat, codes.RELEASE, codes.NONE, new.time)
            if is_left_out:
                self.logged[-1]["flags"] = codes.FEEDBACK

    def label(self, new, found):
        if new.id in self.matched:
            self.tally[codes.LABELS + codes.DUPLICATE] += 1
        elif found is None:
            self.logged.append(described(new))
            level = max(self.level, self.level_before_fall * (self.now < self.settled_at))
            is_sampled = bool(new.flags & codes.FEEDBACK or level) and not new.flags & WEIGHT_BITS
            early = Waiting(new, is_sampled, level, self.settings.relabel)
            early.label = Label(new.truth, new.time)
            if early.is_left_out:
                self.tally[codes.SKIPPED_LABELS] += 1
            else:
                self.add(self.labels, early)
        elif found.label:
            self.relabel(new, found)
        elif found.time >= new.time + TIMEOUT:
            self.logged.append(described(new))
            self.tally[codes.LABELS + codes.EXPIRED] += 1
        else:
            found.is_correctable |= self.settings.relabel
            if not self.match(found, Label(new.truth, new.time)):
                del self.predictions[new.id]

    def match(self, waiting, label):
        self.tally.update([codes.PREDICTIONS + codes.MATCHED, codes.LABELS + codes.MATCHED])
        waiting.label = label
        is_held = waiting.default != codes.NONE and not waiting.is_sampled
        truth, delay = codes.NONE if is_held else label.truth, max(label.time - waiting.time, 0)
        self.log(waiting, codes.MATCH, truth, label.time, delay=delay)
        self.logged[-1]["previous"] = label.truth if is_held else codes.NONE
        waiting.counted_level = None if is_held else self.logged[-1]["level"]
        if not (is_held or waiting.is_correctable):
            self.remember(waiting)
        return is_held or waiting.is_correctable

    def relabel(self, new, found):
        old = found.label
        old_time = old.time if found.is_correctable else found.time
        if new.flags & codes.TIMESTAMPED:
            wins = new.time > old_time
        else:
            wins = new.truth not in {old.truth, *old.earlier}
        wins &= (found.is_correctable or self.settings.relabel) and new.time < found.time + TIMEOUT
        is_change = wins and new.truth != old.truth
        self.tally[codes.CORRECTED_LABELS if is_change else codes.LABELS + codes.DUPLICATE] += 1
        if wins:
            found.is_correctable = True
            found.label = Label(new.truth, max(new.time, old_time), {old.truth, *old.earlier})
        if wins and found.counted_level is not None:
            undone = {"previous": old.truth, "previous_time": old_time}
            self.log(found, codes.CORRECTION, new.truth, found.label.time, **undone)

    def log(self, waiting, kind, truth, time, **fields):
        source = waiting.event
        wrong = {truth, fields.get("previous", codes.NONE)} - {codes.NONE, source.predicted}
        is_example = waiting.keeps_id and wrong and source.predicted != codes.NONE
        made = event(kind, source.id if is_example else None, self.now, time=time, **fields)
        made.truth, made.predicted, made.slice = truth, source.predicted, source.slice
        made.score = source.score if source.score == codes.NONE else source.score & codes.CELL_MASK
        made.amount, made.predicted_at = source.amount, source.time
        made.flags, made.level = (codes.FEEDBACK, waiting.level) if waiting.is_sampled else (0, 0)
        made.flags |= source.flags & WEIGHT_BITS
        self.logged.append(described(made))

    def release(self, waiting):
        truth = waiting.label.truth if waiting.label else waiting.default
        if truth != codes.NONE and waiting.counted_level is None:
            self.log(waiting, codes.OUTCOME, truth, min(waiting.time + TIMEOUT, self.now))

    def remember(self, waiting):
        self.matched = [*self.matched, waiting.event.id][-self.settings.max_pending :]

    def retire(self, waiting, result):
        if not waiting.is_prediction:
            del self.labels[waiting.event.id]
            is_stray = waiting.event.flags & WEIGHT_BITS
            self.tally[codes.SKIPPED_LABELS if is_stray else codes.LABELS + result] += 1
            return
        del self.predictions[waiting.event.id]
        self.release(waiting)
        if waiting.label:
            self.remember(waiting)
        else:
            self.tally[codes.PREDICTIONS + result] += 1

    def add(self, queue, waiting):
        queue[waiting.event.id] = waiting
        self.peak = max(self.peak, self.sampled())
        for _ in range(2):
            if len(queue) > self.settings.max_pending:
                oldest = next(iter(queue.values()))
                self.rise() if oldest.is_sampled else self.retire(oldest, codes.EVICTED)

    def sampled(self):
        queues = self.predictions, self.labels
        return max(sum(each.is_sampled for each in queue.values()) for queue in queues)

    def rise(self):
        self.level, self.lower_at = self.level + 1, self.now + TIMEOUT
        for queue in (self.predictions, self.labels):
            for id, waiting in list(queue.items()):
                waiting.level = max(waiting.level, self.level)
                if waiting.is_left_out:
                    del queue[id]
                    self.tally[codes.SKIPPED_LABELS] += not waiting.is_prediction
                    self.tally[codes.SKIPPED_PREDICTIONS] += waiting.label is None

    def lower(self):
        peak = 0 if self.now >= self.lower_at + TIMEOUT else self.peak
        fits = [k for k in range(self.level) if peak << self.level - k <= self.settings.max_pending]
        self.peak, self.lower_at = self.sampled(), self.now + TIMEOUT / 4
        if fits:
            self.level_before_fall, self.level = self.level, fits[0]
            self.lower_at = self.settled_at = self.now + TIMEOUT
