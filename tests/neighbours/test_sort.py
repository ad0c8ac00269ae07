"""The collector's sort is NumPy's by distance and then by row, however the distances lie."""

import numpy as np
import pytest

from nearfit.neighbours.collector.sort import RUN, sort

DISTANCES = {
    "even": lambda rng, n: rng.normal(size=n),
    "uneven": lambda rng, n: rng.lognormal(sigma=9, size=n),
    "tied": lambda rng, n: rng.choice([-0.0, 0.0, 1, 2], n),
    "equal": lambda rng, n: np.ones(n),
    "infinite": lambda rng, n: np.append(rng.random(n), np.inf)[1:],
    "widest": lambda rng, n: rng.uniform(-1, 1, n) * 1.7e308,
    "narrowest": lambda rng, n: rng.integers(99, size=n) * 5e-324,
}


@pytest.mark.parametrize("kind", DISTANCES)
@pytest.mark.parametrize("size", [0, 1, 32, 33, 64, 65, 130, 3000, 40_000])
def test_any_distances(kind, size):
    rng = np.random.default_rng(size)
    distances, rows = DISTANCES[kind](rng, size), rng.permutation(size)
    pairs = tuple(np.pad(each, (3, RUN), constant_values=7) for each in (distances, rows))
    to = np.zeros(5 + size + RUN), np.zeros(5 + size + RUN, np.int64)
    sort(pairs, 3, size, to, 5)
    order = np.lexsort([rows, distances])
    for given, used, found in zip((distances, rows), pairs, to, strict=True):
        np.testing.assert_array_equal(found[5 : 5 + size], given[order])
        assert (used[:3] == 7).all() and (used[3 + size :] == 7).all() and not found[:5].any()
