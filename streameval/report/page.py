"""A report as one HTML page. A saved one needs no network and runs no script."""

import math
from base64 import b64encode
from collections.abc import Iterable, Mapping, Sequence
from hashlib import sha256
from html import escape
from importlib.resources import files
from importlib.util import find_spec

from streameval.report.parts import (
    Lines,
    Link,
    Part,
    Report,
    ScoreCurves,
    Series,
    Table,
    Timeline,
    Verdict,
)

_STYLE, _SCRIPT = (
    files("streameval.report").joinpath(name).read_text("utf-8")
    for name in ("style.css", "live.js")
)
POLICY = "default-src 'none'; style-src 'unsafe-inline'"
LIVE_POLICY = (
    f"{POLICY}; connect-src 'self'; form-action 'self'; "
    f"script-src 'sha256-{b64encode(sha256(_SCRIPT.encode()).digest()).decode()}'"
)
REFRESH_SECONDS = 5
NO_CHARTS = 'Charts need matplotlib. In the streameval clone, run: pip install ".[plot]"'
LONG_TEXT = 16  # a cell with more letters may wrap

_TITLE_MARKS = {"alarm": "ALARM: ", "warning": "Warning: ", "unknown": "Unknown: ", "ok": ""}
_PAGE = """<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="{policy}">
<title>{mark}{title}</title>
<style>{style}</style>
</head>
<body>
<header><h1>{title}</h1><p class="note">{subtitle}</p></header>
<div id="verdict">{verdict}</div>
<div id="menus">{menus}</div>
{controls}<main>{content}</main>{script}
</body>
</html>
"""
_CONTROLS = """<div class="controls"><div id="search">{search}</div>
<button id="pause" data-seconds="{seconds}" aria-pressed="false" hidden>Pause the figures</button>
<span id="held" class="note" role="status"></span></div>
<noscript><meta http-equiv="refresh" content="{seconds}"></noscript>
"""


def as_html(report: Report) -> str:
    return _page(report, content_of(report), policy=POLICY, menus="", controls="", script="")


def as_live_html(
    report: Report,
    content: str,
    menus: Mapping[str, Sequence[Link]],
    search: Mapping[str, str] | None = None,
) -> str:
    """A page that updates itself. `search` holds its form's fields, of which "q" is typed."""
    form = "" if search is None else _search(search)
    return _page(
        report,
        content,
        policy=LIVE_POLICY,
        menus="".join(_menu(name, links) for name, links in menus.items()),
        controls=_CONTROLS.format(search=form, seconds=REFRESH_SECONDS),
        script=f"<script>{_SCRIPT}</script>",
    )


def content_of(report: Report) -> str:
    """All that lies below the verdict, which is what takes time to draw."""
    figures = "".join(
        f"<div><b>{escape(value)}</b>{escape(name)}</div>" for name, value in report.figures.items()
    )
    return f'<div class="figures">{figures}</div>' + "".join(_part(p) for p in report.parts if p)


def _page(report: Report, content: str, **fields: str) -> str:
    verdict = report.verdict
    return _PAGE.format(
        mark=_TITLE_MARKS[verdict.level] if verdict else "",
        title=escape(report.title),
        subtitle=escape(report.subtitle),
        style=_STYLE,
        verdict=_verdict(verdict) if verdict else "",
        content=content,
        **fields,
    )


def _menu(name: str, links: Sequence[Link]) -> str:
    items = "".join(
        f'<a href="{escape(address)}"{" aria-current=page" * is_current}>{escape(text)}</a>'
        for text, address, is_current in links
    )
    return f'<nav aria-label="{name}"><span class="note">{name}</span>{items}</nav>'


def _search(fields: Mapping[str, str]) -> str:
    hidden = "".join(
        f'<input type="hidden" name="{name}" value="{escape(value)}">'
        for name, value in fields.items()
        if name != "q"
    )
    label = "Find a slice or a class"
    return (
        f'<form role="search"><input type="search" name="q" value="{escape(fields["q"])}" '
        f'aria-label="{label}" placeholder="{label}"><button>Find</button>{hidden}</form>'
    )


def _verdict(verdict: Verdict) -> str:
    text = f"<b>{escape(verdict.headline)}</b>{_paragraphs(verdict.details)}"
    return f'<div class="verdict {verdict.level}">{text}</div>'


def _part(part: Part) -> str:
    if isinstance(part, Table):
        return _section(part.title, _folded(part), part.caption)
    if isinstance(part, Lines):
        return _section(part.title, _paragraphs(part.lines))
    if not find_spec("matplotlib"):
        return _section("Charts", _paragraphs([NO_CHARTS]))
    return _timeline(part) if isinstance(part, Timeline) else _score_curves(part)


def _section(title: str, content: str, caption: str = "") -> str:
    note = f'<p class="note">{escape(caption)}</p>' if caption else ""
    return f'<section data-key="{escape(title)}"><h2>{escape(title)}</h2>{note}{content}</section>'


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
    name = f"{chart.title}. {_in_words(chart.series[0])}"
    return _section(chart.title, _legend(legend) + _picture(name, drawings), chart.caption)


def _in_words(series: Series) -> str:
    if not (known := [each for each in series.values if not math.isnan(each)]):
        return f"The {series.label} is undefined throughout."
    return (
        f"The {series.label} starts at {known[0]:.2f} and ends at {known[-1]:.2f}, "
        f"and its lowest is {min(known):.2f}."
    )


def _picture(name: str, drawings: str) -> str:
    return drawings.replace("<svg ", f'<svg role="img" aria-label="{escape(name)}" ')


def _score_curves(curves: ScoreCurves) -> str:
    from streameval.report import charts

    sections = "".join(
        _section(name, _picture(name, svg)) for name, svg in charts.score_curves(curves)
    )
    legend = {
        "dot own": f"the monitor's threshold, {curves.threshold:.12g}",
        "dot series-1": f"the best threshold, {curves.best_threshold:.12g}",
    }
    return f'<div class="curves">{sections}</div>{_legend(legend)}'


def _legend(labels: dict[str, str]) -> str:
    items = (f'<span class="{kind}">{escape(label)}</span>' for kind, label in labels.items())
    return f'<div class="legend">{"".join(items)}</div>'


def _folded(table: Table) -> str:
    rows = range(len(table.rows))
    if table.fold is None or not (rest := rows[table.fold :]):
        return _table(table, rows)
    more = f"<details><summary>{len(rest):,} more</summary>{_table(table, rest)}</details>"
    return _table(table, rows[: table.fold]) + more


def _table(table: Table, rows: range) -> str:
    def cell(row: int, column: int, text: str) -> str:
        is_text, shade = column < table.text_columns, table.shades.get((row, column))
        kinds = ["text"] * is_text + ["long"] * (len(text) > LONG_TEXT and (is_text or row < 0))
        kinds += [shade.kind] if shade else []
        attributes = f' class="{" ".join(kinds)}"' if kinds else ""
        attributes += f' style="--share: {shade.share:.1%}"' if shade else ""
        tag, text = "th" if row < 0 else "td", escape(text)
        if column == 0 and row in table.links:
            text = f'<a href="{escape(table.links[row])}">{text or "(empty)"}</a>'
        return f"<{tag}{attributes}>{text}</{tag}>"

    def line(row: int, texts: Sequence[str]) -> str:
        level = f' class="{table.levels[row]}"' if row in table.levels else ""
        return f"<tr{level}>{''.join(cell(row, *each) for each in enumerate(texts))}</tr>"

    body = "\n".join(line(row, table.rows[row]) for row in rows)
    return (
        f'<div class="scroll" tabindex="0" role="group" aria-label="{escape(table.title)}"><table>'
        f"<thead>{line(-1, table.header)}</thead><tbody>{body}</tbody></table></div>"
    )
