"""How much memory a scope's counts can take."""

from collections.abc import Sequence

from streameval.counts.scope import series_shapes
from streameval.counts.windows import AMOUNTS, FIRST_ROWS, Window, entry_bits


def scope_bytes(windows: Sequence[Window], classes: int, *, scores: bool, amounts: bool) -> int:
    """The bytes of a scope whose windows are full. Only the whole keeps `scores`.

    Events dated ahead of the clock can make a time window up to eight times as large for a while.
    """
    is_kept = {
        "outcomes": True,
        "abstained": True,
        "scored": scores,
        "expected": scores,
        "amounts": amounts,
        "scored_amounts": scores and amounts,
    }
    shapes = series_shapes(classes)
    return sum(_series_bytes(windows, *shapes[name]) for name in shapes if is_kept[name])


def _series_bytes(windows: Sequence[Window], code_count: int, sums: int) -> int:
    cells = 8 * code_count * (1 + sums)
    event_bits = entry_bits(code_count, sums) + (64 if sums == AMOUNTS else 0)
    return cells + sum(
        cells + window.size * event_bits // 8 if window.size else cells * FIRST_ROWS
        for window in windows
    )
