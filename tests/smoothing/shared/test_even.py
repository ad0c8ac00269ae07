"""On even x, the coefficients that windows share are those of each window's own fit."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.signal import savgol_filter

import nearfit as nf
from nearfit.core.inputs.samples import read_samples
from nearfit.smoothing.local.kernels import KERNELS
from nearfit.smoothing.local.layout import ONES, LocalModel
from nearfit.smoothing.loess import smooth_of
from nearfit.smoothing.shared.band import hat_rows
from nearfit.smoothing.shared.even import EvenSmoother, sensitivity
from nearfit.smoothing.spec import SmoothSpec

N = 5003
STEPS, NOISE = np.arange(N), np.random.default_rng(0).normal(size=N)
GRIDS = {
    "whole": 1.7e9 + 60.0 * STEPS,
    "tenths": 0.1 * STEPS,
    "falling": np.linspace(1, -3, N),
    "hours": np.datetime64("2024-01-01T00") + STEPS,
    "coarse": 1.7e9 + 0.1 * STEPS,
    "one astray": STEPS + 1e-7 * (STEPS == 3000),
}


def is_shared(smooth, term=0):
    smoother = smooth._fit.smoother
    return isinstance(smoother, EvenSmoother) and smoother._shared(term) is not None


@pytest.mark.parametrize("grid", GRIDS)
@pytest.mark.parametrize("kernel", ["tricube", "uniform"])
@pytest.mark.parametrize("width", ["window 21", "window 20", "radius 7", "radius 7.5", "window 3"])
def test_shared_coefficients_agree_with_the_sweep(grid, kernel, width):
    x, (name, size) = GRIDS[grid], width.split()
    y = 1e6 + NOISE + 1e30 * (STEPS == 1000)
    step = abs(np.diff(nf.loess(x, y).x[[0, -1]])[0]) / (N - 1)
    options = {name: int(size) if name == "window" else float(size) * step}
    smooth = nf.loess(x, y, kernel=kernel, **options)
    is_exact = grid in ("whole", "hours")
    may_tie = kernel == "uniform" and width in ("window 20", "radius 7") and not is_exact
    is_narrow = kernel == "tricube" and width == "window 3"
    assert is_shared(smooth) == (not (may_tie or is_narrow or grid in ("coarse", "one astray")))
    # Points that are given are always swept.
    far = abs(STEPS - 1000) > 11
    assert_allclose(smooth.fitted[far], smooth(x)[far], rtol=0, atol=2e-9)
    assert_allclose(smooth.fitted, smooth(x), rtol=0, atol=1e21)
    assert_allclose(smooth.stderr, smooth.stderr_at(x), rtol=1e-7)
    for order in 1, 2:
        found, expected = (smooth.derivative(at, order)[far] * step**order for at in (None, x))
        assert_allclose(found, expected, rtol=0, atol=1e-9)


def test_it_is_the_savitzky_golay_filter_on_any_number_of_threads():
    y = np.tile(NOISE, 30)
    one, two = (
        nf.loess(np.arange(len(y)) * 0.1, y, window=31, kernel="uniform", threads=threads)
        for threads in (1, 2)
    )
    assert is_shared(one) and is_shared(one, 2)
    assert_array_equal(one.fitted, two.fitted)
    assert_allclose(one.fitted, savgol_filter(y, 31, 2), rtol=0, atol=1e-10)
    assert_allclose(one.derivative(order=2), savgol_filter(y, 31, 2, 2, 0.1), rtol=0, atol=1e-9)


@pytest.mark.parametrize("kind", ["float", "int", "dates", "falling", "shuffled", "one astray"])
def test_a_long_series_is_read_as_any_other(kind):
    rows = np.arange(2**17 + 1)
    x = {
        "float": rows / 3,
        "int": rows,
        "dates": np.datetime64("2024-01-01T00:00") + rows,
        "falling": -1.0 * rows,
        "shuffled": np.r_[0, rows[-2:0:-1], rows[-1]],
        "one astray": rows + 0.25 * (rows == 2**16),
    }[kind]
    y = 1e9 + np.resize(NOISE, len(x))
    plain = smooth_of(read_samples(x, y), SmoothSpec(window=21))
    smooth = nf.loess(x, y, window=21)
    assert is_shared(smooth) == (kind != "one astray") and smooth.predictors == plain.predictors
    y[77_777] = np.nan  # after the call, so in no smooth yet
    assert_array_equal(smooth.fitted, plain.fitted)
    assert nf.loess(x, y, nan_policy="omit").n == len(x) - 1
    with pytest.raises(nf.InputError, match="row 77777"):
        nf.loess(x, y)


def worst_change(model, reach, term):
    """Σ|Δl| for each step that all rows move in the worst way; for a derivative, over Σ|l|."""

    def row_of(x):
        found, row = hat_rows(x, ONES, model, np.zeros(1), term, 1), np.zeros(len(x))
        row[found.starts[0] :][: found.hat.shape[1]] = found.hat[0]
        return row

    x, move = np.arange(-reach, reach + 1.0), 1e-7
    row = row_of(x)
    changes = [
        max(np.abs(row_of(x + sign * move * (x == moved)) - row).sum() for sign in (1, -1))
        for moved in x[x != 0]
    ]
    return sum(changes) / move / (np.abs(row).sum() if term else 1)


@pytest.mark.parametrize("name", KERNELS)
def test_the_bound_on_what_unevenness_can_do(name):
    for degree in 0, 1, 3, 6:
        for reach in (degree + 3) // 2, 9:
            model = LocalModel(2 * reach + 1, 1.0, degree, KERNELS[name])
            for term in {0, degree // 2, degree}:
                bound = sensitivity(model, reach, term) + 1e-9  # for terms of higher order
                assert worst_change(model, reach, term) <= bound
