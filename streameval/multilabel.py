"""Several labels for one item: a two-class monitor for each, behind one object."""

import copy
import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack
from dataclasses import replace
from typing import Any, Self, SupportsFloat

from streameval import codes
from streameval.errors import InvalidEvent, Reason
from streameval.inputs.label_sets import split_row, split_rows
from streameval.integrations import wrappers
from streameval.integrations.labels import LabelTargets, reusable
from streameval.metrics.confusion import OUTCOMES, Confusion, Projection
from streameval.metrics.formulas import mean, pooled_weight
from streameval.metrics.printout import number, table_lines
from streameval.metrics.snapshot import Snapshot
from streameval.monitor import (
    Amounts,
    BaseMonitor,
    Monitor,
    Returns,
    SliceColumns,
    Timestamps,
    target_of,
)
from streameval.reading.view import FLUSH_SECONDS
from streameval.recording.single import PredictionId, Timestamp
from streameval.settings import WindowLike, checked_name
from streameval.values import is_single, shown

MAX_LABELS = 1_000
_FIXED = ("classes", "positive", "shadow")


class MultiLabel:
    """Watches a model that gives each item any number of labels.

    Each label has a `Monitor` named `NAME/LABEL`, with the classes 0 and 1 and these `settings`. A
    truth or a prediction is a set of the labels that apply, a mapping, or a row in the order of
    `labels`. A score is a mapping or a row. A label that a mapping leaves out is unknown.

    >>> posts = MultiLabel("posts", labels=["spam", "scam"], registry=None)
    >>> posts.update({"spam", "scam"}, score={"spam": 0.9, "scam": 0.2})
    >>> posts["scam"].snapshot().fn, posts.snapshot().micro.recall
    (1, 0.5)
    """

    def __init__(
        self,
        name: str,
        labels: Iterable[str],
        *,
        threshold: float | Mapping[str, float] = 0.5,
        **settings: Any,
    ) -> None:
        self.name, self.labels = checked_name(name), _checked_labels(labels)
        if fixed := [each for each in _FIXED if each in settings]:
            raise ValueError(f"a MultiLabel takes no {fixed[0]}=; give that label a Monitor")
        if not isinstance(threshold, Mapping):
            threshold = dict.fromkeys(self.labels, threshold)
        if unknown := [label for label in threshold if label not in self.labels]:
            raise ValueError(f"threshold has {shown(unknown[0])}, which is not one of the labels")
        # An iterator would be used up by the first monitor.
        settings = {k: list(v) if isinstance(v, Iterator) else v for k, v in settings.items()}
        with ExitStack() as made:
            self._monitors = {
                label: made.enter_context(
                    Monitor(f"{name}/{label}", threshold=threshold.get(label, 0.5), **settings)
                )
                for label in self.labels
            }
            made.pop_all()
        self._parts: Mapping[str, BaseMonitor] = self._monitors

    def __getitem__(self, label: str) -> Any:
        """That label's `Monitor` or, in a slice, its `Slice`."""
        return self._parts[label]

    def __iter__(self) -> Iterator[str]:
        return iter(self.labels)

    def slice(self, /, **values: object) -> Self:
        """One part of the traffic, with the same methods for recording and reading."""
        part = copy.copy(self)
        part._parts = {label: each.slice(**values) for label, each in self._monitors.items()}
        return part

    def update(
        self,
        y_true: Any,
        y_pred: Any = None,
        *,
        score: Any = None,
        amount: SupportsFloat | None = None,
        timestamp: Timestamp | None = None,
    ) -> None:
        """Count a prediction together with its labels. If any part is refused, none counts."""
        rows = {"y_true": y_true, "y_pred": y_pred, "score": score}
        self._record(codes.UPDATE, True, rows, amount=amount, timestamp=timestamp)

    def record_prediction(
        self,
        prediction_id: PredictionId,
        y_pred: Any = None,
        *,
        score: Any = None,
        amount: SupportsFloat | None = None,
        timestamp: Timestamp | None = None,
    ) -> None:
        """Count a prediction whose labels come separately, under the same id."""
        shared = {"prediction_ids": prediction_id, "amount": amount, "timestamp": timestamp}
        self._record(codes.PREDICTION, True, {"y_pred": y_pred, "score": score}, **shared)

    def record_label(
        self, prediction_id: PredictionId, y_true: Any, *, timestamp: Timestamp | None = None
    ) -> None:
        """Give a prediction its labels. Those that a mapping leaves out may come later."""
        shared = {"prediction_ids": prediction_id, "timestamp": timestamp}
        self._record(codes.LABEL, True, {"y_true": y_true}, **shared)

    def update_many(
        self,
        y_true: Any,
        y_pred: Any = None,
        *,
        score: Any = None,
        amount: Amounts | None = None,
        timestamp: Timestamps | None = None,
        by: SliceColumns | None = None,
    ) -> None:
        """`update` for each row of a list, a matrix or a table with a column for each label."""
        rows = {"y_true": y_true, "y_pred": y_pred, "score": score}
        self._record(codes.UPDATE, False, rows, amount=amount, timestamp=timestamp, by=by)

    def record_predictions(
        self,
        prediction_ids: Iterable[PredictionId],
        y_pred: Any = None,
        *,
        score: Any = None,
        amount: Amounts | None = None,
        timestamp: Timestamps | None = None,
        by: SliceColumns | None = None,
    ) -> None:
        """`record_prediction` for each row."""
        shared = {"prediction_ids": prediction_ids, "amount": amount, "timestamp": timestamp}
        self._record(codes.PREDICTION, False, {"y_pred": y_pred, "score": score}, **shared, by=by)

    def record_labels(
        self,
        prediction_ids: Iterable[PredictionId],
        y_true: Any,
        *,
        timestamp: Timestamps | None = None,
    ) -> None:
        """`record_label` for each row."""
        shared = {"prediction_ids": prediction_ids, "timestamp": timestamp}
        self._record(codes.LABEL, False, {"y_true": y_true}, **shared)

    def _record(self, kind: int, is_one: bool, rows: dict[str, Any], **shared: Any) -> None:
        parts = list(self._parts.values())
        try:
            if is_one:
                split = {k: [[x] for x in split_row(v, self.labels, k)] for k, v in rows.items()}
                shared = {name: [value] for name, value in shared.items()}
            else:
                split = {name: split_rows(each, self.labels, name) for name, each in rows.items()}
                shared = {name: reusable(value, name) for name, value in shared.items()}
        except InvalidEvent:
            for part in parts:
                part._view.backend.count_error(Reason.INVALID_EVENT)
            raise
        batches = []
        for index, (label, part) in enumerate(self._parts.items()):
            own = {name: columns[index] for name, columns in split.items()}
            try:
                batches.append(part._batches.check(kind, is_one, **shared, **own))
                if refused := batches[-1].refused:
                    part._view.backend.count_error(Reason.INVALID_EVENT)
                    raise InvalidEvent(refused[0])
            except InvalidEvent as error:
                raise InvalidEvent(f"for the label {label!r}, {error}") from None
        for part, batch in zip(parts, batches, strict=True):
            part._batches.commit(batch, True)

    def wrap(
        self,
        predictor: Any,
        *,
        returns: Returns = "class",
        extract: Callable[[Any], Any] | None = None,
        methods: Iterable[str] = (),
    ) -> Any:
        """As `Monitor.wrap`. Each logit gets a sigmoid of its own."""
        targets = {label: target_of(part) for label, part in self._parts.items()}
        return wrappers.wrap(LabelTargets(self.name, targets), predictor, returns, extract, methods)

    def snapshot(self, window: WindowLike = "all") -> "LabelSnapshots":
        """Each label's snapshot, and the averages over them."""
        return LabelSnapshots({label: part.snapshot(window) for label, part in self._parts.items()})

    def flush(self, timeout: float = FLUSH_SECONDS) -> None:
        for monitor in self._monitors.values():
            monitor.flush(timeout)

    def close(self) -> None:
        with ExitStack() as stack:  # one that fails does not keep the others open
            for monitor in self._monitors.values():
                stack.callback(monitor.close)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"MultiLabel({self.name!r}, labels={list(self.labels)})"


class LabelSnapshots(Mapping[str, Snapshot]):
    """A snapshot for each label. Macro averages treat labels as a monitor treats its classes."""

    def __init__(self, by_label: dict[str, Snapshot]) -> None:
        self._by_label = by_label
        self._counts = [each.for_class(1) for each in by_label.values()]
        self._occurring = [each for each in self._counts if not math.isnan(each.f1)]

    def __getitem__(self, label: str) -> Snapshot:
        return self._by_label[label]

    def __iter__(self) -> Iterator[str]:
        return iter(self._by_label)

    def __len__(self) -> int:
        return len(self._by_label)

    @property
    def micro(self) -> Confusion:
        """The sum of all the labels' counts."""
        total = sum(self._counts[1:], self._counts[0])
        parts = [each._projection for each in self._counts if each._projection]
        if len(parts) < len(self._counts):
            return total
        cells = {name: [getattr(each, name) for each in parts] for name in OUTCOMES}
        weights = [
            pooled_weight(cells[name], [each.weights[index] for each in parts])
            for index, name in enumerate(OUTCOMES)
        ]
        sums: dict[str, Any] = {name: sum(counts) for name, counts in cells.items()}
        return replace(total, _projection=Projection(**sums, weights=tuple(weights)))

    @property
    def macro_recall(self) -> float:
        return self._macro([each.recall for each in self._occurring if not math.isnan(each.recall)])

    @property
    def macro_precision(self) -> float:
        """A label that occurs and is never predicted counts as 0."""
        return self._macro([each.precision if each.f1 else 0 for each in self._occurring])

    @property
    def macro_f1(self) -> float:
        return self._macro([each.f1 for each in self._occurring])

    def _macro(self, figures: list[float]) -> float:
        is_unknown = any(math.isnan(each._exact.n) for each in self._counts)
        return math.nan if is_unknown else mean(figures)

    def __repr__(self) -> str:
        def row(name: str, counts: Confusion) -> list[str]:
            figures = map(number, (counts.precision, counts.recall, counts.f1))
            return [name, *(f"{getattr(counts, each):,}" for each in OUTCOMES), *figures]

        macro = map(number, (self.macro_precision, self.macro_recall, self.macro_f1))
        rows = [
            ["label", *OUTCOMES, "precision", "recall", "F1"],
            *map(row, (repr(label)[1:-1] for label in self), self._counts),
            row("micro", self.micro),
            ["macro", *[""] * len(OUTCOMES), *macro],
        ]
        lines = table_lines(rows)
        noted: dict[str, list[str]] = {}
        for label, snapshot in self.items():
            for note in snapshot.notes:
                noted.setdefault(note, []).append(repr(label))
        return "\n".join([*lines, *(f"{', '.join(who)}: {note}" for note, who in noted.items())])


def _checked_labels(labels: Iterable[str]) -> tuple[str, ...]:
    """The labels in their order, which rows follow. So a set is refused."""
    found = () if is_single(labels) or isinstance(labels, set | frozenset) else tuple(labels)
    are_texts = all(isinstance(label, str) and label for label in found)
    if not (are_texts and 0 < len(set(found)) == len(found) <= MAX_LABELS):
        raise ValueError(
            f"labels must be a list of 1 to {MAX_LABELS:,} different texts, not {shown(labels)}"
        )
    return tuple(map(str, found))
