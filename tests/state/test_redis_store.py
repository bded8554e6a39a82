import uuid

import pytest
import redis

from deploy.stack.server import free_port
from state.errors import CheckpointError, StoreConflictError, StoreUnavailableError
from state.stores.redis import RedisStore
from tests.state.test_checkpoint import Model


@pytest.fixture
def connection(redis_server):
    return redis.Redis.from_url(redis_server.url)


@pytest.fixture
def key():
    return uuid.uuid4().hex


def owner(connection, key):
    store = RedisStore(connection, key)
    store.claim()
    return store


def save_more(model, store):
    model.learn(range(model.table.uses, model.table.uses + 5))
    changes = model.journal.changes({})
    store.save(changes)
    return changes


def restored(store):
    model = Model()
    model.journal.load(store.load())
    return model


def test_deltas_add_up_and_retired_chunks_go(connection, key):
    store, model = owner(connection, key), Model(limit=20)
    assert store.load() is None
    for _ in range(30):
        changes = save_more(model, store)
    assert restored(store).content() == model.content()
    assert connection.hlen(key) == 3 + len(changes.manifest.chunks)


def test_an_earlier_owner_is_fenced(connection, key):
    zombie, model = owner(connection, key), Model()
    save_more(model, zombie)
    before, successor = model.content(), owner(connection, key)
    with pytest.raises(StoreConflictError):
        save_more(model, zombie)
    with pytest.raises(StoreConflictError):
        zombie.save(model.journal.changes({}))
    assert restored(successor).content() == before


def test_a_save_whose_reply_was_lost_can_be_repeated(connection, key):
    store, model = owner(connection, key), Model()
    store.save(save_more(model, store))
    assert restored(store).content() == model.content()


def test_a_delta_is_refused_on_top_of_older_data(connection, key):
    store, model = owner(connection, key), Model()
    save_more(model, store)
    older = connection.dump(key)
    save_more(model, store)
    connection.restore(key, 0, older, replace=True)
    with pytest.raises(StoreConflictError):
        save_more(model, store)
    assert len(restored(store).table) == 5


def test_a_missing_chunk_is_noticed(connection, key):
    store = owner(connection, key)
    connection.hdel(key, f"chunk:{save_more(Model(), store).added[0].name}")
    with pytest.raises(CheckpointError, match="incomplete"):
        restored(store)


def test_unreachable_is_not_empty():
    with pytest.raises(StoreUnavailableError):
        RedisStore(redis.Redis("127.0.0.1", free_port(), retry=None), "key").load()
