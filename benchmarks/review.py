"""What it gains to let the monitor choose what to review, and what it costs.

`python -m benchmarks.review --census FOLDER` adds the rows on real data.
"""

import argparse
import itertools
import logging
from collections.abc import Iterator
from pathlib import Path
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
from prometheus_client import Counter

import streameval as se
from benchmarks.harness import Result, side_by_side
from benchmarks.peers import bytes_held, new_monitor, per_event
from benchmarks.scenarios import DAY, START

RECALL = 0.75
_numbers = itertools.count()


class Posts(NamedTuple):
    truth: np.ndarray
    flagged: np.ndarray
    score: np.ndarray

    def rows(self, chosen) -> "Posts":
        return Posts(*(column[chosen] for column in self))

    @property
    def recall(self) -> float:
        return self.flagged[self.truth].mean()


def posts(rng, size, auc=0.98, prevalence=0.005, *, attack=False, rise=1.0) -> Posts:
    """Gaussian scores, calibrated. In an `attack`, the misses score as harmless posts do."""
    gap = 2**0.5 * NormalDist().inv_cdf(auc)
    cut = gap - NormalDist().inv_cdf(RECALL)
    truth = rng.random(size) < prevalence
    values = rng.normal(size=size)
    values[truth] += cut + NormalDist().inv_cdf(1 - rise * (1 - RECALL))
    flagged = values >= cut
    if attack:
        missed = truth & ~flagged
        values[missed] = rng.choice(values[~truth & ~flagged], missed.sum())
    odds = prevalence / (1 - prevalence) * np.exp(gap * values - gap * gap / 2)
    return Posts(truth, flagged, odds / (1 + odds))


def census(folder: Path) -> Posts:
    import pandas as pd

    rows = pd.read_csv(folder / "predictions.csv.gz").merge(pd.read_csv(folder / "labels.csv.gz"))
    return Posts(rows.y_true.to_numpy() == 1, rows.y_pred.to_numpy() == 1, rows.score.to_numpy())


def start_ids() -> None:
    """The ids decide what is drawn, so each part starts from the same ones."""
    global _numbers
    _numbers = itertools.count()


def new_ids(size: int) -> np.ndarray:
    return next(_numbers) * 10**7 + np.arange(size)


def reviewed(monitor, batch: Posts, *, times=1, by=None, more=False) -> np.ndarray:
    """Record a batch, and label what is drawn and `more`. Returns which rows were drawn."""
    ids = new_ids(len(batch.truth))
    for _ in range(times):
        monitor.record_predictions(ids, batch.flagged, score=batch.score, by=by)
    drawn = monitor.should_review(ids, batch.flagged, score=batch.score, by=by)
    for _ in range(times):
        monitor.record_labels(ids[drawn | more], batch.truth[drawn | more])
    return drawn


def saving(batch: Posts, review, runs: int, by=None) -> tuple[float, float]:
    """Times fewer labels than even review needs: for the same error, and for the same interval."""
    errors, labels, widths, misses = [], [], [], batch.truth[~batch.flagged]
    for _ in range(runs):
        monitor = new_monitor(review=review, by=list(by or ()))
        labels.append(np.sum(reviewed(monitor, batch, by=by) & ~batch.flagged))
        snapshot = monitor.snapshot()
        errors.append(snapshot.fn - misses.sum())
        low, high = snapshot.interval("prevalence")
        widths.append((high - low) / 2 / 1.96 * len(misses))
    spread = (
        len(misses) ** 2 * misses.var()
    )  # over n, less that over N, is a fair sample's variance
    needed = 1 / (np.mean(np.square(errors)) / spread + 1 / len(misses))
    return needed / np.mean(labels), spread / np.mean(widths) ** 2 / np.mean(labels)


def passed(batch: Posts, size: int) -> Posts:
    return batch.rows(np.random.default_rng(0).permutation(np.flatnonzero(~batch.flagged))[:size])


def labels_saved(runs: int = 60) -> Iterator[Result]:
    for attack in (False, True):
        batch = passed(posts(np.random.default_rng(0), 200_000, attack=attack), 200_000)
        gain = saving(batch, 0.005, runs)[0]
        if attack:
            yield Result("an attack with low scores: more labels", 1 / gain, "x", at_most=1.7)
        else:
            yield Result("AUC 0.98: fewer labels for the same error", gain, "x", at_least=2.5)


def on_census(people: Posts, runs: int = 1200) -> Iterator[Result]:
    start_ids()
    batch = passed(people, 20_000)
    gain = saving(batch, 0.02, runs)[0]
    yield Result("the census: fewer labels for the same error", gain, "x", at_least=1.6)
    judge = batch.truth ^ (np.random.default_rng(1).random(len(batch.truth)) < 0.05)
    review = se.Review(0.015, by={"judge": {True: 0.06}})
    gain, narrower = saving(batch, review, runs // 2, {"judge": judge})
    yield Result("the census with a judge: fewer labels", gain, "x", at_least=3)
    yield Result("the census with a judge: fewer for the same interval", narrower, "x", at_least=3)
    yield _undeclared("the census, all from 0.4", lambda rng: people, _borderline, 10)


def shares(runs: int = 10) -> Iterator[Result]:
    kinds = {
        "skewed": lambda rng, size: posts(rng, size, 0.99).score.clip(max=0.49),
        "overconfident": lambda rng, size: rng.random(size) ** 40 / 2,
        "squeezed": lambda rng, size: 0.4 + rng.random(size) / 10,
    }
    worst = 0.0
    for scores, seed in itertools.product(kinds.values(), range(runs)):
        monitor, rng = new_monitor(review=0.02), np.random.default_rng(seed)
        for _ in range(50):
            monitor.record_predictions(new_ids(100), score=scores(rng, 100))
        drawn = monitor.should_review(new_ids(200_000), score=scores(rng, 200_000))
        worst = max(worst, abs(drawn.mean() / 0.02 - 1))
    work = f"the share after 5,000 predictions: the worst error in {3 * runs} runs"
    yield Result(work, 100 * worst, "%", ", ".join(kinds), at_most=10)


def _bias(work: str, errors: list[float], limit: float) -> Result:
    detail = f"standard error {np.std(errors) / len(errors) ** 0.5:.4f}"
    return Result(f"{work}: bias of recall", abs(np.mean(errors)), "", detail, at_most=limit)


def _borderline(rng, batch: Posts) -> np.ndarray:
    return np.where(batch.score >= 0.8 * batch.score[~batch.flagged].max(), 1, 0.02)


def _undeclared(name: str, make, chances, runs: int) -> Result:
    errors = []
    for seed in range(runs):
        rng, monitor = np.random.default_rng(seed), new_monitor(feedback="sampled")
        batch = make(rng)
        chosen = batch.flagged | (rng.random(len(batch.truth)) < chances(rng, batch))
        truths = np.where(chosen, batch.truth, np.nan)
        monitor.update_many(truths, batch.flagged, score=batch.score)
        errors.append(monitor.snapshot().recall - batch.recall)
    return _bias(f"undeclared review, {name}", errors, 0.015)


def biases(runs: int = 30) -> Iterator[Result]:
    for work, times, complaints in (("complaints", 1, 0.3), ("every batch sent twice", 2, 0)):
        errors = []
        for seed in range(runs):
            rng, monitor = np.random.default_rng(seed), new_monitor(review=0.03)
            batch = posts(rng, 60_000, prevalence=0.05)
            more = batch.truth & (rng.random(len(batch.truth)) < complaints)
            reviewed(monitor, batch, times=times, more=more)
            errors.append(monitor.snapshot().recall - batch.recall)
        yield _bias(work, errors, 0.01)
    for name, chances, count in (
        ("all near the threshold", _borderline, runs),
        ("in proportion to the score", lambda rng, batch: 0.005 + 5 * batch.score, 100),
    ):
        yield _undeclared(name, lambda rng: posts(rng, 400_000), chances, count)


def intervals(runs: int = 150) -> Iterator[Result]:
    for size, attack in itertools.product((400, 2_000, 10_000, 80_000), (False, True)):
        held, misses, widths = [], [], []
        for seed in range(runs if size < 50_000 else runs // 2):
            monitor = new_monitor(review=0.05)
            reviewed(monitor, posts(np.random.default_rng(seed), size, 0.98, 0.05, attack=attack))
            snapshot = monitor.snapshot()
            low, high = snapshot.interval("recall")
            held.append(low <= RECALL <= high)
            misses.append(snapshot.observed.fn)
            widths.append(high - low)
        work = f"{np.mean(misses):.1f} misses labelled{', in an attack' * attack}: interval holds"
        yield Result(work, 100 * np.mean(held), "%", f"{np.mean(widths):.2f} wide", at_least=93)


def budgets(size: int = 1_000_000, runs: int = 4) -> Iterator[Result]:
    for labels in (1_000, 3_000, 10_000, 30_000):
        widths = []
        for seed in range(runs):
            rng = np.random.default_rng(seed)
            ours, even = new_monitor(review=labels / size), new_monitor(feedback="sampled")
            reviewed(ours, batch := posts(rng, size))
            chosen = batch.flagged | (rng.random(size) < labels / size)
            even.update_many(np.where(chosen, batch.truth, np.nan), batch.flagged)
            widths.append([np.ptp(each.snapshot().interval("recall")) for each in (ours, even)])
        width, peer = np.mean(widths, axis=0)
        yield Result(
            f"{labels:,} labels: the interval's width", width, "", f"even review {peer:.2f}"
        )


def _days_to_pages(seed: int, steady: int, is_even: bool) -> list[int]:
    """The days of the pages, where 0 is the last before the misses rise by 60%."""
    rng, now, changes = np.random.default_rng(seed), [START], []
    settings = {"feedback": "sampled"} if is_even else {"review": 0.01}
    alarm = {"alarm": se.RecallDrop(RECALL if seed % 2 else None), "on_alarm": changes.append}
    monitor = new_monitor(clock=lambda: now[0], **settings, **alarm)
    for day in range(1 - steady, 61):
        now[0] += DAY
        batch = posts(rng, 10_000, prevalence=0.05, rise=1.6 if day > 0 else 1.0)
        if is_even:
            chosen = batch.flagged | (rng.random(len(batch.truth)) < 0.01)
            monitor.update_many(np.where(chosen, batch.truth, np.nan), batch.flagged)
        else:
            reviewed(monitor, batch)
        monitor.flush()
        if day > 0 and monitor.snapshot().alarm_open:
            break
    return [round((each.timestamp - START) / DAY) - steady for each in changes if each.open]


def alarms(runs: int = 40, steady: int = 40) -> Iterator[Result]:
    ours, even = ([_days_to_pages(s, steady, kind) for s in range(runs)] for kind in (False, True))
    false = sum(day <= 0 for days in ours for day in days)
    yield Result(f"{steady} steady days: pages in {runs} runs", false, "", at_most=0)
    delay, peer = (
        np.mean([min([day for day in days if day > 0], default=60) for days in pages])
        for pages in (ours, even)
    )
    detail = f"{delay:.1f} days; under even review {peer:.1f}"
    yield Result("60% more misses: time to a page", delay / peer, "x", detail, at_most=1)


def busy_week(size: int = 20_000_000, parts: int = 140) -> Iterator[Result]:
    rng, now, queue = np.random.default_rng(0), [START], []
    monitor = new_monitor(review=0.001, clock=lambda: now[0])
    for _ in range(parts):
        now[0] += 7 * DAY / (parts + 1)
        ids, count = new_ids(size // parts), size // parts
        score = np.where(rng.random(count) < 0.005, 0.9, rng.random(count) ** 8 / 2)
        monitor.record_predictions(ids, score=score)
        queue.append(ids[monitor.should_review(ids, score=score)])
    asked = np.concatenate(queue)
    monitor.record_labels(asked, np.ones(len(asked), bool))
    lost = len(asked) - monitor.snapshot().observed.n
    work = f"{size:,} predictions, all labelled a week later: labels lost"
    yield Result(work, lost, "", f"of {len(asked):,}", at_most=0)


def costs(size: int = 100_000) -> Iterator[Result]:
    batch = posts(np.random.default_rng(0), size)
    ids, scores = [f"post-{number}" for number in range(size)], batch.score.tolist()
    counter, monitor = Counter("calls", "", registry=None), new_monitor(review=0.01)

    def asking():
        for each, score in zip(ids, scores, strict=True):
            monitor.should_review(each, score=score)

    def counting():
        for _, _ in zip(ids, scores, strict=True):
            counter.inc()

    def recording(**settings):
        monitor = new_monitor(windows=["7d"], alarm=se.RecallDrop(), **settings)
        for each, score in zip(ids, scores, strict=True):
            monitor.record_prediction(each, score=score)

    def in_batches(**settings):
        monitor = new_monitor(windows=["7d"], alarm=se.RecallDrop(), **settings)
        for start in range(0, size, 10_000):
            rows = slice(start, start + 10_000)
            monitor.record_predictions(ids[rows], score=batch.score[rows])

    def sliced(**settings):
        """Without `review`, only those that get a label have an id, so both joins hold as many."""
        now, by = [START], {"region": np.arange(size) % 1000}
        monitor = new_monitor(windows=["7d"], by=["region"], clock=lambda: now[0], **settings)
        for _ in range(3):
            now[0] += DAY
            if monitor.settings.review:
                reviewed(monitor, batch, by=by)
            else:
                monitor.update_many(None, batch.flagged, score=batch.score, by=by)
                part = {"region": by["region"][:5000]}
                monitor.record_predictions(keys := new_ids(5000), score=scores[:5000], by=part)
                monitor.record_labels(keys, batch.truth[:5000])
        return monitor

    ours, peer = side_by_side(asking, counting)
    detail = f"{per_event(ours, size)}; `Counter.inc()` {per_event(peer, size)}"
    yield Result("`should_review`", ours / peer, "x", detail, at_most=3)
    ours, peer = side_by_side(lambda: recording(review=0.01), lambda: recording(feedback="sampled"))
    detail = f"{per_event(ours, size)}; without `review` {per_event(peer, size)}"
    yield Result("`record_prediction`", ours / peer, "x", detail, at_most=1.3)
    ours, peer = side_by_side(
        lambda: in_batches(review=0.01), lambda: in_batches(feedback="sampled")
    )
    detail = f"{per_event(ours, size)} a row; without `review` {per_event(peer, size)}"
    yield Result("`record_predictions`, 10,000 at a time", ours / peer, "x", detail, at_most=1.3)
    ours = bytes_held(lambda: sliced(review=0.045))
    peer = bytes_held(lambda: sliced(feedback="sampled"))
    detail = f"{ours / 1e6:.0f} MB; without `review` {peer / 1e6:.0f} MB"
    yield Result("1,000 slices: held", ours / peer, "x", detail, at_most=1.3)


def run() -> Iterator[Result]:
    logging.getLogger("streameval").setLevel(logging.ERROR)
    for part in (labels_saved, shares, biases, intervals, budgets, alarms, busy_week, costs):
        start_ids()
        yield from part()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--census", type=Path, help="has predictions.csv.gz and labels.csv.gz")
    folder = parser.parse_args().census
    for result in itertools.chain(run(), on_census(census(folder)) if folder else ()):
        print(result.row(), flush=True)
