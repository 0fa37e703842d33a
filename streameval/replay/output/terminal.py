"""The findings as plain text."""

from streameval.replay.findings import Findings
from streameval.replay.output import words
from streameval.report import tables, text


def as_text(findings: Findings) -> str:
    verdict = words.verdict(findings)
    parts = [
        "\n".join(words.what_was_read(findings)),
        tables.matrix(findings.overall, findings.classes),
        words.figures(findings),
        words.amounts(findings),
        words.classes(findings),
        "\n".join([verdict.headline, *verdict.details]),
        words.incidents(findings),
        tables.comparison(findings.comparison),
        words.slices(findings),
        words.thresholds(findings),
    ]
    return text.paragraphs(parts)
