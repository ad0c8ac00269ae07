"""Each job builds its trees and calls one method, on uniform points. SciPy's tree is built both
balanced and not, and the quicker counts. Where a method takes `workers`, both libraries get every
thread on large input; elsewhere both have one. A radius holds about 20 points, and the largest of
`count_neighbors` about 1,000.
"""

import math
from functools import partial

import numpy as np
from scipy import spatial
from threadpoolctl import threadpool_limits

from benchmarks.harness import THREADS, Race, Row
from nearfit.scipy import KDTree

TITLE = "SciPy's KDTree"


def radius(points, holding):
    n, d = points.shape
    return (holding / n * math.gamma(d / 2 + 1)) ** (1 / d) / math.sqrt(math.pi)


def query(k, make, points, x, workers, p=2):
    return make(points).query(x, k, p=p, workers=workers)[1]


def one_at_a_time(make, points, x, workers):
    tree = make(points)
    return [tree.query(row)[1] for row in x[:10_000]]


def ball_point(make, points, x, workers):
    return make(points).query_ball_point(x, radius(points, 20), workers=workers)[-1]


def ball_length(make, points, x, workers):
    return make(points).query_ball_point(x, radius(points, 20), workers=workers, return_length=True)


def ball_tree(make, points, x, workers):
    return sorted(make(x).query_ball_tree(make(points), radius(points, 20))[-1])


def pairs(form, make, points, x, workers):
    return len(make(points).query_pairs(radius(points, 20), output_type=form))


def matrix(form, make, points, x, workers):
    return make(x).sparse_distance_matrix(make(points), radius(points, 20), output_type=form).nnz


def counts(bins, is_weighted, make, points, x, workers):
    radii = np.linspace(0, radius(points, 1000), bins + 1)[1:]
    weights = (x[:, 0], points[:, 0]) if is_weighted else None
    return make(x).count_neighbors(make(points), radii, weights=weights, cumulative=False)


JOBS = {
    "query, k = 1": partial(query, 1),
    "query, k = 10": partial(query, 10),
    "query, k = 1, p = 3": partial(query, 1, p=3),
    "query, one point at a time": one_at_a_time,
    "query_ball_point": ball_point,
    "query_ball_point, lengths": ball_length,
    "query_ball_tree": ball_tree,
    "query_pairs, set": partial(pairs, "set"),
    "query_pairs, array": partial(pairs, "ndarray"),
    "sparse_distance_matrix, DOK": partial(matrix, "dok_matrix"),
    "sparse_distance_matrix, COO": partial(matrix, "coo_matrix"),
    "count_neighbors, one radius": partial(counts, 1, False),
    "count_neighbors, 30 bins, weights": partial(counts, 30, True),
}


def race(name, n, d):
    points, x = np.random.default_rng(n + d).random((2, n, d))
    takes_workers = name.startswith(("query, k", "query_ball_point"))
    workers = THREADS if takes_workers and n > 5000 else 1

    def runner(make):
        return partial(JOBS[name], make, points, x, workers)

    def ours():
        return runner(KDTree)()

    def on_one_thread():
        with threadpool_limits(1):
            return ours()

    peers = {
        "SciPy": runner(spatial.KDTree),
        "SciPy, unbalanced": runner(partial(spatial.KDTree, balanced_tree=False)),
    }
    is_limited = n > 5000 and not takes_workers
    return Race(on_one_thread if is_limited else ours, peers, np.testing.assert_allclose)


def rows(name):
    is_query = name.startswith("query, k")
    sizes = [(500, 2), (500_000, 3), (30_000, 8)] if is_query else [(500, 2), (50_000, 3)]
    for n, d in sizes:
        target = 1 if n < 5000 else 4 if is_query else 2
        yield Row(f"{name}, {n:,} points, d = {d}", target, partial(race, name, n, d))


ROWS = [row for name in JOBS for row in rows(name)]
