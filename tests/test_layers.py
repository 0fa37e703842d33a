"""Imports point one way, and the heavy ones wait until they are needed."""

import ast
import graphlib
import re
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

import streameval
from streameval import codes
from streameval.feedback import codes as feedback_codes
from streameval.join import codes as join_codes
from streameval.metrics.bins import EDGES
from streameval.prometheus.names import METRICS
from streameval.settings import RESERVED_LABELS

PACKAGE = Path(streameval.__file__).parent

# From the bottom up. A module may import from its own line and from those above it in this list.
LAYERS = [
    ["errors", "durations", "values", "pickles", "codes"],
    ["runtime"],
    ["event", "sink"],
    ["metrics"],
    ["feedback", "join"],
    ["alarms"],
    ["counts"],
    ["inputs"],
    ["settings"],
    ["stores"],
    ["backends"],
    ["reading", "recording"],
    ["report"],
    ["prometheus", "integrations", "notify"],
    ["monitor"],
    ["multilabel"],
    [""],
    ["spark", "replay", "demo"],
    ["ingest"],
    ["cli", "__main__"],
]
# Who alone may import each library.
OWNERS = {
    "prometheus_client": ("prometheus", "monitor", "ingest", "cli", "demo"),
    "river": ("integrations.river", "demo"),
    "redis": ("stores.redis",),
    "psycopg": ("stores.postgres_server",),
    "sqlite3": ("stores.sqlite", "stores.sqlite_file", "stores.sqlite_join"),
    "confluent_kafka": ("ingest.kafka",),
    "pyspark": ("spark",),
    "matplotlib": ("report.charts",),
    "apprise": ("notify",),
}


def within(module, name):
    return module == name or module.startswith(f"{name}.")


def layer(module):
    top = module.partition(".")[0]
    assert any(top in names for names in LAYERS), f"give {top} a place in LAYERS"
    return next(i for i, names in enumerate(LAYERS) if top in names)


def imports(node):
    """Every import, including those inside functions and those for the type checker."""
    if isinstance(node, ast.Import):
        yield from (alias.name for alias in node.names)
    elif isinstance(node, ast.ImportFrom):
        for alias in node.names:
            whole = f"{node.module}.{alias.name}"
            yield whole if whole.removeprefix("streameval.") in FILES else node.module
    else:
        for child in ast.iter_child_nodes(node):
            yield from imports(child)


FILES = {
    ".".join(path.relative_to(PACKAGE).with_suffix("").parts)
    .removesuffix("__init__")
    .rstrip("."): path
    for path in PACKAGE.rglob("*.py")
}
IMPORTS = {
    module: set(imports(ast.parse(path.read_text("utf-8")))) for module, path in FILES.items()
}
OURS = {
    module: {name[len("streameval.") :] for name in names if within(name, "streameval")}
    for module, names in IMPORTS.items()
}


def test_no_module_imports_from_a_higher_layer():
    upward = [(a, b) for a, names in OURS.items() for b in names if layer(b) > layer(a)]
    assert upward == []


def test_there_is_no_cycle():
    assert set(graphlib.TopologicalSorter(OURS).static_order()) == set(FILES)


@pytest.mark.parametrize(("library", "owners"), OWNERS.items())
def test_each_library_stays_in_its_corner(library, owners):
    users = [m for m, names in IMPORTS.items() if any(within(name, library) for name in names)]
    assert [m for m in users if not any(within(m, owner) for owner in owners)] == []


def test_using_a_monitor_imports_nothing_heavy():
    program = "import streameval as se, sys; se.Monitor('m').update(1, 1); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    heavy = {"river", "pandas", "scipy", "redis", "sqlite3", "yaml", "pyspark", "matplotlib"}
    assert heavy.isdisjoint(loaded)


@pytest.mark.parametrize("module", [codes, feedback_codes, join_codes])
def test_c_and_python_agree_on_the_codes(module):
    in_c = re.findall(r"(\w+) = (-?\d+)", Path(module.__file__).with_name("codes.pxd").read_text())
    in_python = {name: value for name, value in vars(module).items() if type(value) is int}
    assert {name: int(value) for name, value in in_c} == in_python


def test_the_codes_have_room_for_every_score_bin():
    assert 2 * len(EDGES) == codes.SCORE_CELLS


def test_no_slice_can_take_the_name_of_a_label_of_its_series():
    labels = {label for metric in METRICS if metric.per_slice for label in metric.labels}
    assert labels <= RESERVED_LABELS


def test_no_class_name_means_two_things():
    trees = [ast.parse(path.read_text("utf-8")) for path in FILES.values()]
    names = Counter(node.name for tree in trees for node in tree.body if type(node) is ast.ClassDef)
    assert [name for name, count in names.items() if count > 1] == []
