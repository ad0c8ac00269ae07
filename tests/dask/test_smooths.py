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
    assert found.failed == expected.failed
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


@pytest.mark.filterwarnings("ignore:.*no smooth")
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


@pytest.mark.filterwarnings("ignore:group")
def test_groups_and_series_that_fail_are_warned_of_and_listed():
    cube = CUBE.copy()
    cube[:, 2, 1] = cube[1:, 0, 3] = np.nan
    by = np.append(LABELS[1:], "lone")
    days = pd.to_datetime(np.arange(60) // 59, unit="D", utc=True)
    for y, lazy, options, labels in (
        (cube, da.from_array(cube, (60, (0, 1, 2), 2)), {"nan_policy": "omit"}, [(0, 3), (2, 1)]),
        (Y, tiled(Y), {"by": by}, ["lone"]),
        (Y, tiled(Y), {"by": days}, [days[-1]]),
    ):
        found, expected = nfd.loess_many(X, lazy, **options), nf.loess_many(X, y, **options)
        assert list(found.failed) == labels and found.failed == expected.failed
        for result in found.fitted, found([2.0]):
            with pytest.warns(UserWarning, match="some groups have no smooth"):
                assert np.isnan(result.compute()).any()


def test_points_are_matched_to_the_predictors_by_name():
    frame = pd.DataFrame({"u": X, "v": WEIGHTS, "y": Y})
    lazy, by = dd.from_pandas(frame, 3), LABELS < "c"
    for names in "u", ["u", "v"]:
        found = nfd.loess_many(lazy[names], lazy.y, by=by)
        expected = nf.loess_many(frame[names], frame.y, by=by)
        for points in frame[:3], frame[:3].to_dict("list"), frame[:3].to_dict("records"):
            assert_allclose(found(points).compute(), expected(points), 1e-9, strict=True)


def test_an_index_counts_only_if_it_does_more_than_number_the_rows():
    weights, labels = dd.from_pandas(pd.Series(WEIGHTS), 3), pd.Series(LABELS)
    found = nfd.loess_many(framed(X), CUBE[:, 0], weights=weights)
    assert_same(found, nf.loess_many(X, CUBE[:, 0], weights=WEIGHTS))
    with pytest.raises(nf.InputError, match="by has another pandas index"):
        nfd.loess_many(framed(X), framed(Y), by=labels[::-1]).fitted.compute()
