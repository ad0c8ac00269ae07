from fractions import Fraction

import numpy as np
import pytest

from nearfit.core.doubledouble import ldl


def exact_factors(matrix):
    """L below the diagonal, and D·Lᵀ on and above it."""
    rows = np.array([list(map(Fraction, row)) for row in matrix.tolist()])
    for k in range(len(rows)):
        rows[k + 1 :, k] /= rows[k, k]
        rows[k + 1 :, k + 1 :] -= np.outer(rows[k + 1 :, k], rows[k, k + 1 :])
    return rows


@pytest.mark.parametrize("size", [1, 2, 8, 9, 10, 17, 26])
def test_factors_have_30_digits_and_stay_in_their_block(size):
    columns = np.random.default_rng(size).integers(-9, 10, (size, 4 * size))
    given, matrix = columns @ columns.T, np.full((size + 3, size + 3, 2), np.nan)
    lower = np.tril_indices(size)
    matrix[*lower, 0], matrix[*lower, 1] = given[lower], 0
    assert ldl.factor(matrix, size, 0.0) == size
    assert np.isnan(matrix[size:]).all()
    assert np.isnan(matrix[:, size:]).all()
    found = np.frompyfunc(Fraction, 1, 1)(matrix[:size, :size]).sum(axis=2)
    units = np.where(np.tri(size, k=-1), 1, given.max())
    assert (abs(found - exact_factors(given)) < 1e-30 * units).all()
