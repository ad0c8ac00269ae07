"""`loess_many` gives what `loess` gives for each group, in the places of the rows."""

import pickle
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import nearfit as nf

RANDOM = np.random.default_rng(0)
X, NOISE, WEIGHTS = RANDOM.uniform(1, 9, (3, 120))
BY = RANDOM.choice(["b", "a", "c"], 120)
Y = np.sin(X) + NOISE / 10
SERIES = np.sin(X[:40, None]) + RANDOM.normal(0, 0.3, (40, 24))
NEW = np.array([2.5, np.nan, 0.5, 7])


def assert_close(found, expected):
    assert_allclose(found, expected, rtol=1e-7, atol=1e-9)


def assert_like_loess(smooths, key, rows, smooth):
    """`rows` picks the rows of the group `key` out of an array of y's shape."""
    for name in "fitted", "residuals", "stderr", "robustness_weights":
        found = getattr(smooths, name)[rows]
        assert_close(found[smooth.kept], getattr(smooth, name))
        assert np.isnan(found[~smooth.kept]).all()
    assert_close(smooths.slope()[rows][smooth.kept], smooth.slope())
    assert_array_equal(smooths[key].fitted, smooth.fitted)
    assert_array_equal(smooths[key].kept, smooth.kept)
    place = list(smooths).index(key)
    for name in "n", "residual_sd", "df":
        assert_close(getattr(smooths, name)[place], getattr(smooth, name))
    for name in "__call__", "slope", "stderr_at":
        assert_close(getattr(smooths, name)(NEW)[place], getattr(smooth, name)(NEW))
    assert_close(
        smooths.derivative(NEW, smooth.degree)[place], smooth.derivative(NEW, smooth.degree)
    )
    assert_close(smooths.interval(NEW, 0.9).upper[place], smooth.interval(NEW, 0.9).upper)
    upper = smooths.interval(kind="prediction").upper[rows][smooth.kept]
    assert_close(upper, smooth.interval(kind="prediction").upper)


OPTIONS = [{}, {"span": 2, "degree": 1}, {"window": 12}, {"robust": True}, {"span": "auto"}]


@pytest.mark.parametrize("options", OPTIONS, ids=str)
@pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["plain", "weighted"])
@pytest.mark.parametrize("has_gaps", [False, True])
def test_groups(options, weights, has_gaps):
    x, y, by = X.copy(), Y.copy(), BY.astype(object)
    if has_gaps:
        x[3], y[10:15], by[20] = np.nan, np.nan, None
    options = {"nan_policy": "omit", **options}
    smooths = nf.loess_many(x, y, by=by, weights=weights, **options)
    assert list(smooths) == ["a", "b", "c"] and np.isnan(smooths.fitted[20]) == has_gaps
    for key in smooths:
        own = by == key
        smooth = nf.loess(
            x[own], y[own], weights=weights if weights is None else weights[own], **options
        )
        assert_like_loess(smooths, key, own, smooth)


@pytest.mark.parametrize("options", OPTIONS[:4], ids=str)
@pytest.mark.parametrize("weights", [None, WEIGHTS[:40]], ids=["plain", "weighted"])
@pytest.mark.parametrize("has_gaps", [False, True])
def test_series(options, weights, has_gaps):
    x, y = X[:40].copy(), SERIES.copy()
    if has_gaps:
        x[3], y[10:15, 1], y[3, 2] = np.nan, np.nan, np.nan
    options = {"nan_policy": "omit", "weights": weights, **options}
    smooths = nf.loess_many(x, y, **options)
    for key in 1, 2, 23:
        assert_like_loess(smooths, key, np.s_[:, key], nf.loess(x, y[:, key], **options))


@pytest.mark.parametrize("axis", [0, 1, 2, -1])
def test_series_lie_along_any_axis(axis):
    cube = np.moveaxis(SERIES.reshape(40, 4, 6), 0, axis).copy()
    smooths, flat = nf.loess_many(X[:40], cube, axis=axis), nf.loess_many(X[:40], SERIES)
    assert_array_equal(np.moveaxis(smooths.fitted, axis, 0), flat.fitted.reshape(40, 4, 6))
    assert_array_equal(smooths(NEW), flat(NEW).reshape(4, 6, 4))
    assert smooths.n.shape == smooths(2.0).shape == (4, 6)
    assert_array_equal(smooths[2, 5].y, SERIES[:, 17])


def test_each_point_on_its_own_groups_smooth():
    smooths, labels = nf.loess_many(X, Y, by=BY), ["c", "a", None, "c"]
    expected = [smooths["c"](2), smooths["a"](3), np.nan, smooths["c"](5)]
    assert_close(smooths([2, 3, 4, 5], by=labels), expected)
    assert_close(smooths.stderr_at(X, by=BY), smooths.stderr)
    assert_close(smooths.interval(X, by=BY), smooths.interval())
    with pytest.raises(nf.InputError, match="'d' in row 1"):
        smooths([2, 3], by=["a", "d"])
    with pytest.raises(nf.InputError, match="inf in row 1"):
        smooths([2, np.inf], by=["c", "a"])
    with pytest.raises(nf.InputError, match="give their x"):
        smooths.slope(by=BY)


def test_no_points_and_only_missing_ones():
    for smooths in nf.loess_many(X, Y, by=BY), nf.loess_many(X[:40], SERIES):
        assert smooths([]).shape == smooths.interval([]).lower.shape == (len(smooths), 0)
        assert np.isnan(smooths([np.nan] * 9)).all() and smooths([], by=[]).shape == (0,)


@pytest.mark.parametrize("unit", ["M8[M]", "M8[D]", "M8[h]", "m8[h]", "M8[ns]"])
def test_times_of_any_unit(unit):
    x = (X * 20).astype(int).astype(unit)
    radius = (x.max() - x.min()) // 4 if unit != "M8[M]" else np.timedelta64(900, "D")
    options, own = {"radius": radius, "kernel": "uniform"}, BY == "c"
    smooths, smooth = nf.loess_many(x, Y, by=BY, **options), nf.loess(x[own], Y[own], **options)
    assert_close(smooths.fitted[own], smooth.fitted)
    assert_close(smooths.slope()[own] / smooth.slope(), 1)
    for kind in "8[ns]", "8[s]":
        assert_close(smooths(new := x[:9].astype(unit[0] + kind))[2], smooth(new))


def test_long_series_on_even_x():
    y = RANDOM.normal(size=(3, 5000))
    y[1, 7] = np.nan
    smooths = nf.loess_many(range(5000), y, axis=1, window=21, nan_policy="omit")
    for key, smooth in smooths.items():
        assert_close(smooths.fitted[key, smooth.kept], smooth(smooth.x))


def test_several_predictors():
    x = np.column_stack([X, WEIGHTS])
    smooths, own = nf.loess_many(x, Y, by=BY), BY == "b"
    smooth = nf.loess(x[own], Y[own])
    assert_array_equal(smooths.fitted[own], smooth.fitted)
    assert_array_equal(smooths.slope()[own], smooth.slope())
    assert_array_equal(smooths.slope([4, 5])[1], smooth.slope([4, 5]))


def test_frames_keep_their_names_dates_and_zones():
    # One group lasts a tenth of a second, years after the others.
    ticks = np.where(BY == "c", 2e17 + X * 1e7, X * 1e14).astype(np.int64)
    times = pd.to_datetime(ticks).tz_localize("UTC").tz_convert("Asia/Tokyo")
    frame = pd.DataFrame({"t": times, "level": Y, "other": -Y, "site": BY})
    for table in frame, pl.from_pandas(frame):
        smooths = nf.loess_many(table["t"], table["level"], by=table["site"])
        own = frame[frame.site == "c"]
        assert_close(smooths.fitted[BY == "c"], nf.loess(own.t, own.level).fitted)
        assert_close(smooths(table["t"], by=table["site"]), smooths.fitted)
        assert repr(smooths["a"]).startswith("Smooth(level ~ t")
        assert nf.loess_many(table["t"], table[["level", "other"]])["other"].y_name == "other"
    with pytest.raises(nf.InputError, match="time zone"):
        smooths(np.datetime64("1970-01-05"))


def test_a_group_without_a_smooth_is_named_and_the_others_are_smoothed():
    x, y = np.r_[X, 1, 2, 2, 3, 4, 5], np.r_[Y, 1, 1, 2, np.nan, 1, 2]
    by, weights = [*BY, "lone", "tied", "tied", "void", "zero", "zero"], np.r_[np.ones(124), 0, 0]
    with pytest.warns(UserWarning, match=r"group 'lone' has no smooth \(nor have 3 more") as told:
        smooths = nf.loess_many(x, y, by=by, weights=weights, nan_policy="omit")
    assert told[0].filename == __file__
    assert list(smooths.failed) == ["lone", "tied", "void", "zero"]
    assert [key for key, _ in smooths.items()] == ["a", "b", "c"]
    for values in smooths.fitted, smooths.stderr, smooths.interval().lower:
        assert_array_equal(np.isnan(values), np.arange(126) >= 120)
    assert np.isnan(smooths(2.0)[3:]).all() and smooths.n[3:].tolist() == [1, 2, 0, 2]
    with pytest.raises(nf.InputError, match=r"'tied' has no smooth: .* constant"):
        smooths["tied"]
    with pytest.raises(KeyError):
        smooths["z"]


def with_value(values, place, value):
    values = values.copy()
    values[place] = value
    return values


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"y": Y[:40]}, "give by="),
        ({"by": BY[:40]}, "one value for each row"),
        ({"y": Y[:40], "by": BY}, "120 labels"),
        ({"axis": 1}, "40 rows but y has 24"),
        ({"axis": 2}, "axis is 2"),
        ({"x": [], "y": [], "by": []}, "no rows"),
        ({"y": SERIES[:, :0]}, "no series"),
        ({"y": with_value(SERIES, (7, 20), np.nan)}, "in row 7, column 20; fill it"),
        ({"y": with_value(SERIES, (7, 20), np.inf), "nan_policy": "omit"}, "inf in row 7"),
        ({"y": with_value(SERIES, (7, 20), np.nan).reshape(40, 4, 6)}, r"\(3, 2\)"),
        ({"x": with_value(X[:40], 5, np.nan)}, "x has a missing value .* row 5"),
        ({"weights": -X[:40]}, "weights has -"),
        ({"radius": np.timedelta64(1, "D")}, "x holds plain numbers"),
        ({"span": 15}, "window=15"),
        ({"x": 2**62 + np.arange(40)}, "float64 cannot tell"),
        ({"y": 2**62 + np.arange(80).reshape(40, 2)}, "float64 cannot tell"),
    ],
)
def test_refusals(arguments, message):
    with pytest.raises(nf.InputError, match=message):
        nf.loess_many(**{"x": X[:40], "y": SERIES} | arguments)


@pytest.mark.parametrize("by", [None, np.sort(BY)])
def test_the_rows_are_copied(by):
    x, y = X.copy(), Y.copy() if by is not None else np.array([Y, -Y]).T
    expected, smooths = nf.loess_many(x, y, by=by).stderr, nf.loess_many(x, y, by=by)
    x[:], y[:] = 0, 0
    assert_array_equal(smooths.stderr, expected)


def test_saving_and_pickling(tmp_path):
    days = np.datetime64("2024-01-01") + (10 * X).astype(int)
    by = pd.DataFrame({"site": [None, "lone", *BY[2:]], "is_high": NOISE > 5})
    with warnings.catch_warnings(action="ignore"):
        grouped = nf.loess_many(days, Y, "auto", by=by, weights=WEIGHTS, nan_policy="omit")
    for smooths in grouped, nf.loess_many(X[:40], SERIES.T.reshape(4, 6, 40), axis=2, window=9):
        smooths.save(tmp_path / "smooths")
        for copy in nf.load(tmp_path / "smooths"), pickle.loads(pickle.dumps(smooths)):
            assert repr(copy) == repr(smooths) and list(copy) == list(smooths)
            assert copy.failed == smooths.failed
            assert_array_equal(copy.stderr, smooths.stderr)
            assert_array_equal(copy.fitted, smooths.fitted)
