"""What `Fits` and `Smooths` share: labels, looking groups up, and summaries."""

import pickle
from datetime import UTC, date, datetime, timedelta

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import nearfit as nf

X, Y = np.random.default_rng(0).random((2, 40))
CODES = np.arange(40) % 2
# Both are 01:30 in New York, on the night that its clocks go back.
INSTANTS = [datetime(2024, 11, 3, hour, 30, tzinfo=UTC) for hour in (5, 6)]
ZONED = pd.Series(INSTANTS * 20, name="when").dt.tz_convert("America/New_York")

either = pytest.mark.parametrize(
    "many",
    [lambda *rows, **options: nf.fit_many(*rows, 2, **options), nf.loess_many],
    ids=["fits", "smooths"],
)


@either
@pytest.mark.parametrize("by", [ZONED, pl.from_pandas(ZONED), ZONED.tolist(), ZONED.to_frame()])
def test_labels_with_a_zone_stay_instants(many, by, tmp_path):
    models, expected = many(X, Y, by=by), many(X, Y, by=CODES)
    assert list(pickle.loads(pickle.dumps(models))) == INSTANTS
    for library in "polars", "pandas", "pyarrow":
        table = pl.DataFrame(models.table([0.5], library=library))
        assert table[:, 0].to_list() == INSTANTS
    models.save(tmp_path / "saved")
    for each in models, nf.load(tmp_path / "saved"):
        assert list(each) == INSTANTS
        for label in ZONED[1], INSTANTS[1], np.datetime64("2024-11-03T06:30"), "2024-11-03T06:30":
            assert each[label](0.5) == expected[1](0.5)
        assert_array_equal(each(X, by=by), expected(X, by=CODES))
        assert_array_equal(each([0.5], by=ZONED[1:2]), expected([0.5], by=[1]))


@either
def test_a_zone_among_several_columns_of_labels(many, tmp_path):
    by = pd.DataFrame({"site": "a", "when": ZONED})
    models = many(X, Y, by=by)
    assert models.table([0.5])["when"].to_list() == INSTANTS
    models.save(tmp_path / "saved")
    for each in models, nf.load(tmp_path / "saved"):
        assert list(each) == [("a", instant) for instant in INSTANTS]
        assert_allclose(each(X[1:2], by=by[1:2]), each["a", ZONED[1]](X[1]))


def test_a_stream_keeps_the_zone_of_its_labels():
    stream = nf.Accumulator(2)
    for rows in slice(1, 2), slice(2, 40), slice(1):
        stream.update(X[rows], Y[rows], by=ZONED[rows])
    assert list(stream.fit()) == INSTANTS


def test_zoned_labels_a_nanosecond_apart_stay_apart():
    by = pd.Series(pd.to_datetime(10**18 + CODES, utc=True))
    fits = nf.fit_many(X, Y, 2, by=by)
    assert fits.table()["group"].dt.epoch("ns").to_list() == [10**18, 10**18 + 1]
    assert_array_equal(fits[by[1]].coef, fits.coef[1])
    assert_array_equal(fits(X, by=by), nf.fit_many(X, Y, 2, by=CODES)(X, by=CODES))


@either
def test_a_time_is_found_in_any_type_or_unit(many):
    days = np.datetime64("2024-01-01") + CODES
    dated, paired = many(X, Y, by=days), many(X, Y, by=pl.DataFrame({"n": CODES, "day": days}))
    for day in date(2024, 1, 2), pd.Timestamp("2024-01-02"), np.datetime64("2024-01-02", "ns"):
        assert day in dated and (1, day) in paired and (0, day) not in paired
    assert "2024-01-02" in dated and "Tuesday" not in dated and "2024-01-02T12" not in dated
    assert timedelta(hours=24) in many(X, Y, by=CODES.astype("m8[D]"))


@either
def test_a_grid_counts_from_its_ends_too(many):
    models = many(X, np.random.default_rng(0).random((40, 2, 3)))
    assert models[-1, -3](0.5) == models[1, 0](0.5)
    for index in (-3, 0), (0, 3), (0,), (0, 0, 0), (0.5, 0), "ab", 0:
        assert index not in models


@pytest.mark.parametrize("zone", [None, "UTC"])
def test_a_row_without_a_label_leaves_the_others_dates(zone):
    by = pd.Series(pd.to_datetime([None, *10**18 + CODES[1:] * 10**9]), name="when")
    by = by.dt.tz_localize(zone)
    table = nf.loess_many(X, Y, by=by, nan_policy="omit").table()
    assert table["when"].to_list() == [None, *by[1:]]


def test_days_from_each_group_s_own_start_are_not_shown_as_dates():
    days = np.datetime64("2024-01-01") + np.arange(40) + 1000 * CODES
    smooths = nf.loess_many(days, Y, by=CODES)
    assert smooths.table([5])["x"].to_list() == [5, 5]
    assert smooths.table(days[:1])["x"].to_list() == [date(2024, 1, 1)] * 2


@either
def test_summaries(many):
    by = np.arange(39, 480) // 40  # one row, and then eleven groups of 40
    with pytest.warns(UserWarning, match="group 0 has no"):
        models = many(np.resize(X, len(by)), np.resize(Y, len(by)), by=by)
    lines = models.summary().splitlines()
    assert "12 groups" in lines[0] and lines[-2] == "… and 2 more" and "for 0: " in lines[-1]
    last = models[9].r2 if isinstance(models, nf.Fits) else models[9].enp
    assert lines[-4].split()[:2] == ["9", "40"] and lines[-4].endswith(f"{last:.7g}")


@either
def test_a_constant_group_does_not_hide_another_s_rounded_integers(many):
    with pytest.raises(nf.InputError, match="float64 cannot tell"):
        many(X, CODES * (2**62 + np.arange(40)), by=CODES)


@either
def test_a_prediction_is_for_a_row_of_its_own_group_s_weight(many):
    models = many(X, Y, by=CODES, weights=2.0 + CODES)
    expected = [models[label].interval(0.5, kind="prediction").upper for label in models]
    assert_allclose(models.interval(0.5, kind="prediction").upper, expected)
    assert_allclose(models.interval([0.5] * 2, kind="prediction", by=[0, 1]).upper, expected)
    with pytest.raises(nf.InputError, match="differ in weights"):
        many(X, Y, by=CODES, weights=X).interval(0.5, kind="prediction")


@either
def test_python_s_durations_are_saved_as_labels(many, tmp_path):
    models = many(X, Y, by=[timedelta(hours=int(code)) for code in CODES])
    models.save(tmp_path / "saved")
    assert nf.load(tmp_path / "saved")[timedelta(hours=1)](0.5) == models[timedelta(hours=1)](0.5)


def test_a_table_of_coefficients_takes_no_options_of_a_band():
    with pytest.raises(nf.InputError, match="give the points"):
        nf.fit_many(X, Y, 2, by=CODES).table(level=0.8)
