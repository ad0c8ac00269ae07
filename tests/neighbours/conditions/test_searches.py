"""Labels and times, alone and with the other conditions, give what filtering a full scan does."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import nearfit as nf
from nearfit.neighbours.conditions import partition
from tests.neighbours.oracles import EMPTY, assert_hits, assert_nearest, points_and_queries, ranked


def drawn(rng, names, n, m, labels=6):
    """Conditions, and which of n points each of m queries may find. With m = 0, each point."""
    conditions, allowed = {}, np.ones((m or n, n), bool)

    def pair(name, draw):
        conditions[name] = theirs = draw(n)
        if m:
            conditions[f"query_{name}"] = theirs = draw(m)
        return conditions[name], theirs[:, None]

    if "by" in names:  # very unequal, and some missing
        sizes = 1 / np.arange(1, labels + 2)
        values = np.insert(np.arange(labels, dtype=float), 2, np.nan)
        allowed &= np.equal(
            *pair("by", lambda size: rng.choice(values, size, p=sizes / sum(sizes)))
        )
    if "groups" in names:
        allowed &= np.not_equal(*pair("groups", lambda size: rng.integers(3, size=size)))
    if "mask" in names:
        conditions["mask"] = rng.random(n) < 0.7
        allowed &= conditions["mask"]
    if "valid" in names or "instant" in names:
        starts = rng.integers(100, size=n).astype(float)
        stops, at = starts + rng.integers(-1, 20, n), rng.integers(-5, 125, m or n).astype(float)
        for times in (starts, stops, at):
            times[rng.random(len(times)) < 0.02] = np.nan
        at = 50 if "instant" in names else at
        conditions |= {"valid": (starts, stops), "at": at}
        at = np.reshape(at, (-1, 1))
        allowed &= ~(starts > at) & ~(stops < at) & ~np.isnan(at)
    return conditions, allowed


def assert_every_query(index, points, queries, names, rng, metric=None, labels=6):
    """`points` has a row for each id that was ever given."""
    matrix, n = nf.distances(points, queries, metric), len(points)
    is_there = np.isin(np.arange(n), index.ids)
    conditions, allowed = drawn(rng, names, n, len(queries), labels)
    allowed, radius = allowed & is_there, np.quantile(matrix, 0.2, axis=1)
    expected, near = ranked(matrix, allowed), ranked(matrix, allowed, radius)
    for k in (1, 5, 40):
        assert_nearest(index.nearest(queries, k, **conditions), expected, k)
    assert_nearest(index.nearest(queries, 3, max_distance=radius, **conditions), near, 3)
    kth = [d[1] if len(d) > 1 else np.inf for d, _ in expected]
    assert_hits(index.nearest(queries, 2, ties="all", **conditions), ranked(matrix, allowed, kth))
    assert_hits(index.within(queries, radius, **conditions), near)
    assert index.count(queries, radius, **conditions).tolist() == [len(d) for d, _ in near]
    for first, hits in index.within_batches(queries, radius, max_hits=2000, **conditions):
        assert_hits(hits, near[first : first + len(hits)])
    for i in range(3):
        one = {
            name: each[i] if name in ("query_by", "query_groups", "at") and np.ndim(each) else each
            for name, each in conditions.items()
        }
        assert_array_equal(index.within(queries[i], radius[i], **one).indices, near[i][1])

    matrix, radius = nf.distances(points, points, metric), radius.min()
    conditions, allowed = drawn(rng, names, n, 0, labels)
    allowed &= is_there & ~np.eye(n, dtype=bool)
    if np.ndim(conditions.get("at")):
        conditions["at"] = conditions["at"][is_there]
    assert_nearest(index.nearest(k=3, **conditions), ranked(matrix[is_there], allowed[is_there]), 3)
    allowed &= matrix <= radius
    assert_array_equal(index.count(None, radius, **conditions), allowed[is_there].sum(axis=1))
    assert_array_equal(index.pairs(radius, **conditions), np.argwhere(np.triu(allowed & allowed.T)))


@pytest.fixture(params=[0, 3e3, np.inf], ids=["all parts alone", "large parts alone", "none alone"])
def any_sharing(request, monkeypatch):
    monkeypatch.setattr(partition, "_WORTH_A_SEGMENT", request.param)


CONDITIONS = ["by", "valid", "instant", "by valid", "by instant mask", "by valid mask groups"]


@pytest.mark.parametrize("names", CONDITIONS)
def test_scans(names, any_sharing):
    rng = np.random.default_rng(0)
    points, queries = points_and_queries("lattice", rng, 300, 60, 2)
    assert_every_query(nf.Index(points, method="scan"), points, queries, names, rng)


@pytest.mark.parametrize("names", CONDITIONS)
@pytest.mark.parametrize(("shape", "dim"), [("normal", 2), ("lattice", 2), ("lattice", 1)])
def test_trees(shape, dim, names):
    rng = np.random.default_rng(1)
    points, queries = points_and_queries(shape, rng, 700, 400, dim)
    assert_every_query(nf.Index(points, method="tree"), points, queries, names, rng)


def test_matching_one_to_one_narrows_the_mask_that_the_parts_were_made_for():
    rng = np.random.default_rng(3)
    points, queries = points_and_queries("normal", rng, 300, 400, 2)
    conditions, allowed = drawn(rng, "by mask", 300, 400, labels=2)
    matrix, expected = np.where(allowed, nf.distances(points, queries), np.inf), np.full(400, EMPTY)
    while matrix.min() < np.inf:
        query, row = np.unravel_index(matrix.argmin(), matrix.shape)
        expected[query], matrix[query], matrix[:, row] = row, np.inf, np.inf
    found = nf.nearest(points, queries, unique=True, **conditions)
    assert_array_equal(found.indices[:, 0], expected)


@pytest.mark.parametrize("method", ["scan", "tree"])
def test_after_adding_and_removing(method):
    rng = np.random.default_rng(2)
    points, queries = points_and_queries("normal", rng, 800, 50, 2)
    index = nf.Index(points[:600], method=method)
    index.remove(rng.choice(600, 50, replace=False))
    assert_every_query(index, points[:600], queries, "by valid", rng, labels=100)
    index.add(points[600:])
    index.remove([0 if 0 in index.ids else 700, 799])
    for names in ("by", "valid", "by valid mask groups"):
        assert_every_query(index, points, queries, names, rng)
