"""Records a wrapped call of a model that gives each item several labels."""

from collections.abc import Callable, Iterator, Mapping, Set, Sized
from dataclasses import dataclass
from typing import Any

import numpy as np

from streameval.errors import InvalidEvent, RateLimitedLog, Reason
from streameval.inputs.columns import as_column
from streameval.inputs.label_sets import split_rows
from streameval.integrations.calls import PROBABILITY_METHODS, Tags, record_columns, recorder_of
from streameval.integrations.rows import is_label
from streameval.integrations.target import Target
from streameval.settings import Settings
from streameval.values import as_array, is_single, shown


@dataclass(frozen=True, slots=True)
class LabelTargets:
    """A `Target` for each label, which a wrapper takes in place of a single one."""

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
    """Records the results of a method or a function, as `CallRecorder` does, for each label."""

    def __init__(
        self,
        targets: LabelTargets,
        model: Any,
        method: str,
        returns: str,
        extract: Callable[[Any], Any] | None,
    ) -> None:
        self._targets, self._model, self._extract = targets, model, extract
        self._returns = "score" if method in PROBABILITY_METHODS else returns

    def __reduce__(self) -> tuple[Any, ...]:
        arguments = self._targets, self._model, "", self._returns, self._extract
        return recorder_of, (LabelRecorder, *arguments)

    def record(self, result: Any, tags: Tags, arguments: tuple[Any, ...]) -> None:
        """Records one call's result. Never raises."""
        fault: Exception | None
        try:
            result = result if self._extract is None else self._extract(result)
            _, fault = self._record(result, tags, arguments)
        except Exception as error:
            fault, is_refusal = error, isinstance(error, InvalidEvent)
            for target in self._targets.by_label.values():
                target.count_error(Reason.INVALID_EVENT if is_refusal else Reason.WRAPPER_FAULT)
        if fault is not None:
            self._targets.log.warn(type(fault), f"a wrapped prediction was not recorded: {fault}")

    def _record(
        self, result: Any, tags: Any, arguments: tuple[Any, ...]
    ) -> tuple[bool, InvalidEvent | None]:
        tags = tuple(reusable(each, "a tag") for each in tags)
        one_id, ids, *_, shadow, shadows = tags
        if shadow is not None or shadows is not None:
            raise InvalidEvent("a MultiLabel has no shadow, so it takes no prediction_shadow")
        count = len(ids) if isinstance(ids, Sized) else None
        if one_id is not None or (count is None and arguments and isinstance(arguments[0], str)):
            count = 1
        rows, is_scored = self._rows(result, count)
        targets = self._targets.by_label
        columns = split_rows(rows, list(targets), "score" if is_scored else "y_pred")
        if self._returns == "logits":
            columns, is_scored = self._from_logits(columns)
        parts = [
            (target, None, column) if is_scored else (target, column, None)
            for target, column in zip(targets.values(), columns, strict=True)
        ]
        return record_columns(parts, tags)

    def _from_logits(self, columns: list[Any]) -> tuple[list[Any], bool]:
        """The columns, and whether they are scores. A classifier's `predict` still gives 0 or 1."""
        logits = np.array(columns, np.float64)
        if hasattr(self._model, "classes_") and np.isin(logits, (0, 1)).all():
            return columns, False
        with np.errstate(all="ignore"):
            return list(1 / (1 + np.exp(-logits))), True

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
        different = len({each["label"] for each in records})
        return different == len(records) >= len(self._targets.by_label)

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


def reusable(value: Any, name: str) -> Any:
    """The value with its iterators read into lists, as the first label would use them up."""
    if isinstance(value, Mapping):
        return {key: reusable(each, name) for key, each in value.items()}
    return as_column(value, name) if isinstance(value, Iterator) else value
