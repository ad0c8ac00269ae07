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


@pytest.mark.parametrize("method", ["auto", "filter"])
def test_embeddings(method, any_sharing):
    rng = np.random.default_rng(4)
    points, queries = points_and_queries("normal", rng, 600, 150, 40)
    index = nf.Index(points, "cosine", method=method)
    for names in ("by", "by valid groups"):
        assert_every_query(index, points, queries, names, rng, "cosine", labels=4)


@pytest.mark.parametrize("labels", [3, 100])
def test_places(labels):
    rng = np.random.default_rng(5)
    points, queries = np.split(rng.uniform(-90, 90, (1000, 2)) * [1, 2], [600])
    index = nf.Index(points, "great_circle", method="tree")
    for names in ("by", "by valid"):
        assert_every_query(index, points, queries, names, rng, "great_circle", labels)


@pytest.mark.parametrize(
    ("metric", "method"), [("levenshtein", "filter"), ("levenshtein", "tree"), ("tfidf", "filter")]
)
def test_strings(metric, method, any_sharing):
    rng = np.random.default_rng(6)
    words = ["".join(rng.choice(list("abc"), rng.choice([0, 3, 5, 8, 40]))) for _ in range(290)]
    index = nf.Index(words[:250], metric, method=method)
    for names in ("by", "by valid mask"):
        assert_every_query(index, words[:250], words[250:], names, rng, metric)


def test_a_function_measures_only_what_its_query_may_find_and_its_errors_name_ids(any_sharing):
    def gap(query, point):
        assert query["label"] == point["label"]
        return np.nan if (query["x"], point["x"]) == (100, 7) else abs(query["x"] - point["x"])

    points = [{"x": x, "label": x % 3} for x in range(30)]
    index, by = nf.Index(points, gap), np.arange(30) % 3
    assert index.nearest(points[:6], 2, by=by, query_by=by[:6]).indices[5].tolist() == [5, 2]
    with pytest.raises(nf.InputError, match=r"\b2\b.*\b7\b"):
        index.nearest([*points[:2], {"x": 100, "label": 1}], by=by, query_by=[0, 1, 1])


@pytest.mark.parametrize("labels", [1, 40])
def test_many_queries_on_threads(labels):
    """They are sorted, by part or by chunk, and searched in packets."""
    rng = np.random.default_rng(7)
    points, queries = rng.random((3000, 2)), rng.random((40_000, 2))
    by, query_by = rng.integers(labels, size=3000), rng.integers(labels + 1, size=40_000)
    found = nf.nearest(points, queries, 2, by=by, query_by=query_by, method="tree", threads=2)
    some = slice(None, None, 97)
    expected = ranked(nf.distances(points, queries[some]), by == query_by[some, None])
    assert_nearest(nf.Neighbours(found.distances[some], found.indices[some]), expected, 2)
