import os
import subprocess
import sys

import dask.array as da
import pytest

SCRIPT = """
import dask, dask.array as da, numpy as np, nearfit as nf, nearfit.dask as nfd
from numpy.testing import assert_allclose, assert_array_equal
assert da.array_expr_enabled()
rows = np.random.default_rng(0).random((100, 3))
lazy = da.from_array(rows, chunks=(30, 2)) + 0

fit = nfd.fit(lazy[:, 0], lazy[:, 1].rechunk(45), 2)
assert_allclose(fit.coef, nf.fit(rows[:, 0], rows[:, 1], 2).coef, rtol=1e-13)

first, second = nfd.nearest(lazy, k=2), nfd.nearest(lazy[::-1], rows, 2)
expected = nf.nearest(rows, k=2), nf.nearest(rows[::-1], rows, 2)
for found, right in zip(dask.compute(*first, *second), [*expected[0], *expected[1]]):
    assert_array_equal(found, right)
assert (first.indices + 1).sum().compute() == (expected[0].indices + 1).sum()
one = nfd.nearest(lazy, lazy[5], 2)
assert_array_equal(one.indices.compute(), nf.nearest(rows, rows[5], 2).indices)

x, by = rows[:, 0], rows[:, 2] < 0.5
assert_allclose(nfd.loess_many(x, lazy).fitted.compute(), nf.loess_many(x, rows).fitted)
found = nfd.loess_many(x, lazy[:, 1], by=by).fitted.compute()
assert_allclose(found, nf.loess_many(x, rows[:, 1], by=by).fitted)
assert list(nfd.loess_many(x, lazy[:, 1], by=x == x[0]).failed) == [True]
"""


@pytest.mark.skipif(not hasattr(da, "array_expr_enabled"), reason="this Dask is too old")
def test_arrays_that_are_expressions():
    environment = os.environ | {"DASK_ARRAY__QUERY_PLANNING": "True"}
    done = subprocess.run([sys.executable, "-c", SCRIPT], env=environment, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
