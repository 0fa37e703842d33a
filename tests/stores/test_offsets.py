"""A source's offset is stored in the same write as its events."""

from streameval import codes
from streameval.backends.offsets import Offset, advance
from streameval.event import new_event


def send(monitor, to, outcomes, invalid=0):
    events = [new_event(codes.UPDATE, monitor.now(), monitor.now()) for _ in range(outcomes)]
    for event in events:
        event.truth = event.predicted = 1
    monitor._view.backend.command(advance("source", to, events, invalid))
    return monitor._view.backend.offsets(10)


def test_of_two_writes_from_one_offset_only_the_first_counts(new_monitor, shared_store):
    first, second = new_monitor(registry=None), new_monitor(registry=None)
    assert send(first, Offset(1, 5), 5) == {"source": (1, 5)}
    second.update(0, 0)
    assert send(second, Offset(1, 9), 8, invalid=1) == {"source": (1, 5)}
    assert send(second, Offset(2, 9), 3, invalid=1) == {"source": (2, 9)}
    assert (first.snapshot().tp, first.snapshot().tn) == (8, 1)
    assert first._view.backend.status().errors == {"invalid_event": 1}


def test_offsets_outlast_the_log(new_monitor, shared_store, monkeypatch):
    monkeypatch.setattr("streameval.backends.replica.MIN_LOG_BYTES", 0)
    monitor = new_monitor(registry=None)
    send(monitor, Offset(1, 5_000), 5_000)
    assert new_monitor(registry=None)._view.backend.offsets(10) == {"source": (1, 5_000)}
