"""The alarms with default settings, on traffic that is young, has cycles, or has no labels.

Each scenario takes a `Service`, so that it can be run again for other ways of getting labels.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import numpy.typing as npt

import streameval as se
from benchmarks.alarm_detectors import Hits
from benchmarks.harness import Result

Floats = npt.NDArray[np.float64]

HOUR, DAY = 3_600, 86_400
MONDAY = 1_767_571_200.0  # at midnight, UTC
A_DAY = 10_000  # positives
WEEKS = 8


def record_outcomes(monitor: se.Monitor, hits: Hits, times: Floats) -> None:
    monitor.update_many(np.ones_like(hits), hits, timestamp=times)


@dataclass(frozen=True)
class Service:
    """How a scenario's actual positives reach a monitor."""

    name: str = ""
    settings: Mapping[str, Any] = field(default_factory=dict)
    record: Callable[[se.Monitor, Hits, Floats], None] = record_outcomes
    """Called with the clock at the last of the times."""
    batch: int = 100_000
    """The most positives in one call of `record`."""
    effort: float = 1.0
    """The share of each scenario's runs to make."""

    def runs(self, count: int) -> range:
        return range(max(round(count * self.effort), 1))

    def openings(self, hits: Hits, times: Floats) -> list[se.AlarmChange]:
        return [change for change in self.changes(hits, times) if change.open]

    def changes(self, hits: Hits, times: Floats) -> list[se.AlarmChange]:
        changes: list[se.AlarmChange] = []
        now = times[0]
        settings = {"alarm": se.RecallDrop(), "registry": None, **self.settings}
        monitor = se.Monitor("benchmark", on_alarm=changes.append, clock=lambda: now, **settings)
        for start in range(0, len(hits), self.batch):
            rows = slice(start, start + self.batch)
            now = times[rows][-1]
            self.record(monitor, hits[rows], times[rows])
        return changes

    def result(self, work: str, *measured: Any, **bounds: float | None) -> Result:
        return Result(f"{work}, {self.name}" if self.name else work, *measured, **bounds)


def run(service: Service | None = None) -> Iterator[Result]:
    yield from young_references(service or Service())
    yield from cycles(service or Service())
    yield start_of_fall(service or Service())
    if service is None:
        yield from positive_rate()


def moments(count: int, a_day: float = A_DAY, start: float = MONDAY) -> Floats:
    return start + np.arange(count) * (DAY / a_day)


def draw(random: np.random.Generator, rates: Floats) -> Hits:
    return random.random(len(rates)) < rates


def young_references(service: Service) -> Iterator[Result]:
    random, runs = np.random.default_rng(4), service.runs(2_000)
    for steady, bound in [(140, None), (300, None), (500, 10), (1_000, 1)]:
        recalls, times = np.repeat([0.9, 0.8], [steady, 3_600]), moments(steady + 3_600)
        missed = sum(not service.openings(draw(random, recalls), times) for _ in runs)
        work = f"falls from 0.9 to 0.8 after {steady:,} positives, still missed 3,600 later"
        detail = f"{missed} of {len(runs):,}"
        yield service.result(work, 100 * missed / len(runs), "%", detail, at_most=bound)
    recalls, times = np.full(10_000, 0.9), moments(10_000)
    paged = sum(bool(service.openings(draw(random, recalls), times)) for _ in runs)
    work, detail = "healthy starts of 10,000 positives that page", f"{paged} of {len(runs):,}"
    yield service.result(work, 100 * paged / len(runs), "%", detail, at_most=1.2)
    if not service.name:
        recalls, times = np.repeat([0.9, 0.85], [2_000, 10_000]), moments(12_000)
        missed = sum(not service.openings(draw(random, recalls), times) for _ in runs)
        work = "falls from 0.9 to 0.85 after 2,000 positives, still missed 10,000 later"
        yield Result(work, 100 * missed / len(runs), "%", f"{missed} of {len(runs):,}", at_most=8)


def flat(times: Floats) -> Floats:
    return np.full(len(times), 0.9)


def daily_swing(times: Floats) -> Floats:
    return 0.9 + 0.05 * np.sin(2 * np.pi * times / DAY)


def low_weekends(times: Floats) -> Floats:
    return 0.9 - 0.06 * ((times - MONDAY) // DAY % 7 >= 5)


def cycles(service: Service) -> Iterator[Result]:
    for name, pattern, a_day, bound in [
        ("steady", flat, A_DAY, None),
        ("swinging ±0.05 daily", daily_swing, A_DAY, 2),
        ("0.06 lower at weekends", low_weekends, A_DAY, 3),
        ("0.06 lower at weekends", low_weekends, 1_000, None),
    ]:
        random, runs, pages = np.random.default_rng(5), service.runs(48), []
        for each in runs:  # the monitors start at all hours, and on all days
            times = moments(7 * WEEKS * a_day, a_day, MONDAY + each * 7 * HOUR)
            pages.append(len(service.openings(draw(random, pattern(times)), times)))
        work = f"pages in {WEEKS} weeks of {a_day:,} positives a day, recall {name}"
        detail = f"from {min(pages)} to {max(pages)} in {len(runs)} runs"
        yield service.result(work, float(np.mean(pages)), "pages", detail, at_most=bound)
    for name, pattern, bounds in [
        ("steady", flat, (None, None)),
        ("swinging ±0.05 daily", daily_swing, (12, 24)),
        ("0.06 lower at weekends", low_weekends, (None, None)),
    ]:
        hours = hours_to_page(service, pattern)
        work = f"delay on a fall of 0.1 in the fourth week, recall {name}"
        detail = f"{len(hours)} runs, over all starting hours"
        median, worst = float(np.median(hours)), max(hours)
        yield service.result(f"{work}: median", median, "hours", detail, at_most=bounds[0])
        yield service.result(f"{work}: worst", worst, "hours", detail, at_most=bounds[1])


def hours_to_page(service: Service, pattern: Callable[[Floats], Floats]) -> list[float]:
    """A fall that is missed counts as three days."""
    random, hours = np.random.default_rng(6), []
    for each in service.runs(72):
        start = MONDAY + 21 * DAY + each * 7 % 168 * HOUR + each // 24 * HOUR
        times = moments(round((start - MONDAY) / DAY * A_DAY) + 3 * A_DAY)
        hits = draw(random, pattern(times) - 0.1 * (times >= start))
        pages = [change.timestamp - start for change in service.openings(hits, times)]
        hours.append(min([wait for wait in pages if wait >= 0], default=3 * DAY) / HOUR)
    return hours


def start_of_fall(service: Service) -> Result:
    random, errors = np.random.default_rng(7), []
    recalls, times = np.repeat([0.9, 0.7], [5_000, 2_000]), moments(7_000)
    for _ in service.runs(500):
        openings = service.openings(draw(random, recalls), times)
        errors.append(abs(openings[-1].since - times[5_000]) * A_DAY / DAY if openings else np.inf)
    work = "median error of `since`, on a fall from 0.9 to 0.7"
    detail = f"nine in ten of {len(errors)} are within {np.quantile(errors, 0.9):.0f}"
    return service.result(work, float(np.median(errors)), "positives", detail, at_most=15)


def record_flags(monitor: se.Monitor, flags: Hits, times: Floats) -> None:
    """Predictions whose labels never come."""
    monitor.update_many([None] * len(flags), flags, timestamp=times)


def positive_rate() -> Iterator[Result]:
    service = Service(settings={"alarm": se.PositiveRateDrop()}, record=record_flags)
    random = np.random.default_rng(8)
    for steady in (2_000, 20_000):
        rates, times = np.repeat([0.05, 0], [steady, 3_000]), moments(steady + 3_000)
        delays = []
        for _ in range(500):
            pages = [each.timestamp for each in service.openings(draw(random, rates), times)]
            delays.append(np.searchsorted(times, max(pages)) + 1 - steady if pages else np.inf)
        share = 100 * float(np.mean([0 < delay <= 1_000 for delay in delays]))
        work = f"flags stop after {steady:,} predictions at 5%: opens within 1,000 predictions"
        yield Result(work, share, "%", f"median {np.median(delays):.0f}; 500 runs", at_least=99)
    for a_day, runs in [(10_000, 12), (100_000, 3)]:
        pages = []
        for each in range(runs):
            times = moments(7 * WEEKS * a_day, a_day, MONDAY + each * 2 * HOUR)
            rates = 0.05 * (1 + np.sin(2 * np.pi * times / DAY) / 3)
            pages.append(len(service.openings(draw(random, rates), times)))
        work = (
            f"pages in {WEEKS} weeks of {a_day:,} predictions a day, 5% ± a third of them flagged"
        )
        yield Result(work, sum(pages), "pages", f"in all of {runs} runs", at_most=0)
