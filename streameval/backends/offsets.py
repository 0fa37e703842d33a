"""How far a source such as a Kafka partition has been counted, kept with its events.

A store applies each (writer, sequence) once. A source's writes go under the source's own name,
numbered on from the `Offset` that their sender has read. So of several processes that go on from
one offset, only the first gets through, however late the others' writes arrive.
"""

from typing import NamedTuple

from streameval.counts.commands import Command
from streameval.event import Event

ADVANCE = "advance"


class Offset(NamedTuple):
    writes: int
    position: int
    """The first of the source's messages that has not been counted."""


def advance(source: str, to: Offset, events: list[Event], invalid: int) -> Command:
    """One write, of events and of the offset that follows them. `source` has no spaces.

    It needs version 3, as an earlier release would leave the offsets out of its checkpoints.
    """
    note = [source, *to]
    return {"do": ADVANCE, "version": 3, "offset": note, "events": events, "invalid": invalid}


def is_advance(item: list[Event] | Command | None) -> bool:
    return isinstance(item, dict) and item["do"] == ADVANCE
