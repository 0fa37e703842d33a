import io
import os
import pty
import subprocess
import sys

import numpy as np
import pytest
from sklearn import metrics

import streameval as se
from streameval.cli import main
from tests.replay.logs import CLEAN, counts, csv, pairs, with_outage

LOG = with_outage()


def test_the_figures_are_those_of_scikit_learn(replay):
    result = replay.json(csv(LOG), "--cost", "fp=1,fn=5", "--window", "700")
    truth, predicted = LOG.y_true, LOG.y_pred
    tn, fp, fn, tp = metrics.confusion_matrix(truth, predicted).ravel()
    assert (result["n"], counts(result)) == (6_000, (tp, fp, fn, tn))
    for name in ("accuracy", "precision", "recall", "f1"):
        assert result[name] == pytest.approx(getattr(metrics, f"{name}_score")(truth, predicted))
    assert result["cost"] == pytest.approx((fp + 5 * fn) / 6_000)
    assert result["roc_auc"] == pytest.approx(metrics.roc_auc_score(truth, LOG.score), abs=1e-3)
    last = metrics.recall_score(truth[-700:], predicted[-700:])
    assert result["window"]["recall"] == pytest.approx(last)


@pytest.mark.parametrize("decimals", [1, 4])
def test_auc_and_average_precision_are_exact(replay, monkeypatch, decimals):
    monkeypatch.setattr("streameval.replay.ranking._SCORES_AT_A_TIME", 100)
    log = LOG.assign(score=LOG.score.round(decimals), y_true=LOG.y_true.mask(LOG.id % 7 == 0))
    result = replay.json(csv(log))
    truth, score = log.dropna().y_true, log.dropna().score
    assert result["roc_auc"] == pytest.approx(metrics.roc_auc_score(truth, score), abs=1e-12)
    expected = metrics.average_precision_score(truth, score)
    assert result["average_precision"] == pytest.approx(expected, abs=1e-12)


def test_scores_that_contradict_the_predictions_are_pointed_out(replay):
    text = replay.text("y_true,y_pred,score\n1,1,.8\n1,1,.7\n0,0,.9\n0,0,.95\n")
    assert "The scores contradict the predictions" in text


def test_amounts_weigh_the_figures_and_the_costs(replay):
    log = LOG.assign(sum=LOG.id % 97 * 1.25)
    flags = ("--amount", "sum", "--cost", "fp=5, fn=15 + amount, tp=1e-1-0.5*amount")
    result = replay.json(csv(log), *flags)
    recall = metrics.recall_score(log.y_true, log.y_pred, sample_weight=log["sum"])
    assert result["by_amount"]["recall"] == pytest.approx(recall)
    if_positive = np.where(log.y_pred, 0.1 - log["sum"] / 2, 15 + log["sum"])
    assert result["cost"] == pytest.approx(np.where(log.y_true, if_positive, 5 * log.y_pred).mean())
    assert "By amount" in replay.text(csv(log), *flags)
    assert "needs --amount" in replay.refusal(csv(log), *flags[2:])


@pytest.mark.parametrize(
    "cell", ["1234.5", "1234,5", "$1,234.50", "1.234,50 €", "1 234,50", "1'234.50", "1.2345e3"]
)
def test_the_usual_spellings_of_an_amount_are_read(replay, cell):
    log = f'y_true,y_pred,sum\n1,1,"{cell}"\n1,1,n/a\n'
    assert replay.json(log, "--amount", "sum")["by_amount"]["tp"] == 1234.5


@pytest.mark.parametrize("cell", ["1,234", "-5", "(5.00)", "inf", "1e13", "a lot"])
def test_what_is_no_certain_amount_is_a_bad_row(replay, cell):
    message = replay.refusal(f'y_true,y_pred,sum\n1,1,"{cell}"\n', "--amount", "sum")
    assert f"row 2: '{cell}' in column 'sum' is not an amount" in message


def test_the_best_threshold_is_the_cheapest(replay):
    def cost(threshold):
        return np.where(LOG.y_true, 5 * (LOG.score < threshold), LOG.score >= threshold).mean()

    best = replay.json(csv(LOG), "--cost", "fp=1,fn=5")["best_threshold"]
    assert best["cost"] == pytest.approx(cost(best["threshold"]))
    assert best["cost"] <= min(map(cost, np.arange(101) / 100)) + 1e-12


def test_alarms_fall_on_the_rows_where_a_live_monitor_raises_them(replay):
    log = LOG.assign(y_true=LOG.y_true.mask(LOG.id % 7 == 0))
    log = log.assign(
        y_pred=log.y_pred.mask(log.id % 11 == 0), score=log.score.mask(log.id % 22 == 0)
    )
    monitor = se.Monitor("live", alarm=se.RecallDrop(0.88), registry=None)
    rows, is_open = [], False
    for row, event in enumerate(log.itertuples(), start=2):
        monitor.update(event.y_true, event.y_pred, score=event.score)
        if monitor.snapshot().alarm_open != is_open:
            rows.append(row)
            is_open = not is_open

    (alarm,) = replay.json(csv(log), "--reference", "0.88")["alarms"]
    assert [alarm["opened"]["row"], alarm["closed"]["row"]] == rows
    assert 3_000 < rows[0] < 3_100
    opened = np.datetime64(int(log.time[rows[0] - 2]), "s")
    assert alarm["opened"]["time"] == f"{opened}+00:00"


def test_the_worst_slice_comes_first_and_a_tiny_one_does_not(replay):
    log = LOG.copy()
    log.loc[log.query("y_true > y_pred").index[0], "region"] = None
    log.loc[log.query("y_true > y_pred").index[-1], "region"] = "east"
    slices = replay.json(csv(log), "--by", "region")["slices"]
    assert slices[0]["slice"] == {"region": "south"}
    assert slices[0]["n"] == 600
    assert {each["slice"]["region"] for each in slices} == {"south", "north", "east", "__missing__"}


def test_any_column_name_can_slice(replay):
    log = "y_true,y_pred,model,Größe (m)\n1,0,a,1\n1,1,a,2\n"
    worst = replay.json(log, "--by", "model", "--by", "Größe (m)")["slices"][0]
    assert (worst["slice"], worst["fn"]) == ({"model": "a", "Größe (m)": "1"}, 1)


@pytest.mark.parametrize("twin", ["OSLO", "Oslo.", "\uff2fslo"])
def test_slices_that_look_alike_are_kept_apart_and_pointed_out(replay, twin):
    result = replay.json(f"y_true,y_pred,city\n1,1,Oslo\n1,1,{twin}\n", "--by", "city")
    assert len(result["slices"]) == 2
    assert f"has 'Oslo' and '{twin}'" in result["notes"][0]


def test_outcomes_without_a_score_are_pointed_out(replay):
    result = replay.json(CLEAN.replace("0.9", "n/a"))
    assert (result["n"], result["best_threshold"]["n"]) == (10, 9)
    assert "the 9 outcomes that have a score" in result["notes"][0]


def test_slices_past_the_limit_are_pooled(replay):
    result = replay.json(csv(LOG[:1_200]), "--by", "id")
    sizes = {each["slice"]["id"]: each["n"] for each in result["slices"]}
    assert (len(sizes), sizes["__other__"]) == (1_001, 200)
    assert "past the first 1,000" in result["notes"][0]


def test_undefined_figures_are_null(replay):
    result = replay.json(pairs("0,0"))
    assert [result[name] for name in ("precision", "recall", "f1", "cost")] == [None] * 4


def test_the_text_has_every_part(replay):
    text = " ".join(replay.text(CLEAN, "--by", "region", "--cost", "fn=5,fp=1").split())
    assert "10 rows: 10 outcomes, 0 unlabelled, 0 abstained, 0 duplicated, 0 bad" in text
    assert "predicted 0 predicted 1 truth 0 3 1 truth 1 2 4" in text
    assert "recall 0.6667 0.3000 to 0.9032 0.6667 0.5000 random" in text
    assert "The recall alarm never opened." in text
    assert "Oslo 0.000 2" in text
    assert "best 0.35 0.1000" in text


def test_text_from_the_data_cannot_command_the_terminal(replay):
    text = replay.text("y_true,y_pred,city\n1,1,\x1b[2JOslo\n", "--by", "city")
    assert r"\x1b[2JOslo" in text


def test_a_terminal_without_unicode_gets_escapes(replay, monkeypatch):
    output = io.TextIOWrapper(io.BytesIO(), "ascii")
    monkeypatch.setattr(sys, "stdout", output)
    assert main(["replay", replay.save("log.csv", CLEAN), "--by", "region"]) == 0
    assert rb"Z\xfcrich" in output.buffer.getvalue()


def test_a_terminal_gets_a_progress_bar(replay):
    ours, theirs = pty.openpty()
    command = [sys.executable, "-m", "streameval", "replay", replay.save("log.csv", CLEAN)]
    environment = os.environ | {"TERM": "xterm"}
    output = subprocess.check_output(command, stderr=theirs, env=environment)
    os.set_blocking(ours, False)
    assert b"Reading" in os.read(ours, 4_096)
    assert b"Reading" not in output
    os.close(ours)
    os.close(theirs)


@pytest.mark.parametrize(
    ("floors", "status", "message"),
    [
        ("precision=0.8", 0, ""),
        ("precision=0.8,recall=0.8", 1, "recall is 0.666666667, under 0.8"),
    ],
)
def test_fail_under_sets_the_exit_status(replay, floors, status, message):
    actual, output, errors = replay.on(CLEAN, "--fail-under", floors)
    assert actual == status
    assert message in errors
    assert "Confusion matrix" in output


def test_an_undefined_figure_does_not_pass_a_floor(replay):
    status, _, errors = replay.on(pairs("0,0"), "--fail-under", "recall=0")
    assert status == 1
    assert "recall is undefined" in errors


def test_an_alarm_fails_the_run_only_when_asked_to(replay):
    assert replay.on(csv(LOG))[0] == 0
    assert replay.on(csv(LOG), "--fail-on-alarm")[0] == 1


@pytest.mark.parametrize(
    ("flag", "value"),
    [
        ("--window", "0"),
        ("--window", "soon"),
        ("--window", "9" * 30),
        ("--cost", "fp"),
        ("--cost", "fp=nan"),
        ("--cost", "fn=2amount"),
        ("--cost", "fn=amount*amount"),
        ("--label-timeout", "soon"),
        ("--reference", "87"),
        ("--reference", "1"),
        ("--fail-under", "speed=1"),
        ("--time-format", "iso"),
        ("--encoding", "hex"),
        ("--classes", "1,true"),
    ],
)
def test_a_bad_setting_is_named(replay, flag, value):
    assert flag.lstrip("-") in replay.refusal(CLEAN, flag, value).splitlines()[-1]


def test_a_missing_extra_gets_the_install_command():
    script = (
        "import sys; sys.modules['pyarrow'] = None;"
        "from streameval.cli import main; sys.exit(main(['replay', 'log.csv']))"
    )
    finished = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert finished.returncode == 2
    assert 'pip install ".[replay]"' in finished.stderr
