"""Reads a DataFrame's columns with the meanings that the recording methods give to values.

A column of the wrong type is refused at once. A wrong value reads as null, for the caller to count.
"""

from collections.abc import Hashable, Sequence
from numbers import Real

import numpy as np
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as sf
from pyspark.sql import types as st

from streameval.codes import AMOUNT_UNITS
from streameval.inputs.amounts import MAX_AMOUNT
from streameval.inputs.scalars import MAX_ID_LENGTH, MAX_SLICE_VALUE_LENGTH
from streameval.inputs.scores import ROUNDING

MICROS = 1_000_000  # times are whole microseconds since the epoch, as in Spark

_TEXT = (st.StringType, st.CharType, st.VarcharType)
_FLOAT = (st.FloatType, st.DoubleType)

_FURTHEST = 10**11 * MICROS  # from 1970, as for any timestamp
# In hex digits: the bytes of what may be one UTF-8 character, or else a single byte.
_CHARACTER = "[CD].[89AB].|E.(?:[89AB].){2}|F.(?:[89AB].){3}|.."


class FrameColumns:
    """The columns of the predictions or of the labels; `role` says which, for messages."""

    def __init__(self, frame: DataFrame, role: str) -> None:
        self._role = role
        self._types = {field.name: field.dataType for field in frame.schema}

    def __contains__(self, name: str) -> bool:
        return name in self._types

    def is_missing(self, name: str) -> Column:
        if name not in self:
            return sf.lit(True)
        column = sf.col(name)
        return column.isNull() | sf.isnan(column) if self._is(name, *_FLOAT) else column.isNull()

    def id_text(self, name: str) -> Column:
        self._require(
            name, "strings, bytes or whole numbers", *_TEXT, st.BinaryType, st.NumericType
        )
        column = sf.col(name)
        if self._is(name, *_FLOAT):
            # Past its precision, a float no longer says which integer it was.
            bits = 24 if self._is(name, st.FloatType) else 53
            is_whole = (sf.abs(column) < 2.0**bits) & (sf.rint(column) == column)
            column = sf.when(is_whole, column.cast("long"))
        elif self._is(name, st.DecimalType):
            column = sf.when(column % 1 == 0, sf.floor(column))
        elif self._is(name, st.BinaryType):
            column = _decoded(column)
        text = column.cast("string")
        return sf.when(sf.length(text).between(1, MAX_ID_LENGTH), text)

    def micros(self, name: str) -> Column:
        kinds = (st.TimestampType, st.TimestampNTZType, st.DateType, st.NumericType)
        self._require(name, "timestamps or epoch seconds", *kinds)
        column = sf.col(name)
        if self._is(name, st.TimestampType):
            micros = sf.unix_micros(column)
        elif self._is(name, st.TimestampNTZType):
            # A cast would read it in the session's time zone, and naive means UTC.
            micros = sf.timestamp_diff("MICROSECOND", sf.expr("TIMESTAMP_NTZ '1970-01-01'"), column)
        elif self._is(name, st.DateType):
            micros = sf.unix_date(column) * (86_400.0 * MICROS)
        else:
            micros = sf.rint(column.cast("double") * MICROS)
        is_time = (micros > -_FURTHEST) & (micros < _FURTHEST)
        return sf.when(is_time, micros.cast("long"))

    def score(self, name: str, threshold: float) -> Column:
        """The score, as `Scorer.read` gives it."""
        score = self._number(name)
        if name in self and self._is(name, st.FloatType):
            # A float32 reaches the threshold, and any hundredth, that is equal to it as a float32.
            marks = sf.lit(threshold), sf.rint(score * 100) / 100
            reached = [sf.when(mark.cast("float") == sf.col(name), mark) for mark in marks]
            score = sf.greatest(score, *reached)
        clipped = sf.when(score > 1, 1.0).when(score < 0, 0.0).otherwise(score)
        return sf.when(score.between(-ROUNDING, 1 + ROUNDING), clipped)

    def amount_units(self, name: str) -> Column:
        """The amount in units, rounded as `amount_units` rounds it."""
        amount = self._number(name)
        exact = sf.col(name) if self._is(name, st.DecimalType) else amount  # it has more digits
        fraction = sf.floor((exact % 1 * (2 * AMOUNT_UNITS) + 1) / 2)
        units = sf.when(amount <= 1e11, sf.floor(amount * AMOUNT_UNITS + 0.5)).otherwise(
            exact.cast("long") * AMOUNT_UNITS + fraction.cast("long")
        )
        return sf.when(amount.between(0, MAX_AMOUNT), units)

    def _number(self, name: str) -> Column:
        if name not in self:
            return sf.lit(None).cast("double")
        self._require(name, "numbers", st.NumericType, st.NullType)
        return sf.when(~self.is_missing(name), sf.col(name).cast("double"))

    def class_position(self, name: str, classes: Sequence[Hashable]) -> Column:
        """Where the value stands in `classes`. `True`, 1 and 1.0 are one class; "1" is another."""
        if name not in self or self._is(name, st.NullType):
            return sf.lit(None).cast("int")
        common_type = "string" if self._is(name, *_TEXT) else "double"
        if self._is(name, st.IntegralType, st.BooleanType):
            common_type = "long"
        values = [_as_spark_value(each, common_type) for each in classes]
        can_hold_a_class = any(value is not None for value in values)
        kinds = (*_TEXT, st.NumericType, st.BooleanType) if can_hold_a_class else ()
        self._require(name, f"the monitor's classes, {tuple(classes)}", *kinds)
        known = sf.array(*[sf.lit(value).cast(common_type) for value in values])
        rank = sf.array_position(known, sf.col(name).cast(common_type)).cast("int")
        return sf.when(rank > 0, rank - 1)

    def slice_value(self, name: str) -> Column:
        """The value in its own type: the monitor makes text of it, as it does in process."""
        kinds = (*_TEXT, st.NumericType, st.BooleanType, st.DateType)
        self._require(name, "strings, numbers, booleans or dates", *kinds)
        # The cast drops a collation that would merge "EU" with "eu".
        return sf.col(name).cast("string") if self._is(name, *_TEXT) else sf.col(name)

    def is_too_long_for_slice(self, name: str) -> Column:
        length = sf.length(name) if self._is(name, *_TEXT) else sf.lit(0)
        return sf.col(name).isNotNull() & (length > MAX_SLICE_VALUE_LENGTH)

    def require_any(self, *names: str) -> None:
        if not any(name in self for name in names):
            raise ValueError(
                f"the {self._role} need a column named {' or '.join(map(repr, names))}; "
                f"they have {list(self._types)}"
            )

    def _is(self, name: str, *kinds: type[st.DataType]) -> bool:
        return isinstance(self._types[name], kinds)

    def _require(self, name: str, expected: str, *kinds: type[st.DataType]) -> None:
        self.require_any(name)
        if not self._is(name, *kinds):
            raise TypeError(
                f"column {name!r} of the {self._role} has type "
                f"{self._types[name].simpleString()}, and must hold {expected}; cast it"
            )


def _decoded(data: Column) -> Column:
    """Bytes as UTF-8 text, with Python's escape for each byte that is part of no character."""

    def character(digits: Column) -> Column:
        escaped = sf.regexp_replace(sf.lower(digits), "..", r"\\x$0")
        return sf.coalesce(sf.try_validate_utf8(sf.unhex(digits).cast("string")), escaped)

    pieces = sf.regexp_extract_all(sf.hex(data), sf.lit(_CHARACTER), 0)
    slowly = sf.array_join(sf.transform(pieces, character), "")
    return sf.coalesce(sf.try_validate_utf8(data.cast("string")), slowly)


def _as_spark_value(class_: Hashable, spark_type: str) -> str | int | float | None:
    """The value of that type which equals the class, if there is one."""
    if spark_type == "string":
        return str.__str__(class_) if isinstance(class_, str) else None
    if not isinstance(class_, Real | np.bool_):
        return None
    if spark_type == "double":
        return float(class_)
    whole = float(class_).is_integer() and abs(float(class_)) < 2**63
    return int(class_) if whole else None
