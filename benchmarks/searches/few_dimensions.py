"""Times include building the index, except for single queries. Points and queries are drawn alike,
uniformly in the unit cube unless the row says otherwise. Distances must agree; rows may not, since
the peers break ties in their own ways. scipy's tree is built with `balanced_tree=False`, its
fastest. vesin's pairs are not sorted. Where the peer is nearfit itself, the row is a hard case
beside its ordinary twin.
"""

from functools import partial

import numpy as np

import nearfit as nf
from benchmarks.harness import THREADS, Race, Row

TITLE = "Neighbours in few dimensions"

MILLION = 1_000_000


def uniform(rng, n, d=3):
    return rng.random((n, d))


def clusters(rng, n):
    centres = rng.random((200, 3)) * 100
    return centres[rng.integers(200, size=n)] + rng.normal(size=(n, 3)) * 0.1


def surface(rng, n):
    points = rng.normal(size=(n, 3))
    return points / np.linalg.norm(points, axis=1, keepdims=True)


def lognormal(rng, n):
    return rng.lognormal(sigma=2, size=(n, 3))


def outlier(rng, n):
    points = rng.random((n, 3))
    points[:: n // 2] = 1e12
    return points


def duplicates(rng, n):
    return rng.random((10_000, 3))[rng.integers(10_000, size=n)]


def in_spatial_order(points):
    from scipy.spatial import KDTree

    return points[KDTree(points).indices]


def scipy_tree(points, **options):
    from scipy.spatial import KDTree

    return KDTree(points, balanced_tree=False, **options)


def tree_peers(points, queries, k):
    """Runners that build a tree and return the distances to the k nearest."""
    import napf
    from pykdtree.kdtree import KDTree

    return {
        "pykdtree": lambda: KDTree(points).query(queries, k)[0],
        "napf": lambda: np.sqrt(
            napf.KDT(points, nthread=THREADS).knn_search(queries, k, THREADS)[0]
        ),
        "scipy": lambda: scipy_tree(points).query(queries, k, workers=THREADS)[0],
    }


def same_distances(ours, theirs, tolerance=1e-9):
    theirs = np.reshape(theirs, (len(ours.distances), -1))[:, -ours.distances.shape[1] :]
    precision = 1e-4 if theirs.dtype == np.float32 else tolerance
    np.testing.assert_allclose(ours.distances, theirs, rtol=precision, atol=precision / 1000)


def nearest(k, draw=uniform, n=MILLION, m=MILLION, arrange=None, convert=np.asarray):
    both = convert(draw(np.random.default_rng(0), n + m))
    points, queries = both[:n], arrange(both[n:]) if arrange else both[n:]
    plain = (
        np.ascontiguousarray(a, a.dtype if a.dtype.kind == "f" else float)
        for a in (points, queries)
    )
    return Race(lambda: nf.Index(points).nearest(queries, k), tree_peers(*plain, k), same_distances)


def grid(side, offset=0.0):
    ticks = (np.arange(side) + offset) / side
    return np.stack(np.meshgrid(ticks, ticks, indexing="ij"), axis=-1).reshape(-1, 2)


def race_of(points, queries, k):
    """The peer gets the points as floats, whose conversion is not timed."""
    plain = (each if each.dtype.kind == "f" else np.float32(each) for each in (points, queries))
    peers = {"pykdtree": tree_peers(*plain, k)["pykdtree"]}
    return Race(lambda: nf.nearest(points, queries, k), peers, same_distances)


def stations(k):
    return race_of(uniform(np.random.default_rng(0), 500, 2), grid(1000), k)


def regridding():
    return race_of(grid(700, 0.3), grid(1000), 1)


def pixels(colours, dtype):
    values = np.random.default_rng(0).uniform(0, 256, (2 * MILLION + colours, 3)).astype(dtype)
    return race_of(values[:colours], values[colours:], 1)


def far_outside(count):
    """The trees are already built."""
    from pykdtree.kdtree import KDTree

    rng = np.random.default_rng(0)
    points, queries = uniform(rng, 100_000), 100 * surface(rng, count)
    index, tree = nf.Index(points, method="tree"), KDTree(points)
    peers = {"pykdtree": lambda: tree.query(queries, 5)[0]}
    return Race(lambda: index.nearest(queries, 5), peers, same_distances)


def far_side():
    rng = np.random.default_rng(0)
    points, near = np.split(rng.normal((51.5, 0), size=(120_000, 2)), [100_000])
    index, far = nf.Index(points, "great_circle"), near * (-1, 1) + np.array([0, 180])

    def check(ours, _):
        scanned = nf.nearest(points, far[:20], 5, "great_circle", method="scan")
        np.testing.assert_array_equal(ours.indices[:20], scanned.indices)

    peers = {"nearfit, from the near side": lambda: index.nearest(near, 5)}
    return Race(lambda: index.nearest(far, 5), peers, check)


def count_of_others():
    points = uniform(np.random.default_rng(0), 30_000)
    index = nf.Index(points)
    return Race(
        lambda: index.count(None, 0.5),
        {"nearfit, with the points as queries": lambda: index.count(points, 0.5)},
        lambda ours, theirs: np.testing.assert_array_equal(ours + 1, theirs),
    )


def periodic_pairs():
    from vesin import NeighborList

    points = uniform(np.random.default_rng(0), 300_000)
    radius = (50 / len(points) * 3 / (4 * np.pi)) ** (1 / 3)

    def vesin():
        lists = NeighborList(cutoff=radius, full_list=False, n_threads=THREADS)
        return lists.compute(points, np.eye(3), periodic=True, quantities="P")[0]

    return Race(
        lambda: nf.Index(points, box=1.0).pairs(radius),
        {"vesin": vesin},
        lambda ours, theirs: same_pairs(ours, np.sort(np.int64(theirs), axis=1)),
    )


def others(k):
    points = uniform(np.random.default_rng(0), MILLION)
    peers = tree_peers(points, points, k + 1)
    return Race(lambda: nf.Index(points).nearest(k=k), peers, same_distances)


def one_at_a_time(peer):
    from pykdtree.kdtree import KDTree

    rng = np.random.default_rng(0)
    points, queries = uniform(rng, 100_000), uniform(rng, 1000)[:, None]
    index, tree = nf.Index(points), scipy_tree(points) if peer == "scipy" else KDTree(points)
    return Race(
        lambda: [index.nearest(query, 10)[0] for query in queries],
        {peer: lambda: [tree.query(query, 10)[0] for query in queries]},
        partial(np.testing.assert_allclose, rtol=1e-9),
    )


def restricted(kind):
    """The peer builds a tree of just the rows that may be found."""
    rng = np.random.default_rng(0)
    points, queries = uniform(rng, 300_000), uniform(rng, 100_000)
    left, queries_left = points[:, 0] < 0.5, queries[:, 0] < 0.5
    mask = rng.random(len(points)) < 0.5

    def distances(rows, of):
        return scipy_tree(points[rows]).query(of, 5, workers=THREADS)[0]

    def by_groups():
        found = np.empty((len(queries), 5))
        found[queries_left] = distances(~left, queries[queries_left])
        found[~queries_left] = distances(left, queries[~queries_left])
        return found

    options = {"mask": mask} if kind == "mask" else {"groups": left, "query_groups": queries_left}
    peers = {"scipy": partial(distances, mask, queries) if kind == "mask" else by_groups}
    return Race(lambda: nf.nearest(points, queries, 5, **options), peers, same_distances)


def all_distances():
    from scipy.spatial.distance import cdist

    points = uniform(np.random.default_rng(0), 5000)
    peers = {"scipy cdist": lambda: cdist(points, points)}
    return Race(lambda: nf.distances(points, points), peers, np.testing.assert_allclose)


def radius_search(kind):
    import napf

    rng = np.random.default_rng(0)
    points, queries, radius = uniform(rng, MILLION), uniform(rng, MILLION), 0.017

    def napf_hits(of):
        return napf.KDT(points, nthread=THREADS).radius_search(
            of, radius**2, kind == "within", THREADS
        )

    def scipy_hits(**options):
        return scipy_tree(points).query_ball_point(queries, radius, workers=THREADS, **options)

    if kind == "pairs":
        peers = {"scipy": lambda: scipy_tree(points).query_pairs(radius, output_type="ndarray")}
        return Race(lambda: nf.Index(points).pairs(radius), peers, same_pairs)
    if kind == "count":
        peers = {
            "scipy": lambda: scipy_hits(return_length=True),
            "napf": lambda: [len(rows) for rows in napf_hits(queries)[0]],
        }
        return Race(
            lambda: nf.Index(points).count(queries, radius), peers, np.testing.assert_array_equal
        )
    peers = {"scipy": scipy_hits, "napf": lambda: napf_hits(queries)[0]}
    return Race(lambda: nf.Index(points).within(queries, radius), peers, same_hits)


def same_pairs(ours, theirs):
    np.testing.assert_array_equal(ours @ [MILLION, 1], np.sort(theirs @ [MILLION, 1]))


def same_hits(ours, theirs):
    np.testing.assert_array_equal(ours.counts, [len(rows) for rows in theirs])
    for query in range(0, len(ours), 997):
        assert sorted(ours[query].indices) == sorted(theirs[query])


def great_circle():
    from sklearn.neighbors import BallTree

    x, y, z = surface(np.random.default_rng(0), 220_000).T
    radians = np.column_stack([np.arcsin(z), np.arctan2(y, x)])
    points, queries = np.split(np.degrees(radians), [200_000])

    def ball_tree():
        tree = BallTree(radians[:200_000], metric="haversine")
        return tree.query(radians[200_000:], 5)[0] * 6371.0088

    ours = lambda: nf.Index(points, "great_circle").nearest(queries, 5)  # noqa: E731
    return Race(ours, {"scikit-learn BallTree": ball_tree}, same_distances)


def other_norm(metric, p, box=None):
    rng = np.random.default_rng(0)
    points, queries = uniform(rng, 300_000), uniform(rng, 300_000)
    options = {"p": p} if metric == "minkowski" else {}
    peers = {
        "scipy": lambda: scipy_tree(points, boxsize=box).query(queries, 10, p=p, workers=THREADS)[0]
    }
    return Race(
        lambda: nf.Index(points, metric, box=box, **options).nearest(queries, 10),
        peers,
        same_distances,
    )


def sized(k, n, m, d=3, **options):
    return partial(nearest, k, partial(uniform, d=d), n, m, **options)


def real_data(name, columns):
    import statsmodels.datasets

    points = np.ascontiguousarray(
        getattr(statsmodels.datasets, name).load_pandas().data[columns], float
    )
    return Race(
        lambda: nf.nearest(points, points, 10), tree_peers(points, points, 10), same_distances
    )


ROWS = [
    *(Row(f"1M 3-D points, 1M queries, k = {k}", 3, partial(nearest, k)) for k in (1, 10)),
    *(
        Row(
            f"Queries already in spatial order, k = {k}",
            4,
            partial(nearest, k, arrange=in_spatial_order),
        )
        for k in (1, 10)
    ),
    *(Row(f"A 1,000 × 1,000 grid, 500 stations, k = {k}", 3, partial(stations, k)) for k in (1, 8)),
    Row("The same grid against one of 700 × 700, k = 1", 3, regridding),
    *(
        Row(f"2M pixels of {dtype}, {colours} colours", 3, partial(pixels, colours, dtype))
        for dtype in ("uint8", "float64")
        for colours in (16, 256)
    ),
    *(
        Row(f"{count:,} queries far outside 100k × 3, k = 5", 1, partial(far_outside, count))
        for count in (100, 1000, 100_000)
    ),
    Row("great_circle from the far side, 100k points, 20k queries, k = 5", 0.33, far_side),
    Row("`count(None, r)`, 30k points with 8,000 others each", 0.33, count_of_others),
    Row("Periodic `pairs`, 300k points with 50 neighbours each", 1.5, periodic_pairs),
    Row("Every point's 10 others", 2, partial(others, 10)),
    *(
        Row(f"{name}, k = {k}", 2, partial(nearest, k, draw))
        for name, draw in [
            ("200 clusters", clusters),
            ("A surface", surface),
            ("Lognormal coordinates", lognormal),
            ("One far outlier", outlier),
            ("100 copies of each point", duplicates),
        ]
        for k in (1, 10)
    ),
    Row("200k points in 8-D, 20k queries, k = 10", 2, sized(10, 200_000, 20_000, 8)),
    Row("great_circle, 200k points, 20k queries, k = 5", 8, great_circle),
    Row("1,000 single queries, 100k × 3, k = 10", 2, partial(one_at_a_time, "scipy")),
    Row("The same single queries, beside the leanest peer", 1, partial(one_at_a_time, "pykdtree")),
    *(
        Row(f"`{kind}`, 1M 3-D points, about 20 hits each", 2, partial(radius_search, kind))
        for kind in ("within", "count", "pairs")
    ),
    *(Row(f"300k × {d}, 100k queries, k = 5", 2, sized(5, 300_000, 100_000, d)) for d in (1, 2, 5)),
    Row("50k × 13, 5k queries, k = 5", 2, sized(5, 50_000, 5_000, 13)),
    Row("300k × 3, 50k queries, k = 100", 2, sized(100, 300_000, 50_000)),
    Row("300k × 3, 5k queries, k = 1,000", 2, sized(1000, 300_000, 5_000)),
    *(
        Row(
            f"300k × 3, 300k queries, k = 5, {name}", 2, sized(5, 300_000, 300_000, convert=convert)
        )
        for name, convert in [
            ("float32", np.float32),
            ("integers", lambda points: (points * 200).astype(int)),
            ("Fortran order", np.asfortranarray),
            (
                "sorted by x",
                lambda points: np.vstack([a[a[:, 0].argsort()] for a in np.split(points, 2)]),
            ),
        ]
    ),
    Row("manhattan, 300k × 3, 300k queries, k = 10", 2, partial(other_norm, "manhattan", 1)),
    Row("chebyshev, the same", 2, partial(other_norm, "chebyshev", np.inf)),
    Row("minkowski with p = 2.5, the same", 2, partial(other_norm, "minkowski", 2.5)),
    Row("A periodic box, the same", 2, partial(other_norm, "euclidean", 2, 1.0)),
    *(
        Row(f"300k × 3, 100k queries, k = 5, `{kind}=`", 2, partial(restricted, kind))
        for kind in ("mask", "groups")
    ),
    Row("`distances`, 5,000 × 5,000 in 3-D", 2, all_distances),
    Row("10k × 3, 1k queries, k = 5", 1, sized(5, 10_000, 1_000)),
    Row("100 × 3, 10 queries, k = 5", 1, sized(5, 100, 10)),
    Row(
        "RAND health insurance data, 20,190 × 4, k = 10",
        2,
        partial(real_data, "randhie", ["mdvis", "lpi", "fmde", "disea"]),
    ),
]
