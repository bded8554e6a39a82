import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from state.columns import Fixed, Lists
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
