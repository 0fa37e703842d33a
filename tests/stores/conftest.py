import os
import shutil

import pytest

from streameval.backends import replica
from tests.servers import RedisServer

# The tests that start many processes are slow, and learn nothing new from a second kind of server.
ALSO_ON_VALKEY = ("test_sharing", "test_faults", "test_failovers", "test_settings")
# These take minutes more on PostgreSQL, so they run on it only with STREAMEVAL_ALL_STORES set.
SLOW_ON_POSTGRES = ("test_recycled_workers", "test_gevent_workers", "test_new_classes_are_as_if")


def pytest_generate_tests(metafunc):
    if "shared_store" in metafunc.fixturenames:
        valkey = ["valkey"] if metafunc.module.__name__.endswith(ALSO_ON_VALKEY) else []
        is_slow = metafunc.function.__name__.startswith(SLOW_ON_POSTGRES)
        postgres = ["postgresql"] if not is_slow or os.environ.get("STREAMEVAL_ALL_STORES") else []
        kinds = ["sqlite", "redis", *postgres, *valkey]
        metafunc.parametrize("shared_store", kinds, indirect=True)


def program_of(kind):
    if kind == "valkey" and not shutil.which("valkey-server"):
        pytest.skip("valkey-server is not installed")
    return f"{kind}-server"


@pytest.fixture(scope="session")
def _valkey_for_all(tmp_path_factory):
    server = RedisServer(tmp_path_factory.mktemp("valkey"), program=program_of("valkey")).start()
    yield server
    server.stop()


@pytest.fixture
def redis_server(request):
    """The server behind `shared_store`, if that is Valkey, or else Redis."""
    parameters = request.node.callspec.params if hasattr(request.node, "callspec") else {}
    kind = "valkey" if parameters.get("shared_store") == "valkey" else "redis"
    server = request.getfixturevalue(f"_{kind}_for_all")
    server.client.flushall()
    return server


@pytest.fixture
def shared_store(request, path):
    if request.param == "sqlite":
        return f"sqlite:///{path}"
    is_postgres = request.param == "postgresql"
    return request.getfixturevalue("postgres_server" if is_postgres else "redis_server").url


@pytest.fixture
def own_redis(tmp_path):
    """Not yet started. It keeps every write through a restart."""
    server = RedisServer(tmp_path, "--appendonly", "yes", "--appendfsync", "always")
    yield server
    server.stop()


@pytest.fixture(params=["redis", "valkey"])
def new_server(request, tmp_path_factory):
    """Starts servers of each kind, for what the two might do differently."""
    program, servers = program_of(request.param), []

    def start(*options):
        servers.append(RedisServer(tmp_path_factory.mktemp("server"), *options, program=program))
        return servers[-1].start()

    yield start
    for server in servers:
        server.stop()


@pytest.fixture
def path(tmp_path):
    return tmp_path / "store.sqlite"


@pytest.fixture
def eager_checkpoints(monkeypatch):
    monkeypatch.setattr(replica, "MIN_LOG_BYTES", 0)
    monkeypatch.setattr(replica, "KEPT_LOG_BYTES", 0)
