"""Dynamic time warping against its definition, in every form that series come in."""

import pickle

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
from nearfit.metrics import DTW
from nearfit.sklearn import KNeighborsClassifier
from tests.neighbours.oracles import assert_every_kind_of_query, assert_nearest, ranked


def plain_dtw(a, b, window):
    a, b = (np.reshape(each, (len(each), -1)) for each in (a, b))
    costs = np.cumsum((a[:, None] - b) ** 2, axis=2)[:, :, -1].tolist()
    window = np.inf if window is None else window
    least = {(-1, -1): 0.0}
    for i in range(len(a)):
        for j in range(len(b)):
            if -window - max(len(b) - len(a), 0) <= i - j <= window + max(len(a) - len(b), 0):
                before = (least.get(c, np.inf) for c in [(i - 1, j), (i, j - 1), (i - 1, j - 1)])
                least[i, j] = costs[i][j] + min(before)
    return np.sqrt(least[len(a) - 1, len(b) - 1])


def matrix(points, queries, window):
    return np.array([[plain_dtw(query, point, window) for point in points] for query in queries])


def walks(rng, count, lengths, *channels):
    return [rng.normal(size=(n, *channels)).cumsum(0) for n in rng.integers(*lengths, size=count)]


SERIES = {
    "one length": lambda rng, count: walks(rng, count, (11, 12)),
    "many lengths": lambda rng, count: walks(rng, count, (1, 14)),
    "channels": lambda rng, count: walks(rng, count, (5, 9), 3),
    "ties": lambda rng, count: [np.rint(each / 3) for each in walks(rng, count, (4, 7))],
    "far from zero": lambda rng, count: [1e9 + each for each in walks(rng, count, (8, 10))],
}


@pytest.mark.parametrize("window", [0, 2, None])
@pytest.mark.parametrize("kind", SERIES)
def test_every_kind_of_query_matches_the_definition(kind, window):
    rng = np.random.default_rng(0)
    points, queries = SERIES[kind](rng, 70), SERIES[kind](rng, 5)
    expected, own = matrix(points, queries, window), nf.distances(points, points, DTW(window))
    assert_array_equal(nf.distances(points, queries, DTW(window)), expected)
    assert_array_equal(own[:2], matrix(points, points[:2], window))
    assert_array_equal(own, own.T)
    for method in "auto", "scan":
        index = nf.Index(points, DTW(window), method=method)
        assert_every_kind_of_query(index, queries, expected, own, rng)


def test_values_of_dtaidistance():
    """From dtaidistance.dtw.distance(a, b, window=window + 1)."""
    a, b = [0, 0, 1, 2, 1, 0, 1, 0, 0], [0, 1, 2, 0, 0, 0, 0, 0, 3, 1, 2]
    found = [nf.distances([a], b, DTW(window))[0] for window in (0, 1, None)]
    assert_allclose(found, [4.0, 3.1622776601683795, 3.1622776601683795], rtol=1e-15)


def test_threads_share_no_scratch_space():
    series = np.random.default_rng(0).normal(size=(400, 40))
    assert_array_equal(*(nf.distances(series, series, "dtw", threads=n) for n in (1, 3)))


TABLE = np.random.default_rng(1).integers(9, size=(40, 6))


@pytest.mark.parametrize(
    "form",
    [
        np.float32,
        np.asfortranarray,
        np.ndarray.tolist,
        list,
        lambda table: table[:, :, None],
        lambda table: pd.DataFrame(table),
        lambda table: pd.Series(list(table)),
        lambda table: pl.Series(table.tolist()),
        lambda table: pl.DataFrame({"trace": table}),
    ],
)
def test_every_form_of_series(form):
    found = nf.Index(form(TABLE), "dtw").nearest(form(TABLE[:4] + 1), 3)
    assert_nearest(found, ranked(matrix(TABLE, TABLE[:4] + 1, None)), 3)


def test_one_series_is_one_query():
    index, channels = nf.Index(TABLE, "dtw"), nf.Index(TABLE.reshape(-1, 3, 2), "dtw")
    for query in TABLE[5], TABLE[5].tolist(), pd.Series(TABLE[5]), np.repeat(TABLE[5], 2):
        assert index.nearest(query).indices.tolist() == [5]
    assert channels.nearest(TABLE[5].reshape(3, 2)).indices.tolist() == [5]
    assert index.nearest([]).indices.shape == (0, 1)
    assert nf.Index(np.empty((0, 0, 2)), "dtw").add(TABLE[5].reshape(3, 2)).tolist() == [0]


def test_an_index_of_series_changes_and_is_saved(tmp_path):
    series = walks(np.random.default_rng(2), 400, (3, 8), 2)
    given = np.stack([each[:3] for each in series[:300]])
    index, series[:300] = nf.Index(given, DTW(1)), given.copy()
    given[:] = 0
    index.add(series[300:399])
    index.add(series[399])
    index.remove(np.arange(0, 400, 3))
    index.save(tmp_path / "index")
    expected = ranked(matrix(series, series[297:303], 1), np.arange(400) % 3 > 0)
    for each in index, nf.load(tmp_path / "index"), pickle.loads(pickle.dumps(index)):
        assert_nearest(each.nearest(series[297:303], 4), expected, 4)


def test_dask_takes_series_with_channels():
    cube = TABLE.reshape(-1, 3, 2)
    found = nfd.nearest(da.from_array(cube, (15, 2, 1)), cube[:3] + 1, 2, DTW(1))
    assert_array_equal(da.compute(*found), nf.nearest(cube, cube[:3] + 1, 2, DTW(1)))


WALKS = walks(np.random.default_rng(3), 12, (3, 7), 2)
LISTS = pd.DataFrame({"x": [each[:, 0] for each in WALKS], "y": [each[:, 1] for each in WALKS]})


@pytest.mark.parametrize("on", [["x"], ["x", "y"]])
def test_columns_of_lists_are_channels_in_every_interface(on):
    series = [each if len(on) > 1 else each[:, 0] for each in WALKS]
    expected = matrix(series[4:], series[:4], 1)
    rows, points, queries = expected.argmin(axis=1).tolist(), LISTS[on][4:], LISTS[on][:4]
    assert_array_equal(nf.distances(points, queries[on[::-1]], DTW(1)), expected)
    joined = nf.join(pl.from_pandas(queries), points, on=on, metric=DTW(1))
    assert joined["distance"].to_list() == expected.min(axis=1).tolist()
    for given in points, series[4:]:
        model = KNeighborsClassifier(1, metric="dtw", metric_params={"window": 1})
        assert model.fit(given, np.arange(8) // 2).predict(series[:4]).tolist() == [
            row // 2 for row in rows
        ]
    with dask.config.set({"dataframe.convert-string": False}):
        lazy = dd.from_pandas(points[on] if len(on) > 1 else points["x"], npartitions=2)
        for asked, due in (queries, rows), (series[:4], rows), (series[0], rows[0]):
            found = nfd.nearest(lazy, asked, metric=DTW(1)).indices.compute()
            assert found[..., 0].tolist() == due


def test_join_takes_other_widths_and_omits_series_with_gaps():
    wide = pd.DataFrame({"a": [1.0], "b": [2.0], "c": [2.0]})
    lists = pl.DataFrame({"s": [[1.0, None, 2.0], None, [1.0, 3.0]]})
    options = {"on": list(wide), "right_on": "s", "metric": "dtw"}
    assert nf.join(wide, lists, nan_policy="omit", **options)["row"].tolist() == [2]
    with pytest.raises(nf.InputError, match=r"to leave such rows unpaired$"):
        nf.join(wide, lists, **options)
    with pytest.raises(nf.InputError, match="right has series with channels, but left has none"):
        nf.join(wide, LISTS, on=["a", "b"], right_on=["x", "y"], metric="dtw")


@pytest.mark.parametrize(
    ("points", "message", "rows"),
    [
        ([1.0, 2.0], r"pass \[series\]", ()),
        ([[1, 2], []], "empty series", (1,)),
        ([[1, 2], [3], [4, 5, np.nan]], "at step 2; fill it or, if it is padding", (2,)),
        ([[1, 2], [3, np.inf]], "has inf", (1,)),
        ([[1, 2], [3, "x"]], "real numbers", (1,)),
        ([[1, 2], None], "None in row 1 in place of a series", (1,)),
        ([np.ones((4, 2)), np.ones((2, 4))], "a series of 4 channels", (1,)),
        (pd.DataFrame({"a": [1, 2], "b": [3, "x"]}), "'x' in row 1, column 'b'", (1,)),
        (pl.DataFrame({"a": [[1], [2]], "b": [[1], [2, 3]]}), "differ in length", (1,)),
        (pl.DataFrame({"a": [[1], [2]], "b": [1, 2]}), "'b' of points has no lists", ()),
        ([[[1, 2], [3, 4]], [[1, 2], [1, 2], [3]]], "channels that differ in length", (1,)),
        ([[0], [2**60 + 1]], "float64 cannot hold", (1,)),
    ],
)
def test_bad_series_are_named(points, message, rows):
    with pytest.raises(nf.InputError, match=message) as caught:
        nf.Index(points, "dtw")
    assert caught.value.rows == rows


def test_records_are_matched_by_name():
    channels, wide = nf.Index(pl.from_pandas(LISTS)[:0], "dtw"), pd.DataFrame(TABLE).add_prefix("t")
    channels.add(LISTS)
    backwards = LISTS[["y", "x"]]
    for one in backwards.iloc[5], backwards.iloc[5].to_dict():
        assert [each.tolist() for each in channels.nearest(one)] == [[0], [5]]
    for several in backwards.to_dict("records"), list(LISTS.itertuples(index=False)):
        assert channels.nearest(several).distances.tolist() == [[0]] * len(LISTS)
    assert nf.nearest(wide, wide[:2].to_dict("list"), 1, "dtw").indices.tolist() == [[0], [1]]
