"""Counts and figures as text."""

import math
from collections.abc import Sequence
from typing import NamedTuple

MAX_PRINTED_CLASSES = 20


class Figure(NamedTuple):
    """One line of a printout. Each baseline is a trivial model's name and its score."""

    name: str
    value: float
    baselines: Sequence[tuple[str, float]] = ()


def matrix_lines(matrix: Sequence[Sequence[int]], names: Sequence[str]) -> list[str]:
    if len(names) > MAX_PRINTED_CLASSES:
        return [f"({len(names)} classes: see .matrix)"]
    rows = [["", *(f"predicted {name}" for name in names)]]
    for name, counts in zip(names, matrix, strict=True):
        rows.append([f"truth {name}", *(f"{count:,}" for count in counts)])
    first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    return ["  ".join([row[0].ljust(first), *map(str.rjust, row[1:], widths)]) for row in rows]


def figure_line(figure: Figure) -> str:
    known = [f"{number(score)} ({name})" for name, score in figure.baselines if score == score]
    beside = f"baseline {', '.join(known)}" if known else ""
    return f"{figure.name:<16}{number(figure.value):>10}   {beside}".rstrip()


def number(value: float, digits: int = 4) -> str:
    if math.isnan(value):
        return "undefined"
    # With rare positives the whole story is in the last digits, so never round to 0 or 1.
    while digits < 12 and value not in (0, 1) and round(value, digits) in (0, 1):
        digits += 1
    return f"{value:,.{digits}f}"
