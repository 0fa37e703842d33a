"""Records a wrapped call: its result, under the ids, amounts and slices that it was given."""

from __future__ import annotations

from collections.abc import Callable, Sized
from typing import Any

import numpy as np

from streameval import codes
from streameval.errors import InvalidEvent, Reason
from streameval.integrations.results import advice, read_result
from streameval.integrations.rows import SCALARS, RowReader
from streameval.integrations.target import Target
from streameval.values import is_single

PROBABILITY_METHODS = frozenset({"predict_proba", "predict_proba_many", "predict_proba_one"})
BATCH_METHODS = frozenset({"predict_many", "predict_proba", "predict_proba_many"})
METHODS = PROBABILITY_METHODS | BATCH_METHODS | {"predict", "predict_one", "__call__"}

Tags = tuple[Any, Any, Any, Any, Any, Any, Any]
"""A call's `prediction_id(s)`, `_amount(s)`, `_by` and `_shadow(s)`. Names would cost time."""


class CallRecorder:
    """Records the results of a model's method, or of a function if `method` is empty."""

    def __init__(
        self,
        target: Target,
        model: Any,
        method: str,
        returns: str,
        extract: Callable[[Any], Any] | None,
    ) -> None:
        returns = "probabilities" if method in PROBABILITY_METHODS else returns
        self.warnings = Warnings(target)
        self.target = target
        self.recorder = target.recorder
        scorer = self.recorder._encoder.scorer
        self.reader = RowReader(target.settings, scorer, model, returns, self.warnings.once)
        self.extract = extract
        self.is_batch = method in BATCH_METHODS
        self.has_recorded = False
        self.arguments = target, model, method, returns, extract

    def __reduce__(self) -> tuple[Any, ...]:
        return recorder_of, (CallRecorder, *self.arguments)

    def record(self, result: Any, tags: Tags, arguments: tuple[Any, ...]) -> None:
        """Records one call's result. Never raises."""
        try:
            if self.extract is not None:
                result = self.extract(result)
            row = self.reader.read(result)
            if row is None:
                self._record_result(result, tags, arguments)
            else:
                self._record_row(row[0], row[1], tags)
            self.has_recorded = True
        except Exception as error:
            self._report(error, result)

    def _record_row(self, y_pred: Any, score: Any, tags: Tags) -> None:
        """Records one row as a single event, which costs far less, unless a tag is a column."""
        prediction_id, ids, amount, amounts, by, shadow, shadows = tags
        if prediction_id is None and _is_list_of_one(ids):
            prediction_id, ids = ids[0], None
        if amount is None and _is_list_of_one(amounts):
            amount, amounts = amounts[0], None
        if shadow is None and _is_list_of_one(shadows):
            shadow, shadows = shadows[0], None
        is_plain = ids is None and amounts is None and _is_one(prediction_id) and _is_one(amount)
        is_plain = is_plain and shadows is None and _is_one(shadow)
        if not (is_plain and (by is None or _is_one_slice(by))):
            self._record_columns([y_pred], [score], tags)
            return
        recorder = self.recorder if by is None else self.target.batches.recorder_for(by)
        kind = codes.UPDATE if prediction_id is None else codes.PREDICTION
        recorder._record(kind, prediction_id, None, y_pred, score, amount, shadow, None)

    def _record_result(self, result: Any, tags: Tags, arguments: tuple[Any, ...]) -> None:
        prediction_id, ids = tags[:2]
        count = len(ids) if isinstance(ids, Sized) and not is_single(ids) else None
        y_pred, score = read_result(
            self.reader,
            result,
            ids=count if prediction_id is None else 1,
            is_batch=self.is_batch or ids is not None,
            one_text=bool(arguments) and isinstance(arguments[0], str),
        )
        self._record_columns(y_pred, score, tags)

    def _record_columns(self, y_pred: Any, score: Any, tags: Tags) -> None:
        has_recorded, refusal = record_columns([(self.target, y_pred, score)], tags)
        self.has_recorded = self.has_recorded or has_recorded
        if refusal is not None:
            raise refusal

    def _report(self, error: Exception, result: Any) -> None:
        refused = isinstance(error, InvalidEvent)  # and so counted already
        if not refused:
            self.target.count_error(Reason.WRAPPER_FAULT)
        cause = None if refused else error
        if self.has_recorded:
            message = f"a wrapped prediction was not recorded: {error}"
            self.target.log.warn(type(error), message, cause)
        elif self.warnings.is_first("nothing"):
            kind: Any = type(result)
            name = f"{kind.__module__}.{kind.__qualname__}".removeprefix("builtins.")
            remedy = f"The result's type is {name}. {advice(self.reader, result)}"
            message = f"a wrapper has recorded nothing: {error}. {remedy}"
            self.target.log.warn(remedy, message, cause)


def record_columns(
    parts: list[tuple[Target, Any, Any]], tags: Tags
) -> tuple[bool, InvalidEvent | None]:
    """Records a `y_pred` and a `score` for each target. A row that one refuses counts for none.

    Returns whether any row was recorded, and any refusal, which each target has counted once.
    """
    shared, batches = _as_columns(tags), []
    kind = codes.UPDATE if shared["prediction_ids"] is None else codes.PREDICTION
    for target, y_pred, score in parts:
        try:
            batches.append(target.batches.check(kind, True, y_pred=y_pred, score=score, **shared))
        except InvalidEvent as error:
            for other, _, _ in parts:
                if other is not target:  # which counted it in `check`
                    other.count_error(Reason.INVALID_EVENT)
            return False, error
    size, has_only_scores = batches[0].size, parts[0][1] is None
    refused = {row: why for batch in batches for row, why in (batch.refused or {}).items()}
    # Where half the scores are refused, as logits are, the rest only look like probabilities.
    lost = size if has_only_scores and 2 * len(refused) >= size else len(refused)
    for (target, _, _), batch in zip(parts, batches, strict=True):
        if lost == len(batch.refused or ()):
            target.batches.commit(batch, False)
        elif lost < size:
            target.batches.commit_rows(batch, refused)
        if refused:
            target.count_error(Reason.INVALID_EVENT)
    if not refused:
        return True, None
    row, left_out = min(refused), f"{lost:,} of {size:,} rows"
    return lost < size, InvalidEvent(f"at position {row}: {refused[row]} (left out: {left_out})")


def _as_columns(tags: Tags) -> dict[str, Any]:
    prediction_id, ids, amount, amounts, by, shadow, shadows = tags
    pairs = {"shadow": (shadow, shadows), "id": (prediction_id, ids), "amount": (amount, amounts)}
    for name, (one, several) in pairs.items():
        if one is not None and several is not None:
            raise TypeError(f"pass prediction_{name} or prediction_{name}s, not both")
    if not _is_one(prediction_id):
        raise TypeError("prediction_id takes one id; for several rows, use prediction_ids=")
    if shadow is not None:
        shadows = [shadow] if _is_one(shadow) else shadow
    return {
        "prediction_ids": ids if prediction_id is None else [prediction_id],
        "amount": amounts if amount is None else amount,
        "shadow": shadows,
        "by": by,
    }


class StoppedRecorder:
    """Stands in for a recorder in a process that cannot reach the monitor."""

    def record(self, result: Any, tags: Tags, arguments: tuple[Any, ...]) -> None:
        return None


def recorder_of(kind: Any, target: Any, *arguments: Any) -> Any:
    return StoppedRecorder() if target is None else kind(target, *arguments)


class RecordedMethod:
    """A descriptor that gives the wrapper of a model's method, made anew if the method changes.

    Its owner has the model as `__wrapped__`, and a dict for the wrappers as `_streameval_methods`.
    """

    def __init__(self, name: str, wrap: Callable[[Any, str, Any], Any]) -> None:
        self.name = name
        self.wrap = wrap

    def __get__(self, proxy: Any, owner: Any) -> Any:
        return self if proxy is None else self.of(proxy)

    def of(self, proxy: Any) -> Any:
        method = getattr(proxy.__wrapped__, self.name)
        wrappers = proxy._streameval_methods
        known = wrappers.get(self.name)
        if known is None or known[0] != method:
            known = wrappers[self.name] = method, self.wrap(proxy, self.name, method)
        return known[1]


class Warnings:
    """Says each thing once. If a wrapper is made for each request, the log still limits them."""

    def __init__(self, target: Target) -> None:
        self._log = target.log
        self._said: set[str] = set()

    def is_first(self, topic: str) -> bool:
        is_new = topic not in self._said
        self._said.add(topic)
        return is_new

    def once(self, topic: str, message: str) -> None:
        if self.is_first(topic):
            self._log.warn(topic, message)


def _is_one(value: Any) -> bool:
    if value is None or type(value) is str or type(value) in SCALARS:
        return True
    return isinstance(value, memoryview) or is_single(value)


def _is_one_slice(by: Any) -> bool:
    return type(by) is dict and all(_is_one(value) for value in by.values())


def _is_list_of_one(values: Any) -> bool:
    is_sequence = type(values) is list or (values is not None and _is_flat(values))
    return is_sequence and len(values) == 1 and type(values[0]) in SCALARS


def _is_flat(values: Any) -> bool:
    return type(values) in (tuple, range) or (type(values) is np.ndarray and values.ndim == 1)
