"""Each cell draws its points and queries (30 to 1M of each), columns (1 to 1,000) and k (1 to 100)
log-uniformly, and its dtype, distribution, order of queries, mask and interface. It is drawn again
if it would take the peers more than a few seconds. A trial on a few queries drops the peers that
are far behind or lose neighbours, as those that work in float32 can. Under a mask, a peer builds
on the rows that are left. Cells where the peer takes under 0.2 ms are not counted.
"""

import time
from functools import partial
from typing import NamedTuple

import numpy as np

import nearfit as nf
from benchmarks.drawn import log_uniform, pick
from benchmarks.harness import THREADS, Race, Row, wait_until_idle

TITLE = "Searches drawn at random"

TRIAL = 100  # queries


def uniform(rng, n, d):
    return rng.random((n, d))


def gaussian(rng, n, d):
    return rng.standard_normal((n, d))


def clustered(rng, n, d):
    centres = 10 * rng.standard_normal((log_uniform(rng, 3, 300), d))
    return centres[rng.integers(len(centres), size=n)] + rng.standard_normal((n, d))


def lognormal(rng, n, d):
    return rng.lognormal(size=(n, d))


def correlated(rng, n, d):
    """Near a subspace of few dimensions."""
    rank = log_uniform(rng, 1, min(d, 12))
    flat = rng.standard_normal((n, rank)) @ rng.standard_normal((rank, d))
    return flat + 0.01 * rng.standard_normal((n, d))


def rounded(rng, n, d):
    """With many ties, as counts and ratings have."""
    return np.round(log_uniform(rng, 1, 100) * rng.standard_normal((n, d)))


DISTRIBUTIONS = dict.fromkeys([uniform, gaussian, clustered, lognormal, correlated, rounded], 1)
MASKS = {
    "": lambda rng, points: None,
    "half masked": lambda rng, points: rng.random(len(points)) < 0.5,
    "1% kept": lambda rng, points: rng.random(len(points)) < 0.01,
    "one region kept": lambda rng, points: points[:, 0] <= np.quantile(points[:, 0], 0.2),
}


class Cell(NamedTuple):
    n: int
    m: int
    d: int
    k: int
    dtype: str
    distribution: object
    is_ordered: bool
    mask: str
    interface: str
    seed: int

    def is_feasible(self):
        n, m, d, k = self[:4]
        tree_work = m * k * 1.7 ** min(d, 100)  # a tree visits more leaves with each dimension
        is_quick = n * m * (d + 30) < 1e11 or tree_work < 1e9
        is_small = (n + m) * d < 4e7 and m * k < 2e7
        return is_quick and is_small and k <= n / (500 if self.mask == "1% kept" else 10)

    def __str__(self):
        size = f"{self.m:,} queries in {self.n:,} × {self.d:,}, k = {self.k}"
        order = "ordered" * self.is_ordered
        words = [size, self.dtype, self.distribution.__name__, order, self.mask, self.interface]
        return ", ".join(filter(None, words))


def draw(rng):
    while True:
        cell = Cell(
            log_uniform(rng, 30, 10**6),
            log_uniform(rng, 30, 10**6),
            log_uniform(rng, 1, 1000),
            log_uniform(rng, 1, 100),
            pick(rng, {"float32": 1, "float64": 1}),
            pick(rng, DISTRIBUTIONS),
            pick(rng, {False: 2, True: 1}),
            pick(rng, dict.fromkeys(MASKS, 1) | {"": 12}),
            pick(rng, {"one-shot": 1, "new index": 1, "built index": 2}),
            rng.integers(2**32),
        )
        if cell.is_feasible():
            return Row(str(cell), 1, partial(race, cell))


# A peer takes the points, and returns a function from queries and k to the rows found.


def pykdtree(points):
    from pykdtree.kdtree import KDTree

    tree = KDTree(points)
    return lambda queries, k: tree.query(queries, k)[1]


def napf(points):
    from napf import KDT

    tree = KDT(points, nthread=THREADS)
    return lambda queries, k: tree.knn_search(queries, k, THREADS)[1]


def scipy(points):
    from scipy.spatial import KDTree

    tree = KDTree(points, balanced_tree=False)
    return lambda queries, k: tree.query(queries, k, workers=THREADS)[1]


def faiss(points):
    from faiss import IndexFlatL2

    index = IndexFlatL2(points.shape[1])
    index.add(np.asarray(points, np.float32))
    return lambda queries, k: index.search(np.asarray(queries, np.float32), k)[1]


def intelex(points):
    from sklearnex.neighbors import NearestNeighbors

    model = NearestNeighbors(algorithm="brute", n_jobs=THREADS).fit(points)
    return lambda queries, k: model.kneighbors(queries, k, return_distance=False)


def peers_for(d):
    scans = {"faiss": faiss, "scikit-learn-intelex": intelex}
    trees = {"pykdtree": pykdtree, "napf": napf, "scipy": scipy}
    return trees | scans if d <= 64 else scans


def in_spatial_order(rows):
    from scipy.spatial import KDTree

    return rows[KDTree(rows[:, :3], balanced_tree=False).indices]


def distances_to(points, queries, rows):
    rows = np.reshape(rows, (len(queries), -1))
    differences = np.float64(points[rows]) - queries[:, None]
    return np.sort(np.linalg.norm(differences, axis=2))


def timed(function, *arguments):
    wait_until_idle()
    start = time.perf_counter()
    return function(*arguments), time.perf_counter() - start


def contenders(points, queries, k, counts_build):
    """The peers that may be the fastest, as their searches of the built points."""
    built = {name: timed(peer, points) for name, peer in peers_for(points.shape[1]).items()}
    # Few queries show a peer's fixed costs far too large, so the first trial has a wide margin.
    for size, margin, grace in (TRIAL, 20, 1), (max(TRIAL, len(queries) // 30), 3, 0.05):
        trial, times = np.ascontiguousarray(queries[:: len(queries) // size + 1]), {}
        right = nf.nearest(points, trial[:TRIAL], k).distances
        for name, (search, building) in built.items():
            rows, searching = timed(search, trial, k)
            if np.allclose(distances_to(points, trial[:TRIAL], rows[:TRIAL]), right, rtol=1e-3):
                times[name] = searching * len(queries) / len(trial) + counts_build * building
        times = times or dict.fromkeys(built, 0.0)  # if all lose neighbours, all stay
        limit = margin * min(times.values()) + grace
        built = {name: built[name] for name in times if times[name] < limit}
    return {name: search for name, (search, _) in built.items()}


def race(cell):
    rng, k = np.random.default_rng(cell.seed), cell.k
    both = cell.distribution(rng, cell.n + cell.m, cell.d).astype(cell.dtype)
    points, queries = both[: cell.n], both[cell.n :]
    queries = in_spatial_order(queries) if cell.is_ordered else queries
    mask = MASKS[cell.mask](rng, points)
    if mask is not None:
        mask[:k] = True

    def kept():
        return points if mask is None else points[mask]

    def from_scratch(name):
        return peers_for(cell.d)[name](kept())(queries, k)

    def check(ours, rows):
        some = slice(None, None, cell.m // TRIAL + 1)
        theirs = distances_to(kept(), queries[some], rows[some])
        assert (ours.distances[some] <= theirs * (1 + 1e-12)).all()

    ours = {
        "one-shot": lambda: partial(nf.nearest, points, queries, k, mask=mask),
        "new index": lambda: lambda: nf.Index(points).nearest(queries, k, mask=mask),
        "built index": lambda: partial(nf.Index(points).nearest, queries, k, mask=mask),
    }[cell.interface]()
    counts_build = cell.interface != "built index" or mask is not None
    peers = {
        name: partial(from_scratch, name) if counts_build else partial(search, queries, k)
        for name, search in contenders(kept(), queries, k, counts_build).items()
    }
    return Race(ours, peers, check)
