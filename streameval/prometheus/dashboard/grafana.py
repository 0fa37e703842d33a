"""The shapes of Grafana's JSON: panels, variables and the grid. Nothing here knows a metric."""

from collections.abc import Mapping, Sequence
from string import ascii_uppercase
from typing import Any

from streameval.prometheus.promql import Query

Json = dict[str, Any]
Series = Mapping[str, Query]  # by legend

RATE_SPAN = "$__rate_interval"  # covers the step between two points of a graph
SHARE = "percentunit"
DATE = "dateTimeAsIso"  # of milliseconds
ALPHABETICAL, LARGEST_FIRST = 1, 4  # orders of a variable's values
_GRID_WIDTH = 24
# Grafana takes a query's least step for the scrape interval, and spans a rate over four of those.
_MIN_STEP = "1m"
_AFTER_ALL_COLUMNS = 2**53  # those that are given no place have JavaScript's largest safe integer
_DATA_SOURCE = {"type": "prometheus", "uid": "${datasource}"}


class Grid:
    """A dashboard's panels, laid out from the top down."""

    def __init__(self) -> None:
        self.panels: list[Json] = []
        self._top = 0

    def section(self, title: str) -> None:
        self.row({"type": "row", "title": title, "collapsed": False, "panels": []}, height=1)

    def row(self, *panels: Json, height: int = 8) -> None:
        width = _GRID_WIDTH // len(panels)
        for column, panel in enumerate(panels):
            place = {"x": column * width, "y": self._top, "w": width, "h": height}
            self.panels.append({"id": len(self.panels) + 1, **panel, "gridPos": place})
        self._top += height


def stat(
    title: str,
    description: str,
    unit: str,
    series: Series,
    *,
    empty: str = "undefined",
    states: Mapping[int, tuple[str, str]] | None = None,
    named: bool = False,
) -> Json:
    """The present value. `states` gives a text and a colour for each value.

    Legends are shown if there are several values, or with `named`.
    """
    panel = _panel("stat", title, description, unit, empty, _targets(series, instant=True))
    panel["options"] = {
        "reduceOptions": {"calcs": ["last"], "values": False},
        "colorMode": "background" if states else "none",
        "graphMode": "none",
        "justifyMode": "auto",
        "textMode": "value_and_name" if named else "auto",
        "orientation": "auto",
        "wideLayout": True,
        "showPercentChange": False,
        "percentChangeColorMode": "standard",
    }
    texts = {str(n): {"text": text, "color": color} for n, (text, color) in (states or {}).items()}
    panel["fieldConfig"]["defaults"] |= {
        "color": {"mode": "fixed", "fixedColor": "transparent"},  # so no data is not green
        "mappings": [{"type": "value", "options": texts}] if texts else [],
    }
    return panel


def graph(
    title: str,
    description: str,
    unit: str,
    series: Series,
    *,
    dashed: Series | None = None,
    empty: str = "undefined",
) -> Json:
    """Lines over time. The `dashed` ones are bounds and baselines."""
    targets = _targets({**series, **(dashed or {})}, instant=False)
    panel = _panel("timeseries", title, description, unit, empty, targets)
    panel["options"] = {
        "legend": {"showLegend": True, "displayMode": "list", "placement": "bottom", "calcs": []},
        "tooltip": {"mode": "multi", "sort": "desc"},
    }
    panel["fieldConfig"]["defaults"] |= {
        "color": {"mode": "palette-classic"},
        "custom": {"lineWidth": 2, "spanNulls": False},  # undefined is a gap, not a line
    }
    style = {"custom.lineStyle": {"fill": "dash", "dash": [6, 6]}, "custom.lineWidth": 1}
    panel["fieldConfig"]["overrides"] = [
        _override("byFrameRefID", target["refId"], style) for target in targets[len(series) :]
    ]
    return panel


def matrix(
    title: str, description: str, cells: Query, *, rows: str, columns: str, last: str
) -> Json:
    """Counts in a grid by two labels, each in order of its values but for the `last` column."""
    panel = _table(title, description, {"": cells}, empty="no outcomes")
    grid = {"rowField": rows, "columnField": columns, "valueField": "Value", "emptyValue": "zero"}
    panel["transformations"] = [
        {"id": "sortBy", "options": {"sort": [{"field": columns}]}},
        {"id": "groupingToMatrix", "options": grid},
        {"id": "sortBy", "options": {"sort": [{"field": f"{rows}\\{columns}"}]}},
        {"id": "organize", "options": {"indexByName": {last: _AFTER_ALL_COLUMNS}}},
    ]
    return panel


def table(
    title: str, description: str, columns: Series, *, empty: str, shares: Sequence[str] = ()
) -> Json:
    """A row for each set of labels and a column for each query, in order of the first column."""
    panel = _table(title, description, columns, empty=empty)
    fields = [f"Value #{target['refId']}" for target in panel["targets"]]
    headings = dict(zip(fields if len(fields) > 1 else ["Value"], columns, strict=True))
    panel["transformations"] = [
        {"id": "merge", "options": {}},
        {"id": "organize", "options": {"excludeByName": {"Time": True}, "renameByName": headings}},
    ]
    panel["options"]["sortBy"] = [{"displayName": next(iter(columns)), "desc": False}]
    panel["fieldConfig"]["overrides"] = [
        _override("byName", heading, {"unit": SHARE}) for heading in shares
    ]
    return panel


def data_source_variable() -> Json:
    return {
        "type": "datasource",
        "name": "datasource",
        "label": "Data source",
        "query": "prometheus",
    }


def label_variable(
    label: str,
    series: Query,
    *,
    several: bool = False,
    selected: str | None = None,
    sort: int = ALPHABETICAL,
) -> Json:
    """A choice among the values that `label` has on these series. By default, the first."""
    variable: Json = {
        "type": "query",
        "name": label,
        "label": label.capitalize(),
        "datasource": _DATA_SOURCE,
        "query": f"label_values({series}, {label})",
        "refresh": 2,  # when the time range changes
        "sort": sort,
        "multi": several,
        "includeAll": False,
    }
    if selected is not None:
        variable["current"] = {"text": selected, "value": selected}
    return variable


def _table(title: str, description: str, columns: Series, *, empty: str) -> Json:
    targets = [{**target, "format": "table"} for target in _targets(columns, instant=True)]
    panel = _panel("table", title, description, "locale", empty, targets)
    panel["options"] = {"frameIndex": 0, "showHeader": True}
    return panel


def _panel(
    kind: str, title: str, description: str, unit: str, empty: str, targets: list[Json]
) -> Json:
    return {
        "type": kind,
        "title": title,
        "description": description,
        "datasource": _DATA_SOURCE,
        "targets": targets,
        "fieldConfig": {"defaults": {"unit": unit, "noValue": empty}, "overrides": []},
    }


def _targets(series: Series, *, instant: bool) -> list[Json]:
    return [
        {
            "refId": letter,
            "datasource": _DATA_SOURCE,
            "expr": query.text,
            "legendFormat": legend,
            "instant": instant,
            "range": not instant,
            **({"interval": _MIN_STEP} if RATE_SPAN in query.text else {}),
        }
        for letter, (legend, query) in zip(ascii_uppercase, series.items(), strict=False)
    ]


def _override(matcher: str, matched: str, properties: Json) -> Json:
    return {
        "matcher": {"id": matcher, "options": matched},
        "properties": [{"id": name, "value": value} for name, value in properties.items()],
    }
