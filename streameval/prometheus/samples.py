"""One monitor's samples, computed at scrape time."""

from collections.abc import Iterator
from itertools import accumulate
from math import inf, isnan

import numpy as np
from prometheus_client.utils import floatToGoString

from streameval import codes
from streameval.alarms.kinds import RecallDrop
from streameval.backends.backend import Status
from streameval.counts.windows import ALL_TIME
from streameval.errors import Reason
from streameval.event import OTHER_VALUE
from streameval.feedback.snapshot import ProjectedSnapshot, effective_size
from streameval.feedback.warnings import WARNINGS
from streameval.metrics.bins import DELAY_BOUNDS
from streameval.metrics.confusion import OUTCOMES
from streameval.metrics.snapshot import Snapshot
from streameval.metrics.task import Task
from streameval.prometheus import names
from streameval.prometheus.names import Metric
from streameval.reading.comparisons import of_shadow
from streameval.reading.reader import Reader, ScopeReading

MAX_CLASSES_WITH_EMPTY_CELLS = 20
MAX_CONFUSIONS = 1000  # cells off the diagonal that are exported for each window

Labels = dict[str, str]
Figures = Iterator[tuple[Metric, Labels, float]]
Samples = Iterator[tuple[str, str, Labels, float]]  # the family's name, then the sample


def health_samples(reader: Reader) -> Samples:
    status = reader.status()
    for metric, labels, value in _health_figures(status):
        yield metric.name, metric.name, _common_labels(reader) | labels, value


def count_samples(reader: Reader) -> Samples:
    """The samples of a monitor's counts, without the figures that are undefined."""
    common = _common_labels(reader)
    windows = (ALL_TIME, *reader.windows)
    for scope in reader.scopes([codes.WHOLE, *reader.slice_values()], windows):
        own = common | dict(zip(reader.by, scope.values, strict=False))
        for metric, labels, value in _scope_figures(scope, reader.task):
            if not isnan(value):
                name = metric.slice_name if scope.values else metric.name
                yield name, name, own | labels, value
        if not scope.values:
            for metric, labels, value in _advice(reader, scope):
                yield metric.name, metric.name, common | labels, value
    yield from _join_samples(reader, common)
    for metric, labels, value in _shadow_figures(reader):
        if not isnan(value):
            yield metric.name, metric.name, common | labels, value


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
    yield names.ABSTENTIONS, {}, scope.abstentions
    for index in task.reported:
        for outcome, total in zip(OUTCOMES, scope.outcomes.against_rest(index), strict=True):
            yield names.OUTCOMES, {"class": task.names[index], "outcome": outcome}, total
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
        if snapshot.has_amounts:
            amounts = confusion.by_amount
            yield names.RECALL_BY_AMOUNT, labels, amounts.recall
            for outcome in OUTCOMES:
                yield names.WINDOW_AMOUNT, labels | {"outcome": outcome}, getattr(amounts, outcome)
        if isinstance(snapshot, ProjectedSnapshot):
            yield names.EFFECTIVE_POSITIVES, labels, effective_size(confusion, "recall")


def _unsliced_figures(snapshot: Snapshot, task: Task) -> Figures:
    window = {"window": snapshot.window}
    if len(task.classes) > 2:
        yield from _matrix_figures(snapshot, task)
    if isinstance(snapshot, ProjectedSnapshot):
        yield from _feedback_figures(snapshot, task)
    if isinstance(snapshot, ProjectedSnapshot) or snapshot.window == ALL_TIME.label:
        for name, rate in zip(task.names, snapshot.label_rates.values(), strict=True):
            yield names.LABEL_RATE, window | {"predicted": name}, rate
    if task.positive is not None:
        yield names.ROC_AUC, window, snapshot.roc_auc
        yield names.AVERAGE_PRECISION, window, snapshot.average_precision
        yield names.CALIBRATION_ERROR, window, snapshot.calibration_error
        if (estimate := snapshot.estimated).n:
            yield names.ESTIMATED_RECALL, window, estimate.recall
            yield names.ESTIMATED_PRECISION, window, estimate.precision
            for outcome in OUTCOMES:
                labels = window | {"outcome": outcome}
                yield names.ESTIMATED_OUTCOMES, labels, getattr(estimate, outcome)


def _matrix_figures(snapshot: Snapshot, task: Task) -> Figures:
    """The matrix or, if it is large, its diagonal, its largest confusions and each row's rest."""
    matrix = snapshot.matrix
    is_exported = np.full(matrix.shape, len(matrix) <= MAX_CLASSES_WITH_EMPTY_CELLS) | (matrix > 0)
    if np.count_nonzero(matrix) > MAX_CONFUSIONS + len(matrix):
        is_diagonal = np.eye(len(matrix), dtype=bool)
        largest = np.argpartition(np.where(is_diagonal, 0, matrix), -MAX_CONFUSIONS, axis=None)
        is_exported &= is_diagonal
        is_exported.flat[largest[-MAX_CONFUSIONS:]] = True
    cells = {
        (task.names[truth], task.names[predicted]): int(matrix[truth, predicted])
        for truth, predicted in np.argwhere(is_exported).tolist()
    }
    for truth, rest in zip(task.names, (matrix * ~is_exported).sum(axis=1).tolist(), strict=True):
        if rest:
            cells[truth, OTHER_VALUE] = cells.get((truth, OTHER_VALUE), 0) + rest
    for (truth, predicted), count in cells.items():
        labels = {"window": snapshot.window, "truth": truth, "predicted": predicted}
        yield names.WINDOW_MATRIX, labels, count


def _feedback_figures(snapshot: ProjectedSnapshot, task: Task) -> Figures:
    window = {"window": snapshot.window}
    yield names.MATURITY, window, snapshot.maturity
    for name, count in zip(task.names, snapshot.predictions, strict=True):
        yield names.WINDOW_PREDICTIONS, window | {"predicted": name}, count
    for index in task.reported:
        size = effective_size(snapshot.for_class(task.classes[index]), "precision")
        yield names.EFFECTIVE_PREDICTED_POSITIVES, window | {"class": task.names[index]}, size
    if snapshot.unknown is not None:
        yield names.WINDOW_UNKNOWN, window | {"reason": snapshot.unknown}, 1


def _advice(reader: Reader, whole: ScopeReading) -> Figures:
    for reason in WARNINGS:
        yield names.LABEL_WARNING, {"reason": reason}, int(reason in whole.warnings)
    if review := reader.terms.review:
        yield names.REVIEW_SHARE, {}, review.share
    is_open = any(state.is_open for state in whole.alarms.get(RecallDrop.figure, {}).values())
    if is_open and reader.by and (diagnosis := reader.alarm_reader.diagnose()) and diagnosis.causes:
        cause, task = diagnosis.causes[0], reader.task
        name = task.names[task.classes.index(diagnosis.class_)]
        labels = {"class": name, "cause": cause.name, "kind": cause.kind}
        yield names.RECALL_ALARM_CAUSE, labels, cause.excess_misses


def _shadow_figures(reader: Reader) -> Figures:
    if (comparison := of_shadow(reader)) is None:
        return
    shadow = {"shadow": comparison.candidate_name}
    yield names.SHADOW_DISAGREEMENT, shadow, comparison.disagreement
    for figure in comparison.figures:
        labels = shadow | {"figure": figure}
        low, high = comparison.interval(figure)
        if not isnan(low):  # a gauge has no note to say that the labels are biased
            yield names.SHADOW_DIFFERENCE, labels, comparison.difference(figure)
            yield names.SHADOW_DIFFERENCE_BOUND, labels | {"bound": "low"}, low
            yield names.SHADOW_DIFFERENCE_BOUND, labels | {"bound": "high"}, high


def _join_samples(reader: Reader, common: Labels) -> Samples:
    join, settings = reader.join(), reader.profile.join
    has_feedback = reader.profile.feedback is not None
    for side, results, pending in (
        (codes.PREDICTIONS, names.PREDICTION_RESULTS.name, names.PENDING_PREDICTIONS.name),
        (codes.LABELS, names.LABEL_RESULTS.name, names.PENDING_LABELS.name),
    ):
        for offset, result in enumerate(codes.RESULTS):
            yield results, results, common | {"result": result}, join.counts[side + offset]
        yield pending, pending, common, join.counts[side + codes.PENDING]
    for metric, result, index, is_possible in (
        (names.PREDICTION_RESULTS, "skipped", codes.SKIPPED_PREDICTIONS, has_feedback),
        (names.LABEL_RESULTS, "skipped", codes.SKIPPED_LABELS, has_feedback),
        (names.LABEL_RESULTS, "corrected", codes.CORRECTED_LABELS, settings.relabel),
    ):
        if is_possible or join.counts[index]:
            yield metric.name, metric.name, common | {"result": result}, join.counts[index]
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
