from collections import Counter

import pytest

from tests.simulation.seeds import CALL_FAULTS, UPSETS, simulate

_SEEDS_PER_TEST = 50


@pytest.mark.parametrize("first", range(0, 200, _SEEDS_PER_TEST))
def test_faults_change_nothing(first):
    struck = sum(map(simulate, range(first, first + _SEEDS_PER_TEST)), Counter())
    assert set(struck) == {*CALL_FAULTS, *UPSETS, "large_state", "draft"}


def test_a_seed_repeats_exactly():
    assert [simulate(seed) for seed in range(5)] == [simulate(seed) for seed in range(5)]
