"""`table` of fits and smooths, and of many of them."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import nearfit as nf

RNG = np.random.default_rng(0)
X, Y = RNG.random((2, 40))
BY = np.array(["b", "a"] * 20)
RESULTS = ["fitted", "lower", "upper"]


@pytest.mark.parametrize("library", ["polars", "pandas", "pyarrow"])
def test_one_curve(library):
    at, band = [0.5, 0.1], {"level": 0.8, "kind": "prediction", "weights": 2}
    for model in nf.fit(X, Y, 2), nf.loess(X, Y):
        table = model.table(at, library=library, **band)
        expected = [at, model(at), *model.interval(at, **band)]
        assert_array_equal([np.asarray(table[name]) for name in ["x", *RESULTS]], expected)
        assert type(model.table(library)).__module__.startswith(library)


def test_without_points_a_smooth_gives_its_rows_and_a_fit_its_range():
    smooth = nf.loess(X, Y)
    assert_array_equal(smooth.table().to_numpy().T, [X, smooth.fitted, *smooth.interval()])
    assert nf.fit(X, Y, 1).table()["x"][[0, -1]].to_list() == [X.min(), X.max()]
    assert nf.fit([0, 1], [0, 1], 1).table(0.5)["lower"].is_nan().all()
    with pytest.raises(nf.InputError, match="give the points"):
        nf.fit(np.column_stack([X, Y]), Y, 1).table()


@pytest.mark.parametrize(
    "x",
    [
        pl.date_range(pl.date(2020, 1, 1), pl.date(2020, 2, 9), eager=True),
        pl.Series(pd.date_range("2020-01-01", periods=40, freq="7min", tz="UTC", unit="us")),
        pl.Series(np.arange(40).astype("m8[h]").astype("m8[us]")),
    ],
)
def test_times_stay_times(x):
    x = x.alias("when")
    tables = nf.loess(x, Y).table(), nf.fit(x, Y, 1).table(x), nf.loess_many(x, Y, by=BY).table()
    for table in tables:
        assert table["when"].to_list() == x.to_list()


def test_groups_line_up_with_their_rows_or_follow_each_other():
    by = pl.Series("site", [None, *BY[1:].tolist()])
    smooths = nf.loess_many(X, Y, by=by, nan_policy="omit")
    table = smooths.table()
    assert table.columns == ["site", "x", *RESULTS] and table["site"].equals(by)
    assert_array_equal(table[:, 1:].to_numpy().T, [X, smooths.fitted, *smooths.interval()])
    for models in smooths, nf.fit_many(X, Y, 1, by=by, nan_policy="omit"):
        table = models.table([0.2, 0.4, 0.6])
        assert table["site"].to_list() == [*"aaabbb"]
        assert_allclose(table[3:, 1:], models["b"].table([0.2, 0.4, 0.6]), rtol=1e-9)


def test_the_series_of_a_cube():
    cube = RNG.random((2, 40, 3))
    smooths = nf.loess_many(X, cube, axis=1)
    own = smooths.table().filter(axis_0=1, axis_2=2)[:, 2:]
    assert_allclose(own, nf.loess(X, cube[1, :, 2]).table(), rtol=1e-9)


def test_a_smooth_s_summary():
    y = np.append([np.nan, 50], X[2:] + Y[2:] / 10)
    smooth = nf.loess(X, y, window=25, robust=True, nan_policy="omit")
    for part in "on 39 rows", "window=25", f"{smooth.residual_sd:.6g}", "1 row left", "1 row got":
        assert part in smooth.summary()


@pytest.mark.parametrize("library", ["polars", "pandas", "pyarrow"])
@pytest.mark.parametrize("dtype", ["m8[D]", "m8[W]", "m8[10ns]", "M8[2D]", ">M8[us]"])
def test_times_of_any_unit_fill_a_table(dtype, library):
    times, y = np.arange(8).astype(dtype), Y[:8]
    f = nf.fit(times, y, 1)
    for column in (
        f.table(times, library=library)["x"],
        f.diagnose(times, y).table(library)["x"],
        nf.fit_many(X[:8], y, 0, by=times).table(library=library)["group"],
    ):
        assert_array_equal(column.to_numpy(), times)


def test_days_in_place_of_dates_are_shown_as_dates():
    fit = nf.fit(np.arange(40).astype("M8[D]"), Y, 1)
    assert_array_equal(fit.table([0, 2])["x"].to_numpy(), np.array([0, 2], "M8[D]"), strict=True)
    assert_array_equal(fit.table([1.5])["x"].to_numpy(), np.array([36], "M8[h]"))


def test_a_predictor_named_like_a_result_keeps_its_column():
    table = nf.fit(pl.Series("fitted", X), Y, 1).table(0.5)
    assert table.columns == ["fitted", "fitted_", "lower", "upper"]
    assert table["fitted"].to_list() == [0.5]
