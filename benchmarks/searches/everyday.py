"""Points are uniform. On a line, the peer's binary search is followed by a choice between the two
sides, since that is the same answer. Small batches are 100 different ones in turn, on a built index
of 100,000 points in 3-D. Under a mask nearfit's index of 1M points is already built, and the peer
builds on the rows that are left.
"""

from functools import partial

import numpy as np

import nearfit as nf
from benchmarks.harness import Race, Row

TITLE = "Lines, small batches, masks and frames"


def sorted_lines():
    return np.sort(np.random.default_rng(0).random((2, 2_000_000)))


def line():
    points, queries = sorted_lines()

    def binary_search():
        right = np.searchsorted(points, queries).clip(1, len(points) - 1)
        return right - (queries - points[right - 1] <= points[right] - queries)

    def check(ours, theirs):
        np.testing.assert_array_equal(ours.indices[:, 0], theirs)

    return Race(lambda: nf.nearest(points, queries), {"searchsorted": binary_search}, check)


def as_of():
    import polars as pl

    points, queries = sorted_lines()
    left = pl.DataFrame({"time": queries, "size": queries})
    right = pl.DataFrame({"time": points, "price": points})
    peers = {"Polars": lambda: left.join_asof(right, on="time", strategy="nearest", coalesce=False)}

    def check(ours, theirs):
        np.testing.assert_array_equal(ours["price"], theirs["price"])

    return Race(lambda: nf.join(left, right, "time"), peers, check)


def same_distances(ours, theirs):
    np.testing.assert_allclose(np.ravel(ours), np.ravel(theirs), rtol=1e-9)


def batches(size, k):
    from pykdtree.kdtree import KDTree

    rng = np.random.default_rng(0)
    points, queries = rng.random((100_000, 3)), rng.random((100, size, 3))
    index, tree = nf.Index(points), KDTree(points)
    peers = {"pykdtree": lambda: [tree.query(batch, k)[0] for batch in queries]}
    return Race(lambda: [index.nearest(batch, k)[0] for batch in queries], peers, same_distances)


def masked(keep, count):
    from pykdtree.kdtree import KDTree

    rng = np.random.default_rng(0)
    points, queries = rng.random((1_000_000, 3)), rng.random((count, 3))
    index, mask = nf.Index(points), keep(rng, points)
    peers = {"pykdtree": lambda: KDTree(points[mask]).query(queries, 5)[0]}
    return Race(lambda: index.nearest(queries, 5, mask=mask)[0], peers, same_distances)


def corner(rng, points):
    return (points < 0.5).all(axis=1)


def one_side(rng, points):
    return points[:, 0] < 0.7


def scattered(rng, points):
    return rng.random(len(points)) < 0.001


def pandas_floats(frame):
    return frame.to_numpy(float)


def containers():
    """By name: how to make one from a pandas frame, and how to get its floats."""
    import polars as pl
    import pyarrow as pa

    return {
        "pandas": (lambda frame: frame, pandas_floats),
        "pandas, nullable": (lambda frame: frame.convert_dtypes(), pandas_floats),
        "pandas, Arrow-backed": (
            lambda f: f.convert_dtypes(dtype_backend="pyarrow"),
            pandas_floats,
        ),
        "pandas, with a bool column": (lambda frame: frame.assign(x=frame.x > 0.5), pandas_floats),
        "Polars": (pl.from_pandas, lambda frame: frame.to_numpy(order="c")),
        "Arrow": (pa.table, lambda table: np.column_stack([c.to_numpy() for c in table.columns])),
        "lists": (lambda frame: frame.to_numpy().tolist(), np.array),
    }


def in_container(name, rows):
    """Build, and search for as many queries. The peer converts both in the quickest way."""
    import pandas as pd
    from pykdtree.kdtree import KDTree

    make, floats = containers()[name]
    tables = np.random.default_rng(0).random((2, rows, 3))
    points, queries = (make(pd.DataFrame(table, columns=["x", "y", "z"])) for table in tables)

    def peer():
        tree = KDTree(np.ascontiguousarray(floats(points)))
        return tree.query(np.ascontiguousarray(floats(queries)))[0]

    def ours():
        return nf.Index(points).nearest(queries).distances[:, 0]

    return Race(ours, {"pykdtree": peer}, np.testing.assert_allclose)


ROWS = [
    Row("Sorted 1-D points and queries, 2M each", 2, line),
    Row("The same through `join`", 1, as_of),
    *(
        Row(f"Batches of {size} queries, k = {k}", 1, partial(batches, size, k))
        for size in (10, 100)
        for k in (1, 10)
    ),
    *(
        Row(f"A mask that keeps {what}, {count:,} queries", 1, partial(masked, keep, count))
        for what, keep in [("a corner", corner), ("one side", one_side), ("0.1%", scattered)]
        for count in (100, 10_000)
    ),
    *(
        Row(f"{rows:,} × 3 points and queries: {name}", 1, partial(in_container, name, rows))
        for rows in (5000, 300_000)
        for name in containers()
    ),
]
