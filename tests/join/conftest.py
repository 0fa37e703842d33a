import pytest

from tests.conftest import store_url
from tests.join.joins import MemoryJoin, StoredJoin


def pytest_generate_tests(metafunc):
    stored = ["sqlite", "redis", "postgresql"]
    for fixture, kinds in (("shared_store", stored), ("any_store", ["memory", *stored])):
        is_chosen = any(
            fixture in each.args[0] for each in metafunc.definition.iter_markers("parametrize")
        )
        if fixture in metafunc.fixturenames and not is_chosen:
            metafunc.parametrize(fixture, kinds, indirect=True)


@pytest.fixture
def new_join(request):
    """Builds a join in the store that the test asks for."""
    (store,) = {"any_store", "shared_store", "redis_url"} & set(request.fixturenames)
    url, built = request.getfixturevalue(store), []

    def build(settings):
        built.append(MemoryJoin(settings) if url is None else StoredJoin(url, settings))
        return built[-1]

    yield build
    for join in built:
        join.close()


@pytest.fixture
def redis_url(redis_server):
    return redis_server.url


@pytest.fixture
def any_store(request, tmp_path):
    return store_url(request, tmp_path)


@pytest.fixture
def shared_store(request, tmp_path):
    return store_url(request, tmp_path)
