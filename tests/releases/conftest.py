import itertools
import json
import os
import subprocess
import sys
from functools import partial

import pytest

import streameval as se
from tests.releases import program
from tests.releases.history import RELEASED_COMMITS, NoHistory, install
from tests.support import running


@pytest.fixture(scope="package", params=RELEASED_COMMITS, ids=lambda commit: commit[:7])
def release(request):
    try:
        installed = install(request.param)
    except NoHistory as error:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(str(error))
    imported = installed.run("-c", "import streameval; print(streameval.__file__)")
    assert imported.startswith(str(installed.folder))
    return installed


class RemoteWorker:
    """A `program.Worker` in another process."""

    _numbers = itertools.count()

    def __init__(self, process, *arguments):
        self._process, self._number = process, next(self._numbers)
        self.start(*arguments)

    def __getattr__(self, method):
        return partial(self._call, method)

    def _call(self, method, *arguments):
        print(json.dumps([self._number, method, arguments]), file=self._process.stdin, flush=True)
        answer = json.loads(self._process.stdout.readline())
        if "error" in answer:
            raise se.StoreError(answer["error"])
        return answer["result"]


@pytest.fixture(scope="package")
def _released_process(release):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with running([sys.executable, program.__file__], **pipes, **release.options()) as process:
        yield process
        process.communicate()


def _starter(start):
    started = []

    def start_and_keep(*arguments, **settings):
        started.append(start(*arguments, **settings))
        return started[-1]

    yield start_and_keep
    for worker in started:
        worker.close()


@pytest.fixture
def old_worker(_released_process, shared_store):
    """Starts workers of the release on the test's store."""
    yield from _starter(partial(RemoteWorker, _released_process, shared_store))


@pytest.fixture
def new_worker(shared_store):
    """Starts workers of this code on the test's store."""
    yield from _starter(partial(program.Worker, shared_store))
