import re
from datetime import timedelta

import pytest
import yaml

from streameval.cli import main
from streameval.prometheus.rules import alert_rules
from streameval.prometheus.rules.group import LAST_SEEN
from tests.prometheus.promtool import Replica, check, notice, promtool
from tests.support import ROOT

AWKWARD = ['a"b\\', "{{ $value }} }}{{{", "it's: #1 `x` %s $1 .*", "line\n  break\t\u2028é😀\x7f"]


def groups(**settings):
    return [group["rules"] for group in yaml.safe_load(alert_rules(**settings))["groups"]]


def alerts(**settings):
    return {
        rule["alert"]: rule for group in groups(**settings) for rule in group if "alert" in rule
    }


def test_no_group_is_too_long_for_mimir_or_azure():
    assert max(map(len, groups(min_recall=0.8, window="15m"))) <= 20


def test_a_rule_reads_only_what_its_own_group_has_recorded():
    for group in groups(min_recall=0.8, window="15m"):
        known = {LAST_SEEN}
        for rule in group:
            known.add(rule.get("record"))
            assert set(re.findall(r"\w+:streameval_\w+:\w+", str(rule))) <= known, rule


def test_the_operators_resource_holds_the_same_rules(capsys):
    assert main(["rules", "--format", "prometheusrule"]) == 0
    assert yaml.safe_load(capsys.readouterr().out) == {
        "apiVersion": "monitoring.coreos.com/v1",
        "kind": "PrometheusRule",
        "metadata": {"name": "streameval"},
        "spec": yaml.safe_load(alert_rules()),
    }


def test_each_model_has_its_own_resource_with_a_name_that_kubernetes_takes():
    models = ["Fraud v2", "fraud-v2", "é", "x" * 300]
    files = (alert_rules(model=model, format="prometheusrule") for model in models)
    found = {re.search(r"metadata:\n  name: (.*)", text)[1] for text in files}
    assert len(found) == len(models)
    assert all(re.fullmatch(r"[a-z][a-z0-9-]{,61}[a-z0-9]", name) for name in found)


def test_promtool_accepts_the_rules(tmp_path):
    (tmp_path / "rules.yml").write_text(alert_rules(min_recall=0.8, window="15m"))
    assert "SUCCESS" in promtool("check", "rules", "--lint-fatal", tmp_path / "rules.yml")


@pytest.mark.parametrize("text", AWKWARD)
def test_any_text_stays_text(text):
    replica = Replica(model=text, job=text).without_window().without_window("all")
    replica.window(tp=30, fn=70, window=text, class_=text)
    labels = dict.fromkeys(["model", "job", "window", "class", "team"], text)
    page = notice(
        "RecallLow",
        at=5,
        labels={**labels, "severity": "critical"},
        summary=f"Recall of {text} is under 80%",
        description=f"Recall of class {text} in window {text} fell under 80% with 99% "
        "confidence, and was last 30%. Actual positives in the window: 100.",
        runbook_url=f"{text}#streamevalrecalllow",
    )
    settings = dict.fromkeys(["model", "job", "window", "runbook_url"], text)
    check([replica], page, min_recall=0.8, labels={"team": text}, **settings)


def test_every_alert_has_its_section_of_the_runbook_and_its_line_in_the_manual():
    rules = alerts(min_recall=0.8, window="15m")
    sections = re.findall(r"^## (\w+)$", (ROOT / "docs/runbook.md").read_text(), re.MULTILINE)
    assert sections == list(rules)
    for name, rule in rules.items():
        assert rule["annotations"]["runbook"] == f"docs/runbook.md#{name.lower()}"
        assert f"`{name}`" in (ROOT / "docs/alerts.md").read_text()


def test_there_is_no_floor_unless_one_is_given():
    assert alerts(min_recall=0.8).keys() - alerts().keys() == {"StreamevalRecallLow"}


@pytest.mark.parametrize(
    ("wait", "written"), [("1h30m", "90m"), (timedelta(days=2), "2d"), ("0s", None)]
)
def test_durations_are_written_as_prometheus_reads_them(wait, written):
    assert alerts(wait=wait)["StreamevalStoreDown"].get("for") == written


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [
        ({"min_recall": 80}, "min_recall must be above 0 and below 1, not 80"),
        ({"min_recall": float("nan")}, "min_recall must be"),
        ({"confidence": "high"}, "confidence must be"),
        ({"model": ""}, "model must be a string that is not empty"),
        ({"model": "\udcff"}, "model must be valid Unicode"),
        ({"window": "15m"}, "needs min_recall"),
        ({"format": "json"}, "format must be 'prometheus' or 'prometheusrule'"),
        ({"wait": "5"}, "wait must be"),
        ({"period": "1.5s"}, "period must be a whole number of seconds"),
        ({"forget_after": "1m"}, "longer than max_gap"),
        ({"group_by": "env"}, "must be a list of label names"),
        ({"group_by": ["a b"]}, "'a b' is not a Prometheus label name"),
        ({"replica_labels": ["model"]}, "'model' already has a meaning"),
        ({"group_by": ["env"], "labels": {"env": "live"}}, "'env' is in group_by"),
    ],
)
def test_a_bad_setting_is_refused_by_name(settings, complaint):
    with pytest.raises(ValueError, match=complaint):
        alert_rules(**settings)


def test_a_count_window_may_be_named_as_a_monitor_takes_it():
    files = {alert_rules(min_recall=0.8, window=each) for each in (500, "500", "last_500")}
    assert len(files) == 1
    assert 'window="last_500"' in files.pop()


def test_the_command_prints_what_the_function_returns(capsys):
    words = "--model fraud --min-recall 0.8 --group-by env --replica-label rack --label team=a=b"
    assert main(["rules", *words.split()]) == 0
    assert capsys.readouterr().out == alert_rules(
        model="fraud",
        min_recall=0.8,
        group_by=["env"],
        replica_labels=["rack"],
        labels={"team": "a=b"},
    )


@pytest.mark.parametrize(
    ("words", "complaint"),
    [("--min-recall 80", "--min-recall must be"), ("--label team", "--label takes NAME=VALUE")],
)
def test_the_command_explains_a_bad_flag_and_prints_no_rules(words, complaint, capsys):
    assert main(["rules", *words.split()]) == 2
    printed = capsys.readouterr()
    assert complaint in printed.err
    assert printed.out == ""


def test_the_manual_lists_every_flag(capsys):
    manual = (ROOT / "docs/alerts.md").read_text()
    for command in ("rules", "dashboard"):
        with pytest.raises(SystemExit):
            main([command, "--help"])
        flags = set(re.findall(r"^  (--[\w-]+)", capsys.readouterr().out, re.MULTILINE))
        assert set() < flags <= set(re.findall(r"`(--[\w-]+)", manual))


def test_each_group_has_an_interval_of_its_own():
    assert {group["interval"] for group in yaml.safe_load(alert_rules())["groups"]} == {"15s"}
    with pytest.raises(ValueError, match="at most 2m"):
        alert_rules(interval="5m")
