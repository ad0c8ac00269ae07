"""Weights, and the metrics for tables of numbers: other libraries' values, by any method."""

import dask
import dask.array as da
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn.metrics.pairwise import nan_euclidean_distances

import nearfit as nf
import nearfit.dask as nfd
from nearfit import metrics
from nearfit.neighbours.metrics.lookup import BY_ANY_NAME
from tests.neighbours.oracles import (
    SHAPES,
    assert_every_kind_of_query,
    assert_nearest,
    points_and_queries,
    ranked,
)


def counts(d):
    rng = np.random.default_rng(d)
    table = rng.random((50, d)) * (rng.random((50, d)) < 0.7) + 2 * np.eye(1, d)
    return table[:40], table[40:], np.append(rng.random(d - 1) * 5, 0)


@pytest.mark.parametrize("d", [3, 21])
@pytest.mark.parametrize(
    ("name", "options"),
    [
        *((name, {}) for name in ["euclidean", "sqeuclidean", "cityblock", "chebyshev", "cosine"]),
        *((name, {}) for name in ["correlation", "hamming", "jaccard", "canberra", "braycurtis"]),
        *(("minkowski", {"p": p}) for p in [0.5, 3, np.inf]),
    ],
)
def test_weights_are_scipys(name, options, d):
    points, queries, w = counts(d)
    found = nf.distances(points, queries, BY_ANY_NAME[name](w=w, **options))
    assert_allclose(found, cdist(queries, points, name, w=w, **options), 1e-12, 1e-14)


@pytest.mark.parametrize("d", [3, 21])
def test_values_are_scipys_and_scikit_learns(d):
    points, queries, _ = counts(d)
    variances = {"V": points.var(axis=0, ddof=1)}
    for name, options in ("braycurtis", {}), ("jensenshannon", {}), ("seuclidean", variances):
        # For rows in proportion SciPy's divergence is rounding alone, whose root may be NaN.
        expected = np.nan_to_num(cdist(queries, points, name, **options))
        assert_allclose(nf.distances(points, queries, name) ** 2, expected**2, 1e-12, 1e-15)
    points[points == 0], queries[queries == 0] = np.nan, np.nan
    squares = nf.distances(points, queries, "nan_euclidean") ** 2
    assert_allclose(squares, d * np.nanmean((queries[:, None] - points) ** 2, axis=2), 1e-14)
    # scikit-learn expands the squares, so its error is relative to the points' size.
    assert_allclose(squares, nan_euclidean_distances(queries, points) ** 2, 1e-12, 1e-13)


def test_weights_keep_ties_and_digits():
    points = 1e15 + np.array([[1, 0, 0], [0, 1, 1]])
    assert nf.distances(points, [1e15] * 3, metrics.Euclidean(w=[2, 1, 1])).tolist() == [2**0.5] * 2
    assert nf.distances([[3e200, 2e200]], [0, 0], metrics.Euclidean(w=[1, 4])) == pytest.approx(
        5e200
    )
    assert nf.distances([[9, 3]], [0, 0], metrics.Manhattan(box=10, w=[2, 1])) == 5
    assert nf.distances([[2**60 + 3, None]], [2**60, 1], "nan_euclidean") == 18**0.5
    tiny = nf.distances([[3e-300, 4e-300]], [0, 0], "nan_euclidean")
    assert tiny == pytest.approx(5e-300, rel=1e-15, abs=0)
    close = nf.distances([[1 + 2**-30, 1 - 2**-30]], [1, 1], "jensenshannon")
    assert close == pytest.approx(2**-30 / 8**0.5, rel=1e-12, abs=0)
    assert nf.distances([[0, 0], [1, -1]], [[0, 0], [-1, 1]], "braycurtis").tolist() == [
        [0, 1],
        [1, np.inf],
    ]


def test_weights_and_variances_are_matched_by_name():
    frame, query = pd.DataFrame({"x": [3.0], "y": [1.0]}), {"y": 0, "x": 0}
    for given in {"y": 16, "x": 1}, pd.Series({"y": 16, "x": 1}), [1, 16]:
        assert nf.distances(frame, query, metrics.Euclidean(w=given)) == 5
        assert (
            nf.join(frame * 0, frame, ["x", "y"], metric=metrics.Euclidean(w=given)).distance[0]
            == 5
        )
    assert nf.distances(frame, query, metrics.SEuclidean({"y": 1 / 16, "x": 1})) == 5


@pytest.mark.parametrize(
    ("points", "metric", "message"),
    [
        ([[1, 2]], metrics.Euclidean(w=[1]), "each of the 2 columns"),
        ([[1, 2]], metrics.Euclidean(w=[1, -1]), "zero or more"),
        ([[1, 2]], metrics.Gower(w=[0, 0]), "not all zero"),
        ([[1, 2]], metrics.Gower(categorical="x"), "no column"),
        ([[1, 2], [0, 2]], metrics.Cosine(w=[1, 0]), "row 1 of points is zero in the columns"),
        ([[1e-200, 1]], metrics.Euclidean(w=[1, 0]), "smaller unit"),
        ([[1, 0.1], [2, 0.1], [4, 0.1]], "seuclidean", "column 1 of points is constant"),
        ([[1, 2]], metrics.SEuclidean([1, 0]), "positive"),
        ([[1, 2]], metrics.Euclidean(w={"x": 1, "y": 2}), "w has names, but"),
        ([[1, 2]], metrics.SEuclidean({"x": 1, "y": 2}), "V has names, but"),
        ([[1, 2]], metrics.Euclidean(box={"x": 1, "y": 2}), "box has names, but"),
        ([[1, 2]], metrics.Gower(categorical=np.True_), "no column"),
        (pd.DataFrame({"x": [1]}), metrics.Gower(categorical={"x": False}), "no column"),
        ([[1, 2], [4, 3]], "mahalanobis", "takes at least 3 points"),
        ([[1, 2], [2, 4], [4, 8]], "mahalanobis", "follows from the others"),
        ([[1, 2], [1, -1]], "jensenshannon", "-1 in row 1, column 1"),
        ([[1, 2], [0, 0]], "jensenshannon", "row 1 of points sums to zero"),
        ([[1, np.nan], [1, np.inf]], "nan_euclidean", "inf in row 1"),
        ([[10, 120]], "sky", "latitude 120.*longitude, latitude"),
        (pd.DataFrame({"dec": [1], "ra": [2]}), "sky", "swapped.*ra,dec"),
    ],
)
def test_refusals(points, metric, message):
    with pytest.raises(nf.InputError, match=message):
        nf.Index(points, metric)


def weights(d):
    return np.append(np.geomspace(1e-3, 50, d - 1), 0)


CASES = {
    "weighted tree": (lambda d: metrics.Euclidean(w=weights(d)), "tree", [3, 20]),
    "weighted L2": (lambda d: metrics.Euclidean(w=weights(d)), "filter", [3, 20]),
    "weighted L1": (lambda d: metrics.Manhattan(w=weights(d)), "filter", [3, 20]),
    "weighted correlation": (lambda d: metrics.Correlation(w=weights(d)), "filter", [20]),
    "nan_euclidean": (lambda d: "nan_euclidean", "filter", [3, 20]),
    "braycurtis": (lambda d: metrics.BrayCurtis(weights(d)), "filter", [3, 20]),
    "jensenshannon": (lambda d: "jensenshannon", "filter", [3, 20]),
    "jensenshannon tree": (lambda d: "jensenshannon", "tree", [3]),
}


@pytest.mark.parametrize("case", CASES)
def test_methods_give_the_scans_answer(case):
    (metric_of, method, widths), rng = CASES[case], np.random.default_rng(0)
    for d in widths:
        for shape in SHAPES:
            points, queries = points_and_queries(shape, rng, 300, 12, d)
            if case.startswith("jensen"):
                points, queries = abs(points), abs(queries)
            if case == "nan_euclidean":
                points[:, 1:][rng.random((300, d - 1)) < 0.3] = queries[::2, 1] = np.nan
            index = nf.Index(points, metric_of(d), method=method)
            matrices = (nf.distances(points, each, metric_of(d)) for each in (queries, points))
            assert_every_kind_of_query(index, queries, *matrices, rng)


@pytest.mark.parametrize(
    "case", ["weighted tree", "weighted L2", "weighted L1", "nan_euclidean", "braycurtis"]
)
@pytest.mark.parametrize(
    ("scale", "offset"), [(1e-130, 1e14), (1, 1e14), (1e250, 0), (1e250, 1e14)]
)
def test_methods_at_extreme_scales(case, scale, offset):
    (metric_of, method, _), rng = CASES[case], np.random.default_rng(1)
    points, queries = np.split((rng.integers(30, size=(330, 3)) + offset) * scale, [300])
    queries[:3] *= [[0], [1e-30], [1e30]]
    expected = ranked(nf.distances(points, queries, metric_of(3)))
    assert_nearest(nf.nearest(points, queries, 4, metric_of(3), method=method), expected, 4)


@pytest.mark.parametrize(
    "kind",
    [
        metrics.Euclidean,
        metrics.SqEuclidean,
        metrics.Manhattan,
        metrics.Correlation,
        metrics.BrayCurtis,
    ],
)
def test_blocks_give_the_bits_of_single_queries(kind):
    for d in 5, 21:
        points, metric = np.random.default_rng(d).normal(size=(300, d)), kind(w=weights(d))
        singly = [nf.distances(points, query, metric) for query in points[:20]]
        for _ in range(2):  # the first may not wait for the blocks to compile
            assert_array_equal(nf.distances(points, points, metric)[:20], singly)


def test_variances_are_the_same_bits_in_any_partitions():
    points = np.random.default_rng(0).lognormal(size=(200, 6)) + np.array([0, 0, 0, 1e9, -1e12, 7])
    found = nf.nearest(points, None, 3, "seuclidean")
    for rows in 17, 199:
        lazy = nfd.nearest(da.from_array(points, (rows, 6)), None, 3, "seuclidean")
        assert_array_equal(dask.compute(*lazy, scheduler="synchronous"), found)


def test_sky_is_the_angle_between_directions():
    places = np.random.default_rng(0).uniform([0, -90], [360, 90], (200, 2))
    ra, dec = np.radians(places.T)
    units = np.column_stack([np.cos(dec) * np.cos(ra), np.cos(dec) * np.sin(ra), np.sin(dec)])
    sines = np.linalg.norm(np.cross(units[:, None], units), axis=2)
    matrix = nf.distances(places, places, "sky")
    assert_allclose(matrix, np.degrees(np.arctan2(sines, units @ units.T)), 1e-12, 1e-12)
    index = nf.Index(pd.DataFrame(places, columns=["RA", "Dec"]), "sky", method="tree")
    assert_nearest(index.nearest(places, 4), ranked(matrix), 4)


def test_a_row_of_gaps_counts_no_others():
    index = nf.Index([[1, 2], [np.nan, np.nan], [1, np.nan], [3, 4]], "nan_euclidean")
    assert index.count(None, 1).tolist() == [1, 0, 1, 0]


@pytest.mark.parametrize("metric", ["euclidean", "seuclidean", "great_circle", "sky"])
def test_only_plain_columns_are_advised_to_skip_gaps(metric):
    with pytest.raises(nf.InputError, match="drop or fill that row") as caught:
        nf.Index([[1, 2], [3, np.nan]], metric)
    assert ("nan_euclidean" in str(caught.value)) == metric.endswith("euclidean")
