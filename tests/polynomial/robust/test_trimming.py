import numpy as np
import pytest
from numpy.testing import assert_array_equal

from nearfit.polynomial.robust.trimming import best_halves


@pytest.mark.parametrize("noise", [0, 0.01])
def test_each_group_keeps_half_its_rows_and_none_that_is_wild(noise):
    rng, sizes = np.random.default_rng(0), np.arange(10, 140)
    xs = [rng.uniform(-1, 1, size) for size in sizes]
    design = np.hstack([np.linalg.qr(np.vander(x, 3))[0].T for x in xs])
    is_wild = np.hstack([np.arange(size) % 4 == 0 for size in sizes])
    y = np.hstack(xs) ** 2 + noise * rng.normal(size=len(is_wild)) + 50 * is_wild
    kept = best_halves(design, y, sizes, 2)
    assert not (kept & is_wild).any()
    firsts = sizes.cumsum() - sizes
    assert_array_equal(np.add.reduceat(kept, firsts, dtype=int), (sizes + 4) // 2)
    for group in (0, 55):
        own = slice(firsts[group], firsts[group + 1])
        assert_array_equal(best_halves(design[:, own], y[own], sizes[[group]], 1), kept[own])
