"""One monitor's samples, computed at scrape time."""

from collections.abc import Iterator
from itertools import accumulate, product
from math import inf, isnan

from prometheus_client.utils import floatToGoString

from streameval import codes
from streameval.backends.backend import Status
from streameval.counts.windows import ALL_TIME
from streameval.errors import Reason
from streameval.metrics.bins import DELAY_BOUNDS
from streameval.metrics.confusion import OUTCOMES
from streameval.metrics.snapshot import Snapshot
from streameval.metrics.task import Task
from streameval.prometheus import names
from streameval.prometheus.names import Metric
from streameval.reader import Reader, ScopeReading

MAX_CLASSES_WITH_EMPTY_CELLS = 20

Labels = dict[str, str]
Figures = Iterator[tuple[Metric, Labels, float]]
Samples = Iterator[tuple[str, str, Labels, float]]  # the family's name, then the sample


def health_samples(reader: Reader) -> Samples:
    status = reader.status()
    for metric, labels, value in _health_figures(status):
        yield metric.name, metric.name, _common_labels(reader) | labels, value


def count_samples(reader: Reader) -> Samples:
    """Undefined figures are left out."""
    common = _common_labels(reader)
    windows = (ALL_TIME, *reader.windows)
    for slice_id in (codes.WHOLE, *reader.slice_ids()):
        if (scope := reader.scope(slice_id, windows)) is None:
            continue  # removed since the scrape began
        own = common | dict(zip(reader.by, scope.values, strict=False))
        for metric, labels, value in _scope_figures(scope, reader.task):
            if not isnan(value):
                name = metric.slice_name if scope.values else metric.name
                yield name, name, own | labels, value
    yield from _join_samples(reader, common)


def _common_labels(reader: Reader) -> Labels:
    store_id = reader.store_id
    return {"model": reader.name} | ({} if store_id is None else {"store": store_id})


def _scope_figures(scope: ScopeReading, task: Task) -> Figures:
    for snapshot in scope.snapshots:
        yield from _window_figures(snapshot, task)
        if not scope.values:
            yield from _unsliced_figures(snapshot, task)
    for name, count in zip(task.names, scope.predictions, strict=True):
        yield names.PREDICTIONS, {"predicted": name}, count
    yield names.ABSTENTIONS, {}, scope.snapshots[0].abstentions
    for figure, states in scope.alarms.items():
        metrics = names.ALARMS[figure]
        for index, alarm in states.items():
            labels = {"class": task.names[index]}
            yield metrics.is_open, labels, int(alarm.is_open)
            yield metrics.openings, labels, alarm.openings
            yield metrics.reference, labels, alarm.reference
            yield metrics.since, labels, alarm.since
            if not scope.values:
                yield metrics.is_waiting, labels, int(alarm.is_waiting)


def _window_figures(snapshot: Snapshot, task: Task) -> Figures:
    window = {"window": snapshot.window}
    yield names.ACCURACY, window, snapshot.accuracy
    if task.costs is not None:
        yield names.COST, window, snapshot.cost
        yield names.WINDOW_COST, window, snapshot.total_cost
    for index in task.reported:
        confusion = snapshot.for_class(task.classes[index])
        labels = {"window": snapshot.window, "class": task.names[index]}
        yield names.PRECISION, labels, confusion.precision
        yield names.RECALL, labels, confusion.recall
        yield names.F1, labels, confusion.f1
        for outcome in OUTCOMES:
            count = getattr(confusion, outcome)
            yield names.WINDOW_OUTCOMES, labels | {"outcome": outcome}, count
            if snapshot.window == ALL_TIME.label:
                yield names.OUTCOMES, {"class": task.names[index], "outcome": outcome}, count


def _unsliced_figures(snapshot: Snapshot, task: Task) -> Figures:
    window = {"window": snapshot.window}
    if len(task.classes) > 2:
        cells = zip(product(task.names, repeat=2), snapshot.matrix.ravel().tolist(), strict=True)
        for (truth, predicted), count in cells:
            if count or len(task.classes) <= MAX_CLASSES_WITH_EMPTY_CELLS:
                yield names.WINDOW_MATRIX, window | {"truth": truth, "predicted": predicted}, count
    if task.positive is not None:
        yield names.ROC_AUC, window, snapshot.roc_auc
        if (estimate := snapshot.estimated).n:
            yield names.ESTIMATED_RECALL, window, estimate.recall
            yield names.ESTIMATED_PRECISION, window, estimate.precision
            for outcome in OUTCOMES:
                labels = window | {"outcome": outcome}
                yield names.ESTIMATED_OUTCOMES, labels, getattr(estimate, outcome)


def _join_samples(reader: Reader, common: Labels) -> Samples:
    join = reader.join()
    for side, results, pending in (
        (codes.PREDICTIONS, names.PREDICTION_RESULTS.name, names.PENDING_PREDICTIONS.name),
        (codes.LABELS, names.LABEL_RESULTS.name, names.PENDING_LABELS.name),
    ):
        for offset, result in enumerate(codes.RESULTS):
            yield results, results, common | {"result": result}, join.counts[side + offset]
        yield pending, pending, common, join.counts[side + codes.PENDING]
    if join.last_label is not None:
        yield names.LAST_LABEL.name, names.LAST_LABEL.name, common, join.last_label
    delay = names.LABEL_DELAY.name
    for bound, count in zip((*DELAY_BOUNDS, inf), accumulate(join.delays), strict=True):
        le = floatToGoString(bound)  # type: ignore[no-untyped-call]
        yield delay, f"{delay}_bucket", common | {"le": le}, count
    yield delay, f"{delay}_count", common, sum(join.delays)
    yield delay, f"{delay}_sum", common, join.delay_sum


def _health_figures(status: Status) -> Figures:
    for reason in Reason:
        yield names.ERRORS, {"reason": reason.value}, status.errors.get(reason, 0)
    yield names.STORE_UP, {}, int(status.up)
    yield names.BUFFERED_EVENTS, {}, status.buffered
