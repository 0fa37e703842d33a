"""Changes to a state that are not single events. Each is plain JSON, so a store can log it."""

import zlib
from typing import Any, NamedTuple

from streameval import codes
from streameval.counts.state import MonitorState
from streameval.errors import Reason
from streameval.event import Event, SliceKey, new_event
from streameval.runtime.clock import is_time

Command = dict[str, Any]

MAX_BATCH_IDS = 10_000
MAX_COUNT = 10**11  # in one row; keeps a sum of fixed-point probabilities within 64 bits
MAX_ROW_AMOUNT = 10**14
VERSION_1_FIELDS = 9  # of a row
DELIVERY = "delivery"  # it travels as a note, which earlier releases ignore


class Row(NamedTuple):
    """So many events that are alike. `kind` is UPDATE, MATCH or CORRECTION.

    `amount` is the sum over all the copies. It and `delay` are -1 if unknown.
    """

    kind: int
    truth: int
    predicted: int
    score: int
    slice_id: int
    values: tuple[str, ...]
    time: float
    delay: float
    copies: int
    amount: int = codes.NONE
    flags: int = 0
    previous: int = codes.NONE
    previous_time: float = 0.0

    @classmethod
    def of(cls, event: Event) -> "Row":
        key = event.slice or SliceKey(codes.WHOLE, ())
        numbers = event.kind, event.truth, event.predicted, event.score
        place = key.id, key.values or (), event.time, event.delay
        previous = event.previous, event.previous_time
        return cls(*numbers, *place, event.copies, event.amount, event.flags, *previous)

    def fits_version_1(self) -> bool:
        is_new = self.kind == codes.CORRECTION or self.flags & codes.FEEDBACK
        return self.amount == codes.NONE and not is_new

    def as_event(self) -> Event:
        event = new_event(self.kind, self.time, self.time)
        event.truth, event.predicted, event.score = self.truth, self.predicted, self.score
        event.delay, event.copies, event.group = self.delay, self.copies, codes.TABLE_GROUP
        event.amount, event.flags = self.amount, self.flags
        event.previous, event.previous_time = self.previous, self.previous_time
        if is_time(self.time - self.delay):  # 0.2.0 has logged rows for which it is not
            event.predicted_at = self.time - max(self.delay, 0)
        if self.slice_id != codes.WHOLE:
            event.slice = SliceKey(self.slice_id, tuple(self.values))
        return event


def reset_alarm(time: float, reference: float | None) -> Command:
    return {"do": "reset_alarm", "time": time, "reference": reference}


def remove_slice(slice_id: int, time: float) -> Command:
    return {"do": "remove_slice", "slice": slice_id, "time": time}


def drop_name(position: int, time: float) -> Command:
    return {"do": "drop_name", "position": position, "time": time}


def delivery(destination: str, sender: str, told: int, holds: bool, real_time: float) -> Command:
    """A sender has `told` a destination of the notices up to one, and `holds` its lease or not."""
    fields = {"destination": destination, "sender": sender, "real_time": real_time}
    return {"do": DELIVERY, "told": told, "holds": holds, **fields}


def add_counts(
    batch_id: str, rows: list[Event], join_counts: list[int], invalid: int, time: float
) -> Command:
    """Written as version 1 where that can hold it, so that older workers can go on reading."""
    table = list(map(Row.of, rows))
    command = {"do": "add_counts", "batch": batch_id, "invalid": invalid, "time": time}
    if any(join_counts[codes.JOIN_COUNTS :]) or not all(map(Row.fits_version_1, table)):
        return command | {"version": 2, "rows": table, "books": join_counts}
    short_rows = [row[:VERSION_1_FIELDS] for row in table]
    return command | {"rows": short_rows, "books": join_counts[: codes.JOIN_COUNTS]}


def with_rows(table: Command, rows: list[Event]) -> Command:
    return add_counts(table["batch"], rows, table["books"], table["invalid"], table["time"])


def events_of(command: Command) -> list[Event]:
    """The rows of its table, if it has one."""
    return [Row(*row).as_event() for row in command.get("rows", ())]


def apply(command: Command, state: MonitorState) -> None:
    match command["do"]:
        case "reset_alarm":
            state.alarms.reset(command["time"], command.get("reference"))
        case "remove_slice":
            state.remove_slice(command["slice"], command["time"])
        case "drop_name":
            state.drop_name(command["position"], command["time"])
        case "add_counts":
            _add_counts(command, state)
        case "feedback":
            state.alarms.apply(command)
        case "delivery":
            state.notices.apply(command)
        case unknown:
            raise ValueError(f"unknown command {unknown!r}")


def _add_counts(command: Command, state: MonitorState) -> None:
    if command["batch"] in state.batch_ids:
        return
    rows = events_of(command)
    for row in rows:  # they may come from a store
        is_sized = 0 < row.copies <= MAX_COUNT and row.amount <= MAX_ROW_AMOUNT * codes.AMOUNT_UNITS
        if not (is_sized and row.is_in_range(state.scope_settings.classes)):
            raise ValueError(f"a row of counts is out of range: {Row.of(row)}")
    state.batch_ids[command["batch"]] = None
    if len(state.batch_ids) > MAX_BATCH_IDS:
        del state.batch_ids[next(iter(state.batch_ids))]
    state.add_join_counts(command["books"])
    state.count_error(Reason.INVALID_EVENT, command["invalid"])
    state.record_table(rows, zlib.crc32(ascii(command["batch"]).encode()), command["time"])
