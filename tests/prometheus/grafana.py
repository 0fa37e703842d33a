"""What Grafana does with the dashboard, for a real Prometheus that holds a made-up history."""

import json
import re
from collections import defaultdict
from contextlib import contextmanager

from streameval.prometheus.dashboard import grafana_dashboard
from tests.prometheus import servers
from tests.prometheus.promtool import promtool

DASHBOARD = json.loads(grafana_dashboard())
PANELS = {panel["title"]: panel for panel in DASHBOARD["panels"] if panel["type"] != "row"}


@contextmanager
def backfilled(directory, samples):
    """A Prometheus with these samples, each a series, a value and a time."""
    history = defaultdict(list)
    for series, value, time in samples:
        history[series].append(f"{series} {value} {time}\n")
    text = "".join(line for lines in history.values() for line in lines)
    (directory / "history").write_text(f"{text}# EOF\n")
    promtool("tsdb", "create-blocks-from", "openmetrics", directory / "history", directory / "data")
    with servers.prometheus(directory, {}) as server:
        yield server


def interpolate(query, model, *, window="1h", span="5m"):
    values = {"$job": "api", "${model:raw}": model, "$window": window, "$__rate_interval": span}
    return re.sub("|".join(map(re.escape, values)), lambda match: values[match[0]], query)


def replies(prometheus, title, model, time, **variables):
    """Each of a panel's queries, with the series that answer it."""
    return [
        (target, prometheus.query(interpolate(target["expr"], model, **variables), time=time))
        for target in PANELS[title]["targets"]
    ]


def values_shown(prometheus, title, model, time, **variables):
    """A panel's values at that time: by legend, or for a table by column and labels."""
    values = {}
    for target, reply in replies(prometheus, title, model, time, **variables):
        legend = re.sub(r"\{\{(\w+)}}", r"{\1}", target["legendFormat"])
        for labels, value in reply:
            name = legend.format_map(defaultdict(str, labels))
            if target.get("format") == "table":
                name = " ".join([name, *(f"{k}={v}" for k, v in sorted(labels.items()))]).strip()
            assert name not in values
            values[name] = value
    return values
