"""What is done with fits once they are made, and trend maps. The fits of the first rows are made
beforehand, for every library. The peers' answers must agree with nearfit's to 1e-6 of the largest.
"""

import warnings
from functools import partial

import numpy as np
import pandas as pd
from numpy.polynomial import Polynomial

import nearfit as nf
from benchmarks.harness import Race, Row
from benchmarks.suites.fits import agree

TITLE = "Calibration, groups and trend maps"


def standards(degree, readings):
    rng = np.random.default_rng(0)
    x = np.repeat(np.arange(10.0), 3)
    return nf.fit(x, rng.normal(np.exp(x / 5), 0.02), degree), rng.uniform(1.5, 5.5, readings)


def inverse(degree):
    from scipy.optimize import elementwise, newton

    fit, y = standards(degree, 1_000_000)
    curve = Polynomial(fit.coef)
    peers = {
        "SciPy's newton": lambda: newton(lambda x: curve(x) - y, y * 0 + 5, curve.deriv()),
        "find_root": lambda: elementwise.find_root(lambda x, y: curve(x) - y, (0, 9), args=[y]).x,
    }
    return Race(lambda: fit.inverse(y), peers, agree)


def inverse_interval():
    from scipy import stats
    from scipy.optimize import elementwise

    fit, y = standards(3, 200_000)
    curve, t = Polynomial(fit.coef), stats.t.isf(0.025, fit.df)
    variance = Polynomial([fit.cov[::-1].trace(k) for k in range(-3, 4)]) + fit.residual_sd**2

    def miss(x, y, side):
        return curve(x) + side * t * np.sqrt(variance(x)) - y

    def peer():
        return [elementwise.find_root(miss, (0, 9), args=(y, side)).x for side in (1, -1)]

    return Race(lambda: fit.inverse_interval(y), {"SciPy's find_root": peer}, agree)


def own_curves(is_text):
    rng = np.random.default_rng(0)
    codes, x = rng.permutation(1_000_000) % 20_000, rng.random(1_000_000)
    y, by = rng.normal(x), pd.Series(codes).astype(str) if is_text else codes
    fits = nf.fit_many(x, y, 2, by=by)
    coef = pd.DataFrame(fits.coef, fits.groups)

    def peer():
        a, b, c = coef.reindex(by).to_numpy().T
        return y - (a + x * (b + x * c))

    return Race(lambda: fits.residuals(x, y, by=by), {"pandas' reindex": peer}, agree)


def trend_map(gaps):
    import xarray as xr

    rng, time = np.random.default_rng(0), pd.date_range("1990-01-01", periods=360, freq="MS")
    cube = xr.DataArray(rng.normal(size=(360, 90, 180)), {"time": time}, ("time", "lat", "lon"))
    if gaps == "land":
        cube[:, :, :54] = np.nan
    elif gaps:
        cube = cube.where(rng.random(cube.shape) > gaps)

    def ours():
        with warnings.catch_warnings(action="ignore"):
            return nf.fit_many(cube.time, cube, 1, nan_policy="omit").coef[..., 1]

    def peer():
        return cube.polyfit("time", 1).polyfit_coefficients.sel(degree=1).values * 86400e9

    return Race(ours, {"xarray": peer}, lambda *both: agree(*map(np.nan_to_num, both)))


ROWS = [
    *(Row(f"x for 1M readings, degree {d}", 2, partial(inverse, d)) for d in (2, 5)),
    Row("Intervals of x for 200k readings, degree 3", 2, inverse_interval),
    Row("Residuals of 1M shuffled rows in 20k groups", 2, partial(own_curves, False)),
    Row("Residuals of the same, with text labels", 2, partial(own_curves, True)),
    Row("Trend map of 360 × 90 × 180", 2, partial(trend_map, 0)),
    Row("Trend map, 30% land", 2, partial(trend_map, "land")),
    Row("Trend map, 5% gaps", 2, partial(trend_map, 0.05)),
]
