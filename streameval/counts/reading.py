"""From a copy of a scope's counts to a snapshot."""

from collections.abc import Mapping, Sequence
from typing import Any

from streameval import codes
from streameval.counts.scope import CALLED_NEGATIVE, CALLED_POSITIVE
from streameval.metrics.confusion import Estimate
from streameval.metrics.snapshot import Snapshot
from streameval.metrics.task import Task


def snapshot_of(series: Mapping[str, Sequence[int]], task: Task, **fields: Any) -> Snapshot:
    """`series` is from `Scope.read`, and `fields` are the snapshot's that are not counts."""
    return Snapshot(
        abstentions=series["abstained"][1] if "abstained" in series else 0,
        _task=task,
        _cells=tuple(series.get("outcomes") or [0] * len(task.classes) ** 2),
        _scores=series["scored"][1:] if "scored" in series else None,
        _estimate=_estimate(series["expected"], task) if "expected" in series else None,
        **fields,
    )


def _estimate(cells: Sequence[int], task: Task) -> Estimate:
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
