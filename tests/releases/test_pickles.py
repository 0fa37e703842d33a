"""What a release pickled loads, and works."""

import pickle

import pytest

import streameval as se
from tests.releases import pickled
from tests.releases.history import CURRENT
from tests.support import cells


@pytest.fixture(scope="module")
def file(release, tmp_path_factory):
    folder = tmp_path_factory.mktemp("pickles")
    release.run(pickled.__file__, f"sqlite:///{folder}/store.sqlite", folder / "pickles")
    return folder / "pickles"


@pytest.fixture(scope="module")
def load(file):
    contents = pickle.loads(file.read_bytes())
    return lambda name: pickle.loads(contents[name][0])


def test_each_says_what_it_did_and_can_be_pickled_again(file):
    for name, (data, facts) in pickle.loads(file.read_bytes()).items():
        loaded = pickle.loads(data)
        for value in (loaded, pickle.loads(pickle.dumps(loaded))):
            now = pickled.described(value)
            assert {key: now.get(key) for key in facts} == pytest.approx(facts, nan_ok=True), name
            assert repr(value)
            assert str(value)
            if name == "monitor":
                value.close()


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("calibration", "Calibration"),
        ("alarm", "RecallDrop"),
        ("change", "AlarmChange"),
        ("settings", "Settings"),
        ("snapshot", "Snapshot"),
    ],
)
def test_it_loads_in_a_process_that_has_imported_nothing(file, name, kind):
    # In this process, other tests have imported the modules that an old pickle needs.
    script = """if True:
        import pathlib, pickle, sys
        contents = pickle.loads(pathlib.Path(sys.argv[1]).read_bytes())
        print(type(pickle.loads(contents[sys.argv[2]][0])).__name__)"""
    assert CURRENT.run("-c", script, file, name).strip() == kind


def test_settings_equal_new_ones_and_build_a_monitor(load, new_monitor):
    given = {name: load(name) for name in ("calibration", "costs", "alarm")}
    assert list(given.values()) == [
        pickled.calibration(),
        se.Costs(**pickled.COSTS),
        se.RecallDrop(0.85, per_slice=True, warmup="1h"),
    ]
    assert hash(given["costs"]) == hash(se.Costs(**pickled.COSTS))
    monitor = new_monitor(**given, by=["region"])
    monitor.slice(region="eu").update(0, score=0.6)
    assert monitor.snapshot().total_cost == 5
    assert monitor.snapshot().estimated.tp == pytest.approx(0.5, abs=0.02)
    assert new_monitor("copy", **load("settings").as_arguments()).settings == load("settings")


def test_a_confusion_adds_to_a_new_one(load):
    total = load("confusion") + se.Confusion(tp=1, fp=0, fn=0, tn=0, costs=load("costs"))
    assert (cells(total), total.total_cost) == ((10, 2, 1, 88), 15)


def test_an_alarm_change_was_about_recall(load):
    change = load("change")
    assert (change.open, change.reference, change.figure) == (True, 0.9, "recall")


@pytest.mark.parametrize("name", ["snapshot", "unused snapshot"])
def test_a_snapshot_still_has_its_scores(load, name):
    snapshot = load(name)
    assert (cells(snapshot), snapshot.roc_auc) == ((5, 0, 30, 10), 1)
    assert cells(snapshot.at_threshold(0.2)) == (35, 0, 0, 10)
    assert 0.1 < snapshot.best_threshold() <= 0.3
    assert snapshot.interval("recall") == snapshot.for_class(1).interval("recall")
    assert snapshot.alarm_open


def test_a_monitor_opens_its_store_and_goes_on(load):
    with load("monitor") as monitor:
        monitor.record_label("waiting", 1)
        assert cells(monitor.snapshot("1h")) == (6, 0, 30, 10)
