"""The quantised L2 scan past its opening, in clusters, and where its bounds change form."""

import numpy as np
import pytest

import nearfit as nf
from nearfit.neighbours.methods.duplicates.rows import find_duplicates
from nearfit.neighbours.methods.quantized import l2
from tests.neighbours.oracles import (
    SHAPES,
    assert_every_kind_of_query,
    assert_nearest,
    points_and_queries,
    ranked,
)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("metric", ["euclidean", "cosine", "inner_product"])
def test_points_after_the_opening(metric, shape, monkeypatch):
    monkeypatch.setattr(l2, "_OPENING", 128)
    monkeypatch.setattr(l2, "_VALUES_A_CALL", 1000)
    rng = np.random.default_rng(0)
    points, queries = points_and_queries(shape, rng, 850, 70, 19)
    matrices = nf.distances(points, queries, metric), nf.distances(points, points, metric)
    assert_every_kind_of_query(nf.Index(points, metric, method="filter"), queries, *matrices, rng)


@pytest.mark.parametrize("d", [1, 2, 16, 35])
def test_near_ties_at_every_distance_from_the_points(d):
    """Each query has a shell of points about it, whose radii differ by far less than a level."""
    rng = np.random.default_rng(d)
    queries = rng.normal(size=(24, d)) * 10.0 ** rng.integers(-3, 4, (24, 1))
    directions = rng.normal(size=(24, 30, d))
    directions /= np.linalg.norm(directions, axis=2, keepdims=True)
    radii = np.linalg.norm(queries, axis=1) * np.geomspace(1e-7, 3, 24)
    shells = directions * radii[:, None, None] * (1 + 1e-9 * rng.normal(size=(24, 30, 1)))
    points = (queries[:, None] + shells).reshape(-1, d)
    index, matrix = nf.Index(points, method="filter"), nf.distances(points, queries)
    for k in (1, 7):
        assert_nearest(index.nearest(queries, k), ranked(matrix), k)
    limits = np.sort(matrix)[:, 10]
    assert index.count(queries, limits).tolist() == (matrix <= limits[:, None]).sum(axis=1).tolist()


@pytest.mark.parametrize("order", "CF")
def test_queries_of_either_type_meet_points_of_either(order):
    rows = np.random.default_rng(0).normal(size=(300, 21))
    for points in (rows[:200], np.float32(rows[:200])):
        for queries in (rows[200:], np.float32(rows[200:])):
            found = nf.nearest(points, np.asarray(queries, order=order), 2, method="filter")
            assert_nearest(found, ranked(nf.distances(points, queries)), 2)


def test_many_distant_clusters_among_outliers():
    rng = np.random.default_rng(0)
    rows = 1e4 * rng.normal(size=(70, 40))[rng.integers(70, size=40_040)] + rng.random((40_040, 40))
    rows[::2000] *= 1e30
    points, queries = rows[40:], rows[:40]
    method = nf.Index(points, method="filter")
    assert_nearest(method.nearest(queries, 3), ranked(nf.distances(points, queries)), 3)


def test_zeros_of_either_sign_are_copies():
    rng = np.random.default_rng(0)
    points = rng.normal(size=(2000, 40)) * (rng.random((2000, 40)) < 0.01)
    assert len(find_duplicates(points, by_value=True)[0]) == points.any(axis=1).sum() + 1
    found = nf.nearest(points, points[:20], 5, method="filter")
    assert_nearest(found, ranked(nf.distances(points, points[:20])), 5)


def test_small_searches_follow_their_queries():
    points, queries = points_and_queries("normal", np.random.default_rng(0), 300, 24, 20)
    index = nf.Index(points, method="filter")
    for some in np.split(queries, 4):
        assert_nearest(index.nearest(some, 3), ranked(nf.distances(points, some)), 3)
