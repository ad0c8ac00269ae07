"""Points are float32 and Gaussian, with 2,000 queries and k = 10, unless the row says otherwise.
Times include building the index, except for single queries. For cosine, the peers search
normalised rows, and normalising is timed. They work in float32 and lose neighbours among distant
clusters, so the check is that their neighbours, measured in float64, are never nearer than
nearfit's, and that on other data they are as near. The sentences are the installed libraries'
docstrings, embedded by all-MiniLM-L6-v2. faiss gets float16 and int8 points as float32, which
is not timed.
"""

from functools import partial

import numpy as np

import nearfit as nf
from benchmarks.harness import THREADS, Race, Row
from benchmarks.text import sentence_embeddings

TITLE = "Neighbours in many dimensions"

QUERIES = 2000


def gaussian(n, d, dtype=np.float32):
    return np.random.default_rng(0).standard_normal((n + QUERIES, d), dtype)


def with_outlier(n, d):
    rows = gaussian(n, d)
    rows[n // 2] *= 1e6
    return rows


def in_clusters(n, d):
    rng = np.random.default_rng(1)
    centres = 1000 * rng.standard_normal((10, d), np.float32)
    return gaussian(n, d) + centres[rng.integers(10, size=n + QUERIES)]


def half_identical(n, d):
    rows = gaussian(n, d)
    rows[::2] = rows[0]
    return rows


def flat(n, d):
    return gaussian(n, 5) @ np.random.default_rng(1).standard_normal((5, d), np.float32)


def mostly_zero(n, d):
    return gaussian(n, d) * (np.random.default_rng(1).random((n + QUERIES, d)) < 0.02)


def faiss_flat(points, metric):
    import faiss

    kind = {
        "euclidean": faiss.METRIC_L2,
        "manhattan": faiss.METRIC_L1,
        "chebyshev": faiss.METRIC_Linf,
    }
    index = faiss.IndexFlat(points.shape[1], kind.get(metric, faiss.METRIC_INNER_PRODUCT))
    index.add(points)
    return index


def peers_for(points, queries, k, metric):
    """Runners that return the rows of the k nearest."""
    import faiss
    from sklearnex.neighbors import NearestNeighbors

    def ready(rows):
        if metric in ("cosine", "correlation"):
            rows = (
                rows - rows.mean(axis=1, keepdims=True) if metric == "correlation" else rows.copy()
            )
            faiss.normalize_L2(rows)
        return rows

    def intelex():
        norm = metric if metric in ("manhattan", "chebyshev") else "euclidean"
        model = NearestNeighbors(n_neighbors=k, algorithm="brute", metric=norm, n_jobs=THREADS)
        return model.fit(ready(points)).kneighbors(ready(queries), return_distance=False)

    peers = {"faiss": lambda: faiss_flat(ready(points), metric).search(ready(queries), k)[1]}
    return peers if metric == "inner_product" else peers | {"scikit-learn-intelex": intelex}


def checker(points, queries, metric, peers_are_close=True, **options):
    def check(ours, rows):
        for query in range(0, len(queries), 20):
            theirs = np.sort(nf.distances(points[rows[query]], queries[query], metric, **options))
            assert (ours.distances[query] <= theirs).all()
            if peers_are_close:
                np.testing.assert_allclose(ours.distances[query], theirs, rtol=1e-3, atol=1e-3)

    return check


def batch(draw, metric="euclidean", k=10, queries=QUERIES, peers_are_close=True):
    rows = draw()
    points, queries = rows[:-QUERIES], rows[-queries:]
    return Race(
        lambda: nf.Index(points, metric).nearest(queries, k),
        peers_for(points, queries, k, metric),
        checker(points, queries, metric, peers_are_close),
    )


def one_at_a_time():
    rows = gaussian(100_000, 128)
    points, queries = rows[:-QUERIES], rows[-100:, None]
    index, peer = nf.Index(points), faiss_flat(points, "euclidean")
    return Race(
        lambda: [index.nearest(query, 10).indices for query in queries],
        {"faiss": lambda: [peer.search(query, 10)[1] for query in queries]},
        np.testing.assert_array_equal,
    )


def compact(dtype, n, queries=QUERIES):
    """Points of 384 columns, the same as the float32 that faiss takes, and some queries."""
    rows = gaussian(n, 384)
    rows = (rows if dtype == "float16" else (rows * 30).clip(-128, 127)).astype(dtype)
    return rows[:n], np.float32(rows[:n]), np.float32(rows[-queries:])


def compact_batch(dtype, n, queries):
    points, floats, queries = compact(dtype, n, queries)
    return Race(
        lambda: nf.Index(points).nearest(queries, 10),
        {"faiss": lambda: faiss_flat(floats, "euclidean").search(queries, 10)[1]},
        checker(points, queries, "euclidean"),
    )


def compact_singly():
    points, floats, queries = compact("float16", 500_000, 10)
    index, peer = nf.Index(points), faiss_flat(floats, "euclidean")
    return Race(
        lambda: [index.nearest(query, 10).indices for query in queries[:, None]],
        {"faiss": lambda: [peer.search(query, 10)[1] for query in queries[:, None]]},
        np.testing.assert_array_equal,
    )


def one_shot():
    import faiss

    rows = gaussian(100_000, 128)
    points, query = rows[:-QUERIES], rows[-1:]
    peers = {"faiss": lambda: faiss.knn(query, points, 10)[1]}
    return Race(lambda: nf.nearest(points, query, 10), peers, checker(points, query, "euclidean"))


def centroids(m, n, d, dtype):
    rows = gaussian(n + m, d, dtype)
    points, queries = rows[:n], rows[-m:]

    def peer():
        index = faiss_flat(np.asarray(points, np.float32), "euclidean")
        return index.search(np.asarray(queries, np.float32), 1)[1]

    check = checker(points, queries[:QUERIES], "euclidean")
    return Race(lambda: nf.nearest(points, queries), {"faiss": peer}, check)


def matrix(metric):
    from sklearn.metrics import pairwise_distances

    points, queries = np.random.default_rng(0).standard_normal((2, 4000, 256))
    peers = {"scikit-learn": lambda: pairwise_distances(queries, points, metric)}
    return Race(lambda: nf.distances(points, queries, metric), peers, np.testing.assert_allclose)


def against_dense():
    rows = {"sparse": mostly_zero(100_000, 128), "dense": gaussian(100_000, 128)}

    def search(name):
        return nf.Index(rows[name][:-QUERIES]).nearest(rows[name][-QUERIES:], 10)

    def check(ours, _):
        scan = nf.nearest(*np.split(rows["sparse"][:100_100], [100_000]), 10, method="scan")
        np.testing.assert_array_equal(ours.indices[:100], scan.indices)

    return Race(partial(search, "sparse"), {"nearfit on dense": partial(search, "dense")}, check)


def mahalanobis():
    rows = gaussian(50_000, 32) @ np.random.default_rng(1).standard_normal((32, 32), np.float32)
    points, queries = rows[:-QUERIES], rows[-QUERIES:]
    inverse = np.linalg.inv(np.cov(points.T))
    whitening = np.float32(np.linalg.cholesky(inverse))
    peers = {
        "faiss, whitened": lambda: faiss_flat(points @ whitening, "euclidean").search(
            queries @ whitening, 10
        )[1]
    }
    check = checker(points, queries, "mahalanobis", VI=inverse)
    return Race(
        lambda: nf.Index(points, "mahalanobis", VI=inverse).nearest(queries, 10), peers, check
    )


def binary(metric):
    import faiss
    from sklearn.neighbors import NearestNeighbors

    bits = gaussian(100_000, 256) > 0.5
    points, queries = bits[:-QUERIES], bits[-(QUERIES if metric == "hamming" else 40) :]

    def faiss_binary():
        index = faiss.IndexBinaryFlat(256)
        index.add(np.packbits(points, axis=1))
        return index.search(np.packbits(queries, axis=1), 10)[1]

    def brute():
        model = NearestNeighbors(n_neighbors=10, algorithm="brute", metric=metric, n_jobs=THREADS)
        return model.fit(points).kneighbors(queries, return_distance=False)

    peers = {"faiss": faiss_binary} if metric == "hamming" else {"scikit-learn": brute}
    return Race(
        lambda: nf.Index(points, metric).nearest(queries, 10),
        peers,
        checker(points, queries, metric),
    )


def digits():
    from sklearn.datasets import load_digits

    points = np.ascontiguousarray(load_digits().data, np.float32)
    peers = peers_for(points, points, 10, "euclidean")
    return Race(lambda: nf.nearest(points, points, 10), peers, checker(points, points, "euclidean"))


USUAL = partial(gaussian, 100_000, 128)
SETS = {
    "100k × 32": partial(gaussian, 100_000, 32),
    "100k × 128": USUAL,
    "50k × 768": partial(gaussian, 50_000, 768),
    "30k sentence embeddings × 384": partial(sentence_embeddings, 30_000 + QUERIES),
}

ROWS = [
    *(
        Row(f"{name}, {metric}", 2, partial(batch, draw, metric))
        for name, draw in SETS.items()
        for metric in ("euclidean", "cosine")
    ),
    Row("100k × 128 with an outlier row", 1.5, partial(batch, partial(with_outlier, 100_000, 128))),
    Row(
        "100k × 128 in 10 distant clusters",
        1.5,
        partial(batch, partial(in_clusters, 100_000, 128), peers_are_close=False),
    ),
    Row(
        "100k × 128, half the rows identical",
        1.5,
        partial(batch, partial(half_identical, 100_000, 128)),
    ),
    Row("100k × 128, 2% non-zero", 0.33, against_dense),
    *(
        Row(
            f"{m // 1000}k × {d} against {n} centroids, k = 1, {dtype}",
            2,
            partial(centroids, m, n, d, dtype),
        )
        for m, n, d in [(500_000, 256, 64), (200_000, 150, 24)]
        for dtype in ("float32", "float64")
    ),
    *(
        Row(f"`distances`, 4,000 × 4,000 × 256, float64, {metric}", 1, partial(matrix, metric))
        for metric in ("euclidean", "cosine")
    ),
    Row("100 single queries, 100k × 128", 2, one_at_a_time),
    Row("`nf.nearest` of one query, 100k × 128", 1, one_shot),
    Row("500k × 384, float16, 1,000 queries", 3, partial(compact_batch, "float16", 500_000, 1000)),
    Row("10 single queries, 500k × 384, float16", 3, compact_singly),
    Row("100k × 384, int8", 2, partial(compact_batch, "int8", 100_000, QUERIES)),
    Row("100k × 128 of intrinsic dimension 5", 2, partial(batch, partial(flat, 100_000, 128))),
    Row("100k × 128, float64", 2, partial(batch, partial(gaussian, 100_000, 128, np.float64))),
    *(Row(f"100k × 128, k = {k:,}", 2, partial(batch, USUAL, k=k)) for k in (100, 1000)),
    *(
        Row(f"100k × 128, {name}", 2, partial(batch, USUAL, name))
        for name in ("inner_product", "correlation")
    ),
    *(
        Row(f"100k × 128, {name}, 400 queries", 2, partial(batch, USUAL, name, queries=400))
        for name in ("manhattan", "chebyshev")
    ),
    Row("50k × 32, mahalanobis", 2, mahalanobis),
    Row("100k × 256 bits, hamming", 2, partial(binary, "hamming")),
    Row("100k × 256 bits, jaccard, 40 queries", 2, partial(binary, "jaccard")),
    Row("Handwritten digits, 1,797 × 64", 1, digits),
]
