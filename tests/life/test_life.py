"""Short random lives. The soak `lives` plays long ones."""

import pytest

from tests.life.life import play


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(12))
def test_every_reader_agrees_with_the_model(shared_store, seed):
    play(shared_store, seed + 100 * shared_store.startswith("redis"), steps=50)


@pytest.mark.parametrize("seed", range(200, 204))
def test_every_reader_of_postgresql_agrees_with_the_model(postgres_server, seed):
    play(postgres_server.url, seed, steps=50)
