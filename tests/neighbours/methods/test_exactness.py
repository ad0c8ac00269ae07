"""Every method gives the plain scan's answer to every kind of query."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist

import nearfit as nf
from tests.neighbours.oracles import (
    SHAPES,
    assert_every_kind_of_query,
    assert_hits,
    assert_nearest,
    plain_distances,
    points_and_queries,
    ranked,
)

METHODS = ["scan", "tree", "filter"]


def check(points, queries, metric, method, rng, measure=None, **options):
    measure = measure or (lambda rows: nf.distances(points, rows, metric, **options))
    index = nf.Index(points, metric, method=method, **options)
    assert index.method == method
    assert_every_kind_of_query(index, queries, measure(queries), measure(points), rng)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(
    ("metric", "d"),
    [
        ("euclidean", 1),
        ("euclidean", 3),
        ("euclidean", 9),
        ("sqeuclidean", 5),
        ("manhattan", 4),
        ("chebyshev", 4),
    ],
)
def test_norms_match_numpy_bit_for_bit(metric, d, shape, method):
    rng = np.random.default_rng(d)
    for n in (1, 33, 500):
        points, queries = points_and_queries(shape, rng, n, 20, d)
        check(points, queries, metric, method, rng, partial(plain_distances, points, metric=metric))


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(
    ("metric", "d", "methods", "options"),
    [
        ("euclidean", 37, METHODS, {}),
        ("manhattan", 37, METHODS, {}),
        ("minkowski", 5, ["scan", "tree"], {"p": 3.5}),
        ("minkowski", 5, ["tree"], {"p": 0.5}),
        ("cosine", 21, METHODS, {}),
        ("correlation", 21, METHODS, {}),
        ("inner_product", 19, ["scan", "filter"], {}),
        ("mahalanobis", 18, METHODS, {"VI": np.eye(18) + np.outer(np.arange(18), np.arange(18))}),
        ("hamming", 6, ["scan", "tree"], {}),
    ],
)
def test_other_metrics_match_their_own_distances(metric, d, methods, options, shape):
    rng = np.random.default_rng(d)
    points, queries = points_and_queries(shape, rng, 400, 16, d)
    for method in methods:
        check(points, queries, metric, method, rng, **options)


@pytest.mark.parametrize("method", ["scan", "tree"])
@pytest.mark.parametrize("metric", ["hamming", "jaccard"])
@pytest.mark.parametrize("d", [3, 64, 150])
def test_bits_match_scipy(metric, d, method):
    rng = np.random.default_rng(d)
    points, queries = np.split(rng.random((330, d)) < 0.3, [300])
    check(points, queries, metric, method, rng, lambda rows: cdist(rows, points, metric))


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("metric", ["great_circle", "haversine"])
def test_places_on_a_sphere(metric, method):
    rng = np.random.default_rng(0)
    grid = np.column_stack([rng.integers(-6, 7, 200) * 15.0, rng.integers(-12, 25, 200) * 15.0])
    close = np.array([51.5, 180]) + rng.normal(size=(200, 2)) * 1e-8
    places = rng.permutation(np.vstack([grid, close]))
    places = places if metric == "great_circle" else np.radians(places)
    check(places[:370], places[370:], metric, method, rng)


@pytest.mark.parametrize("method", ["scan", "tree"])
def test_periodic_box(method):
    rng, box = np.random.default_rng(0), np.array([1.0, 2.5, np.inf, 0.5])
    for rows in (rng.random((630, 4)), rng.integers(8, size=(630, 4)) / 8):
        points, queries = np.split(rows * [1, 2.5, 1, 0.5], [600])
        measure = partial(plain_distances, points, box=box)
        check(points, queries, "euclidean", method, rng, measure, box=box)


@pytest.mark.parametrize("method", METHODS)
def test_float32_is_measured_in_float64(method):
    rng = np.random.default_rng(0)
    points, queries = map(np.float32, points_and_queries("clusters", rng, 500, 20, 3))
    check(points, queries, "euclidean", method, rng, lambda rows: plain_distances(points, rows))


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("scale", [2.0**-990, 2.0**-530, 2.0**530, 2.0**990])
def test_extreme_magnitudes_are_rescaled(scale, method):
    points, queries = points_and_queries("normal", np.random.default_rng(0), 400, 20, 3)
    found = nf.nearest(points * scale, queries * scale, 5, method=method)
    expected = [(d * scale, rows) for d, rows in ranked(plain_distances(points, queries))]
    assert_nearest(found, expected, 5)


@pytest.mark.parametrize("method", METHODS)
def test_queries_far_from_all_points(method):
    rng = np.random.default_rng(0)
    points = rng.normal(size=(400, 20))
    queries = rng.normal(size=(60, 20)) * 10.0 ** np.arange(-150, 150, 5)[:, None]
    assert_nearest(
        nf.nearest(points, queries, 3, method=method), ranked(nf.distances(points, queries)), 3
    )


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(("method", "d"), [("tree", 3), ("filter", 8), ("auto", 8)])
def test_batches_and_threads_change_nothing(method, d, shape):
    """Enough points and queries for ordering, guessed radii, cells and sampled limits."""
    points, queries = points_and_queries(shape, np.random.default_rng(1), 5000, 1500, d)
    index, some = nf.Index(points, method=method), np.arange(0, 1500, 25)
    matrix = plain_distances(points, queries[some])
    for k in (1, 6, 40, 150):
        whole = index.nearest(queries, k, threads=3)
        assert_nearest(nf.Neighbours(*(each[some] for each in whole)), ranked(matrix), k)
        np.testing.assert_array_equal(index.nearest(queries, k, threads=1), whole)
        for row in some[:4]:
            np.testing.assert_array_equal(
                index.nearest(queries[row], k), [each[row] for each in whole]
            )
    radii = whole.distances[:, 20]
    hits = index.within(queries, radii)
    for row, expected in zip(some, ranked(matrix, limit=radii[some]), strict=True):
        np.testing.assert_array_equal(hits[row], expected)


def test_one_query_shares_a_long_scan_between_threads():
    points = np.random.default_rng(0).integers(40, size=(200_000, 3))
    found = nf.nearest(points, points[:1], 9, method="scan", threads=3)
    assert_nearest(found, ranked(plain_distances(points, points[:1])), 9)


@pytest.mark.parametrize("method", METHODS)
def test_no_queries_among_many_points(method):
    points = np.random.default_rng(0).random((200_000, 3))
    index = nf.Index(points, method=method, threads=3)
    assert index.nearest(points[:0], 40).indices.shape == (0, 40)
    assert len(index.within(points[:0], 1)) == len(index.count(points[:0], 1)) == 0


def test_a_tree_as_deep_as_the_range_of_floats():
    points = np.concatenate([2.0 ** np.arange(-500, 500, 0.25), -(2.0 ** np.arange(-500, 500))])[
        :, None
    ]
    found = nf.nearest(points, points[::7], 3, method="tree")
    assert_nearest(found, ranked(np.abs(points[::7] - points.T)), 3)


def test_batches_of_hits_are_bounded_and_complete():
    points, queries = points_and_queries("normal", np.random.default_rng(0), 300, 50, 3)
    expected = ranked(plain_distances(points, queries), limit=1.2)
    done = 0
    for first, hits in nf.Index(points).within_batches(queries, 1.2, max_hits=60):
        assert first == done and (len(hits.indices) <= 60 or len(hits) == 1)
        done += len(hits)
        assert_hits(hits, expected[first:done])
    assert done == 50


@pytest.mark.parametrize("shape", ["normal", "lattice", "lognormal"])
@pytest.mark.parametrize(("metric", "d"), [("euclidean", 3), ("sqeuclidean", 5), ("chebyshev", 4)])
def test_counts_of_whole_boxes(metric, d, shape):
    rng = np.random.default_rng(0)
    points, queries = points_and_queries(shape, rng, 4000, 40, d)
    matrix = plain_distances(points, queries, metric)
    radii = np.append(matrix[np.arange(39), rng.integers(4000, size=39)], np.inf)
    counts = nf.Index(points, metric, method="tree").count(queries, radii)
    assert counts.tolist() == (matrix <= radii[:, None]).sum(axis=1).tolist()


@pytest.mark.parametrize("shape", ["normal", "lattice"])
def test_groups_that_fill_whole_boxes(shape):
    points, queries = points_and_queries(shape, np.random.default_rng(0), 4000, 40, 3)
    groups, query_groups = (np.int64(rows[:, 0] > 0.25) for rows in (points, queries))
    groups[::500] = 2
    found = nf.nearest(points, queries, 5, groups=groups, query_groups=query_groups, method="tree")
    assert_nearest(
        found, ranked(plain_distances(points, queries), groups != query_groups[:, None]), 5
    )


def test_subnormal_distances_are_found_again():
    points, queries = np.split(np.random.default_rng(0).normal(size=(600, 3)) * 1e-320, [550])
    radii = nf.distances(points, queries).min(axis=1)
    assert nf.Index(points, method="tree").count(queries, radii).all()


@pytest.mark.parametrize("d", [2, 17, 40])
@pytest.mark.parametrize("side", [1, 3e9])
@pytest.mark.parametrize(
    ("metric", "options"),
    [("euclidean", {}), ("manhattan", {}), ("chebyshev", {}), ("minkowski", {"p": 3})],
)
def test_points_within_rounding_of_a_periodic_edge(metric, options, side, d):
    rng = np.random.default_rng(d)
    rows = np.zeros((320, d))
    rows[:, :2] = rng.uniform(-3e-16, 3e-16, (320, 2)) * side
    check(rows[20:], rows[:20], metric, "tree", rng, box=side, **options)


@pytest.mark.parametrize(
    ("metric", "options"), [("minkowski", {"p": 3}), ("euclidean", {"box": 1})]
)
def test_subnormal_distances_in_the_vantage_point_tree(metric, options):
    rng = np.random.default_rng(0)
    rows = np.zeros((320, 17))
    rows[:, :2] = rng.integers(0, 40, (320, 2)) * 5e-324
    check(rows[20:], rows[:20], metric, "tree", rng, **options)


@pytest.mark.parametrize(
    ("groups", "own"),
    [
        (np.array(["2024-01-01", "2024-01-02"], "M8[ns]"), pd.Timestamp("2024-01-01")),
        (np.array([1, 2]), 1.0),
        (pd.Series([1.0, 2.5]), 1),
        (pd.Series(["a", "b"], dtype="category"), "a"),
        (np.array([2**64 - 1, 0], np.uint64), 2**64 - 1),
        ([1, "1"], np.array(1)),
    ],
)
def test_a_query_skips_its_own_group_whatever_the_types(groups, own):
    assert nf.Index([0, 5]).nearest(0, groups=groups, query_groups=own).indices == [1]


def test_manhattans_filter_guesses_the_limit_of_many_neighbours_from_a_sample():
    points, queries = np.split(np.random.default_rng(0).normal(size=(1510, 37)), [1500])
    found = nf.Index(points, "manhattan", method="filter").nearest(queries, 40)
    assert_nearest(found, ranked(nf.distances(points, queries, "manhattan")), 40)
