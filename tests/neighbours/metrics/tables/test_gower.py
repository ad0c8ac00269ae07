"""Gower's distance, held to its definition in plain Python."""

import pickle
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from zoneinfo import ZoneInfo

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import nearfit as nf
import nearfit.dask as nfd
from nearfit.neighbours.points.mixed.table import MixedPoints
from nearfit.sklearn import KNeighborsRegressor, NearestNeighbors
from tests.neighbours.oracles import assert_every_kind_of_query, assert_nearest, ranked

OSLO = ZoneInfo("Europe/Oslo")
VALUES = {
    "size": lambda i: i * 0.37 - 5,
    "big": lambda i: 2**60 + i * i,
    "town": lambda i: f"town {i % 7}",
    "open": lambda i: i % 2 == 0,
    "day": lambda i: date(2020, 1, 1) + timedelta(i),
    "at": lambda i: (datetime(2024, 3, 30, tzinfo=UTC) + timedelta(hours=i)).astimezone(OSLO),
    "took": lambda i: timedelta(seconds=i),
    "same": lambda i: 3.0,
}
FORMS = {
    "pandas": lambda rows: pa.Table.from_pylist(rows).to_pandas(
        types_mapper={pa.int64(): pd.Int64Dtype()}.get
    ),
    "polars": pl.DataFrame,
    "arrow": pa.Table.from_pylist,
    "records": list,
    "tuples": lambda rows: [tuple(row.values()) for row in rows],
    "objects": lambda rows: np.array([list(row.values()) for row in rows], object),
}


def records(count, seed, spread=40, gaps=0.2):
    rng = np.random.default_rng(seed)
    return [
        {
            name: None if rng.random() < gaps else of(int(rng.integers(spread)))
            for name, of in VALUES.items()
        }
        for _ in range(count)
    ]


def plain_gower(points, queries, first=None, w=None):
    def instant(value):  # Python subtracts times of one zone by the clock
        return value.astimezone(UTC) if isinstance(value, datetime) else value

    totals, weights = np.zeros((2, len(queries), len(points)))
    for name in points[0]:
        seen = [instant(row[name]) for row in first or points if row[name] is not None]
        span = seen and not isinstance(seen[0], str | bool) and max(seen) - min(seen)
        for i, a in enumerate(instant(row[name]) for row in queries):
            for j, b in enumerate(instant(row[name]) for row in points):
                if a is not None and b is not None:
                    totals[i, j] += (w[name] if w else 1) * (abs(a - b) / span if span else a != b)
                    weights[i, j] += w[name] if w else 1
    with np.errstate(invalid="ignore"):
        return totals / weights


POINTS, QUERIES = records(150, 0), records(12, 1, spread=60)


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_table_gives_the_definition(form):
    points, queries = FORMS[form](POINTS * 2), FORMS[form](QUERIES)
    expected = plain_gower(POINTS, QUERIES)
    assert_array_equal(nf.distances(points, queries, "gower")[:, :150], expected)
    one = FORMS["tuples"](QUERIES)[3]
    assert_array_equal(nf.distances(points, one, "gower")[:150], expected[3])
    assert (
        MixedPoints.read_first(points)[0].values().tolist() == FORMS["objects"](POINTS * 2).tolist()
    )


@pytest.mark.parametrize("method", ["scan", "filter"])
@pytest.mark.parametrize("w", [None, dict(zip(VALUES, [3, 0, 0.1, 1, 2, 1e-3, 1, 0], strict=True))])
def test_every_kind_of_query(method, w):
    index = nf.Index(
        pl.DataFrame(POINTS), nf.metrics.Gower(w and dict(reversed(w.items()))), method=method
    )
    matrices = plain_gower(POINTS, QUERIES, w=w), plain_gower(POINTS, POINTS, w=w)
    queries = pl.DataFrame(QUERIES).select(reversed(VALUES))
    assert_every_kind_of_query(index, queries, *matrices, np.random.default_rng(0))


@pytest.mark.parametrize("method", ["scan", "filter"])
@pytest.mark.parametrize("metric", ["gower", "nan_euclidean"])
def test_rows_with_no_column_in_common_are_never_neighbours(metric, method):
    points = [[1, None], [None, 2], [None, None], [3, None]]
    index = nf.Index(points, metric, method=method)
    assert np.isnan(nf.distances(points, [0, None], metric)).tolist() == [False, True, True, False]
    assert (index.nearest(k=3).indices < 4).sum(axis=1).tolist() == [1, 0, 0, 1]
    assert index.count(points, np.inf).tolist() == [2, 1, 0, 2]
    assert index.within(None, np.inf).indices.tolist() == [3, 0]
    assert index.nearest(points, 4, ties="all").counts.tolist() == [2, 1, 0, 2]
    assert [hits.counts.sum() for _, hits in index.within_batches(None, np.inf)] == [2]
    assert index.pairs(np.inf).tolist() == [[0, 3]]


@pytest.mark.parametrize("method", ["scan", "filter"])
def test_changes_keep_the_first_ranges_and_bring_new_labels(method, tmp_path):
    first = [row | {"took": None} for row in records(600, 2, spread=5)]
    index, points = nf.Index(first, "gower", method=method), list(first)
    for count in 1, 40, 3:
        more = [row | {"took": row["size"], "same": 4.0} for row in records(count, count)]
        index.add(pl.DataFrame(more) if count > 1 else more[0])
        points += more
    index.remove(range(400))
    queries = [row | {"town": "elsewhere"} for row in points[-3:]] + points[-9:]
    expected = ranked(plain_gower(points, queries, first), np.arange(len(points)) >= 400)
    index.save(tmp_path / "index")
    for each in index, nf.load(tmp_path / "index"), pickle.loads(pickle.dumps(index)):
        assert_nearest(each.nearest(queries, 9), expected, 9)
    own = plain_gower(points[400:], points[-20:], first)
    np.fill_diagonal(own[:, -20:], np.nan)
    assert_array_equal(index.nearest().indices[-20:, 0], np.nanargmin(own, axis=1) + 400)


def test_an_empty_index_learns_from_the_first_points_added():
    index = nf.Index(pl.DataFrame(POINTS)[:0], "gower")
    index.add(POINTS)
    assert_nearest(index.nearest(QUERIES, 3), ranked(plain_gower(POINTS, QUERIES)), 3)
    assert index.nearest([], 2).indices.shape == (0, 2)


def test_categories_and_codes():
    frame = pd.DataFrame({"zip": [10, 20, 50], "x": [0.0, 1.0, 2.0]})
    query, expected = {"x": 0, "zip": 20}, [0.5, 0.25, 1]
    assert nf.distances(frame.astype({"zip": "category"}), query, "gower").tolist() == expected
    for given in "zip", ["zip"], 0:
        assert nf.distances(frame, query, nf.metrics.Gower(categorical=given)).tolist() == expected
    assert nf.distances(["a", "b"], ["b", "c"], "gower").tolist() == [[1, 0], [1, 1]]
    assert nf.distances({"ok": [True, False], "n": [0, 2]}, [1, True], "gower").tolist() == [
        0.25,
        0.75,
    ]


def test_times_keep_every_tick_whatever_their_unit():
    ticks = np.datetime64("2024-01-01", "ns") + np.array([0, 1, 4])
    assert nf.distances(ticks, np.datetime64("2024-01-01"), "gower").tolist() == [0, 0.25, 1]
    assert nf.distances(pd.Series(ticks), pd.Timestamp(ticks[1]), "gower").tolist() == [
        0.25,
        0,
        0.75,
    ]
    days = np.array(["0001-01-01", "9999-12-31", "NaT"], "M8[D]")
    assert_array_equal(nf.distances(days, date.max, "gower"), [1, 0, np.nan])
    assert nf.distances([time(6), time(18)], time(9), "gower").tolist() == [0.25, 0.75]
    assert nf.distances([Decimal("1.5"), 3.5], 2, "gower").tolist() == [0.25, 0.75]
    assert MixedPoints.read_first(ticks)[0].values()[1, 0] == ticks[1]


@pytest.mark.parametrize(
    ("points", "query", "message"),
    [
        ([[1.0], ["n/a"]], [1], "'n/a' in row 1, column 0, among numbers"),
        ([[1.0], [np.inf]], [1], "inf in row 1"),
        ([(1, "a")], [(1, None), (1, 2)], "2 in row 1, column 1, where the points have text"),
        ([(1, "a")], ("1", "a"), "where the points have numbers"),
        ([(True,)], ("True",), "where the points have categories"),
        ([datetime.now(UTC)], datetime.now(), "have dates with a time zone"),
        ([datetime.now(UTC), datetime.now()], None, "among dates with a time zone"),
        ([(1, [2])], None, "cannot be categories in column 1"),
        ([(1, 2), (1,)], None, "differ in length"),
        ([(1, 2)], (1, 2, 3), "3 values in a row"),
        (
            [{"a": 1, "b": 2}],
            {"a": 1, "bb": 2},
            "'bb', which is no column of the points; did you mean 'b'",
        ),
        (pd.period_range("2024", periods=2, freq="M"), None, "to_timestamp"),
    ],
)
def test_refusals(points, query, message):
    with pytest.raises(nf.InputError, match=message):
        nf.distances(points, query, "gower")


@pytest.mark.parametrize("form", ["pandas", "polars", "arrow"])
def test_a_join_keeps_rows_with_gaps(form):
    left = FORMS[form]([{name.upper(): v for name, v in row.items()} for row in QUERIES])
    on, w = [name.upper() for name in VALUES], dict.fromkeys(VALUES, 1) | {"town": 5}
    joined = nf.join(
        left, pl.DataFrame(POINTS), on, right_on=list(VALUES), metric=nf.metrics.Gower(w)
    )
    assert_array_equal(joined["row"], np.nanargmin(plain_gower(POINTS, QUERIES, w=w), axis=1))
    with pytest.raises(nf.InputError, match=r"left has 'town.*column 'TOWN'"):
        nf.join(left, pl.DataFrame(POINTS), "TOWN", right_on="size", metric="gower")


def test_partitions_give_the_same_bits():
    frame = FORMS["pandas"](POINTS).astype({"town": "category"}).drop(columns=["day", "open"])
    frame.loc[:60, "size"] = np.nan
    lazy = dd.from_pandas(frame, npartitions=4)
    for queries in None, FORMS["pandas"](QUERIES), QUERIES, QUERIES[0]:
        found = dask.compute(*nfd.nearest(lazy, queries, 4, "gower"), scheduler="synchronous")
        assert_array_equal(found, nf.nearest(frame, queries, 4, "gower"))


@pytest.mark.parametrize("outlier", [1e-300, 1, 1e12, 1e300])
def test_the_filter_holds_with_outliers_and_far_queries(outlier):
    rng = np.random.default_rng(0)
    points = np.column_stack([1e9 + rng.random((400, 3)), rng.integers(3, size=400)]) * min(
        outlier, 1
    )
    points[0, :2], points[rng.random(points.shape) < 0.1] = outlier, np.nan
    queries = np.vstack([points[:20], points[:9] / 2, np.full(4, 1e300)])
    metric = nf.metrics.Gower(categorical=3)
    found = nf.nearest(points, queries, 5, metric, method="filter")
    assert_allclose(found, nf.nearest(points, queries, 5, metric, method="scan"), 0)


def test_estimators_take_frames_and_gaps():
    frame, y = FORMS["pandas"](POINTS), np.arange(150.0)
    model = KNeighborsRegressor(1, metric="gower").fit(frame, y)
    expected = np.nanargmin(plain_gower(POINTS, QUERIES), axis=1)
    assert_array_equal(model.predict(FORMS["pandas"](QUERIES)), expected)
    assert NearestNeighbors(metric="gower").fit(model).n_samples_fit_ == 150
    model = NearestNeighbors(n_neighbors=2, metric="nan_euclidean")
    model.fit([[1, None], [None, 2], [3, None]])
    assert model.kneighbors([[0, np.nan]])[1].tolist() == [[0, 2]]
    with pytest.raises(nf.InputError, match="row 0 of X shares a column with fewer than 2"):
        model.kneighbors([[np.nan, 0]])


def test_a_dict_may_leave_out_gaps_under_dask_too():
    frame = pd.DataFrame({"area": [1.0, 5.0, 9.0], "town": ["Oslo", "Voss", "Oslo"]})
    lazy = nfd.nearest(dd.from_pandas(frame, npartitions=2), {"area": 8}, metric="gower")
    assert lazy.indices.compute().tolist() == [2]


def test_a_structured_array_is_a_table():
    fields = [("size", float), ("town", "U1"), ("open", bool)]
    rows = np.array([(1, "a", True), (2, "b", False), (4, "a", True)], fields)
    assert_allclose(nf.distances(rows, rows[0], "gower"), [0, 7 / 9, 1 / 3])
    assert_allclose(nf.distances(rows, [rows[1]], "gower"), [[7 / 9, 0, 8 / 9]])


def test_zoned_nanoseconds_are_read_back():
    frame = pd.DataFrame({"at": pd.to_datetime([1, 2001], utc=True), "town": ["a", "b"]})
    assert nf.Index(frame, "gower").points().tolist() == frame.to_numpy().tolist()
