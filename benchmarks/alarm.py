"""The recall alarm beside its peers, on seeded streams. Time is counted in actual positives.

False alarms are counted per positive that a detector saw while closed: time spent open earns it
nothing. Each stream gets a new detector, so the errors made while it learns are counted too.
"""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import numpy.typing as npt
from river.drift import ADWIN, PageHinkley

import streameval as se
from benchmarks.alarm_detectors import (
    Detector,
    Hits,
    cusum,
    from_alarm,
    from_river,
    recall_drop,
    rolling_threshold,
)
from benchmarks.harness import Result

Positions = npt.NDArray[np.int64]

DROPS = ((0.9, 0.8), (0.9, 0.7), (0.9, 0.5), (0.99, 0.95), (0.6, 0.45))
QUIET_STREAM = 100_000
ENOUGH_PAGES = 2_000  # to know a false-alarm rate within a few percent
BEFORE_DROP = 2_000
OUTAGE = 10_000
AFTER_OUTAGE = 5_000

# Found by search, for one false alarm in 100,000 at each recall. The rates are measured again here.
ADWIN_DELTAS = {0.9: 0.08, 0.99: 0.25, 0.6: 0.05}
PAGE_HINKLEY_SETTINGS = {
    0.9: {"delta": 0.05, "threshold": 9.25},
    0.99: {"delta": 0.015, "threshold": 4.43},
    0.6: {"delta": 0.075, "threshold": 13.3},
}


class Entrant(NamedTuple):
    name: str
    build: Callable[[float, float], Detector]
    """Takes the recall before and after a drop, and uses what it is entitled to know."""
    quiet_streams: int
    drops: int


KNOWN = Entrant("known reference", lambda before, _: recall_drop(before), 200, 1_500)
LEARNT = Entrant("learnt reference", lambda *_: recall_drop(None), 200, 1_500)
LIMIT = Entrant("CUSUM told both rates", cusum, 300, 4_000)
TUNED_PEERS = (
    Entrant(
        "ADWIN, tuned for each recall",
        lambda before, _: from_river(ADWIN, delta=ADWIN_DELTAS[before]),
        30,
        400,
    ),
    Entrant(
        "PageHinkley, tuned for each recall",
        lambda before, _: from_river(
            PageHinkley, mode="down", alpha=1, **PAGE_HINKLEY_SETTINGS[before]
        ),
        30,
        400,
    ),
)
DEFAULTS = Entrant("`RecallDrop()`, defaults", lambda *_: from_alarm(se.RecallDrop()), 200, 1_500)
PLAIN_PEERS = (
    DEFAULTS,
    Entrant("ADWIN, defaults", lambda *_: from_river(ADWIN), 10, 200),
    Entrant("PageHinkley, defaults", lambda *_: from_river(PageHinkley), 10, 200),
    Entrant("rolling threshold", lambda before, _: rolling_threshold(before), 100, 2_000),
)
PEERS = (*TUNED_PEERS, *PLAIN_PEERS)


class Delay(NamedTuple):
    mean: float
    standard_error: float
    missed_share: float

    def __str__(self) -> str:
        missed = f" ({self.missed_share:.1%} missed)" if self.missed_share else ""
        return f"{self.mean:,.0f} ± {self.standard_error:.1f}{missed}"


def run() -> Iterator[Result]:
    for correlation, bound in [(0.0, 1.2), (0.5, 5.0)]:
        yield false_alarms(KNOWN, DROPS[0], correlation, at_most=bound)
        yield false_alarms(LEARNT, DROPS[0], correlation, at_most=bound)
        yield from (false_alarms(peer, DROPS[0], correlation) for peer in (LIMIT, *PEERS))
    for drop in DROPS[-2:]:
        yield from (false_alarms(each, drop, at_most=1.2) for each in (KNOWN, LEARNT))
        yield from (false_alarms(peer, drop) for peer in TUNED_PEERS)
    yield from delays()
    for during in (0.8, 0.5):
        yield from outage(KNOWN, during)
        yield from outage(LEARNT, during)


def false_alarms(
    entrant: Entrant,
    drop: tuple[float, float],
    correlation: float = 0.0,
    at_most: float | None = None,
) -> Result:
    detect, recall, random = entrant.build(*drop), drop[0], np.random.default_rng(1)
    streams = pages = watched = 0
    while streams < entrant.quiet_streams and pages < ENOUGH_PAGES:
        streams += 1
        opened, closed = episodes(detect, steady(random, recall, correlation))
        pages += len(opened)
        watched += QUIET_STREAM - int((closed - opened).sum())
    kind = f"lag-1 autocorrelation {correlation}" if correlation else "independent"
    return Result(
        f"false alarms at recall {recall}, {kind}: {entrant.name}",
        100_000 * pages / watched,
        "per 100,000",
        f"{pages:,} in {watched / 1e6:.1f}M positives seen while closed; "
        f"open for {1 - watched / (streams * QUIET_STREAM):.1%} of the stream",
        at_most=at_most,
    )


def delays() -> Iterator[Result]:
    limits = [delay(LIMIT, *drop) for drop in DROPS]
    for entrant, bound in [(KNOWN, 1.3), (LEARNT, 1.45)]:
        for (before, after), limit in zip(DROPS, limits, strict=True):
            found = delay(entrant, before, after)
            yield Result(
                f"delay, {before} → {after}: {entrant.name}",
                found.mean / limit.mean,
                "x the CUSUM",
                f"{found} positives; CUSUM {limit}",
                at_most=bound,
            )
    for peer in PEERS:
        each = [delay(peer, *drop) for drop in DROPS]
        ratio = np.mean([own.mean / limit.mean for own, limit in zip(each, limits, strict=True)])
        detail = "; ".join(map(str, each))
        work, bound = (
            f"delay, mean of the five drops: {peer.name}",
            2.4 if peer is DEFAULTS else None,
        )
        yield Result(work, ratio, "x the CUSUM", detail, at_most=bound)


def delay(entrant: Entrant, before: float, after: float) -> Delay:
    """A run that is open already at the drop is left out. A missed drop counts as all of it."""
    detect, random = entrant.build(before, after), np.random.default_rng(2)
    recalls = np.repeat([before, after], [BEFORE_DROP, OUTAGE])
    runs = (_wait(detect(random.random(len(recalls)) < recalls)) for _ in range(entrant.drops))
    waits = [wait for wait in runs if wait is not None]
    error = np.std(waits) / math.sqrt(len(waits))
    return Delay(float(np.mean(waits)), float(error), waits.count(OUTAGE) / len(waits))


def _wait(changes: Iterator[int]) -> int | None:
    is_open = False
    for position in changes:
        if position > BEFORE_DROP:
            return None if is_open else position - BEFORE_DROP
        is_open = not is_open
    return None if is_open else OUTAGE


def outage(entrant: Entrant, during: float, runs: int = 300) -> Iterator[Result]:
    detect, random = entrant.build(0.9, during), np.random.default_rng(3)
    recalls = np.repeat([0.9, during, 0.9], [BEFORE_DROP, OUTAGE, AFTER_OUTAGE])
    start, end = BEFORE_DROP, BEFORE_DROP + OUTAGE
    pages, open_shares, overstays = [], [], []
    for _ in range(runs):
        opened, closed = episodes(detect, random.random(len(recalls)) < recalls)
        overlaps = closed.clip(start, end) - opened.clip(start, end)
        pages.append(np.count_nonzero(overlaps))
        open_shares.append(overlaps.sum() / OUTAGE)
        overstays += (closed[(opened <= end) & (closed > end)] - end).tolist()
    work = f"outage of {OUTAGE:,} positives, 0.9 → {during}: {entrant.name}"
    detail = f"from {min(pages)} to {max(pages)} in {runs} runs"
    yield Result(work, float(np.mean(pages)), "pages", detail, at_most=1.2)
    detail = f"closed {np.mean(overstays):,.0f} positives after the end"
    yield Result(work, 100 * float(np.mean(open_shares)), "% open", detail, at_least=95)


def episodes(detect: Detector, hits: Hits) -> tuple[Positions, Positions]:
    """Where each episode opened and closed. One that is still open ends with the stream."""
    changes = np.array([*detect(hits), len(hits)])
    return changes[:-1:2], changes[1::2]


def steady(random: np.random.Generator, recall: float, correlation: float) -> Hits:
    """Each outcome repeats the last with chance `correlation`, and is otherwise drawn afresh."""
    hits = random.random(QUIET_STREAM) < recall
    if not correlation:
        return hits
    is_fresh = random.random(QUIET_STREAM) >= correlation
    return hits[np.maximum.accumulate(np.arange(QUIET_STREAM) * is_fresh)]
