"""From a copy of a scope's counts to a snapshot."""

from collections.abc import Mapping, Sequence
from typing import Any

from streameval import codes
from streameval.counts.scope import CALLED_NEGATIVE, CALLED_POSITIVE
from streameval.counts.windows import amount_sums
from streameval.metrics.confusion import Estimate
from streameval.metrics.snapshot import Snapshot
from streameval.metrics.task import Task


def sum_of(copies: Sequence[Mapping[str, Sequence[int]]]) -> Mapping[str, Sequence[int]]:
    """Several scopes' copies from `Scope.read` as one. A scope may lack a series."""
    if len(copies) == 1:
        return copies[0]
    return {
        name: list(map(sum, zip(*(each[name] for each in copies if name in each), strict=True)))
        for name in set().union(*copies)
    }


def snapshot_of(series: Mapping[str, Sequence[int]], task: Task, **fields: Any) -> Snapshot:
    """`series` is from `Scope.read`, and `fields` are the snapshot's that are not counts."""
    cells = tuple(series.get("outcomes") or [0] * len(task.classes) ** 2)
    if "amounts" in series:
        with_amount = sum(series["amounts"][1 : 1 + len(cells)])
        fields["_amounts"] = amount_sums(series["amounts"])[1:]
        fields["_without_amount"] = max(sum(cells) - with_amount, 0) / max(sum(cells), 1)
    if "scored_amounts" in series:
        fields["_score_amounts"] = amount_sums(series["scored_amounts"])[1:]
    return Snapshot(
        abstentions=series["abstained"][1] if "abstained" in series else 0,
        _task=task,
        _cells=cells,
        _scores=series["scored"][1:] if "scored" in series else None,
        _estimate=estimate_of(series["expected"], task) if "expected" in series else None,
        **fields,
    )


def estimate_of(cells: Sequence[float], task: Task) -> Estimate:
    """`cells` are laid out as those of a scope's `expected`."""
    calls, chances = cells[: len(cells) // 2], cells[len(cells) // 2 :]
    tp, fn = chances[CALLED_POSITIVE], chances[CALLED_NEGATIVE]
    fp = calls[CALLED_POSITIVE] * codes.CERTAIN - tp
    tn = calls[CALLED_NEGATIVE] * codes.CERTAIN - fn
    return Estimate(
        tp=tp / codes.CERTAIN,
        fp=fp / codes.CERTAIN,
        fn=fn / codes.CERTAIN,
        tn=tn / codes.CERTAIN,
        costs=None if task.positive is None else task.costs_for(task.positive),
    )
