"""Counts and figures as text."""

import math
from collections.abc import Sequence
from html import escape
from typing import NamedTuple

from streameval.values import printable

MAX_PRINTED_CLASSES = 20


class Figure(NamedTuple):
    """One line of a printout. Each baseline is a trivial model's name and its score."""

    name: str
    value: float
    baselines: Sequence[tuple[str, float]] = ()


def matrix_lines(matrix: Sequence[Sequence[int]], names: Sequence[str]) -> list[str]:
    if len(names) > MAX_PRINTED_CLASSES:
        return [f"({len(names)} classes: see .matrix)"]
    return table_lines(_matrix_rows(matrix, names))


def table_lines(rows: Sequence[Sequence[str]]) -> list[str]:
    """The rows in columns, with the first aligned left and the others right."""
    first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    return ["  ".join([row[0].ljust(first), *map(str.rjust, row[1:], widths)]) for row in rows]


def _matrix_rows(matrix: Sequence[Sequence[int]], names: Sequence[str]) -> list[list[str]]:
    names = list(map(printable, names))
    rows = [["", *(f"predicted {name}" for name in names)]]
    for name, counts in zip(names, matrix, strict=True):
        rows.append([f"truth {name}", *(f"{count:,}" for count in counts)])
    return rows


def figure_line(figure: Figure) -> str:
    return f"{figure.name:<16}{number(figure.value):>10}   {_beside(figure)}".rstrip()


def _beside(figure: Figure) -> str:
    known = [f"{number(score)} ({name})" for name, score in figure.baselines if score == score]
    return f"baseline {', '.join(known)}" if known else ""


def as_html(
    heading: str,
    matrix: Sequence[Sequence[int]],
    names: Sequence[str],
    figures: Sequence[Figure],
    notes: Sequence[str],
) -> str:
    parts = [f"<p><strong>{escape(heading)}</strong></p>"]
    if len(names) <= MAX_PRINTED_CLASSES:
        head, *rows = _matrix_rows(matrix, names)
        parts.append(_table(head, rows))
    rows = [[each.name, number(each.value), _beside(each)] for each in figures]
    parts.append(_table(["figure", "value", ""], rows))
    parts.extend(f"<p>{escape(note)}</p>" for note in notes)
    return f"<div>{''.join(parts)}</div>"


def _table(head: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    def cells(tag: str, texts: Sequence[str]) -> str:
        return "".join(f"<{tag}>{escape(text)}</{tag}>" for text in texts)

    body = "".join(f"<tr>{cells('th', row[:1])}{cells('td', row[1:])}</tr>" for row in rows)
    return f"<table><thead><tr>{cells('th', head)}</tr></thead><tbody>{body}</tbody></table>"


def number(value: float, digits: int = 4) -> str:
    if math.isnan(value):
        return "undefined"
    # With rare positives the whole story is in the last digits, so never round to 0 or 1.
    while digits < 12 and value not in (0, 1) and round(value, digits) in (0, 1):
        digits += 1
    return f"{value:,.{digits}f}"
