"""The tables, drawn by running Prometheus's replies through Grafana's own transformations."""

import json
import os
import subprocess
from pathlib import Path

import pytest

from streameval.prometheus import names
from tests.prometheus.grafana import PANELS, backfilled, replies
from tests.prometheus.promtool import Replica
from tests.support import require_program

PACKAGE = "@grafana/data@11.6.1"
SPARSE = {("ox", "ox"): 4, ("ox", "ant"): 3, ("cat", "__other__"): 2, ("dog", "cat"): 1}


@pytest.fixture(scope="module")
def node_modules(request):
    directory = request.config.cache.mkdir(PACKAGE.replace("/", "-"))
    if not (directory / "installed").exists():
        flags = ["--no-package-lock", "--ignore-scripts", "--no-audit", f"--prefix={directory}"]
        command = [require_program("npm"), "install", *flags, PACKAGE]
        result = subprocess.run(command, capture_output=True, text=True)
        if result.returncode:
            (pytest.fail if os.environ.get("CI") else pytest.skip)(f"npm failed: {result.stderr}")
        (directory / "installed").touch()
    return directory / "node_modules"


@pytest.fixture(scope="module")
def drawn(node_modules, tmp_path_factory):
    binary = Replica().window(tp=4, fn=3, fp=2, tn=1)
    binary.window(tp=1, fn=3, in_slice={"region": "eu"}).alarm(1, 1, in_slice={"region": "eu"})
    binary.window(tp=3, in_slice={"region": "us"})
    many = Replica(model="species")
    for (truth, predicted), count in SPARSE.items():
        many.export(names.WINDOW_MATRIX, count, window="15m", truth=truth, predicted=predicted)

    def draw(title, model):
        answers = replies(prometheus, title, model, time=60, window="15m")
        frames = [frame(target, reply, alone=len(answers) == 1) for target, reply in answers]
        panel = {"frames": frames, "transformations": PANELS[title]["transformations"]}
        command = [require_program("node"), Path(__file__).with_name("transform.cjs")]
        environment = os.environ | {"NODE_PATH": str(node_modules)}
        table = subprocess.check_output(command, input=json.dumps(panel).encode(), env=environment)
        return json.loads(table)

    samples = [*binary.samples(), *many.samples()]
    with backfilled(tmp_path_factory.mktemp("tables"), samples) as prometheus:
        yield draw


def frame(target, reply, *, alone):
    """A reply, as Grafana's Prometheus data source lays it out for a table."""
    labels = sorted({label for series, _ in reply for label in series})
    value = "Value" if alone else f"Value #{target['refId']}"
    columns = [
        ("Time", "time", [60_000] * len(reply)),
        *((label, "string", [series.get(label, "") for series, _ in reply]) for label in labels),
        (value, "number", [number for _, number in reply]),
    ]
    fields = [dict(zip(("name", "type", "values"), column, strict=True)) for column in columns]
    return {"refId": target["refId"], "fields": fields}


def test_two_classes_have_their_right_answers_on_the_diagonal(drawn):
    assert drawn("Confusion matrix", "fraud") == [
        ["truth\\predicted", "negative", "positive"],
        ["negative", 1, 2],
        ["positive", 3, 4],
    ]


def test_so_has_a_large_matrix_that_leaves_cells_out(drawn):
    assert drawn("Confusion matrix", "species") == [
        ["truth\\predicted", "ant", "cat", "dog", "ox", "__other__"],
        ["ant", 0, 0, 0, 0, 0],
        ["cat", 0, 0, 0, 0, 2],
        ["dog", 0, 1, 0, 0, 0],
        ["ox", 3, 0, 0, 4, 0],
    ]


def test_each_slice_has_one_row(drawn):
    headings, *rows = drawn("Worst slices", "fraud")
    assert headings == ["class", "region", "recall", "actual positives"]
    assert sorted(rows) == [["1", "eu", 0.25, 4], ["1", "us", 1, 3]]
    alarms = drawn("Slices with an open alarm", "fraud")
    assert alarms == [["class", "region", "open"], ["1", "eu", 1]]
