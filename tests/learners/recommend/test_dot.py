import numpy as np
import pytest

from learners.jit import kernel
from learners.recommend.ranking.dot import dot
from learners.recommend.singles import Singles


@kernel
def _dot(left: Singles, right: Singles) -> float:
    return dot(left, right)


@pytest.mark.parametrize("length", [4, 32, 252])
def test_the_sums_keep_their_order_at_any_alignment(length):
    left, right = np.random.default_rng(0).normal(size=(2, length + 1)).astype(np.float32)[:, 1:]
    a, b, c, d = (left * right).reshape(-1, 4).cumsum(axis=0)[-1]
    assert _dot(left, right) == (a + b) + (c + d)
