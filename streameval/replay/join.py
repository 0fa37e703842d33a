"""Ids that repeat, and labels matched to their predictions by id."""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from streameval.replay.cells.classes import NO_CLASS
from streameval.replay.cells.ids import without_leading_zeros
from streameval.replay.cells.text import try_cast
from streameval.replay.options import Role
from streameval.replay.spool import query, sorted_numbers

Batches = Iterable[pa.RecordBatch]


class JoinedLabels(NamedTuple):
    truth: NDArray[np.int16]  # for each prediction
    labels: int
    matched: int
    unmatched: int


def ids_rise(batches: Batches) -> bool:
    """Whether the ids are rising integers, as most are, and so cannot repeat."""
    last = np.int64(-1)
    for batch in filter(len, batches):
        numbers = try_cast(batch[Role.ID], pa.int64())
        if numbers is None or numbers.null_count:
            return False
        values = numbers.to_numpy()
        if values[0] <= last or (values[1:] <= values[:-1]).any():
            return False
        last = values[-1]
    return True


def find_repeats(batches: Callable[[], Batches]) -> Iterator[NDArray[np.int64]]:
    """The positions of the rows that repeat an earlier row's id."""
    # Hashes are cheap to sort. Only the rows that share one have their ids compared.
    hashed = query("SELECT hash(id) FROM ids", ids=_numbered(batches()))
    hashes = sorted_numbers(batch[0].to_numpy() for batch in hashed)
    shared = pa.record_batch({"hash": hashes[1:][hashes[1:] == hashes[:-1]]})
    sql = """
        SELECT position FROM ids WHERE hash(id) IN (FROM shared)
        QUALIFY row_number() OVER (PARTITION BY id ORDER BY position) > 1
    """
    return (batch[0].to_numpy() for batch in query(sql, shared=[shared], ids=_numbered(batches())))


def join(
    predictions: Batches,
    repeats: NDArray[np.bool_],
    labels: Callable[[], Batches],
    *,
    last_counts: bool,
) -> JoinedLabels:
    """Give an id's first prediction its first label, as a monitor does, or else its last."""
    truths = np.concatenate([np.zeros(0, np.int16), *(each[Role.TRUTH] for each in labels())])
    none, choose = (-1, np.maximum) if last_counts else (len(truths), np.minimum)
    chosen = np.full(len(repeats), none, np.min_scalar_type(-len(truths) - 1))
    unmatched = np.ones(len(truths), np.bool_)
    for pairs in query(
        "SELECT p.position AS prediction, l.position AS label FROM l JOIN p USING (id)",
        p=_numbered(predictions, ~repeats),
        l=_numbered(labels()),
    ):
        label = pairs["label"].to_numpy()
        choose.at(chosen, pairs["prediction"].to_numpy(), label.astype(chosen.dtype))
        unmatched[label] = False
    strays = _numbered(labels(), unmatched) if unmatched.any() else ()
    return JoinedLabels(
        truth=np.append(truths, np.int16(NO_CLASS))[chosen],
        labels=len(truths),
        matched=int(np.count_nonzero(chosen != none)),
        unmatched=sum(map(len, query("SELECT DISTINCT id FROM strays", strays=strays))),
    )


def zeros_were_lost(*files: Callable[[], Batches]) -> bool:
    """Whether just one file's ids have leading zeros, and no two would be one without them."""
    padded = [file for file in files if any(_has_leading_zeros(b[Role.ID]) for b in file())]
    if len(padded) != 1:
        return False
    ids = (
        pa.record_batch({"id": batch[Role.ID], "bare": without_leading_zeros(batch[Role.ID])})
        for batch in padded[0]()
    )
    merged = query("SELECT bare FROM ids GROUP BY bare HAVING min(id) != max(id) LIMIT 1", ids=ids)
    return not sum(map(len, merged))


def _has_leading_zeros(ids: pa.Array) -> bool:
    candidates = ids.filter(pc.starts_with(ids, "0"))
    return bool(pc.any(pc.match_substring_regex(candidates, r"^0\d+$")).as_py())


def _numbered(batches: Batches, only: NDArray[np.bool_] | None = None) -> Iterator[pa.RecordBatch]:
    start = 0
    for batch in batches:
        span = slice(start, start := start + len(batch))
        ids = pa.record_batch({"id": batch[Role.ID], "position": np.arange(span.start, span.stop)})
        yield ids if only is None or only[span].all() else ids.filter(only[span])
