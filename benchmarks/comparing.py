"""Whether verdicts on shadows and canaries are right, how soon they come, and what they cost."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

import streameval as se
from benchmarks.harness import Result, side_by_side
from benchmarks.scenarios import DAY, START, Playback, Stream, chargebacks, review

FIGURES = ("recall", "precision", "cost")
COSTS = se.Costs(fp=1, fn=10)
CANARY, BASELINE = {"version": "v2"}, {"version": "v1"}


class ShadowPlayback(Playback):
    def __init__(self, stream: Stream, shadow: np.ndarray, **options) -> None:
        super().__init__(stream, **options)
        self.shadow = shadow

    def _columns(self, rows: np.ndarray) -> dict:
        return super()._columns(rows) | {"shadow": self.shadow[rows]}


def equal_to(stream: Stream, seed: int, recall: float, false_alarms: float) -> np.ndarray:
    """A model as good as the live one, which goes its own way on 30% of the rows."""
    rng = np.random.default_rng([seed, 1])
    own = rng.random(len(stream.time)) < np.where(stream.truth, recall, false_alarms)
    return np.where(rng.random(len(own)) < 0.3, own, stream.predicted)


def all_labelled(seed: int) -> Stream:
    stream = review(seed, days=100, daily=2000)
    return replace(stream, label_time=stream.time)


def with_canary(stream: Stream, seed: int) -> Stream:
    is_canary = np.random.default_rng([seed, 2]).random(len(stream.time)) < 0.2
    return replace(stream, by={"version": np.where(is_canary, "v2", "v1")})


class Scenario(NamedTuple):
    make: Callable[[int], Stream]
    settings: dict
    recall: float
    false_alarms: float
    margin: float
    """Wide enough for an equal shadow to be called equivalent."""
    runs: int
    first_day: int = 0
    """On which the shadow joins."""
    days_a_batch: int = 1


SAMPLED, REPORTED = {"feedback": "sampled"}, {"feedback": "reported", "label_timeout": "60d"}
SCENARIOS = {
    "all labels": Scenario(all_labelled, {}, 0.7, 0.005, 0.03, 100),
    "1% review": Scenario(partial(review, days=30, daily=20_000), SAMPLED, 0.7, 0.005, 0.08, 40),
    "chargebacks": Scenario(
        partial(chargebacks, days=130, daily=1500), REPORTED, 0.85, 0.01, 0.03, 40, 64, 2
    ),
}


def batches_of(
    scenario: Scenario, seed: int, gain: float = 0, *, has_canary: bool = False
) -> Iterator[se.Monitor]:
    """The monitor after each batch since the shadow joined. `gain` is its true gain in recall."""
    stream = with_canary(scenario.make(seed), seed) if has_canary else scenario.make(seed)
    shadow = equal_to(stream, seed, scenario.recall + gain / 0.3, scenario.false_alarms)
    shadow = np.where(stream.time < START + scenario.first_day * DAY, np.nan, shadow)
    playback = ShadowPlayback(stream, shadow, all_ids=scenario.settings is REPORTED)
    monitor = playback.monitor(costs=COSTS, shadow="v2", **scenario.settings)
    for day in playback.play(monitor, (stream.time[-1] - START) / DAY, scenario.days_a_batch * DAY):
        if day > scenario.first_day:
            yield monitor


def false_verdicts(name: str) -> Iterator[Result]:
    scenario, kinds = SCENARIOS[name], {"shadow": (), "canary": (CANARY, BASELINE)}
    wrong = np.zeros((len(kinds), scenario.runs, len(FIGURES)), bool)
    reach = np.zeros(wrong.shape[:2])
    for seed in range(scenario.runs):
        for monitor in batches_of(scenario, seed, has_canary=True):
            for kind, sides in enumerate(kinds.values()):
                found = monitor.compare(*sides)
                wrong[kind, seed] |= [found.verdict(f) in ("better", "worse") for f in FIGURES]
                reach[kind, seed] = np.ptp(found.interval("recall")) / 2
    for kind, shares, last in zip(kinds, 100 * wrong.mean(axis=1), reach, strict=True):
        detail = ", ".join(f"{f} {each:.1f}%" for f, each in zip(FIGURES, shares, strict=True))
        detail += f" of {scenario.runs}; recall's last interval is ±{np.nanmedian(last):.3f}"
        work = f"an equal {kind} is ever called better or worse, {name}"
        yield Result(work, shares.max(), "% of runs", detail, at_most=5)


def at_the_margin(name: str) -> Iterator[Result]:
    scenario = SCENARIOS[name]
    margin, runs = scenario.margin, scenario.runs // 2
    wrong = [
        any(
            monitor.compare().verdict("recall", margin) == "equivalent"
            for monitor in batches_of(scenario, seed, -margin)
        )
        for seed in range(runs)
    ]
    work = f'ever "equivalent" when recall is lower by the margin of {margin}, {name}'
    yield Result(work, 100 * np.mean(wrong), "% of runs", f"{runs} runs", at_most=5)


def joining_late(runs: int = 3) -> Iterator[Result]:
    scenario, days = SCENARIOS["chargebacks"], np.full((runs, 2), np.inf)
    for seed in range(runs):
        for count, monitor in enumerate(batches_of(scenario, seed, 0.04), 1):
            found = monitor.compare()
            has_come = [
                np.isfinite(found.interval("recall")[0]),
                found.verdict("recall") == "better",
            ]
            days[seed] = np.minimum(days[seed], np.where(has_come, count, np.inf))
    interval, verdict = np.median(days, axis=0) * scenario.days_a_batch
    work = "a shadow that joins a monitor of chargebacks has an interval after"
    detail = f"the timeout is 60 days; a gain of 0.04 is called better after {verdict:.0f}"
    yield Result(work, interval, "days", detail, at_most=59)


def real_pairs() -> dict[str, np.ndarray]:
    """Truth, the live model's predictions and a candidate's, on rows that neither has seen."""
    from river import datasets
    from sklearn.datasets import load_digits
    from sklearn.linear_model import LogisticRegression
    from sklearn.model_selection import train_test_split
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler
    from sklearn.svm import SVC

    def columns(dataset) -> tuple[np.ndarray, np.ndarray]:
        rows = list(dataset)
        return np.array([list(x.values()) for x, _ in rows], float), np.array([y for _, y in rows])

    images, digits = load_digits(return_X_y=True)
    segments, kinds = columns(datasets.ImageSegments())
    pairs = {}
    for name, features, truth, model in (
        ("Bananas", *columns(datasets.Bananas()), SVC),
        ("Phishing", *columns(datasets.Phishing()), LogisticRegression),
        ("Shuttle", *columns(datasets.Shuttle()), LogisticRegression),
        ("digits", images, digits == 8, LogisticRegression),
        ("Image Segments", segments, kinds == "window", SVC),
    ):
        x, held_x, y, held_y = train_test_split(features, truth, test_size=0.5, random_state=0)
        live, retrained = (
            make_pipeline(StandardScaler(), model()).fit(x[:size], y[:size]).predict(held_x)
            for size in (len(x) // 2, len(x))
        )
        pairs[name] = np.array([held_y, live, retrained], bool)
    return pairs


def labels_to_verdict(pair: np.ndarray, seed: int, way: str, limit: int = 50_000_000) -> float:
    """Rows are drawn with replacement, and the verdict is read after every 5% more of them."""
    rng, labels, rows = np.random.default_rng(seed), 0, 0
    settings = {
        "apart": {"by": ["version"]},
        "paired": {"shadow": "v2"},
        "reviewed": {"shadow": "v2", "review": se.Review(0.02, flagged=0.02, disagreements=1)},
    }
    monitor = se.Monitor("m", registry=None, **settings[way])
    sides = [CANARY, BASELINE] if way == "apart" else []
    while rows < limit:
        size = max(rows // 20, 50)
        truth, live, shadow = pair[:, rng.integers(pair.shape[1], size=size)]
        is_labelled = np.ones(size, bool)
        if way == "apart":  # each label serves both monitors, and is counted once
            monitor.update_many(truth, shadow, by=sides[0])
            monitor.update_many(truth, live, by=sides[1])
        elif way == "paired":
            monitor.update_many(truth, live, shadow=shadow)
        else:
            ids = np.arange(rows, rows + size) + seed * limit
            monitor.record_predictions(ids, live, shadow=shadow)
            is_labelled = monitor.should_review(ids, live, shadow=shadow)
            monitor.record_labels(ids[is_labelled], truth[is_labelled])
        labels, rows = labels + is_labelled.sum(), rows + size
        if monitor.compare(*sides).verdict("recall", margin=0) != "undecided":
            return labels
    return np.inf


def savings(runs: int = 3) -> Iterator[Result]:
    by_pairing, by_review = [], []
    for name, pair in real_pairs().items():
        gap, differing = np.diff(pair[1:, pair[0]].mean(axis=1))[0], np.mean(pair[1] != pair[2])
        if not gap or differing >= 0.05:
            continue
        apart, paired, reviewed = (
            np.median([labels_to_verdict(pair, seed, way) for seed in range(runs)])
            for way in ("apart", "paired", "reviewed")
        )
        by_pairing.append(apart / paired)
        by_review.append(paired / reviewed)
        detail = f"recall {gap:+.3f}, and {differing:.2%} of rows differ; {apart:,.0f} for two "
        detail += f"monitors, and {reviewed:,.0f} when reviewing disagreements"
        yield Result(f"labels to a verdict on recall, {name}", paired, "labels", detail)
    for work, ratios, target in (
        ("fewer labels than two monitors need", by_pairing, 3),
        ("fewer again, reviewing every disagreement and 2% of the rest", by_review, 4),
    ):
        detail = ", ".join(f"{each:.1f}" for each in ratios)
        yield Result(f"{work}, the median pair", np.median(ratios), "x", detail, at_least=target)


def costs(size: int = 200_000) -> Iterator[Result]:
    rng = np.random.default_rng(0)
    truth, scores = rng.random(size) < 0.1, rng.random(size)
    shadow, ids = ((scores >= 0.5) ^ (rng.random(size) < 0.03)).astype(int), np.arange(size)
    rows = list(zip(ids.tolist(), truth.tolist(), scores.tolist(), shadow.tolist(), strict=True))

    def updates(monitor, has_shadow):
        if has_shadow:
            for _, label, score, said in rows:
                monitor.update(label, score=score, shadow=said)
        else:
            for _, label, score, _ in rows:
                monitor.update(label, score=score)

    def late_labels(monitor, has_shadow):
        if has_shadow:
            for key, _, score, said in rows:
                monitor.record_prediction(key, score=score, shadow=said)
        else:
            for key, _, score, _ in rows:
                monitor.record_prediction(key, score=score)
        for key, label, _, _ in rows:
            monitor.record_label(key, label)

    def update_many(monitor, has_shadow):
        monitor.update_many(truth, score=scores, shadow=shadow if has_shadow else None)

    def batches(monitor, has_shadow):
        monitor.record_predictions(ids, score=scores, shadow=shadow if has_shadow else None)
        monitor.record_labels(ids, truth)

    def timed(work, settings, has_shadow):
        name = "v2" if has_shadow else None
        monitor = se.Monitor("m", windows=["1h"], shadow=name, registry=None, **settings)
        work(monitor, has_shadow)

    for name, work, settings in (
        ("`update`", updates, {}),
        ("`update_many`", update_many, {}),
        ("`record_prediction` and `record_label`", late_labels, {}),
        ('the same under `"sampled"`', late_labels, SAMPLED),
        ('the same under `"reported"`', late_labels, REPORTED),
        ("`record_predictions` and `record_labels`", batches, {}),
    ):
        times = side_by_side(*(partial(timed, work, settings, each) for each in (True, False)))
        detail = f"{times[0] / size * 1e9:,.0f} ns a row; {times[1] / size * 1e9:,.0f} without"
        yield Result(f"with a shadow: {name}", times[0] / times[1], "x", detail, at_most=1.25)


def run() -> Iterator[Result]:
    for measure in (false_verdicts, at_the_margin):
        for name in SCENARIOS:
            yield from measure(name)
    yield from joining_late()
    yield from savings()
    yield from costs()
