import json
import re
from itertools import combinations

import pytest

from streameval.cli import main
from streameval.prometheus.dashboard import grafana_dashboard

DASHBOARD = json.loads(grafana_dashboard())


def variables(dashboard):
    return {variable["name"]: variable for variable in dashboard["templating"]["list"]}


def targets(dashboard):
    return [target for panel in dashboard["panels"] for target in panel.get("targets", [])]


def test_every_panel_has_a_description_a_unit_and_the_chosen_data_source():
    for panel in DASHBOARD["panels"]:
        if panel["type"] != "row":
            assert panel["description"]
            assert panel["fieldConfig"]["defaults"]["unit"]
            assert panel["datasource"]["uid"] == "${datasource}"


def test_no_two_panels_share_an_id_or_a_place():
    def cells(x, y, w, h):
        return {(column, row) for column in range(x, x + w) for row in range(y, y + h)}

    for one, other in combinations(DASHBOARD["panels"], 2):
        assert one["id"] != other["id"]
        assert not cells(**one["gridPos"]) & cells(**other["gridPos"])


def test_the_queries_use_the_variables_and_no_others():
    used = {
        name
        for target in targets(DASHBOARD)
        for name in re.findall(r"\$\{?(\D\w+)", target["expr"])
    }
    assert list(variables(DASHBOARD)) == ["datasource", "job", "model", "window"]
    assert used == {"job", "model", "window", "__rate_interval"}


def test_jobs_are_pooled_only_if_the_viewer_picks_several():
    job = variables(DASHBOARD)["job"]
    assert (job["multi"], job["includeAll"], job.get("current")) == (True, False, None)


def test_a_given_model_decides_which_jobs_are_offered():
    chosen = variables(json.loads(grafana_dashboard(model="fraud")))
    assert list(chosen) == ["datasource", "model", "job", "window"]
    assert "${model:raw}" in chosen["job"]["query"]


def test_it_opens_on_a_rolling_window():
    """Grafana's order 4 is by the first number in each value, falling, and `all` has none."""
    assert variables(DASHBOARD)["window"]["sort"] == 4


def test_a_rate_spans_four_scrapes_a_minute_apart():
    steps = {t.get("interval") for t in targets(DASHBOARD) if "$__rate_interval" in t["expr"]}
    assert steps == {"1m"}


def test_group_by_adds_a_variable_that_every_query_obeys():
    dashboard = json.loads(grafana_dashboard(group_by=["env"]))
    assert list(variables(dashboard)) == ["datasource", "job", "env", "model", "window"]
    assert all('env="$env"' in target["expr"] for target in targets(dashboard))


def test_any_text_stays_text():
    text = 'a"b\\ {{x}} $model\n'
    dashboard = json.loads(grafana_dashboard(title=text, model=text, window=text))
    assert dashboard["title"] == text
    assert variables(dashboard)["model"]["current"]["value"] == text
    assert variables(dashboard)["window"]["current"]["value"] == text
    assert dashboard["panels"] == DASHBOARD["panels"]


def test_another_title_is_another_dashboard():
    uid = json.loads(grafana_dashboard(title="Fraud " * 20))["uid"]
    assert uid != DASHBOARD["uid"]
    assert re.fullmatch(r"[\w-]{1,40}", uid)


def test_the_command_prints_what_the_function_returns(capsys):
    words = "--title Fraud --model fraud --window 15m --group-by env --replica-label rack"
    assert main(["dashboard", *words.split()]) == 0
    assert capsys.readouterr().out == grafana_dashboard(
        title="Fraud", model="fraud", window="15m", group_by=["env"], replica_labels=["rack"]
    )


@pytest.mark.parametrize(
    ("flag", "value", "complaint"),
    [
        ("--title", "", "title must be"),
        ("--group-by", "a-b", "not a Prometheus label name"),
        ("--group-by", "datasource", "already the name of a variable"),
    ],
)
def test_the_command_explains_a_bad_flag(flag, value, complaint, capsys):
    assert main(["dashboard", flag, value]) == 2
    assert complaint in capsys.readouterr().err


def test_no_query_comes_near_the_16_kb_that_victoria_metrics_takes():
    assert max(len(target["expr"].encode()) for target in targets(DASHBOARD)) < 12_000
