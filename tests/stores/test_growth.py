"""A stored monitor gains classes and slice names, and loses nothing."""

import numpy as np
import pytest
from prometheus_client import CollectorRegistry

import streameval as se
from streameval.cli import main
from tests.releases.stored import checkpoint_position, versions
from tests.support import cells, exported

MISSING = "__missing__"


def traffic(monitors, classes, seed, by=None, size=700):
    rng = np.random.default_rng(seed)
    ids, (truth, said) = np.arange(size) + size * seed, rng.choice(classes, (2, size))
    amounts = rng.integers(100, size=size)
    for monitor in monitors:
        monitor.record_predictions(ids, said, score=amounts / 100, amount=amounts, by=by)
        monitor.record_labels(ids[::2], truth[::2])
        monitor.flush()


@pytest.mark.usefixtures("eager_checkpoints")
@pytest.mark.parametrize(("before", "after"), [(2, 3), (3, 4), (4, 17), (2, 300)])
@pytest.mark.parametrize(
    "settings",
    [
        {"windows": [333, "1h"]},
        {"windows": ["1h"], "relabel": True},
        {"windows": ["1h"], "feedback": "sampled"},
        {"windows": ["1h"], "feedback": "reported", "default_label": 0, "label_timeout": "1m"},
    ],
    ids=["plain", "relabel", "sampled", "reported"],
)
def test_new_classes_are_as_if_they_had_always_been_there(
    new_monitor, shared_store, clock, settings, before, after
):
    if after > 20 and ("feedback" in settings or shared_store.startswith("redis")):
        after = 5
    settings = settings | {"positive": 1, "alarm": se.RecallDrop(0.9)}
    grown = [*range(before, after), *range(before)]
    always = new_monitor(**settings, classes=grown, store=None, registry=None)
    old = new_monitor(**settings, classes=range(before))
    for seed in range(3):
        traffic([always, old], range(before), seed)
        clock.advance(40)
    for monitor in (always, old):
        monitor.record_label(1400, 0)
        monitor.flush()
    assert checkpoint_position(shared_store)
    new = new_monitor(**settings, classes=grown)
    assert new.snapshot("1h").matrix.tolist() == always.snapshot("1h").matrix.tolist()
    assert versions(shared_store)["schema"] == 2
    traffic([always, new], grown, 3)
    traffic([always, old], range(before), 4, size=100)
    assert versions(shared_store)["schema"] == 3
    for window in ("all", *settings["windows"]):
        expected = always.snapshot(window)
        for monitor in (new, new_monitor(**settings, classes=grown)):
            found = monitor.snapshot(window)
            assert abs(found.matrix - expected.matrix).max() <= ("feedback" in settings)
            assert found.by_amount.matrix == pytest.approx(expected.by_amount.matrix, abs=1e-6)
            assert (found.classes, found.alarm_open) == (tuple(grown), True)
        assert old.snapshot(window).classes == tuple(range(after))
        assert old.snapshot(window).for_class(1).recall == pytest.approx(expected.recall)


@pytest.mark.usefixtures("eager_checkpoints")
@pytest.mark.parametrize("feedback", [None, "sampled", "reported"])
@pytest.mark.parametrize("names", [[], ["region"]])
def test_earlier_traffic_is_missing_a_new_slice_name(
    new_monitor, shared_store, clock, feedback, names
):
    settings = {"windows": ["1h"], "feedback": feedback, "label_timeout": "1m", "examples": 2}
    registries = [CollectorRegistry() for _ in range(3)]
    always = new_monitor(**settings, by=["device", *names], store=None, registry=None)
    old, region = (
        new_monitor(**settings, by=names, registry=registries[0]),
        dict.fromkeys(names, "eu"),
    )
    for seed in range(3):
        traffic([old], [0, 1], seed, region or None)
        traffic([always], [0, 1], seed, region | {"device": None})
        clock.advance(40)
    new = new_monitor(**settings, by=["device", *names], registry=registries[1])
    traffic([always, new], [0, 1], 3, region | {"device": "ios"})
    for monitor in (always, new):
        monitor.record_labels([1401, 1403], [1, 1])  # these have waited since before
        monitor.flush()
    traffic([old], [0, 1], 4, region or None)
    traffic([always], [0, 1], 4, region | {"device": None})
    new_monitor(**settings, by=["device", *names], registry=registries[2])
    found, expected = (
        {k: cells(v) for k, v in each.slices("1h").items()} for each in (new, always)
    )
    assert found == expected
    assert set(found) == {("ios", *region.values()), (MISSING, *region.values())}
    assert exported(registries[0]) == exported(registries[1]) == exported(registries[2])
    assert list(old.slices()) == [("eu",)] * len(names)
    if names:
        summed = old.slice(region="eu")
        assert summed.snapshot().recall == pytest.approx(always.snapshot().recall)
        assert len(summed.examples()) == 2
        old.remove_slice(region="eu")
        old.flush()
        assert new.slices() == {}


def test_a_mistyped_name_can_be_dropped(new_monitor, shared_store, capsys):
    def counts(monitor):
        return {values: each.n for values, each in monitor.slices().items()}

    service, typo = new_monitor(by=["region"]), new_monitor(by=["region", "devise"])
    service.slice(region="eu").update(1, 1)
    typo.slice(region="eu", devise="ios").update(1, 1)
    typo.flush()
    with pytest.raises(se.StoreError, match="devise"):
        new_monitor(by=["region", "device"])
    command = ["settings", "--store", shared_store, "--model", "model", "--drop-name"]
    assert main([*command, "device"]) == 2
    assert "no slice name 'device'; it has region, devise" in capsys.readouterr().err
    assert main([*command, "devise"]) == 0
    assert "by=['region']" in capsys.readouterr().out
    assert (counts(service), service.snapshot().n) == ({("eu",): 1}, 2)
    mended = new_monitor(by=["region", "device"])
    mended.slice(region="eu", device="ios").update(1, 1)
    typo.slice(region="eu", devise="ios").update(1, 1)
    typo.flush()
    assert counts(mended) == {("eu", MISSING): 2, ("eu", "ios"): 1}


def test_two_workers_may_each_add_a_name(new_monitor, shared_store):
    one, other = new_monitor(by=["a"]), new_monitor(by=[])
    for name, worker in zip("bc", [new_monitor(by=["a", name]) for name in "bc"], strict=True):
        worker.slice(a=1, **{name: 2}).update(1, 1)
        worker.flush()
    assert (one.slices()[("1",)].n, other.snapshot().n) == (2, 2)


def test_a_job_without_slice_names_needs_no_new_format(new_monitor, shared_store):
    service = new_monitor(by=["region"])
    with new_monitor(classes=(1, 0)) as job:
        job.update(1, 0)
    assert service.slices()[(MISSING,)].fn == 1
    assert versions(shared_store)["schema"] == 1
