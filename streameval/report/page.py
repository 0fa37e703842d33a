"""A report as one HTML page that needs no network and runs no script."""

import math
from collections.abc import Iterable, Sequence
from html import escape
from importlib.resources import files
from importlib.util import find_spec

from streameval.report.parts import (
    Lines,
    Link,
    Part,
    Report,
    ScoreCurves,
    Shade,
    Table,
    Timeline,
    Verdict,
)

POLICY = "default-src 'none'; style-src 'unsafe-inline'"
NO_CHARTS = 'Charts need matplotlib. In the streameval clone, run: pip install ".[plot]"'

_PAGE = """<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="{policy}">{refresh}
<title>{title}</title>
<style>{style}</style>
</head>
<body>
<header><h1>{title}</h1><p class="note">{subtitle}</p></header>
{body}
</body>
</html>
"""


def as_html(report: Report) -> str:
    figures = "".join(
        f"<div><b>{escape(value)}</b>{escape(name)}</div>" for name, value in report.figures.items()
    )
    body = [
        *(_menu(name, links) for name, links in report.menus.items()),
        _verdict(report.verdict) if report.verdict else "",
        f'<div class="figures">{figures}</div>' if figures else "",
        *(_part(part) for part in report.parts if part),
    ]
    seconds = report.refresh_seconds
    return _PAGE.format(
        policy=POLICY,
        refresh=f'\n<meta http-equiv="refresh" content="{seconds}">' if seconds else "",
        title=escape(report.title),
        subtitle=escape(report.subtitle),
        style=files("streameval.report").joinpath("style.css").read_text("utf-8"),
        body="\n".join(filter(None, body)),
    )


def _menu(name: str, links: Sequence[Link]) -> str:
    items = "".join(
        f'<a href="{escape(address)}"{" aria-current=page" * is_current}>{escape(text)}</a>'
        for text, address, is_current in links
    )
    return f'<nav><span class="note">{escape(name)}</span>{items}</nav>'


def _verdict(verdict: Verdict) -> str:
    text = f"<b>{escape(verdict.headline)}</b>{_paragraphs(verdict.details)}"
    return f'<div class="verdict {verdict.level}">{text}</div>'


def _part(part: Part) -> str:
    if isinstance(part, Table):
        return _section(part.title, _table(part))
    if isinstance(part, Lines):
        return _section(part.title, _paragraphs(part.lines))
    if not find_spec("matplotlib"):
        return _section("Charts", _paragraphs([NO_CHARTS]))
    return _timeline(part) if isinstance(part, Timeline) else _score_curves(part)


def _section(title: str, content: str) -> str:
    return f"<section><h2>{escape(title)}</h2>{content}</section>"


def _paragraphs(lines: Iterable[str]) -> str:
    return "".join(f"<p>{escape(line)}</p>" for line in lines)


def _timeline(chart: Timeline) -> str:
    from streameval.report import charts

    legend = {f"series-{i}": series.label for i, series in enumerate(chart.series)}
    if chart.series[0].intervals:
        legend["band"] = "95% interval"
    if not math.isnan(chart.reference):
        legend["reference"] = "expected recall"
    if chart.alarms:
        legend["span"] = "recall alarm"
    # A drawing that is scaled down to a phone's width cannot be read, so there are two.
    drawings = "".join(
        f'<div class="{name}">{charts.timeline(chart, width)}</div>'
        for name, width in (("wide", charts.WIDE), ("narrow", charts.NARROW))
    )
    return _section(chart.title, _legend(legend) + drawings)


def _score_curves(curves: ScoreCurves) -> str:
    from streameval.report import charts

    sections = "".join(_section(*each) for each in charts.score_curves(curves))
    legend = {
        "dot own": f"the monitor's threshold, {curves.threshold:.12g}",
        "dot series-1": f"the best threshold, {curves.best_threshold:.12g}",
    }
    return f'<div class="curves">{sections}</div>{_legend(legend)}'


def _legend(labels: dict[str, str]) -> str:
    items = (f'<span class="{kind}">{escape(label)}</span>' for kind, label in labels.items())
    return f'<div class="legend">{"".join(items)}</div>'


def _table(table: Table) -> str:
    def cell(tag: str, row: int, column: int, text: str) -> str:
        kinds = ["text"] * (column < table.text_columns)
        shade: Shade | None = table.shades.get((row, column))
        style = f' style="--share: {shade.share:.1%}"' if shade else ""
        kinds += [shade.kind] if shade else []
        return f'<{tag} class="{" ".join(kinds)}"{style}>{escape(text)}</{tag}>'

    rows = [
        "".join(cell("th" if row < 0 else "td", row, *each) for each in enumerate(texts))
        for row, texts in enumerate([table.header, *table.rows], start=-1)
    ]
    body = "\n".join(f"<tr>{row}</tr>" for row in rows)
    caption = f'<p class="note">{escape(table.caption)}</p>' if table.caption else ""
    return f'{caption}<div class="scroll"><table>\n{body}\n</table></div>'
