"""The test of each event: a rule, and a detector for each class and slice that it watches."""

from __future__ import annotations

from array import array
from collections.abc import Callable, Sequence
from math import isnan, nan
from struct import pack, unpack
from typing import Any

from streameval import codes
from streameval.alarms.detector import Detector
from streameval.alarms.falls import AlarmState, Episode, Fall, Transition
from streameval.alarms.groups import Groups, Held
from streameval.alarms.kinds import AlarmSettings, RecallDrop
from streameval.alarms.onset import Tally
from streameval.event import Event
from streameval.runtime.arrays import small_zeros
from streameval.runtime.threads import interruptible

MAX_RELEASED = 1_000_000  # of a larger group, a random sample says as much
ROWS_AT_ONCE = 1_024  # few enough that their trials stay in the nearest cache
CACHED_SLICES = 4_096  # a power of two


class Watch:
    """What an alarm keeps for all traffic, or for one slice. Both lists are by class."""

    def __init__(self, slice_id: int, detectors: list[Detector | None]) -> None:
        self.slice_id = slice_id
        self.detectors = detectors
        self.tallies: list[Tally | None] = [None] * len(detectors)
        # With one class watched, this spares each trial the cache misses of the list.
        self.last_index = codes.NONE
        self.last_tally: Tally | None = None

    def tally(self, index: int) -> Tally:
        if self.last_tally is None or index != self.last_index:
            self.last_tally = self.tallies[index] = self.tallies[index] or Tally()
            self.last_index = index
        return self.last_tally


class SequentialTest:
    """Tests each trial as it comes, and calls `report` when a detector opens or closes."""

    def __init__(
        self,
        settings: AlarmSettings,
        classes: int,
        positive: int,
        report: Callable[[Transition], None],
    ) -> None:
        self.settings = settings
        self.rule = settings.rule
        self.classes = classes
        self.positive = positive
        self.report = report
        self.next: SequentialTest | None = None
        self.per_slice = settings.per_slice
        self.keeps_tallies = isinstance(settings, RecallDrop)  # for the diagnosis
        self.reference = settings.reference
        self.warm_at = nan
        self.warm = not settings.warmup
        self.random = 20_000_003
        self.whole = self._new_watch(codes.WHOLE)
        self.watches = {codes.WHOLE: self.whole}
        # By the low bits of a slice's id. Boxing an id for the dict costs more than a trial.
        self.cache: list[Watch | None] = []
        self.groups = Groups()
        self.row = 0  # of the run under way
        self.changes: list[tuple[int, Transition]] | None = None  # those of that run, by row

    def observe(self, event: Event, slice_id: int) -> None:
        """Take an event, and pass it down the chain of tests."""
        if event.kind <= codes.PREDICTION or (
            self.rule.needs_labels and event.kind != codes.CORRECTION
        ):
            self._take(
                event.truth, event.predicted, slice_id, event.time, event.group, event.copies
            )
        if self.next is not None:
            self.next.observe(event, slice_id)

    def observe_outcome(self, truth: int, predicted: int, time: float) -> None:
        """`observe` for an UPDATE that has no slice."""
        self._take(truth, predicted, codes.WHOLE, time, 0, 1)
        if self.next is not None:
            self.next.observe_outcome(truth, predicted, time)

    def observe_run(
        self, truth: Any, predicted: Any, slice_ids: Any, times: Any, time: float
    ) -> list[tuple[int, Transition]]:
        """Take rows of UPDATEs. Gives the changes with their rows, and does not report them."""
        changes: list[tuple[int, Transition]] = []
        self.changes = changes
        try:
            if self.warm and self.positive != codes.NONE:
                self._take_trials(truth, predicted, slice_ids, times, time)
            else:
                for row in range(len(truth)):
                    self.row = row
                    slice_id = codes.WHOLE if slice_ids is None else slice_ids[row]
                    when = time if times is None else times[row]
                    self._take(truth[row], predicted[row], slice_id, when, 0, 1)
        finally:
            self.changes = None
        return changes

    def _take_trials(
        self, truth: Any, predicted: Any, slice_ids: Any, times: Any, time: float
    ) -> None:
        """Pick out the trials of the positive class first, and then test them in a tight loop."""
        index, size = self.positive, len(truth)
        detector = self.whole.detectors[index]
        assert detector is not None
        rows, hits = small_zeros(min(size, ROWS_AT_ONCE)), small_zeros(min(size, ROWS_AT_ONCE))
        is_sliced = slice_ids is not None and (self.per_slice or self.keeps_tallies)
        for start in range(0, size, ROWS_AT_ONCE):
            stop = min(start + ROWS_AT_ONCE, size)
            trial, count = 0, self.rule.select(index, truth, predicted, start, stop, rows, hits)
            while trial < count:
                if not is_sliced:
                    trial = detector.observe_until_change(rows, hits, trial, count, times, time)
                    if trial == count:
                        break
                self.row = rows[trial]
                when = time if times is None else times[self.row]
                if is_sliced:
                    self._test(index, hits[trial], slice_ids[self.row], when)
                else:
                    self._change(codes.WHOLE, index, detector, when)
                trial += 1

    def _take(
        self, truth: int, predicted: int, slice_id: int, time: float, group: int, copies: int
    ) -> None:
        if self.rule.needs_labels:
            index = self.rule.tested_class(truth, predicted)
            if index != codes.NONE:
                self._take_trial(index, truth == predicted, slice_id, time, group, copies)
        elif self.positive != codes.NONE:
            hit = predicted == self.positive
            self._take_trial(self.positive, hit, slice_id, time, group, copies)
        else:
            for index in range(self.classes):
                self._take_trial(index, predicted == index, slice_id, time, group, copies)

    def _take_trial(
        self, index: int, hit: bool, slice_id: int, time: float, group: int, copies: int
    ) -> None:
        """The events of a group, which alone may have copies, wait for `release`."""
        if (self.warm or self._has_warmed(time)) and self.positive in (codes.NONE, index):
            if group:
                self.groups.hold(group, slice_id, index, hit, copies, time)
            else:
                self._test(index, hit, slice_id, time)

    def _has_warmed(self, time: float) -> bool:
        warmup = self.settings.warmup_seconds
        # Starting again after the clock went back keeps a bad first time from muting the alarm.
        if isnan(self.warm_at) or time < self.warm_at - 2 * warmup:
            self.warm_at = time + warmup
        self.warm = time >= self.warm_at
        return self.warm

    def _test(self, index: int, hit: bool, slice_id: int, time: float) -> None:
        detector = self.whole.detectors[index]
        assert detector is not None
        has_changed = detector.observe(hit, time)
        own = None
        if slice_id != codes.WHOLE and (self.keeps_tallies or self.per_slice):
            watch = self._watch(slice_id)
            if self.keeps_tallies:
                watch.tally(index).add(detector.onset, hit)
            if self.per_slice:
                own = watch.detectors[index]
        if has_changed:
            self._change(codes.WHOLE, index, detector, time)
        if own is not None and own.observe(hit, time):
            self._change(slice_id, index, own, time)

    def release(self, group: int, time: float) -> None:
        """Test a group's outcomes by date, and those of one date in a seeded random order."""
        for when, slice_id, index, hit in self.groups.take_dated(group, self.random):
            self._test(index, hit, slice_id, when)
        held, time = self.groups.take(group, time)
        for (slice_id, index), (misses, hits) in held.items():
            if slice_id != codes.WHOLE and not self.per_slice:
                break
            detector = self.detectors(slice_id)[index]
            shares = self._shares(held, index) if slice_id == codes.WHOLE else []
            self._test_shuffled(slice_id, index, detector, hits, misses + hits, shares, time)

    def _shares(self, held: Held, index: int) -> list[tuple[Tally, float, float]]:
        """Each slice's tally, with its share of the group's misses and of its hits."""
        misses, hits = held[codes.WHOLE, index]
        return [
            (self._watch(key[0]).tally(index), own[0] / max(misses, 1), own[1] / max(hits, 1))
            for key, own in held.items()
            if self.keeps_tallies and key[0] != codes.WHOLE and key[1] == index
        ]

    def _test_shuffled(
        self,
        slice_id: int,
        index: int,
        detector: Detector,
        hits: int,
        left: int,
        shares: list[tuple[Tally, float, float]],
        time: float,
    ) -> None:
        onset, end = detector.onset, max(left - MAX_RELEASED, 0)
        while left > end:
            trials, misses, has_changed = onset.trials, onset.misses, False
            while left > end and not has_changed:
                # Park and Miller's generator: its state is one integer, so a store can keep it.
                self.random = self.random * 48_271 % 2_147_483_647
                hit = self.random / 2_147_483_647.0 * left < hits
                has_changed = detector.observe(hit, time)
                hits -= hit
                left -= 1
            for tally, of_misses, of_hits in shares:
                tally.add_share(onset, trials, misses, of_misses, of_hits)
            if has_changed:
                self._change(slice_id, index, detector, time)

    def _change(self, slice_id: int, index: int, detector: Detector, time: float) -> None:
        """Note where the fall began or ended, and report it."""
        onset = detector.onset
        tallies = self.tallies(index).values() if slice_id == codes.WHOLE else ()
        if detector.is_open:
            mark = onset.likeliest_mark(detector.acceptable)
            for each in tallies:
                each.open(onset, mark)
            onset.open(mark, detector.reference, time)
        else:
            for each in tallies:
                each.close(onset)
            onset.close(time)
        self._announce(slice_id, index, detector, time)

    def _announce(self, slice_id: int, index: int, detector: Detector, time: float) -> None:
        episode = self._episode(slice_id, index, detector, time)
        transition = Transition(self.settings, episode, detector.reference)
        if self.changes is None:
            self.report(transition)
        else:
            self.changes.append((self.row, transition))

    def _episode(self, slice_id: int, index: int, detector: Detector, closed: float) -> Episode:
        onset = detector.onset
        episode = Episode(slice_id, index, onset.since, onset.opened_at, onset.reference)
        if detector.is_open:
            return episode
        return episode._replace(closed=closed, fall=self.fall(slice_id, index))

    def fall(self, slice_id: int, index: int) -> Fall | None:
        """The latest of one detector."""
        detector = self.detectors(slice_id).get(index)
        if detector is None:
            return None
        tallies = self.tallies(index) if slice_id == codes.WHOLE else {}
        slices = {key: each.split(detector.is_open) for key, each in tallies.items()}
        return Fall(detector.onset.split(detector.is_open), slices)

    def episodes(self, stored: dict[str, Any] | None = None) -> list[Episode]:
        """The open ones and, given what this was restored from, the closed ones in that."""
        found = {}
        for index, times in stored.get("episodes", ()) if stored else ():
            since, opened, closed, reference = unpack("4d", times)
            episode = Episode(codes.WHOLE, index, since, opened, reference, False, closed)
            found[episode.key, opened] = episode
        for slice_id in self.watches if self.per_slice else [codes.WHOLE]:
            for index, detector in self.detectors(slice_id).items():
                if detector.is_open or (stored and not isnan(detector.onset.reference)):
                    key = (slice_id, index), detector.onset.opened_at
                    ended = found[key].closed if key in found else None
                    found[key] = self._episode(slice_id, index, detector, ended or nan)
        return list(found.values())

    def states(self, slice_id: int, classes: Sequence[int]) -> dict[int, AlarmState]:
        return {
            index: AlarmState(
                each.is_open,
                each.openings,
                each.reference,
                each.onset.since,
                not self.warm or isnan(each.reference),
            )
            for index, each in self.detectors(slice_id).items()
        }

    def _watch(self, slice_id: int) -> Watch:
        if not self.cache:
            self.cache = [None] * CACHED_SLICES
        watch = self.cache[slice_id & (CACHED_SLICES - 1)]
        if watch is None or watch.slice_id != slice_id:
            watch = self.watches.get(slice_id)
            if watch is None:
                watch = self.watches[slice_id] = self._new_watch(slice_id)
            self.cache[slice_id & (CACHED_SLICES - 1)] = watch
        return watch

    def _new_watch(self, slice_id: int) -> Watch:
        detectors: list[Detector | None] = [None] * self.classes
        if slice_id == codes.WHOLE or self.per_slice:
            settings, tolerance = self.settings, self.settings.effective_tolerance()
            cyclic = settings.follows_cycles and tolerance.is_default
            for index in range(self.classes) if self.positive == codes.NONE else [self.positive]:
                detectors[index] = Detector(
                    self.reference, tolerance, settings.positives_per_false_alarm, cyclic
                )
        return Watch(slice_id, detectors)

    def detectors(self, slice_id: int) -> dict[int, Detector]:
        """A scope's detectors, by class."""
        if slice_id != codes.WHOLE and not self.per_slice:
            return {}
        watch = self.whole if slice_id == codes.WHOLE else self._watch(slice_id)
        return {i: each for i, each in enumerate(watch.detectors) if each is not None}

    def tallies(self, index: int) -> dict[int, Tally]:
        """The slices' parts of one class's trials, by slice id."""
        tallies = {key: watch.tallies[index] for key, watch in self.watches.items()}
        return {key: each for key, each in tallies.items() if each is not None}

    def reset(self, time: float, reference: float | None) -> None:
        """Close every detector. Without a reference, learn one even if the settings give it."""
        self.reference = reference
        self.groups = Groups()
        for index, detector in self.detectors(codes.WHOLE).items():
            for tally in self.tallies(index).values():
                tally.forget(detector.is_open)
        for slice_id in list(self.watches):
            self._forget(slice_id, time, reference)

    def carry_on(self, earlier: SequentialTest, reference: float | None) -> None:
        state = earlier.dump(())
        state["reference"] = reference
        if self.settings.warmup != earlier.settings.warmup:
            state["warmup"] = [self.warm, None]
        state["detectors"] = [
            (slice_id, index, dump())
            for slice_id, index, dump in state["detectors"]
            if self.per_slice or slice_id == codes.WHOLE
        ]
        self.restore(state)
        for slice_id in list(self.watches):
            for detector in self.detectors(slice_id).values():
                detector.adapt(self.reference is None)

    def remove_slice(self, slice_id: int, time: float) -> None:
        if slice_id in self.watches:
            self._forget(slice_id, time, None)
            del self.watches[slice_id]
            self.cache = []
        self.groups.remove_slice(slice_id)

    def _forget(self, slice_id: int, time: float, reference: float | None) -> None:
        for index, detector in self.detectors(slice_id).items():
            was_open = detector.is_open
            detector.forget(reference)
            if was_open:
                self._announce(slice_id, index, detector, time)

    def dump(self, closed: Sequence[Episode]) -> dict[str, Any]:
        tallies = [
            (slice_id, index, tally)
            for slice_id, watch in interruptible(self.watches.items())
            for index, tally in enumerate(watch.tallies)
            if tally is not None
        ]
        counts = array("d")
        for each in interruptible(tallies):
            counts.extend(each[2].dump())
        return {
            "reference": self.reference,
            "warmup": [self.warm, None if isnan(self.warm_at) else self.warm_at],
            "random": self.random,
            "detectors": [
                [slice_id, index, detector.dump]  # called in its turn, as a checkpoint is built
                for slice_id in interruptible(self.watches)
                for index, detector in self.detectors(slice_id).items()
            ],
            "groups": self.groups.dump(self.per_slice),
            # The rest is optional: 0.1.0 neither writes it nor keeps it.
            "sliced_groups": self.groups.dump(True),
            "tallies": [[each[:2] for each in tallies], counts.tobytes()],
            "episodes": [
                [each.class_index, pack("4d", each.since, each.opened, each.closed, each.reference)]
                for each in closed
            ],
            "dated_groups": self.groups.dump_dated(),
        }

    def restore(self, state: dict[str, Any]) -> None:
        self.reference, self.random = state["reference"], state["random"]
        self.warm, warm_at = state["warmup"]
        self.warm_at = nan if warm_at is None else warm_at
        for slice_id, index, stored in interruptible(state["detectors"]):
            self.detectors(slice_id)[index].restore(stored)
        watched = list(self.detectors(codes.WHOLE))
        self.groups.restore(state.get("sliced_groups", state["groups"]), watched)
        self.groups.restore_dated(state.get("dated_groups", ()), watched)
        keys, stored = state.get("tallies", [[], b""])
        counts = array("d", stored).tolist()
        if len(counts) != 13 * len(keys):
            raise ValueError("the alarm's counts by slice are of the wrong size")
        for position, (slice_id, index) in enumerate(keys):
            if index not in watched:
                raise ValueError(f"the alarm holds counts of unknown class {index!r}")
            self._watch(slice_id).tally(index).restore(counts[13 * position : 13 * position + 13])
