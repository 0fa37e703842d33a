"""Recall and pages when labels are late or selective, with `feedback` and without it."""

import logging
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

import numpy as np
from prometheus_client import CollectorRegistry, generate_latest

import streameval as se
from benchmarks import scenarios
from benchmarks.harness import Result, side_by_side
from benchmarks.peers import bytes_held, per_event
from benchmarks.scenarios import DAY, START, Playback, Stream

REPORTED = {"feedback": "reported", "label_timeout": "60d", "windows": ["30d"]}
SAMPLED = {"feedback": "sampled", "windows": ["7d"], "all_ids": False}


@dataclass
class Runs:
    """What some monitors showed, day by day."""

    pages: list[list[float]] = field(default_factory=list)
    errors: list[float] = field(default_factory=list)
    shown: list[float] = field(default_factory=list)
    covered: list[bool] = field(default_factory=list)

    def add(self, stream: Stream, days, *, truth, judged, step=DAY, where=None, **settings) -> None:
        """Figures are judged on the days in `judged`, of the whole or of the slice `where`."""
        playback, changes = Playback(stream, all_ids=settings.pop("all_ids", True)), []
        on_alarm = changes.append if "alarm" in settings else None
        monitor = playback.monitor(**settings, on_alarm=on_alarm)
        scope = monitor if where is None else monitor.slice(**where)
        for day in playback.play(monitor, days, step):
            snapshot = scope.snapshot(settings["windows"][0])
            if day in judged:
                low, high = snapshot.interval("recall")
                self.shown.append(snapshot.recall)
                self.errors.append(abs(snapshot.recall - truth))
                self.covered.append(low <= truth <= high)
        self.pages.append([(each.timestamp - START) / DAY for each in changes if each.open])

    @property
    def page_count(self) -> int:
        return sum(map(len, self.pages))

    def delay(self, start: float) -> float:
        """The mean time to a page, which is infinite if any run had none."""
        return np.mean(
            [min([p for p in run if p > start], default=np.inf) - start for run in self.pages]
        )


def played(streams: Iterable[Stream], days, variants: dict[str, dict], **common) -> dict[str, Runs]:
    runs = {name: Runs() for name in variants}
    for number, stream in enumerate(streams):
        for name, settings in variants.items():
            if number < settings.get("runs", np.inf):
                own = {key: value for key, value in settings.items() if key != "runs"}
                runs[name].add(stream, days, **common | own)
    return runs


def figures(name: str, ours: Runs, plain: Runs | None, limit: float | None) -> Iterator[Result]:
    beside = plain and f"without feedback {np.nanmean(plain.errors):.3f}"
    yield Result(
        f"{name}: mean error of recall", np.mean(ours.errors), "", beside or "", at_most=limit
    )
    beside = plain and f"without feedback {np.mean(plain.covered):.0%}"
    held = 100 * np.mean(ours.covered)
    yield Result(f"{name}: the 95% interval holds", held, "% of days", beside or "", 90, 99)


def chargebacks(count: int = 20) -> Iterator[Result]:
    plain = REPORTED | {"feedback": None, "runs": 3}
    variants = {
        "known": REPORTED | {"alarm": se.RecallDrop(0.85, per_slice=True)},
        "learnt": REPORTED | {"alarm": se.RecallDrop(per_slice=True)},
        "plain": plain | {"alarm": se.RecallDrop(warmup="60d", per_slice=True)},
    }
    streams = (scenarios.chargebacks(seed, backlog=True, rollout=140) for seed in range(count))
    runs = played(streams, 200, variants, truth=0.85, judged=range(61, 201))
    for name in ("known", "learnt"):
        work = f"chargebacks, steady, {name} reference: pages in {count} runs"
        detail = f"without feedback {runs['plain'].page_count / 3:.1f} a run"
        yield Result(work, runs[name].page_count, "", detail, at_most=0)
    yield from figures("chargebacks", runs["known"], runs["plain"], 0.01)

    def dropping(day, is_new):
        return np.where(day >= 150, 0.65, 0.85)

    variants = {
        "known": REPORTED | {"alarm": se.RecallDrop(0.85)},
        "learnt": REPORTED | {"alarm": se.RecallDrop()},
        "plain": plain | {"alarm": se.RecallDrop(0.85), "default_label": 0, "runs": 1},
    }
    streams = (
        scenarios.chargebacks(100 + seed, days=215, recall=dropping) for seed in range(count)
    )
    runs = played(streams, 215, variants, truth=0.85, judged=())
    for name in ("known", "learnt"):
        detail = f"without feedback, with a default label, {runs['plain'].delay(150):.0f}"
        work = f"chargebacks, 0.85 to 0.65, {name} reference: a page after"
        yield Result(work, runs[name].delay(150), "days", detail, at_most=13)


def young_slice(count: int = 60) -> Iterator[Result]:
    def worse(day, is_new):
        return np.where(is_new, 0.7, 0.85)

    streams = (
        scenarios.chargebacks(200 + s, days=79, rollout=62, recall=worse) for s in range(count)
    )
    variants = {"ours": REPORTED, "plain": REPORTED | {"feedback": None, "runs": 3}}
    runs = played(streams, 79, variants, truth=0.7, judged=range(74, 79), where={"version": "v2"})
    yield from figures("a canary two weeks old", runs["ours"], runs["plain"], None)


def full_join(count: int = 8) -> Iterator[Result]:
    waiting = 60 * 4300
    variants = {times: REPORTED | {"max_pending": waiting // times} for times in (3, 10)}
    variants["plain"] = variants[3] | {"feedback": None, "default_label": 0, "runs": 1}
    streams = (scenarios.chargebacks(300 + seed) for seed in range(count))
    runs = played(streams, 200, variants, truth=0.85, judged=range(61, 201))
    for times in (3, 10):
        yield from figures(f"a join at {times} times max_pending", runs[times], None, None)


def reviews(count: int = 40) -> Iterator[Result]:
    def dropping(day, is_small):
        return np.where(day >= 90, 0.5, 0.7)

    alarm = {"alarm": se.RecallDrop(0.7)}
    variants = {
        "ours": SAMPLED | alarm,
        "plain": SAMPLED | alarm | {"feedback": None, "runs": 1},
        "full": SAMPLED | alarm | {"all_ids": True, "runs": 3},
    }
    streams = (scenarios.review(seed, days=97, recall=dropping) for seed in range(count))
    runs = played(streams, 97, variants, truth=0.7, judged=range(7, 91), step=DAY / 4)
    false_pages = sum(page <= 90 for run in runs["ours"].pages for page in run)
    yield Result(f"review, 90 steady days: pages in {count} runs", false_pages, "", at_most=0)
    yield from figures("review", runs["ours"], runs["plain"], 0.02)
    detail = "without feedback, " + ("never" if not runs["plain"].page_count else "also")
    yield Result(
        "review, 0.7 to 0.5: a page after", runs["ours"].delay(90), "days", detail, at_most=3
    )

    full, name = runs["full"], "review, with the default max_pending, which it outgrows"
    yield from figures(name, full, None, 0.02)
    yield Result(f"{name}: a page after", full.delay(90), "days", at_most=3)


def sliced_reviews(count: int = 3) -> Iterator[Result]:
    def by_market(day, is_small):
        return np.where(is_small, 0.5, 0.75)

    streams = (
        scenarios.review(50 + s, days=90, recall=by_market, sliced=True) for s in range(count)
    )
    variants = {"ours": SAMPLED | {"alarm": se.RecallDrop(0.7)}}
    ours = played(streams, 90, variants, truth=0.7, judged=range(7, 91))["ours"]
    yield from figures("review, slices at 1% and 10%", ours, None, 0.02)
    yield Result(
        f"review, slices at 1% and 10%: pages in {count} runs", ours.page_count, "", at_most=0
    )


def quick_labels(count: int = 30) -> Iterator[Result]:
    """A week of history, and then a fall from 0.9 to 0.7, read every minute."""
    delays = {None: [], "sampled": [], "reported": []}
    fall = START + 7.1 * DAY
    for seed in range(count):
        rng = np.random.default_rng(seed)
        time = np.sort(START + rng.random(110_000) * 7.3 * DAY)
        truth = rng.random(len(time)) < 0.3
        predicted = rng.random(len(time)) < np.where(truth, np.where(time < fall, 0.9, 0.7), 0.05)
        label_time = time + rng.lognormal(np.log(120), 0.5, len(time))
        for feedback, found in delays.items():
            is_labelled = truth | (feedback != "reported")
            playback = Playback(
                Stream(time, truth, predicted, np.where(is_labelled, label_time, np.inf))
            )
            monitor = playback.monitor(feedback=feedback, alarm=se.RecallDrop(0.9))
            list(playback.play(monitor, 7.09, DAY / 10))
            next((0 for _ in playback.play(monitor, 7.3, 60) if monitor.snapshot().alarm_open), 0)
            found.append(np.sum(truth & (time >= fall) & (time < playback.now)))
    plain = np.mean(delays.pop(None))
    for feedback, found in delays.items():
        work = f"labels within minutes, {feedback}: positives to a page"
        detail = f"{np.mean(found):.0f}; without feedback {plain:.0f}"
        yield Result(work, np.mean(found) / plain, "x", detail, at_most=1.5)


def recording() -> Iterator[Result]:
    ids = [f"payment-{number}" for number in range(100_000)]
    truths = np.random.default_rng(0).integers(0, 2, len(ids)).tolist()

    settings = {"windows": ["30d"], "alarm": se.RecallDrop(), "registry": None}

    def pairs(monitor):
        for each, truth in zip(ids, truths, strict=True):
            monitor.record_prediction(each, 1)
            monitor.record_label(each, truth)

    def updates(monitor):
        for truth in truths:
            monitor.update(truth, 1)

    for name, record in (("a prediction and its label", pairs), ("`update`", updates)):
        plain, *others = side_by_side(
            *(
                lambda kind=kind, record=record: record(se.Monitor("m", feedback=kind, **settings))
                for kind in (None, "sampled", "reported")
            ),
            rounds=15,
        )
        detail = f"{per_event(max(others), len(ids))}; without {per_event(plain, len(ids))}"
        yield Result(f"{name}, the slower kind", max(others) / plain, "x", detail, at_most=1.6)


def many_slices() -> Iterator[Result]:
    stream = scenarios.chargebacks(0, days=70, daily=10_000)
    stream.by["region"] = np.random.default_rng(0).integers(0, 1000, len(stream.time))

    def filled(feedback):
        playback, registry = Playback(stream), CollectorRegistry()
        settings = REPORTED | {"feedback": feedback, "max_pending": 20_000}
        monitor = playback.monitor(**settings, alarm=se.RecallDrop(), registry=registry)
        list(playback.play(monitor, 70))

        def scrape():
            playback.now += 15
            monitor.slice(region=0).update(0, 0)
            generate_latest(registry)

        return scrape

    plain = filled(None)
    for feedback in ("sampled", "reported"):
        held = bytes_held(lambda feedback=feedback: filled(feedback))
        yield Result(f"1,000 slices, {feedback}: held", held / 1e6, "MB", at_most=100)
        ours, theirs = side_by_side(filled(feedback), plain)
        detail = f"{ours * 1e3:.0f} ms; without feedback {theirs * 1e3:.0f} ms"
        yield Result(f"1,000 slices, {feedback}: a scrape", ours / theirs, "x", detail, at_most=1.3)


def _labelled_at_once(recalls: np.ndarray, times: np.ndarray, seed: int, step: int) -> list[float]:
    """The times of the pages on positives alone, read after every so many."""
    hits, changes, now = np.random.default_rng(seed).random(len(times)) < recalls, [], [times[0]]
    settings = {"alarm": se.RecallDrop(), "on_alarm": changes.append, "registry": None}
    monitor = se.Monitor("m", feedback="sampled", clock=lambda: now[0], **settings)
    for start in range(0, len(times), step):
        rows = slice(start, start + step)
        now[0] = times[rows][-1]
        monitor.update_many(np.ones_like(hits[rows]), hits[rows], timestamp=times[rows])
        monitor.flush()
    return [change.timestamp for change in changes if change.open]


def young_references(count: int = 200) -> Iterator[Result]:
    def pages(steady: int, fallen: int, seed: int) -> list[float]:
        recalls = np.r_[np.full(steady, 0.9), np.full(fallen, 0.8)]
        return _labelled_at_once(recalls, START + 60.0 * np.arange(len(recalls)), seed, 200)

    for steady, limit in ((500, 10), (1000, 1)):
        missed = 100 * np.mean([not pages(steady, 3600, seed) for seed in range(count)])
        yield Result(
            f"a fall to 0.8 after {steady:,} positives: missed", missed, "%", at_most=limit
        )
    false = 100 * np.mean([bool(pages(4600, 0, count + seed)) for seed in range(2 * count)])
    yield Result("healthy starts with a page", false, "%", at_most=1)


def cycles(count: int = 3) -> Iterator[Result]:
    days = np.arange(56 * 10_000) / 10_000
    daily, weekly = 0.9 + 0.05 * np.sin(2 * np.pi * days), 0.9 - 0.06 * (days % 7 >= 5)
    for name, recalls, limit in (
        ("daily swing of 0.05", daily, 2),
        ("weekends 0.06 lower", weekly, 3),
    ):
        pages = [len(_labelled_at_once(recalls, START + days * DAY, s, 1000)) for s in range(count)]
        yield Result(f"{name}: pages in 8 weeks", np.mean(pages), "", at_most=limit)
    delays, days, daily = [], days[:120_000], daily[:120_000]
    for hour in range(0, 24, 3):
        fall = 10 + hour / 24
        pages = _labelled_at_once(daily - 0.1 * (days >= fall), START + days * DAY, hour, 400)
        later = [(page - START) / DAY - fall for page in pages if page >= START + fall * DAY]
        delays.append(min(later, default=np.inf))
    yield Result("then a fall of 0.1: median delay", np.median(delays), "days", at_most=0.5)
    yield Result("then a fall of 0.1: longest delay", max(delays), "days", at_most=1)


def run() -> Iterator[Result]:
    logging.getLogger("streameval").setLevel(logging.ERROR)  # the peers warn, and rightly
    parts = chargebacks, young_slice, full_join, reviews, sliced_reviews, quick_labels
    for part in (*parts, young_references, cycles, recording, many_slices):
        yield from part()
