"""A report as plain text, for a terminal, and as JSON."""

import json
import math
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Any

from streameval.metrics.confusion import OUTCOMES, Confusion
from streameval.metrics.snapshot import Snapshot
from streameval.report.parts import Lines, Part, Report, Table
from streameval.values import plain

MAX_ROWS = 10
FIGURES = ("accuracy", "precision", "recall", "f1", "cost")


def as_text(report: Report) -> str:
    head = [f"{report.title}: {report.subtitle}"]
    if report.verdict is not None:
        head.append("\n".join([report.verdict.headline, *report.verdict.details]))
    head.append("   ".join(f"{name} {value}" for name, value in report.figures.items()))
    return paragraphs([*head, *report.parts])


def paragraphs(parts: Iterable[Part | str | None]) -> str:
    """The parts as text, apart from the charts."""
    return "\n\n".join(filter(None, map(_paragraph, parts)))


def _paragraph(part: Part | str | None) -> str:
    if isinstance(part, Table):
        return _aligned(_shortened(part))
    if isinstance(part, Lines):
        return "\n  ".join([part.title, *part.lines])
    return part if isinstance(part, str) else ""


def _shortened(table: Table) -> Table:
    if table.fold is None or len(table.rows) <= MAX_ROWS:
        return table
    title = f"{table.title} ({MAX_ROWS} of {len(table.rows):,}; --report has all)"
    return table._replace(title=title, rows=table.rows[:MAX_ROWS])


def _aligned(table: Table) -> str:
    rows = [table.header, *table.rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = [table.title, *filter(None, [table.caption and f"  {table.caption}"])]
    for row in rows:
        cells = [
            cell.ljust(width) if position < table.text_columns else cell.rjust(width)
            for position, (cell, width) in enumerate(zip(row, widths, strict=True))
        ]
        lines.append(("  " + "   ".join(cells)).rstrip())
    return "\n".join(lines)


def as_json(document: dict[str, Any]) -> str:
    """The document as JSON, in which an undefined figure is null."""
    return json.dumps(plain(document), indent=2, allow_nan=False)


def summary(counts: Snapshot | Confusion, *, has_positive: bool = True) -> dict[str, Any]:
    return {
        "n": counts.n,
        **{name: getattr(counts, name) if has_positive else None for name in OUTCOMES},
        **{name: getattr(counts, name) for name in FIGURES},
    }


def iso(time: float | None) -> str | None:
    if time is None or math.isnan(time):
        return None
    return datetime.fromtimestamp(time, UTC).isoformat()
