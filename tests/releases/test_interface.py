"""Every name, argument, flag, series and rule of a release is still there."""

import json
from pathlib import Path

import pytest

from tests.releases.history import CURRENT

SCRIPT = Path(__file__).with_name("interface.py")
MADE_BY_A_MONITOR = {"se.Slice", "se.Snapshot"}  # their constructors take internal types
# A new default that means the old one for every monitor that the release could make.
SAME_DEFAULTS = {("se.alert_rules", "label_silence", "None"): "'1h'"}


@pytest.fixture(scope="module")
def old(release):
    return json.loads(release.run(SCRIPT))


@pytest.fixture(scope="module")
def new():
    return json.loads(CURRENT.run(SCRIPT))


@pytest.mark.parametrize(
    ("part", "example"),
    [
        ("names", "monitor.record_label"),
        ("flags", "export --store"),
        ("metrics", "streameval_slice_recall"),
        ("rules", "StreamevalRecallDrop"),
    ],
)
def test_nothing_has_gone(old, new, part, example):
    assert example in old[part]
    assert set(old[part]) - set(new[part]) == set()


def test_every_call_means_what_it_did(old, new):
    for name, before in old["names"].items():
        if before is None or name in MADE_BY_A_MONITOR:
            continue
        before, after = (
            [
                p | {"default": SAME_DEFAULTS.get((name, p["name"], p["default"]), p["default"])}
                for p in parameters
            ]
            for parameters in (before, new["names"][name])
        )
        positional = [each for each in before if each["kind"].startswith("POSITIONAL")]
        assert after[: len(positional)] == positional, name
        assert [each for each in before if each not in after] == [], name
        added = [each for each in after if each not in before and "VAR" not in each["kind"]]
        assert [each for each in added if each["default"] is None] == [], name


def test_every_command_line_is_still_accepted(old, new):
    for flag, before in old["flags"].items():
        after = new["flags"][flag]
        is_widened = (before["values"], after["values"]) == (None, "+")  # from one to one or more
        assert is_widened or after["values"] == before["values"], flag
        if after["choices"] is not None:
            assert set(before["choices"]) <= set(after["choices"]), flag
    commands = {flag.split()[0] for flag in old["flags"]}
    for flag, after in new["flags"].items():
        if after["required"] and flag.split()[0] in commands:
            assert old["flags"][flag]["required"], flag


def test_every_metric_keeps_its_type_and_its_labels(old, new):
    assert {name: new["metrics"][name] for name in old["metrics"]} == old["metrics"]
