import os
import re
import subprocess
import sys

import pytest

from tests.support import QUICK_SPARK, ROOT, require_program

pytestmark = pytest.mark.spark


def test_the_manuals_code_runs(spark, tmp_path, monkeypatch):
    page = (ROOT / "docs" / "spark.md").read_text()
    code = "".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL))
    # The JVM is already running, in another folder, so the paths must be whole.
    code = re.sub(r'(json\("|checkpoint=")', rf"\1{tmp_path}/", code)
    monkeypatch.chdir(tmp_path)
    names = {}
    exec(code, names)
    with names["history"] as history, names["monitor"] as monitor:
        assert history.snapshot().n == monitor.snapshot().n == 2


def test_the_example_counts_a_resent_label_once(tmp_path):
    require_program("java")
    script = ROOT / "examples" / "spark_backfill.py"
    options = {"cwd": tmp_path, "env": os.environ | QUICK_SPARK}
    ran = subprocess.run([sys.executable, script], capture_output=True, text=True, **options)
    assert ran.returncode == 0, ran.stderr
    assert "100,000 outcomes" in ran.stdout
