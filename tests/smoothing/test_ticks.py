"""Times are counted exactly, and no rounding lets the past see a later one."""

import pickle
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import nearfit as nf

LINE = {"kernel": "uniform", "degree": 1}
YEAR = 365 * 86400 * 10**9


def late_burst(unit, start, count=300):
    """One early row, then a burst of ticks: as integers, as times, and their y."""
    random = np.random.default_rng(0)
    ticks = np.r_[0, start + np.cumsum(random.integers(0, 4, count))]
    return ticks, np.datetime64("2020-01-01", unit) + ticks, random.normal(size=count + 1)


@pytest.mark.parametrize("side", ["both", "past"])
@pytest.mark.parametrize(
    ("unit", "start"), [("s", 10**9), ("ms", 10**12), ("us", 6 * 10**15), ("ns", 8 * 10**15)]
)
def test_times_are_as_exact_as_their_ticks(unit, start, side, tmp_path):
    ticks, times, y = late_burst(unit, start)
    tick, options = np.timedelta64(1, unit), LINE | {"side": side}
    per_day = np.timedelta64(1, "D") / tick
    for plain, timed in [({"window": 8},) * 2, ({"radius": 7}, {"radius": 7 * tick})]:
        expected = nf.loess(ticks, y, **plain, **options)
        smooth = nf.loess(times, y, **timed, **options)
        smooth.save(tmp_path / "smooth")
        for each in smooth, nf.load(tmp_path / "smooth"), pickle.loads(pickle.dumps(smooth)):
            assert_allclose(each.fitted, expected.fitted, 0, 1e-12)
            assert_allclose(each(times + tick), expected(ticks + 1), 0, 1e-12)
            assert_allclose(each.slope() / per_day, expected.slope(), 0, 1e-12)
            assert_array_equal(each.table()["x"].to_numpy(), times)
        assert_array_equal(smooth.x, ticks / per_day)
        # The second group starts earlier, which must cost the first no digits.
        both, labels = np.r_[times, times - 2 * start * tick], np.arange(2).repeat(len(y))
        groups = nf.loess_many(both, np.r_[y, y], by=labels, **timed, **options)
        series = nf.loess_many(times, np.tile(y, (40, 1)), axis=1, **timed, **options)
        for found in groups.slope().reshape(2, -1), groups.slope(times)[:1], series.slope(times):
            assert_allclose(found[-1] / per_day, expected.slope(), 0, 1e-9)


@pytest.mark.parametrize("unit", ["ns", "us"])
def test_series_that_share_their_times_have_slopes_per_day(unit):
    days = np.cumsum(np.random.default_rng(0).integers(1, 9, 200))
    times = np.datetime64("2020-01-01", unit) + days.astype("m8[D]")
    smooths = nf.loess_many(times, np.outer(days, np.arange(100)), window=5, **LINE)
    assert_allclose(smooths.slope(), np.tile(np.arange(100), (200, 1)), 0, 1e-9)
    assert_allclose(smooths(smooths[0].x), smooths.fitted.T, 0, 1e-9)


@pytest.mark.parametrize("origin", [np.datetime64(0, "ns"), np.timedelta64(-2 * YEAR, "ns")])
def test_nanoseconds_that_float64_would_merge_stay_in_order(origin):
    ticks, _, y = late_burst("ns", YEAR)
    order = np.random.default_rng(0).permutation(len(y))
    times, y, options = (origin + ticks)[order], y[order], LINE | {"side": "past", "window": 5}
    smooth, points = nf.loess(times, y, **options), origin + np.arange(YEAR - 9, YEAR + 600)
    assert_array_equal(smooth(times), smooth.fitted)
    for now in np.sort(times)[5::23]:
        is_past, asked = times <= now, points[points <= now]
        live = nf.loess(times[is_past], y[is_past], **options)
        assert_array_equal(live.fitted, smooth.fitted[is_past])
        assert_array_equal(live(asked), smooth(asked))
    groups = nf.loess_many(np.tile(times, 2), np.tile(y, 2), by=[0] * 301 + [1] * 301, **options)
    assert_array_equal(groups.fitted, np.tile(smooth.fitted, 2))
    assert_array_equal(groups(points), [smooth(points)] * 2)


@pytest.mark.parametrize("unit", ["D", "s", "us", "ns"])
def test_the_last_instant_of_a_day_does_not_see_the_next(unit):
    days = (np.datetime64("2020-01-01") + np.arange(2000)).astype(f"M8[{unit}]")
    y, ends = np.arange(2000.0) % 7, days[1:] - np.timedelta64(1, "ns")
    options = LINE | {"side": "past", "window": 1}
    assert_array_equal(nf.loess(days, y, **options)(ends), y[:-1])
    groups = nf.loess_many(np.r_[days, days], np.r_[y, y], by=np.arange(4000) // 2000, **options)
    assert_array_equal(groups(ends), [y[:-1]] * 2)


def test_a_radius_in_nanoseconds_keeps_its_ties_after_years():
    ticks, _, y = late_burst("us", 10**15)
    times = np.datetime64(0, "ns") + 1000 * ticks
    options = {"kernel": "uniform", "degree": 0, "side": "past"}
    found = nf.loess(times, y, radius=np.timedelta64(5, "us"), **options).fitted
    assert_allclose(found, nf.loess(ticks, y, radius=5, **options).fitted, 0, 1e-12)


@pytest.mark.parametrize("make", [np.array, list])
def test_integers_that_would_merge_are_refused_for_the_past(make):
    ticks, y = 17 * 10**17 + np.array([0, 1, 2, 10**13, 10**13 + 5]), np.arange(5.0)
    options = LINE | {"side": "past", "window": 1}
    for call in nf.loess, partial(nf.loess_many, by=[0] * 5):
        with pytest.raises(nf.InputError, match="the first would see the second"):
            call(make(ticks.tolist()), y, **options)
        for x in ticks - ticks[0], ticks.astype("M8[ns]"), ticks + 1000 * np.arange(5):
            assert_array_equal(call(x, y, **options).fitted, y)


@pytest.mark.parametrize(
    ("radius", "words"),
    [
        (np.timedelta64(50, "ms"), "50 ms"),
        (np.timedelta64(60, "s"), "1 min"),
        (np.timedelta64(90, "m"), "1.5 h"),
        (np.timedelta64(24, "h"), "1 day"),
        (7, "7 days"),
    ],
)
def test_a_radius_of_time_prints_in_its_own_unit(radius, words, tmp_path):
    times, y = np.arange(9).astype("M8[ms]"), np.arange(18).reshape(9, 2)
    for model in nf.loess(times, y[:, 0], radius=radius), nf.loess_many(times, y, radius=radius):
        model.save(tmp_path / "saved")
        assert f"radius={words}," in repr(model) == repr(nf.load(tmp_path / "saved"))
