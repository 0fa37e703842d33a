"""Events on their way to a store."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable
from typing import Any

from streameval import codes
from streameval.event import Event, SliceKey
from streameval.runtime.threads import interruptible
from streameval.sink import Sink


class Outbox(Sink):
    """A bounded buffer of events. Hold a lock to use it.

    `size` counts events from when they are taken in until the store has confirmed them.
    """

    def __init__(self, limit: int) -> None:
        self.limit = limit
        self.clear()

    def clear(self) -> None:
        self.filling: list[Event] = []
        self.sealed: deque[list[Event] | dict[str, Any]] = deque()
        self.size = 0
        self.dropped = 0
        self.open_groups: set[int] = set()
        self.last_group = 0

    def record(self, event: Event) -> None:
        if self.size < self.limit:
            self._append(event)
        elif event.kind != codes.RELEASE:
            self.dropped += 1
        elif event.group in self.open_groups:  # or else the alarm would hold its labels for good
            self._append(event)

    def _append(self, event: Event) -> None:
        self.filling.append(event)
        self.size += 1
        if event.kind == codes.RELEASE:
            self.open_groups.discard(event.group)
            self.last_group = 0
        elif event.group != self.last_group and event.group:
            self.open_groups.add(event.group)
            self.last_group = event.group
        if len(self.filling) == 1024:
            self.seal()

    def add_command(self, command: dict[str, Any]) -> bool:
        """Queue a command behind the events so far, if there is room."""
        if self.size >= self.limit:
            return False
        self.seal()
        self.sealed.append(command)
        self.size += command_size(command)
        return True

    def seal(self) -> None:
        if self.filling:
            self.sealed.append(self.filling)
            self.filling = []


def command_size(command: dict[str, Any]) -> int:
    return 1 + len(command.get("rows", ()))


def count_ids(events: list[Event]) -> int:
    count = 0
    for event in events:
        count += event.id is not None
    return count


def has_prediction(events: list[Event]) -> bool:
    for event in events:  # noqa: SIM110
        if event.kind <= codes.PREDICTION:
            return True
    return False


def translated(
    events: list[Event],
    places: list[int],
    key_of: Callable[[SliceKey | None], SliceKey | None],
    feedback_flag: int,
) -> list[Event]:
    """Copies with their classes at other positions, other slices, and this `FEEDBACK` flag."""
    copies = []
    for original in interruptible(events):
        event = original.copy()
        event.truth, event.previous = _placed(event.truth, places), _placed(event.previous, places)
        event.predicted = _placed(event.predicted, places)
        event.flags = event.flags & ~codes.FEEDBACK | feedback_flag
        if event.kind not in (codes.LABEL, codes.RELEASE) and not event.flags & codes.DELAY_ONLY:
            event.slice = key_of(event.slice)
        copies.append(event)
    return copies


def _placed(index: int, places: list[int]) -> int:
    return index if index == codes.NONE else places[index]
