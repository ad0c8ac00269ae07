"""The inverted index gives the plain sparse scan's answers."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

import nearfit as nf
from nearfit.neighbours.methods.duplicates import spans
from tests.neighbours.oracles import assert_every_kind_of_query, assert_hits, assert_nearest, ranked

METRICS = ["cosine", "inner_product", "euclidean", "sqeuclidean", "manhattan", "jaccard"]


def rows_of(rng, n, columns, most, values):
    """Rows of up to `most` entries, in columns of which the first are far more frequent."""
    rows = np.repeat(np.arange(n), rng.integers(1, most + 1, n))
    chosen = (columns ** rng.random(len(rows))).astype(int) - 1
    matrix = sparse.csr_array((np.ones(len(rows)), (rows, chosen)), (n, columns))
    matrix.data = values(matrix.nnz).astype(float)
    return matrix


def scaled(matrix, factors):
    return sparse.csr_array(matrix * factors[:, None])


def positive(rng, n):
    return rows_of(rng, n, 200, 9, lambda size: rng.random(size) + 0.1)


def signed(rng, n):
    return rows_of(rng, n, 40, 12, lambda size: rng.normal(size=size))


SHAPES = {
    "positive": positive,
    "signed": signed,
    "cancelling": lambda rng, n: rows_of(rng, n, 12, 6, lambda size: rng.choice([-1, 1], size)),
    "one-hot": lambda rng, n: rows_of(rng, n, 5000, 2, np.ones),
    "tenths": lambda rng, n: rows_of(rng, n, 3000, 3, lambda size: rng.integers(1, 4, size) / 10),
    "copies": lambda rng, n: positive(rng, 30)[rng.integers(30, size=n)],
    "lognormal": lambda rng, n: rows_of(rng, n, 90, 9, lambda size: rng.lognormal(0, 9, size)),
    "lengths": lambda rng, n: scaled(signed(rng, n), 10.0 ** rng.integers(-9, 9, n)),
    "extremes": lambda rng, n: scaled(
        positive(rng, n), rng.choice([1, 1, 1e-120, 1e-70, 1e140], n)
    ),
    "offset": lambda rng, n: sparse.hstack([positive(rng, n), np.full((n, 1), 1e7)], "csr"),
    "long": lambda rng, n: rows_of(rng, n, 900, 200, lambda size: rng.random(size) + 0.01),
}


def drawn(shape, metric, n, m):
    rng = np.random.default_rng([n, list(SHAPES).index(shape), METRICS.index(metric)])
    both = SHAPES[shape](rng, n + m)
    if metric != "cosine":
        both = scaled(both, rng.random(n + m) > 0.02)
    return both[:n], sparse.vstack([both[n:], both[:5]], "csr"), rng


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("metric", METRICS)
def test_every_kind_of_query_gives_the_scans_answer(metric, shape):
    points, queries, rng = drawn(shape, metric, 300, 20)
    index = nf.Index(points, metric, method="filter")
    matrices = (nf.distances(points, each, metric) for each in (queries, points))
    assert_every_kind_of_query(index, queries, *matrices, rng)


@pytest.mark.parametrize("shape", ["positive", "signed", "one-hot", "tenths", "lengths"])
@pytest.mark.parametrize("metric", METRICS)
def test_skipping_terms_and_blocks_loses_nothing(metric, shape):
    points, queries, _ = drawn(shape, metric, 12_000, 25)
    index, matrix = nf.Index(points, metric, method="filter"), nf.distances(points, queries, metric)
    everything = ranked(matrix)
    for k in 1, 10, 200:
        assert_nearest(index.nearest(queries, k), everything, k)
    radii = [distances[5] for distances, _ in everything]
    assert_hits(index.within(queries, radii), ranked(matrix, limit=radii))


@pytest.mark.parametrize("metric", METRICS)
def test_a_changing_index_gives_the_scans_answer(metric):
    points, queries, rng = drawn("positive", metric, 1500, 10)
    index = nf.Index(points[:0], metric, method="filter")
    for start, stop in (0, 1000), (1000, 1400), (1400, 1500):
        index.add(points[start:stop] if start else points[start:stop].toarray())
    is_kept = rng.random(1500) < np.where(np.arange(1500) < 1000, 0.3, 0.9)
    index.remove(np.flatnonzero(~is_kept))
    matrix = nf.distances(points, queries, metric)
    assert_nearest(index.nearest(queries, 7), ranked(matrix, is_kept), 7)
    radius = np.quantile(matrix, 0.01)
    batches = index.within_batches(queries, radius, max_hits=40)
    found = np.concatenate([hits.indices for _, hits in batches])
    assert_array_equal(found, np.concatenate([r for _, r in ranked(matrix, is_kept, radius)]))
    others = is_kept & (np.arange(1500) != index.ids[:, None])
    own = nf.distances(points, points[is_kept], metric)
    assert_nearest(index.nearest(k=2), ranked(own, others), 2)


def test_repeated_queries_get_their_own_answers():
    points, queries, rng = drawn("positive", "cosine", 300, 40)
    index, chosen = nf.Index(points, "cosine", method="filter"), rng.integers(45, size=20_000)
    expected = [each[chosen] for each in index.nearest(queries, 3)]
    assert_array_equal(index.nearest(queries[chosen], 3), expected)


def test_rows_that_only_hash_alike_are_not_copies(monkeypatch):
    points, queries, _ = drawn("copies", "cosine", 300, 5)
    monkeypatch.setattr(spans, "_hash", lambda *given: None)
    found = nf.nearest(points, queries, 3, "cosine", method="filter")
    assert_nearest(found, ranked(nf.distances(points, queries, "cosine")), 3)


def test_the_planner_chooses_the_index():
    points = positive(np.random.default_rng(0), 20_000)
    assert nf.Index(points, "cosine").method == "filter"
    with pytest.raises(nf.InputError, match="cannot serve cosine; use 'scan', 'filter'"):
        nf.Index(points, "cosine", method="tree")
