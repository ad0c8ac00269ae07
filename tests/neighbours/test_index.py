"""The interface: shapes, inputs, small traps and errors."""

import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import nearfit as nf
from tests.neighbours.oracles import EMPTY

METHODS = ["auto", "scan", "tree", "filter"]


@pytest.mark.parametrize("method", METHODS)
def test_timestamps(method):
    found = nf.nearest(1.7e9 + np.array([0, 3, 7, 12]), 1.7e9 + 8, 2, method=method)
    assert (found.indices.tolist(), found.distances.tolist()) == ([2, 3], [1, 4])


def test_integers_beyond_float64_keep_their_last_digit():
    nanoseconds = 1_700_000_000_000_000_000 + np.array([0, 3, 7, 12])
    index = nf.Index(nanoseconds)
    found = index.nearest(1_700_000_000_000_000_008, 2)
    assert (found.indices.tolist(), found.distances.tolist()) == ([2, 3], [1, 4])
    assert index.nearest(1.7e18).distances == 0


@pytest.mark.parametrize("queries", [1, 5000])
def test_float32_with_a_large_offset(queries):
    points = np.float32(1e5 + np.array([0, 3, 7]))[:, None] * np.ones(128, np.float32)
    found = nf.nearest(points, np.full((queries, 128), 1e5 + 8, np.float32), method="filter")
    assert (found.indices == 2).all()


@pytest.mark.parametrize("method", METHODS)
def test_ties_go_to_the_first_row(method):
    index = nf.Index([(i, j) for i in range(10) for j in range(10)], method=method)
    assert index.nearest([4.5, 4.5]).indices.tolist() == [44]
    assert index.nearest([4.5, 4.5], ties="all").indices.tolist() == [44, 45, 54, 55]
    assert nf.nearest([1, 1, 1, 5], method=method).indices.ravel().tolist() == [1, 0, 0, 0]


def test_limits_are_inclusive_and_empty_slots_raise_as_rows():
    points = np.array([0, 1, 2])
    index = nf.Index(points)
    distances, rows = index.nearest(0, 3, max_distance=1)
    assert (distances.tolist(), rows.tolist()) == ([0, 1, np.inf], [0, 1, EMPTY])
    assert index.within(0, 1).indices.tolist() == [0, 1]
    assert index.count(0, 1) == 2
    with pytest.raises(IndexError):
        points[rows]


def test_great_circle_is_not_euclidean():
    distances, rows = nf.nearest([(60, 12), (61.5, 10)], (60, 10), metric="great_circle")
    assert rows == 0 and distances == pytest.approx(111.2, abs=0.05)


def test_shapes():
    line, plane = nf.Index([0.0, 1, 2]), nf.Index([[0.0, 0], [1, 1], [2, 2]])
    assert line.nearest(1, 2).indices.shape == plane.nearest([1, 1], 2).indices.shape == (2,)
    assert line.nearest([1], 2).indices.shape == plane.nearest([[1, 1]], 2).indices.shape == (1, 2)
    assert (
        line.nearest([], 2).indices.shape
        == plane.nearest(np.empty((0, 2)), 2).indices.shape
        == (0, 2)
    )
    assert plane.nearest(k=2).indices.shape == (3, 2)
    assert nf.distances([[0, 0], [3, 4]], [0, 0]).tolist() == [0, 5]
    assert len(plane.within(np.empty((0, 2)), 1)) == len(plane.pairs(0.1)) == 0
    assert [rows.tolist() for _, rows in line.within(None, 1)] == [[1], [0, 2], [1]]
    assert nf.Index(np.empty((0, 2))).count([[0, 0]], 1).tolist() == [0]


@pytest.mark.parametrize(
    "convert",
    [
        np.ndarray.tolist,
        np.asfortranarray,
        np.uint8,
        np.float16,
        lambda a: a.astype(">f8"),
        lambda a: a.astype(object),
        lambda a: np.repeat(a, 2, axis=1)[:, ::2],
        pd.DataFrame,
        lambda a: pd.DataFrame(a).convert_dtypes(),
        lambda a: pl.DataFrame(a, orient="row"),
        lambda a: pa.table(dict(zip("abc", a.T, strict=True))),
    ],
)
def test_any_container_dtype_or_layout(convert):
    points, queries = np.split(np.random.default_rng(0).integers(200, size=(60, 3)), [50])
    expected = nf.nearest(points.astype(float), queries.astype(float), 3)
    np.testing.assert_array_equal(nf.nearest(convert(points), convert(queries), 3), expected)


def test_a_query_frame_is_matched_by_name():
    index = nf.Index(pd.DataFrame({"x": [0, 10], "y": [10, 0]}))
    assert index.nearest(pl.DataFrame({"name": ["a"], "y": [9], "x": [1]})).indices == 0
    assert index.nearest(pd.Series({"y": 9, "x": 1})).indices == 0
    with pytest.raises(ValueError, match="no column 'y'"):
        index.nearest(pd.DataFrame({"x": [1], "z": [1]}))


@pytest.mark.parametrize("method", METHODS)
def test_the_index_neither_changes_nor_follows_its_input(method):
    points = np.random.default_rng(0).random((300, 3))
    before, index = points.copy(), nf.Index(points, method=method)
    np.testing.assert_array_equal(points, before)
    points[:] = 0
    assert index.nearest(before).indices.ravel().tolist() == list(range(300))


def test_groups_of_any_label():
    found = nf.nearest([0, 1, 2, 3], groups=["a", "a", "b", "b"])
    assert found.indices.ravel().tolist() == [2, 2, 1, 1]
    found = nf.nearest([0, 1], [0, 0], groups=[1, 2], query_groups=[1.0, 2.5])
    assert found.indices.ravel().tolist() == [1, 0]
    assert nf.Index([0, 1, 2, 3]).pairs(2, mask=[True, False, True, True]).tolist() == [
        [0, 2],
        [2, 3],
    ]


NAN_FIRST = np.vstack([[np.nan, 0], np.ones((39, 2))])
PAIR = [[0, 0], [1, 1]]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: nf.Index(NAN_FIRST), r"NaN\) in row 0, column 0"),
        (lambda: nf.Index(pl.DataFrame({"a": [1, 2], "b": [1, None]})), "row 1, column 'b'"),
        (lambda: nf.Index([[0, 1], [2, None]]), "row 1, column 1"),
        (lambda: nf.nearest(PAIR, [[0, 0], [np.inf, 0]]), "queries has inf in row 1"),
        (lambda: nf.nearest(PAIR, [0, 0], 3), "k = 3 .* only 2 points"),
        (lambda: nf.nearest(PAIR, k=2), "k = 2 .* others"),
        (lambda: nf.nearest(PAIR, [0, 0], 1.5), "k must be a whole number"),
        (lambda: nf.nearest([], 0), "only 0 points"),
        (lambda: nf.nearest(PAIR, [0, 0, 0]), r"shape \(3,\), but the points have 2"),
        (lambda: nf.Index([[0, 0], [1]]), "differ in length"),
        (lambda: nf.Index([["a", "b"]]), "real numbers, but has 'a'"),
        (lambda: nf.Index([1j]), "real numbers"),
        (lambda: nf.Index(np.array([["2024-01-01"] * 2], "M8[D]")), "dates"),
        (
            lambda: nf.Index([[120, 10]], "great_circle"),
            "latitude 120 in row 0.*latitude, longitude",
        ),
        (lambda: nf.Index([[60, 10]], "haversine"), "radians"),
        (lambda: nf.Index([[1, 1], [0, 0]], "cosine"), "row 1 of points is zero"),
        (
            lambda: nf.Index([[1, 2, 3], [0.1, 0.1, 0.1]], "correlation"),
            "row 1 of points is constant",
        ),
        (lambda: nf.Index(PAIR, "mahalanobis"), "no inverse"),
        (lambda: nf.Index(PAIR, "mahalanobis", VI=[[1, 2], [2, 1]]), "positive"),
        (lambda: nf.Index(PAIR, "euclidian"), "did you mean 'euclidean'"),
        (lambda: nf.Index(PAIR, p=3), "p= goes with the metric minkowski"),
        (lambda: nf.Index(PAIR, box=0), "box must be"),
        (lambda: nf.Index(PAIR, "inner_product", method="tree"), "cannot serve"),
        (lambda: nf.Index(PAIR, threads=0), "threads must be"),
        (lambda: nf.Index(PAIR).within(PAIR, [1, np.nan]), "radius is nan for query 1"),
        (lambda: nf.Index(PAIR).within(PAIR, -1), "radius is -1"),
        (lambda: nf.nearest(PAIR, PAIR, mask=[0, 1]), "True or False"),
        (lambda: nf.nearest(PAIR, PAIR, groups=[0, 1]), "pass both"),
        (lambda: nf.nearest(PAIR, groups=["a", None]), "missing label in row 1"),
        (lambda: nf.nearest(np.arange(2e6), k=1_000_000), "GB"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize(
    ("metric", "d", "dtype"),
    [
        ("euclidean", 1, float),
        ("euclidean", 3, "f4"),
        ("great_circle", 2, float),
        ("euclidean", 64, "f4"),
    ],
)
def test_an_index_takes_twice_its_points_and_16_bytes_a_row(metric, d, dtype):
    points = np.random.default_rng(0).random((50_000, d)).astype(dtype)
    nf.Index(points, metric)
    tracemalloc.start()
    index = nf.Index(points, metric)
    kept, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert kept <= 2 * points.nbytes + 16 * len(index)
    assert d < 64 or peak < 2 * points.nbytes  # so there was no float64 copy


NANOSECOND = 1_700_000_000_000_000_000
TIMES = NANOSECOND + np.array([0, 3, 7, 12])


@pytest.mark.parametrize(
    ("points", "query"),
    [
        (pd.DataFrame({"t": TIMES, "z": 0.5}), pl.DataFrame({"z": [0.5], "t": [NANOSECOND + 8]})),
        ([[int(time), 0.5] for time in TIMES], [NANOSECOND + 8, 0.5]),
        (TIMES.astype(np.uint64), NANOSECOND + 8),
        (np.array([0, 3, 7, NANOSECOND, NANOSECOND, NANOSECOND, NANOSECOND]), 8),
    ],
)
def test_large_integers_are_exact_in_any_company(points, query):
    assert np.ravel(nf.nearest(points, query)).tolist() == [1, 2]


def test_large_integers_are_refused_where_rounding_would_merge_them():
    assert nf.distances([0, NANOSECOND + 3], 0).tolist() == [0, 1.7e18]
    with pytest.raises(ValueError, match=f"{NANOSECOND + 3} in row 2.*larger unit"):
        nf.Index([0, *TIMES.tolist()])
    with pytest.raises(ValueError, match="row 1"):
        nf.Index([0, 1]).add(TIMES)
    with pytest.raises(ValueError, match="row 1"):
        nf.Index(TIMES, box=1000)


@pytest.mark.parametrize("groups", [np.array([1, 2, 5000], "M8[ns]"), [1, "1", 2]])
def test_distinct_labels_stay_distinct(groups):
    assert nf.nearest([0, 1, 5], groups=groups).indices.ravel().tolist() == [1, 0, 1]


def test_batches_do_not_follow_later_changes_of_the_queries():
    queries = np.array([0.0, 1.0])
    batches = nf.Index([0, 1, 9]).within_batches(queries, 0)
    queries[:] = 9
    assert next(batches)[1].indices.tolist() == [0, 1]


def test_the_method_does_not_depend_on_what_was_searched():
    points = np.random.default_rng(0).random((2000, 3))
    fresh, used = nf.Index(points), nf.Index(points)
    for _ in range(4):
        used.nearest(points[:5])
    assert fresh.method == used.method == "tree"
