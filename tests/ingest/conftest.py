import threading
from contextlib import contextmanager

import pytest

from streameval.ingest.destination import StoredMonitor
from streameval.ingest.events import EventReader
from streameval.replay.options import ReplayOptions


@pytest.fixture
def store(tmp_path):
    return f"sqlite:///{tmp_path}/store.sqlite"


@contextmanager
def ingesting(store, work):
    """Runs `work(destination, reader)` on a thread, until the block ends."""
    destination = StoredMonitor(ReplayOptions(store=store, model="m"), ())
    destination.open()
    reader = EventReader(destination)
    thread = threading.Thread(target=work, args=(destination, reader))
    thread.start()
    try:
        yield reader
    finally:
        destination.stop()
        thread.join()
        destination.monitor.close()
