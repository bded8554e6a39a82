import numpy as np
import pytest

from tests.learners.harness import delayed, ensemble


@pytest.mark.parametrize("spoil", [np.asfortranarray, np.float32])
def test_wrong_arrays_are_refused_even_with_operations_that_passed(spoil):
    model, _ = ensemble(["ridge"], 2)
    ops, slot, x = delayed(np.ones((3, 2)), np.ones(3))
    model.run(ops, slot, x)
    with pytest.raises(TypeError):
        model.run(ops, slot, spoil(x))
