"""Whether verdicts on shadows and canaries are right, how soon they come, and what they cost."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

import streameval as se
from benchmarks.harness import Result, side_by_side
from benchmarks.scenarios import DAY, START, Playback, Stream, chargebacks, review

RUNS = 100
FIGURES = ("recall", "precision", "cost")
COSTS = se.Costs(fp=1, fn=10)
REPORTED = {"feedback": "reported", "label_timeout": "60d"}
SHADOW_FROM = 65  # the day on which a candidate joins a monitor that has learnt its delays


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


SCENARIOS = {
    "all labels": (all_labelled, {}, (0.7, 0.005)),
    "1% review": (partial(review, days=44, daily=20_000), {"feedback": "sampled"}, (0.7, 0.005)),
    "chargebacks": (partial(chargebacks, days=130, daily=1500), REPORTED, (0.85, 0.01)),
}


def looks(scenario: str, seed: int, *, is_canary: bool, gain: float = 0) -> Iterator[se.Comparison]:
    """The comparison after each day. `gain` is a shadow's true gain in recall."""
    make, settings, (recall, false_alarms) = SCENARIOS[scenario]
    stream, all_ids = make(seed), scenario == "chargebacks"
    if is_canary:
        playback = Playback(with_canary(stream, seed), all_ids=all_ids)
        monitor = playback.monitor(costs=COSTS, **settings)
        compare = partial(monitor.compare, {"version": "v2"}, {"version": "v1"})
    else:
        shadow = equal_to(stream, seed, recall + gain / 0.3, false_alarms).astype(float)
        if scenario == "chargebacks":
            shadow[stream.time < START + SHADOW_FROM * DAY] = np.nan
        playback = ShadowPlayback(stream, shadow, all_ids=all_ids)
        monitor = playback.monitor(costs=COSTS, shadow="v2", **settings)
        compare = monitor.compare
    for _ in playback.play(monitor, (stream.time[-1] - START) / DAY):
        yield compare()


def false_verdicts(runs: int) -> Iterator[Result]:
    for is_canary in (False, True):
        for scenario in SCENARIOS:
            wrong, judged = np.zeros((runs, len(FIGURES)), bool), []
            for seed in range(runs):
                for each in looks(scenario, seed, is_canary=is_canary):
                    wrong[seed] |= [each.verdict(name) in ("better", "worse") for name in FIGURES]
                judged.append(np.ptp(each.interval("recall")) / 2)
            shares = 100 * wrong.mean(axis=0)
            detail = ", ".join(f"{n} {s:.0f}%" for n, s in zip(FIGURES, shares, strict=True))
            detail += f"; recall's last interval is ±{np.median(judged):.3f}"
            work = f"an equal {'canary' if is_canary else 'shadow'} is ever called better or worse"
            yield Result(f"{work}, {scenario}", shares.max(), "% of runs", detail, at_most=5)


def at_the_margin(runs: int, margin: float = 0.02) -> Iterator[Result]:
    for scenario in SCENARIOS:
        wrong = [
            any(
                each.verdict("recall", margin) == "equivalent"
                for each in looks(scenario, seed, is_canary=False, gain=-margin)
            )
            for seed in range(runs)
        ]
        work = f'"equivalent" when recall is truly lower by the margin of {margin}, {scenario}'
        yield Result(work, 100 * np.mean(wrong), "% of runs", at_most=5)


def joining_late(runs: int) -> Iterator[Result]:
    def days_until(seed: int, has_come: Callable[[se.Comparison], bool]) -> float:
        found = looks("chargebacks", seed, is_canary=False, gain=0.04)
        return next((day for day, each in enumerate(found, 1) if has_come(each)), np.inf)

    for what, has_come in (
        ("an interval", lambda each: not np.isnan(each.interval("recall")[0])),
        ("a verdict on a gain of 0.04", lambda each: each.verdict("recall") == "better"),
    ):
        days = np.median([days_until(seed, has_come) for seed in range(runs)]) - SHADOW_FROM
        work = f"a shadow joins a monitor of chargebacks, with a timeout of 60 days: {what}"
        yield Result(work, days, "days", at_most=59 if what == "an interval" else None)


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
    sides = [{"version": "v2"}, {"version": "v1"}] if way == "apart" else []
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


def savings(runs: int) -> Iterator[Result]:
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
        ('the same under `"sampled"`', late_labels, {"feedback": "sampled"}),
        ('the same under `"reported"`', late_labels, REPORTED),
        ("`record_predictions` and `record_labels`", batches, {}),
    ):
        times = side_by_side(*(partial(timed, work, settings, each) for each in (True, False)))
        detail = f"{times[0] / size * 1e9:,.0f} ns a row; {times[1] / size * 1e9:,.0f} without"
        yield Result(f"with a shadow: {name}", times[0] / times[1], "x", detail, at_most=1.25)


def run() -> Iterator[Result]:
    yield from false_verdicts(RUNS)
    yield from at_the_margin(RUNS)
    yield from joining_late(10)
    yield from savings(15)
    yield from costs()
