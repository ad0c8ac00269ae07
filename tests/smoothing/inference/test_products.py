"""Products by tiles, against the plain matrix product."""

import numpy as np
import pytest

from nearfit.smoothing.inference.products import squared_products


@pytest.mark.parametrize("shape", [(1, 1), (9, 0), (8, 16), (13, 3), (300, 77), (523, 700)])
@pytest.mark.parametrize("share", [0, 0.01, 1])
def test_any_shape_and_sparsity_on_any_threads(shape, share):
    random = np.random.default_rng(shape)
    matrix = random.normal(size=shape) * (random.random(shape) < share)
    one, two = (squared_products(matrix.__getitem__, shape, threads) for threads in (1, 2))
    assert one == two == pytest.approx(np.square(matrix @ matrix.T).sum(), rel=1e-12)
