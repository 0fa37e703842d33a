"""The manual's code runs, its links lead somewhere, and a type checker sees the signatures."""

import doctest
import importlib
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import streameval as se
from streameval.errors import Reason
from streameval.prometheus.names import METRICS
from tests.support import ROOT
from tests.test_layers import FILES

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
OTHER_PAGES = [ROOT / "CHANGELOG.md", *sorted((ROOT / "docs/internals").glob("*.md"))]


def snippets(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize(
    "page",
    # These two run with the other tests that need Java, or the frameworks.
    [page for page in PAGES if snippets(page) and page.name not in ("spark.md", "predictors.md")],
    ids=lambda page: page.name,
)
def test_a_pages_python_runs(page, tmp_path):
    # Only the port is changed: whoever runs the tests may be using the one in the text.
    program = re.sub(r"se\.serve\(\d+", "se.serve(0", "\n".join(snippets(page)))
    done = subprocess.run(
        [sys.executable, "-c", program], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize(
    "module", [m for m, path in FILES.items() if ">>>" in path.read_text("utf-8")]
)
def test_a_modules_docstring_examples_run(module):
    results = doctest.testmod(importlib.import_module(f"streameval.{module}"))
    assert results.attempted
    assert not results.failed


@pytest.mark.parametrize("page", [*PAGES, *OTHER_PAGES], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(
        r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")
    ):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]


def test_the_references_are_complete():
    metrics, api = ((ROOT / "docs" / name).read_text("utf-8") for name in ("metrics.md", "api.md"))
    assert [
        name for name in (*(m.stem for m in METRICS), *Reason) if f"`{name}`" not in metrics
    ] == []
    public = [*se.__all__, *dir(se.Monitor), *dir(se.Snapshot)]
    assert [name for name in public if name[0] != "_" and not re.search(rf"\b{name}\b", api)] == []
    assert [
        page.name for page in PAGES[1:] if f"docs/{page.name}" not in PAGES[0].read_text("utf-8")
    ] == []


USERS_PROGRAM = """
import streameval as se

monitor = se.Monitor("m", windows=[10, "1m"], by=["region"], alarm=se.RecallDrop(0.9))
monitor.slice(region="eu").update(1, score=0.5)
reveal_type(monitor.snapshot("1m").recall)
reveal_type(monitor.wrap(len)("text", prediction_id=1))
monitor.update(1, 1, 0.5)
"""


def test_a_type_checker_sees_the_signatures(tmp_path):
    (tmp_path / "program.py").write_text(USERS_PROGRAM)
    # Reading these libraries would take most of the time, and no signature of ours needs them.
    skipped = ",".join(f"{each}.*" for each in ("river", "matplotlib", "redis", "rich", "pandas"))
    (tmp_path / "mypy.ini").write_text(f"[mypy]\n[mypy-{skipped}]\nfollow_imports = skip\n")
    command = [sys.executable, "-m", "mypy", "--strict", "--follow-imports=silent", "program.py"]
    environment = os.environ | {"MYPYPATH": str(Path(se.__file__).parent.parent)}
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert re.findall(r'Revealed type is "(?:builtins\.)?(\w+)"', done.stdout) == ["float", "int"]
    assert re.findall(r":(\d+): error: (Too many positional|.*)", done.stdout) == [
        ("8", "Too many positional")
    ]
