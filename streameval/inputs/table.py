"""The tables of `add_counts`, checked and turned into rows."""

from collections.abc import Iterable, Mapping
from itertools import islice
from numbers import Real
from typing import Any

from streameval import codes
from streameval.counts import commands
from streameval.counts.commands import MAX_COUNT
from streameval.durations import LONGEST
from streameval.errors import InvalidEvent
from streameval.event import Event, new_event
from streameval.inputs.encoder import Encoder
from streameval.inputs.scalars import event_time, id_text
from streameval.values import is_missing, shown

MAX_ROWS = 1_000_000
MAX_ORDERED = 1_000_000  # a count window takes events one by one, while recording calls wait
OUTCOME_COLUMNS = frozenset({"y_true", "y_pred", "score", "timestamp", "count", "delay"})
PREDICTION_COLUMNS = OUTCOME_COLUMNS - {"y_true", "delay"}


def command(
    encoder: Encoder,
    *,
    outcomes: object,
    predictions: object,
    batch_id: object,
    timestamp: object,
    results: Mapping[int, Mapping[str, int] | None],
    invalid: object,
    largest_window: int,
) -> commands.Command:
    """`results` holds the counts of each result, for each side of the join."""
    now = encoder.clock.read()
    time = now if timestamp is None else event_time(timestamp, now)
    kind = codes.UPDATE if predictions is None else codes.MATCH
    rows = _rows(outcomes, "outcomes", kind, encoder, time, now)
    if predictions is not None:
        rows[:0] = _rows(predictions, "predictions", codes.UPDATE, encoder, time, now)
    if min(sum(row.copies for row in rows), largest_window) > MAX_ORDERED:
        raise InvalidEvent(
            f"a table may put at most {MAX_ORDERED:,} events in a count window, and this monitor "
            f"has one of {largest_window:,}; use a smaller one, or a time window"
        )
    join_counts = _join_counts(results)
    return commands.add_counts(
        id_text(batch_id), rows, join_counts, _count(invalid, "invalid"), time
    )


def _rows(
    table: Any, name: str, kind: int, encoder: Encoder, timestamp: float, now: float
) -> list[Event]:
    """`name` is "outcomes" or "predictions"."""
    if hasattr(table, "columns") and hasattr(table, "to_dict"):
        table = table.head(MAX_ROWS + 1).to_dict("records")
    if not isinstance(table, Iterable):
        raise InvalidEvent(f"{name} must be a list of mappings or a DataFrame, not {shown(table)}")
    records = list(islice(table, MAX_ROWS + 1))
    if len(records) > MAX_ROWS:
        raise InvalidEvent(f"{name} has more than {MAX_ROWS:,} rows; group it more coarsely")
    allowed = OUTCOME_COLUMNS if name == "outcomes" else PREDICTION_COLUMNS
    allowed |= set(encoder.slicer.names)
    rows = []
    for position, record in enumerate(records):
        try:
            if not isinstance(record, Mapping):
                raise InvalidEvent(
                    f"a row must be a mapping, not {shown(record)}; "
                    "a pandas Series becomes a table with .reset_index()"
                )
            if unknown := record.keys() - allowed:
                raise InvalidEvent(f"unknown columns {shown(unknown)}; use {sorted(allowed)}")
            rows.append(_row(record, kind, encoder, timestamp, now))
        except InvalidEvent as error:
            raise InvalidEvent(f"at position {position} of {name}: {error}") from None
    return [row for row in rows if row.copies]


def _row(
    record: Mapping[str, Any], kind: int, encoder: Encoder, timestamp: float, now: float
) -> Event:
    row = new_event(codes.UPDATE, now, now)
    if names := encoder.slicer.names:
        by = {name: record[name] for name in names if name in record}
        row.slice = encoder.slicer.key(encoder.slicer.ordered(by, None))
    time = timestamp if is_missing(record.get("timestamp")) else record["timestamp"]
    encoder.encode(row, None, record.get("y_true"), record.get("y_pred"), record.get("score"), time)
    if not is_missing(delay := record.get("delay")):
        if not isinstance(delay, Real) or not 0 <= float(delay) <= LONGEST:
            raise InvalidEvent(f"delay must be a number of seconds, 0 or more, not {shown(delay)}")
        row.delay = float(delay)
    row.kind, row.copies = kind, _count(record.get("count"), "count")
    return row


def _count(value: object, name: str) -> int:
    if not isinstance(value, Real) or not 0 <= value <= MAX_COUNT or value % 1:  # type: ignore[operator]
        raise InvalidEvent(
            f"{name} must be a whole number from 0 to {MAX_COUNT:,}, not {shown(value)}"
        )
    return int(float(value))


def _join_counts(sides: Mapping[int, Mapping[str, int] | None]) -> list[int]:
    join_counts = [0] * codes.JOIN_COUNTS
    for side, results in sides.items():
        for result, count in (results or {}).items():
            if result not in codes.RESULTS:
                raise InvalidEvent(f"a result must be one of {codes.RESULTS}, not {shown(result)}")
            join_counts[side + codes.RESULTS.index(result)] = _count(count, result)
    return join_counts
