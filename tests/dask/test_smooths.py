from inspect import signature

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import nearfit as nf
import nearfit.dask as nfd
from tests.dask.layouts import LAYOUTS, framed, tiled, unknown

RANDOM = np.random.default_rng(0)
X, Y, WEIGHTS = RANDOM.uniform(1, 9, (3, 60))
LABELS, CUBE = RANDOM.choice(list("badc"), 60), RANDOM.normal(size=(60, 3, 4))


def assert_same(found, expected, points=(2.0, 4.5)):
    assert list(map(str, found.groups)) == list(map(str, expected.groups))
    for result in (
        lambda smooths: smooths.fitted,
        lambda smooths: smooths.stderr,
        lambda smooths: smooths.derivative(),
        lambda smooths: smooths(points),
        lambda smooths: smooths.derivative(points[:1]),
    ):
        assert result(found).shape == result(expected).shape
        assert_allclose(result(found).compute(), result(expected), rtol=1e-9, atol=1e-12)


def test_the_arguments_are_those_of_the_plain_function():
    assert signature(nfd.loess_many).parameters == signature(nf.loess_many).parameters


@pytest.mark.parametrize("layout", LAYOUTS)
def test_series_and_groups_may_be_partitioned_in_any_way(layout):
    matrix = CUBE[:, 0]
    found = nfd.loess_many(layout(X), layout(matrix), window=20, weights=tiled(WEIGHTS))
    assert_same(found, nf.loess_many(X, matrix, window=20, weights=WEIGHTS))
    found = nfd.loess_many(unknown(X), layout(Y), by=framed(LABELS), weights=layout(WEIGHTS))
    assert_same(found, nf.loess_many(X, Y, by=LABELS, weights=WEIGHTS))


@pytest.mark.parametrize("axis", [0, 1, -1])
def test_a_cube_keeps_its_blocks(axis):
    cube = np.moveaxis(CUBE, 0, axis)
    lazy = da.from_array(cube, [60 if size == 60 else 2 for size in cube.shape])
    found = nfd.loess_many(X, lazy, axis=axis)
    assert found.fitted.chunks == lazy.chunks and found(2.0).compute().shape == (3, 4)
    assert_same(found, nf.loess_many(X, cube, axis=axis))


def test_several_predictors():
    x = np.column_stack([X, WEIGHTS])
    points = x[:3]
    assert_same(nfd.loess_many(x, tiled(CUBE[:, 0])), nf.loess_many(x, CUBE[:, 0]), points)
    by = LABELS < "c"
    assert_same(nfd.loess_many(tiled(x), tiled(Y), by=by), nf.loess_many(x, Y, by=by), points)


@pytest.mark.filterwarnings("ignore:group 'lone'")
def test_a_frame_with_times_gaps_and_a_group_that_is_too_small():
    times = pd.to_datetime((X * 1e14).astype(np.int64), utc=True)
    frame = pd.DataFrame({"t": times, "a": Y, "b": -Y, "site": [None, "lone", *LABELS[2:]]})
    frame.loc[7, "a"] = np.nan
    lazy, options = dd.from_pandas(frame, npartitions=4), {"nan_policy": "omit"}
    expected = nf.loess_many(frame.t, frame.a, by=frame.site, **options)
    assert_same(nfd.loess_many(lazy.t, lazy.a, by=lazy.site, **options), expected, times[:2])
    expected = nf.loess_many(frame.t, frame[["b", "a"]], **options)
    assert_same(nfd.loess_many(lazy.t, lazy[["b", "a"]], **options), expected, times[:2])


def test_errors_give_places_in_the_whole():
    cube = CUBE.copy()
    cube[41, 2, 3] = np.inf
    with pytest.raises(nf.InputError, match=r"row 41, column \(2, 3\)"):
        nfd.loess_many(X, da.from_array(cube, (7, 1, 2))).fitted.compute()
    with pytest.raises(nf.InputError, match="row 41"):
        nfd.loess_many(X, tiled(cube[:, 2, 3]), by=LABELS).fitted.compute()
    for arguments, message in (
        ({"y": tiled(Y)}, "give by="),
        ({"y": tiled(CUBE[1:, 0])}, "60 rows but y has 59"),
        ({"y": tiled(Y), "by": LABELS[1:]}, "59 labels"),
        ({"y": CUBE, "span": 9}, "window=9"),
    ):
        with pytest.raises(nf.InputError, match=message):
            nfd.loess_many(X, **arguments)
