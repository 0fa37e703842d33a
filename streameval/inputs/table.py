"""The tables of `add_counts`, checked and turned into rows."""

from collections.abc import Iterable, Mapping
from itertools import islice
from numbers import Real
from typing import Any

from streameval import codes
from streameval.counts import commands
from streameval.counts.commands import MAX_COUNT, MAX_ROW_AMOUNT
from streameval.durations import LONGEST
from streameval.errors import InvalidEvent
from streameval.event import Event, new_event
from streameval.inputs.encoder import Encoder
from streameval.inputs.scalars import event_time, id_text
from streameval.runtime.clock import is_time
from streameval.values import is_missing, shown

MAX_ROWS = 1_000_000
MAX_ORDERED = 1_000_000  # a count window takes events one by one, while recording calls wait
OUTCOME_COLUMNS = frozenset({"y_true", "y_pred", "score", "timestamp", "count", "delay"})
PREDICTION_COLUMNS = OUTCOME_COLUMNS - {"y_true", "delay"}
CORRECTION_COLUMNS = OUTCOME_COLUMNS | {"previous_y_true", "previous_timestamp"}
COLUMNS = {
    "outcomes": OUTCOME_COLUMNS | {"amount"},
    "predictions": PREDICTION_COLUMNS | {"amount"},
    "corrections": CORRECTION_COLUMNS | {"amount"},
}
# For each side of the join, the index of each result's count.
RESULTS = {
    side: {result: side + offset for offset, result in enumerate(codes.RESULTS)} | more
    for side, more in (
        (codes.PREDICTIONS, {"skipped": codes.SKIPPED_PREDICTIONS}),
        (codes.LABELS, {"skipped": codes.SKIPPED_LABELS, "corrected": codes.CORRECTED_LABELS}),
    )
}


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
    corrections: object = None,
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
    if corrections is not None:
        rows += _rows(corrections, "corrections", codes.CORRECTION, encoder, time, now)
        if largest_window:
            raise InvalidEvent(
                "a correction must find its outcome again by its time, so use a duration such as "
                f"'1d' in place of the count window {largest_window:,}"
            )
    join_counts = _join_counts(results)
    return commands.add_counts(
        id_text(batch_id), rows, join_counts, _count(invalid, "invalid"), time
    )


def _rows(
    table: Any, name: str, kind: int, encoder: Encoder, timestamp: float, now: float
) -> list[Event]:
    """`name` is one of those in `COLUMNS`."""
    if hasattr(table, "to_dicts"):  # Polars
        table = table.head(MAX_ROWS + 1).to_dicts()
    elif hasattr(table, "to_pylist"):  # Arrow
        table = table.slice(0, MAX_ROWS + 1).to_pylist()
    elif hasattr(table, "columns") and hasattr(table, "to_dict"):
        table = table.head(MAX_ROWS + 1).to_dict("records")
    if not isinstance(table, Iterable):
        raise InvalidEvent(f"{name} must be a list of mappings or a DataFrame, not {shown(table)}")
    records = list(islice(table, MAX_ROWS + 1))
    if len(records) > MAX_ROWS:
        raise InvalidEvent(f"{name} has more than {MAX_ROWS:,} rows; group it more coarsely")
    allowed = COLUMNS[name] | set(encoder.slicer.names)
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
        # A slice may be called "amount", as it could be before there were amounts.
        record = {name: value for name, value in record.items() if name not in names}
    time = timestamp if is_missing(record.get("timestamp")) else record["timestamp"]
    y_true, y_pred, score = map(record.get, ("y_true", "y_pred", "score"))
    encoder.encode(row, None, y_true, y_pred, score, None, time)
    row.amount = encoder.amount(record.get("amount"), MAX_ROW_AMOUNT)
    if kind == codes.CORRECTION:
        row.previous = encoder.class_index(record.get("previous_y_true"), "previous_y_true")
        if codes.NONE in (row.truth, row.previous) or is_missing(record.get("previous_timestamp")):
            raise InvalidEvent("a correction needs y_true, previous_y_true and previous_timestamp")
        row.previous_time = event_time(record["previous_timestamp"], now)
    if not is_missing(delay := record.get("delay")):
        if not isinstance(delay, Real) or not 0 <= float(delay) <= LONGEST:
            raise InvalidEvent(f"delay must be a number of seconds, 0 or more, not {shown(delay)}")
        row.delay = float(delay)
        if not is_time(row.time - row.delay):
            raise InvalidEvent(f"the timestamp {shown(time)}, less its delay, is too long ago")
    row.kind, row.copies = kind, _count(record.get("count"), "count")
    return row


def _count(value: object, name: str) -> int:
    if not isinstance(value, Real) or not 0 <= value <= MAX_COUNT or value % 1:  # type: ignore[operator]
        raise InvalidEvent(
            f"{name} must be a whole number from 0 to {MAX_COUNT:,}, not {shown(value)}"
        )
    return int(float(value))


def _join_counts(sides: Mapping[int, Mapping[str, int] | None]) -> list[int]:
    join_counts = [0] * codes.ALL_JOIN_COUNTS
    for side, results in sides.items():
        for result, count in (results or {}).items():
            if result not in RESULTS[side]:
                known = tuple(RESULTS[side])
                raise InvalidEvent(f"a result must be one of {known}, not {shown(result)}")
            join_counts[RESULTS[side][result]] = _count(count, result)
    return join_counts
