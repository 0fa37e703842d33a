"""A streaming query goes on from the checkpoint that a release wrote."""

import pytest

from tests.releases.history import CURRENT
from tests.spark.traffic import Folders, assert_same, in_process, messy_batches, watch
from tests.support import require_program

pytestmark = pytest.mark.spark


def test_predictions_that_waited_in_its_checkpoint_meet_their_labels(release, tmp_path):
    require_program("java")
    batches, folders = messy_batches(2, seed=2), Folders(tmp_path)
    expected = in_process(batches)
    for code, batch in zip((release, CURRENT), batches, strict=True):
        folders.write(batch)
        code.run("-m", "tests.spark.driver", tmp_path, "local[2]")
    assert sorted(each.name for each in tmp_path.glob("checkpoint/commits/[0-9]")) == ["0", "1"]
    shared = watch(store=f"sqlite:///{tmp_path}/store.sqlite")
    with shared.monitor:
        assert_same(shared, expected)
