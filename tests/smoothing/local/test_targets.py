"""Sorting by keys, against NumPy's sort."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from nearfit.smoothing.local.targets import sort_with_rows
from tests.smoothing import hard

KINDS = hard.X_KINDS | {
    "all of float64": lambda random, n: (
        random.choice([-1, 1], n) * 10 ** random.uniform(-323, 308, n)
    ),
    "zeros of both signs": lambda random, n: random.choice([-0.0, 0.0, -5e-324, 5e-324], n),
    "one value": lambda random, n: np.full(n, -3.0),
}


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("sign", [1, -1])
def test_values_come_in_order_with_their_rows(kind, sign):
    values = sign * KINDS[kind](np.random.default_rng(0), 5000)
    ordered, order = sort_with_rows(values)
    order = np.arange(5000) if order is None else order
    assert_array_equal(ordered, np.sort(values))
    assert_array_equal(values[order], ordered)
    assert_array_equal(np.sort(order), np.arange(5000))
