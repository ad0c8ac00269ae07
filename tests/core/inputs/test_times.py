"""Durations, periods and text as x, and the times that a model gives back."""

import datetime

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import nearfit as nf
from nearfit.core.inputs.times.read import read_times

K = np.arange(1, 13)
Y = 2.0 * K - 7 + 0.1 * (-1) ** K
SPANS = [datetime.timedelta(hours=6 * int(k)) for k in K]
DAYS = np.datetime64("2024-01-01") + K.astype("m8[D]")
MODELS = [lambda x, y: nf.fit(x, y, 1), nf.loess]


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize(
    "make",
    [
        list,
        pd.Series,
        pd.TimedeltaIndex,
        pl.Series,
        pa.array,
        lambda spans: np.array(spans, "m8[h]"),
        lambda spans: np.array(spans, "m8[ns]"),
        lambda spans: list(map(pd.Timedelta, spans)),
        lambda spans: pl.DataFrame({"t": spans}),
    ],
)
def test_durations_count_in_days_from_zero(model, make, tmp_path):
    model(make(SPANS), Y).save(tmp_path / "model")
    f, plain = nf.load(tmp_path / "model"), model(K / 4, Y)
    rounding = 1e-14 * (model is nf.loess)  # a smooth works in the ticks of its times
    assert f(make(SPANS)) == pytest.approx(plain(K / 4), 0, rounding)
    assert f(SPANS[3]) == f(np.timedelta64(1, "D")) == f(1) == pytest.approx(plain(1), 0, rounding)
    with pytest.raises(nf.InputError, match="holds dates, but the model was made from durations"):
        f(DAYS)
    with pytest.raises(nf.InputError, match="holds durations, but the model was made from numbers"):
        plain(SPANS)


def test_durations_in_results_groups_and_streams():
    f = nf.fit([*SPANS, None], [*(2.0 * K - 7), 0], 1, nan_policy="omit")
    assert str(f) == "y = -7 + 8*x, x in days"
    assert f.export("excel") == "=-7+A2*8"  # a spreadsheet counts durations in days too
    assert f.roots() == f.inverse(0) == np.timedelta64(21, "h")
    assert nf.fit(K.astype("m8[ns]"), K, 1).inverse(3) == np.timedelta64(3, "ns")
    assert_array_equal(
        nf.fit_many(SPANS, Y, 1, by=K % 2).coef, nf.fit_many(K / 4, Y, 1, by=K % 2).coef
    )
    sums = nf.Accumulator(1).update(SPANS[6:], Y[6:]).update(SPANS[:6], Y[:6])
    assert_allclose(sums.fit().coef, nf.fit(K / 4, Y, 1).coef, 1e-15)
    with pytest.raises(nf.InputError, match="dates or durations"):
        sums.merge(nf.Accumulator(1).update(DAYS, Y))
    with pytest.raises(nf.InputError, match="no fixed length"):
        nf.fit(K.astype("m8[M]"), Y, 1)
    assert nf.fit(list(zip(SPANS, K % 3, strict=True)), Y, 1)([SPANS[0], 1]) == pytest.approx(
        -5, abs=0.1
    )


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize(
    "make", [pd.Index, pd.Series, list, pd.array, lambda p: p.to_frame(name="t")]
)
def test_a_period_is_its_start(model, make):
    months = pd.period_range("2023-07", periods=12, freq="M")
    f, dated = model(make(months), Y), model(months.to_timestamp(), Y)
    assert_array_equal(f(make(months)), dated(months.to_timestamp()))
    assert f(months[2]) == f("2023-09") == dated(np.datetime64("2023-09-01"))


@pytest.mark.parametrize("model", MODELS)
def test_a_model_of_dates_takes_text(model):
    f, text = model(pd.Series(DAYS, name="t"), Y), ["2024-01-03", "2024-01-04 12:00", None]
    for x in (
        text,
        pd.Series(text),
        pl.Series(text),
        pa.array(text),
        {"t": text},
        pl.DataFrame({"t": text}),
    ):
        assert_array_equal(f(x), f([1, 2.5, np.nan]))
    assert_array_equal(f([DAYS[1], "2024-01-04"]), f([1, 2]))
    assert f.interval("2024-01-03T06") == f.interval(1.25)
    for bad in "01/03/2024", "2024", "today", "2024-02-30", "2024-01-03-05:00":
        with pytest.raises(nf.InputError, match="in row 1; write a date as"):
            f(["2024-01-03", bad])
    with pytest.raises(nf.InputError, match="has a time zone"):
        f("2024-01-03T00:00Z")
    with pytest.raises(nf.InputError, match="must hold real numbers"):
        model(K, Y)("2024-01-03")


def test_text_wherever_a_fit_takes_x():
    f, text = nf.fit(DAYS, Y, 1), DAYS.astype(str)
    assert f.integral("2024-01-03", "2024-01-05") == f.integral(1, 3)
    assert_array_equal(f.diagnose(text, Y).residual, f.residuals(DAYS, Y))
    assert nf.fit(list(zip(DAYS, K % 3, strict=True)), Y, 1)([text[0], 1]) == pytest.approx(
        -5, abs=0.1
    )


def test_times_with_a_zone_come_back_with_one():
    times = pd.Series(DAYS).dt.tz_localize("Europe/Oslo")
    f = nf.fit(times, Y, 1)
    for x in f.roots(), f.roots()[0], f.solve(0), f.inverse(0), f.inverse([0, 0]):
        assert_allclose(f(x), 0, atol=1e-10)
    assert f.inverse(f("2024-01-05T00:00+01:00")) == times[3]
    assert f.inverse(np.nan) is None
    assert np.isnan(f(f.inverse([np.nan])))
    lower, upper = f.inverse_interval(0)
    assert lower < f.inverse(0) < upper
    table = f.diagnose(times, Y).table()
    assert table["x"].dtype.time_zone == table["back_calculated"].dtype.time_zone == "UTC"
    assert_allclose(f(table["back_calculated"]), Y, atol=1e-10)


@pytest.mark.parametrize("times", [DAYS, DAYS.tolist(), SPANS, np.array(SPANS, "m8[h]")])
@pytest.mark.parametrize("number", [int, float, np.int64])
def test_a_list_of_rows_may_hold_times_beside_numbers(times, number):
    rows = list(zip(times, map(number, K % 3), strict=True))
    f = nf.fit(rows, K + K % 3, 1)
    assert_allclose([*f(rows), f(rows[0])], [*(K + K % 3), 2])


def test_a_time_that_the_finest_unit_cannot_count_is_refused_by_row():
    fine, far = np.datetime64(1, "ns"), np.datetime64("9999-01-01")
    for job in (lambda: nf.fit([fine, far], [1, 2], 1), lambda: nf.nearest([fine], [DAYS[0], far])):
        with pytest.raises(nf.InputError, match="9999-01-01 in row 1, which is beyond the range"):
            job()


@pytest.mark.parametrize(
    ("times", "unit"),
    [
        ([datetime.date.min, datetime.date(1969, 12, 31), datetime.date.max], "M8[D]"),
        ([datetime.datetime.min, datetime.datetime(1969, 1, 1), datetime.datetime.max], "M8[us]"),
        ([datetime.timedelta(-9 * 10**7, 1, 1), datetime.timedelta(microseconds=-1)], "m8[us]"),
    ],
)
@pytest.mark.parametrize("gaps", [[], [None], [np.nan]])
def test_pythons_times_are_read_as_numpy_reads_them(times, unit, gaps):
    found, _ = read_times(times + gaps, "x")
    assert found.dtype == unit
    assert_array_equal(found, np.array(times + [None] * len(gaps), unit))


@pytest.mark.parametrize("gap", [None, np.nan])
def test_a_zoned_time_may_lie_beyond_pythons_years_in_utc(gap):
    last = datetime.datetime.max.replace(tzinfo=datetime.timezone(datetime.timedelta(hours=-5)))
    assert read_times([last, gap], "x")[0][0] == np.datetime64("10000-01-01T04:59:59.999999")


@pytest.mark.parametrize("unit", ["ps", "fs", "as"])
@pytest.mark.parametrize("kind", "mM")
def test_units_too_far_apart_for_numpy_are_compared(kind, unit):
    fine, days = np.array([5, 2, 9], f"{kind}8[{unit}]"), np.array([0, 200], f"{kind}8[D]")
    distances, rows = nf.Index(fine).nearest(days[:1], k=2)
    assert (distances.dtype, distances.view(np.int64).tolist()) == (f"m8[{unit}]", [[2, 5]])
    assert rows.tolist() == [[1, 0]]
    with pytest.raises(nf.InputError, match="in row 1, which is beyond the range"):
        nf.Index(fine).nearest(days)
    mixed, _ = read_times([days[0], fine[0], None], "x")
    assert mixed.view(np.int64).tolist() == [0, 5, -(2**63)]


def test_a_stream_may_mix_days_and_picoseconds():
    sums = nf.Accumulator(1).update(np.array([86400 * 10**12], "M8[ps]"), [3])
    assert sums.update(np.array([0, 2], "M8[D]"), [1, 5]).fit().coef.tolist() == [1, 2]


def test_groups_of_picoseconds_are_smoothed():
    smooths = nf.loess_many(K.astype("M8[ps]"), 2.0 * K, span=1, degree=1, by=K % 2)
    assert_allclose(smooths.fitted, 2.0 * K)


def test_months_beside_weeks_keep_their_days():
    mixed, _ = read_times([np.datetime64("2024-03"), np.datetime64("2024-01-04", "W")], "x")
    assert mixed.astype(str).tolist() == ["2024-03-01", "2024-01-04"]
