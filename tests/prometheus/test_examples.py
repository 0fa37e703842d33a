import re
import shutil
import subprocess

import pytest
import yaml

from streameval.prometheus.rules import alert_rules
from tests.prometheus.promtool import promtool
from tests.support import ROOT, require_program

EXAMPLE = ROOT / "examples" / "monitoring"


def amtool(*words):
    command = [require_program("amtool"), *words]
    return subprocess.run(command, cwd=EXAMPLE, capture_output=True, text=True, check=True).stdout


def test_prometheus_accepts_the_example_with_its_rules(tmp_path):
    shutil.copy(EXAMPLE / "prometheus.yml", tmp_path)
    (tmp_path / "rules.yml").write_text(alert_rules(min_recall=0.8))
    assert "1 rule files found" in promtool("check", "config", tmp_path / "prometheus.yml")


def test_alertmanager_accepts_the_example():
    assert "SUCCESS" in amtool("check-config", "alertmanager.yml")


@pytest.mark.parametrize(("severity", "receiver"), [("critical", "pager"), ("warning", "ticket")])
def test_only_critical_alerts_page(severity, receiver):
    route = amtool(
        "config", "routes", "test", "--config.file=alertmanager.yml", f"severity={severity}"
    )
    assert route.strip() == receiver


def test_the_example_inhibits_alerts_that_exist():
    named = set(re.findall(r"Streameval\w+", (EXAMPLE / "alertmanager.yml").read_text()))
    assert set() < named <= set(re.findall(r"alert: (\w+)", alert_rules(min_recall=0.8)))


def test_grafana_is_told_the_scrape_interval_that_prometheus_uses():
    sources = (EXAMPLE / "grafana/provisioning/datasources/prometheus.yml").read_text()
    [source] = yaml.safe_load(sources)["datasources"]
    scraping = yaml.safe_load((EXAMPLE / "prometheus.yml").read_text())["global"]
    assert source["jsonData"]["timeInterval"] == scraping["scrape_interval"]


def test_grafana_is_given_the_folder_that_the_readme_writes_the_dashboard_to():
    providers = (EXAMPLE / "grafana/provisioning/dashboards/streameval.yml").read_text()
    [provider] = yaml.safe_load(providers)["providers"]
    variable = provider["options"]["path"].removeprefix("$")
    assert f'{variable}="$PWD/dashboards"' in (EXAMPLE / "README.md").read_text()
    assert all(line.startswith("/") for line in (EXAMPLE / ".gitignore").read_text().split())
