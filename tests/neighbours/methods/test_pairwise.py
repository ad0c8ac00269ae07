"""Distances that are computed in blocks have the bits of those computed one at a time."""

import numpy as np
import pytest

import nearfit as nf
from nearfit.core.jit.markers import Marker
from nearfit.neighbours.methods import pairwise
from tests.neighbours.oracles import (
    SHAPES,
    assert_every_kind_of_query,
    assert_nearest,
    points_and_queries,
    ranked,
)

METRICS = [
    "euclidean",
    "sqeuclidean",
    "manhattan",
    "chebyshev",
    "inner_product",
    "cosine",
    "correlation",
    "canberra",
]


@pytest.fixture
def blocks(monkeypatch):
    """Makes small jobs go by blocks, and lists the number of queries of each."""
    filled, fill = [], pairwise.Blocks.fill

    def counting(self, points, queries, *rest):
        filled.append(len(queries))
        fill(self, points, queries, *rest)

    monkeypatch.setattr(pairwise.Blocks, "fill", counting)
    monkeypatch.setattr(pairwise, "_LEAST_BLOCKED", 0)
    monkeypatch.setattr(pairwise, "_COMPILING", 0)
    return filled


def one_at_a_time(points, queries, metric="euclidean"):
    return np.array([nf.distances(points, query, metric) for query in queries])


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("d", [8, 16, 17, 24, 39, 1100])
def test_blocks_keep_every_bit(metric, d, blocks):
    rng = np.random.default_rng(d)
    for shape in SHAPES:
        n, m = rng.integers(12, 100), rng.integers(8, 20)
        points, queries = points_and_queries(shape, rng, n, m, d)
        found = nf.distances(points, queries, metric)
        np.testing.assert_array_equal(found, one_at_a_time(points, queries, metric))
    assert len(blocks) >= len(SHAPES)


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize("d", [3, 39])
def test_blocks_count_differing_categories(d, is_weighted, blocks):
    rng = np.random.default_rng(d)
    points, queries = rng.integers(4, size=(2, 50, d))
    metric = nf.metrics.Hamming(rng.random(d) if is_weighted else None)
    found = nf.distances(points, queries, metric)
    np.testing.assert_array_equal(found, one_at_a_time(points, queries, metric))
    expected = np.average(queries[:, None] != points, axis=2, weights=metric.w)
    np.testing.assert_allclose(found, expected, rtol=1e-14 * is_weighted)
    assert blocks


@pytest.mark.parametrize("scale", [2.0**-1060, 2.0**-530, 2.0**530, 2.0**990])
def test_blocks_rescale_extreme_magnitudes(scale, blocks):
    points, queries = points_and_queries("normal", np.random.default_rng(0), 70, 9, 19)
    points[::2] *= scale
    queries[::2] *= scale
    np.testing.assert_array_equal(nf.distances(points, queries), one_at_a_time(points, queries))
    assert blocks


def test_pieces_of_a_float32_matrix_join_up(blocks, monkeypatch):
    monkeypatch.setattr(pairwise, "_CHUNK", 2e4)
    points, queries = map(np.float32, np.split(np.random.default_rng(0).random((431, 21)), [130]))
    found = nf.distances(np.asfortranarray(points), queries, threads=3)
    np.testing.assert_array_equal(found, one_at_a_time(points, queries))
    assert len(blocks) > 3


@pytest.mark.parametrize("shape", SHAPES)
def test_a_scan_by_blocks_answers_every_kind_of_query(shape, blocks):
    rng = np.random.default_rng(0)
    points, queries = points_and_queries(shape, rng, 1100, 70, 18)
    matrices = one_at_a_time(points, queries), nf.distances(points, points)
    blocks.clear()
    assert_every_kind_of_query(nf.Index(points, method="scan"), queries, *matrices, rng)
    assert blocks


def test_a_first_small_job_does_not_wait_for_blocks(blocks, monkeypatch):
    monkeypatch.setattr(pairwise, "_COMPILING", 1e9)
    answers = iter([False, True])
    monkeypatch.setattr(Marker, "set", lambda _: next(answers))
    points, queries = points_and_queries("normal", np.random.default_rng(0), 50, 10, 18)
    expected = ranked(one_at_a_time(points, queries))
    for is_blocked in (False, True):
        assert_nearest(nf.nearest(points, queries, 3, method="scan"), expected, 3)
        assert bool(blocks) == is_blocked
