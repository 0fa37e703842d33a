"""Fits a dumped state to a monitor that has since gained classes, or its first slice name."""

from typing import Any

import numpy as np
import numpy.typing as npt

from streameval import codes
from streameval.counts.scope import series_shapes
from streameval.counts.windows import CountWindow, entry_bits
from streameval.event import SliceKey
from streameval.feedback import codes as layout
from streameval.feedback.delays import BINS, NEVER
from streameval.feedback.tables import block_size

Dump = dict[str, Any]
Places = npt.NDArray[np.intp]
"""The new position of each old code or column."""

SLICE_SERIES = ("outcomes", "amounts", "abstained")


def add_first_slice(state: Dump, key: SliceKey) -> None:
    """All that has been counted so far becomes this slice."""
    whole = state["whole"]
    if not any(whole["predicted"]) and "abstained" not in whole["tallies"]:
        return
    series = {name: each for name, each in whole["tallies"].items() if name in SLICE_SERIES}
    state["slices"] = [[key.id, key.values, whole | {"tallies": series}]]
    state["examples"] = [
        [s, outcome, ids]
        for _, outcome, ids in state.get("examples", ())
        for s in (codes.WHOLE, key.id)
        if s == codes.WHOLE or outcome in ("fn", "fp")
    ]
    if "feedback" in state:
        scopes = state["feedback"]["scopes"]
        scopes.append([key.id, dict(scopes)[codes.WHOLE]])


def add_classes(state: Dump, old: int, new: int) -> None:
    """The new classes come last, and start at zero."""
    cells = (np.arange(old)[:, None] * new + np.arange(old)).ravel()
    for scope in (state["whole"], *(dump for _, _, dump in state["slices"])):
        scope["predicted"] += bytes(8 * (new - old))
        if "corrected" in scope:
            scope["corrected"] = [[int(cells[cell]), added] for cell, added in scope["corrected"]]
        for name, places in (("outcomes", cells), ("amounts", np.r_[0, 1 + cells])):
            if name in scope["tallies"]:
                _widen_series(scope["tallies"][name], places, *series_shapes(new)[name])
    if "feedback" in state:
        _widen_feedback(state["feedback"], old, new, cells)


def _spread(stored: bytes, places: Places, width: int, code: str = "q") -> bytes:
    rows = np.frombuffer(stored, code).reshape(-1, len(places))
    wider = np.zeros((len(rows), width), code)
    wider[:, places] = rows
    return wider.tobytes()


def _widen_series(series: Dump, places: Places, code_count: int, sums: int) -> None:
    series["totals"] = _spread(series["totals"], places, code_count)
    for _, window in series["spans"]:
        window["cells"] = _spread(window["cells"], places, code_count)
    for size, window in series["sizes"]:
        blank = CountWindow(size, code_count, sums).dump()
        cells = _spread(window["cells"][: 8 * (1 + sums) * len(places)], places, code_count)
        old_bits, bits = entry_bits(len(places), sums), entry_bits(code_count, sums)
        entries = np.roll(_unpacked(window["words"], old_bits), -window["tail"])[:size]
        window["words"] = _packed(places.astype(np.uint32)[entries], bits, len(blank["words"]))
        window["cells"], window["tail"] = cells.ljust(len(blank["cells"]), b"\0"), 0


def _unpacked(words: bytes, bits: int) -> npt.NDArray[Any]:
    if bits >= 8:
        return np.frombuffer(words, f"<u{bits // 8}")
    shifts = np.arange(0, 8, bits, dtype=np.uint8)
    return (np.frombuffer(words, np.uint8)[:, None] >> shifts & (1 << bits) - 1).ravel()


def _packed(entries: npt.NDArray[Any], bits: int, size: int) -> bytes:
    ring = np.zeros(8 * size // bits, f"<u{max(bits // 8, 1)}")
    ring[: len(entries)] = entries
    if bits < 8:
        shifted = ring.reshape(size, -1) << np.arange(0, 8, bits, dtype=np.uint8)
        ring = shifted.sum(axis=1, dtype=np.uint8)
    return ring.tobytes()


def _widen_feedback(tables: Dump, old: int, new: int, cells: Places) -> None:
    _, *offsets = tables["blocks"]
    used = [block for block, offset in enumerate(offsets) if offset or block == layout.PREDICTIONS]
    predictions = np.r_[:old, new : new + old, 2 * new]
    by_block = {layout.PREDICTIONS: predictions, layout.PREDICTION_AMOUNTS: predictions}
    by_block |= {
        block: np.arange(block_size(block, old)) for block in (layout.EXPECTED, layout.WITH_AMOUNT)
    }
    places, columns = [], 0
    for block in sorted(used, key=offsets.__getitem__):
        offsets[block] = columns
        places += (columns + by_block.get(block, cells)).tolist()
        columns += block_size(block, new)
    tables["blocks"] = [columns, *offsets]
    for _, scope in tables["scopes"]:
        for table in (scope["history"], *(dump for _, dump in scope["windows"])):
            _widen_table(table, np.array(places), columns)
    for delays in (*tables["delays"], *(dump for _, dump in tables.get("other_delays", ()))):
        _widen_table(delays["table"], np.arange(old * BINS), new * BINS)
        delays["arrivals"] = [each + [NEVER] * (new - old) for each in delays["arrivals"]]


def _widen_table(table: Dump, places: Places, columns: int) -> None:
    """A table has only the columns that it has needed, and perhaps some spare ones."""
    if table["columns"]:
        rows = np.frombuffer(table["cells"]).reshape(-1, table["columns"])[:, : len(places)]
        table["cells"] = _spread(rows.tobytes(), places[: rows.shape[1]], columns, "d")
        table["columns"] = columns
