"""Whatever is asked of many groups at once is what each group's own fit says."""

import pickle
import re
import shutil
import subprocess

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal

import nearfit as nf
from tests.polynomial.formulas.test_export import run_c

pytestmark = pytest.mark.filterwarnings("ignore::nearfit.core.errors.NoFitWarning")

RNG = np.random.default_rng(0)
X, W = RNG.uniform(1, 9, (2, 90))
CODES = RNG.integers(0, 4, 90)
Y = RNG.normal(CODES * X + X**2 * (CODES == 2))
BY = np.array(list("dbca"))[CODES]
CUBE = RNG.normal(size=(3, 12, 2, 4))


@pytest.mark.parametrize(
    ("options", "new"),
    [
        ({}, {}),
        ({"weights": W}, {"weights": 3}),
        ({"sigma": 0.5}, {}),
        ({"weights": CODES + 1}, {}),
        ({"robust": True}, {}),
        ({"degree": "auto"}, {}),
        ({"x": np.append(X[1:], 1e9), "terms": [0, 2]}, {}),
        ({"ridge": 2, "through": [(0, 1)]}, {}),
        ({"errors": "unequal"}, {}),
        ({"errors": "autocorrelated", "degree": "auto"}, {}),
        ({"x": np.column_stack([X, W])}, {}),
        ({"x": np.datetime64("2020-01-01") + (X * 9).astype(int)}, {}),
    ],
)
def test_each_row_is_on_its_own_curve(options, new):
    options = {"x": X, "degree": 2} | options
    fits, x = nf.fit_many(y=Y, by=BY, **options), options["x"]
    for place, (label, f) in enumerate(fits.items()):
        own, terms = label == BY, len(f.coef)
        assert_allclose(fits(x, by=BY)[own], f(x[own]), 1e-15)
        assert_allclose(fits.residuals(x, Y, by=BY)[own], f.residuals(x[own], Y[own]), 1e-15)
        for kind in "confidence", "prediction":
            expected = np.array(f.interval(x, 0.9, kind, **new))
            ends = np.array(fits.interval(x, 0.9, kind, by=BY, **new))
            assert_allclose(ends[:, own], expected[:, own], 1e-13)
            assert_allclose(np.array(fits.interval(x, 0.9, kind, **new))[:, place], expected, 1e-13)
        assert_allclose(fits.pvalues[place, :terms], f.pvalues, 1e-12)
        assert_allclose(fits.coef_interval().upper[place, :terms], f.coef_interval().upper, 1e-13)
        assert fits.df[place] == f.df


@pytest.mark.parametrize(
    ("fitted", "asked"),
    [
        (BY, pl.Series(BY, dtype=pl.Categorical)),
        (CODES, CODES.astype(float)),
        (CODES.astype("M8[D]"), pd.Series(CODES.astype("M8[D]").astype("M8[ns]"))),
        (pd.Series(CODES.astype("M8[s]")).dt.tz_localize("Asia/Tokyo"),) * 2,
        (pd.DataFrame({"a": CODES // 2, "b": BY}), pl.DataFrame({"b": BY, "a": CODES // 2})),
        (np.column_stack([CODES // 2, CODES]), list(zip(CODES // 2, CODES, strict=True))),
    ],
)
def test_labels_are_matched_by_value(fitted, asked):
    expected = nf.fit_many(X, Y, 1, by=CODES)(X, by=CODES)
    fits = nf.fit_many(X, Y, 1, by=fitted)
    assert_array_equal(fits(X, by=asked), expected)
    assert_array_equal(fits(X[:2], by=asked[:2]), expected[:2])


def test_rows_without_a_curve():
    fits = nf.fit_many([0, 1, 0], [1, 3, 5], 1, by=["a", "a", "b"])
    by = ["b", None, "a", "a", "a"]
    assert_array_equal(fits([1, 1, 2, np.nan, 3], by=by), [np.nan, np.nan, 5, np.nan, 7])
    assert_array_equal(fits.residuals([1] * 5, [0, 0, 4, np.nan, 3], by=by)[2:], [1, np.nan, 0])
    assert np.isnan(fits.interval([1] * 5, kind="prediction", by=by)).all()
    assert_array_equal(nf.fit_many([0, 1], [1, 3], 1, by=[7, 7])([1, 1], by=[7, None]), [3, np.nan])
    assert fits([], by=[]).shape == (0,)
    for call, why in [
        (lambda: fits([1, 2], by=["a", "z"]), "'z' in row 1, which is not among"),
        (lambda: fits([1, 2], by=["a"]), "as many"),
        (lambda: fits([1e308, 1], by=["a", None]), "in row 0 is beyond"),
        (lambda: fits.residuals([1], [1]), "give by="),
        (lambda: fits(pd.Series([1, 2]), by=pd.Series(["a", "a"], [1, 0])), "another pandas index"),
    ]:
        with pytest.raises(nf.InputError, match=why):
            call()


@pytest.mark.parametrize("axis", [0, 1, 2, -1])
def test_series_along_any_axis(axis, tmp_path):
    series = np.moveaxis(CUBE, 1, -1).copy()
    series[0, 1, 2, 3] = series[2, 0, 1] = np.nan
    cube = np.moveaxis(series, -1, axis)
    nf.fit_many(X[:12], cube, 1, axis=axis, nan_policy="omit").save(tmp_path / "cube")
    fits = pickle.loads(pickle.dumps(nf.load(tmp_path / "cube")))
    assert fits.coef.shape == fits.pvalues.shape == fits([1, 2]).shape == (3, 2, 4, 2)
    assert list(fits) == list(np.ndindex(fits.n.shape))
    assert list(fits.failed) == [(2, 0, 1)]
    residuals = np.moveaxis(fits.residuals(X[:12], cube), axis, -1)
    for index, own in fits.items():
        f = nf.fit(X[:12], series[index], 1, nan_policy="omit")
        assert_array_equal([own.coef, fits.coef[index]], [f.coef] * 2)
        assert_allclose(residuals[index], f.residuals(X[:12], series[index]), 1e-15)
    assert fits([3], by=[(1, 1, 2)]) == fits(3)[1, 1, 2]
    assert_array_equal(fits.table()["n"], fits.n.ravel())
    assert f"axis_{axis % 4}" not in fits.columns()
    assert (3, 0, 0) not in fits and "a" not in fits and "(0, 0, 1)" in str(fits)
    with pytest.raises(nf.InputError, match=r"in row 0, column \(2, 0, 1\)"):
        nf.fit_many(X[:12], cube, 1, axis=axis)


def test_series_in_a_table():
    frame = pd.DataFrame({"a": Y, "b": W})
    fits = nf.fit_many(X, frame, 1)
    expected = frame - fits(X).T
    assert_allclose(fits.residuals(X, frame[["b", "a"]]), expected[["b", "a"]], atol=1e-13)
    across = nf.fit_many(X, frame.T, 1, axis=1)
    assert_allclose(across.residuals(X, frame.T), expected.T, atol=1e-13)
    assert_array_equal(fits.stderr_at(X)[1], fits["b"].stderr_at(X))
    with pytest.raises(nf.InputError, match=r"needs \(2, 90\)"):
        across.residuals(X, frame)
    with pytest.raises(nf.InputError, match="axis is 2"):
        nf.fit_many(X, frame, 1, axis=2)


def test_a_trend_map_is_xarrays():
    time = pd.date_range("2000-01-01", periods=12, freq="MS")
    cube = xr.DataArray(CUBE[..., 0], dims=("lat", "time", "lon"), coords={"time": time})
    cube = cube.where(cube < 1.2)
    fits = nf.fit_many(cube.time, cube, 1, axis=cube.get_axis_num("time"), nan_policy="omit")
    per_nanosecond = cube.polyfit("time", 1).polyfit_coefficients.sel(degree=1)
    assert_allclose(fits.coef[..., 1], per_nanosecond * 86400e9, 1e-9)


EXPORTS = {
    "plain": (X, {"degree": 2}),
    "constant": (X, {"degree": 0}),
    "epoch seconds": (1.7e9 + X + 100 * CODES, {"degree": 4}),
    "own degrees": (2000 + X, {"degree": "auto"}),
    "some terms": (30 + X, {"terms": [0, 2, 3, 4]}),
    "restrained": (2000 + X, {"degree": 3, "ridge": 1e-9, "through": [(2000, 0)]}),
    "surface": (np.column_stack([2000 + X, W]), {"degree": 2}),
}


@pytest.mark.parametrize("case", EXPORTS)
def test_exported_code(case, tmp_path):
    x, options = EXPORTS[case]
    labels = np.array(["nan", 'a"\n*/', "é'", "], ["])[CODES]
    fits, code, rows = nf.fit_many(x, Y, by=labels, **options), {}, x.reshape(90, -1).tolist()
    exec(fits.export("python", name="g"), code)
    values = [code["g"](*row, label) for row, label in zip(rows, labels, strict=True)]
    assert_allclose(values, fits(x, by=labels), 0, 1e-11 * abs(Y).max())
    if shutil.which("cc") and case in ("constant", "surface"):
        calls = zip(rows, fits.groups.searchsorted(labels), strict=True)
        main = "".join(f'printf("%.17g ", f({str(row)[1:-1]}, {i}));' for row, i in calls)
        (tmp_path / "f.c").write_text(
            f"#include <stdio.h>\n{fits.export('c')}int main() {{{main}}}"
        )
        subprocess.run(["cc", "-Wall", "-Werror", "f.c", "-o", "f"], cwd=tmp_path, check=True)
        printed = subprocess.check_output(tmp_path / "f").split()
        assert_allclose(list(map(float, printed)), values, 1e-13)


def test_exports_of_odd_groups():
    days = np.array(["2024-01-01", "2024-01-01", "2024-01-02"], "M8[D]")
    fits, code = nf.fit_many([0, 1, 0], [1, 3, 5], 1, by=days), {}
    exec(fits.export(), code)
    assert_array_equal([code["f"](2, day) for day in ("2024-01-01", "2024-01-02")], [5, np.nan])
    assert fits.export("excel", cells="B7") == "group '2024-01-01'\t=1+B7*2\n"
    with pytest.raises(nf.InputError, match="export each group's own"):
        nf.fit_many(np.linspace(0, 1, 90), Y[:, None], 30).export()


@pytest.mark.parametrize("case", sorted(set(EXPORTS) - {"epoch seconds"}))
def test_c_in_float32_keeps_within_its_stated_error(case, tmp_path):
    x, options = EXPORTS[case]
    y = np.where(CODES == 3, np.nan, Y)  # one group has no fit
    fits = nf.fit_many(x, y, by=CODES, nan_policy="omit", **options)
    code = fits.export("c", dtype="float32")
    assert "double" not in code and not re.search(
        r"\d\.\d+(?![\df]|e[-+]\d+f)", code.split("/* group")[0]
    )
    stated = float(re.search(r"up to (\S+)", code)[1])
    calls = [
        [*row, group] for row, group in zip(x.reshape(90, -1).tolist(), CODES.tolist(), strict=True)
    ]
    found, exact = run_c(code, calls, tmp_path), fits(x, by=CODES)
    assert_allclose(found, exact, 0, stated)
    assert stated < 20 * np.nanmax(abs(found - exact))


def test_an_origin_with_a_zone_loses_no_nanoseconds():
    times = pd.to_datetime(1_700_000_000_000_000_123 + 100 * np.arange(90), utc=True)
    fit = nf.fit(times, np.arange(90) + 1.23, 1)
    assert fit.origin == times[0].floor("us") and abs(fit.coef[0]) < 1e-13
    assert_allclose(
        nf.loess_many(times, Y, by=BY)(0.0)[0], nf.loess(times[BY == "a"], Y[BY == "a"])(0.0)
    )


def test_series_along_another_axis_are_refused_with_the_way_out():
    with pytest.raises(nf.InputError, match="along another axis of y"):
        nf.fit_many(X, np.ones((3, 90, 2)), 1)


def test_a_table_takes_no_other_options_of_interval():
    with pytest.raises(TypeError, match="'by'"):
        nf.fit_many(X, Y, 1, by=BY).table(X, by=BY)


def test_float32_is_refused_where_it_loses_a_group():
    fits = nf.fit_many(X + 1.7e9 * (BY == "c"), Y, 1, by=BY)
    with pytest.raises(nf.InputError, match=r"misses the curve of group 'c'.*leave out dtype"):
        fits.export("c", dtype=np.float32)
    with pytest.raises(nf.InputError, match="only C can be float32"):
        fits.export("excel", dtype="float32")


def test_times_with_a_zone_have_an_origin_that_is_taken_back(tmp_path):
    times = pd.date_range("2020-01-01", periods=90, tz="Europe/Paris")
    fit, fits = nf.fit(times, Y, 1, through=[(times[0], 5)]), nf.fit_many(times, Y, 1, by=BY)
    fit.save(tmp_path / "fit")
    smooth = nf.loess(times, Y)
    assert (
        fit.origin == fits.origin == nf.load(tmp_path / "fit").origin == smooth.origin == times[0]
    )
    assert fit(fit.origin) == 5 and smooth(smooth.origin) == smooth(0)
    assert_array_equal(fits(fits.origin), fits.coef[:, 0])
    assert nf.fit(pd.DataFrame({"t": times, "w": W}), Y, 1).origin == (times[0], None)
    for text in fit, fit.export("c"), fits, fits.export("python"):
        assert "days since 2019-12-31T23:00Z" in str(text)
    assert "through (2019-12-31T23:00Z, 5)" in fit.summary()
