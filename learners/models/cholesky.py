"""A small positive definite solver for kernels. Unlike LAPACK's, its sums have the same order on every CPU."""

from learners.jit import helper
from state.arrays import Floats, Floats2


@helper
def solve_in_place(matrix: Floats2, vector: Floats) -> None:
    """Replace `vector` with the solution, by the square-root-free factorisation. Only the lower triangle is read."""
    size = len(vector)
    for i in range(size):
        # The upper triangle takes the unit factor, transposed; the lower, that factor times its pivots.
        for j in range(i + 1):
            total = matrix[i, j]
            for k in range(j):
                total -= matrix[i, k] * matrix[k, j]
            if j < i:
                matrix[i, j] = total
                matrix[j, i] = total * matrix[j, j]
                vector[i] -= matrix[j, i] * vector[j]
            else:
                matrix[i, i] = 1 / total
    for i in range(size - 1, -1, -1):
        total = vector[i] * matrix[i, i]
        for j in range(i + 1, size):
            total -= matrix[i, j] * vector[j]
        vector[i] = total
