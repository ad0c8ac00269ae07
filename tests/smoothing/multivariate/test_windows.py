import numpy as np
import pytest

from nearfit.smoothing.multivariate.windows import kd_order


@pytest.mark.parametrize("values", [1, 2, 7, 10**9])
@pytest.mark.parametrize(("count", "depth"), [(1, 9), (9, 9), (256, 9), (700, 9), (700, 2)])
def test_each_cell_is_halved_along_a_predictor(count, depth, values):
    points = np.random.default_rng(count).integers(values, size=(count, 3)).astype(float)
    order = kd_order(points, np.ones(3), depth)
    assert sorted(order) == list(range(count))
    for size in [size for size in (1024, 512, 256, 128, 64, 32, 16) if size < 2 * count][:depth]:
        for start in range(0, count - size // 2, size):
            lower, upper = np.split(points[order[start : start + size]], [size // 2])
            assert (lower.max(axis=0) <= upper.min(axis=0)).any()
