"""A release's examples run on this code."""

import re
import sys
from functools import cache
from urllib.request import Request, urlopen

import pytest

from tests.releases.history import CURRENT
from tests.support import QUICK_SPARK, free_port, http_get, require_program, running, wait_for

TESTED_APART = {"service.py", "spark_backfill.py"}
# A release runs as plain Python, so these scripts get a tenth of their events, on both sides.
FEWER_EVENTS = {
    "estimate_before_labels.py": ("SIZE = 50_000", "SIZE = 5_000"),
    "threshold_by_cost.py": ("size=200_000", "size=20_000"),
    "true_recall.py": ("135, 2_000", "135, 200"),
}


def numbers(output):
    return set(re.findall(r"\d[\d,.]*\d|\d", output))


def source_of(script):
    source = script.read_text("utf-8")
    if script.name in FEWER_EVENTS:
        assert FEWER_EVENTS[script.name][0] in source
        return source.replace(*FEWER_EVENTS[script.name])
    return source


@cache
def printed_now(source):
    """Releases share many of their scripts."""
    return CURRENT.run("-c", source)


@pytest.mark.slow
def test_each_script_prints_the_figures_that_it_did(release):
    scripts = [
        each for each in release.folder.glob("examples/*.py") if each.name not in TESTED_APART
    ]
    assert len(scripts) >= 6
    for script in scripts:
        source = source_of(script)
        # The intervals of 0.2.0 did not allow for a change in the speed of reports.
        before = numbers(re.sub(r"0\.\d\d to 0\.\d\d", "", release.run("-c", source)))
        assert before, script.name
        assert before - numbers(printed_now(source)) == set(), script.name


def test_the_service_counts_a_prediction_and_its_label(release, tmp_path):
    port = free_port()
    address = f"http://127.0.0.1:{port}"
    command = [sys.executable, "-m", "uvicorn", "service:app", "--port", port]
    options = CURRENT.options(STREAMEVAL_STORE=f"sqlite:///{tmp_path}/store.sqlite")
    with running([*command, "--app-dir", release.folder / "examples"], **options):
        wait_for(lambda: http_get(f"{address}/metrics"), timeout=120)
        for path, body in (
            ("predict", b'{"id": "a1", "amount": 950}'),
            ("feedback", b'{"id": "a1", "fraud": true}'),
        ):
            request = Request(f"{address}/{path}", body, {"Content-Type": "application/json"})
            urlopen(request, timeout=30).close()
        metrics = http_get(f"{address}/metrics")
    assert re.search(r'^streameval_outcomes_total\{.*outcome="tp".*\} 1\.0$', metrics, re.MULTILINE)


@pytest.mark.spark
def test_the_spark_backfill_counts_each_label_once(release):
    script = release.folder / "examples" / "spark_backfill.py"
    if script.read_bytes() == (CURRENT.folder / "examples" / script.name).read_bytes():
        pytest.skip("the example has not changed, and tests/spark/test_docs.py runs it")
    require_program("java")
    output = CURRENT.run(script, **QUICK_SPARK)
    assert "100,000 outcomes: a label that was sent twice counts once" in output
