import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from nearfit.core.stats.runs import Runs


@pytest.mark.parametrize("sizes", [[1], [6], [7], [5, 5, 5], [1, 8, 2, 31, 1]])
def test_each_run_gets_what_numpy_gives_for_it(sizes):
    runs = Runs.of_sizes(sizes)
    values, others = np.random.default_rng(0).integers(0, 9, (2, sum(sizes))) / 7
    parts = np.split(values, runs.starts[1:-1])
    for name in ("sum", "mean", "min", "max", "median"):
        assert_allclose(getattr(runs, name)(values), list(map(getattr(np, name), parts)), 1e-15)
    assert_array_equal(runs.count(values > 0.5), [(part > 0.5).sum() for part in parts])
    assert_array_equal(runs.argmax(values) - runs.firsts, list(map(np.argmax, parts)))
    assert_array_equal(runs.positions, np.concatenate(list(map(np.arange, sizes))))
    ordered = np.concatenate(list(map(np.sort, parts)))
    assert_array_equal(runs.sort(values), ordered)
    assert_array_equal(values[runs.order(values)], ordered)
    assert_array_equal(runs.ranked(values, runs.sizes // 3), ordered[runs.firsts + runs.sizes // 3])
    owners = runs.repeat(np.arange(len(sizes)))
    assert_array_equal(runs.order(values, others), np.lexsort([others, values, owners]))
