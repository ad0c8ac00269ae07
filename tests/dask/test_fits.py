from inspect import signature

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal

import nearfit as nf
import nearfit.dask as nfd
from tests.dask.layouts import LAYOUTS, framed, tiled, uneven, unknown

RANDOM = np.random.default_rng(0)
X = np.sort(RANDOM.uniform(1, 9, 60))
Y = 3 + X - X**2 + RANDOM.normal(size=60)
WEIGHTS, LABELS = RANDOM.uniform(0.5, 2, 60), RANDOM.choice(["b", "a", "c"], 60)
DATES = np.datetime64("2024-01-01T00:00:00") + (X[::-1] * 1e6).astype("m8[s]")


def assert_same(found, expected):
    assert type(found) is type(expected)
    assert_allclose(found.coef, expected.coef, rtol=1e-15)
    assert_allclose(found.stderr, expected.stderr, rtol=1e-12)
    assert_array_equal(found.n, expected.n)
    if isinstance(expected, nf.Fits):
        assert list(found) == list(expected)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("other", [tiled, unknown, framed])
def test_columns_may_each_be_partitioned_in_any_way(layout, other):
    assert_same(nfd.fit(layout(X), other(Y), 2), nf.fit(X, Y, 2))
    assert_same(
        nfd.fit_many(layout(X), layout(Y), 2, by=other(LABELS), weights=other(WEIGHTS)),
        nf.fit_many(X, Y, 2, by=LABELS, weights=WEIGHTS),
    )


def test_partitions_that_only_look_alike_are_lined_up():
    x, y = framed(X), dd.from_pandas(pd.Series(Y), npartitions=7)
    assert x.npartitions == y.npartitions
    for robust in False, True:
        assert_same(nfd.fit(x, y, 2, robust=robust), nf.fit(X, Y, 2, robust=robust))
    assert_same(nfd.fit(xr.DataArray(X), y, 2), nf.fit(X, Y, 2))
    with pytest.raises(nf.InputError, match="another pandas index"):
        nfd.fit(y, y.sample(frac=1, random_state=0), 2)


@pytest.mark.parametrize(
    "options",
    [
        {"degree": 2, "sigma": 0.5},
        {"degree": 2, "sigma": WEIGHTS, "intercept": False},
        {"terms": [0, 2]},
        {"degree": "auto", "weights": WEIGHTS, "max_degree": 5},
        {"degree": "auto"},
        {"max_error": 4},
        {"degree": 2, "robust": True},
    ],
)
def test_every_option(options):
    assert_same(nfd.fit(uneven(X), tiled(Y), **options), nf.fit(X, Y, **options))


@pytest.mark.parametrize(
    ("x", "y", "degree"),
    [
        (np.arange(60.0), 1 + np.arange(60.0) * (2 + np.arange(60.0)), 2),
        (np.append(X[1:], 1e9), Y, 5),
        (np.column_stack([X, WEIGHTS, X * Y]), Y, 2),
        (DATES, Y, 2),
    ],
    ids=["exact", "far outlier", "three predictors", "dates"],
)
def test_hard_rows(x, y, degree):
    found, expected = nfd.fit(tiled(x), uneven(y), degree), nf.fit(x, y, degree)
    assert_same(found, expected)
    assert found.origin == expected.origin
    assert_same(
        nfd.fit_many(uneven(x), uneven(y), degree, by=LABELS), nf.fit_many(x, y, degree, by=LABELS)
    )


@pytest.mark.parametrize("series", [1, 3])
def test_series_with_gaps(series):
    y = np.column_stack([Y, 2 * Y + WEIGHTS, X])[:, :series]
    y[[0, 40], 0] = np.nan
    expected = nf.fit_many(X, y, 1, nan_policy="omit")
    assert_same(nfd.fit_many(uneven(X), tiled(y), 1, nan_policy="omit"), expected)
    frame = pd.DataFrame(y, columns=list("qpr")[:series])
    expected = nf.fit_many(X, frame, 1, nan_policy="omit")
    assert_same(nfd.fit_many(X, dd.from_pandas(frame, 4), 1, nan_policy="omit"), expected)


def test_frames_keep_names_and_report_failed_groups():
    frame = pd.DataFrame({"t": X, "h": Y, "site": LABELS, "half": X > 5})
    frame.loc[59, "site"] = "lone"
    lazy = dd.from_pandas(frame, 4)
    assert str(nfd.fit(lazy.t, lazy.h, 2).summary()) == str(nf.fit(frame.t, frame.h, 2).summary())
    for robust in (False, True):
        with pytest.warns(UserWarning, match="lone") as caught:
            found = nfd.fit_many(lazy.t, lazy.h, 1, by=lazy[["site", "half"]], robust=robust)
        assert sum("lone" in str(warning.message) for warning in caught) == 1
        with pytest.warns(UserWarning, match="lone"):
            expected = nf.fit_many(frame.t, frame.h, 1, by=frame[["site", "half"]], robust=robust)
        assert_same(found, expected)
        assert found.failed == expected.failed
        assert list(found.columns()) == list(expected.columns())


def test_a_group_whose_only_partition_is_all_gaps_is_still_named():
    y, labels = np.where(np.arange(60) < 7, np.nan, Y), np.arange(60) // 7
    with pytest.warns(UserWarning, match="group 0 has no fit"):
        assert len(nfd.fit_many(tiled(X), tiled(y), 1, by=labels, nan_policy="omit")) == 9


def test_a_frame_is_read_once():
    reads = []

    def read(start):
        reads.append(start)
        return pd.DataFrame({"x": X, "y": Y})[start : start + 20]

    lazy = dd.from_map(read, [0, 20, 40], meta={"x": float, "y": float})
    assert_same(nfd.fit(lazy.x, lazy.y, 2), nf.fit(X, Y, 2))
    assert sorted(reads) == [0, 20, 40]


@pytest.mark.parametrize("layout", [tiled, unknown, framed])
def test_errors_name_the_row_in_the_whole(layout):
    bad = np.where(np.arange(60) == 47, np.nan, Y)
    with pytest.raises(ValueError, match=r"y has a missing value \(NaN\) in row 47;"):
        nfd.fit(layout(X), layout(bad), "auto")
    with pytest.raises(ValueError, match="by has a missing label in row 47;"):
        nfd.fit_many(layout(X), layout(Y), 1, by=layout(bad * 0))


def test_bad_problems_are_refused():
    with pytest.raises(ValueError, match=r"y has 59 rows.* 60"):
        nfd.fit(tiled(X), tiled(Y[1:]), 1)
    with pytest.raises(ValueError, match="no rows"):
        nfd.fit(da.zeros(0), da.zeros(0), 1)
    with pytest.raises(ValueError, match="y has inf in row 0"):  # though the row lacks its x
        nfd.fit(uneven(np.r_[np.nan, X]), np.r_[np.inf, Y], 1, nan_policy="omit")
    with pytest.raises(ValueError, match="degree 1 at most"):
        nfd.fit(tiled((X > 5) * 1.0), Y, 2)
    with pytest.raises(ValueError, match="fit_many takes several"):
        nfd.fit(X, tiled(np.column_stack([Y, Y])), 1)
    with pytest.raises(ValueError, match="give by="):
        nfd.fit_many(tiled(X), Y, 1)


@pytest.mark.parametrize("name", [name for name in nfd.__all__ if name.islower()])
def test_arguments_are_those_in_memory(name):
    def arguments(module):
        parameters = signature(getattr(module, name)).parameters.values()
        return [(each.name, each.kind, each.default) for each in parameters]

    assert arguments(nfd) == arguments(nf)


def test_a_partition_without_labels_still_sets_the_origin_of_dates():
    labels, options = np.where(np.arange(60) < 56, 1.0, np.nan), {"nan_policy": "omit"}
    found = nfd.fit_many(tiled(DATES), Y, 1, by=labels, **options)
    assert_same(found, nf.fit_many(DATES, Y, 1, by=labels, **options))
    with pytest.raises(ValueError, match="no rows"):
        nfd.fit_many(tiled(DATES), Y, 1, by=labels * np.nan, **options)


@pytest.mark.parametrize("degree", [1, "auto"])
def test_arrays_from_a_merged_frame_are_refused(degree):
    left = dd.from_pandas(pd.DataFrame({"key": range(60), "x": X}), 5)
    right = dd.from_pandas(pd.DataFrame({"key": range(60), "y": 1 + 2 * X})[::-1], 4, sort=False)
    merged = left.merge(right, on="key", shuffle_method="disk", broadcast=False)
    for x in (merged.x.values, merged.x, merged[["x"]].to_dask_array(lengths=True), X):
        with pytest.raises(nf.InputError, match="separate shuffles"):
            nfd.fit(x, merged.y.values, degree)
    table, kept = merged[["x", "y"]].values, merged.persist()
    for x, y in [(merged.x, merged.y), (table[:, 0], table[:, 1]), (kept.x.values, kept.y.values)]:
        assert_allclose(nfd.fit(x, y, degree).coef, [1, 2])


@pytest.mark.parametrize("options", [{}, {"errors": "autocorrelated"}])
@pytest.mark.parametrize(("shape", "axis"), [((3, 60, 4), 1), ((60, 2, 3), 0), ((5, 60), -1)])
@pytest.mark.parametrize(
    "lay_out", [np.asarray, lambda y: da.from_array(y, 2 if y.ndim > 2 else 25)]
)
def test_series_along_an_axis(lay_out, shape, axis, options):
    y = np.random.default_rng(0).normal(size=shape)
    found = nfd.fit_many(X, lay_out(y), 2, axis=axis, **options)
    expected = nf.fit_many(X, y, 2, axis=axis, **options)
    assert_same(found, expected)
    assert_allclose(found.residuals(X, y), expected.residuals(X, y), 1e-9)


def test_a_chunked_cube_names_its_cells():
    values = np.ones((2, 60, 3))
    values[1, :, 2] = np.nan
    cube = xr.DataArray(values, dims=("lat", "time", "lon")).chunk(lat=1)
    with pytest.warns(UserWarning, match=r"group \(1, 2\) has no fit"):
        assert nfd.fit_many(X, cube, 1, axis=1, nan_policy="omit").coef.shape == (2, 3, 2)
    with pytest.raises(nf.InputError, match=r"column \(1, 2\)"):
        nfd.fit_many(X, cube, 1, axis=1)
    with pytest.raises(nf.InputError, match="axis is 3"):
        nfd.fit_many(X, cube, 1, axis=3)


@pytest.mark.parametrize(
    "slope_of",
    [
        lambda x, y: nfd.fit(x, y, 1).coef[1],
        lambda x, y: nfd.fit_many(x, y.expand_dims(site=2, axis=1), 1).coef[:, 1],
        lambda x, y: nfd.fit_many(x, y, 1, by=np.arange(12) % 2).coef[:, 1],
        lambda x, y: nfd.loess_many(x, y.expand_dims(site=2, axis=1)).derivative().compute(),
        lambda x, y: nfd.loess_many(x, y, 1, by=np.arange(12) % 2).derivative().compute(),
    ],
)
def test_data_arrays_in_different_orders_are_not_paired_by_position(slope_of):
    x = xr.DataArray(np.arange(12.0), {"time": np.arange(12)}, "time").chunk(4)
    y = (2 * x)[::-1]
    with pytest.raises(nf.InputError, match="other coordinates on 'time'"):
        slope_of(x, y)
    np.testing.assert_allclose(slope_of(*xr.align(x, y)), 2)
