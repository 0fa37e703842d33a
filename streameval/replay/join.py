"""Labels from a file of their own, matched to the predictions by id."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from streameval.replay.cells.classes import NO_CLASS
from streameval.replay.cells.ids import parse_ids, without_leading_zeros
from streameval.replay.cells.text import as_mask, try_cast
from streameval.replay.errors import quoted
from streameval.replay.settings import Role


@dataclass(frozen=True)
class JoinedLabels:
    """The first prediction and the first label for an id count, as they do in a monitor."""

    truth: NDArray[np.int16]  # for each prediction
    repeated: NDArray[np.bool_]  # likewise
    empty_labels: int
    duplicate_labels: int
    unmatched_labels: int


def join(
    predictions: Iterable[pa.RecordBatch], labels: Iterable[pa.RecordBatch], notes: list[str]
) -> JoinedLabels:
    label_batches = list(labels)
    truths = np.concatenate([np.zeros(0, np.int16), *(b[Role.TRUTH] for b in label_batches)])
    filled = truths != NO_CLASS
    truths, label_ids, ids = truths[filled], _ids(label_batches).filter(filled), _ids(predictions)
    if _zeros_were_lost(ids, label_ids) or _zeros_were_lost(label_ids, ids):
        ids, label_ids = without_leading_zeros(ids), without_leading_zeros(label_ids)
        notes.append("Only one file's ids have leading zeros, so they were matched without them.")

    all_codes, code_count = _encode(pa.concat_arrays([ids, label_ids]))
    codes, label_codes = np.split(all_codes, [len(ids)])
    positions = np.arange(len(ids))
    first_prediction = np.full(code_count, -1)
    truth_by_code = np.full(code_count, NO_CLASS, np.int16)
    # Written backwards, so that the first for each id is what stays.
    first_prediction[codes[::-1]] = positions[::-1]
    truth_by_code[label_codes[::-1]] = truths[::-1]
    labelled = truth_by_code != NO_CLASS
    distinct, unmatched = int(labelled.sum()), int((labelled & (first_prediction < 0)).sum())
    if len(ids) and 0 < unmatched == distinct:
        notes.append(
            f"No label matched: a prediction's id is {quoted(ids[0])}, and a label's is "
            f"{quoted(label_ids[0])}. --id and --label-id name the columns to join."
        )
    return JoinedLabels(
        truth=truth_by_code[codes],
        repeated=(first_prediction[codes] != positions) & as_mask(pc.not_equal(ids, "")),
        empty_labels=int((~filled).sum()),
        duplicate_labels=len(label_codes) - distinct,
        unmatched_labels=unmatched,
    )


def _ids(batches: Iterable[pa.RecordBatch]) -> pa.Array:
    parts = [parse_ids(batch[Role.ID]).cast(pa.large_string()) for batch in batches]
    return pa.chunked_array(parts, pa.large_string()).combine_chunks()


def _encode(ids: pa.Array) -> tuple[NDArray[np.int64], int]:
    """A small integer for each id, the same for equal ids, and a bound on those integers."""
    numbers = try_cast(ids, pa.int64())
    if len(ids) and numbers is not None and numbers.cast(ids.type).equals(ids):
        values = numbers.to_numpy()
        lowest, highest = int(values.min()), int(values.max())
        if highest - lowest < len(ids):  # counters are their own codes
            return values - lowest, highest - lowest + 1
        ids = numbers  # much quicker to look up than their text
    encoded = pc.dictionary_encode(ids)
    return np.asarray(encoded.indices, np.int64), len(encoded.dictionary)


def _zeros_were_lost(padded: pa.Array, other: pa.Array) -> bool:
    """Whether `other` looks like `padded` after a spreadsheet, and no two ids would become one."""
    if not _has_leading_zeros(padded) or _has_leading_zeros(other):
        return False
    return bool(pc.count_distinct(without_leading_zeros(padded)) == pc.count_distinct(padded))


def _has_leading_zeros(ids: pa.Array) -> bool:
    candidates = ids.filter(pc.starts_with(ids, "0"))
    return bool(as_mask(pc.match_substring_regex(candidates, r"^0\d+$")).any())
