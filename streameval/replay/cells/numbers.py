"""Scores and amounts. A parser gives NaN where there is no value, and says which cells are bad."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from streameval.inputs.amounts import MAX_AMOUNT
from streameval.inputs.scores import ROUNDING
from streameval.replay.cells.text import as_floats, as_mask, as_text, is_missing

_LIST = r"^\[\s*(?P<first>[^,\s]+)(?:[,\s]+(?P<second>[^,\s]+))?(?P<more>(?:[,\s]+[^,\s]+)*)\s*\]$"
# 1,234 and 1.234 could each be either of two numbers, so a comma is read only where it cannot.
_COMMA_THOUSANDS = r"^\d{1,3}((,\d{3})+\.\d*|(,\d{3}){2,})$"
_COMMA_DECIMALS = r"^(\d{1,3}(\.\d{3})+,\d*|\d*,(\d\d?|\d{4,})|(0|\d{4,}),\d{3})$"

_Parsed = tuple[NDArray[np.float64], NDArray[np.bool_]]


def parse_scores(cells: pa.Array, threshold: float) -> _Parsed:
    """Probabilities, written as fractions or as percentages."""
    scores = as_floats(cells)
    if cells.type == pa.float32():  # whose 0.7 is a little under the threshold's
        scores = np.where(scores == np.float32(threshold), threshold, scores)
    if scores.min() >= 0 and scores.max() <= 1:
        return scores, np.zeros(len(scores), np.bool_)
    if cells.type == pa.string():
        # An exponent divides by 100 without the rounding that could move a score over a threshold.
        scores = as_floats(pc.replace_substring_regex(as_text(cells), r"[\s\pZ]*%$", "e-2"))
    good = (scores >= -ROUNDING) & (scores <= 1 + ROUNDING)
    return scores.clip(0, 1), ~good & ~is_missing(cells)


def from_confidence(
    confidences: NDArray[np.float64], predicted: NDArray[np.int16], positive: int | None
) -> NDArray[np.float64]:
    """The positive class's probabilities, from those of the predicted one of two classes."""
    others = np.round(1 - confidences, 15)  # so that 0.9 leaves 0.1, and not just under
    return np.where(predicted < 0, np.nan, np.where(predicted == positive, confidences, others))


def split_lists(cells: pa.Array) -> tuple[pa.Array, pa.Array, bool] | None:
    """Each list's first and second item, and whether any has more. A lone value is both items."""
    if cells.type != pa.string() or not pc.any(pc.starts_with(cells, "[")).as_py():
        return None
    first, second, more = pc.extract_regex(cells, _LIST).flatten()
    second = pc.if_else(pc.equal(second, ""), first, second)
    has_more = bool(pc.any(pc.not_equal(more, "")).as_py())
    return pc.coalesce(first, cells), pc.coalesce(second, cells), has_more


def parse_amounts(cells: pa.Array) -> _Parsed:
    """Sizes of 0 or more, such as `1234.5`, `$1,234.50` or `1.234,50 €`."""
    text = cells
    if cells.type == pa.string() and as_mask(pc.match_substring_regex(cells, r"[^\d.]")).any():
        text = pc.replace_substring_regex(cells, r"[\p{Sc}\pZ']", "")
        text = pc.if_else(
            pc.match_substring_regex(text, _COMMA_DECIMALS),
            pc.replace_substring(text, ".", ""),
            pc.if_else(
                pc.match_substring_regex(text, _COMMA_THOUSANDS),
                pc.replace_substring(text, ",", ""),
                pc.replace_substring(text, ",", "?"),
            ),
        )
    amounts = as_floats(text)
    bad = ~((amounts >= 0) & (amounts <= MAX_AMOUNT))
    return amounts, bad & ~is_missing(cells) if bad.any() else bad
