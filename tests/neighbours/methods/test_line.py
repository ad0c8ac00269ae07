"""The sorted line gives the plain scan's answers, however its values repeat or tie."""

from itertools import product

import numpy as np
import pytest

import nearfit as nf
from nearfit.neighbours.conditions import as_of
from nearfit.neighbours.methods.line import sweep
from nearfit.neighbours.methods.line.order import sort_parts
from tests.neighbours.oracles import (
    assert_every_kind_of_query,
    assert_hits,
    assert_nearest,
    plain_distances,
    ranked,
)

LINES = {
    "sorted": lambda rng, n: np.sort(rng.normal(size=n)),
    "falling": lambda rng, n: -np.sort(rng.normal(size=n)),
    "even": lambda rng, n: np.arange(n) / 2,
    "sorted with repeats": lambda rng, n: np.sort(rng.integers(n, size=n)),
    "few values": lambda rng, n: rng.integers(9, size=n),
    "one value": lambda rng, n: np.full(n, 3.0),
    "signed zeros": lambda rng, n: rng.choice([-0.0, 0.0, 1.0], n),
    "gaps that underflow": lambda rng, n: np.append(rng.normal(size=n - 1) * 1e-170, 1),
    "float32": lambda rng, n: rng.normal(size=n).astype(np.float32),
}


@pytest.mark.parametrize("line", LINES)
def test_every_kind_of_query(line):
    rng = np.random.default_rng(0)
    metric = "manhattan" if line == "gaps that underflow" else "euclidean"
    for n in (1, 2, 70, 600):
        points = LINES[line](rng, n)[:, None]
        between = (points[rng.integers(n, size=100)] + points[rng.integers(n, size=100)]) / 2
        # From far away, different points round to one distance.
        queries = np.vstack([between, np.sort(between, axis=0), [[1e18], [-1e18], [1e3]]])
        matrices = (plain_distances(points, rows, metric) for rows in (queries, points))
        assert_every_kind_of_query(nf.Index(points, metric, method="tree"), queries, *matrices, rng)


@pytest.mark.parametrize("line", ["sorted", "falling", "few values", "sorted with repeats"])
def test_long_runs_of_a_group_are_skipped_rightly(line):
    rng = np.random.default_rng(1)
    points = LINES[line](rng, 900)[:, None]
    groups = np.searchsorted(np.quantile(points, [0.3, 0.7]), points[:, 0])
    groups[rng.integers(900, size=3)] = 3
    expected = ranked(plain_distances(points, points), groups != groups[:, None])
    assert_nearest(nf.nearest(points, k=5, groups=groups, method="tree"), expected, 5)


@pytest.mark.parametrize("direction", ["backward", "forward"])
@pytest.mark.parametrize("line", LINES)
def test_one_direction(line, direction):
    rng = np.random.default_rng(2)
    for n, method in (1, "auto"), (70, "scan"), (700, "tree"):
        points = LINES[line](rng, n)[:, None]
        between = (points[rng.integers(n, size=80)] + points[rng.integers(n, size=80)]) / 2
        queries = np.vstack([between, points[:20], [[1e18], [-1e18]]])
        index = nf.Index(points, "manhattan", method=method)
        labels, groups = rng.integers(3, size=(2, n))
        starts = rng.integers(9, size=n)
        for asked, rows in (queries, queries), (None, points):
            own, at, other = rng.integers(4, size=(3, len(rows)))
            gaps = (rows.astype(float) - points.T) * (1 if direction == "backward" else -1)
            is_ahead = (gaps >= 0) & (asked is not None or ~np.eye(n, dtype=bool))
            for options, allowed in [
                ({}, True),
                ({"by": labels, "query_by": own}, labels == own[:, None]),
                ({"groups": groups, "query_groups": other}, groups != other[:, None]),
                ({"valid": (starts, None), "at": at}, starts <= at[:, None]),
                ({"mask": starts > 5}, starts > 5),
            ]:
                options["direction"], radius = direction, np.median(np.abs(gaps))
                expected = ranked(np.abs(gaps), is_ahead & allowed)
                for k in {1, 3, 40} & {*range(n + (asked is not None))}:
                    assert_nearest(index.nearest(asked, k, **options), expected, k)
                close = ranked(np.abs(gaps), is_ahead & allowed, radius)
                assert_hits(hits := index.within(asked, radius, **options), close)
                assert index.count(asked, radius, **options).tolist() == hits.counts.tolist()


@pytest.mark.parametrize(
    ("points", "options", "message"),
    [
        ([[0, 1]], {}, "one column"),
        ([0, 1], {"box": 5}, "no box"),
        ([0, 1], {"metric": lambda u, v: 0.0}, "default metric"),
        ([0, 2**60 + 1], {}, "wrong side"),
        ([0, 2**60], {}, "wrong side"),  # a query of 2**60 - 1 would round onto the point
        ([0, 1], {"direction": "backwards"}, "did you mean 'backward'"),
    ],
)
def test_a_direction_needs_a_line(points, options, message):
    with pytest.raises(nf.InputError, match=message):
        nf.nearest(points, points, **{"direction": "forward"} | options)


@pytest.mark.parametrize("sizes", [[0, 3, 0, 9], [2000], [0, 70_000, 0, 1, 900], [40] * 2000])
def test_parts_are_sorted_by_value_and_then_by_row(sizes):
    rng, n = np.random.default_rng(3), sum(sizes)
    parts, offsets = np.repeat(np.arange(len(sizes)), sizes), np.cumsum([0, *sizes])
    far_apart = rng.integers(-2, 2, n) * (2**62 - 99) + rng.integers(50, size=n)
    floats = [LINES[line](rng, n) for line in ("signed zeros", "float32", "gaps that underflow")]
    for values in far_apart, far_apart / 2**50, rng.integers(9, size=n), *floats:
        order = np.lexsort((values, parts))
        ordered, rows = sort_parts(values, offsets, 2)
        np.testing.assert_array_equal(rows, order)
        np.testing.assert_array_equal(ordered, values[order], strict=True)
        assert sort_parts(ordered, offsets, 2) is None


def test_sorted_points_are_copied(tmp_path):
    points = np.arange(100.0)
    index = nf.Index(points, method="tree")
    points[:] = 0
    index.save(tmp_path / "line.nearfit")
    assert nf.load(tmp_path / "line.nearfit").nearest(41.2, 2).indices.tolist() == [41, 42]


@pytest.mark.parametrize("line", LINES)
def test_one_pass_along_both_sides(line, monkeypatch):
    monkeypatch.setattr(as_of, "_BEYOND_THE_CACHE", 100)
    monkeypatch.setattr(sweep, "_WORTH_A_THREAD", 50)
    rng = np.random.default_rng(4)
    for n in 1, 400:
        points = LINES[line](rng, n)
        between = (points[rng.integers(n, size=100)] + points[rng.integers(n, size=100)]) / 2
        drawn = np.concatenate([[1e18, -1e18] * 4, between, points[:50]])
        for queries, arranged in product([drawn, np.sort(drawn)], [np.array, np.sort]):
            labels = arranged(rng.choice([1, 2, 3, np.nan], n))
            own = arranged(rng.choice([0, 1, 2, np.nan], len(queries)))[::-1]
            gaps = queries[:, None] - points
            limits = np.where(rng.random(len(queries)) < 0.5, np.abs(gaps).min(axis=1), np.inf)
            for direction, sign in {"nearest": 0, "backward": 1, "forward": -1}.items():
                for by, allowed in (
                    ({}, True),
                    ({"by": labels, "query_by": own}, labels == own[:, None]),
                ):
                    options = {"direction": direction, "max_distance": limits, "threads": 3, **by}
                    expected = ranked(np.abs(gaps), allowed & (sign * gaps >= 0), limits)
                    assert_nearest(nf.nearest(points, queries, **options), expected, 1)
