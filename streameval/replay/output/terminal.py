"""The findings as plain text."""

from streameval.replay.findings import Findings
from streameval.replay.output import words
from streameval.report import tables, text

_MAX_ROWS = 10


def as_text(findings: Findings) -> str:
    parts = [
        "\n".join(words.what_was_read(findings)),
        tables.matrix(findings.overall, findings.classes),
        words.figures(findings),
        words.amounts(findings),
        words.classes(findings, _MAX_ROWS),
        words.alarms(findings, _MAX_ROWS) or words.alarm_verdict(findings),
        "\n".join(words.diagnoses(findings, _MAX_ROWS)),
        words.slices(findings, _MAX_ROWS),
        words.thresholds(findings),
    ]
    return text.paragraphs(parts)
