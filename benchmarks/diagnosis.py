"""What the diagnosis names, on seeded falls in 20 regions and 3 devices, and what it costs."""

import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from itertools import product

import numpy as np

import streameval as se
from benchmarks import release, release_workloads
from benchmarks.alarm_traffic import A_DAY, DAY, Floats, draw, moments
from benchmarks.harness import Result, side_by_side
from benchmarks.peers import new_monitor
from tests.releases.history import CURRENT, RELEASED_COMMITS, install

REGIONS = np.array([f"r{number}" for number in range(20)])
DEVICES = np.array(["ios", "android", "web"])
SLICES = list(product(REGIONS, DEVICES))
RUNS = 200
FALL = 20_000  # positives; a run whose alarm has not opened by then counts as wrong
LATER = 500

Readings = list[se.Diagnosis | None]


@dataclass(frozen=True)
class Traffic:
    """The first region and the first device have these shares. The others split the rest evenly."""

    region: float = 1 / 20
    device: float = 1 / 3
    recall: float = 0.9
    recalls: dict[str, float] = field(default_factory=dict)
    """Of the slices that have all the values in a key, such as "r0 ios"."""

    def shares(self) -> Floats:
        regions = [self.region] + [(1 - self.region) / 19] * 19
        return np.outer(regions, [self.device] + [(1 - self.device) / 2] * 2).ravel()

    def recall_of(self, values: tuple[str, str]) -> float:
        own = (recall for key, recall in self.recalls.items() if set(key.split()) <= set(values))
        return next(own, self.recall)

    def positives(self, random: np.random.Generator, count: int) -> np.ndarray:
        """A row each for the hits, the regions and the devices."""
        slices = random.choice(len(SLICES), count, p=self.shares())
        hits = draw(random, np.array([self.recall_of(each) for each in SLICES])[slices])
        return np.array([hits, *np.divmod(slices, len(DEVICES))])


def readings(positives: np.ndarray, steady: int, reference: float | None) -> Readings:
    """The diagnosis as the alarm opens, and `LATER` positives on."""
    hits, regions, devices = positives
    times, changes = moments(len(hits)), []
    settings = {"alarm": se.RecallDrop(reference), "clock": lambda: times[-1]}
    scout = new_monitor(**settings, on_alarm=changes.append)
    scout.update_many(np.ones_like(hits), hits, timestamp=times)
    opened = next((each.outcomes for each in changes if each.open and each.outcomes > steady), None)
    if opened is None:
        return [None, None]
    monitor, found = new_monitor(**settings, by=["region", "device"]), []
    for rows in (slice(opened), slice(opened, opened + LATER)):
        by = {"region": REGIONS[regions[rows]], "device": DEVICES[devices[rows]]}
        monitor.update_many(np.ones_like(hits[rows]), hits[rows], by=by, timestamp=times[rows])
        found.append(monitor.diagnose())
    return found


def runs(
    before: Traffic, after: Traffic, steady: int, reference: float | None = None
) -> list[Readings]:
    random = np.random.default_rng(9)
    streams = (
        np.hstack([before.positives(random, steady), after.positives(random, FALL)])
        for _ in range(RUNS)
    )
    return [readings(stream, steady, reference) for stream in streams]


def named(work: str, found: list, first_cause: list[tuple[str, str]]) -> Result:
    def is_right(diagnosis: se.Diagnosis | None) -> bool:
        causes = diagnosis and [(cause.name, cause.kind) for cause in diagnosis.causes]
        return causes is not None and causes[:1] == first_cause

    at_once, later = 100 * np.mean([list(map(is_right, run)) for run in found], axis=0)
    detail = f"{at_once:.0f}% as the alarm opens; {RUNS} runs"
    return Result(work, later, "%", detail, at_least=90)


def causes(steady: int, reference: float | None = None) -> Iterator[Result]:
    history = f"after {steady:,} positives, {'known' if reference else 'learnt'} reference"
    for work, shares, key, name in [
        ("a region with a tenth", {"region": 0.1}, "r0", "region=r0"),
        ("a device with a tenth", {"device": 0.1}, "ios", "device=ios"),
        ("a device with a third", {}, "ios", "device=ios"),
        ("a pair with a tenth", {"region": 0.3}, "r0 ios", "region=r0, device=ios"),
        (
            "a pair with a tenth, and most of its region",
            {"region": 0.125, "device": 0.8},
            "r0 ios",
            "region=r0, device=ios",
        ),
    ]:
        found = runs(Traffic(**shares), Traffic(**shares, recalls={key: 0.4}), steady, reference)
        yield named(f"{work} falls to 0.4 {history}: named first", found, [(name, "worse")])
    for recall in (0.8, 0.4):
        found = runs(Traffic(), Traffic(recall=recall), steady, reference)
        yield named(f"all slices fall to {recall} {history}: none named", found, [])


def mix(steady: int = 20_000) -> Iterator[Result]:
    for share in (0.3, 1.0):
        before, after = (Traffic(device=each, recalls={"ios": 0.4}) for each in (0.03, share))
        found = runs(before, after, steady)
        work = f"a device at 0.4 grows from 3% to {share:.0%}"
        yield named(f"{work}: named first, as a mix", found, [("device=ios", "mix")])
        start = moments(steady + 1)[-1]
        errors = [abs(run[1].since - start) * A_DAY / DAY if run[1] else np.inf for run in found]
        detail = f"nine in ten are within {np.quantile(errors, 0.9):.0f}"
        work += ": median error of `since`"
        yield Result(work, float(np.median(errors)), "positives", detail, at_most=50)


def recording() -> Iterator[Result]:
    """Against the last release, which had slices and the alarm, but no diagnosis."""
    released = install(RELEASED_COMMITS[-1], compiled=se.COMPILED)
    with ExitStack() as stack:
        pairs = [
            (release.start(CURRENT, stack), release.start(released, stack))
            for _ in range(release.PROCESSES)
        ]
        for workload in release_workloads.DIAGNOSED:
            yield from release.compare(pairs, workload, 15)


def status() -> Iterator[Result]:
    """The whole command, with the start of Python, on a store whose alarm is open."""
    random, size, now = np.random.default_rng(0), 500_000, time.time()
    times = np.linspace(now - 3_600, now, size)
    by = {"region": random.integers(250, size=size), "device": random.integers(4, size=size)}
    hits = draw(random, np.where((times > now - 300) & (by["device"] == 0), 0.4, 0.9))
    for feedback in (None, "sampled"):
        with tempfile.TemporaryDirectory() as folder:
            store = f"sqlite:///{folder}/store.sqlite"
            settings = {"by": list(by), "alarm": se.RecallDrop(), "feedback": feedback}
            with new_monitor(windows=["1h", "1d"], store=store, **settings) as monitor:
                monitor.update_many(np.ones(size, int), hits, by=by, timestamp=times)
                monitor.flush(600)
            command = [sys.executable, "-m", "streameval", "status", "--store", store]
            ask = partial(subprocess.check_output, command, text=True, stderr=subprocess.DEVNULL)
            assert "device=0 got worse" in ask()
            work = f"`streameval status` on 1,000 slices, feedback={feedback!r}"
            yield Result(work, side_by_side(ask, rounds=5)[0], "s", at_most=2)


def run() -> Iterator[Result]:
    for steady in (2_000, 20_000):
        yield from causes(steady)
    yield from causes(2_000, reference=0.9)
    yield from mix()
    yield from recording()
    yield from status()
