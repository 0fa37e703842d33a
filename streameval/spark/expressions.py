"""Spark expressions that are written with care for the code that Spark compiles from them."""

from collections.abc import Sequence

import numpy as np
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as sf


def parameter(value: int) -> Column:
    """A number that changes from batch to batch.

    Spark writes a literal into its generated code, which the JVM would then compile afresh for
    every batch. An array is passed by reference, and the index keeps it from being folded away.
    """
    return sf.get(sf.lit(np.array([value])), sf.least(sf.spark_partition_id(), sf.lit(0)))


def with_bin(frame: DataFrame, value: str, edges: Sequence[float], name: str) -> DataFrame:
    """Add the column `name`: the index of the last edge that the column `value` reaches.

    The binary search is unrolled, as Spark's own loops box every step.
    """
    frame = frame.withColumns({"edges": sf.lit(np.array(edges)), name: sf.lit(0)})
    for bit in reversed(range(len(edges).bit_length())):
        higher = f"{name} + {1 << bit}"
        frame = frame.withColumn(
            name, sf.expr(f"if({value} >= get(edges, {higher}), {higher}, {name})")
        )
    return frame.drop("edges")
