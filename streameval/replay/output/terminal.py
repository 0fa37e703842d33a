"""The findings as plain text."""

from streameval.replay.findings import Findings
from streameval.replay.output import words

_MAX_ROWS = 10


def as_text(findings: Findings) -> str:
    parts = [
        "\n".join(words.what_was_read(findings)),
        words.matrix(findings),
        words.figures(findings),
        words.amounts(findings),
        words.classes(findings, _MAX_ROWS),
        words.alarms(findings, _MAX_ROWS) or words.alarm_verdict(findings),
        "\n".join(words.diagnoses(findings, _MAX_ROWS)),
        words.slices(findings, _MAX_ROWS),
        words.thresholds(findings),
    ]
    return "\n\n".join(part if isinstance(part, str) else _aligned(part) for part in parts if part)


def _aligned(grid: words.Grid) -> str:
    rows = [grid.header, *grid.rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = [grid.title]
    for row in rows:
        cells = [
            cell.ljust(width) if position < grid.text_columns else cell.rjust(width)
            for position, (cell, width) in enumerate(zip(row, widths, strict=True))
        ]
        lines.append(("  " + "   ".join(cells)).rstrip())
    return "\n".join(lines)
