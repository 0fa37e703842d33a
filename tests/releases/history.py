"""The earlier releases, installed from the repository's own history."""

import fcntl
import os
import shutil
import subprocess
import sys
import tarfile
from dataclasses import dataclass
from pathlib import Path

from tests.support import ROOT

# Oldest first. Every test in this folder runs against each.
RELEASED_COMMITS = (
    "854671d8860fbd1abe48022415ed86e9caf51716",  # 0.1.0, with format version 1
    "d7fe40eda1b9033f0fb2f84ff91aba3ab8b3e170",  # 0.2.0, with format version 2
)
CACHE = ROOT / "build" / "releases"


class NoHistory(Exception):
    """This copy of the project cannot give a released commit."""


@dataclass(frozen=True)
class Release:
    """A folder that holds the package `streameval`, beside its examples and its tests."""

    folder: Path
    newest_format: int | None = None

    def options(self, **variables):
        """What `subprocess` needs to run Python with this release, and no other."""
        return {
            "cwd": self.folder,
            "env": os.environ | {"PYTHONPATH": str(self.folder)} | variables,
        }

    def run(self, *arguments, **variables):
        """Run Python with these arguments, and return what it printed."""
        command = [sys.executable, *map(str, arguments)]
        options = self.options(**variables)
        done = subprocess.run(command, capture_output=True, text=True, timeout=600, **options)
        assert done.returncode == 0, done.stderr
        return done.stdout


CURRENT = Release(ROOT)


def install(commit, *, compiled=False):
    """Made once, and then kept in `CACHE`. Plain Python stores and pickles just as C does."""
    folder = CACHE / f"{commit[:7]}-{sys.implementation.cache_tag if compiled else 'plain'}"
    CACHE.mkdir(parents=True, exist_ok=True)
    with folder.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # parallel test runs all come here at once
        if not folder.exists():
            unfinished = folder.with_suffix(".unfinished")
            shutil.rmtree(unfinished, ignore_errors=True)
            _extract(commit, unfinished)
            if compiled:
                _compile(unfinished)
            unfinished.rename(folder)
    return Release(folder, 1 + RELEASED_COMMITS.index(commit))


def _extract(commit, folder):
    archive = folder.with_suffix(".tar")
    try:
        command = ["git", "archive", "--output", archive, commit]
        subprocess.run(command, cwd=ROOT, check=True, capture_output=True)
    except (OSError, subprocess.CalledProcessError) as error:
        raise NoHistory(f"release {commit[:7]} needs git, and a clone with its history") from error
    with tarfile.open(archive) as source:
        source.extractall(folder, filter="data")
    archive.unlink()


def _compile(folder):
    built = folder / "installed"
    options = ["--quiet", "--no-deps", "--no-cache-dir", "--target", built]
    Release(folder).run("-m", "pip", "install", *options, folder, STREAMEVAL_BUILD="required")
    shutil.copytree(built, folder, dirs_exist_ok=True)
    shutil.rmtree(built)
