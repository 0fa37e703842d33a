"""Streams whose labels come late or selectively, and a way of playing them to a monitor."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace

import numpy as np

import streameval as se

HOUR, DAY = 3600, 86_400
START = 1_704_067_200  # a Monday, at midnight


@dataclass(frozen=True)
class Stream:
    """Predictions in order of time. `label_time` is infinite where no label ever comes."""

    time: np.ndarray
    truth: np.ndarray
    predicted: np.ndarray
    label_time: np.ndarray
    by: dict = field(default_factory=dict)
    score: np.ndarray | None = None
    amount: np.ndarray | None = None

    def recall(self, start: float, end: float, where=True) -> float:
        """That of the predictions made between these times, with every label in."""
        return self.predicted[(self.time >= start) & (self.time < end) & self.truth & where].mean()


class Playback:
    """A clock, and the calls that bring a monitor up to it.

    Without `all_ids`, a prediction that never gets a label has no id. Under "sampled", that gives
    the figures of a join with room for all, in a tenth of the time.
    """

    def __init__(self, stream: Stream, *, all_ids: bool = True) -> None:
        self.stream, self.now, self._all_ids = stream, float(START), all_ids
        labelled = np.flatnonzero(np.isfinite(stream.label_time))
        self._order = labelled[np.argsort(stream.label_time[labelled], kind="stable")]
        self._label_times = stream.label_time[self._order]

    def __call__(self) -> float:
        return self.now

    def monitor(self, **settings) -> se.Monitor:
        defaults = {"registry": None, "by": list(self.stream.by)}
        return se.Monitor("model", clock=self, **defaults | settings)

    def play(self, monitor, days: float, step: float = DAY, labeller=None) -> Iterator[float]:
        """Yields the day after each step."""
        while self.now < START + days * DAY:
            start, self.now = self.now, self.now + step
            self.predict(monitor, start, self.now)
            if labeller is not None:
                monitor.flush()
            self.label(labeller or monitor, start, self.now)
            yield (self.now - START) / DAY

    def predict(self, monitor, start: float, end: float) -> None:
        stream = self.stream
        rows = np.arange(*np.searchsorted(stream.time, [start, end]))
        if not self._all_ids:
            has_id = np.isfinite(stream.label_time[rows])
            monitor.update_many(None, **self._columns(rows[~has_id]))
            rows = rows[has_id]
        monitor.record_predictions(rows, **self._columns(rows))

    def _columns(self, rows: np.ndarray) -> dict:
        stream = self.stream
        columns = {"y_pred": stream.predicted, "timestamp": stream.time}
        columns |= {"score": stream.score, "amount": stream.amount}
        by = {name: values[rows] for name, values in stream.by.items()} or None
        return {name: each[rows] for name, each in columns.items() if each is not None} | {"by": by}

    def label(self, monitor, start: float, end: float) -> None:
        rows = self._order[slice(*np.searchsorted(self._label_times, [start, end]))]
        monitor.record_labels(rows, self.stream.truth[rows], timestamp=self.stream.label_time[rows])


def _times(rng, volumes: np.ndarray) -> np.ndarray:
    days = np.repeat(np.arange(len(volumes)), rng.poisson(volumes))
    return np.sort(START + (days + rng.random(len(days))) * DAY)


def _weekly(days: int) -> np.ndarray:
    return np.where(np.arange(days) % 7 >= 5, 0.6, 1.0)


def chargebacks(
    seed: int,
    *,
    days: int = 200,
    daily: int = 4000,
    recall: Callable[[np.ndarray, np.ndarray], np.ndarray | float] = lambda day, is_new: 0.85,
    backlog: bool = False,
    rollout: float | None = None,
) -> Stream:
    """Flagged payments are reviewed in hours, and missed fraud charges back in weeks.

    Volume grows, triples for a sale and halves for a while, and fraud triples for a week. With
    `backlog`, weekend reviews wait for Monday. From day `rollout`, a new version takes half.
    """
    rng = np.random.default_rng(seed)
    volumes = daily * _weekly(days) * (1 + 0.5 * np.arange(days) / 200)
    volumes[100:104] *= 3
    volumes[125:135] /= 2
    time = _times(rng, volumes)
    day, count = (time - START) / DAY, len(time)
    truth = rng.random(count) < np.where((day >= 80) & (day < 87), 0.12, 0.04)
    is_new = (day >= (np.inf if rollout is None else rollout)) & (rng.random(count) < 0.5)
    predicted = rng.random(count) < np.where(truth, recall(day, is_new), 0.01)
    reviewed = time + rng.lognormal(np.log(4 * HOUR), 0.8, count)
    if backlog:
        weekday = (reviewed - START) / DAY % 7
        reviewed += np.where(weekday >= 5, (7 - weekday) * DAY + rng.random(count) * 8 * HOUR, 0)
    delay = rng.lognormal(np.log(18 * DAY), 0.6, count)
    while (is_long := delay >= 60 * DAY).any():
        delay[is_long] = rng.lognormal(np.log(18 * DAY), 0.6, is_long.sum())
    label_time = np.where(predicted, reviewed, np.where(truth, time + delay, np.inf))
    by = {} if rollout is None else {"version": np.where(is_new, "v2", "v1")}
    return Stream(time, truth, predicted, label_time, by)


def review(
    seed: int,
    *,
    days: int = 120,
    daily: int = 200_000,
    recall: Callable[[np.ndarray, np.ndarray], np.ndarray | float] = lambda day, is_small: 0.7,
    sliced: bool = False,
) -> Stream:
    """Every flagged post is reviewed, and 1% of the others, or 3% from day 45.

    If `sliced`, a fifth of the posts are a market where a tenth of the others are reviewed.
    """
    rng = np.random.default_rng(seed)
    time = _times(rng, daily * _weekly(days))
    day, count = (time - START) / DAY, len(time)
    truth, is_small = rng.random(count) < 0.02, sliced & (rng.random(count) < 0.2)
    predicted = rng.random(count) < np.where(truth, recall(day, is_small), 0.005)
    rate = np.where(is_small, 0.1, np.where(day >= 45, 0.03, 0.01))
    is_reviewed = predicted | (rng.random(count) < rate)
    label_time = np.where(is_reviewed, time + rng.lognormal(np.log(2 * HOUR), 0.8, count), np.inf)
    by = {"market": np.where(is_small, "small", "large")} if sliced else {}
    return Stream(time, truth, predicted, label_time, by)


def with_scores(stream: Stream, seed: int) -> Stream:
    """Scores that agree with the predictions, and lie nearer the threshold for errors."""
    rng = np.random.default_rng(seed)
    doubt = rng.beta(np.where(stream.truth == stream.predicted, 1, 4), 3) * 0.499
    return replace(stream, score=np.where(stream.predicted, 1 - doubt, doubt))


def with_borderline_review(stream: Stream, *, as_slice: bool) -> Stream:
    """Whatever scores just under the threshold is reviewed as well."""
    is_borderline = (stream.score >= 0.4) & ~stream.predicted
    label_time = np.where(is_borderline, stream.time + HOUR, stream.label_time)
    by = {"queue": np.where(is_borderline, "borderline", "usual")} if as_slice else {}
    return replace(stream, label_time=label_time, by=by)
