"""The settings that every process maintains for the others: their limit, and dropping them."""

import pytest

import streameval as se
from streameval.backends.sync import Sync
from streameval.cli import main

SERVICE = {"by": ["shop"], "windows": [1000]}
JOB = {"by": ["shop"], "windows": [100_000_000], "max_slices": 1}
MIDDLING = {"by": ["shop"], "windows": [100_000], "max_slices": 1}


def descriptions(monitor):
    return [each.description for each in monitor.stored_settings()]


def test_a_job_that_would_exhaust_the_services_memory_is_refused(new_monitor, shared_store):
    service = new_monitor(**SERVICE)
    with pytest.raises(se.StoreError, match=r"windows=\[100000000\].*GiB.*streameval settings"):
        new_monitor(**JOB)
    assert descriptions(service) == ["windows=[1000]"]


def test_a_service_gets_in_once_the_jobs_settings_are_dropped(new_monitor, shared_store, capsys):
    new_monitor(**JOB).close()
    with pytest.raises(se.StoreError, match="GiB"):
        new_monitor(**SERVICE)
    command = ["settings", "--store", shared_store, "--model", "model"]
    assert main(command) == 0
    job_id, *_, settings = capsys.readouterr().out.splitlines()[1].split()
    assert settings == "windows=[100000000]"
    assert main([*command, "--drop", "typo"]) == 2
    assert f"no stored settings 'typo'; it has {job_id}" in capsys.readouterr().err
    assert main([*command, "--drop", job_id]) == 0
    assert descriptions(new_monitor(**SERVICE)) == ["windows=[1000]"]


def test_what_was_announced_unchecked_is_dropped(new_monitor, shared_store, monkeypatch, caplog):
    service = new_monitor(**SERVICE)
    service.update_many([1] * 1000, [1] * 1000, by={"shop": range(1000)})
    service.flush()
    monkeypatch.setattr(Sync, "_memory_refusal", lambda *_: None)  # as 0.1.0
    new_monitor(**JOB).close()
    assert descriptions(service) == ["windows=[1000]"]
    assert "drops the stored windows=[100000000]" in caplog.text


def test_dropping_keeps_everything_else(new_monitor, shared_store):
    new_monitor(windows=[5]).close()
    service = new_monitor(windows=[10])
    service.update(1, 1)
    service.drop_settings(service.stored_settings()[0].id)
    later = new_monitor(windows=[10])
    assert (descriptions(later), later.snapshot(10).n) == (["windows=[10]"], 1)


def test_settings_that_are_in_use_come_back(new_monitor, shared_store):
    service, operator = new_monitor(windows=[10]), new_monitor()
    operator.drop_settings(operator.stored_settings()[0].id)
    service.flush()
    service.update(1, 1)
    assert service.snapshot(10).n == 1


def test_opening_a_monitor_expires_nothing_before_its_clock_says_so(
    new_monitor, shared_store, clock
):
    with new_monitor(default_label=0) as service:
        service.record_prediction("waiting", 1)
    with se.Monitor.open("model", shared_store, clock=clock) as opened:
        assert opened.snapshot().n == 0


@pytest.fixture
def little_memory(monkeypatch):
    """Enough for `MIDDLING` over a hundred slices, but not with amounts."""
    monkeypatch.setattr("streameval.counts.plan.MAX_WINDOW_BYTES", 20 << 20)


def pay(service, **amount):
    service.update_many([1] * 100, [1] * 100, by={"shop": range(100)}, **amount)
    service.flush()


@pytest.mark.usefixtures("little_memory")
def test_the_amounts_that_a_service_records_count_against_a_job(new_monitor, shared_store):
    pay(new_monitor(**SERVICE, max_slices=100), amount=5)
    with pytest.raises(se.StoreError, match=r"windows=\[100000\].*with amounts"):
        new_monitor(**MIDDLING)


@pytest.mark.usefixtures("little_memory")
@pytest.mark.parametrize("as_table", [False, True])
def test_a_jobs_settings_give_way_to_the_first_amounts(new_monitor, shared_store, caplog, as_table):
    service = new_monitor(**SERVICE, max_slices=100)
    new_monitor(**MIDDLING).close()
    pay(service)
    assert descriptions(service) == ["windows=[1000]", "windows=[100000]"]
    if as_table:
        row = {"y_true": 1, "y_pred": 1, "count": 100, "amount": 500, "shop": 0}
        service.add_counts([row], batch_id=0)
    else:
        pay(service, amount=5)
    for each in (service, new_monitor(**SERVICE, max_slices=100)):
        assert descriptions(each) == ["windows=[1000]"]
        assert (each.snapshot(1000).n, each.snapshot(1000).by_amount.tp) == (200, 500)
    assert "drops the stored windows=[100000]" in caplog.text
