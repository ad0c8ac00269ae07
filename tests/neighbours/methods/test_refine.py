"""A user's lower bound changes how many points are measured, and no answer."""

import pickle

import numba
import numpy as np
import pytest

import nearfit as nf
from tests.neighbours.oracles import (
    SHAPES,
    assert_every_kind_of_query,
    assert_nearest,
    points_and_queries,
    ranked,
)

POINTS = np.random.default_rng(0).random((500, 3))


def blocks(u, v):
    return abs(u[0] - v[0]) + abs(u[1] - v[1]) + abs(u[2] - v[2])


def two_blocks(u, v):
    return abs(u[0] - v[0]) + abs(u[1] - v[1])


def of_sums(u, v):
    """True in exact arithmetic, though rounding can make it the larger."""
    return abs(u.sum() - v.sum())


def matrix(points, queries, function=blocks):
    return np.array([[function(query, point) for point in points] for query in queries])


@pytest.mark.parametrize("bound", [two_blocks, blocks, lambda u, v: -np.inf])
@pytest.mark.parametrize("shape", SHAPES)
def test_every_kind_of_query(shape, bound):
    rng = np.random.default_rng(0)
    points, queries = points_and_queries(shape, rng, 60, 8, 3)
    index = nf.Index(points, nf.Metric(blocks, lower_bound=bound))
    assert index.method == "filter"
    assert_every_kind_of_query(index, queries, matrix(points, queries), matrix(points, points), rng)


def test_a_bound_that_rounds_upward_loses_no_neighbour():
    points = np.vstack([POINTS[:50] + step * 1e-16 * np.arange(3) for step in range(6)])
    found = nf.nearest(points, POINTS[:50], 3, nf.Metric(blocks, lower_bound=of_sums))
    assert_nearest(found, ranked(matrix(points, POINTS[:50])), 3)


def test_only_points_within_the_kth_distance_by_their_bounds_are_measured():
    calls = []

    def counted(a, b):
        calls.append(b)
        return len(a ^ b)

    sets = [frozenset(range(n % 7, n)) for n in range(200)]
    index = nf.Index(sets, nf.Metric(counted, lower_bound=lambda a, b: abs(len(a) - len(b))))
    calls.clear()
    kth = index.nearest([sets[90]], 5, mask=np.arange(200) != 91).distances[0, -1]
    near = [each for each in sets if abs(len(each) - len(sets[90])) <= kth and each != sets[91]]
    assert sorted(calls, key=max) == near


@pytest.mark.parametrize("wrap", [numba.njit, lambda function: function])
def test_both_functions_may_be_compiled(wrap):
    metric = nf.Metric(wrap(blocks), lower_bound=wrap(two_blocks))
    index, queries = nf.Index(POINTS, metric), np.tile(POINTS + 0.01, (8, 1))
    np.testing.assert_array_equal(
        index.nearest(queries, 3), nf.nearest(POINTS, queries, 3, "manhattan", method="scan")
    )
    assert index.compiled


def test_a_wrong_bound_is_refused():
    with pytest.raises(nf.InputError, match=r"lower_bound gives .* distance is only"):
        nf.Index(POINTS, nf.Metric(two_blocks, lower_bound=blocks))
    index = nf.Index(POINTS, nf.Metric(blocks, lower_bound=lambda u, v: 99 * (u[0] > 1)))
    with pytest.raises(nf.InputError, match="gives 99 for query 1 and row"):
        index.nearest([[0, 0, 0], [2, 0, 0]])
    with pytest.raises(nf.InputError, match="lower_bound must take two points"):
        nf.Metric(blocks, lower_bound=0.5)


@pytest.mark.parametrize("method", ["auto", "filter"])
def test_it_is_saved_and_opens_with_or_without_its_bound(method, tmp_path):
    metric = nf.Metric(blocks, lower_bound=two_blocks)
    index = nf.Index(POINTS, metric, method=method)
    index.save(tmp_path / "index")
    again = [nf.load(tmp_path / "index", metric=each) for each in (metric, blocks)]
    again.append(pickle.loads(pickle.dumps(index)))
    assert [each.method for each in again] == ["filter", "scan", "filter"]
    for each in again:
        assert_nearest(each.nearest(POINTS[:3], 2), ranked(matrix(POINTS, POINTS[:3])), 2)
