"""`unique=True` is the greedy matching, whichever way it is reached."""

import dask.array as da
import numpy as np
import polars as pl
import pytest

import nearfit as nf
import nearfit.dask as nfd
from nearfit.neighbours.collector.results import EMPTY
from nearfit.neighbours.one_to_one import greedy, shortlists


def by_definition(matrix, k=1):
    """Take the least pair of a matrix of distances, in which NaN forbids one, and repeat."""
    distances, indices = np.full((len(matrix), k), np.inf), np.full((len(matrix), k), EMPTY)
    filled, taken = [0] * len(matrix), set()
    queries, rows = np.nonzero(~np.isnan(matrix))
    pairs = zip(matrix[queries, rows].tolist(), queries.tolist(), rows.tolist(), strict=True)
    for distance, query, row in sorted(pairs):
        if filled[query] < k and row not in taken:
            distances[query, filled[query]], indices[query, filled[query]] = distance, row
            filled[query] += 1
            taken.add(row)
    return distances, indices


def check(found, matrix, k=1):
    for actual, expected in zip(found, by_definition(matrix, k), strict=True):
        np.testing.assert_array_equal(actual, expected)


@pytest.fixture(params=["shortlists", "chain"])
def way(request, monkeypatch):
    """Keep to the shortlists, with little room, or change to the chain after two rounds."""
    monkeypatch.setattr(shortlists, "_LEAST_ROOM", 16)
    monkeypatch.setattr(shortlists, "_ROOM_A_ROW", 2)
    monkeypatch.setattr(greedy, "_PATIENCE", 0 if request.param == "chain" else np.inf)
    monkeypatch.setattr(greedy, "chain_cost", lambda *_: 0)


def drawn(rng, count, dim, shape):
    rows = rng.normal(size=(count, dim))
    return {"spread": rows, "crowded": rows / 100 + 2, "whole": rows.round()}[shape]


def with_conditions(rng, matrix, are_own, line):
    """Random conditions, and the matrix without the pairs that they forbid."""
    (m, n), options, allowed = matrix.shape, {}, np.ones(matrix.shape, bool)
    if are_own:
        np.fill_diagonal(allowed, False)
    if rng.random() < 0.3:
        limit = np.nanquantile(matrix, rng.random(m if rng.random() < 0.5 else None))
        options["max_distance"] = limit
        allowed &= matrix <= np.reshape(limit, (-1, 1))
    if rng.random() < 0.3:
        options["mask"] = rng.random(n) < 0.7
        allowed &= options["mask"]
    for name, relation in ("by", np.equal), ("groups", np.not_equal):
        if rng.random() < 0.3:
            options |= {name: rng.integers(3, size=n), f"query_{name}": rng.integers(4, size=m)}
            allowed &= relation(options[f"query_{name}"][:, None], options[name])
    if rng.random() < 0.3:
        starts, at = rng.integers(20, size=n), rng.integers(20, size=(m, 1))
        options |= {"valid": (starts, starts + 4), "at": at.ravel()}
        allowed &= (starts <= at) & (at <= starts + 4)
    if line is not None and (sign := rng.integers(-1, 2)):
        options["direction"] = "forward" if sign > 0 else "backward"
        allowed &= sign * line >= 0
    return options, np.where(allowed, matrix, np.nan)


@pytest.mark.parametrize("dim", [1, 3])
def test_any_shape_under_any_conditions(way, dim):
    for seed in range(30):
        rng = np.random.default_rng([seed, dim])
        shapes = rng.choice(["spread", "crowded", "whole"], 2)
        points, queries = (drawn(rng, rng.integers(4, 150), dim, shape) for shape in shapes)
        k, are_own = int(rng.choice([1, 1, 3])), rng.random() < 0.2
        queries = points if are_own else queries
        matrix, line = nf.distances(points, queries), points.T - queries if dim == 1 else None
        options, matrix = with_conditions(rng, matrix, are_own, line)
        found = nf.nearest(points, None if are_own else queries, k, unique=True, **options)
        check(found, matrix, k)


@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_sizes_whose_squares_are_no_floats(way, scale):
    rng = np.random.default_rng(0)
    points, queries = (drawn(rng, 60, 3, shape) * scale for shape in ("spread", "crowded"))
    check(nf.nearest(points, queries, unique=True), nf.distances(points, queries))


def test_different_points_that_tie_by_rounding(way):
    points, queries = np.arange(60)[::-1] * 1e-18, 1 + np.arange(50) % 7 * 2e-16
    check(nf.nearest(points, queries, unique=True), nf.distances(points, queries))


@pytest.mark.parametrize("direction", ["nearest", "backward"])
def test_times_keep_their_last_tick(way, direction):
    rng, start = np.random.default_rng(0), np.datetime64("2024-01-01", "us")
    points, queries = rng.integers(40, size=90), rng.integers(20_000, 21_000, size=80)
    gaps = (queries[:, None] - 1000 * points).astype(float)
    gaps[(np.abs(gaps) > 15_000) | ((gaps < 0) & (direction == "backward"))] = np.nan
    options = {"max_distance": np.timedelta64(15, "us"), "direction": direction}
    found = nf.nearest(start + points, start.astype("M8[ns]") + queries, unique=True, **options)
    check(
        (np.where(found.filled, found.distances.view(np.int64), np.inf), found.indices), abs(gaps)
    )


def test_rows_pair_off_among_themselves(way):
    points = drawn(np.random.default_rng(0), 401, 3, "spread")
    matrix = nf.distances(points, points)
    np.fill_diagonal(matrix, np.nan)
    check(nf.nearest(points, unique=True), matrix)


@pytest.mark.parametrize("metric", [nf.metrics.Manhattan(box=3), "gower"])
def test_a_periodic_bound_and_none(way, metric):
    rng = np.random.default_rng(0)
    points, queries = drawn(rng, 120, 3, "whole") + 0.5, drawn(rng, 90, 3, "crowded").round(2)
    check(
        nf.nearest(points, queries, 1, metric, unique=True), nf.distances(points, queries, metric)
    )


def test_places(way):
    rng = np.random.default_rng(0)
    points = rng.uniform([-90, -180], [90, 180], (80, 2)).round(-1)
    queries = rng.uniform([88, 170], [90, 190], (90, 2)).round()
    found = nf.nearest(points, queries, 1, "great_circle", unique=True)
    check(found, nf.distances(points, queries, "great_circle"))


def test_names(way):
    rng = np.random.default_rng(0)
    names = ["".join(rng.choice(list("abcdefg"), rng.integers(1, 5))) for _ in range(120)]
    points, queries = names[:70], names[70:] + names[70:75] * 8
    found = nf.nearest(points, queries, 1, "tfidf", unique=True)
    check(found, nf.distances(points, queries, "tfidf"))


def test_a_function_that_is_not_symmetric():
    def shortfall(query, point):
        return len(query - point)

    rng = np.random.default_rng(0)
    points, queries = ([set(rng.integers(9, size=4).tolist()) for _ in range(n)] for n in (20, 25))
    found = nf.nearest(points, queries, 2, shortfall, unique=True)
    check(found, np.array([[shortfall(q, p) for p in points] for q in queries], float), 2)


def test_a_changed_index_gives_ids(way):
    rng = np.random.default_rng(0)
    points, queries = drawn(rng, 330, 3, "spread"), drawn(rng, 60, 3, "crowded")
    index = nf.Index(points[:300])
    index.add(points[300:])
    index.remove(np.arange(0, 330, 3))
    matrix = nf.distances(points, queries)
    matrix[:, ::3] = np.nan
    check(index.nearest(queries, 2, unique=True), matrix, 2)


def test_small_searches_do_not_stand_in():
    index, queries = nf.Index([0.0, 1, 5], method="scan"), np.array([4.0, 5])
    for _ in range(3):
        assert index.nearest(queries).indices.tolist() == [[2], [2]]
        assert index.nearest(queries, unique=True).indices.tolist() == [[1], [2]]
    assert index.nearest(4, 2, unique=True).indices.tolist() == [2, 1]
    assert index.nearest([], unique=True).indices.shape == (0, 1)


def test_a_join_takes_within_as_a_caliper_and_pairs_off_its_own_rows():
    left, right = pl.DataFrame({"x": [0, 1, 2]}), pl.DataFrame({"x": [1, 3, 9]})
    pairs = nf.join(left, right, "x", within=3, unique=True, how="left")
    assert pairs["row"].to_list() == [None, 0, 1]
    rows = pl.DataFrame({"x": np.random.default_rng(0).integers(9, size=41)})
    pairs = nf.join(rows, on="x", unique=True).select("query_row", "row").rows()
    assert len(pairs) == 40 and set(pairs) == {(b, a) for a, b in pairs}


def test_what_has_no_meaning_is_refused():
    with pytest.raises(nf.InputError, match="leave out ties='all'"):
        nf.nearest([0, 1], [0], ties="all", unique=True)
    with pytest.raises(nf.InputError, match="unique"):
        nf.nearest([0, 1], [0], unique="yes")
    with pytest.raises(nf.InputError, match="compute the rows"):
        nfd.nearest(da.arange(4.0), [0], unique=True)


def test_copies_of_a_string_take_its_neighbours_in_turn():
    found = nf.nearest(["dog", "cot", "cat"], ["cat"] * 3, metric="levenshtein", unique=True)
    assert found.indices.tolist() == [[2], [1], [0]]
