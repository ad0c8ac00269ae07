import datetime
from collections import UserDict, namedtuple
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import nearfit as nf
from nearfit.core.inputs.samples import read_samples
from nearfit.core.inputs.times.days import dates_at, days_from

DAYS = [datetime.datetime(2024, 3, day, 6) for day in (30, 31, 28)]
ZONED = pd.Series(DAYS).dt.tz_localize("UTC").dt.tz_convert("Europe/Paris")


@pytest.mark.parametrize(
    "dates",
    [
        DAYS,
        np.array(DAYS, "M8[h]"),
        np.array(DAYS, ">M8[ns]"),
        pd.DatetimeIndex(ZONED),
        ZONED,
        list(ZONED),
        [each.to_pydatetime() for each in ZONED],
        ZONED.convert_dtypes(dtype_backend="pyarrow"),
        pl.from_pandas(ZONED),
        pa.array(ZONED),
        pa.table({"t": ZONED}),
    ],
)
def test_dates_are_days_from_the_earliest(dates):
    samples = read_samples(dates, [1, 2, 3])
    assert samples.x.tolist() == [[2], [3], [0]]
    assert samples.predictors.origins == (np.datetime64("2024-03-28T06"),)


def test_dates_keep_their_digits_and_never_overflow():
    origin = np.datetime64("2024-01-01T23:59:59.999999999")
    assert days_from(origin, origin + np.arange(2).astype("m8[ns]")).tolist() == [0, 1 / 86400e9]
    assert days_from(np.datetime64("1000-01-01"), np.array(["2200-01-01"], "M8[ns]")) == 438291
    assert dates_at(np.datetime64("2024-01-01"), 1.5) == np.datetime64("2024-01-02T12")


@pytest.mark.parametrize("make", [list, pd.Series, pl.Series, pa.array])
def test_null_dates_are_missing(make):
    dates = make([datetime.date(2020, 1, 1), None, datetime.date(2020, 1, 4)])
    with pytest.raises(ValueError, match=r"NaT\) in row 1"):
        read_samples(dates, [1, 2, 3])
    assert read_samples(dates, [1, 2, 3], nan_policy="omit").x.tolist() == [[0], [3]]


def test_new_points_follow_the_shape_rules():
    one = read_samples([1, 2], [1, 2]).predictors
    assert [one.read(x)[1] for x in (1, [1], [[1], [2]], np.ones((2, 3)))] == [
        (),
        (1,),
        (2,),
        (2, 3),
    ]
    two = read_samples(pd.DataFrame({"t": DAYS, "b": [1, 2, 3]}), [1, 2, 3]).predictors
    reordered = pd.DataFrame({"b": [7], "other": ["text"], "t": DAYS[:1]})
    for x in (reordered, reordered.iloc[0], [DAYS[0], 7], [[DAYS[0], 7]], [2, 7]):
        assert two.read(x)[0].tolist() == [[2, 7]]
    with pytest.raises(ValueError, match=r"3 values .* 2 predictors"):
        two.read([1, 2, 3])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([1, 2], [1, np.inf], None, "omit"), "y has inf in row 1"),
        (([1, 2], [1, 2], [1, -1]), "weights has -1 in row 1"),
        (([1, 2], [1, 2, 3]), "2 rows but y has 3"),
        (([], []), "no rows"),
        ((["a", "b"], [1, 2]), "'a' in row 0"),
    ],
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        read_samples(*arguments)


@pytest.mark.parametrize("model", [lambda x, y: nf.fit(x, y, 1), nf.loess])
def test_nanosecond_integers_are_refused_where_rounding_would_show(model):
    steps = np.arange(300)
    x = 1_700_000_000_000_000_000 + 10 * steps
    with pytest.raises(ValueError, match=r"in row 1.*datetime64"):
        model(x, steps)
    for usable in (x.astype("M8[ns]"), x + steps * 10**12):
        np.testing.assert_allclose(model(usable, steps)(usable), steps, atol=1e-9)


MODELS = [lambda x, y: nf.fit(x, y, 1), nf.loess]


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize(
    "make",
    [
        pd.Series,
        pd.DatetimeIndex,
        list,
        pa.array,
        pl.from_pandas,
        lambda times: times.astype("category"),
        lambda times: times.convert_dtypes(dtype_backend="pyarrow"),
        lambda times: times.to_frame("t"),
    ],
)
def test_times_with_and_without_a_zone_are_never_compared(model, make, tmp_path):
    naive = pd.Series(pd.date_range("2024-07-01", periods=9, freq="h"), name="t")
    oslo = naive.dt.tz_localize("Europe/Oslo")
    model(make(oslo), range(9)).save(tmp_path / "model")
    zoned = nf.load(tmp_path / "model")
    np.testing.assert_allclose(zoned(make(oslo.dt.tz_convert("Asia/Tokyo"))), range(9), atol=1e-9)
    for x in (make(naive), naive[0], naive.to_numpy(), datetime.date(2024, 7, 1)):
        with pytest.raises(nf.InputError, match="has no time zone"):
            zoned(x)
    for x in (make(oslo), oslo[0]):
        with pytest.raises(nf.InputError, match="has a time zone"):
            model(make(naive), range(9))(x)


def test_zones_in_rows_chunks_and_old_files():
    with pytest.raises(nf.InputError, match="mixes times"):
        read_samples([ZONED[0], DAYS[1]], [1, 2])
    two = read_samples([(t, day) for t, day in zip(ZONED, DAYS, strict=True)], [1, 2, 3]).predictors
    assert two.zoned == (True, False)
    zoned, naive = (nf.Accumulator(1).update(x, [1, 2, 3]) for x in (ZONED, DAYS))
    for mix in (lambda: zoned.merge(naive), lambda: zoned.update(DAYS, [1, 2, 3])):
        with pytest.raises(nf.InputError, match="time zone"):
            mix()
    old = nf.load(Path(__file__).parents[2] / "saved/format1/dated-fit.nearfit")
    assert old(ZONED).tolist() == old(DAYS).tolist()


def test_pandas_indexes_that_differ_are_refused():
    column = pd.Series(np.arange(1.0, 13))
    shuffled, fit = column.sample(frac=1, random_state=0), nf.fit(column, column, 1, sigma=1)
    for function, arguments in [
        (partial(nf.fit, degree=1), ["y", "weights", "sigma"]),
        (partial(nf.fit_many, degree=0, by=column // 7), ["y", "weights", "sigma", "by"]),
        (nf.Accumulator(0).update, ["y", "weights", "sigma", "by"]),
        (nf.compare_degrees, ["y", "weights", "sigma"]),
        (nf.loess, ["y", "weights"]),
        (fit.residuals, ["y"]),
    ]:
        for argument in arguments:
            with pytest.raises(nf.InputError, match="to_numpy") as caught:
                function(**{"x": column, "y": column, argument: shuffled})
            assert caught.value.argument == argument
    assert nf.fit(shuffled, 2 * shuffled, 1).coef.tolist() == [0, 2]
    assert nf.fit(column, shuffled.to_numpy(), 1).n == 12


def test_new_points_are_matched_by_name():
    Point, Other = namedtuple("Point", "b a"), namedtuple("Other", "c a")
    one = read_samples(pd.DataFrame({"a": [1, 2]}), [1, 2]).predictors
    two = read_samples([Point(1, 2), Point(3, 4)], [1, 2]).predictors._replace(names=("a", "b"))
    table = {"b": [7, 8], "a": [2, 3]}
    for x in (Point(7, 2), {"b": 7, "a": 2}, pd.DataFrame(table).iloc[0]):
        assert (two.read(x)[0].tolist(), two.read(x)[1]) == ([[2, 7]], ())
        assert (one.read(x)[0].tolist(), one.read(x)[1]) == ([[2]], ())
    for x in (table, pa.record_batch(table), [Point(7, 2), Point(8, 3)]):
        assert two.read(x)[0].tolist() == [[2, 7], [3, 8]]
        assert (one.read(x)[0].tolist(), one.read(x)[1]) == ([[2], [3]], (2,))
    for x in (Other(7, 2), pd.Series({"c": 7, "a": 2}), pa.record_batch({"c": [7], "a": [2]})):
        with pytest.raises(nf.InputError, match="no column 'b'"):
            two.read(x)
    assert read_samples([Point(1, 2)], [1]).predictors.names == ("b", "a")


@pytest.mark.parametrize(
    ("x", "advice"),
    [
        (np.zeros(3, [("a", float), ("b", float)]), r"fields \['a', 'b'\]; pass one field"),
        (UserDict({1: 5, 2: 6, 3: 9}), "not a UserDict; make a data frame"),
        ([[1, 2], [3, 4], [5]], "differ in length, which is 1 in row 2 but 2 in the first"),
        ([[1, 2, 3], [4, 6, 9]], "a column for each predictor"),
        (["2024-01-01", "2024-01-02", None], "'2024-01-01' in row 0; text is not read as dates"),
    ],
)
def test_common_mistakes_in_x_get_advice(x, advice):
    with pytest.raises(nf.InputError, match=advice):
        read_samples(x, [1, 2, 4])


def test_several_series_in_groups_are_not_sent_back_to_fit_many():
    with pytest.raises(nf.InputError, match="one column of y at a time"):
        nf.fit_many([1, 2], np.eye(2), 0, by=["a", "b"])
