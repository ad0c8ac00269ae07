"""Dynamic time warping against its definition, in every form that series come in."""

import pickle

import dask.array as da
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import nearfit as nf
import nearfit.dask as nfd
from nearfit.metrics import DTW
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
        ([[0], [2**60 + 1]], "float64 cannot hold", (1,)),
    ],
)
def test_bad_series_are_named(points, message, rows):
    with pytest.raises(nf.InputError, match=message) as caught:
        nf.Index(points, "dtw")
    assert caught.value.rows == rows
