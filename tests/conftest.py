import pytest
from prometheus_client import CollectorRegistry

import streameval as se
from streameval.reading import view
from tests.postgres import PostgresServer
from tests.servers import RedisServer
from tests.support import FakeClock

WAITS = (
    *("backends.rounds.PATIENCE", "reading.view.SNAPSHOT_WAIT", "cli.stored.SNAPSHOT_WAIT"),
    *("prometheus.collector.SCRAPE_WAIT", "report.web.STORE_WAIT", "alarms.callbacks.PATIENCE"),
)


def pytest_sessionstart():
    view._warn_if_not_compiled()  # or else it would land in the log of whichever test comes first


def pytest_report_header():
    return f"streameval: {'compiled' if se.COMPILED else 'plain Python'}, from {se.__path__[0]}"


@pytest.fixture(autouse=True)
def _patient_waits(request, monkeypatch):
    """On a busy machine, a read that gave up on the store in time would fail its test."""
    if not request.node.get_closest_marker("real_waits"):
        for name in WAITS:
            monkeypatch.setattr(f"streameval.{name}", 30)


@pytest.fixture
def clock():
    return FakeClock()


@pytest.fixture
def registry():
    return CollectorRegistry()


@pytest.fixture(scope="session")
def _redis_for_all(tmp_path_factory):
    server = RedisServer(tmp_path_factory.mktemp("redis")).start()
    yield server
    server.stop()


@pytest.fixture
def redis_server(_redis_for_all):
    _redis_for_all.client.flushall()
    return _redis_for_all


@pytest.fixture(scope="session")
def _postgres_for_all():
    server = PostgresServer("fsync=off").start()
    yield server
    server.remove()


@pytest.fixture
def postgres_server(_postgres_for_all):
    _postgres_for_all.empty()
    return _postgres_for_all


def store_url(request, tmp_path):
    """PostgreSQL is for the tests of stores, joins and lives, which ask for it."""
    if request.param == "postgresql":
        return request.getfixturevalue("postgres_server").url
    if request.param == "redis":
        return request.getfixturevalue("redis_server").url
    return f"sqlite:///{tmp_path}/store.sqlite" if request.param == "sqlite" else None


@pytest.fixture(params=["memory", "sqlite", "redis"])
def any_store(request, tmp_path):
    return store_url(request, tmp_path)


@pytest.fixture(params=["sqlite", "redis"])
def shared_store(request, tmp_path):
    return store_url(request, tmp_path)


@pytest.fixture
def new_monitor(request, clock, registry):
    """Builds monitors on the test's clock and registry, and its store if it asks for one."""
    stores = [name for name in ("any_store", "shared_store") if name in request.fixturenames]
    defaults = {"clock": clock, "registry": registry}
    defaults["store"] = request.getfixturevalue(stores[0]) if stores else None
    built = []

    def build(name="model", **settings):
        built.append(se.Monitor(name, **defaults | settings))
        return built[-1]

    yield build
    for monitor in built:
        monitor.flush = lambda: None  # a test may have left the store down
        monitor.close()
