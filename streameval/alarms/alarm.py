"""One alarm: a rule, and a detector for each class and slice that it watches."""

from __future__ import annotations

from collections.abc import Callable
from math import isnan, nan
from typing import Any

from streameval import codes
from streameval.alarms.callbacks import Transition
from streameval.alarms.detector import Detector
from streameval.alarms.kinds import AlarmSettings
from streameval.event import Event

MAX_OPEN_GROUPS = 64  # a group stays open for good only if its writer died part-way
MAX_RELEASED = 1_000_000  # of a larger group, a random sample says as much


class Alarm:
    """Calls `report` when a detector opens or closes."""

    def __init__(
        self,
        settings: AlarmSettings,
        classes: int,
        positive: int,
        report: Callable[[Transition], None],
    ) -> None:
        self.settings = settings
        self.rule = settings.rule()
        self.classes = classes
        self.positive = positive
        self.report = report
        self.next: Alarm | None = None
        self.per_slice = settings.per_slice
        self.reference = settings.reference
        self.warm_at = nan
        self.warm = not settings.warmup
        self.random = 20_000_003
        self.scopes: dict[int, list[Detector | None]] = {}
        self.whole = self._detectors_of(codes.WHOLE)
        # group -> (slice id, class) -> [misses, hits]
        self.groups: dict[int, dict[tuple[int, int], list[int]]] = {}

    def observe(self, event: Event, slice_id: int) -> None:
        """Take an event, and pass it down the chain of alarms."""
        index = self.rule.tested_class(event)
        if index != codes.NONE:
            self._take(event, index, slice_id)
        if self.next is not None:
            self.next.observe(event, slice_id)

    def _take(self, event: Event, index: int, slice_id: int) -> None:
        """The events of a group, which alone may have copies, wait for `release`."""
        warm = self.warm or self._has_warmed(event.time)
        if warm and self.positive in (codes.NONE, index):
            hit = self.rule.is_hit(event)
            if event.group:
                self._hold(event.group, codes.WHOLE, index, hit, event.copies)
            else:
                self._test(self.whole, codes.WHOLE, index, hit, event.time)
            if self.per_slice and slice_id != codes.WHOLE:
                if event.group:
                    self._hold(event.group, slice_id, index, hit, event.copies)
                else:
                    self._test(self._detectors_of(slice_id), slice_id, index, hit, event.time)

    def _has_warmed(self, time: float) -> bool:
        warmup = self.settings.warmup_seconds
        # Starting again after the clock went back keeps a bad first time from muting the alarm.
        if isnan(self.warm_at) or time < self.warm_at - 2 * warmup:
            self.warm_at = time + warmup
        self.warm = time >= self.warm_at
        return self.warm

    def _test(
        self, detectors: list[Detector | None], slice_id: int, index: int, hit: bool, time: float
    ) -> None:
        detector = detectors[index]
        if detector is not None and detector.observe(hit):
            self.report_transition(slice_id, index, detector, time)

    def report_transition(self, slice_id: int, index: int, detector: Detector, time: float) -> None:
        self.report(
            Transition(self.settings, slice_id, index, detector.is_open, detector.reference, time)
        )

    def _hold(self, group: int, slice_id: int, index: int, hit: bool, copies: int) -> None:
        if group not in self.groups:
            if len(self.groups) == MAX_OPEN_GROUPS:
                del self.groups[next(iter(self.groups))]
            self.groups[group] = {}
        self.groups[group].setdefault((slice_id, index), [0, 0])[hit] += copies

    def release(self, group: int, time: float) -> None:
        """Test a group's outcomes in a seeded random order."""
        for (slice_id, index), held in sorted(self.groups.pop(group, {}).items()):
            detectors = self._detectors_of(slice_id)
            hits, left = held[True], sum(held)
            for _ in range(min(left, MAX_RELEASED)):
                # Park and Miller's generator: its state is one integer, so a store can keep it.
                self.random = self.random * 48_271 % 2_147_483_647
                hit = self.random / 2_147_483_647.0 * left < hits
                self._test(detectors, slice_id, index, hit, time)
                hits -= hit
                left -= 1

    def _detectors_of(self, slice_id: int) -> list[Detector | None]:
        detectors = self.scopes.get(slice_id)
        if detectors is None:
            settings = self.settings
            detectors = self.scopes[slice_id] = [
                Detector(self.reference, settings.tolerance, settings.positives_per_false_alarm)
                if self.positive in (codes.NONE, index)
                else None
                for index in range(self.classes)
            ]
        return detectors

    def detectors(self, slice_id: int) -> dict[int, Detector]:
        """A scope's detectors, by class."""
        if slice_id != codes.WHOLE and not self.per_slice:
            return {}
        return {i: each for i, each in enumerate(self._detectors_of(slice_id)) if each is not None}

    def reset(self, time: float) -> None:
        """Close every detector, and learn the reference again even if one was given."""
        self.reference = None
        self.groups.clear()
        for slice_id in list(self.scopes):
            self._forget(slice_id, time)

    def remove_slice(self, slice_id: int, time: float) -> None:
        if slice_id in self.scopes:
            self._forget(slice_id, time)
            del self.scopes[slice_id]
        for held in self.groups.values():
            for scope in [each for each in held if each[0] == slice_id]:
                del held[scope]

    def _forget(self, slice_id: int, time: float) -> None:
        for index, detector in self.detectors(slice_id).items():
            was_open = detector.is_open
            detector.forget()
            if was_open:
                self.report_transition(slice_id, index, detector, time)

    def dump(self) -> dict[str, Any]:
        return {
            "reference": self.reference,
            "warmup": [self.warm, None if isnan(self.warm_at) else self.warm_at],
            "random": self.random,
            "detectors": [
                [slice_id, index, detector.dump()]
                for slice_id in self.scopes
                for index, detector in self.detectors(slice_id).items()
            ],
            "groups": [[group, list(held.items())] for group, held in self.groups.items()],
        }

    def restore(self, state: dict[str, Any]) -> None:
        self.reference, self.random = state["reference"], state["random"]
        self.warm, warm_at = state["warmup"]
        self.warm_at = nan if warm_at is None else warm_at
        for slice_id, index, stored in state["detectors"]:
            self.detectors(slice_id)[index].restore(stored)
        for group, held in state["groups"]:
            for (slice_id, index), (misses, hits) in held:
                if index not in self.detectors(slice_id):
                    raise ValueError(f"the alarm holds outcomes of unknown class {index!r}")
                self._hold(group, slice_id, index, False, misses)
                self._hold(group, slice_id, index, True, hits)
