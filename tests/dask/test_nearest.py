import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import nearfit as nf
import nearfit.dask as nfd
from tests.dask.layouts import LAYOUTS, framed, tiled, uneven, unknown

RANDOM = np.random.default_rng(0)
POINTS, QUERIES = RANDOM.integers(0, 3, (2, 30, 3)).astype(float)  # full of ties and duplicates
MASK, LIMITS = RANDOM.random(30) < 0.6, RANDOM.integers(0, 3, 30).astype(float)
LABELS, OTHER_LABELS = RANDOM.choice(["a", "b", "c"], (2, 30))


def assert_same(lazy, expected):
    (found,) = dask.compute(lazy)
    assert type(found) is type(expected)
    assert_array_equal(found.distances, expected.distances, strict=True)
    assert_array_equal(found.indices, expected.indices, strict=True)
    if isinstance(expected, nf.Hits):
        assert_array_equal(found.offsets, expected.offsets)
    elif isinstance(lazy, tuple):
        assert lazy.distances.shape == lazy.indices.shape == expected.indices.shape


@pytest.mark.parametrize("ties", ["first", "all"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_any_partitioning_gives_the_answer_in_memory(layout, ties):
    expected = nf.nearest(POINTS, QUERIES, 5, ties=ties)
    assert_same(nfd.nearest(layout(POINTS), QUERIES, 5, ties=ties), expected)
    assert_same(nfd.nearest(uneven(POINTS), layout(QUERIES), 5, ties=ties), expected)
    for k in (1, 29):
        assert_same(nfd.nearest(layout(POINTS), k=k, ties=ties), nf.nearest(POINTS, k=k, ties=ties))


@pytest.mark.parametrize("ties", ["first", "all"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_restrictions_may_be_partitioned_otherwise(layout, ties):
    rules = {"mask": MASK, "groups": LABELS, "max_distance": LIMITS}
    lazy = {name: layout(values) for name, values in rules.items()}
    assert_same(
        nfd.nearest(uneven(POINTS), k=4, ties=ties, **lazy),
        nf.nearest(POINTS, k=4, ties=ties, **rules),
    )
    assert_same(
        nfd.nearest(
            tiled(POINTS), uneven(QUERIES), 4, ties=ties, query_groups=OTHER_LABELS, **lazy
        ),
        nf.nearest(POINTS, QUERIES, 4, ties=ties, query_groups=OTHER_LABELS, **rules),
    )


@pytest.mark.parametrize("ties", ["first", "all"])
def test_shapes_follow_those_in_memory(ties):
    cases = [(POINTS, [1, 1, 1]), (POINTS, QUERIES[0]), (POINTS, QUERIES[:0]), (POINTS, [])]
    cases += [(POINTS[:, 0], 1.2), (POINTS[:, 0], [0.4, 2]), (POINTS[:, 0], None)]
    for points, queries in cases:
        options = {"k": 3, "ties": ties, "max_distance": 1}
        expected = nf.nearest(points, queries, **options)
        assert_same(nfd.nearest(uneven(points), queries, **options), expected)
    assert_same(nfd.nearest(POINTS, tiled(QUERIES)[3]), nf.nearest(POINTS, QUERIES[3]))


def test_frames_match_by_name_and_count_rows_by_position():
    points = pd.DataFrame(POINTS, columns=list("xyz"), index=np.arange(30.0)[::-1])
    lazy, expected = dd.from_pandas(points, 3, sort=False), nf.nearest(POINTS, QUERIES, 2)
    queries = pd.DataFrame(QUERIES, columns=list("xyz")).assign(note="a")[["z", "note", "x", "y"]]
    for given in (queries, pl.from_pandas(queries), dd.from_pandas(queries, 2)):
        assert_same(nfd.nearest(lazy, given, 2), expected)
    for row in (pd.Series({"z": 0.0, "x": 1.0, "y": 2.0}), pd.Series([0.0, 1, 2]), [0, 1, 2]):
        assert_same(nfd.nearest(lazy, row, 2), nf.nearest(points, row, 2))
    numbered, row = pd.DataFrame(POINTS), pd.Series([0.0, 1, 2])[::-1]
    assert_same(nfd.nearest(framed(POINTS), row, 2), nf.nearest(numbered, row, 2))


def test_frames_that_only_number_their_rows_differently_are_in_line():
    conditions = {"mask": MASK, "by": LABELS}
    lazy = {name: dd.from_pandas(pd.Series(each), 4) for name, each in conditions.items()}
    assert_same(nfd.nearest(framed(POINTS), k=2, **lazy), nf.nearest(POINTS, k=2, **conditions))


def test_words_and_functions():
    words = np.array(["nan", "null", "man", "mane", "nil", "nun", "pan", "", "an"], object)
    for queries in (None, "nan", ["mill", "a"]):
        expected = nf.nearest(words, queries, 3, "levenshtein")
        assert_same(nfd.nearest(framed(words), queries, 3, "levenshtein"), expected)

    def uphill(query, point):
        return float(np.maximum(point - query, 0).sum())

    assert_same(nfd.nearest(uneven(POINTS), None, 3, uphill), nf.nearest(POINTS, None, 3, uphill))


def test_mahalanobis_whitens_by_all_the_points():
    points = np.sort(np.random.default_rng(1).normal(1e4, [1, 5, 20], (40, 3)), axis=0)
    found = dask.compute(*nfd.nearest(uneven(points), k=3, metric="mahalanobis"))
    expected = nf.nearest(points, k=3, metric="mahalanobis")
    assert_allclose(found[0], expected.distances, rtol=1e-10)
    assert_array_equal(found[1], expected.indices)
    for column in (0.1, points[:, 0]):
        points[:, 1] = column
        with pytest.raises(ValueError, match=r"40 points .*has no inverse"):
            nfd.nearest(uneven(points), metric="mahalanobis")


def test_nothing_is_computed_until_asked():
    def unreadable(block):
        raise OSError("read")

    points = da.map_blocks(unreadable, uneven(POINTS), meta=POINTS[:0])
    distances, _ = nfd.nearest(points, k=2)
    with pytest.raises(OSError, match="read"):
        distances.compute()


@pytest.mark.parametrize("layout", [tiled, unknown, framed])
def test_errors_name_the_row_in_the_whole(layout):
    bad, limits = POINTS.copy(), LIMITS.copy()
    bad[23, 1], limits[23] = np.nan, -1
    with pytest.raises(ValueError, match=r"points has a missing value \(NaN\) in row 23, column"):
        dask.compute(nfd.nearest(layout(bad), uneven(QUERIES)))
    with pytest.raises(ValueError, match=r"queries has a missing value \(NaN\) in row 23, column"):
        dask.compute(nfd.nearest(uneven(POINTS), layout(bad)))
    with pytest.raises(ValueError, match="in row 23, column"):
        dask.compute(nfd.nearest(layout(bad)))
    with pytest.raises(ValueError, match="max_distance is -1 for query 23"):
        dask.compute(nfd.nearest(POINTS, layout(QUERIES), max_distance=limits))


def test_a_failing_metric_names_its_pair_in_the_whole():
    def metric(query, point):
        return 1 / (float(query[0] - 17) ** 2 + float(point[0] - 25) ** 2)

    line = tiled(np.arange(30.0))
    with pytest.raises(ZeroDivisionError) as caught:
        dask.compute(nfd.nearest(line, line, metric=metric))
    assert "while measuring query 17 and row 25" in caught.value.__notes__


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"k": 30}, "k = 30 is too many: there are only 30 points"),
        ({"k": 0}, "k must be"),
        ({"metric": "euclidian"}, "did you mean"),
        ({"mask": MASK[1:]}, "mask has 29 rows.* 30"),
        ({"queries": QUERIES, "groups": LABELS}, "pass both"),
        ({"queries": dask.delayed(QUERIES)}, "pass an array or a frame"),
    ],
)
def test_bad_arguments_are_refused_at_once(options, message):
    with pytest.raises(ValueError, match=message):
        nfd.nearest(uneven(POINTS), **options)


def times(span, step=1):
    """Nanoseconds in order, so that each partition lies far from most queries."""
    offsets = np.sort(np.random.default_rng(2).integers(0, span // step, (2, 30))) * step
    return 1_700_000_000_000_000_000 + offsets


@pytest.mark.parametrize("layout", [uneven, framed])
@pytest.mark.parametrize(
    "span", [(1000,), (2**54 - 2**20,), (2**56,), (2**58, 10**6), (2**61, 10**9)]
)
def test_nanoseconds_are_counted_from_one_origin(layout, span):
    points, queries = times(*span)
    for asked in (queries + 1, int(queries[3]), [], None):
        assert_same(nfd.nearest(layout(points), asked, 29), nf.nearest(points, asked, 29))


def test_nanoseconds_beside_floats_in_a_frame():
    points, queries = (pd.DataFrame({"t": t, "x": LIMITS / 3}) for t in times(2**54 - 2**20))
    lazy = dd.from_pandas(points, 4), dd.from_pandas(queries[["x", "t"]], 2)
    assert_same(nfd.nearest(*lazy, 30), nf.nearest(points, queries, 30))


def test_nanoseconds_that_would_round_to_one_float_are_refused_as_in_memory():
    points = times(2**56)[0]
    points[[3, 20]] = 1_700_000_000_000_000_001, 1_700_000_000_000_000_002
    for search, given in [(nf.nearest, points), (nfd.nearest, da.from_array(points, 2))]:
        with pytest.raises(ValueError, match=f"points has {points[0]} in row 0"):
            search(given, points[:2])


@pytest.mark.parametrize("ties", ["first", "all"])
def test_labels_and_times_cross_partitions(ties):
    starts = np.datetime64("2020-01-01") + RANDOM.integers(10, size=30)
    stops, at = starts + np.timedelta64(4, "D"), starts[::-1].astype("datetime64[s]")
    for queries, own in ((QUERIES, {"query_by": OTHER_LABELS}), (None, {})):
        given = {"k": 2, "ties": ties, **own}
        expected = nf.nearest(POINTS, queries, by=LABELS, valid=(starts, stops), at=at, **given)
        lazy = {"by": da.from_array(LABELS, 7), "valid": (da.from_array(starts, 11), stops)}
        assert_same(nfd.nearest(uneven(POINTS), queries, at=at, **lazy, **given), expected)
    columns = pd.DataFrame({"name": LABELS, "is_kept": MASK})
    for query_by in (columns[::-1].reset_index(drop=True), ("a", True)):
        given = {"query_by": query_by, "ties": ties}
        lazy = nfd.nearest(uneven(POINTS), uneven(QUERIES), by=dd.from_pandas(columns, 4), **given)
        assert_same(lazy, nf.nearest(POINTS, QUERIES, by=columns, **given))
    given = {"query_groups": ("a", True), "ties": ties}
    lazy = nfd.nearest(uneven(POINTS), uneven(QUERIES), groups=dd.from_pandas(columns, 4), **given)
    assert_same(lazy, nf.nearest(POINTS, QUERIES, groups=columns, **given))
    given = {"by": LABELS, "query_by": "b", "valid": (starts, None), "at": at[0], "ties": ties}
    expected = nf.nearest(POINTS, QUERIES[0], **given)
    assert_same(nfd.nearest(uneven(POINTS), QUERIES[0], **given), expected)
