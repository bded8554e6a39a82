import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from state.columns import Fixed, Lists
from state.memory import grown
from state.table import ABSENT, Table


def count_events(batches, limit):
    table = Table(limit)
    seen = table.add("seen", Fixed(np.int64))
    for keys in batches:
        for _, rows in table.admit_in_spans(keys):
            np.add.at(seen.array, rows, 1)
    return table, {key: (row, int(seen.array[row])) for key, row in table.rows.items()}


@settings(derandomize=True, deadline=None)
@given(st.lists(st.lists(st.integers(0, 60).map(str), max_size=50)), st.integers(1, 40))
def test_eviction_ignores_batch_boundaries(batches, limit):
    table, counts = count_events(batches, limit)
    one_by_one, expected = count_events([[key] for keys in batches for key in keys], limit)
    assert counts == expected
    assert table.evictions == one_by_one.evictions
    assert len(table) <= limit


def test_the_least_recently_used_key_goes_and_its_row_starts_blank():
    table, counts = count_events([["a", "b", "b", "c", "a", "d"]], limit=3)
    assert counts == {"a": (0, 2), "c": (2, 1), "d": (1, 1)}
    assert table.evictions == 1


def test_finding_a_key_changes_nothing():
    table = Table(10)
    assert table.find(["a"]).tolist() == [ABSENT]
    assert len(table) == 0
    assert not table.changed.any()


def test_pooled_lists_match_python_lists():
    random = np.random.default_rng(0)
    table, expected = Table(20), {}
    lists = table.add("lists", Lists(np.int32))
    for step in range(3000):
        key = str(random.integers(20))
        if random.random() < 0.03:
            table.erase(key)
            expected.pop(key, None)
            continue
        (row,) = rows = table.admit([key])
        lists.reserve(rows, lists.length[rows] + 1)
        lists.pool[lists.start[row] + lists.length[row]] = step
        lists.length[row] += 1
        expected.setdefault(key, []).append(step)
    held = {key: lists.pool[lists.start[row] :][: lists.length[row]].tolist() for key, row in table.rows.items()}
    assert held == expected
    assert len(lists.pool) < 3000 * 2


def test_a_large_column_grows_where_it_is():
    table = Table(100_000)
    wide = table.add("wide", Fixed(np.float64, (1000,)))
    table.reach(100)
    wide.array[:100, 0] = 7
    address = wide.array.ctypes.data
    table.reach(50_000)
    assert wide.array.ctypes.data == address
    assert wide.array[:200, 0].tolist() == [7] * 100 + [0] * 100


def test_a_column_grows_by_copying_where_its_reservation_is_refused(monkeypatch):
    monkeypatch.setattr("state.memory._MOST_RESERVED_BYTES", 1 << 62)
    table = Table(1 << 48)
    wide = table.add("wide", Fixed(np.float64, (1000,)))
    table.reach(100)
    wide.array[:100, 0] = 7
    table.reach(1000)
    assert wide.array[:, 0].sum() == 700


def test_a_column_reserves_nothing_under_a_limit_on_addresses(monkeypatch):
    monkeypatch.setattr("resource.getrlimit", lambda _: (1 << 40, 1 << 40))
    assert grown(np.zeros((0, 1000), np.uint8), 1000, 100_000).flags.owndata


def test_a_large_table_evicts_its_oldest_keys_a_few_at_a_time(monkeypatch):
    monkeypatch.setattr("state.table._MOST_EVICTED", 3)
    random, table, by_age = np.random.default_rng(0), Table(320), {}
    for key in map(str, random.integers(400, size=5000)):
        if key not in by_age and len(by_age) == 320:
            by_age = dict.fromkeys(list(by_age)[3:])
        by_age.pop(key, None)
        by_age[key] = None
        list(table.admit_in_spans([key]))
        if random.random() < 0.01:
            table.restore(table.keys, table.uses, table.evictions)
        assert table.rows.keys() == by_age.keys()
    assert table.live_rows().tolist() == sorted(table.rows.values())
