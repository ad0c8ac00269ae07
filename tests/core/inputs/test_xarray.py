from functools import partial

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose

import nearfit as nf

HOURS = pd.date_range("2024-03-30 20:00", periods=12, freq="h", tz="Europe/Berlin")
DATA = xr.Dataset(
    {"dose": ("row", np.arange(12.0)), "gain": ("row", 1 + 2 * np.arange(12.0))},
    {"row": np.arange(12)},
)


def test_names_become_labels():
    f = nf.fit(DATA.dose, DATA.gain, 1)
    assert str(f) == "gain = 1 + 2*dose"
    assert f.table().columns[0] == "dose"
    assert f(DATA) == pytest.approx(DATA.gain.values)
    site = (DATA.row % 2).rename("site")
    assert nf.fit_many(DATA.dose, DATA.gain, 1, by=site).table().columns[0] == "site"


def test_coordinates_that_differ_are_refused_until_aligned():
    dose = DATA.dose[::-1]
    with pytest.raises(nf.InputError, match="y has other coordinates on 'row' than x"):
        nf.fit(dose, DATA.gain, 1)
    f = nf.fit(*xr.align(dose, DATA.gain), 1)
    assert f.coef.tolist() == [1, 2]
    with pytest.raises(nf.InputError, match="other coordinates"):
        f.residuals(dose, DATA.gain)
    assert nf.fit(dose.to_numpy(), DATA.gain, 1).coef.tolist() == [23, -2]


@pytest.mark.parametrize("many", [partial(nf.fit_many, degree=1), nf.loess_many])
def test_a_cube_must_share_the_coordinates_of_x(many):
    cube = DATA.gain.expand_dims(site=2)
    assert_allclose(many(DATA.dose, cube, axis=1)(3.0), [7, 7])
    with pytest.raises(nf.InputError, match="other coordinates on 'row'"):
        many(DATA.dose[::-1], cube, axis=1)
    with pytest.raises(nf.InputError, match=r"y.get_axis_num\('row'\)"):
        many(DATA.dose, cube, axis="row")


def test_a_coordinate_keeps_its_time_zone():
    level = xr.DataArray(np.arange(12.0), {"time": HOURS}, "time")
    f = nf.fit(level.time, level, 1)
    assert f.x_names == ("time",)
    assert f("2024-03-31 03:00+02:00") == pytest.approx(6)
    with pytest.raises(nf.InputError, match="has no time zone"):
        f("2024-03-31 03:00")


def test_a_coordinate_may_hold_periods():
    level = xr.DataArray(np.arange(12.0), {"day": pd.period_range("2024-01-01", periods=12)}, "day")
    assert_allclose(nf.fit(level.day, level, 1)("2024-01-21"), 20)


def test_a_dataset_is_refused_with_advice():
    with pytest.raises(nf.InputError, match="not a Dataset; make a data frame"):
        nf.fit(DATA[["dose"]], DATA.gain, 1)
