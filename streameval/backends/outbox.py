"""Events on their way to a store."""

from __future__ import annotations

from collections import deque
from typing import Any

from streameval.event import Event
from streameval.sink import Sink


class Outbox(Sink):
    """A bounded buffer. Whoever uses it holds a lock.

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

    def record(self, event: Event) -> None:
        if self.size >= self.limit:
            self.dropped += 1
        else:
            self.filling.append(event)
            self.size += 1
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
