import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pyspark
import pytest
from pyspark.errors import StreamingQueryException

import streameval as se
from tests.spark.traffic import (
    NOW,
    Folders,
    Label,
    Prediction,
    assert_same,
    in_process,
    messy_batches,
    watch,
)
from tests.support import ROOT, require_program

pytestmark = pytest.mark.spark


def run_driver(folder, *arguments):
    # A cluster's workers write under SPARK_HOME, so it gets a home of its own.
    home = folder / "home"
    if not home.exists():
        shutil.copytree(Path(pyspark.__file__).parent / "bin", home / "bin")
        (home / "jars").symlink_to(Path(pyspark.__file__).parent / "jars")
    return subprocess.run(
        [sys.executable, "-m", "tests.spark.driver", str(folder), *arguments],
        cwd=ROOT,
        env={**os.environ, "SPARK_HOME": str(home), "SPARK_SCALA_VERSION": "2.13"},
        start_new_session=True,
        capture_output=True,
        text=True,
        timeout=600,
    )


def test_a_killed_driver_restarts_on_a_cluster_and_counts_everything_once(tmp_path):
    require_program("java")
    batches = messy_batches(3, seed=1)
    Folders(tmp_path).write(*batches)
    expected = in_process(batches)

    killed = run_driver(tmp_path, "local[2]", "1")
    assert killed.returncode == -signal.SIGKILL, killed.stderr
    assert [each.name for each in tmp_path.glob("checkpoint/commits/[0-9]")] == ["0"]
    shared = watch(store=f"sqlite:///{tmp_path}/store.sqlite")
    with shared.monitor:
        assert 0 < shared.monitor.snapshot().n < expected.monitor.snapshot().n

        restarted = run_driver(tmp_path, "local-cluster[2,1,1024]")
        assert restarted.returncode == 0, restarted.stderr
        assert "2 executor processes" in restarted.stdout
        assert_same(shared, expected)


def test_a_batch_that_the_store_refused_counts_after_a_restart(spark, tmp_path, monkeypatch):
    def refuse(*tables, **options):
        raise se.StoreError("the store is down")

    folders, watched = Folders(tmp_path), watch()
    folders.write([Prediction("a", NOW - 5000), Prediction("b", NOW - 9), Label("b", NOW)])
    with monkeypatch.context() as patch:
        patch.setattr(watched.monitor, "add_counts", refuse)
        with pytest.raises(StreamingQueryException, match="the store is down"):
            folders.run(spark, watched.monitor)
    folders.run(spark, watched.monitor)
    assert watched.results("prediction") == {"matched": 1, "expired": 1}


def test_a_new_checkpoint_is_not_taken_for_a_repeat(spark, tmp_path):
    folders, monitor = Folders(tmp_path), watch().monitor
    folders.write([Prediction("a", NOW), Label("a", NOW)])
    folders.run(spark, monitor, checkpoint="one")
    folders.run(spark, monitor, checkpoint="other")
    assert monitor.snapshot().n == 2


def test_a_checkpoint_that_does_not_fit_is_refused_and_stays_usable(spark, tmp_path):
    folders, monitor = Folders(tmp_path, amounts=True), watch().monitor
    folders.write([Prediction("a", NOW, amount=19.99)])
    folders.run(spark, monitor)
    folders.write([Label("a", NOW)])

    with pytest.raises(StreamingQueryException, match=r"label_timeout 600\.0s.* has 60\.0s"):
        folders.run(spark, watch(label_timeout="1m").monitor)
    with pytest.raises(StreamingQueryException, match="must keep their column 'amount'"):
        Folders(tmp_path).run(spark, monitor)
    ledgers = tmp_path / "checkpoint" / "streameval"
    ledgers.rename(tmp_path / "aside")
    with pytest.raises(StreamingQueryException, match="no readable ledger"):
        folders.run(spark, monitor)

    (tmp_path / "aside").rename(ledgers)
    folders.run(spark, monitor)
    assert (monitor.snapshot().tp, monitor.snapshot().by_amount.tp) == (1, 19.99)
