"""Under `nan_euclidean` a tenth of the values are missing. The gower package takes no gaps, and
would take minutes for every row's others, so both search from 100 of the rows. SciPy's time is that
of `cdist` on as many threads, and of selecting from its matrix.
"""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np

import nearfit as nf
from benchmarks.harness import THREADS, Race, Row

TITLE = "Mixed columns, gaps and weights"


def same_distances(ours, theirs, tolerance=1e-7):
    np.testing.assert_allclose(ours.distances, theirs, tolerance, tolerance)


def least(matrix, k=5):
    return np.sort(np.partition(matrix, k - 1, axis=1)[:, :k], axis=1)


def with_gaps(n, d):
    from sklearn.neighbors import NearestNeighbors

    rng = np.random.default_rng(0)
    table = np.where(rng.random((n, d)) < 0.1, np.nan, rng.normal(size=(n, d)))

    def peer():
        model = NearestNeighbors(n_neighbors=5, metric="nan_euclidean", n_jobs=THREADS)
        return model.fit(table).kneighbors()[0]

    ours = partial(nf.nearest, table, None, 5, "nan_euclidean")
    return Race(ours, {"scikit-learn": peer}, same_distances)


def mixed_frame(n):
    import pandas as pd

    rng = np.random.default_rng(0)
    numbers = {f"x{i}": rng.lognormal(size=n, sigma=0.1 + i / 8) for i in range(8)}
    labels = {f"c{i}": rng.integers(2 + 3 * i, size=n).astype(str) for i in range(4)}
    return pd.DataFrame(numbers | labels)


def mixed(n, m):
    import gower

    frame = mixed_frame(n)
    is_label = [name.startswith("c") for name in frame]

    def peer():
        return least(gower.gower_matrix(frame[:m], frame, cat_features=is_label))

    ours = partial(nf.nearest, frame, frame[:m], 5, "gower")
    return Race(ours, {"gower": peer}, partial(same_distances, tolerance=1e-5))


def against_scipy(name, d, is_weighted=False, method="auto", n=10_000, m=400):
    from scipy.spatial.distance import cdist

    rng = np.random.default_rng(0)
    points, queries = np.split(rng.random((n + m, d)), [n])
    options = {"w": rng.random(d) + 0.1} if is_weighted else {}
    metric = next(
        k
        for k in vars(nf.metrics).values()
        if name in (getattr(k, "name", 0), *getattr(k, "aliases", ()))
    )

    def peer():
        given = {"V": points.var(axis=0, ddof=1)} if name == "seuclidean" else options
        with ThreadPoolExecutor(THREADS) as pool:
            parts = np.array_split(queries, 4 * THREADS)
            return np.vstack(
                list(pool.map(lambda q: least(cdist(q, points, name, **given)), parts))
            )

    ours = partial(nf.nearest, points, queries, 5, metric(**options), method=method)
    return Race(ours, {"SciPy": peer}, same_distances)


ROWS = [
    Row("nan_euclidean, 20k × 12, each row's 5 others", 10, partial(with_gaps, 20_000, 12)),
    Row("nan_euclidean, 5k × 100, each row's 5 others", 2, partial(with_gaps, 5000, 100)),
    Row("gower, 20k × 12, 5 nearest of 100 rows", 10, partial(mixed, 20_000, 100)),
    *(
        Row(
            f"{'weighted ' * weighted}{name}, 10k × {d}, 400 queries, k = 5",
            2,
            partial(against_scipy, name, d, weighted),
        )
        for name, weighted in [
            ("seuclidean", False),
            ("braycurtis", False),
            ("canberra", False),
            ("jensenshannon", False),
            ("euclidean", True),
            ("cityblock", True),
        ]
        for d in (12, 64)
    ),
]
