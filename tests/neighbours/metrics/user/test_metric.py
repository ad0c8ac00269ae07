"""Users' own functions."""

import json
import math

import numpy as np
import polars as pl
import pytest
from rapidfuzz import fuzz
from scipy.spatial.transform import Rotation

import nearfit as nf
from tests.neighbours.oracles import (
    assert_every_kind_of_query,
    assert_nearest,
    plain_distances,
    points_and_queries,
    ranked,
)

RNG = np.random.default_rng(0)
POINTS, QUERIES = RNG.random((600, 2)), RNG.random((400, 2))


pytestmark = pytest.mark.usefixtures("compiling_by_count")


def interpreted(function, points=POINTS, queries=QUERIES[::40]):
    return np.array([[function(u, v) for v in points] for u in queries], float)


def blocks(u, v):
    return abs(u[0] - v[0]) + abs(u[1] - v[1])


@pytest.mark.parametrize("method", ["scan", "tree"])
@pytest.mark.parametrize("shape", ["normal", "lattice", "duplicates", "outliers"])
def test_a_declared_metric_matches_the_plain_scan(shape, method):
    rng = np.random.default_rng(0)
    points, queries = points_and_queries(shape, rng, 400, 20, 2)
    index = nf.Index(points, nf.Metric(blocks, triangle=True), method=method)
    matrices = (plain_distances(points, rows, "manhattan") for rows in (queries, points))
    assert_every_kind_of_query(index, queries, *matrices, rng)


def test_objects_and_pruning():
    calls = []

    def differing(a, b):
        calls.append(1)
        return len(a ^ b)

    runs = [frozenset(range(start, start + 300)) for start in range(300)]
    index = nf.Index(runs, nf.Metric(differing, triangle=True), method="tree")
    calls.clear()
    assert index.nearest(set(range(70, 370)), 3).indices.tolist() == [70, 69, 71]
    assert len(calls) < 60
    assert index.nearest([runs[5], runs[9]]).indices.tolist() == [[5], [9]]


def test_points_reach_the_function_in_a_form_that_it_takes():
    assert nf.nearest([5, 6, 12], 7, 3, lambda a, b: (a ^ b).bit_count()).distances.tolist() == [
        1,
        1,
        3,
    ]
    assert nf.nearest(
        [[1], [1, 2, 3]], [4, 4, 4], 1, lambda a, b: abs(len(a) - len(b))
    ).indices.shape == (1,)
    assert (
        nf.nearest(
            [("a", 1), ("b", 5)], ("b", 1), 1, lambda a, b: 9 * (a[0] != b[0]) + abs(a[1] - b[1])
        ).indices
        == 1
    )
    for squared in (
        lambda u, v: (u - v) ** 2,
        lambda u, v: (u[0] - v[0]) ** 2,
        lambda u, v: math.pow(u - v, 2),
    ):
        assert nf.nearest([0, 10, 13, 14], 11, metric=squared).indices.tolist() == [1]


def test_the_query_is_the_first_argument():
    assert nf.distances(
        [[1, 0], [5, 0]], [3, 0], lambda query, point: point[0] - query[0]
    ).tolist() == [-2, 2]


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda u, v: (u[0] - v[0]) ** 2, r"rows 0, 1 and 2, d\(0, 2\) = 169 exceeds"),
        (lambda u, v: max(u[0] - v[0], 0), r"d\(1, 0\) = 10 but d\(0, 1\) = 0"),
        (lambda u, v: -abs(u[0] - v[0]), "negative"),
    ],
)
def test_a_false_declaration_is_refused(function, message):
    with pytest.raises(ValueError, match=message):
        nf.Index([0, 10, 13, 14], nf.Metric(function, triangle=True))


def test_heavy_work_is_compiled_with_its_helpers_and_follows_its_surroundings():
    weights = np.array([1.0, 2.0])

    def term(u, v, axis):
        return weights[axis] * abs(u[axis] - v[axis])

    def weighted(u, v):
        return term(u, v, 0) + term(u, v, 1)

    index = nf.Index(POINTS, weighted)
    for weights[1] in (2.0, 50.0):
        found = index.nearest(QUERIES, 3)
        assert index.compiled
        assert_nearest(
            nf.Neighbours(*(each[::40] for each in found)), ranked(interpreted(weighted)), 3
        )


@pytest.mark.parametrize("queries", [QUERIES[:8], QUERIES], ids=["interpreted", "compiled"])
def test_failures_reach_the_user_with_their_rows(queries):
    query, point = queries[7, 0], POINTS[123, 0]

    def beyond(u, v):
        return u[5] if u[0] == query and v[0] == point else 1.0

    def undefined(u, v):
        return np.nan if u[0] == query and v[0] == point else 1.0

    with pytest.raises(IndexError, match="query 7 and row 123"):
        nf.nearest(POINTS, queries, metric=beyond)
    with pytest.raises(ValueError, match="NaN for query 7 and row 123"):
        nf.nearest(POINTS, queries, metric=undefined)


def test_a_function_can_neither_change_the_points_nor_return_nothing():
    with pytest.raises(ValueError, match="read-only"):
        nf.nearest(POINTS, QUERIES, metric=lambda u, v: v.sort())
    with pytest.raises(ValueError, match="returned None"):
        nf.nearest(POINTS, QUERIES, metric=lambda u, v: None)


def test_infinite_distances_are_ranked_last():
    found = nf.nearest([0, 1, 2], 0, 3, lambda u, v: np.inf if v[0] == 0 else v[0])
    assert found.indices.tolist() == [1, 2, 0]


def test_earthquakes_in_space_and_time(reference_data):
    def apart(u, v):
        rise = math.sin((u[0] - v[0]) / 2) ** 2
        turn = math.cos(u[0]) * math.cos(v[0]) * math.sin((u[1] - v[1]) / 2) ** 2
        along = 2 * 6371.0088 * math.asin(math.sqrt(rise + turn))
        return math.sqrt(along**2 + (u[2] - v[2]) ** 2 + (10 * (u[3] - v[3])) ** 2)

    quakes = pl.read_csv(
        reference_data / "files/all_month.csv", try_parse_dates=True, infer_schema_length=None
    )
    days = pl.col("time").dt.epoch("ms") / 864e5
    points = quakes[:1500].select(pl.col("latitude", "longitude").radians(), "depth", days)
    answer = json.loads((reference_data / "files/answers.json").read_text())["custom"]
    for metric in (apart, nf.Metric(apart, triangle=True)):
        assert nf.Index(points, metric).nearest(points[::25], 4).indices.tolist() == answer["rows"]


def test_python_objects_stay_what_they_are_where_it_matters():
    assert nf.distances([[1, 2], [3, 4]], [1, 2], lambda a, b: len(set(a + b))).tolist() == [2, 4]
    assert nf.distances([10, 555], 1, lambda a, b: len(str(b))).tolist() == [2, 3]
    assert nf.distances([(1, 2), (3, 4)], (1, 2), lambda a, b: 0 if a == b else 1).tolist() == [
        0,
        1,
    ]


def cosine_similarity(u, v):
    return u @ v / np.linalg.norm(u) / np.linalg.norm(v)


@pytest.mark.parametrize(
    ("points", "similarity"),
    [
        (["apple inc", "zzz"], fuzz.ratio),
        (POINTS, cosine_similarity),
        (POINTS, lambda u, v: 9 - blocks(u, v)),
    ],
)
def test_a_similarity_is_refused_and_its_negation_is_not(points, similarity):
    with pytest.raises(nf.InputError, match="similarity") as caught:
        nf.nearest(points, points[0], metric=similarity)
    assert caught.value.argument == "metric"
    assert nf.nearest(points, points[0], metric=lambda u, v: -similarity(u, v)).indices == 0


def test_a_similarity_that_is_zero_for_some_points_is_refused():
    with pytest.raises(nf.InputError, match="similarity"):
        nf.Index([set(), {1, 2}, {2, 3}], lambda a, b: len(a & b))


def test_a_negated_distance_finds_the_farthest():
    assert nf.nearest([0, 1, 9], 2, metric=lambda u, v: -abs(u[0] - v[0])).indices == 2


def discounted(u, v):
    return blocks(u, v) * (0.5 if int(1e6 * (u[0] + v[0])) % 500 == 0 else 1)


@pytest.mark.parametrize("seed", range(5))
def test_violations_that_few_triples_show_are_refused(seed):
    rng = np.random.default_rng(seed)
    directions = rng.normal(size=(1000, 80))
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    for points, function in [
        (rng.normal(size=(1000, 50)), lambda u, v: np.sum((u - v) ** 2)),
        (rng.integers(3, size=(1000, 12)), lambda u, v: np.sum((u - v) ** 2)),
        (rng.integers(256, size=(1000, 80)), lambda u, v: np.sum((u - v) ** 2)),
        (directions, lambda u, v: np.sum((u - v) ** 2)),
        (directions, lambda u, v: max(1 - u @ v, 0) * (u != v).any()),
        (rng.random((1000, 2)), discounted),
        (rng.normal(size=(1000, 50)), lambda u, v: np.sum(np.abs(u - v) ** 0.5) ** 2),
    ]:
        with pytest.raises(nf.InputError, match="triangle inequality"):
            nf.Index(points, nf.Metric(function, triangle=True))


def test_true_metrics_on_codes_and_unit_vectors_are_accepted():
    rng = np.random.default_rng(0)
    directions = rng.normal(size=(300, 3))
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    mixed = np.column_stack([rng.integers(2, size=(300, 6)), rng.random(300)])
    rotations = Rotation.random(300, rng).as_matrix().reshape(300, 9)
    rankings = rng.random((300, 30)).argsort(axis=1)
    standardized = (mixed[:, :6] - 0.3) * rng.random(6)
    for points, function in [
        (directions, lambda u, v: math.sqrt(max(2 - 2 * (u @ v), 0)) if (u != v).any() else 0),
        (rotations, lambda u, v: math.acos(np.clip((u @ v - 1) / 2, -1, 1)) * (u != v).any()),
        (rankings, lambda u, v: np.sum((u[:, None] - u) * (v[:, None] - v) < 0)),
        (standardized, lambda u, v: np.sum((u - v) ** 2)),
        (mixed, lambda u, v: np.sum((u[:6] - v[:6]) ** 2) + abs(u[6] - v[6])),
    ]:
        assert len(nf.Index(points, nf.Metric(function, triangle=True))) == 300


def test_errors_name_ids_and_not_a_segments_rows():
    index = nf.Index(np.arange(300.0), lambda u, v: math.nan if v[0] == u[0] + 0.5 else abs(u - v))
    index.add([1000, 1001.5])
    with pytest.raises(nf.InputError, match="query 1 and row 301") as caught:
        index.nearest([0, 1001])
    assert caught.value.rows == (301,)


@pytest.mark.parametrize("triangle", [False, True])
def test_a_function_gets_nan(triangle):
    def filled(u, v):
        return np.abs(np.where(np.isnan(u), 0.5, u) - np.where(np.isnan(v), 0.5, v)).sum()

    rng = np.random.default_rng(0)
    points = np.where(rng.random((80, 3)) < 0.3, np.nan, rng.random((80, 3)))
    matrix = np.array([[filled(u, v) for v in points] for u in points[:9]])
    found = nf.Index(points, nf.Metric(filled, triangle)).nearest(points[:9], 4)
    np.testing.assert_array_equal(found.distances, np.sort(matrix)[:, :4])


def test_mixed_rows_are_saved_as_tuples(tmp_path):
    def differ(u, v):
        return float(u != v)

    rows = [(1.5, "a", None), (2, "b", True)]
    nf.Index(rows, differ).save(tmp_path / "index")
    assert nf.load(tmp_path / "index", metric=differ).count(rows, 0).tolist() == [1, 1]


def test_a_function_of_lists_gets_none():
    def shared(u, v):
        return -sum(a is not None and b is not None for a, b in zip(u, v, strict=True))

    assert nf.distances([[1, 2]] * 40 + [[1, None]], [0, 0], shared)[-1] == -1
