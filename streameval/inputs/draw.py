"""Draws predictions for review. docs/internals/review.md gives the method."""

from __future__ import annotations

from array import array
from collections.abc import Callable, Iterable, Iterator, Sequence
from math import log2, sqrt
from typing import Any

from streameval import codes
from streameval.counts.shadows import said_by
from streameval.event import Event
from streameval.inputs.review import Review
from streameval.join import codes as marks
from streameval.metrics.bins import EDGES
from streameval.runtime.arrays import small_zeros
from streameval.runtime.threads import interruptible
from streameval.sink import Sink

Chunks = Callable[[], Iterable[list[Event]]]
"""Gives a batch's events, anew at each call."""

EVEN_PART = 0.3  # of the share, which ignores the score, so that an attack with low scores shows
MAX_BOOST = 25  # times the share, so that a few high scores cannot sway how many are drawn
FIRST_BLOCK, LARGEST_BLOCK = 64, 1024  # scores, after which the chances are checked
HALF_LIFE = 20_000  # scores
TOLERANCE = 0.03  # by which the share may be off before the chances change
RECENT = 2048  # answers that still hold after a change

_FNV_START, _FNV_STEP, _MASK = 0xCBF29CE484222325, 0x100000001B3, 0xFFFFFFFFFFFFFFFF
_FIRST_MIX, _SECOND_MIX = 0xBF58476D1CE4E5B9, 0x94D049BB133111EB
_CHANCES = array("d", [2 ** ((1 - step) / marks.STEPS_PER_DOUBLING) for step in range(1024)])
_ROOTS = array("d", [sqrt((a + b) / 2) for a, b in zip(EDGES, (*EDGES[1:], 1), strict=True)])


class Draw(Sink):
    """Marks each prediction as drawn or not, and with its weight, on its way to `sink`.

    A hash of the id decides, so that a retry and every other process decide alike, given the same
    chance. Only the chances of scores are learnt, by each process from its own traffic.
    """

    def __init__(self, sink: Sink, review: Review, names: Sequence[str], positive: int) -> None:
        self.sink = sink
        self.positive = positive
        self.share = review.share
        self.passed_step, self.flagged_step = _step_of(review.share), _step_of(review.flagged)
        self.disagreement_step = _step_of(review.disagreements) if review.disagreements else 0
        self.slice_steps = [
            (names.index(name), {value: _step_of(share) for value, share in shares.items()})
            for name, shares in (review.by or {}).items()
        ]
        self.steps: Any = array("q", [self.passed_step] * len(EDGES))  # by bin of score
        self.is_fitted = False
        self.seen: Any = array("d", bytes(8 * len(EDGES)))  # scores by bin, fading
        self.block = small_zeros(len(EDGES))  # and those since the last check
        self.block_size, self.block_limit = 0, FIRST_BLOCK
        self.recent: list[Event | None] = [None] * RECENT
        self.next_recent = 0
        self.kept: dict[str | None, int] = {}  # bin and flags, where a change would alter an answer

    def record(self, event: Event) -> None:
        self._mark(event)
        self.sink.record(event)
        if self.block_size >= self.block_limit:
            self._learn(())

    def record_all(self, events: list[Event]) -> None:
        self._prime((events,))
        for event in events:
            self._mark(event)
        self.sink.record_all(events)
        if self.block_size >= self.block_limit:
            self._learn((events,))

    def marked(self, chunks: Chunks, has_scores: bool) -> Iterator[list[Event]]:
        """A large batch's events, marked, for the caller to record."""
        self._prime(chunks() if has_scores else ())
        for events in chunks():
            self._mark_all(events)
            yield events
        if self.block_size >= self.block_limit:
            self._learn(chunks())

    def is_drawn(self, event: Event) -> bool:
        """What `record` decides for a prediction."""
        return not self._flags(event, False) & marks.UNDRAWN

    def are_drawn(self, chunks: Chunks, has_scores: bool) -> list[bool]:
        self._prime(chunks() if has_scores else ())
        answers = []
        for events in chunks():
            for event in events:
                answers.append(self.is_drawn(event))
        return answers

    def _mark_all(self, events: list[Event]) -> None:
        for event in events:
            self._mark(event)

    def _mark(self, event: Event) -> None:
        if event.kind == codes.PREDICTION:
            event.flags |= self._flags(event, True)
        elif event.kind == codes.LABEL:
            event.flags |= 1 << marks.WEIGHT_SHIFT

    def _flags(self, event: Event, is_recorded: bool) -> int:
        if event.predicted == codes.NONE:  # the label of an abstention changes no figure
            return marks.UNDRAWN | 1 << marks.WEIGHT_SHIFT
        step = self._fixed_step(event)
        if step:
            return _drawn(event.id, step)
        self.recent[self.next_recent] = event
        self.next_recent = (self.next_recent + 1) % len(self.recent)
        if is_recorded:
            self.block[_bin_of(event)] += 1
            self.block_size += 1
        return self._by_score(event)

    def _fixed_step(self, event: Event) -> int:
        """The weight of a prediction whose class has a share of its own, or 0 if its score decides.

        The classes are tried in the order in which they override one another.
        """
        if self.disagreement_step and said_by(event.slice) == (event.predicted != self.positive):
            return self.disagreement_step
        step = 0
        for position, steps in self.slice_steps:
            found = steps.get(event.slice.values[position], 0)  # type: ignore[union-attr,index]
            if found and (not step or found < step):
                step = found
        if step:
            return step
        if event.predicted == self.positive:
            return self.flagged_step
        return self.passed_step if event.score == codes.NONE else 0

    def _follows_score(self, event: Event) -> bool:
        is_prediction = event.kind == codes.PREDICTION and event.predicted != codes.NONE
        return is_prediction and not self._fixed_step(event)

    def _by_score(self, event: Event) -> int:
        if self.kept:
            kept = self.kept.get(event.id, -1)
            if kept >> 16 == _bin_of(event):
                return kept & 0xFFFF
        return _drawn(event.id, self.steps[_bin_of(event)])

    # Learning the chances of scores

    def _prime(self, chunks: Iterable[list[Event]]) -> None:
        """Learn from the first batch before drawing from it, as a job may have no other."""
        if self.is_fitted:
            return
        counts, size = small_zeros(len(EDGES)), 0
        for events in chunks:
            for event in events:
                if self._follows_score(event):
                    counts[_bin_of(event)] += 1
                    size += 1
        if size >= FIRST_BLOCK:
            self.block, self.block_size = counts, size
            self._learn(())

    def _learn(self, batch: Iterable[list[Event]]) -> None:
        """Take in a block of scores, and change the chances if the share would be off."""
        size, block = self.block_size, array("d", self.block)
        self.block, self.block_size = small_zeros(len(EDGES)), 0
        self.block_limit = min(2 * self.block_limit, LARGEST_BLOCK)
        lately, spread = self._drawn_share(block)
        error = sqrt(max(spread, self._drawn_share(self.seen)[1]) / max(size, 1))
        has_shifted = abs(lately - 1) > max(4 * error, 2 * TOLERANCE)
        fading = 0.0 if has_shifted else 0.5 ** (size / HALF_LIFE)
        for index in range(len(block)):
            self.seen[index] = self.seen[index] * fading + block[index]
        if not self.is_fitted or abs(self._drawn_share(self.seen)[0] - 1) > TOLERANCE:
            self._change(self._fitted(), batch)

    def _drawn_share(self, counts: Any) -> tuple[float, float]:
        """The mean and the variance of these scores' chances, in units of the share."""
        size = total = squares = 0.0
        for index in range(len(counts)):
            boost = _CHANCES[self.steps[index]] / self.share
            size += counts[index]
            total += counts[index] * boost
            squares += counts[index] * boost * boost
        if not size:
            return 1.0, 0.0
        return total / size, max(squares / size - total * total / size / size, 0.0)

    def _fitted(self) -> Any:
        """The weights at which the scores seen give the share, found by bisection."""
        floor, ceiling = EVEN_PART * self.share, min(MAX_BOOST * self.share, 1.0)
        low, high, scale = 1e-9, 1e9, 1.0
        for _ in range(16):
            scale, excess = sqrt(low * high), 0.0
            for index in range(len(self.seen)):
                chance = min(floor + scale * _ROOTS[index], ceiling)
                excess += self.seen[index] * (chance - self.share)
            low, high = (scale, high) if excess < -1e-9 * self.share else (low, scale)
        return array("q", [_step_of(min(floor + high * root, ceiling)) for root in _ROOTS])

    def _change(self, steps: Any, batch: Iterable[list[Event]]) -> None:
        """Take on new weights. The recent answers, and those of the `batch`, stay as they were."""
        kept: dict[str | None, int] = {}
        self._keep([each for each in self.recent if each is not None], steps, kept)
        for events in batch:
            self._keep(events, steps, kept)
        self.steps, self.kept, self.is_fitted = steps, kept, True

    def _keep(self, events: list[Event], steps: Any, kept: dict[str | None, int]) -> None:
        for event in events:
            if self._follows_score(event):
                before, after = self._by_score(event), _drawn(event.id, steps[_bin_of(event)])
                if not before & after & marks.UNDRAWN:
                    kept[event.id] = _bin_of(event) << 16 | before


def remarked(events: list[Event], is_reviewed: bool) -> list[Event]:
    """Copies whose labels may find no prediction or, unless `is_reviewed`, that have no draw."""
    copies = []
    for original in interruptible(events):
        event = original.copy()
        if not is_reviewed:
            event.flags &= ~(marks.UNDRAWN | marks.WEIGHT_BITS)
        elif event.kind == codes.LABEL:
            event.flags |= 1 << marks.WEIGHT_SHIFT
        copies.append(event)
    return copies


def _step_of(chance: float) -> int:
    return 1 + round(-log2(chance) * marks.STEPS_PER_DOUBLING)


def _bin_of(event: Event) -> int:
    return (event.score & codes.CELL_MASK) >> 1


def _drawn(id_text: Any, step: int) -> int:
    """The flags of a prediction with this weight. The hash owes nothing to the join's ranks."""
    if step == 1:
        return 1 << marks.WEIGHT_SHIFT
    text: str = id_text
    bits = _FNV_START
    for character in text:
        bits = (bits ^ ord(character)) * _FNV_STEP & _MASK
    bits = (bits ^ bits >> 30) * _FIRST_MIX & _MASK
    bits = (bits ^ bits >> 27) * _SECOND_MIX & _MASK
    is_drawn = (bits ^ bits >> 31) < _CHANCES[step] * 2.0**64
    return step << marks.WEIGHT_SHIFT | (0 if is_drawn else marks.UNDRAWN)
