"""Cases for `promtool test rules`, written as what each replica exports minute by minute."""

import json
import os
import subprocess
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import yaml

from streameval.errors import Reason
from streameval.prometheus import names
from streameval.prometheus.promql import equal, select
from streameval.prometheus.rules import alert_rules
from tests.support import require_program

MINUTES = 100
OUTCOMES = ("tp", "fp", "fn", "tn")
RESULTS = ("matched", "duplicate", "expired", "evicted")


def steps(first, *changes):
    """A value that changes: `steps(0, (10, 1))` is 0 until minute 10 and 1 from then on."""
    return lambda minute: [first, *(value for start, value in changes if start <= minute)][-1]


def rising(per_minute, *, start=0, stop=MINUTES):
    return lambda minute: per_minute * max(0, min(minute, stop) - start)


class Replica:
    """A healthy monitor's series, until `export` replaces some. It misses the scrapes in `gaps`."""

    def __init__(self, instance="a", *, gaps=(), stays_a_target=False, **labels):
        self.labels = {"job": "api", "instance": instance, "model": "fraud", **labels}
        self.gaps = gaps
        self.stays_a_target = stays_a_target
        self.series = {}
        self.window(tp=900, fp=50, fn=100, tn=9000)
        self.window(tp=9000, fp=500, fn=1000, tn=90_000, window="all")
        self.export(names.STORE_UP, 1).export(names.BUFFERED_EVENTS, 0)
        self.export(names.PREDICTIONS, rising(100), predicted="0").export(names.ABSTENTIONS, 0)
        self.export(names.OUTCOMES, rising(100), class_="1", outcome="tn")
        self.export(names.LAST_LABEL, rising(60)).export(names.PENDING_LABELS, 0)
        for result in RESULTS:
            self.export(names.LABEL_RESULTS, 0, result=result)
            self.export(names.PREDICTION_RESULTS, 0, result=result)
        for reason in Reason:
            self.export(names.ERRORS, 0, reason=reason.value)

    def export(self, metric, value, *, in_slice=None, **labels):
        """`value` is a number or a function of the minute. None is not exported."""
        labels = self.labels | {label.rstrip("_"): text for label, text in labels.items()}
        matchers = (equal(*pair) for pair in sorted((labels | (in_slice or {})).items()))
        self.series[select(metric.slice_name if in_slice else metric.name, *matchers).text] = value
        return self

    def window(self, *, window="15m", class_="1", in_slice=None, **counts):
        for outcome in OUTCOMES:
            labels = {"window": window, "class_": class_, "outcome": outcome}
            self.export(names.WINDOW_OUTCOMES, counts.get(outcome, 0), in_slice=in_slice, **labels)
        return self

    def without_window(self, window="15m", **options):
        return self.window(window=window, **dict.fromkeys(OUTCOMES), **options)

    def alarm(self, is_open, openings, *, figure="recall", class_="1", in_slice=None):
        metrics, where = names.ALARMS[figure], {"class_": class_, "in_slice": in_slice}
        self.export(metrics.is_open, is_open, **where).export(metrics.openings, openings, **where)
        return self.export(metrics.reference, 0.9, **where)

    def feedback(self, effective_positives=1000):
        self.export(names.WINDOW_PREDICTIONS, 10_000, window="15m", predicted="0")
        return self.export(names.EFFECTIVE_POSITIVES, effective_positives, window="15m", class_="1")

    def labels_stop(self, minute):
        self.export(names.OUTCOMES, rising(100, stop=minute), class_="1", outcome="tn")
        return self.export(names.LAST_LABEL, rising(60, stop=minute))

    def samples(self):
        """Each series, value and time in seconds, for a real Prometheus."""
        for series in self.input_series():
            for minute, value in enumerate(series["values"].split()):
                if value != "stale":
                    yield series["series"].replace(", ", ","), value, minute * 60

    def input_series(self):
        if self.stays_a_target:
            target = (equal(label, self.labels[label]) for label in ("job", "instance"))
            up = (str(int(minute not in self.gaps)) for minute in range(MINUTES + 1))
            yield {"series": select("up", *target).text, "values": " ".join(up)}
        for series, value in self.series.items():
            values = [value(minute) if callable(value) else value for minute in range(MINUTES + 1)]
            words = (
                "stale" if value is None or minute in self.gaps else str(value)
                for minute, value in enumerate(values)
            )
            yield {"series": series, "values": " ".join(words)}


def firing(**minutes_by_alert):
    """Each of these alerts fires in just those minutes, and no other alert ever does."""
    cases = []
    for minute in range(MINUTES + 1):
        alerts = [alert for alert, minutes in minutes_by_alert.items() if minute in minutes]
        expected = [
            {"labels": f'{{alertname="Streameval{alert}"}}', "value": 1} for alert in alerts
        ]
        query = 'group by (alertname) (ALERTS{alertstate="firing"})'
        cases.append({"expr": query, "eval_time": f"{minute}m", "exp_samples": expected})
    return {"promql_expr_test": cases}


def since(minute):
    return range(minute, MINUTES + 1)


QUIET = firing()


def recorded(query, value, *, at=10):
    """The query has one series with this value, or none if it is None."""
    expected = [] if value is None else [{"labels": "{}", "value": round(value * 1e6)}]
    rounded = f"sum(round({query} * 1e6)) and count({query}) == 1" if expected else query
    return {"promql_expr_test": [{"expr": rounded, "eval_time": f"{at}m", "exp_samples": expected}]}


def notice(alert, *, at, labels, **annotations):
    """At that minute the alert fires once, with just these labels and this text."""
    labels = {"job": "api", "model": "fraud", "severity": "warning", **labels}
    expected = {
        "exp_labels": {label: text for label, text in labels.items() if text is not None},
        "exp_annotations": {"runbook": f"docs/runbook.md#streameval{alert.lower()}", **annotations},
    }
    case = {"alertname": f"Streameval{alert}", "eval_time": f"{at}m", "exp_alerts": [expected]}
    return {"alert_rule_test": [case]}


def check(replicas, *expectations, every_group=False, **settings):
    """Have promtool run the rules for these settings, scraping and evaluating once a minute.

    It takes the groups in an order of its own choosing, as Prometheus does.
    """
    test = {
        "interval": "1m",
        "input_series": [series for replica in replicas for series in replica.input_series()],
    }
    for expectation in expectations:
        for kind, cases in expectation.items():
            test.setdefault(kind, []).extend(cases)
    groups, case = _groups(json.dumps(settings)), str(test)
    rules = {"groups": [each for each in groups if every_group or _has_a_part(each, case)]}
    with TemporaryDirectory() as directory:
        Path(directory, "rules.yml").write_text(yaml.dump(rules, Dumper=yaml.CSafeDumper))
        document = {"rule_files": ["rules.yml"], "evaluation_interval": "1m", "tests": [test]}
        Path(directory, "test.yml").write_text(yaml.dump(document, Dumper=yaml.CSafeDumper))
        promtool("test", "rules", Path(directory, "test.yml"))


@cache
def _groups(settings):
    return yaml.load(alert_rules(**json.loads(settings)), yaml.CSafeLoader)["groups"]


def _has_a_part(group, case):
    """Whether the case reads what the group records, or has what it takes to raise its alerts.

    Groups stand alone, so leaving out the others only saves time.
    """
    if any(rule["record"] in case for rule in group["rules"] if "record" in rule):
        return True
    for figure in names.ALARMS:
        if group["name"].endswith(f"{figure.replace('_', ' ')} alarm"):
            return f"{figure}_alarm" in case
    return any("alert" in rule for rule in group["rules"])


def promtool(*words, stdin=None):
    command = [require_program("promtool"), *map(str, words)]
    quicker = os.environ | {"GOGC": "800"}  # Go collects garbage less often
    result = subprocess.run(command, input=stdin, capture_output=True, text=True, env=quicker)
    output = result.stdout + result.stderr
    assert result.returncode == 0, output
    return output
