"""float16 and 8-bit points keep their size, and answer as the same values in float64 do."""

import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import nearfit as nf
from nearfit.neighbours.methods.quantized.l2 import QuantizedL2
from tests.neighbours import oracles

WEIGHTS = np.arange(21) / 7


def draw(dtype, count, dim=21):
    """Rows with the ends of the type's range, copies, and for float16 subnormal numbers."""
    rng = np.random.default_rng(0)
    if dtype == "float16":
        rows = np.float16(rng.standard_normal((count, dim), np.float32))
        rows[:20] *= np.float16(2**-20)
        rows[20, :2] = 65504, -65504
    else:
        limits = np.iinfo(dtype)
        rows = rng.integers(limits.min, limits.max, (count, dim), dtype, endpoint=True)
        rows[0], rows[0, 0], rows[1, :2] = limits.min, limits.min or 1, (limits.min, limits.max)
        rows[0, 1] = 0
    rows[30:34] = rows[2]
    return rows


def peak_of(work):
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


@pytest.mark.parametrize(
    ("dtype", "metric", "method"),
    [
        ("float16", "euclidean", "filter"),
        ("float16", "euclidean", "tree"),
        ("float16", "manhattan", "filter"),
        ("float16", "canberra", "tree"),
        ("int8", "inner_product", "filter"),
        ("uint8", "correlation", "scan"),
    ],
)
def test_searches_are_those_of_float64(dtype, metric, method):
    points = draw(dtype, 300)
    queries, wide = points[::25], np.float64(points)
    own = nf.distances(wide, wide, metric)
    index = nf.Index(points, metric, method=method)
    oracles.assert_every_kind_of_query(index, queries, own[::25], own, np.random.default_rng(0))


@pytest.mark.parametrize(
    "metric",
    [
        *("sqeuclidean", "cosine", "mahalanobis", "seuclidean", "hamming", "nan_euclidean"),
        nf.metrics.Cosine(w=WEIGHTS),
        nf.metrics.Euclidean(box=3),
    ],
    ids=str,
)
def test_distances_are_those_of_float64(metric):
    points = draw("float16", 60)
    expected = nf.distances(np.float64(points), np.float64(points[:3]), metric)
    for layout in points, np.asfortranarray(points), points.astype(">f2"):
        np.testing.assert_array_equal(nf.distances(layout, layout[:3], metric), expected)


@pytest.mark.parametrize("dtype", ["float16", "int8", "uint16"])
def test_few_columns_and_added_types(dtype):
    for dim in 3, 21:
        points = draw(dtype, 40, dim)
        more = [np.uint8(points[:2] > 0) * np.uint8(200), np.float64(points[:2]) + 0.1]
        index, wide = nf.Index(points, method="scan"), np.float64(points)
        for rows in more:
            index.add(rows)
            wide = np.vstack([wide, rows])
            expected = oracles.ranked(nf.distances(wide, wide[-3:]))
            oracles.assert_nearest(index.nearest(wide[-3:], 5), expected, 5)
            np.testing.assert_array_equal(index.points(), wide)


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize(("value", "words"), [(np.nan, "missing"), (-np.inf, "-inf")])
def test_what_is_not_finite_is_refused_with_its_row(metric, value, words):
    points = np.ones((30_000, 21), np.float16)
    points[29_000, 20] = value
    with pytest.raises(nf.InputError, match=words) as error:
        nf.Index(points, metric)
    assert (error.value.rows, error.value.column) == ((29_000,), 20)


def test_threads_share_the_points_of_a_single_query(monkeypatch):
    monkeypatch.setattr(QuantizedL2, "lone_cost", 1e9)
    points = draw("float16", 9000)
    points[::3] += 100  # a cluster of its own
    index = nf.Index(points, method="filter", threads=5)
    for query, k in (points[2], 10), (points[3], 200):
        expected = oracles.ranked(nf.distances(np.float64(points), [query]))
        oracles.assert_nearest(index.nearest([query], k), expected, k)


@pytest.mark.parametrize(
    ("dtype", "metric", "most"), [("float16", "euclidean", 1.6), ("int8", "inner_product", 2.2)]
)
def test_memory_follows_the_points(dtype, metric, most, tmp_path):
    np.save(tmp_path / "points.npy", draw(dtype, 40_000, 384))
    points = np.load(tmp_path / "points.npy", mmap_mode="r")
    queries, path = points[100:103], tmp_path / "index"

    def build():
        index = nf.Index(points, metric, method="filter", threads=2)
        index.nearest(queries, 5)
        index.save(path)

    def reopen():
        index = nf.load(path)
        index.add(points[:300])
        assert index.points([0, 40_001]).dtype == dtype

    def search_once():
        nf.nearest(points, queries, 5, metric, method="scan")
        nf.distances(points, queries, metric)

    for work, share in (build, most), (reopen, 0.2), (search_once, 0.2):
        work()  # compiling takes memory of its own
        assert peak_of(work) < share * points.nbytes


@pytest.mark.parametrize(
    "as_frame",
    [
        lambda rows: pd.DataFrame({"v": list(rows)}),
        lambda rows: pl.DataFrame({"v": rows}),
        lambda rows: pa.table({"v": pa.FixedSizeListArray.from_arrays(rows.ravel(), 384)}),
    ],
    ids=["pandas", "polars", "arrow"],
)
def test_join_keeps_a_column_of_halves(as_frame):
    points = draw("float16", 8000, 384)
    left, right = as_frame(points[100:103]), as_frame(points)
    assert np.asarray(nf.join(left, right, "v")["row"]).tolist() == [100, 101, 102]
    assert peak_of(lambda: nf.join(left, right, "v")) < 1.6 * points.nbytes
