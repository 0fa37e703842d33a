"""A streaming query goes on from the checkpoint that a release wrote."""

import shutil

import pytest

from tests.spark.session import start_spark
from tests.spark.traffic import (
    BY_AMOUNT,
    Folders,
    assert_same,
    in_process,
    messy_batches,
    watch,
    with_amounts,
)
from tests.support import require_program

pytestmark = pytest.mark.spark

FIRST, SECOND = messy_batches(2, seed=2)
WITH_AMOUNTS = with_amounts(SECOND)


@pytest.fixture(scope="module")
def go_on(release, tmp_path_factory):
    """Counts a second batch, from a copy of the checkpoint and the store that the release left."""
    require_program("java")
    root, saved = tmp_path_factory.mktemp("query"), tmp_path_factory.mktemp("saved")
    Folders(root).write(FIRST)
    release.run("-m", "tests.spark.driver", root, "local[2]")
    shutil.copytree(root, saved, dirs_exist_ok=True)

    def run(batch, **settings):
        shutil.rmtree(root)  # a checkpoint knows its files by their paths
        shutil.copytree(saved, root)
        folders = Folders(root, amounts=batch is WITH_AMOUNTS)
        folders.write(batch)
        watched = watch(store=f"sqlite:///{root}/store.sqlite", **settings)
        folders.run(spark, watched.monitor)
        assert sorted(each.name for each in root.glob("checkpoint/commits/[0-9]")) == ["0", "1"]
        return watched

    with start_spark(tmp_path_factory.mktemp("spark")) as spark:
        yield run


@pytest.mark.parametrize("batch", [SECOND, WITH_AMOUNTS], ids=["unchanged", "with amounts"])
def test_predictions_that_waited_in_its_checkpoint_meet_their_labels(go_on, batch):
    watched = go_on(batch, costs=BY_AMOUNT)
    with watched.monitor:
        assert_same(watched, in_process([FIRST, batch], costs=BY_AMOUNT))


def test_they_do_so_when_feedback_is_switched_on_too(go_on):
    watched, expected = go_on(WITH_AMOUNTS, feedback="sampled"), in_process([FIRST, WITH_AMOUNTS])
    with watched.monitor:
        for side in ("label", "prediction"):
            assert watched.results(side) == expected.results(side)
        assert sum(watched.monitor.snapshot().predictions) == 1  # the one made since the switch
