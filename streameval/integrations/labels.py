"""Records a wrapped call of a model that gives each item several labels."""

from collections.abc import Callable, Mapping, Set, Sized
from dataclasses import dataclass
from typing import Any

import numpy as np

from streameval import codes
from streameval.errors import InvalidEvent, RateLimitedLog, Reason
from streameval.inputs.batch import Batch
from streameval.inputs.columns import as_column
from streameval.inputs.label_sets import split_rows
from streameval.integrations.calls import PROBABILITY_METHODS, StoppedRecorder, Tags
from streameval.integrations.rows import is_label
from streameval.integrations.target import Target
from streameval.settings import Settings
from streameval.values import as_array, is_single, shown


@dataclass(frozen=True, slots=True)
class LabelTargets:
    """Stands where a `Target` does, and has one for each label."""

    name: str
    by_label: dict[str, Target]

    @property
    def settings(self) -> Settings:
        return next(iter(self.by_label.values())).settings

    @property
    def log(self) -> RateLimitedLog:
        return next(iter(self.by_label.values())).log

    @property
    def slice_values(self) -> dict[str, str]:
        return next(iter(self.by_label.values())).slice_values

    def __reduce__(self) -> tuple[Any, ...]:
        return _unless_stopped, (self.name, self.by_label)


def _unless_stopped(name: str, by_label: dict[str, Target]) -> LabelTargets | None:
    return LabelTargets(name, by_label) if all(by_label.values()) else None


class LabelRecorder:
    """As `CallRecorder`. A row that any label refuses counts for none."""

    def __init__(
        self, targets: LabelTargets, method: str, returns: str, extract: Callable[[Any], Any] | None
    ) -> None:
        self._targets, self._extract = targets, extract
        self._returns = "score" if method in PROBABILITY_METHODS else returns

    def __reduce__(self) -> tuple[Any, ...]:
        return label_recorder, (self._targets, "", self._returns, self._extract)

    def record(self, result: Any, tags: Tags, arguments: tuple[Any, ...]) -> None:
        """Never raises."""
        try:
            self._record(
                result if self._extract is None else self._extract(result), tags, arguments
            )
        except Exception as error:
            reason = (
                Reason.INVALID_EVENT if isinstance(error, InvalidEvent) else Reason.WRAPPER_FAULT
            )
            for target in self._targets.by_label.values():
                target.count_error(reason)
            self._targets.log.warn(type(error), f"a wrapped prediction was not recorded: {error}")

    def _record(self, result: Any, tags: Tags, arguments: tuple[Any, ...]) -> None:
        one_id, ids, amount, amounts, by, shadow, shadows = tags
        if shadow is not None or shadows is not None:
            raise InvalidEvent("a MultiLabel has no shadow, so it takes no prediction_shadow")
        ids = ids if one_id is None else [one_id]
        count = len(ids) if isinstance(ids, Sized) else None
        if count is None and arguments and isinstance(arguments[0], str):
            count = 1
        ids = None if ids is None else as_column(ids, "prediction_ids")
        rows, is_scored = self._rows(result, count)
        name = "score" if is_scored else "y_pred"
        columns = split_rows(rows, list(self._targets.by_label), name)
        if self._returns == "logits":
            with np.errstate(all="ignore"):
                columns = [1 / (1 + np.exp(-np.array(each, np.float64))) for each in columns]
        targets = list(self._targets.by_label.values())
        kind = codes.UPDATE if ids is None else codes.PREDICTION
        shared = {"prediction_ids": ids, "amount": amounts if amount is None else amount, "by": by}
        batches = [
            target.batches.check(kind, True, **shared, **{name: column})
            for target, column in zip(targets, columns, strict=True)
        ]
        refused = {row: why for batch in batches for row, why in (batch.refused or {}).items()}
        if not (is_scored and 2 * len(refused) >= batches[0].size):  # as with logits
            for target, batch in zip(targets, batches, strict=True):
                _commit(target, batch, refused)
        if refused:
            raise InvalidEvent(f"at position {min(refused)}: {refused[min(refused)]}")

    def _rows(self, result: Any, count: int | None) -> tuple[Any, bool]:
        """The result as a batch, and whether it holds scores. `count` is the rows, if known."""
        is_scored = self._returns != "class"
        result = getattr(result, "logits", result)
        if not isinstance(result, Sized):
            raise TypeError(f"expected a row of labels or several, and not {shown(result)}")
        if isinstance(result, Set | Mapping | str):
            result = [result]
        elif not isinstance(result, list | tuple):
            is_row = len(getattr(result, "shape", ())) == 1 and as_array(result).dtype != object
            return [result] if is_row else result, is_scored
        elif result and getattr(result[0], "ndim", 0) == 2:  # scikit-learn's, one for each label
            return np.column_stack([each[:, -1] for each in result]), True
        elif not result or is_single(result[0]):
            result = [result] * bool(result or count == 1)
        elif is_label(result[0]) and self._is_one_ranking(result, count):
            result = [result]
        rows = [self._named(row) for row in result]
        named = (value for row in rows if isinstance(row, Mapping) for value in row.values())
        return rows, is_scored or any(isinstance(value, float | np.floating) for value in named)

    def _is_one_ranking(self, records: Any, count: int | None) -> bool:
        if count is not None:
            return count == 1
        return (
            len({each["label"] for each in records}) == len(records) >= len(self._targets.by_label)
        )

    def _named(self, row: Any) -> Any:
        """A Transformers pipeline's row as a mapping. The model may have more labels than we."""
        if isinstance(row, Mapping) and {"labels", "scores"} <= row.keys():
            scores = dict(zip(row["labels"], row["scores"], strict=True))
        elif is_label(row) or (isinstance(row, list) and row and is_label(row[0])):
            scores = {each["label"]: each["score"] for each in ([row] if is_label(row) else row)}
        else:
            return row
        labels = self._targets.by_label
        if not scores.keys() >= labels.keys():  # only the high scores would count
            raise ValueError(
                f"the result has scores for {shown(tuple(scores))}, and not for each of "
                f"{shown(tuple(labels))}; call a pipeline with top_k=None"
            )
        return {label: scores[label] for label in labels}


def label_recorder(targets: LabelTargets | None, *arguments: Any) -> Any:
    return StoppedRecorder() if targets is None else LabelRecorder(targets, *arguments)


def _commit(target: Target, batch: Batch, refused: dict[int, str]) -> None:
    if refused:
        target.batches.commit_rows(batch, refused)
    else:
        target.batches.commit(batch, False)
