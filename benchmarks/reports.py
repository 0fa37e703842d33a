"""Recall, pages and notes under `feedback="reported"`, when reports do not come as it assumes.

There are 150 frauds a day at a recall of 0.8. Flagged payments are reviewed in hours, and a miss is
reported after 20 days on average. Whatever changes does so on day 120, and the next 50 are judged.
"""

import logging
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np

import streameval as se
from benchmarks.harness import Result
from benchmarks.scenarios import DAY, HOUR, START, Playback, Stream

SETTINGS = {"feedback": "reported", "label_timeout": "60d", "windows": ["30d"]}
CHANGE, DAYS, RUNS = 120, 170, 30
FRAUDS, OTHERS, RECALL, FALSE_ALARMS = 150, 350, 0.8, 0.125
PRECISION = FRAUDS * RECALL / (FRAUDS * RECALL + OTHERS * FALSE_ALARMS)
BLOCK_ABOVE = 0.8


def payments(seed: int, case: str = "steady", days: int = DAYS) -> Stream:
    rng = np.random.default_rng([seed, *case.encode()])
    growth = np.where((np.arange(days) >= CHANGE) & (case == "fall as volume grows"), 1.3, 1)
    day = np.repeat(np.arange(days), rng.poisson((FRAUDS + OTHERS) * growth))
    day = day + rng.random(len(day))
    truth = rng.random(len(day)) < FRAUDS / (FRAUDS + OTHERS)
    recall = np.where((day >= CHANGE) & case.startswith("fall"), 0.6, RECALL)
    predicted = rng.random(len(day)) < np.where(truth, recall, FALSE_ALARMS)
    if case == "attack":  # 50 misses a day more
        extra = rng.uniform(CHANGE, days, rng.poisson(50 * (days - CHANGE)))
        day, truth = np.r_[day, extra], np.r_[truth, np.ones(len(extra), bool)]
        predicted = np.r_[predicted, np.zeros(len(extra), bool)]
    delay = rng.gamma(3, 20 / 3, len(day))
    while (is_long := delay >= 60).any():
        delay[is_long] = rng.gamma(3, 20 / 3, is_long.sum())
    by = {}
    if case in ("fast slice", "growing slice"):
        size = 0.25 if case == "fast slice" else np.where(day < CHANGE, 0.1, 0.5)
        is_fast = rng.random(len(day)) < size
        delay, by = (
            np.where(is_fast, delay / 3, delay),
            {"issuer": np.where(is_fast, "fast", "slow")},
        )
    speeds = {"faster": 3 / 2, "slower": 3 / 4, "twice as fast": 2}
    delay = np.where(day >= CHANGE, delay / speeds.get(case, 1), delay)
    if case == "rings":  # a third of the misses come to light 30 at a time
        members = np.flatnonzero(truth & ~predicted & (rng.random(len(day)) < 1 / 3))
        found = rng.uniform(0, days + 60, rng.poisson(len(members) * (days + 60) / days / 30))
        day[members] = rng.choice(found, len(members)) - delay[members]
        extra = rng.choice(members, round(len(members) * 60 / days))  # for those that fall outside
        extra_delay = rng.permutation(delay)[: len(extra)]
        day = np.r_[day, rng.choice(found, len(extra)) - extra_delay]
        truth, predicted = np.r_[truth, truth[extra]], np.r_[predicted, predicted[extra]]
        delay = np.r_[delay, extra_delay]
    reported, reviewed = day + delay, day + rng.lognormal(np.log(4 * HOUR / DAY), 0.8, len(day))
    if case == "weekly file":
        reported = np.ceil(reported / 7) * 7 + 0.25
    elif case == "stall":
        reported = np.where(
            (reported >= CHANGE) & (reported < CHANGE + 10), CHANGE + 10.25, reported
        )
    elif case == "review backlog":
        reviewed += np.interp(day - CHANGE, [0, 5, 15, 25], [0, 5, 5, 0])
    labelled = np.where(predicted, reviewed, np.where(truth, reported, np.inf))
    rows = np.argsort(day)
    rows = rows[(day[rows] >= 0) & (day[rows] < days)]
    by = {name: values[rows] for name, values in by.items()}
    times = START + day[rows] * DAY, START + labelled[rows] * DAY
    return Stream(times[0], truth[rows], predicted[rows], times[1], by)


def scored(seed: int, days: int) -> Stream:
    """Of the flagged payments, those with higher scores are likelier to be fraud."""
    stream, rng = payments(seed, days=days), np.random.default_rng(seed)
    height = rng.beta(np.where(stream.truth, 3, 1.2), np.where(stream.truth, 1.5, 3)) * 0.499
    return replace(stream, score=height + 0.5 * stream.predicted)


class Blocking(Playback):
    """The top scores are blocked, and get no label unless they are audited.

    By the manual's `recipe`, they have a slice of their own, and only the audited have ids.
    """

    def __init__(self, seed: int, days: int, audited: float, *, recipe: bool) -> None:
        stream = scored(seed, days)
        is_blocked = stream.score > BLOCK_ABOVE
        is_lost = is_blocked & (np.random.default_rng([seed, 1]).random(len(is_blocked)) >= audited)
        action = np.where(is_blocked, "block", np.where(stream.predicted, "review", "pass"))
        label_time = np.where(is_lost, np.inf, stream.label_time)
        super().__init__(
            replace(stream, label_time=label_time, by={"action": action} if recipe else {})
        )
        self._has_id = ~(is_lost & recipe)

    def predict(self, monitor, start: float, end: float) -> None:
        rows = np.arange(*np.searchsorted(self.stream.time, [start, end]))
        has_id = self._has_id[rows]
        monitor.update_many(None, **self._columns(rows[~has_id]))
        monitor.record_predictions(rows[has_id], **self._columns(rows[has_id]))


@dataclass
class Run:
    """What one monitor showed. Days count from the change."""

    page: float = np.inf
    notes: dict[str, float] = field(default_factory=dict)
    """The first day of each kind."""
    recalls: list[list[tuple[float, float, float]]] = field(default_factory=list)
    """By day and scope, with the interval."""


def watch(stream: Stream, *, every: int = 1, until_page: bool = False) -> Run:
    """Reads the monitor every so many days, counted back from the last."""
    playback, run = Playback(stream), Run()
    monitor = playback.monitor(**SETTINGS, alarm=se.RecallDrop(per_slice=bool(stream.by)))
    for day in playback.play(monitor, DAYS):
        if day > CHANGE and (DAYS - day) % every == 0:
            snapshots = [monitor.snapshot("30d"), *(stream.by and monitor.slices("30d")).values()]
            run.recalls.append([(each.recall, *each.interval("recall")) for each in snapshots])
            run.notes = {note.kind: day - CHANGE for note in snapshots[0].notes} | run.notes
            if any(each.alarm_open for each in snapshots):
                run.page = min(run.page, day - CHANGE)
                if until_page:
                    break
    return run


def steady_recall(case: str, count: int = RUNS) -> Iterator[Result]:
    is_steady, is_known_limit = case == "steady", case == "twice as fast"
    runs = [watch(payments(seed, case), every=1 if is_steady else 3) for seed in range(count)]

    def result(work, figure, unit="", **bound):
        return Result(f"{case}: {work}", figure, unit, **{} if is_known_limit else bound)

    pages = sum(run.page < np.inf for run in runs)
    yield result(f"runs of {count} that page", pages, at_most=1 if is_steady else 3)
    # Where there are slices, each figure is that of the scope in which it is worst.
    recall, low, high = np.array([run.recalls for run in runs]).transpose(3, 2, 0, 1)
    if case == "growing slice":
        recall, low, high = recall[:1], low[:1], high[:1]
    limit = {"weekly file": 0.015, "stall": 0.015, "fast slice": 0.02}.get(case)
    yield result("mean error", np.abs(recall - RECALL).mean(axis=(1, 2)).max(), at_most=limit)
    held = 100 * ((low <= RECALL) & (high >= RECALL)).mean(axis=(1, 2)).min()
    yield result("the 95% interval holds", held, "% of days", at_least=92 if is_steady else 85)
    width = (high - low).mean(axis=(1, 2)).max()
    yield result("its mean width", width, at_most=0.045 if is_steady else 0.1)
    if is_steady:
        yield result("runs with any note", sum(bool(run.notes) for run in runs), at_most=2)
    elif case == "stall":
        latest = max(run.notes.get("reports_stalled", np.inf) for run in runs)
        yield result("the latest note", latest, "days", at_most=2)
    elif case in ("faster", "slower"):
        noted = sum(run.notes.get("report_speed", np.inf) <= 45 for run in runs)
        yield result("runs with a note within 45 days", noted, at_least=0.8 * count)


def falls(count: int = RUNS) -> Iterator[Result]:
    for case, limit in (("fall", 14), ("fall as volume grows", 14), ("attack", 27)):
        runs = [watch(payments(seed, case), until_page=True) for seed in range(count)]
        yield Result(
            f"{case}: a page after", np.mean([r.page for r in runs]), "days", at_most=limit
        )
    noted = np.mean([min(run.notes.get("possible_fall", np.inf), run.page) for run in runs])
    yield Result("attack: a note after", noted, "days", at_most=12)


def last_snapshot(playback: Playback, days: int) -> se.Snapshot:
    monitor = playback.monitor(**SETTINGS)
    list(playback.play(monitor, days, days * DAY))
    return monitor.snapshot("30d")


def blocking(count: int = RUNS, days: int = 100) -> Iterator[Result]:
    def warned(playbacks) -> int:
        snapshots = (last_snapshot(each, days) for each in playbacks)
        return sum("unconfirmed_top" in [note.kind for note in each.notes] for each in snapshots)

    for audited in (0, 0.1):
        found = warned(Blocking(seed, days, audited, recipe=False) for seed in range(count))
        work = f"blocked, {audited:.0%} audited: runs of {count} with a warning"
        yield Result(work, found, "", at_least=count * 28 / 30)
    found = warned(Playback(scored(seed, days)) for seed in range(4 * count))
    yield Result(
        f"nothing blocked: runs of {4 * count} with that warning", found, "", at_most=count / 25
    )
    shown = [last_snapshot(Blocking(seed, days, 0.1, recipe=True), days) for seed in range(count)]
    for name, truth in (("recall", RECALL), ("precision", PRECISION)):
        error = np.mean([abs(getattr(each, name) - truth) for each in shown])
        yield Result(f"the recipe, 10% audited: mean error of {name}", error, "", at_most=0.015)
    shown = [last_snapshot(Blocking(seed, days, 0, recipe=True), days) for seed in range(count)]
    unknown = sum(each.unknown == "unaudited" for each in shown)
    yield Result("the recipe, no audit: runs that are unknown", unknown, "", at_least=count)


STEADY_CASES = (
    *("steady", "faster", "slower", "rings", "weekly file", "stall", "review backlog"),
    *("fast slice", "growing slice", "twice as fast"),
)


def run() -> Iterator[Result]:
    logging.getLogger("streameval").setLevel(logging.ERROR)  # the monitors warn, and rightly
    for case in STEADY_CASES:
        yield from steady_recall(case)
    yield from falls()
    yield from blocking()
