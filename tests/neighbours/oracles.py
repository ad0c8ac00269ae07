"""The slow, obvious twins of every search."""

import numpy as np

EMPTY = np.iinfo(np.int64).max


def plain_distances(points, queries, metric="euclidean", box=None):
    """All distances by NumPy alone, summing one axis after another."""
    gaps = np.abs(np.asarray(queries, float)[:, None] - np.asarray(points, float))
    if box is not None:
        gaps = np.minimum(gaps, box - gaps)
    if metric == "chebyshev":
        return gaps.max(axis=2)
    sums = np.cumsum(gaps if metric == "manhattan" else gaps * gaps, axis=2)[:, :, -1]
    return np.sqrt(sums) if metric == "euclidean" else sums


def ranked(matrix, allowed=True, limit=np.inf):
    """For each query, (distances, rows) of all that it may find, by distance and then by row."""
    allowed = np.broadcast_to(allowed & (matrix <= np.reshape(limit, (-1, 1))), matrix.shape)
    found = []
    for distances, keep in zip(matrix, allowed, strict=True):
        rows = np.flatnonzero(keep)
        rows = rows[np.argsort(distances[rows], kind="stable")]
        found.append((distances[rows], rows))
    return found


def assert_nearest(result, expected, k):
    distances, rows = np.full((len(expected), k), np.inf), np.full((len(expected), k), EMPTY)
    for i, (own_distances, own_rows) in enumerate(expected):
        distances[i, : len(own_rows)], rows[i, : len(own_rows)] = own_distances[:k], own_rows[:k]
    np.testing.assert_array_equal(result.indices, rows)
    np.testing.assert_array_equal(result.distances, distances)


def assert_hits(hits, expected):
    np.testing.assert_array_equal(hits.counts, [len(rows) for _, rows in expected])
    np.testing.assert_array_equal(hits.indices, np.concatenate([rows for _, rows in expected]))
    np.testing.assert_array_equal(hits.distances, np.concatenate([d for d, _ in expected]))


def assert_every_kind_of_query(index, queries, matrix, own_matrix, rng):
    """Hold `index` to the matrices of distances from `queries` and from its own points."""
    m, n = matrix.shape
    everything = ranked(matrix)
    for k in {1, min(3, n), min(11, n), min(140, n), n}:
        assert_nearest(index.nearest(queries, k), everything, k)
    k = min(4, n)
    radii = np.array([d[rng.integers(min(n, 60))] for d, _ in everything])
    for limit in (radii, np.median(radii)):
        expected = ranked(matrix, limit=limit)
        assert_hits(index.within(queries, limit), expected)
        assert index.count(queries, limit).tolist() == [len(rows) for _, rows in expected]
        assert_nearest(index.nearest(queries, k, max_distance=limit), expected, k)
    kth = [d[k - 1] for d, _ in everything]
    assert_hits(index.nearest(queries, k, ties="all"), ranked(matrix, limit=kth))
    groups, query_groups = rng.integers(3, size=n), rng.integers(4, size=m)
    for share in (0.9, 0.1):
        mask = rng.random(n) < share
        options = {"mask": mask, "groups": groups, "query_groups": query_groups}
        allowed = mask & (groups != query_groups[:, None])
        assert_nearest(index.nearest(queries, k, **options), ranked(matrix, allowed), k)
        assert_hits(index.within(queries, radii, **options), ranked(matrix, allowed, radii))
    if n > k:
        others = ranked(own_matrix, ~np.eye(n, dtype=bool))
        assert_nearest(index.nearest(k=k), others, k)
        radius = np.median([d[1] for d, _ in others])
        np.testing.assert_array_equal(
            index.pairs(radius), np.argwhere(np.triu(own_matrix <= radius, 1))
        )


SHAPES = {
    "normal": lambda rng, n, d: rng.normal(size=(n, d)),
    "lattice": lambda rng, n, d: rng.integers(1, 6, size=(n, d)) * 0.1,
    "duplicates": lambda rng, n, d: rng.normal(size=(7, d))[rng.integers(7, size=n)],
    "offset": lambda rng, n, d: 1.7e9 + rng.integers(1000, size=(n, d)),
    "lognormal": lambda rng, n, d: rng.lognormal(sigma=5, size=(n, d)),
    "clusters": lambda rng, n, d: (
        rng.normal(size=(n, d)) + 1e6 * rng.normal(size=(3, d))[rng.integers(3, size=n)]
    ),
    "outliers": lambda rng, n, d: (
        rng.normal(size=(n, d)) * np.where(rng.random((n, 1)) < 0.02, 1e25, 1)
    ),
    "flat": lambda rng, n, d: rng.normal(size=(n, 2)) @ rng.normal(size=(2, d)),
}


def points_and_queries(shape, rng, n, m, d):
    """Points, and queries like them of which a few are among them."""
    both = SHAPES[shape](rng, n + m, d)
    both[n : n + m // 4] = both[rng.integers(n, size=m // 4)]
    return both[:n], both[n:]
