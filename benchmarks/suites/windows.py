"""Rolling fits and kernel smoothers. nearfit is always exact. The rolling peers' running sums lose
digits, so they need only agree in most rows. The binned peers are approximate: they put the rows on
401 points, smooth those, and interpolate. KernSmooth has only the Gaussian kernel, which is given
the same variance.
"""

import numpy as np

import nearfit as nf
from benchmarks.harness import Race, Row

TITLE = "Windows"

ROWS_IN_ALL, GRID = 1_000_000, 401


def series(is_sorted=True):
    """Seconds at which a reading came, about one apart, and the readings."""
    random = np.random.default_rng(0)
    x = np.cumsum(random.integers(1, 2000, ROWS_IN_ALL)) / 1000
    x = x if is_sorted else random.permutation(x)
    return x, np.sin(x / 1e5) + random.normal(0, 0.3, ROWS_IN_ALL)


def mostly_agree(ours, theirs):
    assert np.nanmedian(np.abs(ours - theirs)) < 0.01 * np.nanmedian(np.abs(ours))


def trailing_slope(rows=None, seconds=None):
    import pandas as pd
    import polars as pl
    import polars_ols

    x, y = series()
    times = np.datetime64("2024-01-01", "ms") + np.rint(1000 * x).astype("m8[ms]")
    pandas_x, pandas_y = pd.Series(x, times), pd.Series(y, times)
    frame = pl.DataFrame({"x": x, "y": y})
    window = {"window": rows} if rows else {"window": f"{seconds}s", "closed": "both"}
    options = {"degree": 1, "kernel": "uniform", "side": "past"}

    def ours():
        if rows:
            return nf.loess(x, y, window=rows, **options).slope()
        return nf.loess(times, y, radius=np.timedelta64(seconds, "s"), **options).slope() / 86400

    def with_pandas():
        rolling = pandas_x.rolling(**window)
        return (rolling.cov(pandas_y) / rolling.var()).to_numpy()

    def with_polars():
        settings = polars_ols.RollingKwargs(window_size=rows)
        coef = polars_ols.compute_rolling_least_squares(
            "y", "x", add_intercept=True, mode="coefficients", rolling_kwargs=settings
        )
        return frame.select(coef).to_series().struct.field("x").to_numpy()

    def check(ours, theirs):  # later on, the peers have no digit left
        mostly_agree(ours[:20_000], theirs[:20_000])

    peers = {"pandas": with_pandas} | ({"polars-ols": with_polars} if rows else {})
    return Race(ours, peers, check)


def fixed_radius(is_sorted, on_grid, radius=20_000.0):
    from KDEpy.binning import linear_binning
    from r2py_kernsmooth import locpoly
    from scipy.signal import fftconvolve

    x, y = series(is_sorted)
    grid = np.linspace(x.min() - 1, x.max() + 1, GRID)

    def ours():
        smooth = nf.loess(x, y, radius=radius, degree=1, kernel="epanechnikov")
        return smooth(grid) if on_grid else smooth.fitted

    def at_points(values):
        return values if on_grid else np.interp(x, grid, values)

    def with_kdepy():
        step, raised = grid[1] - grid[0], y + 10  # it scales weights to add up to 1
        counts = linear_binning(x[:, None], grid) * len(x)
        sums = linear_binning(x[:, None], grid, raised) * raised.sum()
        u = np.arange(radius // step, -(radius // step) - 1, -1) * step / radius
        s0, s1, s2 = (fftconvolve(counts, (1 - u * u) * u**k, "same") for k in range(3))
        t0, t1 = (fftconvolve(sums, (1 - u * u) * u**k, "same") for k in range(2))
        return at_points((s2 * t0 - s1 * t1) / (s0 * s2 - s1 * s1) - 10)

    def with_kernsmooth():
        options = {"bandwidth": radius / 5**0.5, "gridsize": GRID, "range_x": (grid[0], grid[-1])}
        return at_points(locpoly(x, y, degree=1, **options)["y"])

    return Race(ours, {"KDEpy and FFT": with_kdepy, "KernSmooth": with_kernsmooth}, mostly_agree)


ROWS = [
    Row("Trailing slope, 1M uneven rows, 50 rows", 2, lambda: trailing_slope(rows=50)),
    Row("The same, 10,000 rows", 2, lambda: trailing_slope(rows=10_000)),
    Row("The same on dates, a minute", 2, lambda: trailing_slope(seconds=60)),
    Row("The same on dates, a day", 2, lambda: trailing_slope(seconds=86_400)),
    Row("Epanechnikov, degree 1, at 1M sorted rows", 1, lambda: fixed_radius(True, False)),
    Row("The same, unsorted", 1, lambda: fixed_radius(False, False)),
    Row("The same, sorted, at 401 points", 1, lambda: fixed_radius(True, True)),
    Row("The same, unsorted, at 401 points", 1, lambda: fixed_radius(False, True)),
]
