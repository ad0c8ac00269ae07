"""Queries of several leading axes give what their rows do, in their own shape."""

import dask
import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import nearfit as nf
import nearfit.dask as nfd

RANDOM = np.random.default_rng(0)
KINDS = {
    "rows": (None, RANDOM.random((44, 3))),
    "one column": (None, RANDOM.random((44, 1))),
    "numbers": (None, RANDOM.random(44)),
    "dates": (None, RANDOM.integers(99, size=44).astype("M8[D]")),
    "strings": ("levenshtein", RANDOM.integers(999, size=44).astype(str)),
    "series": ("dtw", RANDOM.random((44, 5))),
    "channels": ("dtw", RANDOM.random((44, 5, 2))),
}


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("shape", [(4, 6), (2, 3, 4), (1, 24)])
def test_results_have_the_leading_shape(kind, shape):
    metric, both = KINDS[kind]
    points, rows = both[:20], both[20:]
    queries, expected = rows.reshape(shape + rows.shape[1:]), nf.nearest(points, rows, 2, metric)
    index, lazy = (
        nf.Index(points, metric),
        nfd.nearest(points, da.from_array(queries, 3), 2, metric),
    )
    computed = dask.compute(*lazy, scheduler="synchronous")
    for found in (nf.nearest(points, queries, 2, metric), index.nearest(queries, 2), computed):
        for own, flat in zip(found, expected, strict=True):
            assert_array_equal(own, flat.reshape(*shape, 2), strict=True)
    radii = expected.distances[:, 1]
    counts = index.count(queries, radii.reshape(shape))
    assert_array_equal(counts, index.count(rows, radii).reshape(shape), strict=True)
    assert_array_equal(index.within(queries, radii.reshape(shape)).counts, counts.ravel())
    assert_array_equal(nf.distances(points, queries, metric).min(-1), computed[0][..., 0])


def test_arguments_have_that_shape_or_are_broadcast_or_flat():
    points, queries = RANDOM.random((60, 2)), RANDOM.random((4, 5, 2))
    by, query_by = RANDOM.integers(2, size=(60, 2)), RANDOM.integers(2, size=(4, 5, 2))
    groups, at = RANDOM.integers(3, size=(4, 5)), np.arange(4)[:, None] / 4
    given = {"by": by, "valid": (points[:, 0], None), "groups": np.arange(60) % 3}
    flat = {"query_by": query_by.reshape(20, 2), "query_groups": groups.ravel(), "at": at.repeat(5)}
    expected = nf.nearest(points, queries.reshape(20, 2), **given, **flat).indices.reshape(4, 5, 1)
    for own in (flat, {"query_by": query_by, "query_groups": groups.tolist(), "at": at}):
        assert_array_equal(nf.nearest(points, queries.tolist(), **given, **own).indices, expected)
    with pytest.raises(nf.InputError, match=r"max_distance .* 20 queries, not of shape \(5, 4\)"):
        nf.nearest(points, queries, max_distance=np.ones((5, 4)))


def test_an_empty_grid_and_a_wrong_width():
    index = nf.Index(RANDOM.random((9, 3)))
    assert index.nearest(np.zeros((0, 4, 3)), 2).indices.shape == (0, 4, 2)
    with pytest.raises(nf.InputError, match="3 columns"):
        index.nearest(np.zeros((3, 4, 2)))
