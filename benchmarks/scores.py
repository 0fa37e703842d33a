"""Recording scores, and reading the area under the curve."""

from collections.abc import Iterator

from river import metrics

from benchmarks.harness import Result, side_by_side
from benchmarks.peers import new_monitor, per_event, rolling_matrix, scored_stream, updating

READS = 20


def recording() -> Iterator[Result]:
    truths, predictions, scores = (column.tolist() for column in scored_stream())
    monitor = new_monitor(windows=[10_000])

    def with_scores():
        for y_true, score in zip(truths, scores, strict=True):
            monitor.update(y_true, score=score)

    ours, theirs = side_by_side(
        with_scores, updating(rolling_matrix(), truths, predictions), rounds=15
    )
    detail = f"{per_event(ours)}; river {per_event(theirs)}"
    work = "`update` with a score, window of 10,000"
    yield Result(work, theirs / ours, "x river", detail, at_least=7)
    peer = metrics.RollingROCAUC(window_size=10_000)
    ours, theirs = side_by_side(with_scores, updating(peer, truths, scores), rounds=15)
    detail = f"{per_event(ours)}; `RollingROCAUC` {per_event(theirs)}"
    yield Result(f"{work}, against river's `RollingROCAUC`", theirs / ours, "x", detail, at_least=1)


def read_times(size: int) -> list[float]:
    truths, _, scores = scored_stream(size)
    monitor, peer = new_monitor(windows=[size]), metrics.RollingROCAUC(window_size=size)
    monitor.update_many(truths, score=scores)
    updating(peer, truths.tolist(), scores.tolist())()
    return side_by_side(
        lambda: [monitor.snapshot(size).roc_auc for _ in range(READS)],
        lambda: [peer.get() for _ in range(READS)],
    )


def run() -> Iterator[Result]:
    yield from recording()
    small, large = read_times(1000), read_times(100_000)
    ours, theirs = (
        " and ".join(f"{times[side] / READS * 1e6:,.0f}" for times in (small, large))
        for side in (0, 1)
    )
    detail = f"{ours} µs; river's `RollingROCAUC` {theirs} µs"
    work = "reading `roc_auc`, windows of 1,000 and 100,000"
    yield Result(work, large[0] / small[0], "x growth", detail, at_most=1.3)
