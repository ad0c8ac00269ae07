"""Packets of queries give the plain scan's answers, and leave few queries to the other search."""

import numpy as np
import pytest

import nearfit as nf
from nearfit.neighbours.methods.bvh.tree import BVH
from tests.neighbours.oracles import (
    SHAPES,
    assert_hits,
    assert_nearest,
    plain_distances,
    points_and_queries,
    ranked,
)


@pytest.fixture
def answered(monkeypatch):
    """For each query that was offered to packets, whether they answered it."""
    outcomes, search = [], BVH._search_packets

    def watched(self, chunk, *arguments):
        left = search(self, chunk, *arguments)
        outcomes.extend(~np.isin(np.arange(len(chunk.indices)), left))
        return left

    monkeypatch.setattr(BVH, "_search_packets", watched)
    return outcomes


def check(index, queries, matrix, own_matrix):
    everything = ranked(matrix)
    for k in (1, 7, 8, 70):
        assert_nearest(index.nearest(queries, k), everything, k)
        for _ in range(2):  # one query to a packet, and the second time through a bound kernel
            assert_nearest(index.nearest(queries[:25], k), everything[:25], k)
    radii = np.array([distances[i % 50] for i, (distances, _) in enumerate(everything)])
    for limit in (radii, np.median(radii), 0):
        expected = ranked(matrix, limit=limit)
        assert_hits(index.within(queries, limit), expected)
        assert index.count(queries, limit).tolist() == [len(rows) for _, rows in expected]
        assert_nearest(index.nearest(queries, 20, max_distance=limit), expected, 20)
    others = ranked(own_matrix, ~np.eye(len(index), dtype=bool))
    assert_nearest(index.nearest(k=3), others, 3)
    for rank in (2, 90):
        radius = np.median([distances[rank] for distances, _ in others])
        assert index.count(None, radius).tolist() == [(d <= radius).sum() for d, _ in others]
        expected = np.argwhere(np.triu(own_matrix <= radius, 1))
        np.testing.assert_array_equal(index.pairs(radius), expected)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(
    ("metric", "d"), [("euclidean", 2), ("euclidean", 16), ("sqeuclidean", 3), ("chebyshev", 4)]
)
def test_norms(metric, d, shape, answered):
    points, queries = points_and_queries(shape, np.random.default_rng(d), 600, 260, d)
    matrices = (plain_distances(points, rows, metric) for rows in (queries, points))
    check(nf.Index(points, metric, method="tree"), queries, *matrices)
    assert np.mean(answered) > 0.9


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("p", [3, 4])
def test_higher_norms(p, shape, answered):
    points, queries = points_and_queries(shape, np.random.default_rng(p), 600, 260, 5)
    # Powers of these underflow and overflow, and the last needs a projection.
    for scale in (1, 1e-105, 1e105, 1e-200) if (shape, p) == ("normal", 3) else (1,):
        own, asked = points * scale, queries * scale
        matrices = (nf.distances(own, rows, "minkowski", p=p) for rows in (asked, own))
        check(nf.Index(own, "minkowski", p=p, method="tree"), asked, *matrices)
        assert scale != 1 or np.mean(answered) > 0.9


@pytest.mark.parametrize(("filled", "expected"), [(2, 16), (8, 1)])
def test_the_nearest_goes_by_packets_only_in_few_dimensions(filled, expected, monkeypatch):
    rng, used, packets = np.random.default_rng(0), set(), BVH._packets

    def watched(self, chunk, collector, lanes, scratch):
        used.add(lanes)
        return packets(self, chunk, collector, lanes, scratch)

    monkeypatch.setattr(BVH, "_packets", watched)
    axes = np.linalg.qr(rng.normal(size=(8, 8)))[0][:filled]
    points, queries = np.split(rng.random((5000, filled)) @ axes, [4000])
    found = nf.nearest(points, queries, 1, method="tree")
    assert used == {expected}
    np.testing.assert_array_equal(found.indices[:, 0], nf.distances(points, queries).argmin(axis=1))


def test_periodic_box(answered):
    rng, box = np.random.default_rng(0), np.array([1.0, np.inf, 0.5])
    for rows in (rng.random((2700, 3)), rng.integers(16, size=(2700, 3)) / 16):
        points, queries = np.split(rows * [1, 1, 0.5], [2000])
        matrices = (plain_distances(points, each, box=box) for each in (queries, points))
        check(nf.Index(points, box=box, method="tree"), queries, *matrices)
    assert np.mean(answered) > 0.9


@pytest.mark.parametrize("spread", [1e-7, 0.1, 10])
@pytest.mark.parametrize("centre", [(51, 0), (-51, 180), (-20, 100)])
def test_places_on_either_side_of_the_globe(centre, spread, answered):
    rng = np.random.default_rng(0)
    points, queries = (
        at + rng.uniform(-spread, spread, (count, 2))
        for at, count in [((51, 0), 500), (centre, 260)]
    )
    matrices = (nf.distances(points, rows, "great_circle") for rows in (queries, points))
    check(nf.Index(points, "great_circle", method="tree"), queries, *matrices)
    assert np.mean(answered) > 0.5


@pytest.mark.parametrize("scale", [2.0**-990, 2.0**990])
def test_extreme_magnitudes(scale, answered):
    points, queries = points_and_queries("normal", np.random.default_rng(0), 400, 260, 3)
    found = nf.nearest(points * scale, queries * scale, 5, method="tree")
    expected = [(d * scale, rows) for d, rows in ranked(plain_distances(points, queries))]
    assert_nearest(found, expected, 5)
    assert len(answered) == sum(answered) == 260


def test_queries_that_tie_with_too_many_points_are_left(answered):
    rng = np.random.default_rng(0)
    points, queries = rng.random((2000, 2)), rng.random((400, 2))
    queries[200::3] *= 10.0 ** rng.integers(1, 150, (67, 1))
    found = nf.nearest(points, queries, 2, method="tree", threads=1)
    assert_nearest(found, ranked(plain_distances(points, queries)), 2)
    assert 0.5 <= np.mean(answered) < 1


def test_counts_too_large_for_packets(answered):
    points = np.random.default_rng(0).random((2500, 2))
    index, mask = nf.Index(points, method="tree"), np.arange(2500) % 7 > 0
    is_near = (plain_distances(points, points) <= 0.6) & ~np.eye(2500, dtype=bool)
    np.testing.assert_array_equal(index.count(None, 0.6), is_near.sum(axis=1))
    np.testing.assert_array_equal(index.count(None, 0.6, mask=mask), (is_near & mask).sum(axis=1))
    assert np.mean(answered) < 0.5


@pytest.mark.parametrize("count", [500, 20_000])
def test_only_scattered_queries_are_sorted(count):
    rng = np.random.default_rng(0)
    tree = nf.Index(rng.random((count, 2)), method="tree")._current.segments[0].structure.method
    grid = np.stack(np.meshgrid(*[np.arange(300) / 300] * 2), axis=-1).reshape(-1, 2)
    assert tree._order(type(tree.points)(grid), 1) is None
    order = tree._order(type(tree.points)(shuffled := rng.permutation(grid)), 2)
    np.testing.assert_array_equal(np.sort(order), np.arange(len(grid)))
    assert np.abs(np.diff(shuffled[order], axis=0)).mean() < 0.01


@pytest.mark.parametrize("method", ["tree", "scan"])
def test_copies_of_a_query_are_searched_once(method, answered):
    rng = np.random.default_rng(0)
    points, distinct = rng.integers(9, size=(300, 3)) / 2, rng.integers(-3, 4, size=(200, 3)) * 1.0
    copies = rng.integers(200, size=9000)
    found = nf.nearest(points, distinct[copies], 12, max_distance=2, method=method, threads=1)
    expected = ranked(plain_distances(points, distinct), limit=2)
    assert_nearest(found, [expected[row] for row in copies], 12)
    assert len(answered) <= 200


@pytest.mark.parametrize("d", [12, 20])
def test_zeros_of_either_sign_are_searched_once_and_read_back_as_given(d, tmp_path):
    points = np.round(np.random.default_rng(0).normal(size=(1500, d)) / 5)
    nf.Index(points, method="tree").save(tmp_path / "zeros.nearfit")
    index = nf.load(tmp_path / "zeros.nearfit")
    tree = index._current.segments[0].structure.method
    assert len(tree.nodes.rows) == len(np.unique(points + 0.0, axis=0))
    assert index.points().tobytes() == points.tobytes()
    assert_nearest(index.nearest(points[:50], 5), ranked(plain_distances(points, points[:50])), 5)
