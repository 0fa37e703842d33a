import pytest

from tests.join.joins import MemoryJoin, StoredJoin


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
