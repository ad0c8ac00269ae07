"""Named metrics have the values that scipy and scikit-learn give them."""

import mpmath
import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.metrics.pairwise import haversine_distances

import nearfit as nf


@pytest.mark.parametrize("d", [2, 16, 17, 100])
@pytest.mark.parametrize(
    ("metric", "options"),
    [
        *(
            (name, {})
            for name in [
                "euclidean",
                "sqeuclidean",
                "cityblock",
                "chebyshev",
                "cosine",
                "correlation",
                "hamming",
                "jaccard",
                "canberra",
            ]
        ),
        *(("minkowski", {"p": p}) for p in [0.5, 1, 2, 3, 4, 7.5, np.inf]),
    ],
)
def test_values_are_scipys(metric, options, d):
    rng = np.random.default_rng(d)
    points, queries = np.split(
        rng.normal(size=(50, d)) * (rng.random((50, d)) < 0.8) + np.eye(1, d), [40]
    )
    expected = cdist(queries, points, metric, **options)
    np.testing.assert_allclose(
        nf.distances(points, queries, metric, **options), expected, 1e-12, 1e-14
    )


def test_mahalanobis_uses_the_points_covariance_by_default():
    rng = np.random.default_rng(0)
    points, queries = np.split(
        rng.normal(size=(90, 20)) @ (rng.normal(size=(20, 20)) + 9 * np.eye(20)) + 1e6, [80]
    )
    inverse = np.linalg.inv(np.cov(points.T))
    expected = cdist(queries, points, "mahalanobis", VI=inverse)
    np.testing.assert_allclose(
        nf.distances(points, queries, "mahalanobis", VI=inverse), expected, 1e-12
    )
    np.testing.assert_allclose(nf.distances(points, queries, "mahalanobis"), expected, 1e-9)


def test_inner_product_is_negated():
    assert nf.distances([[1, 2], [3, -4]], [5, 6], "inner_product").tolist() == [-17, 9]


def test_hamming_of_bits_against_other_values():
    assert nf.distances([[0, 1, 1, 0], [1, 1, 1, 1]], [0, 1, 2, 0.5], "hamming").tolist() == [
        0.5,
        0.75,
    ]


def test_haversine_is_scikit_learns():
    places = np.random.default_rng(0).uniform([-1.5, -3], [1.5, 3], (30, 2))
    np.testing.assert_allclose(
        nf.distances(places, places, "haversine"), haversine_distances(places), 1e-12
    )


@pytest.mark.parametrize(
    ("a", "b"),
    [
        ((10, 20), (10, 20 + 1e-9)),
        ((10, 20), (-10 + 1e-7, -160)),
        ((0, 179.5), (0, -179.5)),
        ((90, 0), (90, 77)),
    ],
)
def test_great_circle_keeps_its_digits_near_and_opposite(a, b):
    with mpmath.workdps(60):
        (f, g), (h, i) = (map(mpmath.radians, map(mpmath.mpf, place)) for place in (a, b))
        cosine = mpmath.sin(f) * mpmath.sin(h) + mpmath.cos(f) * mpmath.cos(h) * mpmath.cos(g - i)
        expected = float(mpmath.acos(min(cosine, 1)) * 6371.0088)
    assert nf.distances([a], b, "great_circle")[0] == pytest.approx(expected, rel=1e-14, abs=1e-20)


@pytest.mark.parametrize("scale", [1e-300, 1e300])
def test_extreme_magnitudes(scale):
    points, origin = np.array([[3.0, 4.0], [1.0, 0.0]]) * scale, [0.0, 0.0]
    np.testing.assert_allclose(nf.distances(points / 4, origin), [1.25 * scale, scale / 4], 1e-15)
    np.testing.assert_allclose(
        nf.distances(points / 4, origin, "minkowski", p=50)[1], scale / 4, 1e-15
    )
    np.testing.assert_allclose(nf.distances(points, [scale, 0], "cosine"), [0.4, 0], 1e-15)
    for metric in ("sqeuclidean", "inner_product"):
        with pytest.raises(ValueError, match="unit"):
            nf.Index(points, metric)


def test_a_periodic_box_wraps_points_outside_it():
    assert nf.distances([0.25, 1.75, -0.125], 1.0, box=1).tolist() == [0.25, 0.25, 0.125]


def test_products_that_would_underflow():
    found = nf.nearest([[2e-100], [1e-100], [1]], [0], metric="mahalanobis", VI=[[1e-200]])
    assert found.indices == 1 and found.distances == pytest.approx(1e-200, rel=1e-15, abs=0)
    with pytest.raises(ValueError, match="underflow"):
        nf.nearest([1e-100, 2e-100], 1e-250, metric="inner_product")
