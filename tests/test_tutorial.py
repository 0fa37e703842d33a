"""docs/tutorial.md, run as it is written. Only the ports and one program's name are changed."""

import os
import re
import subprocess
import sysconfig
from contextlib import ExitStack

from tests.support import ROOT, free_port, require_program, running, wait_for

BLOCK = re.compile(r'^```(\w+)(?: title="(.*?)")?\n(.*?)^```', re.DOTALL | re.MULTILINE)


def without_figures(text):
    return re.sub(r"\d[\d,.]*", "#", text)


def test_the_tutorial_leads_from_a_model_to_a_page_and_its_cause(tmp_path):
    for program in ("prometheus", "promtool", "amtool"):
        require_program(program)
    alertmanager = require_program("prometheus-alertmanager", "alertmanager")
    text = (ROOT / "docs/tutorial.md").read_text("utf-8")
    for port in ("8000", "9090", "9093"):
        text = re.sub(rf"\b{port}\b", str(free_port()), text)
    install, *blocks = BLOCK.findall(text.replace("\nalertmanager --", f"\n{alertmanager} --"))
    assert install[2].startswith("pip install")
    path = os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])
    options = {"cwd": tmp_path, "env": os.environ | {"PATH": path}}

    def run(command):
        return subprocess.run(["sh", "-ec", command], capture_output=True, text=True, **options)

    def wait_for_lines(command, expected):
        def is_printed():
            printed = without_figures(run(command).stdout)
            return all(line in printed for line in without_figures(expected).splitlines())

        wait_for(is_printed, timeout=180)

    checked, programs = 0, {}
    with ExitStack() as stack:
        for (kind, title, content), after in zip(blocks, [*blocks[1:], None], strict=True):
            if title:
                (tmp_path / title).write_text(content)
            elif kind == "sh" and "# keeps running" in content:
                program = programs.setdefault(content.partition("#")[0], ExitStack())
                program.close()  # which stops it, if it is being started again
                program.enter_context(running(["sh", "-c", f"exec {content}"], **options))
                stack.enter_context(program)
            elif kind == "sh" and after and after[0] == "text":
                wait_for_lines(content, after[2])
                checked += 1
            elif kind == "sh":
                done = run(content)
                assert done.returncode == 0, done.stderr
    assert checked == text.count("```text") == 6
