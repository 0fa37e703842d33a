"""What a predictor's result says, whatever its type and however many rows it has.

Results are read through the array protocols and by their shape, so no framework is imported.
"""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import numpy.typing as npt

from streameval.inputs.columns import as_column
from streameval.integrations.rows import Row, RowReader, is_label
from streameval.values import as_array, is_single, shown, unboxed

Columns = tuple[Any, Any]
"""A batch's `y_pred` and `score`. Either may be None."""

_NESTED = ("object", "list", "large_list", "fixed_size_list", "array", "struct")


def read_result(
    reader: RowReader, result: Any, *, ids: int | None, is_batch: bool, one_text: bool
) -> Columns:
    """The result as columns. The keywords settle a shape that is in doubt.

    `ids` is how many the call was given, `is_batch` says that even a tuple is several rows, and
    `one_text` that the predictor's input was a single string.
    """
    if isinstance(result, Iterator):
        raise TypeError("the result is an iterator, and reading it would use it up")
    if isinstance(result, tuple) and not (is_batch or reader.gives_classes):
        raise TypeError(f"expected scores, but {shown(result)} may be several outputs")
    if reader.gives_logits and hasattr(result, "logits"):  # a Transformers model's
        result = result.logits
    elif _is_onnx_outputs(result):
        labels, result = result
        if reader.gives_classes and not isinstance(result, list):
            return labels, None
    result, holds_arrays = _as_rows(unboxed(result))
    is_column = is_batch or isinstance(result, list) or _is_array(result)
    if not is_column or is_single(result) or isinstance(result, Mapping):
        result = [result]
    if isinstance(result, list | tuple) and result and _is_record(result[0]):
        is_one_row = ids == 1 or (ids is None and _is_one_ranking(reader, result, one_text))
        records = [result] if is_one_row and is_label(result[0]) else result
        return _records(reader, records)
    is_classes = reader.gives_classes and not holds_arrays
    return (result, None) if is_classes else _numbers(reader, result, ids)


def _as_rows(result: Any) -> tuple[Any, bool]:
    """A table of labels and scores, or a column of arrays or of mappings, as a list of its rows.

    Also says whether those are arrays of floats, which cannot be classes.
    """
    fields = getattr(getattr(result, "dtype", None), "names", None)
    names = list(fields or getattr(result, "column_names", getattr(result, "columns", ())))
    if is_label(result) and not is_single(result["label"]):
        names = list(result)
    if "label" in names and "score" in names:
        columns = (as_column(result[name], name) for name in ("label", "score"))
        return [{"label": a, "score": b} for a, b in zip(*columns, strict=True)], False
    column = result[names[0]] if len(names) == 1 else result
    kind = str(getattr(column, "dtype", getattr(column, "type", ""))).lower()
    if getattr(column, "ndim", 1) == 1 and kind.startswith(_NESTED) and len(column):
        rows = list(as_column(column, "the result"))
        if _is_record(rows[0]):
            return rows, False
        if isinstance(rows[0], list | np.ndarray):
            return rows, as_array(rows[0]).dtype.kind == "f"
    return result, False


def advice(reader: RowReader, result: Any) -> str:
    """The argument of `wrap` that is likeliest to make this result readable."""
    with suppress(Exception):  # it may be no array at all
        numbers = as_array(getattr(result, "logits", result))
        if numbers.dtype.kind == "f" and not reader.gives_logits:
            if hasattr(result, "logits") or ((numbers < 0) | (numbers > 1)).any():
                return "If it holds logits, pass returns='logits' to wrap."
            if reader.gives_classes:
                return "If it holds probabilities, pass returns='score' to wrap."
    return "If the prediction is only a part of it, pass wrap a function to get that, as extract=."


def _numbers(reader: RowReader, result: Any, ids: int | None) -> Columns:
    """Scores or logits: one for each row, or one for each row and class."""
    if isinstance(result, list | tuple) and result and not is_single(result[0]):
        result = np.array([as_array(row) for row in result])
    if len(getattr(result, "shape", ())) > 1:
        table, classes = as_array(result), reader.model_classes(result)
        knows_one_class = reader.is_predict_proba and len(classes) == 1
        if table.shape[1:] != (1,) or knows_one_class:
            return _table(reader, table, classes)
    column = as_column(result, "score")
    if all(map(reader.is_class, column)):
        return column, None
    is_one_row = ids == 1 or (ids is None and not reader.is_binary)
    if is_one_row and 1 < len(column) == len(classes := reader.model_classes(None)):
        return _table(reader, np.array([column]), classes)
    if not reader.gives_logits:
        return None, column
    values = list(map(unboxed, column)) if isinstance(column, list) else column
    with np.errstate(all="ignore"):
        return None, 1 / (1 + np.exp(-reader.sign() * np.asanyarray(values, dtype=np.float64)))


def _table(reader: RowReader, table: npt.NDArray[Any], classes: list[Hashable]) -> Columns:
    if table.ndim != 2 or table.shape[1] != len(classes):
        raise ValueError(
            f"expected a column for each of {shown(classes)}, "
            f"but the result has shape {table.shape}"
        )
    position = reader.positive_column(classes)
    table = np.asarray(table, None if table.dtype.kind == "f" else np.float64)
    with np.errstate(all="ignore"):
        if reader.gives_logits:
            table = np.exp(table.astype(np.float64) - table.max(axis=1, keepdims=True))
            table /= table.sum(axis=1, keepdims=True)
        totals = table.sum(axis=1)
    missing = np.isnan(totals)
    if not missing.all():
        reader.check_sum(totals[np.nanargmax(np.abs(totals - 1))])
    y_pred = scores = None
    if reader.settings.positive is not None:
        scores = np.zeros(len(table)) if position is None else table[:, position]
    if not reader.is_binary:
        best = zip(table.argmax(axis=1).tolist(), missing.tolist(), strict=True)
        y_pred = [None if is_missing else classes[i] for i, is_missing in best]
    return y_pred, scores


def _records(reader: RowReader, records: Sequence[Any]) -> Columns:
    """Reads rows that name their classes. A bad one stands as a class, and so alone is refused."""
    rows, errors = [], []
    for record in records:
        try:
            rows.append(_record(reader, record))
        except (ValueError, TypeError, LookupError) as error:
            rows.append((record, None))
            errors.append(error)
    if len(errors) == len(rows):
        raise errors[0]
    return [row[0] for row in rows], [row[1] for row in rows]


def _record(reader: RowReader, record: Any) -> Row:
    if is_label(record):
        return reader.ranking([record])
    return reader.mapping(record) if isinstance(record, Mapping) else reader.ranking(record)


def _is_record(row: Any) -> bool:
    """Whether a row names its classes."""
    return isinstance(row, Mapping) or (type(row) is list and bool(row) and is_label(row[0]))


def _is_one_ranking(reader: RowReader, records: Sequence[Any], one_text: bool) -> bool:
    """Whether a flat list of labels ranks a single input, rather than giving the best of each."""
    if not all(map(is_label, records)) or len({each["label"] for each in records}) < len(records):
        return False
    is_whole = abs(sum(each["score"] for each in records) - 1) < 1e-6
    return one_text or (is_whole and len(records) == len(reader.settings.classes))


def _is_array(value: Any) -> bool:
    return hasattr(type(value), "__array__") or hasattr(type(value), "__dlpack__")


def _is_onnx_outputs(result: Any) -> bool:
    """Whether it is a list of labels and then probabilities, as an ONNX classifier gives."""
    if type(result) is not list or len(result) != 2 or getattr(result[0], "ndim", 0) != 1:
        return False
    last = result[1]
    return getattr(last, "ndim", 0) == 2 or (type(last) is list and all(map(_is_record, last)))
