"""Places are uniform in a square, and labels are scattered over it. Both sides start from plain
columns, so the times include grouping and building. Under `valid` the peer asks its tree for 16
neighbours, and for four times as many again where none of those is open.
"""

from functools import partial

import numpy as np

import nearfit as nf
from benchmarks.harness import THREADS, Race, Row

TITLE = "Labels and times"
POINTS, QUERIES = 200_000, 1_000_000
EMPTY = np.iinfo(np.int64).max


def tree_search(points, queries, spans=None, at=None):
    from scipy.spatial import cKDTree

    tree = cKDTree(points, balanced_tree=False)
    workers = THREADS if len(queries) > 1000 else 1
    if at is None:
        return tree.query(queries, workers=workers)[1]
    found, left, k = np.full(len(queries), -1), np.arange(len(queries)), 16
    while len(left):
        rows = tree.query(queries[left], min(k, len(points)), workers=workers)[1]
        rows, times = rows.reshape(len(left), -1), at[left, None]
        is_open = (spans[0][rows] <= times) & (times <= spans[1][rows])
        is_done = is_open.any(axis=1)
        found[left[is_done]] = rows[is_done, is_open[is_done].argmax(axis=1)]
        left, k = left[~is_done] if k < len(points) else [], 4 * k
    return found


def groups_of(labels, count):
    order = np.argsort(labels.astype(np.uint16), kind="stable")
    return np.split(order, np.cumsum(np.bincount(labels, minlength=count))[:-1])


def loop_of_trees(points, queries, keys, by=None, query_by=None, valid=None, at=None):
    if by is None:
        found = tree_search(points, queries, valid, at)
        return np.where(found < 0, EMPTY, found)
    found = np.full(len(queries), EMPTY)
    for rows, asked in zip(groups_of(by, keys), groups_of(query_by, keys), strict=True):
        if len(rows) and len(asked):
            times = () if at is None else ([end[rows] for end in valid], at[asked])
            own = tree_search(points[rows], queries[asked], *times)
            found[asked] = np.where(own < 0, EMPTY, rows[own])
    return found


def on_sphere(places):
    latitudes, longitudes = np.radians(places).T
    across = np.cos(latitudes)
    return np.column_stack(
        [across * np.cos(longitudes), across * np.sin(longitudes), np.sin(latitudes)]
    )


def places(keys, is_timed, metric="euclidean"):
    rng = np.random.default_rng(0)
    points, queries, conditions = *(rng.uniform(0, 50, (n, 2)) for n in (POINTS, QUERIES)), {}
    embed = on_sphere if metric == "great_circle" else np.asarray
    if keys:
        conditions["by"], conditions["query_by"] = (
            rng.integers(keys, size=size) for size in (POINTS, QUERIES)
        )
    if is_timed:
        starts = rng.uniform(-1 / 9, 1, POINTS)
        conditions |= {"valid": (starts, starts + 1 / 9), "at": rng.random(QUERIES)}
    peer = "over-fetching from SciPy" if is_timed else "a loop of SciPy trees"
    return Race(
        lambda: nf.nearest(points, queries, 1, metric, **conditions).indices[:, 0],
        {peer: lambda: loop_of_trees(embed(points), embed(queries), keys, **conditions)},
        np.testing.assert_array_equal,
    )


ROWS = [
    Row("1M places against 200k, by 200 keys", 5, partial(places, 200, False)),
    Row("1M places against 200k, by 50,000 keys", 5, partial(places, 50_000, False)),
    Row("1M places against 200k, a tenth open", 5, partial(places, 0, True)),
    Row("1M places against 200k, a tenth open, by 200 keys", 5, partial(places, 200, True)),
    Row("1M places against 200k, a tenth open, by 50,000 keys", 5, partial(places, 50_000, True)),
    Row(
        "1M places against 200k, by 200 keys, great_circle",
        5,
        partial(places, 200, False, "great_circle"),
    ),
]
