"""Exact ROC AUC and average precision. A monitor has only a histogram, but a log has each score."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streameval.metrics.formulas import ratio
from streameval.replay.cells.classes import NO_CLASS
from streameval.replay.log import Log
from streameval.replay.options import Role
from streameval.replay.spool import sorted_numbers

_SCORES_AT_A_TIME = 65_536


class Ranking(NamedTuple):
    positives: int
    negatives: int
    roc_auc: float
    average_precision: float


def rank_scores(log: Log) -> Ranking:
    keys = sorted_numbers(_keys(log))
    tp = fp = ranked_right = precisions = 0.0
    while len(keys):  # from the highest score down, and never parting equal scores
        start = np.searchsorted(keys, keys[-_SCORES_AT_A_TIME:][0] >> 1 << 1)
        keys, part = keys[:start], keys[start:][::-1].view(np.int64)
        ends = np.flatnonzero(np.diff(part >> 1, append=-1))
        found = (part & 1).cumsum()[ends]
        tps, fps = tp + found, fp + ends + 1 - found
        positives, negatives = np.diff(tps, prepend=tp), np.diff(fps, prepend=fp)
        ranked_right += float((negatives * (tps - positives / 2)).sum())  # a tie counts half
        precisions += float((positives * tps / (tps + fps)).sum())
        tp, fp = float(tps[-1]), float(fps[-1])
    return Ranking(int(tp), int(fp), ratio(ranked_right, tp * fp), ratio(precisions, tp))


def _keys(log: Log) -> Iterator[NDArray[np.uint64]]:
    """Each score's bits, which sort as the score does, and below them whether it was a positive."""
    for batch in log.rows() if log.scored else ():
        truth = log.classes.with_default(batch[Role.TRUTH].to_numpy())
        scores = batch[Role.SCORE].to_numpy()
        keys = scores.view(np.uint64) << 1 | (truth == log.classes.positive)
        yield keys[(truth != NO_CLASS) & ~np.isnan(scores)]
