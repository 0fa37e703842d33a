"""`streameval replay` against pandas and scikit-learn, and its memory as the log grows."""

import io
import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import redirect_stdout
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
from sklearn.metrics import confusion_matrix

from benchmarks.harness import Result, side_by_side
from streameval.cli import main

ROWS, FEWER_ROWS = 10_000_000, 1_000_000

# A child inherits its parent's peak, so a small process has to stand between us and the replay.
PEAK_MEMORY = (
    "import resource, subprocess, sys;"
    "subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL);"
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
)


def numeric_log(rows: int) -> pa.Table:
    """Nothing but numbers, which pandas reads fastest."""
    random = np.random.default_rng(0)
    score = random.random(rows).round(6)
    return pa.table(
        {
            "id": np.arange(rows),
            "time": 1_700_000_000 + np.arange(rows) // 10,
            "score": score,
            "y_pred": (score >= 0.5).astype(np.int64),
            "y_true": (random.random(rows) < score).astype(np.int64),
        }
    )


def text_log(rows: int) -> pa.Table:
    """Random hexadecimal ids, which have to be searched for repeats, and ISO times."""
    log = numeric_log(rows)
    ids = np.frombuffer(np.random.default_rng(1).bytes(8 * rows).hex().encode(), "S16")
    log = log.set_column(0, "id", pa.array(ids).cast(pa.string()))
    return log.set_column(1, "time", log["time"].cast(pa.timestamp("s")))


def save(log: pa.Table, path: Path) -> Path:
    if path.suffix == ".parquet":
        pyarrow.parquet.write_table(log, path)
    else:
        pyarrow.csv.write_csv(log, path, pyarrow.csv.WriteOptions(quoting_style="none"))
    return path


def speed(work: str, log: Path, labels: Path | None = None) -> Result:
    matrices = {}

    def replay() -> None:
        with redirect_stdout(io.StringIO()) as output:
            main(["replay", str(log), "--json", *(["--labels", str(labels)] if labels else [])])
        matrices["replay"] = json.loads(output.getvalue())["matrix"]

    def peers() -> None:
        frame = pd.read_parquet(log) if log.suffix == ".parquet" else pd.read_csv(log)
        if labels:
            frame = frame.merge(pd.read_csv(labels), on="id")
        matrices["peers"] = confusion_matrix(frame["y_true"], frame["y_pred"]).tolist()

    ours, theirs = side_by_side(replay, peers, rounds=3)
    assert matrices["replay"] == matrices["peers"], matrices
    detail = f"{ours:.1f} s; pandas and scikit-learn {theirs:.1f} s"
    return Result(f"replay {ROWS:,} rows: {work}", ours / theirs, "x the time", detail, at_most=2.5)


def peak_megabytes(*arguments: str | Path) -> float:
    replay = [sys.executable, "-m", "streameval", "replay", *arguments]
    command = [sys.executable, "-c", PEAK_MEMORY, *replay]
    peak = int(subprocess.run(command, check=True, capture_output=True).stdout)
    return peak / (2**20 if sys.platform == "darwin" else 2**10)


def memory(work: str, log: Path, shorter_log: Path) -> Result:
    long, short = peak_megabytes(log), peak_megabytes(shorter_log)
    detail = f"{long:.0f} MB for {ROWS:,} rows; {short:.0f} MB for {FEWER_ROWS:,}"
    return Result(f"peak memory: {work}", long / short, "x", detail, at_most=1.5)


def save_apart(log: pa.Table, folder: Path) -> tuple[Path, Path]:
    """The predictions, and the labels in another order."""
    labels = log.select(["id", "y_true"]).take(np.random.default_rng(2).permutation(len(log)))
    return save(log.drop_columns(["y_true"]), folder / "log.csv"), save(
        labels, folder / "labels.csv"
    )


def run() -> Iterator[Result]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for work, make, suffix in (
            ("CSV of numbers", numeric_log, "csv"),
            ("CSV with random ids and ISO times", text_log, "csv"),
            ("Parquet", numeric_log, "parquet"),
        ):
            log = save(make(ROWS), folder / f"log.{suffix}")
            yield speed(work, log)
            yield memory(work, log, save(make(FEWER_ROWS), folder / f"short.{suffix}"))
        yield speed("CSV joined to shuffled labels", *save_apart(numeric_log(ROWS), folder))
        log, labels = save_apart(text_log(ROWS), folder)
        peak = peak_megabytes(log, "--labels", labels)
        yield Result(
            f"peak memory: {ROWS:,} random ids joined to as many", peak, "MB", at_most=1000
        )
