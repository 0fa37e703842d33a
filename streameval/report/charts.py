"""The report's charts, as SVG. No text from the data goes into one."""

import io
import math
import re
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from streameval.report.parts import ScoreCurves, Timeline

WIDE, NARROW = 11.0, 3.9  # inches

# Each stands for a variable of the page's style sheet, so that a chart follows the theme.
_VARIABLES = ("ink", "muted", "rule", "alarm", "series-0", "series-1", "series-2", "series-3")
_COLORS = {name: f"#01020{position}" for position, name in enumerate(_VARIABLES)}
_INK, _MUTED, _RULE, _ALARM, *_SERIES = _COLORS.values()
_STYLE: Any = {
    **dict.fromkeys(["axes.labelcolor", "text.color", "xtick.color", "ytick.color"], _MUTED),
    **dict.fromkeys(["axes.edgecolor", "grid.color"], _RULE),
    "axes.axisbelow": True,
    "axes.grid": True,
    "axes.spines.right": False,
    "axes.spines.top": False,
    "font.size": 9.5,
    "svg.fonttype": "none",
}


def timeline(chart: Timeline, width: float) -> str:
    def x(place: float) -> Any:
        return datetime.fromtimestamp(place, UTC) if chart.is_timed else place

    def draw(figure: Figure) -> None:
        rows = 2 if chart.costs else 1
        panels = np.atleast_1d(figure.subplots(rows, sharex=True, height_ratios=[3, 1][:rows]))
        top, bottom, places = panels[0], panels[-1], list(map(x, chart.places))
        marker = "." if len(places) < 30 else ""
        for position, (series, color) in enumerate(zip(chart.series, _SERIES, strict=False)):
            weight = 1.1 if position else 2.2
            top.plot(
                places, series.values, color=color, lw=weight, marker=marker, zorder=weight + 2
            )
            if series.intervals:
                bounds = zip(*series.intervals, strict=True)
                top.fill_between(places, *bounds, color=color, alpha=0.18, lw=0)
        if not math.isnan(chart.reference):
            top.axhline(chart.reference, color=_INK, linestyle=":")
        if chart.costs:
            bottom.plot(places, chart.costs, color=_INK, lw=1.3)
            bottom.set_ylabel("cost")
        for panel in panels:
            panel.margins(x=0.01)
            for start, end in chart.alarms:
                # The edge keeps a short alarm in a long history visible.
                panel.axvspan(x(start), x(end), facecolor=(_ALARM, 0.14), edgecolor=(_ALARM, 0.5))
        if chart.is_timed and len(places) == 1 and not chart.alarms:  # or it would span years
            bottom.set_xlim(x(chart.places[0] - 60), x(chart.places[0] + 60))
        _mark_places(bottom, chart.is_timed, 9 if width == WIDE else 5)

    return _svg(draw, width, 3.4 if width == WIDE else 2.9)


def _mark_places(axes: Axes, is_timed: bool, ticks: int) -> None:
    axes.set_xlabel("time (UTC)" if is_timed else "rows replayed")
    if is_timed:
        locator = AutoDateLocator(UTC, minticks=2, maxticks=ticks)  # type: ignore[no-untyped-call]
        axes.xaxis.set_major_locator(locator)
        axes.xaxis.set_major_formatter(ConciseDateFormatter(locator, UTC))  # type: ignore[no-untyped-call]
    else:
        axes.xaxis.set_major_locator(MaxNLocator(ticks - 1, integer=True, steps=[1, 2, 5, 10]))
        axes.xaxis.set_major_formatter("{x:,.0f}")


def score_curves(curves: ScoreCurves) -> Iterator[tuple[str, str]]:
    """Each chart's title and SVG. Dots mark the monitor's threshold and the best one."""
    snapshot, goal = curves.snapshot, curves.goal
    marks = {_INK: curves.threshold, _SERIES[1]: curves.best_threshold}
    marked = {color: snapshot.at_threshold(threshold) for color, threshold in marks.items()}
    precision, recall, edges = snapshot.pr_curve()
    unit = (-0.02, 1.02)
    goal_name = "F1" if goal == "f1" else "cost"

    def roc(axes: Axes) -> None:
        axes.plot(*snapshot.roc_curve()[:2], color=_SERIES[0])
        axes.plot([0, 1], [0, 1], color=_MUTED, linestyle=":")
        axes.set(xlabel="false positive rate", ylabel="recall", xlim=unit, ylim=unit)
        for color, counts in marked.items():
            axes.plot(1 - counts.specificity, counts.recall, "o", color=color)

    def precision_recall(axes: Axes) -> None:
        axes.plot(recall, precision, color=_SERIES[0])
        axes.axhline(snapshot.at_threshold(0).precision, color=_MUTED, linestyle=":")
        axes.set(xlabel="recall", ylabel="precision", xlim=unit, ylim=unit)
        for color, counts in marked.items():
            axes.plot(counts.recall, counts.precision, "o", color=color)

    def by_threshold(axes: Axes) -> None:
        steps = np.union1d(edges, np.arange(101) / 100)
        axes.plot(steps, [getattr(snapshot.at_threshold(t), goal) for t in steps], color=_SERIES[0])
        axes.set(xlabel="threshold", ylabel=goal_name)
        for color, counts in marked.items():
            axes.plot(marks[color], getattr(counts, goal), "o", color=color)

    def drawn(plot: Callable[[Axes], None]) -> str:
        return _svg(lambda figure: plot(figure.subplots()), 3.5, 2.9)

    yield "ROC curve", drawn(roc)
    yield "Precision-recall curve", drawn(precision_recall)
    yield f"{goal_name.capitalize()} against threshold", drawn(by_threshold)


def _svg(draw: Callable[[Figure], None], width: float, height: float) -> str:
    output = io.StringIO()
    with matplotlib.rc_context():
        matplotlib.rcdefaults()  # the user's own style may need LaTeX
        # With a fixed salt, the same log gives the same file.
        matplotlib.rcParams.update(_STYLE | {"svg.hashsalt": "streameval"})
        figure = Figure(figsize=(width, height), layout="constrained")
        draw(figure)
        figure.savefig(output, format="svg", transparent=True)
    svg = output.getvalue()
    for name, color in _COLORS.items():
        svg = svg.replace(color, f"var(--{name})")
    # Inside HTML, an SVG needs no prologue, metadata or namespaces.
    return re.sub(
        r'(?s)<metadata>.*?</metadata>| xmlns[:\w]*="[^"]*"', "", svg[svg.index("<svg") :]
    )
