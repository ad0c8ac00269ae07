"""Small jobs that between them use the kernels of the usual work.

They call only the public library, so they compile just what a user's jobs would. Run as a program,
this is a worker of `nearfit compile`: it does the job named on each line of its input, and answers
each with a line.
"""

import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import nearfit as nf


def _search(metric: str, dim: int, dtype: str = "float64", method: Any = "tree") -> None:
    points = np.random.default_rng(0).random((20_000, dim)).astype(dtype)
    for count, queries in (300, 20), (500, 5000), (len(points), 1), (len(points), 1000):
        nf.nearest(points[:count], points[:queries], 3, metric, threads=2)
    for rows in points[:300], points, points[:3000].repeat(3, axis=0):
        index = nf.Index(rows, metric, method=method)
        distances, _ = index.nearest(points[0], 3)
        for batch in points[:20], points[: 20_000 if dim < 4 else 300]:
            index.nearest(batch), index.nearest(batch, 10)
        index.within(points[:20], distances[1]), index.count(points[:20], distances[1])
        index.nearest(points[:20], mask=np.arange(len(rows)) % 2 == 0)
    index.nearest(k=3), index.pairs(distances[1])
    nf.nearest(points[:, :20], points[:2000, :20], 3, metric)  # a choice that takes a sample
    nf.distances(points[:300], points[:300], metric)


def _search_with_gaps(metric: str) -> None:
    table = np.random.default_rng(0).random((5000, 8))
    table[table < 0.1] = np.nan
    _every_query(table, metric)


def _search_times() -> None:
    times = np.random.default_rng(0).integers(10**9, size=20_000).view("M8[ns]")
    for points in times[:300], times:
        index, labels = nf.Index(points), np.arange(len(points)) % 9
        index.nearest(times), index.within(times, np.timedelta64(1, "us"))
        for queries in points, np.sort(points):
            nf.nearest(points, queries, by=labels, query_by=labels, direction="backward")


def _search_with_conditions() -> None:
    places = np.random.default_rng(0).random((20_000, 2))
    times: Any = {"valid": (places[:, 0], places[:, 0] + 0.1), "at": places[:, 1]}
    for metric in "euclidean", "great_circle":
        for count in 20, 10_000:
            labels = np.arange(len(places)) % count
            nf.nearest(places, places, 1, metric, by=labels, query_by=labels)
            nf.nearest(places, None, 1, metric, by=labels, **times)


def _match_one_to_one() -> None:
    """The second search has queries that compete for points, which takes a kernel of its own."""
    points = np.random.default_rng(0).random((50_000, 1))
    nf.nearest(points, points[:100], unique=True), nf.nearest(points, points + 1, unique=True)


def _search_as_scipy() -> None:
    from nearfit.scipy import KDTree

    points = np.random.default_rng(0).random((20_000, 3))
    for rows in points[:100], points:  # a small tree has a scan of its own
        tree = KDTree(rows)
        tree.query(rows), tree.query(rows[0], 3), tree.query_ball_point(rows[:20], 0.02)
        tree.query_pairs(0.02), tree.count_neighbors(tree, [0.02, 0.3])


def _search_series() -> None:
    _every_query(np.random.default_rng(0).normal(size=(500, 30)).cumsum(axis=1), "dtw")


def _search_bits(name: str) -> None:
    kind, bits = getattr(nf.metrics, name), np.random.default_rng(0).random((5000, 128)) < 0.2
    _every_query(bits, kind())
    for word in np.uint8, np.uint64:
        _every_query(np.packbits(bits, axis=1).view(word), kind(packed=True))


def _search_text(metric: str) -> None:
    letters = np.random.default_rng(0).choice(list("abcdef "), (1000, 8))
    _every_query(list(map("".join, letters)), metric)


def _search_sparse(metric: str) -> None:
    from scipy.sparse import csr_array

    table = np.random.default_rng(0).random((1000, 200))
    _every_query(csr_array(table * (table < 0.1)), metric)


def _every_query(points: Any, metric: Any) -> None:
    """Run each kind of query, for a metric whose kernels do not depend on the number of columns."""
    methods: Any = "scan", "filter"
    for method in methods:
        index = nf.Index(points, metric, method=method)
        radius = index.nearest(points[0], 3).distances.flat[1]
        index.nearest(k=3), index.pairs(radius), index.count(points[:20], radius)
        index.nearest(points[:20], mask=index.ids % 2 == 0)
    nf.nearest(points, points[:500], 3, metric), nf.distances(points, points[:20], metric)


def _rows(count: int = 2000) -> tuple[Any, Any, Any]:
    """Two predictors, and a noisy curve in the first."""
    random = np.random.default_rng(0)
    x, z = random.random((2, count))
    return x, z, np.sin(5 * x) + random.normal(0, 0.1, count)


def _fits() -> None:
    x, z, y = _rows()
    for options in {}, {"weights": z}, {"robust": True}:
        fit = nf.fit(x, y, 3, **options)
        fit(x), fit(0.5), fit.stderr, fit.interval(x), fit.roots()
    nf.fit(np.column_stack([x, z]), y, 2)([0.5, 0.5])
    nf.fit(np.arange(9), np.arange(9) ** 2, 2), nf.fit(x, y, "auto"), nf.compare_degrees(x, y)
    nf.fit(1.7e9 + 1e5 * x, x, 4)  # without noise and far from 0, so that it is refined
    nf.fit(x, x + y / 9, 1).inverse_interval(y), nf.fit(x, y, 3).diagnose(x, y).lack_of_fit
    nf.Accumulator(3).update(x, y).update(z, y).fit()


def _grouped_fits() -> None:
    x, z, y = _rows()
    labels = (40 * z).astype(int)
    for by in labels, labels.astype(str):
        nf.fit_many(x, y, 2, by=by).interval(x, by=by)
    nf.fit_many(x[:50], y.reshape(50, -1), 2)


def _restrained_fits() -> None:
    x, z, y = _rows()
    for options in {"ridge": 1.0, "errors": "unequal"}, {"errors": "autocorrelated"}:
        nf.fit(x, y, 3, **options), nf.fit_many(x, y, 2, by=(40 * z).astype(int), **options)


def _smooth(predictors: int, degree: Any) -> None:
    for count in 100, 2000, *[40_000] * (predictors == 1):
        x, z, y = _rows(count)
        rows = x if predictors == 1 else np.column_stack([x, z])
        for options in {}, {"span": 0.2, "weights": z}, {"robust": True}:
            smooth = nf.loess(rows, y, degree=degree, **options)
            smooth.fitted, smooth(rows[:20]), smooth.interval(rows[:20]), smooth.slope(rows[:20])


def _windows(kernel: Any, *degrees: int) -> None:
    x, _, y = _rows(5000)
    for degree in degrees:
        for rows, side in (x, "both"), (x, "past"), (np.arange(len(x)), "both"):
            options: Any = {"degree": degree, "kernel": kernel, "side": side}
            smooth = nf.loess(rows, y, window=21, **options)
            smooth.fitted, smooth.derivative(order=degree), smooth.interval()
        _ = nf.loess((1e17 * x).astype("M8[ns]"), y, window=21, **options | {"side": "past"}).fitted


def _many_smooths() -> None:
    x, z, y = _rows(5000)
    nf.loess(np.arange(len(y)), y, window=21).interval()
    nf.loess_many(x, y, by=(100 * z).astype(int)).interval()
    nf.loess_many(x[:50], y.reshape(50, -1)).interval()


JOBS: dict[str, Callable[[], None]] = {
    # The first few share the least, since they run at the same time.
    "nearest in few columns": partial(_search, "euclidean", 3),
    "fit": _fits,
    "smooth in 1 predictor": partial(_smooth, 1, 2),
    "smooth in 2 predictors": partial(_smooth, 2, 2),
    "nearest in many columns": partial(_search, "euclidean", 64, method="filter"),
    "fit of groups": _grouped_fits,
    "fit with a ridge, points or other errors": _restrained_fits,
    "smooth of degree 1": partial(_smooth, 1, 1),
    "smooth by Savitzky-Golay": partial(_windows, "uniform", 2, 3),
    "smooth by a rolling mean or slope": partial(_windows, "uniform", 0, 1),
    "smooth by Epanechnikov's kernel": partial(_windows, "epanechnikov", 1),
    "smooth of groups and series": _many_smooths,
    "nearest in 1 column": partial(_search, "euclidean", 1, method="auto"),
    "nearest in time": _search_times,
    "nearest in few columns of float32": partial(_search, "euclidean", 3, "float32"),
    "nearest in many columns of float32": partial(_search, "euclidean", 64, "float32", "filter"),
    "nearest by cosine": partial(_search, "cosine", 64, method="filter"),
    "nearest by cosine, of float32": partial(_search, "cosine", 64, "float32", "filter"),
    "nearest by great_circle": partial(_search, "great_circle", 2),
    "nearest by label and time": _search_with_conditions,
    "nearest by gower": partial(_search_with_gaps, "gower"),
    "nearest by nan_euclidean": partial(_search_with_gaps, "nan_euclidean"),
    "nearest one to one": _match_one_to_one,
    "nearest by SciPy's KDTree": _search_as_scipy,
    "nearest by dtw": _search_series,
    "nearest by tfidf": partial(_search_text, "tfidf"),
    "nearest by levenshtein": partial(_search_text, "levenshtein"),
    "nearest by jaro_winkler": partial(_search_text, "jaro_winkler"),
    "nearest by hamming": partial(_search_bits, "Hamming"),
    "nearest by jaccard": partial(_search_bits, "Jaccard"),
    "nearest by cosine, of sparse rows": partial(_search_sparse, "cosine"),
    "nearest in sparse rows": partial(_search_sparse, "euclidean"),
}
"""Each name starts with that of a command."""


def run(name: str) -> None:
    for _ in range(2):  # some kernels are compiled only once they are needed again
        JOBS[name]()


if __name__ == "__main__":
    for line in sys.stdin:
        run(line.strip())
        print(flush=True)
