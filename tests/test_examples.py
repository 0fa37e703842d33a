import re
import subprocess
import sys

import pytest

from tests.support import ROOT, complaints


def printed_by(name):
    script = ROOT / "examples" / f"{name}.py"
    done = subprocess.run([sys.executable, script], capture_output=True, text=True, check=False)
    assert (done.returncode, complaints(done.stderr)) == (0, [])
    return done.stdout


def numbers_after(start, output):
    """The numbers on the first line that starts so."""
    rest = re.search(rf"^ *{re.escape(start)}(.*)", output, re.MULTILINE)[1]
    return [float(number) for number in re.findall(r"\d+(?:\.\d+)?", rest.replace(",", ""))]


def test_the_projected_recall_is_true_where_the_counted_one_is_not():
    script = [sys.executable, ROOT / "examples/true_recall.py"]
    done = subprocess.run(script, capture_output=True, text=True, check=True)
    truth, counted = numbers_after("15", done.stdout)
    assert counted > truth + 0.1
    truth, counted, projected, low, high = numbers_after("120", done.stdout)
    assert low <= truth <= high  # which reaches up to what faster reports would mean
    assert counted > truth + 0.1
    assert projected == pytest.approx(truth, abs=0.05)
    assert "Labels favour some predictions" in done.stderr


def test_the_wrapped_pipeline_exports_the_recall_of_its_matrix():
    output = printed_by("sklearn_pipeline")
    assert "200 predictions, no labels: recall is nan" in output
    assert "window all: 200 outcomes" in output
    missed, found = numbers_after("truth malignant", output)
    series = 'streameval_recall{class="malignant",model="biopsy",window="all"}'
    assert numbers_after(series, output) == [found / (found + missed)]
    assert found > 10 * missed


def test_rivers_evaluation_feeds_the_monitor_and_the_model_improves():
    output = printed_by("river_model")
    assert numbers_after("[250] recall:", output) < numbers_after("[1,250] recall:", output)
    assert "window all: 1,250 outcomes" in output


def test_each_classic_scenario_gives_its_figures_and_its_lesson():
    expected = {
        "Cats and dogs": ["accuracy 0.82,", "recall 0.94,", "scores 0.50"],
        "Spam": ["accuracy 0.99701", "recall 0.91150", "accuracy 0.97275"],
        "Fraud, never flagged": ["precision nan, recall 0, f1 0", "baseline, 0.99"],
        "Advertising": ["accuracy 0.599,", "f1 0.33055", "0.71378"],
        "Smoke detector": ["accuracy 0.9999997, precision 0, recall nan", "under 1.523e-07"],
        "Rare cancer, never flagged": ["accuracy 0.9999,", "costs 100 a case", "costs 49.995"],
    }
    paragraphs = printed_by("classic_scenarios").strip().split("\n\n")
    for paragraph, (title, facts) in zip(paragraphs, expected.items(), strict=True):
        assert paragraph.startswith(title)
        assert [fact for fact in facts if fact not in paragraph] == []


def test_the_cheapest_threshold_is_where_theory_puts_it():
    output = printed_by("threshold_by_cost")
    best, percent_saved, _ = numbers_after("The cheapest threshold is", output)
    assert best == pytest.approx(5 / (5 + 45), abs=0.011)
    assert percent_saved > 30
    lost = {each: numbers_after(f"{each:.2f}", output)[-1] for each in (0.02, best, 0.25, 0.5)}
    assert min(lost, key=lost.get) == best


def test_the_canary_is_caught_by_its_recall_and_not_by_its_accuracy():
    output = printed_by("canary")
    canary_n, canary_accuracy = numbers_after("canary", output)
    current_n, current_accuracy = numbers_after("current", output)
    assert (canary_n, current_n) == (5_000, 45_000)
    assert canary_accuracy == pytest.approx(current_accuracy, abs=0.005)
    assert "version=canary is worse on recall" in output
    assert output.endswith("roll it back.\nStill watching: current\n")


def test_the_calibrated_estimate_follows_the_inputs_and_is_blind_to_new_fraud():
    output = printed_by("estimate_before_labels")
    raw, usual_estimate, usual = numbers_after("as usual", output)
    assert abs(usual_estimate - usual) < 0.02 < 0.1 < abs(raw - usual)
    _, estimate, real = numbers_after("the inputs shift", output)
    assert estimate == pytest.approx(real, abs=0.03)
    assert real < usual - 0.2
    _, estimate, real = numbers_after("a new kind of fraud", output)
    assert estimate == pytest.approx(usual_estimate, abs=0.02)
    assert real < estimate - 0.1
